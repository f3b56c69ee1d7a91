"""The search on β for solvers that carry no state from one β to the next."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ascjax.coding.optimum import at_optimum
from ascjax.coding.result import Information
from ascjax.costs.base import Scalar
from ascjax.data.precision import with_matmul_precision
from ascjax.solvers.beta_search import StoppingCriteria, ValueAndSlope, initialize_beta_search, run_beta_search


def jit_solver[**P](solve: Callable[P, Information]) -> Callable[P, Information]:
    """`eqx.filter_jit` of `solve`, with full-precision matrix products and exempt from `jax.debug_nans`.

    A valid `Information` holds NaN for what is undefined, such as the diagonal of `pairwise_bits`. A NaN
    value of I_β is reported through `converged`.
    """
    compiled = eqx.filter_jit(with_matmul_precision(solve))

    @functools.wraps(solve)
    def call_compiled(*args: P.args, **kwargs: P.kwargs) -> Information:
        with jax.debug_nans(False):
            return compiled(*args, **kwargs)

    return call_compiled


def compute_value_and_slope(function: Callable[[Scalar], Scalar], beta: Scalar) -> tuple[Scalar, Scalar]:
    """`function(beta)` and its derivative in log β."""
    return jax.jvp(function, (beta,), (beta,))


def maximize_over_beta(
    probe: Callable[[Scalar], tuple[Scalar, Scalar]],
    read: Callable[[Scalar], Information],
    starts: Float[Array, " starts"],
    goal: StoppingCriteria,
    unit: float | Scalar = 1.0,
    *,
    relative: bool = False,
    zero_tolerance: int = 100,
) -> Information:
    """`read(β*)`, or `read(0)` if no β gives a positive I_β. Call it under `jit`, or every call recompiles its loop.

    Args:
        probe: gives I_β and dI / d log β. It is traced, and not differentiated.
        read: gives the full result at one β. Derivatives of the result pass through it.
        starts: the first values of β.
        goal: when the search stops.
        unit: the search's absolute tolerances suit values near 1, so it maximizes I / `unit`.
        relative: maximize arcsinh(I / `unit`) instead, which makes the tolerances relative for I above `unit`.
        zero_tolerance: a maximum of at most this many machine epsilons is a rounding error, and counts as 0.
    """

    def evaluate(beta: Scalar, state: None) -> tuple[ValueAndSlope, None]:
        nats, slope = probe(beta)
        objective = (nats / unit, slope / unit)
        if relative:
            objective = jax.jvp(jnp.arcsinh, objective[:1], objective[1:])
        return ValueAndSlope(*jax.lax.stop_gradient(objective)), state

    search, _ = run_beta_search(evaluate, initialize_beta_search(jax.lax.stop_gradient(starts)), None, goal)
    beta = jnp.where(search.nats <= zero_tolerance * jnp.finfo(starts.dtype).eps, 0, search.beta)
    values = search.path.nats
    slopes = search.path.slope
    if relative:
        values, slopes = jax.jvp(jnp.sinh, (values,), (slopes,))
    path = search.path._replace(nats=values * unit, slope=slopes * unit)
    return at_optimum(read, beta, search._replace(path=path))
