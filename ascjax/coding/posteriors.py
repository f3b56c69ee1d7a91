"""What follows from the posteriors: their combination, samples from it, and co-assignment probabilities."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ascjax.data.precision import jit_with_precision
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_float
from ascjax.meanfield.posterior import LOG_ZERO, compute_softmax

MAX_COASSIGNED = 20_000  # objects: 1.6 GB in float32


def combine_log_posteriors(
    log_q: Float[Array, "instances k n"], shares: Float[Array, " k"], is_shared: Bool[Array, " k"]
) -> Float[Array, "k n"]:
    """Probabilities ∝ π Π_r (q_r / π) over the clusters in `is_shared`."""
    logits = log_q.sum(axis=0) - (len(log_q) - 1) * jnp.log(shares + jnp.finfo(shares.dtype).tiny)[:, None]
    return compute_softmax(jnp.where(is_shared[:, None], logits, LOG_ZERO))[0]


@jit_with_precision
def combine_posteriors(q: Float[Array, "*ks instances n k"]) -> Float[Array, "*ks n k"]:
    """`combine_log_posteriors`, with π the mean of q, over the clusters that every instance uses."""
    if q.ndim > 3:
        return jax.vmap(combine_posteriors)(q)
    log_q = jnp.log(q + jnp.finfo(q.dtype).tiny).mT
    return combine_log_posteriors(log_q, q.mean(axis=(0, 1)), q.any(axis=1).all(axis=0)).T


def sample(probabilities: Any, count: int, key: PRNGKeyArray) -> Int[Array, "count n"]:
    """`count` clusterings, in which each object's label is drawn on its own from its row of `probabilities`."""
    if count < 0:
        raise ValueError(f"count must not be negative; got {count}.")
    cumulative = jnp.cumsum(as_float(probabilities), axis=1)
    # In (0, total], so that neither rounding nor a draw of 0 can land on a cluster with no probability.
    draws = (1 - jax.random.uniform(key, (count, len(cumulative)), cumulative.dtype)) * cumulative[:, -1]
    return jax.vmap(jnp.searchsorted, in_axes=(0, 1), out_axes=1)(cumulative, draws)


def coassignment(probabilities: Any, rows: Any = None) -> Float[Array, "rows rows"]:
    """The probability that two objects share a cluster: Σ_k p_ik p_jk, and 1 for an object with itself.

    `rows` gives the positions of the objects wanted, or a mask. More than `MAX_COASSIGNED` are refused.
    """
    n = len(probabilities)
    # NumPy raises on a position out of range, where JAX would clamp it.
    positions = jnp.arange(n)[rows] if is_traced(rows) else np.arange(n)[slice(None) if rows is None else rows]
    positions = positions.reshape(-1)
    if len(positions) > MAX_COASSIGNED:
        raise ValueError(
            f"A co-assignment matrix of {len(positions):,} objects is past the limit of {MAX_COASSIGNED:,}. "
            "Choose some with rows=."
        )
    chosen = as_float(probabilities)[positions]
    return jnp.where(positions[:, None] == positions, 1, jnp.matmul(chosen, chosen.T, precision="highest"))
