"""All kⁿ assignments of n objects to k clusters, processed in blocks.

The hypothesis with index c gives object i the i-th digit of c in base k, least significant first.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import SupportsIndex

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from ascjax.costs.base import Assignments, Cost, CostFunction, as_cost
from ascjax.costs.validation import check_problem
from ascjax.data.objects import count_objects
from ascjax.data.precision import jit_with_static
from ascjax.data.table import as_data
from ascjax.exact.assignments import BoundCost, compute_relabelling, encode_one_hot

# The number of hypotheses that are evaluated at once, which bounds the memory.
_MAX_BLOCK_SIZE = 4096

PerHypothesis = Float[Array, " hypotheses"]
Orbits = Int[Array, " hypotheses"]
BlockIndices = Int[Array, " block"]


@dataclasses.dataclass(frozen=True)
class Enumeration:
    """The exact solver: it sums over all kⁿ assignments. Cluster sizes are fixed, as in the papers.

    Attributes:
        limit: the maximum number of assignments. The default allows 24 objects at k=2, 15 at k=3 and 12 at k=4.
    """

    limit: int = 2**24

    def __post_init__(self) -> None:
        if not 1 <= self.limit < 2**31:
            raise ValueError(f"limit must be positive and less than 2**31; got {self.limit}.")

    def check(self, n: int, k: int) -> None:
        """Raise ValueError if kⁿ exceeds `limit`."""
        if k ** min(n, 32) > self.limit:
            raise ValueError(
                f"Enumeration of {k}^{n} assignments is past the limit of {self.limit:,}. "
                "Use fewer objects or clusters, or solver=MeanField() or solver=Sampling()."
            )


def compute_place_values(n: int, k: int) -> Int[np.ndarray, " n"]:
    """kⁱ for each object i. The index of a hypothesis is the dot product of its labels with these."""
    return (k ** np.arange(n)).astype(np.int32)


def decode_labels(indices: Int[Array | np.ndarray, "*shape"], n: int, k: int) -> Int[Array, "*shape n"]:
    """The labels of the hypotheses with these `indices`."""
    place_values = jnp.broadcast_to(compute_place_values(n, k), (*indices.shape, n))
    return indices[..., None] // place_values % k


def _map_over_blocks(function: Callable[[BlockIndices], Array], n: int, k: int) -> Array:
    """`function` of each block's hypothesis indices, stacked."""
    block_size = max(k**exponent for exponent in range(n + 1) if k**exponent <= _MAX_BLOCK_SIZE)

    def evaluate_block(first_index: Int[Array, ""]) -> Array:
        return function(first_index + jnp.arange(block_size, dtype=jnp.int32))

    return jax.lax.map(jax.checkpoint(evaluate_block), jnp.arange(0, k**n, block_size, dtype=jnp.int32))


@jit_with_static("n", "k")
def enumerate_costs(cost: BoundCost, n: int, k: int) -> PerHypothesis:
    """`all_costs` without validation."""

    def compute_costs(indices: BlockIndices) -> Float[Array, " block"]:
        return jax.vmap(cost)(encode_one_hot(decode_labels(indices, n, k), k))

    return _map_over_blocks(compute_costs, n, k).ravel()


def all_costs(
    cost: Cost | CostFunction, x: PyTree, k: SupportsIndex, solver: Enumeration | None = None
) -> PerHypothesis:
    """R(c, x) of every assignment. Entry c gives object i the i-th digit of c in base k, least significant first."""
    cost = as_cost(cost)
    x = as_data(x)
    k = check_problem(cost, [x], k)
    n = count_objects(x)
    (solver or Enumeration()).check(n, k)
    return enumerate_costs(BoundCost(cost, x), n, k)


def count_orbits(n: int, k: int) -> int:
    """The number of distinct vectors of cluster sizes."""
    return math.comb(n + k - 1, k - 1)


@jit_with_static("n", "k")
def compute_orbits(n: int, k: int) -> Orbits:
    """The index of each hypothesis's orbit under permutations of the objects, which its cluster sizes determine.

    The cumulative sums of the sizes form a combination, and the index is its rank in the combinatorial number system.
    """
    binomials = [[math.comb(total + label, label + 1) for total in range(n + 1)] for label in range(k - 1)]
    rank_terms = jnp.array(binomials, jnp.int32).reshape(k - 1, n + 1)
    labels = jnp.arange(k - 1)[None]

    def compute_ranks(indices: BlockIndices) -> BlockIndices:
        cumulative_sizes = (decode_labels(indices, n, k)[..., None] <= labels[None]).sum(axis=1)
        return rank_terms[labels, cumulative_sizes].sum(axis=1, dtype=jnp.int32)

    return _map_over_blocks(compute_ranks, n, k).ravel()


@jit_with_static("n", "k", "exchangeable")
def compute_marginals(
    log_probabilities: PerHypothesis, reference_index: Int[Array, ""], n: int, k: int, exchangeable: bool
) -> Assignments:
    """Each object's marginal probabilities.

    With `exchangeable` labels they would be uniform, so each hypothesis is first relabelled to match the one at
    `reference_index`.
    """
    reference = encode_one_hot(decode_labels(reference_index, n, k), k)

    def sum_block(indices: BlockIndices) -> Assignments:
        q = encode_one_hot(decode_labels(indices, n, k), k)
        if exchangeable:
            q = q @ jax.vmap(compute_relabelling, (0, None))(q, reference)
        return jnp.tensordot(jnp.exp(log_probabilities[indices]), q, 1)

    return _map_over_blocks(sum_block, n, k).sum(axis=0)
