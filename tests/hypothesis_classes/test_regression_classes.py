import jax
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

import ascjax as asc
from ascjax.hypothesis_classes import RBF, KernelRegression, LinearRegression, Matern

ROW_COUNT = 30


def make_cubic_samples(seed, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (2, ROW_COUNT))
    y = 3 * x**3 - 2 * x + noise * rng.normal(size=x.shape)
    return (x[0], y[0]), (x[1], y[1])


def compute_prior_covariance(kind, x):
    """The documented prior on the pooled inputs, at mean variance 1."""
    distances = np.abs(x[:, None] - x) / x.std() / 0.5
    powers = np.vander(x, 4)[:, :3]
    powers -= powers.mean(axis=0)
    return {
        "cubic": powers @ np.linalg.pinv(powers) * len(x) / 3,
        "rbf": np.exp(-(distances**2) / 2),
        "matern": (1 + 3**0.5 * distances) * np.exp(-(3**0.5) * distances),
    }[kind]


def create_model(kind, **options):
    if kind == "cubic":
        return LinearRegression(degree=3, **options)
    return KernelRegression({"rbf": RBF, "matern": Matern}[kind](0.5), **options)


@pytest.mark.parametrize("kind", ["cubic", "rbf", "matern"])
def test_matches_dense_gaussian_densities(kind):
    sample1, sample2 = make_cubic_samples(0)
    x, y = np.concatenate([sample1, sample2], axis=1)
    mean = y.mean()
    y = y - mean
    beta = 40.0
    prior = y.var() * compute_prior_covariance(kind, x)
    marginal = prior + np.eye(2 * ROW_COUNT) / beta
    log_p1, log_p2, log_p_joint = (
        multivariate_normal.logpdf(y[rows], cov=marginal[rows, rows]) for rows in np.s_[:ROW_COUNT, ROW_COUNT:, :]
    )
    model_reference = asc.information(create_model(kind, reference="model"), sample1, sample2, beta=beta)
    assert ROW_COUNT * model_reference.nats == pytest.approx(log_p_joint - log_p1 - log_p2, rel=1e-4)
    shared_reference = asc.information(create_model(kind), sample1, sample2, beta=beta)
    assert 2 * ROW_COUNT * shared_reference.nats == pytest.approx(
        2 * log_p_joint - log_p1 - log_p2 - norm.logpdf(y, 0, y.std()).sum(), rel=1e-4
    )
    assert create_model(kind).log_partition(beta, sample1, sample2) == pytest.approx(
        log_p_joint + ROW_COUNT * np.log(2 * np.pi / beta), rel=1e-4
    )
    expected = mean + prior @ np.linalg.solve(marginal, y)
    np.testing.assert_allclose(create_model(kind).predict(beta, x[:7], sample1, sample2), expected[:7], atol=1e-6)


def compute_capacity_by_degree(sample1, sample2):
    return np.array([asc.capacity(LinearRegression(degree=degree), sample1, sample2).nats for degree in range(9)])


def test_capacity_finds_the_degree():
    degrees = np.array([compute_capacity_by_degree(*make_cubic_samples(seed)).argmax() for seed in range(20)])
    assert degrees.min() == 3 and np.mean(degrees == 3) >= 0.6


def test_capacity_is_invariant_to_units_and_offsets():
    samples = make_cubic_samples(1)
    transformed = [(1e4 * x + 2e9, 1e-5 * y + 7) for x, y in samples]
    np.testing.assert_allclose(
        compute_capacity_by_degree(*transformed), compute_capacity_by_degree(*samples), atol=1e-4
    )
    kernel = KernelRegression(RBF(0.5))
    np.testing.assert_allclose(asc.capacity(kernel, *transformed).nats, asc.capacity(kernel, *samples).nats, atol=1e-4)


def test_pure_noise_has_near_zero_capacity():
    totals = [ROW_COUNT * compute_capacity_by_degree(*make_cubic_samples(seed, noise=1e4))[3] for seed in range(20)]
    assert np.median(totals) < 0.1 and max(totals) < 3


def test_feature_sets_and_lengthscales():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROW_COUNT, 12))
    sample1, sample2 = [(x, x[:, 0] - x[:, 1] + 0.3 * rng.normal(size=ROW_COUNT)) for _ in range(2)]
    nats = [
        asc.capacity(LinearRegression(columns), sample1, sample2).nats
        for columns in ([0], [0, 1], None, [2, 3], [0, 1, 1])
    ]
    assert np.argmax(nats[:4]) == 1
    assert nats[4] == pytest.approx(float(nats[1]), abs=1e-5)
    assert (
        np.argmax(
            [asc.capacity(KernelRegression(RBF(scale)), *make_cubic_samples(0)).nats for scale in (0.02, 0.7, 20)]
        )
        == 1
    )


@pytest.mark.parametrize(
    "build_model",
    [
        lambda parameter: KernelRegression(Matern(parameter)),
        lambda parameter: LinearRegression(lambda x: 1 / (2 + parameter * x), degree=2),
    ],
)
def test_gradient_matches_finite_differences(build_model):
    (x1, y1), sample2 = make_cubic_samples(0)

    def compute_output(parameter):
        sample1 = x1, y1 + parameter * x1**2
        return (
            asc.information(build_model(parameter), sample1, sample2, beta=20.0).nats
            + build_model(parameter).predict(20.0, x1[:3] / 2, sample1, sample2).sum()
        )

    value, slope = jax.jit(jax.value_and_grad(compute_output))(0.8)
    assert value == pytest.approx(float(compute_output(0.8)), abs=1e-3)
    assert slope == pytest.approx(float(compute_output(0.805) - compute_output(0.795)) / 0.01, rel=0.01)


@pytest.mark.parametrize(
    ("model", "corrupt_sample", "message"),
    [
        (LinearRegression(), lambda x, y: y, r"tuple \(x, y\)"),
        (LinearRegression(), lambda x, y: (x[1:], y), "one row per object"),
        (LinearRegression(), lambda x, y: (np.c_[x, x], y), "same columns"),
        (LinearRegression(), lambda x, y: (x, y * np.nan), "missing value"),
        (LinearRegression(), lambda x, y: (x, y * 1e20), "Rescale y"),
        (LinearRegression([1]), lambda x, y: (x, y), "among the 1 columns"),
        (LinearRegression(degree=9000), lambda x, y: (x, y), "the limit"),
        (KernelRegression(lambda a, b: 1 + (a - b.T) ** 2), lambda x, y: (x, y), "positive semi-definite"),
    ],
)
def test_invalid_input_raises(model, corrupt_sample, message):
    sample1, sample2 = make_cubic_samples(0)
    with pytest.raises((ValueError, TypeError), match=message):
        asc.capacity(model, sample1, corrupt_sample(*sample2))


def test_ambiguous_columns_raise():
    x, y = make_cubic_samples(0)[0]
    frame = pd.DataFrame({"u": x, "v": x**2})
    with pytest.raises(ValueError, match="different orders"):
        asc.capacity(LinearRegression(), (frame, y), (frame[["v", "u"]], y))
    for features in [True, False], ["u"], 0:
        with pytest.raises(ValueError, match="column numbers"):
            LinearRegression(features)
