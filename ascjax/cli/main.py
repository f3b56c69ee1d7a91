"""The command line. Results go to stdout and everything else to stderr. JAX is imported only when it is needed."""

import argparse
import dataclasses
import enum
import json
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import ascjax
from ascjax.cli.arguments import parser, reading_options
from ascjax.cli.compilation_cache import configure_compilation_cache
from ascjax.io.memory import TooLargeError, is_out_of_memory

if TYPE_CHECKING:
    from ascjax.io.inputs import Input
    from ascjax.rank import RankSelection
    from ascjax.result import Selection

_SELECT_OPTIONS = ("k", "split", "noise", "seed", "shared_only", "checkpoint")


class ExitCode(enum.IntEnum):
    """Any other exception is an internal error, for which Python prints a traceback and exits with 1."""

    SUCCESS = 0
    BAD_INPUT = 2
    OUT_OF_MEMORY = 3
    MISSING_LIBRARY = 4
    INTERRUPTED = 130
    BROKEN_PIPE = 141


def _print_to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _enable_compilation_cache() -> None:
    try:
        configure_compilation_cache()
    except OSError as error:
        _print_to_stderr(f"ascjax: the compilation cache is disabled: {error}. Set JAX_COMPILATION_CACHE_DIR.")


def _create_input_names(paths: Sequence[str]) -> list[str]:
    """The file names, numbered if any are equal. Results get shared, so they must not contain directory names."""
    names = [os.path.basename(os.path.abspath(path)) for path in paths]
    if len(set(names)) == len(names):
        return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def _rename_in_notes(file_input: "Input", path: str, name: str) -> "Input":
    """`read` starts each note with the file name of `path`. Replace that with `name`."""
    prefix = f"{Path(path).name}: "
    notes = (f"{name}: {note.removeprefix(prefix)}" if note.startswith(prefix) else note for note in file_input.notes)
    return dataclasses.replace(file_input, notes=tuple(notes))


def _read_inputs(arguments: argparse.Namespace) -> tuple[list["Input"], list[str]]:
    """The inputs, and a distinct name for each."""
    from ascjax.io.files import read_together

    with warnings.catch_warnings():
        # The deprecation warnings of the parsing libraries are not actionable on the command line.
        warnings.simplefilter("ignore", FutureWarning)
        inputs = read_together(arguments.files, reading_options(arguments))
    names = _create_input_names(arguments.files)
    return list(map(_rename_in_notes, inputs, arguments.files, names)), names


def _print_result(result: "Selection | RankSelection", as_json: bool) -> None:
    print(json.dumps(result.to_dict()) if as_json else result.summary(), flush=True)


def _run_demo(arguments: argparse.Namespace) -> None:
    from ascjax.cli.demo import run_demo

    print(run_demo())


def _run_read(arguments: argparse.Namespace) -> None:
    from ascjax.io.files import describe, preview

    inputs, names = _read_inputs(arguments)
    print(describe(inputs, names), *filter(None, map(preview, inputs)), sep="\n\n")


def _run_rank(arguments: argparse.Namespace) -> None:
    from ascjax.io.encoding import encode_inputs
    from ascjax.io.files import describe

    inputs, names = _read_inputs(arguments)
    _print_to_stderr(describe(inputs, names) + "\n")
    tables = [file_input.data for file_input in encode_inputs(inputs)[0]]
    if not all(hasattr(table, "shape") for table in tables):
        raise ValueError("rank takes two tables, not graphs or similarities. For a square table, pass --kind table.")
    result = ascjax.select_rank(*tables, max_rank=arguments.max_rank, shared_only=arguments.shared_only)
    _print_result(result, arguments.json)


def _run_select(arguments: argparse.Namespace) -> None:
    from ascjax.io.files import describe
    from ascjax.io.output_directory import check_output_directory

    if arguments.out is not None:
        check_output_directory(Path(arguments.out))
    inputs, names = _read_inputs(arguments)
    _print_to_stderr(describe(inputs, names) + "\n")
    keywords = {name: getattr(arguments, name) for name in _SELECT_OPTIONS}
    selection = ascjax.select(*inputs, costs=arguments.cost, names=names, **keywords)
    selection.settings["files"] = [
        {"name": name} | options for name, options in zip(names, reading_options(arguments), strict=True)
    ]
    _print_result(selection, arguments.json)
    if arguments.out is not None:
        _print_to_stderr(f"\nSaved. The report is {selection.save(arguments.out) / 'report.html'}")


_COMMANDS = {"demo": _run_demo, "rank": _run_rank, "read": _run_read, "select": _run_select}


def _format_memory_error(error: Exception) -> str:
    if isinstance(error, TooLargeError):
        return str(error)
    # XLA can append a listing of every live buffer to the first line.
    detail = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return f"out of memory ({detail}). Try a smaller --k, fewer columns, or a sample of the objects."


def main(argv: Sequence[str] | None = None) -> ExitCode:
    """Run the command in `argv`, by default `sys.argv[1:]`."""
    arguments = parser().parse_args(argv)
    _enable_compilation_cache()
    try:
        _COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _print_to_stderr("\nascjax: interrupted")
        return ExitCode.INTERRUPTED
    except BrokenPipeError:
        return ExitCode.BROKEN_PIPE
    except ImportError as error:
        _print_to_stderr(f"ascjax: {error}")
        return ExitCode.MISSING_LIBRARY
    except Exception as error:
        if is_out_of_memory(error):
            _print_to_stderr(f"ascjax: {_format_memory_error(error)}")
            return ExitCode.OUT_OF_MEMORY
        if not isinstance(error, OSError | ValueError):
            raise
        path = getattr(error, "filename", None)
        _print_to_stderr(f"ascjax: {path}: {getattr(error, 'strerror', '')}" if path else f"ascjax: {error}")
        return ExitCode.BAD_INPUT
    return ExitCode.SUCCESS


def console() -> NoReturn:
    """The entry point of the `ascjax` script."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exit_code = main()
    if exit_code in (ExitCode.INTERRUPTED, ExitCode.BROKEN_PIPE):
        # `sys.exit` would join the solver's threads, and flush stdout to a closed pipe.
        os._exit(exit_code)
    sys.exit(exit_code)
