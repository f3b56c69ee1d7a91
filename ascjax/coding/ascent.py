"""I_β and its slope on the branches of fixed points that the chosen optima lead to, and its maximum over β."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ascjax.coding.overlap import (
    Counting,
    compute_joint_shares,
    compute_mass,
    compute_overlaps,
    list_pairs,
    match_labels,
)
from ascjax.costs.base import Scalar
from ascjax.data.pytrees import tree_take, tree_where
from ascjax.meanfield.implicit import compute_beta_response
from ascjax.meanfield.model import DenseModel, Model
from ascjax.meanfield.posterior import Posterior
from ascjax.meanfield.state import State, compute_posterior, create_initial_state, solve_and_consolidate
from ascjax.solvers.batching import update_where
from ascjax.solvers.beta_search import (
    BetaSearchState,
    StoppingCriteria,
    ValueAndSlope,
    initialize_beta_search,
    run_beta_search,
)

CHOSEN, LOWEST = range(2)


class Optima(NamedTuple):
    """Each instance's `CHOSEN` optimum, and its `LOWEST` one in free energy, which counts only if they differ."""

    states: State  # (instances, 2)
    slots: Any  # (instances, 2): where they are in the pool. None if there was no search, and so there is no excess.

    @property
    def has_excess(self) -> Any:
        return self.slots[..., CHOSEN] != self.slots[..., LOWEST]

    def narrow(self, width: int) -> "Optima":
        """Without the slots from `width` on, which no cluster of a k up to `width` uses."""
        states = self.states._replace(
            parameters=self.states.parameters[..., :width, :], active=self.states.active[..., :width]
        )
        return Optima(states, self.slots)

    @property
    def chosen(self) -> State:
        return tree_take(self.states, (slice(None), CHOSEN))

    @property
    def lowest(self) -> State:
        """An instance without excess does not solve its second state."""
        return jax.vmap(tree_where)(self.has_excess, tree_take(self.states, (slice(None), LOWEST)), self.chosen)


class Solution(NamedTuple):
    """The instances compared at one β."""

    optima: Optima
    matchings: Int[Array, "*ks pairs k"]
    is_shared: Bool[Array, "*ks k"]  # the first instance's clusters that reproduce
    pair_nats: Float[Array, "*ks pairs"]
    terms: Float[Array, "*ks n"]
    joint_shares: Float[Array, "*ks pairs 2 k k"]  # of the two instances' most probable labels, and of their q


class Accuracy(NamedTuple):
    """The limits of a fixed-point solve, and of the ascent."""

    tolerance: Any
    max_steps: Any
    criteria: StoppingCriteria


def create_initial_solution(model: Model, batch_shape: tuple[int, ...], width: int) -> Solution:
    pair_count = len(list_pairs(model.instance_count))
    states = create_initial_state((*batch_shape, model.instance_count, 2), width, model)
    return Solution(
        optima=Optima(states, jnp.zeros(states.beta.shape, jnp.int32)),
        matchings=jnp.zeros((*batch_shape, pair_count, width), jnp.int32),
        is_shared=jnp.zeros((*batch_shape, width), bool),
        pair_nats=jnp.zeros((*batch_shape, pair_count)),
        terms=jnp.zeros((*batch_shape, model.row_count)),
        joint_shares=jnp.zeros((*batch_shape, pair_count, 2, width, width)),
    )


def compute_posteriors(model: DenseModel, states: State) -> list[Posterior]:
    posteriors = compute_posterior(model, states)
    return [tree_take(posteriors, instance) for instance in range(model.instance_count)]


def solve_optima(model: Model, optima: Optima, k: Any, beta: Scalar, accuracy: Accuracy) -> Optima:
    def solve(state: State, instance: Array) -> State:
        own = model.select_instance(instance).select_cluster_count(k)
        return solve_and_consolidate(own, state, beta, accuracy.tolerance, accuracy.max_steps)

    def solve_instance(arguments: tuple[Array, State, Array]) -> State:
        instance, states, has_excess = arguments
        return update_where(lambda state, _: solve(state, instance), jnp.stack([True, has_excess]), states, 1)

    arguments = jnp.arange(model.instance_count), optima.states, optima.has_excess
    return optima._replace(states=jax.lax.map(solve_instance, arguments))


def _tabulate_labels(first: Posterior, second: Posterior, weights: Array) -> Float[Array, "2 k k"]:
    first_labels, second_labels = (
        (each.log_q == each.log_q.max(axis=0)).astype(weights.dtype) for each in (first, second)
    )
    return jnp.stack(
        [
            compute_joint_shares(first_labels, second_labels, weights),
            compute_joint_shares(jnp.exp(first.log_q), jnp.exp(second.log_q), weights),
        ]
    )


def _find_shared_clusters(posteriors: list[Posterior], matchings: Array, joints: Array) -> Bool[Array, " k"]:
    """The clusters that every instance uses, and to which two give the same objects more often than by chance.

    Any other, such as a group of one instance's outliers, is matched only because every label must be.
    """
    first, *others = posteriors
    is_used = first.used
    is_confirmed = jnp.zeros_like(is_used)
    for other, matching, joint in zip(others, matchings, joints, strict=False):  # the first pairs are those of `first`
        joint = joint[:, matching]
        is_used &= other.used[matching]
        is_confirmed |= jnp.diag(joint) > joint.sum(axis=0) * joint.sum(axis=1)
    return is_used & (is_confirmed | ~jnp.any(is_used & is_confirmed))


def _evaluate(
    model: Model, sample: DenseModel, optima: Optima, k: Any, beta: Scalar, accuracy: Accuracy, counting: Counting
) -> tuple[ValueAndSlope, Solution]:
    """`sample` has the same parameters as `model`, and supplies the matchings and the response to β."""
    initial_sweeps = optima.chosen.sweeps
    optima = solve_optima(model, optima, k, beta, accuracy)
    chosen = optima.chosen

    def compute_response(arguments: tuple[Array, State, Array]) -> Array:
        instance, state, sweep_count = arguments
        # The linear solve converges about as fast as the fixed point did, and costs three sweeps a step.
        max_steps = jnp.where(accuracy.criteria.solves > 1, 2 + sweep_count // 4, 0)
        own = sample.select_instance(instance).select_cluster_count(k)
        return compute_beta_response(own, state, accuracy.criteria.slope, max_steps)

    responses = jax.lax.map(
        compute_response, (jnp.arange(model.instance_count), chosen, chosen.sweeps - initial_sweeps)
    )
    instance_pairs = np.array(list_pairs(model.instance_count))
    posteriors = compute_posteriors(sample, chosen)
    matchings = jnp.tile(jnp.arange(chosen.active.shape[1], dtype=jnp.int32), (len(instance_pairs), 1))
    if model.exchangeable:
        matchings = jnp.stack(match_labels(posteriors, sample.weights))

    def count_labels(block: DenseModel) -> tuple[list[Array], None]:
        return [
            compute_mass(posterior, block.weights, counting) for posterior in compute_posteriors(block, chosen)
        ], None

    label_counts = model.map_blocks(count_labels)[0] if counting == "type" else None

    def sum_block(block: DenseModel) -> tuple[tuple[Array, Array], Array]:
        def compute_terms(parameters: Array, beta: Array) -> Array:
            states = chosen._replace(parameters=parameters, beta=beta)
            mass = label_counts or jnp.exp(states.log_shares) * states.active
            return compute_overlaps(compute_posteriors(block, states), matchings, block.weights, counting, mass).terms

        terms, slopes = jax.jvp(compute_terms, (chosen.parameters, chosen.beta), (responses, chosen.beta))
        return (jnp.sum(terms * block.weights, axis=1), jnp.sum(slopes * block.weights)), terms.mean(axis=0)

    (pair_sums, slope_sum), terms = model.map_blocks(sum_block)
    differences = (
        jnp.stack([optima.states.energy, beta * optima.states.cost]) @ jnp.array([1.0, -1.0]) / model.object_count
    )
    excess, excess_slope = jnp.where(optima.has_excess & (differences[0] > 0), differences, 0)
    pair_nats = pair_sums / model.object_count - excess[instance_pairs].sum(axis=1)
    pair_nats = jnp.where(jnp.isfinite(chosen.energy).all(), pair_nats, jnp.nan)
    slope = slope_sum / (len(instance_pairs) * model.object_count) - 2 * excess_slope.mean()
    joint_shares = jnp.stack(
        [_tabulate_labels(posteriors[first], posteriors[second], sample.weights) for first, second in instance_pairs]
    )
    solution = Solution(
        optima,
        matchings,
        _find_shared_clusters(posteriors, matchings, joint_shares[:, 1]),
        pair_nats,
        terms - 2 * excess.mean(),
        joint_shares,
    )
    return ValueAndSlope(pair_nats.mean(), slope), solution


def _choose_warm_start(model: Model, latest: Optima, anchors: Optima, beta: Scalar) -> Optima:
    """Each optimum at the best β so far, if it is the same one. Merged clusters do not split again when β rises."""
    states = latest.states
    is_complete = model.learn_sizes & (states.active.sum(axis=-1) >= anchors.states.active.sum(axis=-1))
    follows = ((beta <= states.beta) | is_complete | (not model.exchangeable)) & jnp.isfinite(states.energy)
    follows &= latest.slots == anchors.slots
    return anchors._replace(states=jax.vmap(jax.vmap(tree_where))(follows, states, anchors.states))


def ascend_beta(
    model: Model,
    sample: Any,
    get_anchors: Callable[[Scalar], Optima],
    k: Any,
    starts: Array,
    accuracy: Accuracy,
    counting: Counting,
) -> tuple[BetaSearchState, Solution]:
    def evaluate(beta: Scalar, best: Solution) -> tuple[ValueAndSlope, Solution]:
        optima = _choose_warm_start(model, best.optima, get_anchors(beta), beta)
        return _evaluate(model, sample, optima, k, beta, accuracy, counting)

    blank = create_initial_solution(model, (), jax.eval_shape(get_anchors, starts[0]).states.active.shape[-1])
    return run_beta_search(evaluate, initialize_beta_search(starts), blank, accuracy.criteria)
