import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samples import four_gaussians
from sklearn.metrics import adjusted_rand_score
from user_costs import ADDITIVE_REGRESSIONS, SPHERICAL_KMEANS, make_regression_mixture, regression_cost

import ascjax as asc
from ascjax.costs import AdditiveCost
from ascjax.meanfield import binding


def test_the_value_and_the_potentials_are_those_of_the_plain_function():
    data = make_regression_mixture(0)[1][0]
    q = np.random.default_rng(0).dirichlet(np.ones(3), 300).astype(np.float32)
    value, potentials = ADDITIVE_REGRESSIONS.potentials(q, ADDITIVE_REGRESSIONS.prepare(data))
    expected_value, expected_potentials = jax.value_and_grad(regression_cost)(q, data)
    assert value == pytest.approx(float(expected_value), rel=1e-5) == ADDITIVE_REGRESSIONS(q, data)
    np.testing.assert_allclose(potentials, expected_potentials, atol=1e-4)


def test_a_mixture_of_regressions_streams_its_rows(monkeypatch):
    _, instances, labels = make_regression_mixture(0, n=30_000)
    monkeypatch.setattr(binding, "get_resident_bytes", lambda mesh: 0)
    found = asc.select(*instances, costs=ADDITIVE_REGRESSIONS, k=range(1, 7))
    assert found.k == 3 and adjusted_rand_score(labels, found.labels) > 0.97


@pytest.mark.slow
def test_spherical_k_means_ignores_the_lengths_of_the_rows():
    rng = np.random.default_rng(0)
    labels = np.arange(900) % 3
    x1, x2 = rng.lognormal(size=(2, 900, 1)) * (4 * np.eye(3, 8)[labels] + rng.normal(size=(2, 900, 8)))
    found = asc.select(x1, x2, costs=SPHERICAL_KMEANS)
    assert found.k == 3 and adjusted_rand_score(labels, found.labels) > 0.99


def test_the_gradient_reaches_values_that_the_functions_close_over():
    x1, x2, _ = four_gaussians()
    start = asc.capacity(asc.costs.KMeans(), x1, x2, k=4)

    def compute_bits(stretch):
        cost = AdditiveCost(lambda row: jnp.append(row * stretch, 1), lambda sums: -(sums[:2] @ sums[:2]) / sums[2])
        return asc.information(cost, x1, x2, k=4, beta=0.1, init=start).bits

    value_and_grad = jax.jit(jax.value_and_grad(compute_bits))
    stretch = np.array([1, 0.7], np.float32)
    up, down = (value_and_grad(stretch + np.float32([0, step]))[0] for step in (0.01, -0.01))
    assert value_and_grad(stretch)[1][1] == pytest.approx(float(up - down) / 0.02, rel=0.01)


@pytest.mark.parametrize(
    ("functions", "cause"),
    [
        ((jnp.sum, jnp.sum), "one row to a vector"),
        ((jnp.ravel, jnp.ravel), "one real scalar"),
        ((jnp.ravel, 3), "functions"),
    ],
)
def test_malformed_functions_are_named(functions, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        asc.select(*four_gaussians()[:2], costs=AdditiveCost(*functions))


def test_encoded_forwards_the_members_of_its_cost():
    counts = np.random.default_rng(0).poisson(3, (20, 4)).astype(np.float32)
    histogram = asc.encoders.Encoded(jnp.square, asc.costs.Histogram())
    np.testing.assert_allclose(histogram.observations_per_object(histogram.prepare(counts)), np.sum(counts**2, axis=1))
    assert histogram.allows_sampling and histogram.decompose(counts) is not None
    mixture = asc.encoders.Encoded(jnp.square, asc.costs.GaussianMixture())
    np.testing.assert_allclose(mixture.splitting_coordinates(mixture.prepare(counts)).var(axis=0), 1, rtol=1e-4)
    assert asc.encoders.Encoded(jnp.square).row_statistics(counts)(slice(3)).shape == (3, 4)
