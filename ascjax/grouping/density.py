"""Parts of a point cloud, of any shape, that low density separates.

Every point follows the neighbour graph up to a peak of density. Basins are then joined from the highest saddle
down, unless both peaks are significantly above the saddle, or an empty corridor runs between them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy

from ascjax.grouping.settings import TUNING

_RANKS = np.geomspace(4, TUNING.neighbor_count, 9).round().astype(int)


class Shapes(NamedTuple):
    labels: np.ndarray
    axes: np.ndarray  # from the given points to those in `tree`
    tree: KDTree
    neighbors: np.ndarray  # (n, a few), nearest first

    @property
    def is_projected(self) -> bool:
        return self.axes.shape[0] > self.axes.shape[1]

    def compute_log_probabilities(self, points: np.ndarray) -> np.ndarray:
        """(points, shapes): 0 for the shape of the nearest known point, else -inf. A point with NaN is in none."""
        log_probabilities = np.full((len(points), self.labels.max() + 1), -np.inf)
        rows = np.flatnonzero(~np.isnan(points).any(axis=1))
        nearest = self.tree.query(points[rows] @ self.axes, workers=-1)[1] if self.labels.any() else 0
        log_probabilities[rows, self.labels[nearest]] = 0
        return log_probabilities

    def count_divided_neighbors(self, labels: np.ndarray) -> int:
        return int(np.sum(labels[self.neighbors] != labels[:, None]))


def _compare_rates(count: np.ndarray, size: np.ndarray, other: np.ndarray, other_size: np.ndarray) -> np.ndarray:
    """The z-score by which one Poisson rate exceeds another: the signed root of the likelihood ratio."""
    common = (count + other) / (size + other_size)
    deviance = 2 * (xlogy(count, count / size) + xlogy(other, other / other_size) - xlogy(count + other, common))
    return np.sign(count / size - other / other_size) * np.sqrt(deviance.clip(0))


class _Cloud(NamedTuple):
    neighbors: np.ndarray  # (n, ranks), nearest first
    height: np.ndarray  # minus the log distance to the neighbour at `rank`: log density per dimension
    inverse_dimensions: np.ndarray  # each point's estimate
    rank: int
    column_count: int

    def estimate_dimension(self, points: np.ndarray) -> float:
        return float(1 / np.clip(np.median(self.inverse_dimensions[points]), 1 / self.column_count, 1))

    def has_peak(self, points: np.ndarray, saddle: float) -> bool:
        """A level that j points reach has a variance of about 1/j in log density, and the saddle 1/rank."""
        points = points[self.height[points] > saddle]
        if len(points) < TUNING.min_members:
            return False
        dimension = self.estimate_dimension(points)
        rises = np.sort(self.height[points] - saddle)[::-1]
        scores = dimension * rises / np.sqrt(1 / self.rank + 1 / np.arange(1, len(rises) + 1))
        return bool(scores.max() > TUNING.peak_threshold + TUNING.thin_allowance / dimension**2)

    def has_corridor(self, first: np.ndarray, second: np.ndarray) -> bool:
        """Without a gap, as many points lie just by the border as a little further from it."""
        if min(len(first), len(second)) < TUNING.min_members:
            return False
        is_foreign = np.vstack([np.isin(self.neighbors[first], second), np.isin(self.neighbors[second], first)])
        is_facing = is_foreign.any(axis=1)
        foreign_ranks = is_foreign[is_facing].argmax(axis=1)
        dimension = self.estimate_dimension(np.append(first, second)[is_facing])
        if foreign_ranks.min() > TUNING.link_rank + TUNING.min_members / dimension**2:
            return True
        ranks = _RANKS[is_foreign.shape[1] >= _RANKS]
        counts = np.sum(foreign_ranks < ranks[:, None], axis=1)
        depths = ranks ** (1 / dimension)
        near, far = np.triu_indices(len(ranks), 1)
        scores = _compare_rates(counts[far] - counts[near], depths[far] - depths[near], counts[near], depths[near])
        is_sparse = counts[near] / depths[near] < TUNING.corridor_density * counts[far] / depths[far]
        return bool(np.any((scores > TUNING.corridor_threshold) & is_sparse))


def _find_basins(cloud: _Cloud, is_short: np.ndarray) -> np.ndarray:
    points = np.arange(len(is_short))
    order = np.argsort(np.argsort(cloud.height))  # breaks ties, so that no two points lead to each other
    is_uphill = is_short & (order[cloud.neighbors] > order[:, None])
    step = np.where(is_uphill.any(axis=1), cloud.neighbors[points, is_uphill.argmax(axis=1)], points)
    for _ in range(len(points).bit_length()):
        step = step[step]
    return np.unique(step, return_inverse=True)[1]


def _list_saddles(basins: np.ndarray, cloud: _Cloud, lengths: np.ndarray) -> Iterator[tuple[int, int, float, bool]]:
    """Each two adjacent basins, their saddle, and whether only long edges join them. The best joined come first."""
    sources, ranks = np.nonzero(basins[:, None] != basins[cloud.neighbors])
    targets = cloud.neighbors[sources, ranks]
    edge_lengths = lengths[sources, ranks].clip(0)
    ends = np.sort([basins[sources], basins[targets]], axis=0)
    pairs, pair_indices = np.unique(ends[0] * len(basins) + ends[1], return_inverse=True)
    shortest = np.full(len(pairs), np.inf)
    np.minimum.at(shortest, pair_indices, edge_lengths)
    is_short = edge_lengths <= shortest[pair_indices] + TUNING.edge_slack
    saddles = np.full(len(pairs), -np.inf)
    np.maximum.at(saddles, pair_indices[is_short], np.minimum(cloud.height[sources], cloud.height[targets])[is_short])
    order = np.lexsort([-saddles, shortest])
    return zip(*np.divmod(pairs[order], len(basins)), saddles[order], shortest[order] > 0, strict=True)


def _join_basins(cloud: _Cloud, lengths: np.ndarray) -> np.ndarray:
    basins = _find_basins(cloud, lengths <= 0)
    members = dict(enumerate(np.split(np.argsort(basins, kind="stable"), np.cumsum(np.bincount(basins))[:-1])))
    roots = np.arange(len(members))
    separated = {basin: set[int]() for basin in members}
    for first, second, saddle, is_distant in _list_saddles(basins, cloud, lengths):
        smaller, larger = sorted((int(roots[first]), int(roots[second])), key=lambda part: len(members[part]))
        if smaller == larger or larger in separated[smaller]:
            continue
        has_peaks = all(cloud.has_peak(members[part], saddle) for part in (smaller, larger))
        if has_peaks or (is_distant and cloud.has_corridor(members[smaller], members[larger])):
            separated[smaller].add(larger)
            separated[larger].add(smaller)
            continue
        roots[roots == smaller] = larger
        members[larger] = np.concatenate([members[larger], members.pop(smaller)])
        for other in separated.pop(smaller):
            separated[other] = separated[other] - {smaller} | {larger}
            separated[larger].add(other)
    return np.unique(roots[basins], return_inverse=True)[1]


def find_shapes(points: np.ndarray) -> Shapes:
    """In O(n log n) time, on the leading principal axes."""
    row_count, column_count = points.shape
    axes = np.eye(column_count)
    if column_count > TUNING.max_dimension:
        axes = np.linalg.eigh(np.cov(points.T))[1][:, -TUNING.max_dimension :]
    tree = KDTree(points @ axes)
    neighbor_count = min(TUNING.neighbor_count, row_count // 3)
    if neighbor_count < TUNING.link_rank:
        return Shapes(np.zeros(row_count, int), axes, tree, np.zeros((row_count, 0), int))
    distances, neighbors = (found[:, 1:] for found in tree.query(tree.data, neighbor_count + 1, workers=-1))
    logs = np.log(distances + 1e-9 * (np.ptp(tree.data) or 1))
    rank = int(np.clip(row_count // TUNING.min_members, TUNING.link_rank, TUNING.density_rank))
    cloud = _Cloud(neighbors, -logs[:, rank - 1], logs[:, -1] - logs[:, :-1].mean(axis=1), rank, axes.shape[1])
    reach = logs[:, TUNING.link_rank - 1]
    labels = _join_basins(cloud, logs - (reach[:, None] + reach[neighbors]) / 2)
    return Shapes(labels, axes, tree, neighbors[:, : TUNING.link_rank])
