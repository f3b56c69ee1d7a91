"""Default settings on real tables, graphs and counts with known classes.

python -m experiments.quality.real --data FOLDER [tables graphs counts]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from experiments.quality.datasets import read_graph


def show(name: str, selection: asc.Selection, truth: Any = None, known: Any = slice(None)) -> None:
    line = f"{name:28}{selection.cost:24}k={selection.k:<3}groups={selection.n_groups:<3}{selection.bits:5.2f} bits"
    if truth is not None:
        truth = np.asarray(truth)[known]
        line += f"  classes={len(set(truth)):<3}ARI {adjusted_rand_score(truth, selection.groups[known]):.2f}"
    print(line, flush=True)


def tables(data: Path) -> None:
    penguins = pd.read_csv(data / "tables/penguins.csv")
    show("penguins", asc.select(penguins.filter(regex="_mm$|_g$")), penguins["species"])
    show("faithful", asc.select(pd.read_csv(data / "tables/faithful.csv", index_col=0)))
    crabs = pd.read_csv(data / "tables/crabs.csv", index_col=0)
    sizes, kinds = crabs[["FL", "RW", "CL", "CW", "BD"]], crabs["sp"] + crabs["sex"]
    show("crabs", asc.select(sizes), kinds)
    costs = [asc.costs.KMeans(), asc.costs.GaussianMixture("tied"), asc.costs.GaussianMixture("full")]
    ranking = asc.select(sizes, costs=costs, k=range(1, 7))
    show("crabs, three costs", ranking, kinds)
    print(ranking.table.groupby("cost")["bits"].max().round(2).to_string())
    repeats = [pd.read_csv(data / f"replicates/galactose_{part}.csv", index_col=0) for part in "ab"]
    classes = pd.read_csv(data / "replicates/galactose_labels.csv", index_col=0).iloc[:, 0]
    show("galactose, two replicates", asc.select(*repeats), classes)
    show("galactose, k-means", asc.select(*repeats, costs="kmeans"), classes)


def graphs(data: Path) -> None:
    (first, classes), (second, _) = (read_graph(data / f"graphs/school_day{day}") for day in (1, 2))
    school = asc.select(first, second, shared_only=True)
    classes = classes[school.ids]
    show("school, two days", school, classes)
    show("school, pupils only", school, classes, ~classes.astype(str).str.startswith("Teach").to_numpy())
    for name in "school_day1", "football", "karate":
        graph, communities = read_graph(data / "graphs" / name)
        show(name, asc.select(graph), communities)
    show("tribes (signed)", asc.select(read_graph(data / "graphs/tribes")[0]))


def counts(data: Path) -> None:
    cells = pd.read_csv(data / "counts/sc_celseq2_5cl_p1.count.csv.gz", index_col=0).T
    lines = pd.read_csv(data / "counts/sc_celseq2_5cl_p1.metadata.csv.gz", index_col=0)["cell_line_demuxlet"]
    show("cell lines, raw counts", asc.select(cells), lines[cells.index])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, graphs, counts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.data)
