"""How far factorised posteriors agree: label matching, and the rules that count transformations."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from optax.assignment import hungarian_algorithm

from ascjax.costs.base import mass_floor
from ascjax.data.pytrees import tree_stack, tree_take
from ascjax.meanfield.posterior import PerCluster, Posterior, compute_softmax

Counting = Literal["posterior", "type", "uniform"]
PerObject = Float[Array, " n"]
Matching = Int[Array, " k"]


class Overlap(NamedTuple):
    terms: Float[Array, "*pairs n"]  # their mean is I_β
    log_agreement: Float[Array, "*pairs n"]  # log Σ_k q1 q2


def check_counting(counting: object) -> None:
    if counting not in get_args(Counting):
        raise ValueError(f"counting must be one of {get_args(Counting)}; got {counting!r}.")


def list_pairs(instance_count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(instance_count), 2))


def compute_joint_shares(first_q: Float[Array, "k n"], second_q: Float[Array, "k n"], weights: PerObject) -> Array:
    """(k, k): the share of the objects in each pair of clusters."""
    return (first_q * (weights / weights.sum())) @ second_q.T


def solve_matching(
    joint_shares: Float[Array, "k k"], first_used: Bool[Array, " k"], second_used: Bool[Array, " k"]
) -> Matching:
    """The second instance's label for each of the first's, by the Hungarian method."""
    # The bonus pairs clusters in use with each other even where they share no object.
    scores = jnp.nan_to_num(jax.lax.stop_gradient(joint_shares)) + jnp.outer(first_used, second_used)
    rows, columns = hungarian_algorithm(-scores)
    return jnp.zeros(len(scores), jnp.int32).at[rows].set(columns.astype(jnp.int32))


def match_labels(posteriors: Sequence[Posterior], weights: PerObject) -> list[Matching]:
    """`solve_matching` for each of `list_pairs`."""
    arguments = [
        (compute_joint_shares(jnp.exp(first.log_q), jnp.exp(second.log_q), weights), first.used, second.used)
        for first, second in itertools.combinations(posteriors, 2)
    ]
    return list(jax.lax.map(lambda pair: solve_matching(*pair), jax.lax.stop_gradient(tree_stack(arguments))))


def _compute_log_shares(mass: PerCluster) -> PerCluster:
    return jnp.log(mass / mass.sum() + mass_floor(mass.dtype))


def compute_mass(posterior: Posterior, weights: PerObject, counting: Counting) -> PerCluster:
    """The clusters' sizes under q, or for "type" by the most probable labels."""
    if counting != "type":
        return jnp.exp(posterior.log_q) @ weights
    # Ties are shared, or at β = 0 every object would count for the first label.
    is_best = posterior.log_q == posterior.log_q.max(axis=0)
    return (is_best / is_best.sum(axis=0)) @ weights


def compute_pair_mass(first: Posterior, second: Posterior, weights: PerObject, counting: Counting) -> PerCluster:
    return compute_mass(first, weights, counting) + compute_mass(second, weights, counting)


def compute_overlap(first: Posterior, second: Posterior, counting: Counting, mass: PerCluster) -> Overlap:
    """Compare two posteriors whose labels correspond. `mass` holds the clusters' sizes in both, in any unit.

    "posterior" gives log Σ_k q1 q2 / π, with π the mean of q1 and q2. The other rules add a constant to
    log Σ_k q1 q2: "type" the entropy of the most probable labels' sizes, and "uniform" log k.
    """
    log_joint = first.log_q + second.log_q
    log_agreement = compute_softmax(log_joint)[1]
    if counting == "uniform":
        return Overlap(log_agreement + jnp.log((first.used | second.used).sum()), log_agreement)
    if counting == "type":
        return Overlap(log_agreement - mass @ _compute_log_shares(mass) / mass.sum(), log_agreement)
    return Overlap(compute_softmax(log_joint - _compute_log_shares(mass)[:, None])[1], log_agreement)


def compute_overlaps(
    posteriors: Sequence[Posterior], matchings: Any, weights: PerObject, counting: Counting, cluster_masses: Any = None
) -> Overlap:
    """`overlap` of each of `list_pairs`, stacked.

    Where these objects are only a part of all, `cluster_masses` gives each instance's `compute_mass` over all.
    """
    if cluster_masses is None:
        cluster_masses = [compute_mass(posterior, weights, counting) for posterior in posteriors]
    results = []
    for pair, (first, second) in enumerate(list_pairs(len(posteriors))):
        order = slice(None) if matchings is None else matchings[pair]
        mass = cluster_masses[first] + cluster_masses[second][order]
        results.append(compute_overlap(posteriors[first], tree_take(posteriors[second], order), counting, mass))
    return tree_stack(results)
