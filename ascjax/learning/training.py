"""Steps up the capacity in a cost's parameters and in β together, each solve starting from the last."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.coding.capacity import capacity, information
from ascjax.coding.result import Information
from ascjax.costs.base import Cost, Scalar
from ascjax.data.objects import take_objects
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import tree_where
from ascjax.data.sharding import fetch, shard
from ascjax.meanfield.settings import MeanField, Sizes
from ascjax.preprocessing.align import Data

_SOLVER = MeanField(tolerance=1e-4, max_steps=300)
_MAX_BETA_STEP = 0.2  # in log β


class Learner(NamedTuple):
    cost: Cost
    moments: optax.OptState
    q: Float[Array, "instances n k"]  # of the next batch
    beta: Scalar


@eqx.filter_jit
@with_matmul_precision
def _step(
    learner: Learner, xs: Sequence[Any], optimizer: optax.GradientTransformation, sizes: Sizes, leaving: int
) -> tuple[Learner, Scalar, Array]:
    """Also returns I_β before the step, in bits, and whether the gradient converged. If not, only q moves."""
    parameters, rest = eqx.partition(learner.cost, eqx.is_inexact_array)

    def loss(parameters: Cost, beta: Scalar) -> tuple[Scalar, Information]:
        result = information(
            eqx.combine(parameters, rest),
            *xs,
            k=learner.q.shape[-1],
            beta=beta,
            sizes=sizes,
            solver=_SOLVER,
            init=learner.q,
        )
        return -result.nats, result

    (gradient, slope), result = jax.grad(loss, argnums=(0, 1), has_aux=True)(parameters, learner.beta)
    updates, moments = optimizer.update(gradient, learner.moments, parameters)
    # The curvature of I in log β is below 1 nat, so the slope itself is a safe step.
    beta = learner.beta * jnp.exp((-slope * learner.beta).clip(-_MAX_BETA_STEP, _MAX_BETA_STEP))
    q = jnp.pad(result.q[:, leaving:], [(0, 0), (0, leaving), (0, 0)])
    sound = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves((gradient, slope))]).all()
    moved = optax.apply_updates(parameters, updates), moments, beta
    parameters, moments, beta = tree_where(sound, moved, (parameters, learner.moments, learner.beta))
    return Learner(eqx.combine(parameters, rest), moments, q, beta), result.bits, sound


@dataclasses.dataclass
class Training:
    """The training objects, seen through a window that moves by half its width at each step.

    The half that stays keeps its posteriors, which warm-starts any cost without a pass over all objects.
    """

    data: Sequence[Data]
    rows: np.ndarray
    batch_size: int
    k: int
    key: PRNGKeyArray
    sizes: Sizes
    optimizer: optax.GradientTransformation
    mesh: Mesh | None
    offset: int = 0

    def __post_init__(self) -> None:
        self.batch = self._window(self.batch_size)

    def subset(self, rows: np.ndarray) -> list[Any]:
        return shard([take_objects(x, rows) for x in self.data], self.mesh, len(rows))

    def _window(self, size: int) -> list[Any]:
        return self.subset(self.rows.take(self.offset + np.arange(size), mode="wrap"))

    def search(self, cost: Cost, xs: Sequence[Any]) -> Information:
        """The capacity, to about 1e-4 nats."""
        return fetch(capacity(cost, *xs, k=self.k, key=self.key, sizes=self.sizes, solver=_SOLVER))

    def seeded(self, cost: Cost, moments: optax.OptState, objects: int) -> Learner | None:
        """A learner whose clusters come from a search of the first `objects`; None if they have no capacity."""
        found = self.search(cost, self._window(objects))
        assert found.q is not None
        q: Any = np.pad(found.q, [(0, 0), (0, self.batch_size - objects), (0, 0)])
        return Learner(cost, moments, shard(q, self.mesh, self.batch_size), found.beta) if found.nats > 0 else None

    def attempt(self, learner: Learner) -> tuple[Learner, Scalar, Array]:
        """A step on the current batch."""
        return _step(learner, self.batch, self.optimizer, self.sizes, self._stride)

    def next_batch(self) -> None:
        if self._stride:
            self.offset += self._stride
            self.batch = self._window(self.batch_size)

    @property
    def _stride(self) -> int:
        return self.batch_size // 2 if self.batch_size < len(self.rows) else 0
