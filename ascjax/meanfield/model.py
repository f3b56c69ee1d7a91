"""A cost bound to the instances, in the form that the mean-field solver iterates.

Every model is R(S) of statistics S = q φ, with coefficients W = ∂R/∂S and potentials h = W φᵀ. For an additive
cost, φ holds the rows' statistics, so S and W have k × p entries. For any other cost, φ is the identity.
"""

import abc
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ascjax.costs.additive import AdditiveCost
from ascjax.costs.base import Cost, Scalar, mass_floor
from ascjax.data.pytrees import tree_take


class Model(eqx.Module):
    """All instances, until `select_instance` picks one.

    Attributes:
        object_count: the sum of the objects' weights. A sample's weights sum to the number of all objects.
    """

    object_count: Scalar
    instance_count: int = eqx.field(static=True)
    learn_sizes: bool = eqx.field(static=True)
    exchangeable: bool = eqx.field(static=True)

    @property
    @abc.abstractmethod
    def row_count(self) -> int:
        """The number of rows that are stored, padding included."""

    @property
    @abc.abstractmethod
    def statistic_count(self) -> int: ...

    @abc.abstractmethod
    def select_instance(self, instance: Any) -> Any: ...

    @abc.abstractmethod
    def accumulate(self, weighted_q: Float[Array, "k n"]) -> Float[Array, "k p"]:
        """S."""

    def select_cluster_count(self, k: Any) -> Any:
        """The model for a q whose columns from `k` on are empty."""
        return self

    @abc.abstractmethod
    def differentiate(self, statistics: Float[Array, "k p"]) -> tuple[Scalar, Float[Array, "k p"]]:
        """R and W."""

    @abc.abstractmethod
    def get_coefficient_scale(self) -> Float[Array, " p"]:
        """The typical change of a potential for a unit change of each coefficient."""

    @abc.abstractmethod
    def map_blocks(self, function: Callable[[Any], tuple[PyTree, PyTree]]) -> tuple[PyTree, PyTree]:
        """`function` maps a `DenseModel` of some objects to their sums, and to arrays with a last axis of objects.

        Returns the totals, and those arrays for all objects.
        """


class DenseModel(Model):
    """A model whose objects form one block."""

    weights: Float[Array, " n"]

    @property
    def row_count(self) -> int:
        return len(self.weights)

    def map_blocks(self, function: Callable[[Any], tuple[PyTree, PyTree]]) -> tuple[PyTree, PyTree]:
        return function(self)

    def count_observations(self) -> Float[Array, " n"] | None:
        """`Cost.observations_per_object`."""
        return None

    @abc.abstractmethod
    def project(self, coefficients: Float[Array, "*batch k p"]) -> Float[Array, "*batch k n"]:
        """The potentials. Before `select_instance`, the coefficients have a first axis of instances."""


class FeatureSummary(eqx.Module):
    """An additive cost, and the moments of its features, which may be estimated from a sample."""

    cost: AdditiveCost
    mean: Float[Array, "*instances p"]
    scale: Float[Array, "*instances p"]

    def differentiate(self, statistics: Float[Array, "k p"], object_count: Any) -> tuple[Scalar, Float[Array, "k p"]]:
        return self.cost.differentiate(statistics + mass_floor(statistics.dtype) * object_count * self.mean)


def summarize_features(
    cost: AdditiveCost, features: Float[Array, "instances n p"], weights: Float[Array, " n"]
) -> FeatureSummary:
    features = jax.lax.stop_gradient(features)
    shares = weights / weights.sum()
    scale = jnp.sqrt(shares @ features**2)
    return FeatureSummary(cost, shares @ features, jnp.where(scale > 0, scale, 1))


class FeatureModel(DenseModel):
    """An additive cost with every row's statistics in memory."""

    summary: FeatureSummary
    features: Float[Array, "*instances n p"]

    @property
    def statistic_count(self) -> int:
        return self.features.shape[-1]

    def select_instance(self, instance: Any) -> Any:
        return dataclasses.replace(self, summary=tree_take(self.summary, instance), features=self.features[instance])

    def gather_rows(self, indices: Any, weights: Float[Array, " m"]) -> Any:
        return dataclasses.replace(self, weights=weights, features=self.features[:, indices])

    def count_observations(self) -> Float[Array, " n"] | None:
        return self.summary.cost.observations_per_object(self.features)

    def project(self, coefficients: Float[Array, "*batch k p"]) -> Float[Array, "*batch k n"]:
        return jnp.einsum("...kp,...np->...kn", coefficients, self.features)

    def accumulate(self, weighted_q: Float[Array, "k n"]) -> Float[Array, "k p"]:
        return weighted_q @ self.features

    def differentiate(self, statistics: Float[Array, "k p"]) -> tuple[Scalar, Float[Array, "k p"]]:
        return self.summary.differentiate(statistics, self.object_count)

    def get_coefficient_scale(self) -> Float[Array, " p"]:
        return self.summary.scale


class PotentialModel(DenseModel):
    """Any cost, through its `potentials`.

    Attributes:
        data: what `cost.prepare` gave: one pytree of stacked instances, or one pytree for each instance.
        cluster_counts: if the cost must see no padded column, the numbers of columns that it may be called with.
    """

    cost: Cost
    data: list[PyTree]
    is_stacked: bool = eqx.field(static=True)
    cluster_counts: tuple[int, ...] | None = eqx.field(static=True)
    instance: Any = None
    cluster_count: Any = None

    @property
    def statistic_count(self) -> int:
        return self.row_count

    def select_instance(self, instance: Any) -> Any:
        if self.is_stacked:
            return dataclasses.replace(self, data=[tree_take(self.data[0], instance)], instance=0)
        return dataclasses.replace(self, instance=instance)

    def select_cluster_count(self, k: Any) -> Any:
        return dataclasses.replace(self, cluster_count=k)

    def _apply(self, function: Callable[[PyTree], PyTree]) -> PyTree:
        if isinstance(self.instance, int):
            return function(self.data[self.instance])
        return jax.lax.switch(self.instance, [partial(function, data) for data in self.data])

    def count_observations(self) -> Float[Array, " n"] | None:
        return self._apply(self.cost.observations_per_object)

    def project(self, coefficients: Float[Array, "*batch k p"]) -> Float[Array, "*batch k n"]:
        return coefficients

    def accumulate(self, weighted_q: Float[Array, "k n"]) -> Float[Array, "k p"]:
        return weighted_q

    def differentiate(self, statistics: Float[Array, "k p"]) -> tuple[Scalar, Float[Array, "k p"]]:
        def differentiate_columns(k: int) -> tuple[Scalar, Array]:
            value, potentials = self._apply(partial(self.cost.potentials, statistics[:k].T))
            return value, jnp.pad(potentials.T, [(0, len(statistics) - k), (0, 0)])

        if self.cluster_counts is None:
            return differentiate_columns(len(statistics))
        branch = jnp.sum(jnp.array(self.cluster_counts) < self.cluster_count)
        return jax.lax.switch(branch, [partial(differentiate_columns, k) for k in self.cluster_counts])

    def get_coefficient_scale(self) -> Float[Array, " p"]:
        return jnp.full(self.row_count, self.row_count**-0.5)
