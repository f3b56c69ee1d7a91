"""Square matrices of similarities or distances."""

from typing import Any

import numpy as np
import pandas as pd

from ascjax.io.inputs import Input, build_similarity_input
from ascjax.io.reading.adjacency import Edges, convert_dense_distances, convert_sparse_distances
from ascjax.io.reading.options import Kind, format_count, format_names


def _is_symmetric(matrix: Any) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(abs(matrix - matrix.T).max() <= 1e-4 * abs(matrix).max())


def _detect_kind(matrix: Any, has_matching_ids: bool) -> Kind:
    """Return "table" or "similarity". Raise if the matrix could hold distances."""
    if not has_matching_ids and not _is_symmetric(matrix):
        return "table"
    row_count = matrix.shape[0]
    if not matrix.diagonal().any() and (matrix > 0).sum() > 0.95 * row_count * (row_count - 1):
        raise ValueError(
            "it is a square matrix with a zero diagonal and positive entries, so it may hold distances or "
            "similarities. Say which with --kind distances or --kind similarity (kind=)."
        )
    return "similarity"


def _has_default_names(column_names: pd.Index) -> bool:
    return list(column_names) == [str(j + 1) for j in range(len(column_names))]


def _match_ids(ids: pd.Index, column_names: pd.Index) -> bool:
    """Whether the columns are named by the ids, in any order. Raise if only a few differ."""
    if _has_default_names(column_names) and not ids.equals(column_names):
        return False
    unmatched = ids.symmetric_difference(column_names)
    if 0 < len(unmatched) < len(ids) / 2:
        raise ValueError(
            f"its rows and columns have the same ids, except for {format_names(unmatched)}. Correct those, or pass "
            "--kind table if this is not a similarity matrix."
        )
    return unmatched.empty


def convert_square_table(table: Input, kind: Kind | None) -> Input:
    """Return a `Similarity` if `kind` requires it, the table is symmetric or its header holds its ids; else `table`."""
    matrix = table.data
    row_count, column_count = matrix.shape
    has_categories = isinstance(matrix, pd.DataFrame) and "category" in map(str, set(matrix.dtypes))
    if has_categories and kind in ("similarity", "distances"):
        raise ValueError(f"a matrix of {kind} must hold numbers, but --use or --keep names a column of text.")
    if kind == "table" or has_categories or (kind is None and (row_count != column_count or row_count < 3)):
        return table
    if row_count != column_count:
        raise ValueError(
            f"a matrix of {kind} must be square, but this is {' '.join(table.notes)} "
            "An edge list needs the columns source and target, or .edges in its file name."
        )
    ids = table.ids
    has_matching_ids = isinstance(matrix, pd.DataFrame) and ids is not None and _match_ids(ids, matrix.columns)
    if isinstance(matrix, pd.DataFrame):
        if ids is None and not _has_default_names(matrix.columns) and matrix.columns.is_unique:
            ids = matrix.columns
        matrix = (matrix[table.ids] if has_matching_ids else matrix).to_numpy()
    matrix = matrix if matrix.dtype.kind == "f" else matrix.astype(float)
    kind = kind or _detect_kind(matrix, has_matching_ids)
    if kind == "table":
        return table
    if isinstance(matrix, np.ndarray) and not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        pair = f"row {i + 1}, column {j + 1}" if ids is None else f"{ids[i]!r} and {ids[j]!r}"
        raise ValueError(f"the entry for {pair} is missing or infinite.")
    summary = f"a matrix of similarities among {format_count(row_count, 'object')}."
    if kind == "distances":
        if isinstance(matrix, np.ndarray):
            matrix, formula = convert_dense_distances(matrix)
        else:
            entries = matrix.tocoo()
            matrix, formula = convert_sparse_distances(Edges(entries.row, entries.col, entries.data, row_count))
        summary = f"a matrix of distances among {format_count(row_count, 'object')}, as similarities: {formula}."
    return build_similarity_input(matrix, ids, [summary, *table.notes[1:]])
