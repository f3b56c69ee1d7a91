import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gradient_cases import K, Robust, case

import ascjax as asc
from ascjax.costs.base import Custom
from ascjax.costs.closure import expose_closure


def test_a_jitted_function_may_close_over_a_beta_from_an_earlier_result():
    beta = jax.numpy.asarray(0.5)
    logits = np.random.default_rng(0).normal(size=(2, 30, 3))
    jitted = jax.jit(lambda logits: asc.agreement(*logits, beta=beta).nats)(logits)
    np.testing.assert_allclose(jitted, asc.agreement(*logits, beta=0.5).nats, atol=1e-6)


def test_a_closed_over_parameter_stays_out_of_the_search():
    """The search's loops have no reverse mode, so tracing alone shows this."""
    _, x1, x2 = case("user's cost")(0.0)

    def bits(width):
        return asc.information(lambda q, x: Robust(width)(q, x), x1, x2, k=K, beta=2.0).bits

    assert jax.eval_shape(jax.grad(bits), 1.0).shape == ()


def test_no_derivative_is_left_in_the_closure_whatever_the_instances_columns():
    q, xs = jnp.full((5, 2), 0.5), [np.arange(10.0).reshape(5, 2), np.arange(15.0).reshape(5, 3)]

    def total(width, hold):
        cost = expose_closure(Custom(lambda q, x: Robust(width)(q, x)), xs, [2])
        return sum(hold(cost)(q, jnp.asarray(x)) for x in xs)

    expected = jax.grad(lambda width: sum(Robust(width)(q, x) for x in xs))(1.0)
    assert jax.grad(total)(1.0, lambda cost: cost) == pytest.approx(expected)
    assert jax.grad(total)(1.0, jax.lax.stop_gradient) == 0
