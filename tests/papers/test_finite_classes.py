import jax
import numpy as np
import pytest
from scipy.special import logsumexp

import ascjax as asc
from ascjax import papers


def draw_rule_110_samples(n, seed, supervised=True):
    keys = jax.random.split(jax.random.key(seed))
    return [papers.boolean_sample(110, 3, n, 1 / 8, key, supervised=supervised) for key in keys]


@pytest.mark.parametrize("flip_rate", [0.02, 0.1, 0.3])
def test_the_binary_symmetric_channel(flip_rate):
    word = np.random.default_rng(0).integers(2, size=200)
    received = word ^ (np.arange(200) < 200 * flip_rate)
    result = asc.capacity(papers.Hamming(), word, received, k=2, sizes="fixed", counting="uniform")
    assert result.bits == pytest.approx(
        1 + flip_rate * np.log2(flip_rate) + (1 - flip_rate) * np.log2(1 - flip_rate), abs=1e-4
    )
    assert result.beta == pytest.approx(np.arccosh((1 - flip_rate) / flip_rate), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_gamma_sets_agree_with_set_arithmetic(seed):
    rng = np.random.default_rng(seed)
    costs = rng.integers(20, size=256) + rng.integers(8, size=(2, 256)) + 10**9
    expected = []
    for gamma in range(30):
        first, second = (
            {hypothesis for hypothesis in range(256) if instance[hypothesis] <= instance.min() + gamma}
            for instance in costs
        )
        assert set(np.flatnonzero(papers.approximation_set(costs[0], gamma))) == first
        expected.append((len(first), len(second), len(first & second)))
    result = papers.gamma_information(*costs, gamma=np.arange(30))
    np.testing.assert_array_equal(np.transpose([result.size1, result.size2, result.intersection]), expected)
    ratios = [256 * intersection / (size1 * size2) for size1, size2, intersection in expected]
    best = papers.gamma_capacity(*costs)
    assert best.gamma == np.argmax(ratios) and best.bits == pytest.approx(np.log2(max(ratios)), abs=1e-5)


def test_relabelled_clusterings_enter_a_set_at_the_same_gamma():
    x = np.random.default_rng(0).normal(size=(6, 3))
    assert papers.approximation_set(papers.all_costs(asc.costs.KMeans(), x, 3), 0).sum() == 6


@pytest.mark.parametrize("seed", range(8))
def test_finite_capacity_is_the_maximum_of_a_grid(seed):
    rng = np.random.default_rng(seed)
    first, second = 10.0 ** (seed - 4) * (rng.normal(size=256) + rng.normal(scale=0.2 + seed / 4, size=(2, 256)))
    betas = np.geomspace(1e-2, 1e3, 2000)[:, None] / first.std()
    log_zs = [logsumexp(-betas * costs, axis=1) for costs in (first + second, first, second)]
    result = papers.finite_capacity(first, second, transformations=100)
    assert result.nats == pytest.approx(
        np.log(100) + max((log_zs[0] - log_zs[1] - log_zs[2]).max(), -np.log(256)), abs=5e-3
    )


def test_boolean_costs_count_errors():
    sample = draw_rule_110_samples(50, 0)[0]
    patterns = np.asarray(sample.inputs) @ [4, 2, 1]
    errors = [np.sum((function >> patterns & 1) != np.asarray(sample.outputs)) for function in range(256)]
    np.testing.assert_allclose(papers.boolean_costs(sample), errors, atol=1e-6)
    assert papers.boolean_costs(papers.boolean_sample(110, 3, 200, 0, jax.random.key(0))).argmin() == 110


@pytest.mark.parametrize(("n", "gamma_bits", "boltzmann_bits"), [(50, 4.55, 3.97), (200, 7.55, 7.33)])
def test_function_110_has_the_reference_capacities(n, gamma_bits, boltzmann_bits):
    draws = [
        [np.asarray(papers.boolean_costs(sample)) for sample in draw_rule_110_samples(n, seed)] for seed in range(100)
    ]
    gamma_results = [papers.gamma_capacity(*costs) for costs in draws]
    boltzmann_results = [papers.finite_capacity(*costs) for costs in draws]
    for results, reference in ((gamma_results, gamma_bits), (boltzmann_results, boltzmann_bits)):
        bits = np.array([result.bits for result in results])
        # The reference is itself a mean of 200 draws.
        assert abs(bits.mean() - reference) < 3 * bits.std() * (1 / 100 + 1 / 200) ** 0.5
    contains_rule_110 = [
        papers.approximation_set(costs[0], best.gamma)[110] for costs, best in zip(draws, gamma_results, strict=True)
    ]
    assert n < 200 or sum(contains_rule_110) >= 95


@pytest.mark.parametrize("seed", range(4))
def test_the_factorised_form_equals_enumeration(seed):
    samples = draw_rule_110_samples(50, seed)
    exact = papers.finite_capacity(*map(papers.boolean_costs, samples))
    factorised = papers.boolean_capacity(*samples)
    assert factorised.bits == pytest.approx(float(exact.bits), abs=5e-3)
    assert papers.boolean_information(*samples, beta=exact.beta).log_z2 == pytest.approx(float(exact.log_z2), rel=1e-4)


def test_the_unsupervised_case_finds_the_patterns_that_occur():
    samples = draw_rule_110_samples(2000, 0, supervised=False)
    result = papers.boolean_capacity(*samples)
    assert result.probabilities.argmax(axis=1) @ 2 ** np.arange(8) == 110
    assert result.bits == pytest.approx(-5 * np.log2(5 / 8) - 3 * np.log2(3 / 8), abs=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: papers.finite_capacity([1, 2], [1, 2, 3]), "one length"),
        (lambda: papers.gamma_capacity([1, np.nan], [1, 2]), "NaN"),
        (lambda: papers.gamma_information([1, 2], [1, 2], gamma=-1), "negative"),
        (lambda: papers.boolean_costs(np.ones((4, 5))), "between 1 and 4"),
        (lambda: papers.boolean_capacity(np.full((4, 3), 2), np.ones((4, 3))), "only 0 and 1"),
        (lambda: papers.boolean_sample(256, 3, 10, 0.1, jax.random.key(0)), "function must be"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()
