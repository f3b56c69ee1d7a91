"""The mean-field state of one instance, and its descent to a fixed point."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ascjax.costs.base import Scalar, mass_floor
from ascjax.meanfield.model import DenseModel, Model
from ascjax.meanfield.posterior import LOG_ZERO, Memberships, Posterior, compute_softmax
from ascjax.meanfield.settings import TUNING
from ascjax.solvers.anderson import Update, find_fixed_point


class State(NamedTuple):
    """q ∝ π exp(-βh) over the slots that are `active`.

    Attributes:
        parameters: for each slot, its coefficients W and last the log of its share of the objects.
        energy: β times the free energy. It is infinite until the state is solved, or if the cost is not finite.
        cost: R(q), which is also the derivative of `energy` in β.
    """

    parameters: Float[Array, "*batch k columns"]
    active: Bool[Array, "*batch k"]
    beta: Float[Array, "*batch"]
    energy: Float[Array, "*batch"]
    cost: Float[Array, "*batch"]
    converged: Bool[Array, "*batch"]
    sweeps: Int[Array, "*batch"]

    @property
    def coefficients(self) -> Array:
        return self.parameters[..., :-1]

    @property
    def log_shares(self) -> Array:
        return self.parameters[..., -1]


def create_initial_state(batch_shape: tuple[int, ...], width: int, model: Model) -> State:
    dtype = model.object_count.dtype
    return State(
        parameters=jnp.zeros((*batch_shape, width, model.statistic_count + 1), dtype),
        active=jnp.zeros((*batch_shape, width), bool),
        beta=jnp.zeros(batch_shape, dtype),
        energy=jnp.full(batch_shape, jnp.inf, dtype),
        cost=jnp.zeros(batch_shape, dtype),
        converged=jnp.zeros(batch_shape, bool),
        sweeps=jnp.zeros(batch_shape, jnp.int32),
    )


def _join_parameters(model: Model, coefficients: Array, mass: Array, active: Array) -> Array:
    log_shares = jnp.log(mass / model.object_count + mass_floor(mass.dtype))
    return jnp.where(active[:, None], jnp.column_stack([coefficients, log_shares]), 0)


def fit_statistics(model: Model, statistics: Float[Array, "k p"], mass: Float[Array, " k"], k: Any) -> State:
    """The unsolved state with these sums. With learned sizes an empty cluster is masked; else all k stay."""
    active = (jnp.arange(len(mass)) < k) & (~(mass < TUNING.empty_mass) | (not model.learn_sizes))
    parameters = _join_parameters(model, model.differentiate(statistics)[1], mass, active)
    return create_initial_state((), len(mass), model)._replace(parameters=parameters, active=active)


def fit_memberships(model: DenseModel, q: Memberships, k: Any) -> State:
    weighted_q = q * model.weights
    return fit_statistics(model, model.accumulate(weighted_q), weighted_q.sum(axis=1), k)


def compute_log_prior(model: Model, state: State) -> Float[Array, "*batch k"]:
    logits = jnp.where(state.active, state.log_shares * model.learn_sizes, LOG_ZERO)
    return logits - compute_softmax(logits, -1)[1][..., None]


def compute_logits(model: DenseModel, state: State) -> Float[Array, "*batch k n"]:
    scaled_coefficients = state.beta[..., None, None] * state.coefficients
    return compute_log_prior(model, state)[..., None] - model.project(scaled_coefficients)


def compute_posterior(model: DenseModel, state: State) -> Posterior:
    logits = compute_logits(model, state)
    log_q = logits - compute_softmax(logits, -2)[1][..., None, :]
    return Posterior(jnp.where(state.active[..., None], log_q, LOG_ZERO), state.active)


def get_parameter_scale(model: Model, beta: Scalar) -> Float[Array, " columns"]:
    """The typical change of a logit for a unit change of each parameter."""
    return jnp.append(beta * model.get_coefficient_scale(), 1)


def compute_update(model: Model, state: State) -> Update:
    """One sweep over all objects. The energy is βR(q) + Σ q log(q/π) of the q that `state` gives."""

    def sum_block(block: DenseModel) -> tuple[tuple[Array, Array, Array], None]:
        q, log_normaliser = compute_softmax(compute_logits(block, state))
        weighted_q = q * block.weights
        return (block.accumulate(weighted_q), weighted_q.sum(axis=1), jnp.sum(log_normaliser * block.weights)), None

    (statistics, mass, log_normaliser), _ = model.map_blocks(sum_block)
    value, coefficients = model.differentiate(statistics)
    target = _join_parameters(model, coefficients, mass, state.active)
    expected_potentials = state.coefficients * statistics
    energy = state.beta * (value - expected_potentials.sum()) - log_normaliser
    if model.learn_sizes:
        energy += jnp.sum(jnp.where(state.active, mass * (compute_log_prior(model, state) - target[:, -1]), 0))
    magnitude = state.beta * (jnp.abs(value) + jnp.abs(expected_potentials).sum()) + jnp.abs(log_normaliser)
    scale = jnp.sqrt(mass / model.object_count)[:, None] * get_parameter_scale(model, state.beta)
    return Update(target, scale, energy, magnitude + model.object_count, value)


def solve_fixed_point(model: Model, state: State, beta: Scalar, tolerance: Any, max_steps: Any) -> State:
    """Descend from `state` to a fixed point at `beta`."""
    state = state._replace(beta=beta)
    end = find_fixed_point(
        lambda parameters: compute_update(model, state._replace(parameters=parameters)),
        state.parameters,
        tolerance,
        max_steps,
    )
    return State(end.value, state.active, beta, end.energy, end.auxiliary, end.converged, state.sweeps + end.step_count)


def consolidate_clusters(model: Model, state: State) -> State:
    """Mask empty clusters and merge coinciding ones.

    With learned sizes, surplus clusters end as copies that divide their members arbitrarily. They would
    cost capacity, slow the descent and make its linearisation singular.
    """
    slots = jnp.arange(len(state.active))
    shares = jnp.exp(state.log_shares) * state.active
    is_used = state.active & ~(shares * model.object_count < TUNING.empty_mass)
    points = state.coefficients * get_parameter_scale(model, state.beta)[:-1]
    squared_distances = jax.lax.map(lambda point: jnp.sum((points - point) ** 2, axis=1), points)
    coincides = (squared_distances < TUNING.rough_tolerance**2) & is_used & model.exchangeable
    representative = jnp.where(coincides, slots, slots[:, None]).min(axis=1)
    active = is_used & (representative == slots)
    merged_shares = jnp.sum((representative == slots[:, None]) * shares, axis=1)
    parameters = _join_parameters(model, state.coefficients, merged_shares * model.object_count, active)
    is_changed = jnp.any(active != state.active)
    return state._replace(
        parameters=jnp.where(is_changed, parameters, state.parameters),
        active=active,
        converged=state.converged & ~is_changed,
    )


def solve_and_consolidate(model: Model, state: State, beta: Scalar, tolerance: Any, max_steps: Any) -> State:
    """`solve_fixed_point`, with `consolidate_clusters` at doubling intervals and at the end."""
    if not model.learn_sizes:
        return solve_fixed_point(model, state, beta, tolerance, max_steps)

    def is_running(current: State) -> Array:
        step_count = current.sweeps - state.sweeps
        return (step_count == 0) | (~current.converged & jnp.isfinite(current.energy) & (step_count < max_steps))

    def run_interval(current: State) -> State:
        step_count = current.sweeps - state.sweeps
        interval = jnp.minimum(jnp.maximum(step_count, TUNING.consolidation_steps), max_steps - step_count)
        return consolidate_clusters(model, solve_fixed_point(model, current, beta, tolerance, interval))

    return jax.lax.while_loop(is_running, run_interval, state)


def create_zero_beta_state(model: Model, state: State, k: Any) -> State:
    """The fixed point at β = 0, where the coefficients have no effect: one cluster, or k equal ones."""
    active = jnp.arange(state.active.shape[-1]) < (1 if model.learn_sizes and model.exchangeable else k)
    log_shares = jnp.where(active, -jnp.log(active.sum().astype(state.beta.dtype)), 0)
    return state._replace(
        parameters=jnp.zeros_like(state.parameters).at[..., -1].set(log_shares),
        active=jnp.broadcast_to(active, state.active.shape),
        beta=jnp.zeros_like(state.beta),
        converged=jnp.ones_like(state.converged),
    )
