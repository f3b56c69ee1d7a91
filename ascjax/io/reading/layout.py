"""Detection of the header, the first data row and the decimal mark in the first rows of a text file or a sheet."""

import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from ascjax.io.reading import cells
from ascjax.io.reading.names import find_endpoint_columns, is_id_name
from ascjax.io.reading.options import ReadOptions, format_count, format_names

type Row = list[str]

_MAX_INSPECTED_COLUMNS = 200
_YEAR_PATTERN = re.compile(r"(1[6-9]|20)\d\d")
_AMBIGUOUS_POINT_PATTERN = re.compile(r"-?\d+\.\d{3}")


class Layout(NamedTuple):
    start: int  # the index of the first data row
    names: list[str]
    has_header: bool
    decimal: str
    is_decimal_known: bool  # False if `decimal` is only the default
    notes: list[str]


def _count_filled_cells(row: Row) -> int:
    return sum(map(bool, row))


def _iterate_columns(rows: list[Row]) -> Iterator[tuple[str, ...]]:
    return itertools.islice(itertools.zip_longest(*rows, fillvalue=""), _MAX_INSPECTED_COLUMNS)


def _find_numeric_columns(body: list[Row]) -> list[int]:
    return [
        index
        for index, column in enumerate(_iterate_columns(body))
        if sum(map(cells.is_numeric, column)) > sum(map(cells.is_text, column))
    ]


def _get_cells(row: Row, columns: list[int]) -> list[str]:
    """Return the row's non-missing cells in `columns`."""
    return [row[j] for j in columns if j < len(row) and row[j] not in cells.MISSING_VALUES]


def _is_increasing(values: list[str]) -> bool:
    numbers = [cells.parse_number(value.replace(",", "."), ".") for value in values]
    return all(a is not None and b is not None and a < b for a, b in itertools.pairwise(numbers))


def _is_arithmetic_sequence(values: list[str]) -> bool:
    """Whether there are at least three integers with a constant positive step."""
    if len(values) < 3 or not all(map(cells.INTEGER_PATTERN.fullmatch, values)):
        return False
    steps = {b - a for a, b in itertools.pairwise(map(int, values))}
    return len(steps) == 1 and min(steps) > 0


def _matches_only_header(pattern: re.Pattern[str], values: list[str], rows_below: list[list[str]]) -> bool:
    """Whether `values` are distinct and all match `pattern`, while under 5% of the cells below do."""
    if len(set(values)) < len(values) or not all(map(pattern.fullmatch, values)):
        return False
    return 20 * sum(bool(pattern.fullmatch(cell)) for row in rows_below for cell in row) < sum(map(len, rows_below))


def _is_numeric_header(row: Row, rows_below: list[Row], numeric_columns: list[int]) -> bool:
    """Whether a row of mostly numbers holds column names, such as times, wavelengths, years or ids."""
    values = _get_cells(row, numeric_columns)
    numbers = [cell for cell in values if not cells.is_text(cell) and cell not in cells.BOOLEAN_VALUES]
    is_integer = all(map(cells.INTEGER_PATTERN.fullmatch, numbers))
    first_cells = [other[0] for other in rows_below]
    if find_endpoint_columns(row) or is_id_name(row[0]) or (is_integer and any(map(cells.is_text, values))):
        return True
    has_ids_below = bool(rows_below) and all(first_cells) and len(set(first_cells)) == len(rows_below)
    if has_ids_below and not row[0] and 0 not in numeric_columns:
        return True
    if len(rows_below) + 1 >= len(row) > 2 and set(first_cells[: len(row) - 1]) == set(row[1:]):  # a square matrix
        return not row[0] or 0 not in numeric_columns
    values_below = [_get_cells(other, numeric_columns) for other in rows_below]
    if len(values) < 2:
        return False
    if _matches_only_header(_YEAR_PATTERN, values, values_below):
        return True
    if len(rows_below) < 5:
        return False
    if len(values) > 2 and _matches_only_header(cells.INTEGER_PATTERN, values, values_below):
        return True
    if not _is_increasing(values):
        return False
    if is_integer and not any(all(map(cells.INTEGER_PATTERN.fullmatch, other)) for other in values_below):
        return len(values) > 2 or 0 not in numeric_columns or values == ["0", "1"]
    return len(values) > 3 and not any(map(_is_increasing, values_below))


def _check_first_data_row(row: Row, rows_below: list[Row], numeric_columns: list[int], line_number: int) -> None:
    """Raise if the row could also be a header: distinct years, or an arithmetic sequence unlike most other rows."""
    values = _get_cells(row, numeric_columns)
    is_years = 0 < len(values) == len(set(values)) and all(map(_YEAR_PATTERN.fullmatch, values))
    sequence_count = sum(_is_arithmetic_sequence(_get_cells(other, numeric_columns)) for other in rows_below)
    if is_years or (_is_arithmetic_sequence(values) and 2 * sequence_count < len(rows_below)):
        raise ValueError(
            f"line {line_number} ({format_names(row, 4)}) may be column names or data. "
            f"Pass --header or --no-header (header=){f', with --skip {line_number - 1}' if line_number > 1 else ''}."
        )


def _find_header_above(rows: list[Row], first_data_row: int, numeric_columns: list[int]) -> int | None:
    """Return the index of the row above the data with the most distinct names, preferring the last block of rows."""
    width = len(rows[first_data_row])

    def is_candidate(row: Row) -> bool:
        names_numeric_columns = 2 * len(_get_cells(row, numeric_columns)) >= len(numeric_columns)
        names_all_but_row_numbers = numeric_columns == [0] and len(row) == width > 1 and all(row[1:])
        return (
            (names_numeric_columns or names_all_but_row_numbers)
            and (any(row[1:]) or not any(rows[first_data_row][1:]))
            and not (row[0].startswith(("#", "%")) and len(row) != width)
        )

    candidates = [i for i in range(first_data_row) if is_candidate(rows[i])]
    # R omits the name of the first column, so its header can be a single name over two columns.
    candidates = candidates or [
        i for i in range(first_data_row)[-1:] if len(rows[i]) + 1 == width == 2 and any(rows[i])
    ]
    block_indices = list(itertools.accumulate(not any(row) for row in rows[:first_data_row]))
    return max(
        candidates, key=lambda i: (len(set(_get_cells(rows[i], numeric_columns))), block_indices[i], -i), default=None
    )


def _find_header_and_start(rows: list[Row], body: list[Row], options: ReadOptions) -> tuple[int | None, int]:
    """Return the index of the header, or None, and the index of the first data row."""
    first_filled = next(i for i, row in enumerate(rows) if any(row))
    if options.header is not None:
        return (first_filled, first_filled + 1) if options.header else (None, first_filled)
    numeric_columns = _find_numeric_columns(body)
    median_filled_count = statistics.median(map(_count_filled_cells, body))

    def is_data_row(row: Row) -> bool:
        values = _get_cells(row, numeric_columns)
        is_mostly_numeric = 2 * sum(map(cells.is_numeric, values)) >= len(values) >= bool(numeric_columns)
        return 3 * _count_filled_cells(row) > 2 * median_filled_count and is_mostly_numeric

    def is_sparse_data_row(row: Row) -> bool:
        """Whether the row is data with mostly missing values, with or without an id."""
        values = _get_cells(row, numeric_columns) if len(row) == len(body[-1]) else []
        return any(row) and not any(map(cells.is_text, values or row))

    start = next((i for i, row in enumerate(rows) if is_data_row(row) and not row[0].startswith("# ")), first_filled)
    rows_below = [row for row in rows[start + 1 :] if any(row)]
    header = _find_header_above(rows, start, numeric_columns) if numeric_columns else None
    if header is not None:
        return header, header + 1
    is_one_field_short = len(rows[start]) + 1 == len(body[-1]) and bool(body[-1][-1])
    if is_one_field_short or _is_numeric_header(rows[start], rows_below, numeric_columns):
        return start, start + 1
    while start > first_filled and is_sparse_data_row(rows[start - 1]):
        start -= 1
    if options.kind in (None, "table"):
        _check_first_data_row(rows[start], rows_below, numeric_columns, options.skip + start + 1)
    return None, start


def _parse_column_names(header: Row, body: list[Row], line_number: int) -> list[str]:
    width = statistics.mode(map(len, body))
    names = [unicodedata.normalize("NFC", name) for name in header]
    if width == 1:  # "body mass" above a single column is one name
        return [" ".join(names)]
    if len(names) + 1 == width and any(row[-1] for row in body):
        return ["", *names]
    if any(names[width:]) or any(any(row[len(names) :]) for row in body if len(row) == width):
        raise ValueError(
            f"the header on line {line_number} has {format_count(len(names), 'field')}, but the rows have {width}. "
            "Check for decimal commas or delimiters without quotes. If that line is a title, pass --skip."
        )
    return (names + [""] * width)[:width]


def infer_decimal_mark(body: list[Row], delimiter: str | None) -> str | None:
    """Return the decimal mark if the cells determine it. Raise if a cell such as 1.234 could also mean 1234."""
    mark = cells.detect_decimal_mark(cell for row in body for cell in row[:_MAX_INSPECTED_COLUMNS])
    if mark is not None or delimiter in (None, ","):
        return mark
    for column in _iterate_columns(body):
        # Semicolons come from locales with decimal commas. With other delimiters, 1.234 is ambiguous only beside 987.
        if delimiter != ";" and not any(re.fullmatch(r"\d{3}", cell) for cell in column):
            continue
        if ambiguous := next(filter(_AMBIGUOUS_POINT_PATTERN.fullmatch, column), None):
            raise ValueError(
                f"in {ambiguous!r} the point may be a decimal mark or a thousands separator. "
                "State the decimal mark with --decimal . or --decimal , (decimal=)."
            )
    return None


def _check_comma_is_delimiter(body: list[Row]) -> None:
    if all(re.fullmatch(r"-?\d+,\d+", ",".join(row)) for row in body if len(row) > 1):
        widest = max(body, key=len)
        raise ValueError(
            f"{','.join(widest)!r} may be one number with a decimal comma, or an id and a number. "
            "Pass --delimiter ';' for the first, or --delimiter , for the second (delimiter=)."
        )


def find_layout(rows: list[Row], options: ReadOptions, delimiter: str | None = None) -> Layout:
    """Infer the layout from the first `rows` after `options.skip`, whose cells are stripped. Raise if ambiguous."""
    filled_rows = [row for row in rows if any(row)]
    if len(filled_rows) < 2:
        raise ValueError("it has no rows of data." if filled_rows else "it is empty.")
    body = filled_rows[len(filled_rows) // 2 :]
    header, start = _find_header_and_start(rows, body, options)
    if header is None:
        names = [""] * statistics.mode(map(len, body))
    else:
        names = _parse_column_names(rows[header], body, options.skip + header + 1)
    if header is not None and len(rows[header]) == 1 and delimiter == "," and not options.delimiter:
        _check_comma_is_delimiter(body)
    notes = []
    if title_rows := [row for row in rows[: start if header is None else header] if any(row)]:
        title = " ".join(filter(None, title_rows[0]))[:60]
        notes.append(f"Skipped {format_count(len(title_rows), 'row')} above the table, starting with {title!r}.")
    decimal = options.decimal or infer_decimal_mark([row for row in rows[start:] if any(row)], delimiter)
    if decimal == ",":
        notes.append("Commas are read as decimal marks.")
    return Layout(start, names, header is not None, decimal or ".", decimal is not None, notes)
