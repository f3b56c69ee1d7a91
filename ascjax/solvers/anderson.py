"""The one fixed-point loop: Anderson acceleration, guarded so that an energy never rises."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ascjax.costs.base import Scalar


@dataclasses.dataclass(frozen=True)
class AndersonTuning:
    history_length: int = 4  # each entry costs two copies of the state, and more entries save few steps
    rounding_ulps: int = 4  # a sum's rounding error, in units of the last place of its largest terms
    max_overshoot: float = 1.5  # damping times the largest eigenvalue; the iteration diverges at 2


TUNING = AndersonTuning()


class Update(NamedTuple):
    """One evaluation of the fixed-point map."""

    target: Array  # the next iterate; a short move towards it lowers the energy
    scale: Array  # factors that make the entries of an iterate comparable
    energy: Scalar
    magnitude: Scalar  # of the terms summed in the energy
    auxiliary: Scalar  # returned with the iterate that it belongs to


class FixedPoint(NamedTuple):
    value: Array
    energy: Scalar
    auxiliary: Scalar
    converged: Bool[Array, ""]
    step_count: Int[Array, ""]


class _AndersonState(NamedTuple):
    accepted: FixedPoint
    residual: Array  # at the accepted iterate
    scale: Array
    trial: Array
    moves: Array  # the latest differences of accepted iterates, along a first axis
    residual_changes: Array
    history_count: Int[Array, ""]
    damping: Scalar


def _solve_least_squares(system: Float[Array, "m columns"]) -> Float[Array, " m"]:
    """Ridge regression from [Gram matrix | products], by Gauss-Jordan elimination, which fuses where LAPACK cannot."""
    precision = jnp.finfo(system.dtype)
    diagonal = jnp.eye(len(system), len(system) + 1, dtype=bool)
    system = jnp.where(diagonal, system * (1 + 100 * precision.eps) + precision.tiny**0.5, system)

    def eliminate_column(pivot: Array | int, system: Array) -> Array:
        row = system[pivot] / system[pivot, pivot]
        return jnp.where(jnp.arange(len(system))[:, None] == pivot, row, system - jnp.outer(system[:, pivot], row))

    return jax.lax.fori_loop(0, len(system), eliminate_column, system)[:, -1]


def _advance(state: _AndersonState, update: Update, tolerance: Any) -> _AndersonState:
    previous = state.accepted
    rounding = TUNING.rounding_ulps * jnp.finfo(state.trial.dtype).eps
    is_accepted = update.energy <= previous.energy + rounding * update.magnitude
    value = jnp.where(is_accepted, state.trial, previous.value)
    residual = jnp.where(is_accepted, update.target - state.trial, state.residual)
    scale = jnp.where(is_accepted, update.scale, state.scale)
    energy = jnp.where(is_accepted, jnp.minimum(update.energy, previous.energy), previous.energy)

    def dot(first: Array, second: Array) -> Scalar:
        return jnp.sum((first * scale) * (second * scale))

    move = value - previous.value
    residual_change = residual - state.residual
    history_count = jnp.where(is_accepted & (previous.step_count > 0), state.history_count + 1, 0)
    slot = previous.step_count % TUNING.history_length
    moves = state.moves.at[slot].set(move)
    residual_changes = state.residual_changes.at[slot].set(residual_change)
    is_valid = (slot - jnp.arange(TUNING.history_length)) % TUNING.history_length < history_count

    # Repulsive couplings overshoot. Near the end the energy is too flat to show it; the residual does.
    stiffness = jnp.sqrt(dot(residual_change, residual_change) / dot(move, move))
    damping = jnp.where(
        history_count > 0,
        jnp.minimum(jnp.fmin(TUNING.max_overshoot / stiffness, 2 * state.damping), 1).clip(state.damping / 2),
        jnp.where(is_accepted | (state.history_count > 0), state.damping, state.damping / 2),
    )

    basis = (residual_changes * scale).reshape(TUNING.history_length, -1)
    system = jnp.column_stack([basis @ basis.T, basis @ (residual * scale).ravel()])
    mixture = _solve_least_squares(jnp.where(is_valid[:, None] & jnp.append(is_valid, True), system, 0))
    correction = sum(mixture[j] * (moves[j] + damping * residual_changes[j]) for j in range(TUNING.history_length))
    step = damping * residual - correction
    # Anderson's step heads for any fixed point. Next to a saddle it points uphill, so momentum replaces it.
    is_uphill = (history_count > 0) & (dot(step, residual) < 0)
    trial = value + jnp.where(is_uphill, damping * residual + move, step)

    error = jnp.sqrt(dot(residual, residual))
    converged = is_accepted & (error <= tolerance + rounding * jnp.sqrt(dot(value, value)))
    accepted = FixedPoint(
        value, energy, jnp.where(is_accepted, update.auxiliary, previous.auxiliary), converged, previous.step_count + 1
    )
    return _AndersonState(accepted, residual, scale, trial, moves, residual_changes, history_count, damping)


def find_fixed_point(
    compute_update: Callable[[Array], Update], start: Array, tolerance: Any, max_steps: Any
) -> FixedPoint:
    """Iterate until the scaled residual is under `tolerance`, or as small as rounding allows.

    A trial that raises the energy is dropped for a plain step, and a plain step that does so is halved.
    The energy is infinite if that of `start` is not finite.
    """

    def is_running(state: _AndersonState) -> Array:
        _, energy, _, converged, step_count = state.accepted
        return ~converged & (jnp.isfinite(energy) | (step_count == 0)) & (step_count < max_steps)

    zeros = jnp.zeros_like(start)
    history = jnp.zeros((TUNING.history_length, *start.shape), start.dtype)
    unsolved = FixedPoint(
        start, jnp.array(jnp.inf, start.dtype), jnp.zeros((), start.dtype), jnp.array(False), jnp.int32(0)
    )
    state = _AndersonState(unsolved, zeros, zeros, start, history, history, jnp.int32(0), jnp.ones((), start.dtype))
    end = jax.lax.while_loop(is_running, lambda state: _advance(state, compute_update(state.trial), tolerance), state)
    return end.accepted
