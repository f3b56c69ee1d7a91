"""The features that set each group apart, and the categories of the columns left out, against pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable
from ascjax.io.inputs import Input, convert
from ascjax.reporting.profiles import count_categories, find_distinguishing_features


def create_table(sizes):
    """Column j is raised in group j. The last two are a constant and noise in a large unit."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(3), sizes))
    values = rng.normal(size=(len(groups), 3)) + 6 * np.eye(3)[groups]
    return np.column_stack([values, np.full(len(groups), 0.1), rng.normal(size=len(groups)) * 1e6]), groups


def find_features(tables, groups, outliers=None):
    inputs = [Input(table, None, (), feature_names=pd.Index(list("abcde"))) for table in tables]
    outliers = np.zeros(len(groups), bool) if outliers is None else outliers
    return find_distinguishing_features(inputs, tables, ["first", "second"][: len(tables)], groups, outliers)


@pytest.mark.parametrize("form", ["dense", "sparse", "gaps"])
def test_means_and_correlations_equal_those_of_pandas(form):
    table, groups = create_table([60, 30, 10])
    if form == "gaps":
        table[np.random.default_rng(1).random(table.shape) < 0.2] = np.nan
    features = find_features([SparseTable.of(sparse.csr_array(table)) if form == "sparse" else table], groups)
    assert features.groupby("group").feature.first().tolist() == ["a", "b", "c"]
    frame = pd.DataFrame(table, columns=list("abcde"))
    for row in features[features.feature != "d"].itertuples():
        column = frame[row.feature]
        is_member = pd.Series(groups == row.group)
        expected = column[is_member].mean(), column[~is_member].mean(), column.corr(is_member)
        assert (row.mean, row.mean_elsewhere, row.correlation) == pytest.approx(expected)
    assert (features[features.feature == "d"].correlation.abs() < 1e-6).all()


def test_a_rare_group_of_a_long_table_keeps_its_weight():
    table, groups = create_table([200_000, 50_000, 20])
    first = find_features([table], groups).query("group == 2").iloc[0]
    assert (first.feature, first["mean"]) == ("c", pytest.approx(table[groups == 2, 2].mean()))
    assert first.correlation == pytest.approx(np.corrcoef(table[:, 2], groups == 2)[0, 1], rel=0.05)


def test_outliers_are_not_counted():
    table, groups = create_table([60, 30, 10])
    expected = find_features([table[1:]], groups[1:])
    table[0] = 1e9
    pd.testing.assert_frame_equal(find_features([table], groups, np.arange(100) == 0), expected)


def test_a_feature_is_listed_for_the_replicate_in_which_it_correlates_most():
    table, groups = create_table([60, 30, 10])
    features = find_features([np.random.default_rng(1).normal(size=table.shape), table], groups)
    assert features.groupby("group").instance.first().tolist() == ["second"] * 3
    assert not features.duplicated(["group", "feature"]).any()


def test_one_group_and_graphs_have_no_features():
    table, groups = create_table([6, 3, 3])
    assert find_features([table], 0 * groups).empty
    assert find_features([Similarity(table @ table.T)], groups).empty


def test_categories_are_counted_by_id():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(50, 2))).assign(site=rng.choice(["north", "south", None], 50))
    ids = pd.Index(rng.permutation(50)[:40])
    groups = rng.integers(3, size=40)
    counts = count_categories([convert(frame)], ids, groups)
    expected = pd.crosstab(frame.site[ids].fillna("").to_numpy(), groups)
    np.testing.assert_array_equal(counts.pivot(index="category", columns="group", values="count").fillna(0), expected)
