import ipaddress
import json
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import on_devices
import on_explicit_mesh
import pytest
from jax import export
from samples import four_gaussians

import ascjax as asc
from ascjax.costs.names import cost_named


def start(devices, *arguments):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, on_devices.__file__, *arguments]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def check(processes, expected):
    try:
        for process in processes:
            found = json.loads(process.communicate(timeout=400)[0].splitlines()[-1])
            np.testing.assert_allclose(found["figures"], expected["figures"], atol=1e-4)
            assert found["largest gather"] < on_devices.N // 4
    finally:
        for process in processes:
            process.kill()


def host_name_is_loopback():
    try:
        return all(
            ipaddress.ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(socket.gethostname(), 0)
        )
    except OSError:
        return False


@pytest.fixture(scope="module")
def one_device():
    return on_devices.measure(None)


def test_arrays_on_explicit_axes_give_the_one_device_capacity():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, on_explicit_mesh.__file__], env=environment, text=True)
    assert json.loads(output) == pytest.approx(float(on_explicit_mesh.compute_bits(*four_gaussians()[:2])), abs=1e-4)


@pytest.mark.slow
def test_four_devices_give_the_one_device_capacity_and_gradient(one_device):
    check([start(4)], one_device)


@pytest.mark.skipif(not host_name_is_loopback(), reason="Gloo would listen on the address of the host's name")
@pytest.mark.slow
def test_two_processes_give_the_one_device_capacity_and_gradient(one_device):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    check([start(1, address, process) for process in "01"], one_device)


def assert_exact_products(function, *arguments):
    exported = export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    products = [line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line]
    assert exported.platforms == ("cuda", "tpu") and products
    assert [line for line in products if "HIGHEST" not in line] == []


def test_the_gradient_lowers_for_accelerators_with_exact_matrix_products():
    assert_exact_products(jax.value_and_grad(on_devices.bits), np.ones(2, "f"), *on_devices.instances(on_devices.N))


GRAPH_COSTS = "modularity", "normalised-cut", "block-model"


@pytest.mark.parametrize(
    "name",
    [
        "kmeans",
        "pairwise",
        "correlation",
        "histogram",
        "gaussian-mixture",
        "student-mixture",
        "latent-class",
        *GRAPH_COSTS,
    ],
)
def test_a_cost_called_directly_has_exact_matrix_products(name):
    wrap = asc.Similarity if name in GRAPH_COSTS else lambda x: x
    gradient = jax.value_and_grad(lambda q, x: cost_named(name)(q, wrap(x)), (0, 1))
    assert_exact_products(gradient, np.ones((5, 2), "f"), np.ones((5, 5), "f"))


def test_other_direct_calls_have_exact_matrix_products():
    table, ridge = np.ones((5, 3), "f"), asc.classes.LinearRegression()
    assert_exact_products(lambda x: asc.Similarity.pearson(x).matrix, table)
    assert_exact_products(lambda x: ridge.predict(1.0, x, (x, x[:, 0])), table)
