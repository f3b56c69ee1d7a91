"""Parameters that a user's cost closes over, as arrays that the solver can see."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Assignments, Cost, Custom, Scalar
from ascjax.data.objects import count_objects, get_layout
from ascjax.data.pytrees import is_traced


class _ConvertedCost(eqx.Module):
    """A closure conversion holds for one k and one layout of the data, and instances may differ in theirs."""

    cost: Cost
    calls: list[Any]
    layouts: tuple[Any, ...] = eqx.field(static=True)

    def __call__(self, q: Assignments, x: Any) -> Scalar:
        return self.calls[self.layouts.index((q.shape[1], get_layout(x)))](self.cost, q, x)


def wraps_function(cost: Any) -> bool:
    return isinstance(cost, Custom | AdditiveCost)


def _convert_additive(cost: AdditiveCost, x: Any) -> Cost:
    row = jax.eval_shape(lambda x: jax.tree.map(lambda leaf: leaf[0], x), x)
    sums = jax.eval_shape(lambda x: cost.prepare(x)[0], x)
    functions = (
        eqx.filter_closure_convert(cost.compute_statistics, row),
        eqx.filter_closure_convert(cost.compute_cluster_cost, sums),
    )
    return AdditiveCost(*functions, name=cost.name) if is_traced(functions) else cost


def expose_closure(cost: Cost, xs: Sequence[Any], cluster_counts: Sequence[int]) -> Cost:
    """`cost`, with any traced values that it closes over among its own arrays.

    Left in the closure, they would carry derivatives into the search, which has none.
    """
    if not any(map(wraps_function, jax.tree.leaves(cost, is_leaf=wraps_function))):
        return cost
    examples = {get_layout(x): jax.eval_shape(lambda x: x, x) for x in xs}
    if isinstance(cost, AdditiveCost) and len(examples) == 1:
        return _convert_additive(cost, xs[0])

    def convert_call(k: int, layout: Any) -> Any:
        q = jax.ShapeDtypeStruct((count_objects(xs[0]), k), jnp.result_type(float))
        return eqx.filter_closure_convert(eqx.Partial(type(cost).__call__), cost, q, examples[layout])

    layouts = tuple((k, layout) for k in cluster_counts for layout in examples)
    if not is_traced(convert_call(*layouts[-1])):
        return cost
    converted = _ConvertedCost(cost, [convert_call(*layout) for layout in layouts], layouts)
    return Custom(converted, name=cost.name, exchangeable=cost.exchangeable)
