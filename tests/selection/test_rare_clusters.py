import numpy as np
import pytest
from scipy.special import softmax

import ascjax as asc

D = 32


def mixture(seed, shares, n, instances=2):
    """Unit Gaussians whose means lie 4.5 apart, so each object is further than that from its own mean."""
    rng, shares = np.random.default_rng(seed), np.divide(shares, sum(shares))
    means = 4.5 / 2**0.5 * np.linalg.qr(rng.normal(size=(D, D)))[0][: len(shares)]
    sources = rng.choice(len(shares), n, p=shares)
    return [np.float32(means[sources] + rng.normal(size=(n, D))) for _ in range(instances)], means, shares


@pytest.mark.parametrize("seed", range(3))
def test_several_rare_clusters_beside_large_ones_reach_the_true_posteriors_capacity(seed):
    xs, means, shares = mixture(seed, [1] * 5 + [0.025] * 2, 20_000)
    found = asc.select(*xs, costs="kmeans", k=range(1, 13))
    q1, q2 = (softmax(np.log(shares) + x @ means.T, axis=1) for x in xs)
    assert found.k == 7
    assert found.bits == pytest.approx(np.log2(q1 * q2 @ (1 / shares)).mean(), abs=2 * found.stderr)
    assert "not converged" not in set(found.table.status)


@pytest.mark.parametrize("large", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_cluster_is_found_where_no_beta_stands_out_without_it(large, seed):
    rng = np.random.default_rng(seed)
    sources = 40 * np.eye(4)[rng.integers(large, size=20_000)]
    sources[:30] = [40, 0, 0, 7]
    found = asc.select(*sources + rng.normal(size=(2, *sources.shape)), costs="kmeans", k=range(1, 9))
    assert found.k == large + 1
    assert np.sum((found.labels == large) != (np.arange(20_000) < 30)) <= 3


@pytest.mark.parametrize("instance_count", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_all_instances_take_the_same_of_two_rare_clusters(instance_count):
    xs, _, _ = mixture(0, [1, 1, 1, 0.04, 0.04], 20_000, instance_count)
    table = asc.select(*xs, costs="kmeans", k=range(1, 13)).table
    assert table.bits[3] > table.bits[2] + 0.04 and table.bits[4] > table.bits[3] + 0.04


def test_a_rare_cluster_or_outliers_in_one_instance_alone_are_no_cluster():
    for count, shift in (200, 3), (1, 8):
        (x1, x2), _, _ = mixture(0, [1, 1, 1], 20_000)
        x1[:count] += shift
        x2[count : 2 * count] -= shift
        assert asc.select(x1, x2, costs="kmeans", k=range(1, 13)).k == 3
