"""A network's groups: the communities of the whole graph, at the resolution that reproduces best."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse
from scipy.special import softmax

from ascjax.grouping.continuum import is_bottleneck, is_continuum
from ascjax.grouping.groups import compute_entropy
from ascjax.grouping.louvain import (
    Labels,
    ModularityProblem,
    create_problem,
    encode_one_hot,
    limit_community_count,
    maximize_modularity,
    renumber_labels,
)
from ascjax.grouping.nesting import compute_log, nest_clusters
from ascjax.grouping.posterior import Probabilities, compute_community_logits
from ascjax.preprocessing.graphs import (
    TUNING,
    build_network,
    find_core_nodes,
    is_large,
    label_components,
    split_edges,
)


class Communities(NamedTuple):
    """The result for all nodes, in the input's order. Clusters and groups are not sorted by size."""

    probabilities: Probabilities
    group_of_cluster: Int[np.ndarray, " k"]
    outliers: Bool[np.ndarray, " n"]
    notes: tuple[str, ...]


def compute_reproducible_share(first: Labels, second: Labels, rng: np.random.Generator) -> float:
    """I / (H + offset): I is the partitions' mutual information above chance, and H is their mean entropy."""
    codes = first.astype(np.int64) * (second.max(initial=0) + 1)
    # The marginal entropies cancel in the difference from a shuffled partition.
    information = compute_entropy(codes + rng.permutation(second)) - compute_entropy(codes + second)
    return information / ((compute_entropy(first) + compute_entropy(second)) / 2 + TUNING.entropy_offset)


class _CommunitySearch:
    """The Louvain method on a graph and its halves. On a large graph it only merges the winner's clusters."""

    def __init__(self, graph: sparse.csr_array, probabilities: Probabilities, rng: np.random.Generator):
        self.graph = graph
        self.probabilities = probabilities
        self.rng = rng
        self.run_count = int(np.clip(2 * TUNING.edge_budget // graph.nnz, 1, TUNING.max_runs))
        self.problem, self.cells = self._coarsen(graph)

    def _coarsen(self, graph: sparse.csr_array) -> tuple[ModularityProblem, Labels]:
        """The problem over cells of nodes that are moved together, and each node's cell."""
        if not is_large(self.graph):
            return create_problem(graph), np.arange(graph.shape[0])
        cells = renumber_labels(compute_community_logits(graph, self.probabilities).argmax(axis=1))
        return create_problem(graph).aggregate(cells), cells

    def rank_resolutions(self) -> list[float]:
        """The resolutions, by descending reproducible share between halves of the edges."""
        halves = [half for _ in range(-(-self.run_count // 2)) for half in split_edges(self.graph, self.rng)]
        problems, cells = zip(*map(self._coarsen, halves), strict=True)
        # A node outside the core of a half has no meaningful label there.
        cores = [find_core_nodes(half) for half in halves]

        def compute_total_share(resolution: float) -> float:
            solutions = maximize_modularity([problem.scale_resolution(resolution) for problem in problems], self.rng)
            total = 0.0
            for index in range(0, len(halves), 2):
                mask = cores[index] & cores[index + 1]
                first, second = (solutions[half][cells[half][mask]] for half in (index, index + 1))
                total += compute_reproducible_share(first, second, self.rng)
            return total

        return sorted(TUNING.resolutions, key=compute_total_share, reverse=True)

    def find_consensus(self, resolution: float) -> Probabilities:
        """The mean of several runs on the whole graph, over the communities of the best run. There are at most k."""
        problem = self.problem.scale_resolution(resolution)
        runs = maximize_modularity([problem] * self.run_count, self.rng)
        # Weak communities are found by the eigenvectors, and missed from singletons.
        cell_labels = (encode_one_hot(self.cells).T @ self.probabilities).argmax(axis=1)
        runs += maximize_modularity([problem], self.rng, renumber_labels(cell_labels))
        runs = [limit_community_count(problem, run, self.probabilities.shape[1]) for run in runs]
        reference = encode_one_hot(max(runs, key=problem.compute_score)[self.cells])
        consensus = np.zeros(reference.shape)
        for run in runs:
            labels = run[self.cells]
            counts = (encode_one_hot(labels).T @ reference).toarray()
            consensus += (counts / counts.sum(axis=1, keepdims=True))[labels]
        return consensus / len(runs)


def _find_groups(
    graph: sparse.csr_array, probabilities: Probabilities, rng: np.random.Generator
) -> tuple[Probabilities, str]:
    """Probabilities over at most as many groups as `probabilities` has clusters, and a note."""
    search = _CommunitySearch(graph, probabilities, rng)
    positive = graph.maximum(0)
    has_continuum = False
    for resolution in search.rank_resolutions():
        groups = softmax(compute_community_logits(graph, search.find_consensus(resolution)), axis=1)
        labels = groups.argmax(axis=1)
        # Halves can split at a resolution at which the whole graph does not.
        if labels.min() == labels.max():
            continue
        has_continuum = has_continuum or is_continuum(positive, labels, rng)
        if not has_continuum or is_bottleneck(positive, labels):
            return groups, f"Groups are the communities of the whole graph at modularity resolution {resolution:.2g}."
    components = limit_community_count(create_problem(graph), label_components(graph), probabilities.shape[1])
    note = "No border separates the clusters, as in a graph of nearest neighbours. Groups are connected components."
    return encode_one_hot(components).toarray(), note


def assign_communities(graphs: Sequence[Any], probabilities: Probabilities, rng: np.random.Generator) -> Communities:
    """The final clusters and groups of `Similarity` graphs.

    `probabilities` are the winner's, for the rows of `prepare_network(graphs)`. The number of clusters is kept.
    Outliers get the clusters' shares as probabilities.
    """
    network = build_network(graphs)
    notes = []
    group_of_cluster = np.zeros(1, int)
    if probabilities.shape[1] > 1:
        groups, note = _find_groups(network.total, probabilities.astype(float), rng)
        probabilities, group_of_cluster = nest_clusters(compute_log(probabilities), compute_log(groups))
        notes.append(note)
    all_probabilities = np.tile(probabilities.mean(axis=0), (len(graphs[0]), 1))
    all_probabilities[network.rows] = probabilities
    outliers = np.ones(len(graphs[0]), bool)
    outliers[network.rows] = False
    if outliers.any():
        notes.append(
            f"Outliers, which are isolated or in tiny components: {outliers.sum():,} of {len(outliers):,} nodes. "
            "Their probabilities are the clusters' shares."
        )
    return Communities(all_probabilities, group_of_cluster, outliers, tuple(notes))
