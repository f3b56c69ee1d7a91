"""Costs on tables with missing values, which are NaN."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Assignments, Cost, Decomposition, Scalar, mass_floor
from ascjax.costs.correlation import Correlation
from ascjax.costs.kmeans import KMeans
from ascjax.costs.pairwise import Pairwise
from ascjax.costs.relational import RelationalCost
from ascjax.data.table import as_float

Table = Float[Array, "n d"]


def _center_present_values(x: Any, axis: int) -> tuple[Table, Table]:
    """The values less their mean along `axis`, with 0 where missing; and 1 wherever a value is present."""
    library = np if isinstance(x, np.ndarray) else jnp  # NumPy centres before JAX rounds to float32
    is_present = ~library.isnan(x)
    mean = library.nansum(x, axis, keepdims=True) / library.maximum(is_present.sum(axis, keepdims=True), 1)
    return as_float(library.where(is_present, x - mean, 0)), as_float(is_present)


def _compute_masked_moments(row: tuple[Array, Array]) -> Float[Array, " p"]:
    values, is_present = row
    return jnp.concatenate([jnp.sum(values**2, keepdims=True), values, is_present])


def _compute_masked_scatter(moments: Float[Array, " p"]) -> Scalar:
    sums, counts = moments[1:].reshape(2, -1)
    return moments[0] - jnp.sum(sums * (sums / (counts + mass_floor(counts.dtype))))


_MASKED_DISTANCES = AdditiveCost(_compute_masked_moments, _compute_masked_scatter)


class _MaskedKMeans(RelationalCost):
    """R = Σ_ik q_ik Σ_j (x_ij - μ_kj)², over the values that are present."""

    @property
    def name(self) -> str:
        return "KMeans"

    def degree(self, x: Any) -> int:
        return 2

    def decompose(self, x: Any) -> Decomposition:
        return _MASKED_DISTANCES.decompose(_center_present_values(x, axis=0))

    def prepare(self, x: Any) -> Table:
        return _MASKED_DISTANCES.prepare(_center_present_values(x, axis=0))

    def potentials(self, q: Assignments, data: Table) -> tuple[Scalar, Assignments]:
        return _MASKED_DISTANCES.potentials(q, data)


class _MaskedCorrelationCost(RelationalCost):
    """A cost on the correlation of rows, to which a missing value adds nothing."""

    cost: Cost

    @property
    def name(self) -> str:
        return self.cost.name

    def degree(self, x: Any) -> int:
        return 0

    def prepare(self, x: Any) -> Any:
        return self.cost.prepare(_center_present_values(x, axis=1)[0])

    def potentials(self, q: Assignments, data: Any) -> tuple[Scalar, Assignments]:
        return self.cost.potentials(q, data)


def skipping_missing(cost: Cost) -> Cost | None:
    """The same cost with missing values left out, or None if it has no such form."""
    if cost.allows_missing:
        return cost
    if type(cost) is KMeans:
        return _MaskedKMeans()
    return _MaskedCorrelationCost(cost) if type(cost) in (Pairwise, Correlation) else None
