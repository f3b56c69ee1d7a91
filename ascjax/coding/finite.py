"""The exact I_β of a finite hypothesis class, from each instance's vector of costs.

Values in this module are totals, not values per object.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from ascjax.coding.maximize import compute_value_and_slope, jit_solver, maximize_over_beta
from ascjax.coding.result import Information
from ascjax.costs.base import Scalar
from ascjax.costs.validation import check_beta
from ascjax.data.precision import jit_with_precision
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_float
from ascjax.exact.enumeration import Orbits, PerHypothesis
from ascjax.hypothesis_classes.arrays import AnyArray, RealLike, stop_traced_gradient
from ascjax.meanfield.settings import MeanField
from ascjax.solvers.beta_search import StoppingCriteria

# The number of terms in one sequential sum, which is still accurate in float32.
_SUM_BLOCK_SIZE = 1 << 14
# The relative error assumed for costs that are not integers, in machine epsilons.
_COST_TOLERANCE = 8


class ShiftedCosts(NamedTuple):
    """One instance's costs as `minimum + excess`, so that an offset does not reduce their precision."""

    excess: PerHypothesis
    minimum: Scalar
    rounding_error: Scalar  # a bound for the costs near the minimum


def shift_costs(costs: Float[AnyArray, " hypotheses"]) -> ShiftedCosts:
    """Subtract the minimum, in the precision of `costs`. Integer costs have no rounding error."""
    minimum = stop_traced_gradient(costs.min())
    are_integers = (costs == costs.round()).all()
    rounding_error = _COST_TOLERANCE * jnp.finfo(costs.dtype).eps * abs(minimum) * ~are_integers
    return ShiftedCosts(as_float(costs - minimum), as_float(minimum), as_float(rounding_error))


def prepare_costs(*vectors: PyTree) -> list[ShiftedCosts]:
    """Validate and shift cost vectors of one length. A cost of +inf excludes its hypothesis."""
    prepared = []
    for vector in vectors:
        costs = as_float(vector) if is_traced(vector) else np.asarray(vector)
        if not is_traced(costs) and costs.dtype != np.float32:
            costs = costs.astype(float)
        if costs.ndim != 1 or costs.size == 0 or costs.shape != np.shape(vectors[0]):
            shapes = [np.shape(vector) for vector in vectors]
            raise ValueError(f"Costs must be vectors of one length, with an entry per hypothesis; got shapes {shapes}.")
        if not is_traced(costs) and not math.isfinite(costs.min()):
            raise ValueError(f"The minimum cost must be finite, and no cost may be NaN; got {costs.min()}.")
        prepared.append(shift_costs(costs))
    return prepared


def compute_log_transformations(transformations: RealLike | None, costs: ShiftedCosts) -> Scalar:
    """log |T|, where |T| is `transformations`, or the number of hypotheses if that is None."""
    if transformations is None:
        return as_float(math.log(len(costs.excess)))
    if not 1 <= transformations < math.inf:
        raise ValueError(f"transformations must be a finite count, at least 1; got {transformations}.")
    return as_float(math.log(transformations))


def compute_log_weights(costs: ShiftedCosts, beta: Scalar) -> PerHypothesis:
    """log w = -β (R - min R), which is -inf for an excluded hypothesis also at β = 0."""
    is_allowed = ~jnp.isposinf(costs.excess)
    return jnp.where(is_allowed, -beta * jnp.where(is_allowed, costs.excess, 0), -jnp.inf)


def _sum_by_orbit(values: PerHypothesis, orbits: Orbits, orbit_count: int) -> Float[Array, " orbits"]:
    block_size = min(len(values), _SUM_BLOCK_SIZE)

    def split_into_blocks(vector: Array) -> Array:
        return jnp.pad(vector, (0, -len(vector) % block_size)).reshape(-1, block_size)

    sum_block = functools.partial(jax.ops.segment_sum, num_segments=orbit_count)
    return jax.vmap(sum_block)(split_into_blocks(values), split_into_blocks(orbits)).sum(axis=0)


def compute_log_mean_overlap(
    log_weights1: PerHypothesis, log_weights2: PerHypothesis, orbits: Orbits, orbit_count: int
) -> Scalar:
    """The log of the mean of ΔZ over all transformations, Σ_t W1(t) W2(t) / |t|.

    A random transformation maps a hypothesis uniformly into its orbit t, and W(t) is the sum of the weights in t.
    """
    log_terms = -jnp.log(_sum_by_orbit(jnp.ones_like(log_weights1), orbits, orbit_count))
    for log_weights in (log_weights1, log_weights2):
        maxima = jax.ops.segment_max(jax.lax.stop_gradient(log_weights), orbits, orbit_count)
        has_weight = maxima > -jnp.inf
        sums = _sum_by_orbit(jnp.exp(log_weights - jnp.where(has_weight, maxima, 0)[orbits]), orbits, orbit_count)
        log_terms += maxima + jnp.log(jnp.where(has_weight, sums, 1))
    return jax.nn.logsumexp(log_terms)


@jit_solver
def compute_exact_information(
    first: ShiftedCosts,
    second: ShiftedCosts,
    beta: Scalar,
    transformations: Scalar | Orbits,
    orbit_count: int | None = None,
) -> Information:
    """n·I_β. `transformations` is log |T|; or, if `orbit_count` is given, each hypothesis's orbit."""
    log_weights1 = compute_log_weights(first, beta)
    log_weights2 = compute_log_weights(second, beta)
    log_z1 = jax.nn.logsumexp(log_weights1)
    log_z2 = jax.nn.logsumexp(log_weights2)
    log_delta_z = jax.nn.logsumexp(log_weights1 + log_weights2)
    if orbit_count is None:
        log_transformations = transformations
        nats = log_transformations + log_delta_z - log_z1 - log_z2
    else:
        log_mean_overlap = compute_log_mean_overlap(log_weights1, log_weights2, transformations, orbit_count)
        log_transformations = log_z1 + log_z2 - log_mean_overlap
        nats = jnp.where(beta == 0, 0, log_delta_z - log_mean_overlap)
    return Information(
        nats=nats,
        stderr=jnp.zeros_like(nats),
        beta=beta,
        converged=~jnp.isnan(nats),
        log_z1=log_z1 - beta * first.minimum,
        log_z2=log_z2 - beta * second.minimum,
        log_delta_z=log_delta_z - beta * (first.minimum + second.minimum),
        log_transformations=log_transformations,
    )


@jit_with_precision
def compute_initial_betas(costs: Sequence[ShiftedCosts]) -> Float[Array, " 4"]:
    """A geometric sequence from the β that suppresses a typical hypothesis to the β that suppresses the second best."""

    def compute_log_bounds(excess: PerHypothesis) -> Float[Array, " 2"]:
        is_suboptimal = jnp.isfinite(excess) & (excess > 0)
        geometric_mean = jnp.exp(jnp.log(jnp.where(is_suboptimal, excess, 1)).sum() / is_suboptimal.sum().clip(1))
        # A relabelling of the minimizer differs from it by a rounding error, and must not count as the second best.
        is_distinct = is_suboptimal & (excess > 1e-3 * geometric_mean)
        smallest_excess = jnp.min(excess, where=is_distinct, initial=jnp.inf).clip(max=geometric_mean)
        typical_beta = math.log(len(excess) + 1) / geometric_mean
        return jnp.log(jnp.stack([typical_beta / 2, jnp.maximum(2 / smallest_excess, 8 * typical_beta)]))

    low, high = jnp.stack([compute_log_bounds(instance.excess) for instance in costs]).mean(axis=0)
    return jnp.exp(jnp.linspace(low, high, 4))


@jit_solver
def _compute_capacity(first: ShiftedCosts, second: ShiftedCosts, log_transformations: Scalar) -> Information:
    fixed_first, fixed_second = jax.lax.stop_gradient((first, second))
    # The search assumes I = 0 at β = 0, so it maximizes the increase over that value.
    baseline = compute_exact_information(fixed_first, fixed_second, jnp.zeros(()), log_transformations).nats

    def compute_increase(beta: Scalar) -> Scalar:
        return compute_exact_information(fixed_first, fixed_second, beta, log_transformations - baseline).nats

    return maximize_over_beta(
        functools.partial(compute_value_and_slope, compute_increase),
        lambda beta: compute_exact_information(first, second, beta, log_transformations),
        compute_initial_betas([fixed_first, fixed_second]),
        StoppingCriteria(MeanField().precision),
        math.log(len(first.excess) + 1),
    )


def finite_information(
    costs1: PyTree, costs2: PyTree, *, beta: ArrayLike, transformations: RealLike | None = None
) -> Information:
    """log(|T| ΔZ / (Z1 Z2)) of any finite class, from the vectors of its hypotheses' costs on two instances.

    The result is a total: divide by n for the papers' I_β. |T| is `transformations`, by default the
    number of hypotheses.
    """
    check_beta(beta)
    first, second = prepare_costs(costs1, costs2)
    return compute_exact_information(first, second, as_float(beta), compute_log_transformations(transformations, first))


def finite_capacity(costs1: PyTree, costs2: PyTree, *, transformations: RealLike | None = None) -> Information:
    """`finite_information` at the β* that maximises it."""
    first, second = prepare_costs(costs1, costs2)
    return _compute_capacity(first, second, compute_log_transformations(transformations, first))


def boltzmann_weights(costs: PyTree, beta: ArrayLike) -> PerHypothesis:
    """w = exp(-β(R - min R)): 1 for a minimiser, and less for any other hypothesis."""
    check_beta(beta)
    return jnp.exp(compute_log_weights(prepare_costs(costs)[0], as_float(beta)))
