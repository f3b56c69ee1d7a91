"""Delimited text. CleverCSV detects the delimiter, and pandas parses the file."""

import bz2
import contextlib
import csv
import dataclasses
import gzip
import itertools
import lzma
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, Literal

import clevercsv
import numpy as np
import pandas as pd

from ascjax.io.memory import require
from ascjax.io.reading import cells
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.layout import Layout, Row, find_layout, infer_decimal_mark
from ascjax.io.reading.names import find_endpoint_columns, get_default_endpoint_columns, suggests_ids
from ascjax.io.reading.options import ReadOptions, format_count

OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_NO_DELIMITER = "\x1f"  # used for files with a single column
# The head is the first lines of the file, from which the delimiter and the layout are inferred.
_MAX_HEAD_LINES = 200
_MIN_HEAD_LINES = 16
_MAX_HEAD_CHARACTERS = 400_000
_MAX_SNIFFED_CHARACTERS = 20_000


def open_text(path: Path, options: ReadOptions) -> IO[str]:
    """Open the file as text, positioned after the first `options.skip` lines."""
    encoding = "utf-8-sig" if (options.encoding or "utf8").lower() in ("utf8", "utf-8") else options.encoding
    file = OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding)
    for _ in itertools.islice(file, options.skip):
        pass
    return file


def _read_head(file: IO[str]) -> list[str]:
    lines = file.readlines(_MAX_HEAD_CHARACTERS)[:_MAX_HEAD_LINES]
    return lines + list(itertools.islice(file, max(_MIN_HEAD_LINES - len(lines), 0)))


def _detect_delimiter(head: list[str]) -> str:
    lines = [line for line in head if line.strip()]
    if any("\0" in line for line in lines):
        raise ValueError("it holds NUL bytes, so it is not text in this encoding. For UTF-16 pass --encoding utf-16le.")
    # The last lines are the least likely to be a title.
    sample = "".join(lines[-max(_MAX_SNIFFED_CHARACTERS // max(map(len, lines), default=1), 3) :])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t| "))
    if dialect is None:
        raise ValueError("its delimiter cannot be detected. Pass --delimiter (delimiter=).")
    return dialect.delimiter or _NO_DELIMITER


@dataclasses.dataclass(frozen=True)
class _Dialect:
    delimiter: str
    quotes: bool | None  # as in `read`

    @property
    def quoting(self) -> Literal[0, 3]:
        return csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL

    def _check_quote(self, row_lines: list[str], field_count: int, line_number: int) -> None:
        """Raise if two lines of one row each have as many delimiters as the row, so they may be separate rows."""
        delimiter_count = 0 if self.delimiter == _NO_DELIMITER else max(field_count - 1, 1)
        if self.quotes is None and sum(line.count(self.delimiter) >= delimiter_count for line in row_lines) > 1:
            raise ValueError(
                f"line {line_number} opens a quote that is not closed on that line, so the rows below would be read as "
                "part of one cell. Pass --no-quotes if quotes are ordinary characters in this file, or --quotes if "
                "the cell does contain those lines (quotes=)."
            )

    def parse_rows(self, lines: Iterable[str], first_line_number: int) -> Iterator[Row]:
        """Yield rows of stripped cells, without consuming `lines` beyond the current row."""
        row_lines: list[str] = []

        def record_lines() -> Iterator[str]:
            for line in lines:
                row_lines.append(line.strip().replace("\t", " ") if self.delimiter == " " else line)
                yield row_lines[-1]

        reader = csv.reader(record_lines(), delimiter=self.delimiter, quoting=self.quoting, skipinitialspace=True)
        line_number = first_line_number
        try:
            for row in reader:
                if len(row_lines) > 1:
                    self._check_quote(row_lines, len(row), line_number)
                row_lines.clear()
                line_number += 1
                yield [cell.strip() for cell in row]
        except csv.Error:  # an unclosed quote in a large file exceeds `csv.field_size_limit`
            self._check_quote(row_lines, 0, line_number)
            raise


def _starts_as_counter(column: tuple[str, ...]) -> bool:
    """Whether the cells count up from 0 or 1. Such a column is parsed as integers, which is lossless and faster."""
    if len(column) < _MAX_HEAD_LINES / 2 or column[0] not in ("0", "1"):
        return False
    return column == tuple(str(int(column[0]) + offset) for offset in range(len(column)))


def _is_counter(column: np.ndarray) -> bool:
    return column.dtype.kind == "i" and bool((np.diff(column) == 1).all())


def _find_text_columns(body: list[Row], layout: Layout, options: ReadOptions) -> set[int]:
    """Return the columns to parse as strings, because they hold text or may hold ids such as 007 and NA."""
    names = layout.names
    indices: set[int] = set()
    # The header of a table of text is found later. `find_id_column` then reports an unknown name.
    with contextlib.suppress(ValueError):
        indices.update(Grid(names, [], np.empty(0)).find_columns([options.id_column] if options.id_column else []))
    if endpoints := find_endpoint_columns(names):
        indices.update(endpoints)
    elif options.kind == "edges":
        indices.update(get_default_endpoint_columns(names))
    for index, column in zip(range(len(names)), itertools.zip_longest(*body, fillvalue=""), strict=False):
        distinct = set(column)
        if (
            suggests_ids(names[index])
            or any(cell in cells.BOOLEAN_VALUES or cells.is_text(cell) for cell in distinct)
            or any(map(cells.has_leading_zero, distinct))
            or (index == 0 and len(distinct) == len(column) and not any(layout.decimal in cell for cell in column))
        ):
            indices.add(index)
    return indices


def _parse_columns(
    file: IO[str], dialect: _Dialect, layout: Layout, text_columns: set[int], has_leading_spaces: bool
) -> list[np.ndarray]:
    """Return the columns and one more for surplus fields, which pandas 2 drops in the first row of a chunk."""
    width = len(layout.names)
    missing_values = {index: list(cells.MISSING_VALUES) for index in range(width) if index not in text_columns}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `Grid.parse_numbers` reports the invalid cell
        table = pd.read_csv(
            file,
            sep=r"\s+" if dialect.delimiter == " " else dialect.delimiter,
            quoting=dialect.quoting,
            names=range(width + 1),
            index_col=False,
            dtype=dict.fromkeys(text_columns, object),
            keep_default_na=False,
            na_values=missing_values | {width: [""]},
            decimal=layout.decimal,
            skipinitialspace=has_leading_spaces,  # disables pandas' fastest path
            skip_blank_lines=False,
        )
    return [column.to_numpy(None if column.dtype.kind in "iuf" else object) for _, column in table.items()]


def _find_empty_rows(rows: Iterable[Row], min_width: int, max_width: int, first_line_number: int) -> list[int]:
    """Return the indices of empty rows. Raise for a row of another width, which pandas would pad with NaN."""
    indices = []
    for index, row in enumerate(rows):
        if not any(row):
            indices.append(index)
        elif len(row) < min_width or any(row[max_width:]):
            raise ValueError(
                f"line {first_line_number + index} has {format_count(len(row), 'field')}, where the table has "
                f"{min_width}. Check it for a missing or extra delimiter, an open quote, a comment, or truncation."
            )
    return indices


def _has_multiline_cell(column: np.ndarray) -> bool:
    return column.dtype == object and any("\n" in cell for cell in column.tolist() if isinstance(cell, str))


def read_delimited(path: Path, options: ReadOptions) -> Grid:
    """Parse the file with pandas, and validate it row by row only if the result shows a sign of malformed rows."""
    with open_text(path, options) as file:
        head = _read_head(file)
    delimiter = options.delimiter or _detect_delimiter(head)
    dialect = _Dialect(delimiter, options.quotes)
    head_rows = list(dialect.parse_rows(head, options.skip + 1))
    layout = find_layout(head_rows, options, delimiter)
    width = len(layout.names)
    first_line_number = options.skip + layout.start + 1
    body = [row for row in head_rows[layout.start :] if any(row)]
    has_trailing_delimiter = not layout.names[-1] and all(row[width - 1 :] in ([], [""]) for row in body)
    min_width = width - has_trailing_delimiter
    # The last row of the head is excluded because it may end inside quotes.
    _find_empty_rows(head_rows[layout.start : -1], min_width, width, first_line_number)
    cell_count = path.stat().st_size / np.mean([len(line) for line in head[layout.start :]]) * width
    require(16 * cell_count, f"Reading {path}", "Save it as a float32 .npy file, which is memory-mapped.")

    def open_body() -> IO[str]:
        file = open_text(path, options)
        for _ in itertools.islice(dialect.parse_rows(file, options.skip + 1), layout.start):
            pass
        return file

    def validate_rows() -> list[int]:
        with open_body() as file:
            return _find_empty_rows(dialect.parse_rows(file, first_line_number), min_width, width, first_line_number)

    def has_short_or_empty_lines() -> bool:
        """A fast test that lets most files with missing values skip `validate_rows`."""
        with open_body() as file:
            return any(line.count(delimiter) < min_width - 1 or not line.strip(delimiter + ' \n"') for line in file)

    def parse_body(text_columns: set[int]) -> list[np.ndarray]:
        has_leading_spaces = any(f"{delimiter} " in line or line.startswith(" ") for line in head)
        with open_body() as file:
            return _parse_columns(file, dialect, layout, text_columns, has_leading_spaces)

    text_columns = _find_text_columns(body, layout, options)
    counters = {j for j in text_columns if _starts_as_counter(tuple(row[j] for row in body if j < len(row)))}
    try:
        *columns, surplus = parse_body(text_columns - counters)
        if not all(_is_counter(columns[j]) for j in counters):  # ids such as 007 or NA may follow the head
            *columns, surplus = parse_body(text_columns)
    except pd.errors.ParserError:
        validate_rows()
        raise
    if not layout.is_decimal_known and delimiter == ";" and any(column.dtype.kind == "f" for column in columns):
        with open_body() as file:  # the first ambiguous number, such as 1.234, may follow the head
            rows = (row for row in dialect.parse_rows(file, first_line_number) if "." in "".join(row))
            infer_decimal_mark(list(itertools.islice(rows, _MAX_HEAD_LINES)), delimiter)
    line_numbers = first_line_number + np.arange(len(surplus))
    grid = Grid(layout.names, columns, line_numbers, layout.has_header, layout.decimal, bool(options.decimal))
    grid.notes += layout.notes
    last_column = columns[min_width - 1]
    may_have_short_rows = (pd.isna(last_column) | (last_column == "" if last_column.dtype == object else False)).any()
    if (
        pd.notna(surplus).any()
        or any(map(_has_multiline_cell, columns))
        or (may_have_short_rows and (delimiter == " " or has_short_or_empty_lines()))
    ):
        grid.keep_rows(np.delete(np.arange(len(line_numbers)), validate_rows()))
    return grid
