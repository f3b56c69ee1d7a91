"""The objects as points, with all instances combined, for the search for gaps."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ascjax.costs import Cost, GaussianMixture, KMeans
from ascjax.data.similarity import Similarity
from ascjax.data.table import standardised_rows
from ascjax.grouping.outliers import fit_clusters
from ascjax.preprocessing.align import Data, Instances
from ascjax.preprocessing.design import Design, on_host
from ascjax.preprocessing.eigenvectors import dominant_eigenvectors
from ascjax.preprocessing.rows import add_dequantization_noise, fill_from_neighbors
from ascjax.preprocessing.transforms import fit_reduction, fit_scaler, project_on_signal, to_dense

# Some objects' coordinates, as the clusters see them.
View = Callable[[np.ndarray, np.random.Generator], np.ndarray]

_EIGENVECTORS, _POWER_STEPS = 32, 4
_SAME_COLUMNS = 0.2  # the mean correlation above which two instances are taken to measure the same features


def _embed_similarity(x: Similarity, rng: np.random.Generator) -> np.ndarray:
    """Points whose inner products are closest to the centred similarities: kernel principal components."""

    def product(vectors: np.ndarray) -> np.ndarray:
        result = np.asarray(x @ (vectors - vectors.mean(axis=0)).astype(np.float32), float)
        return result - result.mean(axis=0)

    start = rng.standard_normal((len(x), min(_EIGENVECTORS, len(x))))
    values, vectors = dominant_eigenvectors(product, start, _POWER_STEPS)
    # Noise has as many negative eigenvalues as positive ones, so the lowest marks its edge.
    kept = values >= min(-1.2 * values[0], values[-1])
    return vectors[:, kept] * np.sqrt(values[kept].clip(0))


def same_features(tables: Sequence[np.ndarray]) -> bool:
    """Whether the tables' columns correspond, so that their mean is a table with less noise."""
    first, *others = (table - table.mean(axis=0) for table in tables)
    return all(
        x.shape == first.shape and np.vdot(x, first) > _SAME_COLUMNS * np.linalg.norm(x) * np.linalg.norm(first)
        for x in others
    )


def create_view(
    cost: Cost, instances: Instances, design: Design, data: Sequence[Data], probabilities: np.ndarray
) -> View:
    """Rows are numbered as in `data`, the instances on which `cost` gave the `probabilities`."""
    is_correlation = cost.degree(data[0]) == 0 and not isinstance(cost, GaussianMixture | KMeans)

    def read_rows(x: Data, rows: np.ndarray) -> Any:
        return on_host(x)[rows if design.rows is None or design.split is None else design.rows[rows]]

    def make_continuous(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return add_dequantization_noise(fill_from_neighbors(np.asarray(table, float), rng), rng)

    def embed_instance(x: Data, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if isinstance(x, Similarity):
            return _embed_similarity(x, np.random.default_rng(0))[rows]
        table = read_rows(x, rows)
        if cost.reads_sparse:
            return fit_reduction(table, rng, counts=True)(table)
        table = make_continuous(to_dense(table), rng)
        if is_correlation:
            return np.asarray(standardised_rows(table), float)
        return fit_scaler(table)(table) if cost.degree(x) == 0 else table

    def view_instances(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        tables = [embed_instance(x, rows, rng) for x in (data if design.split is None else instances.data)]
        return np.mean(tables, axis=0) if same_features(tables) else np.hstack(tables)

    def view_table(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        assert design.space is not None
        table = read_rows(instances.data[0], rows)
        is_measured = isinstance(table, np.ndarray) and not design.space.depth
        return design.space(make_continuous(table, rng) if is_measured else table)

    def view(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        has_one_table = design.split is not None and design.space is not None and not is_correlation
        points = (view_table if has_one_table else view_instances)(rows, rng)
        # A Gaussian mixture measures distance in units of its clusters' covariance.
        if isinstance(cost, GaussianMixture) and (mixture := fit_clusters(points, probabilities[rows])) is not None:
            points = mixture.transform(points)
        return project_on_signal(points)

    return view
