"""Operations on sparse adjacency matrices that the embedding and the grouping of a network share."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ascjax.preprocessing.align import as_graph


@dataclasses.dataclass(frozen=True)
class NetworkTuning:
    """The evidence is from generated graphs: block models, LFR, citation-like and nearest-neighbour graphs."""

    dimension: int = 16  # eigenvectors per instance; one fixed value lets all graphs share compiled code
    diffusion_steps: int = 8  # 2 steps lose small sparse graphs, and 30 lose weak communities
    edge_budget: int = 100_000  # edges that the Louvain runs at one resolution visit in total, in about 0.5 s
    max_runs: int = 8  # Louvain runs at one resolution; their consensus adds 0.02 to the ARI of one run
    # The best resolution in hindsight was between 0.1 and 3.
    resolutions: tuple[float, ...] = tuple(4 * 2 ** (-index / 2) for index in range(12))
    # Nats added to H in I/H, which otherwise prefers the coarsest of nested levels. The mean ARI is flat from 1 to 2.
    entropy_offset: float = 1.0
    # The conditions of `is_continuum`. Neighbour graphs of a Gaussian in 2 or 3 dimensions exceed all three.
    continuum_boundary: float = 0.13  # those have about 0.35, and touching Gaussians about 0.08
    continuum_overlap: float = 0.25  # those have 0.26 to 0.35, and citation-like and co-author graphs up to 0.24
    continuum_excess: float = 0.08  # those have 0.09 to 0.24, and overlapping communities 0


TUNING = NetworkTuning()


class Network(NamedTuple):
    """Graphs on the same nodes, without the outliers.

    Attributes:
        instances: each graph's adjacency matrix, with log weights.
        total: the sum of `instances`.
        rows: for each row of these matrices, the node's index in the input.
    """

    instances: list[sparse.csr_array]
    total: sparse.csr_array
    rows: Int[np.ndarray, " n"]


def _filter_entries(graph: sparse.csr_array, mask: Bool[np.ndarray, " entries"]) -> sparse.csr_array:
    filtered = sparse.csr_array((graph.data * mask, graph.indices, graph.indptr), graph.shape, copy=True)
    filtered.eliminate_zeros()
    return filtered


def log_weights(graph: Any) -> sparse.csr_array:
    """log2(1 + weight / median), signed and without self-loops, so that a few heavy edges do not dominate."""
    matrix = as_graph(graph)
    matrix = _filter_entries(matrix, matrix.tocoo(copy=False).row != matrix.indices)
    if matrix.nnz:
        magnitudes = np.abs(matrix.data)
        matrix.data = np.copysign(np.log2(1 + magnitudes / np.median(magnitudes)), matrix.data)
    return matrix


def split_signs(graph: sparse.csr_array) -> dict[int, sparse.csr_array]:
    """The magnitudes of the positive and of the negative edges, by sign. A sign without edges is omitted."""
    if graph.nnz and graph.data.min() > 0:
        return {1: graph}
    layers = {sign: _filter_entries(sign * graph, sign * graph.data > 0) for sign in (1, -1)}
    return {sign: layer for sign, layer in layers.items() if layer.nnz}


def split_edges(graph: sparse.csr_array, rng: np.random.Generator) -> list[sparse.csr_array]:
    """Two graphs, each edge in one of them at random. A hash of its two ends keeps both symmetric without a sort."""
    keys = rng.integers(2**64, size=graph.shape[0], dtype=np.uint64) | np.uint64(1)
    is_first = keys.repeat(np.diff(graph.indptr)) * keys[graph.indices] >= 2**63
    return [_filter_entries(graph, is_first), _filter_entries(graph, ~is_first)]


def label_components(graph: sparse.csr_array) -> Int[np.ndarray, " n"]:
    # The strong components of a symmetric matrix are its components, and SciPy finds them without a transpose.
    return connected_components(graph, connection="strong")[1]


def find_core_nodes(graph: sparse.csr_array) -> Bool[np.ndarray, " n"]:
    """The mask of the nodes that are neither isolated nor in a tiny component.

    A component is tiny if its sum of degrees is at most the square root of the largest one's. That is the
    resolution limit of modularity: one random edge would merge such a component into a community.
    """
    components = label_components(graph)
    volumes = np.bincount(components, np.diff(graph.indptr))
    return (volumes > np.sqrt(volumes.max()))[components]


def is_large(graph: sparse.csr_array) -> bool:
    """Whether the graph has more edges than `TUNING.edge_budget`."""
    return bool(graph.nnz > 2 * TUNING.edge_budget)


def _sort_nodes(graph: sparse.csr_array) -> Int[np.ndarray, " n"]:
    """An order that depends on the structure and not on the input's order, by Weisfeiler-Lehman colour refinement.

    Integer sums are exact in any order. Nodes with equal colours keep the input's order.
    """
    weight_codes = np.unique(graph.data.astype(np.float32), return_inverse=True)[1].astype(np.uint64)
    coded = sparse.csr_array((2 * weight_codes + 1, graph.indices, graph.indptr), graph.shape)
    colors = np.zeros(graph.shape[0], int)
    # A chain needs as many rounds as it has nodes, so their number is bounded.
    for _ in range(graph.shape[0].bit_length()):
        keys = np.random.default_rng(0).integers(2**64, size=(2, colors.max() + 1), dtype=np.uint64)
        colors = np.unique(keys[0, colors] + coded @ keys[1, colors], return_inverse=True)[1]
    return np.argsort(colors, kind="stable")


def build_network(graphs: Sequence[Any]) -> Network:
    """Drop the outliers of the `Similarity` graphs, and sort the nodes so that random draws ignore their order."""
    instances = [log_weights(graph) for graph in graphs]
    total = sum(instances[1:], instances[0])
    if not total.nnz:
        raise ValueError("The graph has no edges.")
    node_count = total.shape[0]
    # The result on a large graph hardly depends on the draws, and permuting it is slow.
    rows = np.arange(node_count) if is_large(total) else _sort_nodes(total)
    rows = rows[find_core_nodes(total)[rows]]
    if not np.array_equal(rows, np.arange(node_count)):
        instances = [instance[rows][:, rows].sorted_indices() for instance in instances]
        total = sum(instances[1:], instances[0])
    return Network(instances, total, rows)
