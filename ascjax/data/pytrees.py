"""Operations on whole pytrees."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PyTree


def is_traced(tree: PyTree) -> bool:
    """Whether a JAX transformation hides the value of any leaf."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def tree_where[T](condition: ArrayLike, if_true: T, if_false: T) -> T:
    return jax.tree.map(lambda first, second: jnp.where(condition, first, second), if_true, if_false)


def tree_take[T](tree: T, index: Array | Any) -> T:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def tree_stack[T](trees: list[T] | tuple[T, ...]) -> T:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


class StaticLeaves(eqx.Module):
    """A pytree whose non-array leaves, such as functions, are static, so that it can pass through `jax.jit`."""

    arrays: PyTree
    structure: tuple[Any, ...] = eqx.field(static=True)

    def __init__(self, tree: Any):
        self.arrays, rest = eqx.partition(tree, eqx.is_array)
        leaves, definition = jax.tree.flatten(rest)
        self.structure = (definition, *leaves)

    @property
    def value(self) -> Any:
        definition, *leaves = self.structure
        return eqx.combine(self.arrays, jax.tree.unflatten(definition, leaves))
