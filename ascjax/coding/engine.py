"""The one engine, in four compiled stages. Each works on all values of k that its budget selects.

`initialize_search`, `advance_search` and `refine_on_full_data` have no derivatives. `compute_information` has.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.coding.ascent import (
    CHOSEN,
    Accuracy,
    Optima,
    Solution,
    ascend_beta,
    create_initial_solution,
    solve_optima,
)
from ascjax.coding.mixture import choose_optima, compute_excess
from ascjax.coding.optimum import at_optimum
from ascjax.coding.overlap import Counting, match_labels
from ascjax.coding.pool import Pool, create_pool, get_energies, grow_pool, has_structure
from ascjax.coding.readout import create_information
from ascjax.coding.result import Information, is_zero_capacity
from ascjax.costs.base import Scalar
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import is_traced, tree_take, tree_where
from ascjax.meanfield.implicit import attach_derivatives
from ascjax.meanfield.model import DenseModel, Model
from ascjax.meanfield.posterior import Posterior
from ascjax.meanfield.search_space import SearchSpace, choose_batch_size, create_search_space, extend_state
from ascjax.meanfield.settings import TUNING, MeanField
from ascjax.meanfield.state import State, compute_posterior, compute_update, create_zero_beta_state
from ascjax.solvers.batching import call_sequentially_on_cpu, is_cpu, update_where
from ascjax.solvers.beta_search import BetaSearchState, initialize_beta_search


class Outcome(NamedTuple):
    """The ascent of one k, or of every k along a first axis."""

    search: BetaSearchState
    solution: Solution


class SearchState(NamedTuple):
    """All that the search has found. It is also the checkpoint."""

    pool: Pool
    outcome: Outcome


class Budget(NamedTuple):
    """Arrays with an entry for each k, so that another budget needs no compilation.

    Attributes:
        max_restarts: 0 leaves that k as it is.
        max_failures: consecutive moves without a gain that end the search.
        may_inherit: whether moves start from the optima of the k before.
    """

    restarts: Any
    max_restarts: Any
    max_failures: Any
    may_inherit: Any
    accuracy: Accuracy


def compile_stage[**P, R](stage: Callable[P, R]) -> Callable[P, R]:
    """Compile a stage that has no derivatives. Its arguments other than arrays are static."""

    @with_matmul_precision
    @functools.wraps(stage)
    def run_sequentially(*args: Any) -> R:
        arrays, static = eqx.partition(args, eqx.is_array)
        return call_sequentially_on_cpu(lambda arrays: stage(*eqx.combine(arrays, static)), arrays)  # type: ignore[call-arg]

    nested = eqx.filter_jit(run_sequentially)
    # On a CPU this compiles a quarter faster and runs as fast. JAX takes options only for an outermost call.
    options: Any = {"compiler_options": {"xla_backend_optimization_level": 1}}
    outermost = eqx.filter_jit(run_sequentially, **options)

    @functools.wraps(stage)
    def run_stage(*args: P.args, **kwargs: P.kwargs) -> R:
        fixed_args = jax.tree.map(_stop_gradient, args)
        # NaN marks unused entries of the state, and a cost that is not finite is reported in the result.
        with jax.debug_nans(False):
            return (nested if is_nested(fixed_args) or not is_cpu() else outermost)(*fixed_args)

    return run_stage


def is_nested(tree: Any) -> bool:
    """Whether a stage on `tree` becomes part of a caller's program. Inside `jit`, even a new constant is traced."""
    return is_traced((jax.tree.map(_stop_gradient, tree), jax.device_put(0.0)))


def _stop_gradient(leaf: Any) -> Any:
    return jax.lax.stop_gradient(leaf) if isinstance(leaf, jax.core.Tracer) else leaf


@compile_stage
def initialize_search(
    model: Model,
    xs: Any,
    row_count: int,
    cluster_counts: Any,
    width: int,
    restarts: int,
    key: PRNGKeyArray,
    beta: Scalar | None,
) -> tuple[SearchSpace, SearchState]:
    """Sample the objects or pad them to `row_count` rows, and allocate the state for clusters in `width` slots.

    Optima are sought at `beta`, or if that is None at the β that each k suggests.
    """
    space = create_search_space(model, xs, row_count, width, key)
    search = jax.vmap(initialize_beta_search)(jnp.full((len(cluster_counts), 1), jnp.nan, float))
    outcome = Outcome(search, create_initial_solution(space.model, (len(cluster_counts),), width))
    return space, SearchState(create_pool(space.model, cluster_counts, width, restarts, beta), outcome)


def choose_anchors(model: Model, pool: Pool, index: Any, beta: Scalar) -> Optima:
    """The optima that dominate the mixture at `beta`, for the k at `index`.

    Energies are extrapolated from the pool's β with q held fixed, which is exact to first order.
    """
    changes = (beta - pool.beta[index]) * pool.states.cost[index] / model.object_count
    energies = get_energies(pool, pool.size, model.object_count)[index] + jnp.nan_to_num(changes)
    excess, references = compute_excess(model, tree_take(pool.states, index), energies)
    instances = jnp.arange(len(energies))
    chosen, _ = choose_optima(pool.scores[index], excess)
    has_excess = excess[instances, chosen] > TUNING.same_optimum
    slots = jnp.column_stack([chosen, jnp.where(has_excess, references[instances, chosen], chosen)])
    return Optima(tree_take(pool.states, (index, instances[:, None], slots)), slots)


def create_starts(beta: Scalar) -> Float[Array, " starts"]:
    return beta * TUNING.start_ratio ** jnp.array([0, 1, -1])


def _solve_or_ascend(
    model: Model, sample: Any, get_anchors: Any, k: Any, starts: Array, accuracy: Accuracy, counting: Counting | None
) -> Outcome:
    if counting is not None:
        return Outcome(*ascend_beta(model, sample, get_anchors, k, starts, accuracy, counting))
    anchors = get_anchors(starts[0])
    solution = create_initial_solution(model, (), anchors.states.active.shape[-1])
    optima = solve_optima(model, anchors, k, starts[0], accuracy)
    return Outcome(initialize_beta_search(starts[:1]), solution._replace(optima=optima))


_grow_pool = compile_stage(grow_pool)


def search_optima(space: SearchSpace, pool: Pool, budget: Budget) -> Pool:
    return _grow_pool(space, pool, budget.restarts, budget.max_restarts, budget.max_failures, budget.may_inherit)


def advance_search(space: SearchSpace, state: SearchState, budget: Budget, counting: Counting | None) -> SearchState:
    """Add local optima, choose among them, and maximise over β. With `counting` None, β stays fixed.

    The first half is a program of its own, which serves every `counting` and a fixed β alike.
    """
    pool = search_optima(space, state.pool, budget)
    return SearchState(pool, _ascend_candidates(space, pool, state.outcome, budget, counting))


@compile_stage
def _ascend_candidates(
    space: SearchSpace, pool: Pool, outcome: Outcome, budget: Budget, counting: Counting | None
) -> Outcome:
    def ascend_candidate(previous: Outcome, index: Array) -> Outcome:
        accuracy = tree_take(budget.accuracy, index)
        starts = pool.beta[index, None] if counting is None else create_starts(pool.beta[index])
        starts = jnp.where(accuracy.criteria.thorough | (jnp.arange(len(starts)) == 0), starts, jnp.nan)
        anchors = functools.partial(choose_anchors, space.model, pool, index)
        return _solve_or_ascend(
            space.model, space.model, anchors, pool.cluster_counts[index], starts, accuracy, counting
        )

    batch_size = choose_batch_size(space.model, 2 * pool.states.active.shape[-1])
    return update_where(ascend_candidate, budget.max_restarts > 0, outcome, batch_size)


@compile_stage
def refine_on_full_data(
    model: Model,
    space: SearchSpace | None,
    optima: Optima,
    cluster_counts: Any,
    indices: Any,
    width: int,
    accuracy: Accuracy,
    counting: Counting | None,
    beta: Scalar | None,
) -> Outcome:
    """Continue on all objects from the `optima` of the values of k at `indices`, in their first `width` slots.

    They belong to the sample in `space`, or to `model` if that is None. With `counting` None, `beta` stays fixed.
    """

    def refine_candidate(index: Array) -> Outcome:
        k = cluster_counts[index]
        states, slots = tree_take(optima, index).narrow(width)
        if space is not None and isinstance(model, DenseModel):

            def extend_instance(arguments: tuple[Array, State]) -> State:
                return jax.lax.map(lambda state: extend_state(space, model, state, arguments[0], k), arguments[1])

            states = jax.lax.map(extend_instance, (jnp.arange(model.instance_count), states))
        sample = model if space is None or isinstance(model, DenseModel) else space.model
        starts = states.beta[:1, CHOSEN] if beta is None else beta[None]
        return _solve_or_ascend(model, sample, lambda _: Optima(states, slots), k, starts, accuracy, counting)

    return jax.lax.map(refine_candidate, indices)


def read_states(
    model: Model, states: State, k: Any, beta: Scalar, solver: MeanField
) -> tuple[State, Float[Array, " instances"]]:
    """Each instance's fixed point and its log Z, as differentiable functions of `model` and `beta`."""

    def read_instance(arguments: tuple[Array, State]) -> tuple[State, Scalar]:
        own = model.select_instance(arguments[0]).select_cluster_count(k)
        state = attach_derivatives(own, arguments[1], beta, solver)
        return state, model.object_count * jnp.log(jnp.asarray(k, float)) - compute_update(own, state).energy

    return jax.lax.map(read_instance, (jnp.arange(model.instance_count), states))


def read_posteriors(model: Model, states: State) -> list[Posterior]:
    log_q = model.map_blocks(lambda block: (None, compute_posterior(block, states).log_q))[1]
    return [Posterior(*pair) for pair in zip(log_q, states.active, strict=True)]


@with_matmul_precision
def read_information(
    model: Model, optima: Optima, k: Any, beta: Scalar, counting: Counting, solver: MeanField
) -> Information:
    states, log_zs = read_states(model, optima.chosen, k, beta, solver)
    converged = [states.converged]
    excess = None
    if optima.slots is not None:
        lowest = optima.lowest
        lowest_log_zs = jax.lax.cond(
            optima.has_excess.any(), lambda: read_states(model, lowest, k, beta, solver)[1], lambda: log_zs
        )
        excess = jnp.where(optima.has_excess & (lowest_log_zs > log_zs), lowest_log_zs - log_zs, 0)
        log_zs = log_zs + excess
        excess = excess / model.object_count
        converged.append(lowest.converged)
    posteriors = read_posteriors(model, states)
    weights = jnp.ones(model.row_count)
    matchings = match_labels(posteriors, weights) if model.exchangeable else None
    return create_information(posteriors, matchings, log_zs, converged, beta, weights, counting, excess)


@eqx.filter_jit
@with_matmul_precision
def compute_information(
    model: Model,
    outcome: Outcome,
    cluster_counts: Any,
    width: int,
    margins: Array | None,
    beta: Scalar | None,
    counting: Counting,
    solver: MeanField,
    is_range: bool,
) -> Information:
    """The result at `beta`, or at the end of the ascent if that is None. It is differentiable in `model` and `beta`.

    If `is_range`, each field has a first axis over `cluster_counts`.
    """

    def read_candidate(arguments: tuple[BetaSearchState, Optima, Any]) -> Information:
        search, optima, k = arguments
        if beta is not None:
            return read_information(model, optima, k, beta, counting, solver)
        is_zero = is_zero_capacity(search.nats)
        states = tree_where(is_zero, create_zero_beta_state(model, optima.states, k), optima.states)
        optima = Optima(states, None if optima.slots is None else optima.slots * ~is_zero)
        read = functools.partial(read_information, model, optima, k, counting=counting, solver=solver)
        return at_optimum(read, states.beta[0, CHOSEN], search)

    arguments = (
        *tree_take((outcome.search, outcome.solution.optima.narrow(width)), slice(len(cluster_counts))),
        cluster_counts,
    )
    if len(cluster_counts) == 1:  # without a loop, reverse mode stores less
        results = tree_take(read_candidate(tree_take(arguments, 0)), None)
    else:
        results = jax.lax.map(read_candidate, arguments)
    if margins is not None:
        results = eqx.tree_at(
            lambda result: result.has_structure,
            results,
            has_structure(margins[: len(cluster_counts)]),
            is_leaf=lambda leaf: leaf is None,
        )
    return results if is_range else tree_take(results, 0)
