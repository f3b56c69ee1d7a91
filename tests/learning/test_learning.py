import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.learning.encoders import Encoded, FeatureWeights, GaussianKernel, LinearMetric
from ascjax.learning.warm_up import warmed_up

N = 600


def hidden_clusters(seed, loudness=10):
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=N)
    xs = rng.normal(size=(2, N, 20)) * np.r_[1, 1, [loudness] * 18]
    xs[..., :2] += 5 * np.column_stack(np.divmod(labels, 2))
    return xs, labels


def learn(cost, x1, x2, **settings):
    """All three sets have one size, and share their compilation."""
    return asc.learn(cost, x1, x2, k=4, held_out=1 / 3, **settings)


def ari_of_k_means(x, labels):
    return adjusted_rand_score(labels, KMeans(4, n_init=3, random_state=0).fit_predict(np.asarray(x)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_metric_finds_rotated_clusters_that_k_means_misses(seed):
    xs, labels = hidden_clusters(seed, loudness=10 ** (1 + seed / 2))
    x1, x2 = xs @ ortho_group.rvs(20, random_state=seed)
    learned = learn(LinearMetric(20), x1, x2, seed=seed)
    assert ari_of_k_means(x1, labels) < 0.05
    assert adjusted_rand_score(labels, learned.labels) > 0.9
    assert learned.bits == pytest.approx(
        float(asc.capacity(learned.cost, x1[learned.held_out], x2[learned.held_out], k=4).bits)
    )
    assert learned.history.converged.mean() > 0.9


def test_held_out_objects_take_no_part_in_learning():
    (x1, x2), _ = hidden_clusters(0)
    first = learn(LinearMetric(20), x1, x2)
    x2[first.held_out] = np.random.default_rng(0).permutation(x2[first.held_out])
    second = learn(LinearMetric(20), x1, x2)
    assert eqx.tree_equal(first.cost, second.cost)
    assert first.bits > 1.5 and second.bits < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_no_capacity(seed):
    assert learn(LinearMetric(20), *np.random.default_rng(seed).normal(size=(2, N, 20))).bits < 0.05


class Unaided(FeatureWeights):
    def suggested_by(self, tables):
        return self


@pytest.mark.slow
def test_minibatch_steps_alone_raise_the_capacity():
    (x1, x2), _ = hidden_clusters(0, loudness=2)
    learned = learn(Unaided(20), x1, x2, batch_size=150, optimizer=optax.adam(0.05), steps=40)
    checks, weights = learned.history.validation_bits.dropna(), learned.cost.encoder.weights
    assert checks.max() > checks.iloc[0] + 0.1
    assert weights[:2].min() > 1.5 * np.median(weights[2:])


class Weighted(eqx.Module):
    log_weights: jax.Array

    def __call__(self, q, x):
        return asc.costs.KMeans()(q, x * jnp.exp(self.log_weights))


def test_the_warm_up_leaves_the_zero_region_of_an_opaque_cost():
    xs, labels = hidden_clusters(0)
    cost = asc.costs.Custom(Weighted(jnp.zeros(20)))
    warm = warmed_up(cost, list(xs[:, :400]), list(xs[:, 400:]), 4, jax.random.key(0))
    assert ari_of_k_means(xs[0] * np.exp(warm.function.log_weights), labels) > 0.9


def test_suggested_weights_ignore_units_and_constant_columns():
    xs, labels = hidden_clusters(0)
    xs = xs * 10 ** np.random.default_rng(0).uniform(-4, 4, 20)
    xs[..., -1] = 0.1
    assert ari_of_k_means(FeatureWeights(20).suggested_by(list(xs))(xs[0]), labels) > 0.9


def test_an_encoded_cost_is_the_cost_of_the_encoded_rows():
    rng = np.random.default_rng(0)
    x, q = rng.normal(size=(12, 3)), np.eye(2)[np.arange(12) % 2]
    network = eqx.nn.MLP(3, 2, 4, 1, key=jax.random.key(0))
    rows = np.asarray(jax.vmap(network)(x))
    assert Encoded(network)(q, x) == pytest.approx(6 * (rows[::2].var(axis=0) + rows[1::2].var(axis=0)).sum(), rel=1e-4)
    kernel = np.exp(-cdist(x, x, "sqeuclidean") / 8)
    assert Encoded(GaussianKernel(2))(q, x) == pytest.approx(12 - np.trace(q.T @ kernel @ q) / 6, rel=1e-4)


def test_attribution_credits_a_feature_that_separates_perfectly():
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 4
    xs = rng.normal(size=(2, 200, 20)) * np.r_[1, 1, [0.3] * 18]
    xs[..., :2] += np.column_stack(np.divmod(labels, 2)) * [30, 3]
    xs[1, 0, 0] += 30
    found = asc.attribute(asc.costs.KMeans(), *xs, k=4)
    assert found.objects.mean() == pytest.approx(float(found.capacity.bits), abs=1e-4)
    assert found.features.sum() == pytest.approx(float(found.capacity.bits), abs=2e-3)
    assert found.objects.argmin() == 0

    xs[1, 0, 0] -= 30
    features = asc.attribute(asc.costs.KMeans(), *xs, k=4).features
    alone = asc.capacity(asc.costs.KMeans(), *xs * (np.arange(20) == 1), k=4).bits
    np.testing.assert_allclose(features, np.r_[1, alone, [0] * 18], atol=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cost": asc.costs.KMeans()}, "no floating-point arrays to learn"),
        ({"cost": FeatureWeights(3)}, "made for 3 features; the data have 2"),
        ({"x2": np.ones((100, 3))}, "need the same columns"),
        ({"x2": np.r_[np.ones((99, 2)), [[1, np.nan]]]}, "Instance 2 has a missing value"),
        ({"k": 1}, "k must be a whole number, at least 2"),
        ({"k": 10}, "Too few objects"),
        ({"held_out": 0.5}, "held_out is the share"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"optimizer": optax.adam}, "must come from Optax"),
        ({"cost": GaussianKernel(), "x1": np.ones((10_001, 2)), "x2": np.ones((10_001, 2))}, "at most 10,000 objects"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        asc.learn(**{"cost": FeatureWeights(2), "x1": np.ones((100, 2)), "x2": np.ones((100, 2)), "k": 2} | change)
