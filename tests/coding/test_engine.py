import itertools

import jax
import numpy as np
import pytest
from samples import four_gaussians
from sklearn.datasets import load_digits

import ascjax as asc
from ascjax.coding.mixture import choose_optima
from ascjax.coding.overlap import list_pairs

X1, X2, SOURCES = four_gaussians()
KMEANS = asc.costs.KMeans()


def get_digit_halves():
    images = load_digits().data
    is_black = (np.indices((8, 8)).sum(axis=0) % 2 == 0).ravel()
    return images[:, is_black], images[:, ~is_black]


def test_a_range_of_k_gives_each_k_its_own_result():
    results = asc.capacity(KMEANS, X1, X2, k=range(1, 6))
    assert results.q.shape == (5, 2, 800, 5) and results.probabilities.shape == (5, 800, 5) and results.bits[0] == 0
    for k in 2, 4:
        alone = asc.capacity(KMEANS, X1, X2, k=k)
        assert results.bits[k - 1] == pytest.approx(float(alone.bits), abs=1e-4)
        assert results.log_z1[k - 1] == pytest.approx(float(alone.log_z1), rel=1e-3)


def test_a_warm_start_ends_at_the_same_capacity_in_fewer_solves():
    first = asc.capacity(KMEANS, X1, X2, k=4)
    again = asc.capacity(KMEANS, X1, X2, k=4, init=first)
    assert again.converged and again.solves < first.solves and again.bits == pytest.approx(float(first.bits), abs=1e-5)
    labels = [2 * (x[:, 0] > 0) + (x[:, 1] > 0) for x in (X1, X2)]
    assert asc.capacity(KMEANS, X1, X2, k=4, init=labels).bits == pytest.approx(float(first.bits), abs=1e-5)


@pytest.mark.parametrize(
    ("init", "cause"),
    [
        (SOURCES, "shape"),
        (np.full((2, 800), 4), "between 0 and k - 1"),
        (np.full((2, 800, 4), np.nan), "negative or NaN"),
    ],
)
def test_a_malformed_start_is_refused(init, cause):
    with pytest.raises(ValueError, match=cause):
        asc.capacity(KMEANS, X1, X2, k=4, init=init)


@pytest.mark.parametrize("instance_count", [2, 3])
def test_the_chosen_optima_maximise_information_less_excess(instance_count):
    for rng in map(np.random.default_rng, range(10)):
        planted = rng.integers(4, size=instance_count)
        energies = rng.uniform(0, 0.3, (instance_count, 4)).astype(np.float32)
        scores = rng.uniform(0, 0.3, (len(list_pairs(instance_count)), 4, 4)).astype(np.float32)
        for pair, (first, second) in enumerate(list_pairs(instance_count)):
            scores[pair, planted[first], planted[second]] += 1.5 * (instance_count > 2)
        excess = energies - energies.min(axis=1, keepdims=True)

        def compute_value(choice, scores=scores, excess=excess):
            terms = enumerate(list_pairs(instance_count))
            return np.mean(
                [scores[p, choice[a], choice[b]] - excess[a, choice[a]] - excess[b, choice[b]] for p, (a, b) in terms]
            )

        expected = max(itertools.product(range(4), repeat=instance_count), key=compute_value)
        chosen, value = jax.jit(choose_optima)(scores, energies)
        assert tuple(chosen) == expected and value == pytest.approx(compute_value(expected), abs=1e-5)


def test_the_capacity_is_continuous_where_two_optima_cross():
    """At k=2 the four corners divide horizontally or vertically. Stretching one instance changes which it prefers."""
    results = [asc.capacity(KMEANS, X1 * [1.04, 1], X2 * [1, stretch], k=2) for stretch in np.linspace(0.94, 1.06, 13)]
    bits = np.array([result.bits for result in results])
    assert bits[0] - 0.25 < bits[-1] < bits[0] - 0.1 and np.abs(np.diff(bits)).max() < 0.05
    last = results[-1]
    total = last.log_transformations + last.log_delta_z - last.log_z1 - last.log_z2
    assert total / len(X1) == pytest.approx(float(last.nats), abs=1e-4)


def test_zero_capacity_says_whether_the_instances_have_structure():
    rng = np.random.default_rng(0)
    blobs = 8 * np.eye(4, 2)[SOURCES] + rng.normal(size=(2, 800, 2))
    shuffled = blobs[0], rng.permutation(blobs[1])
    noise = rng.normal(size=(2, 800, 2))
    assert asc.capacity(KMEANS, *shuffled, k=3).has_structure
    assert not asc.capacity(KMEANS, *noise, k=3).has_structure
    assert "but they differ" in asc.select(*shuffled, k=range(1, 7)).summary()
    assert "no clearly separated clusters of its own" in asc.select(*noise, k=range(1, 7)).summary()


def test_a_setting_that_does_not_bind_changes_no_row():
    default, changed = (
        asc.select(X1, X2, k=range(1, 7), solver=asc.MeanField(max_steps=steps)) for steps in (2000, 2001)
    )
    np.testing.assert_array_equal(default.table.bits, changed.table.bits)


@pytest.mark.slow
def test_on_the_digits_select_agrees_with_capacity_and_with_itself():
    halves = get_digit_halves()
    tables = [asc.select(*halves, costs="kmeans", k=range(1, 17), seed=seed).table for seed in range(4)]
    bits = np.array([table.bits for table in tables])
    assert bits.std(axis=0).mean() <= 0.04 and bits[:, 1:4].min() > 0.4
    for row in tables[0].query("status == 'ok'").itertuples():
        assert row.bits == pytest.approx(float(asc.capacity(KMEANS, *halves, k=row.k).bits), abs=0.03)


def test_strict_rank_promotion_and_debug_nans_are_respected():
    expected = asc.capacity(KMEANS, X1, X2, k=4).bits
    with jax.numpy_rank_promotion("raise"), jax.debug_nans(True):
        result = asc.capacity(KMEANS, jax.numpy.asarray(X1), jax.numpy.asarray(X2), k=4)
        assert result.bits == pytest.approx(float(expected), abs=1e-5) and result.probabilities.shape == (800, 4)
        assert asc.select(X1, X2, k=range(1, 7)).k == 4


@pytest.mark.slow
def test_the_engine_runs_with_jit_disabled():
    solver = asc.MeanField(restarts=1, patience=1, tolerance=1e-3)
    xs = X1[:64], X1[:64] + X2[:64] / 30
    expected = asc.capacity(KMEANS, *xs, k=4, solver=solver).bits
    with jax.disable_jit():
        assert asc.capacity(KMEANS, *xs, k=4, solver=solver).bits == pytest.approx(float(expected), abs=1e-3)
