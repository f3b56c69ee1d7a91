import json

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from scipy.signal import lfilter
from scipy.stats import multivariate_normal, norm

import ascjax as asc
from ascjax.hypothesis_classes import LowRank
from ascjax.hypothesis_classes.subspace import normalize_noise


def make_low_rank_pair(seed, rank, n=200, d=50, noise=1.0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + noise * rng.normal(size=(2, n, d))


def test_finds_every_rank_up_to_20():
    assert [asc.select_rank(*make_low_rank_pair(rank, rank)).rank for rank in range(21)] == list(range(21))


@pytest.mark.parametrize("shape", [(200, 50), (10, 1000), (2000, 4)])
@pytest.mark.parametrize("rank", [0, 2])
def test_heteroscedastic_noise_does_not_change_the_rank(shape, rank):
    rng = np.random.default_rng(0)
    column_noise = np.geomspace(0.03, 1, shape[1])
    row_noise = np.r_[30, np.ones(shape[0] - 1)][:, None]
    for noise in column_noise, 0.2 * row_noise:
        ranks = [asc.select_rank(*make_low_rank_pair(rng, rank, *shape, noise), max_rank=4).rank for _ in range(5)]
        assert ranks == [rank] * 5


def test_shuffled_rows_give_rank_0():
    x1, x2 = make_low_rank_pair(0, 5)
    result = asc.select_rank(x1, np.random.default_rng(1).permutation(x2))
    assert (result.rank, result.bits) == (0, 0)
    assert "No reproducible" in result.summary()


def test_correlated_noise_rarely_gives_a_positive_rank():
    rng = np.random.default_rng(0)

    def draw_autocorrelated_noise():
        return lfilter([1], [1, -0.9], rng.normal(size=(2, 200, 12)), axis=1)

    def draw_wide_correlated_noise():
        return rng.normal(size=(2, 12, 3)) @ rng.normal(size=(3, 300)) + rng.normal(size=(2, 12, 300))

    for draw_noise in draw_autocorrelated_noise, draw_wide_correlated_noise:
        assert sum(asc.select_rank(*draw_noise(), max_rank=3).rank > 0 for _ in range(20)) <= 2


def test_sparse_tables_and_unequal_units():
    x1, x2 = make_low_rank_pair(0, 3)
    result = asc.select_rank(sparse.csr_array(x1), sparse.csr_array(1000 * x2), max_rank=5)
    assert result.rank == 3 and "rescaled" in result.summary()


def test_information_matches_gaussian_densities():
    x1, x2 = make_low_rank_pair(0, 3)
    tables = normalize_noise(x1, x2, True)[0]
    beta = 0.8
    basis1, basis2 = (np.linalg.svd(table)[2][:4].T for table in tables)
    scores = np.stack([tables[0] @ basis1, tables[1] @ basis2 @ orthogonal_procrustes(basis2, basis1)[0]])
    scores = scores @ np.linalg.svd(np.vstack(scores))[2].T
    expected = 0
    for component_scores in scores.T:
        prior_variance = max(np.mean(component_scores**2) - 1 / beta, 0)
        expected += multivariate_normal.logpdf(component_scores, cov=prior_variance + np.eye(2) / beta).mean()
        expected -= 2 * norm.logpdf(component_scores, 0, (prior_variance + 1 / beta) ** 0.5).mean()
    assert asc.information(LowRank(4), x1, x2, beta=beta).nats == pytest.approx(expected, rel=1e-5)


def test_table_holds_the_capacity_of_each_rank_in_any_unit():
    x = make_low_rank_pair(0, 3)
    result = asc.select_rank(*x, max_rank=5)
    units = np.geomspace(1e-6, 1e6, 50)
    np.testing.assert_allclose(result.table.bits, [asc.capacity(LowRank(r), *x).bits for r in range(6)], rtol=1e-5)
    rescaled = asc.select_rank(*(x + 1e6) * units, max_rank=5)
    np.testing.assert_allclose(rescaled.table.bits, result.table.bits, rtol=1e-4)
    np.testing.assert_allclose(rescaled.noise, units, rtol=0.25)


def test_gradient_under_jit():
    x1, x2 = make_low_rank_pair(0, 2, 30, 6)
    direction = np.random.default_rng(1).normal(size=x1.shape)

    def compute_nats(step):
        return asc.information(LowRank(2), x1 + step * direction, x2, beta=1.0).nats

    assert jax.jit(jax.grad(compute_nats))(0.0) == pytest.approx(
        float(compute_nats(0.003) - compute_nats(-0.003)) / 0.006, rel=0.01
    )


def test_truncated_solver():
    assert asc.select_rank(*make_low_rank_pair(0, 4, 1100, 1050), max_rank=8).rank == 4


def test_range_grows_and_reaching_max_rank_is_reported():
    x = make_low_rank_pair(0, 40, 400, 100)
    assert asc.select_rank(*x).rank == 40
    assert "highest that was tried" in asc.select_rank(*x, max_rank=3).summary()


def test_noise_free_constant_and_uncentred_tables():
    x = make_low_rank_pair(0, 3, noise=0)
    result = asc.select_rank(*x)
    assert result.rank == 3 and "identical" in result.summary()
    assert asc.select_rank(np.ones((9, 3)), np.ones((9, 3))).rank == 0
    assert asc.select_rank(*make_low_rank_pair(0, 3) + 5, centre=False).rank == 4


def test_frames_are_aligned_by_id_and_column():
    first, second = (pd.DataFrame(x).add_prefix("column").add_prefix("row", axis=0) for x in make_low_rank_pair(0, 3))
    result = asc.select_rank(first, second.iloc[:0:-1, ::-1], shared_only=True, max_rank=5)
    report = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (report["rank"], report["n_objects"]) == (3, 199)
    with pytest.raises(ValueError, match="only one has 'column0'"):
        asc.select_rank(first, second.iloc[:, 1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda first, second: asc.select_rank(first, second[:, 1:]), "same shape"),
        (lambda first, second: asc.select_rank(first[:3], second[:3]), "at least 5 rows"),
        (lambda first, second: asc.select_rank(first, second * np.nan), "missing value"),
        (lambda first, second: asc.select_rank(first, second, max_rank=-1), "max_rank"),
        (lambda first, second: asc.capacity(LowRank(51), first, second), "no rank 51"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call(*make_low_rank_pair(0, 1))
