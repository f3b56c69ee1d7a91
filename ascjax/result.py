"""`Selection`, the result of `select`, and `load`."""

import dataclasses
import numbers
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ascjax.reporting.selection_data import SelectionData
from ascjax.reporting.summary import build_summary_dict, format_summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Selection(SelectionData):
    """The selected model, its clustering, and the table of candidates.

    Attributes:
        cost: the selected cost's name, as in `table`. `model` is the cost itself.
        k: its number of resolvable clusters.
        bits: its capacity per object.
        stderr: the standard error of `bits`.
        beta: β*, the inverse temperature at which the capacity is reached.
        probabilities: (n, k), combined over the instances. Rows follow `ids`, the first instance's order.
        groups: each object's group: clusters merged wherever no gap separates them.
        outliers: (n,), the mask of the objects that belong to no group. `groups` holds the nearest one for them.
        features: for each group, the 5 features that correlate most with membership in it, with their means.
        category_counts: the number of objects by `column`, `category` and `group`, for the columns left out.
        levels: a row per `level`, from the groups (0) down to the clusters: the number of `sets`, the `bits` that
            they reproduce at `beta`, the `entropy` of their sizes, and the `share` of that entropy that reproduces.
        set_of_cluster: (levels, k), the set that each cluster belongs to at each level.
        table: a row per (cost, k), with `clusters`, the number that were neither empty nor duplicates.
        pairwise_bits: the selected model's capacity for each pair of instances.
        notes: what qualifies the result: the split and its assumption, other supported k, what was left out.
        path: the selected model's search over β: beta, bits and slope of each solve, in order.
        settings: the arguments of `select`, in JSON types.
        instances: the aligned data that the selected model was solved on, after any split and rescaling.
        split: how one data set was made into two, or None for replicates.
        group_of_cluster: (k,), the group that each cluster belongs to. Group 0 is the largest.
        predictor: the arrays that `predict_proba` uses, or None if the data are not a table.
        categories: the categories of each categorical feature of the first input, by column name.
        per_unit: `beta` divided by the β that applies to `instances`, which may have been rescaled.
        rows: the indices of the objects that `instances` hold, or None for all objects in order.
    """

    def get_labels(self, level: int) -> np.ndarray:
        """Each object's set at a row of `levels`, numbered from the largest: `groups` at 0, and `labels` at -1."""
        level_count = len(self.levels)
        if not isinstance(level, numbers.Integral):
            raise TypeError(f"level must be an integer; got {level!r}.")
        if not -level_count <= level < level_count:
            raise ValueError(f"level must be between 0 and {level_count - 1}, or -1 for the clusters; got {level}.")
        return self.set_of_cluster[level][self.labels]

    def predict_proba(self, x: Any) -> np.ndarray:
        """(m, k) probabilities over clusters for new rows, with the first input's columns and units.

        Missing values and unknown categories are ignored, and so are a DataFrame's other columns. After a selection
        on replicates, each row of `x` is still a single measurement, so the result is less confident than
        `probabilities`.

        Raises:
            ValueError: the selection was not made on a table, or `x` has a different number of columns.
        """
        from ascjax.grouping.predictor import Predictor
        from ascjax.io.encoding import encode_new_rows
        from ascjax.preprocessing.align import host_table

        if self.predictor is None:
            raise ValueError(
                "This selection has no predictor: predict and predict_proba need a selection that was made on a "
                "table of shape (objects, features)."
            )
        predictor = Predictor(**self.predictor)
        x = encode_new_rows(x, self.settings.get("columns"), self.categories)
        table = host_table(x, "x", missing=True)
        if table.shape[1] != len(predictor.centre):
            raise ValueError(f"x has {table.shape[1]} columns, but the selection was made on {len(predictor.centre)}.")
        return predictor(table)

    def predict(self, x: Any) -> np.ndarray:
        """The group of each new row."""
        clusters = self.predict_proba(x).argmax(axis=1)
        return clusters if self.group_of_cluster is None else self.group_of_cluster[clusters]

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """(count, n): clusterings drawn from `probabilities`."""
        import jax

        from ascjax.coding.posteriors import sample

        return np.asarray(sample(self.probabilities, count, jax.random.key(seed)))

    def coassignment(self, rows: ArrayLike | None = None) -> np.ndarray:
        """The probability that two objects share a cluster, for all objects or those at the indices `rows`."""
        from ascjax.coding.posteriors import coassignment

        return np.asarray(coassignment(self.probabilities, rows))

    def plot(self, kind: str = "capacity", ax: "Axes | None" = None) -> "Axes":
        """Draw "capacity", "beta", "objects", "similarity" or "levels" on `ax`, or on new axes, and return them."""
        from ascjax.reporting.plots import plot_selection

        return plot_selection(self, kind, ax)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the result to the directory `folder`, for `ascjax.load`, and return that directory.

        An earlier result there is replaced, and stays intact if the save fails.

        Raises:
            FileExistsError: a file of the same name was not written by ascjax, or was modified since.
            TimeoutError: another save held the directory's lock for 5 minutes.
        """
        from ascjax.io.storage import save_selection

        return save_selection(self, Path(folder))

    def annotate(self, adata: Any, key: str = "ascjax") -> None:
        """Add the groups, clusters, outliers and probabilities to an AnnData object, under `key`."""
        from ascjax.io.annotate import annotate_anndata

        annotate_anndata(self, adata, key)

    def summary(self) -> str:
        """The result as text, followed by the table."""
        return format_summary(self)

    def to_dict(self) -> dict[str, Any]:
        """The scalar attributes, the notes and the table, in JSON types."""
        return build_summary_dict(self)

    def _repr_html_(self) -> str:
        from ascjax.reporting.report import render_notebook_html

        return render_notebook_html(self)

    def __repr__(self) -> str:
        return self.summary()


def load(folder: str | os.PathLike[str]) -> Selection:
    """Load a selection that this release or an earlier one saved in the directory `folder`. Nothing is unpickled.

    The result can be summarised, plotted, used to predict and saved again. Its `model` and `instances` are
    None, because the data are not saved.

    Raises:
        FileNotFoundError: `folder` has no result.json.
        ValueError: the result is corrupt, or was saved in a newer format.
    """
    from ascjax.io.storage import load_selection

    return load_selection(Path(folder), Selection)
