import jax
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

import ascjax as asc


def compute_expected_nats(logits1, logits2, betas):
    """I_β with the default counting, computed directly from its definition."""
    values = []
    for beta in betas:
        first, second = (log_softmax(beta * logits, axis=1) for logits in (logits1, logits2))
        class_shares = (np.exp(first) + np.exp(second)).mean(axis=0) / 2
        values.append(logsumexp(first + second - np.log(class_shares), axis=1).mean())
    return np.array(values)


def make_binary_logits(margins):
    return np.column_stack([margins, np.zeros(len(margins))])


def make_noisy_logits(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(100, 2)) + 0.5 * rng.normal(size=(2, 100, 2))


@pytest.mark.parametrize("copies", [1, 100])
def test_finds_the_higher_of_two_maxima(copies):
    first, second = (
        make_binary_logits(np.tile([10] * 9 + [conflicting_margin] + [0.1] * 90, copies))
        for conflicting_margin in (1, -1)
    )
    result = asc.agreement(first, second, counting="uniform")
    assert result.converged
    assert result.nats == pytest.approx(0.317, abs=1e-3)
    assert result.beta == pytest.approx(27.6, abs=0.1)


def test_binary_symmetric_channel_at_logits_of_ten_thousand():
    sent = np.resize([1e4, -1e4], 100)
    result = asc.agreement(
        make_binary_logits(sent), make_binary_logits(sent * np.repeat([-1, 1], [10, 90])), counting="uniform"
    )
    assert result.bits == pytest.approx(0.5310044, abs=1e-5)
    assert result.beta * 1e4 == pytest.approx(2.887271, rel=1e-3)
    total = result.log_transformations + result.log_delta_z - result.log_z1 - result.log_z2
    assert total / 100 == pytest.approx(float(result.nats), abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_capacity_matches_a_grid_when_objects_differ_in_scale(seed):
    rng = np.random.default_rng(seed)
    group = rng.choice(3, size=100, p=rng.dirichlet(np.ones(3)))
    scale = 10 ** rng.uniform(-2, 2, 3)[group, None]
    noise = rng.uniform(0.05, 0.8, 3)[group, None]
    first, second = scale * (rng.normal(size=(100, 2)) + noise * rng.normal(size=(2, 100, 2)))
    assert asc.agreement(first, second).nats == pytest.approx(
        compute_expected_nats(first, second, np.geomspace(1e-4, 1e4, 600)).max(), abs=1e-3
    )


def test_opposite_and_constant_predictions_have_zero_capacity():
    first, _ = make_noisy_logits(0)
    constant = make_binary_logits(np.ones(100))
    for pair in (first, -first), (constant, constant), (0 * first, 0 * first):
        result = asc.agreement(*pair)
        assert (result.nats, result.beta, result.converged) == (0, 0, True)


def test_matching_is_invariant_to_relabelling_and_an_excluded_class():
    first, second = make_noisy_logits(0)
    relabelled = np.column_stack([np.full(100, -np.inf), second[:, ::-1]])
    expected = compute_expected_nats(first, second, np.geomspace(0.1, 100, 600)).max()
    assert asc.agreement(first, relabelled, match=True).nats == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_derivatives_follow_the_optimal_beta(float64):
    first, second = make_noisy_logits(1)
    direction = np.random.default_rng(2).normal(size=first.shape)
    step = 1e-4

    def compute_outputs(offset):
        result = asc.agreement(first + offset * direction, second)
        return jax.numpy.stack([result.nats, result.beta, result.stderr, result.log_z1])

    def compute_slope(offset):
        return jax.grad(lambda offset: asc.agreement(first + offset * direction, second).nats)(offset)

    below = compute_outputs(-step)
    middle = compute_outputs(0.0)
    above = compute_outputs(step)
    curvature, forward = jax.jvp(lambda offset: (compute_slope(offset), compute_outputs(offset)), (0.0,), (1.0,))[1]
    np.testing.assert_allclose(forward, (above - below) / (2 * step), rtol=1e-5)
    np.testing.assert_allclose(curvature, (above - 2 * middle + below)[0] / step**2, rtol=1e-4)
    backward = jax.grad(lambda offset: jax.vmap(compute_outputs)(offset)[:, 1].sum())(np.zeros(2))
    np.testing.assert_allclose(backward, (above - below)[1] / (2 * step), rtol=1e-5)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.zeros(4), r"shape \(objects, classes\)"),
        (np.zeros((5, 2)), "numbers of rows differ"),
        (np.zeros((4, 3)), "match=True"),
        (np.array([[0, 0], [0, np.nan], [0, 0], [0, 0]]), "NaN.* row 1, column 1"),
        (np.array([[0, -np.inf], [0, 0], [-np.inf, -np.inf], [0, 0]]), "infinite value in row 2"),
    ],
)
def test_invalid_logits_raise(second, message):
    with pytest.raises(ValueError, match=message):
        asc.agreement(np.zeros((4, 2)), second)
