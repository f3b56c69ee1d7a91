"""Conversion of edges and distances to a symmetric matrix of similarities. Files and NetworkX graphs share it."""

import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ascjax.io.reading.names import find_weight_name, is_id_name
from ascjax.io.reading.options import format_names

if TYPE_CHECKING:
    from networkx import Graph
    from scipy.sparse import csr_array

_SAMPLED_ROW_COUNT = 100  # the rows in which `_check_zero_distances` tests a zero


class Edges(NamedTuple):
    """Directed edges as node indices, which may repeat."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    node_count: int


def build_adjacency(edges: Edges) -> "csr_array":
    """Sum the repeats of each directed edge, then average over the directions in which a pair is listed."""
    from scipy.sparse import csr_array

    coordinates = (edges.sources, edges.targets)
    shape = (edges.node_count, edges.node_count)
    directed = csr_array((edges.weights, coordinates), shape)
    is_listed = csr_array((np.ones(len(edges.weights)), coordinates), shape).sign()
    return (directed + directed.T).multiply((is_listed + is_listed.T).power(-1)).tocsr()


def count_node_pairs(edges: Edges) -> int:
    """Count the distinct edges, ignoring their direction."""
    return len(np.unique(_encode_node_pairs(edges)))


def _encode_node_pairs(edges: Edges) -> np.ndarray:
    smaller = np.minimum(edges.sources, edges.targets).astype(np.int64)
    return smaller * edges.node_count + np.maximum(edges.sources, edges.targets)


def _check_nonnegative(distances: np.ndarray) -> None:
    if not np.isfinite(distances).all() or distances.min() < 0:
        raise ValueError("it holds a negative or non-finite distance. For similarities pass --kind similarity.")


def _check_zero_distances(distances: np.ndarray) -> None:
    """Raise if most off-diagonal zeros violate the triangle inequality, by which d(i, j) = 0 implies equal rows."""
    violations = []
    for row in range(0, len(distances), max(len(distances) // _SAMPLED_ROW_COUNT, 1)):
        values = distances[row]
        zeros = np.flatnonzero(values == 0)
        zeros = zeros[zeros != row]
        has_zero = len(zeros) > 0 and values.any()
        violations.append(has_zero and abs(values - distances[zeros[-1]]).max() >= np.median(values[values > 0]))
    if np.mean(violations) > 0.5:
        raise ValueError(
            "it has zeros between objects whose other distances differ, so they probably mark absent pairs. Save "
            "only the known distances, as a sparse .mtx file or an edge list."
        )


def _subtract_squares(distances: np.ndarray) -> tuple[np.ndarray, str]:
    squares = np.square(distances)
    return squares.sum() / (len(squares) * (len(squares) - 1)) - squares, "mean(d²) - d²"


def convert_dense_distances(distances: np.ndarray) -> tuple[np.ndarray, str]:
    """Return the similarities mean(d²) - d², and that formula as text."""
    _check_nonnegative(distances)
    _check_zero_distances(distances)
    return _subtract_squares(distances)


def convert_sparse_distances(edges: Edges) -> tuple["np.ndarray | csr_array", str]:
    """Return similarities and their formula as text. Repeats of a pair are averaged, and self-loops are dropped.

    If every pair has a distance, the result is that of `convert_dense_distances`. Otherwise it is the sparse Gaussian
    kernel exp(-d² / (2 mean(d²))), which is positive, so that an absent pair (0) is less similar than any listed one.
    """
    is_pair = edges.sources != edges.targets
    if not is_pair.any():
        raise ValueError("it has no distances between different objects.")
    _check_nonnegative(edges.weights)
    node_count = edges.node_count
    keys, pair_indices = np.unique(_encode_node_pairs(edges)[is_pair], return_inverse=True)
    distances = np.bincount(pair_indices, edges.weights[is_pair]) / np.bincount(pair_indices)
    sources, targets = np.divmod(keys, node_count)
    if len(keys) == math.comb(node_count, 2):
        return _subtract_squares(build_adjacency(Edges(sources, targets, distances, node_count)).toarray())
    squares = np.square(distances)
    similarities = np.exp(-squares / (2 * squares.mean() or 1))
    formula = "exp(-d² / (2 mean(d²))), and 0 for absent pairs"
    return build_adjacency(Edges(sources, targets, similarities, node_count)), formula


def extract_edges(
    graph: "Graph", use: Sequence[str] = (), is_distance: bool = False
) -> tuple[Edges, str | None, list[str]]:
    """Return a NetworkX graph's edges, the name of the attribute that holds the weights, and notes.

    The attribute is `use[0]`, or else chosen by `find_weight_name`. An edge without it takes the GraphML default, or
    else 1 as in NetworkX. A weight that is not a finite number raises a ValueError.
    """
    edge_list = list(graph.edges(data=True))
    defaults = graph.graph.get("edge_default", {})
    examples: dict[Any, object] = dict(defaults)
    for _, _, attributes in edge_list:
        examples.update(attributes)
    names = [name for name in examples if isinstance(name, str)]
    weight_name = use[0] if use else find_weight_name(names, is_distance)
    if use and weight_name not in names:
        raise ValueError(f"there is no edge attribute {weight_name!r}. The attributes are {format_names(names)}.")
    weights = np.ones(len(edge_list))
    if weight_name is not None:
        default = defaults.get(weight_name, None if is_distance else 1)
        for index, (source, target, attributes) in enumerate(edge_list):
            value = attributes.get(weight_name, default)
            try:
                weights[index] = float(value)
            except (TypeError, ValueError):
                weights[index] = np.nan
            if not math.isfinite(weights[index]):
                raise ValueError(f"{weight_name!r} of edge {(source, target)} must be a finite number; got {value!r}.")
    node_indices = {node: index for index, node in enumerate(graph)}
    sources = np.array([node_indices[edge[0]] for edge in edge_list], np.int64)
    targets = np.array([node_indices[edge[1]] for edge in edge_list], np.int64)
    notes = []
    if graph.is_directed():
        notes.append("The graph is directed. An edge that exists in both directions has their mean weight.")
    numeric_names = [name for name in names if isinstance(examples[name], numbers.Real) and not is_id_name(name)]
    if unused := [name for name in numeric_names if name != weight_name]:
        notes.append(f"Numeric edge attributes that are not used as weights: {format_names(unused)}.")
    return Edges(sources, targets, weights, len(graph)), weight_name, notes
