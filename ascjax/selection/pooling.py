"""One candidate from several draws of a split, so that the answer does not depend on one of them."""

import dataclasses
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from ascjax.coding.result import BITS_PER_NAT
from ascjax.selection.candidate import Candidate, Solution, sort_clusters


def _average_solutions(solutions: Sequence[Solution], min_agreement: float = 0.8) -> Solution:
    """The most typical draw's clusters, averaged over the draws that label `min_agreement` of the objects alike."""

    def align_solution(reference: Solution, other: Solution) -> tuple[float, np.ndarray]:
        columns = linear_sum_assignment(reference.probabilities.T @ other.probabilities, maximize=True)[1]
        aligned = other.probabilities[:, columns]
        return float(np.mean(aligned.argmax(axis=1) == reference.labels)), aligned

    alignments = [[align_solution(reference, other) for other in solutions] for reference in solutions]
    typical = int(np.argmax([sum(agreement for agreement, _ in row) for row in alignments]))
    mean = np.mean([aligned for agreement, aligned in alignments[typical] if agreement >= min_agreement], axis=0)
    probabilities, labels = sort_clusters(mean)
    return solutions[typical]._replace(probabilities=probabilities, labels=labels)


def pool_draws(draws: Sequence[Candidate]) -> Candidate:
    """Capacities are averaged object by object. The clusters are those of the median draw by their number."""
    solved = [draw for draw in draws if draw.can_win]
    if len(solved) < 2:
        return draws[0]
    terms = np.mean([draw.terms for draw in solved if draw.terms is not None], axis=0)
    median = sorted(solved, key=lambda draw: draw.clusters)[len(solved) // 2]
    alike = [draw for draw in solved if draw.clusters == median.clusters]
    nats = float(np.mean([draw.nats for draw in solved]))

    @cache
    def solve() -> Solution:
        solution = _average_solutions([draw.solve() for draw in alike if draw.solve is not None])
        return solution._replace(pairwise_bits=np.where(np.isnan(solution.pairwise_bits), np.nan, nats * BITS_PER_NAT))

    return dataclasses.replace(
        median,
        nats=nats,
        stderr=float(terms.std() / np.sqrt(max(len(terms) - 1, 1)) * BITS_PER_NAT),
        beta=float(np.mean([draw.beta for draw in alike])),
        terms=terms,
        solve=solve,
    )
