"""`read`, which converts a file to data for `select`, with notes on what was read."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import pandas as pd

from ascjax.io.inputs import Input
from ascjax.io.memory import TooLargeError
from ascjax.io.reading.arrays import find_matrix_file, read_h5ad, read_matrix_market, read_npy
from ascjax.io.reading.delimited import OPENERS, read_delimited
from ascjax.io.reading.graphs import build_graph_input, is_edge_list, read_gml, read_graphml
from ascjax.io.reading.names import suggests_rank
from ascjax.io.reading.options import Kind, ReadOptions, format_count, format_names
from ascjax.io.reading.sheets import read_parquet, read_workbook
from ascjax.io.reading.square import convert_square_table
from ascjax.io.reading.table import build_table_input

_MATRIX_READERS = {".npy": read_npy, ".mtx": read_matrix_market, ".h5ad": read_h5ad}
_GRAPH_READERS = {".gml": read_gml, ".graphml": read_graphml}
_GRID_READERS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook) | dict.fromkeys(
    (".parquet", ".pq"), read_parquet
)
_UNSUPPORTED_SUFFIXES = (
    ".npz",
    ".pkl",
    ".pickle",
    ".json",
    ".zip",
    ".rds",
    ".rdata",
    ".mat",
    ".h5",
    ".feather",
    ".loom",
    ".pdf",
)
_MIN_SHARED_FRACTION = 0.8  # of the values of a first column, for it to be a possible key between files


def _read_path(path: Path, options: ReadOptions) -> Input:
    if path.is_dir():
        path = find_matrix_file(path)
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in OPENERS] or [""]
    extension = suffixes[-1]
    if extension in _UNSUPPORTED_SUFFIXES:
        raise ValueError(f"{extension} files are not read. Use CSV, Excel, Parquet, .npy, .mtx, .h5ad, GML or GraphML.")
    if not path.is_file():
        raise ValueError("it is not a regular file.")
    if not path.stat().st_size:
        raise ValueError("it is empty.")
    if extension in _GRAPH_READERS:
        return _GRAPH_READERS[extension](path, options)
    if extension in _MATRIX_READERS:
        if options.kind == "edges" or options.id_column:
            raise ValueError(f"--kind edges and --id do not apply to {extension} files.")
        return convert_square_table(_MATRIX_READERS[extension](path, options), options.kind)
    is_named_edges = options.kind != "table" and not {".edges", ".edgelist"}.isdisjoint(suffixes)
    is_declared_edges = options.kind == "edges" or is_named_edges
    grid_options = dataclasses.replace(options, kind="edges") if is_declared_edges else options
    grid = _GRID_READERS.get(extension, read_delimited)(path, grid_options)
    if not len(grid.line_numbers):
        raise ValueError("it has no rows of data.")
    if is_declared_edges or (options.kind != "table" and not options.id_column and is_edge_list(grid)):
        return build_graph_input(grid, options)
    return convert_square_table(build_table_input(grid, options), options.kind)


def _normalize_column_names(names: str | int | Sequence[str | int]) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str | int) else names))


def read(
    path: str | os.PathLike[str],
    *,
    kind: Kind | None = None,
    id_column: str | Literal[False] | None = None,
    use: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    transpose: bool = False,
    header: bool | None = None,
    skip: int = 0,
    delimiter: str | None = None,
    quotes: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    layer: str | None = None,
) -> Input:
    """Read delimited text, a workbook, Parquet, .npy, Matrix Market, .h5ad, GML or GraphML, by the extension.

    `path` may also be a 10x Genomics matrix directory.

    `select` takes the result as it is. Its `data` is a DataFrame, an array, a sparse matrix or a `Similarity`;
    `ids` names the objects, and `notes` says what was read and what was left out. Text and boolean columns are
    features if they are most of the columns, or if `use` or `keep` names them. Otherwise they are in `annotations`.

    Args:
        kind: "table", "edges", "similarity" or "distances". Detected by default.
        id_column: the column of ids, or False for none. Columns are given by name, or by number from 1.
            For GML and GraphML, a node attribute.
        use, ignore: the only columns to use, or columns to leave out. For edges, `use` names the weight.
        keep: columns that are features although they hold text or booleans, or suggest ids, row numbers or labels.
        transpose: the objects are the file's columns.
        header: whether the first row after the `skip` skipped ones holds names.
        delimiter, encoding: of a text file. The encoding is UTF-8 unless stated.
        quotes: whether double quotes enclose cells. By default they do, but a quoted cell whose lines could be
            separate rows is an error.
        decimal: "." or ",". It is required for ambiguous numbers such as 1,234.
        sheet: a workbook's sheet. By default the first visible one that holds numbers.
        layer: of an .h5ad file, a layer, a key of `obsm`, or "raw"; X by default. Of a 10x Genomics matrix, a
            feature type; "Gene Expression" by default.

    Raises:
        ValueError: the file is malformed or ambiguous. The message names the cell or the cause, and the remedy.
        ImportError: the format needs a library that is not installed.
    """
    if kind not in (None, *get_args(Kind.__value__)):
        raise ValueError(f"kind must be one of {', '.join(get_args(Kind.__value__))}; got {kind!r}.")
    if decimal not in (None, ".", ",") or skip < 0 or (delimiter is not None and len(delimiter) != 1):
        raise ValueError("decimal must be '.' or ',', delimiter must be one character, and skip must not be negative.")
    if id_column is not None and id_column is not False:
        id_column = str(id_column)
    options = ReadOptions(
        kind=kind,
        id_column=id_column,
        use=_normalize_column_names(use),
        ignore=_normalize_column_names(ignore),
        keep=_normalize_column_names(keep),
        transpose=transpose,
        header=header,
        skip=skip,
        delimiter=delimiter,
        quotes=quotes,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        layer=layer,
    )
    os.stat(path)
    try:
        result = _read_path(Path(path), options)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text. State its encoding with --encoding (encoding=): cp1252 for "
            'Western European Windows, utf-16 for Excel\'s "Unicode Text". Or save it as CSV UTF-8.'
        ) from None
    except (ImportError, TooLargeError, PermissionError):
        raise
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    except Exception as error:  # each library raises its own exception types for a corrupt file
        raise ValueError(f"{path} cannot be read ({type(error).__name__}: {error}).") from error
    file_name = Path(os.path.abspath(path)).name
    notes = tuple(f"{file_name}: {note[0].lower()}{note[1:]}" for note in result.notes)
    return dataclasses.replace(result, notes=notes)


def _check_shared_first_column(inputs: Sequence[Input], options: Sequence[dict[str, Any]]) -> None:
    """Raise if tables without ids start with the same distinct integers, which may be ids or a measurement."""
    if len(inputs) < 2 or any(x.ids is not None or not isinstance(x.data, pd.DataFrame) for x in inputs):
        return
    first, *others = columns = [x.data.iloc[:, 0] for x in inputs]
    if any(isinstance(column.dtype, pd.CategoricalDtype) for column in columns):
        return
    if suggests_rank(first.name) or any(
        keywords.get("id_column") is False
        or keywords.get("use")
        or keywords.get("transpose")
        or {first.name.casefold(), "1"} & set(map(str.casefold, _normalize_column_names(keywords.get("keep", ()))))
        for keywords in options
    ):
        return
    is_key = all(column.name == first.name and not (column % 1).any() and column.is_unique for column in columns)
    if is_key and all(first.isin(column).mean() > _MIN_SHARED_FRACTION for column in others):
        raise ValueError(
            f"The files share the distinct integers of column {first.name!r}, which may be ids or a measurement. "
            "Name it with --id to match the rows by it, or with --keep to use it as a feature and match by position."
        )


def read_together(paths: Sequence[str], options: Sequence[dict[str, Any]]) -> list[Input]:
    """Read instances of the same objects. Files with the same columns get the first file's column order."""
    inputs = [read(path, **keywords) for path, keywords in zip(paths, options, strict=True)]
    _check_shared_first_column(inputs, options)
    first_columns = getattr(inputs[0].data, "columns", None)
    for index, x in enumerate(inputs):
        columns = getattr(x.data, "columns", None)
        if first_columns is None or columns is None or not columns.is_unique or columns.equals(first_columns):
            continue
        if sorted(columns) == sorted(first_columns):
            inputs[index] = dataclasses.replace(x, data=x.data[first_columns])
    return inputs


def describe(inputs: Sequence[Input], names: Sequence[str]) -> str:
    """Format the inputs' notes, and how their ids correspond."""
    lines = [note for x in inputs for note in x.notes]
    indexes = [x.ids for x in inputs if x.ids is not None]
    if len(inputs) > 1 and len(indexes) < len(inputs):
        lines.append("Not every file has ids, so rows are matched by their position.")
    elif len(inputs) > 1:
        shared = functools.reduce(pd.Index.intersection, indexes)
        lines.append(f"The files share {format_count(len(shared), 'id')}.")
        for name, ids in zip(names, indexes, strict=True):
            if len(ids) > len(shared):
                lines.append(f"{name} has {len(ids) - len(shared):,} more: {format_names(ids[~ids.isin(shared)])}.")
    return "\n".join(lines)


def preview(x: Input) -> str:
    """Format a table's first and last rows. Other data gives an empty string."""
    return x.data.to_string(max_rows=10, max_cols=10) if isinstance(x.data, pd.DataFrame) else ""
