from typing import Any, Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ascjax.costs.base import Assignments, Scalar, mass_floor
from ascjax.costs.relational import RelationalCost
from ascjax.data.precision import with_matmul_precision
from ascjax.data.similarity import Similarity
from ascjax.data.table import centred_columns

Covariance = Literal["tied", "diagonal", "full"]
Table = Float[Array, "n d"]

RIDGE = 1e-4  # of each column's variance
_PRIOR_MEMBERS = 2.0  # of each cluster, beyond one per column, that have the tied covariance


def count_prior_members(covariance: Covariance, column_count: int) -> float:
    return _PRIOR_MEMBERS if covariance == "diagonal" else _PRIOR_MEMBERS + column_count


def invert_covariance(matrix: Array) -> tuple[Array, Scalar]:
    """The inverse and the log-determinant. A vector stands for a diagonal matrix."""
    if matrix.ndim == 1:
        return 1 / matrix, jnp.log(matrix).sum()
    return jnp.linalg.inv(matrix), jnp.linalg.slogdet(matrix)[1]


class GaussianMixture(RelationalCost):
    """Gaussian clusters with covariances: R = ½ Σ_k m_k log det Σ_k, the negative log-likelihood at its best fit.

    m_k is a cluster's mass and Σ_k its covariance under q: one for all clusters ("tied"), "diagonal" or
    "full". Columns are standardised, so their units do not matter. A small ridge, and a prior of a few members
    with the tied covariance, keep a small cluster from collapsing. At β = 1 the update is that of EM.
    """

    covariance: Covariance = eqx.field(static=True, default="full")

    def __check_init__(self) -> None:
        if self.covariance not in get_args(Covariance):
            raise ValueError(f"covariance must be one of {get_args(Covariance)}; got {self.covariance!r}.")

    @property
    def name(self) -> str:
        return f"GaussianMixture({self.covariance})"

    def degree(self, x: Any) -> int:
        return 0

    def prepare(self, x: Any) -> Table:
        if isinstance(x, Similarity):
            raise ValueError("GaussianMixture needs a table, not a Similarity.")
        table = centred_columns(x)
        table = table / jnp.abs(table).max(axis=0).clip(jnp.finfo(table.dtype).tiny)
        variance = table.var(axis=0)
        return (table - table.mean(axis=0)) / jnp.sqrt(jnp.where(variance > 0, variance, 1))

    def splitting_coordinates(self, data: Table) -> Table:
        return data

    @with_matmul_precision
    def potentials(self, q: Assignments, data: Table) -> tuple[Scalar, Assignments]:
        d = data.shape[1]
        mass = q.sum(axis=0) + mass_floor(q.dtype)
        n = mass.sum()  # less than all objects when the search tries parts of clusters
        means = q.T @ data / mass[:, None]
        tied = ((data.T * q.sum(axis=1)) @ data - (means.T * mass) @ means) / n + RIDGE * jnp.eye(d)
        if self.covariance == "tied":
            precision, log_det = invert_covariance(tied)
            return n * log_det / 2, (_compute_squared_distances(data, means, precision) + log_det - d) / 2

        is_diagonal = self.covariance == "diagonal"
        prior_members = count_prior_members(self.covariance, d)
        tied = jnp.diag(tied) if is_diagonal else tied

        def fit_cluster(cluster: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            members, mean, total = cluster
            offsets = data - mean
            scatter = members @ offsets**2 if is_diagonal else (members[:, None] * offsets).T @ offsets
            precision, log_det = invert_covariance((scatter + prior_members * tied) / total)
            squares = offsets**2 @ precision if is_diagonal else jnp.sum(offsets @ precision * offsets, axis=1)
            return squares, precision, log_det

        # One cluster at a time: all offsets together would take k times the data's memory.
        squares, precisions, log_dets = jax.lax.map(fit_cluster, (q.T, means, mass + prior_members))
        tied_precision, tied_log_det = invert_covariance(tied)
        tied_gradient = jnp.sum(precisions - tied_precision, axis=0)
        tied_gradient = jnp.diag(tied_gradient) if is_diagonal else tied_gradient
        # Taking the tied term from the prior's members makes an empty cluster cost nothing.
        value = mass @ log_dets + prior_members * jnp.sum(log_dets - tied_log_det)
        through_tied = prior_members / n * _compute_squared_distances(data, means, tied_gradient)
        return value / 2, ((squares + log_dets[:, None] - d).T + through_tied) / 2


def _compute_squared_distances(data: Table, means: Float[Array, "k d"], metric: Float[Array, "d d"]) -> Assignments:
    rows = data @ metric
    return jnp.sum(rows * data, axis=1)[:, None] - 2 * rows @ means.T + jnp.sum(means @ metric * means, axis=1)
