"""The type of each column of a mixed table: binary, one level of a categorical variable, or continuous.

The types are arrays and not static values, so they can be inferred from a traced table, and all tables with the same
number of columns share compiled code. A table on the host is read in blocks, in its own precision.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ascjax.data.pytrees import is_traced

type RowReader = Callable[[Any], Any]

_BLOCK_ENTRIES = 1 << 20  # bounds the temporary arrays, so that a memory-mapped table is never copied


class ColumnTypes(NamedTuple):
    """What `infer_column_types` found. A constant column is discrete, with a `frequency` of 0.

    Attributes:
        is_discrete: whether the column has at most two values, of which the higher one counts as 1.
        is_level: whether it is one of several adjacent indicator columns of one variable.
        frequency: of the higher value in a discrete column.
        origin, scale: (x - origin) / scale is 0 or 1 in a discrete column, and standardised in any other.
    """

    is_discrete: Bool[ArrayLike, " d"]
    is_level: Bool[ArrayLike, " d"]
    frequency: Float[ArrayLike, " d"]
    origin: Float[ArrayLike, " d"]
    scale: Float[ArrayLike, " d"]

    def standardize_rows(self, rows: Any) -> tuple[Float[ArrayLike, "n d"], Bool[ArrayLike, "n d"]]:
        """The scaled values, with 0 where one is missing, and whether each is present."""
        library = _get_library(rows)
        is_present = ~library.isnan(rows)
        values = (library.where(is_present, rows, self.origin) - self.origin) / self.scale
        return library.where(self.is_discrete, values > 0.5, values), is_present


def _get_library(table: Any) -> Any:
    return jnp if isinstance(table, jax.Array) else np


def _find_levels(table: Any, column: int, max_levels: int) -> Any:
    """The column's distinct values, padded with NaN to `max_levels`."""
    values = table[:, column]
    if is_traced(values):
        return jnp.unique(jax.lax.stop_gradient(values), size=max_levels, fill_value=jnp.nan)
    values = np.unique(np.asarray(values, float))
    values = values[~np.isnan(values)]
    if len(values) > max_levels:
        raise ValueError(
            f"The categorical column {column} has {len(values)} distinct values, but max_levels is {max_levels}. "
            "Raise max_levels, or remove the column from categorical."
        )
    return np.pad(values, (0, max_levels - len(values)), constant_values=np.nan)


def create_indicator_reader(table: Any, categorical: Sequence[int], max_levels: int) -> RowReader:
    """Reads rows as floats: `max_levels` indicator columns for each column in `categorical`, then all other columns."""
    library = _get_library(table)
    column_count = table.shape[1]
    if invalid := [column for column in categorical if not -column_count <= column < column_count]:
        raise ValueError(f"categorical names the column {invalid[0]}, but the table has {column_count} columns.")
    columns = np.unique(np.array(categorical, int) % column_count)
    other_columns = np.setdiff1d(np.arange(column_count), columns)
    levels = library.asarray([_find_levels(table, column, max_levels) for column in columns])

    def read_rows(indices: Any) -> Any:
        rows = library.asarray(table[indices], dtype=float)
        if not len(columns):
            return rows
        codes = rows[:, columns, None]
        # A traced column cannot be checked against `max_levels`, so an excess level makes the cost NaN.
        indicators = library.where(codes > levels[:, -1:], np.inf, codes == levels)
        indicators = library.where(library.isnan(codes), np.nan, indicators)
        return library.hstack([indicators.reshape(len(rows), -1), rows[:, other_columns]])

    return read_rows


@jax.jit
def _find_level_columns(
    first_compatible: Int[Array, " d"], one_counts: Int[Array, " d"], present_counts: Int[Array, " d"]
) -> Bool[Array, " d"]:
    """The columns that lie in a run with exactly one 1 in each row where it is present.

    Column j can share a run with the columns from `first_compatible[j]` on, none of which is 1 in the same row.
    Such a run is complete once it holds as many ones as rows.
    """
    columns = jnp.arange(len(one_counts))
    cumulative_counts = jnp.pad(jnp.cumsum(one_counts), (1, 0))

    def extend_run(start: Array, column: Array) -> tuple[Array, Array]:
        start = jnp.maximum(start, first_compatible[column])
        is_complete = cumulative_counts[column + 1] - cumulative_counts[start] == present_counts[column]
        return jnp.where(is_complete, column + 1, start), jnp.where(is_complete, start, len(columns))

    run_starts = jax.lax.scan(extend_run, columns[0], columns)[1]
    return jax.lax.cummin(run_starts, reverse=True) <= columns


def infer_column_types(read_rows: RowReader, row_count: int) -> ColumnTypes:
    first_row = read_rows(slice(1))
    library = _get_library(first_row)
    columns = np.arange(first_row.shape[1])
    block_size = max(_BLOCK_ENTRIES // len(columns), 1) if library is np else row_count

    def map_blocks(function: Callable[[Any, Any], tuple[Any, ...]]) -> list[Any]:
        """The results of `function(rows, is_present)`, each with a first axis of blocks."""
        blocks = (read_rows(slice(start, start + block_size)) for start in range(0, row_count, block_size))
        results = [function(rows, ~library.isnan(rows)) for rows in blocks]
        return [library.stack(parts) for parts in zip(*results, strict=True)]

    def find_extremes(rows: Any, is_present: Any) -> tuple[Any, ...]:
        lowest = rows.min(axis=0, where=is_present, initial=np.inf)
        return lowest, rows.max(axis=0, where=is_present, initial=-np.inf), is_present.sum(axis=0)

    minima, maxima, counts = map_blocks(find_extremes)
    present_counts = counts.sum(axis=0)
    lowest = library.where(present_counts > 0, minima.min(axis=0), 0)
    highest = library.where(present_counts > 0, maxima.max(axis=0), 0)
    extent = library.where(highest > lowest, highest - lowest, 1)

    def normalize_range(rows: Any, is_present: Any) -> Any:
        return (library.where(is_present, rows, lowest) - lowest) / extent

    def summarize_block(rows: Any, is_present: Any) -> tuple[Any, ...]:
        is_one = (rows == highest) & (highest > lowest)
        after_last_one = library.maximum.accumulate(library.where(is_one, columns + 1, 0), axis=1)
        after_conflict = library.where(is_one[:, 1:], after_last_one[:, :-1], 0)
        after_conflict = library.where(is_present[:, 1:] == is_present[:, :-1], after_conflict, columns[1:])
        return (
            (is_one | (rows == lowest) | ~is_present).all(axis=0),
            library.pad(after_conflict.max(axis=0), (1, 0)),
            is_one.sum(axis=0),
            normalize_range(rows, is_present).sum(axis=0),
        )

    are_discrete, after_conflicts, one_counts, sums = map_blocks(summarize_block)
    is_discrete = are_discrete.all(axis=0)
    divisors = present_counts.clip(1)
    mean = sums.sum(axis=0) / divisors

    def sum_squares(rows: Any, is_present: Any) -> tuple[Any, ...]:
        return (((normalize_range(rows, is_present) - mean) ** 2).sum(axis=0, where=is_present),)

    variance = map_blocks(sum_squares)[0].sum(axis=0) / divisors
    first_compatible = library.where(is_discrete, after_conflicts.max(axis=0), columns + 1)
    return ColumnTypes(
        is_discrete=is_discrete,
        is_level=_find_level_columns(first_compatible, one_counts.sum(axis=0), present_counts),
        frequency=one_counts.sum(axis=0) / divisors,
        origin=lowest + library.where(is_discrete, 0, extent * mean),
        scale=extent * library.sqrt(library.where(is_discrete, 1, variance)),
    )
