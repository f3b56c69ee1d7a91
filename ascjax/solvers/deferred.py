"""A call that JAX does not trace until it is lowered, differentiated or transposed.

This has two uses. An unused tangent is never traced: JAX eliminates dead code only after tracing it, and
outside `jit` not at all. And a custom derivative is preserved in reverse mode through `lax.scan`, which
otherwise inlines the call and discards its rule, as it does for `lax.custom_root`. Second derivatives would
then be wrong, with no error.
"""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import PartitionSpec
from jaxtyping import PyTree

# The operands of a rule are arrays, tracers, or JAX's private classes for literals, zeros and unknown values.
Operand = Any
FlatFunction = Callable[..., list[Operand]]
OutputTypes = tuple[ShapedArray, ...]

_deferred_primitive = Primitive("deferred")
_deferred_primitive.multiple_results = True


def deferred[Result](function: Callable[..., Result], *args: PyTree, like: Result) -> Result:
    """`function(*args)`, whose arrays have the shapes, dtypes and shardings of those in `like`.

    `function` must close over no traced value, and be linear in any argument that is a tangent.
    """
    arrays, static = eqx.partition(args, eqx.is_array)
    operands, input_structure = jax.tree.flatten(arrays)
    templates, output_structure = jax.tree.flatten(like)

    def call_flat(*operands: Operand) -> list[Operand]:
        return jax.tree.leaves(function(*eqx.combine(jax.tree.unflatten(input_structure, operands), static)))

    output_types = tuple(jax.typeof(template).update(weak_type=False) for template in templates)
    outputs = _deferred_primitive.bind(*operands, function=call_flat, output_types=output_types)
    return jax.tree.unflatten(output_structure, outputs)


def _evaluate(*operands: Operand, function: FlatFunction, output_types: OutputTypes) -> list[Operand]:
    return function(*operands)


def _get_output_types(*operand_types: ShapedArray, function: FlatFunction, output_types: OutputTypes) -> OutputTypes:
    return output_types


def _apply_jvp_rule(
    primals: Sequence[Operand], tangents: Sequence[Operand], *, function: FlatFunction, output_types: OutputTypes
) -> tuple[list[Operand], list[Operand]]:
    return jax.jvp(function, list(primals), [ad.instantiate_zeros(tangent) for tangent in tangents])


def _apply_transpose_rule(
    cotangents: Sequence[Operand], *operands: Operand, function: FlatFunction, output_types: OutputTypes
) -> list[Operand]:
    if all(isinstance(cotangent, ad.Zero) for cotangent in cotangents):
        return [None] * len(operands)
    linear, constants = eqx.partition(list(operands), ad.is_undefined_primal, is_leaf=ad.is_undefined_primal)
    linear_types = [None if operand is None else operand.aval for operand in linear]
    transpose = jax.linear_transpose(lambda linear: function(*eqx.combine(linear, constants)), linear_types)
    return transpose([ad.instantiate_zeros(cotangent) for cotangent in cotangents])[0]


def _add_batch_axis(array_type: ShapedArray, size: int, mesh_axis: tuple[str, ...] | None) -> ShapedArray:
    """`array_type` with a leading axis of length `size`, sharded over the explicit `mesh_axis` if there is one."""
    sharding = array_type.sharding.update(spec=PartitionSpec(mesh_axis, *array_type.sharding.spec))
    return array_type.update(shape=(size, *array_type.shape), sharding=sharding)


def _apply_batching_rule(
    axis_data: Any,
    operands: Sequence[Operand],
    batch_axes: Sequence[int | None],
    *,
    function: FlatFunction,
    output_types: OutputTypes,
) -> tuple[Sequence[Operand], Sequence[int | None]]:
    # JAX calls this rule under every `vmap`, also when no operand is batched.
    if all(axis is None for axis in batch_axes):
        outputs = _deferred_primitive.bind(*operands, function=function, output_types=output_types)
        return outputs, [None] * len(outputs)
    outputs = _deferred_primitive.bind(
        *operands,
        function=jax.vmap(function, tuple(batch_axes)),
        output_types=tuple(
            _add_batch_axis(part, axis_data.size, axis_data.explicit_mesh_axis) for part in output_types
        ),
    )
    return outputs, [0] * len(outputs)


_deferred_primitive.def_impl(_evaluate)
_deferred_primitive.def_abstract_eval(_get_output_types)
mlir.register_lowering(_deferred_primitive, mlir.lower_fun(_evaluate, multiple_results=True))
ad.primitive_jvps[_deferred_primitive] = _apply_jvp_rule
ad.primitive_transposes[_deferred_primitive] = _apply_transpose_rule
batching.fancy_primitive_batchers[_deferred_primitive] = _apply_batching_rule
