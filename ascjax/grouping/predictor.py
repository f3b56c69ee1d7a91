"""Probabilities over clusters for rows that the sweep did not see."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from ascjax.preprocessing.align import has_missing
from ascjax.preprocessing.settings import TUNING
from ascjax.preprocessing.transforms import FeatureTransform

_TINY = np.finfo(np.float32).tiny


class Predictor(NamedTuple):
    """Round Gaussian clusters in the coordinates of a `FeatureTransform`: p ∝ exp(log_sizes - sharpness · ‖z - μ‖²).

    That is the posterior of k-means. What it misses of another cost, or of a gap that cuts through a cluster, is
    taken from the nearest of the `anchors`: training rows, whose own probabilities less the model's are `residuals`.
    `sharpness` is one number, or one for each cluster. The fields' names are keys in saved results.
    """

    centre: np.ndarray
    axes: np.ndarray
    depth: np.ndarray
    means: np.ndarray
    log_sizes: np.ndarray
    sharpness: np.ndarray
    anchors: np.ndarray
    residuals: np.ndarray
    origins: np.ndarray = np.zeros(0)
    widths: np.ndarray = np.zeros(0)

    @property
    def space(self) -> FeatureTransform:
        return FeatureTransform(self.centre, self.axes, float(self.depth), self.origins, self.widths)

    def compute_logits(self, x: Any) -> np.ndarray:
        """(rows, clusters), without the residuals. Missing values are marginalised."""
        values = self.space.compress(x)
        if not has_missing(values):
            return self.log_sizes - self.sharpness * _compute_squares(self.space.project(values), self.means)
        is_missing = np.isnan(values)
        z = self.space.project(np.where(is_missing, self.centre, values))
        if self.axes.ndim == 1:
            return self.log_sizes - self.sharpness * _compute_squares(z, self.means, ~is_missing)
        squares = _compute_squares(z, self.means)
        dropped_counts = np.zeros(len(z))
        directions = self.axes / np.linalg.norm(self.axes, axis=1, keepdims=True).clip(np.finfo(float).tiny)
        # A missing value could move the row along its direction: without limit, unless other columns repeat it.
        surplus_count = np.count_nonzero(directions.any(axis=1)) - z.shape[1]
        directions *= np.sqrt(z.shape[1] / max(surplus_count, 1e-8))
        rows = np.flatnonzero(is_missing.any(axis=1))
        patterns = np.packbits(is_missing[rows], axis=1)
        order = np.lexsort(patterns.T)
        for own in np.split(rows[order], np.flatnonzero(np.diff(patterns[order], axis=0).any(axis=1)) + 1):
            free = directions[is_missing[own[0]]]
            variances, axes = np.linalg.eigh(free.T @ free)
            whitening = axes / np.sqrt(1 + variances.clip(0))
            squares[own] = _compute_squares(z[own] @ whitening, self.means @ whitening)
            dropped_counts[own] = np.sum(variances / (1 + variances))
        return self.log_sizes - self.sharpness * squares - dropped_counts[:, None] / 2 * np.log(self.sharpness)

    def __call__(self, x: Any) -> np.ndarray:
        probabilities = softmax(self.compute_logits(x), axis=1)
        if len(self.anchors):
            from sklearn.neighbors import NearestNeighbors

            z = self.space(x)
            if (rows := np.flatnonzero(~np.isnan(z).any(axis=1))).size:
                search = NearestNeighbors(n_neighbors=1).fit(self.anchors)
                residuals = self.residuals[search.kneighbors(z[rows], return_distance=False)[:, 0]]
                probabilities[rows] = np.maximum(probabilities[rows] + residuals, 0)
        return probabilities / probabilities.sum(axis=1, keepdims=True)


def _compute_squares(z: np.ndarray, means: np.ndarray, is_present: np.ndarray | None = None) -> np.ndarray:
    """Squared distances over the coordinates that are present. `z` is 0 in the others."""
    norms = np.sum(means**2, axis=1) if is_present is None else is_present @ (means**2).T
    return np.einsum("id,id->i", z, z)[:, None] - 2 * z @ means.T + norms


def create_predictor(space: FeatureTransform, means: np.ndarray, log_sizes: np.ndarray, sharpness: Any) -> Predictor:
    arrays = np.asarray(space.depth), means, log_sizes, np.asarray(sharpness), means[:0], np.zeros((0, len(means)))
    return Predictor(space.centre, space.axes, *arrays, space.origins, space.widths)


def fit_predictor(
    space: FeatureTransform, z: np.ndarray, probabilities: np.ndarray, *, is_scaled: bool = False
) -> Predictor:
    """The model closest to the `probabilities` of the points `z`. If `is_scaled`, each cluster has its own variance."""
    is_present = ~np.isnan(z) if has_missing(z) else None
    z = z if is_present is None else np.nan_to_num(z)
    mass = probabilities.sum(axis=0, dtype=float) + _TINY
    means = probabilities.T @ z / (mass[:, None] if is_present is None else probabilities.T @ is_present + _TINY)
    rows = slice(None, None, len(z) // TUNING.fitted_rows + 1)
    probabilities = probabilities[rows]
    squares = _compute_squares(z[rows].astype(float), means, None if is_present is None else is_present[rows])
    scatter = np.sum(probabilities * squares, axis=0)
    prior = TUNING.min_members * (scatter.sum() / len(squares) or 1)
    variances = (scatter + prior) / (probabilities.sum(axis=0) + TUNING.min_members) if is_scaled else np.array(1.0)
    log_sizes = np.log(mass / mass.sum()) - z.shape[1] / 2 * np.log(variances)
    unit = np.mean(np.ptp(squares / variances, axis=1)) or 1.0

    def compute_cross_entropy(log_factor: float) -> float:
        logits = log_sizes - np.exp(log_factor) / unit * squares / variances
        return -np.sum(probabilities * log_softmax(logits, axis=1))

    factor = np.exp(minimize_scalar(compute_cross_entropy, bounds=(-5, 12), options={"xatol": 1e-2}).x)
    return create_predictor(space, means, log_sizes, factor / unit / variances)


def add_anchors(predictor: Predictor, x: Any, probabilities: np.ndarray) -> Predictor:
    """A predictor that returns exactly `probabilities` on the complete rows of `x`."""
    z = predictor.space(x)
    rows = np.flatnonzero(~np.isnan(z).any(axis=1))
    logits = predictor.log_sizes - predictor.sharpness * _compute_squares(z[rows], predictor.means)
    residuals = probabilities[rows] - softmax(logits, axis=1)
    return predictor._replace(anchors=z[rows], residuals=residuals.astype(np.float32))
