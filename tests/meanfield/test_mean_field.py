import numpy as np
import pytest
from samples import four_gaussians, profiles, users_kmeans
from scipy.special import entr, softmax
from sklearn import cluster

import ascjax as asc
from ascjax.costs import Correlation, KMeans

X = four_gaussians()[0]


@pytest.mark.parametrize("cost", [KMeans(), users_kmeans], ids=["statistics", "autodiff"])
def test_the_solution_satisfies_the_mean_field_equations(cost):
    beta, solution = 0.1, asc.mean_field(cost, X, k=4, beta=0.1)
    q = np.asarray(solution.q, float)
    sizes, distances = q.mean(axis=0), ((X[:, None] - q.T @ X / q.sum(axis=0)[:, None]) ** 2).sum(axis=-1)
    assert solution.converged and solution.clusters == 4
    np.testing.assert_allclose(q, softmax(np.log(sizes) - beta * distances, axis=1), atol=2e-4)
    log_z = -beta * (q * distances).sum() + entr(q).sum() + (q * np.log(4 * sizes)).sum()
    assert solution.log_z == pytest.approx(log_z, abs=0.02)


def test_clusters_part_at_the_first_phase_transition():
    critical = 1 / (2 * np.linalg.eigvalsh(np.cov(X.T, bias=True))[-1])
    below, above = (asc.mean_field(KMeans(), X, k=4, beta=factor * critical) for factor in (0.9, 1.1))
    assert below.clusters == 1 < above.clusters
    assert below.log_z == pytest.approx(len(X) * (np.log(4) - 0.9 * critical * X.var(axis=0).sum()), rel=1e-4)


def test_the_free_energy_never_rises_on_repulsive_couplings():
    x = profiles()[0]
    start = np.random.default_rng(0).dirichlet(np.ones(3), len(x))
    solvers = [asc.MeanField(max_steps=steps) for steps in range(1, 25)]
    log_z = [asc.mean_field(Correlation(), x, k=3, beta=5.0, init=start, solver=solver).log_z for solver in solvers]
    assert np.diff(log_z).min() > -1e-5 * abs(log_z[-1]) and log_z[-1] > log_z[0] + 1


def test_a_solve_that_is_cut_short_says_so():
    assert not asc.mean_field(KMeans(), X, k=4, beta=0.03, solver=asc.MeanField(max_steps=1)).converged


def test_cold_solutions_match_ten_restarts_of_scikit_learn():
    for rng in map(np.random.default_rng, range(3)):
        centres = rng.uniform(0, 40, (25, 2))
        x = centres[rng.choice(25, 1500, p=rng.dirichlet(np.full(25, 3)))] + rng.normal(size=(1500, 2))
        labels = np.asarray(asc.mean_field(KMeans(), x, k=25, beta=100.0).q).argmax(axis=1)
        cost = sum(((x[labels == label] - x[labels == label].mean(axis=0)) ** 2).sum() for label in set(labels))
        assert cost < 1.005 * cluster.KMeans(25, n_init=10, random_state=0).fit(x).inertia_


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": 801}, "number of objects"),
        ({"k": 2.5}, "whole number"),
        ({"beta": -1.0}, "beta"),
        ({"sizes": "equal"}, "sizes"),
        ({"x": np.where(X[3, 1] == X, np.inf, X)}, "infinite value in row 3, column 1"),
        ({"cost": lambda q, x: q.sum(axis=0)}, "one real scalar"),
        ({"cost": KMeans}, "not its class"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        asc.mean_field(**{"cost": KMeans(), "x": X, "k": 4, "beta": 0.1} | change)
