from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.costs.base import Assignments, Scalar
from ascjax.costs.relational import RelationalCost
from ascjax.data.embedding import embed_graph
from ascjax.data.precision import with_matmul_precision
from ascjax.data.similarity import Couplings, Similarity, couplings

Network = tuple[Couplings, Float[Array, "n 2"], Float[Array, " n"]]


class Modularity(RelationalCost):
    """Degree-corrected communities: R = -½ Σ_{i≠j} (X_ij - resolution · d_i d_j / Σd) q_i·q_j.

    d holds the nodes' degrees. In a signed graph, positive and negative edges each have their own, and their
    expected weights are subtracted with opposite signs. Self-loops are ignored. A higher `resolution`
    favours smaller communities.
    """

    resolution: float = 1.0

    def __check_init__(self) -> None:
        if isinstance(self.resolution, int | float) and not self.resolution > 0:
            raise ValueError(f"resolution must be positive; got {self.resolution}.")

    @property
    def name(self) -> str:
        return "Modularity" if self.resolution == 1 else f"Modularity({self.resolution:g})"

    def prepare(self, x: Any) -> Network:
        if not isinstance(x, Similarity):
            raise ValueError("Modularity needs a graph. Wrap the adjacency matrix in ascjax.Similarity.")
        edges = couplings(x, centred=False)
        ones = jnp.ones((len(x), 1), edges.shift.dtype)
        signed, absolute = edges @ ones, couplings(_magnitudes(x), centred=False) @ ones
        degrees = jnp.concatenate([absolute + signed, absolute - signed], axis=1) / 2
        degrees = degrees / jnp.sqrt(degrees.sum(axis=0).clip(1e-6 * absolute.sum()) + jnp.finfo(ones.dtype).tiny)
        return edges, degrees, degrees[:, 0] ** 2 - degrees[:, 1] ** 2

    def embed_objects(self, x: Any, data: Any, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
        return embed_graph(x, dimension, key)

    def observations_per_object(self, data: Network) -> Float[Array, " n"]:
        """Each node's absolute degree. The prepared ones are divided by the root of their sum."""
        return data[1] @ data[1].sum(axis=0)

    @with_matmul_precision
    def potentials(self, q: Assignments, data: Network) -> tuple[Scalar, Assignments]:
        edges, degrees, own = data
        expected = degrees * jnp.array([1, -1]) @ (degrees.T @ q) - own[:, None] * q
        affinity = edges @ q - self.resolution * expected
        return -(q * affinity).sum() / 2, -affinity


def _magnitudes(x: Similarity) -> Similarity:
    if hasattr(x.storage, "factor"):
        raise ValueError("Modularity needs a dense or sparse graph, not a factored Similarity.")
    return jax.tree.map(jnp.abs, Similarity(x.storage))
