"""The `init` of the core functions, checked and in one form."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ascjax.coding.clustering import Start
from ascjax.coding.result import Information
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_float


def convert_start(init: Any, instance_count: int, object_count: int, cluster_counts: Sequence[int]) -> Start | None:
    """`init` is an earlier result, or each instance's labels (n,) or soft assignments (n, k)."""
    if init is None:
        return None
    width = max(cluster_counts)
    beta: Any = 0.0
    if isinstance(init, Information):
        if init.q is None:
            raise ValueError("init is a result without assignments.")
        beta = init.beta
        init = init.q
    q = jnp.asarray(init)
    if q.shape == (instance_count, object_count) and jnp.issubdtype(q.dtype, jnp.integer):
        if not is_traced(q) and not 0 <= np.min(q) <= np.max(q) < min(cluster_counts):
            raise ValueError(f"The labels in init must be between 0 and k - 1; got {np.min(q)} to {np.max(q)}.")
        q = jnp.broadcast_to(jax.nn.one_hot(q, width), (len(cluster_counts), *q.shape, width))
    shape = len(cluster_counts), instance_count, object_count, width
    if q.shape != shape and (q.shape != shape[1:] or len(cluster_counts) > 1):
        raise ValueError(
            f"init must be an earlier result for the same k, integer labels of shape {shape[1:3]}, or assignments of "
            f"shape {shape if len(cluster_counts) > 1 else shape[1:]}; got {q.dtype} of shape {q.shape}."
        )
    if not is_traced(q) and q.is_fully_addressable and not np.all(np.asarray(q) >= 0):
        raise ValueError("The assignments in init must not be negative or NaN.")
    return Start(as_float(q).reshape(shape), jnp.broadcast_to(as_float(beta), shape[:1]))
