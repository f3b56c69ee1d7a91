"""Each instance's local optima at every k: restarts while they disagree, then moves while they gain.

All optima of one k are solved roughly at one β, so that their energies compare.
"""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ascjax.coding.mixture import choose_optima, compute_excess, score_insertions, score_pair, shortlist_pairs
from ascjax.coding.overlap import list_pairs
from ascjax.data.pytrees import tree_take
from ascjax.data.sharding import fetch
from ascjax.meanfield.initialization import (
    MergePath,
    count_cells,
    encode_labels,
    find_merge_path,
    read_noise,
    round_up_row_count,
)
from ascjax.meanfield.model import DenseModel, PotentialModel
from ascjax.meanfield.moves import CANDIDATE_COUNT, apply_insertion, propose_insertions
from ascjax.meanfield.natural_beta import UNIFORM_MARGIN, estimate_natural_beta
from ascjax.meanfield.posterior import compute_softmax
from ascjax.meanfield.search_space import SearchSpace, choose_batch_size
from ascjax.meanfield.settings import TUNING
from ascjax.meanfield.state import State, compute_logits, create_initial_state, fit_memberships, solve_fixed_point
from ascjax.solvers.batching import update_where


class Pool(NamedTuple):
    """The first axis of each field after `path_count` runs over the values of k."""

    paths: MergePath  # (instances, restarts)
    path_count: Int[Array, ""]
    cluster_counts: Int[Array, " ks"]
    beta: Float[Array, " ks"]  # NaN until the first restarts suggest one
    states: State  # (ks, instances, slots)
    margins: Float[Array, "ks instances slots"]  # `Calibration.margin` of a restart, and 0 in any other slot
    is_settled: Bool[Array, "ks instances slots"]  # solved closely enough to be a local optimum
    scores: Float[Array, "ks pairs slots slots"]  # I_ab, or -inf where it was not computed
    size: Int[Array, " ks"]
    restart_count: Int[Array, " ks"]
    move_count: Int[Array, " ks"]
    failure_count: Int[Array, " ks"]  # of consecutive moves
    is_stable: Bool[Array, " ks"]  # whether each instance's restarts agree, and so do the instances
    chosen: Int[Array, "ks instances"]
    value: Float[Array, " ks"]  # I less the excess, of the chosen optima

    @property
    def max_restarts(self) -> int:
        return self.paths.cells.shape[1]


def count_max_restarts(row_count: int, width: int, restarts: int) -> int:
    return max(
        min(TUNING.restart_entries // (round_up_row_count(row_count) * count_cells(width)), TUNING.max_restarts),
        restarts,
    )


def create_pool(model: DenseModel, cluster_counts: Array, width: int, restarts: int, beta: Any) -> Pool:
    max_restarts = count_max_restarts(model.row_count, width, restarts)
    # The other slots keep the results of moves. An additive cost's states are small.
    slot_count = max_restarts + max(
        (max_restarts if isinstance(model, PotentialModel) else TUNING.max_restarts) // 2, 2
    )
    shape = len(cluster_counts), model.instance_count, slot_count
    path_shape = model.instance_count, max_restarts
    zeros = jnp.zeros(len(cluster_counts), jnp.int32)
    return Pool(
        paths=MergePath(
            jnp.zeros((*path_shape, model.row_count), jnp.int32),
            jnp.zeros((*path_shape, width, count_cells(width)), jnp.int32),
        ),
        path_count=jnp.int32(0),
        cluster_counts=cluster_counts,
        beta=jnp.full(len(zeros), jnp.nan if beta is None else beta, float),
        states=create_initial_state(shape, width, model),
        margins=jnp.zeros(shape),
        is_settled=jnp.zeros(shape, bool),
        scores=jnp.zeros((len(zeros), len(list_pairs(model.instance_count)), slot_count, slot_count)),
        size=zeros,
        restart_count=zeros,
        move_count=zeros,
        failure_count=zeros,
        is_stable=zeros > 0,
        chosen=jnp.zeros(shape[:2], jnp.int32),
        value=jnp.full(len(zeros), -jnp.inf, float),
    )


def _update_instances[T](function: Any, mask: Array, values: T, instance_axis: int, batch_size: int) -> T:
    """`update_where` for one instance at a time, so that a batch shares its data. `mask` has that axis too."""
    instance_count = mask.shape[instance_axis]
    instances = jnp.arange(instance_count).reshape(-1, *[1] * (mask.ndim - instance_axis - 1))

    def update_instance(instance: Array | int, values: T) -> T:
        return update_where(function(jnp.asarray(instance)), mask & (instances == instance), values, batch_size)

    return jax.lax.fori_loop(0, instance_count, update_instance, values)


def _keep_cheapest_levels(model: DenseModel, path: MergePath) -> MergePath:
    """Where the cost prefers fewer clusters than k, as modularity can, k starts from those."""
    width = len(path.clusters)
    costs = jax.lax.map(
        lambda clusters: model.differentiate(encode_labels(clusters[path.cells], width) * model.weights)[0],
        path.clusters,
    )
    levels = jnp.arange(width)
    return path._replace(clusters=path.clusters[jnp.where(levels <= levels[:, None], costs, jnp.inf).argmin(axis=1)])


def _extend_paths(space: SearchSpace, pool: Pool, path_count: Array) -> Pool:
    width = pool.paths.clusters.shape[2]

    def bind_instance(instance: Array) -> Any:
        guide = space.guide.select_instance(instance)

        def find_path(_: MergePath, __: Array, restart: Array) -> MergePath:
            path = find_merge_path(guide, width, space.noise[instance], restart)
            if isinstance(space.model, PotentialModel) and space.model.cluster_counts is None:
                return _keep_cheapest_levels(space.model.select_instance(instance), path)
            return path

        return find_path

    restarts = jnp.arange(pool.max_restarts)
    mask = jnp.broadcast_to((restarts >= pool.path_count) & (restarts < path_count), pool.paths.cells.shape[:2])
    paths = _update_instances(bind_instance, mask, pool.paths, 0, choose_batch_size(space.model, count_cells(width)))
    return pool._replace(paths=paths, path_count=jnp.maximum(path_count, pool.path_count))


def _create_start(model: DenseModel, path: MergePath, k: Array, noise: Array, restart: Array) -> tuple[State, Array]:
    """An unsolved state at its natural β, and its margin."""
    width = len(path.clusters)
    labels = path.clusters[k - 1][path.cells]
    # The coordinates may miss what the cost looks for, so every fourth restart ignores them.
    is_random = restart % 4 == 3
    if isinstance(model, PotentialModel):
        uniform = jnp.exp(-jnp.exp(-read_noise(noise[::-1], restart, model.row_count)))
        labels = jnp.where(is_random, jnp.minimum(uniform * k, k - 1).astype(jnp.int32), labels)
    q = encode_labels(labels, width)
    if not model.exchangeable:
        q = jnp.broadcast_to((jnp.arange(width) < k)[:, None] / k, q.shape).astype(q.dtype)
    state = fit_memberships(model, q, k)
    if isinstance(model, PotentialModel):
        # The guide's clusters first adapt to the cost. Sizes are fixed meanwhile, or a weak cluster would vanish.
        # A high β keeps weak clusters apart, and a lower one anneals their borders, so the restarts alternate.
        beta = (
            jnp.where(is_random | (restart % 4 == 0), TUNING.cold_factor, 1) * estimate_natural_beta(model, state).beta
        )
        fixed_sizes = dataclasses.replace(model, learn_sizes=False)
        state = solve_fixed_point(fixed_sizes, state, beta, TUNING.rough_tolerance, TUNING.rough_steps)
    calibration = estimate_natural_beta(model, state)
    return state._replace(beta=calibration.beta), calibration.margin


def _add_restarts(space: SearchSpace, pool: Pool, is_new: Bool[Array, "ks instances slots"]) -> Pool:
    def bind_instance(instance: Array) -> Any:
        model = space.model.select_instance(instance)

        def create_start(_: Any, index: Array, __: Array, slot: Array) -> tuple[State, Array]:
            k = pool.cluster_counts[index]
            restart = pool.restart_count[index] + slot.astype(jnp.int32) - pool.size[index]
            path = tree_take(pool.paths, (instance, restart))
            return _create_start(model.select_cluster_count(k), path, k, space.noise[instance], restart)

        return create_start

    batch_size = choose_batch_size(space.model, pool.states.active.shape[-1])
    states, margins = _update_instances(bind_instance, is_new, (pool.states, pool.margins), 1, batch_size)
    natural_beta = jnp.exp(jnp.mean(jnp.log(states.beta), axis=(1, 2), where=is_new & (states.beta > 0)))
    beta = jnp.where(jnp.isnan(pool.beta), TUNING.start_factor * natural_beta, pool.beta)
    return pool._replace(states=states, margins=margins, beta=beta)


def _add_moves(space: SearchSpace, pool: Pool, is_moving: Bool[Array, " ks"], may_inherit: Bool[Array, " ks"]) -> Pool:
    """Each instance proposes clusters alone. The estimator's rule then picks one candidate from each.

    A k that `may_inherit` starts from the optima of the k before it.
    """
    indices = jnp.arange(len(is_moving))
    sources = indices - (may_inherit & (indices > 0) & (jnp.roll(pool.size, 1) > 0))
    origins = tree_take(pool.states, (sources[:, None], jnp.arange(pool.chosen.shape[1]), pool.chosen[sources]))
    instances = jnp.arange(space.model.instance_count)

    def add_move(states: State, index: Array) -> State:
        k = pool.cluster_counts[index]
        model = space.model.select_cluster_count(k)

        def propose(instance: Array) -> Any:
            state = tree_take(origins, (index, instance))
            state = state._replace(beta=jnp.maximum(state.beta, pool.beta[index]))  # a saturated k has a low β
            selected = model.select_instance(instance), space.guide.select_instance(instance)
            return propose_insertions(*selected, state, k, space.noise[instance], pool.move_count[index])

        insertions = jax.lax.map(propose, instances)
        candidates, _ = choose_optima(score_insertions(insertions, model.weights), -insertions.gains)
        starts = jax.lax.map(
            lambda each: apply_insertion(model.select_instance(each[0]), each[1], each[2], k),
            (instances, insertions, candidates),
        )
        return jax.tree.map(lambda old, new: old.at[:, pool.size[index]].set(new), states, starts)

    batch_size = choose_batch_size(space.model, pool.states.active.shape[-1])
    return pool._replace(states=update_where(add_move, is_moving, pool.states, batch_size))


def _solve_states(space: SearchSpace, pool: Pool, mask: Bool[Array, "ks instances slots"], is_settling: Array) -> Pool:
    def bind_instance(instance: Array) -> Any:
        model = space.model.select_instance(instance)

        def solve(state: State, index: Array, *_: Array) -> State:
            own = model.select_cluster_count(pool.cluster_counts[index])
            step_multiplier = jnp.where(is_settling[index], TUNING.rough_steps**2, 1)  # a state leaves a saddle slowly
            return solve_fixed_point(
                own,
                state,
                pool.beta[index],
                TUNING.rough_tolerance / step_multiplier,
                TUNING.rough_steps * step_multiplier,
            )

        return solve

    batch_size = choose_batch_size(space.model, pool.states.active.shape[-1])
    states = _update_instances(bind_instance, mask, pool.states, 1, batch_size)
    return pool._replace(states=states, is_settled=jnp.where(mask, is_settling[:, None, None], pool.is_settled))


def _score_pairs(
    space: SearchSpace, pool: Pool, is_changed: Bool[Array, "ks instances slots"], new_size: Array, is_moving: Array
) -> Pool:
    if space.model.instance_count == 1:
        return pool
    instance_pairs = jnp.array(np.array(list_pairs(space.model.instance_count)))

    def bind_pair(pair: Array) -> Any:
        first, second = instance_pairs[pair]
        models = space.model.select_instance(first), space.model.select_instance(second)

        def score(_: Array, index: Array, __: Array, *slots: Array) -> Array:
            first_q, second_q = (
                compute_softmax(compute_logits(model, tree_take(pool.states, (index, instance, slot))))[0]
                for model, instance, slot in zip(models, (first, second), slots, strict=True)
            )
            return score_pair(first_q, second_q, space.model.weights, space.model.exchangeable)

        return score

    slots = jnp.arange(pool.scores.shape[-1])
    later_slot = jnp.maximum(slots, slots[:, None])
    is_new = (later_slot >= pool.size[:, None, None, None]) & (later_slot < new_size[:, None, None, None])
    is_stale = is_changed[:, instance_pairs[:, 0], :, None] | is_changed[:, instance_pairs[:, 1], None, :]
    is_stale &= jnp.isfinite(pool.scores) & (later_slot < pool.size[:, None, None, None])
    energies = get_energies(pool, new_size, space.model.object_count)

    def shorten_list(is_new: Array, index: Array, pair: Array) -> Array:
        instances = instance_pairs[pair]
        first_q, second_q = (
            compute_softmax(
                compute_logits(space.model.select_instance(instance), tree_take(pool.states, (index, instance))), 1
            )[0]
            for instance in instances
        )
        return is_new & shortlist_pairs(first_q, second_q, space.model.weights, energies[index, instances])

    # A move starts from the chosen optima, so only they are likely partners for its result.
    is_partner = (slots == pool.chosen[..., None]) | (slots == pool.size[:, None, None]) | ~is_moving[:, None, None]
    mask = is_new & is_partner[:, instance_pairs[:, 0], :, None] & is_partner[:, instance_pairs[:, 1], None, :]
    if space.model.exchangeable and pool.max_restarts > 2 * TUNING.restart_growth:
        mask = update_where(shorten_list, mask.sum(axis=(2, 3)) > 4 * len(slots), mask, 1)
    scores = jnp.where(is_new, -jnp.inf, pool.scores)
    batch_size = choose_batch_size(space.model, pool.states.active.shape[-1])
    return pool._replace(scores=_update_instances(bind_pair, mask | is_stale, scores, 1, batch_size))


def get_energies(pool: Pool, size: Int[Array, " ks"], object_count: Any) -> Float[Array, "ks instances slots"]:
    """Per object, and infinite in the slots from `size` on."""
    is_filled = jnp.arange(pool.margins.shape[-1]) < size[:, None, None]
    return jnp.where(is_filled, pool.states.energy / object_count, jnp.inf)


def count_compared_pairs(pool: Pool, index: int) -> int:
    """The pairs of restarts and of candidate clusters among which the search chose, or 1 if its restarts agreed."""
    is_stable, restart_count, move_count = map(np.asarray, fetch((pool.is_stable, pool.restart_count, pool.move_count)))
    return 1 if is_stable[index] else int(restart_count[index] ** 2 + move_count[index] * CANDIDATE_COUNT**2)


def has_structure(margins: Any) -> Any:
    """From `Pool.margins`: whether every instance's clusters are further apart than parts of a uniform cloud."""
    return (margins.max(axis=-1) > UNIFORM_MARGIN).all(axis=-1)


def _update_choice(model: DenseModel, pool: Pool, added_restarts: Array, is_moving: Array) -> Pool:
    """Choose among all optima. The result of a move is kept only if it is chosen or has the lowest energy."""
    new_size = pool.size + added_restarts + is_moving
    energies = get_energies(pool, new_size, model.object_count)
    lowest = energies.min(axis=2)
    chosen, value = jax.vmap(choose_optima)(
        pool.scores, jax.vmap(partial(compute_excess, model))(pool.states, energies)[0]
    )
    is_kept = jnp.any((chosen == pool.size[:, None]) | (energies.argmin(axis=2) == pool.size[:, None]), axis=1)
    energy_fall = jnp.max(get_energies(pool, pool.size, model.object_count).min(axis=2) - lowest, axis=1)
    has_gained = jnp.maximum(value - pool.value, energy_fall) > TUNING.same_optimum

    restart_count = pool.restart_count + added_restarts
    restart_energies = jnp.where(pool.margins > 0, energies, jnp.inf)
    is_lowest = restart_energies <= restart_energies.min(axis=2, keepdims=True) + TUNING.same_optimum
    agrees = jnp.all(2 * is_lowest.sum(axis=2) > restart_count[:, None], axis=1)
    # A few restarts can agree by chance, so they count as stable only if the instances agree well too.
    is_confirmed = value >= TUNING.confirming_share * jnp.log(pool.cluster_counts) * (
        restart_count <= TUNING.restart_growth
    )
    return pool._replace(
        size=jnp.where(is_moving & ~is_kept, pool.size, new_size),
        restart_count=restart_count,
        move_count=pool.move_count + is_moving,
        failure_count=jnp.where(
            has_gained & ((added_restarts > 0) | (is_moving & is_kept)), 0, pool.failure_count + is_moving
        ),
        is_stable=jnp.where(added_restarts > 0, agrees & (is_confirmed | (chosen.shape[1] == 1)), pool.is_stable),
        chosen=chosen,
        value=value,
    )


def grow_pool(
    space: SearchSpace, pool: Pool, restarts: Any, max_restarts: Array, max_failures: Array, may_inherit: Array
) -> Pool:
    """Search each k until its budget is spent. A k whose `max_restarts` is 0 is skipped."""
    slots = jnp.arange(pool.margins.shape[-1])
    has_moves = space.model.exchangeable and pool.states.active.shape[-1] > 1

    def plan_round(pool: Pool) -> tuple[Array, Array, Array]:
        """For each k, one of: more restarts, the chosen states to settle, or a move."""
        free_count = len(slots) - pool.size
        limit = jnp.minimum(max_restarts, pool.max_restarts)
        target = jnp.minimum(jnp.maximum(TUNING.restart_growth * pool.restart_count, restarts), limit)
        added_restarts = jnp.where(pool.is_stable, 0, (target - pool.restart_count).clip(0, free_count))
        # A rough state can agree well with the other instance on its way to an optimum that does not.
        has_many_optima = (added_restarts == 0) & (pool.restart_count > restarts) & (max_restarts > 0)
        is_unsettled = has_many_optima[:, None, None] & (slots == pool.chosen[..., None]) & ~pool.is_settled
        # Where restarts disagree, moves gain too.
        move_limit = max_failures * jnp.sqrt(pool.restart_count / restarts)
        is_moving = (added_restarts == 0) & ~is_unsettled.any(axis=(1, 2)) & (pool.failure_count < move_limit)
        is_moving &= (max_restarts > 0) & (free_count > 0) & (pool.cluster_counts > 1) & has_moves
        return added_restarts.astype(jnp.int32), is_unsettled, is_moving

    def run_round(carry: tuple[Pool, tuple[Array, Array, Array]]) -> tuple[Pool, tuple[Array, Array, Array]]:
        pool, (added_restarts, is_unsettled, is_moving) = carry
        new_size = pool.size + added_restarts + is_moving
        is_new = (slots >= pool.size[:, None, None]) & (slots < new_size[:, None, None])
        is_new = jnp.broadcast_to(is_new, pool.margins.shape)
        pool = _extend_paths(space, pool, jnp.max(pool.restart_count + added_restarts))
        pool = _add_restarts(space, pool, is_new & ~is_moving[:, None, None])
        pool = _add_moves(space, pool, is_moving, may_inherit) if has_moves else pool
        pool = _solve_states(space, pool, is_new | is_unsettled, is_unsettled.any(axis=(1, 2)))
        pool = _score_pairs(space, pool, is_unsettled, new_size, is_moving)
        pool = _update_choice(space.model, pool, added_restarts, is_moving)
        return pool, plan_round(pool)

    def is_running(carry: tuple[Pool, tuple[Array, Array, Array]]) -> Array:
        added_restarts, is_unsettled, is_moving = carry[1]
        return jnp.any((added_restarts > 0) | is_unsettled.any(axis=(1, 2)) | is_moving)

    return jax.lax.while_loop(is_running, run_round, (pool, plan_round(pool)))[0]
