"""A matrix-free solver for the linear systems of implicit differentiation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ascjax.costs.base import Scalar


class _BiCGStabState(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    shadow: Array
    best_solution: Array
    best_error: Scalar
    step_count: Int[Array, ""]


def _dot(first: Array, second: Array) -> Scalar:
    return jnp.sum(first * second)


def _divide(numerator: Scalar, denominator: Scalar) -> Scalar:
    return jnp.where(denominator == 0, 0, numerator / denominator)


def solve_linear_system(
    multiply: Callable[[Array], Array], right_side: Float[Array, "*shape"], tolerance: Any, max_steps: Any
) -> tuple[Float[Array, "*shape"], Scalar]:
    """The best iterate of BiCGSTAB, and its relative residual.

    JAX's own version reports no residual, and returns NaN when an exact step ends the recurrence.
    """
    precision = jnp.finfo(right_side.dtype)
    # XLA may multiply this divisor by an earlier one, and the product must not round to zero.
    unit = jnp.abs(right_side).max() + precision.tiny**0.5
    right_side = right_side / unit
    initial_norm = jnp.sqrt(_dot(right_side, right_side))

    def step(state: _BiCGStabState) -> _BiCGStabState:
        image = multiply(state.direction)
        alignment = _dot(state.shadow, state.residual)
        alpha = _divide(alignment, _dot(state.shadow, image))
        half_residual = state.residual - alpha * image
        half_image = multiply(half_residual)
        omega = _divide(_dot(half_image, half_residual), _dot(half_image, half_image))
        solution = state.solution + alpha * state.direction + omega * half_residual
        residual = half_residual - omega * half_image
        new_alignment = _dot(state.shadow, residual)
        norm = jnp.sqrt(_dot(residual, residual))
        # The recurrence breaks down once the residual is orthogonal to its shadow, so it is restarted.
        restart = jnp.abs(new_alignment) < 1e-4 * norm * jnp.sqrt(_dot(state.shadow, state.shadow))
        momentum = jnp.where(restart, 0, _divide(new_alignment * alpha, alignment * omega))
        error = norm / initial_norm.clip(1)
        return _BiCGStabState(
            solution=solution,
            residual=residual,
            direction=residual + momentum * (state.direction - omega * image),
            shadow=jnp.where(restart, residual, state.shadow),
            best_solution=jnp.where(error < state.best_error, solution, state.best_solution),
            best_error=jnp.fmin(error, state.best_error),
            step_count=state.step_count + 1,
        )

    zeros = jnp.zeros_like(right_side)
    start = _BiCGStabState(zeros, right_side, right_side, right_side, zeros, initial_norm.clip(max=1), jnp.int32(0))
    end = jax.lax.while_loop(lambda state: (state.best_error > tolerance) & (state.step_count < max_steps), step, start)
    return end.best_solution * unit, end.best_error
