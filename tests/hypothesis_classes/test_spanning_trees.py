import itertools

import jax
import numpy as np
import pytest
from scipy import sparse
from scipy.special import logsumexp, softmax

import ascjax as asc
from ascjax.hypothesis_classes import SpanningTrees

TREES = SpanningTrees()
EDGE_INDICES = np.triu_indices(6, 1)


def draw_symmetric_matrix(rng, n=6):
    matrix = np.triu(rng.normal(size=(n, n)), 1)
    return matrix + matrix.T


@pytest.fixture(scope="module")
def all_trees():
    """A row of edge indicators for each spanning tree on 6 nodes."""
    incidence = np.eye(6)[EDGE_INDICES[0]] - np.eye(6)[EDGE_INDICES[1]]
    subsets = np.array(list(itertools.combinations(range(15), 5)))
    trees = np.eye(15)[subsets[np.linalg.matrix_rank(incidence[subsets]) == 5]].sum(axis=1)
    assert len(trees) == 6**4
    return trees


def compute_tree_costs(trees, x):
    return np.where(trees > 0, x[EDGE_INDICES], 0).sum(axis=1)


def make_noisy_pair(seed):
    rng = np.random.default_rng(seed)
    signal = draw_symmetric_matrix(rng)
    # Multiples of 1/1024 are exact in float32, so that the oracle sees the same graph at any β.
    return [np.round(1024 * (signal + 0.3 * draw_symmetric_matrix(rng))) / 1024 for _ in range(2)]


@pytest.mark.parametrize("kind", ["generic", "ties", "missing"])
@pytest.mark.parametrize("beta", [0.0, 0.5, 4.0, 1e3, 1e8])
def test_matches_enumeration(all_trees, beta, kind):
    for seed in range(3):
        x1, x2 = make_noisy_pair(seed)
        if kind == "ties":
            x1 = np.round(x1)
            x2 = np.round(x2)
        if kind == "missing":
            for x in x1, x2:
                x[0, 1:4] = x[1:4, 0] = np.inf
        trees = all_trees[np.isfinite(compute_tree_costs(all_trees, x1))]
        costs1 = compute_tree_costs(trees, x1)
        costs2 = compute_tree_costs(trees, x2)
        log_z1, log_z2, log_delta_z = (logsumexp(-beta * costs) for costs in (costs1, costs2, costs1 + costs2))
        result = asc.information(TREES, x1, x2, beta=beta)
        expected = log_z1, log_z2, log_delta_z, np.log(len(trees)) + log_delta_z - log_z1 - log_z2
        actual = result.log_z1, result.log_z2, result.log_delta_z, 6 * result.nats
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)
        probabilities = TREES.edge_probabilities(beta, x1, x2)
        np.testing.assert_allclose(probabilities[EDGE_INDICES], softmax(-beta * (costs1 + costs2)) @ trees, atol=1e-5)


def test_capacity_is_the_maximum_of_a_dense_grid(all_trees):
    betas = np.geomspace(0.01, 1e4, 1000)[:, None]
    for seed in range(8):
        x1, x2 = make_noisy_pair(seed)
        costs1 = compute_tree_costs(all_trees, x1)
        costs2 = compute_tree_costs(all_trees, x2)
        log_z1, log_z2, log_delta_z = (logsumexp(-betas * costs, axis=1) for costs in (costs1, costs2, costs1 + costs2))
        result = asc.capacity(TREES, x1, x2)
        assert result.converged
        assert 6 * result.nats == pytest.approx(np.log(6**4) + np.max(log_delta_z - log_z1 - log_z2), rel=1e-3)


def test_gradient_under_jit(all_trees):
    x1, x2 = make_noisy_pair(0)

    def compute_total_nats(x):
        result = asc.capacity(TREES, x, x2)
        return 6 * result.nats, result.beta

    gradient, beta = jax.jit(jax.grad(compute_total_nats, has_aux=True))(x1)
    costs1 = compute_tree_costs(all_trees, x1)
    costs2 = compute_tree_costs(all_trees, x2)
    beta = float(beta)
    assert beta == pytest.approx(float(asc.capacity(TREES, x1, x2).beta), rel=1e-3)
    expected = beta * (softmax(-beta * costs1) - softmax(-beta * (costs1 + costs2))) @ all_trees
    np.testing.assert_allclose(2 * gradient[EDGE_INDICES], expected, atol=1e-4)


def test_noise_free_capacity_is_the_log_number_of_trees():
    x = draw_symmetric_matrix(np.random.default_rng(0), 60)
    result = asc.capacity(TREES, x, x)
    assert result.converged and result.plateau
    assert 60 * result.nats == pytest.approx(58 * np.log(60), rel=1e-5)


def test_sparse_matrices_and_similarities():
    x = make_noisy_pair(0)[0] + 10
    expected = TREES.edge_probabilities(1.0, x)
    np.testing.assert_allclose(TREES.edge_probabilities(1.0, asc.Similarity(-x)), expected, atol=1e-5)
    ring = np.roll(np.eye(6), 1, axis=0) + np.roll(np.eye(6), -1, axis=0)
    np.testing.assert_allclose(TREES.edge_probabilities(1.0, sparse.csr_array(ring)), ring * 5 / 6, atol=1e-5)


@pytest.mark.parametrize(
    ("corrupt_graph", "message"),
    [
        (lambda x: x[:5], "square"),
        (lambda x: x[:5, :5], "same shape"),
        (lambda x: np.triu(x), "symmetric"),
        (lambda x: x * np.nan, "Use inf"),
        (lambda x: np.where(x == x.max(), np.inf, x), "same edges"),
        (lambda x: np.where(np.kron(np.eye(2), np.ones((3, 3))), x, np.inf), "2 connected components"),
    ],
)
def test_invalid_graph_raises(corrupt_graph, message):
    x = make_noisy_pair(0)[0]
    with pytest.raises(ValueError, match=message):
        asc.capacity(TREES, x, corrupt_graph(x))


def test_a_common_offset_changes_only_log_z():
    x1, x2 = make_noisy_pair(0)
    original, shifted = (asc.information(TREES, x1 + offset, x2 + offset, beta=2.0) for offset in (0, 1e7))
    assert shifted.nats == pytest.approx(float(original.nats), rel=1e-5)
    assert shifted.log_z1 == pytest.approx(float(original.log_z1) - 2.0 * 5 * 1e7, rel=1e-6)
    np.testing.assert_allclose(TREES.edge_probabilities(2.0, x1 + 1e7), TREES.edge_probabilities(2.0, x1), atol=1e-5)
