import jax
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.costs.cut import NormalisedCut

BLOCKS = np.repeat([0, 1, 2], [40, 30, 20])


def graph(seed):
    edges = np.random.default_rng(seed).random((90, 90)) < np.where(BLOCKS[:, None] == BLOCKS, 0.6, 0.02)
    return 1.0 * (np.triu(edges, 1) | np.triu(edges, 1).T)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_is_the_textbook_cut_less_k(store):
    weights, labels = graph(0), np.arange(90) // 30
    cut = sum(weights[labels == k][:, labels != k].sum() / weights[labels == k].sum() for k in range(3))
    one_empty_column = np.eye(4)[labels]
    assert NormalisedCut()(one_empty_column, asc.Similarity(store(weights))) == pytest.approx(cut - 3, rel=1e-5)


def test_potentials_are_the_gradient():
    cost, q = NormalisedCut(), np.random.default_rng(0).dirichlet(np.ones(4), 90).astype("float32")
    data = cost.prepare(asc.Similarity(graph(0)))
    gradient, potentials = jax.jit(jax.grad(cost.potentials, has_aux=True))(q, data)
    np.testing.assert_allclose(potentials, gradient, atol=1e-6)


@pytest.mark.slow
def test_finds_planted_blocks_and_nothing_after_a_shuffle():
    found = asc.capacity(NormalisedCut(), asc.Similarity(graph(0)), asc.Similarity(graph(1)), k=3)
    assert adjusted_rand_score(BLOCKS, found.q[0].argmax(axis=1)) == 1
    assert found.bits == pytest.approx(1.5305, abs=0.01)  # the entropy of the blocks' sizes
    order = np.random.default_rng(0).permutation(90)
    shuffled = asc.Similarity(graph(1)[order][:, order])
    assert asc.capacity(NormalisedCut(), asc.Similarity(graph(0)), shuffled, k=3).bits < 0.05


def test_refuses_what_is_not_a_graph():
    with pytest.raises(ValueError, match="not negative"):
        NormalisedCut().prepare(asc.Similarity(-graph(0)))
    with pytest.raises(ValueError, match="needs a graph"):
        NormalisedCut().prepare(graph(0))
