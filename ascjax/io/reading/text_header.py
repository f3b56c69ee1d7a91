"""Detection of the header of a table without numbers, where names cannot be told from values by their type."""

import unicodedata

import numpy as np

from ascjax.io.reading import cells
from ascjax.io.reading.categories import create_categorical, is_mostly_distinct
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.options import format_count

_MAX_HEADER_ROWS = 10  # titles, group names and the header itself
_INSPECTED_ROW_COUNT = 2000
_INSPECTED_COLUMN_COUNT = 200


def extract_text_header(grid: Grid) -> None:
    """Move the header from the rows to `grid.names`, if there is one.

    A category repeats within its column and a name does not. So the leading rows whose cells are unique in most
    categorical columns are not data, and the last of them with the most distinct cells is the header.
    """
    indices = [j for j in range(len(grid.names))[:_INSPECTED_COLUMN_COUNT] if grid.sample_cells(j)]
    if not all(map(grid.is_text, indices)):
        return
    votes = []
    for index in indices:
        values = create_categorical(grid.columns[index][:_INSPECTED_ROW_COUNT])
        if not is_mostly_distinct(values[1:]):
            codes = values.codes[:_MAX_HEADER_ROWS]
            is_unique = (codes[:, None] == values.codes).sum(axis=1) == 1
            votes.append(np.where(codes < 0, 0, np.where(is_unique, 1, -1)))
    # A row with no cell in any categorical column is a title if a header follows it.
    scores = np.sum(votes, axis=0) if votes else np.zeros(0)
    candidates = np.flatnonzero((scores > 0) & (np.minimum.accumulate(scores) >= 0))
    if not len(candidates):
        return
    rows = {row: [cells.format_cell(column[row]) for column in grid.columns] for row in candidates[::-1].tolist()}
    header_row = max(rows, key=lambda row: len(set(rows[row]) - {""}))
    if header_row:
        grid.notes.append(f"Skipped {format_count(header_row, 'row')} above the header.")
    grid.names = [unicodedata.normalize("NFC", name) for name in rows[header_row]]
    grid.has_header = True
    grid.keep_rows(slice(header_row + 1, None))
