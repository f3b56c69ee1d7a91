import importlib.machinery
import importlib.metadata
import importlib.util
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from sklearn.metrics import adjusted_rand_score

FOLDER = Path(__file__).parents[2] / "notebooks"

# What each notebook's text tells the reader to expect, on the names that its cells leave behind.
CLAIMS = {
    "1-quick-start": lambda n: n.s.bits > 2 and n.control.k == 1 and n.one.n_groups == 2 < n.one.k,
    "2-your-own-cost": lambda n: (n.s.cost, n.s.k) == ("directions", 3) and n.s.bits > n.kmeans.bits + 0.3,
    "3-learning-a-metric": lambda n: adjusted_rand_score(n.truth, n.learned.labels) > 0.9 and n.control.bits < 0.05,
    "4-the-papers": lambda n: n.s.k == 4 and abs(n.s.bits - 1.5) < 0.1 and n.rates.error[0] < 0.1 < n.rates.error[-1],
    "5-classifier-robustness": lambda n: n.table.groupby("model").bits.mean().idxmax() == "logistic",
    "6-a-million-objects": lambda n: n.s.k == 5 and adjusted_rand_score(n.truth, n.s.labels) > 0.99,
}
NAMES = sorted({*CLAIMS, *(path.stem for path in FOLDER.glob("*.ipynb"))})
SLOW_NAMES = {"2-your-own-cost", "4-the-papers", "6-a-million-objects"}


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", nbformat.NO_CONVERT)


def code_cells(name):
    return [cell for cell in read(name).cells if cell.cell_type == "code"]


@pytest.fixture
def commands(monkeypatch):
    """Records what would be started, and starts nothing."""
    started = []

    def record(command, **_):
        started.append(command)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", record)
    return started


def install(run, source):
    code = code_cells(NAMES[0])[0].source
    run([("first cell", code.replace('SOURCE = ""', f"SOURCE = {source!r}"))])


def hide_ascjax(monkeypatch, spec=None):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: spec if name == "ascjax" else find_spec(name))


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_valid_and_holds_no_outputs(name):
    nbformat.validate(read(name))
    cells = code_cells(name)
    assert all(cell.outputs == [] and cell.execution_count is None for cell in cells)
    assert cells[0].source == code_cells(NAMES[0])[0].source


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if name in SLOW_NAMES else ()) for name in NAMES]
)
def test_a_notebook_runs_and_shows_what_it_says(name, run):
    names = run((f"{name}, cell {number}", cell.source) for number, cell in enumerate(code_cells(name), 1))
    assert plt.get_fignums()
    assert CLAIMS[name](names)


def test_the_first_cell_does_nothing_if_ascjax_is_there(run, commands):
    install(run, "git+file:///clone")
    assert commands == []


@pytest.mark.parametrize("spec", [None, importlib.machinery.ModuleSpec("ascjax", None, is_package=True)])
def test_the_first_cell_installs_a_clone_by_its_path_and_keeps_jax(spec, run, commands, monkeypatch, tmp_path):
    (tmp_path / "ascjax").mkdir()
    hide_ascjax(monkeypatch, spec)
    install(run, "ascjax")
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in ("jax", "jaxlib")]
    assert [command[1:] for command in commands] == [["-m", "pip", "install", str(tmp_path / "ascjax"), *pins]]


@pytest.mark.parametrize(("source", "error"), [("", RuntimeError), ("ascjax", FileNotFoundError)])
def test_the_first_cell_never_installs_by_name(source, error, run, commands, monkeypatch):
    hide_ascjax(monkeypatch)
    with pytest.raises(error):
        install(run, source)
    assert commands == []
