"""The fields of a `Selection`, which is all that saving, plotting and reporting depend on."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ascjax.grouping.levels import build_outer_levels

type View = dict[str, np.ndarray]

FEATURE_TYPES = {
    "group": int,
    "feature": str,
    "mean": float,
    "mean_elsewhere": float,
    "correlation": float,
    "instance": str,
}
CATEGORY_COUNT_TYPES = {"column": str, "category": str, "group": int, "count": int}


def create_table(column_types: Mapping[str, type], rows: Sequence[Sequence[Any]] = ()) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(column_types)).astype(column_types)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SelectionData:
    """The base class of `ascjax.Selection`, whose docstring describes the fields."""

    cost: str
    k: int
    bits: float
    stderr: float
    beta: float
    probabilities: np.ndarray
    groups: np.ndarray
    ids: pd.Index
    table: pd.DataFrame
    pairwise_bits: np.ndarray
    notes: tuple[str, ...]
    path: pd.DataFrame
    settings: dict[str, Any]
    model: Any = None
    instances: list[Any] | None = None
    split: str | None = None
    group_of_cluster: np.ndarray | None = None
    predictor: dict[str, np.ndarray] | None = None
    per_unit: float = 1.0
    rows: np.ndarray | None = None
    categories: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    outliers: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, bool))
    features: pd.DataFrame = dataclasses.field(default_factory=lambda: create_table(FEATURE_TYPES))
    category_counts: pd.DataFrame = dataclasses.field(default_factory=lambda: create_table(CATEGORY_COUNT_TYPES))
    levels: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    set_of_cluster: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0), int))

    def __post_init__(self) -> None:
        """Fill in the defaults that depend on other fields. A result in format 1 needs them."""
        if not len(self.outliers):
            object.__setattr__(self, "outliers", np.zeros(self.n_objects, bool))
        if self.levels.empty:
            groups = np.arange(self.probabilities.shape[1]) if self.group_of_cluster is None else self.group_of_cluster
            levels = build_outer_levels(self.labels, groups, self.bits)
            object.__setattr__(self, "levels", levels.table)
            object.__setattr__(self, "set_of_cluster", levels.set_of_cluster)

    @property
    def labels(self) -> np.ndarray:
        """Each object's most probable cluster. Cluster 0 is the largest."""
        return self.probabilities.argmax(axis=1)

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return int(self.groups.max()) + 1

    @property
    def n_objects(self) -> int:
        """The number of objects."""
        return len(self.ids)

    @property
    def n_outliers(self) -> int:
        """The number of outliers."""
        return int(self.outliers.sum())

    @functools.cached_property
    def _views(self) -> dict[str, View]:
        # Not a field, so that `dataclasses.replace` does not copy views of the old fields.
        return {}


def get_view_cache(selection: SelectionData) -> dict[str, View]:
    """The mutable cache of the arrays that each kind of plot draws."""
    return selection._views
