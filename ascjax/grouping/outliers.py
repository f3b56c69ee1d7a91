"""Rows that a uniform background explains better than any cluster does."""

from typing import Any

import numpy as np

from ascjax.grouping.settings import TUNING
from ascjax.preprocessing.blas import run_on_one_thread
from ascjax.preprocessing.coordinates import list_coordinates
from ascjax.preprocessing.mixture import Mixture, fit_mixture
from ascjax.preprocessing.sampling import count_sample_rows
from ascjax.preprocessing.transforms import FeatureTransform


def flag_outliers(mixture: Mixture, transform: FeatureTransform, x: Any) -> np.ndarray:
    """`transform` maps rows of `x` to the mixture's whitened points. A row with a missing value is never flagged."""
    block_size = count_sample_rows(x)
    blocks = (transform(x[start : start + block_size]) for start in range(0, x.shape[0], block_size))
    return np.concatenate([mixture.classify(points)[1] for points in blocks])


@run_on_one_thread
def fit_clusters(points: np.ndarray, probabilities: np.ndarray) -> Mixture | None:
    """A mixture that starts from the clusters, or None if the complete `points` do not vary."""
    is_complete = ~np.isnan(points).any(axis=1)
    if not is_complete.any() or not np.ptp(points[is_complete], axis=0).any():
        return None
    coordinates = list_coordinates(points[is_complete], allows_asinh=False)[0]
    return fit_mixture(coordinates, "scaled", probabilities[is_complete].T)


def find_rare_clusters(mixture: Mixture, points: np.ndarray, labels: np.ndarray) -> list[int]:
    """The clusters of these whitened outliers that are too many and too compact to be scattered rows."""

    def is_compact(members: np.ndarray) -> bool:
        return bool(np.mean(members.var(axis=0)) < TUNING.max_elongation * mixture.variances.max())

    clusters = np.flatnonzero(np.bincount(labels) >= TUNING.min_members)
    return [int(cluster) for cluster in clusters if is_compact(points[labels == cluster])]
