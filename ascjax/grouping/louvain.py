"""Modularity maximisation by the Louvain method, with the moves of all nodes evaluated in one sparse product."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from ascjax.preprocessing.graphs import split_signs

type Labels = Int[np.ndarray, " n"]

_MAX_SWEEPS = 30  # simultaneous moves can cycle
_MIN_GAIN = 1e-9  # above the rounding error, so that ties cause no move


def encode_one_hot(labels: Labels, width: int | None = None) -> sparse.csr_array:
    shape = len(labels), width or labels.max() + 1
    return sparse.csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)), shape)


def renumber_labels(labels: Labels) -> Labels:
    """The same partition with labels 0, 1, ... and no gaps."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


class ModularityProblem(NamedTuple):
    """Maximise the sum of edges_ij - (positive_i positive_j - negative_i negative_j) over pairs in one community.

    Attributes:
        edges: the adjacency matrix, without self-loops.
        positive, negative: the degrees in the edges of each sign, times sqrt(resolution / their sum).
    """

    edges: sparse.csr_array
    positive: Float[np.ndarray, " n"]
    negative: Float[np.ndarray, " n"]

    def scale_resolution(self, factor: float) -> "ModularityProblem":
        return ModularityProblem(self.edges, self.positive * factor**0.5, self.negative * factor**0.5)

    def aggregate(self, labels: Labels) -> "ModularityProblem":
        """The problem with one node for each community of `labels`."""
        members = encode_one_hot(labels)
        edges = members.T.tocsr() @ (self.edges @ members)
        edges = edges - sparse.diags_array(edges.diagonal())
        return ModularityProblem(edges, np.bincount(labels, self.positive), np.bincount(labels, self.negative))

    def compute_score(self, labels: Labels) -> float:
        """The modularity of `labels`, up to a positive factor and an offset."""
        edges, positive, negative = self.aggregate(labels)
        return float(negative @ negative - positive @ positive - edges.sum())


def create_problem(graph: sparse.csr_array) -> ModularityProblem:
    """The problem at resolution 1."""
    degrees = {sign: layer.sum(axis=1) / np.sqrt(layer.sum()) for sign, layer in split_signs(graph).items()}
    zeros = np.zeros(graph.shape[0])
    return ModularityProblem(graph, degrees.get(1, zeros), degrees.get(-1, zeros))


def _move_nodes(problem: ModularityProblem, labels: Labels, rng: np.random.Generator) -> Labels:
    """Move nodes to their best neighbouring community. Each sweep moves a random half, which breaks oscillations."""
    labels = labels.copy()
    node_count = len(labels)
    layers = [(sign, degrees) for sign, degrees in ((1, problem.positive), (-1, problem.negative)) if degrees.any()]
    is_active = np.diff(problem.edges.indptr) > 0
    # The identity adds a negligible entry for the current community, so that every node has that candidate.
    edges = problem.edges + _MIN_GAIN * sparse.eye_array(node_count, format="csr")
    for _ in range(_MAX_SWEEPS):
        active = np.flatnonzero(is_active)
        if not active.size:
            break
        gains = edges[active] @ encode_one_hot(labels, node_count)
        candidate_counts = np.diff(gains.indptr)
        nodes = active.repeat(candidate_counts)
        is_current = gains.indices == labels[nodes]
        for sign, degrees in layers:
            node_degrees = degrees[nodes]
            volumes = np.bincount(labels, degrees)[gains.indices] - is_current * node_degrees
            gains.data -= sign * node_degrees * volumes
        is_best = gains.data == np.maximum.reduceat(gains.data, gains.indptr[:-1]).repeat(candidate_counts)
        targets = labels.copy()
        targets[nodes[is_best]] = gains.indices[is_best]
        is_active = targets != labels
        moved = np.flatnonzero(is_active & (rng.random(node_count) < 0.5))
        labels[moved] = targets[moved]
        is_active[edges[moved].indices] = True
    return renumber_labels(labels)


def _run_louvain(problem: ModularityProblem, labels: Labels, rng: np.random.Generator) -> Labels:
    labels = _move_nodes(problem, labels, rng)
    community_count = labels.max() + 1
    if community_count == len(labels):
        return labels
    merged = _run_louvain(problem.aggregate(labels), np.arange(community_count), rng)
    return labels if merged.max() + 1 == community_count else _move_nodes(problem, merged[labels], rng)


def maximize_modularity(
    problems: Sequence[ModularityProblem], rng: np.random.Generator, initial_labels: Labels | None = None
) -> list[Labels]:
    """A local optimum of each problem, from `initial_labels` or from singletons.

    The problems are solved as one block-diagonal problem, since NumPy's overhead dominates on small graphs.
    """
    edges, positive, negative = zip(*problems, strict=True)
    stacked = ModularityProblem(sparse.block_diag(edges, "csr"), np.concatenate(positive), np.concatenate(negative))
    offsets = np.cumsum([0, *map(len, positive)])
    labels = np.arange(offsets[-1]) if initial_labels is None else np.add.outer(offsets[:-1], initial_labels).ravel()
    return [renumber_labels(part) for part in np.split(_run_louvain(stacked, labels, rng), offsets[1:-1])]


def limit_community_count(problem: ModularityProblem, labels: Labels, max_count: int) -> Labels:
    """Merge the smallest community into the one where modularity falls least, until `max_count` remain."""
    edges, positive, negative = problem.aggregate(labels)
    sizes = np.bincount(labels).astype(float)
    parents = np.arange(len(sizes))
    for _ in range(len(sizes) - max_count):
        source = sizes.argmin()
        is_member = parents == source
        gains = is_member @ edges - positive[is_member].sum() * positive + negative[is_member].sum() * negative
        source_size = sizes[source]
        sizes[source] = np.inf
        target = np.where(np.isfinite(sizes), np.bincount(parents, gains, len(sizes)), -np.inf).argmax()
        sizes[target] += source_size
        parents[is_member] = target
    return renumber_labels(parents)[labels]
