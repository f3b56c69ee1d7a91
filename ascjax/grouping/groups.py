"""The groups: the most informative partition, at any level, whose parts a gap in density separates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from ascjax.grouping.density import Shapes
from ascjax.grouping.dips import Clustering, merge_without_dips
from ascjax.grouping.settings import TUNING
from ascjax.preprocessing.blas import run_on_one_thread
from ascjax.preprocessing.mixture import merge_by_ward


class Level(NamedTuple):
    """One candidate clustering.

    Attributes:
        clustering: on which dips are judged.
        labels: of the points on which the shapes were found.
    """

    clustering: Clustering
    cluster_count: int
    labels: np.ndarray


class Choice(NamedTuple):
    level_index: int
    group_of_cluster: np.ndarray


def compute_entropy(labels: np.ndarray) -> float:
    return float(entr(np.unique(labels, return_counts=True)[1] / len(labels)).sum())


def tabulate_labels(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)


def list_merged_levels(points: np.ndarray, labels: np.ndarray, cluster_count: int) -> list[tuple[np.ndarray, Level]]:
    """The levels of Ward's tree over some clusters, coarsest first, each with the set of every cluster."""
    q = labels == np.arange(cluster_count)[:, None]
    sizes = q.sum(axis=1)
    return [
        (sets, Level(Clustering(points, sets[labels], points[:0]), sets.max() + 1, sets[labels]))
        for sets in merge_by_ward(q @ points / sizes.clip(1)[:, None], sizes)
    ]


def _respects_shapes(groups: np.ndarray, shapes: Shapes) -> bool:
    """Whether the groups refine the shapes. Where shapes overlap, a cluster's border is the better one."""
    shape_of_group = tabulate_labels(groups, shapes.labels).argmax(axis=1)
    if len(np.unique(shape_of_group[groups])) <= shapes.labels.max():
        return False
    own_count = shapes.count_divided_neighbors(shape_of_group[groups])
    return own_count <= TUNING.border_ratio * shapes.count_divided_neighbors(shapes.labels)


@run_on_one_thread
def choose_level(levels: Sequence[Level], shapes: Shapes) -> Choice | None:
    """The level whose groups have the most entropy, times their share of its clusters' entropy.

    The second factor prefers a level that needs few merges, whose borders were fitted to the groups themselves.
    None if no level both has several groups and respects the `shapes`, which are then the groups.
    """
    best_score = 0.0
    best = None
    # Shapes that were found in a projection may join what other dimensions separate.
    override_score = (1 + TUNING.straddling_share) * compute_entropy(shapes.labels) if shapes.is_projected else np.inf
    for index, level in enumerate(levels):
        entropy = compute_entropy(level.labels)
        if entropy <= best_score:
            continue
        group_of_cluster = merge_without_dips(level.clustering, level.cluster_count)
        groups = group_of_cluster[level.labels]
        score = compute_entropy(groups) ** 2 / entropy
        if score > best_score * (1 + 1e-2) and (score > override_score or _respects_shapes(groups, shapes)):
            best_score = score
            best = Choice(index, group_of_cluster)
    return best
