"""One cost at one k, as the sweep leaves it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ascjax.coding.result import BITS_PER_NAT
from ascjax.costs.base import Cost
from ascjax.meanfield.settings import TUNING
from ascjax.solvers.beta_search import Path

NOT_CONVERGED = "not converged"
OUTRANKED = "outranked"  # the search was stopped early, because another k is ahead
SUBSAMPLE = "subsample"  # too far behind to be solved on all objects
MAX_POSTERIOR_ROWS = 8192  # gives a level's bits to about 0.01


class PosteriorSample(NamedTuple):
    """Each instance's own posterior on some objects. Clusters correspond between the instances, in no set order."""

    rows: np.ndarray  # (m,)
    log_q: np.ndarray  # (instances, m, clusters)


class Solution(NamedTuple):
    probabilities: np.ndarray  # (n, clusters): the instances combined, largest cluster first
    labels: np.ndarray  # the most probable clusters
    pairwise_bits: np.ndarray
    path: Path | None = None
    posteriors: PosteriorSample | None = None


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A row of the table.

    Attributes:
        stderr: in bits.
        clusters: those that every instance uses, and that reproduce.
        terms: each object's nats; None if only a sample was solved.
        solve: computes the probabilities, which are kept for no candidate but the winner.
        label_information: the mutual information of the instances' most probable labels.
        has_structure: whether every instance alone has separated clusters.
        pair_count: the pairs of starts among which the search chose; 1 if its restarts agreed.
    """

    cost: Cost
    name: str
    k: int
    status: str
    nats: float = np.nan
    stderr: float = np.nan
    beta: float = np.nan
    clusters: int = 0
    terms: np.ndarray | None = None
    solve: Callable[[], Solution] | None = None
    label_information: float = 0.0
    has_structure: bool = False
    pair_count: int = 1

    @property
    def bits(self) -> float:
        return self.nats * BITS_PER_NAT

    @property
    def failed(self) -> bool:
        return self.status.startswith("failed")

    @property
    def can_win(self) -> bool:
        return self.terms is not None and self.status != OUTRANKED


def get_status(converged: Any, plateau: Any) -> str:
    return NOT_CONVERGED if not converged else "plateau" if plateau else "ok"


def find_shared_clusters(q: np.ndarray) -> np.ndarray:
    """The mask of the slots that every instance uses, from q of shape (instances, objects, slots)."""
    return (np.einsum("rik->rk", q) >= TUNING.empty_mass).all(axis=0)


def sort_clusters(probabilities: np.ndarray, labels: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The probabilities and labels with the largest cluster first. Clusters with no probability are dropped."""
    labels = probabilities.argmax(axis=1) if labels is None else labels
    sizes = np.bincount(labels, minlength=probabilities.shape[1])
    order = np.argsort(-sizes, kind="stable")
    kept = [cluster for cluster in order if sizes[cluster] or probabilities[:, cluster].any()]
    return probabilities[:, kept], np.argsort(order)[labels]


def choose_posterior_rows(object_count: int) -> np.ndarray:
    """All rows, or a random sample: a regular one could follow a period in the rows' order."""
    if object_count <= MAX_POSTERIOR_ROWS:
        return np.arange(object_count)
    return np.sort(np.random.default_rng(0).choice(object_count, MAX_POSTERIOR_ROWS, replace=False))


def create_single_cluster(cost: Cost, name: str, object_count: int, instance_count: int) -> Candidate:
    """k = 1 needs no solve: its capacity is 0."""
    pairwise_bits = np.where(np.eye(instance_count, dtype=bool), np.nan, 0)

    def solve() -> Solution:
        return Solution(np.ones((object_count, 1)), np.zeros(object_count, int), pairwise_bits)

    return Candidate(cost, name, 1, "ok", 0.0, 0.0, 0.0, 1, np.zeros(object_count, np.float32), solve)


def create_failure(cost: Cost, name: str, k: int, cause: Exception | str) -> Candidate:
    if isinstance(cause, Exception):
        cause = f"{type(cause).__name__}: {cause}".splitlines()[0]
    return Candidate(cost, name, k, f"failed: {cause}")
