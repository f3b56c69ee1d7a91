"""Learnable maps from data to what a cost sees. Put one in front of a cost with `Encoded`."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.costs.base import Assignments, Cost, CostFunction, Decomposition, Scalar, as_cost
from ascjax.costs.kmeans import KMeans
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import StaticLeaves
from ascjax.data.similarity import Similarity
from ascjax.data.sparse_table import SparseTable
from ascjax.data.table import as_float, centred_columns
from ascjax.learning.reliability import feature_weights, metric, typical_distance

__all__ = ["Encoded", "Encoder", "FeatureWeights", "GaussianKernel", "LinearMetric"]

_MAX_KERNEL_OBJECTS = 10_000


class Encoder(eqx.Module):
    """An encoder that sees the whole table at once, and so may return a `Similarity`.

    Reordering the objects must only reorder its result.
    """

    @abc.abstractmethod
    def __call__(self, table: Float[Array, "n d"]) -> Float[Array, "n p"] | Similarity: ...

    def suggested_by(self, tables: Sequence[np.ndarray]) -> Self | None:
        """A start for learning, computed from the instances. With None, `learn` searches for one."""
        return None


def _with_columns(table: Array, features: int, encoder: Encoder) -> Float[Array, "n d"]:
    table = table.reshape(len(table), -1)
    if table.shape[1] != features:
        raise ValueError(f"{type(encoder).__name__} was made for {features} features; the data have {table.shape[1]}.")
    return table


class FeatureWeights(Encoder):
    """Multiplies each of `features` columns by a positive weight, at first 1."""

    log_weights: Float[Array, " d"]

    def __init__(self, features: int):
        self.log_weights = jnp.zeros(features)

    @property
    def weights(self) -> Float[Array, " d"]:
        return jnp.exp(self.log_weights)

    def __call__(self, table: Float[Array, "n d"]) -> Float[Array, "n d"]:
        return _with_columns(table, len(self.log_weights), self) * self.weights

    def suggested_by(self, tables: Sequence[np.ndarray]) -> Self:
        return eqx.tree_at(lambda encoder: encoder.log_weights, self, as_float(np.log(feature_weights(tables))))


class LinearMetric(Encoder):
    """Maps rows to `rows @ matrix`, of shape (features, rank). At first it keeps the first `rank` columns.

    The matrix is held as a scale per feature times a mixing matrix, so that learning ignores units.
    """

    log_scales: Float[Array, " d"]
    mixing: Float[Array, "d rank"]

    def __init__(self, features: int, rank: int | None = None):
        if rank is not None and not 1 <= rank <= features:
            raise ValueError(f"rank must be between 1 and the number of features, {features}; got {rank}.")
        self.log_scales, self.mixing = jnp.zeros(features), jnp.eye(features, rank)

    @property
    def matrix(self) -> Float[Array, "d rank"]:
        return jnp.exp(self.log_scales)[:, None] * self.mixing

    @with_matmul_precision
    def __call__(self, table: Float[Array, "n d"]) -> Float[Array, "n rank"]:
        return _with_columns(table, len(self.log_scales), self) @ self.matrix

    def suggested_by(self, tables: Sequence[np.ndarray]) -> Self:
        scales, mixing = metric(tables, self.mixing.shape[1])
        return eqx.tree_at(lambda e: (e.log_scales, e.mixing), self, (as_float(np.log(scales)), as_float(mixing)))


class GaussianKernel(Encoder):
    """The similarity exp(-‖x_i - x_j‖² / 2σ²), with one bandwidth σ or one per feature.

    It builds n × n numbers, so it refuses more than 10,000 objects.
    """

    log_bandwidth: Float[Array, "*d"]

    def __init__(self, bandwidth: Any = 1.0):
        if not isinstance(bandwidth, jax.core.Tracer) and not np.all(np.isfinite(bandwidth) & np.greater(bandwidth, 0)):
            raise ValueError(f"bandwidth must be positive and finite; got {bandwidth}.")
        self.log_bandwidth = jnp.log(as_float(bandwidth))

    @property
    def bandwidth(self) -> Float[Array, "*d"]:
        return jnp.exp(self.log_bandwidth)

    @with_matmul_precision
    def __call__(self, table: Float[Array, "n d"]) -> Similarity:
        if len(table) > _MAX_KERNEL_OBJECTS:
            raise ValueError(f"GaussianKernel takes at most {_MAX_KERNEL_OBJECTS:,} objects; got {len(table):,}.")
        if self.log_bandwidth.ndim:
            table = _with_columns(table, len(self.log_bandwidth), self)
        rows = centred_columns(table) / self.bandwidth
        halves = jnp.sum(rows**2, axis=1) / 2
        # Rounding would otherwise spoil the diagonal of a narrow kernel.
        exponents = jnp.where(jnp.eye(len(rows), dtype=bool), 0, rows @ rows.T - halves[:, None] - halves)
        return Similarity(jnp.exp(jnp.where(exponents > 0, 0, exponents)))

    def suggested_by(self, tables: Sequence[np.ndarray]) -> Self:
        weights = feature_weights(tables) if self.log_bandwidth.ndim else np.ones(())
        bandwidth = typical_distance([table * weights for table in tables]) / weights
        return eqx.tree_at(lambda encoder: encoder.log_bandwidth, self, as_float(np.log(bandwidth)))


class Encoded(Cost):
    """`cost`, by default k-means, on what `encoder` makes of the data. Both may have parameters.

    `encoder` maps one object to its features, as Equinox's layers do, or it is an `Encoder`.
    """

    _encoder: StaticLeaves
    cost: Cost

    def __init__(self, encoder: Callable[[Array], Any], cost: Cost | CostFunction | None = None):
        if isinstance(encoder, type | Cost) or not callable(encoder):
            raise TypeError(f"The encoder comes first, and must be a model such as FeatureWeights(d); got {encoder!r}.")
        self._encoder = StaticLeaves(encoder)
        self.cost = KMeans() if cost is None else as_cost(cost)

    @property
    def encoder(self) -> Any:
        return self._encoder.value

    @property
    def name(self) -> str:
        return f"{self.cost.name} on {getattr(self.encoder, '__name__', type(self.encoder).__name__)}"

    @property
    def exchangeable(self) -> bool:
        return self.cost.exchangeable

    @property
    def anonymous(self) -> bool:
        return self.cost.anonymous

    @property
    def allows_sampling(self) -> bool:
        return self.cost.allows_sampling

    def encode(self, x: Any) -> Float[Array, "n p"] | Similarity:
        """What the cost sees of the objects in the rows of `x`."""
        if isinstance(x, Similarity | SparseTable) or hasattr(x, "tocsr"):
            raise TypeError(f"An encoder needs a dense table with objects in rows, not a {type(x).__name__}.")
        return _encode(self, as_float(x))

    def __call__(self, q: Assignments, x: Any) -> Scalar:
        return self.cost(q, self.encode(x))

    def prepare(self, x: Any) -> Any:
        return self.cost.prepare(self.encode(x))

    def potentials(self, q: Assignments, data: Any) -> tuple[Scalar, Assignments]:
        return self.cost.potentials(q, data)

    def statistics(self, x: Any) -> Float[Array, "n p"] | None:
        return self.cost.statistics(self.encode(x))

    def row_statistics(self, x: Any) -> Callable[[Any], Any] | None:
        return self.cost.row_statistics(self.encode(x))

    def decompose(self, x: Any) -> Decomposition | None:
        return self.cost.decompose(self.encode(x))

    def observations_per_object(self, data: Any) -> Float[Array, " n"] | None:
        return self.cost.observations_per_object(data)

    def splitting_coordinates(self, data: Any) -> Float[Array, "n p"] | None:
        return self.cost.splitting_coordinates(data)

    def embed_objects(self, x: Any, data: Any, dimension: int, key: PRNGKeyArray) -> Float[Array, "n p"]:
        return self.cost.embed_objects(self.encode(x), data, dimension, key)


@jax.jit
@with_matmul_precision
def _encode(encoded: Encoded, table: Array) -> Float[Array, "n p"] | Similarity:
    encoder = encoded.encoder
    return encoder(table) if isinstance(encoder, Encoder) else jax.vmap(encoder)(table).reshape(len(table), -1)
