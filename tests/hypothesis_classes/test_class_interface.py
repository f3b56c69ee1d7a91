"""User-defined hypothesis classes, and `Location`."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp
from scipy.stats import norm

import ascjax as asc
from ascjax.hypothesis_classes import HypothesisClass, Location


class Bits(HypothesisClass):
    """Bit strings under the Hamming cost."""

    unit: jax.Array

    def log_partition(self, beta, *xs):
        ones = sum(xs)
        return jnp.logaddexp(-beta * self.unit * ones, -beta * self.unit * (len(xs) - ones)).sum()

    def size(self, x):
        return len(x)


class TopSubset(HypothesisClass):
    """Subsets of 5 items. log Z is correct, but `logaddexp(-inf, -inf)` makes its derivative in β NaN."""

    def log_partition(self, beta, *xs):
        def add_item(row, value):
            return jnp.logaddexp(row, jnp.concatenate([jnp.array([-jnp.inf]), row[:-1] - beta * value])), None

        return jax.lax.scan(add_item, jnp.array([0.0] + [-jnp.inf] * 5), sum(xs))[0][-1]


SENT = np.arange(100) % 2 * 1.0
RECEIVED = np.where(np.arange(100) < 10, 1 - SENT, SENT)
POINT1 = np.array([0.3, -1.2, 2.0])
POINT2 = np.array([0.5, -1.0, 1.7])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_custom_class_matches_the_binary_symmetric_channel_in_any_unit(unit):
    result = asc.capacity(Bits(jnp.float32(unit)), SENT, RECEIVED)
    assert result.converged
    assert result.bits == pytest.approx(0.5310044, abs=1e-5)
    assert result.beta * unit == pytest.approx(2.887271, rel=1e-3)
    total = result.log_transformations + result.log_delta_z - result.log_z1 - result.log_z2
    assert total / 100 == pytest.approx(float(result.nats), abs=1e-5)
    assert np.nanmax(result.path.nats) == pytest.approx(float(result.nats), abs=1e-5)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("seed", range(6))
def test_capacity_with_a_nan_derivative_matches_a_dense_grid(seed, unit):
    rng = np.random.default_rng(seed)
    x1, x2 = unit * (rng.normal(size=14) + rng.normal(scale=0.2 + seed / 10, size=(2, 14)))
    assert np.isnan(jax.grad(TopSubset().log_partition)(1 / unit, x1))
    subsets = np.array(list(itertools.combinations(range(14), 5)))
    betas = np.geomspace(1e-2, 1e3, 600)[:, None] / unit
    log_z1, log_z2, log_delta_z = (logsumexp(-betas * x[subsets].sum(axis=1), axis=1) for x in (x1, x2, x1 + x2))
    expected = np.log(len(subsets)) + np.max(log_delta_z - log_z1 - log_z2)
    result = asc.capacity(TopSubset(), x1, x2)
    assert result.converged
    assert result.nats == pytest.approx(expected, rel=1e-3)


def test_new_data_of_the_same_shape_are_not_traced_again():
    traced_shapes = []

    class RecordingBits(Bits):
        def log_partition(self, beta, *xs):
            traced_shapes.append(xs[0].shape)
            return super().log_partition(beta, *xs)

    asc.capacity(RecordingBits(jnp.float32(1)), SENT, RECEIVED)
    traced_shapes.clear()
    asc.capacity(RecordingBits(jnp.float32(2)), RECEIVED, SENT)
    assert traced_shapes == []


def test_no_agreement_gives_zero():
    result = asc.capacity(Bits(jnp.float32(1)), SENT, np.where(np.arange(100) < 55, 1 - SENT, SENT))
    assert (result.nats, result.beta, result.converged) == (0, 0, True)


def test_location_matches_closed_form():
    squared_distance = np.sum((POINT1 - POINT2) ** 2)
    result = asc.capacity(Location(volume=1e3), POINT1, POINT2)
    assert result.beta == pytest.approx(6 / squared_distance, rel=1e-4)
    assert result.nats == pytest.approx(np.log(1e3) - 1.5 * np.log(2 * np.pi * np.e * squared_distance / 3), rel=1e-5)


def test_location_under_jit_and_grad():
    gradient = jax.jit(jax.grad(lambda a: asc.capacity(Location(volume=1e3), a, POINT2).nats))(POINT1)
    np.testing.assert_allclose(gradient, -3 * (POINT1 - POINT2) / np.sum((POINT1 - POINT2) ** 2), rtol=1e-3)


def test_location_matches_quadrature():
    x1, x2 = np.random.default_rng(0).normal(1, 1, (2, 4, 3))

    def integrate_log_z(rows):
        def compute_integrand(c, column):
            return norm.pdf(c, 0.5, 2) * np.exp(-0.7 * np.sum((c - column) ** 2) / 2)

        return sum(np.log(quad(compute_integrand, -9, 9, args=(column,), epsabs=0)[0]) for column in rows.T)

    model = Location(0.5, 2.0)
    log_delta_z = integrate_log_z(np.vstack([x1, x2]))
    result = asc.information(model, x1, x2, beta=0.7)
    expected = integrate_log_z(x1), log_delta_z, log_delta_z - integrate_log_z(x1) - integrate_log_z(x2)
    np.testing.assert_allclose([result.log_z1, result.log_delta_z, result.nats], expected, rtol=1e-5)
    assert model.log_partition(0.7, x1, x2) == pytest.approx(log_delta_z, rel=1e-5)


def test_default_prior_is_scale_invariant():
    nats = [asc.capacity(Location(), unit * POINT1, unit * POINT2).nats for unit in (1, 1e-5, 1e5)]
    assert nats[0] > 1
    np.testing.assert_allclose(nats, nats[0], rtol=1e-5)


def test_three_instances_give_the_mean_over_pairs():
    model = Location(scale=2.0)
    point3 = POINT1 + 0.4
    pair_bits = [
        asc.information(model, *pair, beta=3.0).bits for pair in [(POINT1, POINT2), (POINT1, point3), (POINT2, point3)]
    ]
    result = asc.information(model, POINT1, POINT2, point3, beta=3.0)
    np.testing.assert_allclose(result.pairwise_bits[np.triu_indices(3, 1)], pair_bits, rtol=1e-5)
    assert result.bits == pytest.approx(np.mean(pair_bits), rel=1e-5)


def test_unbounded_information_is_not_converged():
    assert not asc.capacity(Location(), POINT1, POINT1).converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: asc.capacity(Location, POINT1, POINT2), "instance of a subclass"),
        (lambda: asc.capacity(Location(), POINT1, POINT2[:2]), "same shape"),
        (lambda: asc.capacity(Location(), POINT1, POINT2 * np.nan), "missing value"),
        (lambda: Location(scale=0), "positive"),
        (lambda: Location(scale=1, volume=1), "one prior"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
