from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.costs.base import Assignments, Scalar
from ascjax.costs.chung_lu import ChungLuGraph, fit_chung_lu_graph
from ascjax.costs.divergence import compute_count_divergence
from ascjax.costs.relational import RelationalCost, prepare_graph
from ascjax.data.embedding import embed_graph
from ascjax.data.precision import with_matmul_precision
from ascjax.data.similarity import Couplings, Similarity

_PRIOR_EDGES = 1.0  # observed and expected between any two blocks; a pair with no edge then has a finite logarithm
_LIMIT_STEPS = 16  # enough to approach the heaviest edge of a multigraph with heavy-tailed degrees


class _Graph(NamedTuple):
    weights: Couplings
    expected_weights: ChungLuGraph
    degrees: Float[Array, " n"]
    mean_weight: Scalar


@jax.jit
def _summarize_weights(weights: Couplings, degrees: Float[Array, " n"]) -> tuple[Scalar, Scalar]:
    """The mean weight of an edge, or 1 if there is none; and the most weight that a pair of nodes can expect.

    That limit is the mean weight of the edges at which d_i d_j / Σd reaches it. It is 1 in an unweighted graph. It
    grows until it has no effect if edges between hubs are as heavy as their degrees predict.
    """
    storage: Any = weights.similarity.storage
    if hasattr(storage, "values"):
        columns = jnp.stack(storage.columns)
        values = jnp.stack(storage.values) * (columns != storage.rows)
        degree_products = degrees[storage.rows] * (degrees[columns] / degrees.sum())
    else:
        values = storage.matrix
        degree_products = jnp.outer(degrees, degrees / degrees.sum())

    def average_weights(is_selected: Array) -> Scalar:
        return values.sum(where=is_selected) / jnp.sum(is_selected & (values > 0), dtype=values.dtype).clip(1)

    def raise_limit(_: Array, limit: Scalar) -> Scalar:
        return jnp.maximum(limit, average_weights(degree_products >= limit))

    mean_weight = jnp.where(degrees.any(), average_weights(values > 0), 1)
    # Under a lower limit, the largest degree could not be reached.
    start = jnp.maximum(mean_weight, degrees.max() / (jnp.sum(degrees > 0) - 1).clip(1))
    return mean_weight, jax.lax.fori_loop(0, _LIMIT_STEPS, raise_limit, start)


class BlockModel(RelationalCost):
    """The degree-corrected stochastic block model of Karrer and Newman: R = -½ Σ_rs m_rs log(m_rs / e_rs).

    m = qᵀXq holds the edge weights between blocks, and e those that the nodes' degrees d lead one to expect. Blocks
    may be communities, the sides of a bipartite graph, or any other pattern. A pair of nodes expects about
    d_i d_j / Σd, but no more than the weight of a typical edge between hubs, or these would form a block in a
    random graph.

    Weights count as multiple edges, and must not be negative. One edge of mean weight is added to each m_rs and
    e_rs, so that no logarithm is infinite. Self-loops are ignored. A sparse graph stays sparse.
    """

    def prepare(self, x: Any) -> _Graph:
        if isinstance(x, Similarity) and hasattr(x.storage, "factor"):
            raise ValueError("BlockModel needs a dense or sparse graph, not a factored Similarity.")
        weights, degrees = prepare_graph(x, self.name)
        mean_weight, max_weight = _summarize_weights(weights, degrees)
        return _Graph(weights, fit_chung_lu_graph(degrees, max_weight), degrees, mean_weight)

    def embed_objects(self, x: Any, data: Any, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
        return embed_graph(x, dimension, key, include_negative=True)

    def observations_per_object(self, data: _Graph) -> Float[Array, " n"]:
        return data.degrees

    @with_matmul_precision
    def potentials(self, q: Assignments, data: _Graph) -> tuple[Scalar, Assignments]:
        block_degrees = data.weights @ q
        expected_block_degrees = data.expected_weights @ q
        observed = q.T @ block_degrees + _PRIOR_EDGES * data.mean_weight
        expected = q.T @ expected_block_degrees + _PRIOR_EDGES * data.mean_weight
        rates = observed / expected
        potentials = expected_block_degrees @ (rates - 1) - block_degrees @ jnp.log(rates)
        return -compute_count_divergence(observed, expected).sum() / 2, potentials
