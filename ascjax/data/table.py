"""Tables: n objects in rows, d features in columns.

Host data are centred by NumPy in their own precision, before JAX rounds them to float32.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_CENTRE_ROWS = 1024


def as_float(x: Any) -> Array:
    """`x` as a JAX array of the default float type."""
    return jnp.asarray(x, dtype=float)


def as_data(x: Any) -> Any:
    """A DataFrame or a nested list as an array. Any other pytree is the cost's own business."""
    return np.asarray(x, dtype=float) if isinstance(x, list) or hasattr(x, "to_numpy") else x


def round_up_column_count(column_count: int) -> int:
    """Narrow tables, padded to these widths, share compiled code. With a count and a norm they fill whole vectors."""
    return next((count - 2 for count in (8, 16, 32) if column_count <= count - 2), column_count)


def device_count(x: Array) -> int:
    """Over how many devices `x` lies, also while it is traced."""
    return max(jax.typeof(x).sharding.mesh.size, 1)


def _as_table(x: Any) -> tuple[Any, Any]:
    """`x` as a float matrix, and the array library that owns it."""
    table: Any
    library: Any
    if isinstance(x, jax.Array):
        table, library = as_float(x), jnp
    else:
        table, library = np.asarray(x), np
        table = table if table.dtype in (np.float32, np.float64) else table.astype(float)
    if table.ndim == 0:
        raise ValueError(f"A table must have shape (objects, features); this one has shape {table.shape}.")
    return table.reshape(len(table), -1), library


def typical_row(x: Any) -> Any:
    """The median of some rows, because one wild value would drag the mean from the rest."""
    table, library = _as_table(x)
    if library is jnp:
        table = jax.lax.stop_gradient(table)
        if device_count(table) > 1:
            return table.mean(axis=0)  # a median would gather the rows on every device
    return library.median(table[:: max(1, len(table) // _CENTRE_ROWS)], axis=0)


def centred_columns(x: Any) -> Float[Array, "n d"]:
    return as_float(_as_table(x)[0] - typical_row(x))


def standardised_rows(x: Any) -> Float[Array, "n d"]:
    """Rows with mean 0 and length 1. Constant rows become 0."""
    table, library = _as_table(x)
    table = table - table[:, :1]  # exact for a constant row, where subtracting the mean leaves rounding
    table = table - table.mean(axis=1, keepdims=True)
    squares = (table**2).sum(axis=1, keepdims=True)
    return as_float(table / library.sqrt(library.where(squares == 0, 1, squares)))
