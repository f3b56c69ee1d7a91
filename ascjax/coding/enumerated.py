"""I_β and its maximum for assignments of objects to clusters, by summing over all assignments."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from ascjax.coding.finite import (
    ShiftedCosts,
    compute_exact_information,
    compute_initial_betas,
    compute_log_weights,
    shift_costs,
)
from ascjax.coding.maximize import compute_value_and_slope, jit_solver, maximize_over_beta
from ascjax.coding.overlap import Counting, list_pairs, match_labels
from ascjax.coding.readout import create_information
from ascjax.coding.result import BITS_PER_NAT, Information
from ascjax.costs.base import Cost, Scalar
from ascjax.data.objects import count_objects
from ascjax.exact.assignments import BoundCost, encode_one_hot
from ascjax.exact.enumeration import compute_marginals, compute_orbits, count_orbits, decode_labels, enumerate_costs
from ascjax.meanfield.posterior import Posterior
from ascjax.meanfield.settings import MeanField
from ascjax.solvers.beta_search import StoppingCriteria


def _compute_log_transformations(
    first: ShiftedCosts, second: ShiftedCosts, beta: Scalar, n: int, k: int, counting: Counting
) -> Scalar:
    """log |T| by the literature's rules: n log k, or n times the entropy of the minimizers' cluster sizes."""
    uniform = jnp.asarray(n * math.log(k), first.excess.dtype)
    if counting == "uniform":
        return uniform
    labels = decode_labels(jnp.stack([first.excess.argmin(), second.excess.argmin()]), n, k)
    mean_entropy = jax.scipy.special.entr(encode_one_hot(labels, k).mean(axis=1)).sum() / 2
    # At β = 0 every hypothesis has the same weight, and the typical one has equal cluster sizes.
    return jnp.where(beta == 0, uniform, n * mean_entropy)


def _compute_posterior(costs: ShiftedCosts, beta: Scalar, n: int, k: int, exchangeable: bool) -> Posterior:
    log_probabilities = jax.nn.log_softmax(compute_log_weights(costs, beta))
    q = compute_marginals(log_probabilities, costs.excess.argmin(), n, k, exchangeable).T
    return Posterior(jnp.log(q + jnp.finfo(q.dtype).tiny ** 0.5), jnp.ones(k, bool))


def _stack_nats(results: Sequence[Information], n: int) -> Float[Array, " pairs"]:
    """I_β per object, from each pair's total."""
    return jnp.stack([result.nats for result in results]) / n


def _merge_results(factorized: Information, exact: Sequence[Information]) -> Information:
    """The `exact` values of each pair, with the per-object fields of `factorized`.

    `terms` is shifted so that its mean is the exact I_β.
    """
    assert factorized.terms is not None and factorized.pairwise_bits is not None
    nats = _stack_nats(exact, len(factorized.terms))
    bits = nats * BITS_PER_NAT
    rows, columns = np.transpose(list_pairs(len(factorized.pairwise_bits)))
    is_beta_positive = factorized.beta > 0
    return dataclasses.replace(
        exact[0],
        nats=nats.mean(),
        stderr=factorized.stderr * is_beta_positive,
        converged=jnp.isfinite(nats).all(),
        terms=(factorized.terms - factorized.nats) * is_beta_positive + nats.mean(),
        q=factorized.q,
        pairwise_bits=factorized.pairwise_bits.at[rows, columns].set(bits).at[columns, rows].set(bits),
    )


@jit_solver
def _solve(
    cost_vectors: Sequence[Array], beta: Scalar | None, n: int, k: int, exchangeable: bool, counting: Counting
) -> Information:
    costs = [shift_costs(vector) for vector in cost_vectors]
    orbits = compute_orbits(n, k) if counting == "posterior" else None

    def evaluate_pair(first: ShiftedCosts, second: ShiftedCosts, beta: Scalar) -> Information:
        if orbits is not None:
            return compute_exact_information(first, second, beta, orbits, count_orbits(n, k))
        log_transformations = _compute_log_transformations(first, second, beta, n, k, counting)
        return compute_exact_information(first, second, beta, log_transformations)

    def evaluate_pairs(costs: Sequence[ShiftedCosts], beta: Scalar) -> list[Information]:
        return [evaluate_pair(costs[first], costs[second], beta) for first, second in list_pairs(len(costs))]

    def compute_information(beta: Scalar) -> Information:
        weights = jnp.ones(n)
        posteriors = [_compute_posterior(instance, beta, n, k, exchangeable) for instance in costs]
        matchings = match_labels(posteriors, weights) if exchangeable else None
        unused_log_zs = [jnp.zeros_like(beta)] * len(costs)
        factorized = create_information(
            posteriors, matchings, unused_log_zs, [jnp.array(True)], beta, weights, "posterior"
        )
        return _merge_results(factorized, evaluate_pairs(costs, beta))

    if beta is not None:
        return compute_information(beta)
    fixed_costs = jax.lax.stop_gradient(costs)

    def compute_nats(beta: Scalar) -> Scalar:
        return _stack_nats(evaluate_pairs(fixed_costs, beta), n).mean()

    return maximize_over_beta(
        functools.partial(compute_value_and_slope, compute_nats),
        compute_information,
        compute_initial_betas(fixed_costs),
        StoppingCriteria(MeanField().precision),
    )


def solve_by_enumeration(
    cost: Cost, xs: Sequence[PyTree], k: int, beta: Scalar | None, counting: Counting
) -> Information:
    """The exact I_β at `beta`, or its maximum if that is None.

    With `counting="posterior"`, n·I_β is the log of ΔZ over its mean under permutations of the objects.
    """
    n = count_objects(xs[0])
    cost_vectors = [enumerate_costs(BoundCost(cost, x), n, k) for x in xs]
    return _solve(cost_vectors, beta, n, k, cost.exchangeable, counting)
