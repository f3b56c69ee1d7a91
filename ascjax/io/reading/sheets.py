"""Excel and OpenDocument workbooks, and Parquet."""

import numbers
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ascjax.io.reading import cells
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.layout import find_layout
from ascjax.io.reading.options import ReadOptions, format_count, format_names, import_optional_dependency

_HEAD_ROW_COUNT = 200  # the rows from which the layout is inferred
_MIN_NUMERIC_ROWS = 4  # a sheet with fewer is assumed to hold notes


def _has_numeric_rows(rows: Iterable[Iterable[object]]) -> bool:
    return sum(any(cells.is_numeric(cells.format_cell(cell)) for cell in row) for row in rows) >= _MIN_NUMERIC_ROWS


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    """Read `options.sheet`, or else the first visible sheet that has rows of numbers."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_path(path) as workbook:
        sheet_names = workbook.sheet_names
        visible_names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        if options.sheet is not None and options.sheet not in sheet_names:
            raise ValueError(f"there is no sheet {options.sheet!r}. The sheets are {format_names(sheet_names)}.")
        if options.sheet is None and not visible_names:
            raise ValueError(f"it has no visible worksheet. Choose from {format_names(sheet_names)} with --sheet.")
        open_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
        candidates = (
            name for name in visible_names if _has_numeric_rows(open_sheet(name).to_python(nrows=_HEAD_ROW_COUNT))
        )
        sheet_name = options.sheet or next(candidates, visible_names[0])
        typed_rows = open_sheet(sheet_name).to_python(skip_empty_area=False)[options.skip :]
    texts = np.array([[cells.format_cell(cell) for cell in row] for row in typed_rows] or [[""]], object)
    is_column_filled = (texts != "").any(axis=0)
    texts = texts[:, is_column_filled]
    layout = find_layout(texts[:_HEAD_ROW_COUNT].tolist(), options)
    row_indices = layout.start + np.flatnonzero((texts[layout.start :] != "").any(axis=1))
    # The decimal mark applies to text only: a cell that is stored as a number keeps its value.
    floats = np.array([[cell if type(cell) is float else None for cell in row] for row in typed_rows], object)
    floats = floats[:, is_column_filled]
    columns = list(np.where(pd.isna(floats), texts, floats)[row_indices].T)
    line_numbers = options.skip + row_indices + 1
    grid = Grid(layout.names, columns, line_numbers, layout.has_header, layout.decimal, bool(options.decimal), "row")
    if len(sheet_names) > 1:
        grid.notes.append(f"Read the sheet {sheet_name!r}, of {format_names(sheet_names)} (--sheet).")
    grid.notes += layout.notes
    return grid


def _convert_column(column: pd.Series) -> np.ndarray:
    """Return numbers or strings. Integers stay integers, because float64 rounds ids above 2^53."""
    if column.dtype.kind in "iuf" and not (column.dtype.kind in "iu" and column.hasnans):
        return column.to_numpy()
    if column.dtype.kind in "iu":
        return column.to_numpy(float, na_value=np.nan)
    return np.where(column.isna(), "", column.astype(str).to_numpy(object))


def _is_vector_column(column: pd.Series) -> bool:
    """Whether the first non-empty cell is a list of numbers."""
    if column.dtype.kind != "O" or (values := column.dropna()).empty or not pd.api.types.is_list_like(values.iloc[0]):
        return False
    first = next((value for value in values if len(value)), None)
    return isinstance(first, np.ndarray | list) and isinstance(first[0], numbers.Real | np.bool_)


def _split_vector_column(column: pd.Series) -> list[np.ndarray]:
    """Return one array per list element. A null list becomes NaN in each. Raise if the lengths differ."""
    row_indices = np.flatnonzero(column.notna())
    vectors = column.iloc[row_indices].tolist()
    for row_index, vector in zip(row_indices, vectors, strict=True):
        if len(vector) != len(vectors[0]):
            raise ValueError(
                f"row {row_index + 1}, column {column.name!r} holds a list of {format_count(len(vector), 'value')}, "
                f"but the first list has {len(vectors[0])}. Correct it, or name the column with --ignore."
            )
    stacked = np.array(vectors)
    elements = np.full((stacked.shape[1], len(column)), np.nan, np.float32 if stacked.dtype == np.float32 else float)
    elements[:, row_indices] = stacked.T
    return list(elements)


def read_parquet(path: Path, options: ReadOptions) -> Grid:
    """Read the columns and a saved pandas index. A column of numeric lists becomes `name[0]`, `name[1]` and so on."""
    import_optional_dependency("pyarrow", "Reading Parquet")
    table = pd.read_parquet(path, engine="pyarrow")
    sources = [(str(name), column) for name, column in table.items()]
    if not table.index.equals(pd.RangeIndex(len(table))):
        # A saved index holds the ids whatever its name. The empty name makes `find_id_column` choose it.
        sources.insert(0, ("", table.index.to_flat_index().to_series()))
    grid = Grid([], [], np.arange(1, len(table) + 1), row_unit="row")
    # An excluded list column is not split, so that its lengths need not be equal. `name[3]` refers to `name`.
    used = {part.strip().partition("[")[0].casefold() for item in options.use for part in (item, *item.split(","))}
    ignored = {part.strip().casefold() for item in options.ignore for part in (item, *item.split(","))}
    for index, (name, column) in enumerate(sources):
        start = len(grid.names)
        keys = (str(index + 1), name.casefold())
        if not _is_vector_column(column):
            grid.names.append(name)
            grid.columns.append(_convert_column(column))
        elif ignored.intersection(keys) or (used and not used.intersection(keys)):
            grid.names.append(name)
            grid.columns.append(np.full(len(table), np.nan))
        else:
            elements = _split_vector_column(column)
            grid.names += [f"{name}[{offset}]" for offset in range(len(elements))]
            grid.columns += elements
        grid.aliases |= dict.fromkeys(keys, range(start, len(grid.names)))
    return grid
