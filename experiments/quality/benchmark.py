"""`select` with default settings beside common tools, on labelled tables and graphs.

    python -m experiments.quality.benchmark --data DIRECTORY [--suites real_tables] [--only ascjax silhouette]

The adjusted Rand index (ARI) is taken over the objects that are not labelled as noise.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from experiments.quality import datasets
from experiments.quality.peers import GRAPH_PEERS, TABLE_PEERS, prepare_table

SUITES = {
    "benchmark": (datasets.read_benchmark_sets, TABLE_PEERS),
    "real_tables": (datasets.read_real_tables, TABLE_PEERS),
    "real_graphs": (datasets.read_real_graphs, GRAPH_PEERS),
}


def run_method(method: str, name: str, data) -> np.ndarray:
    if method == "ascjax":
        return asc.select(data, progress=False).groups
    return GRAPH_PEERS[method](data) if method in GRAPH_PEERS else TABLE_PEERS[method](prepare_table(name, data))


def run_suite(suite: str, arguments: argparse.Namespace) -> None:
    read_datasets, peers = SUITES[suite]
    methods = [method for method in ("ascjax", *peers) if method in arguments.only]
    rows = []
    print(f"\n{suite + ': groups, ARI':26}classes" + "".join(f"{method:>12}" for method in methods))
    for name, data, classes in read_datasets(arguments.data):
        if arguments.sets and name not in arguments.sets:
            continue
        class_count = classes.max() + 1
        line = f"{name:26}{class_count:7}"
        for method in methods:
            start = time.perf_counter()
            labels = run_method(method, name, data)
            seconds = time.perf_counter() - start
            group_count = len(set(labels) - {-1})
            score = adjusted_rand_score(classes[classes >= 0], labels[classes >= 0])
            rows.append({"method": method, "right": group_count == class_count, "ari": score, "seconds": seconds})
            line += f"{group_count:6}{score:6.2f}"
        print(line, flush=True)
    if rows:
        totals = pd.DataFrame(rows).groupby("method", sort=False).agg({"right": "sum", "ari": "mean", "seconds": "sum"})
        print(totals.round(3).to_string())


def main() -> None:
    methods = ["ascjax", *TABLE_PEERS, *GRAPH_PEERS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--only", nargs="+", choices=methods, default=methods)
    parser.add_argument("--sets", nargs="+")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        run_suite(suite, arguments)


if __name__ == "__main__":
    main()
