"""The report's sections that only some selections have. Each function returns HTML, or an empty string."""

import numpy as np
import pandas as pd

from ascjax.reporting.html_tables import render_table
from ascjax.reporting.selection_data import SelectionData

_MAX_TABULATED_COLUMNS = 20
_MAX_TABULATED_CATEGORIES = 20


def render_features(selection: SelectionData) -> str:
    features = selection.features
    if features.empty:
        return ""
    if selection.split is not None:
        features = features.drop(columns="instance")
    return f"""<h2>What sets each group apart</h2>
<p>The features that correlate most with membership in each group, in the input's units. The mean of a category is its
share. The groups were chosen to differ, so these figures describe them and are no test.</p>
{render_table(features.rename(columns={"mean_elsewhere": "mean elsewhere"}))}"""


def _render_contingency_table(name: str, rows: pd.DataFrame, group_count: int) -> str:
    counts = rows.pivot(index="category", columns="group", values="count")
    counts = counts.reindex(columns=range(group_count)).fillna(0).astype(int).add_prefix("group ")
    counts = counts.iloc[np.argsort(-counts.sum(axis=1).to_numpy(), kind="stable")].rename(index={"": "(missing)"})
    if len(counts) > _MAX_TABULATED_CATEGORIES:
        others = counts.iloc[_MAX_TABULATED_CATEGORIES - 1 :]
        total = others.sum().to_frame(f"({len(others)} others)").T
        counts = pd.concat([counts.iloc[: _MAX_TABULATED_CATEGORIES - 1], total])
    return render_table(counts.reset_index(names=name, allow_duplicates=True))


def render_category_counts(selection: SelectionData) -> str:
    columns = list(selection.category_counts.groupby("column", sort=False))
    if not columns:
        return ""
    shown = columns[:_MAX_TABULATED_COLUMNS]
    tables = "\n".join(_render_contingency_table(str(name), rows, selection.n_groups) for name, rows in shown)
    scope = f" These are the first {len(shown)} of {len(columns):,} such columns." if len(shown) < len(columns) else ""
    return f"""<h2>Groups against the columns left out</h2>
<p>The number of objects in each category of the columns that were not features.{scope}</p>
<div class="tables">{tables}</div>"""


def render_levels(selection: SelectionData) -> str:
    if len(selection.levels) == 1:
        return ""
    return f"""<h2>Levels</h2>
<p>Level 0 is the groups, and each further level splits one set, down to the clusters. The share is the part of a
level's entropy that reproduces.</p>{render_table(selection.levels)}"""


def render_replicates(selection: SelectionData) -> str:
    if selection.split is not None or not np.isfinite(selection.pairwise_bits).any():
        return ""
    bits = pd.DataFrame(np.asarray(selection.pairwise_bits, float))
    numbers = range(1, len(bits) + 1)
    names = selection.settings.get("names") or [f"Instance {number}" for number in numbers]
    table = pd.DataFrame({"instance": names, "number": numbers, "with the rest": bits.mean(axis=1)})
    table[[f"with {number}" for number in numbers]] = bits
    return f"""<h2>Replicates</h2>
<p>The bits per object that each instance shares with each other one, and their mean. A low mean marks a noisy
replicate, and one high pair may share noise.</p>{render_table(table)}"""
