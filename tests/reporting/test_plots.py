"""The plots draw the selection's values."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from samples import users_kmeans
from scipy import sparse
from synthetic_results import create_selection

import ascjax as asc
from ascjax.reporting.plots import PLOT_FUNCTIONS
from ascjax.reporting.selection_data import get_view_cache
from ascjax.reporting.views import get_view


def draw_plot(selection, kind):
    ax = Figure().subplots()
    assert selection.plot(kind, ax) is ax
    return ax


def compute_explained_variance(points, labels):
    means = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    return means.var(axis=0).sum() / points.var(axis=0).sum()


def test_capacity_plot_has_error_bars_and_marks_the_selected_candidate():
    ax = draw_plot(create_selection(), "capacity")
    np.testing.assert_allclose(ax.collections[0].get_segments()[1], [[3, 1.4], [3, 1.6]])
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), [[3, 1.5]])


@pytest.mark.parametrize("status", ["outranked", "subsample"])
def test_provisional_rows_have_hollow_markers_and_no_line_or_error_bar(status):
    selection = create_selection()
    selection.table.loc[2, ["bits", "stderr", "status"]] = 1.2, 0.3, status
    ax = draw_plot(selection, "capacity")
    (line,) = [line for line in ax.lines if [4, 1.2] in line.get_xydata().tolist()]
    assert (line.get_linestyle(), line.get_markerfacecolor(), len(line.get_xdata())) == ("None", "none", 1)
    assert [segment[0, 0] for segment in ax.collections[0].get_segments() if len(segment)] == [1, 3]
    assert "rough" in ax.get_legend().get_texts()[1].get_text()


@pytest.mark.parametrize("object_count", [60, 30_000])
def test_outliers_are_drawn_as_crosses_even_in_a_sample(object_count):
    selection = create_selection(range(object_count))
    for x in selection.instances:
        x[3] = 500
    ax = draw_plot(selection, "objects")
    (crosses,) = ax.lines
    assert (crosses.get_marker(), len(crosses.get_xdata())) == ("x", 1)
    assert abs(crosses.get_xdata()[0]) > 500
    assert sum(len(points.get_offsets()) for points in ax.collections) == min(object_count, 10_000) - 1


def test_beta_plot_shows_the_path_and_the_phase_transitions():
    _, path, optimum, *transitions = draw_plot(create_selection(), "beta").lines
    np.testing.assert_array_equal(path.get_xydata(), [[0.3, 1.2], [0.7, 1.5]])
    np.testing.assert_array_equal(optimum.get_xydata(), [[0.7, 1.5]])
    assert [line.get_xdata()[0] for line in transitions] == pytest.approx([0.02, 0.5])


def test_levels_plot_shows_entropy_bits_and_share():
    selection = create_selection(range(60), cluster_count=4)
    ax = draw_plot(selection, "levels")
    for line, column in zip(ax.lines, ("entropy", "bits"), strict=True):
        np.testing.assert_array_equal(line.get_xydata(), selection.levels[["sets", column]])
    assert [text.get_text() for text in ax.texts] == [f"{share:.0%}" for share in selection.levels.share]


def test_brightness_decreases_with_confidence():
    selection = create_selection(range(60))
    brightness = draw_plot(selection, "objects").collections[0].get_facecolors()[:, :3].sum(axis=1)
    confidence = selection.probabilities[(selection.labels == 0) & ~selection.outliers, 0]
    assert np.corrcoef(brightness, confidence)[0, 1] < -0.999


def test_permuted_rows_are_mapped_to_their_objects():
    selection = create_selection(range(90))
    rows = np.random.default_rng(0).permutation(90)[:80]
    shuffled = dataclasses.replace(selection, instances=[x[rows] for x in selection.instances], rows=rows)
    view = get_view(shuffled, "objects")
    assert compute_explained_variance(view["points"], selection.labels[view["objects"]]) > 0.95


@pytest.mark.parametrize("node_count", [90, 600])
def test_sparse_graph_shows_its_blocks(node_count):
    selection = create_selection(range(node_count))
    edge_probabilities = np.where(selection.labels[:, None] == selection.labels, 0.5, 0.05)
    upper = np.triu(np.random.default_rng(0).random((node_count, node_count)) < edge_probabilities, 1)
    selection = dataclasses.replace(selection, instances=[asc.Similarity(sparse.csr_array(upper + upper.T))] * 2)
    assert compute_explained_variance(get_view(selection, "objects")["points"], selection.labels) > 0.8
    matrix = draw_plot(selection, "similarity").images[0].get_array()
    block_means = matrix.reshape(3, len(matrix) // 3, 3, -1).mean(axis=(1, 3))
    np.testing.assert_allclose(block_means, 0.05 + 0.45 * np.eye(3), atol=0.05)


@pytest.mark.parametrize("kind", PLOT_FUNCTIONS)
def test_single_cluster_can_be_plotted(kind):
    assert draw_plot(create_selection(range(50), cluster_count=1), kind).get_xlabel()


def test_unknown_kind_lists_the_valid_kinds():
    with pytest.raises(ValueError, match="capacity, beta, objects, similarity"):
        create_selection().plot("pie")


@pytest.mark.parametrize(
    "convert_table",
    [
        lambda x: x[:, :, None] * np.ones(2),
        lambda x: (x[:, 1:], x[:, 0]),
        lambda x: {"features": jnp.asarray(x), "scale": 2.0, "weights": np.ones(5), "mask": x[:, 0] > 0},
        lambda x: (asc.Similarity(x @ x.T), np.ones(len(x))),
    ],
    ids=["three_dimensions", "tuple", "dict", "similarity_in_tuple"],
)
def test_pytree_instances_can_be_plotted_saved_and_loaded(convert_table, tmp_path):
    selection = create_selection(range(60))
    selection = dataclasses.replace(selection, instances=list(map(convert_table, selection.instances)))
    get_view_cache(selection)["beta"] = get_view(create_selection(), "beta")
    loaded = asc.load(selection.save(tmp_path))
    assert loaded.summary() == selection.summary()
    assert compute_explained_variance(get_view(loaded, "objects")["points"][:, :1], selection.labels) > 0.9
    assert get_view(loaded, "similarity")["matrix"].shape == (60, 60)
    with pytest.raises(ValueError, match="no predictor"):
        loaded.predict(np.zeros((1, 3)))


@pytest.mark.slow
def test_beta_curve_of_pytree_instances():
    selection = create_selection(range(60))
    selection = dataclasses.replace(
        selection,
        model=lambda q, x: users_kmeans(q, x["features"] * x["weights"][:, None]),
        instances=[{"features": x, "weights": np.ones(60)} for x in selection.instances],
    )
    assert get_view(selection, "beta")["bits"].max() == pytest.approx(np.log2(3), abs=0.02)
