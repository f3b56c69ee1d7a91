"""Truncated SVD and PCA: a hypothesis is each object's scores on the leading components."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, PyTree

from ascjax.costs.base import Scalar
from ascjax.costs.validation import check_finite
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_float
from ascjax.hypothesis_classes import gaussian
from ascjax.hypothesis_classes.arrays import (
    AnyArray,
    RealLike,
    get_array_module,
    stop_traced_gradient,
    to_precise_arrays,
)
from ascjax.hypothesis_classes.base import BoundPair, HypothesisClass, InitialBetas, LogTerms
from ascjax.hypothesis_classes.validation import check_nonnegative_integer, check_same_shape

MIN_ROWS = 5
# The lower bound on a column's noise variance, relative to its variance.
_MIN_RELATIVE_NOISE = 1e-8
# The lower bound on a noise variance after normalization. Without it, identical instances agree on rounding errors.
_MIN_NORMALIZED_NOISE = 1e-2
# A row is scaled down if its noise variance exceeds that of the typical row by this many standard deviations.
_NOISY_ROW_THRESHOLD = 4.0
_NOISE_ITERATIONS = 4
# Scores are padded to a multiple of this, so that ranks share a compilation.
_PADDING_MULTIPLE = 32


class LowRank(HypothesisClass):
    """The scores c of n objects on `rank` components, with R = ½ ‖c - x V‖². Results are per row.

    Both tables (n, d) are first divided by their noise, which is estimated from their difference. V is then each
    instance's own leading singular vectors, and one basis is rotated onto the other. The prior gives each
    component the variance v - 1/β, or 0, where v is that of its scores. `centre=False` gives truncated SVD
    instead of PCA. A table with more columns than rows is transposed, since its rank is the same.

    Derivatives in the data do not exist where a leading singular value is repeated.
    """

    rank: int = eqx.field(static=True)
    centre: bool = eqx.field(default=True, kw_only=True, static=True)

    def __check_init__(self) -> None:
        check_nonnegative_integer(self.rank, "rank")

    def log_partition(self, beta: RealLike, *xs: PyTree) -> Scalar:
        if len(xs) != 2:
            raise ValueError(
                f"LowRank estimates its noise and prior from two instances; got {len(xs)}. "
                "Use `information(...).log_z1`."
            )
        terms = self.bind(*xs).compute_log_terms(as_float(beta))
        return terms.log_z1 + terms.log_z2 + terms.log_overlap

    def bind(self, x1: PyTree, x2: PyTree) -> BoundPair:
        tables, _ = normalize_noise(x1, x2, self.centre)
        max_rank = tables[0].shape[1]
        if self.rank > max_rank:
            raise ValueError(f"A table of shape {np.shape(x1)} has no rank {self.rank}; the maximum is {max_rank}.")
        bases = [compute_leading_components(table, self.rank) for table in tables]
        return align_projections(project_tables(tables, bases, len(x1)), self.rank)


def normalize_noise(
    x1: PyTree, x2: PyTree, centre: bool
) -> tuple[list[Float[AnyArray, "long short"]], Float[AnyArray, " d"]]:
    """The tables scaled to a noise variance of about 1, and each column's noise as a standard deviation.

    Without the scaling, a noisy column or row is a leading component of both tables although it holds no signal.
    Tables with more columns than rows are returned transposed.
    """
    check_same_shape(x1, x2)
    if np.ndim(x1) != 2 or len(x1) < MIN_ROWS or np.size(x1) == 0:
        raise ValueError(f"The instances must be tables of at least {MIN_ROWS} rows; got shape {np.shape(x1)}.")
    check_finite(x1, "Instance 1")
    check_finite(x2, "Instance 2")
    xp, x1, x2 = to_precise_arrays(x1, x2)
    row_count, column_count = x1.shape
    mean = (x1 + x2) / 2
    half_difference = (x1 - x2) / 2
    if centre:
        mean = mean - mean[:1]
        subsample = half_difference[:: max(1, row_count // 256)]
        half_difference = half_difference - xp.median(subsample, axis=0, keepdims=True)
    min_variances = _MIN_RELATIVE_NOISE * xp.einsum("ij,ij->j", mean, mean) / row_count
    row_factors, column_variances, row_shares = _estimate_noise(2 * half_difference**2, min_variances)
    degrees_of_freedom = row_count - centre
    column_noise = xp.sqrt(column_variances * row_count / degrees_of_freedom)
    if centre:
        row_weights = 1 / row_factors[None]
        mean = mean - row_weights @ mean / row_weights.sum()
        half_difference = half_difference - row_weights @ half_difference / row_weights.sum()
    # A difference that contributes a share w of the estimate it is divided by shrinks by 1 - 2w relative to the
    # mean. Uncorrected, that would be counted as agreement.
    shrinkage = 1 - 2 * (row_shares * row_count / degrees_of_freedom).clip(max=0.4)
    shrinkage = shrinkage * xp.where(row_factors > 1, 1 - 2 / max(column_count, 3), 1)
    half_difference = half_difference / xp.sqrt(shrinkage)[:, None]
    scales = xp.outer(xp.sqrt(row_factors), column_noise)
    tables = [(mean + half_difference) / scales, (mean - half_difference) / scales]
    return [table if row_count >= column_count else table.T for table in tables], column_noise


def _estimate_noise(
    squared_noise: Float[AnyArray, "n d"], min_variances: Float[AnyArray, " d"]
) -> tuple[Float[AnyArray, " n"], Float[AnyArray, " d"], Float[AnyArray, " n"]]:
    """Noise variances as row factors and column variances, and each row's share in the estimates of the columns.

    A row's factor is 1 unless its noise is significantly higher than that of the typical row.
    """
    xp = get_array_module(squared_noise, min_variances)
    row_count, column_count = squared_noise.shape
    row_factors = xp.ones(row_count)
    for iteration in range(_NOISE_ITERATIONS + 1):
        column_variances = (1 / row_factors) @ squared_noise / row_count + min_variances
        column_variances = xp.where(column_variances > 0, column_variances, 1)
        row_variances = squared_noise @ (1 / column_variances) / column_count + _MIN_NORMALIZED_NOISE
        if iteration < _NOISE_ITERATIONS and column_count > 2:
            typical_variance = xp.maximum(xp.median(row_variances), (row_variances / row_factors).mean() / 4)
            threshold = typical_variance * (1 + _NOISY_ROW_THRESHOLD * (2 / column_count) ** 0.5)
            row_factors = xp.maximum(1, row_variances / threshold)
    contributions = row_variances / row_factors
    return row_factors, column_variances, contributions / contributions.sum()


def compute_leading_components(table: Float[AnyArray, "n d"], rank: int) -> Float[AnyArray, "d r"]:
    """The first `rank` right singular vectors of `table`, in columns."""
    xp, values = to_precise_arrays(table)
    _, eigenvectors = xp.linalg.eigh(values.T @ values)
    return eigenvectors[:, ::-1][:, :rank]


class Projections(NamedTuple):
    """Sufficient statistics of both instances on their own leading r components, for any rank up to r."""

    cosines: Float[AnyArray, "r r"]  # between the two bases
    moments: Float[AnyArray, "2 r 2 r"]  # mean products of the scores
    row_count: int  # of the normalized tables, which may be transposed
    object_count: int


def project_tables(
    tables: Sequence[Float[AnyArray, "n d"]], bases: Sequence[Float[AnyArray, "d r"]], object_count: int
) -> Projections:
    """Project each of the two `tables` on its own basis."""
    scores = get_array_module(tables, bases).hstack([table @ basis for table, basis in zip(tables, bases, strict=True)])
    rank = bases[0].shape[1]
    moments = (scores.T @ scores / len(scores)).reshape(2, rank, 2, rank)
    return Projections(bases[0].T @ bases[1], moments, len(scores), object_count)


def align_projections(projections: Projections, rank: int) -> BoundPair:
    """The first `rank` components, with the second basis rotated onto the first.

    The rotation is computed from the bases. One fitted to the scores would make noise appear to agree.
    """
    xp, moments = to_precise_arrays(projections.moments[:, :rank, :, :rank])
    rotation = _compute_nearest_rotation(projections.cosines[:rank, :rank])
    first_moments = moments[0, :, 0]
    second_moments = rotation @ moments[1, :, 1] @ rotation.T
    cross_moments = moments[0, :, 1] @ rotation.T
    _, axes = xp.linalg.eigh(first_moments + second_moments)
    first, second, cross = (
        ((matrix @ axes) * axes).sum(axis=0) for matrix in (first_moments, second_moments, cross_moments)
    )
    padding = -rank % _PADDING_MULTIPLE if rank else _PADDING_MULTIPLE
    mean_squares = xp.pad(xp.stack([first, second, (first + second - 2 * cross) / 4]), [(0, 0), (0, padding)])
    return _LowRankPair(
        object_count=np.asarray(projections.object_count),
        row_count=np.asarray(projections.row_count),
        squared_scores=mean_squares[:2],
        squared_half_difference=mean_squares[2].clip(_MIN_NORMALIZED_NOISE / 2),
    )


def _compute_nearest_rotation(matrix: Float[AnyArray, "r r"]) -> Float[AnyArray, "r r"]:
    """The orthogonal factor of the polar decomposition of `matrix`."""
    xp, fixed_matrix = to_precise_arrays(stop_traced_gradient(matrix))
    left, singular_values, right = xp.linalg.svd(fixed_matrix)
    if not is_traced(matrix):
        return left @ right
    # The singular values are all near 1, so the derivatives of `left` and `right` diverge. That of their product
    # is finite.
    perturbation = left.T @ (matrix - fixed_matrix) @ right.T
    sums = (singular_values[:, None] + singular_values[None]).clip(1e-6)
    return left @ (xp.eye(len(matrix)) + (perturbation - perturbation.T) / sums) @ right


class _LowRankPair(BoundPair):
    row_count: Int[AnyArray, ""]
    squared_scores: Float[AnyArray, "2 r"]  # of each instance, averaged over rows
    squared_half_difference: Float[AnyArray, " r"]  # of the scores, averaged over rows

    def compute_log_terms(self, beta: Scalar) -> LogTerms:
        variances = self.squared_scores.mean(axis=0)
        gain = gaussian.estimate_gain(beta, variances)
        log_z1, log_z2 = gaussian.compute_log_z(beta, gain[None], self.squared_scores).sum(axis=1) * self.row_count
        squared_mean = variances - self.squared_half_difference
        log_overlaps = gaussian.compute_log_overlap(beta, gain, squared_mean, self.squared_half_difference)
        return LogTerms(log_z1, log_z2, log_overlaps.sum() * self.row_count, jnp.zeros(()))

    def compute_initial_betas(self) -> InitialBetas:
        # The information of a single component is highest at β = 1 / its noise variance.
        noise_variances = 2 * jnp.asarray(self.squared_half_difference)
        is_active = jnp.mean(self.squared_scores, axis=0) > self.squared_half_difference
        is_active = is_active | ~is_active.any()
        return jnp.stack(
            [
                1 / noise_variances.mean(where=is_active),
                1.1 / noise_variances.min(where=is_active, initial=jnp.inf),
                0.9 / noise_variances.max(where=is_active, initial=0),
            ]
        )
