"""A cell has the same value in CSV, workbooks, Parquet and DataFrames."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ascjax as asc
from ascjax.preprocessing.align import host_table

IDS = list("abcdef")
VALUES = np.random.default_rng(0).normal(size=(6, 3)).round(3)
LARGE_IDS = [2**60 + offset for offset in (1, 2, 3, 5, 8, 13)]


def write_table(path, **columns):
    table = pd.DataFrame(columns)
    writers = {".csv": table.to_csv, ".xlsx": table.to_excel, ".parquet": table.to_parquet}
    writers[path.suffix](path, index=False)
    return path


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(tmp_path, state):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"old": VALUES[:, 0]}).to_excel(book, sheet_name="lookup", index=False)
        pd.DataFrame({"new": VALUES[:3, 1]}).to_excel(book, sheet_name="data", index=False)
        book.sheets["lookup"].sheet_state = state
        book.book.active = 1
    assert list(asc.read(path).data.columns) == ["new"]
    assert list(asc.read(path, sheet="lookup").data.columns) == ["old"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("dtype", ["int64", "Int64", "UInt64", "int64[pyarrow]"])
def test_large_integer_ids_are_exact(tmp_path, suffix, dtype):
    ids = pd.array(LARGE_IDS, dtype)
    expected = list(map(str, LARGE_IDS))
    assert list(asc.read(write_table(tmp_path / f"a.{suffix}", x=VALUES[:, 0], id=ids)).ids) == expected
    assert list(asc.read(write_table(tmp_path / f"b.{suffix}", source=ids, target=ids[::-1])).ids) == expected


def test_a_null_among_large_integer_ids_is_reported_as_missing(tmp_path):
    pq.write_table(pa.table({"id": [*LARGE_IDS[:5], None], "x": VALUES[:, 0]}), path := tmp_path / "a.parquet")
    with pytest.raises(ValueError, match="row 6, column 'id' has no id"):
        asc.read(path)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_large_ids_stored_as_floats_raise(tmp_path, suffix):
    path = write_table(tmp_path / f"a.{suffix}", id=np.array(LARGE_IDS, float), x=VALUES[:, 0])
    with pytest.raises(ValueError, match=r"column 'id'.*floating-point.*as text"):
        asc.read(path)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_booleans_are_features(tmp_path, suffix):
    flags = [True, False, False, True, True, False]
    partial_flags = pd.array([False, None, True, True, False, True], "boolean")
    result = asc.read(write_table(tmp_path / f"a.{suffix}", flag=flags, true=partial_flags))
    assert list(result.data.columns) == ["flag", "true"]
    np.testing.assert_array_equal(result.data.T, [[1, 0, 0, 1, 1, 0], [0, np.nan, 1, 1, 0, 1]])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_boolean_among_numbers_raises(tmp_path, suffix):
    with pytest.raises(ValueError, match="4, column 'x' holds 'True'"):
        asc.read(write_table(tmp_path / f"a.{suffix}", id=IDS, x=[1.5, 2.5, True, 0.5, 7.5, 3.5]))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#N/A"])
def test_spreadsheet_errors_are_missing_values(tmp_path, suffix, error):
    result = asc.read(write_table(tmp_path / f"a.{suffix}", id=IDS, x=[1.5, error, 2.5, 0.5, 7.5, 3.5]))
    np.testing.assert_array_equal(result.data["x"], [1.5, np.nan, 2.5, 0.5, 7.5, 3.5])


@pytest.mark.parametrize("list_type", [pa.list_(pa.float64()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 3)])
def test_a_parquet_list_column_gives_one_feature_per_element(tmp_path, list_type):
    columns = {"embedding": pa.array(VALUES.tolist(), list_type), "id": IDS, "tags": [["x"]] * 6, "y": VALUES[:, 0]}
    pq.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    result = asc.read(path)
    assert list(result.ids) == IDS
    assert list(result.data.columns) == ["embedding[0]", "embedding[1]", "embedding[2]", "y"]
    np.testing.assert_array_equal(asc.read(path, use="embedding").data, VALUES)
    np.testing.assert_array_equal(asc.read(path, id_column="2", ignore="4").data, VALUES)


def test_a_null_parquet_list_is_a_row_of_missing_values(tmp_path):
    path = write_table(tmp_path / "a.parquet", id=IDS, embedding=[None, *VALUES[1:]])
    np.testing.assert_array_equal(asc.read(path).data, [[np.nan] * 3, *VALUES[1:]])


def test_parquet_lists_of_unequal_length_raise(tmp_path):
    path = write_table(tmp_path / "a.parquet", x=VALUES[:, 0], embedding=[*VALUES[:5], VALUES[5, :2]])
    with pytest.raises(ValueError, match=r"row 6, column 'embedding'.*--ignore"):
        asc.read(path)
    assert list(asc.read(path, ignore="embedding").data.columns) == ["x"]


@pytest.mark.parametrize("container", [pd.DataFrame, np.ma.masked_array, lambda x: pd.Series(x[:, 0])])
def test_complex_values_raise(container):
    with pytest.raises(ValueError, match=r"real numbers.*complex128"):
        host_table(container(VALUES + 1j))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_spreadsheet_error_is_not_an_id(tmp_path, suffix):
    ids = [*IDS[:5], "#REF!"]
    with pytest.raises(ValueError, match="7, column 'id' has no id"):
        asc.read(write_table(tmp_path / f"a.{suffix}", id=ids, x=VALUES[:, 0]))
    with pytest.raises(ValueError, match="7, column 'source' names no node"):
        asc.read(write_table(tmp_path / f"b.{suffix}", source=ids, target=IDS[::-1]))
