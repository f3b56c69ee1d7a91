"""Writing CSV files in which no cell is a spreadsheet formula."""

import csv
import re
from pathlib import Path

import pandas as pd

_FORMULA_PREFIX = re.compile(r"[\t\r]|\s*[=+\-@]")


def _escape_formula(cell: object) -> str:
    text = str(cell)
    return f"'{text}" if _FORMULA_PREFIX.match(text) else text


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` with text quoted, and prefixed with an apostrophe if a spreadsheet would evaluate it."""
    text_columns = {
        name: list(map(_escape_formula, column)) for name, column in table.items() if column.dtype.kind not in "biuf"
    }
    is_ascii = all(all(map(str.isascii, column)) for column in text_columns.values())
    # Excel decodes UTF-8 only after a byte-order mark. ASCII needs none, and some parsers do not strip it.
    encoding = "utf-8" if is_ascii else "utf-8-sig"
    table.assign(**text_columns).to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, encoding=encoding)
