"""Derivatives of a fixed point, by the implicit function theorem."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array

from ascjax.costs.base import Scalar, mass_floor
from ascjax.data.precision import with_matmul_precision
from ascjax.meanfield.model import Model
from ascjax.meanfield.settings import MeanField
from ascjax.meanfield.state import State, compute_update, get_parameter_scale
from ascjax.solvers.deferred import deferred
from ascjax.solvers.linear import solve_linear_system


def _get_preconditioner(model: Model, state: State) -> Array:
    """Factors under which the Jacobian of a sweep is close to symmetric."""
    shares = jnp.exp(state.log_shares) * state.active + mass_floor(state.beta.dtype)
    return jnp.sqrt(shares)[:, None] * get_parameter_scale(model, jnp.where(state.beta > 0, state.beta, 1))


@eqx.filter_custom_jvp
def _get_root(model: Model, beta: Scalar, state: State, solver: MeanField) -> Array:
    return state.parameters


@_get_root.def_jvp
@with_matmul_precision
def _differentiate_root(primals: Any, tangents: Any) -> tuple[Array, Array]:
    model, beta, state, solver = primals
    root = deferred(_get_root, *primals, like=state.parameters)
    scale = _get_preconditioner(jax.lax.stop_gradient(model), state)

    def compute_target(scaled: Array, model: Model, beta: Scalar) -> Array:
        return scale * compute_update(model, state._replace(parameters=scaled / scale, beta=beta)).target

    def solve(multiply: Callable[[Array], Array], right_side: Array) -> Array:
        max_steps = jnp.where(state.converged, solver.max_steps, 0)
        solution, error = solve_linear_system(multiply, right_side, solver.precision, max_steps)
        # The residual of the recurrence can stall a little above the tolerance.
        return jnp.where(state.converged & (error <= 100 * solver.precision), solution, jnp.nan)

    _, push = eqx.filter_jvp(lambda *inputs: compute_target(root * scale, *inputs), (model, beta), tuple(tangents[:2]))
    _, multiply = jax.linearize(lambda scaled: scaled - compute_target(scaled, model, beta), root * scale)
    return root, jax.lax.custom_linear_solve(multiply, push, solve, transpose_solve=solve) / scale


def attach_derivatives(model: Model, state: State, beta: Scalar, solver: MeanField) -> State:
    """`state`, a fixed point of `model` at `beta`, as a differentiable function of both, to any order.

    Derivatives solve (1 - J) v = b with products by J alone. They are NaN unless both the fixed point and
    that solve converged.
    """
    state = jax.lax.stop_gradient(state)
    return state._replace(parameters=_get_root(model, beta, state, solver), beta=beta)


def compute_beta_response(model: Model, state: State, tolerance: Any, max_steps: Any) -> Array:
    """The derivative of the parameters in log β, along the branch of fixed points. It is 0 if `max_steps` is."""
    scale = _get_preconditioner(model, state)

    def compute_target(scaled: Array, beta: Scalar) -> Array:
        return scale * compute_update(model, state._replace(parameters=scaled / scale, beta=beta)).target

    def solve() -> Array:
        _, linearized = jax.linearize(compute_target, state.parameters * scale, state.beta)
        push = linearized(jnp.zeros_like(scale), state.beta)
        zero = jnp.zeros_like(state.beta)
        return (
            solve_linear_system(lambda scaled: scaled - linearized(scaled, zero), push, tolerance, max_steps)[0] / scale
        )

    return jax.lax.cond(max_steps > 0, solve, lambda: jnp.zeros_like(scale))
