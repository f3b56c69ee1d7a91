"""`attribute`: which features and which objects carry the capacity."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ascjax.coding.capacity import capacity, information
from ascjax.coding.result import BITS_PER_NAT, Information
from ascjax.costs.base import Cost, CostFunction, Scalar, as_cost, mass_floor
from ascjax.data.precision import jit_with_static
from ascjax.data.table import as_data, as_float
from ascjax.meanfield.settings import MeanField, Sizes

_RUNG, _MAX_RUNGS = 1.4, 60  # the ratio of one β to the next
_MELTED = 1e-3  # bits


class Attribution(eqx.Module):
    """The capacity, divided among the objects and among the features.

    Attributes:
        capacity: the result that is explained. Check its `.converged`.
        objects: each object's bits. Their mean is the capacity; objects that change cluster are negative.
        by_instance: for each table, its columns' bits. Together they sum to the capacity.
    """

    capacity: Information
    objects: Float[Array, " n"]
    by_instance: tuple[Float[Array, " d"], ...]

    @property
    def features(self) -> Float[Array, " d"]:
        """Each column's bits, summed over the instances."""
        if len({part.shape for part in self.by_instance}) != 1:
            reason = "have different columns: see .by_instance" if self.by_instance else "are not tables"
            raise ValueError(f"The instances {reason}.")
        return jnp.stack(self.by_instance).sum(axis=0)


class _Descent(NamedTuple):
    q: Float[Array, "instances n k"]
    beta: Scalar
    bits: Scalar  # not yet given to any feature
    pull: Float[Array, " columns"]  # at the last β
    credit: Float[Array, " columns"]
    rungs: Int[Array, ""]


def _separation(table: Float[Array, "n d"], q: Float[Array, "n k"], agreed: Float[Array, "n k"]) -> Array:
    """The part of each row that its cluster explains."""
    centred = table - table.mean(axis=0)
    return agreed @ (q.T @ centred / (q.sum(axis=0) + mass_floor(q.dtype))[:, None])


def _lower(cost: Cost, tables: Sequence[Array], above: _Descent, sizes: Sizes, solver: MeanField) -> _Descent:
    """Solve at the next β, and share the bits lost on the way in proportion to the features' pull."""
    beta = jnp.where(above.rungs == 0, above.beta, above.beta / _RUNG)

    def bits(tables: Sequence[Array]) -> tuple[Scalar, Float[Array, "instances n k"]]:
        result = information(cost, *tables, k=above.q.shape[-1], beta=beta, sizes=sizes, solver=solver, init=above.q)
        assert result.q is not None
        return result.bits, result.q

    (left, q), gradients = jax.value_and_grad(bits, has_aux=True)(tables)
    # An object is drawn towards the cluster in which the other instances put it.
    others = (q.sum(axis=0) - q) / (len(q) - 1)
    columns = [
        jnp.sum(gradient.reshape(len(table), -1) * _separation(table.reshape(len(table), -1), own, agreed), axis=0)
        for gradient, table, own, agreed in zip(gradients, tables, q, others, strict=True)
    ]
    # Right at a phase transition there is no gradient. The other end of the interval then decides.
    pull = jnp.nan_to_num(jnp.concatenate(columns)).clip(0) * (left > _MELTED)
    both = pull + above.pull
    left = jnp.where(both.sum() > 0, left * (left > _MELTED), above.bits)
    credit = above.credit + (above.bits - left) * both / jnp.where(both.sum() > 0, both.sum(), 1)
    return _Descent(q, beta, left, pull, credit, above.rungs + 1)


@jit_with_static("sizes", "solver")
def _descend(cost: Cost, tables: Sequence[Array], start: _Descent, sizes: Sizes, solver: MeanField) -> _Descent:
    return jax.lax.while_loop(
        lambda descent: (descent.bits > _MELTED) & (descent.rungs < _MAX_RUNGS),
        lambda descent: _lower(cost, tables, descent, sizes, solver),
        start,
    )


def attribute(
    cost: Cost | CostFunction,
    x1: Any,
    x2: Any,
    *more: Any,
    k: int,
    key: PRNGKeyArray | None = None,
    sizes: Sizes = "learned",
    solver: MeanField | None = None,
) -> Attribution:
    """Divide the capacity among objects, by their terms, and among features, by integrated gradients.

    A feature's pull is the derivative of I_β as the clusters move apart along it. At β* alone, a feature
    that separates perfectly has no pull left. So β is lowered until I_β is 0, and the bits of each
    interval go to the features that pull there. If that fails, the features' bits are NaN.
    """
    xs, solver = [as_data(x) for x in (x1, x2, *more)], solver or MeanField()
    result = capacity(cost, *xs, k=k, key=key, sizes=sizes, solver=solver)
    assert result.terms is not None and result.q is not None
    objects = result.terms * BITS_PER_NAT
    if not all(eqx.is_array(x) for x in xs):
        return Attribution(result, objects, ())
    tables, cost = [as_float(x) for x in xs], as_cost(cost)
    widths = [table.size // len(table) for table in tables]
    nothing = jnp.zeros(sum(widths), result.nats.dtype)
    end = _descend(
        cost, tables, _Descent(result.q, result.beta, result.bits, nothing, nothing, jnp.int32(0)), sizes, solver
    )
    credit = jnp.where(end.bits <= _MELTED, end.credit, jnp.nan)
    return Attribution(result, objects, tuple(jnp.split(credit, [sum(widths[:i]) for i in range(1, len(widths))])))
