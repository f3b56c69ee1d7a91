"""Run by `test_devices.py` in a fresh interpreter, since the number of devices is fixed when JAX starts."""

import json
import re
import sys

import jax
import numpy as np

import ascjax as asc

N = 72_000  # large enough for posteriors to be read in blocks


def instances(n):
    rng = np.random.default_rng(0)
    centres = np.array([[3.0, 0], [-3, 0], [0, 4]])[rng.integers(3, size=n)]
    return [(centres + 1.5 * rng.normal(size=(n, 2))).astype(np.float32) for _ in range(2)]


def bits(stretch, x1, x2):
    return asc.capacity(asc.costs.KMeans(), x1 * stretch, x2 * stretch, k=3).bits


def measure(mesh):
    """With a mesh, each process hands over only its own rows."""
    xs, stretch = instances(N), np.array([1, 0.7], np.float32)
    if mesh:
        sharding = jax.NamedSharding(mesh, jax.P("objects"))
        own = [np.split(x, jax.process_count())[jax.process_index()] for x in xs]
        xs = [jax.make_array_from_process_local_data(sharding, x) for x in own]
    program = jax.jit(jax.value_and_grad(bits)).lower(stretch, *xs).compile()
    value, gradient = program(stretch, *xs)
    gathers = re.findall(r"= \(?\w+\[([\d,]*)\]\S* (?:all-gather|all-to-all)", program.as_text())
    largest = max((int(np.prod([int(size) for size in shape.split(",") if size])) for shape in gathers), default=0)
    found = asc.select(*instances(10_001), costs="kmeans", k=[3], mesh=mesh)
    return {"figures": [float(value), *map(float, np.asarray(gradient)), found.bits], "largest gather": largest}


if __name__ == "__main__":
    if len(sys.argv) > 1:
        address, process = sys.argv[1], int(sys.argv[2])
        jax.distributed.initialize(
            address, 2, process, coordinator_bind_address=address, cluster_detection_method="deactivate"
        )
    mesh = jax.make_mesh((jax.device_count(),), ("objects",), axis_types=(jax.sharding.AxisType.Auto,))
    print(json.dumps(measure(mesh)))
