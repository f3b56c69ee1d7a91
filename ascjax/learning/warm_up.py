"""A start for learning, away from the region where the capacity and its gradient are both zero.

Features with covariance T, of which N differs between the instances, score log det(1 + c·T / tr N). The
score ignores their overall scale, and is highest when each direction is weighted by its reliability.
It needs no clusters, so it has a gradient everywhere.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.costs.base import Cost, Scalar
from ascjax.data.objects import count_objects
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import tree_where
from ascjax.learning.encoders import Encoded, Encoder
from ascjax.learning.optimizers import relative_adam

_STEPS, _PATIENCE = 500, 200
_WHITENING, _WHITENING_STEPS = 1e3, 100  # at first c is this much larger, which brings out quiet directions
_PROBED_COLUMNS = 32
_OPTIMIZER = relative_adam(optax.cosine_decay_schedule(0.15, _STEPS))


class _Search(NamedTuple):
    parameters: Cost
    moments: optax.OptState
    step: Array
    best: Cost
    best_score: Scalar
    best_step: Array


def _features(cost: Cost, x: Any, k: int, key: PRNGKeyArray) -> Float[Array, "m p"]:
    """The cost's statistics. Failing that, how it would assign half of the objects, given random
    clusterings of the other half. An object's own label would agree between instances for no reason."""
    if (statistics := cost.statistics(x)) is not None:
        return statistics
    object_count = count_objects(x)
    half = object_count // 2
    data = cost.prepare(x)

    def probe(key: PRNGKeyArray) -> Array:
        labels = jax.nn.one_hot(jax.random.randint(key, (half,), 0, k), k)
        potentials = cost.potentials(jnp.full((object_count, k), 1 / k).at[:half].set(labels), data)[1][half:].T
        return potentials - potentials.mean(axis=0)

    return jnp.concatenate(jax.vmap(probe)(jax.random.split(key, -(-_PROBED_COLUMNS // k)))).T


def _score(cost: Cost, xs: Sequence[Any], k: int, key: PRNGKeyArray, boost: Any = 1) -> Scalar:
    features = jnp.stack([_features(cost, x, k, key) for x in xs])
    features -= features.mean(axis=1, keepdims=True)
    noise = jnp.sum((features - features.mean(axis=0)) ** 2) * len(xs) / (len(xs) - 1)
    rows = features.reshape(-1, features.shape[-1])
    total = rows.T @ rows
    gain = boost * (k - 1) / 2 / (noise + 1e-3 * jnp.trace(total))
    return jnp.linalg.slogdet(jnp.eye(len(total)) + gain * total)[1]


@eqx.filter_jit
@with_matmul_precision
def _maximise(cost: Cost, training: Sequence[Any], validation: Sequence[Any], k: int, key: PRNGKeyArray) -> Cost:
    parameters, rest = eqx.partition(cost, eqx.is_inexact_array)

    def advance(search: _Search) -> _Search:
        boost = _WHITENING ** (1 - search.step / _WHITENING_STEPS).clip(0)
        fresh = jax.random.fold_in(key, search.step)
        gradient = jax.grad(lambda p: -_score(eqx.combine(p, rest), training, k, fresh, boost))(search.parameters)
        updates, moments = _OPTIMIZER.update(gradient, search.moments, search.parameters)
        moved = optax.apply_updates(search.parameters, updates)
        score = _score(eqx.combine(moved, rest), validation, k, key)
        best = tree_where(score > search.best_score, (moved, score, search.step), search[3:])
        return _Search(moved, moments, search.step + 1, *best)

    def running(search: _Search) -> Array:
        return (search.step < _STEPS) & (search.step < jnp.maximum(search.best_step, _WHITENING_STEPS) + _PATIENCE)

    zero = jnp.zeros((), jnp.int32)
    first = _Search(parameters, _OPTIMIZER.init(parameters), zero, parameters, jnp.array(-jnp.inf), zero)
    return eqx.combine(jax.lax.while_loop(running, advance, first).best, rest)


def warmed_up(cost: Cost, training: Sequence[Any], validation: Sequence[Any], k: int, key: PRNGKeyArray) -> Cost:
    """`cost` with the parameters that its encoder suggests, or else those that score best on `validation`."""
    if isinstance(cost, Encoded) and isinstance(cost.encoder, Encoder):
        encoder = cost.encoder.suggested_by([np.asarray(table) for table in training])
        if encoder is not None:
            return Encoded(encoder, cost.cost)
    return _maximise(cost, training, validation, k, key)
