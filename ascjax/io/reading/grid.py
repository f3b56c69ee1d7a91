"""A file's cells by column, before columns are classified as ids or features."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from pandas.api.types import infer_dtype

from ascjax.io.reading import cells
from ascjax.io.reading.options import format_names


@dataclasses.dataclass
class Grid:
    """The columns of a text file, a sheet or a Parquet file, and what error messages need to locate a cell."""

    names: list[str]  # "" for a column without a name
    columns: list[np.ndarray]  # of a numeric dtype, or of strings and numbers as objects
    line_numbers: np.ndarray  # of each row in the file
    has_header: bool = True
    decimal: str = "."
    allows_grouping: bool = False  # whether 1,234 may be read as having a thousands separator
    row_unit: str = "line"  # "line" or "row", in messages
    notes: list[str] = dataclasses.field(default_factory=list)
    # For Parquet, where one column may become several: their indices, by its number and by its casefolded name.
    aliases: dict[str, range] = dataclasses.field(default_factory=dict)

    def get_name(self, column: int) -> str:
        return self.names[column] or str(column + 1)

    def format_location(self, row: int, column: int) -> str:
        return f"{self.row_unit} {self.line_numbers[row]}, column {self.get_name(column)!r}"

    def keep_rows(self, rows: np.ndarray | slice) -> None:
        self.columns = [column[rows] for column in self.columns]
        self.line_numbers = self.line_numbers[rows]

    def find_columns(self, column_names: Iterable[str]) -> list[int]:
        """Return column indices. Each item is a name, a 1-based number, or a comma-separated list of these."""
        indices = []
        for name in column_names:
            matches = (
                [j for j, candidate in enumerate(self.names) if candidate == name]
                or [j for j, candidate in enumerate(self.names) if candidate.casefold() == name.casefold()]
                or list(self.aliases.get(name.casefold(), ()))
            )
            if not matches and name.isdecimal() and 1 <= int(name) <= len(self.names) and not self.aliases:
                matches = [int(name) - 1]
            if not matches and "," in name:
                matches = self.find_columns(part.strip() for part in name.split(","))
            if not matches:
                available = format_names([self.get_name(j) for j in range(len(self.names))], 20)
                raise ValueError(f"there is no column {name!r}. The columns are {available}.")
            indices += matches
        return indices

    def sample_cells(self, column: int, size: int = 1000) -> list[str]:
        """Return the non-missing cells of an evenly spaced sample of about `size` rows."""
        values = self.columns[column]
        texts = map(cells.format_cell, values[:: max(len(values) // size, 1)].tolist())
        return [text for text in texts if text not in cells.MISSING_VALUES]

    def is_text(self, column: int) -> bool:
        """Whether fewer than half of the cells are numeric. In any other column, a text cell is an error."""
        if self.columns[column].dtype != object:
            return False
        sample = self.sample_cells(column)
        return 2 * sum(map(cells.is_numeric, sample)) < len(sample)

    def is_boolean(self, column: int) -> bool:
        if self.columns[column].dtype != object:
            return False
        sample = self.sample_cells(column)
        return 2 * sum(cell in cells.BOOLEAN_VALUES for cell in sample) > len(sample)

    def is_categorical(self, column: int) -> bool:
        return self.is_text(column) or self.is_boolean(column)

    def parse_numbers(self, column: int) -> np.ndarray:
        """Return the column as floats, with booleans as 0 and 1. Raise a ValueError at the first invalid cell."""
        values = self.columns[column]
        if values.dtype != object:
            return values if values.dtype.kind == "f" else values.astype(float)
        is_boolean = self.is_boolean(column)
        if is_boolean:
            parsed = [cells.parse_boolean(cells.format_cell(cell)) for cell in values.tolist()]
        else:
            allows_grouping = self.allows_grouping or any(
                cells.requires_thousands_separator(cell, self.decimal) for cell in self.sample_cells(column)
            )
            parsed = [
                cells.parse_number(cell.strip(), self.decimal, allows_grouping) if isinstance(cell, str) else cell
                for cell in values.tolist()
            ]
        if None not in parsed:
            return np.array(parsed, float)
        row = parsed.index(None)
        cell = cells.format_cell(values[row])
        if not is_boolean and any(cells.parse_number(cell, mark, allows_grouping=True) is not None for mark in ".,"):
            cause = "which can be read in two ways or differs from the other numbers' notation"
            remedy = "State the decimal mark with --decimal . or --decimal , (decimal=)"
        else:
            cause = "which is neither true nor false" if is_boolean else "which is not a plain number"
            remedy = "Correct or empty the cell"
            if row == 0 and self.has_header:
                remedy += ", delete the row if it holds units, pass --skip if it is the header"
        other_count = parsed.count(None) - 1
        others = f" ({other_count:,} more in that column)" if other_count else ""
        raise ValueError(
            f"{self.format_location(row, column)} holds {cell[:60]!r}, {cause}{others}. {remedy}, "
            f"or name the column with --ignore or --id."
        )

    def check_id_precision(self, column: int) -> None:
        """Raise if an id is stored as a float too large to distinguish consecutive integers."""
        values = self.columns[column]
        if values.dtype == object and infer_dtype(values, skipna=False) != "string":
            values = np.array([cell if isinstance(cell, float) else 0.0 for cell in values.tolist()])
        if values.dtype.kind == "f" and (is_inexact := np.spacing(abs(values)) > 1).any():
            raise ValueError(
                f"{self.format_location(int(is_inexact.argmax()), column)} stores an id as a floating-point number "
                "that is too large to keep every digit. Export the ids as text."
            )
