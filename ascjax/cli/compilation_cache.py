"""The command's persistent compilation cache. JAX executes its entries, so only their owner may write them."""

import os
import re
import shutil
import stat
from pathlib import Path

# JAX scans the whole cache on each write to enforce the limit, so a higher limit slows compilation.
_MAX_SIZE_BYTES = 256 * 2**20
_PRIVATE_MODE = 0o700
_JAX_FILE_NAME = re.compile(r".*-[0-9a-f]{64}-(cache|atime)|\.lockfile|xla_gpu_.*")


def _create_private_directory(directory: Path) -> None:
    """Unlike `Path.mkdir(parents=True)`, this applies the mode to missing parent directories too."""
    for path in reversed([directory, *directory.parents]):
        if not path.is_dir():
            path.mkdir(mode=_PRIVATE_MODE, exist_ok=True)


def _restrict_to_owner(directory: Path) -> None:
    """Make `directory` private. If it was not, delete JAX's files, which other users may have modified."""
    status = directory.stat()
    if status.st_uid != os.geteuid():
        raise PermissionError(f"{directory} belongs to another user")
    if not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        return
    # The group's read bit stays set until the end, so that the next run repeats an interrupted deletion.
    directory.chmod(_PRIVATE_MODE | stat.S_IRGRP)
    for path in directory.iterdir():
        if not _JAX_FILE_NAME.fullmatch(path.name):
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    directory.chmod(_PRIVATE_MODE)


def _get_default_directory() -> Path:
    # The XDG specification requires ignoring a relative path, which would depend on the working directory.
    for base_directory in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):
        if os.path.isabs(base_directory):
            return Path(base_directory, "ascjax")
    raise FileNotFoundError("the home directory is unknown")


def configure_compilation_cache() -> None:
    """Set the environment variables that JAX reads when it is imported. The user's own values take precedence.

    A directory in `JAX_COMPILATION_CACHE_DIR` may be shared on purpose, so an existing one keeps its permissions,
    and gets no size limit that would evict the entries of other programs.

    Raises:
        OSError: the directory cannot be created or belongs to another user. No variable is set.
    """
    user_directory = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if user_directory is None:
        directory = _get_default_directory()
        _create_private_directory(directory)
        if os.name == "posix":
            _restrict_to_owner(directory)
        if not os.access(directory, os.W_OK):
            raise PermissionError(f"{directory} is not writable")
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(directory)
        # JAX enforces the limit only with filelock installed, which is a dependency of ascjax.
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_SIZE_BYTES))
    elif user_directory and "://" not in user_directory:
        _create_private_directory(Path(user_directory))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
