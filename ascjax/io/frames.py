"""The features of a DataFrame whose columns are not all numbers."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype

from ascjax.io.reading import cells
from ascjax.io.reading.categories import create_categorical, parse_categories
from ascjax.io.reading.columns import (
    Column,
    classify_text_column,
    describe_columns,
    exclude_categorical_columns,
    format_exclusions,
    split_columns,
)
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.names import suggests_ids, suggests_label

_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")  # as `infer_dtype` names them


def _is_number_dtype(dtype: Any) -> bool:
    return is_numeric_dtype(dtype) and not is_bool_dtype(dtype)


def has_only_numbers(table: pd.DataFrame) -> bool:
    return all(map(_is_number_dtype, set(table.dtypes)))


def _classify_numeric_text(name: Any, values: np.ndarray, is_named: bool) -> Column:
    """Numbers stored as text, as `pandas.read_csv` leaves them if a column marks missing values with "?"."""
    categorical = create_categorical(values)
    numbers = parse_categories(categorical)
    has_leading_zeros = any(map(cells.has_leading_zero, categorical.categories))
    is_code = has_leading_zeros or suggests_ids(str(name)) or suggests_label(str(name))
    if numbers is not None and (is_named or not is_code):
        return Column(name, numbers)
    column = classify_text_column(name, values, is_named)
    if not is_named:
        column.exclusion_reason = "ids or labels" if is_code else "numbers mixed with text"
    return column


def _classify_column(name: Any, series: pd.Series, is_named: bool) -> Column:
    if _is_number_dtype(series.dtype):
        return Column(name, series.array)
    if series.dtype.kind in "mM" and not is_named:
        return Column(name, exclusion_reason="dates or times")
    if isinstance(series.dtype, pd.CategoricalDtype) or is_bool_dtype(series.dtype):
        return classify_text_column(name, series.array, is_named)
    values = series.to_numpy(object, na_value=None)
    if infer_dtype(values) in _NUMBER_TYPES:
        return Column(name, values.astype(float))
    if Grid([str(name)], [values], np.empty(0)).is_categorical(0) or series.isna().all():
        return classify_text_column(name, values, is_named)
    return _classify_numeric_text(name, values, is_named)


def split_frame(table: pd.DataFrame, keep: Collection[str]) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The features, the excluded categorical columns, and notes. `keep` names columns that must be features."""
    columns = [_classify_column(name, series, str(name) in keep) for name, series in table.items()]
    exclude_categorical_columns(columns)
    features, annotations = split_columns(columns, table.index)
    if not len(features.columns):
        raise ValueError(
            f"The table has no columns of numbers or categories to cluster. Left out: {format_exclusions(columns)}. "
            "Name features with keep=."
        )
    return features, annotations, describe_columns(columns)
