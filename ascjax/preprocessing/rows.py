"""Which rows of a table to model, in an order that depends on neither that of the rows nor that of the columns."""

import numpy as np
import pandas as pd

from ascjax.preprocessing.comparison import MAX_COMPONENTS
from ascjax.preprocessing.coordinates import RIDGE, estimate_rounding_steps
from ascjax.preprocessing.sampling import subsample
from ascjax.preprocessing.settings import TUNING
from ascjax.preprocessing.transforms import fit_scaler


def label_equal_rows(x: np.ndarray) -> np.ndarray:
    """Labels from 0, which equal rows share."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(x + 0.0), index=False))[0]  # -0.0 + 0.0 is 0.0


def count_distinct_values(x: np.ndarray) -> np.ndarray:
    """In each column, NaN aside."""
    return 1 + np.count_nonzero(np.diff(np.sort(x, axis=0), axis=0) > 0, axis=0)


def count_repeated_rows(x: np.ndarray) -> int:
    """The number of distinct rows if they are clusters without noise, else 0. `x` has no missing value.

    They must be repeated often, and be the values of one variable: combinations of several are no clusters.
    """
    _, firsts, copy_counts = np.unique(label_equal_rows(x), return_index=True, return_counts=True)
    count = len(firsts)
    if count == 1:
        return 1
    if count > MAX_COMPONENTS or np.median(copy_counts) < min(count, TUNING.max_distinct_rows):
        return 0
    rank = np.linalg.matrix_rank(fit_scaler(x[firsts])(x[firsts]), rtol=RIDGE)
    identifying_count = np.count_nonzero(count_distinct_values(x[firsts]) == count)
    # Many values along one line are a rounded measurement.
    is_identified = min(identifying_count, rank) > (count > TUNING.max_distinct_rows)
    return count if is_identified or count == rank + 1 else 0


def sort_rows(x: np.ndarray) -> np.ndarray:
    """An order in which random draws meet the same objects, whatever the units and the order of rows and columns."""
    if x.size > TUNING.sample_entries:
        return np.arange(len(x))
    standardized = np.nan_to_num(fit_scaler(x)(x))
    return np.argsort(np.sum((standardized + np.pi) ** 2, axis=1).round(9), kind="stable")


def select_observations(x: np.ndarray) -> np.ndarray:
    """The indices of the rows that are separate observations.

    Copies that are typical of the table are left out, unless its columns have so few values that rows coincide
    by chance. A row with many more copies than the others is a cluster, and keeps them.
    """
    if x.size > TUNING.sample_entries:
        return np.arange(len(x))
    _, firsts, copy_counts = np.unique(label_equal_rows(x), return_index=True, return_counts=True)
    value_counts = count_distinct_values(x[firsts])
    # Binary columns are left out, because the indicators of one variable do not vary independently.
    if np.log(value_counts[value_counts > 2]).sum() > 1.5 * np.log(len(firsts)):  # under √n coincidences are expected
        copy_counts = (copy_counts // int(np.quantile(copy_counts, 0.9, method="higher"))).clip(1)
    elif len(firsts) > MAX_COMPONENTS:  # fewer rows can have equal counts by design
        copy_counts = copy_counts // np.gcd.reduce(copy_counts)
    rows = np.repeat(firsts, copy_counts)
    return rows[sort_rows(x[rows])]


def fill_from_neighbors(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each missing value from the nearest row that has it. A mean would pile up into a false cluster."""
    is_missing = np.isnan(x)
    if not is_missing.any():
        return x
    values = np.nan_to_num(fit_scaler(x)(x)).astype(np.float32)
    is_present = (~is_missing).astype(np.float32)
    rows = np.flatnonzero(is_missing.any(axis=1))
    donors = subsample(len(x), TUNING.tree_rows, rng)
    squares = values[rows] ** 2 @ is_present[donors].T + is_present[rows] @ values[donors].T ** 2
    squares -= 2 * values[rows] @ values[donors].T
    # One imaginary column at a typical distance ranks donors that share few columns, and breaks ties at random.
    distances = (squares + 2 + rng.random(squares.shape, np.float32) / 100) / (
        is_present[rows] @ is_present[donors].T + 1
    )
    filled = np.array(x)
    pending_rows, columns = np.nonzero(is_missing[rows])
    for ranked in np.argsort(distances, axis=1).T:
        filled[rows[pending_rows], columns] = x[donors[ranked[pending_rows]], columns]
        is_pending = np.isnan(filled[rows[pending_rows], columns])
        pending_rows, columns = pending_rows[is_pending], columns[is_pending]
        if not len(columns):
            break
    filled[rows[pending_rows], columns] = np.nan_to_num(np.fmax.reduce(x, axis=0))[columns]  # no donor has these
    return filled


def add_dequantization_noise(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each value spread over its column's rounding step, since ties would pass for tight clusters.

    A table of only a few distinct rows is left alone: there the ties are the clusters.
    """
    steps = estimate_rounding_steps(x)
    if not (columns := np.flatnonzero(steps)).size or count_repeated_rows(x):
        return x
    x = np.array(x)
    x[:, columns] += steps[columns] * rng.uniform(-0.5, 0.5, (len(x), len(columns)))
    return x
