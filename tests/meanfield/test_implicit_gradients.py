import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gradient_cases import EXACT, TRUTH, K, N, case

import ascjax as asc
from ascjax.costs.base import as_cost
from ascjax.meanfield.binding import bind_cost
from ascjax.meanfield.implicit import attach_derivatives
from ascjax.meanfield.state import compute_posterior, compute_update, fit_memberships

pytestmark = pytest.mark.usefixtures("float64")

STEP = 1e-6


def along_the_branch(name, solver=EXACT):
    """I_β as a function of (t, log β) and of the start. Without the search it compiles in half the time."""

    def nats(point, q):
        cost, *xs = case(name)(point[0])
        result = asc.information(cost, *xs, k=K, beta=jnp.exp(point[1]), solver=solver, init=q)
        return result.nats, result

    return nats


def differences(function, point):
    return np.array([function(point + h) - function(point - h) for h in STEP * np.eye(2)]) / (2 * STEP)


def assert_matches_differences(value_and_grad, beta, q):
    point = np.array([0, np.log(beta)])
    (_, result), gradient = value_and_grad(point, q)
    assert result.converged
    assert np.abs(gradient).min() > 1e-4
    np.testing.assert_allclose(gradient, differences(lambda p: value_and_grad(p, q)[0][0], point), rtol=1e-5)
    return result


@pytest.mark.parametrize(
    ("name", "beta"),
    [
        ("Pairwise", 8),
        ("Correlation", 0.2),
        ("GaussianMixture", 1.5),
        ("Histogram", 1),
        ("Modularity", 1),
        ("NormalisedCut", 400),
        ("user's cost", 2),
    ],
)
def test_gradient_of_the_posterior_in_the_data_the_parameters_and_beta(name, beta):
    """The fixed point comes from plain iteration here. What follows the posteriors is the same for all costs."""
    weights = np.random.default_rng(0).normal(size=(K, N))

    @jax.jit
    @jax.value_and_grad
    def projection(point):
        cost, x, _ = case(name)(point[0])
        model = bind_cost(as_cost(cost), [x], [K], "learned").model.select_instance(0).select_cluster_count(K)
        beta = jnp.exp(point[1])
        start = fit_memberships(model, jnp.asarray(TRUTH[0].T), K)._replace(beta=beta, converged=jnp.array(True))
        fixed_model, start = jax.lax.stop_gradient((model, start))
        end = jax.lax.fori_loop(
            0, 500, lambda _, state: state._replace(parameters=compute_update(fixed_model, state).target), start
        )
        state = attach_derivatives(model, end, beta, EXACT)
        return jnp.sum(weights * jnp.exp(compute_posterior(model, state).log_q))

    point = np.array([0, np.log(beta)])
    gradient = projection(point)[1]
    assert np.abs(gradient).min() > 1e-3
    np.testing.assert_allclose(gradient, differences(lambda p: projection(p)[0], point), rtol=1e-5)


def test_k_means_just_above_the_transition_and_with_degenerate_clusters():
    value_and_grad = jax.jit(jax.value_and_grad(along_the_branch("KMeans"), has_aux=True))
    critical = max(1 / (2 * np.linalg.eigvalsh(np.cov(x.T, bias=True))[-1]) for x in case("KMeans")(0.0)[1:])
    assert_matches_differences(value_and_grad, 1.01 * critical, TRUTH)

    one, rest = TRUTH[..., :1], 1 - TRUTH[..., :1]
    for start in [one, rest, 0 * rest], [one, rest / 2, rest / 2]:
        result = assert_matches_differences(value_and_grad, 0.5, np.concatenate(start, axis=-1))
        assert np.count_nonzero(result.q[0].sum(axis=0)) == 2

    (melted, _), gradient = value_and_grad(np.array([0, np.log(critical / 3)]), TRUTH)
    np.testing.assert_allclose([melted, *gradient], 0, atol=1e-12)


def test_second_derivatives_and_an_unfinished_solve():
    point = np.array([0, np.log(0.5)])

    @jax.jit
    def derivatives(point):
        gradient = jax.grad(lambda point: along_the_branch("KMeans")(point, TRUTH)[0])
        return jax.vmap(lambda direction: jax.jvp(gradient, (point,), (direction,)))(jnp.eye(2))

    np.testing.assert_allclose(derivatives(point)[1], differences(lambda p: derivatives(p)[0][0], point), rtol=1e-5)

    hurried = along_the_branch("KMeans", asc.MeanField(max_steps=2))
    value, slope, result = jax.jit(lambda p: jax.jvp(lambda p: hurried(p, TRUTH), (p,), (p,), has_aux=True))(point)
    assert np.isfinite(value) and not result.converged and np.isnan(slope)


@pytest.mark.slow
def test_gradient_of_the_capacity_and_of_its_beta_from_numpy_data():
    _, x1, x2 = jax.device_get(case("KMeans")(0.0))

    def figures(scales):
        result = asc.capacity(asc.costs.KMeans(), x1 * scales[0], x2 * scales[1], k=K)
        assert result.q.shape == (2, N, K)
        return result.bits, result.beta

    (_, beta), backward = jax.vjp(figures, np.ones(2))
    of_bits, of_beta = (backward(tuple(row))[0] for row in np.eye(2))
    expected = differences(lambda scales: np.array(figures(1 + 100 * (scales - 1))), np.ones(2)) / 100
    np.testing.assert_allclose(np.column_stack([of_bits, of_beta]), expected, rtol=1e-4)
    # Scaling both instances by a leaves the capacity as it is, and divides β* by a².
    np.testing.assert_allclose([of_bits.sum(), of_beta.sum()], [0, -2 * beta], atol=1e-7)
