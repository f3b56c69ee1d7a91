"""The hypothesis class of points in d dimensions."""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PyTree

from ascjax.costs.base import Scalar
from ascjax.costs.validation import check_finite
from ascjax.data.table import as_float
from ascjax.hypothesis_classes import gaussian
from ascjax.hypothesis_classes.arrays import AnyArray, RealLike, to_precise_array, to_precise_arrays
from ascjax.hypothesis_classes.base import BoundPair, HypothesisClass, InitialBetas, LogTerms
from ascjax.hypothesis_classes.validation import check_positive, check_same_shape


class Location(HypothesisClass):
    """A point c with R = ½ Σ_i ‖c - x_i‖². An instance is one point (d,), or rows (m, d). Results are totals.

    The prior is N(`mean`, `scale`²) in each coordinate. `mean` is 0 by default, and `scale` the root mean
    square of the data about it, so that the result does not depend on their unit.

    With `volume`, the prior is instead uniform on a region of that volume, whose boundary is ignored. That is
    exact only where the posteriors lie well inside it. Identical instances have no finite capacity, and the
    result has `converged=False`.
    """

    mean: RealLike | Sequence[RealLike] | None = None
    scale: RealLike | Sequence[RealLike] | None = None
    volume: RealLike | None = eqx.field(default=None, kw_only=True)

    def __check_init__(self) -> None:
        check_positive(self.scale, "scale")
        check_positive(self.volume, "volume")
        if self.volume is not None and (self.mean is not None or self.scale is not None):
            raise ValueError("Specify one prior: either volume, or mean and scale.")

    def log_partition(self, beta: RealLike, *xs: PyTree) -> Scalar:
        rows = jnp.concatenate([jnp.atleast_2d(jnp.asarray(x)) for x in xs])
        return self.bind(rows, rows).compute_log_terms(as_float(beta)).log_z1

    def bind(self, x1: PyTree, x2: PyTree) -> BoundPair:
        check_same_shape(x1, x2)
        if np.ndim(x1) > 2 or np.size(x1) == 0:
            raise ValueError(f"An instance of Location is a point (d,) or rows (m, d); got shape {np.shape(x1)}.")
        check_finite(x1, "Instance 1")
        check_finite(x2, "Instance 2")
        xp, x1, x2, prior_mean = to_precise_arrays(x1, x2, 0 if self.mean is None else self.mean)
        for name in "mean", "scale":
            shape = np.shape(getattr(self, name))
            if shape not in ((), x1.shape[-1:]):
                raise ValueError(f"{name} must be one number or one per coordinate; got shape {shape}.")
        rows = xp.stack([xp.atleast_2d(x1), xp.atleast_2d(x2)]) - prior_mean.reshape(1, 1, -1)
        _, row_count, dimension = rows.shape
        centres = rows.mean(axis=1)
        # m rows are equivalent to one observation √m x̄ of √m c.
        points = row_count**0.5 * centres
        variance = (rows**2).mean() if self.scale is None else to_precise_array(self.scale) ** 2
        log_volume = None
        if self.volume is not None:
            log_volume = jnp.log(as_float(self.volume)) + dimension / 2 * np.log(row_count)
        return _LocationPair(
            object_count=1,
            squared_points=points**2,
            squared_mean=((points[0] + points[1]) / 2) ** 2,
            squared_half_difference=((points[0] - points[1]) / 2) ** 2,
            scatter=((rows - centres[:, None]) ** 2).sum(axis=(1, 2)),
            prior_variances=row_count * variance * xp.ones(dimension),
            log_volume=log_volume,
        )


class _LocationPair(BoundPair):
    squared_points: Float[AnyArray, "2 d"]
    squared_mean: Float[AnyArray, " d"]
    squared_half_difference: Float[AnyArray, " d"]
    scatter: Float[AnyArray, " 2"]  # each instance's sum of squares about its own centre
    prior_variances: Float[AnyArray, " d"]
    log_volume: Scalar | None  # of a uniform prior, which replaces the Gaussian one

    def compute_log_terms(self, beta: Scalar) -> LogTerms:
        if self.log_volume is None:
            gain = beta * self.prior_variances
            log_z = gaussian.compute_log_z(beta, gain[None], self.squared_points).sum(axis=1)
            log_overlap = gaussian.compute_log_overlap(
                beta, gain, self.squared_mean, self.squared_half_difference
            ).sum()
        else:
            half_dimension = len(self.squared_mean) / 2
            positive_beta = jnp.where(beta > 0, beta, 1)
            log_z = jnp.where(beta > 0, half_dimension * jnp.log(2 * jnp.pi / positive_beta) - self.log_volume, 0)
            log_overlap = -log_z - half_dimension * jnp.log(2) - beta * self.squared_half_difference.sum()
            log_overlap = jnp.where(beta > 0, log_overlap, 0)
        log_z1, log_z2 = log_z - beta * self.scatter / 2
        return LogTerms(log_z1, log_z2, log_overlap, jnp.zeros(()))

    def compute_initial_betas(self) -> InitialBetas:
        noise_variance = 2 * self.squared_half_difference.mean()
        return jnp.array([0.25, 1, 4]) / jnp.where(noise_variance > 0, noise_variance, 1)
