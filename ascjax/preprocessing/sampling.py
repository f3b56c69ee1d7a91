"""Random streams, and samples of rows."""

from typing import Any

import numpy as np

from ascjax.preprocessing.settings import TUNING


def create_generator(seed: int, draw_index: int = -1) -> np.random.Generator:
    """The second entry keeps the stream apart from the user's `default_rng(seed)`, which may have made the data."""
    return np.random.default_rng([seed, 0xA5C, draw_index + 1])


def subsample(row_count: int, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most `limit` indices, in increasing order."""
    return np.arange(row_count) if row_count <= limit else np.sort(rng.choice(row_count, limit, replace=False))


def count_sample_rows(x: Any) -> int:
    """How many rows of `x` a dense sample may hold."""
    column_count = x.shape[1] if isinstance(x, np.ndarray) and x.ndim == 2 else 1
    return int(np.clip(TUNING.sample_entries // column_count, TUNING.tree_rows, TUNING.sample_rows))
