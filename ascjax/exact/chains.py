"""Gibbs chains on the sum of one or more instances' costs. Arrays are laid out (objects, chains, clusters)."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from ascjax.costs.base import Assignments, Scalar
from ascjax.data.precision import jit_with_precision, jit_with_static
from ascjax.exact.assignments import compute_relabelling, encode_one_hot
from ascjax.exact.incremental_cost import IncrementalCost, ObjectIndex

Chains = Float[Array, "n chains k"]
PerChain = Float[Array, " chains"]
Count = Int[Array, ""] | int

# The number of objects whose conditionals are computed at once, which bounds the memory.
_OBJECT_BATCH_SIZE = 64


def _sum_arrays(arrays: Sequence[Array]) -> Array:
    return sum(arrays[1:], arrays[0])


def _run_sweep(costs: Sequence[IncrementalCost], chains: Chains, beta: Scalar, key: PRNGKeyArray) -> Chains:
    """Draw each object in turn from its conditional. The statistics are recomputed first, to bound rounding drift."""
    n, chain_count, k = chains.shape
    uniforms = 1 - jax.random.uniform(key, (n, chain_count), chains.dtype)

    def draw_label(
        q: Assignments, statistics: list[PyTree], uniform: Scalar, index: ObjectIndex
    ) -> tuple[Array, list[PyTree]]:
        removals = [cost.remove_object(totals, q, index) for cost, totals in zip(costs, statistics, strict=True)]
        move_costs = _sum_arrays([instance_costs for instance_costs, _ in removals])
        weights = jnp.exp(-beta * (move_costs - move_costs.min()))
        cumulative = jnp.sum(jnp.tri(k) * weights[None], axis=1)
        row = encode_one_hot(jnp.sum(cumulative < uniform * cumulative[-1]), k)
        return row, [cost.add_object(state, row) for cost, (_, state) in zip(costs, removals, strict=True)]

    # `vmap` is inside the loop. Outside it, the update would become a scatter, which is several times slower.
    def update_object(index: ObjectIndex, carry: tuple[Chains, list[PyTree]]) -> tuple[Chains, list[PyTree]]:
        chains, statistics = carry
        rows, statistics = jax.vmap(draw_label, (1, 0, 0, None))(chains, statistics, uniforms[index], index)
        return jax.lax.dynamic_update_index_in_dim(chains, rows, index, 0), statistics

    statistics = [jax.vmap(cost.compute_statistics, 1)(chains) for cost in costs]
    return jax.lax.fori_loop(0, n, update_object, (chains, statistics))[0]


class AnnealedChains(NamedTuple):
    """The final state of annealed importance sampling."""

    log_weights: PerChain  # the mean of the weights estimates Z / kⁿ
    costs: PerChain
    chains: Chains


@jit_with_static("shape")
def anneal_chains(
    costs: Sequence[IncrementalCost], beta: Scalar, step_count: Count, key: PRNGKeyArray, shape: tuple[int, int, int]
) -> AnnealedChains:
    """Annealed importance sampling from 0 to `beta`, with one sweep at each of `step_count` temperatures.

    The schedule is linear until β is the inverse standard deviation of random assignments' costs, then geometric.
    `shape` is that of the chains.
    """
    n, chain_count, k = shape
    compute_costs = jax.vmap(lambda q: _sum_arrays([instance.cost(q) for instance in costs]), 1)

    def draw_uniform_chains(key: PRNGKeyArray) -> Chains:
        return encode_one_hot(jax.random.randint(key, (n, chain_count), 0, k), k)

    # The schedule must be independent of the chains, or the estimate is biased.
    schedule_key, initial_key, sweep_key = jax.random.split(key, 3)
    growth_rate = jnp.log1p(beta * compute_costs(draw_uniform_chains(schedule_key)).std()).clip(1e-3)
    initial_chains = draw_uniform_chains(initial_key)
    initial_costs = compute_costs(initial_chains)
    # Subtracting a constant from the costs keeps the running totals small, and therefore precise.
    offset = initial_costs.mean()

    def compute_beta(step: Count) -> Scalar:
        return beta * jnp.expm1(growth_rate * step / step_count) / jnp.expm1(growth_rate)

    def run_step(step: Count, state: AnnealedChains) -> AnnealedChains:
        next_beta = compute_beta(step + 1)
        log_weights = state.log_weights - (next_beta - compute_beta(step)) * (state.costs - offset)
        chains = _run_sweep(costs, state.chains, next_beta, jax.random.fold_in(sweep_key, step))
        return AnnealedChains(log_weights, compute_costs(chains), chains)

    initial = AnnealedChains(jnp.zeros_like(initial_costs), initial_costs, initial_chains)
    final = jax.lax.fori_loop(0, step_count, run_step, initial)
    return final._replace(log_weights=final.log_weights - beta * offset)


class ChainAverages(NamedTuple):
    """Each chain's means over its sweeps."""

    q: Chains  # every object's conditional, which has the mean of the one-hot label and less variance
    slope: Chains  # d(conditional) / d log β - conditional × energy
    energy: PerChain  # βR, minus its value at the reference
    energy_squared: PerChain


@jit_with_precision
def average_chains(
    cost: IncrementalCost,
    chains: Chains,
    reference: Assignments,
    beta: Scalar,
    sweep_count: Count,
    key: PRNGKeyArray,
) -> ChainAverages:
    """Average over `sweep_count` sweeps, after half as many of burn-in.

    If the clusters are exchangeable, each sample is relabelled to match `reference`.
    """
    n, chain_count, _ = chains.shape
    reference_cost = cost.cost(reference)
    batch_size = min(n, _OBJECT_BATCH_SIZE)
    # Padding to whole batches avoids compiling a second program for the remainder.
    padded_indices = jnp.arange(n + -n % batch_size).clip(max=n - 1)

    def compute_observables(q: Assignments) -> ChainAverages:
        statistics = cost.compute_statistics(q)
        move_costs = jax.lax.map(
            lambda index: cost.remove_object(statistics, q, index)[0], padded_indices, batch_size=batch_size
        )[:n]
        if cost.exchangeable:
            move_costs = move_costs @ compute_relabelling(q, reference)
        logits = -beta * (move_costs - move_costs.min(axis=1, keepdims=True))
        conditional, conditional_slope = jax.jvp(jax.nn.softmax, (logits,), (logits,))
        energy = beta * (cost.cost(q) - reference_cost)
        return ChainAverages(conditional, conditional_slope - conditional * energy, energy, energy**2)

    total_sweep_count = sweep_count + sweep_count // 2

    def run_step(step: Count, carry: tuple[Chains, ChainAverages]) -> tuple[Chains, ChainAverages]:
        chains, totals = carry
        remaining = total_sweep_count - 1 - step
        chains = _run_sweep([cost], chains, beta, jax.random.fold_in(key, remaining))

        def add_observables(totals: ChainAverages) -> ChainAverages:
            observables = jax.vmap(compute_observables, 1, ChainAverages._make([1, 1, 0, 0]))(chains)
            return jax.tree.map(jnp.add, totals, observables)

        return chains, jax.lax.cond(remaining < sweep_count, add_observables, lambda totals: totals, totals)

    object_zeros = jnp.zeros_like(chains)
    chain_zeros = jnp.zeros(chain_count, chains.dtype)
    initial_totals = ChainAverages(object_zeros, object_zeros, chain_zeros, chain_zeros)
    _, totals = jax.lax.fori_loop(0, total_sweep_count, run_step, (chains, initial_totals))
    return jax.tree.map(lambda total: total / sweep_count, totals)
