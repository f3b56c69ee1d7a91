"""Keeping a sweep's finished steps in a directory, so that a killed sweep can resume."""

import contextlib
import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import ascjax
from ascjax.costs.base import Cost
from ascjax.costs.closure import wraps_function
from ascjax.data.objects import count_objects, take_objects
from ascjax.data.sharding import fetch
from ascjax.meanfield.settings import TUNING


def _describe_cost(cost: Cost, data: Sequence[Any], k: int) -> Any:
    """A function's name says nothing about what it computes, so a user's cost is described by its values."""
    is_built_in = type(cost).__module__.startswith("ascjax.costs.")
    if is_built_in and not wraps_function(cost):
        return cost
    if cost.allows_sampling:
        data = [take_objects(x, np.arange(min(count_objects(x), TUNING.min_sample_size))) for x in data]
    q = jax.random.dirichlet(jax.random.key(0), jnp.ones(k), (count_objects(data[0]),))
    return [cost.potentials(q, cost.prepare(x)) for x in data], cost.exchangeable


def compute_fingerprint(cost: Cost, data: Sequence[Any], cluster_counts: Sequence[int], *settings: Any) -> str:
    """Differs whenever the sweep's result could, so that no other job's steps are ever reused."""
    leaves, structure = jax.tree.flatten((_describe_cost(cost, data, max(cluster_counts)), list(data)))
    versions = ascjax.__version__, TUNING, jax.__version__, jnp.result_type(float)
    digest = hashlib.sha256(repr((versions, list(cluster_counts), settings, structure)).encode())
    for leaf in map(np.atleast_1d, leaves):
        digest.update(repr((leaf.shape, leaf.dtype)).encode())
        for start in range(0, len(leaf), TUNING.min_sample_size):
            digest.update(leaf[start : start + TUNING.min_sample_size].tobytes())
    return digest.hexdigest()[:24]


class Checkpoint:
    """The results of a sequence of steps. With no directory, nothing is kept."""

    def __init__(self, directory: str | os.PathLike[str] | None, get_job_name: Callable[[], str]):
        self.directory = None if directory is None else Path(directory) / get_job_name()
        self.step_count = 0
        if self.directory:
            self.directory.mkdir(parents=True, exist_ok=True)

    def run_step[T](self, compute: Callable[[], T], like: T) -> T:
        """The next step's stored result, or else that of `compute`, now stored. `like` has the same structure."""
        self.step_count += 1
        if self.directory is None:
            return compute()
        path = self.directory / f"step-{self.step_count}.npz"
        structure = jax.tree.structure(like)
        # A file that is missing, or damaged by a crash, is computed again.
        with (
            contextlib.suppress(FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError),
            path.open("rb") as file,
        ):
            stored = np.load(file)
            return jax.tree.unflatten(
                structure, [stored[f"arr_{index}"] for index in range(len(jax.tree.leaves(like)))]
            )
        result = compute()
        with tempfile.NamedTemporaryFile(dir=self.directory, suffix=".partial", delete=False) as partial_file:
            np.savez(partial_file, *fetch(jax.tree.leaves(result)))
        os.replace(partial_file.name, path)
        return result
