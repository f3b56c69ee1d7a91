"""Hard assignments: their exact cost, and the relabelling of their clusters to match a reference."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from ascjax.costs.base import Assignments, Cost, Scalar


class BoundCost(eqx.Module):
    """R(·, x) of one instance. On one-hot q this is the exact cost of a clustering."""

    cost: Cost
    data: PyTree

    def __init__(self, cost: Cost, x: PyTree):
        self.cost = cost
        with jax.default_matmul_precision("highest"):
            self.data = jax.tree.map(jnp.asarray, cost.prepare(x))

    def __call__(self, q: Assignments) -> Scalar:
        return self.cost.potentials(q, self.data)[0]


def encode_one_hot(labels: Int[Array, "*shape"], k: int) -> Float[Array, "*shape k"]:
    return jax.nn.one_hot(labels, k, dtype=jnp.result_type(float))


def compute_relabelling(q: Assignments, reference: Assignments) -> Float[Array, "k k"]:
    """The permutation matrix P for which q @ P is labelled like `reference`.

    The matching is greedy: the two clusters that share most objects are paired first. Its k steps are cheap enough
    for millions of hypotheses, and it is optimal wherever q is close to `reference`.
    """
    n, k = q.shape
    # Ties go to the cluster whose first member has the lowest index, so the result does not depend on q's labels.
    tie_breakers = jnp.argmax(q, axis=0) / (2 * n)

    def match_next_pair(_: Int[Array, ""] | int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        overlaps, permutation = carry
        row, column = (encode_one_hot(index, k) for index in jnp.divmod(overlaps.argmax(), k))
        is_matched = row[:, None] + column[None] > 0
        return jnp.where(is_matched, -jnp.inf, overlaps), permutation + jnp.outer(row, column)

    initial = (q.T @ reference - tie_breakers[:, None], jnp.zeros((k, k), q.dtype))
    return jax.lax.fori_loop(0, k, match_next_pair, initial)[1]
