import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ascjax as asc
from ascjax.costs import Correlation, KMeans, Pairwise

N, K = 12, 3


def by_definition(cost, labels, table):
    members = [np.flatnonzero(labels == label) for label in range(K)]
    if isinstance(cost, KMeans):
        return sum(((table[rows] - table[rows].mean(axis=0)) ** 2).sum() for rows in members)
    off_diagonal = ~np.eye(N, dtype=bool)
    similarity = np.corrcoef(table)
    if isinstance(cost, Correlation):
        return -sum((similarity * off_diagonal)[np.ix_(rows, rows)].sum() for rows in members) / 2
    centred = (similarity - similarity[off_diagonal].mean()) * off_diagonal
    return -sum(centred[np.ix_(rows, rows)].sum() / len(rows) for rows in members) / 2


@pytest.mark.parametrize("cost", [KMeans(), Pairwise(), Correlation()], ids=lambda cost: cost.name)
def test_hard_assignments_give_the_defined_cost_and_potentials_are_its_gradient(cost):
    value_and_gradient = jax.jit(jax.value_and_grad(cost))
    for rng in map(np.random.default_rng, range(5)):
        table, labels = rng.normal(size=(N, 5)), rng.permutation(np.arange(N) % K)
        expected = by_definition(cost, labels, table)
        assert value_and_gradient(np.eye(K)[labels], table)[0] == pytest.approx(expected, abs=1e-4)
        q = rng.dirichlet(np.ones(K), N).astype(np.float32)
        potentials = jax.jit(cost.potentials)(q, cost.prepare(table))[1]
        np.testing.assert_allclose(potentials, value_and_gradient(q, table)[1], atol=1e-4)


@pytest.mark.parametrize("cost", [Pairwise(), Correlation()], ids=lambda cost: cost.name)
def test_dense_sparse_and_factored_similarities_cost_the_same(cost):
    rng = np.random.default_rng(0)
    table, q = rng.normal(size=(N, 5)), rng.dirichlet(np.ones(K), N)
    matrix = np.corrcoef(table)
    for x in asc.Similarity(matrix), asc.Similarity(sparse.csr_array(matrix)), asc.Similarity.pearson(table):
        assert cost(q, x) == pytest.approx(float(cost(q, table)), abs=1e-5)


def test_sparse_product_matches_scipy_with_hubs_and_isolated_nodes():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(60, 60)) * (rng.random((60, 60)) < 0.05)
    matrix[0] = 1
    matrix = matrix + matrix.T
    matrix[7] = matrix[:, 7] = 0
    q, x = rng.random((60, K)), asc.Similarity(sparse.csr_array(matrix))
    np.testing.assert_allclose(x @ q, matrix @ q, atol=1e-4)
    np.testing.assert_allclose(x.diagonal(), np.diag(matrix), atol=1e-6)


def test_pairwise_ignores_a_constant_added_to_the_similarities():
    rng = np.random.default_rng(0)
    matrix, q = np.corrcoef(rng.normal(size=(N, 5))), rng.dirichlet(np.ones(K), N)
    shifted, plain = (Pairwise()(q, asc.Similarity(matrix + shift)) for shift in (100, 0))
    assert shifted == pytest.approx(float(plain), abs=1e-4)


def test_a_similarity_frame_may_list_its_columns_in_another_order():
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(3, 5)))
    frame = pd.DataFrame(matrix, list("abc"), list("abc"))[list("cab")]
    np.testing.assert_allclose(asc.Similarity(frame).matrix, matrix, atol=1e-6)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.triu(np.ones((3, 3))), "asymmetric"),
        (np.ones((3, 2)), "square"),
        (1j * np.ones((2, 2)), "complex"),
        (np.full((2, 2), np.nan), "NaN"),
    ],
)
def test_a_malformed_similarity_is_refused(matrix, cause):
    with pytest.raises(ValueError, match=cause):
        asc.Similarity(matrix)
