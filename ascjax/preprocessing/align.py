"""Users' data as instances whose rows are the same objects."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import sparse

from ascjax.costs.validation import check_finite, check_same_objects
from ascjax.data.objects import count_objects, is_container, take_objects
from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable

Data = np.ndarray | Similarity | SparseTable


@dataclasses.dataclass(frozen=True)
class Instances:
    data: list[Data]
    ids: pd.Index
    notes: tuple[str, ...] = ()  # what the user should know about how these were made
    clipped_rows: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))


def listed(ids: Any, limit: int = 5) -> str:
    rest = f" and {len(ids) - limit} more" if len(ids) > limit else ""
    return ", ".join(map(repr, pd.Index(ids[:limit]).tolist())) + rest


def stored_values(x: Any) -> np.ndarray:
    return x.data if sparse.issparse(x) else x


def as_graph(x: Similarity) -> sparse.csr_array:
    """The similarities on the host. Sparse ones never pass through n × n."""
    if not hasattr(x.storage, "to_scipy"):
        return sparse.csr_array(np.asarray(x.matrix, float))
    graph = x.storage.to_scipy().astype(float)
    graph.eliminate_zeros()
    return graph


def has_missing(x: Any) -> bool:
    """By a reduction, which needs no copy of a large table."""
    return isinstance(x, np.ndarray) and bool(np.isnan(x.min()))


def _check_values(table: Any, name: str, ids: Any, columns: Any, missing: bool) -> None:
    values = stored_values(table)
    if not values.size or np.isfinite([values.min(), values.max()]).all():
        return
    if sparse.issparse(table):
        bad = np.unique(table.tocoo().row[~np.isfinite(values)])
        raise ValueError(f"{name} has NaN or infinity in rows {listed(bad if ids is None else ids[bad])}.")
    check_finite(np.where(np.isnan(table), 0, table) if missing else table, name, ids, columns)
    if np.isnan(table).all():
        raise ValueError(f"{name} holds nothing but missing values.")


def host_table(x: Any, name: str = "The table", *, missing: bool = False, ids: pd.Index | None = None) -> Any:
    """Convert `x` to a real matrix, dense or CSR, without copying an array. `missing` allows NaN in a dense table."""
    columns = None
    if isinstance(x, pd.DataFrame | pd.Series):
        x = pd.DataFrame(x)
        text_columns = [column for column, dtype in x.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]
        if text_columns:
            raise ValueError(
                f"{name} has columns that are not numbers: {listed(text_columns)}. Drop them, or make ids the index."
            )
        for column, dtype in x.dtypes.items():
            if dtype.kind == "c":
                raise ValueError(
                    f"{name} must be a table of real numbers, but column {column!r} has dtype {dtype}. "
                    "Pass its real and imaginary parts as separate columns."
                )
        ids = x.index
        columns = x.columns.tolist()
        x = x.to_numpy(np.float32 if (x.dtypes == np.float32).all() else float, na_value=np.nan)
    if isinstance(x, np.ma.MaskedArray) and x.dtype.kind != "c":
        x = np.ma.filled(x.astype(float), np.nan)
    table = sparse.csr_array(x) if sparse.issparse(x) else x if isinstance(x, np.memmap) else np.asarray(x)
    if table.dtype.kind not in "biuf" or table.ndim not in (1, 2) or 0 in table.shape:
        raise ValueError(
            f"{name} must be a table of real numbers with objects in rows; got {table.dtype} of shape {table.shape}."
        )
    table = table if table.ndim == 2 else table.reshape(-1, 1)
    table = table if table.dtype in (np.float32, np.float64) else table.astype(float)
    _check_values(table, name, ids, columns, missing)
    return table


def is_structured(x: Any) -> bool:
    """Whether `x` is no table but images, or a pytree of arrays such as `(x, y)`, which only its cost can read."""
    if hasattr(x, "shape") or is_container(x) or isinstance(x, list):
        return getattr(x, "ndim", 0) > 2
    return any(is_container(leaf) or getattr(leaf, "ndim", 0) > 0 for leaf in jax.tree.leaves(x, is_leaf=is_container))


def _to_host(part: Any) -> Any:
    return part if is_container(part) or isinstance(part, np.ndarray) else np.asarray(part)


def _numbers(x: Any, name: str, ids: pd.Index | None) -> tuple[Data, pd.Index | None]:
    """The values of one instance, and its ids if it has any."""
    if isinstance(x, Similarity):
        return Similarity(x.storage), ids if x.ids is None else pd.Index(x.ids)
    if is_structured(x):
        check_finite(x, name)
        return jax.tree.map(_to_host, x, is_leaf=is_container), ids
    table = host_table(x, name, missing=True, ids=ids)
    ids = x.index if isinstance(x, pd.DataFrame | pd.Series) else ids
    return SparseTable.of(table) if sparse.issparse(table) else table, ids


def _shared(indexes: dict[str, pd.Index], shared_only: bool) -> tuple[pd.Index, list[str]]:
    for name, index in indexes.items():
        if not index.is_unique:
            raise ValueError(f"{name} has duplicate ids: {listed(index[index.duplicated()].unique())}.")
    shared, *others = indexes.values()
    for index in others:
        shared = shared if shared.equals(index) else shared[shared.isin(index)]
    alone = {name: index[~index.isin(shared)] for name, index in indexes.items() if len(index) > len(shared)}
    report = [f"{name} has {len(ids)} ids that another instance lacks: {listed(ids)}." for name, ids in alone.items()]
    if alone and shared.empty:
        raise ValueError(f"The instances have no id in common. {' '.join(report)}")
    if alone and not shared_only:
        raise ValueError(
            f"The instances do not hold the same objects. {' '.join(report)} To use the {len(shared)} that they "
            "share, pass shared_only=True (--shared-only)."
        )
    return shared, [f"{line} They are left out." for line in report]


def align(
    xs: Sequence[Any],
    *,
    shared_only: bool = False,
    names: Sequence[str] | None = None,
    ids: Sequence[pd.Index | None] | None = None,
) -> Instances:
    """Put the instances in the first one's row order: by id where they have ids, else by position.

    `ids` gives those of instances that cannot carry their own. Missing values pass; infinity does not.
    """
    names = names or [f"Instance {number}" for number in range(1, len(xs) + 1)]
    data, indexes = zip(*map(_numbers, xs, names, ids or [None] * len(xs)), strict=True)
    if len(xs) == 1:
        return Instances(list(data), pd.RangeIndex(count_objects(data[0])) if indexes[0] is None else indexes[0])
    named = {name: index for name, index in zip(names, indexes, strict=True) if index is not None}
    if len(named) < len(set(names)):
        n = check_same_objects(data)
        if not named:
            return Instances(list(data), pd.RangeIndex(n))
    shared, notes = _shared(named, shared_only and len(named) == len(set(names)))
    ordered = [
        x if index is None or index.equals(shared) else take_objects(x, index.get_indexer(shared))
        for x, index in zip(data, indexes, strict=True)
    ]
    return Instances(ordered, shared, tuple(notes))
