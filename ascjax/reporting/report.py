"""A selection as HTML: a self-contained page, or a notebook's output. All user-supplied text is escaped."""

import base64
import io
import json
import threading
import warnings
from collections.abc import Mapping
from html import escape

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ascjax.reporting.html_tables import render_table
from ascjax.reporting.plots import find_provisional_rows, plot_selection
from ascjax.reporting.sections import render_category_counts, render_features, render_levels, render_replicates
from ascjax.reporting.selection_data import SelectionData
from ascjax.reporting.summary import build_assignment_table, find_selected_row, format_summary_lines

_MAX_LISTED_OBJECTS = 2000
_LEAST_CONFIDENT_COUNT = 10
# Matplotlib's rcParams, its mathtext parser and the warning filters are global, and not thread-safe.
_RENDER_LOCK = threading.Lock()
_CAPTIONS = {
    "capacity": "Capacity against k for each cost, with one standard error. The ring marks the choice.",
    "beta": "What the chosen model extracts from one instance and finds again in the other, as β rises.",
    "objects": "Colour is the group, shape the cluster, and a pale fill means low confidence.",
    "similarity": "The similarity of objects, in order of group, cluster and confidence.",
    "levels": "From the groups down to the clusters: the entropy of each level, and the part of it that reproduces.",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d232a; background: white; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; line-height: 1.25 } h2 { font-size: 1.15rem; margin-top: 2rem }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 1.5rem }
.tables { display: flex; flex-wrap: wrap; align-items: start; gap: 1.5rem 3rem }
figure { margin: 0 } img { width: 100% } figcaption { color: #505a66; font-size: .9rem }
table { border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .8rem; text-align: right; border-bottom: 1px solid #dde2e8; white-space: pre-wrap }
th:first-child, td:first-child, .record td, .record th { text-align: left } summary { cursor: pointer; margin: 1rem 0 }
"""


def render_svg(selection: SelectionData, kind: str) -> bytes:
    """The plot `kind` as an SVG file."""
    figure = Figure(figsize=(6, 4.2), layout="constrained")
    buffer = io.BytesIO()
    # Text is not converted to paths, so the viewer's fonts supply the glyphs that Matplotlib's font lacks.
    with _RENDER_LOCK, mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ascjax"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        plot_selection(selection, kind, figure.subplots())
        figure.savefig(buffer, format="svg", dpi=200, metadata={"Date": None})
    return buffer.getvalue()


def _render_image(svg: bytes, kind: str) -> str:
    return f'<img alt="{escape(_CAPTIONS[kind])}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'


def _render_candidates(selection: SelectionData) -> str:
    table = selection.table
    is_provisional = find_provisional_rows(table)
    row_styles = dict.fromkeys(np.flatnonzero(is_provisional).tolist(), "color: #6b7580; font-style: italic")
    if (selected_row := find_selected_row(selection)) is not None:
        row_styles[selected_row] = "font-weight: bold"
    if not is_provisional.any():
        return render_table(table, row_styles)
    bits = table.bits.astype(object).mask(is_provisional, table.bits.map("≈ {:.2f}".format))
    table = table.assign(bits=bits, stderr=table.stderr.mask(is_provisional), beta=table.beta.mask(is_provisional))
    return (
        f"{render_table(table, row_styles)}<p>Rows in italics are rough and could not win: their search was stopped "
        "early (outranked), or saw only some of the objects (subsample).</p>"
    )


def _render_summary(selection: SelectionData, heading_tag: str) -> str:
    headline, *details = format_summary_lines(selection)
    items = "".join(f"<li>{escape(line)}</li>" for line in details)
    return f"<{heading_tag}>{escape(headline)}</{heading_tag}>\n<ul>{items}</ul>"


def render_notebook_html(selection: SelectionData) -> str:
    """The summary, the capacity plot and the table of candidates."""
    # The two classes stop MathJax from parsing dollar signs in user-supplied text.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{_render_summary(selection, "h4")}'
        f"{_render_image(render_svg(selection, 'capacity'), 'capacity')}"
        f"<details><summary>All {len(selection.table)} candidates</summary>"
        f"{_render_candidates(selection)}</details></div>"
    )


def render_report_html(selection: SelectionData, figures: Mapping[str, bytes], versions: Mapping[str, str]) -> str:
    """A page that loads no other file and runs no script. Its size is constant above 10,000 objects."""
    objects = build_assignment_table(selection)
    clusters = objects.groupby(["group", "cluster"]).agg({"confidence": ["size", "mean"], "outlier": "sum"})
    clusters = clusters.set_axis(["objects", "mean confidence", "outliers"], axis=1).reset_index()
    listed_count = f"All {len(objects):,}"
    if len(objects) > _MAX_LISTED_OBJECTS:
        listed_count = f"The first {_MAX_LISTED_OBJECTS:,} of {len(objects):,}"
    settings = {name: json.dumps(value, ensure_ascii=False) for name, value in selection.settings.items()}
    metadata = pd.DataFrame([*settings.items(), *versions.items()], columns=["name", "value"])
    figures_html = "\n".join(
        f"<figure>{_render_image(svg, kind)}<figcaption>{escape(_CAPTIONS[kind])}</figcaption></figure>"
        for kind, svg in figures.items()
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>ascjax: {escape(selection.cost)}, k={selection.k}</title><style>{_STYLE}</style></head><body>
{_render_summary(selection, "h1")}
<div class="figures">{figures_html}</div>
{render_features(selection)}
{render_category_counts(selection)}
<h2>Clusters</h2>{render_table(clusters)}
{render_levels(selection)}
{render_replicates(selection)}
<h2>Candidates</h2>
<p>Capacity is the bits per object that a model extracts from one instance and finds again in another. The choice, in
bold, is the best cost's smallest k that is as good as its best.</p>{_render_candidates(selection)}
<h2>Least confident objects</h2>{render_table(objects.nsmallest(_LEAST_CONFIDENT_COUNT, "confidence"))}
<details><summary>{listed_count} objects</summary>{render_table(objects.head(_MAX_LISTED_OBJECTS))}</details>
<h2>Settings and versions</h2>
<div class="record">{render_table(metadata)}</div>
</body></html>
"""
