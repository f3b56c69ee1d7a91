"""A graph has the same weights from every source, and an absent distance is not zero."""

import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import ascjax as asc
from ascjax.io.inputs import convert

EDGES = [("a", "b", 4.0), ("b", "c", 1.0), ("c", "b", 2.0), ("c", "c", 3.0)]
EXPECTED_WEIGHTS = [[0, 4, 0], [4, 0, 1.5], [0, 1.5, 3]]
WRITERS = {"gml": nx.write_gml, "graphml": nx.write_graphml}
LABELS = np.arange(60) // 20
POINTS = np.random.default_rng(0).normal(size=(60, 2)) + 100 * LABELS[:, None]
NEIGHBOR_DISTANCES = kneighbors_graph(POINTS, 8, mode="distance")


def make_graph(weight_name):
    graph = nx.DiGraph()
    graph.add_weighted_edges_from(EDGES, weight=weight_name)
    return graph


def write_distance_edges(path, names, matrix=NEIGHBOR_DISTANCES):
    entries = matrix.tocoo()
    pd.DataFrame({0: entries.row, 1: entries.col, 2: entries.data}).to_csv(path, index=False, header=names)
    return path


@pytest.mark.parametrize("weight_name", ["weight", "Weight", "value"])
@pytest.mark.parametrize("source", ["memory", "csv", "gml", "graphml", "gml.gz", "graphml.gz"])
def test_every_source_gives_the_same_weights(tmp_path, source, weight_name):
    graph = make_graph(weight_name)
    nx.set_edge_attributes(graph, 7, "age")
    path = tmp_path / f"graph.{source}"
    if source == "csv":
        nx.to_pandas_edgelist(graph)[["source", "target", "age", weight_name]].to_csv(path, index=False)
    elif source != "memory":
        WRITERS[source.removesuffix(".gz")](graph, path)
    result = convert(graph) if source == "memory" else asc.read(path)
    assert list(result.ids) == ["a", "b", "c"]
    np.testing.assert_array_equal(result.data.matrix, EXPECTED_WEIGHTS)
    assert "'age'" in repr(result)


def test_parallel_edges_are_summed_and_isolated_nodes_are_kept():
    graph = nx.MultiGraph([(0, 1), (1, 0)])
    graph.add_node(2)
    np.testing.assert_array_equal(convert(graph).data.matrix, [[0, 2, 0], [2, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize("weight", ["heavy", None, np.nan])
def test_a_non_numeric_weight_raises(weight):
    with pytest.raises(ValueError, match=r"edge \('a', 'b'\)"):
        convert(nx.Graph([("a", "b", {"Weight": weight})]))


@pytest.mark.parametrize("suffix", WRITERS)
def test_options_select_graph_attributes(tmp_path, suffix):
    graph = make_graph("sign")
    nx.set_node_attributes(graph, {"a": "x", "b": "y", "c": "z"}, "code")
    WRITERS[suffix](graph, path := tmp_path / f"graph.{suffix}")
    result = asc.read(path, use="sign", id_column="code")
    assert list(result.ids) == ["x", "y", "z"]
    np.testing.assert_array_equal(result.data.matrix, EXPECTED_WEIGHTS)
    with pytest.raises(ValueError, match="no edge attribute 'size'"):
        asc.read(path, use="size")


def test_gml_without_labels_uses_node_ids(tmp_path):
    (path := tmp_path / "a.gml").write_text("graph [ node [ id 5 ] node [ id 7 ] edge [ source 5 target 7 ] ]")
    assert list(asc.read(path).ids) == ["5", "7"]


def test_graphml_default_weight_is_applied(tmp_path):
    graph = nx.Graph([("a", "b", {"weight": 4.0}), ("b", "c")], edge_default={"weight": 2.0})
    nx.write_graphml(graph, path := tmp_path / "a.graphml")
    np.testing.assert_array_equal(asc.read(path).data.matrix, [[0, 4, 0], [4, 0, 2], [0, 2, 0]])


def test_a_graph_file_names_the_missing_dependency(tmp_path, monkeypatch):
    nx.write_gml(make_graph("weight"), path := tmp_path / "a.gml")
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(ImportError, match=r"pip install networkx$"):
        asc.read(path)


def test_an_edge_list_with_attribute_dictionaries_raises(tmp_path):
    nx.write_edgelist(nx.karate_club_graph(), path := tmp_path / "a.edgelist")
    with pytest.raises(ValueError, match="write_weighted_edgelist"):
        asc.read(path)


@pytest.mark.parametrize("name", ["directed.mtx", "symmetric.mtx", "a.csv", "a.edges", "a.graphml"])
def test_absent_distances_are_the_least_similar(tmp_path, name):
    path = tmp_path / name
    distances = NEIGHBOR_DISTANCES.maximum(NEIGHBOR_DISTANCES.T)
    if path.suffix == ".mtx":
        mmwrite(path, distances if name == "symmetric.mtx" else NEIGHBOR_DISTANCES)
    elif path.suffix == ".graphml":
        nx.write_graphml(nx.from_scipy_sparse_array(distances, edge_attribute="distance"), path)
    else:
        write_distance_edges(path, ["source", "target", "d"] if name == "a.csv" else False)
    similarities = np.asarray(asc.read(path, kind="distances").data.matrix)
    squares = distances.toarray() ** 2
    expected = np.where(squares > 0, np.exp(-squares / (2 * squares[squares > 0].mean())), 0)
    np.testing.assert_allclose(similarities, expected, rtol=1e-5)
    assert not similarities[LABELS[:, None] != LABELS].any()


def test_a_stored_zero_distance_is_the_most_similar_and_repeats_are_averaged(tmp_path):
    (path := tmp_path / "a.csv").write_text("source,target,distance\na,b,0\nb,c,1\nb,c,3\nc,c,0\n")
    expected = [[0, 1, 0], [1, 0, np.exp(-1)], [0, np.exp(-1), 0]]
    np.testing.assert_allclose(asc.read(path, kind="distances").data.matrix, expected, rtol=1e-6)


def test_complete_distances_give_the_same_similarities_in_every_format(tmp_path):
    np.save(dense_path := tmp_path / "a.npy", cdist(POINTS, POINTS))
    complete = kneighbors_graph(POINTS, 59, mode="distance")
    edges_path = write_distance_edges(tmp_path / "a.csv", ["from", "to", "km"], complete)
    expected = asc.read(dense_path, kind="distances").data.matrix
    np.testing.assert_allclose(asc.read(edges_path, kind="distances").data.matrix, expected, rtol=1e-5)


def test_a_weight_named_distance_requires_the_kind_option(tmp_path):
    path = write_distance_edges(tmp_path / "a.edges.csv", ["source", "target", "Distance"])
    with pytest.raises(ValueError, match=r"--kind distances.*--kind edges"):
        asc.read(path)
    assert asc.read(path, kind="edges").data.matrix.max() == pytest.approx(NEIGHBOR_DISTANCES.max())


@pytest.mark.parametrize(
    ("content", "message"),
    [("source,target\na,b\nb,c\n", "no distances"), ("source,target,d\na,b,-1\nb,c,2\n", "negative")],
)
def test_invalid_distances_raise(tmp_path, content, message):
    (path := tmp_path / "a.csv").write_text(content)
    with pytest.raises(ValueError, match=message):
        asc.read(path, kind="distances")


def test_a_dense_neighbor_graph_raises_but_duplicate_points_do_not(tmp_path):
    np.save(path := tmp_path / "a.npy", NEIGHBOR_DISTANCES.maximum(NEIGHBOR_DISTANCES.T).toarray())
    with pytest.raises(ValueError, match=r"zeros.*absent pairs"):
        asc.read(path, kind="distances")
    duplicates = POINTS[LABELS * 20]
    np.save(path, cdist(duplicates, duplicates))
    assert len(asc.read(path, kind="distances").data) == 60


@pytest.mark.parametrize("node", ["NaN", "1e0"])
def test_a_non_integer_among_integer_nodes_is_reported(tmp_path, node):
    (path := tmp_path / "a.csv").write_text(
        "source,target\n" + "".join(f"{i},{i + 1}\n" for i in range(20)) + f"3,{node}"
    )
    assert f"except for '{node}'" in repr(asc.read(path))
