"""Saving a selection in a directory, and loading it."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ascjax import __version__
from ascjax.io.csv_export import write_csv
from ascjax.io.output_directory import (
    RECORD_NAME,
    check_output_directory,
    compute_checksum,
    create_staging_directory,
    find_replaceable_files,
    lock_directory,
    publish_files,
    read_record,
)
from ascjax.io.record import FORMAT_VERSION, Arrays, decode_selection, encode_selection
from ascjax.reporting.selection_data import SelectionData
from ascjax.reporting.summary import build_assignment_table
from ascjax.reporting.views import get_all_views

_RECORDED_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "numpy", "scipy", "pandas", "scikit-learn")


def _get_versions() -> dict[str, str]:
    versions = {"ascjax": __version__, "python": platform.python_version()}
    return versions | {library: version(library) for library in _RECORDED_LIBRARIES}


def _write_arrays(arrays: Arrays, directory: Path) -> str:
    """Write `arrays` to a file that is named after its checksum, and return that name."""
    path = directory / "arrays.npz"
    np.savez(path, **arrays)  # type: ignore[arg-type]
    return path.rename(directory / f"arrays-{compute_checksum(path)[:12]}.npz").name


def _write_exports(selection: SelectionData, versions: Mapping[str, str], directory: Path) -> None:
    # Imported here, so that loading a result does not import Matplotlib.
    from ascjax.reporting.report import render_report_html, render_svg

    write_csv(build_assignment_table(selection).round({"confidence": 6}), directory / "assignments.csv")
    write_csv(selection.table, directory / "table.csv")
    kinds = ["capacity", *get_all_views(selection)]
    if len(selection.levels) > 1:
        kinds.append("levels")
    figures = {kind: render_svg(selection, kind) for kind in kinds}
    for kind, svg in figures.items():
        (directory / f"{kind}.svg").write_bytes(svg)
    (directory / "report.html").write_text(render_report_html(selection, figures, versions), "utf-8", "replace")


def save_selection(selection: SelectionData, directory: Path) -> Path:
    """Write the record, the arrays, the CSV files, the figures and the report. See `Selection.save`."""
    check_output_directory(directory)
    record, arrays = encode_selection(selection)
    record["versions"] = _get_versions()
    with create_staging_directory(directory) as staging_directory:
        record["arrays"] = _write_arrays(arrays, staging_directory)
        _write_exports(selection, record["versions"], staging_directory)
        record["files"] = {path.name: compute_checksum(path) for path in sorted(staging_directory.iterdir())}
        with lock_directory(directory):
            record["replaced"] = find_replaceable_files(directory)
            (staging_directory / RECORD_NAME).write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", "utf-8")
            publish_files(staging_directory, directory, record["replaced"])
    return directory


def _read_selection[T: SelectionData](directory: Path, selection_type: type[T]) -> T:
    record = read_record(directory)
    if record is None:
        raise ValueError(f"{directory / RECORD_NAME} is corrupt, or was not written by ascjax.")
    try:
        if record["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"{directory} was saved in format {record['format_version']}, and this release reads formats up to "
                f"{FORMAT_VERSION}. Open it with a newer ascjax."
            )
        arrays_path = directory / Path(record["arrays"]).name
        if not arrays_path.is_file() or compute_checksum(arrays_path) != record["files"][arrays_path.name]:
            raise ValueError(f"{arrays_path} is missing or corrupt.")
        with np.load(arrays_path, allow_pickle=False) as arrays:
            return decode_selection(record, dict(arrays), selection_type)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{directory / RECORD_NAME} is corrupt ({type(error).__name__}: {error}).") from error


def _get_file_version(path: Path) -> tuple[int, int]:
    """A value that changes whenever `path` is replaced."""
    status = path.stat()
    return status.st_ino, status.st_ctime_ns


def load_selection[T: SelectionData](path: Path, selection_type: type[T]) -> T:
    """Load the result in the directory `path`, or whose record is the file `path`. See `ascjax.load`."""
    directory = path.parent if path.name == RECORD_NAME and path.is_file() else path
    record_path = directory / RECORD_NAME
    if not record_path.is_file():
        raise FileNotFoundError(f"{directory} contains no saved result: it has no {RECORD_NAME}.")
    while True:
        record_version = _get_file_version(record_path)
        try:
            return _read_selection(directory, selection_type)
        except (OSError, ValueError):
            # A concurrent save replaces the record before it deletes the arrays that the old record names.
            if _get_file_version(record_path) == record_version:
                raise
