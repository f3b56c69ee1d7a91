"""What the built-in costs share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.costs.base import Assignments, Cost, Scalar, mass_floor
from ascjax.data.embedding import embed_kernel
from ascjax.data.pytrees import is_traced
from ascjax.data.similarity import Couplings, Similarity, as_similarity, couplings
from ascjax.data.table import as_float


class RelationalCost(Cost):
    """A cost whose value and potentials both come from one product of a matrix with q."""

    @property
    def anonymous(self) -> bool:
        return True

    @property
    def allows_sampling(self) -> bool:
        return True

    def degree(self, x: Any) -> int | None:
        """The rows of a table are compared by correlation, which has no unit."""
        return int(isinstance(x, Similarity))

    def embed_objects(self, x: Any, data: Any, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
        if isinstance(data, Couplings):
            return embed_kernel(data.similarity, dimension, key)
        if isinstance(x, Similarity):
            return embed_kernel(x, dimension, key)
        return super().embed_objects(x, data, dimension, key)

    def __call__(self, q: Assignments, x: Any) -> Scalar:
        return self.potentials(as_float(q), self.prepare(x))[0]


def prepare_graph(x: Any, cost_name: str) -> tuple[Couplings, Float[Array, " n"]]:
    """The weights of an unsigned graph without its self-loops, and the nodes' degrees."""
    if not isinstance(x, Similarity):
        raise ValueError(f"{cost_name} needs a graph: pass Similarity(weights), not a table.")
    if any(not is_traced(leaf) and (np.asarray(leaf) < 0).any() for leaf in jax.tree.leaves(x)):
        raise ValueError(f"{cost_name} needs weights that are not negative. For a signed graph use Correlation.")
    weights = couplings(as_similarity(x), centred=False)
    return weights, (weights @ jnp.ones((len(x), 1)))[:, 0]


def compute_average_association(q: Assignments, weights: Couplings) -> tuple[Scalar, Assignments]:
    """-½ Σ_k q_kᵀ X q_k / Σ_i q_ik, and its gradient in q."""
    mass = q.sum(axis=0) + mass_floor(q.dtype)
    affinity = (weights @ q) / mass
    cohesion = (q * affinity).sum(axis=0)
    return -cohesion.sum() / 2, cohesion / (2 * mass) - affinity
