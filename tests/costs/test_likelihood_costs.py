"""The likelihood costs under JAX's transformations, and in the exact solvers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

import ascjax as asc
from ascjax.costs import BlockModel, LatentClass, StudentMixture

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("float64")]


def make_latent_classes(labels, rng):
    answers = rng.random((2, len(labels), 5)) < 0.15 + 0.7 * labels[:, None]
    tables = np.concatenate([answers, rng.normal(labels[:, None], size=(2, len(labels), 2))], axis=2)
    tables[rng.random(tables.shape) < 0.1] = np.nan
    direction = rng.normal(size=tables.shape) * (np.arange(7) >= 5)
    return lambda shift: (LatentClass(), *(tables + shift * direction))


def make_student_clusters(labels, rng):
    tables = 3 * labels[:, None] + rng.standard_t(3, (2, len(labels), 2))
    direction = rng.normal(size=tables.shape)
    return lambda shift: (StudentMixture(degrees_of_freedom=3 + 10 * shift), *(tables + shift * direction))


def make_disassortative_blocks(labels, rng):
    """Dense enough for one local optimum. Where optima cross, the capacity is not stationary in β."""
    probabilities = np.where(labels[:, None] == labels, 8, 24) / max(len(labels), 30)
    upper = np.triu(rng.random((2, len(labels), len(labels))) < probabilities, 1)
    weights = upper * rng.uniform(0.5, 1.5, upper.shape)
    direction = upper * rng.normal(size=upper.shape)
    return lambda shift: (BlockModel(), *(asc.Similarity(x + x.T) for x in weights + shift * direction))


CASES = [make_latent_classes, make_student_clusters, make_disassortative_blocks]


@pytest.mark.parametrize("make_case", CASES)
def test_the_gradient_of_the_capacity_matches_finite_differences_under_jit_and_vmap(make_case):
    create_problem = make_case(np.arange(120) % 2, np.random.default_rng(0))

    def compute_capacity(shift):
        result = asc.capacity(*create_problem(shift), k=2)
        return result.bits, result.beta

    (bits, betas), gradients = jax.jit(jax.vmap(jax.value_and_grad(compute_capacity, has_aux=True)))(jnp.zeros(2))
    assert 0.3 < bits[0] < 1
    # β is held, so that the residual slope of the ascent stays out of the difference.
    up, down = (asc.information(*create_problem(jnp.array(shift)), k=2, beta=betas[0]).bits for shift in (1e-4, -1e-4))
    np.testing.assert_allclose(gradients, (up - down) / 2e-4, rtol=1e-3)


@pytest.mark.parametrize("make_case", CASES)
def test_the_exact_solvers_sum_the_cost_of_hard_assignments(make_case):
    cost, *instances = make_case(np.arange(10) % 2, np.random.default_rng(0))(0.0)
    assignments = np.eye(2)[list(itertools.product(range(2), repeat=10))]
    costs = np.array([jax.jit(jax.vmap(cost.__call__, (0, None)))(assignments, x) for x in instances])
    result = asc.information(cost, *instances, k=2, beta=0.7, solver=asc.Enumeration(), counting="uniform")
    log_overlap = logsumexp(-0.7 * costs.sum(axis=0)) - logsumexp(-0.7 * costs, axis=1).sum()
    assert result.nats == pytest.approx(np.log(2) + log_overlap / 10)
    sampled = asc.information(cost, *instances, k=2, beta=0.7, solver=asc.Sampling())
    assert abs(sampled.log_z1 - logsumexp(-0.7 * costs[0])) < 4 * sampled.log_z1_stderr < 0.4
