"""The mapping ψ between instances that do not share objects. `x2[psi]` lines up with `x1`."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ascjax.costs.validation import check_finite

MAX_ONE_TO_ONE = 5000  # rows; the assignment needs all n² distances, and up to n³ steps


def _in_one_space(x1: Any, x2: Any) -> list[np.ndarray]:
    tables = [np.asarray(x, dtype=float) for x in (x1, x2)]
    for number, table in enumerate(tables, 1):
        if table.ndim not in (1, 2) or table.size == 0:
            raise ValueError(f"Instance {number} must be a table with objects in rows; got shape {table.shape}.")
        check_finite(table, f"Instance {number}")
    first, second = (table.reshape(len(table), -1) for table in tables)
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"Rows are mapped by distance, so both instances need the same columns; got {first.shape[1]} "
            f"and {second.shape[1]}."
        )
    # Distances may be expanded into squares, which a large offset would swamp.
    centre = np.median(second, axis=0)
    return [first - centre, second - centre]


def nearest_neighbour(x1: Any, x2: Any) -> np.ndarray:
    """For each row of `x1`, the position of the nearest row of `x2` in Euclidean distance.

    The search uses a tree or blocks of rows, never all n × n distances. Neighbours are close whatever
    the data's structure, so capacity under this ψ keeps rising with k: do not choose k by it.
    """
    first, second = _in_one_space(x1, x2)
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=1).fit(second).kneighbors(first, return_distance=False)[:, 0]


def one_to_one(x1: Any, x2: Any) -> np.ndarray:
    """For each row of `x1`, a row of `x2` of its own, with the least total squared distance.

    `x2` needs at least as many rows as `x1`, and at most `MAX_ONE_TO_ONE`.
    """
    first, second = _in_one_space(x1, x2)
    if len(first) > len(second):
        raise ValueError(f"The {len(first)} rows of x1 cannot each have one of the {len(second)} rows of x2.")
    if len(second) > MAX_ONE_TO_ONE:
        raise ValueError(
            f"one_to_one takes at most {MAX_ONE_TO_ONE:,} rows; got {len(second):,}. Use nearest_neighbour."
        )
    return linear_sum_assignment(cdist(first, second, "sqeuclidean"))[1]
