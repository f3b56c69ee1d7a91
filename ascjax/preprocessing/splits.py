"""Two instances from one. Each function returns a pair for `select`, `capacity` or `information`.

A split is only as good as its assumption: whatever the two halves share counts as signal.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ascjax.data.similarity import Similarity
from ascjax.preprocessing.align import as_graph, host_table, stored_values
from ascjax.preprocessing.comparison import estimate_noise
from ascjax.preprocessing.mapping import nearest_neighbour
from ascjax.preprocessing.settings import TUNING

__all__ = ["columns", "counts", "edges", "rows", "thinning"]

Seed = int | np.random.Generator
_MAX_EVENTS = 2**53


def columns(x: Any, *, seed: Seed = 0, ordered: bool = False) -> tuple[Any, Any]:
    """Two halves of the columns: at random, or alternating if they are `ordered`, as in a time series.

    Assumes that the columns' noise is independent. Structure that only one column shows is lost.
    """
    x = host_table(x, missing=True)
    if x.shape[1] < 2:
        raise ValueError("The columns split needs at least 2 columns.")
    order = np.arange(x.shape[1]) if ordered else np.random.default_rng(seed).permutation(x.shape[1])
    return x[:, np.sort(order[::2])], x[:, np.sort(order[1::2])]


def noise_covariance(noise: Any, d: int) -> np.ndarray:
    """A standard deviation, one for each column, or a covariance matrix, as a d × d covariance."""
    try:
        noise = np.asarray(noise, dtype=float)
    except (TypeError, ValueError):
        raise TypeError(f"noise must be a number or an array of numbers; got {noise!r}.") from None
    if noise.shape not in ((), (d,), (d, d)):
        raise ValueError(
            f"noise must be a standard deviation, one for each of the {d} columns, or a {d} × {d} covariance; "
            f"got shape {noise.shape}."
        )
    if not np.isfinite(noise).all() or not (noise.diagonal() if noise.ndim == 2 else noise).min() > 0:
        raise ValueError("noise must be finite and positive.")
    if noise.ndim < 2:
        return np.diag(np.broadcast_to(noise**2, d))
    correlation = noise / np.sqrt(np.outer(noise.diagonal(), noise.diagonal()))
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation).min() <= 0:
        raise ValueError("The noise covariance must be symmetric and positive definite.")
    return noise


def thinning(x: Any, noise: Any = None, *, seed: Seed = 0) -> tuple[np.ndarray, np.ndarray]:
    """X + Z and X - Z, with Z drawn from the noise. If X's noise is that Gaussian, theirs are independent.

    `noise` is a standard deviation, one for each column, or a covariance matrix. By default it is the
    covariance of the best tied mixture. Too small a value passes noise off as signal, and raises k.
    In no direction is it taken to exceed the spread of the table itself.
    """
    x, rng = host_table(x, missing=noise is not None), np.random.default_rng(seed)
    if sparse.issparse(x):
        raise ValueError("Thinning would fill a sparse table. Use the counts or the columns split.")
    covariance = estimate_noise(x, rng)[0] if noise is None else noise_covariance(noise, x.shape[1])
    # Noise beyond the table's own spread would make the halves mirror images, which agree perfectly.
    root = np.linalg.cholesky(covariance)
    sample = np.ma.masked_invalid(np.asarray(x[:: len(x) // TUNING.sample_rows + 1], float))
    whitened = np.linalg.solve(root, (sample - sample.mean(axis=0)).filled(0).T)
    variances, axes = np.linalg.eigh(whitened @ whitened.T * sample.size / (len(sample) * sample.count()))
    z = rng.standard_normal(x.shape) @ (axes * np.sqrt(variances.clip(0, 1)) @ axes.T) @ root.T
    return x + z, x - z


def are_counts(values: np.ndarray) -> bool:
    return bool(np.all((values >= 0) & (values <= _MAX_EVENTS) & (values == np.floor(values))))


def check_counts(values: np.ndarray) -> None:
    if not are_counts(values):
        example = next(value for value in values.ravel() if not are_counts(value))
        raise ValueError(
            f"Count thinning needs raw counts, which are whole and not negative; found {example:g}. "
            "For normalised or scaled data, use the columns split or thinning."
        )


def counts(x: Any, *, seed: Seed = 0) -> tuple[Any, Any]:
    """Each counted event goes to one half by the toss of a coin. A sparse table stays sparse.

    Poisson counts give independent halves. Overdispersion is shared by both, and counts as signal.
    """
    x = host_table(x)
    values = stored_values(x)
    check_counts(values)
    half = np.random.default_rng(seed).binomial(values.astype(np.int64), 0.5).astype(float)
    if not sparse.issparse(x):
        return half, x - half
    return tuple(sparse.csr_array((part, x.indices, x.indptr), x.shape) for part in (half, values - half))


def edges(graph: Any, *, seed: Seed = 0) -> tuple[Similarity, Similarity]:
    """Each edge goes to one half by the toss of a coin, with its weight and sign. Self-loops are dropped.

    Assumes that edges are independent given the groups. Both halves keep the nodes' degrees, so use a
    cost that corrects for them. A sparse graph stays sparse.
    """
    graph = graph if isinstance(graph, Similarity) else Similarity(graph)
    upper, rng = sparse.triu(as_graph(graph), k=1, format="coo"), np.random.default_rng(seed)
    # Halves of equal size have equal shapes, and so share their compiled code.
    order = rng.permutation(upper.nnz)
    halves = []
    for chosen in order[::2], order[1::2]:
        half = sparse.csr_array((upper.data[chosen], (upper.row[chosen], upper.col[chosen])), upper.shape)
        halves.append(Similarity((half + half.T).toarray() if 8 * upper.nnz > len(graph) ** 2 else half + half.T))
    return halves[0], halves[1]


def rows(x: Any, *, seed: Seed = 0) -> tuple[np.ndarray, np.ndarray]:
    """The table, and for each row its nearest neighbour in the other of two random halves of the rows.

    Assumes that rows are independent samples. Neighbours are close whatever the structure, so capacity
    keeps rising with k: compare costs with it, and do not choose k.
    """
    x = host_table(x)
    if sparse.issparse(x) or len(x) < 2:
        raise ValueError("The rows split needs a dense table with at least 2 rows.")
    first, second = np.array_split(np.random.default_rng(seed).permutation(len(x)), 2)
    partners = np.empty(len(x), int)
    partners[first] = second[nearest_neighbour(x[first], x[second])]
    partners[second] = first[nearest_neighbour(x[second], x[first])]
    return x, x[partners]
