"""Each cost against an independent formula on hard labels, and its potentials against autodiff."""

import jax
import networkx as nx
import numpy as np
import pytest
from scipy import sparse, stats

import ascjax as asc
from ascjax.costs import Correlation, GaussianMixture, Histogram, KMeans, Modularity
from ascjax.costs.missing import skipping_missing
from ascjax.costs.names import cost_named

pytestmark = pytest.mark.usefixtures("float64")

N, K = 600, 3
RNG = np.random.default_rng(0)
LABELS, OTHER = np.arange(N) % K, np.arange(N) * K // N
TABLE = RNG.normal(size=(N, 3)) * (1 + LABELS[:, None]) @ RNG.normal(size=(3, 3)) + 3 * LABELS[:, None]
COUNTS = RNG.poisson(RNG.gamma(2, 2, (K, 8))[LABELS])
GAPS = np.where(RNG.random(TABLE.shape) < 0.2, np.nan, TABLE)
UPPER = sparse.triu(sparse.random_array((N, N), density=0.02, random_state=RNG, data_sampler=RNG.standard_normal), k=1)
SIGNED = sparse.csr_array(UPPER + UPPER.T)


def gain(cost, x):
    """How much less LABELS cost than OTHER, so that constants cancel."""
    return float(cost(np.eye(K)[OTHER], x) - cost(np.eye(K)[LABELS], x))


@pytest.mark.parametrize(
    ("cost", "x"),
    [
        *((GaussianMixture(covariance), TABLE) for covariance in ("tied", "diagonal", "full")),
        (Histogram(), sparse.csr_array(COUNTS)),
        (Modularity(), SIGNED),
        (skipping_missing(KMeans()), GAPS),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_potentials_are_the_gradient_and_an_empty_cluster_is_free(cost, x):
    data = cost.prepare(asc.Similarity(x) if isinstance(cost, Modularity) else x)
    q = np.pad(np.random.default_rng(1).dirichlet(np.full(K, 0.3), N), [(0, 0), (0, 1)])
    (value, potentials), gradient = jax.jit(jax.value_and_grad(cost.potentials, has_aux=True))(q, data)
    difference = np.asarray(potentials - gradient)[:, :K]
    np.testing.assert_allclose(difference - difference[:, :1], 0, atol=2e-3)
    assert np.isfinite(potentials).all()
    np.testing.assert_allclose(value, jax.jit(cost.potentials)(q[:, :K], data)[0], rtol=1e-6)


@pytest.mark.parametrize("covariance", ["tied", "diagonal", "full"])
def test_gaussian_mixture_is_the_best_log_likelihood_in_any_units(covariance):
    def log_likelihood(labels):
        residuals = [TABLE[labels == c] - TABLE[labels == c].mean(axis=0) for c in range(K)]
        fitted = [np.cov((np.vstack(residuals) if covariance == "tied" else r).T, ddof=0) for r in residuals]
        fitted = [np.diag(np.diag(c)) if covariance == "diagonal" else c for c in fitted]
        return sum(stats.multivariate_normal(cov=c).logpdf(r).sum() for c, r in zip(fitted, residuals, strict=True))

    found = gain(GaussianMixture(covariance), TABLE * [1e6, 1, 1e-6])
    assert found == pytest.approx(log_likelihood(LABELS) - log_likelihood(OTHER), rel=0.06)


def test_histogram_is_the_best_multinomial_log_likelihood():
    def log_likelihood(labels):
        pooled = np.eye(K)[labels].T @ COUNTS
        return np.sum(pooled * np.log(pooled / pooled.sum(axis=1, keepdims=True)))

    assert gain(Histogram(), COUNTS) == pytest.approx(log_likelihood(LABELS) - log_likelihood(OTHER), rel=0.01)
    assert gain(Histogram(), sparse.csr_array(COUNTS)) == pytest.approx(gain(Histogram(), COUNTS))
    with pytest.raises(ValueError, match="not negative"):
        Histogram().prepare(-COUNTS)


def test_modularity_agrees_with_networkx_for_each_sign():
    def weighted_modularity(weights, labels):
        parts = [np.flatnonzero(labels == c) for c in range(K)]
        return weights.sum() / 2 * nx.community.modularity(nx.from_scipy_sparse_array(weights), parts, resolution=1.5)

    positive, negative = (
        weighted_modularity(part, LABELS) - weighted_modularity(part, OTHER)
        for part in (SIGNED.maximum(0), (-SIGNED).maximum(0))
    )
    assert gain(Modularity(1.5), asc.Similarity(SIGNED)) == pytest.approx(positive - negative)
    assert gain(Modularity(1.5), asc.Similarity(SIGNED.maximum(0).toarray())) == pytest.approx(positive)


def test_missing_values_are_left_out():
    squares = sum(np.nansum((GAPS[c == LABELS] - np.nanmean(GAPS[c == LABELS], axis=0)) ** 2) for c in range(K))
    assert skipping_missing(KMeans())(np.eye(K)[LABELS], GAPS) == pytest.approx(squares)
    padded = np.pad(TABLE, [(0, 0), (0, 1)], constant_values=np.nan)
    assert gain(skipping_missing(Correlation()), padded) == pytest.approx(gain(Correlation(), TABLE))


def test_names():
    assert cost_named("GaussianMixture(tied)") == GaussianMixture("tied")
    assert cost_named("normalised-cut") == asc.costs.NormalisedCut()
    assert cost_named("StudentMixture(tied)") == cost_named("student-mixture-tied") == asc.costs.StudentMixture("tied")
    assert cost_named("latent-class") == asc.costs.LatentClass()
    assert cost_named("block-model") == asc.costs.BlockModel()
    with pytest.raises(ValueError, match="covariance must be one of"):
        GaussianMixture("round")
