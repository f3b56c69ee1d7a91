"""The choice of features among a table's columns, which is the same for files and DataFrames."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ascjax.io.reading import categories
from ascjax.io.reading.names import is_id_name, suggests_label
from ascjax.io.reading.options import format_names

_SCREENED_ROW_COUNT = 2000  # enough to show that most long columns of free text have too many categories


@dataclasses.dataclass
class Column:
    name: Any
    values: Any = None  # numbers, or None
    categorical: pd.Categorical | None = None  # for text and booleans with few enough categories
    is_named: bool = False  # whether the user asked for it as a feature
    exclusion_reason: str | None = None
    case_variants: Sequence[str] = ()


def classify_text_column(name: Any, cells: Any, is_named: bool) -> Column:
    """A column of text or booleans. Unless `is_named`, ids, free text and class labels are excluded."""
    stride = len(cells) // _SCREENED_ROW_COUNT + 1
    for sample in [cells] if is_named or stride == 1 else [cells[::stride], cells]:
        values = categories.create_categorical(sample)
        if not is_named and len(values.categories) > categories.MAX_CATEGORY_COUNT:
            return Column(name, exclusion_reason="ids or free text")
    if not is_named and not len(values.categories):
        return Column(name, exclusion_reason="empty")
    if not is_named and categories.is_mostly_distinct(values):
        return Column(name, exclusion_reason="ids or free text")
    if not is_named and (is_id_name(str(name)) or suggests_label(str(name))):
        return Column(name, categorical=values, exclusion_reason="ids or labels")
    if categories.is_boolean(values):
        return Column(name, categories.parse_categories(values), values, is_named)
    return Column(name, None, values, is_named, case_variants=categories.find_case_variants(cells))


def exclude_categorical_columns(columns: Sequence[Column], *, allows_majority: bool = True) -> None:
    """Exclude the text and boolean columns that the user did not name, unless they are most of the candidates."""
    candidates = [column for column in columns if column.exclusion_reason is None]
    numeric_count = sum(column.categorical is None for column in candidates)
    # A constant column, such as a unit or the name of a study, says nothing about the kind of table.
    varying_count = sum(c.categorical is not None and len(c.categorical.categories) > 1 for c in candidates)
    if allows_majority and varying_count > numeric_count:
        return
    for column in candidates:
        if column.categorical is not None and not column.is_named:
            column.exclusion_reason = "text" if column.values is None else "true or false"


def build_frame(names: Sequence[Any], columns: Sequence[Any], index: pd.Index) -> pd.DataFrame:
    """A DataFrame that shares the arrays `columns`, and whose `names` may repeat."""
    table = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(index)), copy=False)
    table.columns = pd.Index(names, tupleize_cols=False)
    table.index = index
    return table


def split_columns(columns: Sequence[Column], index: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The features, and the excluded columns that can be tabulated."""
    features = [column for column in columns if column.exclusion_reason is None]
    excluded = [column for column in columns if column.exclusion_reason and column.categorical is not None]
    arrays = [column.categorical if column.values is None else column.values for column in features]
    return (
        build_frame([column.name for column in features], arrays, index),
        build_frame([column.name for column in excluded], [column.categorical for column in excluded], index),
    )


def format_exclusions(columns: Sequence[Column]) -> str:
    names_by_reason = defaultdict(list)
    for column in columns:
        if column.exclusion_reason:
            names_by_reason[column.exclusion_reason].append(column.name)
    return "; ".join(f"{format_names(names)} ({reason})" for reason, names in names_by_reason.items())


def describe_columns(columns: Sequence[Column]) -> list[str]:
    """Notes on the categorical features and on the excluded columns."""
    notes = []
    categorical = [column for column in columns if column.exclusion_reason is None and column.values is None]
    if categorical:
        notes.append(f"Categorical features: {format_names([column.name for column in categorical], 6)}.")
    if merged := next((column for column in categorical if column.case_variants), None):
        spellings = format_names(merged.case_variants)
        notes.append(f"Letter case is ignored, so {spellings} in column {str(merged.name)!r} are one category.")
    if exclusions := format_exclusions(columns):
        notes.append(f"Columns left out: {exclusions}.")
    return notes


def find_missing_rows(values: Any) -> np.ndarray:
    """By a reduction first, which needs no mask for a complete column of numbers."""
    is_complete = isinstance(values, np.ndarray) and not np.isnan(values.min())
    return np.flatnonzero([] if is_complete else pd.isna(values))
