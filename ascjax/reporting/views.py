"""Views: the arrays that the plots draw. Each is computed once per selection, and saved with it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ascjax.preprocessing.eigenvectors import dominant_eigenvectors
from ascjax.reporting.selection_data import SelectionData, View, get_view_cache
from ascjax.reporting.summary import compute_confidence, get_candidate_k

_MAX_POINTS = 10_000
_MAX_MATRIX_SIZE = 240
_MAX_FEATURE_ENTRIES = 1 << 23
# Every product with a similarity matrix has this many columns, so that it compiles once.
_BLOCK_WIDTH = 16
_SUBSPACE_ITERATIONS = 12


def _get_object_indices(selection: SelectionData) -> np.ndarray:
    """For each row of the instances, the index of its object."""
    return np.arange(selection.n_objects) if selection.rows is None else selection.rows


def _subsample_evenly(values: np.ndarray, count: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(count, len(values))).round().astype(int)]


def _sort_rows_by_cluster(selection: SelectionData) -> np.ndarray:
    """The row indices of the instances, sorted by group, then cluster, then decreasing confidence."""
    objects = _get_object_indices(selection)
    return np.lexsort([-compute_confidence(selection)[objects], selection.labels[objects], selection.groups[objects]])


def _choose_plotted_rows(selection: SelectionData, order: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows. Outliers, which an even sample would miss, take up to a tenth of a sample."""
    is_outlier = selection.outliers[_get_object_indices(selection)[order]]
    outlier_rows = _subsample_evenly(order[is_outlier], max(count // 10, count - (~is_outlier).sum()))
    return np.sort(np.r_[outlier_rows, _subsample_evenly(order[~is_outlier], count - len(outlier_rows))])


def _list_leaves(instance: object) -> list[Any]:
    """The arrays, sparse tables and similarities in `instance`, which may be any pytree."""
    import jax

    from ascjax.data.similarity import Similarity
    from ascjax.data.sparse_table import SparseTable

    return jax.tree.leaves(instance, is_leaf=lambda node: isinstance(node, Similarity | SparseTable))


def _list_feature_arrays(selection: SelectionData, instance: object) -> list[Any]:
    """The leaves of `instance` that have one row per object. Others, such as scalar parameters, are not plotted."""
    row_count = len(_get_object_indices(selection))
    return [leaf for leaf in _list_leaves(instance) if getattr(leaf, "shape", ())[:1] == (row_count,)]


def _list_similarities(selection: SelectionData) -> list[Any]:
    """Every `Similarity` between the objects, in all instances. The plots prefer these to feature arrays."""
    from ascjax.data.similarity import Similarity

    row_count = len(_get_object_indices(selection))
    leaves = _list_leaves(selection.instances)
    return [leaf for leaf in leaves if isinstance(leaf, Similarity) and len(leaf) == row_count]


def _count_features(selection: SelectionData) -> int:
    """The number of features per object in the first instance."""
    arrays = _list_feature_arrays(selection, (selection.instances or [])[0])
    return sum(math.prod(array.shape[1:]) for array in arrays)


def _extract_rows(array: Any, rows: np.ndarray) -> np.ndarray:
    """`array[rows]` as a dense real matrix, with all axes but the first flattened."""
    values = array[rows].to_scipy().toarray() if hasattr(array, "to_scipy") else np.asarray(array[rows])
    if np.iscomplexobj(values):
        values = np.stack([values.real, values.imag], axis=-1)
    return values.reshape(len(rows), -1).astype(float)


def _extract_features(selection: SelectionData, rows: np.ndarray) -> np.ndarray:
    """`rows`, normalised as the cost does. Instances with the same features are averaged, others concatenated."""
    from ascjax.costs import Correlation, Modularity, Pairwise
    from ascjax.grouping.views import same_features

    uses_correlation = any(selection.cost.startswith(cost().name) for cost in (Pairwise, Correlation, Modularity))
    tables = []
    for instance in selection.instances or ():
        arrays = _list_feature_arrays(selection, instance)
        table = np.ma.masked_invalid(np.hstack([_extract_rows(array, rows) for array in arrays]))
        if getattr(selection.model, "reads_sparse", False):
            table = np.ma.sqrt(table / table.sum(axis=1, keepdims=True))
        elif uses_correlation:
            table = (table - table.mean(axis=1, keepdims=True)) / table.std(axis=1, keepdims=True)
        tables.append(table.filled(table.mean(axis=0).filled(0)))
    have_same_features = same_features(tables) if selection.split is None else selection.split == "thinning"
    return np.mean(tables, axis=0) if have_same_features else np.hstack(tables)


def _multiply_mean_similarity(similarities: Sequence[Any], vectors: np.ndarray) -> np.ndarray:
    return np.mean([np.asarray(similarity @ vectors.astype(np.float32)) for similarity in similarities], axis=0)


def _compute_leading_eigenvectors(multiply: Callable[[np.ndarray], np.ndarray], size: int) -> np.ndarray:
    """The two leading eigenvectors of the symmetric `size` × `size` operator `multiply`."""
    initial_vectors = np.random.default_rng(0).standard_normal((size, _BLOCK_WIDTH))
    return dominant_eigenvectors(multiply, initial_vectors, _SUBSPACE_ITERATIONS)[1][:, :-3:-1]


def _embed_features(features: np.ndarray) -> tuple[np.ndarray, str]:
    """Two coordinates per row, and the name of the axes."""
    row_count, feature_count = features.shape
    if feature_count == 1:
        return np.column_stack([features, np.random.default_rng(0).random(row_count)]), "jitter"
    if feature_count == 2:
        return features, "coordinate"
    centred = features - features.mean(axis=0)
    components = _compute_leading_eigenvectors(lambda vectors: centred.T @ (centred @ vectors), feature_count)
    return centred @ components, "principal component"


def _embed_similarities(similarities: Sequence[Any], row_count: int) -> np.ndarray:
    """The two leading eigenvectors of the centred mean similarity."""
    degrees = _multiply_mean_similarity(similarities, np.ones((row_count, _BLOCK_WIDTH)))[:, :1]
    # Without degree normalisation, a graph's leading eigenvectors localise on its nodes of highest degree.
    scale = (degrees + degrees.mean()) ** -0.5 if degrees.min() >= 0 < degrees.mean() else np.ones_like(degrees)

    def multiply_centred(vectors: np.ndarray) -> np.ndarray:
        product = _multiply_mean_similarity(similarities, scale * (vectors - vectors.mean(axis=0))) * scale
        return product - product.mean(axis=0)

    return _compute_leading_eigenvectors(multiply_centred, row_count)


def _compute_objects_view(selection: SelectionData) -> View:
    """Two coordinates that do not depend on the clustering, for at most `_MAX_POINTS` objects."""
    order = _sort_rows_by_cluster(selection)
    if similarities := _list_similarities(selection):
        rows = _choose_plotted_rows(selection, order, _MAX_POINTS)
        points = _embed_similarities(similarities, len(order))[rows]
        axis_name = "eigenvector"
    else:
        point_count = min(_MAX_POINTS, max(_MAX_FEATURE_ENTRIES // _count_features(selection), _MAX_MATRIX_SIZE))
        rows = _choose_plotted_rows(selection, order, point_count)
        points, axis_name = _embed_features(_extract_features(selection, rows))
    return {"objects": _get_object_indices(selection)[rows], "points": points, "axis": np.array(axis_name)}


def _compute_block_means(similarities: Sequence[Any], order: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """The mean similarity between each pair of blocks. Block i is `order[boundaries[i] : boundaries[i + 1]]`."""
    block_sizes = np.diff(boundaries)
    block_count = len(block_sizes)
    block_of_row = np.repeat(np.arange(block_count), block_sizes)[np.argsort(order)]
    sums = []
    for first_block in range(0, block_count, _BLOCK_WIDTH):
        indicators = block_of_row[:, None] == np.arange(first_block, first_block + _BLOCK_WIDTH)
        sums.append(np.add.reduceat(_multiply_mean_similarity(similarities, indicators)[order], boundaries[:-1]))
    return np.hstack(sums)[:, :block_count] / np.outer(block_sizes, block_sizes)


def _compute_similarity_view(selection: SelectionData) -> View:
    """At most `_MAX_MATRIX_SIZE` rows and columns: evenly spaced objects of a table, block means of a `Similarity`."""
    order = _sort_rows_by_cluster(selection)
    if similarities := _list_similarities(selection):
        boundaries = _subsample_evenly(np.arange(len(order) + 1), _MAX_MATRIX_SIZE + 1)
        rows = order[boundaries[:-1]]
        matrix = _compute_block_means(similarities, order, boundaries)
        measure = "similarity" if len(rows) == len(order) else "mean similarity"
    else:
        from scipy.spatial.distance import cdist

        rows = _subsample_evenly(order, _MAX_MATRIX_SIZE)
        features = _extract_features(selection, rows)
        matrix = -cdist(features, features)
        measure = "minus the distance"
    return {
        "objects": _get_object_indices(selection)[rows],
        "matrix": matrix.astype(np.float32),
        "measure": np.array(measure),
    }


def _compute_beta_view(selection: SelectionData) -> View:
    from ascjax.reporting.curve import compute_information_curve

    return compute_information_curve(selection, get_candidate_k(selection))


_VIEW_FUNCTIONS = {"beta": _compute_beta_view, "objects": _compute_objects_view, "similarity": _compute_similarity_view}


def get_view(selection: SelectionData, kind: str) -> View:
    """The cached view for the plot `kind`, which is computed on first use."""
    cache = get_view_cache(selection)
    if kind not in cache:
        if selection.instances is None:
            raise ValueError(f"The {kind!r} plot needs the instances, but this selection's instances is None.")
        cache[kind] = _VIEW_FUNCTIONS[kind](selection)
    return cache[kind]


def get_all_views(selection: SelectionData) -> dict[str, View]:
    """Every view that is cached or can be computed."""
    kinds = get_view_cache(selection) if selection.instances is None else _VIEW_FUNCTIONS
    return {kind: get_view(selection, kind) for kind in kinds}
