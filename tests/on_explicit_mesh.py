"""Run by `test_devices.py` in a fresh interpreter: the capacity of arrays on `jax.make_mesh`'s default axes."""

import json

import jax
from samples import four_gaussians

import ascjax as asc


def compute_bits(x1, x2):
    return asc.capacity(asc.costs.KMeans(), x1, x2, k=4).bits


if __name__ == "__main__":
    mesh = jax.make_mesh((jax.device_count(),), ("objects",), axis_types=(jax.sharding.AxisType.Explicit,))
    xs = jax.device_put(four_gaussians()[:2], jax.NamedSharding(mesh, jax.P("objects")))
    print(json.dumps(float(compute_bits(*xs))))
