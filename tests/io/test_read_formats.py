"""Workbooks, Parquet, matrix formats, graphs, and other libraries' containers."""

import gzip
import sys

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import ascjax as asc
from ascjax.costs import KMeans, Pairwise
from ascjax.io.files import describe, read_together
from ascjax.io.inputs import convert
from ascjax.io.limits import check_fits

IDS = ["007", "NA", "Zoë", "7", "b", "c"]
VALUES = np.random.default_rng(0).normal(size=(6, 3)).round(3)
TABLE = pd.DataFrame(VALUES, pd.Index(IDS, name="sample", dtype=object), pd.Index(["x", "y", "z"], dtype=object))


def assert_equals_reference(result):
    assert list(result.ids) == IDS
    np.testing.assert_allclose(result.data, VALUES, rtol=1e-14)


def test_workbook_with_notes_a_title_and_an_offset(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Measured in May"]}).to_excel(book, sheet_name="notes", index=False)
        TABLE.to_excel(book, sheet_name="day 1", startrow=2, startcol=1)
        book.sheets["day 1"]["B1"] = "Field study"
        TABLE.assign(z=[1, "lost", 2, 3, 4, 5]).to_excel(book, sheet_name="day 2")
    assert_equals_reference(result := asc.read(path))
    assert "the sheet 'day 1'" in result.notes[1]
    with pytest.raises(ValueError, match="row 3, column 'z' holds 'lost'"):
        asc.read(path, sheet="day 2")
    with pytest.raises(ValueError, match="no sheet 'day 3'"):
        asc.read(path, sheet="day 3")


def test_parquet_takes_ids_from_the_index_or_a_column(tmp_path):
    for table in TABLE, TABLE.reset_index():
        table.to_parquet(tmp_path / "table.parquet")
        assert_equals_reference(asc.read(tmp_path / "table.parquet"))


def test_npy_is_never_unpickled(tmp_path):
    np.save(path := tmp_path / "table.npy", VALUES)
    np.testing.assert_array_equal(asc.read(path, ignore="2", transpose=True).data, VALUES[:, [0, 2]].T)
    np.save(path, np.array([{"id_column": "Tier"}] * 2, object))
    with pytest.raises(ValueError, match="Python objects"):
        asc.read(path)


def test_matrix_market_stays_sparse_and_finds_its_barcodes(tmp_path):
    counts = sparse.random_array((6, 9), density=0.4, random_state=0)
    mmwrite(tmp_path / "counts.mtx", counts)
    np.testing.assert_allclose(asc.read(tmp_path / "counts.mtx").data.toarray(), counts.toarray())
    mmwrite(tmp_path / "genes.mtx", counts.T)
    (tmp_path / "matrix.mtx.gz").write_bytes(gzip.compress((tmp_path / "genes.mtx").read_bytes()))
    (tmp_path / "barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(IDS).encode()))
    result = asc.read(tmp_path / "matrix.mtx.gz")
    assert list(result.ids) == IDS
    np.testing.assert_allclose(result.data.toarray(), counts.toarray())


def test_anndata_in_a_file_and_in_memory(tmp_path):
    adata = anndata.AnnData(TABLE, layers={"counts": sparse.csc_matrix(np.eye(6, 3))})
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path := tmp_path / "cells.h5ad")
    assert_equals_reference(asc.read(path))
    assert_equals_reference(convert(adata))
    np.testing.assert_array_equal(asc.read(path, layer="counts").data.toarray(), np.eye(6, 3))
    with pytest.raises(ValueError, match="Choose from 'X', 'counts'"):
        asc.read(path, layer="raw")


@pytest.mark.parametrize(("name", "library"), [("a.h5ad", "anndata"), ("a.parquet", "pyarrow")])
def test_a_missing_dependency_is_named(tmp_path, monkeypatch, name, library):
    (tmp_path / name).write_text("x")
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"pip install {library}$"):
        asc.read(tmp_path / name)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "mtx", "h5ad", "csv.gz", "pkl"])
def test_a_corrupt_file_raises_value_error(tmp_path, suffix):
    (path := tmp_path / f"broken.{suffix}").write_bytes(b"not what it claims to be")
    with pytest.raises(ValueError, match="broken"):
        asc.read(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "source,target,weight\n007,7,2\n7,NA,-1\nNA,NA,3\n"),
        ("a.csv", "weight;to;from\n-1;NA;7\n2;007;7\n2;7;007\n3;NA;NA\n"),
        ("a.edgelist", "007 7 1.5\n7 NA -1\n007 7 0.5\nNA NA 3\n"),
    ],
)
def test_edge_lists(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    result = asc.read(tmp_path / name)
    assert list(result.ids) == ["7", "NA", "007"]
    np.testing.assert_array_equal(result.data.matrix, [[0, -1, 2], [-1, 3, 0], [2, 0, 0]])


@pytest.mark.parametrize("header", ["", "source,target\n", "gene_a,gene_b\n", "# an undirected graph, in full\n"])
@pytest.mark.parametrize("prefix", ["", "n"])
def test_an_unweighted_edge_list_keeps_every_edge(tmp_path, header, prefix):
    graph = nx.karate_club_graph()
    (path := tmp_path / "a.csv").write_text(header + "".join(f"{prefix}{a},{prefix}{b}\n" for a, b in graph.edges))
    np.testing.assert_array_equal(asc.read(path, kind="edges").data.matrix, nx.to_numpy_array(graph, weight=None))


def test_networkx_keeps_weights_and_node_names():
    data, ids, notes = convert(nx.DiGraph([((0, 1), "b", {"weight": 4}), ("b", 7)]))
    assert list(ids) == [(0, 1), "b", 7] and "directed" in notes[0]
    np.testing.assert_array_equal(data.matrix, [[0, 4, 0], [4, 0, 1], [0, 1, 0]])


@pytest.mark.parametrize("ids", [IDS, [10, 3, 5, 8, 1, 2]])
def test_a_similarity_matrix_is_matched_by_its_ids(tmp_path, ids):
    matrix = pd.DataFrame(np.corrcoef(VALUES), ids, ids)
    matrix.iloc[:, ::-1].to_csv(path := tmp_path / "matrix.csv")
    result = asc.read(path)
    assert list(result.ids) == list(map(str, ids))
    np.testing.assert_allclose(result.data.matrix, matrix, atol=1e-6)
    assert isinstance(asc.read(path, kind="table").data, pd.DataFrame)


def test_a_distance_matrix_requires_the_kind_option(tmp_path):
    distances = np.linalg.norm(VALUES[:, None] - VALUES, axis=2)
    np.savetxt(path := tmp_path / "matrix.txt", distances)
    with pytest.raises(ValueError, match="--kind distances or --kind similarity"):
        asc.read(path)
    assert np.ptp(asc.read(path, kind="distances").data.matrix + distances**2) < 1e-5


def test_files_are_matched_by_the_id_column_in_any_position(tmp_path):
    table = TABLE.set_axis(pd.Index([5021, 17, 903, 44, 1200, 86], name="Tier"))
    table.to_csv(first := tmp_path / "a.csv")
    table.reset_index().iloc[:0:-1, ::-1].to_csv(second := tmp_path / "b.csv", index=False)
    a, b = read_together([first, second], [{"id_column": "Tier"}] * 2)
    pd.testing.assert_frame_equal(a.data.loc[b.ids], b.data)
    assert describe([a, b], "ab").endswith("The files share 5 ids.\na has 1 more: '5021'.")


def test_a_job_beyond_memory_is_refused_with_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("ascjax.io.memory.installed_bytes", lambda: 10**9)
    table = np.broadcast_to(np.float32(0), (10**6, 100))
    with pytest.raises(MemoryError, match=r"at least 2\.9 GB of memory, and this machine has 1\.0 GB\. Use fewer"):
        check_fits([table, table], 10, [Pairwise()])
    with pytest.raises(MemoryError, match=r"at least 1\.2 GB"):
        check_fits([table] * 3, 10, [KMeans()])
    with pytest.raises(MemoryError, match="smaller k"):
        check_fits([table[:, :1]], 500, [KMeans()])
    mapped = np.memmap(tmp_path / "sparse-file", np.float32, "w+", shape=table.shape)
    check_fits([mapped, mapped], 10, [KMeans()])
    with pytest.raises(MemoryError):
        check_fits([mapped, mapped], 10, [Pairwise()])


def test_decimal_option_does_not_change_numeric_workbook_cells(tmp_path):
    table = pd.DataFrame({"stored": 1.125 + np.arange(6), "typed": [f"{i},5" for i in range(6)]}, list("abcdef"))
    table.to_excel(path := tmp_path / "book.xlsx")
    np.testing.assert_array_equal(asc.read(path, decimal=",").data, np.arange(6)[:, None] + [1.125, 0.5])
