"""Costs without sufficient statistics: their guided splits, and their search on a sample of a long table."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.meanfield import binding

N = 20_000
RATES = np.array([[6, 2, 1, 1, 0.01], [1, 6, 2, 1, 0.01], [2, 1, 6, 1, 0.01], [0.3, 0.3, 0.3, 0.3, 9]])


def counts(rare=0):
    rng = np.random.default_rng(rare)
    sources = rng.integers(3, size=N)
    sources[rng.choice(N, rare, replace=False)] = 3
    return *rng.poisson(RATES[sources], (2, N, 5)).astype(float), sources


def select(*xs, costs="histogram", **options):
    return asc.select(*xs, costs=costs, k=range(1, 6), **options)


def test_the_search_on_a_sample_ends_at_the_capacity_of_the_true_model(tmp_path):
    x1, x2, _ = counts()
    q1, q2 = (softmax(x @ np.log(RATES[:3]).T, axis=1) for x in (x1, x2))
    found = select(x1, x2, checkpoint=tmp_path)
    assert found.k == 3 and found.table.status[2] == "ok" and found.table.status[1] == "subsample"
    assert found.bits == pytest.approx(np.log2(3 * np.sum(q1 * q2, axis=1)).mean(), abs=found.stderr / 2)
    pd.testing.assert_frame_equal(select(x1, x2, checkpoint=tmp_path).table, found.table)


@pytest.mark.parametrize("spread", [1, 2.5])
def test_rows_with_very_unequal_totals_make_no_clusters_of_their_own(spread):
    rng = np.random.default_rng(1)
    rates = RATES[rng.integers(3, size=N)] * rng.lognormal(0, spread, (N, 1))
    found = select(*rng.poisson(rates, (2, N, 5)).astype(float))
    assert found.k == 3 and found.beta == pytest.approx(1, rel=0.15)


@pytest.mark.slow
def test_a_users_cost_may_allow_a_sample():
    class Squares(asc.costs.Cost):
        allows_sampling = property(lambda self: True)

        def __call__(self, q, x):
            return -((q.T @ x) ** 2).sum(axis=1) @ (1 / q.sum(axis=0))

    x1, x2, _ = counts()
    x1[:, 0], x2[:, 0] = 2 * x1[:, 0], 2 * x2[:, 0]  # so that one way to make two clusters is the best
    found, expected = (asc.select(x1, x2, costs=cost, k=[2, 3, 9]) for cost in (Squares(), "kmeans"))
    assert list(found.table.status) == ["subsample", "ok", "subsample"]
    assert found.bits == pytest.approx(expected.bits, abs=expected.stderr / 2)


def test_a_cluster_that_a_uniform_sample_would_miss_is_found():
    x1, x2, sources = counts(rare=12)
    found = select(x1, x2)
    assert found.k == 4
    np.testing.assert_array_equal(found.labels == 3, sources == 3)


def test_a_sample_covers_all_rows():
    x1, x2, _ = counts()
    x2[:8192] = x2[:8192][::-1]
    assert select(x1, x2).k == 3
    assert select(x1, x1[::-1]).k == 1


@pytest.mark.slow
def test_beta_follows_a_cost_that_grows_with_the_square_of_the_rows(monkeypatch):
    x1, x2, _ = counts()
    found = select(x1[:, :4], x2[:, :4], costs="correlation")
    monkeypatch.setattr(binding, "choose_sample_size", lambda *_: None)
    expected = select(x1[:, :4], x2[:, :4], costs="correlation")
    assert found.k == expected.k and found.bits == pytest.approx(expected.bits, abs=expected.stderr / 2)
    np.testing.assert_allclose(found.table.beta[1:3], expected.table.beta[1:3], rtol=0.3)


@pytest.mark.slow
def test_a_tied_mixture_finds_many_round_clusters_in_many_columns():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        sources = rng.integers(8, size=2000)
        x = 4 * np.eye(16)[sources] + rng.normal(size=(2000, 16))
        found = asc.mean_field(asc.costs.GaussianMixture("tied"), x, k=8, beta=1.0)
        assert adjusted_rand_score(sources, found.q.argmax(axis=1)) > 0.93
