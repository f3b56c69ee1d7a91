"""The communication protocol, on a hypothesis class small enough to enumerate.

A message is a transformation τ from a random codebook. The problem generator applies it to a second
instance, and the receiver selects the codeword whose transformed first instance has the largest overlap with that.
"""

import operator
from collections.abc import Iterable
from typing import Literal, NamedTuple, SupportsIndex, cast, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from ascjax.coding.finite import compute_log_mean_overlap, compute_log_weights, shift_costs
from ascjax.costs.base import Cost, CostFunction, Scalar, as_cost
from ascjax.costs.validation import check_beta, check_problem
from ascjax.data.objects import count_objects
from ascjax.data.precision import jit_with_precision, jit_with_static
from ascjax.data.pytrees import is_traced
from ascjax.data.similarity import Similarity
from ascjax.data.table import as_data, as_float
from ascjax.exact.assignments import BoundCost
from ascjax.exact.enumeration import (
    Enumeration,
    PerHypothesis,
    compute_orbits,
    compute_place_values,
    count_orbits,
    decode_labels,
    enumerate_costs,
)
from ascjax.hypothesis_classes.arrays import AnyArray
from ascjax.papers.gamma import compute_entry_thresholds, validate_gamma

MAX_HYPOTHESES = 2**20
MAX_MESSAGES = 2**20
# Codewords × hypotheses that are evaluated at once, which bounds the memory.
_MAX_BATCH_TERMS = 2**18
# In log ΔZ. Equal sums that are accumulated in different orders differ by a rounding error.
_TIE_TOLERANCE = 1e-4

Transformations = Literal["permutations", "flips"]
Codeword = Int[AnyArray, " n"]
Codebook = Int[AnyArray, "messages n"]
PerMessage = Float[Array, " messages"]
PerSize = Float[Array, " sizes"]


class ErrorRates(NamedTuple):
    """The result of a simulation, with an entry for each size M of the codebook."""

    messages: Int[Array, " sizes"]
    rate: PerSize  # log₂(M) / n
    error: PerSize  # the fraction of transmissions that were not decoded correctly; a tie is an error
    stderr: PerSize
    bound: PerSize  # the mean of min(1, (M - 1) exp(-nI))
    bits: Float[Array, " trials"]  # I of each pair of instances, per object


class Channel(eqx.Module):
    """A cost as a noisy channel.

    Pass `beta` to decode by the overlap of Boltzmann weights, or `gamma` to decode by the intersection of
    approximation sets. The cost must be equivariant: transforming the data transforms its hypotheses in the same way.

    Args:
        transformations: "permutations" reorder the objects. "flips" add a number to each position's
            label, modulo k; the data are then n symbols, or an n × k table of costs.
    """

    cost: Cost
    beta: Scalar | None
    gamma: Scalar | None
    k: int = eqx.field(static=True)
    transformations: Transformations = eqx.field(static=True)

    def __init__(
        self,
        cost: Cost | CostFunction,
        k: int,
        *,
        beta: ArrayLike | None = None,
        gamma: ArrayLike | None = None,
        transformations: Transformations = "permutations",
    ):
        if (beta is None) == (gamma is None):
            raise ValueError(f"Pass either beta or gamma, to select the decoding rule; got {beta=}, {gamma=}.")
        if transformations not in get_args(Transformations):
            raise ValueError(f"transformations must be one of {get_args(Transformations)}; got {transformations!r}.")
        if beta is not None:
            check_beta(beta)
        self.cost = as_cost(cost)
        self.beta = None if beta is None else as_float(beta)
        self.gamma = None if gamma is None else validate_gamma(gamma).reshape(())
        self.k = k
        self.transformations = transformations

    def codebook(self, n: int, messages: int, key: PRNGKeyArray) -> Int[Array, "messages n"]:
        """`messages` transformations of `n` objects, drawn uniformly and independently."""
        if not 1 <= messages <= MAX_MESSAGES:
            raise ValueError(f"messages must be between 1 and {MAX_MESSAGES:,}; got {messages}.")
        if self.transformations == "flips":
            return jax.random.randint(key, (messages, n), 0, self.k)
        return jax.random.permutation(key, jnp.tile(jnp.arange(n), (messages, 1)), axis=1, independent=True)

    def transmit(self, codeword: Codeword, x: PyTree) -> PyTree:
        """The problem generator's step: τ ∘ x."""
        x = as_data(x)
        if self.transformations == "permutations":
            if isinstance(x, Similarity):
                return x.take(cast(np.ndarray, codeword))
            return jax.tree.map(lambda leaf: _permute_rows(leaf, codeword), x)
        if np.shape(x) == codeword.shape:
            return jnp.where((x >= 0) & (x < self.k), (x + codeword) % self.k, x)
        if np.shape(x) != (len(codeword), self.k):
            raise ValueError(
                f"With transformations='flips', x must have shape {codeword.shape} for symbols "
                f"or {len(codeword), self.k} for costs; got {np.shape(x)}."
            )
        return jax.vmap(jnp.roll)(jnp.asarray(x), codeword)

    def overlaps(self, codebook: Codebook, x1: PyTree, received: PyTree) -> PerMessage:
        """log ΔZ^j, or log |ΔC^j|, of each codeword."""
        return _compute_overlaps(self, codebook, *self._enumerate_log_weights(x1, received))

    def decode(self, codebook: Codebook, x1: PyTree, received: PyTree) -> Int[Array, ""]:
        """The receiver's step: the index of the codeword with the largest overlap, or -1 for a tie."""
        overlaps = self.overlaps(codebook, x1, received)
        is_unique = jnp.sum(overlaps >= overlaps.max() - _TIE_TOLERANCE) == 1
        return jnp.where(is_unique, overlaps.argmax(), -1)

    def information(self, x1: PyTree, x2: PyTree) -> Scalar:
        """The exact I in nats per object: the overlap over its mean under all transformations."""
        log_weights1, log_weights2 = self._enumerate_log_weights(x1, x2)
        return _compute_nats(self, log_weights1, log_weights2, count_objects(as_data(x1)))

    def error_rates(
        self, instances: Iterable[PyTree], messages: Iterable[SupportsIndex], key: PRNGKeyArray
    ) -> ErrorRates:
        """Send one message over each pair (x1, x2) in `instances`, for each codebook size in `messages`.

        Each pair has a new codebook, and the smaller sizes use a prefix of it.
        """
        sizes = np.array([operator.index(size) for size in messages])
        pairs = [(as_data(x1), as_data(x2)) for x1, x2 in instances]
        if not pairs or sizes.size == 0 or sizes.min() < 1:
            raise ValueError(
                "error_rates needs at least one pair of instances, and positive numbers of messages; "
                f"got {len(pairs)} pairs and messages={sizes.tolist()}."
            )
        n = count_objects(pairs[0][0])
        trial_errors = []
        trial_nats = []
        for (x1, x2), trial_key in zip(pairs, jax.random.split(key, len(pairs)), strict=True):
            trial_nats.append(self.information(x1, x2))
            # The codewords are identically distributed, so it is sufficient to send the first.
            codebook = self.codebook(n, int(sizes.max()), trial_key)
            overlaps = self.overlaps(codebook, x1, self.transmit(codebook[0], x2))
            trial_errors.append(_detect_decoding_errors(overlaps, sizes))
        error_rate = np.mean(trial_errors, axis=0)
        nats = np.array(trial_nats, float)
        return ErrorRates(
            messages=jnp.asarray(sizes),
            rate=as_float(np.log2(sizes) / n),
            error=as_float(error_rate),
            stderr=as_float(np.sqrt(error_rate * (1 - error_rate) / len(pairs))),
            bound=as_float(np.minimum(1, (sizes - 1) * np.exp(-n * nats[:, None].clip(0))).mean(axis=0)),
            bits=as_float(nats / np.log(2)),
        )

    def _enumerate_log_weights(self, *xs: PyTree) -> list[PerHypothesis]:
        instances = [as_data(x) for x in xs]
        k = check_problem(self.cost, instances, self.k)
        n = count_objects(instances[0])
        Enumeration(limit=MAX_HYPOTHESES).check(n, k)
        return [_apply_decoding_rule(self, enumerate_costs(BoundCost(self.cost, x), n, k)) for x in instances]


def _permute_rows(array: AnyArray, permutation: Codeword) -> AnyArray:
    # A NumPy array cannot be indexed by a tracer.
    return (jnp.asarray(array) if is_traced(permutation) else array)[permutation]


@jit_with_precision
def _apply_decoding_rule(channel: Channel, costs: PerHypothesis) -> PerHypothesis:
    """The log Boltzmann weights, or the log indicator of the approximation set."""
    if channel.beta is not None:
        return compute_log_weights(shift_costs(costs), channel.beta)
    assert channel.gamma is not None
    return jnp.where(compute_entry_thresholds(shift_costs(costs)) <= channel.gamma, 0.0, -jnp.inf)


@jit_with_precision
def _compute_overlaps(
    channel: Channel, codebook: Codebook, log_weights: PerHypothesis, received_log_weights: PerHypothesis
) -> PerMessage:
    """By equivariance w(τ∘c, τ∘X) = w(c, X), so one enumeration serves all codewords."""
    message_count, n = codebook.shape
    hypothesis_count = len(log_weights)
    labels = decode_labels(jnp.arange(hypothesis_count, dtype=jnp.int32), n, channel.k).T
    place_values = jnp.asarray(compute_place_values(n, channel.k))

    def compute_overlap(codeword: Int[Array, " n"]) -> Scalar:
        if channel.transformations == "permutations":
            transformed_labels = labels[codeword]
        else:
            transformed_labels = (labels + codeword[:, None]) % channel.k
        transformed_indices = jnp.sum(place_values[:, None] * transformed_labels, axis=0)
        return jax.nn.logsumexp(log_weights + received_log_weights[transformed_indices])

    batch_size = min(message_count, max(1, _MAX_BATCH_TERMS // hypothesis_count))
    return jax.lax.map(compute_overlap, codebook, batch_size=batch_size)


@jit_with_static("n")
def _compute_nats(channel: Channel, log_weights1: PerHypothesis, log_weights2: PerHypothesis, n: int) -> Scalar:
    if channel.transformations == "flips":
        # Flips map any hypothesis to any other.
        orbits = jnp.zeros(len(log_weights1), jnp.int32)
        orbit_count = 1
    else:
        orbits = compute_orbits(n, channel.k)
        orbit_count = count_orbits(n, channel.k)
    log_overlap = jax.nn.logsumexp(log_weights1 + log_weights2)
    log_mean_overlap = compute_log_mean_overlap(log_weights1, log_weights2, orbits, orbit_count)
    return jnp.where(jnp.isneginf(log_overlap), log_overlap, log_overlap - log_mean_overlap) / n


@jit_with_precision
def _detect_decoding_errors(overlaps: PerMessage, sizes: Int[AnyArray, " sizes"]) -> Bool[Array, " sizes"]:
    """For each size, whether another codeword in that prefix of the codebook has at least the first one's overlap."""
    return jnp.cumsum(~(overlaps < overlaps[0] - _TIE_TOLERANCE))[sizes - 1] > 1
