"""The temperature that a clustering suggests."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from ascjax.meanfield.model import DenseModel
from ascjax.meanfield.settings import TUNING
from ascjax.meanfield.state import State

# A cut through a uniform cloud has gaps with a mean of 1/2 and a variance of 1/12, and the margin is 2·mean²/variance.
UNIFORM_MARGIN = 6


class Calibration(NamedTuple):
    beta: Float[Array, "*batch"]
    margin: Float[Array, "*batch"]  # at that β, a typical object's log-odds against the nearest other cluster


def estimate_natural_beta(model: DenseModel, state: State) -> Calibration:
    """The β at which gaps between potentials are calibrated log-odds.

    Among a cluster's members, take the gap to the nearest other cluster. Gaussian log-odds have a variance of
    twice their mean, so β = 2·mean/variance; for k-means that is 1/(2σ²). Both grow with an object's number of
    observations. The result is the geometric mean over clusters, and 1 if there is only one.
    """
    precision = jnp.finfo(state.parameters.dtype)
    potentials = jnp.where(state.active[:, None], model.project(state.coefficients), jnp.inf)
    gaps = potentials - potentials.min(axis=0)
    members = (gaps == 0) * model.weights
    gaps = jnp.where(state.active[:, None], gaps, 0)
    unit = gaps.max() + precision.tiny  # keeps the squares in range
    gaps = gaps / unit
    observations = model.count_observations()
    observations = jnp.ones_like(model.weights) if observations is None else observations
    members = members * (observations > 0)
    mass = members.sum(axis=1)
    observation_mass = jnp.sum(members * observations, axis=1).clip(precision.tiny)

    sums = members @ gaps.T
    squares = members @ (gaps**2 / observations.clip(precision.tiny)).T
    means = jnp.where(sums > 0, sums / observation_mass[:, None], jnp.inf)
    gap = means.min(axis=1)
    is_valid = jnp.isfinite(gap)
    rival_squares = jnp.where(means == gap[:, None], squares, 0).max(axis=1)
    variance = (rival_squares - gap**2 * observation_mass) / mass
    typical_gap = gap * jnp.exp(jnp.sum(members * jnp.log(observations.clip(precision.tiny)), axis=1) / mass)
    beta = jnp.fmin(2 * gap / variance.clip(0), TUNING.max_logit / jnp.where(is_valid, typical_gap, jnp.inf).min())
    # Each cluster counts alike in the margin, or the bulk of a skewed cloud would hide how close its tail is.
    weights = jnp.where(is_valid, jnp.stack([mass, jnp.ones_like(mass)]), 0)
    logs = jnp.where(is_valid, jnp.log(jnp.stack([beta / unit, beta * typical_gap])), 0)
    return Calibration(*jnp.exp(jnp.sum(weights * logs, axis=1) / weights.sum(axis=1).clip(precision.tiny)))
