"""One range of k for one cost: a rough solve of every k, then the full budget for those that could win."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ascjax.coding.clustering import (
    create_accuracy,
    create_full_budget,
    get_statistical_tolerance,
    round_up_width,
    start_search,
)
from ascjax.coding.engine import Budget, Outcome, advance_search, compile_stage, refine_on_full_data
from ascjax.coding.pool import count_compared_pairs, has_structure
from ascjax.coding.posteriors import combine_log_posteriors
from ascjax.coding.readout import fill_pair_matrix
from ascjax.coding.result import BITS_PER_NAT
from ascjax.data.objects import count_objects
from ascjax.data.pytrees import tree_take
from ascjax.data.sharding import fetch
from ascjax.meanfield.binding import Placement, bind_cost
from ascjax.meanfield.blocked_model import BlockedModel
from ascjax.meanfield.model import DenseModel, Model
from ascjax.meanfield.settings import TUNING as SEARCH_TUNING
from ascjax.meanfield.state import compute_posterior
from ascjax.selection.candidate import (
    MAX_POSTERIOR_ROWS,
    OUTRANKED,
    SUBSAMPLE,
    Candidate,
    PosteriorSample,
    Solution,
    choose_posterior_rows,
    create_failure,
    get_status,
    sort_clusters,
)
from ascjax.selection.checkpoint import Checkpoint, compute_fingerprint
from ascjax.selection.pruning import Scores, find_best_index, find_contenders, read_scores
from ascjax.selection.settings import TUNING, Settings
from ascjax.solvers.beta_search import Path, StoppingCriteria


@compile_stage
def _compute_probabilities(model: Model, solutions: Any, index: Any, rows: Any) -> tuple[Array, ...]:
    """(k, n) probabilities of the instances combined, each object's most probable cluster, and a sample's posteriors.

    The sample is `rows` and, so that it misses no rare cluster, the most probable member of each. It is returned as
    its rows, their (instances, k, m) log q, and the mask of the clusters that any instance uses.
    """
    solution = tree_take(solutions, index)
    states = solution.optima.chosen
    order = jnp.concatenate([jnp.arange(states.active.shape[1])[None], solution.matchings[: model.instance_count - 1]])
    states = states._replace(
        parameters=jnp.take_along_axis(states.parameters, order[..., None], axis=1),
        active=jnp.take_along_axis(states.active, order, axis=1),
    )
    shares = jnp.mean(jnp.exp(states.log_shares) * states.active, axis=0)

    def combine_block(block: DenseModel) -> tuple[None, tuple[Array, Array]]:
        probabilities = combine_log_posteriors(compute_posterior(block, states).log_q, shares, solution.is_shared)
        return None, (probabilities, probabilities.argmax(axis=0))

    probabilities, labels = model.map_blocks(combine_block)[1]
    rows = jnp.concatenate([rows, probabilities.argmax(axis=1)])
    if isinstance(model, BlockedModel):
        log_q = compute_posterior(model.gather_rows(rows, jnp.ones(len(rows))), states).log_q
    else:
        assert isinstance(model, DenseModel)
        log_q = compute_posterior(model, states).log_q[..., rows]
    return probabilities, labels, rows, log_q, states.active.any(axis=0)


class RangeSearch:
    """The engine's stages for some values of k, with control on the host between them."""

    def __init__(
        self,
        single_cluster: Candidate,
        data: Sequence[Any],
        cluster_counts: Sequence[int],
        width: int,
        settings: Settings,
        required: Sequence[int] | None,
    ):
        cost = single_cluster.cost
        self.single_cluster = single_cluster
        self.settings = settings
        self.required = required
        self.object_count = count_objects(data[0])
        self.indices = list(range(len(cluster_counts)))
        self.problem = bind_cost(cost, data, cluster_counts, settings.sizes, Placement(settings.mesh))
        key = np.array([0, settings.seed], np.uint32)
        self.space, self.state, self.cluster_counts = start_search(
            self.problem, cluster_counts, width, settings.solver, key, None
        )
        self.width = self.state.pool.states.active.shape[-1]
        self.checkpoint = Checkpoint(
            settings.checkpoint,
            lambda: compute_fingerprint(cost, data, cluster_counts, self.width, required, settings[:4]),
        )
        self.weights = np.asarray(fetch(self.space.model.weights))
        self.finished: set[int] = set()

    def _get_tolerances(self, object_count: int) -> tuple[float, float]:
        """On a fixed point's residual, and on the slope. A slope s is about s² nats below the maximum."""
        tolerance = get_statistical_tolerance(object_count)
        return self.settings.solver.tolerance or tolerance, min(tolerance**0.5, SEARCH_TUNING.rough_tolerance)

    def _advance(
        self, screened: Sequence[int] = (), probed: Sequence[int] = (), finished: Sequence[int] = ()
    ) -> Scores:
        """`screened` get the first restarts and a rough ascent; `probed` also the moves; `finished` the full budget."""
        solver = self.settings.solver
        tolerances = self._get_tolerances(self.problem.sample_size or self.object_count)
        full = create_full_budget(solver, *tolerances, len(self.cluster_counts))
        is_screened, is_probed, is_finished = (
            np.isin(np.arange(len(self.cluster_counts)), indices) for indices in (screened, probed, finished)
        )
        rough = create_accuracy(
            SEARCH_TUNING.rough_tolerance,
            min(SEARCH_TUNING.rough_steps, solver.max_steps),
            StoppingCriteria(tolerances[1], False, np.where(is_probed, TUNING.probing_solves, 1)),
            is_probed.shape,
        )
        budget = Budget(
            restarts=full.restarts,
            max_restarts=np.where(is_finished, full.max_restarts, full.restarts * (is_screened | is_probed)),
            may_inherit=is_probed,
            max_failures=full.max_failures * (is_probed | is_finished),
            accuracy=jax.tree.map(functools.partial(np.where, is_finished), full.accuracy, rough),
        )
        advance = functools.partial(advance_search, self.space, self.state, budget, self.settings.counting)
        self.state = self.checkpoint.run_step(advance, self.state)
        self.finished |= set(finished)
        self.host_outcome = self._fetch_outcome(self.state.outcome)
        self.is_stable = np.asarray(fetch(self.state.pool.is_stable))
        return read_scores(self.host_outcome, self.weights, self.object_count)

    @staticmethod
    def _fetch_outcome(outcome: Outcome) -> Outcome:
        """Without the parameters, which for a graph are as large as the data."""
        optima = outcome.solution.optima
        optima = optima._replace(states=optima.states._replace(parameters=optima.states.beta))
        return fetch(outcome._replace(solution=outcome.solution._replace(optima=optima)))

    def _is_ambiguous(self, index: Any) -> bool:
        """Whether the restarts disagree, and the instances prefer different optima or the range ends here.

        If that holds for the best k, no rough figure says much about its k.
        """
        has_excess = self.host_outcome.solution.optima.has_excess[index].any()
        return bool(not self.is_stable[index] and (has_excess or index == self.indices[-1]))

    def _search_contenders(self, scores: Scores, expected: int | None) -> Scores:
        probed: set[int] = set()
        has_many_optima = False
        for round_index in range(TUNING.max_rounds + 1):
            best_index = find_best_index(scores, self.indices)
            has_many_optima = has_many_optima or (best_index in self.finished and self._is_ambiguous(best_index))
            contenders = self.indices if has_many_optima else find_contenders(scores, self.indices, best_index)
            # A start hardly ever holds a rare cluster, so the next k tries to insert one.
            next_larger = set()
            if best_index is not None and (best_index in self.finished or self.is_stable[best_index]):
                next_larger = set(self.indices[best_index + 1 : best_index + 2]) - probed - self.finished
            pending = {*contenders, *(index for index in self.indices if self.cluster_counts[index] == expected)}
            pending -= self.finished
            if not pending and not next_larger:
                break
            if round_index == TUNING.max_rounds:
                pending = set(self.indices) - self.finished
            scores = self._advance(probed=list(next_larger - pending), finished=list(pending))
            probed |= next_larger
        return scores

    def _refine(self, index: int) -> Candidate:
        solver = self.settings.solver
        tolerance, slope_tolerance = self._get_tolerances(self.object_count)
        refine = functools.partial(
            refine_on_full_data,
            self.problem.model,
            self.space,
            self.state.outcome.solution.optima,
            self.cluster_counts,
            np.array([index]),
            self.width if self.problem.xs else round_up_width(int(self.cluster_counts[index])),
            create_accuracy(tolerance, solver.max_steps, StoppingCriteria(slope_tolerance, thorough=False)),
            self.settings.counting,
            None,
        )
        outcome = self.checkpoint.run_step(refine, self.state.outcome)
        host_outcome = self._fetch_outcome(outcome)
        scores = read_scores(host_outcome, np.ones(self.object_count, np.float32), self.object_count)
        return self._create_candidate(index, outcome, host_outcome, scores, 0, None)

    def _choose_refined(self, scores: Scores) -> list[int]:
        """The best k on the sample, and the nearest smaller k that might be as good."""
        finished = sorted(self.finished)
        best_index = find_best_index(scores, finished)
        highest = max(finished, key=lambda index: np.nan_to_num(scores.nats[index]))
        if best_index is None:
            return [highest] if scores.nats[highest] > 0 else []
        smaller = [index for index in find_contenders(scores, finished, best_index) if index < best_index]
        larger = [highest] if scores.nats[highest] > scores.nats[best_index] + TUNING.negligible else []
        return [best_index, *larger, *smaller[::-1]][: TUNING.max_rounds]

    def _read_probabilities(self, outcome: Outcome, position: int) -> tuple[np.ndarray, np.ndarray, PosteriorSample]:
        model = self.problem.model
        # The length depends on the padded row count alone, so that similar tables share the compilation.
        rows = np.resize(choose_posterior_rows(self.object_count), min(model.row_count, MAX_POSTERIOR_ROWS))
        arrays: Any = fetch(_compute_probabilities(model, outcome.solution, np.array(position), rows.astype(np.int32)))
        probabilities, labels, sampled_rows, log_q, is_used = arrays
        rows, indices = np.unique(sampled_rows, return_index=True)
        is_object = rows < self.object_count
        posteriors = PosteriorSample(rows[is_object], log_q[:, is_used][..., indices[is_object]].mT)
        return *sort_clusters(probabilities.T[: self.object_count], labels[: self.object_count]), posteriors

    def _create_candidate(
        self, index: int, outcome: Outcome, host_outcome: Outcome, scores: Scores, position: int, status: str | None
    ) -> Candidate:
        """The row for `index`, from entry `position` of `outcome`. A `status` of None is read from the solve."""
        k = int(self.cluster_counts[index])
        nats = float(scores.nats[position])
        if np.isnan(nats):
            return create_failure(self.single_cluster.cost, self.single_cluster.name, k, "the cost is not finite")
        search, solution = tree_take(host_outcome, position)
        states = solution.optima.states
        has_excess = solution.optima.has_excess
        converged = search.converged and states.converged[:, 0].all() and states.converged[has_excess, 1].all()
        candidate = dataclasses.replace(
            self.single_cluster,
            k=k,
            pair_count=count_compared_pairs(self.state.pool, index),
            label_information=float(scores.label_information[position]),
            has_structure=bool(has_structure(fetch(self.state.pool.margins)[index])),
        )
        if nats == 0:
            return dataclasses.replace(candidate, status=status or get_status(converged, False))

        @functools.cache
        def solve() -> Solution:
            probabilities, labels, posteriors = self._read_probabilities(outcome, position)
            pairwise_bits = fill_pair_matrix(solution.pair_nats * BITS_PER_NAT, len(has_excess))
            return Solution(probabilities, labels, pairwise_bits, Path(*search.path), posteriors)

        return dataclasses.replace(
            candidate,
            status=status or get_status(converged, search.plateau),
            nats=nats,
            stderr=scores.compute_stderr(scores.terms[position]) * BITS_PER_NAT,
            beta=float(search.path.beta[search.best]),
            clusters=int(scores.clusters[position]),
            terms=None if status == SUBSAMPLE else scores.terms[position][: self.object_count],
            solve=None if status == SUBSAMPLE else solve,
        )

    def run(self, report_progress: Callable[[int], Any], expected: int | None) -> list[Candidate]:
        """Solve the values of k in `required` in full. If it is None, prune all values by successive halving."""
        required = self.required
        if required is None:
            scores = self._advance(screened=self.indices)
            report_progress(len(self.indices) // 2)
            scores = self._search_contenders(scores, expected)
            report_progress(len(self.indices) - len(self.indices) // 2)
            reported = self.indices
        else:
            reported = [index for index in self.indices if self.cluster_counts[index] in required]
            scores = self._advance(finished=reported)
            report_progress(len(reported))
        refined = []
        if self.problem.sample_size:
            refined = self._choose_refined(scores) if required is None else reported

        def create_row(index: int) -> Candidate:
            if index in refined and scores.nats[index] > 0:
                return self._refine(index)
            status = None if index in self.finished else OUTRANKED
            if self.problem.sample_size and (status or scores.nats[index] > 0):
                status = SUBSAMPLE
            return self._create_candidate(index, self.state.outcome, self.host_outcome, scores, index, status)

        return [create_row(index) for index in reported]
