"""Saved results load unchanged, and a save never damages a previous result or another file."""

import csv
import dataclasses
import errno
import itertools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic_results import create_selection

import ascjax as asc
from ascjax.io import storage
from ascjax.io.output_directory import compute_checksum
from ascjax.io.record import FORMAT_VERSION
from ascjax.reporting.views import get_all_views

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"
FORMAT_2_DIRECTORY = Path(__file__).parent / "format_2"


@pytest.fixture(scope="module")
def selection():
    return create_selection()


@pytest.fixture(scope="module")
def saved_directory(selection, tmp_path_factory):
    return selection.save(tmp_path_factory.mktemp("saved") / "new" / "result")


@pytest.fixture
def directory(saved_directory, tmp_path, monkeypatch):
    """A copy of the saved result. Rendering the figures takes most of the time of a save, so it is stubbed."""
    monkeypatch.setattr("ascjax.reporting.report.render_svg", lambda selection, kind: repr(selection).encode())
    return Path(shutil.copytree(saved_directory, tmp_path / "copy"))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_every_field_except_model_and_instances_is_restored(selection, saved_directory):
    loaded = asc.load(saved_directory)
    assert type(loaded) is asc.Selection
    for field in dataclasses.fields(selection):
        expected = getattr(selection, field.name)
        actual = getattr(loaded, field.name)
        if isinstance(expected, pd.DataFrame):
            pd.testing.assert_frame_equal(actual, expected)
        elif isinstance(expected, pd.Index):
            assert list(actual) == list(expected)
        elif field.name not in ("model", "instances"):
            np.testing.assert_equal(actual, expected)
    np.testing.assert_equal(get_all_views(loaded), get_all_views(selection))
    assert loaded.summary() == selection.summary()


@pytest.mark.parametrize(
    "ids",
    [
        pd.RangeIndex(4),
        pd.Index([7, "7", 2.5, (0, "a")], tupleize_cols=False),
        pd.Index([2**62, 2**62 + 1, -1, 0], name="key"),
        pd.date_range("2020-01-01", periods=4),
        pd.date_range("2020-01-01", periods=4, tz="UTC"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["plate", "well"]),
        pd.CategoricalIndex(["d", "c", "b", "a"]),
    ],
    ids=lambda ids: str(ids.dtype),
)
def test_ids_keep_their_types(directory, ids):
    loaded_ids = asc.load(create_selection(ids).save(directory)).ids
    assert loaded_ids.tolist() == ids.tolist()
    assert loaded_ids.names == ids.names


def test_csv_escapes_formulas(selection, saved_directory):
    with open(saved_directory / "assignments.csv", newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == ["id", "group", "cluster", "confidence", "runner_up", "outlier"]
    expected_ids = [f"'{text}" if text in ("=1+1", "@x", "-2+3") else text for text in selection.ids]
    assert [row[0] for row in rows] == expected_ids
    ranking = np.argsort(-selection.probabilities, axis=1)
    expected = np.column_stack([selection.groups, ranking[:, 0], selection.probabilities.max(axis=1), ranking[:, 1]])
    np.testing.assert_allclose([row[1:5] for row in rows], expected, atol=1e-6)
    assert [row[0] for row in rows if row[5]] == ["<b>x</b>"]


def test_save_replaces_only_the_previous_result(directory):
    (directory / "notes.txt").write_text("user data")
    file_count = len(read_files(directory))
    create_selection(cluster_count=2).save(directory)
    assert asc.load(directory).k == 2
    assert len(read_files(directory)) == file_count
    assert (directory / "notes.txt").read_text() == "user data"


@pytest.mark.parametrize("name", ["assignments.csv", "report.html", "result.json"])
@pytest.mark.parametrize("has_previous_result", [False, True])
def test_foreign_and_modified_files_are_not_overwritten(directory, tmp_path, name, has_previous_result):
    directory = directory if has_previous_result else tmp_path / "other"
    directory.mkdir(exist_ok=True)
    (directory / name).write_text("{}")
    expected = read_files(directory)
    with pytest.raises(FileExistsError, match=name):
        create_selection().save(directory)
    assert read_files(directory) == expected


@pytest.mark.parametrize("move_index", range(10))
def test_interrupted_save_restores_the_previous_result(directory, tmp_path, monkeypatch, move_index):
    expected = read_files(directory)
    move_counter = itertools.count()
    replace = os.replace

    def replace_and_interrupt(source, target):
        replace(source, target)
        if next(move_counter) == move_index:
            # The copy is the state that SIGKILL would leave.
            shutil.copytree(directory, tmp_path / "killed")
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", replace_and_interrupt)
        create_selection(cluster_count=2).save(directory)
    assert read_files(directory) == expected
    loaded = asc.load(tmp_path / "killed")
    assert loaded.k == loaded.probabilities.shape[1] == (2 if move_index else 3)
    assert asc.load(loaded.save(tmp_path / "killed")).k == loaded.k


def test_missing_corrupt_and_newer_results_have_specific_errors(directory, tmp_path):
    with pytest.raises(FileNotFoundError, match="no saved result"):
        asc.load(tmp_path)
    next(directory.glob("*.npz")).write_bytes(b"truncated")
    with pytest.raises(ValueError, match="npz is missing or corrupt"):
        asc.load(directory)
    record = json.loads((directory / "result.json").read_text())
    assert record["settings"]["seed"] == 5
    assert record["versions"]["numpy"] == np.__version__
    (directory / "result.json").write_text(json.dumps(record | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(ValueError, match="newer ascjax"):
        asc.load(directory)


def test_format_1_loads_completely(tmp_path):
    """`format_1` was saved by release 0.1.0, and must never be regenerated."""
    loaded = asc.load(FORMAT_1_DIRECTORY)
    assert (loaded.cost, loaded.k, loaded.n_groups, loaded.n_objects) == ("KMeans", 3, 3, 36)
    assert list(loaded.ids[:5]) == ["007", "NA", "=1+1", "<b>x</b>", "$a_$"]
    exported = pd.read_csv(FORMAT_1_DIRECTORY / "assignments.csv")
    np.testing.assert_array_equal(loaded.groups, exported.group)
    np.testing.assert_allclose(loaded.probabilities.max(axis=1), exported.confidence, atol=1e-6)
    assert loaded.bits == pytest.approx(np.log2(3), abs=0.02)
    assert loaded.bits in loaded.table.bits.tolist()
    np.testing.assert_array_equal(loaded.predict([[0, 0], [9, 0], [0, 9]]), loaded.groups[:3])
    assert loaded.outliers.tolist() == [False] * 36
    assert loaded.levels[["sets", "bits"]].to_numpy().tolist() == [[3, loaded.bits]]
    np.testing.assert_array_equal(loaded.get_labels(0), exported.group)
    assert loaded.features.empty and loaded.category_counts.empty and loaded.categories == {}
    assert len(list(loaded.save(tmp_path).glob("*.svg"))) == 4
    resaved = asc.load(tmp_path)
    assert resaved.summary() == loaded.summary()
    pd.testing.assert_frame_equal(resaved.features, loaded.features)


def test_format_2_loads_completely(tmp_path):
    """`format_2` must never be regenerated. It has two replicates of a line of objects and a distant blob."""
    loaded = asc.load(FORMAT_2_DIRECTORY)
    exported = pd.read_csv(FORMAT_2_DIRECTORY / "assignments.csv")
    np.testing.assert_array_equal(loaded.outliers, exported.outlier)
    np.testing.assert_array_equal(loaded.get_labels(0), exported.group)
    np.testing.assert_array_equal(loaded.get_labels(-1), exported.cluster)
    assert (loaded.n_outliers, loaded.levels.sets.tolist()) == (1, [2, 3])
    assert loaded.levels.bits.tolist() == pytest.approx([np.log2(3) - 2 / 3, loaded.bits], abs=0.01)
    assert loaded.categories == {"side": ["left", "right"]}
    assert loaded.features.feature[0] == "side=right"
    counts = loaded.category_counts.to_numpy().tolist()
    assert counts == [["label", "north", 0, 80], ["label", "south", 1, 40]]
    assert loaded.predict(pd.DataFrame({"side": ["RIGHT", "left", "other"], "x": [5, 30, 30]})).tolist() == [0, 1, 1]
    assert len(list(loaded.save(tmp_path).glob("*.svg"))) == 5


def test_any_keys_of_the_predictor_are_stored(directory):
    predictor = {"weights": np.eye(2), "space.axes": np.arange(3), "kind": np.array("tied")}
    saved = dataclasses.replace(create_selection(), predictor=predictor).save(directory)
    np.testing.assert_equal(asc.load(saved).predictor, predictor)


@pytest.mark.parametrize("move_index", [0, 1, 4])
def test_concurrent_saves_are_serialised(directory, monkeypatch, move_index):
    """A second save starts after the first has moved `move_index` + 1 files."""
    move_counter = itertools.count()
    replace = os.replace
    futures = []
    with ThreadPoolExecutor(1) as executor:

        def replace_and_start_second_save(source, target):
            replace(source, target)
            if next(move_counter) == move_index:
                futures.append(executor.submit(create_selection(cluster_count=4).save, directory))
                # Without a lock, the second save finishes within this timeout.
                wait(futures, timeout=0.5)

        monkeypatch.setattr(os, "replace", replace_and_start_second_save)
        create_selection(cluster_count=2).save(directory)
        futures[0].result()
    assert asc.load(directory).k == 4
    assert len(list(directory.glob("*.npz"))) == 1
    checksums = json.loads((directory / "result.json").read_text())["files"]
    assert {name: compute_checksum(directory / name) for name in checksums} == checksums


@pytest.mark.parametrize("function_name", ["read_record", "compute_checksum"])
def test_load_during_a_save_returns_the_new_result(directory, monkeypatch, function_name):
    """The save completes after `load` has called `function_name`, and deletes the arrays that it was to read."""
    function = getattr(storage, function_name)

    def call_and_save(path):
        result = function(path)
        monkeypatch.setattr(storage, function_name, function)
        create_selection(cluster_count=2).save(directory)
        return result

    monkeypatch.setattr(storage, function_name, call_and_save)
    assert asc.load(directory).k == 2


def test_load_needs_no_write_permission(directory):
    for path in directory.glob(".*"):
        path.unlink()
    expected = read_files(directory)
    directory.chmod(0o555)
    try:
        assert asc.load(directory).k == 3
    finally:
        directory.chmod(0o755)
    # The root user can write despite the permissions, so check that nothing was created.
    assert read_files(directory) == expected


@pytest.mark.parametrize("has_lock_file", [False, True])
def test_save_works_on_a_filesystem_without_flock(directory, monkeypatch, has_lock_file):
    def raise_not_implemented(*args):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for path in directory.glob(".*"):
        path.unlink()
    if has_lock_file:
        (directory / ".ascjax.lock").touch()
    monkeypatch.setattr("ascjax.io.output_directory._LOCK_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_not_implemented)
    for cluster_count in (2, 4):
        assert asc.load(create_selection(cluster_count=cluster_count).save(directory)).k == cluster_count
