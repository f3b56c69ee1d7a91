"""A selection as text, as a dictionary, and as a table with one row per object."""

from typing import Any

import numpy as np
import pandas as pd

from ascjax.io.reading.options import format_count, format_names
from ascjax.reporting.selection_data import SelectionData

_SCALAR_ATTRIBUTES = ("cost", "k", "bits", "stderr", "beta", "n_groups", "n_objects", "n_outliers", "split")
_MAX_LISTED_OUTLIERS = 5
_COLUMN_FORMATTERS = {"bits": "{:.3f}".format, "stderr": "{:.3f}".format, "beta": "{:.4g}".format}


def _format_sizes(labels: np.ndarray) -> str:
    return ", ".join(map(str, np.bincount(labels)))


def _describe_outliers(selection: SelectionData) -> list[str]:
    count = selection.n_outliers
    if not count:
        return []
    ids = format_names(selection.ids[selection.outliers].to_flat_index(), _MAX_LISTED_OUTLIERS)
    return [f"{format_count(count, 'outlier')}, counted in the nearest group: {ids}."]


def format_summary_lines(selection: SelectionData) -> list[str]:
    """The headline, the capacity, the cluster sizes and the notes."""
    k = selection.k
    group_count = selection.n_groups
    notes = [*_describe_outliers(selection), *selection.notes]
    if k == 1:
        return [f"No reproducible clusters among {selection.n_objects:,} objects: k=1, 0 bits.", *notes]
    groups = f"{group_count} separated groups" if group_count > 1 else "1 group, with no gap between them"
    lines = [
        f"{selection.cost} with k={k}: {k} resolvable clusters in {groups}.",
        f"Capacity {selection.bits:.3f} ± {selection.stderr:.3f} bits per object, at β = {selection.beta:.4g}.",
        f"{selection.n_objects:,} objects; cluster sizes {_format_sizes(selection.labels)}.",
    ]
    if 1 < group_count < k:
        lines.append(f"Group sizes {_format_sizes(selection.groups)}.")
    return [*lines, *notes]


def format_summary(selection: SelectionData) -> str:
    """The summary lines, followed by the table of candidates."""
    table = selection.table.to_string(index=False, formatters=_COLUMN_FORMATTERS)
    return "\n".join([*format_summary_lines(selection), "", table])


def build_summary_dict(selection: SelectionData) -> dict[str, Any]:
    """The scalar attributes, the notes and the table, in JSON types. NaN in the table becomes None."""
    table = selection.table
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    scalars = {name: getattr(selection, name) for name in _SCALAR_ATTRIBUTES}
    return scalars | {"notes": list(selection.notes), "table": rows}


def compute_confidence(selection: SelectionData) -> np.ndarray:
    """The probability of each object's most probable cluster."""
    return selection.probabilities.max(axis=1)


def build_assignment_table(selection: SelectionData) -> pd.DataFrame:
    """One row per object: id, group, cluster, confidence, the second best cluster (NA if k is 1), outlier (0 or 1)."""
    labels = selection.labels
    masked_probabilities = selection.probabilities.copy()
    masked_probabilities[np.arange(len(labels)), labels] = -1
    is_missing = np.full(len(labels), masked_probabilities.shape[1] == 1)
    return pd.DataFrame(
        {
            "id": selection.ids.to_flat_index(),
            "group": selection.groups,
            "cluster": labels,
            "confidence": compute_confidence(selection),
            "runner_up": pd.arrays.IntegerArray(masked_probabilities.argmax(axis=1), is_missing),
            "outlier": selection.outliers.astype(int),
        }
    )


def find_selected_row(selection: SelectionData) -> int | None:
    """The selected candidate's index in `table`. None if k = 1 was selected without being a candidate."""
    table = selection.table
    indices = np.flatnonzero((table.cost == selection.cost) & (table.bits == selection.bits))
    return int(indices[0]) if len(indices) else None


def get_candidate_k(selection: SelectionData) -> int:
    """The k that the selected candidate was solved with. `selection.k` omits its empty and duplicate clusters."""
    row_index = find_selected_row(selection)
    return selection.k if row_index is None else int(selection.table.k.iloc[row_index])
