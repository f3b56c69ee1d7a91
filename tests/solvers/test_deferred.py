import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from ascjax.solvers.deferred import deferred

VALUES = np.arange(8, dtype=np.float32).reshape(4, 2) / 8


@jax.custom_jvp
def compute_sine(x):
    return jnp.sin(x)


@compute_sine.defjvp
def compute_sine_jvp(primals, tangents):
    (x,) = primals
    return deferred(jnp.sin, x, like=x), deferred(lambda x, tangent: jnp.cos(x) * tangent, x, *tangents, like=x)


def sum_sines(x):
    return compute_sine(x).sum()


def check_transformations(x):
    for function in jax.grad(sum_sines), jax.vmap(jax.grad(sum_sines)), jax.vmap(jax.grad(sum_sines), 1, 1):
        np.testing.assert_allclose(function(x), np.cos(VALUES), rtol=1e-6)
        np.testing.assert_allclose(jax.jit(function)(x), np.cos(VALUES), rtol=1e-6)
    batched_gradient = jax.jit(jax.grad(lambda x: jax.vmap(sum_sines)(x).sum()))(x)
    np.testing.assert_allclose(batched_gradient, np.cos(VALUES), rtol=1e-6)
    second_derivative = jax.jit(jax.grad(lambda x: jax.grad(sum_sines)(x).sum()))(x)
    np.testing.assert_allclose(second_derivative, -np.sin(VALUES), rtol=1e-6)
    for function in lambda x: deferred(jnp.sin, x, like=x), jax.vmap(lambda x: deferred(jnp.sin, x, like=x)):
        assert jax.make_jaxpr(function)(x).out_avals == [jax.typeof(x)]


def test_derivatives_and_batching_match_closed_forms():
    check_transformations(jnp.asarray(VALUES))


def test_vmap_with_no_batched_operand():
    x = jnp.asarray(VALUES[0])
    actual = jax.vmap(lambda offset: offset + deferred(jnp.sin, x, like=x))(jnp.arange(3.0))
    np.testing.assert_allclose(actual, np.arange(3)[:, None] + np.sin(VALUES[0]), rtol=1e-6)


def test_explicit_mesh_axes():
    # The device count is fixed when JAX initializes its backend, so this needs a new process.
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, __file__], env=environment, check=True, timeout=300)


if __name__ == "__main__":
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(AxisType.Explicit,))
    with jax.set_mesh(mesh):
        check_transformations(jax.device_put(VALUES, NamedSharding(mesh, PartitionSpec("rows"))))
