"""Categorical features as 0/1 indicator columns, so that all later stages see a table of numbers."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ascjax.io.inputs import Input, convert
from ascjax.io.memory import require
from ascjax.io.reading.categories import create_categorical, find_category_codes, merge_spellings, parse_categories
from ascjax.io.reading.columns import build_frame
from ascjax.io.reading.options import format_count, format_names

type Categories = dict[str, list[str]]  # by column name

_BYTES_PER_INDICATOR = 12  # float32 here, and float64 in the aligned table


def _is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _list_categorical_columns(data: Any) -> list[pd.Series]:
    if not isinstance(data, pd.DataFrame):
        return []
    return [data.iloc[:, j] for j, dtype in enumerate(data.dtypes) if isinstance(dtype, pd.CategoricalDtype)]


def _collect_categories(inputs: Sequence[Input]) -> Categories:
    """Columns of the same name share the union of their categories."""
    counts: dict[str, list[tuple[object, int]]] = defaultdict(list)
    for x in inputs:
        for column in _list_categorical_columns(x.data):
            counts[str(column.name)] += column.value_counts().items()
    return {name: merge_spellings(cell_counts) for name, cell_counts in counts.items()}


def _get_indicated_codes(categories: Sequence[str]) -> range:
    """Of two categories, the first needs no column of its own."""
    return range(int(len(categories) == 2), len(categories))


def _convert_to_numbers(column: pd.Series) -> Any:
    """Booleans and numbers that are stored as text are parsed. Other text is left for validation to reject."""
    numbers = None if is_numeric_dtype(column.dtype) else parse_categories(create_categorical(column))
    return column.array if numbers is None else numbers


def _encode_table(table: pd.DataFrame, categories: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """A missing or unknown category is NaN in all indicator columns of its variable."""
    widths = {name: len(_get_indicated_codes(values)) for name, values in categories.items()}
    if widths:
        widest = max(widths, key=widths.__getitem__)
        require(
            _BYTES_PER_INDICATOR * len(table) * sum(widths.values()),
            f"Encoding {sum(widths.values()):,} categories for {format_count(len(table), 'row')}",
            f"Leave out column {widest!r}, which has {len(categories[widest]):,}, or merge its rare categories.",
        )
    names = []
    columns = []
    for name, column in table.items():
        if (values := categories.get(str(name))) is None:
            names.append(name)
            columns.append(_convert_to_numbers(column))
            continue
        codes = find_category_codes(column, values)
        for code in _get_indicated_codes(values):
            names.append(f"{name}={values[code]}")
            columns.append(np.where(codes < 0, np.float32("nan"), codes == code))
    return build_frame(names, columns, table.index)


def encode_inputs(inputs: Sequence[Input]) -> tuple[list[Input], Categories]:
    """Instances of the same objects with numeric `data` and with `feature_names`, and the first one's categories."""
    categories = _collect_categories(inputs)

    def get_own_categories(x: Input) -> Categories:
        if not categories or not isinstance(x.data, pd.DataFrame):
            return {}
        # A column without values has a float dtype, whatever it holds in the other instances.
        names = [str(name) for name, column in x.data.items() if _is_categorical(column) or column.isna().all()]
        return {name: categories[name] for name in names if name in categories}

    def encode_input(x: Input) -> Input:
        if not isinstance(x.data, pd.DataFrame):
            return x
        own_categories = get_own_categories(x)
        table = _encode_table(x.data, own_categories) if own_categories else x.data
        # A file's default index must not act as ids. An array is matched by position and needs the same row count.
        data = table.to_numpy() if x.ids is None and len(inputs) > 1 else table
        return dataclasses.replace(x, data=data, feature_names=table.columns)

    return list(map(encode_input, inputs)), get_own_categories(inputs[0])


def _match_columns(table: pd.DataFrame, column_names: Sequence[str], has_names: bool, is_strict: bool) -> pd.DataFrame:
    """By name if `table` has each name once, else by position. If `is_strict`, having only some names is an error."""
    table = table.set_axis(list(map(str, table.columns)), axis=1)
    missing_names = [name for name in column_names if name not in table.columns]
    match_count = table.columns.isin(column_names).sum() if has_names else 0
    if not missing_names and match_count == len(set(column_names)) == len(column_names):
        return table[list(column_names)]
    if len(table.columns) == len(column_names) and not (is_strict and match_count and missing_names):
        return table.set_axis(list(column_names), axis=1)
    if match_count and missing_names:
        raise ValueError(f"x lacks {format_names(missing_names)}, which the selection was made on.")
    raise ValueError(f"x has {len(table.columns)} columns, but the selection was made on {len(column_names)}.")


def encode_new_rows(x: Any, column_names: Sequence[str] | None, categories: Categories) -> Any:
    """`x` in the encoding of a selection whose features were `column_names`."""
    if isinstance(x, Input) and x.annotations is not None:
        x = pd.concat([x.data, x.annotations], axis=1)
    x = x if isinstance(x, pd.DataFrame | pd.Series) else convert(x).data
    has_names = isinstance(x, pd.DataFrame)
    if not column_names or not (categories or has_names):
        return x
    # The wrong column of text would not fail: all its values would be unknown categories.
    table = _match_columns(pd.DataFrame(x), column_names, has_names, is_strict=bool(categories))
    return _encode_table(table, categories)
