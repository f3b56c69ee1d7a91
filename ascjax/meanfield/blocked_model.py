"""An additive cost on more rows than the search needs. Their statistics are computed a block at a time."""

import dataclasses
import weakref
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Scalar
from ascjax.data.pytrees import tree_take
from ascjax.meanfield.model import FeatureModel, FeatureSummary, Model

type HostReader = Callable[[int, Any], PyTree]

# Compiled programs refer to a reader by number, so they serve other data and keep none alive.
_READERS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class ResidentRows(eqx.Module):
    """Rows on the device. Each leaf is laid out (blocks, instances, rows, ...)."""

    blocks: PyTree

    @property
    def block_size(self) -> int:
        return jax.tree.leaves(self.blocks)[0].shape[2]

    def map_readers(self, function: Callable[[Array, Callable[[Any], PyTree]], PyTree], block_count: int) -> PyTree:
        """`function(block_index, read_instance)` for every block."""

        def apply(arguments: tuple[Array, PyTree]) -> PyTree:
            index, block = arguments
            return function(index, lambda instance: tree_take(block, instance))

        # For the derivative, recomputing a block is cheaper than storing what every block made.
        return jax.lax.map(jax.checkpoint(apply), (jnp.arange(block_count), self.blocks))

    def gather(self, instance: int, indices: Any) -> PyTree:
        return tree_take(self.blocks, (indices // self.block_size, instance, indices % self.block_size))


class StreamedRows(eqx.Module):
    """Rows that stay on the host, perhaps in a memory-mapped file, and are read in every pass."""

    reader_id: Array
    row_leaves: tuple[jax.ShapeDtypeStruct, ...] = eqx.field(static=True)
    row_structure: Any = eqx.field(static=True)
    block_size: int = eqx.field(static=True)

    @classmethod
    def register(cls, reader: HostReader, block_size: int) -> Any:
        """`reader(instance, indices or slice)` must be kept alive by the caller."""
        reader_id = id(reader) // 16 % 2**31
        _READERS[reader_id] = reader
        leaves, structure = jax.tree.flatten(jax.eval_shape(lambda row: tree_take(row, 0), reader(0, slice(1))))
        return cls(jax.device_put(np.int32(reader_id)), tuple(leaves), structure, block_size)

    def _read(self, instance: Any, indices: Array, row_count: int) -> PyTree:
        """`indices` is a vector, or the first of `row_count` consecutive rows."""
        leaves = self.row_leaves

        def read_on_host(reader_id: Any, instance: Any, indices: Any) -> list[np.ndarray]:
            selection = np.asarray(indices) if indices.ndim else slice(int(indices), int(indices) + row_count)
            parts = jax.tree.leaves(_READERS[int(reader_id)](int(instance), selection))
            return [pad_rows(np.asarray(part, leaf.dtype), row_count) for part, leaf in zip(parts, leaves, strict=True)]

        shapes = [jax.ShapeDtypeStruct((row_count, *leaf.shape), leaf.dtype) for leaf in leaves]
        parts = jax.pure_callback(read_on_host, shapes, self.reader_id, instance, indices, vmap_method="sequential")
        return jax.tree.unflatten(self.row_structure, parts)

    def map_readers(self, function: Callable[[Array, Callable[[Any], PyTree]], PyTree], block_count: int) -> PyTree:
        def apply(index: Array) -> PyTree:
            return function(index, lambda instance: self._read(instance, index * self.block_size, self.block_size))

        return jax.lax.map(apply, jnp.arange(block_count))

    def gather(self, instance: int, indices: Any) -> PyTree:
        return self._read(instance, jnp.asarray(indices), len(indices))


def pad_rows(rows: Any, row_count: int) -> Any:
    """Repeats the last row, on which the cost is finite where it might not be on zeros."""
    if len(rows) == row_count:
        return rows
    library = np if isinstance(rows, np.ndarray) else jnp
    return library.concatenate([rows, library.broadcast_to(rows[-1:], (row_count - len(rows), *rows.shape[1:]))])


def compute_features(cost: AdditiveCost, read_instance: Callable[[int], PyTree], instance_count: int) -> Array:
    """(instances, rows, p), where `cost` has a first axis of instances."""
    return jnp.stack([tree_take(cost, index).prepare(read_instance(index)) for index in range(instance_count)])


class BlockedModel(Model):
    summary: FeatureSummary
    rows: ResidentRows | StreamedRows
    size: int = eqx.field(static=True)
    instance: Any = None

    @property
    def row_count(self) -> int:
        return self.size

    @property
    def statistic_count(self) -> int:
        return self.summary.mean.shape[-1]

    def select_instance(self, instance: Any) -> Any:
        return dataclasses.replace(self, summary=tree_take(self.summary, instance), instance=instance)

    def differentiate(self, statistics: Float[Array, "k p"]) -> tuple[Scalar, Float[Array, "k p"]]:
        return self.summary.differentiate(statistics, self.object_count)

    def get_coefficient_scale(self) -> Float[Array, " p"]:
        return self.summary.scale

    def _create_block(self, read_instance: Callable[[Any], PyTree], weights: Array) -> FeatureModel:
        if self.instance is None:
            features = compute_features(self.summary.cost, read_instance, self.instance_count)
        else:
            features = self.summary.cost.prepare(read_instance(self.instance))
        shared = self.object_count, self.instance_count, self.learn_sizes, self.exchangeable
        return FeatureModel(*shared, weights, self.summary, features)

    def gather_rows(self, indices: Any, weights: Float[Array, " m"]) -> FeatureModel:
        return self._create_block(lambda instance: self.rows.gather(instance, indices), weights)

    def accumulate(self, weighted_q: Float[Array, "k n"]) -> Float[Array, "k p"]:
        padded = jnp.pad(weighted_q, [(0, 0), (0, -self.size % self.rows.block_size)])
        blocks = padded.reshape(len(padded), -1, self.rows.block_size)

        def accumulate_block(index: Array, read_instance: Callable[[Any], PyTree]) -> Array:
            return blocks[:, index] @ self.summary.cost.prepare(read_instance(self.instance))

        return self.rows.map_readers(accumulate_block, blocks.shape[1]).sum(axis=0)

    def map_blocks(self, function: Callable[[Any], tuple[PyTree, PyTree]]) -> tuple[PyTree, PyTree]:
        block_size = self.rows.block_size

        def apply(index: Array, read_instance: Callable[[Any], PyTree]) -> PyTree:
            weights = jnp.arange(block_size) < self.size - index * block_size
            return function(self._create_block(read_instance, weights.astype(self.object_count.dtype)))

        def join_blocks(parts: Array) -> Array:
            return jnp.moveaxis(parts, 0, -2).reshape(*parts.shape[1:-1], -1)[..., : self.size]

        sums, values = self.rows.map_readers(apply, -(-self.size // block_size))
        # Summing afterwards is pairwise, so float32 holds over many blocks where a running total would not.
        return jax.tree.map(lambda parts: parts.sum(axis=0), sums), jax.tree.map(join_blocks, values)
