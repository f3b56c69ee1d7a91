"""Which values of k deserve more work, given what the search has found so far."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from ascjax.coding.engine import Outcome
from ascjax.coding.result import is_zero_capacity
from ascjax.meanfield.settings import TUNING as SEARCH_TUNING
from ascjax.selection.choice import compute_complexity_penalty
from ascjax.selection.settings import TUNING


class Scores(NamedTuple):
    """An `Outcome` on the host. Each array has an entry for each k, in increasing order."""

    nats: np.ndarray  # 0 where no β gives more, and NaN where the cost is not finite
    upper_bounds: np.ndarray
    label_information: np.ndarray
    joint_shares: np.ndarray  # (ks, pairs, k, k), of the instances' q
    clusters: np.ndarray
    terms: np.ndarray
    weights: np.ndarray  # of the objects behind `terms`, with a sum of 1
    object_count: int

    def compute_stderr(self, terms: np.ndarray) -> float:
        return float(np.linalg.norm((terms - terms @ self.weights) * self.weights))

    def _adds_rare_cluster(self, index: int, other: int) -> bool:
        """A sample has too few members of a rare cluster to show its gain, so only all objects can refute it."""
        if np.count_nonzero(self.weights) == self.object_count or self.clusters[index] <= self.clusters[other]:
            return False
        # Only a small cluster gives an object a term so far above log k.
        floor = np.maximum(self.terms[other], np.log(self.clusters[index]))
        is_member = (self.terms[index] > floor + TUNING.evidence) & (self.weights > 0)
        return bool(is_member.sum() >= SEARCH_TUNING.min_members)

    def is_ahead(self, index: int, other: int) -> bool:
        """Whether a candidate leads by more than the objects' noise and chance explain."""
        lead = self.nats[index] - self.nats[other]
        if lead > -TUNING.rough_error and self._adds_rare_cluster(index, other):
            return True
        penalty = compute_complexity_penalty(self.clusters[index], self.clusters[other], self.object_count)
        if not lead * self.object_count > penalty:
            return False
        return lead > TUNING.standard_errors * self.compute_stderr(self.terms[index] - self.terms[other])


def _compute_label_information(joint: np.ndarray, row_count: int) -> np.ndarray:
    """The mutual information of each (k, k) table of shares, less its bias on `row_count` rows."""
    joint = joint / joint.sum(axis=(-2, -1), keepdims=True).clip(np.finfo(joint.dtype).tiny)
    parts = joint.sum(axis=-1), joint.sum(axis=-2), joint.reshape(*joint.shape[:-2], -1)
    first, second, both = (entr(part).sum(axis=-1) for part in parts)
    first_count, second_count, cell_count = (np.count_nonzero(part, axis=-1) for part in parts)
    return first + second - both - (cell_count - first_count - second_count + 1).clip(0) / (2 * row_count)


def _compute_merge_loss(joint: np.ndarray) -> float:
    """The least mutual information that an instance loses by merging two clusters, or the larger of the two losses."""

    def compute_row_loss(table: np.ndarray) -> float:
        table = table[table.sum(axis=1) > 0]
        merged = table[:, None] + table
        entropies = entr(merged).sum(axis=2) - entr(merged.sum(axis=2))
        own = entropies.diagonal() / 2
        return np.min(entropies - own - own[:, None], initial=np.inf, where=~np.eye(len(table), dtype=bool))

    return max(map(compute_row_loss, (joint, joint.T)))


def read_scores(outcome: Outcome, weights: np.ndarray, object_count: int) -> Scores:
    solution: Any = outcome.solution
    nats = np.asarray(solution.pair_nats, float).mean(axis=1)
    is_zero = is_zero_capacity(nats.astype(solution.terms.dtype))
    return Scores(
        nats=np.where(is_zero, 0, nats),
        upper_bounds=np.asarray(outcome.search.upper_bound),
        label_information=_compute_label_information(
            solution.joint_shares[:, :, 0], int(np.count_nonzero(weights))
        ).mean(axis=1),
        joint_shares=solution.joint_shares[:, :, 1],
        clusters=np.where(is_zero, 1, solution.is_shared.sum(axis=1)),
        terms=np.where(is_zero[:, None], 0, solution.terms) if is_zero.any() else np.asarray(solution.terms),
        weights=weights / weights.sum(),
        object_count=object_count,
    )


def find_best_index(scores: Scores, indices: list[int]) -> int | None:
    """The first of `indices` that beats a single cluster and that no other is ahead of."""
    count = scores.object_count
    significant = [
        i for i in indices if scores.nats[i] * count > compute_complexity_penalty(scores.clusters[i], 1, count)
    ]
    return next((i for i in significant if not any(scores.is_ahead(other, i) for other in significant)), None)


def find_contenders(scores: Scores, indices: list[int], best_index: int | None) -> list[int]:
    """The best k, any smaller k that might be as good, and any larger k that might be better.

    The labels' mutual information depends neither on β nor on the matching, both of which a rough look may miss.
    A start may need a surplus cluster to reach the optimum of a smaller k, so a k that can spare one also makes
    the k before it a contender. With no best k, the two smallest k are searched in any case.
    """
    margin = TUNING.rough_error
    information = np.nan_to_num(scores.label_information)
    level = 0 if best_index is None else scores.nats[best_index]

    def is_contender(index: int) -> bool:
        if best_index is not None and index < best_index:
            stderr = scores.compute_stderr(scores.terms[best_index] - scores.terms[index])
            lead = max(information[index] - information[best_index], scores.nats[index] - level)
            return lead > -2 * margin - TUNING.standard_errors * stderr
        if index == best_index or (best_index is None and index < 2):
            return True
        return (
            information[index] > information[:index].max() + margin and not scores.upper_bounds[index] < level + margin
        )

    contenders = [index for index in indices if is_contender(index)]
    smallest = contenders[0]
    if best_index and smallest > indices[0] and _compute_merge_loss(scores.joint_shares[smallest, 0]) < 2 * margin:
        contenders.insert(0, smallest - 1)
    return contenders
