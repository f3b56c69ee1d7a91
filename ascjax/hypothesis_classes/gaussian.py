"""Closed forms for one coordinate c ~ N(0, λ) with R = (c - z)² / 2, applied elementwise. `gain` is βλ."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ascjax.hypothesis_classes.arrays import AnyArray

Beta = Float[AnyArray, ""]
PerCoordinate = Float[AnyArray, "..."]


def compute_log_z(beta: Beta, gain: PerCoordinate, square: PerCoordinate) -> Float[Array, "..."]:
    """log ∫ p0 exp(-βR), where `square` is z²."""
    return -(jnp.log1p(gain) + beta * square / (1 + gain)) / 2


def compute_log_overlap(
    beta: Beta, gain: PerCoordinate, squared_mean: PerCoordinate, squared_half_difference: PerCoordinate
) -> Float[Array, "..."]:
    """log ∫ p1 p2 / p0, where `squared_mean` is ((z1 + z2) / 2)² and `squared_half_difference` is ((z1 - z2) / 2)²."""
    variance_term = jnp.log1p(gain * (gain / (1 + 2 * gain))) / 2
    return variance_term + gain / (1 + gain) * (beta * squared_mean / (1 + 2 * gain) - beta * squared_half_difference)


def estimate_gain(beta: Beta, variance: PerCoordinate) -> Float[Array, "..."]:
    """βλ for the prior under which z has its observed variance: λ + 1/β = `variance`, or λ = 0 if that is negative."""
    return jnp.maximum(beta * variance - 1, 0)
