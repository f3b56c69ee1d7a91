"""Conversion of text and boolean cells to categories, whatever their letter case, spacing and row order."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ascjax.io.reading import cells

# Above this fraction of distinct values, a column holds ids or free text, and its repeats are not categories.
MAX_DISTINCT_FRACTION = 0.7
# Each category becomes a column, so this bounds the memory that a text column takes by default.
MAX_CATEGORY_COUNT = 100
_MISSING_KEYS = frozenset(map(str.casefold, cells.MISSING_VALUES))
_BOOLEAN_KEYS = {"false": 0.0, "true": 1.0}


def _format_spelling(cell: object) -> str:
    return " ".join(unicodedata.normalize("NFC", cells.format_cell(cell)).split())


def normalize_category(cell: object) -> str:
    """The key by which cells are compared. It is empty for a missing value."""
    key = _format_spelling(cell).casefold()
    return "" if key in _MISSING_KEYS else key


def _factorize(values: Any) -> tuple[np.ndarray, list[Any]]:
    """Each cell's index in the list of distinct cells, or -1 for a null, and that list."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # unhashable cells, such as lists
        codes, distinct = pd.factorize(pd.Series(values).map(str, na_action="ignore"))
    return codes, distinct.tolist()


def _index_categories(codes: np.ndarray, distinct: Sequence[object], categories: Sequence[str]) -> np.ndarray:
    indices = {normalize_category(category): index for index, category in enumerate(categories)}
    return np.array([*(indices.get(normalize_category(cell), -1) for cell in distinct), -1])[codes]


def find_category_codes(values: Any, categories: Sequence[str]) -> np.ndarray:
    """Each cell's index in `categories`, or -1 if it is missing or not among them."""
    return _index_categories(*_factorize(values), categories)


def merge_spellings(cell_counts: Iterable[tuple[object, int]]) -> list[str]:
    """The most frequent spelling of each category, sorted by key."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in cell_counts:
        if key := normalize_category(cell):
            spellings[key][_format_spelling(cell)] += count
    return [max(sorted(counts), key=counts.__getitem__) for _, counts in sorted(spellings.items())]


def create_categorical(values: Any) -> pd.Categorical:
    """`values`, an array or a Series of any cells, with the categories of `merge_spellings`."""
    codes, distinct = _factorize(values)
    categories = merge_spellings(zip(distinct, np.bincount(codes[codes >= 0]).tolist(), strict=True))
    return pd.Categorical.from_codes(_index_categories(codes, distinct, categories), pd.Index(categories, dtype=object))


def find_case_variants(values: Any) -> list[str]:
    """The spellings of the first category that occurs in several letter cases, as the genotypes AA and Aa do."""
    spellings = defaultdict(set)
    for cell in _factorize(values)[1]:
        if key := normalize_category(cell):
            spellings[key].add(_format_spelling(cell))
    return next((sorted(variants) for _, variants in sorted(spellings.items()) if len(variants) > 1), [])


def is_boolean(values: pd.Categorical) -> bool:
    return all(category.casefold() in _BOOLEAN_KEYS for category in values.categories)


def is_mostly_distinct(values: pd.Categorical) -> bool:
    return not is_boolean(values) and len(values.categories) > MAX_DISTINCT_FRACTION * (values.codes >= 0).sum()


def parse_categories(values: pd.Categorical) -> np.ndarray | None:
    """`values` as floats if all are booleans or all are plain numbers, and otherwise None."""
    if is_boolean(values):
        numbers: list[float | None] = [_BOOLEAN_KEYS[category.casefold()] for category in values.categories]
    else:
        numbers = [cells.parse_number(category, ".") for category in values.categories]
    return None if None in numbers else np.array([*numbers, np.nan])[values.codes]
