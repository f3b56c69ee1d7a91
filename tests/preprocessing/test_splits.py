import numpy as np
import pytest
from scipy import sparse

import ascjax as asc
from ascjax.preprocessing.align import as_graph
from ascjax.preprocessing.comparison import estimate_noise

COVARIANCE = np.array([[4.0, 1.5], [1.5, 1.0]])


def test_thinning_with_the_true_noise_gives_independent_halves_with_twice_its_covariance():
    x = np.random.default_rng(0).multivariate_normal([0, 0], COVARIANCE, 50_000)
    first, second = asc.splits.thinning(x, COVARIANCE, seed=1)
    np.testing.assert_allclose((first + second) / 2, x, atol=1e-12)
    np.testing.assert_allclose(np.cov(first.T, second.T), np.kron(np.eye(2), 2 * COVARIANCE), atol=0.15)


def test_the_estimated_noise_is_the_covariance_within_clusters():
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [12, 0], [0, 9]])[rng.integers(3, size=2000)]
    covariance, component_count = estimate_noise(centres + rng.multivariate_normal([0, 0], COVARIANCE, 2000), rng)
    assert component_count == 3
    np.testing.assert_allclose(covariance, COVARIANCE, rtol=0.1)


@pytest.mark.parametrize("noise", [0, -1.0, np.nan, [1, 2, 3], [[1, 2], [2, 1]], "loud"])
def test_impossible_noise_is_refused(noise):
    with pytest.raises((ValueError, TypeError), match="noise"):
        asc.splits.thinning(np.eye(2), noise)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_count_thinning_gives_independent_poisson_halves(form):
    x = np.random.default_rng(0).poisson(3, (400, 100))
    halves = asc.splits.counts(form(x), seed=1)
    assert all(sparse.issparse(half) == (form is not np.asarray) for half in halves)
    first, second = (sparse.csr_array(half).toarray() for half in halves)
    np.testing.assert_array_equal(first + second, x)
    np.testing.assert_allclose(np.cov(first.ravel(), second.ravel()), 1.5 * np.eye(2), atol=0.05)


@pytest.mark.parametrize("value", [0.5, -1])
def test_count_thinning_refuses_other_data(value):
    with pytest.raises(ValueError, match=f"raw counts.*found {value}"):
        asc.select(np.array([[1, 2], [value, 3], [4, 0]]), split="counts")


def test_each_edge_goes_to_one_half_with_its_sign():
    rng = np.random.default_rng(0)
    upper = sparse.triu(
        sparse.random_array((50, 50), density=0.2, random_state=rng, data_sampler=rng.standard_normal), k=1
    )
    first, second = (as_graph(half).toarray() for half in asc.splits.edges(upper + upper.T))
    np.testing.assert_allclose(first + second, (upper + upper.T).toarray(), atol=1e-6)
    assert not (first * second).any()
    assert abs(np.count_nonzero(first) - np.count_nonzero(second)) <= 2


def test_columns_are_shared_out():
    x = np.arange(14.0).reshape(2, 7)
    assert sorted(np.hstack(asc.splits.columns(x, seed=3))[0]) == list(x[0])
    np.testing.assert_array_equal(asc.splits.columns(x, ordered=True)[1], x[:, 1::2])


def test_a_row_is_paired_with_a_near_row_other_than_itself():
    x = np.arange(200.0)[:, None]
    first, second = asc.splits.rows(x)
    assert np.all(first != second)
    assert np.median(np.abs(first - second)) == 1
