"""Replacing a saved result in a directory that may also contain other files.

The record lists a checksum for every file that was saved with it. Only files that still match are replaced.
Saves exclude each other with a file lock. Loads take no lock, and so need no write permission.
"""

import contextlib
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

FORMAT_NAME = "ascjax selection"
RECORD_NAME = "result.json"
EXPORT_NAMES = (
    "assignments.csv",
    "table.csv",
    "report.html",
    "capacity.svg",
    "beta.svg",
    "objects.svg",
    "similarity.svg",
    "levels.svg",
)
_LOCK_NAME = ".ascjax.lock"
_SOFT_LOCK_NAME = ".ascjax.softlock"
# The lock is held only while files are checksummed and moved, not while they are computed.
_LOCK_TIMEOUT_SECONDS = 300


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_record(directory: Path) -> dict[str, Any] | None:
    """The contents of result.json, or None if that file is not an ascjax record."""
    try:
        record = json.loads((directory / RECORD_NAME).read_bytes())
    except ValueError:
        return None
    if not isinstance(record, dict) or record.get("format") != FORMAT_NAME:
        return None
    return record if all(isinstance(record.get(key, {}), dict) for key in ("files", "replaced")) else None


def find_replaceable_files(directory: Path) -> dict[str, str]:
    """The names and checksums of the previous result's unmodified files.

    Raises:
        FileExistsError: a save would overwrite any other file.
    """
    record = read_record(directory) if (directory / RECORD_NAME).is_file() else None
    # After a killed save, some files still have the checksums of the result that it was replacing.
    checksum_tables = [record.get("files", {}), record.get("replaced", {})] if record else []
    existing_paths = {path.name: path for path in directory.iterdir()} if directory.is_dir() else {}
    replaceable_files = {}
    for name, path in existing_paths.items():
        expected = [checksums[name] for checksums in checksum_tables if name in checksums]
        if expected and path.is_file() and (checksum := compute_checksum(path)) in expected:
            replaceable_files[name] = checksum
    protected_names = EXPORT_NAMES if record else (*EXPORT_NAMES, RECORD_NAME)
    conflicts = [name for name in protected_names if name in existing_paths and name not in replaceable_files]
    if conflicts:
        raise FileExistsError(
            f"{directory} contains {', '.join(conflicts)}, which ascjax did not write or which was modified since. "
            "Nothing is overwritten: choose another output directory, or move those files."
        )
    return replaceable_files


def _supports_native_locks(directory: Path) -> bool:
    """False on a network filesystem that is mounted without `flock`."""
    if sys.platform != "win32":
        import fcntl

        with tempfile.TemporaryFile(dir=directory) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                return False
    return True


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Exclude the saves of other threads and processes. Raises `TimeoutError` after `_LOCK_TIMEOUT_SECONDS`."""
    # Every user who may write to the directory must be able to open the lock file, whatever its creator's umask.
    mode = directory.stat().st_mode & 0o666 | 0o600
    lock: filelock.BaseFileLock
    if _supports_native_locks(directory):
        lock = filelock.FileLock(directory / _LOCK_NAME, timeout=_LOCK_TIMEOUT_SECONDS, mode=mode)
    else:
        # A soft lock is held while its file exists. A native lock's file persists, and is copied with a result.
        lock = filelock.SoftFileLock(directory / _SOFT_LOCK_NAME, timeout=_LOCK_TIMEOUT_SECONDS, mode=mode)
    with lock:
        yield


def check_output_directory(directory: Path) -> None:
    """Raise `OSError` if a result cannot be saved in `directory`, which need not exist and is not created."""
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir():
        raise NotADirectoryError(f"{ancestor} is a file, so {directory} cannot be the output directory.")
    if not os.access(ancestor, os.W_OK):
        raise PermissionError(f"{ancestor} is not writable.")
    try:
        find_replaceable_files(directory)
    except (FileExistsError, FileNotFoundError):
        # A concurrent save may have replaced files between the reads of the record and of the files.
        has_lock_file = (directory / _LOCK_NAME).exists() or (directory / _SOFT_LOCK_NAME).exists()
        with lock_directory(directory) if has_lock_file else contextlib.nullcontext():
            find_replaceable_files(directory)


@contextlib.contextmanager
def create_staging_directory(directory: Path) -> Iterator[Path]:
    """A temporary directory inside `directory`, so that moving a file out of it is atomic."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".ascjax-", dir=directory) as name:
        yield Path(name)


def publish_files(staging_directory: Path, directory: Path, previous_files: dict[str, str]) -> None:
    """Move the staged files into `directory`. Any exception, including Ctrl-C, restores the previous files.

    The arrays are moved first, under a name that contains their checksum, and then the record. So the directory
    loads as one consistent result even if the process is killed, and the next save repairs the exports.
    The caller holds `lock_directory`.
    """
    names = [path.name for path in staging_directory.iterdir()]
    names.sort(key=lambda name: (name in EXPORT_NAMES, name == RECORD_NAME))
    backup_directory = Path(tempfile.mkdtemp(dir=staging_directory))
    for name in names:
        with (staging_directory / name).open("r+b") as file:
            os.fsync(file.fileno())
        if (directory / name).exists():
            shutil.copy2(directory / name, backup_directory / name)
    try:
        for name in names:
            os.replace(staging_directory / name, directory / name)
    except BaseException:
        moved_names = [name for name in names if not (staging_directory / name).exists()]
        for name in reversed(moved_names):
            if (backup_directory / name).exists():
                shutil.move(backup_directory / name, directory / name)
            else:
                (directory / name).unlink()
        raise
    for name in previous_files.keys() - set(names):
        (directory / name).unlink()
