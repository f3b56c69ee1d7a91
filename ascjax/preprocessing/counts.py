"""Whether a table of whole numbers holds counts of events, which can be split event by event."""

from typing import Any

import numpy as np
from scipy import sparse

from ascjax.preprocessing.settings import TUNING
from ascjax.preprocessing.splits import are_counts


def _compute_expected_counts(x: np.ndarray) -> np.ndarray:
    """Each row's depth times each column's mean, from the values that are present."""
    is_present = ~np.isnan(x)
    means = np.nansum(x, axis=0) / is_present.sum(axis=0).clip(1)
    return np.outer(np.nansum(x, axis=1) / (is_present @ means).clip(np.finfo(np.float32).tiny), means)


def fill_counts(x: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(x), _compute_expected_counts(x).round(), x)


def is_count_table(x: Any) -> bool:
    """Ratings, pixels and rounded measurements are whole numbers too.

    But they pile up at a ceiling that the columns share, or their variance does not grow with their mean as that
    of Poisson counts does.
    """
    if x.shape[1] <= TUNING.count_columns:
        return False
    if sparse.issparse(x):
        return are_counts(x.data)
    sample = x[:: x.size // TUNING.sample_entries + 1]
    values = np.nan_to_num(sample)
    has_ceiling = np.mean(values.max(axis=0) == values.max()) > 1 / 4
    if has_ceiling or not are_counts(values) or np.nanmin(sample) > 0 or not are_counts(np.nan_to_num(x)):
        return False
    if 2 * np.count_nonzero(values) < values.size:
        return True
    expected = _compute_expected_counts(sample)
    is_scored = ~np.isnan(sample) & (expected > 0)
    dispersions = np.divide((values - expected) ** 2, expected, out=np.zeros(values.shape), where=is_scored)
    row_dispersions = dispersions.sum(axis=1) / is_scored.sum(axis=1).clip(1)
    shallow, *_, deep = np.array_split(row_dispersions[np.argsort(expected.sum(axis=1))], min(3, len(values) + 1))
    return bool(deep.size and deep.mean() > TUNING.min_dispersion * max(shallow.mean(), 1))
