import jax
import numpy as np
import pytest
from samples import VARIANCE, four_gaussians, profiles, true_bits, users_kmeans

import ascjax as asc
from ascjax.costs import Correlation, KMeans, Pairwise

X1, X2, _ = four_gaussians()
CASES = {
    "kmeans": (KMeans(), X1, X2, 4),
    "pairwise": (Pairwise(), *profiles()[:2], 3),
    "correlation": (Correlation(), *profiles()[:2], 3),
}


@pytest.mark.parametrize("cost", [KMeans(), users_kmeans], ids=["statistics", "autodiff"])
@pytest.mark.parametrize("shares", [(0.25,) * 4, (0.8, 0.1, 0.05, 0.05)])
def test_capacity_is_that_of_the_true_parameters(cost, shares):
    for seed in range(3):
        x1, x2, _ = four_gaussians(seed, shares)
        result = asc.capacity(cost, x1, x2, k=4)
        assert result.converged and result.bits == pytest.approx(true_bits(x1, x2, shares), abs=0.05)
        assert result.beta == pytest.approx(1 / (2 * VARIANCE), rel=0.35)


@pytest.mark.parametrize(
    "case", ["kmeans", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pairwise", "correlation"))]
)
def test_the_ascent_matches_a_grid_with_a_tenth_of_its_solves(case):
    cost, x1, x2, k = CASES[case]
    result, quick = asc.capacity(cost, x1, x2, k=k), asc.MeanField(restarts=1, patience=1)
    grid = float(result.beta) * np.geomspace(0.03, 30, 200)
    best = max(asc.information(cost, x1, x2, k=k, beta=beta, solver=quick).bits for beta in grid)
    assert result.bits > best - 0.005 and result.solves <= 20


@pytest.mark.parametrize(
    "case", ["kmeans", *(pytest.param(name, marks=pytest.mark.slow) for name in ("pairwise", "correlation"))]
)
def test_the_slopes_of_the_ascent_match_finite_differences(case):
    cost, x1, x2, k = CASES[case]
    path = asc.capacity(cost, x1, x2, k=k).path
    for beta, slope in zip(path.beta[:2], path.slope[:2], strict=True):
        up, down = (asc.information(cost, x1, x2, k=k, beta=beta * np.exp(step)).nats for step in (0.02, -0.02))
        assert slope == pytest.approx(float(up - down) / 0.04, rel=0.02, abs=1e-3)


@pytest.mark.parametrize("counting", ["posterior", "type", "uniform"])
def test_each_counting_rule_follows_its_formula(counting):
    result = asc.information(KMeans(), X1, X2, k=4, beta=0.1, counting=counting)
    q1, q2 = np.asarray(result.q, float)
    sizes = np.bincount(np.r_[q1.argmax(axis=1), q2.argmax(axis=1)]) / (2 * len(q1))
    terms = {
        "posterior": np.log((q1 * q2 / ((q1 + q2).mean(axis=0) / 2)).sum(axis=1)),
        "type": np.log((q1 * q2).sum(axis=1)) - sizes @ np.log(sizes),
        "uniform": np.log((q1 * q2).sum(axis=1) * 4),
    }[counting]
    total = result.log_transformations + result.log_delta_z - result.log_z1 - result.log_z2
    assert result.nats == pytest.approx(terms.mean(), abs=1e-5) == total / len(q1)
    assert result.stderr == pytest.approx(terms.std(ddof=1) / len(q1) ** 0.5 / np.log(2), rel=1e-3)


def test_identical_instances_end_on_a_plateau_at_the_entropy_of_the_sizes():
    result = asc.capacity(KMeans(), X1, X1, k=4)
    sizes = np.asarray(result.q[0]).mean(axis=0)
    assert result.plateau and np.isfinite(result.beta)
    assert result.bits == pytest.approx(-sizes @ np.log2(sizes), abs=0.005)


def test_nothing_is_extracted_at_beta_zero_or_from_unrelated_instances():
    assert asc.information(KMeans(), X1, X2, k=4, beta=0.0).nats == pytest.approx(0, abs=1e-6)
    assert 0 <= asc.capacity(KMeans(), X1, np.random.default_rng(0).permutation(X2), k=4).bits < 0.01


def test_jit_vmap_and_grad_apply_to_a_users_cost():
    def bits(stretch):
        return asc.capacity(users_kmeans, X1 * stretch, X2 * stretch, k=4).bits

    stretches = np.array([[1, 0.6], [1, 0.61], [1, 0.59]], np.float32)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(bits)))(stretches)
    assert values[0] == pytest.approx(float(bits(stretches[0])), abs=1e-4)
    assert gradients[0, 1] == pytest.approx(float(values[1] - values[2]) / 0.02, rel=0.02)
