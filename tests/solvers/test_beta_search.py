import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ascjax.solvers.beta_search import StoppingCriteria, ValueAndSlope, initialize_beta_search, run_beta_search


def maximize(function, starts):
    def evaluate(beta, state):
        return ValueAndSlope(*jax.jvp(function, (beta,), (beta,))), state

    return run_beta_search(evaluate, initialize_beta_search(jnp.asarray(starts)), None, StoppingCriteria(1e-5))[0]


def test_a_smooth_maximum_is_found_from_any_start():
    def search_from(start):
        return maximize(lambda beta: beta * jnp.exp(1 - beta) - beta / 50, start[None])

    grid = np.geomspace(0.5, 2, 100_001)
    searches = jax.jit(jax.vmap(search_from))(np.geomspace(0.01, 100, 25, dtype=np.float32))
    betas = np.take_along_axis(searches.path.beta, searches.best[:, None], axis=1)
    np.testing.assert_allclose(betas, grid[np.argmax(grid * np.exp(1 - grid) - grid / 50)], rtol=1e-3)
    assert searches.converged.all() and not searches.plateau.any()


def test_a_function_that_levels_off_is_a_plateau():
    search = maximize(jnp.tanh, [0.1])
    assert search.converged and search.plateau and search.nats == pytest.approx(1, abs=1e-3)


def test_a_nan_slope_is_never_converged():
    search = maximize(lambda beta: beta * jnp.exp(1 - beta) + jnp.sqrt(beta - beta), [0.3, 1.0, 3.0])
    assert np.isfinite(search.nats) and not search.converged
