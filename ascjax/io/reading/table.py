"""Conversion of a `Grid` to a table of objects and features, with notes on what was excluded."""

import re

import numpy as np
import pandas as pd

from ascjax.io.frames import split_frame
from ascjax.io.inputs import Input
from ascjax.io.reading import cells
from ascjax.io.reading.columns import (
    Column,
    build_frame,
    classify_text_column,
    describe_columns,
    exclude_categorical_columns,
    find_missing_rows,
    format_exclusions,
    split_columns,
)
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.ids import extract_ids, find_id_column, is_row_sequence
from ascjax.io.reading.names import suggests_counter, suggests_ids, suggests_label, suggests_numbering, suggests_rank
from ascjax.io.reading.options import ReadOptions, format_count, format_names
from ascjax.io.reading.text_header import extract_text_header

type Features = dict[int, np.ndarray]  # the numeric features, by column index

_TOTAL_PATTERN = re.compile(r"((grand|sub) ?)?totals?:?|sum|summe|gesamt|mean|average|mittelwert", re.IGNORECASE)
# The added labels mark a footer only below a total, because SD and Max are also valid ids.
_STATISTIC_PATTERN = re.compile(rf"{_TOTAL_PATTERN.pattern}|sd|se|sem|std|stdev|median|min|max|count|n", re.IGNORECASE)
_MIN_BODY_ROWS = 4  # footer detection never leaves fewer
_MIN_SORTED_ROWS = 20  # an increasing first column with fewer rows gets no note


def _get_exclusion_reason(grid: Grid, column: int, values: np.ndarray) -> str | None:
    """Return why a numeric column is not a feature. Unless it is empty, its name must support the exclusion."""
    if np.isnan(values[0]) and np.isnan(values).all():
        return "empty"
    name = grid.names[column]
    is_code = suggests_ids(name) or suggests_counter(name) or suggests_label(name)
    if (is_code or suggests_numbering(name) or (grid.has_header and not name)) and is_row_sequence(values):
        return "row numbers"
    return "ids or labels" if is_code and not np.nansum(values % 1) else None


def _classify_column(grid: Grid, index: int, is_named: bool, is_ignored: bool) -> Column:
    name = grid.get_name(index)
    if grid.is_categorical(index):
        column = classify_text_column(name, grid.columns[index], is_named and not is_ignored)
    elif is_ignored:
        column = Column(name)
    else:
        values = grid.parse_numbers(index)
        column = Column(name, values, exclusion_reason=None if is_named else _get_exclusion_reason(grid, index, values))
        if column.exclusion_reason == "ids or labels":
            column.categorical = classify_text_column(name, values, is_named=False).categorical
    if is_ignored:
        column.exclusion_reason = "as asked"
    return column


def _classify_columns(grid: Grid, id_column: int | None, options: ReadOptions) -> dict[int, Column]:
    """Return the columns by index, without the ids and without those that have neither a name nor a value."""
    used = set(grid.find_columns(options.use))
    named = used | set(grid.find_columns(options.keep))
    ignored = set(grid.find_columns(options.ignore))
    indices = [j for j in range(len(grid.names)) if j != id_column]
    ignored.update(j for j in indices if used and j not in named)
    if options.transpose:
        # The file's columns are then objects, whose cells belong to different variables and may all differ.
        text_columns = {j for j in indices if j not in ignored and grid.is_categorical(j)}
        named |= text_columns if 2 * len(text_columns) > len(set(indices) - ignored) else set()
    columns = {j: _classify_column(grid, j, j in named, j in ignored) for j in indices}
    exclude_categorical_columns(list(columns.values()), allows_majority=options.kind not in ("similarity", "distances"))
    return {j: column for j, column in columns.items() if grid.names[j] or column.exclusion_reason != "empty"}


def _check_id_like_features(grid: Grid, features: Features, options: ReadOptions) -> None:
    """Raise for a feature that could be row numbers, and add a note for a first column that could be sorted ids."""
    if options.use or options.kind in ("similarity", "distances"):
        return
    kept = set(grid.find_columns(options.keep))
    sequences = [column for column, values in features.items() if is_row_sequence(values)]
    if len(sequences) == len(features) > 1:  # a table of ranks
        return
    if ambiguous := [grid.get_name(j) for j in sequences if j not in kept and not suggests_rank(grid.names[j])]:
        raise ValueError(
            f"the consecutive integers in {format_names(ambiguous)} may be a measurement, such as ranks, or row "
            "numbers. Name such a column with --keep if it is a feature, or else with --id or --ignore "
            "(keep=, id_column=, ignore=)."
        )
    if 0 in features and 0 not in kept and not suggests_rank(grid.names[0]):
        first = features[0]
        if len(first) >= _MIN_SORTED_ROWS and (first[1:] > first[:-1]).all() and (first == np.round(first)).all():
            grid.notes.append(
                f"Column {grid.get_name(0)!r} holds increasing integers and is a feature. If they are ids, pass --id."
            )


def _has_row_label(grid: Grid, row: int, pattern: re.Pattern[str]) -> bool:
    """Whether a cell of the row matches `pattern` and is unique in its column, unlike a category such as "Average"."""
    text_columns = (column for column in grid.columns if isinstance(column[row], str))
    return any(pattern.fullmatch(column[row].strip()) and (column == column[row]).sum() == 1 for column in text_columns)


def _is_last_row_sum(grid: Grid) -> bool:
    columns = [column for column in grid.columns[:6] if column.dtype != object and column[-1] > 0]
    return len(columns) > 1 and all(np.isclose(np.nansum(column[:-1]), column[-1], rtol=1e-4) for column in columns)


def _is_remark(grid: Grid, row: int) -> bool:
    first, *others = (cells.format_cell(column[row]) for column in grid.columns)
    return bool(others) and " " in first and not any(others)


def _drop_remarks(grid: Grid) -> None:
    """Remove the last rows if they hold text in the first column only and follow an empty row."""
    row_count = len(grid.line_numbers)
    end = row_count
    while end > _MIN_BODY_ROWS and _is_remark(grid, end - 1):
        end -= 1
    if end < row_count and grid.line_numbers[end] > grid.line_numbers[end - 1] + 1:
        location = f"{grid.row_unit} {grid.line_numbers[end]}"
        grid.notes.append(f"Left out {format_count(row_count - end, 'remark')}, from {location} on.")
        grid.keep_rows(slice(end))


def _drop_statistics(grid: Grid) -> None:
    """Remove the last rows if they hold totals or other statistics."""
    row_count = len(grid.line_numbers)
    end = row_count
    for row in range(row_count - 1, _MIN_BODY_ROWS - 1, -1):
        if not _has_row_label(grid, row, _STATISTIC_PATTERN):
            break
        if _has_row_label(grid, row, _TOTAL_PATTERN):
            end = row
    if end == row_count > _MIN_BODY_ROWS and _is_last_row_sum(grid):
        end -= 1
    for line_number in grid.line_numbers[end:]:
        grid.notes.append(f"Left out {grid.row_unit} {line_number}, a row of totals or statistics.")
    grid.keep_rows(slice(end))


def _extract_header_ids(grid: Grid, columns: list[int]) -> pd.Index | None:
    if not grid.has_header:
        return None
    ids = pd.Index([grid.names[j] for j in columns], dtype=object)
    is_invalid = ids.duplicated() | (ids == "")
    if is_invalid.any():
        column = columns[int(is_invalid.argmax())]
        cause = f"holds the duplicate id {grid.names[column]!r}" if grid.names[column] else "has no id"
        raise ValueError(f"column {column + 1} of the header {cause}.")
    return ids


def _transpose_features(
    grid: Grid, features: dict[int, Column], id_column: int | None, index: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame | None, list[str]]:
    """Return the features, the annotations and notes of a table whose objects are the columns `features`."""
    names = list(map(str, grid.line_numbers) if id_column is None else cells.normalize_ids(grid.columns[id_column]))
    if all(column.values is not None for column in features.values()):
        return pd.DataFrame(np.array([c.values for c in features.values()]), index, names, copy=False), None, []
    rows = np.array([grid.columns[j] for j in features], object)
    return split_frame(build_frame(names, list(rows.T), index), ())


def _describe_gaps(grid: Grid, features: dict[int, Column], has_ids: bool) -> list[str]:
    """Notes on missing values, and on empty rows if omitting them shifts the objects' numbers."""
    notes = []
    missing_rows = {
        j: rows
        for j, column in features.items()
        if len(rows := find_missing_rows(column.categorical if column.values is None else column.values))
    }
    if missing_rows:
        location = grid.format_location(*min((int(rows[0]), j) for j, rows in missing_rows.items()))
        notes.append(f"{format_count(sum(map(len, missing_rows.values())), 'missing value')}, the first in {location}.")
    if not has_ids and (empty_counts := np.diff(grid.line_numbers) - 1).any():
        location = f"{grid.row_unit} {grid.line_numbers[(empty_counts > 0).argmax()] + 1}"
        notes.append(f"Left out {format_count(empty_counts.sum(), 'empty row')}, the first in {location}.")
    return notes


def build_table_input(grid: Grid, options: ReadOptions) -> Input:
    """Return a DataFrame of the features, indexed by the ids. Raise if there is no feature or one is ambiguous."""
    if not grid.has_header and options.header is None:
        extract_text_header(grid)
    _drop_remarks(grid)
    _drop_statistics(grid)
    id_column = find_id_column(grid, options)
    columns = _classify_columns(grid, id_column, options)
    features = {j: column for j, column in columns.items() if column.exclusion_reason is None}
    if not features:
        exclusions = format_exclusions(list(columns.values()))
        raise ValueError(
            f"it has no columns of numbers or categories to cluster. Left out: {exclusions or 'the ids'}. "
            "Name columns with --use, or pass --kind edges for an edge list."
        )
    _check_id_like_features(grid, {j: c.values for j, c in features.items() if c.categorical is None}, options)
    if options.transpose:
        ids = _extract_header_ids(grid, list(features))
        id_source = "the header"
        index = pd.RangeIndex(len(features)) if ids is None else ids
        table, annotations, column_notes = _transpose_features(grid, features, id_column, index)
        column_notes += describe_columns([column for column in columns.values() if column.exclusion_reason])
    else:
        ids = None if id_column is None else extract_ids(grid, id_column)
        id_source = "" if id_column is None else f"column {grid.get_name(id_column)!r}"
        index = pd.RangeIndex(len(grid.line_numbers)) if ids is None else ids
        table, annotations = split_columns(list(columns.values()), index)
        column_notes = describe_columns(list(columns.values()))
    names = list(table.columns)
    summary = (
        f"{format_count(len(table), 'object')} × {format_count(len(names), 'feature')} ({format_names(names, 6)})"
        + ("" if grid.has_header else ", no header")
        + ("; no ids, so objects are numbered from 0." if ids is None else f"; ids from {id_source}.")
    )
    gap_notes = _describe_gaps(grid, features, ids is not None or options.transpose)
    return Input(table, ids, (summary, *grid.notes, *column_notes, *gap_notes), annotations)
