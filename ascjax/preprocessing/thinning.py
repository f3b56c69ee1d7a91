"""Two instances from one table, with the residuals of a mixture as its noise, and the cost that suits them."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ascjax.costs import AdditiveCost, Cost, KMeans
from ascjax.costs.base import Scalar
from ascjax.costs.kmeans import SQUARED_DISTANCES
from ascjax.data.table import as_float, round_up_column_count
from ascjax.preprocessing.mixture import Mixture
from ascjax.preprocessing.settings import TUNING


def _compute_spherical_cost(dimension: Scalar, moments: Float[Array, " p"]) -> Scalar:
    """Minus the log-likelihood of a round Gaussian with its own variance. A whitened half has a variance of 2."""
    mass = moments[0] + TUNING.min_members
    scatter = SQUARED_DISTANCES.compute_cluster_cost(moments)
    return mass * dimension / 2 * jnp.log((scatter / (2 * dimension) + TUNING.min_members) / mass)


def create_cost(mixture: Mixture) -> Cost:
    """The cost that the mixture implies in its whitened coordinates."""
    if mixture.family != "scaled":
        return KMeans()
    compute_cluster_cost = jax.tree_util.Partial(_compute_spherical_cost, as_float(len(mixture.whitening)))
    return AdditiveCost(SQUARED_DISTANCES.compute_statistics, compute_cluster_cost, name="GaussianMixture(spherical)")


def _compute_root(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(variances.clip(0)) @ axes.T).astype(np.float32)


def thin_points(mixture: Mixture, points: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """X + E + Z and X + E - Z for whitened `points` X. E spreads rounded values, and Z is like the residuals of X + E.

    The halves' residuals are then uncorrelated, so only the components reproduce.
    """
    labels, is_outlier = mixture.classify(mixture.points)
    spreads = np.sqrt(mixture.variances).astype(np.float32)
    residuals = ((mixture.points - mixture.means[labels]) / spreads[labels, None])[~is_outlier]
    covariance = residuals.T @ residuals / max(len(residuals) - mixture.component_count, 1)
    rounding = mixture.whitening.T @ mixture.coordinates.rounding @ mixture.whitening
    own_spreads = spreads[mixture.classify(points)[0], None] if mixture.family == "scaled" else 1

    def draw(covariance: np.ndarray) -> np.ndarray:
        return rng.standard_normal(points.shape, np.float32) @ _compute_root(covariance)

    jitter = draw(rounding)
    jitter += points
    noise = draw(covariance + rounding * np.mean(1 / mixture.variances[labels]))
    noise *= own_spreads
    # Columns of zeros let tables of other widths share the compiled search.
    padding = [(0, 0), (0, round_up_column_count(points.shape[1]) - points.shape[1])]
    halves = [jitter + noise, jitter - noise]
    return [np.pad(half, padding) for half in halves] if mixture.family == "scaled" else halves
