"""Hard approximation sets, C_γ = {c : R(c) ≤ min R + γ}, of a finite class given as vectors of costs.

Values in this module are totals, not values per object.
"""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from ascjax.coding.finite import ShiftedCosts, compute_log_transformations, prepare_costs
from ascjax.coding.result import BITS_PER_NAT
from ascjax.costs.base import Scalar
from ascjax.data.precision import jit_with_precision
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_float
from ascjax.exact.enumeration import PerHypothesis
from ascjax.hypothesis_classes.arrays import RealLike

# The relative difference below which two values are equal, in machine epsilons.
_TIE_TOLERANCE = 16

PerGamma = Float[Array, "*gammas"]
CountPerGamma = Int[Array, "*gammas"]


class GammaInformation(eqx.Module):
    """n·I_γ = log(|Σ| · intersection / (size1 · size2)). It is -inf where the two sets are disjoint."""

    nats: PerGamma
    gamma: PerGamma
    size1: CountPerGamma
    size2: CountPerGamma
    intersection: CountPerGamma

    @property
    def bits(self) -> PerGamma:
        return self.nats * BITS_PER_NAT


def validate_gamma(gamma: PyTree) -> PerGamma:
    """`gamma` as a float array. Raises ValueError if a concrete entry is negative or NaN."""
    if not is_traced(gamma) and not np.all(np.asarray(gamma) >= 0):
        raise ValueError(f"gamma must not be negative or NaN; got {gamma}.")
    return as_float(gamma)


def compute_entry_thresholds(costs: ShiftedCosts) -> PerHypothesis:
    """The smallest γ at which each hypothesis is in the set, lowered so that rounding errors do not exclude it."""
    return costs.excess * (1 - _TIE_TOLERANCE * jnp.finfo(costs.excess.dtype).eps) - costs.rounding_error


def approximation_set(costs: PyTree, gamma: PyTree) -> Bool[Array, "... hypotheses"]:
    """Whether the cost of each hypothesis is at most `gamma` above the minimum."""
    return compute_entry_thresholds(prepare_costs(costs)[0]) <= validate_gamma(gamma)


@jit_with_precision
def _compute_information(
    first: ShiftedCosts, second: ShiftedCosts, gamma: PerGamma, log_transformations: Scalar
) -> GammaInformation:
    def count_members(thresholds: PerHypothesis) -> CountPerGamma:
        return jnp.searchsorted(jnp.sort(thresholds), gamma, "right")

    thresholds1 = compute_entry_thresholds(first)
    thresholds2 = compute_entry_thresholds(second)
    size1 = count_members(thresholds1)
    size2 = count_members(thresholds2)
    intersection = count_members(jnp.maximum(thresholds1, thresholds2))
    nats = log_transformations + jnp.log(intersection) - jnp.log(size1) - jnp.log(size2)
    return GammaInformation(nats, gamma, size1, size2, intersection)


@jit_with_precision
def _compute_capacity(first: ShiftedCosts, second: ShiftedCosts, log_transformations: Scalar) -> GammaInformation:
    # I_γ increases only where the intersection gains a member, so no other γ can be the maximizer.
    gammas = jnp.sort(jnp.maximum(first.excess, second.excess))
    nats = _compute_information(first, second, gammas, log_transformations).nats
    is_maximal = nats >= nats.max() - _TIE_TOLERANCE * jnp.finfo(nats.dtype).eps * (1 + log_transformations)
    return _compute_information(first, second, gammas[is_maximal.argmax()], log_transformations)


def gamma_information(
    costs1: PyTree, costs2: PyTree, *, gamma: PyTree, transformations: RealLike | None = None
) -> GammaInformation:
    """The sets' sizes, their intersection and n·I_γ, at one γ or an array of them.

    |Σ| is `transformations`, by default the number of hypotheses.
    """
    first, second = prepare_costs(costs1, costs2)
    log_transformations = compute_log_transformations(transformations, first)
    return _compute_information(first, second, validate_gamma(gamma), log_transformations)


def gamma_capacity(costs1: PyTree, costs2: PyTree, *, transformations: RealLike | None = None) -> GammaInformation:
    """`gamma_information` at γ*, the smallest γ that maximises it. The search is exact."""
    first, second = prepare_costs(costs1, costs2)
    return _compute_capacity(first, second, compute_log_transformations(transformations, first))
