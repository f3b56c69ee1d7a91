"""The groups of one table, which are found before the sweep and so need no compilation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits, load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score

from ascjax.grouping.structure import model_table
from ascjax.preprocessing.align import Instances
from ascjax.preprocessing.comparison import compare_mixtures
from ascjax.preprocessing.counts import is_count_table
from ascjax.preprocessing.rows import count_repeated_rows


def create_design(x, seed=0):
    return model_table(Instances([np.asarray(x, float)], pd.RangeIndex(len(x))), "x", seed)


def find_groups(x, seed=0):
    return create_design(x, seed).structure.compute_log_probabilities(np.asarray(x, float)).argmax(axis=1)


def make_irrelevant_columns(rng, count):
    x, labels = make_blobs(300, centers=[[0, 0, 0, 0], [8, 0, 6, 0], [0, 9, 6, 0], [7, 7, 0, 5]], random_state=0)
    return np.c_[x, rng.normal(size=(300, count))], labels


def make_equidistant_groups(rng, group_count, size, column_count):
    labels = np.arange(group_count * size) % group_count
    return 8 * np.eye(group_count, column_count)[labels] + rng.normal(size=(len(labels), column_count)), labels


def make_small_groups(rng):
    labels = np.arange(64) % 8
    return 3 * rng.normal(size=(8, 200))[labels] + rng.normal(size=(64, 200)), labels


def make_rounded_measurements(rng, spread):
    labels = np.arange(300) % 3
    return (np.array([4, 20, 40])[labels, None] + spread * rng.normal(size=(300, 30))).round().clip(0), labels


def make_unequal_spreads(rng):
    labels = np.repeat(np.arange(3), [150, 35, 30])
    centers = np.array([[0, 0, 0, 0, 0], [-6, 8, 6, 0, 0], [3, -4, 0, 8, 8]])
    return centers[labels] + np.array([1, 4, 4])[labels, None] * rng.normal(size=(215, 5)), labels


def make_unrelated_category(rng):
    x, labels = make_equidistant_groups(rng, 3, 100, 3)
    return np.c_[x, np.eye(4)[rng.integers(4, size=300)]], labels


def make_binary_answers(rng):
    labels = np.arange(300) % 3
    return rng.random((300, 12)) < np.where(np.arange(12) // 4 == labels[:, None], 0.9, 0.1), labels


def make_missing_values(rng):
    x, labels = make_rounded_measurements(rng, 3)
    return np.where(rng.random(x.shape) < 0.2, np.nan, x), labels


SEVERAL_GROUPS = {
    "17-noise-columns": lambda rng: make_irrelevant_columns(rng, 17),
    "60-noise-columns": lambda rng: make_irrelevant_columns(rng, 60),
    "short": lambda rng: make_equidistant_groups(rng, 3, 12, 16),
    "small-groups": make_small_groups,
    "rounded": lambda rng: make_rounded_measurements(rng, 3),
    "unequal-spreads": make_unequal_spreads,
    "unrelated-category": make_unrelated_category,
    "binary": make_binary_answers,
    "missing-values": make_missing_values,
}
ONE_GROUP = {
    "copied-rows": lambda rng: rng.normal(size=(200, 3))[rng.integers(200, size=800)],
    "student": lambda rng: rng.standard_t(2, size=(500, 3)),
    "lognormal": lambda rng: rng.lognormal(0, 2, size=(500, 3)),
    "square": lambda rng: rng.random((500, 2)),
    "binary": lambda rng: rng.integers(2, size=(1000, 8)),
    "ratings": lambda rng: (3 + rng.normal(size=(400, 1)) + rng.normal(size=(400, 10))).round().clip(1, 5),
    "wide": lambda rng: rng.normal(size=(60, 300)),
}


@pytest.mark.parametrize("case", SEVERAL_GROUPS)
def test_planted_groups_are_found(case):
    for seed in range(2):
        x, labels = SEVERAL_GROUPS[case](np.random.default_rng(seed))
        groups = find_groups(x, seed)
        assert len(set(groups)) == len(set(labels)) and adjusted_rand_score(labels, groups) > 0.9


@pytest.mark.parametrize("case", ONE_GROUP)
def test_one_population_is_one_group(case):
    for seed in range(2):
        assert not find_groups(ONE_GROUP[case](np.random.default_rng(seed)), seed).any()


def test_the_digits_are_about_ten_groups():
    x, labels = load_digits(return_X_y=True)
    groups = find_groups(x)
    assert 8 <= len(set(groups)) <= 14 and adjusted_rand_score(labels, groups) > 0.6


def test_column_order_offsets_and_copied_rows_do_not_change_the_groups():
    x, _ = load_wine(return_X_y=True)
    expected = find_groups(x)
    assert len(set(expected)) == 3
    for variant in x[:, np.random.default_rng(0).permutation(13)], x + 0.5, np.vstack([x, x[:90], x[:30]]):
        assert adjusted_rand_score(expected, find_groups(variant)[: len(x)]) == 1


def test_the_score_is_the_likelihood_of_the_rows_less_the_penalty():
    rng = np.random.default_rng(0)
    labels = np.arange(2000) % 2
    covariance = np.array([[900, 12], [12, 0.25]])
    means = np.array([[0, 0], [0, 5]])
    x = means[labels] + rng.multivariate_normal([0, 0], covariance, 2000)
    best = compare_mixtures(x, rng).best
    log_densities = logsumexp([multivariate_normal(mean, covariance).logpdf(x) for mean in means], axis=0) - np.log(2)
    assert (best.family, best.component_count) == ("shared", 2)
    assert best.score == pytest.approx(log_densities.mean() - 4 * np.log(2000) / 2000, abs=0.005)


def test_the_halves_share_nothing_but_the_groups():
    x, labels = make_unequal_spreads(np.random.default_rng(0))
    design = create_design(x)
    for label in range(3):
        halves = np.concatenate(
            [np.array(design.draw(index))[:, labels[design.rows] == label, :5] for index in range(20)], 1
        )
        first, second = halves - halves.mean(axis=1, keepdims=True)
        assert abs(np.sum(first * second)) < 0.2 * np.sum(first**2)


@pytest.mark.parametrize("spread", [1, 3, 8])
def test_rounded_measurements_are_not_counts(spread):
    assert not is_count_table(make_rounded_measurements(np.random.default_rng(0), spread)[0])


def test_counts_with_a_missing_value_are_counts():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 0.8, (200, 1)) * rng.gamma(2, 3, 40)).astype(float)
    counts[0, 0] = np.nan
    assert is_count_table(counts)


def test_a_cluster_of_identical_rows_keeps_its_copies():
    x, labels = make_equidistant_groups(np.random.default_rng(0), 3, 100, 4)
    assert adjusted_rand_score(labels, find_groups(np.where(labels[:, None] == 0, -10, x))) == 1


@pytest.mark.parametrize("level_count", [3, 5])
def test_agreeing_categories_are_groups_and_an_unrelated_one_is_not(level_count):
    labels = np.arange(300) % 3
    unrelated = np.eye(level_count)[np.random.default_rng(0).integers(level_count, size=300)]
    assert adjusted_rand_score(labels, find_groups(np.hstack([np.eye(3)[labels]] * 3 + [unrelated]))) == 1


def test_repeated_points_are_clusters_and_copied_or_rounded_rows_are_not():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12, 4))
    assert count_repeated_rows(np.repeat(points, 30, axis=0)) == 12
    assert count_repeated_rows(np.vstack([np.repeat(np.eye(3), 100, axis=0), [0.9, 0, 0]])) == 4
    for x in np.repeat(points, 2, axis=0), rng.integers(30, size=(2000, 1)), rng.integers(2, size=(500, 2)):
        assert count_repeated_rows(x.astype(float)) == 0
