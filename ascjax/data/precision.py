"""Matrix products default to TF32 on a GPU and bfloat16 on a TPU, which keep three digits or fewer."""

import functools
from collections.abc import Callable
from typing import cast

import jax


def with_matmul_precision[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`function` with its matrix products in full precision, and with NumPy's broadcasting whatever the caller set."""

    @functools.wraps(function)
    def call_with_precision(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("allow"):
            return function(*args, **kwargs)

    return call_with_precision


def jit_with_static[**P, R](*static_names: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """`jit_with_precision` for a function whose parameters `static_names` are static."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        return cast(Callable[P, R], jax.jit(with_matmul_precision(function), static_argnames=static_names))

    return decorate


def jit_with_precision[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`jax.jit` of `with_matmul_precision(function)`."""
    return cast(Callable[P, R], jax.jit(with_matmul_precision(function)))
