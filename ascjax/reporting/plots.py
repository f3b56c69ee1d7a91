"""The Matplotlib plots of a selection."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.container import Container
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from ascjax.reporting.selection_data import SelectionData, View
from ascjax.reporting.summary import compute_confidence, get_candidate_k
from ascjax.reporting.views import get_view
from ascjax.selection.candidate import OUTRANKED, SUBSAMPLE

_MAX_LABELLED_OBJECTS = 40
_MAX_LEGEND_GROUPS = 10
_MAX_LABELLED_LEVELS = 12
_MAX_VECTOR_POINTS = 2000
_MARKERS = "os^Dv<>P"
_PROVISIONAL_STYLE: dict[str, Any] = {"ls": "", "mfc": "none", "alpha": 0.6}
_OUTLIER_STYLE: dict[str, Any] = {"ls": "", "marker": "x", "color": "black", "markersize": 5, "mew": 0.8}
# Ids and cost names may contain dollar signs, which Matplotlib would parse as mathematics.
_LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def _format_label(value: object, max_length: int = 24) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(value))
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _add_legend(ax: Axes, handles: Sequence[Any], labels: Iterable[str], **options: Any) -> None:
    # The labels are set afterwards, because Matplotlib hides those that start with an underscore.
    legend = ax.legend(handles, ["-"] * len(handles), frameon=False, fontsize="small", **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **_LITERAL_TEXT)


def _create_palette(colour_count: int) -> np.ndarray:
    if colour_count > 20:
        # Steps of the golden ratio keep consecutive colours far apart.
        return mpl.colormaps["turbo"](np.arange(colour_count) * 0.618 % 1)
    return mpl.colormaps["tab20"](np.r_[0:20:2, 1:20:2][:colour_count])


def find_provisional_rows(table: pd.DataFrame) -> np.ndarray:
    """The mask of the candidates that were not solved in full, and whose figures are rough."""
    return table.status.isin([OUTRANKED, SUBSAMPLE]).to_numpy()


def _plot_capacity(selection: SelectionData, ax: Axes) -> None:
    handles: list[Artist | Container] = []
    labels = []
    for index, (cost_name, rows) in enumerate(selection.table.groupby("cost", sort=False)):
        marker = _MARKERS[index % len(_MARKERS)]
        style: dict[str, Any] = {"color": f"C{index}", "marker": marker, "markersize": 4}
        is_provisional = find_provisional_rows(rows)
        # NaN interrupts the line, which would otherwise imply values for the provisional k between final ones.
        final_bits = rows.bits.mask(is_provisional)
        handles.append(ax.errorbar(rows.k, final_bits, rows.stderr, capsize=2, lw=1.2, **style))
        labels.append(_format_label(cost_name, max_length=40))
        if is_provisional.any():
            ax.plot(rows.k[is_provisional], rows.bits[is_provisional], **style, **_PROVISIONAL_STYLE)
    if find_provisional_rows(selection.table).any():
        handles.append(Line2D([], [], color="dimgrey", marker="o", markersize=4, **_PROVISIONAL_STYLE))
        labels.append("rough: not solved in full")
    handles += ax.plot(get_candidate_k(selection), selection.bits, "o", markersize=13, mfc="none", color="black")
    _add_legend(ax, handles, [*labels, f"chosen: {selection.k} cluster{'s' * (selection.k > 1)}"])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="clusters allowed, k", ylabel="capacity (bits per object)")
    if not selection.table.bits.max() > 0.05:
        ax.set_ylim(-0.005, 0.1)


def _mark_phase_transitions(curve: View, ax: Axes) -> list[Line2D]:
    """Draw a line wherever the cluster count reaches a new maximum, labelled unless the next line is too close."""
    beta = curve["beta"]
    cluster_counts = np.maximum.accumulate(curve["clusters"])
    indices = np.flatnonzero(np.diff(cluster_counts))
    transitions = np.sqrt(beta[indices] * beta[indices + 1])
    lines = [ax.axvline(transition, color="grey", ls=":", lw=1, zorder=0) for transition in transitions]
    is_labelled = np.diff(np.log(transitions), append=np.inf) / np.ptp(np.log(beta)) > 0.03
    transform = ax.get_xaxis_transform()
    for transition, count in zip(transitions[is_labelled], cluster_counts[indices + 1][is_labelled], strict=True):
        ax.text(transition, 1.01, str(count), ha="center", color="dimgrey", size="small", transform=transform)
    return lines


def _plot_beta(selection: SelectionData, ax: Axes) -> None:
    ax.set(xlabel="inverse temperature β", ylabel=r"$I_\beta$ (bits per object)")
    if selection.k == 1:
        ax.text(0.5, 0.5, "One cluster carries 0 bits at every β.", ha="center", transform=ax.transAxes)
        ax.set(xticks=[], yticks=[])
        return
    curve = get_view(selection, "beta")
    path = selection.path
    ax.set_xscale("log")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter("{x:g}")
    handles = ax.plot(curve["beta"], curve["bits"], ".-", color="C0", lw=1.2, markersize=4)
    handles += ax.plot(path.beta, path.bits, "o-", color=to_rgba("C1", 0.5), mfc="C1", markersize=4, lw=0.7)
    handles += ax.plot(selection.beta, selection.bits, "*", color="black", markersize=11)
    labels = ["separate solves", "the ascent's path", f"β* = {selection.beta:.3g}"]
    if len(path):
        ax.annotate("start", path.iloc[0][["beta", "bits"]], (4, -11), textcoords="offset points", size="small")
    if transition_lines := _mark_phase_transitions(curve, ax):
        handles.append(transition_lines[0])
        labels.append("phase transition, to the\nnumber of clusters above")
    _add_legend(ax, handles, labels)
    max_bits = np.nanmax([selection.bits, *curve["bits"], *path.bits])
    # I_β is unbounded below where the instances disagree.
    ax.set_ylim(-0.1 * max_bits, 1.1 * max_bits)


def _add_objects_legend(palette: np.ndarray, outlier_lines: Sequence[Line2D], ax: Axes) -> None:
    groups = range(len(palette) if len(palette) <= _MAX_LEGEND_GROUPS else 0)
    handles = [Line2D([], [], ls="", marker="o", color=palette[group]) for group in groups]
    handles += [Line2D([], [], ls="", marker="o", color="dimgrey", mfc=fill) for fill in ("dimgrey", "white")]
    labels = [*(f"group {group}" for group in groups), "confidence 1", "0.5 or less"]
    handles += outlier_lines
    labels += ["outlier"] * len(outlier_lines)
    _add_legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0.1, borderaxespad=0.1)


def _plot_objects(selection: SelectionData, ax: Axes) -> None:
    view = get_view(selection, "objects")
    objects = view["objects"]
    points = view["points"]
    palette = _create_palette(selection.n_groups)
    edge_colours = palette[selection.groups[objects]]
    saturation = np.interp(compute_confidence(selection)[objects], [0.5, 1], [0, 1])
    face_colours = 1 - (1 - edge_colours) * saturation[:, None]
    is_outlier = selection.outliers[objects]
    marker_indices = selection.labels[objects] % len(_MARKERS)
    marker_area = float(np.clip(6000 / len(objects), 4, 40))
    for marker_index in np.unique(marker_indices):
        mask = (marker_indices == marker_index) & ~is_outlier
        ax.scatter(
            points[mask, 0],
            points[mask, 1],
            s=marker_area,
            facecolors=face_colours[mask],
            edgecolors=edge_colours[mask],
            marker=_MARKERS[marker_index],
            linewidths=marker_area / 60,
            rasterized=len(objects) > _MAX_VECTOR_POINTS,
        )
    if selection.n_objects <= _MAX_LABELLED_OBJECTS:
        for label, point in zip(map(_format_label, selection.ids[objects]), points, strict=True):
            ax.annotate(label, point, (4, 3), textcoords="offset points", size="x-small", **_LITERAL_TEXT)
    outlier_lines = ax.plot(*points[is_outlier].T, **_OUTLIER_STYLE) if is_outlier.any() else []
    _add_objects_legend(palette, outlier_lines, ax)
    axis_name = str(view["axis"])
    if axis_name == "jitter":
        ax.set(xlabel="value", ylabel="random jitter")
    else:
        ax.set(xlabel=f"{axis_name} 1", ylabel=f"{axis_name} 2")
    if len(objects) < selection.n_objects:
        ax.set_title(f"{len(objects):,} of {selection.n_objects:,} objects", size="small", loc="right")


def _outline_blocks(labels: np.ndarray, line_width: float, ax: Axes) -> None:
    """Draw a square on the diagonal for each run of equal `labels`."""
    edges = np.r_[0, np.flatnonzero(np.diff(labels)) + 1, len(labels)] - 0.5
    for start, size in zip(edges[:-1], np.diff(edges), strict=True):
        ax.add_patch(Rectangle((start, start), size, size, fill=False, color="C1", lw=line_width))


def _plot_similarity(selection: SelectionData, ax: Axes) -> None:
    view = get_view(selection, "similarity")
    objects = view["objects"]
    matrix = view["matrix"]
    low, high = np.quantile(matrix[~np.eye(len(matrix), dtype=bool)] if len(matrix) > 1 else 0, [0.01, 0.99])
    colour_limits: dict[str, Any] = {"vmin": low, "vmax": high} if low < high else {}
    image = ax.imshow(matrix, "Blues", interpolation="none", **colour_limits)
    ax.figure.colorbar(image, ax=ax, label=str(view["measure"]), shrink=0.8)
    labels = selection.labels[objects]
    _outline_blocks(labels, 0.6, ax)
    _outline_blocks(selection.groups[objects], 1.6, ax)
    large_clusters = [label for label in np.unique(labels) if np.mean(labels == label) > 0.04]
    centres = [np.flatnonzero(labels == label).mean() for label in large_clusters]
    ax.set_xticks(centres, map(str, large_clusters))
    ax.set_xlabel("cluster (thick outlines are groups)")
    if selection.n_objects <= _MAX_LABELLED_OBJECTS:
        ax.set_yticks(range(len(objects)), map(_format_label, selection.ids[objects]), size="xx-small", **_LITERAL_TEXT)
    else:
        ax.set_yticks(centres, map(str, large_clusters))


def _plot_levels(selection: SelectionData, ax: Axes) -> None:
    levels = selection.levels
    handles = ax.plot(levels.sets, levels.entropy, "s--", color="dimgrey", markersize=3, lw=1)
    handles += ax.plot(levels.sets, levels.bits, "o-", color="C0", markersize=4, lw=1.2)
    labelled = levels.iloc[:: -(-len(levels) // _MAX_LABELLED_LEVELS)].dropna()
    text_style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": "small", "color": "C0"}
    for set_count, bits, share in zip(labelled.sets, labelled.bits, labelled.share, strict=True):
        ax.annotate(f"{share:.0%}", (set_count, bits), (0, -13), **text_style, usetex=False)
    _add_legend(ax, handles, ["entropy of the sets' sizes", "bits that reproduce, and their share"], loc="upper left")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.update_datalim([(levels.sets[0], 0)])
    ax.margins(0.08, 0.15)
    ax.set(xlabel="number of sets, from the groups to the clusters", ylabel="bits per object")


PLOT_FUNCTIONS = {
    "capacity": _plot_capacity,
    "beta": _plot_beta,
    "objects": _plot_objects,
    "similarity": _plot_similarity,
    "levels": _plot_levels,
}


def plot_selection(selection: SelectionData, kind: str, ax: Axes | None) -> Axes:
    """Draw the plot `kind` on `ax`, or on a new figure if `ax` is None, and return the axes."""
    if kind not in PLOT_FUNCTIONS:
        raise ValueError(f"kind must be one of {', '.join(PLOT_FUNCTIONS)}; got {kind!r}. Pass axes as ax=.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    PLOT_FUNCTIONS[kind](selection, ax)
    return ax
