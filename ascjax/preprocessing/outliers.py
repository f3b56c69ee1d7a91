"""Extreme values that no other instance confirms. A single one could take a cluster, and all the capacity with it."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ascjax.preprocessing.align import Instances, listed
from ascjax.preprocessing.settings import TUNING

_REMEDY = f"They were clipped to the {TUNING.max_outlier_share:.0%} and {1 - TUNING.max_outlier_share:.0%} quantiles."


def _compute_outlier_bounds(x: np.ndarray, has_one_unit: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's usual range, and how far from its middle a value adds a tenth to the sum of squares.

    That is never under 1.5 times the range, which for a Gaussian is 6 standard deviations.
    """
    columns = np.sort(x[:: max(1, len(x) // TUNING.fitted_rows)].T)  # NaN goes last
    last = np.count_nonzero(~np.isnan(columns), axis=1) - 1
    tail = np.ceil(TUNING.max_outlier_share * last).astype(int)
    low, high = columns[np.arange(len(columns)), [tail, last - tail]].astype(float)
    span = np.fmax.reduce(high - low) if has_one_unit else high - low
    return low, high, np.where(high > low, span * max(1.5, np.sqrt(len(x) / 160)), np.inf)


def clip_replicates(instances: Instances, names: Sequence[str], *, has_one_unit: bool) -> Instances:
    """The tables with such values clipped, and notes that name the rows.

    A row that is far out in every instance may belong to a rare cluster, and stays as it is. If the cost sees
    the columns in one unit, a value must be extreme beside the widest of them.
    """
    tables: list[Any] = instances.data
    if len(instances.ids) < TUNING.min_clipped_rows:
        return instances
    bounds = [_compute_outlier_bounds(x, has_one_unit) for x in tables]

    def compute_excess(x: np.ndarray, index: int) -> np.ndarray:
        low, high, reach = bounds[index]
        return np.nan_to_num(np.abs(x - (low + high) / 2) / reach)

    for index, (x, name) in enumerate(zip(tables, names, strict=True)):
        extremes = np.fmin.reduce(x, axis=None), np.fmax.reduce(x, axis=None)
        if max(compute_excess(value, index).max() for value in extremes) <= 1:
            continue
        low, high, reach = bounds[index]
        rows = np.flatnonzero(((x < (low + high) / 2 - reach) | (x > (low + high) / 2 + reach)).any(axis=1))
        excesses = [compute_excess(table[rows], other).max(axis=1) for other, table in enumerate(tables)]
        rows = rows[2 * np.min(excesses, axis=0) < np.sqrt(excesses[index]).clip(1)]
        if rows.size:
            clipped = np.array(x)
            clipped[rows] = np.where(compute_excess(x[rows], index) > 1, x[rows].clip(low, high), x[rows])
            note = f"{name} has outliers that another instance does not confirm, in rows {listed(instances.ids[rows])}."
            instances = _replace_table(instances, index, clipped, rows, note)
    return instances


def clip_single_table(instances: Instances, name: str) -> Instances:
    """With nothing to confirm a value, only those very far out are clipped, so that they do not set the scale.

    If their rows could be a cluster, they stay far out.
    """
    x: Any = instances.data[0]
    if len(x) < TUNING.min_clipped_rows:
        return instances
    low, high, reach = _compute_outlier_bounds(x, has_one_unit=False)
    limits = low - TUNING.background_width * reach, high + TUNING.background_width * reach
    is_extreme = (x < limits[0]) | (x > limits[1])
    if not (rows := np.flatnonzero(is_extreme.any(axis=1))).size:
        return instances
    note = f"{name} has outliers in rows {listed(instances.ids[rows])}."
    if rows.size <= TUNING.min_members:
        return _replace_table(instances, 0, np.where(is_extreme, x.clip(low, high), x), rows, note)
    notes = *instances.notes, f"{note} They were clipped to a limit far outside their column's usual range."
    return dataclasses.replace(instances, data=[np.where(is_extreme, x.clip(*limits), x)], notes=notes)


def _replace_table(instances: Instances, index: int, table: np.ndarray, rows: np.ndarray, note: str) -> Instances:
    return dataclasses.replace(
        instances,
        data=[table if position == index else x for position, x in enumerate(instances.data)],
        notes=(*instances.notes, f"{note} {_REMEDY}"),
        clipped_rows=np.union1d(instances.clipped_rows, rows),
    )
