"""Arrays that are NumPy float64 when concrete and JAX arrays when traced.

Decompositions and differences of concrete data are then computed in float64, and only their results are
rounded to float32.
"""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from ascjax.data.pytrees import is_traced

AnyArray = Array | np.ndarray
RealLike = Array | np.ndarray | np.floating | np.integer | float | int


def get_array_module(*arrays: PyTree) -> ModuleType:
    """`jax.numpy` if any of `arrays` is traced, else `numpy`."""
    return jnp if is_traced(arrays) else np


def to_precise_array(array: PyTree) -> AnyArray:
    """`array` in NumPy's float64, or in JAX's default float type if it is traced."""
    return get_array_module(array).asarray(array, dtype=float)


def to_precise_arrays(*arrays: PyTree) -> tuple[Any, ...]:
    """`get_array_module(*arrays)`, followed by each of `arrays` as a float array of that module."""
    xp = get_array_module(*arrays)
    return xp, *(xp.asarray(array, dtype=float) for array in arrays)


def stop_traced_gradient[T](tree: T) -> T:
    """`lax.stop_gradient`, except that concrete arrays are returned as they are, and so stay in float64."""
    return jax.lax.stop_gradient(tree) if is_traced(tree) else tree
