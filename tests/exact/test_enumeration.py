import jax
import numpy as np
import pytest
from papers_truth import (
    CLUSTER_COUNT,
    HYPOTHESES,
    OBJECT_COUNT,
    compute_correlation_costs,
    compute_exact_nats,
    compute_kmeans_costs,
    make_graphs,
    make_tables,
)
from scipy.special import logsumexp, softmax

import ascjax as asc
from ascjax import papers
from ascjax.exact.enumeration import compute_orbits, count_orbits, decode_labels

KMEANS = asc.costs.KMeans()
EXACT = asc.Enumeration()


def test_all_costs_follow_the_definitions():
    x = make_tables()[0]
    graph = make_graphs()[0]
    np.testing.assert_allclose(papers.all_costs(KMEANS, x, CLUSTER_COUNT), compute_kmeans_costs(x), atol=1e-4)
    difference = papers.all_costs(
        asc.costs.Correlation(), asc.Similarity(graph), CLUSTER_COUNT
    ) - compute_correlation_costs(graph)
    assert np.ptp(difference) < 1e-5


def test_orbits_index_the_size_vectors_across_blocks():
    sizes = np.eye(3)[decode_labels(np.arange(3**9), 9, 3)].sum(axis=1)
    orbits = np.asarray(compute_orbits(9, 3))
    assert set(orbits) == set(range(count_orbits(9, 3)))
    assert len(np.unique(np.column_stack([sizes, orbits]), axis=0)) == count_orbits(9, 3)


@pytest.mark.parametrize("beta", [0.0, 0.3, 2.0, 40.0])
def test_information_is_the_overlap_over_its_mean_under_permutations(beta):
    xs = make_tables()
    first, second = map(compute_kmeans_costs, xs)
    result = asc.information(KMEANS, *xs, k=CLUSTER_COUNT, beta=beta, solver=EXACT)
    assert result.nats == pytest.approx(compute_exact_nats(first, second, beta), abs=1e-4)
    expected_logs = [logsumexp(-beta * costs) for costs in (first, second, first + second)]
    np.testing.assert_allclose([result.log_z1, result.log_z2, result.log_delta_z], expected_logs, rtol=1e-5, atol=1e-4)
    assert result.terms.mean() == pytest.approx(float(result.nats), abs=1e-5)
    sender, receiver, joint = papers.entropies(result, (first.min(), second.min()))
    assert sender + receiver - joint == pytest.approx(float(OBJECT_COUNT * result.bits), abs=1e-3)
    assert receiver == pytest.approx(
        np.log2(CLUSTER_COUNT**OBJECT_COUNT / np.exp(-beta * (second - second.min())).sum()), abs=1e-3
    )


@pytest.mark.parametrize("seed", range(4))
def test_capacity_is_the_maximum_of_a_grid(seed):
    xs = make_tables(seed=seed)
    grid = [
        asc.information(KMEANS, *xs, k=CLUSTER_COUNT, beta=beta, solver=EXACT).nats
        for beta in [0, *np.geomspace(0.03, 30, 40)]
    ]
    result = asc.capacity(KMEANS, *xs, k=CLUSTER_COUNT, solver=EXACT)
    assert result.converged and max(grid) - 1e-3 < result.nats < max(grid) + 5e-3


def test_marginals_are_exact_for_non_exchangeable_labels():
    word = np.array([0, 1, 2, 2, -1, 0])
    result = asc.information(papers.Hamming(), word, word, k=CLUSTER_COUNT, beta=0.7, solver=EXACT)
    posterior = softmax(-0.7 * (word != HYPOTHESES).sum(axis=1))
    np.testing.assert_allclose(result.q[0], np.tensordot(posterior, np.eye(CLUSTER_COUNT)[HYPOTHESES], 1), atol=1e-5)


def test_more_instances_give_the_mean_over_pairs():
    xs = make_tables(3)
    result = asc.information(KMEANS, *xs, k=CLUSTER_COUNT, beta=0.5, solver=EXACT)
    expected = compute_exact_nats(compute_kmeans_costs(xs[1]), compute_kmeans_costs(xs[2]), 0.5)
    assert result.pairwise_bits[2, 1] == pytest.approx(expected / np.log(2), abs=1e-4)
    assert result.bits == pytest.approx(np.nanmean(result.pairwise_bits), abs=1e-5)


def test_select_recovers_a_planted_partition():
    labels = np.arange(14) % 2
    xs = [8.0 * labels[:, None] + np.random.default_rng(seed).normal(size=(14, 2)) for seed in (0, 1)]
    selection = asc.select(*xs, costs=KMEANS, k=[1, 2], solver=EXACT)
    assert selection.k == 2 and len(set(zip(np.asarray(selection.labels), labels, strict=True))) == 2
    # There are 14 choose 7 subsets, and each defines the same partition as its complement.
    assert selection.bits == pytest.approx(np.log2(3432 / 2) / 14, abs=5e-3)


def test_invalid_input_raises():
    x = np.zeros((40, 2))
    with pytest.raises(ValueError, match=r"3\^40 assignments is past the limit"):
        asc.capacity(KMEANS, x, x, k=3, solver=EXACT)
    with pytest.raises(TypeError, match="solver must be"):
        asc.capacity(KMEANS, x, x, k=3, solver=asc.Enumeration)
    with pytest.raises(ValueError, match="overlap must be"):
        asc.capacity(KMEANS, x, x, k=3, overlap="sum")
    with pytest.raises(ValueError, match="compares two instances"):
        asc.capacity(KMEANS, x, x, x, k=3, overlap="joint")


def test_the_gradient_matches_finite_differences():
    x1, x2 = make_tables()
    gradient = jax.grad(lambda x: asc.information(KMEANS, x, x2, k=CLUSTER_COUNT, beta=0.5, solver=EXACT).nats)(x1)
    step = 1e-4 * np.random.default_rng(0).normal(size=x1.shape)
    above, below = (
        compute_exact_nats(compute_kmeans_costs(x1 + offset), compute_kmeans_costs(x2), 0.5) for offset in (step, -step)
    )
    assert np.sum(gradient * step) == pytest.approx((above - below) / 2, rel=1e-2)
