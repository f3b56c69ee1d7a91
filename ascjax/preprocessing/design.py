"""What the sweep runs on: the user's replicates, or draws of a split, with the costs that suit them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ascjax.costs import Cost, KMeans
from ascjax.costs.missing import skipping_missing
from ascjax.data.sparse_table import SparseTable
from ascjax.preprocessing.align import Data, has_missing, listed
from ascjax.preprocessing.transforms import FeatureTransform

MAX_DENSE = 1 << 25  # entries of a sparse table that may be filled in for a cost that needs it


@dataclasses.dataclass(frozen=True)
class Design:
    """The instances to solve, and how they relate to the user's data.

    Attributes:
        draw: the instances of one draw, by its number. Replicates have only draw 0.
        space: maps the first input's rows to coordinates, for a table.
        unit: the factor that the instances were multiplied by, if one serves them all.
        rows: the objects that the instances hold, if not all of them in the user's order.
        expected: about how many clusters to expect, if the split gives a hint.
        has_separate_clusters: whether the clusters are separate by construction, so that each is a group.
        structure: the groups of one table, if they were found before the sweep.
    """

    draw: Callable[[int], list[Data]]
    draws: int
    costs: list[Cost]
    notes: tuple[str, ...]
    split: str | None = None
    space: FeatureTransform | None = None
    unit: float = 1.0
    rows: np.ndarray | None = None
    expected: int | None = None
    has_separate_clusters: bool = False
    structure: Any = None


def on_host(x: Data) -> Any:
    """A table as NumPy or SciPy holds it."""
    return x.to_scipy() if isinstance(x, SparseTable) else x


def convert_for_costs(x: Any, costs: Sequence[Cost]) -> Data:
    """A sparse table stays sparse if every cost can read it so."""
    if not hasattr(x, "toarray"):
        return x
    unable = [cost.name for cost in costs if not cost.reads_sparse]
    if unable and x.shape[0] * x.shape[1] > MAX_DENSE:
        raise ValueError(
            f"{unable[0]} needs a dense table, and this sparse one has {x.shape[0]:,} × {x.shape[1]:,} entries. "
            "Use Histogram or the default cost, or reduce the columns first."
        )
    return x.toarray() if unable else SparseTable.of(x)


def find_incomplete_rows(x: Any) -> np.ndarray:
    return np.flatnonzero(np.isnan(x).any(axis=1)) if has_missing(x) else np.zeros(0, int)


def allow_missing(
    costs: Sequence[Cost] | None, data: Sequence[Data], ids: pd.Index, names: Sequence[str]
) -> tuple[list[Cost], tuple[str, ...]]:
    """The costs, k-means by default, in a form that leaves out missing values if there are any."""
    costs = list(costs or [KMeans()])
    gaps = {name: rows for name, x in zip(names, data, strict=True) if (rows := find_incomplete_rows(x)).size}
    if not gaps:
        return costs, ()
    where = "; ".join(f"{name} has missing values (NaN) in rows {listed(ids[rows])}" for name, rows in gaps.items())
    tolerant = [skipping_missing(cost) for cost in costs]
    for cost, form in zip(costs, tolerant, strict=True):
        if form is None:
            raise ValueError(
                f"{where}. {cost.name} cannot leave them out: fill or drop them, "
                "or use KMeans, LatentClass, Pairwise or Correlation."
            )
    return [form for form in tolerant if form is not None], (f"{where}. The cost leaves those values out.",)
