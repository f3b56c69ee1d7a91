"""Small problems, and reference values computed directly from the papers' definitions."""

import itertools

import numpy as np

OBJECT_COUNT = 6
CLUSTER_COUNT = 3
# Row c is the hypothesis with index c: object i has its i-th digit, least significant first.
HYPOTHESES = np.array(list(itertools.product(range(CLUSTER_COUNT), repeat=OBJECT_COUNT)))[:, ::-1]


def make_tables(instance_count=2, seed=0):
    rng = np.random.default_rng(seed)
    return [
        2.5 * np.eye(CLUSTER_COUNT)[np.arange(OBJECT_COUNT) % CLUSTER_COUNT]
        + rng.normal(scale=0.8, size=(OBJECT_COUNT, CLUSTER_COUNT))
        for _ in range(instance_count)
    ]


def make_graphs(n=OBJECT_COUNT, k=CLUSTER_COUNT, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    is_same_cluster = np.arange(n)[:, None] % k == np.arange(n) % k
    signs = [
        np.where(rng.random((n, n)) < noise, rng.choice([-1, 1], (n, n)), 2 * is_same_cluster - 1) for _ in range(2)
    ]
    return [(np.triu(matrix, 1) + np.triu(matrix, 1).T).astype(float) for matrix in signs]


def compute_kmeans_costs(x):
    def compute_scatter(points):
        return ((points - points.mean(axis=0)) ** 2).sum()

    return np.array([sum(compute_scatter(x[labels == label]) for label in set(labels)) for labels in HYPOTHESES])


def compute_correlation_costs(x):
    """Negative edges within clusters, plus positive edges between them."""
    is_same_cluster = HYPOTHESES[:, :, None] == HYPOTHESES[:, None]
    return np.where(is_same_cluster, np.abs(x) - x, np.abs(x) + x).sum(axis=(1, 2)) / 4


def compute_exact_nats(costs1, costs2, beta):
    """The overlap over its mean under all n! permutations of the objects, in nats per object."""
    weights1, weights2 = (np.exp(-beta * (costs - costs.min())) for costs in (costs1, costs2))
    permuted_overlaps = [
        weights1 @ weights2[HYPOTHESES[:, order] @ CLUSTER_COUNT ** np.arange(OBJECT_COUNT)]
        for order in itertools.permutations(range(OBJECT_COUNT))
    ]
    return np.log(weights1 @ weights2 / np.mean(permuted_overlaps)) / OBJECT_COUNT
