"""The Chung-Lu random graph: the edge weights that a graph's degrees alone lead one to expect."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ascjax.costs.base import Scalar
from ascjax.data.precision import with_matmul_precision

_FIT_STEPS = 32  # the expected degrees are then within a few percent of the given ones at a Pareto exponent of 1.2


class ChungLuGraph(eqx.Module):
    """The matrix P_ij = min(θ_i θ_j, `max_weight`) with a zero diagonal, which is never formed.

    Without the limit, two hubs would expect many edges between them where a simple graph can have only one.

    Attributes:
        propensities: θ.
        order: the nodes by descending θ.
        capped_counts: for each node, the number of nodes at the start of `order` with which it reaches the limit.
    """

    propensities: Float[Array, " n"]
    max_weight: Scalar
    order: Int[Array, " n"]
    capped_counts: Int[Array, " n"]

    def __matmul__(self, q: Float[Array, "n k"]) -> Float[Array, "n k"]:
        propensities = self.propensities[:, None]
        prefix_sums = jnp.cumsum(jnp.hstack([propensities * q, q])[self.order], axis=0)
        weighted_sums, sums = jnp.split(jnp.pad(prefix_sums, [(1, 0), (0, 0)])[self.capped_counts], 2, axis=1)
        diagonal = jnp.minimum(propensities**2, self.max_weight)
        return propensities * (self.propensities @ q - weighted_sums) + self.max_weight * sums - diagonal * q


@jax.jit
@with_matmul_precision
def fit_chung_lu_graph(degrees: Float[Array, " n"], max_weight: Scalar) -> ChungLuGraph:
    """The graph whose rows sum to `degrees`. If no pair reaches `max_weight`, P_ij is close to d_i d_j / Σd."""
    order = jnp.argsort(-degrees)
    has_edges = degrees > 0

    def create_graph(propensities: Array) -> ChungLuGraph:
        capped_counts = jnp.searchsorted(-propensities[order], -max_weight / propensities)
        return ChungLuGraph(propensities, max_weight, order, capped_counts)

    def update_propensities(_: Array, propensities: Array) -> Array:
        expected_degrees = (create_graph(propensities) @ jnp.ones_like(degrees)[:, None])[:, 0]
        # The root damps the update, because both ends of an edge change at once. It preserves `order`.
        return propensities * jnp.sqrt(jnp.where(has_edges, degrees, 1) / jnp.where(has_edges, expected_degrees, 1))

    start = jnp.where(has_edges, degrees, 0) * jax.lax.rsqrt(jnp.maximum(degrees.sum(), max_weight))
    return create_graph(jax.lax.fori_loop(0, _FIT_STEPS, update_propensities, start))
