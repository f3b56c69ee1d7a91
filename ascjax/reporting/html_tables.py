"""DataFrames as HTML tables, with every cell and header escaped."""

from collections.abc import Mapping
from html import escape

import pandas as pd

_MAX_CELL_LENGTH = 200
_COLUMN_FORMATS = {"beta": ".4g", "mean": ".4g", "mean elsewhere": ".4g", "correlation": "+.2f"}


def _render_cell(value: object, column_name: str) -> str:
    is_missing = value is pd.NA or value != value
    number_format = _COLUMN_FORMATS.get(column_name, ".3f") if isinstance(value, float) else ""
    text = "" if is_missing else format(value, number_format)
    truncated = text if len(text) <= _MAX_CELL_LENGTH else text[:_MAX_CELL_LENGTH] + "…"
    return f"<td>{escape(truncated)}</td>"


def render_table(table: pd.DataFrame, row_styles: Mapping[int, str] | None = None) -> str:
    """`row_styles` holds CSS by row index."""
    header = "".join(f"<th>{escape(name)}</th>" for name in table.columns)
    rows = []
    for index, row in enumerate(table.itertuples(index=False, name=None)):
        style = f' style="{row_styles[index]}"' if row_styles and index in row_styles else ""
        rows.append(f"<tr{style}>{''.join(map(_render_cell, row, table.columns))}</tr>\n")
    return f"<table><tr>{header}</tr>\n{''.join(rows)}</table>"
