"""Formats that hold a matrix: .npy, Matrix Market (also in Cell Ranger's layout) and AnnData."""

import csv
import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ascjax.io.inputs import Input, attach_labels
from ascjax.io.memory import installed_bytes, require
from ascjax.io.reading.delimited import OPENERS
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.options import ReadOptions, format_count, format_names, import_optional_dependency

_MAX_LOADED_FRACTION = 1 / 16  # of the memory; a larger .npy file stays memory-mapped
_MATRIX_NAME = "matrix.mtx"  # Cell Ranger's name, to which archives such as GEO add a prefix
_COMPRESSION_SUFFIXES = ("", *OPENERS)
_DEFAULT_FEATURE_TYPE = "Gene Expression"


def _build_input(
    matrix: Any, row_names: pd.Index | None, column_names: pd.Index | None, options: ReadOptions, *notes: str
) -> Input:
    """Validate a dense or sparse matrix, and apply `use`, `ignore` and `transpose`."""
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"it must hold a table of real numbers, but holds {matrix.dtype} of shape {matrix.shape}.")
    if options.use or options.ignore:
        column_count = matrix.shape[1]
        header = Grid([""] * column_count if column_names is None else list(map(str, column_names)), [], np.empty(0))
        used = header.find_columns(options.use) or np.arange(column_count)
        indices = np.setdiff1d(used, header.find_columns(options.ignore))
        notes += (f"Left out {format_count(column_count - len(indices), 'column')}, as asked.",)
        matrix = matrix[:, indices]
        column_names = None if column_names is None else column_names[indices]
    ids = column_names if options.transpose else row_names
    feature_names = row_names if options.transpose else column_names
    matrix = matrix.T if options.transpose else matrix
    if ids is not None and not ids.is_unique:
        raise ValueError(f"it has duplicate ids: {format_names(ids[ids.duplicated()].unique())}.")
    size = f"{format_count(matrix.shape[0], 'object')} × {format_count(matrix.shape[1], 'feature')}"
    summary = f"{size}; " + ("no ids, so objects are numbered from 0." if ids is None else "ids as stored.")
    return Input(attach_labels(matrix, ids, feature_names), ids, (summary, *notes), feature_names=feature_names)


def read_npy(path: Path, options: ReadOptions) -> Input:
    array: np.ndarray = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    array = array if array.nbytes > _MAX_LOADED_FRACTION * installed_bytes() else np.array(array)
    return _build_input(array[:, None] if array.ndim == 1 else array, None, None, options)


def find_matrix_file(directory: Path) -> Path:
    """Return the only matrix file in a Cell Ranger directory."""
    paths = sorted(path for suffix in _COMPRESSION_SUFFIXES for path in directory.glob(f"*{_MATRIX_NAME}{suffix}"))
    if not paths:
        raise ValueError(f"it is a directory with no {_MATRIX_NAME}. Pass a file, or a 10x Genomics matrix directory.")
    if len(paths) > 1:
        raise ValueError(f"it holds several matrices: {format_names([path.name for path in paths])}. Pass one of them.")
    return paths[0]


def _read_annotations(matrix_path: Path, names: list[str], expected_count: int, axis_name: str) -> pd.DataFrame | None:
    """Read the first of `names` that has the matrix file's directory and prefix, with any compression."""
    prefix, separator, _ = matrix_path.name.rpartition(_MATRIX_NAME)
    paths = (matrix_path.with_name(prefix + name + suffix) for name in names for suffix in _COMPRESSION_SUFFIXES)
    path = next(filter(Path.is_file, paths), None) if separator else None
    if path is None:
        return None
    table = pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)
    if len(table) != expected_count:
        raise ValueError(
            f"it has {format_count(expected_count, axis_name)}, but {path.name} has {format_count(len(table), 'line')}."
        )
    return table


def _choose_feature_type(feature_types: list[str], layer: str | None) -> str:
    feature_type = layer or (feature_types[0] if len(feature_types) == 1 else _DEFAULT_FEATURE_TYPE)
    if feature_type not in feature_types:
        raise ValueError(
            f"it has no features of type {feature_type!r}. Choose from {format_names(feature_types)} with --layer."
        )
    return feature_type


def read_matrix_market(path: Path, options: ReadOptions) -> Input:
    """Read a .mtx file, transposed if Cell Ranger's annotation files are in its directory.

    Cell Ranger writes one column per line of barcodes.tsv, and one row per line of features.tsv (id, name, type) or
    of the older genes.tsv (id, name).
    """
    from scipy.io import mminfo, mmread
    from scipy.sparse import csr_array, issparse

    row_count, column_count, entry_count = mminfo(path)[:3]
    require(16 * entry_count + 8 * max(row_count, column_count), f"Reading {path}", "Take a sample of the objects.")
    barcodes = _read_annotations(path, ["barcodes.tsv"], column_count, "column")
    features = _read_annotations(path, ["features.tsv", "genes.tsv"], row_count, "row")
    matrix = mmread(path, spmatrix=False)
    matrix = csr_array(matrix) if issparse(matrix) else matrix
    if barcodes is None and features is None:
        return _build_input(matrix, None, None, options)
    notes = ["Objects are the matrix's columns, as in Cell Ranger's layout."]
    if features is not None and features.shape[1] > 2:
        feature_types = features[2].unique().tolist()
        feature_type = _choose_feature_type(feature_types, options.layer)
        if len(feature_types) > 1:
            matrix = matrix[np.flatnonzero(features[2] == feature_type)]
            features = features[features[2] == feature_type]
            notes.append(f"Read the features of type {feature_type!r}, of {format_names(feature_types)} (--layer).")
    elif options.layer:
        raise ValueError("--layer requires a features.tsv with the feature types in its third column.")
    ids = None if barcodes is None else pd.Index(barcodes[0], name="barcode")
    feature_names = None if features is None else pd.Index(features.iloc[:, :2].iloc[:, -1])
    return _build_input(matrix, feature_names, ids, dataclasses.replace(options, transpose=True), *notes)


def read_h5ad(path: Path, options: ReadOptions) -> Input:
    adata = import_optional_dependency("anndata", "Reading .h5ad").read_h5ad(path)
    matrices = {"X": (adata.X, adata.var_names)} if adata.X is not None else {}
    matrices |= {name: (layer, adata.var_names) for name, layer in adata.layers.items() if name}
    matrices |= {name: (np.asarray(x) if isinstance(x, pd.DataFrame) else x, None) for name, x in adata.obsm.items()}
    if adata.raw is not None:
        matrices["raw"] = (adata.raw.X, adata.raw.var_names)
    layer = options.layer or "X"
    if layer not in matrices:
        raise ValueError(f"it has no matrix {layer!r}. Choose from {format_names(list(matrices), 20)} with --layer.")
    matrix, column_names = matrices[layer]
    notes = [f"Read {layer!r}, of {format_names(list(matrices))} (--layer)."] if len(matrices) > 1 else []
    return _build_input(matrix, adata.obs_names, column_names, options, *notes)
