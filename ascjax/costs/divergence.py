"""The log-likelihood ratio that the costs for counts share."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def compute_count_divergence(observed: Float[Array, "*shape"], expected: Float[Array, "*shape"]) -> Array:
    """observed · log(observed / expected) - (observed - expected), for positive counts.

    The second term sums to a constant over clusters. It cancels the ratio's rounding error, which in float32 would
    exceed the cost of similar clusters.
    """
    ratio = observed / expected
    return expected * (ratio * jnp.log(ratio) - (ratio - 1))
