"""The interface that a hypothesis class implements."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from ascjax.costs.base import Scalar
from ascjax.costs.validation import check_finite
from ascjax.hypothesis_classes.arrays import AnyArray, RealLike

InitialBetas = Float[Array, " starts"]

# `_search_beta_scale` covers costs whose standard deviation is between about 1e-12 and 1e12.
_MIN_BETA_SCALE = 2.0**-40
_MAX_BETA_SCALE = 2.0**40


class LogTerms(NamedTuple):
    """The logarithms at one β. The total information is `log_transformations + log_overlap`."""

    log_z1: Scalar
    log_z2: Scalar
    log_overlap: Scalar  # log ΔZ / (Z1 Z2)
    log_transformations: Scalar


class BoundPair(eqx.Module):
    """A hypothesis class bound to two instances, with everything that does not depend on β precomputed.

    Attributes:
        object_count: the divisor of the total information. If it is an array, a new value needs no recompilation.
    """

    object_count: Int[AnyArray, ""] | Float[AnyArray, ""] | np.number | int | float

    @abc.abstractmethod
    def compute_log_terms(self, beta: Scalar) -> LogTerms:
        """The terms of the total information at `beta`."""

    @abc.abstractmethod
    def compute_initial_betas(self) -> InitialBetas:
        """The values of β that the search evaluates first."""


class HypothesisClass(eqx.Module):
    """A set of hypotheses c with a cost R(c, x), for `information` and `capacity`.

    The total information is log |T| + log ΔZ - log Z1 - log Z2. Only `log_partition` is required.
    """

    @abc.abstractmethod
    def log_partition(self, beta: RealLike, *xs: PyTree) -> Scalar:
        """log Σ_c exp(-β Σ_r R(c, x_r)): log Z of one instance, and log ΔZ of two.

        For a continuous class, the integral against a proper prior p0. It must be differentiable in β. Where
        the automatic derivative is not finite, as after `logaddexp(-inf, -inf)`, `capacity` searches for β*
        with central differences; derivatives of its result are then not finite either.
        """

    def log_overlap(self, beta: RealLike, x1: PyTree, x2: PyTree) -> Scalar:
        """log Σ_c p1 p2, or log ∫ p1 p2 / p0. Override it if this difference loses too many digits."""
        return self.log_partition(beta, x1, x2) - self.log_partition(beta, x1) - self.log_partition(beta, x2)

    def log_count(self, x: PyTree) -> Scalar:
        """log |T|. By default log Z at β = 0: the number of hypotheses, or 0 under a proper prior."""
        return self.log_partition(jnp.zeros(()), x)

    def size(self, x: PyTree) -> int:
        """The number of objects that results are divided by. The default, 1, gives totals."""
        return 1

    def starts(self, x1: PyTree, x2: PyTree) -> InitialBetas:
        """The first values of β in the search. By default 1, 8 and 64 over the standard deviation of R at β = 0."""
        variance = jax.hessian(self.log_partition)(jnp.zeros(()), x1)
        is_finite = jnp.isfinite(variance)
        fallback = _search_beta_scale(lambda beta: self.log_partition(beta, x1), is_enabled=~is_finite)
        is_valid = is_finite & (variance > 0)
        return jnp.where(is_valid, jnp.where(is_valid, variance, 1) ** -0.5, fallback) * jnp.array([1, 8, 64])

    def bind(self, x1: PyTree, x2: PyTree) -> BoundPair:
        """Validate the instances, and precompute everything that does not depend on β."""
        check_finite(x1, "Instance 1")
        check_finite(x2, "Instance 2")
        return DelegatingPair(self.size(x1), self, x1, x2)


class DelegatingPair(BoundPair):
    """Calls the methods of `model` at every β, and precomputes nothing."""

    model: HypothesisClass
    x1: PyTree
    x2: PyTree

    def compute_log_terms(self, beta: Scalar) -> LogTerms:
        return LogTerms(
            log_z1=self.model.log_partition(beta, self.x1),
            log_z2=self.model.log_partition(beta, self.x2),
            log_overlap=self.model.log_overlap(beta, self.x1, self.x2),
            log_transformations=self.model.log_count(self.x1),
        )

    def compute_initial_betas(self) -> InitialBetas:
        shape = jax.eval_shape(self.model.log_partition, jnp.ones(()), self.x1).shape
        if shape != ():
            raise ValueError(f"log_partition must return one number; it returned shape {shape}.")
        return jnp.atleast_1d(jnp.asarray(self.model.starts(self.x1, self.x2), float))


def _search_beta_scale(compute_log_z: Callable[[Scalar], Scalar], is_enabled: Bool[Array, ""]) -> Scalar:
    """About 1 / the standard deviation of R, without derivatives; 1 if not `is_enabled` or out of range.

    log Z(2β) - 2 log Z(β) + log Z(0) increases with β, and is β² var R for small β. The result is the first
    power of 4 at which it reaches 1/4.
    """
    log_z_at_zero = compute_log_z(jnp.zeros(()))

    def is_too_low(beta: Scalar) -> Bool[Array, ""]:
        second_difference = compute_log_z(2 * beta) - 2 * compute_log_z(beta) + log_z_at_zero
        is_reached = jnp.isfinite(second_difference) & (second_difference >= 0.25)
        return (beta < _MAX_BETA_SCALE) & ~is_reached

    initial_beta = jnp.where(is_enabled, _MIN_BETA_SCALE, _MAX_BETA_SCALE).astype(float)
    beta = jax.lax.while_loop(is_too_low, lambda beta: 4 * beta, initial_beta)
    return jnp.where(beta < _MAX_BETA_SCALE, beta, 1)
