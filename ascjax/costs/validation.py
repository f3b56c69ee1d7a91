"""Refusing a malformed problem before any work starts. Values are checked only where they are not traced."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Cost, Custom, NotScalarError
from ascjax.data.objects import count_objects
from ascjax.data.pytrees import is_traced


def check_k(k: Any, n: int) -> int:
    try:
        k = operator.index(k)
    except TypeError:
        raise TypeError(f"k must be a whole number, and static under jit; got {k!r}.") from None
    if not 1 <= k <= n:
        raise ValueError(f"k must be between 1 and the number of objects, {n}; got k={k}.")
    return k


def check_cluster_counts(k: Any, object_count: int) -> tuple[int, ...]:
    """One value of k, or several."""
    values = k if is_k_range(k) else [k]
    if not (cluster_counts := tuple(check_k(value, object_count) for value in values)):
        raise ValueError("k is empty: give at least one number of clusters.")
    return cluster_counts


def is_k_range(k: Any) -> bool:
    return isinstance(k, Iterable) and not isinstance(k, str) and getattr(k, "ndim", 1) > 0


def check_beta(beta: Any) -> None:
    if np.ndim(beta) != 0:
        raise ValueError(f"beta must be a scalar; got shape {np.shape(beta)}. Use jax.vmap for several.")
    if not is_traced(beta) and not 0 <= np.asarray(beta) < np.inf:
        raise ValueError(f"beta must be finite and not negative; got {beta}.")


def check_finite(
    x: Any,
    name: str,
    ids: Sequence[Any] | None = None,
    columns: Sequence[Any] | None = None,
    *,
    allows_missing: bool = False,
) -> None:
    for leaf in jax.tree.leaves(x):
        if is_traced(leaf) or not getattr(leaf, "is_fully_addressable", True):
            continue
        values = np.atleast_1d(leaf)
        if values.dtype.kind != "f":
            continue
        # The extremes need no mask as large as the data.
        reducers: tuple[Any, Any] = (np.fmin, np.fmax) if allows_missing else (np.minimum, np.maximum)
        if np.isfinite([reducer.reduce(values, axis=None, initial=0) for reducer in reducers]).all():
            continue
        invalid = np.argwhere(np.isinf(values) if allows_missing else ~np.isfinite(values))
        row, *rest = (int(index) for index in invalid[0])
        location = f"row {row if ids is None else np.asarray(ids[row : row + 1]).tolist()[0]!r}"
        if len(rest) == 1:
            location += f", column {rest[0] if columns is None else columns[rest[0]]!r}"
        kind = "a missing value (NaN)" if np.isnan(values[tuple(invalid[0])]) else "an infinite value"
        others = f", and {len(invalid) - 1} more values that are not finite" if len(invalid) > 1 else ""
        raise ValueError(f"{name} has {kind} in {location}{others}.")


def check_same_objects(xs: Sequence[Any]) -> int:
    sizes = [count_objects(x) for x in xs]
    if len(set(sizes)) > 1:
        raise ValueError(f"The instances must hold the same objects, but their numbers of rows differ: {sizes}.")
    return sizes[0]


def check_cost(cost: Cost, x: Any, k: int) -> None:
    """Trace a user's cost once, to see that it returns one real number."""
    if not isinstance(cost, Custom | AdditiveCost):
        return
    q = jax.ShapeDtypeStruct((count_objects(x), k), jnp.result_type(float))
    value = jax.eval_shape(cost, q, x)
    if getattr(value, "shape", None) != () or not jnp.issubdtype(value.dtype, jnp.floating):
        found = f"{value.dtype} of shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
        raise NotScalarError(f"The cost {cost.name} must return one real scalar; it returned {found}.")


def check_problem(cost: Cost, xs: Sequence[Any], k: Any) -> int:
    """Returns k as an int."""
    k = check_k(k, check_same_objects(xs))
    for number, x in enumerate(xs, 1):
        check_finite(x, f"Instance {number}", allows_missing=cost.allows_missing)
        check_cost(cost, x, k)
    return k
