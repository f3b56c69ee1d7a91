"""What `information` and `capacity` return, whatever the hypothesis class."""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ascjax.coding import posteriors
from ascjax.costs.base import Assignments, Scalar
from ascjax.solvers.beta_search import BetaSearchState, Path

BITS_PER_NAT = 1 / math.log(2)


def is_zero_capacity(nats: Any) -> Any:
    """Whether `nats` is at most the rounding error of its dtype."""
    return nats <= 8 * jnp.finfo(nats.dtype).eps


class Information(eqx.Module):
    """I_β = (log_transformations + log_delta_z - log_z1 - log_z2) / n.

    With more than two instances, `nats` is the mean over pairs and the logarithms describe the first pair.

    Attributes:
        nats: I_β per object. `bits` is the same in bits.
        stderr: its standard error over objects, in bits.
        converged: whether every solve behind it converged.
        terms: each object's share, in nats. Their mean is `nats`.
        q: each instance's posterior over clusters, with labels matched to the first instance's.
        pairwise_bits: I_β of each pair of instances, with NaN on the diagonal.
        solves: set by `capacity`: how many values of β were solved.
        plateau: set by `capacity`: whether I_β had levelled off at the highest of them.
        path: set by `capacity`: each solve's β, I_β and slope.
        has_structure: set by the mean-field search: whether every instance alone has separated clusters. Where the
            capacity is 0, true means that the instances found different structure, and false that one found none.
        log_z1_stderr: set by `Sampling`: the error of `log_z1`. The other two logarithms have theirs too.
        mixing: set by `Sampling`: the worst R-hat. Above 1.2 the chains disagree, and `converged` is false.
    """

    nats: Scalar
    stderr: Scalar
    beta: Scalar
    converged: Bool[Array, ""]
    log_z1: Scalar
    log_z2: Scalar
    log_delta_z: Scalar
    log_transformations: Scalar
    terms: Float[Array, " n"] | None = None
    q: Float[Array, "instances n k"] | None = None
    pairwise_bits: Float[Array, "instances instances"] | None = None
    solves: Int[Array, ""] | None = None
    plateau: Bool[Array, ""] | None = None
    path: Path | None = None
    has_structure: Bool[Array, ""] | None = None
    log_z1_stderr: Scalar | None = None
    log_z2_stderr: Scalar | None = None
    log_delta_z_stderr: Scalar | None = None
    mixing: Scalar | None = None

    @property
    def bits(self) -> Scalar:
        return self.nats * BITS_PER_NAT

    @property
    def probabilities(self) -> Assignments:
        """The averaged solution: the instances' posteriors combined, ∝ π Π_r (q_r / π)."""
        if self.q is None:
            raise AttributeError(
                "This hypothesis class does not assign objects to clusters, so it has no probabilities."
            )
        return posteriors.combine_posteriors(self.q)

    def sample(self, count: int, key: PRNGKeyArray) -> Int[Array, "count n"]:
        """`count` clusterings drawn from `probabilities`."""
        return posteriors.sample(self.probabilities, count, key)

    def coassignment(self, rows: Any = None) -> Float[Array, "rows rows"]:
        """The probability that two objects share a cluster, for the objects at `rows` or for all."""
        return posteriors.coassignment(self.probabilities, rows)

    def reached_by(self, ascent: BetaSearchState) -> "Information":
        """This result as the end of `ascent`."""
        converged = self.converged & ascent.converged
        return dataclasses.replace(
            self, converged=converged, solves=ascent.solves, plateau=ascent.plateau, path=ascent.path
        )
