"""Rejecting a job that cannot fit in memory, before it starts."""

from collections.abc import Iterable, Sequence

import jax
import numpy as np
from jaxtyping import PyTree

from ascjax.costs import AdditiveCost, Cost, Histogram, KMeans, LatentClass
from ascjax.data.objects import count_objects
from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable
from ascjax.io.memory import require

_FLOAT_BYTES = 4
_SPARSE_ENTRY_BYTES = 12  # a row index, a column index and a value
_COPIES_PER_INSTANCE = 3  # the caller's, the aligned copy and the solver's
_SOLVER_ARRAYS_PER_INSTANCE = 6  # each n × k: assignments, potentials and the history of Anderson acceleration


def _list_leaves(tree: PyTree) -> list[PyTree]:
    return jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, Similarity | SparseTable))


def _estimate_leaf_bytes(leaf: PyTree, is_streamed: bool) -> int:
    if isinstance(leaf, Similarity):
        return sum(array.nbytes for array in jax.tree.leaves(leaf))
    if isinstance(leaf, SparseTable):
        return _SPARSE_ENTRY_BYTES * len(leaf.values)
    if hasattr(leaf, "nnz"):
        return _SPARSE_ENTRY_BYTES * leaf.nnz
    if is_streamed and isinstance(leaf, np.memmap):
        return 0
    return _FLOAT_BYTES * int(np.prod(np.shape(leaf)))


def check_fits(data: Sequence[PyTree], max_k: int, costs: Iterable[Cost]) -> None:
    """Raise `TooLargeError` if the copies of the instances and the solver's n × k arrays exceed the memory limit.

    Each instance in `data` is an array of any rank, a sparse table, a `Similarity`, or a pytree of those. The
    estimate is a lower bound, so a job that passes may still run out of memory.
    """
    are_dense_tables = all(isinstance(instance, np.ndarray) and instance.ndim <= 2 for instance in data)
    is_streamed = are_dense_tables and all(
        isinstance(cost, KMeans | Histogram | LatentClass | AdditiveCost) for cost in costs
    )
    object_count = count_objects(data[0])
    data_bytes = sum(_estimate_leaf_bytes(leaf, is_streamed) for leaf in _list_leaves(list(data)))
    solver_bytes = _FLOAT_BYTES * object_count * max_k
    if not is_streamed:
        data_bytes *= _COPIES_PER_INSTANCE
        solver_bytes *= _SOLVER_ARRAYS_PER_INSTANCE * max(len(data), 2)
    if solver_bytes > data_bytes:
        remedy = "Try a smaller k, or a sample of the objects."
    elif isinstance(data[0], Similarity):
        remedy = "Keep each object's largest similarities in a sparse matrix, or take a sample of the objects."
    elif are_dense_tables:
        remedy = "Use fewer columns or a sample of the objects, or give kmeans memory-mapped .npy files to stream."
    else:
        remedy = "Use fewer features, or a sample of the objects."
    require(data_bytes + solver_bytes, f"Clustering {object_count:,} objects with k up to {max_k}", remedy)
