"""The exact cost of moving one object, which defines its Gibbs conditional.

The potentials ∂R/∂q are not that cost. In general it takes k evaluations of R. The built-in costs on
similarities, and any cost with sufficient statistics, compute it from a few running totals.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from ascjax.costs import Correlation, KMeans, Modularity, Pairwise
from ascjax.costs.base import Assignments, Cost
from ascjax.data.objects import count_objects
from ascjax.data.table import as_float
from ascjax.exact.assignments import BoundCost
from ascjax.meanfield.posterior import PerCluster

# The similarities are stored as a dense n × n matrix.
MAX_SIMILARITY_OBJECTS = 5000

ObjectIndex = Int[Array, ""]


class IncrementalCost(eqx.Module):
    """One instance's cost under single-object moves from a hard assignment q.

    This base class keeps no statistics and evaluates R k times per move.
    """

    cost: BoundCost

    @property
    def exchangeable(self) -> bool:
        return self.cost.cost.exchangeable

    def compute_statistics(self, q: Assignments) -> PyTree:
        """The running totals of `q`, which `remove_object` and `add_object` update."""
        return ()

    def remove_object(self, statistics: PyTree, q: Assignments, index: ObjectIndex) -> tuple[PerCluster, PyTree]:
        """R with object `index` in each cluster, up to a constant, and the state to pass to `add_object`."""
        rows = jnp.eye(q.shape[1], dtype=q.dtype)
        return jax.vmap(lambda row: self.cost(q.at[index].set(row)))(rows), ()

    def add_object(self, state: PyTree, row: PerCluster) -> PyTree:
        """The statistics after the removed object is given the one-hot assignment `row`."""
        return ()


class _CentroidCost(IncrementalCost):
    """R = Σ_ik q_ik ‖φ_i - μ_k‖². Adding φ to a cluster of m objects with mean μ costs ‖φ - μ‖² m / (m + 1)."""

    features: Float[Array, "n p"]

    def compute_statistics(self, q: Assignments) -> PyTree:
        return q.sum(axis=0), q.T @ self.features

    def remove_object(self, statistics: PyTree, q: Assignments, index: ObjectIndex) -> tuple[PerCluster, PyTree]:
        sizes, sums = statistics
        point = self.features[index][None]
        sizes = sizes - q[index]
        sums = sums - q[index][:, None] * point
        squared_distances = jnp.sum((point - sums / sizes.clip(1)[:, None]) ** 2, axis=1)
        return squared_distances * sizes / (sizes + 1), (sizes, sums, point)

    def add_object(self, state: PyTree, row: PerCluster) -> PyTree:
        sizes, sums, point = state
        return sizes + row, sums + row[:, None] * point


class _QuadraticCost(IncrementalCost):
    """R = -½ Σ_k q_kᵀ X q_k, where X is `matrix` and has a zero diagonal."""

    matrix: Float[Array, "n n"]

    def remove_object(self, statistics: PyTree, q: Assignments, index: ObjectIndex) -> tuple[PerCluster, PyTree]:
        return -self.matrix[index] @ q, ()


class _NormalizedQuadraticCost(IncrementalCost):
    """R = const - Σ_k W_k / Σ_i q_ik, with the within-cluster sums W_k = q_kᵀ X q_k, where X is `matrix`."""

    matrix: Float[Array, "n n"]

    def compute_statistics(self, q: Assignments) -> PyTree:
        return q.sum(axis=0), jnp.sum(q * (self.matrix @ q), axis=0)

    def remove_object(self, statistics: PyTree, q: Assignments, index: ObjectIndex) -> tuple[PerCluster, PyTree]:
        sizes, within_sums = statistics
        similarities = self.matrix[index]
        increments = 2 * similarities @ q + (1 - 2 * q[index]) * similarities[index]
        sizes = sizes - q[index]
        within_sums = within_sums - q[index] * increments
        return (within_sums / sizes.clip(1) - increments) / (sizes + 1), (sizes, within_sums, increments)

    def add_object(self, state: PyTree, row: PerCluster) -> PyTree:
        sizes, within_sums, increments = state
        return sizes + row, within_sums + row * increments


def build_incremental_cost(cost: Cost, x: PyTree) -> IncrementalCost:
    """The fastest `IncrementalCost` that is valid for `cost` on `x`."""
    features = cost.statistics(x)
    if features is not None:
        return _CentroidCost(BoundCost(cost, x), as_float(features))
    # The exact type is compared because a subclass may override the formula.
    if type(cost) not in (Correlation, Modularity, Pairwise, KMeans):
        return IncrementalCost(BoundCost(cost, x))
    n = count_objects(x)
    if n > MAX_SIMILARITY_OBJECTS:
        raise ValueError(f"Sampling takes the similarities of at most {MAX_SIMILARITY_OBJECTS:,} objects; got {n:,}.")
    bound_cost = BoundCost(cost, x)
    identity = jnp.eye(n)
    with jax.default_matmul_precision("highest"):
        if type(cost) is KMeans:
            return _NormalizedQuadraticCost(bound_cost, bound_cost.data[0] @ identity)
        if type(cost) is Pairwise:
            return _NormalizedQuadraticCost(bound_cost, bound_cost.data @ identity / 2)
        _, potentials = cost.potentials(identity, bound_cost.data)
        return _QuadraticCost(bound_cost, jnp.fill_diagonal(-potentials, 0, inplace=False))
