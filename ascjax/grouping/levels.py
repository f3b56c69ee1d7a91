"""Levels: nested partitions from the groups down to the clusters, and the bits that each reproduces."""

import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

if TYPE_CHECKING:
    from ascjax.coding.overlap import Counting
    from ascjax.selection.candidate import PosteriorSample

type Partition = Int[np.ndarray, " k"]  # each cluster's set

_TINY = np.finfo(float).tiny


class Levels(NamedTuple):
    table: pd.DataFrame
    set_of_cluster: Int[np.ndarray, "levels k"]


def _number_by_size(partition: Partition, sizes: Int[np.ndarray, " k"]) -> Partition:
    partition = np.unique(partition, return_inverse=True)[1]
    return np.argsort(np.argsort(-np.bincount(partition, sizes), kind="stable"))[partition]


def _merge_within_groups(
    joint_shares: Float[np.ndarray, "k k"], group_of_cluster: Partition, sizes: Int[np.ndarray, " k"]
) -> list[Partition]:
    """The partitions from the groups to the clusters. Each merge joins the two sets that are confused most.

    Confusion is relative to the sets' agreement with themselves, so a small set that reproduces is merged late.
    """
    partitions = [np.arange(len(sizes))]
    for set_count in range(len(sizes), group_of_cluster.max() + 1, -1):
        partition = partitions[-1]
        members = np.eye(set_count)[partition]
        shares = members.T @ joint_shares @ members
        confusion = shares / np.sqrt(np.outer(shares.diagonal(), shares.diagonal()) + _TINY)
        groups = group_of_cluster[members.argmax(axis=0)]
        can_merge = np.triu(groups[:, None] == groups, 1)
        first, second = divmod(int(np.where(can_merge, confusion, -1).argmax()), set_count)
        partitions.append(_number_by_size(np.where(partition == second, first, partition), sizes))
    return [group_of_cluster, *partitions[-2::-1]]


def _compute_entropy(masses: Float[np.ndarray, " sets"]) -> float:
    shares = masses[masses > 0] / masses.sum()
    return float(shares @ np.log2(1 / shares))


def _compute_bits(
    first: Float[np.ndarray, "m sets"], second: Float[np.ndarray, "m sets"], weights: np.ndarray, counting: "Counting"
) -> float:
    """The mean of `compute_overlap`'s terms in bits, in NumPy because each level would compile for its own shape."""
    if counting == "posterior":
        shares = weights @ (first + second) / 2
        return float(weights @ np.log2(first * second @ (1 / shares.clip(_TINY)) + _TINY))
    masses = np.ones(first.shape[1])
    if counting == "type":
        masses = np.bincount(np.r_[first.argmax(axis=1), second.argmax(axis=1)], np.tile(weights, 2))
    return float(weights @ np.log2((first * second).sum(axis=1) + _TINY)) + _compute_entropy(masses)


def _create_levels(partitions: list[Partition], sizes: Int[np.ndarray, " k"], bits: list[float]) -> Levels:
    set_counts = [partition.max() + 1 for partition in partitions]
    entropies = [_compute_entropy(np.bincount(partition, sizes)) for partition in partitions]
    table = pd.DataFrame({"level": range(len(partitions)), "sets": set_counts, "bits": bits, "entropy": entropies})
    table["bits"] = table.bits.mask(table.sets == 1, 0.0)
    table["share"] = table.bits / table.entropy.mask(table.entropy == 0)
    return Levels(table, np.array(partitions))


def build_outer_levels(labels: Int[np.ndarray, " n"], group_of_cluster: Partition, cluster_bits: float) -> Levels:
    """The groups and the clusters alone, for a result without posteriors. The groups' bits are NaN."""
    sizes = np.bincount(labels, minlength=len(group_of_cluster))
    if group_of_cluster.max() + 1 == len(sizes):
        return _create_levels([group_of_cluster], sizes, [cluster_bits])
    return _create_levels([group_of_cluster, np.arange(len(sizes))], sizes, [np.nan, cluster_bits])


def build_levels(
    probabilities: Float[np.ndarray, "n k"],
    group_of_cluster: Partition,
    sample: "PosteriorSample | None",
    solved_rows: Int[np.ndarray, " solved"] | None,
    counting: "Counting",
) -> Levels:
    """A level for each number of sets. Its bits are I_β of the instances' posteriors, summed over its sets.

    The final clusters in `probabilities` may differ from the engine's in `sample`, so each of the engine's clusters
    counts for the set with which it shares most objects. `solved_rows` are the objects that the engine saw, or None
    for all in order.
    """
    labels = probabilities.argmax(axis=1)
    if sample is None:
        return build_outer_levels(labels, group_of_cluster, np.nan)
    sizes = np.bincount(labels, minlength=len(group_of_cluster))
    objects = sample.rows if solved_rows is None else solved_rows[sample.rows]
    # Weighting each cluster by its size among all solved objects removes most of the sampling error.
    solved_sizes = sizes if solved_rows is None else np.bincount(labels[solved_rows])
    weights = solved_sizes[labels[objects]] / np.bincount(labels[objects])[labels[objects]]
    weights /= weights.sum()

    posteriors = np.exp(sample.log_q, dtype=float)
    overlap = (posteriors.mean(axis=0).T * weights) @ probabilities[objects]
    joint_shares = sum((first.T * weights) @ second for first, second in itertools.permutations(posteriors, 2))
    transition = overlap / overlap.sum(axis=1, keepdims=True).clip(_TINY)
    partitions = _merge_within_groups(transition.T @ joint_shares @ transition, group_of_cluster, sizes)

    def compute_level_bits(partition: Partition) -> float:
        identity = np.eye(partition.max() + 1)
        summed = posteriors @ identity[(overlap @ identity[partition]).argmax(axis=1)]
        return float(np.mean([_compute_bits(*pair, weights, counting) for pair in itertools.combinations(summed, 2)]))

    return _create_levels(partitions, sizes, list(map(compute_level_bits, partitions)))
