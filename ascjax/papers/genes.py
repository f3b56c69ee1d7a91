"""The second paper's protocol for gene expression time courses."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import PyTree
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.special import logsumexp
from sklearn import cluster

from ascjax.costs import Correlation, Pairwise
from ascjax.costs.validation import check_finite, check_k
from ascjax.data.similarity import Similarity
from ascjax.data.table import standardised_rows
from ascjax.result import Selection
from ascjax.selector import select

# The Pearson correlation of two values is always ±1.
_MIN_TIME_POINTS = 3
_KMEANS_RESTARTS = 10


class GeneComparison(NamedTuple):
    """The result of `gene_protocol`."""

    pairwise: Selection
    correlation: Selection
    bic: pd.Series  # indexed by k; lower is better


def _validate_time_courses(table: PyTree, min_time_points: int) -> pd.DataFrame:
    frame = pd.DataFrame(table)
    if frame.shape[1] < min_time_points or len(frame) < 2:
        raise ValueError(
            f"table must have at least 2 genes in rows and at least {min_time_points} time points in columns; "
            f"got shape {frame.shape}."
        )
    frame = frame.astype(float)
    check_finite(frame.to_numpy(), "The table", list(frame.index), list(frame.columns))
    return frame


def interleaved(table: PyTree) -> tuple[Similarity, Similarity]:
    """Two instances from genes × time points: the genes' Pearson correlations at the odd, and at the even times."""
    frame = _validate_time_courses(table, 2 * _MIN_TIME_POINTS)
    return Similarity.pearson(frame.iloc[:, ::2]), Similarity.pearson(frame.iloc[:, 1::2])


def effective_dimension(similarity: PyTree) -> float:
    """The trace of a similarity matrix over its largest eigenvalue: the second paper's number of parameters."""
    matrix = similarity if isinstance(similarity, Similarity) else Similarity(similarity)
    n = len(matrix)
    trace = float(matrix.diagonal().sum())
    if not trace > 0 or n < 2:
        raise ValueError(f"similarity must have at least 2 objects and a positive trace; got {n} and {trace:g}.")
    operator = LinearOperator((n, n), lambda vector: np.asarray(matrix @ vector.reshape(-1, 1), float), dtype=float)
    initial_vector = np.random.default_rng(0).normal(size=n)
    (largest_eigenvalue,) = eigsh(operator, k=1, which="LA", v0=initial_vector, tol=1e-6, return_eigenvectors=False)
    return trace / float(largest_eigenvalue)


def bic(table: PyTree, k: Iterable[int] = range(1, 11), *, seed: int = 0) -> pd.Series:
    """BIC of pairwise clustering on the rows' Pearson correlations, for each k. Lower is better.

    That clustering is k-means on standardised rows. It is scored as a mixture of spherical Gaussians in
    p = `effective_dimension` dimensions, with one variance: -2 log likelihood + k·p·log n.
    """
    values = _validate_time_courses(table, _MIN_TIME_POINTS).to_numpy()
    n = len(values)
    rows = np.asarray(standardised_rows(values), float)
    dimension = effective_dimension(Similarity.pearson(values))

    def compute_bic(cluster_count: int) -> float:
        model = cluster.KMeans(cluster_count, n_init=_KMEANS_RESTARTS, random_state=seed).fit(rows)
        variance = max(model.inertia_ / (n * dimension), float(np.finfo(np.float32).eps))
        mixture_weights = np.bincount(model.labels_, minlength=cluster_count) / n
        log_likelihood = logsumexp(-(model.transform(rows) ** 2) / (2 * variance), axis=1, b=mixture_weights).sum()
        log_likelihood -= n * dimension / 2 * np.log(2 * np.pi * variance)
        return -2 * log_likelihood + cluster_count * dimension * np.log(n)

    cluster_counts = [check_k(value, n) for value in k]
    return pd.Series(map(compute_bic, cluster_counts), pd.Index(cluster_counts, name="k"), name="bic")


def gene_protocol(table: PyTree, k: Iterable[int] = range(1, 11), *, seed: int = 0, **settings: Any) -> GeneComparison:
    """Compare pairwise and correlation clustering on `interleaved(table)`, and compute `bic(table)`.

    `settings` are passed to `select`. The paper's are `sizes="fixed", counting="type"`, and
    `solver=Sampling()` repeats its check of the mean field.
    """
    instances = interleaved(table)
    cluster_counts = list(k)
    return GeneComparison(
        pairwise=select(*instances, costs=Pairwise(), k=cluster_counts, seed=seed, **settings),
        correlation=select(*instances, costs=Correlation(), k=cluster_counts, seed=seed, **settings),
        bic=bic(table, cluster_counts, seed=seed),
    )
