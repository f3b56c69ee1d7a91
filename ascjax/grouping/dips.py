"""Whether the density dips between two clusters, along the axis that joins them.

Projecting pools a whole border into one count, so this finds dips between small or high-dimensional clusters,
which local densities are too noisy to show.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet, fcluster, single
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist, squareform

from ascjax.grouping.settings import TUNING
from ascjax.preprocessing.settings import TUNING as PREPROCESSING_TUNING

# Positions on the axis, on which the two clusters' medians are 0 and 1.
_BIN_EDGES = np.linspace(-0.6, 1.6, 111)
_BIN_CENTERS = (_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2
_VALLEYS = np.linspace(0.15, 0.85, 15)


def _create_windows(positions: np.ndarray) -> np.ndarray:
    """(widths, *positions, bins): flat-topped weights, under which a Poisson count's variance equals its mean."""
    widths = np.reshape(TUNING.dip_widths, (-1, *[1] * (positions.ndim + 1)))
    return 9 / 8 * (1 - ((_BIN_CENTERS - positions[..., None]) / widths) ** 4).clip(0)


_VALLEY_WINDOWS = _create_windows(_VALLEYS)
_PEAK_WINDOWS = _create_windows(np.array([[0.0], [1.0]]))


class Clustering(NamedTuple):
    """Points with labels from 0, in coordinates in which a cluster is about round.

    Attributes:
        jumps: the shifts of a point that a change in one discrete variable causes, one in each row.
    """

    points: np.ndarray
    labels: np.ndarray
    jumps: np.ndarray


def _project_pair(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fisher's discriminant of two clusters, and each member's position on the one fitted without that member."""
    means = first.mean(axis=0), second.mean(axis=0)
    residuals = np.vstack([first - means[0], second - means[1]])
    dimension = residuals.shape[1]
    prior = (TUNING.prior_members + dimension) * np.mean(residuals**2) + np.finfo(np.float32).eps ** 2
    precision = np.linalg.inv(residuals.T @ residuals + prior * np.eye(dimension))
    axis = precision @ (means[1] - means[0])
    offsets = np.vstack([first, second]) - (means[0] + means[1]) / 2
    solved = residuals @ precision
    pull = np.repeat([1 / (len(first) - 1), -1 / (len(second) - 1)], [len(first), len(second)])
    leverage = np.einsum("id,id->i", solved, residuals)
    correction = np.einsum("id,id->i", solved, offsets) * (pull + residuals @ axis) / (1 - leverage)  # Sherman-Morrison
    return axis, offsets @ axis + correction


def _find_strip(members: np.ndarray, means: np.ndarray, pair: tuple[int, int]) -> np.ndarray:
    """The mask of the `members` behind the pair's shared border. Two whole cells of a flat cloud have a waist."""
    middle = means[list(pair)].mean(axis=0)
    step = means[pair[1]] - means[pair[0]]
    others = np.delete(means, pair, axis=0) - middle
    normals = others - np.outer(others @ step / (step @ step), step)
    limits = (np.sum(others**2, axis=1) - step @ step / 4).clip(0) / 2
    return ((members - middle) @ normals.T <= limits + 1e-9 * (step @ step)).all(axis=1)


def _score_counts(counts: np.ndarray) -> float:
    """The z-score by which f^(-1/2) rises above its chord, where f is the density.

    It is convex for Gaussian, uniform, exponential and Student densities, so a small cluster on the slope of a
    large one can show, and a heavy tail does not.
    """
    valleys = np.sqrt(_VALLEY_WINDOWS @ counts + 3 / 8)  # Anscombe's transform: the variance is 1/4
    peaks = np.sqrt(_PEAK_WINDOWS @ counts + 3 / 8)
    weights = np.stack([1 - _VALLEYS, _VALLEYS])
    expected = 1 / np.sum(weights / peaks, axis=1)
    variances = (1 + np.sum((weights * (expected[:, None] / peaks) ** 2) ** 2, axis=1)) / 4
    return float(np.max((np.sqrt(TUNING.dip_depth) * expected - valleys) / np.sqrt(variances)))


def _score_dip(clustering: Clustering, members: list[np.ndarray], means: np.ndarray, pair: tuple[int, int]) -> float:
    first, second = members[pair[0]], members[pair[1]]
    axis, positions = _project_pair(first, second)
    low, high = np.median(positions[: len(first)]), np.median(positions[len(first) :])
    if not high > low:
        return 0.0
    positions = (positions - low) / (high - low)
    counts = np.histogram(positions[_find_strip(np.vstack([first, second]), means, pair)], _BIN_EDGES)[0]
    # Half a step fills the gaps between a discrete variable's values. A border fitted to few points in many
    # dimensions finds a narrow gap by chance.
    rounding = np.abs(clustering.jumps @ axis).max(initial=0) / (high - low) / 2
    chance = np.mean((positions - (np.arange(len(positions)) >= len(first))) ** 2) * len(axis) / len(positions)
    width = np.sqrt(rounding**2 + chance) / (_BIN_EDGES[1] - _BIN_EDGES[0])
    return _score_counts(gaussian_filter1d(counts.astype(float), np.clip(width, 0.1, len(counts))))


def _is_hollow(points: np.ndarray, resolution: float) -> bool:
    """Whether the centre is empty, as in an arc, whose projection has dips that the arc has not."""
    if len(points) < 2 * TUNING.min_members:
        return False
    rank = 4 + len(points) // (2 * TUNING.min_members)
    probes = np.vstack([points.mean(axis=0), points[:: len(points) // TUNING.density_rank + 1]])
    distances = np.partition(cdist(probes, points), rank, axis=1)[:, rank]
    return bool(distances[0] > TUNING.hollow_ratio * max(np.median(distances[1:]), resolution))


def merge_without_dips(clustering: Clustering, cluster_count: int) -> np.ndarray:
    """Each cluster's part, numbered from 0: adjacent clusters are joined unless the density dips between them.

    A cluster with too few members to judge joins the nearest other. One with none is in part 0.
    """
    points, labels, _ = clustering
    sizes = np.bincount(labels, minlength=cluster_count)
    used = np.flatnonzero(sizes >= PREPROCESSING_TUNING.min_members)
    if len(used) < 2:
        return np.zeros(cluster_count, int)
    members = [points[labels == cluster] for cluster in used]
    all_means = (labels == np.arange(cluster_count)[:, None]) @ points / sizes.clip(1)[:, None]
    means = all_means[used]
    squares = cdist(means, means, "sqeuclidean")
    is_adjacent = (squares[:, None] + squares).min(axis=2) >= squares  # Gabriel's graph
    ranks = squares.argsort(axis=1).argsort(axis=1)
    is_adjacent &= np.minimum(ranks, ranks.T) <= TUNING.link_rank
    resolution = np.linalg.norm(clustering.jumps, axis=1).max(initial=0)
    is_hollow = functools.cache(lambda cluster: _is_hollow(members[cluster], resolution))
    scores = np.where(is_adjacent, 0, np.finfo(np.float32).max)
    joined = DisjointSet(range(len(used)))
    for pair in sorted(zip(*np.nonzero(np.triu(is_adjacent, 1)), strict=True), key=squares.__getitem__):
        # The border of two clusters that others already join cannot matter.
        if squares[pair] and not joined.connected(*pair) and not any(map(is_hollow, pair)):
            scores[pair] = max(_score_dip(clustering, members, means, pair), 0)
        if scores[pair] <= TUNING.dip_threshold:
            joined.merge(*pair)
    tree = single(squareform(scores, checks=False))
    # A step-up rule, as for false discoveries: one dip among many flat borders is more suspect than a dip at each.
    heights = tree[:, 2]
    is_significant = heights > TUNING.dip_threshold + np.log(len(heights) / np.arange(len(heights), 0, -1))
    cut_count = len(heights) - is_significant.argmax() if is_significant.any() else 0
    return (fcluster(tree, cut_count + 1, "maxclust") - 1)[cdist(all_means, means).argmin(axis=1)]
