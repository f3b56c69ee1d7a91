import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Assignments, Decomposition, Scalar
from ascjax.costs.column_types import ColumnTypes, create_indicator_reader, infer_column_types
from ascjax.costs.divergence import compute_count_divergence
from ascjax.costs.mixture import RIDGE
from ascjax.costs.relational import RelationalCost
from ascjax.data.objects import is_container
from ascjax.data.table import as_float

_PRIOR_ROWS = 1.0  # in each cluster, with the whole table's distribution: Jeffreys' prior for a balanced binary column


class _Columns(NamedTuple):
    is_discrete: Bool[Array, " d"]
    is_level: Bool[Array, " d"]
    frequency: Float[Array, " d"]


def _compute_statistics(columns: _Columns, row: tuple[Array, Array]) -> Float[Array, " p"]:
    """For each column: the value; whether it is 0 if discrete, or else its square; and whether it is present."""
    values, is_present = row
    second_statistics = jnp.where(columns.is_discrete, 1 - values, values**2)
    return jnp.concatenate([values, is_present * second_statistics, is_present])


def _compute_cluster_cost(columns: _Columns, sums: Float[Array, " p"]) -> Scalar:
    first_sums, second_sums, counts = sums.reshape(3, -1)
    counts = counts + _PRIOR_ROWS

    # The branch that a column does not use must stay finite, or its derivative would be NaN.
    is_varying = columns.is_discrete & (columns.frequency > 0)
    frequencies = jnp.where(is_varying, jnp.stack([columns.frequency, 1 - columns.frequency]), 1)
    observed = jnp.where(is_varying, jnp.stack([first_sums, second_sums]), 0) + _PRIOR_ROWS * frequencies
    divergences = compute_count_divergence(observed, counts * frequencies)
    # The zeros of a level's column are the ones of its variable's other columns, so they are not counted again.
    discrete_costs = -jnp.sum(divergences, where=jnp.stack([is_varying, is_varying & ~columns.is_level]))

    variances = (second_sums + _PRIOR_ROWS) / counts - (first_sums / counts) ** 2
    variances = jnp.where(columns.is_discrete, 1, (variances + RIDGE) / (1 + RIDGE))
    return discrete_costs + jnp.sum(counts * jnp.log(variances)) / 2


class _MixedColumnCost(AdditiveCost):
    def __init__(self, types: ColumnTypes):
        columns = _Columns(jnp.asarray(types.is_discrete), jnp.asarray(types.is_level), as_float(types.frequency))
        bind = jax.tree_util.Partial
        super().__init__(bind(_compute_statistics, columns), bind(_compute_cluster_cost, columns))

    def observations_per_object(self, data: Any) -> Float[Array, " n"]:
        return jnp.split(data, 3, axis=1)[2].sum(axis=1)


class LatentClass(RelationalCost):
    """Latent class analysis: binary, categorical and continuous columns that are independent within each cluster.

    R is the negative log-likelihood at its best fit, less that of one cluster. A column with two distinct values is
    a Bernoulli variable. Adjacent such columns with exactly one 1 in each row are one categorical variable. Any
    other column is Gaussian, with a mean and a variance for each cluster. No column's unit matters. NaN is a missing
    value, and is left out. Each cluster also holds one row with the whole table's distribution, so that no
    probability or variance is 0.

    Args:
        categorical: the indices of columns whose values are codes of categories.
        max_levels: the most distinct values in any of those columns. It fixes the array shapes, as `jit` requires.
            More values are an error, or make the cost NaN if the table is traced.
    """

    categorical: tuple[int, ...] = eqx.field(static=True)
    max_levels: int = eqx.field(static=True)

    def __init__(self, categorical: Iterable[int] = (), max_levels: int = 8):
        try:
            self.categorical = tuple(map(_convert_index, categorical))
        except TypeError:
            raise TypeError(f"categorical must be a list of column indices; got {categorical!r}.") from None
        if not isinstance(max_levels, int | np.integer) or max_levels < 2:
            raise ValueError(f"max_levels must be an integer of at least 2; got {max_levels!r}.")
        self.max_levels = int(max_levels)

    @property
    def allows_missing(self) -> bool:
        return True

    def degree(self, x: Any) -> int:
        return 0

    def decompose(self, x: Any) -> Decomposition:
        if is_container(x) or hasattr(x, "tocsr"):
            raise ValueError(f"LatentClass needs a dense table, not a {type(x).__name__}.")
        table = as_float(x) if isinstance(x, jax.Array) else np.asarray(x)
        read_rows = create_indicator_reader(table.reshape(len(table), -1), self.categorical, self.max_levels)
        types = infer_column_types(read_rows, len(table))
        return Decomposition(_MixedColumnCost(types), lambda indices: types.standardize_rows(read_rows(indices)))

    def prepare(self, x: Any) -> tuple[Float[Array, "n p"], AdditiveCost]:
        additive_cost, read_rows = self.decompose(x)
        return additive_cost.prepare(read_rows(slice(None))), additive_cost

    def potentials(self, q: Assignments, data: tuple[Any, AdditiveCost]) -> tuple[Scalar, Assignments]:
        statistics, additive_cost = data
        return additive_cost.potentials(q, statistics)

    def observations_per_object(self, data: tuple[Any, AdditiveCost]) -> Any:
        statistics, additive_cost = data
        return additive_cost.observations_per_object(statistics)

    def splitting_coordinates(self, data: tuple[Any, AdditiveCost]) -> Float[Array, "n p"]:
        values, _, is_present = jnp.split(data[0], 3, axis=1)
        return is_present * (values - values.sum(axis=0) / is_present.sum(axis=0).clip(1))


def _convert_index(index: Any) -> int:
    if isinstance(index, bool):  # a mask would be read as the columns 0 and 1
        raise TypeError
    return operator.index(index)
