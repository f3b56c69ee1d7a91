"""Levels, on the exact posteriors of Gaussian mixtures."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import entropy
from synthetic_results import create_selection

from ascjax.coding.overlap import compute_overlap, compute_pair_mass
from ascjax.grouping.levels import build_levels, build_outer_levels
from ascjax.meanfield.posterior import Posterior
from ascjax.selection.candidate import PosteriorSample

# Clusters 0 and 2 overlap most, then 3 with them. Clusters 1 and 4 overlap little, and form the other group.
MEANS = np.array([0.0, 40, 1.5, 5, 46])
SIZES = np.array([300, 250, 200, 150, 100])
GROUPS = np.array([0, 1, 0, 0, 1])
EXPECTED_SETS = [[0, 1, 0, 0, 1], [0, 1, 0, 0, 2], [0, 1, 0, 2, 3], [0, 1, 2, 3, 4]]


def create_posteriors(instance_count=2, scale=1):
    """The combined probabilities, and each instance's log posterior."""
    labels = np.repeat(np.arange(5), scale * SIZES)
    xs = MEANS[labels] + np.random.default_rng(0).normal(size=(instance_count, len(labels)))
    log_likelihoods = -((xs[..., None] - MEANS) ** 2) / 2
    log_q = log_softmax(log_likelihoods + np.log(SIZES), axis=2)
    return softmax(log_likelihoods.sum(axis=0) + np.log(SIZES), axis=1), log_q


def build(probabilities, log_q, groups=GROUPS, counting="posterior"):
    return build_levels(probabilities, groups, PosteriorSample(np.arange(log_q.shape[1]), log_q), None, counting)


def compute_engine_bits(q, counting):
    posteriors = [Posterior(jnp.log(jnp.asarray(own.T) + 1e-30), jnp.ones(own.shape[1], bool)) for own in q]
    weights = jnp.ones(q.shape[1])
    pairs = itertools.combinations(posteriors, 2)
    terms = [compute_overlap(*pair, counting, compute_pair_mass(*pair, weights, counting)).terms for pair in pairs]
    return np.mean(terms) / np.log(2)


@pytest.mark.parametrize(
    ("counting", "instance_count"), [("posterior", 2), ("posterior", 3), ("type", 2), ("uniform", 2)]
)
def test_the_most_confused_sets_merge_first_and_the_bits_are_the_engines(counting, instance_count):
    probabilities, log_q = create_posteriors(instance_count)
    table, set_of_cluster = build(probabilities, log_q, counting=counting)
    assert set_of_cluster.tolist() == EXPECTED_SETS
    assert table.sets.tolist() == [2, 3, 4, 5]
    for row, sets in zip(table.itertuples(), set_of_cluster, strict=True):
        # Empty sets pad the shape, so that the engine's function compiles once.
        q = np.exp(log_q) @ np.eye(5)[sets]
        padding_bits = np.log2(5 / row.sets) * (counting == "uniform")
        assert row.bits == pytest.approx(compute_engine_bits(q, counting) - padding_bits, abs=1e-4)
        assert row.entropy == pytest.approx(entropy(np.bincount(sets[probabilities.argmax(axis=1)]), base=2))


def test_separated_groups_reproduce_all_their_entropy():
    table = build(*create_posteriors()).table
    assert (table.bits[0], table.share[0]) == pytest.approx((entropy([650, 350], base=2), 1))
    assert table.share.is_monotonic_decreasing
    assert table.share.iloc[-1] < 0.85


def test_sets_never_span_groups_and_one_set_has_no_share():
    probabilities, log_q = create_posteriors()
    groups = np.array([0, 0, 1, 1, 1])
    for sets in build(probabilities, log_q, groups).set_of_cluster:
        assert not set(sets[groups == 0]) & set(sets[groups == 1])
    root = build(probabilities, log_q, 0 * groups).table.iloc[0]
    np.testing.assert_array_equal(root[["sets", "bits", "entropy", "share"]], [1, 0, 0, np.nan])


def test_the_engines_clusters_and_rows_are_matched_by_overlap():
    probabilities, log_q = create_posteriors()
    rows = np.random.default_rng(0).permutation(1000)
    sample = PosteriorSample(np.arange(1000), log_q[:, rows][..., [3, 0, 4, 2, 1]])
    levels = build_levels(probabilities, GROUPS, sample, rows, "posterior")
    np.testing.assert_allclose(levels.table, build(probabilities, log_q).table)


def test_a_cluster_that_grouping_split_adds_no_bits():
    probabilities, log_q = create_posteriors()
    is_moved = np.arange(1000) >= 970
    split = np.column_stack([probabilities * ~is_moved[:, None], is_moved])
    table = build(split, log_q, np.append(GROUPS, 2)).table
    expected = build(probabilities, log_q).table
    np.testing.assert_allclose(table.bits, expected.bits, atol=1e-6)
    assert (table.entropy > expected.entropy).all()


def test_a_sample_that_overrepresents_a_cluster_gives_the_bits_of_all_objects():
    probabilities, log_q = create_posteriors(scale=20)
    rows = np.flatnonzero(np.random.default_rng(0).random(20_000) < np.where(probabilities[:, 4] > 0.5, 1, 0.3))
    levels = build_levels(probabilities, GROUPS, PosteriorSample(rows, log_q[:, rows]), None, "posterior")
    np.testing.assert_allclose(levels.table, build(probabilities, log_q).table, atol=0.02)


def test_without_posteriors_only_the_clusters_have_bits():
    table, set_of_cluster = build_outer_levels(np.arange(5), GROUPS, 2.0)
    np.testing.assert_array_equal(table[["sets", "bits"]], [[2, np.nan], [5, 2]])
    assert set_of_cluster.tolist() == [EXPECTED_SETS[0], EXPECTED_SETS[-1]]


def test_get_labels_runs_from_the_groups_to_the_clusters():
    selection = create_selection()
    np.testing.assert_array_equal(selection.get_labels(0), selection.groups)
    np.testing.assert_array_equal(selection.get_labels(-1), selection.labels)
    with pytest.raises(ValueError, match="between 0 and 1"):
        selection.get_labels(2)
    with pytest.raises(TypeError, match="integer"):
        selection.get_labels("groups")
