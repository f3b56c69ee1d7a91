"""Graph files: edge lists, GML and GraphML."""

import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ascjax.io.inputs import Input, build_similarity_input
from ascjax.io.reading import cells
from ascjax.io.reading.adjacency import (
    Edges,
    build_adjacency,
    convert_sparse_distances,
    count_node_pairs,
    extract_edges,
)
from ascjax.io.reading.delimited import OPENERS, open_text
from ascjax.io.reading.grid import Grid
from ascjax.io.reading.ids import is_row_sequence
from ascjax.io.reading.names import (
    find_endpoint_columns,
    find_weight_name,
    get_default_endpoint_columns,
    is_id_name,
    suggests_counter,
    suggests_distance,
    suggests_time,
)
from ascjax.io.reading.options import ReadOptions, format_count, format_names, import_optional_dependency

if TYPE_CHECKING:
    from networkx import Graph

_MAX_SUSPECT_FRACTION = 0.1  # of the nodes; more non-integer names than this are taken as intended
_NODE_ID_ATTRIBUTES = ("name", "label")  # igraph writes the first; NetworkX and Gephi write the second


def _check_single_weight(weight_count: int) -> None:
    if weight_count > 1:
        raise ValueError("an edge has one weight: give --use one name.")


def _build_input(
    edges: Edges, ids: pd.Index, weight_name: str | None, weight_source: str, notes: list[str], options: ReadOptions
) -> Input:
    """Convert the edges to similarities. `weight_source` is "column" or "attribute"."""
    pair_count = count_node_pairs(edges)
    summary = f"a graph of {format_count(len(ids), 'node')} and {format_count(pair_count, 'edge')}"
    if options.kind == "distances":
        if weight_name is None:
            raise ValueError(f"its edges have no distances. Name their {weight_source} with --use.")
        matrix, formula = convert_sparse_distances(edges)
        summary += f", with the distances d of {weight_source} {weight_name!r} as similarities: {formula}."
        return build_similarity_input(matrix, ids, [summary, *notes])
    if options.kind is None and weight_name is not None and suggests_distance(weight_name):
        raise ValueError(
            f"{weight_source} {weight_name!r} may hold distances. Pass --kind distances if a larger value means less "
            "similar, or --kind edges if it means more similar (kind=)."
        )
    summary += ", unweighted." if weight_name is None else f", weighted by {weight_source} {weight_name!r}."
    if pair_count < len(edges.weights):
        notes = [*notes, "Repeats of an edge are added up, and an edge listed in both directions has their mean."]
    return build_similarity_input(build_adjacency(edges), ids, [summary, *notes])


def is_edge_list(grid: Grid) -> bool:
    """Whether two columns are named like an edge's endpoints, or the first two are text and share most values."""
    if len(grid.names) < 2:
        return False
    named_endpoints = find_endpoint_columns(grid.names)
    endpoints = named_endpoints or get_default_endpoint_columns(grid.names)
    if named_endpoints is None and not all(map(grid.is_text, endpoints)):
        return False
    sources, targets = (set(cells.normalize_ids(grid.columns[j][:100_000])) for j in endpoints)
    if named_endpoints is not None:
        return bool(sources & targets) or len(grid.names) <= 3
    is_narrow = len(grid.names) - endpoints[0] <= 3
    other_columns = grid.columns[endpoints[1] + 1 :] if is_narrow else []
    # Three columns with the same values are answers on one scale.
    if any(2 * len(sources & set(column[:100_000])) > len(sources) for column in other_columns):
        return False
    has_repeats = min(len(sources), len(targets)) < len(grid.line_numbers)
    return is_narrow and has_repeats and 2 * len(sources & targets) > max(len(sources), len(targets), 8)


def _find_weight_column(grid: Grid, endpoints: list[int], options: ReadOptions) -> int | None:
    """Return the column of `options.use`, else one named like a weight, else the first other numeric column."""
    if options.use:
        used = grid.find_columns(options.use)
        _check_single_weight(len(used))
        return used[0]
    excluded = {*endpoints, *grid.find_columns(options.ignore)}
    candidates = [j for j in range(len(grid.names)) if j not in excluded and grid.sample_cells(j)]
    if any(grid.sample_cells(j)[0].startswith("{'") for j in candidates):
        raise ValueError(
            "its edges have attribute dictionaries, which are not read. Save the graph with NetworkX's "
            "write_weighted_edgelist or write_graphml."
        )
    names = [grid.names[j] for j in candidates]
    if (weight_name := find_weight_name(names, options.kind == "distances")) is not None:
        return candidates[names.index(weight_name)]
    for column, name in zip(candidates, names, strict=True):
        if grid.is_text(column) or is_id_name(name) or suggests_counter(name) or suggests_time(name):
            continue
        if column > 0 or (name and not is_row_sequence(grid.parse_numbers(column))):
            return column
    return None


def _drop_text_header(grid: Grid, endpoints: list[int]) -> None:
    """In a file of text only, remove the first row if its endpoints occur in no other row."""
    names = [cells.format_cell(grid.columns[j][0]) for j in endpoints]
    if len(grid.line_numbers) < 2 or not all(map(grid.is_text, range(len(grid.names)))):
        return
    if not any((grid.columns[j][1:] == name).any() for j in endpoints for name in names):
        grid.notes.append(f"Read {format_names(names)} as a header (--no-header if it is an edge).")
        grid.keep_rows(slice(1, None))


def _extract_nodes(grid: Grid, column: int) -> np.ndarray:
    nodes = cells.normalize_ids(grid.columns[column])
    if (is_empty := pd.Index(nodes, dtype=object).isin(cells.EMPTY_IDS)).any():
        raise ValueError(f"{grid.format_location(int(is_empty.argmax()), column)} names no node.")
    grid.check_id_precision(column)
    return nodes


def build_graph_input(grid: Grid, options: ReadOptions) -> Input:
    """Convert an edge list to a `Similarity`. Raise for an empty endpoint or a weight that is not finite."""
    if len(grid.names) < 2:
        raise ValueError("an edge list needs two columns, for the endpoints of each edge.")
    endpoints = find_endpoint_columns(grid.names) or get_default_endpoint_columns(grid.names)
    if not grid.has_header and options.header is None:
        _drop_text_header(grid, endpoints)
    weight_column = _find_weight_column(grid, endpoints, options)
    weights = np.ones(len(grid.line_numbers)) if weight_column is None else grid.parse_numbers(weight_column)
    if weight_column is not None and not (is_finite := np.isfinite(weights)).all():
        raise ValueError(f"{grid.format_location(int(is_finite.argmin()), weight_column)} has no finite weight.")
    sources, targets = (_extract_nodes(grid, j) for j in endpoints)
    # Sorting makes the result independent of the order of the edges. The length comes first so that 9 precedes 10.
    ids = pd.Index(sorted({*sources, *targets}, key=lambda text: (len(text), text)), dtype=object)
    notes = list(grid.notes)
    if unused := [grid.get_name(j) for j in range(len(grid.names)) if j not in (*endpoints, weight_column)]:
        notes.append(f"Columns left out: {format_names(unused)} (choose the weight with --use).")
    spellings = ids.map(lambda text: unicodedata.normalize("NFKC", text).casefold().rstrip("."))
    if not spellings.is_unique:
        notes.append(f"Nodes with almost equal names are not merged: {format_names(ids[spellings.duplicated(False)])}.")
    non_integers = [text for text in ids if not cells.INTEGER_PATTERN.fullmatch(text)]
    if 0 < len(non_integers) <= _MAX_SUSPECT_FRACTION * len(ids):
        notes.append(f"The nodes are integers except for {format_names(non_integers)}, which may be invalid cells.")
    edges = Edges(ids.get_indexer(sources), ids.get_indexer(targets), weights, len(ids))
    weight_name = None if weight_column is None else grid.get_name(weight_column)
    return _build_input(edges, ids, weight_name, "column", notes, options)


def _extract_node_ids(graph: "Graph", options: ReadOptions) -> tuple[pd.Index, list[str]]:
    """Return the values of the id attribute, or else the file's node keys, and notes."""
    names = _NODE_ID_ATTRIBUTES if options.id_column is None else [options.id_column] if options.id_column else []
    for name in names:
        values = np.fromiter((value for _, value in graph.nodes(data=name)), object, len(graph))
        ids = pd.Index(cells.normalize_ids(values), dtype=object)
        if ids.is_unique and "" not in ids:
            return ids, [f"Ids are from the node attribute {name!r}."]
    if options.id_column:
        raise ValueError(f"the node attribute {options.id_column!r} is missing or repeated, so it cannot be the ids.")
    return pd.Index(list(map(str, graph)), dtype=object), []


def _convert_graph(graph: "Graph", options: ReadOptions) -> Input:
    if options.kind == "table":
        raise ValueError("it is a graph, so --kind table does not apply.")
    if not graph.number_of_edges():
        raise ValueError("the graph has no edges.")
    _check_single_weight(len(options.use))
    for _, _, attributes in graph.edges(data=True):
        for name in options.ignore:
            attributes.pop(name, None)
    for name in options.ignore:
        graph.graph.get("edge_default", {}).pop(name, None)
    edges, weight_name, edge_notes = extract_edges(graph, options.use, options.kind == "distances")
    ids, id_notes = _extract_node_ids(graph, options)
    return _build_input(edges, ids, weight_name, "attribute", id_notes + edge_notes, options)


def read_gml(path: Path, options: ReadOptions) -> Input:
    networkx = import_optional_dependency("networkx", "Reading GML")
    with open_text(path, options) as file:
        # The default, label="label", raises for nodes without distinct labels.
        graph = networkx.parse_gml(file.read(), label="id")
    return _convert_graph(graph, options)


def read_graphml(path: Path, options: ReadOptions) -> Input:
    networkx = import_optional_dependency("networkx", "Reading GraphML")
    with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        graph = networkx.read_graphml(file)
    return _convert_graph(graph, options)
