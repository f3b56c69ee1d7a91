import jax
import numpy as np
import pytest
from papers_truth import CLUSTER_COUNT, OBJECT_COUNT, compute_exact_nats, compute_kmeans_costs, make_tables
from scipy.special import logsumexp
from scipy.stats import binom

import ascjax as asc
from ascjax.papers import Channel, Hamming

TRIAL_COUNT = 150
MESSAGE_COUNTS = np.array([2, 8, 32, 128, 512])


def make_noisy_words(seed):
    word = np.random.default_rng(seed).integers(2, size=10)
    return word, word ^ (np.arange(10) == seed % 10)


def make_two_clusters(seed):
    rng = np.random.default_rng(seed)
    return [7.0 * (np.arange(10) % 2)[:, None] + rng.normal(size=(10, 1)) for _ in range(2)]


def test_overlaps_equal_those_of_explicitly_transformed_instances():
    x1, x2 = make_tables()
    channel = Channel(asc.costs.KMeans(), CLUSTER_COUNT, beta=0.7)
    codebook = channel.codebook(OBJECT_COUNT, 4, jax.random.key(0))
    received = channel.transmit(codebook[2], x2)
    received_costs = compute_kmeans_costs(received)
    codeword_costs = [compute_kmeans_costs(x1[np.asarray(order)]) for order in codebook]
    expected = [
        logsumexp(-0.7 * (costs - costs.min() + received_costs - received_costs.min())) for costs in codeword_costs
    ]
    np.testing.assert_allclose(channel.overlaps(codebook, x1, received), expected, atol=1e-4)
    assert channel.decode(codebook, x1, received) == np.argmax(expected) == 2
    assert channel.decode(codebook[np.array([2, 2, 0, 1])], x1, received) == -1
    expected_nats = compute_exact_nats(compute_kmeans_costs(x1), compute_kmeans_costs(x2), 0.7)
    assert channel.information(x1, x2) == pytest.approx(expected_nats, abs=1e-4)


@pytest.mark.parametrize("rule", [{"beta": 1.0}, {"gamma": 2.0}])
@pytest.mark.parametrize(
    ("cost", "transformations", "make_instances"),
    [(Hamming(), "flips", make_noisy_words), (asc.costs.KMeans(), "permutations", make_two_clusters)],
)
def test_error_rate_is_bounded_and_rises_with_the_codebook_size(cost, transformations, make_instances, rule):
    channel = Channel(cost, 2, transformations=transformations, **rule)
    result = channel.error_rates(map(make_instances, range(TRIAL_COUNT)), MESSAGE_COUNTS, jax.random.key(0))
    assert np.all(result.error <= binom.ppf(0.999, TRIAL_COUNT, result.bound) / TRIAL_COUNT)
    assert result.error[0] < 0.1 and result.error[-1] > 0.9


def test_flip_error_rate_matches_nearest_codeword_decoding():
    channel = Channel(Hamming(), 2, beta=1.0, transformations="flips")
    result = channel.error_rates(map(make_noisy_words, range(TRIAL_COUNT)), MESSAGE_COUNTS, jax.random.key(1))
    expected = 1 - (1 - 11 / 2**10) ** (MESSAGE_COUNTS - 1)  # 11 words lie within one flip
    assert np.all(
        np.abs(result.error - expected) <= 3.5 * np.sqrt(expected * (1 - expected) / TRIAL_COUNT) + 1 / TRIAL_COUNT
    )


def test_missing_decoding_rule_raises():
    with pytest.raises(ValueError, match="either beta or gamma"):
        Channel(Hamming(), 2)
