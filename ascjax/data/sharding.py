"""Objects spread over the devices of a mesh."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")


def over_objects(mesh: Mesh, axis: int | None = 0) -> NamedSharding:
    """Divides `axis` among all of the mesh's devices; None copies the array to each.

    The axes are made Auto, so that the compiler places whatever a user's cost computes.
    """
    automatic = Mesh(mesh.devices, mesh.axis_names, axis_types=(AxisType.Auto,) * len(mesh.axis_names))
    return NamedSharding(automatic, PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, mesh.axis_names))


def shard[Tree](tree: Tree, mesh: Mesh | None, n: int) -> Tree:
    """`tree` with each array's first axis of length n divided among the devices, if they divide n."""
    if mesh is None:
        return tree

    def place(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | jax.Array):
            return leaf
        divisible = n in leaf.shape and n % mesh.size == 0
        sharding = over_objects(mesh, leaf.shape.index(n) if divisible else None)
        if isinstance(leaf, jax.Array) and len(leaf.sharding.device_set) > 1:
            return jax.device_put(leaf, sharding)
        # Each process then reads only its own rows of a memory-mapped file.
        return jax.make_array_from_callback(leaf.shape, sharding, np.asarray(leaf).__getitem__)

    return jax.tree.map(place, tree)


def fetch[Tree](tree: Tree) -> Tree:
    """`tree` as NumPy arrays, gathering the parts that other processes hold."""
    if jax.process_count() > 1:
        from jax.experimental.multihost_utils import process_allgather

        tree = jax.tree.map(
            lambda x: x if getattr(x, "is_fully_addressable", True) else process_allgather(x, tiled=True), tree
        )
    return jax.device_get(tree)


def allow_explicit_axes[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`function`, also for arrays on a mesh with Explicit axes, which `jax.make_mesh` gives by default.

    Under those, every contraction in a user's cost would have to state its result's sharding. So `function`
    runs with the axes made Auto, and its result is replicated.
    """

    @functools.wraps(function)
    def call_with_auto_axes(*args: P.args, **kwargs: P.kwargs) -> R:
        arrays, static = eqx.partition((args, kwargs), lambda leaf: isinstance(leaf, jax.Array))
        meshes = [
            jax.sharding.get_abstract_mesh(),
            *(jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(arrays)),
        ]
        mesh = next((mesh for mesh in meshes if AxisType.Explicit in mesh.axis_types), None)
        if mesh is None:
            return function(*args, **kwargs)

        def call(arrays: Any) -> R:
            args, kwargs = eqx.combine(arrays, static)
            return function(*args, **kwargs)

        def call_on_mesh(arrays: Any) -> R:
            with jax.sharding.use_abstract_mesh(mesh):
                return jax.sharding.auto_axes(call, out_sharding=PartitionSpec())(arrays)

        return jax.jit(call_on_mesh)(arrays)

    return call_with_auto_axes
