"""The default design for networks: a spectral embedding of each instance, clustered by spherical k-means."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import sparse

from ascjax.costs import AdditiveCost
from ascjax.data.precision import jit_with_precision
from ascjax.data.similarity import Similarity
from ascjax.preprocessing.align import Data
from ascjax.preprocessing.design import Design
from ascjax.preprocessing.eigenvectors import Operator, compute_leading_eigenvectors
from ascjax.preprocessing.graphs import TUNING, build_network, find_core_nodes, is_large, split_edges, split_signs
from ascjax.preprocessing.sampling import create_generator
from ascjax.preprocessing.settings import TUNING as PREPROCESSING_TUNING

_TINY = 1e-30


def is_network(graph: Data) -> bool:
    """Whether many pairs have no edge, as opposed to a table or a full matrix of similarities."""
    storage: Any = getattr(graph, "storage", None)
    entries = getattr(storage, "matrix", getattr(storage, "values", None))
    return entries is not None and int(np.count_nonzero(entries)) < 2 / 3 * len(graph) ** 2


def _get_coordinates(row: Float[Array, " d"]) -> Float[Array, " d"]:
    return row


def _compute_negative_norm(total: Float[Array, " d"]) -> Float[Array, ""]:
    # The offset keeps the derivative finite for an empty cluster.
    return -jnp.sqrt(total @ total + 1e-6)


# A row's norm scales its logits, so a node with little evidence gets the prior. With k-means, such nodes form a
# cluster at the origin that differs between the instances.
SPHERICAL_KMEANS = AdditiveCost(_get_coordinates, _compute_negative_norm, name="SphericalKMeans")


def _multiply(matrix: Any, left: Any, right: Any, block: Any) -> Any:
    return matrix @ block - left @ (right.T @ block)


_multiply_compiled = jit_with_precision(_multiply)


def _build_operator(graph: sparse.csr_array, scale: Float[np.ndarray, " n"]) -> Operator:
    """The product with the modularity matrix, whose rows and columns are multiplied by `scale`."""
    layers = split_signs(graph)
    degrees = np.column_stack([layer.sum(axis=1) for layer in layers.values()])
    right = (scale[:, None] * degrees).astype(np.float32)
    left = (right * list(layers) / degrees.sum(axis=0)).astype(np.float32)
    weights = graph.data * scale.repeat(np.diff(graph.indptr)) * scale[graph.indices]
    matrix = sparse.csr_array((weights.astype(np.float32), graph.indices, graph.indptr), graph.shape)
    # XLA is faster than SciPy, but on GPUs it might not give every host the same bits.
    if not is_large(graph) or jax.process_count() > 1:
        return partial(_multiply, matrix, left, right)
    multiply = partial(_multiply_compiled, Similarity(matrix), jnp.asarray(left), jnp.asarray(right))
    return lambda block: np.asarray(multiply(block), block.dtype)


def embed_nodes(graph: sparse.csr_array, rng: np.random.Generator) -> Float[np.ndarray, "n d"]:
    """Points whose direction indicates a node's community, and whose norm indicates the evidence for it.

    The leading eigenvectors of the regularised modularity matrix are weighted by the root of their eigenvalue's
    lead over a much later one. In a sparse graph they localise on hubs, so the rows are normalised and then
    averaged along a lazy random walk. Isolated nodes and tiny components are at the origin.
    """
    embedding = np.zeros((graph.shape[0], TUNING.dimension), np.float32)
    is_core = find_core_nodes(graph)
    node_count = int(is_core.sum())
    if node_count < 4:
        return embedding
    graph = graph if is_core.all() else graph[is_core][:, is_core]
    degrees = abs(graph).sum(axis=1)
    # Adding the mean degree keeps the eigenvectors off dangling chains.
    scale = 1 / np.sqrt(degrees + degrees.mean())
    multiply = _build_operator(graph, scale)
    start = rng.standard_normal((node_count, min(2 * TUNING.dimension, node_count - 2)), np.float32)
    values, vectors = compute_leading_eigenvectors(multiply, start)
    points = (vectors * np.sqrt((values - max(values[0], 0)).clip(0)))[:, ::-1][:, : TUNING.dimension]
    points = points / np.linalg.norm(points, axis=1, keepdims=True).clip(_TINY)
    # These two factors turn the operator into the transition matrix less its stationary part.
    input_scale = (1 / scale).astype(np.float32)[:, None]
    output_scale = (1 / (scale * degrees)).astype(np.float32)[:, None]
    for _ in range(TUNING.diffusion_steps):
        points = (points + output_scale * multiply(input_scale * points)) / 2
    embedding[is_core, : points.shape[1]] = points * (np.sqrt(degrees) * scale)[:, None]
    return embedding


def prepare_network(graphs: Sequence[Data], seed: int) -> Design:
    """The design for one network, whose edges are split, or for several replicate networks.

    Raises:
        ValueError: the graphs have no edges.
    """
    network = build_network(graphs)
    notes = ["Nodes were embedded by the leading eigenvectors of each instance's modularity matrix."]
    if any(np.any(np.abs(instance.data) != 1) for instance in network.instances):
        notes.append("Edge weights were replaced by log2(1 + weight / median weight).")

    def draw_instances(draw_index: int) -> list[Data]:
        rng = create_generator(seed, draw_index)
        instances = network.instances if len(graphs) > 1 else split_edges(network.total, rng)
        return [embed_nodes(instance, rng) for instance in instances]

    draws = PREPROCESSING_TUNING.max_draws if len(graphs) == 1 else 1
    return Design(draw_instances, draws, [SPHERICAL_KMEANS], tuple(notes), rows=network.rows)
