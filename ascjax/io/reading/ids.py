"""Detection and validation of the id column."""

import numpy as np
import pandas as pd

from ascjax.io.reading import cells
from ascjax.io.reading.categories import MAX_DISTINCT_FRACTION
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.names import is_id_name, suggests_counter, suggests_ids, suggests_numbering
from ascjax.io.reading.options import ReadOptions

_MIN_DISTINCT_FRACTION_WITHOUT_HINT = 0.9  # of ids, if neither the column's name nor its position suggests them
# With fewer rows, integers are consecutive or a permutation by chance.
_MIN_CONSECUTIVE_ROWS = 4
_MIN_PERMUTED_ROWS = 12
_SCREENED_ROW_COUNT = 50


def is_row_sequence(values: np.ndarray) -> bool:
    """Whether the values could be row numbers: consecutive integers in any order, or restarting in each block."""
    head = values[:_SCREENED_ROW_COUNT]
    if len(values) < _MIN_CONSECUTIVE_ROWS or (head != np.round(head)).any() or not np.isfinite(values).all():
        return False
    if len(values) >= _MIN_PERMUTED_ROWS and np.ptp(values) + 1 == len(values) == len(np.unique(values)):
        return True
    return bool(np.ptp(head) >= _MIN_CONSECUTIVE_ROWS - 1 and np.mean(np.diff(values) == 1) >= 0.8)


def _is_line_index(texts: list[str]) -> bool:
    """Whether the cells are exactly 0, 1, 2, ... or 1, 2, 3, ...."""
    sequences = ([str(start + offset) for offset in range(len(texts))] for start in (0, 1))
    return len(texts) >= _MIN_CONSECUTIVE_ROWS and texts in sequences


def _score_id_column(grid: Grid, column: int) -> float:
    """Return the column's priority as the id column, or 0 if it is not a candidate.

    Under a header, integers are ids only by their name or their leading zeros, since a measurement can be distinct,
    sorted or consecutive too.
    """
    name = grid.names[column]
    values = grid.columns[column]
    if values.dtype != object and column > 0 and not (suggests_ids(name) or suggests_counter(name)):
        return 0
    head = cells.normalize_ids(values[:1000]).tolist()
    distinct_fraction = len(set(head) - {""}) / len(head)
    is_distinct = distinct_fraction == 1
    is_mostly_distinct = distinct_fraction > MAX_DISTINCT_FRACTION
    is_integer = all(cells.INTEGER_PATTERN.fullmatch(cell) for cell in head if cell)
    is_unnamed_first = column == 0 and grid.has_header and not name
    if not distinct_fraction:
        return 0
    if is_id_name(name) and not name.lower().startswith("row"):
        return 6
    if is_integer and any(cell[:1] == "0" and len(cell) > 1 for cell in head):
        return 5 * is_mostly_distinct
    if is_integer:
        if is_unnamed_first or is_id_name(name) or (suggests_counter(name) and is_distinct):
            return 1
        if suggests_ids(name):
            return 3 * is_mostly_distinct
        is_numbering = suggests_numbering(name) if grid.has_header else _is_line_index(head)
        return int(column == 0 and is_distinct and is_numbering)
    if is_unnamed_first or is_id_name(name):
        return 5
    if suggests_ids(name) and is_mostly_distinct and cells.detect_decimal_mark(head) is None:
        return 4
    if not grid.is_text(column):
        return 0
    if is_mostly_distinct and (suggests_ids(name) or column == 0):
        return 4
    return 2 if is_distinct else 0.5 * (distinct_fraction > _MIN_DISTINCT_FRACTION_WITHOUT_HINT)


def find_id_column(grid: Grid, options: ReadOptions) -> int | None:
    """Return the index of `options.id_column`, or else of the candidate with the highest score."""
    if options.id_column is not None:
        return grid.find_columns([options.id_column])[0] if options.id_column else None
    excluded = set(grid.find_columns(options.keep))
    if not options.transpose:
        excluded.update(grid.find_columns([*options.use, *options.ignore]))
    scores = [0 if j in excluded else _score_id_column(grid, j) for j in range(len(grid.names))]
    return int(np.argmax(scores)) if max(scores) else None


def _may_have_invalid_ids(values: np.ndarray) -> bool:
    """Whether an id may be repeated or empty. Sorting hashes is several times as fast as a hash table of strings."""
    keys = values if values.dtype.kind in "iu" else np.fromiter(map(hash, values), np.int64, len(values))
    keys = np.sort(keys)
    has_empty = values.dtype == object and any(hash(cell) in keys for cell in cells.EMPTY_IDS)
    return bool(has_empty or (keys[1:] == keys[:-1]).any())


def extract_ids(grid: Grid, column: int) -> pd.Index:
    """Return the column as strings. Raise a ValueError at the first empty, rounded or repeated id."""
    values = grid.columns[column]
    texts = cells.normalize_ids(values)
    ids = pd.Index(texts, name=grid.names[column] or None, dtype=object, copy=False)
    may_be_invalid = _may_have_invalid_ids(values if values.dtype.kind in "iu" else texts)
    remedy = "Correct it, name another column with --id, or number the rows with --no-id."
    if may_be_invalid and (is_empty := ids.isin(cells.EMPTY_IDS)).any():
        raise ValueError(f"{grid.format_location(int(is_empty.argmax()), column)} has no id. {remedy}")
    grid.check_id_precision(column)
    if may_be_invalid and not ids.is_unique:
        row = int(ids.duplicated().argmax())
        first_location = f"{grid.row_unit} {grid.line_numbers[(texts == texts[row]).argmax()]}"
        raise ValueError(
            f"{grid.format_location(row, column)} holds the duplicate id {texts[row]!r}, as {first_location} does. "
            + remedy
        )
    return ids
