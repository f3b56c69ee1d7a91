"""Loops over the elements of a work list whose length is known only at run time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ascjax.data.pytrees import tree_take


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def update_where[T](function: Callable[..., T], mask: Bool[Array, "*shape"], values: T, batch_size: int) -> T:
    """`values` with `values[index] = function(values[index], *index)` wherever `mask[index]` holds.

    Unlike `lax.map`, the work is proportional to the number of selected elements, so a change of `mask`
    needs no compilation. `batch_size` elements are vectorised at a time.
    """
    batch_size = min(batch_size, mask.size)

    def update_batch(carry: tuple[Array, T]) -> tuple[Array, T]:
        pending, values = carry
        if batch_size == 1:
            flat_index = jnp.argmax(pending)
        else:
            is_pending, flat_index = jax.lax.top_k(pending.astype(jnp.float32), batch_size)
            flat_index = jnp.where(is_pending > 0, flat_index, flat_index[0])  # a short batch repeats an element
        index = _unravel(flat_index.astype(jnp.uint32), mask.shape)
        updated = (function if batch_size == 1 else jax.vmap(function))(tree_take(values, index), *index)
        values = jax.tree.map(lambda old, new: old.at[index].set(new, mode="promise_in_bounds"), values, updated)
        return pending & jnp.all(jnp.arange(mask.size)[:, None] != flat_index.reshape(1, -1), axis=1), values

    return jax.lax.while_loop(lambda carry: carry[0].any(), update_batch, (mask.ravel(), values))[1]


def _unravel(flat_index: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Unsigned indices spare every gather the wrapping of negative ones."""
    return tuple(flat_index // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


def call_sequentially_on_cpu(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, which `jax.vmap` turns into a loop on a CPU. It has no derivative.

    A batched `while_loop` runs until its slowest element ends, and a CPU gains little from the wider arrays.
    """
    call = jax.custom_batching.sequential_vmap(function) if is_cpu() else function
    return call(*args)
