"""The options of `read`, and helpers for its messages."""

import dataclasses
import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Literal

type Kind = Literal["table", "edges", "similarity", "distances"]


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `read`, which documents them. None means that the value is inferred from the file."""

    kind: Kind | None = None
    id_column: str | Literal[False] | None = None
    use: Sequence[str] = ()
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    transpose: bool = False
    header: bool | None = None
    skip: int = 0
    delimiter: str | None = None
    quotes: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    layer: str | None = None


def import_optional_dependency(module_name: str, purpose: str) -> ModuleType:
    """Import a module, or raise an ImportError that names `purpose` and the command that installs it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {module_name}: pip install {module_name}") from error


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Sequence[object], limit: int = 8) -> str:
    """Quote the first `limit` names and count the others."""
    suffix = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(str(name)[:60]) for name in names[:limit]) + suffix
