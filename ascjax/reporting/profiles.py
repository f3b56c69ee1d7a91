"""What the groups consist of: the features that set each apart, and the categories of the columns left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from ascjax.data.sparse_table import SparseTable
from ascjax.io.inputs import Input
from ascjax.reporting.selection_data import CATEGORY_COUNT_TYPES, FEATURE_TYPES, create_table

FEATURES_PER_GROUP = 5
# A group's means are taken over about this many of its rows, which gives them to 0.02 standard deviations.
MAX_ROWS_PER_GROUP = 2500
_MIN_ROWS_PER_GROUP = 100
_MAX_ENTRIES_PER_GROUP = 1 << 23


def _sample_groups(groups: Int[np.ndarray, " n"], sizes: Int[np.ndarray, " g"], row_count: int) -> list[np.ndarray]:
    """About `row_count` rows of each group, or all if it has fewer. The group -1 is not sampled."""
    rates = np.append(row_count / np.maximum(sizes, 1), 0)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(groups)) < rates[groups])
    return [rows[groups[rows] == group] for group in range(len(sizes))]


def _compute_moments(block: Any) -> Float[np.ndarray, "3 d"]:
    """Each column's share of present values, and their mean and variance."""
    row_count = max(block.shape[0], 1)
    if not isinstance(block, np.ndarray):
        means = block.sum(axis=0) / row_count
        return np.array([np.ones_like(means), means, (block.power(2).sum(axis=0) / row_count - means**2).clip(0)])
    counts = (~np.isnan(block)).sum(axis=0)
    means = np.nansum(block, axis=0, dtype=float) / counts.clip(1)
    return np.array([counts / row_count, means, np.nansum((block - means) ** 2, axis=0) / counts.clip(1)])


def _compare_groups(table: Any, groups: Int[np.ndarray, " n"]) -> Float[np.ndarray, "3 g d"]:
    """Each column's mean in each group and outside it, and its correlation with membership, or 0 if undefined."""
    sizes = np.bincount(groups + 1)[1:]
    row_count = MAX_ROWS_PER_GROUP
    if isinstance(table, SparseTable):
        table = table.to_scipy()
    else:
        row_count = min(row_count, max(_MAX_ENTRIES_PER_GROUP // table.shape[1], _MIN_ROWS_PER_GROUP))
    moments = [_compute_moments(table[rows]) for rows in _sample_groups(groups, sizes, row_count)]
    present_shares, means, variances = np.stack(moments, axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = sizes[:, None] * present_shares / (sizes @ present_shares)
        overall_means = (weights * means).sum(axis=0)
        deviations = np.sqrt((weights * (variances + (means - overall_means) ** 2)).sum(axis=0))
        other_means = (overall_means - weights * means) / (1 - weights)
        correlations = (means - other_means) * np.sqrt(weights * (1 - weights)) / deviations
    # The means of a constant column differ by rounding alone.
    is_defined = np.isfinite(correlations) & (deviations > 1e-12 * abs(overall_means))
    return np.array([means, other_means, np.where(is_defined, correlations, 0)])


def find_distinguishing_features(
    inputs: Sequence[Input],
    tables: Sequence[Any],
    instance_names: Sequence[str],
    groups: Int[np.ndarray, " n"],
    outliers: Bool[np.ndarray, " n"],
) -> pd.DataFrame:
    """For each group, the features that correlate most with membership in it. Outliers are not counted.

    `tables` are the inputs' data with aligned rows. A feature that several have is listed once, for the instance in
    which it correlates most. Graphs and pytrees have no features.
    """
    groups = np.where(outliers, -1, groups)
    rows: list[tuple[Any, ...]] = []
    for x, table, instance_name in zip(inputs, tables, instance_names, strict=True):
        if not isinstance(table, np.ndarray | SparseTable) or len(table.shape) != 2 or groups.max() < 1:
            continue
        comparison = _compare_groups(table, groups)
        for group, correlations in enumerate(comparison[2]):
            for column in np.argsort(-abs(correlations), kind="stable")[:FEATURES_PER_GROUP]:
                name = f"column {column}" if x.feature_names is None else str(x.feature_names[column])
                rows.append((group, name, *comparison[:, group, column], instance_name))
    rows.sort(key=lambda row: (row[0], -abs(row[4])))
    features = create_table(FEATURE_TYPES, [row for row in rows if row[4]]).drop_duplicates(["group", "feature"])
    return features.groupby("group").head(FEATURES_PER_GROUP).reset_index(drop=True)


def count_categories(inputs: Sequence[Input], ids: pd.Index, groups: Int[np.ndarray, " n"]) -> pd.DataFrame:
    """The number of objects for each column of the annotations, category and group.

    The category of a missing value is "". A column that several inputs have is taken from the first.
    """
    group_count = groups.max() + 1
    rows_by_column: dict[str, list[tuple[Any, ...]]] = {}
    for x in inputs:
        if x.annotations is None or x.annotations.empty:
            continue
        indices = slice(None) if x.ids is None or x.ids.equals(ids) else x.ids.get_indexer(ids)
        for name, column in x.annotations.items():
            categories = ["", *column.cat.categories]
            codes = column.cat.codes.to_numpy(int)[indices] + 1
            counts = np.bincount(codes * group_count + groups)
            rows = [(str(name), categories[i // group_count], i % group_count, counts[i]) for i in counts.nonzero()[0]]
            rows_by_column.setdefault(str(name), rows)
    return create_table(CATEGORY_COUNT_TYPES, [row for rows in rows_by_column.values() for row in rows])
