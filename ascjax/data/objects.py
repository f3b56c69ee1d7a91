"""The objects of an instance, whatever its container."""

from typing import Any

import jax
from jaxtyping import PyTree

from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable


def is_container(node: Any) -> bool:
    """Whether `node` is a pytree whose leaves are not indexed by object."""
    return isinstance(node, Similarity | SparseTable)


def get_object_arrays(x: PyTree) -> list[Any]:
    """The parts of `x` that have an entry for each object. The first array decides how many objects there are."""
    parts = jax.tree.leaves(x, is_leaf=is_container)
    first = next((part for part in parts if is_container(part) or getattr(part, "ndim", 0) > 0), None)
    if first is None:
        raise ValueError(f"An instance must contain an array with one row per object; got {type(x).__name__}.")
    return [part for part in parts if _has_length(part, _get_length(first))]


def _get_length(part: Any) -> int:
    return len(part) if is_container(part) else part.shape[0]


def _has_length(part: Any, length: int) -> bool:
    return (is_container(part) or getattr(part, "ndim", 0) > 0) and _get_length(part) == length


def count_objects(x: PyTree) -> int:
    """The length of the data, or of the first array in a pytree of data."""
    return _get_length(get_object_arrays(x)[0])


def take_objects(x: PyTree, indices: Any) -> PyTree:
    """`x` restricted to the objects at `indices`. Arrays of another length are kept whole."""
    object_count = count_objects(x)

    def take_part(part: Any) -> Any:
        if isinstance(part, Similarity):
            return part.take(indices)
        return part[indices] if _has_length(part, object_count) else part

    return jax.tree.map(take_part, x, is_leaf=is_container)


def get_layout(x: PyTree) -> tuple[Any, ...]:
    """Equal for two pytrees that can be stacked."""
    return jax.tree.structure(x), *((jax.numpy.shape(leaf), jax.numpy.result_type(leaf)) for leaf in jax.tree.leaves(x))
