"""The `ascjax` command."""

import errno
import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from synthetic_results import IDS, TRUE_LABELS, X1, X2, X3, create_selection

import ascjax as asc
from ascjax.cli.main import main
from ascjax.reporting.views import get_view


@pytest.fixture
def input_paths(tmp_path):
    pd.DataFrame(X1, IDS, ["x", "y"]).to_csv(tmp_path / "a.csv")
    pd.DataFrame(X2, IDS, ["x", "y"]).iloc[::-1, ::-1].to_csv(tmp_path / "b.csv", sep=";", decimal=",")
    return [str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]


def test_select_reads_files_and_saves_the_result(input_paths, tmp_path, capsys):
    assert main(["select", *input_paths, "--k", "1-3", "--json", "--out", str(tmp_path / "out")]) == 0
    captured = capsys.readouterr()
    assert json.loads(captured.out)["n_groups"] == 3
    assert "The files share 120 ids." in captured.err
    loaded = asc.load(tmp_path / "out")
    assert list(loaded.ids) == IDS
    assert adjusted_rand_score(TRUE_LABELS, loaded.groups) == 1
    assert adjusted_rand_score(TRUE_LABELS, loaded.predict(X3)) == 1

    curve = get_view(loaded, "beta")
    assert curve["bits"].max() == pytest.approx(loaded.bits, abs=0.01)
    assert curve["clusters"][[0, -1]].tolist() == [1, 3]
    # k-means first splits at 1 / (2 λ_max). Separated clusters can split at a slightly lower β.
    critical_beta = 1 / (2 * np.linalg.eigvalsh(np.corrcoef(X1.T))[-1] * X1.std(axis=0).prod())
    assert 0.6 < curve["beta"][curve["clusters"] > 1][0] / critical_beta < 1.2


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["missing.csv"], "missing.csv: No such file"),
        (["--ignore", "z"], "no column 'z'"),
        (["--cost", "ward"], "no cost named 'ward'"),
        (["--k", "500"], "number of objects"),
        (["--encoding", "klingon"], "unknown encoding"),
        (["--sheet", "a", "--sheet", "b", "--sheet", "c"], "once for each"),
        (["--noise", "1"], "2 instances were given"),
    ],
)
def test_bad_input_prints_one_line_and_exits_with_2(input_paths, capsys, arguments, expected_message):
    assert main(["select", *input_paths, *arguments]) == 2
    captured = capsys.readouterr()
    assert not captured.out
    assert expected_message in captured.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "content"), [("table.csv", "user data"), ("result.json", '{"format": "ascjax selection", "files": []}')]
)
def test_conflict_in_the_output_directory_is_rejected_before_reading(tmp_path, capsys, name, content):
    (tmp_path / name).write_text(content)
    assert main(["select", "missing.csv", "--out", str(tmp_path)]) == 2
    assert "Nothing is overwritten" in capsys.readouterr().err


def create_wrapped_error(cause):
    error = ValueError("a.csv cannot be read")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "expected_code"),
    [
        (KeyboardInterrupt(), 130),
        (BrokenPipeError(), 141),
        (ImportError(), 4),
        (MemoryError(), 3),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), 3),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 80GiB"), 3),
        (jax.errors.JaxRuntimeError("INTERNAL: Error dispatching computation: Out of memory allocating 8 bytes."), 3),
        (ValueError("RESOURCE_EXHAUSTED: Error allocating device buffer"), 3),
        (create_wrapped_error(MemoryError()), 3),
        (ValueError("line 3 holds 'out of memory', which is not a number"), 2),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, BaseException) else None,
)
def test_exit_codes(input_paths, monkeypatch, error, expected_code):
    def raise_error(*args, **kwargs):
        raise error

    monkeypatch.setattr("ascjax.selector.select", raise_error)
    assert main(["select", *input_paths]) == expected_code


def test_rank_reads_its_files_and_options(input_paths, monkeypatch, capsys):
    def check_arguments(first, second, **keywords):
        np.testing.assert_allclose(second.loc[IDS], X2)
        assert keywords == {"max_rank": 2, "shared_only": False}
        return create_selection()

    monkeypatch.setattr("ascjax.rank.select_rank", check_arguments)
    assert main(["rank", *input_paths, "--max-rank", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["bits"] == 1.5


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["--version"], {"jax", "numpy"}),
        (["select", "--help"], {"jax", "numpy"}),
        (["read", "a.csv"], {"jax", "matplotlib", "sklearn", "scipy", "anndata", "python_calamine"}),
    ],
)
def test_unused_libraries_are_not_imported(input_paths, tmp_path, arguments, forbidden_modules):
    command = [sys.executable, "-X", "importtime", "-m", "ascjax", *arguments]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert process.stdout
    assert not forbidden_modules & {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


@pytest.mark.parametrize(
    ("relative_paths", "expected_names"),
    [
        (["day1/a.csv", "day2/b.csv"], ["a.csv", "b.csv"]),
        (["day1/a.csv", "day2/a.csv"], ["a.csv #1", "a.csv #2"]),
    ],
)
def test_saved_result_identifies_inputs_by_file_name(tmp_path, capsys, relative_paths, expected_names):
    paths = [tmp_path / relative_path for relative_path in relative_paths]
    # An id that only one file has produces a note that names that file.
    for path, values, extra_id in zip(paths, (X1, X2), ("first", "second"), strict=True):
        path.parent.mkdir()
        pd.DataFrame([*values, values[0]], [*IDS, extra_id], ["x", "y"]).to_csv(path)
    output_directory = tmp_path / "out"
    assert main(["select", *map(str, paths), "--k", "1-3", "--shared-only", "--out", str(output_directory)]) == 0
    assert tmp_path.name not in capsys.readouterr().out
    assert [path.name for path in output_directory.iterdir() if tmp_path.name.encode() in path.read_bytes()] == []
    loaded = asc.load(output_directory)
    assert [file["name"] for file in loaded.settings["files"]] == expected_names
    assert [note.partition(": ")[0] for note in loaded.notes if "features" in note] == expected_names


def test_failed_device_allocation_exits_with_3(input_paths, monkeypatch, capsys):
    # 2**50 bytes exceed the address space, so the allocation fails without using any memory.
    monkeypatch.setattr("ascjax.selector.select", lambda *args, **kwargs: jnp.zeros((2**24, 2**24)).block_until_ready())
    assert main(["select", *input_paths]) == 3
    assert "out of memory" in capsys.readouterr().err.splitlines()[-1]


def test_other_jax_errors_are_internal_errors(input_paths, monkeypatch):
    def raise_error(*args, **kwargs):
        raise jax.errors.JaxRuntimeError("INTERNAL: failed to compile")

    monkeypatch.setattr("ascjax.selector.select", raise_error)
    with pytest.raises(jax.errors.JaxRuntimeError):
        main(["select", *input_paths])
