"""`select_rank`: the number of principal components that are reproducible."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import PyTree

from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable
from ascjax.hypothesis_classes.subspace import normalize_noise
from ascjax.hypothesis_classes.validation import check_nonnegative_integer, check_same_shape
from ascjax.preprocessing.align import align, listed
from ascjax.preprocessing.design import MAX_DENSE
from ascjax.preprocessing.transforms import moments
from ascjax.preprocessing.units import SAME_UNIT
from ascjax.selection.rank import sweep_ranks


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RankSelection:
    """The selected rank, and the capacity of every rank that was evaluated.

    Attributes:
        bits: the capacity per object of the selected rank.
        beta: β*, in units where the noise has variance 1.
        table: a row per evaluated rank: rank, bits, gain (over the previous rank), beta, status.
        noise: each column's noise, as a standard deviation in one instance. Components are those of the
            table divided by it.
        notes: warnings about the data or the search.
    """

    rank: int
    bits: float
    beta: float
    table: pd.DataFrame
    noise: pd.Series
    n_objects: int
    notes: tuple[str, ...]

    def summary(self) -> str:
        """The result as text, with the table up to five ranks beyond the selected one."""
        shape = f"{self.n_objects:,} objects × {len(self.noise):,} columns"
        headline = f"Rank {self.rank} in {shape}: capacity {self.bits:.3f} bits per object, at β = {self.beta:.4g}."
        if self.rank == 0:
            headline = f"No reproducible component in {shape}: rank 0, 0 bits."
        formatters = {"bits": "{:.3f}".format, "gain": "{:+.3f}".format, "beta": "{:.4g}".format}
        table = self.table.head(self.rank + 6).to_string(index=False, formatters=formatters)
        return "\n".join([headline, *self.notes, "", table])

    def to_dict(self) -> dict[str, Any]:
        """The scalar fields, the notes and the table, in JSON-serializable types."""
        scalars = {name: getattr(self, name) for name in ("rank", "bits", "beta", "n_objects")}
        return scalars | {"notes": list(self.notes), "table": self.table.to_dict("records")}

    def __repr__(self) -> str:
        return self.summary()


def _align_columns(x1: PyTree, x2: PyTree) -> PyTree:
    """`x2` with its columns in the order of `x1`'s, if both have the same names. Disjoint names pair by position."""
    if not isinstance(x1, pd.DataFrame) or not isinstance(x2, pd.DataFrame) or x1.columns.equals(x2.columns):
        return x2
    if x1.columns.intersection(x2.columns).empty:
        return x2
    unshared = x1.columns.symmetric_difference(x2.columns, sort=False)
    if len(unshared):
        raise ValueError(f"The instances must have the same columns, but only one has {listed(unshared)}.")
    if not (x1.columns.is_unique and x2.columns.is_unique):
        raise ValueError("Some column names are duplicated, so both instances must have the same column order.")
    return x2[x1.columns]


def _to_dense(x: PyTree) -> np.ndarray:
    if not isinstance(x, SparseTable):
        return np.asarray(x)
    row_count, column_count = x.shape
    if row_count * column_count > MAX_DENSE:
        raise ValueError(
            f"select_rank converts sparse tables to dense ones of at most {MAX_DENSE:,} entries; "
            f"got {row_count:,} × {column_count:,}."
        )
    return x.to_scipy().toarray()


def _match_scale(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """`second` in the unit of `first`, and a note if it was rescaled. Otherwise its signal would count as noise."""
    check_same_shape(first, second)
    _, first_deviations = moments(first)
    _, second_deviations = moments(second)
    is_varying = (first_deviations > 0) & (second_deviations > 0)
    ratio = 1.0
    if is_varying.any():
        ratio = float(np.median(second_deviations[is_varying] / first_deviations[is_varying]))
    if 1 / SAME_UNIT < ratio < SAME_UNIT:
        return second, []
    note = f"Instance 2 has {ratio:.3g} times the standard deviation of instance 1, and was rescaled to match it."
    return second / ratio, [note]


def select_rank(
    x1: PyTree, x2: PyTree, *, max_rank: int | None = None, centre: bool = True, shared_only: bool = False
) -> RankSelection:
    """The rank of PCA, or of truncated SVD, with the highest capacity. It is 0 if no component is reproducible.

    Args:
        x1, x2: two measurements of one table, in the same units and with independent noise. DataFrames are
            aligned by their index and column names, arrays by position.
        max_rank: evaluate every rank up to this. By default the range grows as needed, up to 256.
        centre: subtract the columns' means, as PCA does. False gives truncated SVD.
        shared_only: drop the ids that one instance lacks, instead of raising an error.
    """
    if max_rank is not None:
        check_nonnegative_integer(max_rank, "max_rank")
    if isinstance(x1, Similarity) or isinstance(x2, Similarity):
        raise TypeError("select_rank takes tables. For a Similarity, pass its .matrix.")
    instances = align([x1, _align_columns(x1, x2)], shared_only=shared_only)
    object_count = len(instances.ids)
    first, second = map(_to_dense, instances.data)
    second, scale_notes = _match_scale(first, second)
    tables, noise = normalize_noise(first, second, centre)
    results, rank = sweep_ranks(tables, object_count, max_rank)

    bits = np.array([float(result.bits) for result in results])
    table = pd.DataFrame({"rank": range(len(bits)), "bits": bits, "gain": np.diff(bits, prepend=0)})
    table["beta"] = [float(result.beta) for result in results]
    table["status"] = ["ok" if result.converged else "not converged" for result in results]

    columns = pd.Index(getattr(x1, "columns", range(len(noise))))
    notes = [*instances.notes, *scale_notes]
    identical_columns = columns[(first == second).all(axis=0) & (first != first[:1]).any(axis=0)]
    if len(identical_columns):
        notes.append(f"Columns that are identical in both instances count as noise-free: {listed(identical_columns)}.")
    if rank == len(results) - 1 < tables[0].shape[1]:
        notes.append(f"Rank {rank} is the highest that was tried. Raise max_rank (--max-rank).")
    if not results[rank].converged:
        notes.append(f"The search for β did not converge at rank {rank}, so its capacity may be higher.")
    return RankSelection(
        rank=rank,
        bits=float(bits[rank]),
        beta=float(results[rank].beta),
        table=table,
        noise=pd.Series(noise, columns),
        n_objects=object_count,
        notes=tuple(notes),
    )
