"""The hypothesis classes under JAX's debugging modes, with concrete and with traced data."""

import jax
import numpy as np
import pytest

import ascjax as asc
from ascjax.hypothesis_classes import KernelRegression, LinearRegression, Location, LowRank, Matern, SpanningTrees

RNG = np.random.default_rng(0)
TABLES = RNG.normal(size=(12, 2)) @ RNG.normal(size=(2, 4)) + 0.2 * RNG.normal(size=(2, 12, 4))
CASES = {
    "location": (Location(np.zeros(4), np.ones(4)), lambda table: table),
    "low rank": (LowRank(2), lambda table: table),
    "linear": (LinearRegression([0, 1], degree=2), lambda table: (table[:, :3], table[:, 3])),
    "kernel": (KernelRegression(Matern(np.ones(3))), lambda table: (table[:, :3], table[:, 3])),
    "trees": (SpanningTrees(), lambda table: table @ table.T),
}


@pytest.mark.parametrize("name", CASES)
def test_no_implicit_rank_promotion_or_nan(name):
    model, make_instance = CASES[name]

    def compute_nats(table, beta):
        return asc.information(model, make_instance(table), make_instance(TABLES[1]), beta=beta).nats

    with jax.numpy_rank_promotion("raise"), jax.debug_nans(True):
        result = asc.capacity(model, *map(make_instance, TABLES))
        traced_nats, gradient = jax.jit(jax.value_and_grad(compute_nats))(TABLES[0], result.beta)
    assert result.converged and result.nats > 0
    assert traced_nats == pytest.approx(float(result.nats), rel=1e-3)
    assert np.isfinite(gradient).all()
