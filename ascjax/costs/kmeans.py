from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Assignments, Scalar
from ascjax.costs.relational import RelationalCost, compute_average_association
from ascjax.data.precision import with_matmul_precision
from ascjax.data.similarity import Couplings, Similarity, as_similarity, couplings
from ascjax.data.table import centred_columns, typical_row


def _compute_moments(row: Float[Array, " d"]) -> Float[Array, " p"]:
    return jnp.concatenate([jnp.stack([jnp.ones((), row.dtype), jnp.sum(row**2)]), row])


def _compute_scatter(moments: Float[Array, " p"]) -> Scalar:
    return moments[1] - jnp.sum(moments[2:] * (moments[2:] / moments[0]))


# k-means on rows that are already centred. Columns of zeros do not change it.
SQUARED_DISTANCES = AdditiveCost(_compute_moments, _compute_scatter, name="KMeans")


class KMeans(RelationalCost):
    """k-means: R = Σ_ik q_ik ‖x_i - μ_k‖², where μ_k is the mean of the rows under q_k.

    A `Similarity` is read as the rows' inner products, diagonal included: kernel k-means.
    """

    def degree(self, x: Any) -> int:
        return 1 if isinstance(x, Similarity) else 2

    def prepare(self, x: Any) -> Float[Array, "n d"] | tuple[Couplings, Float[Array, " n"]]:
        if not isinstance(x, Similarity):
            return centred_columns(x)
        kernel = couplings(as_similarity(x), centred=True, keep_diagonal=True)
        return kernel, kernel.similarity.diagonal() - kernel.shift

    @with_matmul_precision
    def potentials(self, q: Assignments, data: Any) -> tuple[Scalar, Assignments]:
        if not isinstance(data, tuple):
            return SQUARED_DISTANCES.potentials(q, SQUARED_DISTANCES.prepare(data))
        kernel, squares = data
        distances = squares[:, None] + 2 * compute_average_association(q, kernel)[1]
        return jnp.sum(q * distances), distances

    def statistics(self, x: Any) -> Float[Array, "n d"] | None:
        return None if isinstance(x, Similarity) else centred_columns(x)

    def row_statistics(self, x: Any) -> Callable[[Any], Any] | None:
        if isinstance(x, Similarity) or type(self).statistics is not KMeans.statistics:
            return super().row_statistics(x)
        origin = typical_row(x)
        return lambda rows: x[rows] - origin
