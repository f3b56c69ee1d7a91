"""Factorised posteriors. Arrays are laid out (clusters, objects), which vectorises the softmax."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

LOG_ZERO = -1e30  # finite, so that differences and derivatives of masked logits are not NaN

PerCluster = Float[Array, " k"]
Memberships = Float[Array, "k n"]


class Posterior(NamedTuple):
    log_q: Float[Array, "*batch k n"]  # LOG_ZERO in unused slots
    used: Bool[Array, "*batch k"]


def compute_softmax(logits: Float[Array, "..."], axis: int = 0) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """The softmax over clusters, and its log normaliser."""
    peak = jax.lax.stop_gradient(logits.max(axis, keepdims=True))
    unnormalised = jnp.exp(logits - peak)
    total = unnormalised.sum(axis, keepdims=True)
    return unnormalised * (1 / total), (peak + jnp.log(total)).squeeze(axis)
