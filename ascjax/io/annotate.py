"""Writing a selection into an AnnData object."""

from typing import Any

import numpy as np
import pandas as pd

from ascjax.reporting.selection_data import SelectionData
from ascjax.reporting.summary import build_assignment_table, build_summary_dict


def _match_observations(ids: pd.Index, obs_names: pd.Index) -> np.ndarray:
    """For each of `obs_names`, its index in `ids`, or -1."""
    has_default_ids = ids.equals(pd.RangeIndex(len(ids)))
    if ids.equals(obs_names) or (has_default_ids and len(ids) == len(obs_names)):
        return np.arange(len(obs_names))
    if not ids.is_unique or not obs_names.is_unique:
        raise ValueError("Observations cannot be matched by duplicate names. Call adata.obs_names_make_unique().")
    indices = ids.astype(str).get_indexer(obs_names)
    if has_default_ids or (indices < 0).all():
        raise ValueError(
            f"The selection's {len(ids):,} ids, such as {ids[0]!r}, do not match the {len(obs_names):,} names in "
            "adata.obs_names."
        )
    return indices


def _create_string_range(count: int) -> pd.Index:
    return pd.Index(map(str, range(count)), dtype=object)


def annotate_anndata(selection: SelectionData, adata: Any, key: str) -> None:
    """Add obs[key] (the groups), obs[key_cluster, key_confidence, key_outlier], obsm[key_probabilities] and uns[key].

    Objects are matched to `obs_names` by id, or by index if the selection has no ids. Observations that are
    not in the selection get missing values, and are not outliers.
    """
    indices = _match_observations(selection.ids, adata.obs_names)
    is_matched = indices >= 0
    assignments = build_assignment_table(selection).iloc[indices]

    def create_categorical(column_name: str, category_count: int) -> pd.Categorical:
        codes = np.where(is_matched, assignments[column_name], -1)
        return pd.Categorical.from_codes(codes, _create_string_range(category_count))

    adata.obs[key] = create_categorical("group", selection.n_groups)
    adata.obs[f"{key}_cluster"] = create_categorical("cluster", selection.k)
    adata.obs[f"{key}_confidence"] = np.where(is_matched, assignments.confidence, np.nan)
    adata.obs[f"{key}_outlier"] = is_matched & selection.outliers[indices]
    adata.obsm[f"{key}_probabilities"] = np.where(is_matched[:, None], selection.probabilities[indices], np.nan)
    summary = {name: value for name, value in build_summary_dict(selection).items() if value is not None}
    table = selection.table.astype({"cost": object, "status": object})
    table.index = pd.Index(map(str, table.index), dtype=object)
    adata.uns[key] = summary | {"notes": "\n".join(selection.notes), "table": table, "seed": selection.settings["seed"]}
