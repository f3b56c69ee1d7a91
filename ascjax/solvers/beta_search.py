"""The one ascent on log β.

Every evaluation gives I and its slope. From each evaluated point, a higher value can lie only in its uphill
direction, before the next point. The next evaluation goes to the interval with the highest bound, until none is left.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ascjax.costs.base import Scalar
from ascjax.data.pytrees import tree_where


@dataclasses.dataclass(frozen=True)
class BetaSearchTuning:
    max_solves: int = 20  # a smooth maximum takes about 6, and each discontinuity about 4 more
    min_gain: float = 5e-4  # nats; below the standard error on a million objects
    max_step: float = 1.5  # in log β; a longer step can pass over a whole maximum
    local_range: float = 0.4  # in log β; within it I is close to a parabola
    max_flat_solves: int = 6  # evaluations with I = 0, after which no phase transition is expected


TUNING = BetaSearchTuning()


class ValueAndSlope(NamedTuple):
    nats: Scalar
    slope: Scalar  # dI / d log β


class StoppingCriteria(NamedTuple):
    slope: Any  # the magnitude at which a maximum counts as reached
    thorough: Any = True  # whether to look for other maxima than the first one found
    solves: Any = TUNING.max_solves


class Path(NamedTuple):
    """The evaluations in the order made, then NaN."""

    beta: Float[Array, "*batch solves"]
    nats: Float[Array, "*batch solves"]
    slope: Float[Array, "*batch solves"]


class BetaSearchState(NamedTuple):
    path: Path
    solves: Int[Array, ""]
    best: Int[Array, ""]
    next_beta: Scalar  # NaN when no interval is left
    upper_bound: Scalar  # on what further evaluations could reach
    converged: Bool[Array, ""]
    plateau: Bool[Array, ""]  # I had levelled off at the highest β

    @property
    def beta(self) -> Scalar:
        return self.path.beta[self.best]

    @property
    def nats(self) -> Scalar:
        return self.path.nats[self.best]


def initialize_beta_search(betas: Float[Array, " starts"]) -> BetaSearchState:
    """A search that first evaluates each of `betas`, up to the first NaN."""
    blank = jnp.full(TUNING.max_solves, jnp.nan, betas.dtype)
    path = Path(blank.at[: len(betas)].set(betas), blank, blank)
    false = jnp.array(False)
    return BetaSearchState(path, jnp.int32(0), jnp.int32(0), betas[0], blank[0], false, false)


def _find_cubic_peak(mean_slope: Array, start_slope: Array, end_slope: Array) -> Array:
    """Where the cubic with these slopes peaks, as a fraction of the interval."""
    quadratic = 3 * (start_slope + end_slope - 2 * mean_slope)
    linear = 2 * (3 * mean_slope - 2 * start_slope - end_slope)
    return 2 * start_slope / (jnp.sqrt(linear**2 - 4 * quadratic * start_slope) - linear)


def _plan_next_beta(search: BetaSearchState, criteria: StoppingCriteria) -> BetaSearchState:
    gain = TUNING.min_gain
    index = jnp.arange(TUNING.max_solves)
    is_evaluated = index < search.solves
    position = jnp.log(search.path.beta)
    slope = search.path.slope
    is_valid = is_evaluated & jnp.isfinite(search.path.nats + slope)
    value = jnp.where(jnp.isfinite(search.path.nats), search.path.nats, -jnp.inf)
    is_flat = (jnp.abs(value) < gain / 10) & (jnp.abs(slope) < gain / 10)  # below the first phase transition
    is_negative = value < -gain
    is_best = index == search.best
    direction = jnp.where(is_flat | (slope > 0), 1, -1)
    ascent = jnp.abs(slope)

    offsets = jnp.where(is_evaluated & (index != index[:, None]), position - position[:, None], jnp.nan)
    ahead = jnp.where(offsets * direction[:, None] > 0, jnp.abs(offsets), jnp.inf)
    distances = jnp.where(jnp.isnan(offsets), jnp.inf, jnp.abs(offsets))
    width = ahead.min(axis=1)
    distance = distances.min(axis=1)
    neighbor, nearest = jnp.stack([ahead, distances]).argmin(axis=2)
    curvature = (slope - slope[nearest]) / (position[nearest] - position)
    newton_step = jnp.where(curvature > 0, ascent / curvature, jnp.inf)

    # Up to the next point. A discontinuity or a flat end fits no cubic, so such an interval is bisected.
    rise = value[neighbor] - value
    end_ascent = slope[neighbor] * direction
    is_smooth = (
        (end_ascent < 0) & ~is_flat[neighbor] & (rise < ascent * width + gain) & (rise > end_ascent * width - gain)
    )
    fraction = _find_cubic_peak(rise / width, ascent, end_ascent).clip(0.05, 0.95)
    inner_step = width * jnp.where(is_smooth & jnp.isfinite(fraction), fraction, 0.5)
    inner_step = jnp.where(
        is_smooth & (distance < TUNING.local_range) & (newton_step < 0.9 * width), newton_step, inner_step
    )
    inner_bound = jnp.where(is_smooth | (rise < 0), value + ascent * inner_step, -jnp.inf)
    inner_bound = jnp.where(is_smooth & (rise > 0), -jnp.inf, inner_bound)  # the higher end bounds it better
    # Whatever rises from the first phase transition may have fallen again by this point.
    hides_peak = is_negative & (jnp.abs(value[neighbor]) < gain) & (width > TUNING.local_range)

    # Beyond the last point, overshoot so that the step encloses the maximum.
    is_outer = jnp.isinf(width)
    outer_step = jnp.where(jnp.isinf(distance), 3 * ascent, 1.5 * newton_step)
    outer_step = jnp.where(is_flat, TUNING.max_step, outer_step.clip(max=TUNING.max_step))
    outer_step = jnp.where(is_negative, outer_step.clip(TUNING.local_range), outer_step)
    is_unexplored = is_negative | (is_flat & (is_flat.sum() < TUNING.max_flat_solves))

    step = jnp.where(is_outer, outer_step, inner_step)
    # The slope at an end is assumed to continue for two steps.
    bound = jnp.where(is_outer, value + 2 * TUNING.max_step * ascent, inner_bound)
    bound = jnp.where(jnp.where(is_outer, is_unexplored, hides_peak), jnp.maximum(bound, 2 * gain), bound)
    bound = jnp.where(is_valid, bound, -jnp.inf)

    # At the best point, continue until the slope vanishes: derivatives of the capacity rely on that.
    target = jnp.maximum(search.nats, 0) + gain  # β = 0 always offers I = 0
    is_resolved = step > 16 * jnp.finfo(step.dtype).eps * (1 + jnp.abs(position))
    is_local = jnp.where(is_outer, jnp.isinf(distance) | (distance < TUNING.local_range), is_smooth)
    needs_step = is_best & is_local & is_resolved & (value > 0) & (ascent > criteria.slope)
    priority = jnp.where(needs_step, jnp.maximum(bound, target + gain), bound)
    is_reached = jnp.any(is_best & (value > gain) & (ascent <= criteria.slope)) & jnp.logical_not(criteria.thorough)
    chosen = priority.argmax()
    next_beta = jnp.where(
        ~is_reached & (priority.max() > target), jnp.exp(position + direction * step)[chosen], jnp.nan
    )

    is_last = is_valid & ~jnp.any(offsets > 0, axis=1)
    is_level = (jnp.abs(curvature) < 10 * gain) | ((distance > TUNING.local_range) & (ascent < gain / 10))
    has_nan_slope = jnp.any(is_evaluated & jnp.isfinite(value) & ~is_valid)
    queued_beta = jnp.append(search.path.beta, jnp.nan)[search.solves]
    return search._replace(
        next_beta=jnp.where(jnp.isnan(queued_beta), next_beta, queued_beta),
        upper_bound=jnp.maximum(bound.max(), search.nats),
        converged=is_valid.any() & ~has_nan_slope & (is_reached | (bound.max() < target + 4 * gain)),
        plateau=jnp.any(is_last & is_level & (ascent < gain) & (value > jnp.maximum(search.nats - gain, gain))),
    )


def _record_evaluation(
    search: BetaSearchState, evaluation: ValueAndSlope, slope_tolerance: Any
) -> tuple[BetaSearchState, Bool[Array, ""]]:
    nats, slope = evaluation
    # Close to the maximum, values differ by less than their error, and the slopes tell more.
    error = jnp.minimum(slope_tolerance, TUNING.min_gain / 10) + 8 * jnp.finfo(search.nats.dtype).eps * jnp.abs(nats)
    lead = nats - search.nats
    is_flatter = jnp.abs(slope) < jnp.abs(search.path.slope[search.best])
    is_best = jnp.isnan(search.nats) | (lead > error) | ((lead > -error) & is_flatter)
    is_slot = jnp.arange(TUNING.max_solves) == search.solves
    path = tree_where(is_slot, Path(search.next_beta, nats, slope), search.path)
    best = jnp.where(is_best, search.solves, search.best)
    return search._replace(path=path, solves=search.solves + 1, best=best), is_best


def run_beta_search[T](
    evaluate: Callable[[Scalar, T], tuple[ValueAndSlope, T]],
    search: BetaSearchState,
    state: T,
    criteria: StoppingCriteria,
) -> tuple[BetaSearchState, T]:
    """Maximise I over β. Returns the search, and the state of its best evaluation.

    `evaluate(beta, state)` is passed the best state so far, and returns its own.
    """

    def is_running(carry: tuple[BetaSearchState, T]) -> Array:
        return jnp.isfinite(carry[0].next_beta) & (carry[0].solves < criteria.solves)

    def step(carry: tuple[BetaSearchState, T]) -> tuple[BetaSearchState, T]:
        search, best_state = carry
        evaluation, state = evaluate(search.next_beta, best_state)
        search, is_best = _record_evaluation(search, evaluation, criteria.slope)
        return _plan_next_beta(search, criteria), tree_where(is_best, state, best_state)

    return jax.lax.while_loop(is_running, step, (search, state))
