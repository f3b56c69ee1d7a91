"""The move between local optima: merge two clusters if no slot is free, and insert a new one.

New clusters grow from objects that fit badly, so the same move finds a rare cluster and one that a start missed.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float

from ascjax.costs.base import mass_floor
from ascjax.meanfield.initialization import compute_log_misfit, compute_singleton_costs, find_nearest, read_noise
from ascjax.meanfield.model import DenseModel, FeatureModel
from ascjax.meanfield.posterior import Memberships, compute_softmax
from ascjax.meanfield.settings import TUNING
from ascjax.meanfield.state import State, compute_logits, fit_memberships

CANDIDATE_COUNT = TUNING.min_cell_count // 2


class Insertions(NamedTuple):
    """Candidates for one instance's new cluster."""

    q: Float[Array, "*batch k n"]  # the other clusters
    is_free: Bool[Array, "*batch k"]  # the slot that the new cluster takes
    memberships: Float[Array, "*batch candidates n"]
    gains: Float[Array, "*batch candidates"]  # the fall of the energy, per object


def _free_slot(
    model: DenseModel, state: State, k: Any, noise: Array, attempt: Any
) -> tuple[Memberships, Bool[Array, " k"]]:
    """q with at most k - 1 clusters, and one empty slot.

    Even attempts merge the pair that would be first to coincide as β falls, such as two halves of one cluster.
    Odd attempts merge the pair that raises the cost least, such as a few outliers and their neighbour.
    After the first two, the choice is perturbed.
    """
    slots = jnp.arange(len(state.active))
    q = compute_softmax(compute_logits(model, state))[0]
    weighted_q = q * model.weights
    mass = weighted_q.sum(axis=1)
    potentials = model.accumulate(weighted_q) @ state.coefficients.T
    transfers = (potentials - jnp.diag(potentials)[:, None]).clip(jnp.finfo(q.dtype).tiny)
    increases = 1 / (1 / transfers + 1 / transfers.T)  # exact for k-means
    pair_mass = mass + mass[:, None]
    entropies = xlogy(pair_mass, pair_mass) - xlogy(mass, mass) - xlogy(mass, mass)[:, None]
    scores = jnp.where(attempt % 2 == 0, increases / entropies.clip(TUNING.empty_mass), increases)
    factors = jnp.exp(TUNING.merge_noise * (attempt > 1) * read_noise(noise[::-1], attempt, len(slots)))
    scores = scores * factors * factors[:, None]
    scores = jnp.where(jnp.minimum(mass, mass[:, None]) < TUNING.empty_mass, -1, scores)
    is_allowed = (slots < k) & (slots[:, None] < k) & (mass[:, None] >= mass) & (slots[:, None] != slots)
    target, source = jnp.divmod(jnp.argmin(jnp.where(is_allowed, scores, jnp.inf)), len(slots))
    return jnp.where(slots[:, None] == source, 0, q + (slots[:, None] == target) * q[source]), slots == source


def _choose_seeds(guide: FeatureModel, q: Memberships, noise: Array, attempt: Any, count: int) -> Array:
    """`count` objects, one-hot. They go from the worst fitting objects to k-means++ sampling."""
    misfit = find_nearest(guide, guide.accumulate(q * guide.weights))[0] - compute_singleton_costs(guide)
    scores = jnp.where(guide.weights > 0, compute_log_misfit(misfit), -jnp.inf)
    draws = jax.vmap(lambda index: read_noise(noise, attempt * count + index, len(scores)))(jnp.arange(count))
    scores = scores + ((jnp.arange(count) + 1) / count)[:, None] ** 3 * draws
    return (scores == scores.max(axis=1, keepdims=True)).astype(q.dtype)


def propose_insertions(
    model: DenseModel, guide: FeatureModel, state: State, k: Any, noise: Float[Array, " length"], attempt: Any
) -> Insertions:
    """Grow candidate clusters, each independently of the others, with the existing clusters fixed.

    A cost that is not additive sees the candidates as the columns of a q, so it has only k of them.
    """
    is_additive = isinstance(model, FeatureModel)
    count = CANDIDATE_COUNT if is_additive else len(state.active)
    q, is_free = _free_slot(model, state, k, noise, attempt)
    reduced = fit_memberships(model, q, k)
    reduced = reduced._replace(active=reduced.active & ~is_free, beta=state.beta)
    log_normaliser = compute_softmax(compute_logits(model, reduced))[1]
    neighbor_count = min(TUNING.min_members, model.row_count)
    smoothing = TUNING.empty_mass / 10 / model.object_count

    def compute_log_ratios(weighted_memberships: Array) -> Array:
        coefficients = model.differentiate(model.accumulate(weighted_memberships + smoothing * model.weights))[1]
        return -model.project(state.beta * coefficients) - log_normaliser

    def gather_neighbors(_: Array | int, members: Array) -> Array:
        log_ratios = jnp.where(model.weights > 0, compute_log_ratios(members), -jnp.inf)
        return (log_ratios >= jax.lax.top_k(log_ratios, neighbor_count)[0].min(axis=1, keepdims=True)).astype(q.dtype)

    def update_candidates(_: Array | int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        weighted_memberships = carry[0] * model.weights
        shares = weighted_memberships.sum(axis=1) / model.object_count if model.learn_sizes else jnp.full(count, 1 / k)
        shares = shares.clip(mass_floor(q.dtype), 0.5)[:, None]
        log_odds = compute_log_ratios(weighted_memberships) + jnp.log(shares / (1 - shares))
        gains = jnp.sum((jax.nn.softplus(log_odds) + jnp.log1p(-shares)) * model.weights, axis=1)
        return jax.nn.sigmoid(log_odds), gains / model.object_count

    members = jax.lax.fori_loop(0, 2, gather_neighbors, _choose_seeds(guide, q, noise, attempt, count))
    memberships, gains = jax.lax.fori_loop(0, TUNING.growth_steps, update_candidates, (members, members[:, 0]))
    is_valid = jnp.isfinite(gains) & (is_additive | (jnp.arange(count) < k))
    return Insertions(q, is_free, jnp.nan_to_num(memberships), jnp.where(is_valid, gains, -jnp.inf))


def apply_insertion(model: DenseModel, insertions: Insertions, candidate: Any, k: Any) -> State:
    memberships = insertions.memberships[candidate]
    return fit_memberships(
        model, jnp.where(insertions.is_free[:, None], memberships, insertions.q * (1 - memberships)), k
    )
