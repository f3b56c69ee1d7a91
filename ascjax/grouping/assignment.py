"""From the winner's solution to every object's probabilities, the groups, the outliers and a predictor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ascjax.costs import BlockModel, LatentClass
from ascjax.costs.base import Cost
from ascjax.costs.relational import RelationalCost
from ascjax.grouping.communities import assign_communities
from ascjax.grouping.density import find_shapes
from ascjax.grouping.dips import merge_without_dips
from ascjax.grouping.groups import choose_level, list_merged_levels
from ascjax.grouping.nesting import compute_log, nest_clusters
from ascjax.grouping.outliers import find_rare_clusters, fit_clusters, flag_outliers
from ascjax.grouping.predictor import Predictor, add_anchors, fit_predictor
from ascjax.grouping.settings import TUNING
from ascjax.grouping.structure import Structure
from ascjax.grouping.views import View, create_view
from ascjax.preprocessing.align import Data, Instances
from ascjax.preprocessing.design import Design, on_host
from ascjax.preprocessing.mixture import Mixture
from ascjax.preprocessing.networks import SPHERICAL_KMEANS, is_network
from ascjax.preprocessing.rows import fill_from_neighbors
from ascjax.preprocessing.sampling import count_sample_rows, create_generator, subsample
from ascjax.preprocessing.settings import TUNING as PREPROCESSING_TUNING
from ascjax.selection.candidate import Solution


class Assignment(NamedTuple):
    probabilities: np.ndarray
    groups: np.ndarray
    group_of_cluster: np.ndarray
    outliers: np.ndarray
    predictor: Predictor | None
    notes: tuple[str, ...]


class _Partition(NamedTuple):
    """Of all objects, in the user's order."""

    probabilities: np.ndarray
    group_of_cluster: np.ndarray
    outliers: np.ndarray
    notes: tuple[str, ...] = ()


def _separate_rare_clusters(partition: _Partition, mixture: Mixture, points: np.ndarray, own: np.ndarray) -> _Partition:
    """A compact cluster of outliers was too rare for the sample, and is a group.

    `points` are the outliers in the mixture's coordinates, and `own` the probabilities that the sweep gives all rows.
    """
    probabilities, group_of_cluster, outliers, _ = partition
    rows = np.flatnonzero(outliers)
    labels = own[rows].argmax(axis=1)
    for cluster in find_rare_clusters(mixture, points, labels):
        members = rows[labels == cluster]
        if 2 * len(members) > own[:, cluster].sum():
            group_of_cluster[cluster] = group_of_cluster.max() + 1
            probabilities[members] = own[members]
            outliers[members] = False
    return partition


def _apply_structure(structure: Structure, x: np.ndarray, halves: Sequence[Any], solution: Solution) -> _Partition:
    """The sweep saw jittered rows and not all of them, so its clusters are evaluated on the table itself."""
    mixture = structure.noise
    best = structure.comparison.best
    points = (halves[0] + halves[1])[:, : len(mixture.whitening)] / 2
    predictor = fit_predictor(mixture.transform, points, solution.probabilities, is_scaled=mixture.family == "scaled")
    logits = predictor.compute_logits(x)
    partition = _Partition(
        *nest_clusters(logits, structure.compute_log_probabilities(x)), flag_outliers(best, best.transform, x)
    )
    if not partition.outliers.any():
        return partition
    return _separate_rare_clusters(partition, best, best.transform(x[partition.outliers]), softmax(logits, axis=1))


def _merge_clusters(
    probabilities: np.ndarray, sample: np.ndarray, view: View, may_move: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and each cluster's group. If `may_move`, objects beyond a gap change their cluster."""
    cluster_count = probabilities.shape[1]
    rows = sample[:: -(-len(sample) // PREPROCESSING_TUNING.fitted_rows)]
    points = view(rows, rng)
    labels = probabilities[rows].argmax(axis=1)
    if points.shape[1] > TUNING.max_dimension:  # neighbours would be slow to find, and could add nothing
        finest = list_merged_levels(points, labels, cluster_count)[-1][1]
        if merge_without_dips(finest.clustering, cluster_count).max() + 1 == cluster_count:
            return probabilities, np.arange(cluster_count)
    rows = np.arange(len(probabilities)) if may_move else sample
    all_points = view(rows, rng)
    points = all_points[sample] if may_move else all_points
    shapes = find_shapes(points)
    merges, levels = zip(*list_merged_levels(points, probabilities[sample].argmax(axis=1), cluster_count), strict=True)
    if (choice := choose_level(levels, shapes)) is not None:
        return probabilities, choice.group_of_cluster[merges[choice.level_index]]
    if may_move and shapes.labels.any():
        return nest_clusters(compute_log(probabilities), shapes.compute_log_probabilities(all_points))
    return probabilities, (probabilities[sample].T @ np.eye(shapes.labels.max() + 1)[shapes.labels]).argmax(axis=1)


def _group_solution(
    solution: Solution, cost: Cost, instances: Instances, design: Design, data: Sequence[Data], rng: np.random.Generator
) -> _Partition:
    probabilities = solution.probabilities
    row_count, cluster_count = probabilities.shape
    first = on_host(instances.data[0])
    solved = np.arange(row_count) if design.rows is None else design.rows
    sample = subsample(row_count, count_sample_rows(first), rng)
    # What separates the clusters of a user's cost, or of these two, need not be distance.
    is_geometric = (
        isinstance(cost, RelationalCost)
        and not isinstance(cost, LatentClass | BlockModel)
        and not design.has_separate_clusters
    )
    group_of_cluster = np.arange(cluster_count)
    if is_geometric and cluster_count > 1 and not any(map(is_network, instances.data)):
        view = create_view(cost, instances, design, data, probabilities)
        probabilities, group_of_cluster = _merge_clusters(probabilities, sample, view, design.split is not None, rng)

    space = design.space
    if design.rows is not None:
        found = probabilities
        probabilities = np.tile(found.mean(axis=0), (len(instances.ids), 1))
        probabilities[solved] = found
        if space is not None and (others := np.setdiff1d(np.arange(len(probabilities)), solved)).size:
            probabilities[others] = fit_predictor(space, space(first[solved[sample]]), found[sample])(first[others])
    partition = _Partition(probabilities, group_of_cluster, np.zeros(len(probabilities), bool))
    rows = solved[sample[:: -(-len(sample) // PREPROCESSING_TUNING.fitted_rows)]]
    if not is_geometric or space is None or (mixture := fit_clusters(space(first[rows]), probabilities[rows])) is None:
        return partition
    transform = space.compose(mixture.transform)
    outliers = flag_outliers(mixture, transform, first)
    if not outliers.any():
        return partition
    # A cluster of outliers is no group. It joins the nearest cluster, unless it is rare and compact.
    sizes = probabilities.sum(axis=0)
    is_scattered = 2 * probabilities[outliers].sum(axis=0) > sizes
    points = transform(first[np.flatnonzero(outliers)])
    if not is_scattered.all():
        centres = probabilities[outliers][:, is_scattered].T @ points / sizes[is_scattered, None]
        known = (
            probabilities[rows].T
            @ np.nan_to_num(transform(first[rows]))
            / probabilities[rows].sum(axis=0)[:, None].clip(1)
        )
        nearest = np.sum((centres[:, None] - known[~is_scattered]) ** 2, axis=2).argmin(axis=1)
        group_of_cluster[is_scattered] = group_of_cluster[~is_scattered][nearest]
    return _separate_rare_clusters(partition._replace(outliers=outliers), mixture, points, probabilities)


def _sort_by_size(probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of the clusters from the largest, and in that order their groups, also numbered from the largest.

    A cluster that is no object's best joins a close group.
    """
    sizes = np.bincount(labels, minlength=len(groups))
    for cluster in np.flatnonzero(sizes == 0):
        groups[cluster] = groups[labels[probabilities[:, cluster].argmax()]]
    ranks = np.argsort(np.argsort(-np.bincount(groups, sizes), kind="stable"))
    order = np.argsort(-sizes, kind="stable")
    return order, ranks[groups][order]


def assign(
    solution: Solution, cost: Cost, instances: Instances, design: Design, data: Sequence[Data], seed: int
) -> Assignment:
    """`solution` is that of the design's rows. The result has every object, in the user's order."""
    rng = create_generator(seed)
    first = on_host(instances.data[0])
    if cost is SPHERICAL_KMEANS:
        probabilities, groups, outliers, notes = assign_communities(instances.data, solution.probabilities, rng)
    elif design.structure is None:
        probabilities, groups, outliers, notes = _group_solution(solution, cost, instances, design, data, rng)
    else:
        probabilities, groups, outliers, notes = _apply_structure(design.structure, first, data, solution)
    labels = solution.labels if probabilities is solution.probabilities else probabilities.argmax(axis=1)
    order, groups = _sort_by_size(probabilities, labels, groups)
    if np.any(np.diff(order) < 0):
        probabilities = probabilities[:, order]
        labels = probabilities.argmax(axis=1)
    outliers[instances.clipped_rows] = True
    predictor = None
    if design.space is not None:
        rows = subsample(len(probabilities), count_sample_rows(first), rng)
        rows = np.union1d(rows, np.unique(labels, return_index=True)[1]) if len(rows) < len(labels) else rows
        complete = first[rows] if design.structure is None else fill_from_neighbors(first[rows], rng)
        is_scaled = design.structure is not None and design.structure.noise.family == "scaled"
        predictor = fit_predictor(design.space, design.space(complete), probabilities[rows], is_scaled=is_scaled)
        if design.split is not None or not isinstance(cost, RelationalCost):
            predictor = add_anchors(predictor, first[rows], probabilities[rows])
    return Assignment(probabilities, groups[labels], groups, outliers, predictor, notes)
