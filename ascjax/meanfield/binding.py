"""From a cost and the instances to a `Model`. This runs outside `jit` where it can, so costs may check values."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PyTree

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Cost, Decomposition
from ascjax.costs.kmeans import SQUARED_DISTANCES
from ascjax.data.objects import count_objects, get_layout, get_object_arrays, is_container
from ascjax.data.precision import jit_with_static, with_matmul_precision
from ascjax.data.pytrees import tree_stack, tree_take
from ascjax.data.sharding import over_objects, shard
from ascjax.data.table import device_count, round_up_column_count
from ascjax.meanfield.blocked_model import BlockedModel, ResidentRows, StreamedRows, compute_features, pad_rows
from ascjax.meanfield.coreset import choose_sample_size, sample_stratified
from ascjax.meanfield.initialization import round_up_row_count
from ascjax.meanfield.model import FeatureModel, Model, PotentialModel, summarize_features
from ascjax.meanfield.settings import TUNING, Sizes
from ascjax.solvers.batching import is_cpu

_ALIGNMENT = 64  # bytes; XLA uses a host buffer that is aligned so without copying it


class Problem(NamedTuple):
    """A cost on the instances.

    Attributes:
        xs: the instances, unless the cost is additive.
        sample_size: of the coreset to search on; None to search on all objects.
        reader: keeps alive what a streamed model reads.
    """

    model: Model
    xs: Sequence[Any] | None
    sample_size: int | None
    reader: Any = None


class Placement(NamedTuple):
    """How `select` holds rows. The core functions keep them as they are given, so that JAX can trace them."""

    mesh: Mesh | None = None


def get_block_entries() -> int:
    return TUNING.cpu_block_entries if is_cpu() else TUNING.accelerator_block_entries


def get_resident_bytes(mesh: Mesh | None) -> int:
    """How much data may stay on the devices between passes: half of an accelerator's memory."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return (limit // 2 if limit else TUNING.cpu_resident_bytes) * (mesh.size if mesh else 1)


def pad_columns(read_rows: Callable[[Any], Any], column_count: int, indices: Any) -> Any:
    rows = read_rows(indices)
    rows = rows.reshape(len(rows), -1)
    library = np if isinstance(rows, np.ndarray) else jnp
    return rows if rows.shape[1] == column_count else library.pad(rows, [(0, 0), (0, column_count - rows.shape[1])])


def _decompose_instances(cost: Cost, xs: Sequence[Any], on_host: bool) -> list[Decomposition] | None:
    """None unless the cost is additive with the same statistics on every instance."""
    parts = [cost.decompose(x) for x in xs]
    if decompositions := [part for part in parts if part is not None]:
        layouts = {get_layout((part.cost, part.read_rows(slice(1)))) for part in decompositions}
        return decompositions if len(decompositions) == len(xs) and len(layouts) == 1 else None
    readers = []
    for x in xs:
        if on_host and isinstance(x, np.ndarray):
            readers.append(cost.row_statistics(x))
        else:
            statistics = cost.statistics(x)
            readers.append(None if statistics is None else statistics.__getitem__)
    if not (found := [reader for reader in readers if reader is not None]) or len(found) < len(xs):
        return None
    # Columns of zeros give all instances the same number of statistics.
    column_count = round_up_column_count(max(math.prod(reader(slice(1)).shape[1:]) for reader in found))
    return [Decomposition(SQUARED_DISTANCES, partial(pad_columns, reader, column_count)) for reader in found]


def _read_on_host(readers: Sequence[Callable[[Any], PyTree]], instance: int, indices: Any) -> PyTree:
    return jax.tree.map(np.asarray, readers[instance](indices))


def _pack_on_host(reader: Any, instance_count: int, object_count: int, start: int, shape: tuple[int, int]) -> PyTree:
    """The rows from `start` on, as `shape` = (blocks, rows in a block), in one copy."""
    block_count, block_size = shape

    def allocate(row: np.ndarray) -> np.ndarray:
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(row.dtype))
        full_shape = block_count, instance_count, block_size, *row.shape[1:]
        buffer = np.empty(math.prod(full_shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
        return buffer[-buffer.ctypes.data % _ALIGNMENT :][: len(buffer) - _ALIGNMENT].view(dtype).reshape(full_shape)

    blocks = jax.tree.map(allocate, reader(0, slice(1)))
    for block, instance in np.ndindex(block_count, instance_count):
        first = min(start + block * block_size, object_count - 1)
        rows = reader(instance, slice(first, first + block_size))
        for target, source in zip(jax.tree.leaves(blocks), jax.tree.leaves(rows), strict=True):
            target[block, instance] = pad_rows(source, block_size)
    return blocks


def _pack_on_mesh(reader: Any, instance_count: int, object_count: int, mesh: Mesh) -> PyTree:
    """One block, divided among the devices. Each process reads only its own devices' rows."""
    share = -(-object_count // mesh.size)
    sharding = over_objects(mesh, 2)
    indices: Any = sharding.addressable_devices_indices_map((1, instance_count, share * mesh.size))
    shards = [
        jax.device_put(_pack_on_host(reader, instance_count, object_count, index[2].start or 0, (1, share)), device)
        for device, index in indices.items()
    ]

    def assemble(*parts: jax.Array) -> jax.Array:
        shape = 1, instance_count, share * mesh.size, *parts[0].shape[3:]
        return jax.make_array_from_single_device_arrays(shape, sharding, list(parts))

    return jax.tree.map(assemble, *shards)


@jit_with_static("block_size")
def _pack_on_device(instances: Sequence[PyTree], block_size: int) -> PyTree:
    def pack(*parts: jax.Array) -> jax.Array:
        row_count = -(-len(parts[0]) // block_size) * block_size
        return jnp.stack([pad_rows(part, row_count).reshape(-1, block_size, *part.shape[1:]) for part in parts], axis=1)

    return jax.tree.map(pack, *instances)


@jit_with_static("size", "learn_sizes", "exchangeable")
def _create_additive_model(
    costs: Sequence[AdditiveCost], rows: Any, object_count: Any, size: int | None, learn_sizes: bool, exchangeable: bool
) -> Model:
    """A `BlockedModel` of `size` objects, or if that is None a `FeatureModel` of the one block in `rows`."""
    cost = tree_stack(list(costs))
    shared = jnp.asarray(object_count, float), len(costs), learn_sizes, exchangeable
    if size is None:
        features = compute_features(cost, lambda instance: tree_take(rows.blocks, (0, instance)), len(costs))
        weights = (jnp.arange(rows.block_size) < object_count).astype(features.dtype)
        return FeatureModel(*shared, weights, summarize_features(cost, features, weights), features)
    indices = sample_stratified(size, TUNING.min_sample_size)
    features = compute_features(cost, lambda instance: rows.gather(instance, indices), len(costs))
    return BlockedModel(*shared, summarize_features(cost, features, jnp.ones(len(indices))), rows, size)


def _bind_additive(
    parts: Sequence[Decomposition],
    object_count: int,
    width: int,
    placement: Placement | None,
    allows_sampling: bool,
    flags: tuple[bool, bool],
) -> Problem:
    first_row = parts[0].read_rows(slice(1))
    statistic_count = jax.eval_shape(AdditiveCost.prepare, parts[0].cost, first_row).shape[1]
    sample_size = choose_sample_size(object_count, statistic_count, width) if allows_sampling else None
    block_size = 1 << max(get_block_entries() // max(statistic_count, width) - 1, 1).bit_length()
    block_count = -(-object_count // block_size)
    if sample_size is None:
        block_size = round_up_row_count(object_count) if placement else object_count
        block_count = 1
    else:
        block_size = -(-object_count // (16 * block_count)) * 16

    rows: Any
    reader = None
    if placement is None:
        instances = [part.read_rows(slice(None)) for part in parts]
        is_sharded = any(device_count(jnp.asarray(leaf)) > 1 for leaf in jax.tree.leaves(instances))
        rows = ResidentRows(_pack_on_device(instances, object_count if is_sharded else block_size))
    else:
        reader = partial(_read_on_host, [part.read_rows for part in parts])
        row_bytes = sum(leaf.size for leaf in jax.tree.leaves(first_row)) * jnp.result_type(float).itemsize
        if sample_size and row_bytes * object_count * len(parts) > get_resident_bytes(placement.mesh):
            rows = StreamedRows.register(reader, block_size)
        elif sample_size and placement.mesh:
            rows = ResidentRows(_pack_on_mesh(reader, len(parts), object_count, placement.mesh))
        else:
            blocks = _pack_on_host(reader, len(parts), object_count, 0, (block_count, block_size))
            rows = ResidentRows(jax.device_put(blocks))
    size = object_count if sample_size else None
    model = _create_additive_model([part.cost for part in parts], rows, object_count, size, *flags)
    return Problem(model, None, sample_size, reader)


def stack_if_small(data: list[PyTree]) -> tuple[list[PyTree], bool]:
    """Stacked instances share their compiled code, but stacking and selecting one both copy the data."""
    entry_count = sum(leaf.size for leaf in jax.tree.leaves(data))
    is_stacked = len(set(map(get_layout, data))) == 1 and entry_count <= 8 * TUNING.cpu_block_entries
    return [tree_stack(data)] if is_stacked else data, is_stacked


def _bind_potentials(
    cost: Cost,
    xs: Sequence[Any],
    cluster_counts: Sequence[int],
    placement: Placement | None,
    allows_sampling: bool,
    flags: tuple[bool, bool],
) -> Problem:
    object_count = count_objects(xs[0])
    data = [jax.tree.map(jnp.asarray, cost.prepare(x)) for x in xs]
    if placement is not None:
        data = shard(data, placement.mesh, object_count)
    data, is_stacked = stack_if_small(data)
    weights = jnp.ones(object_count)
    allowed_counts = None if cost.anonymous else tuple(sorted(set(cluster_counts)))
    model = PotentialModel(weights.sum(), len(xs), *flags, weights, cost, data, is_stacked, allowed_counts)
    parts = [get_object_arrays(x) for x in xs]
    sample_size = None
    if allows_sampling and cost.allows_sampling and not any(is_container(part) for own in parts for part in own):
        column_count = max(sum(part.size for part in own) for own in parts) // object_count
        # A cluster may have more parameters than the table has columns.
        sample_size = choose_sample_size(object_count, 8 * column_count, max(cluster_counts))
    return Problem(model, xs, sample_size)


@with_matmul_precision
def bind_cost(
    cost: Cost,
    xs: Sequence[Any],
    cluster_counts: Sequence[int],
    sizes: Sizes,
    placement: Placement | None = None,
    *,
    allows_sampling: bool = True,
) -> Problem:
    """The fastest model that `cost` offers on `xs`."""
    flags = sizes == "learned", cost.exchangeable
    parts = _decompose_instances(cost, xs, on_host=placement is not None)
    if parts is None:
        return _bind_potentials(cost, xs, cluster_counts, placement, allows_sampling, flags)
    return _bind_additive(parts, count_objects(xs[0]), max(cluster_counts), placement, allows_sampling, flags)
