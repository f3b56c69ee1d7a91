"""The choice among candidates: the best cost, and its smallest k that is as good as its best."""

import math
from collections.abc import Sequence

import numpy as np

from ascjax.selection.candidate import Candidate
from ascjax.selection.settings import TUNING


def compute_complexity_penalty(cluster_count: int, smaller_count: int, object_count: int) -> float:
    """The nats in all that the extra clusters must gain to rule out chance.

    On unrelated instances exp(n·I) has a mean of about 1 for a fixed matching of labels. The best of k!
    matchings can add log k! to n·I, and each size fitted to the same objects half of log n.
    """
    matchings = math.lgamma(cluster_count + 1) - math.lgamma(smaller_count + 1)
    return TUNING.evidence + max(matchings + (cluster_count - smaller_count) / 2 * math.log(object_count), 0)


def beats_chance(larger: Candidate, smaller: Candidate, object_count: int, comparison_count: int = 1) -> bool:
    """The best of `comparison_count` candidates adds the logarithm of that number to the penalty."""
    penalty = compute_complexity_penalty(larger.clusters, smaller.clusters, object_count) + math.log(comparison_count)
    if larger.pair_count > 1 and smaller.clusters > 1:
        # A search among many optima can give each extra cluster a single object, which is worth log n and not half.
        penalty += math.log(larger.pair_count) + max(larger.clusters - smaller.clusters, 0) / 2 * math.log(object_count)
    return object_count * (larger.nats - smaller.nats) > penalty


def _is_mean_above(gains: np.ndarray, threshold: float = 0.0) -> bool:
    stderr = gains.std() / math.sqrt(max(len(gains) - 1, 1))
    return bool(gains.mean(dtype=float) > threshold + TUNING.standard_errors * stderr)


def _is_as_good(candidate: Candidate, best: Candidate, labelled: Candidate) -> bool:
    """Within two paired standard errors; or within 0.01 bit, if no cluster of `labelled` loses what reproduces."""
    assert best.terms is not None and candidate.terms is not None and labelled.solve is not None
    if candidate is best or not _is_mean_above(gains := best.terms - candidate.terms):
        return True
    if best.nats - candidate.nats > TUNING.negligible:
        return False
    labels = labelled.solve().labels
    return not any(_is_mean_above(gains[labels == label], TUNING.member_gain) for label in np.unique(labels))


def find_supported(candidates: Sequence[Candidate], single_cluster: Candidate) -> list[Candidate]:
    """The best cost's candidates that are as good as its best, fewest clusters first. The first wins.

    `single_cluster` competes whether or not k = 1 was asked for.
    """
    assert single_cluster.terms is not None
    object_count = len(single_cluster.terms)
    significant = [
        candidate
        for candidate in candidates
        if candidate.can_win and candidate.clusters > 1 and beats_chance(candidate, single_cluster, object_count)
    ]
    if not significant:
        return [single_cluster]
    best = max(significant, key=lambda candidate: candidate.nats)
    rivals = [single_cluster, *(candidate for candidate in significant if candidate.name == best.name)]

    def is_beaten(candidate: Candidate, others: Sequence[Candidate]) -> bool:
        larger_count = sum(other.name == best.name and other.k > candidate.k for other in candidates)
        return any(beats_chance(other, candidate, object_count, max(larger_count, 1)) for other in others)

    good = [rival for rival in rivals if _is_as_good(rival, best, best) or not is_beaten(rival, rivals)]
    # The best may differ from a candidate in so many objects that the errors hide what a closer rival shows.
    supported = [
        candidate
        for candidate in good
        if all(_is_as_good(candidate, rival, best) for rival in good if is_beaten(candidate, [rival]))
    ]
    return sorted(supported, key=lambda candidate: (candidate.clusters, candidate.k))
