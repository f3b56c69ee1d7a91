"""The argument parser. It imports neither JAX nor pandas, which keeps `--help` fast."""

import argparse
from typing import Any

import ascjax

_MAX_K = 100_000
_PER_FILE_OPTIONS = ("id_column", "encoding", "sheet", "layer")
_SHARED_OPTIONS = ("kind", "use", "ignore", "keep", "transpose", "header", "skip", "delimiter", "quotes", "decimal")
_EXIT_CODES = "exit codes: 0 done, 1 internal error, 2 bad input, 3 too large, 4 missing library, 130 interrupted"


def _parse_k_values(text: str) -> list[int]:
    try:
        intervals = [[int(bound) for bound in part.split("-", 1)] for part in text.split(",")]
    except ValueError:
        intervals = []
    if not intervals or not all(1 <= interval[0] <= interval[-1] <= _MAX_K for interval in intervals):
        raise argparse.ArgumentTypeError(f"expected positive numbers such as 4, 1-10 or 2,4,8; got {text!r}")
    return [k for interval in intervals for k in range(interval[0], interval[-1] + 1)]


def _parse_noise(text: str) -> float | list[float]:
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number such as 0.5, or 0.5,2,1; got {text!r}") from None
    return values if len(values) > 1 else values[0]


def _parse_delimiter(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _add_reading_arguments(command: argparse.ArgumentParser, file_count: int | str) -> None:
    formats = "CSV, TSV (also .gz), Excel, Parquet, .npy, .mtx, .h5ad, GML, GraphML or a 10x Genomics directory"
    command.add_argument("files", nargs=file_count, metavar="FILE", help=formats)
    description = (
        "Columns go by name, or by number from 1. Give --id, --encoding, --sheet and --layer once, or once per file."
    )
    add = command.add_argument_group("reading", description).add_argument
    add("--id", dest="id_column", action="append", metavar="COLUMN", help="the column of ids (default: detected)")
    add("--no-id", dest="id_column", action="append_const", const=False, help="number the rows instead")
    add("--use", nargs="+", action="extend", default=[], metavar="COLUMN", help="the only columns; an edge's weight")
    add("--ignore", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns to leave out")
    add("--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="features that are text or like ids")
    add("--transpose", action="store_true", help="the objects are the file's columns")
    add("--kind", choices=("table", "edges", "similarity", "distances"), help="(default: detected)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--skip", type=int, default=0, metavar="N", help="lines to skip at the top")
    add("--delimiter", type=_parse_delimiter, metavar="CHAR", help="a character, tab or space (default: detected)")
    add("--quotes", action=argparse.BooleanOptionalAction, help="whether double quotes enclose cells")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , (default: detected)")
    add("--encoding", action="append", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--sheet", action="append", metavar="NAME", help="of a workbook (default: the first visible with numbers)")
    add("--layer", action="append", metavar="NAME", help="of .h5ad: a layer, obsm key or raw; of 10x: a feature type")


def _add_common_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("--shared-only", action="store_true", help="leave out ids that some file lacks")
    command.add_argument("--json", action="store_true", help="print one JSON object")


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="ascjax", description=ascjax.__doc__, epilog=_EXIT_CODES)
    root.add_argument("--version", action="version", version=f"ascjax {ascjax.__version__}")
    commands = root.add_subparsers(dest="command", required=True)

    def add_command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, epilog=_EXIT_CODES)

    select = add_command("select", "choose the cost and the number of clusters, from one file or from replicates")
    costs = "kmeans, gaussian-mixture, latent-class, histogram, pairwise, modularity, ... (default: suits the data)"
    splits = ("auto", "columns", "thinning", "counts", "edges", "rows")
    add = select.add_argument
    add("--cost", nargs="+", action="extend", metavar="NAME", help=costs)
    add("--k", type=_parse_k_values, help="such as 1-10 or 2,4,8 (default: a short range, widened as needed)")
    add("--split", choices=splits, default="auto", help="how one file becomes two instances")
    add("--noise", type=_parse_noise, metavar="SD", help="for thinning: one standard deviation, or one per column")
    add("--seed", type=int, default=0)
    add("--out", metavar="DIR", help="save the assignments, the figures and a report there")
    add("--checkpoint", metavar="DIR", help="keep finished candidates there, and resume from them")
    _add_common_arguments(select)
    _add_reading_arguments(select, "+")

    rank = add_command("rank", "choose the number of principal components, from two replicates")
    rank.add_argument("--max-rank", type=int, metavar="N", help="the largest rank to try")
    _add_common_arguments(rank)
    _add_reading_arguments(rank, 2)

    _add_reading_arguments(add_command("read", "show how files are read, without clustering"), "+")
    add_command("demo", "rank clustering models on handwritten digits")
    return root


def reading_options(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """Return the keyword arguments of `read` for each file."""
    file_count = len(arguments.files)
    options = [{name: getattr(arguments, name) for name in _SHARED_OPTIONS} for _ in range(file_count)]
    for name in _PER_FILE_OPTIONS:
        values = getattr(arguments, name) or [None]
        if len(values) not in (1, file_count):
            raise ValueError(f"Give --{name.removesuffix('_column')} once, or once for each of the {file_count} files.")
        for file_options, value in zip(options, values * (file_count // len(values)), strict=True):
            file_options[name] = value
    return options
