"""From each instance's posterior to I_β: its slope for the ascent, and the full result."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ascjax.coding.overlap import Counting, PerObject, compute_overlaps, list_pairs
from ascjax.coding.result import BITS_PER_NAT, Information
from ascjax.costs.base import Scalar
from ascjax.data.pytrees import tree_take
from ascjax.meanfield.posterior import Memberships, Posterior


def compute_overlap_and_slope(
    posteriors: Sequence[Posterior],
    slopes: Sequence[Memberships],
    matchings: Any,
    weights: PerObject,
    counting: Counting,
) -> tuple[Scalar, Scalar]:
    """I_β, and its change when each log q changes by `slopes`."""

    def compute_nats(log_qs: list[Memberships]) -> Scalar:
        moved = [posterior._replace(log_q=log_q) for posterior, log_q in zip(posteriors, log_qs, strict=True)]
        return jnp.mean(compute_overlaps(moved, matchings, weights, counting).terms * weights)

    return jax.jvp(compute_nats, ([posterior.log_q for posterior in posteriors],), (list(slopes),))


def fill_pair_matrix(pair_values: Any, instance_count: int) -> Any:
    """The symmetric matrix with a value for each of `list_pairs`, and NaN on its diagonal."""
    indices = np.zeros((instance_count, instance_count), int)
    indices[np.triu_indices(instance_count, 1)] = np.arange(len(list_pairs(instance_count)))
    return pair_values[indices + indices.T] + np.where(np.eye(instance_count), np.float32("nan"), np.float32(0))


def create_information(
    posteriors: Sequence[Posterior],
    matchings: Any,
    log_zs: Any,
    converged: Any,
    beta: Scalar,
    weights: PerObject,
    counting: Counting,
    excess: Float[Array, " instances"] | None = None,
) -> Information:
    """log ΔZ = log Z1 + log Z2 + Σ_i log Σ_k q1 q2, and all that follows from it.

    `excess` is, per object, minus the log of the weight that each posterior has in its instance's mixture.
    """
    object_count = len(weights)
    terms, log_agreement = compute_overlaps(posteriors, matchings, weights, counting)
    log_transformations = jnp.sum(terms[0] - log_agreement[0])
    if excess is not None:
        pair_excess = excess[np.array(list_pairs(len(posteriors)))].sum(axis=1, keepdims=True)
        terms = terms - pair_excess
        log_agreement = log_agreement - pair_excess
    pair_nats = jnp.mean(terms * weights, axis=1)
    terms = terms.mean(axis=0)
    nats = pair_nats.mean()
    variance = jnp.mean(((terms - nats) * weights) ** 2) / max(object_count - 1, 1)
    if matchings is not None:
        posteriors = [posteriors[0], *map(tree_take, posteriors[1:], matchings)]
    return Information(
        nats=nats,
        stderr=jnp.sqrt(jnp.where(variance > 0, variance, 1)) * (variance > 0) * BITS_PER_NAT,
        beta=beta,
        converged=jnp.stack(converged).all() & jnp.isfinite(nats),
        log_z1=log_zs[0],
        log_z2=log_zs[1],
        log_delta_z=log_zs[0] + log_zs[1] + log_agreement[0].sum(),
        log_transformations=log_transformations,
        terms=terms,
        q=jnp.stack([jnp.exp(posterior.log_q).T for posterior in posteriors]),
        pairwise_bits=fill_pair_matrix(pair_nats * BITS_PER_NAT, len(posteriors)),
    )
