import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ascjax.costs.base import Assignments, Scalar, mass_floor
from ascjax.costs.mixture import RIDGE, GaussianMixture, Table, count_prior_members, invert_covariance
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import is_traced
from ascjax.data.similarity import Similarity
from ascjax.data.table import centred_columns

_EM_STEPS = 4  # within 1e-4 nats per row of the optimum on round clusters; each step gains a factor of about 4
_DEGREES_OF_FREEDOM = 4.0  # the default; it finds planted Gaussian and Cauchy clusters
_SCALE_ROWS = 1024  # that the medians are taken from; their error is then about 4%
_BATCH_ENTRIES = 1 << 20  # clusters × rows × columns held at once


class StudentMixture(GaussianMixture):
    """Heavy-tailed clusters: R = Σ_ik q_ik [log det Σ_k + (ν + d) log(1 + δ_ik / ν)] / 2.

    That is the negative log-likelihood of multivariate t distributions, up to a constant. δ_ik is the squared
    Mahalanobis distance of row i from cluster k, so an outlier costs only the logarithm of its distance. The
    locations and the scale matrices Σ_k are fitted under q by a fixed number of EM steps, and regularised as in
    `GaussianMixture`. No column's unit matters.

    Args:
        covariance: one Σ for all clusters ("tied"), or a "diagonal" or "full" one for each.
        degrees_of_freedom: ν. 1 gives Cauchy clusters, and a large value `GaussianMixture`.
    """

    degrees_of_freedom: float = _DEGREES_OF_FREEDOM

    def __check_init__(self) -> None:
        value = self.degrees_of_freedom
        is_number = isinstance(value, numbers.Real | np.ndarray | jax.Array) and np.ndim(value) == 0
        if not (is_number and (is_traced(value) or 0 < value < np.inf)):
            raise ValueError(f"degrees_of_freedom must be one positive, finite number; got {value!r}.")

    @property
    def name(self) -> str:
        if is_traced(self.degrees_of_freedom) or self.degrees_of_freedom == _DEGREES_OF_FREEDOM:
            return f"StudentMixture({self.covariance})"
        return f"StudentMixture({self.covariance}, {self.degrees_of_freedom:g})"

    def prepare(self, x: Any) -> Table:
        if isinstance(x, Similarity):
            raise ValueError("StudentMixture needs a table, not a Similarity.")
        return _standardize_by_medians(centred_columns(x))

    def splitting_coordinates(self, data: Table) -> Table:
        """Bounded, or k-means would give each outlier a cluster."""
        return data * _compute_shrinkage(data)[:, None]

    @with_matmul_precision
    def potentials(self, q: Assignments, data: Table) -> tuple[Scalar, Assignments]:
        # The fit is close to its optimum but not at it, so the derivative must pass through the EM steps.
        value, gradient = jax.value_and_grad(self._compute_cost)(q.T + mass_floor(q.dtype), data)
        return value, gradient.T

    def _compute_cost(self, memberships: Float[Array, "k n"], table: Table) -> Scalar:
        column_count = table.shape[1]
        is_diagonal = self.covariance == "diagonal"
        prior_members = count_prior_members(self.covariance, column_count)
        ridge = RIDGE * (jnp.ones(column_count) if is_diagonal else jnp.eye(column_count))
        degrees_of_freedom = self.degrees_of_freedom
        columns = table.T

        def compute_scatter(offsets: Array, weights: Array) -> Array:
            return offsets**2 @ weights if is_diagonal else (offsets * weights) @ offsets.T

        def compute_distances(offsets: Array, precision: Array) -> Array:
            return precision @ offsets**2 if is_diagonal else jnp.sum(precision @ offsets * offsets, axis=0)

        def run_em_step(distances: Array, _: None) -> tuple[Array, Scalar]:
            """From δ to the next δ, and the terms of 2R that depend on Σ alone."""
            weights = memberships * (degrees_of_freedom + column_count) / (degrees_of_freedom + distances)
            # Dividing by the weights' sum and not by the mass converges faster, to the same fit.
            totals = weights.sum(axis=1)
            means = weights @ table / totals[:, None]
            scatters = _map_clusters(compute_scatter, columns, means, weights)
            tied = scatters.sum(axis=0) / totals.sum() + ridge
            tied_precision, tied_log_det = invert_covariance(tied)
            if self.covariance == "tied":
                precisions = jnp.broadcast_to(tied_precision, scatters.shape)
                return _map_clusters(compute_distances, columns, means, precisions), memberships.sum() * tied_log_det
            covariances = ((scatters + prior_members * tied).T / (totals + prior_members)).T
            precisions, log_dets = jax.vmap(invert_covariance)(covariances)
            prior_cost = prior_members * (jnp.sum(log_dets - tied_log_det - column_count) + jnp.sum(precisions * tied))
            distances = _map_clusters(compute_distances, columns, means, precisions)
            return distances, memberships.sum(axis=1) @ log_dets + prior_cost

        start = _estimate_initial_distances(memberships, table)
        distances, scale_costs = jax.lax.scan(run_em_step, start, length=_EM_STEPS)
        log_kernels = (degrees_of_freedom + column_count) * jnp.log1p(distances / degrees_of_freedom)
        return (scale_costs[-1] + jnp.sum(memberships * log_kernels)) / 2


@jax.jit
def _standardize_by_medians(table: Table) -> Table:
    """Each column less its median, over the median of its nonzero absolute deviations."""
    step = max(len(table) // _SCALE_ROWS, 1)
    table = table - jnp.median(table[::step], axis=0)
    deviations = jnp.abs(table[::step])
    scale = jnp.nanmedian(jnp.where(deviations > 0, deviations, jnp.nan), axis=0)
    scale = jnp.where(scale > 0, scale, jnp.abs(table).max(axis=0))
    return table / jnp.where(scale > 0, scale, 1)


def _compute_shrinkage(table: Table) -> Float[Array, " n"]:
    """Factors that are near 1 for typical rows, and bound the length of any other."""
    return jax.lax.rsqrt(1 + jnp.mean(table**2, axis=1) / 4)


def _map_clusters(
    function: Callable[[Array, Any], Array],
    columns: Float[Array, "d n"],
    means: Float[Array, "k d"],
    values: Array | None,
) -> Array:
    """`function(columns - mean, value)` for each cluster. All offsets together may not fit in memory."""

    def apply(cluster: tuple[Array, Any]) -> Array:
        mean, value = cluster
        return function(columns - mean[:, None], value)

    if len(means) * columns.size <= _BATCH_ENTRIES:
        return jax.vmap(apply)((means, values))
    return jax.lax.map(jax.checkpoint(apply), (means, values))


def _estimate_initial_distances(memberships: Float[Array, "k n"], table: Table) -> Float[Array, "k n"]:
    """δ for spherical clusters whose radii are geometric means. EM would need many steps to undo an outlier's pull."""
    weights = memberships * _compute_shrinkage(table)
    means = weights @ table / weights.sum(axis=1, keepdims=True)
    squares = _map_clusters(lambda offsets, _: jnp.mean(offsets**2, axis=0) + RIDGE, table.T, means, None)
    log_variances = jnp.sum(memberships * jnp.log(squares), axis=1) / memberships.sum(axis=1)
    return table.shape[1] * squares * jnp.exp(-log_variances)[:, None]
