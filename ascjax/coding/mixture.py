"""The estimator: each instance's posterior is a mixture over its local optima a, with weights ∝ exp(-βF_a).

    n·I = log Σ_ab w1_a w2_b exp(n·I_ab) ≈ max_ab [n·I_ab - β(F1_a - min F1) - β(F2_b - min F2)]

The last two terms, per object, are each optimum's *excess*. Each optimum is a fixed point of its own instance alone.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ascjax.coding.overlap import compute_joint_shares, list_pairs, solve_matching
from ascjax.costs.base import Scalar, mass_floor
from ascjax.meanfield.model import Model
from ascjax.meanfield.moves import Insertions
from ascjax.meanfield.posterior import Memberships
from ascjax.meanfield.settings import TUNING
from ascjax.meanfield.state import State

_EXCLUDED = 1e9  # nats; finite, so that sums over pairs stay ordered


def score_pair(first_q: Memberships, second_q: Memberships, weights: Float[Array, " n"], exchangeable: bool) -> Scalar:
    """I_ab under the default counting rule."""
    joint = compute_joint_shares(first_q, second_q, weights)
    first_shares = joint.sum(axis=1)
    second_shares = joint.sum(axis=0)
    if exchangeable:
        matching = solve_matching(joint, first_shares > 0, second_shares > 0)
        second_q = second_q[matching]
        second_shares = second_shares[matching]
    ratios = (2 / (first_shares + second_shares + mass_floor(joint.dtype))) @ (first_q * second_q)
    return jnp.sum(jnp.log(ratios + jnp.finfo(joint.dtype).tiny) * weights) / weights.sum()


def shortlist_pairs(
    first_q: Float[Array, "r k n"],
    second_q: Float[Array, "r k n"],
    weights: Float[Array, " n"],
    energies: Float[Array, "2 r"],
) -> Bool[Array, "r r"]:
    """Each optimum's best partner in the other instance, by an estimate of I_ab from one matrix product."""
    floor = mass_floor(weights.dtype)
    joint = jnp.einsum("akn,bln->abkl", first_q * (weights / weights.sum()), second_q)
    row_shares = joint.sum(axis=3, keepdims=True)
    column_shares = joint.sum(axis=2, keepdims=True)
    is_matched = (joint == joint.max(axis=3, keepdims=True)) & (joint == joint.max(axis=2, keepdims=True))
    matched = jnp.sum(
        is_matched * joint * jnp.log((joint + floor) / ((row_shares + column_shares) ** 2 / 4 + floor)), axis=(2, 3)
    )
    missed = jnp.sum(~is_matched * joint, axis=(2, 3)) + floor
    chance = jnp.sum(~is_matched * row_shares * column_shares, axis=(2, 3)) + floor
    values = jnp.nan_to_num(matched + missed * jnp.log(missed / chance)) - energies[0, :, None] - energies[1]
    slots = jnp.arange(len(values))
    return (values.argmax(axis=1)[:, None] == slots) | (values.argmax(axis=0) == slots[:, None])


def score_insertions(insertions: Insertions, weights: Float[Array, " n"]) -> Float[Array, "pairs c c"]:
    """About what each pair of candidate clusters adds to I, if the instances agree on the other clusters."""
    weights = weights / weights.sum()
    floor = mass_floor(weights.dtype)
    ratios = jnp.sum(insertions.q**2 / (insertions.q @ weights + floor)[..., None], axis=1)
    shares = insertions.memberships @ weights

    def score_instances(first: int, second: int) -> Array:
        other_ratios = jnp.sqrt(ratios[first] * ratios[second])
        second_memberships = insertions.memberships[second]

        def score_candidate(candidate: tuple[Array, Array]) -> Array:
            memberships, share = candidate
            inside = memberships / other_ratios * second_memberships * (2 / (share + shares[second] + floor))[:, None]
            return jnp.log(inside + (1 - memberships) * (1 - second_memberships) + floor) @ weights

        return jax.lax.map(score_candidate, (insertions.memberships[first], shares[first]))

    count = shares.shape[1]
    return jnp.array([score_instances(*pair) for pair in list_pairs(len(shares))]).reshape(-1, count, count)


def compute_excess(
    model: Model, states: State, energies: Float[Array, "instances r"]
) -> tuple[Float[Array, "instances r"], Int[Array, "instances r"]]:
    """Each optimum's excess, and the slot of the optimum that it is measured from.

    That is the lowest in energy, with one exception. Learned sizes reward an optimum for starving a cluster,
    by the entropy that its sizes lose. One that is lower for that reason alone is a solution for a smaller k.
    """
    differences = jnp.where(jnp.isfinite(energies[:, None]), energies[:, :, None] - energies[:, None], -jnp.inf)
    if model.learn_sizes and model.instance_count > 1:
        shares = jnp.exp(states.log_shares) * states.active
        entropies = -jnp.sum(shares * states.log_shares, axis=2)
        counts = jnp.sum(shares * states.active.sum(axis=2, keepdims=True) > TUNING.collapsed_share, axis=2)
        is_collapsed = (counts[:, None] < counts[:, :, None]) & (
            differences < entropies[:, :, None] - entropies[:, None]
        )
        differences = jnp.where(is_collapsed, -jnp.inf, differences)
    return jnp.where(jnp.isfinite(energies), differences.max(axis=2), jnp.inf), differences.argmax(axis=2).astype(
        jnp.int32
    )


def choose_optima(scores: Float[Array, "pairs r r"], energies: Float[Array, "instances r"]) -> tuple[Array, Scalar]:
    """The optimum of each instance that maximises the mean over pairs of I_ab less the excess, and that value.

    `energies` are per object, and infinite for an empty slot. With more than two instances, each pair in turn
    takes its best optima given those of the others.
    """
    instance_count, slot_count = energies.shape
    excess = jnp.where(jnp.isfinite(energies), energies - energies.min(axis=1, keepdims=True), _EXCLUDED)
    lowest = excess.argmin(axis=1).astype(jnp.int32)
    if instance_count == 1:
        return lowest, jnp.zeros((), energies.dtype)
    firsts, seconds = jnp.array(np.transpose(list_pairs(instance_count)))
    values = jnp.where(jnp.isfinite(scores), scores, -_EXCLUDED) - excess[firsts, :, None] - excess[seconds, None, :]
    pair_indices = jnp.arange(len(values))

    def update_pair(pair: Array | int, chosen: Int[Array, " instances"]) -> Array:
        def sum_other_pairs(instance: Array) -> Array:
            as_first = jnp.where((firsts == instance)[:, None], values[pair_indices, :, chosen[seconds]], 0)
            as_second = jnp.where((seconds == instance)[:, None], values[pair_indices, chosen[firsts]], 0)
            return jnp.where((pair_indices != pair)[:, None], as_first + as_second, 0).sum(axis=0)

        totals = values[pair] + sum_other_pairs(firsts[pair])[:, None] + sum_other_pairs(seconds[pair])
        first, second = jnp.divmod(totals.argmax().astype(jnp.int32), slot_count)
        return chosen.at[firsts[pair]].set(first).at[seconds[pair]].set(second)

    if instance_count == 2:
        return jnp.stack(jnp.divmod(values.argmax().astype(jnp.int32), slot_count)), values.max()
    chosen = jax.lax.fori_loop(0, len(values), update_pair, lowest)
    return chosen, values[pair_indices, chosen[firsts], chosen[seconds]].mean()
