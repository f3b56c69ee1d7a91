"""Generated inputs. Each call with a new seed gives fresh data of the same shape."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

CLUSTERS = 8
BLOCK = 100_000  # rows that one thread draws


def gaussians(n, d=32, seed=0, k=CLUSTERS):
    """Two instances of k overlapping unit Gaussians, whose means lie about 4.8 apart."""
    rng = np.random.default_rng(seed)
    means = (3.4 / d**0.5 * rng.normal(size=(k, d))).astype(np.float32)
    sources, instances = rng.integers(k, size=n, dtype=np.int8), np.empty((2, n, d), np.float32)

    def fill(start, rng):
        for x in instances[:, start : start + BLOCK]:
            rng.standard_normal(out=x, dtype=np.float32)
            x += means[sources[start : start + BLOCK]]

    starts = range(0, n, BLOCK)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, starts, rng.spawn(len(starts))))
    return list(instances)


def with_rare_cluster(n, members, seed=0, d=32):
    """`gaussians`, with the first rows moved to a cluster 8 from the origin."""
    rng, instances = np.random.default_rng([seed, 1]), gaussians(n, d, seed)
    centre = rng.choice([-1, 1], d) * 8 / d**0.5
    for x in instances:
        x[:members] = centre + rng.standard_normal((members, d))
    return instances


def counts(n, d=32, seed=0):
    rng = np.random.default_rng(seed)
    rates = rng.gamma(2.0, size=(CLUSTERS, d))[rng.integers(CLUSTERS, size=n)]
    return [rng.poisson(rates).astype(np.float32) for _ in range(2)]


def graphs(n, seed=0, edges_per_node=10, inside=0.7):
    """Two draws of a planted partition, as sparse adjacency matrices. Node i is in community i mod 8."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(2):
        first, second = rng.integers(n - n % CLUSTERS, size=(2, n * edges_per_node))
        second = np.where(rng.random(len(first)) < inside, second - second % CLUSTERS + first % CLUSTERS, second)
        half = sparse.csr_array((np.float32(first != second), (first, second)), shape=(n, n))
        found.append(half + half.T)
    return found
