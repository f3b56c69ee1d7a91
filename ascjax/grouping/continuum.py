"""Whether a network's communities are only regions of one continuum, as in a graph of nearest neighbours."""

import numpy as np
from jaxtyping import Int
from scipy import sparse

from ascjax.grouping.louvain import Labels, encode_one_hot
from ascjax.preprocessing.graphs import TUNING


def _compute_overlaps(
    graph: sparse.csr_array, labels: Labels, first: Int[np.ndarray, " edges"], second: Int[np.ndarray, " edges"]
) -> tuple[float, float]:
    """The mean overlap of the edges (first, second), and its expectation if communities had no internal structure."""
    degrees = graph.sum(axis=1)
    volumes = np.bincount(labels, degrees).clip(np.finfo(np.float32).tiny)
    collision_probabilities = np.bincount(labels, degrees**2) / volumes**2
    first_rows = graph[first]
    second_rows = graph[second]
    members = encode_one_hot(labels)
    # The larger norm gives the edges of hubs a low overlap.
    norms = np.maximum(first_rows.power(2).sum(axis=1), second_rows.power(2).sum(axis=1))
    observed = (first_rows * second_rows).sum(axis=1)
    expected = ((first_rows @ members) * (second_rows @ members)) @ collision_probabilities
    return float(np.mean(observed / norms)), float(np.mean(expected / norms))


def is_bottleneck(graph: sparse.csr_array, labels: Labels) -> bool:
    """Whether `labels` cut far less weight than regions of the same sizes would in a planar geometric graph.

    There the cut share is proportional to the regions' perimeter, less that of the whole, times an edge's length.
    """
    edges = graph.tocoo(copy=False)
    node_count = len(labels)
    perimeter = np.sqrt(np.bincount(labels) / node_count).sum() - 1
    edge_length = np.sqrt(graph.nnz) / node_count
    cut_weight = edges.data[labels[edges.row] != labels[edges.col]].sum()
    return bool(cut_weight <= TUNING.continuum_boundary * max(perimeter, 0) * edge_length * edges.data.sum())


def is_continuum(graph: sparse.csr_array, labels: Labels, rng: np.random.Generator) -> bool:
    """Whether the edges that `labels` cut look like an arbitrary boundary in a geometric graph. Weights are positive.

    The cut must be no bottleneck, and its edges must have a high overlap: the share of neighbours that their ends
    have in common. The ends' links to each community must not explain it, as they do for nodes in two communities.
    """
    if is_bottleneck(graph, labels):
        return False
    edges = graph.tocoo(copy=False)
    cut = np.flatnonzero(labels[edges.row] != labels[edges.col])
    sample_size = TUNING.edge_budget * len(labels) // max(graph.nnz, len(labels))
    sample = rng.choice(cut, sample_size, p=edges.data[cut] / edges.data[cut].sum())
    observed, expected = _compute_overlaps(graph, labels, edges.row[sample], edges.col[sample])
    return observed > max(TUNING.continuum_overlap, expected + TUNING.continuum_excess)
