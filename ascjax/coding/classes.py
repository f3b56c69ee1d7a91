"""I_β and its maximum for a hypothesis class that computes its own log Z."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from ascjax.coding.maximize import compute_value_and_slope, jit_solver, maximize_over_beta
from ascjax.coding.result import BITS_PER_NAT, Information
from ascjax.costs.base import Scalar
from ascjax.data.precision import with_matmul_precision
from ascjax.data.table import as_data
from ascjax.hypothesis_classes.base import BoundPair, HypothesisClass, LogTerms
from ascjax.solvers.beta_search import StoppingCriteria

# The search's unit is 1 nat in total, or this many per object if that is more: the rounding error of a total
# grows with the number of objects.
_MIN_UNIT_PER_OBJECT = 0.01
# In machine epsilons. I_β is a difference of log partition functions, which are much larger than itself.
_ZERO_TOLERANCE = 1000


def solve(model: object, xs: Sequence[PyTree], beta: Scalar | None) -> Information:
    """`information` at `beta`, or `capacity` if that is None. More than two instances give the mean over pairs."""
    if not isinstance(model, HypothesisClass):
        raise TypeError(f"Pass an instance of a subclass of ascjax.classes.HypothesisClass; got {model!r}.")
    _check_column_order(xs)
    instances = [jax.tree.map(as_data, x, is_leaf=lambda part: isinstance(part, list)) for x in xs]
    # Outside `jit`, so that `bind` validates concrete data and preprocesses them in float64.
    with jax.default_matmul_precision("highest"):
        pairs = [model.bind(x1, x2) for x1, x2 in itertools.combinations(instances, 2)]
    return compute_capacity(pairs) if beta is None else _compute_information(pairs, beta)


def _check_column_order(xs: Sequence[PyTree]) -> None:
    """DataFrames are converted to arrays, so the same names in another order would pair the wrong columns."""
    for parts in zip(*(x if isinstance(x, tuple) else (x,) for x in xs), strict=False):
        names = [list(part.columns) for part in parts if hasattr(part, "columns") and hasattr(part, "to_numpy")]
        if any(other != names[0] and set(other) == set(names[0]) for other in names[1:]):
            raise ValueError("The instances have the same columns in different orders. Reorder them to match.")


@jit_solver
def compute_capacity(pairs: Sequence[BoundPair]) -> Information:
    """The capacity of a hypothesis class that is already bound to each pair of its instances."""
    arrays, static = eqx.partition(pairs, eqx.is_array)
    fixed_pairs = eqx.combine(jax.lax.stop_gradient(arrays), static)

    def compute_nats(beta: Scalar) -> Scalar:
        return _compute_pairwise_nats(fixed_pairs, beta)[0].mean()

    initial_betas = fixed_pairs[0].compute_initial_betas()
    slope_tolerance = 1e-10 if initial_betas.dtype == jnp.float64 else 1e-6
    return maximize_over_beta(
        functools.partial(_compute_value_and_finite_slope, compute_nats),
        functools.partial(_compute_information, pairs),
        initial_betas,
        StoppingCriteria(slope_tolerance),
        jnp.maximum(1 / fixed_pairs[0].object_count, _MIN_UNIT_PER_OBJECT),
        relative=True,
        zero_tolerance=_ZERO_TOLERANCE,
    )


def _compute_value_and_finite_slope(function: Callable[[Scalar], Scalar], beta: Scalar) -> tuple[Scalar, Scalar]:
    """`compute_value_and_slope`, with a central difference in log β where the automatic derivative is not finite.

    A correct log Z can have a NaN derivative, for example if a dynamic program applies `logaddexp` to two -inf.
    """
    value, slope = compute_value_and_slope(function, beta)

    def compute_central_difference() -> Scalar:
        # Larger than the usual eps^(1/3), because cancellation makes the error of `function` much larger than eps.
        step = float(jnp.finfo(beta.dtype).eps) ** 0.25
        below, above = jax.lax.map(function, beta * jnp.array([math.exp(-step), math.exp(step)], beta.dtype))
        return (above - below) / (2 * step)

    return value, jax.lax.cond(jnp.isfinite(slope), lambda: slope, compute_central_difference)


@with_matmul_precision
def _compute_pairwise_nats(pairs: Sequence[BoundPair], beta: Scalar) -> tuple[Float[Array, " pairs"], LogTerms]:
    """I_β of each pair, and the terms of the first pair."""
    terms = [pair.compute_log_terms(beta) for pair in pairs]
    nats = [
        (pair_terms.log_transformations + pair_terms.log_overlap) / pair.object_count
        for pair_terms, pair in zip(terms, pairs, strict=True)
    ]
    return jnp.stack(nats), terms[0]


@jit_solver
def _compute_information(pairs: Sequence[BoundPair], beta: Scalar) -> Information:
    nats, terms = _compute_pairwise_nats(pairs, beta)
    nats = jnp.where(beta == 0, 0, nats)
    instance_count = (1 + math.isqrt(1 + 8 * len(pairs))) // 2
    rows, columns = np.triu_indices(instance_count, 1)
    pairwise_nats = jnp.full((instance_count, instance_count), jnp.nan)
    pairwise_nats = pairwise_nats.at[rows, columns].set(nats).at[columns, rows].set(nats)
    return Information(
        nats=nats.mean(),
        stderr=jnp.full((), jnp.nan),
        beta=beta,
        converged=jnp.isfinite(nats).all(),
        log_z1=terms.log_z1,
        log_z2=terms.log_z2,
        log_delta_z=terms.log_z1 + terms.log_z2 + terms.log_overlap,
        log_transformations=terms.log_transformations,
        pairwise_bits=pairwise_nats * BITS_PER_NAT,
    )
