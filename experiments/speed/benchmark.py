"""Time ascjax beside its peers: `python -m experiments.speed.benchmark [PART ...]`."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

TABLE_PEERS = {
    "faiss_kmeans": "faiss k-means + Calinski-Harabasz",
    "kmeans": "KMeans(n_init=1) + Calinski-Harabasz",
    "silhouette": "KMeans(n_init=1) + silhouette",
    "bic": "spherical GaussianMixture + BIC",
    "kmeans_10": "KMeans(n_init=10) + Calinski-Harabasz",
}
MIXTURES = "gaussian-mixture-tied", "gaussian-mixture-diagonal", "gaussian-mixture"
# Smaller sizes would flatter the ratio: there the search is more persistent, or on all rows.
SCALED = dict.fromkeys(("kmeans", "pairwise", "correlation", "histogram", *MIXTURES), 20_000)
SCALED |= dict.fromkeys(("modularity", "normalised-cut"), 10_000)
FEATURES = "papers.timing", "learning.timing", "classes.rank_speed", "files.read_speed"


def measure(case, **arguments):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    command = [sys.executable, "-m", "experiments.speed.cases", case, json.dumps(arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        return {"note": f"failed: {done.stderr.strip().rpartition(chr(10))[2]}"}
    return json.loads(done.stdout.splitlines()[-1])


def show(title, rows, compare=True):
    """The first row is ascjax. The ratios are the other rows' times over its times."""
    table = pd.DataFrame(list(rows.values()), list(rows))
    for when in ("cold", "warm") if compare else ():
        if when in table and "warm" in table:
            table[f"over {when}"] = (table.warm / table[when].iloc[0]).iloc[1:]
    table = table.rename(columns={"cold": "cold s", "warm": "warm s", "GB": "peak GB"})
    print(f"\n{title}\n{table.to_string(na_rep='', float_format='{:.3g}'.format)}", flush=True)


def sweep(n=200_000, d=32, k=16, peer=True):
    cases = {"ascjax": "sweep", "roofline": "roofline"} | (
        {"spherical GaussianMixture": "mixture_iteration"} if peer else {}
    )
    show(
        f"One k-means sweep, n={n:,}, d={d}, k={k}",
        {name: measure(case, n=n, d=d, k=k) for name, case in cases.items()},
    )


def tables(n, peers=tuple(TABLE_PEERS)):
    repeats = 7 if n <= 200_000 else 3
    rows = {"select": measure("select", n=n, repeats=repeats)}
    for name in peers:
        quick = n <= 2000 or name == "faiss_kmeans"
        rows[TABLE_PEERS[name]] = measure("peer", name=name, n=n, repeats=repeats if quick else 1)
    show(f"k = 1..16 on 8 Gaussians, n={n:,}, d=32", rows)


def interfaces(data):
    rows = {f"{case}, n={n:,}": measure(case, n=n) for case in ("core", "estimator") for n in (2000, 200_000)}
    rows["command line, n=200,000"] = measure("command_line", n=200_000, d=32)
    show("capacity at k=8; the estimator on one table; the command line on two CSV files", rows, compare=False)
    files = data and [str(data / "replicates" / f"galactose_{name}.csv") for name in "ab"]
    rows = {"ascjax select": measure("command_line", files=files), "import jax, pandas": measure("imports")}
    show(f"The command line on {'galactose' if data else '205 × 20 generated numbers'}", rows)


def graph(n=100_000):
    rows = {
        "select": measure("select", n=n, cost="network", top=16, repeats=1),
        "select with Modularity, k = 1..10": measure("select", n=n, cost="modularity", top=10, repeats=0),
    }
    show(f"A planted graph, {n:,} nodes", rows | {"Leiden, 10 resolutions": measure("peer", name="leiden", n=n)})


def scaling():
    for cost, least in SCALED.items():
        rows = {f"n={n:,}": measure("select", n=n, d=16, cost=cost, top=8, repeats=1) for n in (least, 10 * least)}
        show(f"Ten times the objects: {cost}", rows)


def user_costs(n=2000):
    rows = {"built-in": measure("select", n=n)} | {
        form: measure("user_kmeans", n=n, form=form) for form in ("additive", "plain")
    }
    show(f"k-means as a user's cost, n={n:,}", rows)


def many_problems():
    show("capacity of 64 problems", {form: measure("many_problems", form=form) for form in ("map", "vmap")})


def rare():
    show("200 of 1,000,000 objects in a ninth cluster", {"select": measure("rare", n=1_000_000)}, compare=False)


def huge(d=32, top=16):
    rows = {"select": measure("select", n=10_000_000, d=d, top=top, repeats=1)}
    show(f"k = 1..{top}, n=10,000,000, d={d}: {0.08 * d:.2f} GB of data", rows, compare=False)


def accelerator():
    sweep(10_000_000, 64, 64, peer=False)
    huge(64, 32)
    tables(200_000, ["faiss_kmeans", "kmeans"])


def features():
    for name in FEATURES:
        print(f"\n{name}", flush=True)
        subprocess.run([sys.executable, "-m", f"experiments.{name}"], check=False)


def main():
    parts = {
        "sweep": sweep,
        "small": lambda: [tables(n) for n in (2000, 20_000)],
        "large": lambda: tables(200_000),
        "million": lambda: tables(1_000_000, ["faiss_kmeans", "kmeans"]),
        "interfaces": lambda: interfaces(arguments.data),
        "graph": graph,
        "scaling": scaling,
        "rare": rare,
        "user-costs": user_costs,
        "many-problems": many_problems,
        "huge": huge,
        "features": features,
        "accelerator": accelerator,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--data", type=Path, help="a folder that holds replicates/galactose_a.csv and _b.csv")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    # Asked in another process, so that this one holds none of the accelerator's memory.
    backend = subprocess.check_output(
        [sys.executable, "-c", "import jax; print(jax.default_backend())"], text=True
    ).strip()
    print(f"back end {backend}, {os.cpu_count()} CPU cores")
    for name in arguments.parts or (
        [name for name in parts if name != "accelerator"] if backend == "cpu" else ["accelerator"]
    ):
        parts[name]()


if __name__ == "__main__":
    main()
