"""Clusters as subdivisions of groups that were found without them."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_softmax, logsumexp, softmax

from ascjax.preprocessing.settings import TUNING

_TINY = np.finfo(np.float32).tiny


def compute_log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(_TINY))


def _match_clusters(shared: np.ndarray) -> np.ndarray:
    """Each cluster goes to the group that holds most of it, but a group with none takes one that another can spare."""
    group_of_cluster = shared.argmax(axis=1)
    clusters, groups = linear_sum_assignment(shared / shared.sum(axis=0).clip(_TINY), maximize=True)
    for cluster, group in zip(clusters, groups, strict=True):
        if group not in group_of_cluster and shared[:, group].sum() >= TUNING.min_members:
            group_of_cluster[cluster] = group
    return group_of_cluster


def nest_clusters(logits: np.ndarray, group_log_probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """p(cluster) = p(its group) · p(cluster | group), and each cluster's group.

    A group without a cluster joins that of its main cluster. The `logits` alone decide for an object in no group.
    """
    log_probabilities = log_softmax(logits, axis=1)
    shared = np.exp(log_probabilities).T @ np.exp(group_log_probabilities)
    group_of_cluster = _match_clusters(shared)
    targets = group_of_cluster[shared.argmax(axis=0)]
    targets[group_of_cluster] = group_of_cluster
    for group in np.unique(group_of_cluster):
        is_inside = group_of_cluster == group
        total = logsumexp(group_log_probabilities[:, targets == group], axis=1)
        ratios = total - logsumexp(log_probabilities[:, is_inside], axis=1)
        log_probabilities[:, is_inside] += np.maximum(ratios, np.log(_TINY))[:, None]
    return softmax(log_probabilities, axis=1), group_of_cluster
