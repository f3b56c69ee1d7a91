"""A Gaussian mixture with a uniform background for outliers, fitted by EM. Its residuals are a table's noise."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ascjax.preprocessing.coordinates import Coordinates
from ascjax.preprocessing.settings import TUNING
from ascjax.preprocessing.transforms import FeatureTransform

# All components share one covariance. It is a multiple of the identity; or any matrix; or any, times their own factor.
Family = Literal["round", "shared", "scaled"]


class Mixture(NamedTuple):
    """In the coordinates `points @ whitening`, component c is a round Gaussian with the variance `variances[c]`.

    Attributes:
        log_weights: a component's log-density at its mean, times its share.
        log_background: the same for the background, which is uniform.
        score: the mean log-likelihood of the table's rows, less BIC's penalty.
    """

    coordinates: Coordinates
    family: Family
    whitening: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    log_weights: np.ndarray
    log_background: float
    score: float

    @property
    def component_count(self) -> int:
        return len(self.means)

    @property
    def points(self) -> np.ndarray:
        return self.coordinates.points @ self.whitening

    @property
    def transform(self) -> FeatureTransform:
        """From the table's rows to the whitened coordinates."""
        transform = self.coordinates.transform
        return transform._replace(axes=transform.axes @ self.whitening)

    def compute_logits(self, points: np.ndarray) -> np.ndarray:
        """(components, rows) log-densities of whitened `points`, averaged over their rounding."""
        rounding = np.sum(self.whitening * (self.coordinates.rounding @ self.whitening))
        logits = self.means @ points.T
        logits -= (np.einsum("id,id->i", points, points) + rounding) / 2
        logits -= np.sum(self.means**2, axis=1, keepdims=True) / 2
        logits /= self.variances[:, None]
        logits += self.log_weights[:, None]
        return logits

    def classify(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each whitened point's most probable component, and whether the background is more probable still."""
        logits = self.compute_logits(points)
        return logits.argmax(axis=0), logits.max(axis=0) < self.log_background


def encode_labels(labels: np.ndarray) -> np.ndarray:
    """(labels in use, rows), one-hot."""
    return (labels == np.unique(labels)[:, None]).astype(float)


def _estimate_variances(mixture: Mixture, q: np.ndarray) -> np.ndarray:
    """Each component's variance relative to the mean one, in the metric of `mixture`."""
    points = mixture.points
    mass = q.sum(axis=1)
    rounding = np.sum(mixture.whitening * (mixture.coordinates.rounding @ mixture.whitening))
    scatter = q @ np.sum(points**2, axis=1) - np.sum((q @ points) ** 2, axis=1) / mass + mass * rounding
    return (scatter * (mass.sum() / scatter.sum()) + TUNING.min_members) / (mass + TUNING.min_members)


def _maximize(coordinates: Coordinates, family: Family, q: np.ndarray, variances: np.ndarray) -> Mixture:
    points = coordinates.points
    row_count, dimension = points.shape
    mass = q.sum(axis=1)
    means = q @ points / mass[:, None]
    scatter = points.T * (1 / variances @ q) @ points - means.T * (mass / variances) @ means
    covariance = scatter / max(mass.sum() - len(q), 1) + coordinates.rounding * (mass @ (1 / variances) / mass.sum())
    dropped_count = coordinates.dropped_count
    dropped_variance = coordinates.dropped_variance
    if family == "round":
        dropped_variance = (np.trace(covariance) + dropped_count * dropped_variance) / (dimension + dropped_count)
        covariance = dropped_variance * np.eye(dimension)
    else:
        # One imaginary row for each dimension is uncorrelated, except where the table itself has less variance.
        root = np.linalg.cholesky(coordinates.covariance)
        relative = np.linalg.inv(root) * np.sqrt(covariance.diagonal())
        ratios, basis = np.linalg.eigh(relative @ relative.T)
        basis = root @ basis
        covariance += dimension / (row_count + dimension) * (basis * ratios.clip(max=1) @ basis.T - covariance)
    eigenvalues, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(eigenvalues)
    log_weights = (
        np.log(mass / mass.sum()) - (dimension * np.log(2 * np.pi * variances) + np.log(eigenvalues).sum()) / 2
    )
    log_share = np.log(max(min(1 - mass.sum() / row_count, TUNING.max_outlier_share), 1 / row_count))
    dropped_misfit = np.log(2 * np.pi * dropped_variance) + coordinates.dropped_variance / dropped_variance
    score = coordinates.log_jacobian - dropped_count * dropped_misfit / 2
    log_weights += np.log1p(-min(np.exp(log_share), TUNING.max_outlier_share))
    return Mixture(coordinates, family, whitening, means @ whitening, variances, log_weights, log_share, score)


def _compute_log_volume(mixture: Mixture, points: np.ndarray) -> float:
    """Of the background's box, which along each axis is wider than the whitened `points` and than a component."""
    widths = np.maximum(np.ptp(points, axis=0), TUNING.background_width * points.std(axis=0).clip(1))
    return np.log(widths / np.linalg.norm(mixture.whitening, axis=0)).sum()


def fit_mixture(coordinates: Coordinates, family: Family, q: np.ndarray) -> Mixture:
    """EM from the (components, rows) memberships `q`. A component with too few members is dropped."""
    row_count, dimension = coordinates.points.shape
    log_likelihood = -np.inf
    log_volume = 0.0
    mixture = None
    for step in range(TUNING.max_steps):
        mass = q.sum(axis=1)
        q = q[mass >= min(TUNING.min_members - 0.5, mass.max())]
        variances = np.ones(len(q)) if mixture is None or family != "scaled" else _estimate_variances(mixture, q)
        mixture = _maximize(coordinates, family, q, variances)
        points = mixture.points
        log_volume = _compute_log_volume(mixture, points) if step == 0 else log_volume
        mixture = mixture._replace(log_background=mixture.log_background - log_volume)
        logits = mixture.compute_logits(points)
        peaks = np.maximum(logits.max(axis=0), mixture.log_background)
        q = np.exp((logits - peaks).clip(np.log(np.finfo(np.float32).tiny)))  # subnormal numbers are slow
        totals = q.sum(axis=0) + np.exp(mixture.log_background - peaks)
        q /= totals
        previous = log_likelihood
        log_likelihood = np.mean(peaks + np.log(totals))
        if abs(log_likelihood - previous) < TUNING.tolerance:
            break
    assert mixture is not None
    parameter_count = len(q) * (dimension + 1 + (family == "scaled"))
    parameter_count += 0 if family == "round" else dimension * (dimension + 1) // 2 - 1
    penalty = parameter_count * np.log(row_count) / (2 * row_count)
    return mixture._replace(score=mixture.score + log_likelihood - penalty)


def merge_by_ward(means: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Entry j gives each cluster's set, numbered from 0, when Ward's rule has left j + 1 sets."""
    means = np.array(means, float)
    sizes = sizes + np.finfo(float).eps
    sets = np.arange(len(means))
    levels = [sets]
    while len(means) > 1:
        increases = cdist(means, means, "sqeuclidean") / (1 / sizes + 1 / sizes[:, None])
        target, source = np.divmod(np.where(np.tri(len(means), dtype=bool), np.inf, increases).argmin(), len(means))
        means[target] = np.average(means[[target, source]], axis=0, weights=sizes[[target, source]])
        sizes[target] += sizes[source]
        means = np.delete(means, source, axis=0)
        sizes = np.delete(sizes, source)
        sets = np.where(sets == source, target, sets - (sets > source))
        levels.append(sets)
    return levels[::-1]
