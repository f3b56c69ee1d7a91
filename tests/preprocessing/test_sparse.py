import jax
import numpy as np
import pytest
from scipy import sparse

import ascjax as asc
from ascjax.preprocessing import networks
from ascjax.preprocessing.align import as_graph
from ascjax.preprocessing.eigenvectors import compute_leading_eigenvectors
from ascjax.preprocessing.graphs import log_weights


def uneven_graph(seed, n=60):
    """A hub, a node with no edge, loops and negative weights."""
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(n, n)) * (rng.random((n, n)) < 0.1)
    matrix[0] = 1
    matrix[1] = matrix[:, 1] = 0
    return matrix + matrix.T


@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_similarity_acts_as_its_dense_matrix(seed):
    matrix = uneven_graph(seed)
    x, q = asc.Similarity(sparse.coo_array(matrix)), np.random.default_rng(0).random((len(matrix), 3))
    np.testing.assert_allclose(x @ q, matrix @ q, atol=1e-4)
    np.testing.assert_allclose(x.diagonal(), matrix.diagonal(), atol=1e-6)
    np.testing.assert_allclose(as_graph(x.take(np.arange(50)[::-1])).toarray(), matrix[49::-1, 49::-1], atol=1e-6)


def test_only_stored_entries_have_a_derivative():
    matrix = uneven_graph(0)
    gradient = jax.grad(lambda x: (x @ np.ones((len(matrix), 1))).sum(), allow_int=True)(
        asc.Similarity(sparse.csr_array(matrix))
    )
    assert np.sum(gradient.storage.values) == np.count_nonzero(matrix)


def test_leading_eigenvectors_stand_out_from_a_crowded_spectrum_even_if_repeated():
    rng = np.random.default_rng(0)
    values = np.r_[rng.uniform(-0.3, 0.3, 396), -0.9, 0.34, 0.6, 0.6]
    axes = np.linalg.qr(rng.normal(size=(400, 400)))[0]
    found, vectors = compute_leading_eigenvectors((axes * values @ axes.T).__matmul__, rng.normal(size=(400, 8)))
    np.testing.assert_allclose(found[-3:], values[-3:], atol=1e-3)
    assert np.linalg.svd(vectors[:, -3:].T @ axes[:, -3:])[1].min() > 0.99


def test_the_compiled_product_gives_the_same_embedding(monkeypatch):
    graph = log_weights(asc.Similarity(uneven_graph(0)))
    on_host = networks.embed_nodes(graph, np.random.default_rng(0))
    monkeypatch.setattr(networks, "is_large", lambda graph: True)
    compiled = networks.embed_nodes(graph, np.random.default_rng(0))
    np.testing.assert_allclose(compiled @ compiled.T, on_host @ on_host.T, atol=1e-3)


def test_pairwise_takes_more_pairs_than_fit_in_32_bits():
    n = 50_000
    ring = sparse.diags_array([np.ones(n - 1)] * 2, offsets=[1, -1])
    halves = np.eye(2)[np.arange(n) * 2 // n]
    # Each half has a mean degree of 2, and half of that is the mean similarity's share.
    assert asc.costs.Pairwise()(halves, asc.Similarity(ring)) == pytest.approx(-1, abs=1e-2)
