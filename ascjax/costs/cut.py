from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.costs.base import Assignments, Scalar, mass_floor
from ascjax.costs.relational import RelationalCost, prepare_graph
from ascjax.data.embedding import embed_graph
from ascjax.data.precision import with_matmul_precision
from ascjax.data.similarity import Couplings


class NormalisedCut(RelationalCost):
    """The normalised cut of a graph, less its number of clusters: R = -Σ_k q_kᵀ X q_k / Σ_i d_i q_ik.

    X holds the edges' weights, which must not be negative, and d the nodes' degrees. Loops are dropped.
    Subtracting the number of clusters changes nothing for a given k, and stops an empty cluster from being
    the cheapest cut. A sparse graph stays sparse.
    """

    def degree(self, x: Any) -> int:
        return 0

    def prepare(self, x: Any) -> tuple[Couplings, Float[Array, " n"]]:
        return prepare_graph(x, self.name)

    def embed_objects(self, x: Any, data: Any, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
        return embed_graph(x, dimension, key)

    def observations_per_object(self, data: tuple[Couplings, Float[Array, " n"]]) -> Float[Array, " n"]:
        return data[1]

    @with_matmul_precision
    def potentials(self, q: Assignments, data: tuple[Couplings, Float[Array, " n"]]) -> tuple[Scalar, Assignments]:
        weights, degrees = data
        volumes = degrees @ q + mass_floor(q.dtype) * jnp.where(degrees.any(), degrees.mean(), 1)
        affinity = (weights @ q) / volumes
        association = (q * affinity).sum(axis=0)
        return -association.sum(), degrees[:, None] * (association / volumes) - 2 * affinity
