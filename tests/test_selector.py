import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from samples import four_gaussians, profiles, true_bits, users_kmeans
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.costs import Correlation, KMeans, Pairwise

X1, X2, SOURCES = four_gaussians()
KS = range(1, 7)


def select(x1=X1, x2=X2, costs=None, **options):
    return asc.select(x1, x2, costs=costs or [KMeans()], **{"k": KS} | options)


@pytest.mark.parametrize("cost", [KMeans(), users_kmeans], ids=["built in", "user's"])
@pytest.mark.parametrize("seed", range(4))
def test_the_published_four_gaussians(cost, seed):
    x1, x2, sources = four_gaussians(seed)
    found = select(x1, x2, [cost], seed=seed)
    assert found.k == 4 and found.bits == pytest.approx(1.5, abs=0.12)
    assert found.bits == pytest.approx(true_bits(x1, x2), abs=0.03)
    assert adjusted_rand_score(sources, found.labels) > 0.93
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1, atol=1e-5)
    assert (np.diff(np.bincount(found.labels)) <= 0).all()
    assert found.levels.bits.iloc[-1] == pytest.approx(found.bits, abs=2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_small_clusters_beside_a_large_one(seed):
    shares = 0.8, 0.1, 0.05, 0.05
    x1, x2, _ = four_gaussians(seed, shares)
    found = select(x1, x2)
    assert found.k == 4 and found.bits == pytest.approx(true_bits(x1, x2, shares), abs=0.05)


def test_costs_on_correlations_find_planted_profiles():
    x1, x2, sources = profiles()
    found = select(x1, x2, [Pairwise(), Correlation()])
    assert found.k == 3 and adjusted_rand_score(sources, found.labels) > 0.9
    assert list(found.table.cost) == ["Pairwise"] * 6 + ["Correlation"] * 6


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["normal", "lognormal", "shuffled"])
def test_unrelated_tables_give_one_cluster(kind, seed):
    rng, (x1, x2, _) = np.random.default_rng(seed), profiles(seed)
    tables = (x1, rng.permutation(x2)) if kind == "shuffled" else getattr(rng, kind)(size=(2, *x1.shape))
    found = select(*tables, [KMeans(), Pairwise(), Correlation()])
    assert (found.k, found.bits, found.n_groups) == (1, 0, 1)


def test_a_users_cost_finds_nothing_in_skewed_noise():
    assert select(*np.random.default_rng(0).exponential(size=(2, *X1.shape)), [users_kmeans]).k == 1


@pytest.mark.slow
def test_random_signed_graphs_give_one_cluster():
    upper = np.triu(np.random.default_rng(0).choice([-1.0, 1], (2, 120, 120)), 1)
    assert select(*(asc.Similarity(half + half.T) for half in upper), [Pairwise(), Correlation()]).k == 1


def test_units_offsets_and_row_order_change_nothing():
    base, order = select(), np.random.default_rng(0).permutation(len(X1))
    for change in (lambda x: 1000 * x, lambda x: x + 10_000, lambda x: x[order]):
        found = select(*(change(x.astype(np.float32)) for x in (X1, X2)))
        assert found.k == base.k and found.bits == pytest.approx(base.bits, abs=1e-3)
    np.testing.assert_array_equal(found.labels, base.labels[order])
    pd.testing.assert_frame_equal(select().table, base.table, check_exact=True)


def test_frames_are_aligned_by_id_and_may_have_different_columns():
    ids = [f"gene {number}" for number in range(len(X1))]
    second = pd.DataFrame(np.c_[X2, np.zeros(len(X2))], ids, list("uvw")).sample(frac=1, random_state=0)
    found = select(pd.DataFrame(X1, ids), second)
    assert list(found.ids) == ids and adjusted_rand_score(found.labels, select().labels) > 0.99


@pytest.mark.slow
def test_a_failed_candidate_is_marked_and_the_sweep_goes_on():
    def fussy(q, x):
        if q.shape[1] == 2:
            raise RuntimeError("not two")
        return users_kmeans(q, x) * (jnp.nan if q.shape[1] == 3 else 1)

    found = select(costs=[fussy], k=range(1, 5))
    assert found.k == 4
    assert [status.startswith("failed") for status in found.table.status] == [False, True, True, False]
    assert "not two" in found.table.status[1]


def test_constant_duplicate_and_identical_data_get_an_answer():
    constant = select(*np.ones((2, 120, 12)), [KMeans(), Pairwise(), Correlation()])
    assert constant.k == 1 and (constant.table.bits == 0).all()
    copies = np.repeat([[0.0, 0], [1, 0], [0, 1]], 100, axis=0)
    found = select(copies, copies)
    assert found.k == 3 and found.bits == pytest.approx(np.log2(3), abs=1e-3) and np.isfinite(found.beta)
    assert "plateau" in found.summary()


def test_a_winner_at_the_end_of_the_range_is_reported():
    assert "end of the range" in select(k=range(1, 4)).summary()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x2": X2[1:]}, "same objects"),
        ({"x1": pd.DataFrame(X1), "x2": pd.DataFrame(X2, range(1, 801))}, "same objects"),
        ({"x2": np.where(X2[5, 0] == X2, np.inf, X2)}, "infinite value in row 5"),
        ({"k": [2, 801]}, "number of objects"),
        ({"costs": [lambda q, x: q]}, "one real scalar"),
        ({"costs": ["kmedians"]}, "no cost named"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        select(**change)


def test_one_extreme_value_is_named_and_does_not_hide_the_clusters():
    spoiled = X1.copy()
    spoiled[7] = 9999
    for found in select(spoiled), asc.select(spoiled, X2):
        assert found.k == 4 and "has outliers" in found.summary() and "rescaled" not in found.summary()
    assert spoiled[7, 0] == 9999


@pytest.mark.slow
def test_the_default_range_widens_past_a_jagged_stretch():
    for rng in map(np.random.default_rng, range(3)):
        tables = 8 * np.eye(14)[np.arange(250) % 14] + rng.normal(size=(2, 250, 14))
        assert asc.select(*tables).k == 14


@pytest.mark.slow
def test_a_replicate_of_noise_is_named_and_left_out():
    noise = np.random.default_rng(0).normal(scale=4, size=X1.shape)
    found = asc.select(noise, X1, X2, k=range(1, 5))
    assert "Instance 1 looks like a bad replicate" in found.summary() and found.pairwise_bits.shape == (3, 3)
    np.testing.assert_array_equal(found.probabilities, asc.select(X1, X2, k=range(1, 5)).probabilities)
