"""`select` from end to end. Tables have one shape where they can, so that they share compiled code."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score as ari
from user_costs import make_regression_mixture, regression_cost

import ascjax as asc

N = 480
TRUTH = np.arange(N) % 3
CENTRES = np.array([[0, 0], [5, 0], [0, 5.0]])
X, AGAIN = CENTRES[TRUTH] + np.random.default_rng(0).normal(size=(2, N, 2))
KS = range(1, 11)


@pytest.fixture(scope="module")
def blobs():
    return asc.select(X)


def test_blobs_are_found_and_the_summary_names_the_split(blobs):
    assert (blobs.k, blobs.n_groups, blobs.split) == (3, 3, "thinning")
    assert "3 resolvable clusters in 3 separated groups" in blobs.summary()
    assert "Split: thinning, 3 draws pooled. It assumes" in blobs.summary()


def test_probabilities_are_the_true_posterior_for_old_and_new_rows(blobs):
    order = [np.bincount(blobs.labels[c == TRUTH]).argmax() for c in range(3)]
    for x, found in (X, blobs.probabilities), (AGAIN, blobs.predict_proba(AGAIN)):
        posterior = softmax(-((x[:, None] - CENTRES) ** 2).sum(axis=2) / 2, axis=1)
        assert np.abs(found[:, order] - posterior).max(axis=1).mean() < 0.01
    np.testing.assert_array_equal(blobs.predict(X), blobs.groups)


def test_units_and_row_order_change_nothing(blobs):
    order = np.random.default_rng(1).permutation(N)
    other = asc.select(X[order] * [1e20, 1e-20] + [0, 1e-17])
    assert ari(other.groups, blobs.groups[order]) == 1
    assert other.bits == pytest.approx(blobs.bits, abs=1e-3)


def test_one_gaussian_has_no_clusters():
    found = asc.select(X - CENTRES[TRUTH])
    assert (found.k, found.n_groups, found.bits) == (1, 1, 0)


def test_noise_beyond_the_spread_of_the_data_makes_no_clusters():
    cloud = X - CENTRES[TRUTH]
    assert asc.select(cloud, noise=10, k=range(1, 4)).k == 1
    for second in np.ones(N), 2 * cloud[:, 0]:
        assert asc.select(np.column_stack([cloud[:, 0], second])).k == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_stated_noise_sets_the_resolution_and_not_the_groups(seed):
    found = asc.select(X, noise=0.25, k=KS, seed=seed)
    assert found.k > 6
    assert found.n_groups == 3


def test_moons_are_many_clusters_in_two_groups():
    x, truth = make_moons(N, noise=0.06, random_state=0)
    found = asc.select(x, k=KS)
    assert found.k > 2 == found.n_groups
    assert ari(truth, found.groups) > 0.98
    np.testing.assert_array_equal(found.group_of_cluster[found.labels], found.groups)


def test_rows_with_missing_values_are_kept_and_placed_by_the_rest():
    x = X.copy()
    x[0], x[1], x[2] = np.nan, [6, np.nan], [np.nan, -1]
    found = asc.select(pd.DataFrame(x, index=[f"r{i}" for i in range(N)]))
    np.testing.assert_allclose(found.probabilities[0], 1 / 3, atol=0.03)
    np.testing.assert_allclose(np.sort(found.probabilities[2]), [0, 0.5, 0.5], atol=0.15)
    assert found.groups[1] == np.bincount(found.groups[TRUTH == 1]).argmax()
    assert "'r0', 'r1', 'r2'" in found.summary()
    with pytest.raises(ValueError, match=r"rows 0, 1, 2\. GaussianMixture"):
        asc.select(x, costs=asc.costs.GaussianMixture())


def test_replicates_in_other_units_agree_and_beta_keeps_the_first_ones():
    plain = asc.select(X, AGAIN, costs="kmeans", k=KS)
    scaled = asc.select(X * 1e-20, AGAIN * 1e3, costs="kmeans", k=KS)
    assert (scaled.k, scaled.n_groups) == (plain.k, plain.n_groups) == (3, 3)
    assert scaled.beta * 1e-40 == pytest.approx(plain.beta, rel=0.2)
    assert "rescaled" in scaled.summary()
    assert ari(asc.select(X * [1e3, 1], AGAIN * [1e3, 1], k=KS).groups, plain.groups) > 0.98


@pytest.mark.slow
def test_sparse_counts_with_unequal_depths():
    rng = np.random.default_rng(0)
    profiles, depths = rng.lognormal(0, 1, 100) * rng.lognormal(0, 0.5, (3, 100)), rng.lognormal(0, 0.6, (N, 1))
    counts = sparse.csr_array(rng.poisson(depths * profiles[TRUTH]))
    found = asc.select(counts)
    assert (found.split, found.n_groups) == ("counts", 3)
    assert ari(TRUTH, found.groups) > 0.95
    np.testing.assert_array_equal(found.predict(counts), found.groups)
    assert asc.select(rng.poisson(depths * profiles[0])).n_groups == 1


@pytest.mark.slow
def test_one_graph_with_a_lone_node():
    graph = nx.planted_partition_graph(4, N // 4, 0.15, 0.01, seed=0)
    graph.add_node("lone")
    found = asc.select(graph)
    assert (found.split, found.n_groups) == ("edges", 4)
    assert ari(np.arange(N) // (N // 4), found.groups[:N]) > 0.99
    np.testing.assert_allclose(found.probabilities[N], 1 / 4, atol=0.02)


def test_heavy_tailed_degrees_make_no_communities():
    assert asc.select(nx.barabasi_albert_graph(N, 5, seed=0)).n_groups == 1


@pytest.mark.parametrize(
    ("xs", "options", "message"),
    [
        ((X,), {"split": "half"}, "split must be one of"),
        ((X,), {"sizes": "equal"}, "sizes must be one of"),
        ((X,), {"seed": -1}, "seed must be"),
        ((X,), {"split": "edges"}, "wrap an adjacency matrix"),
        ((X,), {"split": "columns", "noise": 1}, "noise belongs to"),
        ((X, AGAIN), {"split": "columns"}, "2 instances were given"),
        ((np.where(X > 7, np.inf, X),), {}, "infinite value in row"),
    ],
)
def test_bad_input_is_refused_by_name(xs, options, message):
    with pytest.raises(ValueError, match=message):
        asc.select(*xs, **options)


def test_one_extreme_value_is_named_and_hides_no_group():
    spoiled = X.copy()
    spoiled[7, 1] = 999_999
    found = asc.select(spoiled)
    assert found.n_groups == 3 and ari(TRUTH, found.groups) > 0.9 and "outliers in rows 7." in found.summary()
    assert found.outliers[7]


@pytest.mark.parametrize("seed", range(3))
def test_one_profile_at_two_depths_is_one_cluster(seed):
    counts = np.random.default_rng(seed).poisson(np.resize([2, 20], N)[:, None] * np.ones(30))
    found = asc.select(counts)
    assert (found.split, found.k) == ("counts", 1)


@pytest.mark.slow
def test_a_loud_column_does_not_drown_a_sparse_table():
    table = np.repeat(CENTRES[TRUTH], 15, axis=1) + np.random.default_rng(0).normal(size=(N, 30))
    table[:, 0] = 1000 * np.random.default_rng(1).normal(size=N)
    assert ari(TRUTH, asc.select(sparse.csr_array(table)).groups) > 0.95


def test_scattered_outliers_are_flagged_and_make_no_groups():
    x = np.vstack([X[:-15], np.random.default_rng(0).uniform(-60, 60, (15, 2))])
    found = asc.select(x)
    assert (found.k, found.n_groups) == (3, 3)
    assert found.outliers[-15:].sum() >= 13 and found.outliers[:-15].sum() <= 2


def test_bits_do_not_exceed_those_of_the_distinct_rows():
    found = asc.select(CENTRES[TRUTH])
    assert found.k == 3 and found.bits == pytest.approx(np.log2(3), abs=1e-3) and ari(TRUTH, found.labels) == 1
    assert asc.select(np.random.default_rng(0).integers(2, size=(N, 3))).bits == 0


@pytest.mark.slow
def test_unequal_spreads_choose_the_spherical_mixture():
    found = asc.select(2 * CENTRES[TRUTH] + np.array([0.3, 1, 2.5])[TRUTH, None] * (X - CENTRES[TRUTH]))
    assert (found.cost, found.k) == ("GaussianMixture(spherical)", 3) and ari(TRUTH, found.groups) > 0.97
    assert "Noise models tried" in found.summary()


@pytest.mark.slow
def test_a_compact_cluster_too_rare_for_the_sample_is_a_group():
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(59_980) % 3, [3] * 20]
    found = asc.select(np.r_[CENTRES, [[20, 20]]][labels] + rng.normal(size=(len(labels), 2)))
    assert found.n_groups == 4 and np.array_equal(found.groups == 3, labels == 3) and not found.outliers[-20:].any()


@pytest.mark.slow
def test_groups_follow_a_users_cost():
    _, instances, labels = make_regression_mixture(0)
    tables = [np.column_stack(instance) for instance in instances]
    found = asc.select(*tables, costs=lambda q, table: regression_cost(q, tuple(table.T)), k=range(1, 5))
    assert found.n_groups == 3 and ari(labels, found.groups) > 0.9 and ari(labels, found.predict(tables[0])) > 0.9


def test_several_extreme_rows_hide_no_group():
    x = np.vstack([1e7 * np.random.default_rng(0).normal(size=(6, 2)), X[6:]])
    found = asc.select(x)
    assert found.n_groups == 3 and ari(TRUTH[6:], found.groups[6:]) > 0.9 and found.outliers[:6].all()


def test_predict_works_when_no_row_is_complete():
    x = np.column_stack([X, np.full(N, np.nan)])
    found = asc.select(x)
    assert found.n_groups == 3 and np.mean(found.predict(x) == found.groups) > 0.98


def test_fewer_clusters_than_groups_join_whole_groups():
    found = asc.select(X + 2 * CENTRES[TRUTH], k=2)
    assert found.n_groups == 2 and all(len(set(found.groups[label == TRUTH])) == 1 for label in range(3))
