"""The amount of memory that this process may use, and the errors for exceeding it."""

import errno
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

_PROCESS_DIRECTORY = Path("/proc/self")
# The formats are described in cgroups(7) and proc_pid_mountinfo(5).
_CGROUP_LINE = re.compile(r"\d+:(?P<controllers>[^:]*):(?P<path>/.*)")
_MOUNT_LINE = re.compile(r"(\S+ ){3}(?P<root>\S+) (?P<mount_point>\S+) .* - (?P<type>cgroup2?) \S* (?P<options>\S+)")
_CGROUP_LIMIT_PATTERNS = {
    "memory.max": re.compile(r"(\d+)"),  # v2
    "memory.limit_in_bytes": re.compile(r"(\d+)"),  # v1
    "memory.stat": re.compile(r"hierarchical_memory_limit (\d+)"),  # v1, including ancestors that are not mounted
}


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than this process may use."""


def _match_lines(pattern: re.Pattern[str], path: Path) -> list[re.Match[str]]:
    """The lines of `path` that match `pattern`. A missing or unreadable file has none."""
    try:
        lines = path.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    return [match for line in lines if (match := pattern.fullmatch(line))]


def _unescape_mount_path(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _find_cgroup_directories() -> Iterator[Path]:
    """The directories of this process's memory cgroup and of its mounted ancestors, for cgroup v1 and v2."""
    cgroup_paths = {
        controller: PurePosixPath(line["path"])
        for line in _match_lines(_CGROUP_LINE, _PROCESS_DIRECTORY / "cgroup")
        for controller in line["controllers"].split(",")
    }
    for mount in _match_lines(_MOUNT_LINE, _PROCESS_DIRECTORY / "mountinfo"):
        if mount["type"] == "cgroup" and "memory" not in mount["options"].split(","):
            continue
        # The v2 hierarchy is listed with an empty controller name.
        cgroup_path = cgroup_paths.get("memory" if mount["type"] == "cgroup" else "")
        # A container mounts only its own subtree of the hierarchy.
        root = _unescape_mount_path(mount["root"])
        if cgroup_path is not None and cgroup_path.is_relative_to(root):
            relative_path = cgroup_path.relative_to(root)
            for ancestor in (relative_path, *relative_path.parents):
                yield Path(_unescape_mount_path(mount["mount_point"]), ancestor)


def _read_limits() -> Iterator[tuple[int, str]]:
    """Each limit in bytes, with the phrase that names it in an error message."""
    yield psutil.virtual_memory().total, "this machine has"
    for directory in _find_cgroup_directories():
        for name, pattern in _CGROUP_LIMIT_PATTERNS.items():
            for line in _match_lines(pattern, directory / name):
                yield int(line[1]), "the container's or batch job's cgroup allows"
    if sys.platform != "win32":
        import resource

        for kind, option in (resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d"):
            soft_limit = resource.getrlimit(kind)[0]
            if soft_limit != resource.RLIM_INFINITY:
                yield soft_limit, f"ulimit {option} allows"


def installed_bytes() -> int:
    """The lowest of the physical memory, the limits of all enclosing cgroups, `ulimit -v` and `ulimit -d`."""
    return min(_read_limits())[0]


def require(required_bytes: float, job: str, remedy: str) -> None:
    """Raise `TooLargeError`, naming `job`, the limit and `remedy`, if `required_bytes` exceeds `installed_bytes()`."""
    limit_bytes = installed_bytes()
    if required_bytes > limit_bytes:
        limit_phrase = dict(_read_limits()).get(limit_bytes, "this machine has")
        raise TooLargeError(
            f"{job} needs at least {required_bytes / 1e9:,.1f} GB of memory, and {limit_phrase} "
            f"{limit_bytes / 1e9:,.1f} GB. {remedy}"
        )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error`, or an error that it was raised from, is a failed allocation on the host or on a device."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    # XLA has no exception class for this. It raises ValueError or JaxRuntimeError, with the status in the message.
    if isinstance(error, ValueError | RuntimeError) and "RESOURCE_EXHAUSTED:" in str(error):
        return True
    if isinstance(error, RuntimeError) and "out of memory" in str(error).lower().replace("_", " "):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)
