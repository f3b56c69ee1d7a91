"""Encoding a selection as a JSON record and named arrays, and decoding it. Nothing is pickled.

Every release reads every earlier format, so a new field of `SelectionData` needs a default. `FORMAT_VERSION` is
incremented whenever an earlier release would lose or misread a part of the result.
"""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ascjax.io.output_directory import FORMAT_NAME
from ascjax.reporting.selection_data import SelectionData, get_view_cache
from ascjax.reporting.views import get_all_views

FORMAT_VERSION = 2
# These field names, the keys of `predictor` and the keys of each view are keys in saved results.
_VALUES = ("cost", "k", "bits", "stderr", "beta", "split", "settings", "categories")
_TABLES = ("table", "path", "features", "category_counts", "levels")
_ARRAYS = ("probabilities", "groups", "pairwise_bits", "group_of_cluster", "outliers", "set_of_cluster")
_ADDED_IN_FORMAT_2 = ("categories", "features", "category_counts", "levels", "outliers", "set_of_cluster")

type Arrays = dict[str, np.ndarray]


def _convert_to_json(value: object) -> Any:
    """`value` in the types of strict JSON: NaN and infinity become None, and unknown types become strings."""
    if isinstance(value, dict):
        return {name: _convert_to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return _convert_to_json(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _convert_lists_to_tuples(value: object) -> object:
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value


def _encode_ids(ids: pd.Index) -> tuple[dict[str, Any], np.ndarray]:
    metadata = {
        "names": _convert_to_json(list(ids.names)),
        "dtype": str(ids.dtype),
        "levels": isinstance(ids, pd.MultiIndex),
    }
    if isinstance(ids.dtype, np.dtype) and ids.dtype != object:
        return metadata | {"encoding": "array"}, ids.to_numpy()
    # NumPy's fixed-width strings are as wide as the longest id, and lose trailing NUL characters.
    values = [item if type(item) is str else _convert_to_json(item) for item in ids.tolist()]
    return metadata | {"encoding": "json"}, np.frombuffer(json.dumps(values).encode(), np.uint8)


def _decode_ids(metadata: Mapping[str, Any], encoded: np.ndarray) -> pd.Index:
    names = list(map(_convert_lists_to_tuples, metadata["names"]))
    if metadata["encoding"] == "array":
        return pd.Index(encoded, name=names[0])
    values = list(map(_convert_lists_to_tuples, json.loads(encoded.tobytes())))
    if metadata["levels"]:
        return pd.MultiIndex.from_tuples(values, names=names)
    ids = pd.Index(values, dtype=object, name=names[0], tupleize_cols=False)
    return ids if metadata["dtype"].startswith("interval") else ids.astype(metadata["dtype"])


def _encode_table(table: pd.DataFrame) -> dict[str, Any]:
    return {
        "columns": list(table),
        "floats": list(table.select_dtypes("floating")),
        "integers": list(table.select_dtypes("integer")),
        "rows": list(table.itertuples(index=False)),
    }


def _decode_table(encoded: Mapping[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame(encoded["rows"], columns=encoded["columns"])
    # An empty table has no values to infer its types from.
    types = dict.fromkeys(table.columns if table.empty else (), str)
    return table.astype(
        types | dict.fromkeys(encoded.get("integers", ()), int) | dict.fromkeys(encoded["floats"], float)
    )


def encode_selection(selection: SelectionData) -> tuple[dict[str, Any], Arrays]:
    """The JSON record and the arrays. Those of the predictor and of each view are named `prefix.name`."""
    record = {"format": FORMAT_NAME, "format_version": FORMAT_VERSION}
    record |= {name: getattr(selection, name) for name in (*_VALUES, "n_groups", "n_objects", "notes")}
    record |= {name: _encode_table(getattr(selection, name)) for name in _TABLES}
    arrays = {name: array for name in _ARRAYS if (array := getattr(selection, name)) is not None}
    record["ids"], arrays["ids"] = _encode_ids(selection.ids)
    for prefix, members in {"predictor": selection.predictor or {}, **get_all_views(selection)}.items():
        arrays |= {f"{prefix}.{name}": np.asarray(array) for name, array in members.items()}
    return _convert_to_json(record), arrays


def decode_selection[T: SelectionData](record: Mapping[str, Any], arrays: Arrays, selection_type: type[T]) -> T:
    """The inverse of `encode_selection`. A malformed `record` raises `KeyError` or `TypeError`."""
    arrays_by_prefix: dict[str, Arrays] = {}
    for key, array in arrays.items():
        prefix, name = key.split(".", 1) if "." in key else ("", key)
        arrays_by_prefix.setdefault(prefix, {})[name] = array
    field_arrays = arrays_by_prefix.pop("")
    absent_names = _ADDED_IN_FORMAT_2 if record["format_version"] < 2 else ()
    fields = {name: record[name] for name in _VALUES if name not in absent_names}
    fields |= {name: _decode_table(record[name]) for name in _TABLES if name not in absent_names}
    fields |= {name: field_arrays[name] for name in _ARRAYS if name in field_arrays}
    selection = selection_type(
        **fields,
        ids=_decode_ids(record["ids"], field_arrays["ids"]),
        notes=tuple(record["notes"]),
        predictor=arrays_by_prefix.pop("predictor", None),
    )
    get_view_cache(selection).update(arrays_by_prefix)
    return selection
