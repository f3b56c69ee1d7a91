"""The result at β*, and its derivatives.

The slope s = ∂I/∂log β vanishes at β*, so d log β* = -ds / (∂s/∂log β). The capacity is stationary in β
and needs none of this. Everything else in the result moves with β*, which takes second derivatives of I.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from ascjax.coding.result import Information
from ascjax.costs.base import Scalar
from ascjax.data.pytrees import is_traced
from ascjax.solvers.beta_search import BetaSearchState
from ascjax.solvers.deferred import deferred

Read = Callable[[Scalar], Information]
Flag = Bool[Array, ""]


def at_optimum(read: Read, beta: Scalar, ascent: BetaSearchState) -> Information:
    """`read(beta)`, where `beta` is the end of `ascent`, or 0 if no β gave a positive value.

    Derivatives follow β*, except on a plateau and at 0, where it is held. They are NaN if the ascent
    did not converge.
    """
    if not is_traced((read, beta)) and not is_traced(result := read(beta)):
        return result.reached_by(ascent)
    beta, ascent = jax.lax.stop_gradient((beta, ascent))
    beta = jnp.asarray(beta, ascent.beta.dtype)
    isolated = (beta > 0) & ~ascent.plateau
    return _read_at_peak(eqx.filter_closure_convert(read, beta), beta, isolated, ascent.converged).reached_by(ascent)


def _call(read: Read, beta: Scalar) -> Information:
    return read(beta)


def _slope(read: Read, beta: Scalar) -> Scalar:
    return jax.jvp(lambda beta: read(beta).nats, (beta,), (beta,))[1]


def _shift(read: Read, beta: Scalar, isolated: Flag, change: Read) -> Scalar:
    """The change of β* when the arrays in `read` change by `change`."""
    curvature = jax.jvp(lambda beta: _slope(read, beta), (beta,), (beta,))[1]
    tilt = eqx.filter_jvp(lambda read: _slope(read, beta), (read,), (change,))[1]
    peaked = isolated & ~(curvature >= 0)
    return tilt * jnp.where(peaked, -beta / jnp.where(peaked, curvature, 1), 0)


def _moving(result: Information) -> Information:
    """The parts of `result` that change with β at first order."""
    return eqx.filter(dataclasses.replace(result, nats=None), eqx.is_inexact_array)  # type: ignore[arg-type]


def _drift(read: Read, beta: Scalar, isolated: Flag, change: Read) -> Information:
    return jax.jvp(lambda beta: _moving(read(beta)), (beta,), (_shift(read, beta, isolated, change),))[1]


@eqx.filter_custom_jvp
def _peak(read: Read, beta: Scalar, isolated: Flag) -> Scalar:
    return beta


@_peak.def_jvp
def _peak_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    read, _, isolated = primals
    beta = deferred(_peak, *primals, like=primals[1])
    return beta, _shift(read, beta, isolated, tangents[0])


@eqx.filter_custom_jvp
def _read_at_peak(read: Read, beta: Scalar, isolated: Flag, converged: Flag) -> Information:
    return read(beta)


@_read_at_peak.def_jvp
def _read_at_peak_jvp(primals: Any, tangents: Any) -> tuple[Information, Information]:
    (read, beta, isolated, converged), change = primals, tangents[0]
    beta = deferred(_peak, read, beta, isolated, like=beta)  # the capacity's second derivative does pass through β*
    # Outside `jit`, reverse mode would otherwise keep dozens of n × k arrays, for every part of the result.
    result, direct = eqx.filter_jvp(lambda read: eqx.filter_checkpoint(_call)(read, beta), (read,), (change,))
    drift = deferred(_drift, read, beta, isolated, change, like=_moving(result))
    total = jax.tree.map(
        lambda a, b: b if a is None else a if b is None else a + b, direct, drift, is_leaf=lambda leaf: leaf is None
    )
    return result, jax.tree.map(lambda tangent: tangent * jnp.where(converged, 1, jnp.nan), total)
