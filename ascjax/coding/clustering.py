"""The engine's stages in order, for the core functions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.coding.ascent import Accuracy, Optima
from ascjax.coding.engine import (
    Budget,
    Outcome,
    SearchState,
    advance_search,
    compile_stage,
    compute_information,
    initialize_search,
    is_nested,
    refine_on_full_data,
)
from ascjax.coding.overlap import Counting
from ascjax.coding.result import Information
from ascjax.costs.base import Cost, Scalar
from ascjax.meanfield.binding import Problem, bind_cost
from ascjax.meanfield.blocked_model import BlockedModel
from ascjax.meanfield.coreset import sample_stratified
from ascjax.meanfield.initialization import round_up_row_count
from ascjax.meanfield.model import DenseModel
from ascjax.meanfield.natural_beta import estimate_natural_beta
from ascjax.meanfield.search_space import SearchSpace
from ascjax.meanfield.settings import TUNING, MeanField, Sizes
from ascjax.meanfield.state import State, fit_statistics
from ascjax.solvers.beta_search import StoppingCriteria


class Start(NamedTuple):
    """Assignments that replace the search."""

    q: Float[Array, "ks instances n k"]
    beta: Float[Array, " ks"]  # 0 where the assignments are to suggest one


class Request(NamedTuple):
    """I_β of a cost at `beta`, or its maximum if that is None, for each of `cluster_counts`."""

    cost: Cost
    xs: Sequence[Any]
    cluster_counts: tuple[int, ...]
    beta: Scalar | None
    key: PRNGKeyArray
    sizes: Sizes
    counting: Counting
    start: Start | None = None


def get_statistical_tolerance(object_count: int) -> float:
    """A residual, or a slope in log β, that is small beside the sampling error of one parameter."""
    return TUNING.statistical_tolerance / object_count**0.5


def create_accuracy(
    tolerance: Any, max_steps: Any, criteria: StoppingCriteria, shape: tuple[int, ...] = ()
) -> Accuracy:
    """As arrays of `shape`, so that no value is compiled in."""
    dtype = jnp.result_type(float)
    return Accuracy(
        np.full(shape, tolerance, dtype),
        np.full(shape, max_steps, np.int32),
        StoppingCriteria(
            np.full(shape, criteria.slope, dtype),
            np.full(shape, criteria.thorough, bool),
            np.full(shape, criteria.solves, np.int32),
        ),
    )


def create_full_budget(solver: MeanField, tolerance: float, slope_tolerance: float, candidate_count: int) -> Budget:
    return Budget(
        restarts=np.array(solver.restarts, np.int32),
        max_restarts=np.full(candidate_count, max(solver.restarts, TUNING.max_restarts), np.int32),
        max_failures=np.full(candidate_count, solver.patience, np.int32),
        may_inherit=np.zeros(candidate_count, bool),
        accuracy=create_accuracy(tolerance, solver.max_steps, StoppingCriteria(slope_tolerance), (candidate_count,)),
    )


@compile_stage
def _fit_start(model: Any, start: Start, cluster_counts: Any) -> tuple[SearchSpace | None, Optima]:
    """Rows of zeros in `start.q` are objects not seen before. Columns of zeros stay empty if sizes are learned."""
    sample = model
    if isinstance(model, BlockedModel):
        indices = sample_stratified(model.row_count, TUNING.min_sample_size)
        sample = model.gather_rows(indices, jnp.full(len(indices), model.row_count / len(indices)))

    def fit_instance(instance: Array, q: Array, k: Array) -> State:
        own = model.select_instance(instance).select_cluster_count(k)
        statistics = own.accumulate(q.T)
        state = fit_statistics(own, statistics, q.sum(axis=0), k)
        return state._replace(beta=estimate_natural_beta(sample.select_instance(instance), state).beta)

    def fit_candidate(arguments: tuple[Start, Array]) -> Optima:
        (q, beta), k = arguments
        states = jax.lax.map(lambda each: fit_instance(each[0], each[1], k), (jnp.arange(len(q)), q))
        states = states._replace(beta=jnp.full(len(q), jnp.where(beta > 0, beta, jnp.exp(jnp.log(states.beta).mean()))))
        return Optima(
            jax.tree.map(lambda leaf: jnp.stack([leaf, leaf], axis=1), states), jnp.zeros((len(q), 2), jnp.int32)
        )

    space = None if isinstance(model, DenseModel) else SearchSpace(sample, None, jnp.zeros((0, 0)), None)
    return space, jax.lax.map(fit_candidate, (start, cluster_counts))


def round_up_width(k: int) -> int:
    return -(-k // 8) * 8


def start_search(
    problem: Problem, cluster_counts: Sequence[int], width: int, solver: MeanField, key: Any, beta: Scalar | None
) -> tuple[SearchSpace, SearchState, np.ndarray]:
    """`initialize_search`, and the values of k that its state holds.

    For an additive cost, the rows, the width and the list of k are padded, so that similar jobs share one compiled
    search. Inside a caller's program nothing can be shared.
    """
    row_count = problem.sample_size or problem.model.row_count
    padded_counts = np.array(cluster_counts, np.int32)
    if problem.xs is None and not is_nested((problem.model, key, beta)):
        row_count = round_up_row_count(row_count)
        width = round_up_width(width)
        length = round_up_width(max(len(padded_counts), min(width, 16)))
        padded_counts = np.pad(padded_counts, (0, length - len(padded_counts)), constant_values=1)
    else:
        width = max(cluster_counts)
    space, state = initialize_search(
        problem.model, problem.xs, row_count, padded_counts, width, solver.restarts, key, beta
    )
    return space, state, padded_counts


def find_optima(problem: Problem, request: Request, solver: MeanField) -> tuple[Outcome, Array | None]:
    """Each k's fixed points on all objects, and the margin of the best restart if there was a search."""
    model = problem.model
    cluster_counts = np.array(request.cluster_counts, np.int32)
    width = max(request.cluster_counts)
    counting = request.counting if request.beta is None else None
    margins = None
    if request.start is not None:
        space, optima = _fit_start(model, request.start, cluster_counts)
    else:
        space, state, cluster_counts = start_search(
            problem, request.cluster_counts, width, solver, request.key, request.beta
        )
        tolerance = solver.precision
        if problem.sample_size:
            tolerance = max(tolerance, get_statistical_tolerance(problem.sample_size))
        budget = create_full_budget(solver, tolerance, tolerance, len(cluster_counts))
        budget.max_restarts[len(request.cluster_counts) :] = 0
        state = advance_search(space, state, budget, counting)
        margins = state.pool.margins
        if problem.sample_size is None:
            return state.outcome, margins
        optima = state.outcome.solution.optima
    # A sample supplies part of the slope, so it is no more precise than the sampling error.
    slope_tolerance = solver.precision if isinstance(model, DenseModel) else model.row_count**-0.5
    accuracy = create_accuracy(
        solver.precision, solver.max_steps, StoppingCriteria(slope_tolerance, thorough=space is None)
    )
    indices = np.arange(len(request.cluster_counts))
    return refine_on_full_data(
        model, space, optima, cluster_counts, indices, width, accuracy, counting, request.beta
    ), margins


def solve_by_mean_field(request: Request, solver: MeanField, *, is_range: bool = False) -> Information:
    problem = bind_cost(request.cost, request.xs, request.cluster_counts, request.sizes)
    outcome, margins = find_optima(problem, request, solver)
    if request.start is not None:
        optima = outcome.solution.optima._replace(slots=None)
        outcome = outcome._replace(solution=outcome.solution._replace(optima=optima))
    cluster_counts = np.array(request.cluster_counts, np.int32)
    with jax.debug_nans(False):  # a result holds NaN for what is undefined
        return compute_information(
            problem.model,
            outcome,
            cluster_counts,
            max(request.cluster_counts),
            margins,
            request.beta,
            request.counting,
            solver,
            is_range,
        )
