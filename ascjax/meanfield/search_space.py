"""What the search runs on: a sample if the objects are many, and an additive guide if the cost is not additive."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ascjax.costs.kmeans import SQUARED_DISTANCES
from ascjax.data.objects import take_objects
from ascjax.data.pytrees import tree_take
from ascjax.meanfield.binding import get_block_entries, stack_if_small
from ascjax.meanfield.coreset import build_coreset
from ascjax.meanfield.initialization import count_cells, draw_noise
from ascjax.meanfield.model import DenseModel, FeatureModel, Model, PotentialModel, summarize_features
from ascjax.meanfield.posterior import compute_softmax
from ascjax.meanfield.settings import TUNING
from ascjax.meanfield.state import State, compute_logits, fit_statistics
from ascjax.solvers import anderson
from ascjax.solvers.batching import is_cpu


class SearchSpace(NamedTuple):
    model: DenseModel
    surrogate: FeatureModel | None  # k-means on coordinates of the same objects, unless `model` is additive
    noise: Float[Array, "instances length"]
    indices: Int[Array, " m"] | None  # of the sample's rows, if `model` is a sample and not additive

    @property
    def guide(self) -> Any:
        return self.model if self.surrogate is None else self.surrogate


def choose_batch_size(model: Any, width: int) -> int:
    """How many elements of a work list to vectorise: as many as fit the memory budget of an accelerator.

    A batch runs until its slowest element ends, which on a CPU cancels what the wider arrays gain.
    """
    entry_count = model.row_count * width
    if isinstance(model, PotentialModel):
        if len(model.cluster_counts or ()) > 1:  # a batched `lax.switch` would run every branch
            return 1
        entry_count *= 4 * anderson.TUNING.history_length
    return 1 if is_cpu() else max(min(get_block_entries() // entry_count, TUNING.max_batch_size), 1)


def _create_surrogate(model: PotentialModel, xs: Sequence[Any], width: int, key: PRNGKeyArray) -> FeatureModel:
    def embed_instance(x: Any, data: Any, key: PRNGKeyArray) -> Array:
        points = jnp.nan_to_num(model.cost.embed_objects(x, data, count_cells(width), key))
        return points / jnp.abs(points).max().clip(jnp.finfo(points.dtype).tiny)

    keys = jax.random.split(key, len(xs))
    stacked_xs, is_stacked = stack_if_small(jax.tree.map(jnp.asarray, list(xs)))
    if is_stacked and model.is_stacked:
        coordinates = list(
            jax.lax.map(lambda arguments: embed_instance(*arguments), (stacked_xs[0], model.data[0], keys))
        )
    else:
        data = [tree_take(model.data[0], index) for index in range(len(xs))] if model.is_stacked else model.data
        coordinates = list(map(embed_instance, xs, data, keys))
    dimension = max(points.shape[1] for points in coordinates)
    padded = [jnp.pad(points, [(0, 0), (0, dimension - points.shape[1])]) for points in coordinates]
    features = jnp.stack([SQUARED_DISTANCES.prepare(points) for points in padded])
    summary = summarize_features(SQUARED_DISTANCES, features, model.weights)
    return FeatureModel(model.object_count, len(xs), True, True, model.weights, summary, features)


def create_search_space(model: Any, xs: Any, row_count: int, width: int, key: PRNGKeyArray) -> SearchSpace:
    embedding_key, noise_key = jax.random.split(key)
    surrogate = _create_surrogate(model, xs, width, embedding_key) if isinstance(model, PotentialModel) else None
    noise = draw_noise(noise_key, model.instance_count, row_count)
    if row_count > model.row_count:
        weights = jnp.pad(model.weights, (0, row_count - model.row_count))
        model = model.gather_rows(np.arange(row_count).clip(max=model.row_count - 1), weights)
    if row_count == model.row_count:
        return SearchSpace(model, surrogate, noise, None)
    indices, weights = build_coreset(model if surrogate is None else surrogate, row_count, width, noise)
    if surrogate is None:
        return SearchSpace(model.gather_rows(indices, weights), None, noise, None)
    samples = [take_objects(jax.tree.map(jnp.asarray, x), indices) for x in xs]
    data, is_stacked = stack_if_small([model.cost.prepare(sample) for sample in samples])
    sample = dataclasses.replace(model, weights=weights, data=data, is_stacked=is_stacked)
    return SearchSpace(sample, surrogate.gather_rows(indices, weights), noise, indices)


def extend_state(space: SearchSpace, model: Model, state: State, instance: Any, k: Any) -> State:
    """One instance's state on the sample as a state of `model`, which holds all objects."""
    weighted_q = compute_softmax(compute_logits(space.model, state))[0] * space.model.weights
    statistics = jnp.zeros((len(weighted_q), model.row_count), weighted_q.dtype).at[:, space.indices].add(weighted_q)
    model = model.select_instance(instance).select_cluster_count(k)
    return fit_statistics(model, statistics, weighted_q.sum(axis=1), k)._replace(beta=state.beta)
