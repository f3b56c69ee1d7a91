"""The labelled public data sets, read from a data directory. The label -1 is not scored."""

from collections.abc import Iterator
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

MAX_CLASSES = 20
type Dataset = tuple[str, pd.DataFrame | np.ndarray | nx.Graph, np.ndarray]


def read_benchmark_sets(data_directory: Path) -> Iterator[Dataset]:
    for path in sorted(data_directory.glob("benchmark/*/*.data.gz")):
        name = path.name.removesuffix(".data.gz")
        labels = np.loadtxt(path.with_name(f"{name}.labels0.gz"), dtype=int) - 1
        if labels.max() < MAX_CLASSES:
            yield f"{path.parent.name}/{name}", np.loadtxt(path), labels


def read_real_tables(data_directory: Path) -> Iterator[Dataset]:
    for path in sorted(data_directory.glob("real_tables/*.labels.csv")):
        name = path.name.removesuffix(".labels.csv")
        yield name, pd.read_csv(path.with_name(f"{name}.csv")), pd.factorize(pd.read_csv(path).iloc[:, -1])[0]


def read_graph(path: Path) -> tuple[nx.Graph, pd.Series]:
    """`path` with the suffixes .edges.csv and .nodes.csv. Returns the graph and its communities, if they are known."""
    edges = pd.read_csv(f"{path}.edges.csv")
    nodes = pd.read_csv(f"{path}.nodes.csv", index_col=0)
    graph = nx.Graph()
    graph.add_nodes_from(nodes.index)
    weights = edges.iloc[:, 2] if edges.shape[1] > 2 else np.ones(len(edges))
    graph.add_weighted_edges_from(zip(edges.iloc[:, 0], edges.iloc[:, 1], weights, strict=True))
    return graph, nodes.get("community", nodes.get("label"))


def read_real_graphs(data_directory: Path) -> Iterator[Dataset]:
    for path in sorted(data_directory.glob("real_graphs/*.edges.csv")):
        name = path.name.removesuffix(".edges.csv")
        graph, communities = read_graph(path.with_name(name))
        yield name, graph, pd.factorize(communities)[0]
