"""Costs of the form R = Σ_k g(Σ_i q_ik φ(x_i))."""

from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ascjax.costs.base import Assignments, Cost, Decomposition, NotScalarError, Scalar, mass_floor
from ascjax.data.objects import is_container, take_objects
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import StaticLeaves
from ascjax.data.table import as_float


class AdditiveCost(Cost):
    """R = Σ_k g(Σ_i q_ik φ(x_i)): each cluster's cost is a function of its members' summed statistics.

    The solver keeps only k × p numbers for such a cost, searches long tables on a sample, and streams them.

    Args:
        compute_statistics: φ, from one row to a vector. For a pytree such as `(x, y)`, a row has the same structure.
        compute_cluster_cost: g, from a cluster's summed vector to its cost. It must be twice differentiable.
            An empty cluster is passed a tiny multiple of the sum over all rows, so g may divide by a count.
        name: the cost's name in tables. By default that of `compute_cluster_cost`.
    """

    _functions: StaticLeaves
    _name: str = eqx.field(static=True)

    def __init__(self, compute_statistics: Any, compute_cluster_cost: Any, *, name: str | None = None):
        if not (callable(compute_statistics) and callable(compute_cluster_cost)):
            raise TypeError(
                "compute_statistics and compute_cluster_cost must be functions; "
                f"got {compute_statistics!r} and {compute_cluster_cost!r}."
            )
        self._functions = StaticLeaves((compute_statistics, compute_cluster_cost))
        own_name = getattr(compute_cluster_cost, "__name__", "")
        self._name = name or (own_name if own_name.isidentifier() else "AdditiveCost")

    @property
    def name(self) -> str:
        return self._name

    @property
    def anonymous(self) -> bool:
        return True

    @property
    def allows_sampling(self) -> bool:
        return True

    @property
    def compute_statistics(self) -> Callable[[PyTree], Array]:
        return self._functions.value[0]

    @property
    def compute_cluster_cost(self) -> Callable[[Array], Scalar]:
        return self._functions.value[1]

    def __call__(self, q: Assignments, x: Any) -> Scalar:
        return self.potentials(as_float(q), self.prepare(x))[0]

    def decompose(self, x: Any) -> Decomposition:
        _check_rows(x)
        return Decomposition(self, partial(take_objects, x))

    @with_matmul_precision
    def prepare(self, x: Any) -> Float[Array, "n p"]:
        """φ of every row."""
        _check_rows(x)
        statistics = as_float(jax.vmap(self.compute_statistics)(x))
        if statistics.ndim != 2:
            raise ValueError(f"compute_statistics must map one row to a vector; it gave shape {statistics.shape[1:]}.")
        return statistics

    def compute_cluster_costs(self, sums: Float[Array, "k p"]) -> Float[Array, " k"]:
        costs = jax.vmap(self.compute_cluster_cost)(sums)
        if jnp.shape(costs) != sums.shape[:1]:
            raise NotScalarError(f"compute_cluster_cost must return one real scalar; it gave shape {costs.shape[1:]}.")
        return costs

    def differentiate(self, sums: Float[Array, "k p"]) -> tuple[Scalar, Float[Array, "k p"]]:
        """R, and ∇g of each cluster. The potentials are h_ik = φ(x_i) · ∇g_k."""
        return jax.value_and_grad(lambda sums: jnp.sum(self.compute_cluster_costs(sums)))(sums)

    @with_matmul_precision
    def potentials(self, q: Assignments, data: Any) -> tuple[Scalar, Assignments]:
        value, gradients = self.differentiate((data.T @ (q + mass_floor(q.dtype))).T)
        return value, data @ gradients.T


def _check_rows(x: Any) -> None:
    parts = jax.tree.leaves(x, is_leaf=is_container)
    if any(map(is_container, parts)) or len({jnp.shape(part)[:1] for part in parts}) != 1:
        raise ValueError("An AdditiveCost needs dense arrays that all have one row per object.")
