"""Users' costs on planted data with three clusters. Each `make_*` returns the cost, the instances and the labels."""

import jax.numpy as jnp
import numpy as np

import ascjax as asc


def block_model_cost(q, graph):
    edge_counts = q.T @ (graph @ q)
    sizes = q.sum(axis=0)
    pair_counts = jnp.outer(sizes, sizes) - q.T @ q
    p = (edge_counts + 0.5) / (pair_counts + 1)
    return -0.5 * jnp.sum(edge_counts * jnp.log(p) + (pair_counts - edge_counts) * jnp.log1p(-p))


def make_block_model(seed, p_inside=0.25, p_outside=0.05):
    labels = np.arange(300) % 3
    probabilities = np.where(labels[:, None] == labels, p_inside, p_outside)
    upper = np.triu(np.random.default_rng(seed).random((2, 300, 300)) < probabilities, 1)
    return block_model_cost, [asc.Similarity(1.0 * (half | half.T)) for half in upper], labels


def potts_cost(q, x):
    means = q.T @ x / q.sum(axis=0)[:, None]
    grid = q.reshape(24, 24, -1)
    smoothness = jnp.sum(grid[1:] * grid[:-1]) + jnp.sum(grid[:, 1:] * grid[:, :-1])
    return jnp.sum(q * jnp.sum((x[:, None] - means) ** 2, axis=-1)) / 2 - smoothness


def make_potts_image(seed):
    labels = np.tile(np.arange(24) // 8, 24)
    return potts_cost, list(1.5 * labels[:, None] + np.random.default_rng(seed).normal(size=(2, 576, 1))), labels


def regression_cost(q, data):
    x, y = data
    slopes = (q.T @ (x * y)) / (q.T @ x**2)
    return jnp.sum(q * (y[:, None] - x[:, None] * slopes) ** 2)


def make_regression_mixture(seed, n=300):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 3
    instances = [(x, x * (2 * labels - 2) + 0.1 * rng.normal(size=n)) for x in rng.normal(size=(2, n))]
    return regression_cost, instances, labels


ADDITIVE_REGRESSIONS = asc.costs.AdditiveCost(
    lambda row: jnp.stack([row[0] ** 2, row[0] * row[1], row[1] ** 2]), lambda sums: sums[2] - sums[1] ** 2 / sums[0]
)
SPHERICAL_KMEANS = asc.costs.AdditiveCost(lambda row: row / jnp.linalg.norm(row), lambda sums: -jnp.linalg.norm(sums))
