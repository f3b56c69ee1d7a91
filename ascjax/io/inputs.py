"""Conversion of other libraries' containers to data that `select` takes.

Optional libraries are looked up in `sys.modules`: a caller that passes one of their objects has already imported them.
"""

import dataclasses
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ascjax.io.frames import has_only_numbers, split_frame
from ascjax.io.reading.adjacency import build_adjacency, extract_edges
from ascjax.io.reading.options import format_names

if TYPE_CHECKING:
    from anndata import AnnData
    from networkx import Graph


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Input:
    """Data, the ids of its objects if it has any, and notes for the user on how it was read. It unpacks to these.

    Attributes:
        annotations: the categorical columns that are not features, with the rows of `data`.
        feature_names: for a matrix that cannot hold the names of its columns.
    """

    data: Any
    ids: pd.Index | None
    notes: tuple[str, ...]
    annotations: pd.DataFrame | None = None
    feature_names: pd.Index | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.ids, self.notes))

    def __repr__(self) -> str:
        return "\n".join(self.notes)


def _is_instance(x: object, module_name: str, class_name: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and isinstance(x, getattr(module, class_name))


def build_similarity_input(matrix: Any, ids: pd.Index | None, notes: list[str]) -> Input:
    """Wrap a dense or sparse matrix in a `Similarity`. This imports JAX, which reading a table does not need."""
    from ascjax.data.similarity import Similarity

    return Input(Similarity(matrix), ids, tuple(notes))


def attach_labels(matrix: Any, ids: pd.Index | None, column_names: pd.Index | None) -> Any:
    """Return a sparse matrix as CSR, and a dense one as a DataFrame if there are `ids`."""
    if hasattr(matrix, "tocsr"):
        return sys.modules["scipy.sparse"].csr_array(matrix)
    return matrix if ids is None else pd.DataFrame(np.asarray(matrix), ids, column_names, copy=False)


def _convert_graph(graph: "Graph") -> Input:
    if not graph.number_of_edges():
        raise ValueError("The graph has no edges.")
    edges, weight_name, notes = extract_edges(graph)
    if weight_name not in (None, "weight"):
        notes.append(f"The edges are weighted by their attribute {weight_name!r}.")
    return build_similarity_input(build_adjacency(edges), pd.Index(list(graph), tupleize_cols=False), notes)


def _convert_anndata(adata: "AnnData") -> Input:
    if adata.X is None:
        raise ValueError("The AnnData object has no X. Pass a layer or an embedding, such as adata.obsm['X_pca'].")
    matrix = adata.to_memory().X if adata.isbacked else adata.X
    data = attach_labels(matrix, adata.obs_names, adata.var_names)
    return Input(data, adata.obs_names, (), feature_names=adata.var_names)


def _convert_frame(table: pd.DataFrame, keep: Collection[str]) -> Input:
    if has_only_numbers(table) or not len(table):
        return Input(table, table.index, ())
    features, annotations, notes = split_frame(table, keep)
    return Input(features, table.index, tuple(notes), annotations)


def _promote_annotations(x: Input, keep: Collection[str]) -> Input:
    """Make features of the columns in `keep` that `read` left out."""
    if x.annotations is None or not (is_kept := x.annotations.columns.isin(keep)).any():
        return x
    promoted = split_frame(x.annotations.loc[:, is_kept], keep)[0]
    notes = (*x.notes, f"As keep asks, the features include {format_names(promoted.columns)}.")
    return Input(pd.concat([x.data, promoted], axis=1), x.ids, notes, x.annotations.loc[:, ~is_kept])


def convert(x: Any, keep: Collection[str] = ()) -> Input:
    """Convert a NetworkX graph to a sparse `Similarity` of its edge weights, and AnnData to the table X.

    A DataFrame is reduced to its features, which include the columns in `keep`. Any other value is wrapped
    unchanged, with no ids.
    """
    if isinstance(x, Input):
        return _promote_annotations(x, keep)
    if isinstance(x, pd.DataFrame | pd.Series):
        return _convert_frame(pd.DataFrame(x), keep)
    if _is_instance(x, "networkx", "Graph"):
        return _convert_graph(x)
    if _is_instance(x, "anndata", "AnnData"):
        return _convert_anndata(x)
    return Input(x, None, ())


def convert_all(xs: Sequence[Any], keep: Any) -> list[Input]:
    """`convert` each of `xs`. `keep` is a column name or several, each of which some table must have."""
    names = list(map(str, keep if pd.api.types.is_list_like(keep) else [] if keep is None else [keep]))
    inputs = [convert(x, names) for x in xs]
    if names:
        available = dict.fromkeys(str(name) for x in inputs for name in getattr(x.data, "columns", ()))
        if unknown := [name for name in names if name not in available]:
            remedy = f"The features are {format_names(list(available), 20)}." if available else "It needs a DataFrame."
            raise ValueError(f"keep names {format_names(unknown)}, but no input has such a column. {remedy}")
    return inputs
