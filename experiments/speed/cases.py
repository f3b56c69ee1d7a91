"""One measurement each. `benchmark` runs every one in a new process, so that cold times and memory are real."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from experiments.speed import problems


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def cold_and_warm(run, make, repeats):
    """The first call compiles. The others get fresh data of the same shape."""
    runs = [timed(run, *make(seed)) for seed in range(1 + repeats)]
    warm = [seconds for seconds, _ in runs[1:]]
    return {"cold": runs[0][0], "warm": np.median(warm) if warm else None, "k": [k for _, k in runs]}


def select(n, d=32, top=16, cost="kmeans", repeats=3):
    import ascjax as asc

    graph = cost in ("modularity", "normalised-cut", "network")

    def make(seed):
        if graph:
            return problems.graphs(n, seed)
        return (problems.counts if cost == "histogram" else problems.gaussians)(n, d, seed)

    def run(*xs):
        return select(*map(wrap, xs), costs=None if cost == "network" else cost, k=range(1, top + 1), progress=False).k

    select, wrap = asc.select, asc.Similarity if graph else lambda x: x
    return cold_and_warm(run, make, repeats)


def user_kmeans(n, form, repeats=3):
    """`select` with k-means written by a user, as an "additive" cost or as a "plain" function."""
    import jax.numpy as jnp

    import ascjax as asc

    def compute_plain_cost(q, x):
        return -jnp.sum(jnp.sum((q.T @ x) ** 2, axis=1) / q.sum(axis=0))

    additive = asc.costs.AdditiveCost(lambda row: jnp.append(row, 1), lambda sums: -(sums[:-1] @ sums[:-1]) / sums[-1])
    cost = additive if form == "additive" else compute_plain_cost

    def run(*xs):
        return asc.select(*xs, costs=cost, k=range(1, 17), progress=False).k

    return cold_and_warm(run, lambda seed: problems.gaussians(n, seed=seed), repeats)


def many_problems(form, count=64, n=500, d=8, k=4):
    """`capacity` of `count` problems, through "vmap" or "map"."""
    import jax

    import ascjax as asc

    def compute_bits(xs):
        return asc.capacity(asc.costs.KMeans(), *xs, k=k).bits

    program = jax.jit(jax.vmap(compute_bits) if form == "vmap" else lambda xs: jax.lax.map(compute_bits, xs))
    instances = np.array([problems.gaussians(n, d, seed, k) for seed in range(count)])
    return cold_and_warm(lambda: program(instances).block_until_ready().size and k, lambda seed: (), 2)


def rare(n, members=200):
    import ascjax as asc

    def run(*xs):
        labels = asc.select(*xs, costs="kmeans", k=range(1, 17), progress=False).labels
        smallest = np.flatnonzero(labels == labels.max())
        return f"{labels.max() + 1} (the smallest: {len(smallest)} objects, {np.sum(smallest < members)} right)"

    return cold_and_warm(run, lambda seed: problems.with_rare_cluster(n, members, seed), 2)


def core(n):
    import ascjax as asc

    def run(*xs):
        return asc.capacity(asc.costs.KMeans(), *xs, k=problems.CLUSTERS).q.block_until_ready().shape[-1]

    return cold_and_warm(run, lambda seed: problems.gaussians(n, seed=seed), 2)


def estimator(n):
    from ascjax import ASCClustering

    def run(x, _):
        return len(set(ASCClustering().fit(x).labels_))

    return cold_and_warm(run, lambda seed: problems.gaussians(n, seed=seed), 2)


def command_line(files=None, n=205, d=20):
    """Cold is an empty compilation cache, and warm a filled one."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        if not files:
            files = [str(Path(folder) / name) for name in ("a.csv", "b.csv")]
            for path, x in zip(files, problems.gaussians(n, d, k=4), strict=True):
                pd.DataFrame(x, [f"id{row}" for row in range(n)]).add_prefix("x").to_csv(path, index_label="id")

        def run():
            command = [sys.executable, "-m", "ascjax", "select", *files, "--json"]
            done = subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": folder}, capture_output=True, check=True)
            return json.loads(done.stdout)["k"]

        return cold_and_warm(run, lambda seed: (), 3)


def imports():
    command = [sys.executable, "-c", "import jax, pandas"]
    return {"warm": np.median([timed(subprocess.check_call, command)[0] for _ in range(5)])}


def peer(name, n, d=32, top=16, repeats=1):
    """On the data of `select`'s warm runs."""
    from experiments.speed import peers

    def run(seed):
        if name == "leiden":
            return timed(peers.leiden, problems.graphs(n, seed))
        return timed(getattr(peers, name), sum(problems.gaussians(n, d, seed)) / 2, range(1, top + 1))

    seconds, ks = zip(*map(run, range(1, repeats + 1)), strict=True)
    return {"warm": np.median(seconds), "k": ks}


def best_of(function, repeats=7):
    import jax

    return min(timed(lambda: jax.block_until_ready(function()))[0] for _ in range(repeats + 1))


def sweep(n, d=32, k=16):
    import jax

    from ascjax.costs import KMeans
    from ascjax.data.precision import jit_with_precision
    from ascjax.meanfield.binding import bind_cost
    from ascjax.meanfield.state import compute_update, fit_statistics

    x = jax.random.normal(jax.random.key(0), (n, d))
    model = bind_cost(KMeans(), [x], [k], "learned").model
    seeds = model.gather_rows(np.arange(k), jax.numpy.ones(k)).features[0]
    state = fit_statistics(model.select_instance(0), seeds * (n / k), jax.numpy.full(k, n / k), k)
    state = state._replace(beta=state.beta + 0.5)
    run = jit_with_precision(lambda model, state: compute_update(model.select_instance(0), state))
    return {"warm": best_of(lambda: run(model, state))}


def roofline(n, d=32, k=16):
    """The time to read the data once, or to do a sweep's 4ndk operations at the rate of a large product."""
    import jax
    import jax.numpy as jnp

    side = 2048 if jax.default_backend() == "cpu" else 8192
    x, square = (jax.random.normal(jax.random.key(0), shape) for shape in [(side * 32, side // 2), (side, side)])
    add, multiply = jax.jit(lambda x: x @ x[0]), jax.jit(lambda a: jnp.dot(a, a, precision="highest"))
    bandwidth, arithmetic = x.nbytes / best_of(lambda: add(x)), 2 * side**3 / best_of(lambda: multiply(square))
    note = f"{bandwidth / 1e9:.0f} GB/s, {arithmetic / 1e9:.0f} GFLOP/s on {jax.devices()[0].device_kind}"
    return {"warm": max(4 * n * d / bandwidth, 4 * n * d * k / arithmetic), "note": note}


def mixture_iteration(n, d=32, k=16):
    """The difference between 21 iterations and 1, which leaves out the start."""
    from sklearn.mixture import GaussianMixture

    def fit(iterations):
        model = GaussianMixture(
            k, covariance_type="spherical", tol=0, max_iter=iterations, init_params="random_from_data"
        )
        return min(timed(model.fit, x)[0] for _ in range(2))

    x = problems.gaussians(n, d)[0]
    warnings.simplefilter("ignore")  # it is stopped before it converges, on purpose
    return {"warm": (fit(21) - fit(1)) / 20}


if __name__ == "__main__":
    figures = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps(figures | {"GB": peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)}))
