from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Assignments, Decomposition, Scalar
from ascjax.costs.divergence import compute_count_divergence
from ascjax.costs.relational import RelationalCost
from ascjax.data.embedding import compute_spectral_coordinates, normalize_rows
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import is_traced
from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable
from ascjax.data.table import as_float

_PSEUDOCOUNT = 0.5  # events in each cluster, per column on average: Jeffreys' prior


def _compute_cluster_cost(profile: Float[Array, " d"], counts: Float[Array, " d"]) -> Scalar:
    pooled = counts + _PSEUDOCOUNT * len(profile) * profile
    # Relative to the table's own profile, which removes a large constant that float32 could not carry.
    return -jnp.sum(compute_count_divergence(pooled, pooled.sum() * profile))


class _MultinomialCost(AdditiveCost):
    def __init__(self, profile: Float[Array, " d"]):
        super().__init__(jnp.ravel, jax.tree_util.Partial(_compute_cluster_cost, profile))

    def observations_per_object(self, data: Any) -> Float[Array, " n"]:
        return (data @ jnp.ones((data.shape[1], 1)))[:, 0]


def _create_additive_cost(column_totals: Any) -> AdditiveCost:
    totals = column_totals + _PSEUDOCOUNT
    return _MultinomialCost(as_float(totals / totals.sum()))


def _check_counts(x: Any) -> Any:
    """`x` as an array or a `SparseTable`."""
    if isinstance(x, Similarity):
        raise ValueError("Histogram needs a table of counts, not a Similarity.")
    table = SparseTable.of(x) if hasattr(x, "tocsr") else x if isinstance(x, SparseTable | jax.Array) else np.asarray(x)
    values = table.values if isinstance(table, SparseTable) else table
    if not is_traced(values) and values.size and (minimum := np.asarray(values).min()) < 0:
        raise ValueError(f"Histogram needs counts, which are not negative; found {minimum:g}.")
    return table


class Histogram(RelationalCost):
    """Clusters of count profiles: R = -Σ_ik q_ik Σ_j x_ij log p_kj, the multinomial negative log-likelihood.

    p_k is the cluster's pooled counts, normalised. A row's total does not affect where it belongs, only how
    surely. Each cluster also holds d/2 pseudocounts with the whole table's profile, so that no
    logarithm is infinite. A SciPy sparse table stays sparse. Negative entries are refused.
    """

    @property
    def reads_sparse(self) -> bool:
        return True

    def degree(self, x: Any) -> None:
        return None

    def decompose(self, x: Any) -> Decomposition | None:
        table = _check_counts(x)
        if isinstance(table, SparseTable):
            return None
        return _create_additive_cost(table.sum(axis=0, dtype=float)).decompose(table)

    @with_matmul_precision
    def prepare(self, x: Any) -> tuple[Any, AdditiveCost]:
        table = _check_counts(x)
        table = jax.tree.map(jnp.asarray, table) if isinstance(table, SparseTable) else as_float(table)
        return table, _create_additive_cost((table.T @ jnp.ones((len(table), 1)))[:, 0])

    def potentials(self, q: Assignments, data: tuple[Any, AdditiveCost]) -> tuple[Scalar, Assignments]:
        table, additive_cost = data
        return additive_cost.potentials(q, table)

    def observations_per_object(self, data: tuple[Any, AdditiveCost]) -> Any:
        table, additive_cost = data
        return additive_cost.observations_per_object(table)

    def embed_objects(self, x: Any, data: Any, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
        """Correspondence analysis: the principal components of the row profiles under the χ² metric."""
        table = data[0]
        row_totals = self.observations_per_object(data)[:, None] + _PSEUDOCOUNT
        column_totals = table.T @ jnp.ones_like(row_totals) + _PSEUDOCOUNT
        roots = jnp.sqrt(row_totals)

        def multiply(vectors: Array) -> Array:
            image = table @ (table.T @ (vectors / roots) / column_totals) / roots
            return image - roots @ (roots.T @ vectors) / row_totals.sum()

        return normalize_rows(compute_spectral_coordinates(multiply, len(table), dimension, key))
