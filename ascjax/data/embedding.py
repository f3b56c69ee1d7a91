"""Coordinates for objects that are given only by their similarities."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.data.similarity import Similarity, couplings
from ascjax.data.sparse_table import SparseTable

type Product = Callable[[Float[Array, "n p"]], Float[Array, "n p"]]


def compute_spectral_coordinates(
    product: Product,
    object_count: int,
    dimension: int,
    key: PRNGKeyArray,
    *,
    include_negative: bool = False,
    filter_count: int = 6,
    filter_degree: int = 6,
) -> Float[Array, "n p"]:
    """The eigenvectors of a symmetric operator whose eigenvalues are largest in magnitude, as columns.

    Subspace iteration with Chebyshev filters; the default 36 products separate an eigenvalue 5% beyond the
    bulk from it. Each column is scaled by the root of its eigenvalue's lead over the smallest one found,
    so that noise has little weight. Columns with negative eigenvalues are 0 unless `include_negative`.
    """

    def compute_ritz_pairs(basis: Array) -> tuple[Array, Array]:
        basis = jnp.linalg.qr(basis)[0]
        values, rotation = jnp.linalg.eigh(basis.T @ product(basis))
        order = jnp.argsort(-jnp.abs(values))
        return values[order], basis @ rotation[:, order]

    def apply_filter(index: Array, pairs: tuple[Array, Array]) -> tuple[Array, Array]:
        values, vectors = pairs
        # The lower bound limits the filter's gain to what float32 can orthogonalise.
        radius = jnp.maximum(jnp.abs(values[-1]), jnp.abs(values[0]) / 4) + jnp.finfo(values.dtype).tiny ** 0.5

        def raise_degree(degree: Array, terms: tuple[Array, Array]) -> tuple[Array, Array]:
            previous, current = terms
            return current, jnp.minimum(degree + 1, 2) / radius * product(current) - previous

        # The first two rounds only estimate the spectrum: an underestimated radius would overflow.
        degree = jnp.minimum(index, 1) + (index > 1) * (filter_degree - 1)
        return compute_ritz_pairs(jax.lax.fori_loop(0, degree, raise_degree, (jnp.zeros_like(vectors), vectors))[1])

    start = jax.random.normal(key, (object_count, min(dimension, object_count)))
    values, vectors = jax.lax.fori_loop(0, filter_count + 2, apply_filter, (jnp.ones_like(start[0]), start))
    magnitudes = jnp.abs(values) if include_negative else values
    return vectors * jnp.sqrt((magnitudes - jnp.abs(values[-1])).clip(0))


def normalize_rows(points: Float[Array, "n p"]) -> Float[Array, "n p"]:
    return points / jnp.linalg.norm(points, axis=1, keepdims=True).clip(jnp.finfo(points.dtype).tiny)


def embed_kernel(kernel: Similarity, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
    """Kernel principal components: points whose inner products approximate the centred similarities."""
    if hasattr(kernel.storage, "factor"):
        return kernel.storage.factor
    centred = couplings(kernel, centred=True)

    def multiply(vectors: Array) -> Array:
        image = centred @ (vectors - vectors.mean(axis=0))
        return image - image.mean(axis=0)

    return compute_spectral_coordinates(multiply, len(kernel), dimension, key)


def embed_sparse_table(table: SparseTable, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
    """The principal components of the rows."""

    def multiply(vectors: Array) -> Array:
        image = table @ (table.T @ (vectors - vectors.mean(axis=0)))
        return image - image.mean(axis=0)

    return compute_spectral_coordinates(multiply, len(table), dimension, key)


def embed_graph(
    graph: Similarity, dimension: int, key: PRNGKeyArray, *, include_negative: bool = False
) -> Float[Array, "n p"]:
    """Each node's direction among the eigenvectors of the degree-normalised modularity matrix.

    Negative eigenvalues carry disassortative structure.
    """
    if hasattr(graph.storage, "factor"):
        return graph.storage.factor
    edges = couplings(graph, centred=False)
    ones = jnp.ones((len(graph), 1))
    degrees = edges @ ones
    absolute_degrees = couplings(jax.tree.map(jnp.abs, graph), centred=False) @ ones
    total = absolute_degrees.sum() + jnp.finfo(ones.dtype).tiny
    # Adding the mean degree keeps eigenvectors off dangling chains and small components.
    scale = jax.lax.rsqrt(absolute_degrees + total / len(graph) + jnp.finfo(ones.dtype).tiny)

    def multiply(vectors: Array) -> Array:
        vectors = scale * vectors
        return scale * (edges @ vectors - degrees @ (degrees.T @ vectors / total))

    points = compute_spectral_coordinates(multiply, len(graph), dimension, key, include_negative=include_negative)
    return normalize_rows(points * (absolute_degrees > 0))
