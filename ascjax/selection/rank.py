"""The sweep over ranks, and the rule that selects one."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from ascjax.coding.classes import compute_capacity
from ascjax.coding.result import Information
from ascjax.hypothesis_classes.arrays import AnyArray
from ascjax.hypothesis_classes.subspace import align_projections, compute_leading_components, project_tables

DEFAULT_MAX_RANK = 256
# The default sweep evaluates at least this many ranks, and at least `_MIN_EXTRA_RANKS` beyond the best one.
_INITIAL_COMPONENT_COUNT = 32
_MIN_EXTRA_RANKS = 8
# With more columns than this, decomposing the Gram matrix is slower than a truncated SVD.
_MAX_GRAM_COLUMNS = 1000
# The total nats that a component must add beyond what noise explains.
_MIN_EVIDENCE = 3.0

Table = Float[AnyArray, "n d"]


def _compute_components(table: Table, component_count: int) -> Float[AnyArray, "d r"]:
    """`compute_leading_components`, by a randomized truncated SVD where that is faster."""
    if table.shape[1] <= max(_MAX_GRAM_COLUMNS, 10 * component_count):
        return compute_leading_components(table, component_count)
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(table, component_count, n_iter=7, random_state=0)[2].T


def _estimate_autocorrelation_factor(noise: Float[np.ndarray, "n d"]) -> float:
    """Bartlett's variance inflation factor for the lag-1 autocorrelation between the rows of `noise`."""
    autocorrelation = np.einsum("ij,ij->", noise[1:], noise[:-1]) / np.einsum("ij,ij->", noise, noise)
    squared = min(autocorrelation**2, 1 - 1 / len(noise))
    return (1 + squared) / (1 - squared)


def _estimate_correlation_factor(noise: Float[np.ndarray, "n d"]) -> float:
    """n tr Σ² / (tr Σ)², where the columns of `noise` are independent draws with covariance Σ and a common mean."""
    samples = noise[:, :: math.ceil(noise.shape[1] / _MAX_GRAM_COLUMNS)]
    samples = samples - samples.mean(axis=1, keepdims=True)
    gram = samples.T @ samples
    degrees_of_freedom = samples.shape[1] - 1
    trace_ratio = np.sum(gram**2) / (np.trace(gram) ** 2 or 1)
    return len(noise) * (degrees_of_freedom * trace_ratio - 1) / (degrees_of_freedom - 1)


def compute_complexity_penalty(tables: Sequence[Table], object_count: int) -> float:
    """The total nats that each component must add to be selected.

    A component of pure noise can add half a χ² variable. Noise that is concentrated in few rows, or correlated
    between rows, multiplies that by the factor by which it reduces their effective number. The rows are either the
    objects, which may be ordered in time, or the features, which may have any correlation.
    """
    row_count, column_count = tables[0].shape
    penalty = _MIN_EVIDENCE + math.log(row_count) / 2
    noise = np.asarray(tables[0] - tables[1])
    squared_norms = np.einsum("ij,ij->i", noise, noise)
    if not squared_norms.any():
        return penalty
    heteroscedasticity = np.mean((squared_norms / squared_norms.mean()) ** 2) / (1 + 2 / column_count)
    if row_count == object_count:
        dependence = _estimate_autocorrelation_factor(noise)
    else:
        dependence = _estimate_correlation_factor(noise)
    return penalty * float(max(np.clip(heteroscedasticity, 1, math.sqrt(row_count)), dependence))


def sweep_ranks(tables: Sequence[Table], object_count: int, max_rank: int | None) -> tuple[list[Information], int]:
    """The capacity per object of each rank from 0, and the best rank after `compute_complexity_penalty`.

    If `max_rank` is None, the sweep stops some ranks beyond the best one, and computes components on demand.
    """
    penalty = compute_complexity_penalty(tables, object_count)
    last_rank = min(tables[0].shape[1], DEFAULT_MAX_RANK if max_rank is None else max_rank)
    results: list[Information] = []
    penalized_nats: list[float] = []
    component_count = -1
    best_rank = 0
    for rank in range(last_rank + 1):
        if rank > component_count:
            if max_rank is None:
                component_count = min(last_rank, max(_INITIAL_COMPONENT_COUNT, 4 * component_count))
            else:
                component_count = last_rank
            bases = [_compute_components(table, component_count) for table in tables]
            projections = project_tables(tables, bases, object_count)
        results.append(compute_capacity([align_projections(projections, rank)]))
        penalized_nats.append(object_count * float(results[-1].nats) - penalty * rank)
        best_rank = int(np.nanargmax(penalized_nats))
        stop_rank = max(_INITIAL_COMPONENT_COUNT, best_rank + max(_MIN_EXTRA_RANKS, best_rank // 2))
        if max_rank is None and rank >= stop_rank:
            break
    return results, best_rank
