"""Classification and parsing of single cells: numbers, booleans, missing values and text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
from pandas.api.types import infer_dtype

# python-calamine returns an error cell of a workbook as an empty cell. A CSV export holds the error's text.
_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
MISSING_VALUES = frozenset(
    {"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "?", *_SPREADSHEET_ERRORS}
)
EMPTY_IDS = frozenset({"", *_SPREADSHEET_ERRORS})  # other missing values, such as NA, are valid ids
BOOLEAN_VALUES = dict.fromkeys(("true", "True", "TRUE"), 1.0) | dict.fromkeys(("false", "False", "FALSE"), 0.0)
INTEGER_PATTERN = re.compile(r"[-+]?\d+")
_INTEGRAL_FLOAT_PATTERN = re.compile(r"\d+[.,]0")
# The next three are keyed by the decimal mark.
_THOUSANDS_SEPARATORS = {".": r"[,' \u00a0\u202f]", ",": r"[.' \u00a0\u202f]"}
_UNGROUPED_PATTERNS = {
    mark: re.compile(rf"[-+−]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE) for mark in ".,"
}
_GROUPED_PATTERNS = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}({_THOUSANDS_SEPARATORS[mark]}\d{{3}})+([{mark}]\d*)?") for mark in ".,"
}
# A number with a unit or in accounting format: (1.5), 3.2-, $1,200, 12 %, 4.1 kg. Dates and codes like 3A do not match.
_FORMATTED_NUMBER_PATTERN = re.compile(
    r"[-+−(<>~$€£]{0,2} ?(\d{1,3}([.,'\s]\d{3})+|\d+)(([.,]\d+)[^\d\s]{0,3})?(\s?[-)%€$°]|\s[^\d\s]{1,5})?"
)


def is_numeric(cell: str) -> bool:
    """Whether the cell is a boolean or a number in any notation, including those that `parse_number` rejects."""
    patterns = (*_UNGROUPED_PATTERNS.values(), _FORMATTED_NUMBER_PATTERN)
    return cell in BOOLEAN_VALUES or any(pattern.fullmatch(cell) for pattern in patterns)


def is_text(cell: str) -> bool:
    return cell not in MISSING_VALUES and not is_numeric(cell)


def has_leading_zero(cell: str) -> bool:
    """Whether the cell is a code such as 007, which is text although it parses as a number."""
    return cell[:1] == "0" and cell[1:].isdecimal()


def has_thousands_separator(cell: str, decimal: str) -> bool:
    """Whether the cell is a valid number with thousands separators when `decimal` is the decimal mark."""
    return bool(_GROUPED_PATTERNS[decimal].fullmatch(cell))


def requires_thousands_separator(cell: str, decimal: str) -> bool:
    """Whether the cell is a number only with thousands separators: true for 1,234.5 and false for 1,234."""
    other_mark = "," if decimal == "." else "."
    return has_thousands_separator(cell, decimal) and not _UNGROUPED_PATTERNS[other_mark].fullmatch(cell)


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark of most unambiguous cells, if any. 1,5 and 0,125 imply a comma; 1,234 is ambiguous."""
    counts = Counter(
        mark
        for cell in cells
        for mark, other_mark in (".,", ",.")
        if mark in cell
        and (_UNGROUPED_PATTERNS[mark].fullmatch(cell) or has_thousands_separator(cell, mark))
        and not has_thousands_separator(cell, other_mark)
    )
    return counts.most_common(1)[0][0] if counts else None


def parse_number(cell: str, decimal: str, allows_grouping: bool = False) -> float | None:
    """Return the cell's value, NaN if it is missing, or None if it is not a number."""
    if cell in MISSING_VALUES:
        return np.nan
    if not _UNGROUPED_PATTERNS[decimal].fullmatch(cell):
        if not (allows_grouping and has_thousands_separator(cell, decimal)):
            return None
        cell = re.sub(_THOUSANDS_SEPARATORS[decimal], "", cell)
    return float(cell.replace(decimal, ".").replace("−", "-"))


def parse_boolean(cell: str) -> float | None:
    """Return 0 or 1, NaN if the cell is missing, or None if it is not a boolean."""
    return np.nan if cell in MISSING_VALUES else BOOLEAN_VALUES.get(cell)


def format_cell(cell: object) -> str:
    """Convert a typed cell to text. Integral floats lose their fraction, because workbooks store 7 as 7.0."""
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else repr(float(cell))
    return "" if cell is None else str(cell).strip()


def normalize_ids(cells: np.ndarray) -> np.ndarray:
    """Convert cells to stripped strings in NFC, because macOS and Windows store accents differently."""
    if cells.dtype.kind in "iu":  # iterating over the buffer avoids a list of integers
        return np.fromiter(map(repr, cells.data), object, len(cells))
    if infer_dtype(cells, skipna=False) != "string":
        cells = np.fromiter(map(format_cell, cells.tolist()), object, len(cells))
    # Searching all ids as one string avoids a second pass if none needs normalization.
    joined = ",".join(cells)
    if not joined.isascii() or any(space in joined for space in " \t\n"):
        cells = np.fromiter((unicodedata.normalize("NFC", text.strip()) for text in cells), object, len(cells))
    if all(map(_INTEGRAL_FLOAT_PATTERN.fullmatch, cells)):  # integers that were exported from a float column
        return np.fromiter((text[:-2] for text in cells), object, len(cells))
    return cells
