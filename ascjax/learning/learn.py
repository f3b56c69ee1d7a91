"""`learn`: fit a cost's parameters by its capacity."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax
import pandas as pd
from jax.sharding import Mesh
from tqdm import tqdm

from ascjax.coding.capacity import capacity
from ascjax.costs.base import Cost, CostFunction, Custom, as_cost
from ascjax.costs.validation import check_cost, check_finite, check_k
from ascjax.data.sharding import fetch, shard
from ascjax.data.similarity import Similarity
from ascjax.learning import optimizers
from ascjax.learning.encoders import Encoded, Encoder
from ascjax.learning.training import Training
from ascjax.learning.warm_up import warmed_up
from ascjax.meanfield.settings import Sizes
from ascjax.preprocessing.align import Data, align
from ascjax.selection.candidate import get_status, sort_clusters

_BATCH, _MAX_HELD_OUT = 4096, 8192  # objects
_MIN_PER_CLUSTER = 5  # objects, in each part of the data
_CHECK_EVERY = 10  # steps
_PROGRESS = 0.01  # bits: a smaller gain is kept, but does not prolong the learning
_COLUMNS = ["step", "bits", "beta", "validation_bits", "converged"]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Learned:
    """A learned cost, and what it is worth on objects that took no part in learning it.

    Attributes:
        cost: of the same type as the one given. It can go into `select` and `capacity`.
        bits: its capacity on the `held_out` rows.
        stderr: that figure's standard error.
        beta: β* on those rows.
        status: of that solve, as in `Selection.table`.
        labels: of all objects, in the order of `ids`, with clusters numbered by size.
        probabilities: (n, k), in the same order.
        history: a row per step: I_β of the batch in `bits`, `beta`, `validation_bits` where checked, and
            whether the gradient `converged`. Step -1 is the cost as given, and step 0 the warmed-up start.
        best_step: the step that `cost` is from.
    """

    cost: Any
    bits: float
    stderr: float
    beta: float
    status: str
    labels: np.ndarray
    probabilities: np.ndarray
    ids: pd.Index
    held_out: np.ndarray
    history: pd.DataFrame
    best_step: int

    def __repr__(self) -> str:
        origin = "as given: learning did not improve it" if self.best_step < 0 else f"from step {self.best_step}"
        return (
            f"{as_cost(self.cost).name}, {origin}. {self.bits:.3f} ± {self.stderr:.3f} bits per object on "
            f"{len(self.held_out)} held-out objects ({self.status})."
        )


def _check_count(value: Any, name: str, least: int) -> None:
    if not hasattr(value, "__index__") or operator.index(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value!r}.")


def _check_learnable(cost: Cost, data: Sequence[Data], k: int, sizes: Sizes) -> None:
    if not any(map(eqx.is_inexact_array, jax.tree.leaves(cost))):
        raise ValueError(
            f"The cost {cost.name} has no floating-point arrays to learn. Make it an Equinox module, or put an "
            "encoder in front of it: asc.encoders.Encoded(asc.encoders.FeatureWeights(d), cost)."
        )
    if isinstance(cost, Encoded) and len(widths := {x.shape[1] for x in data if isinstance(x, np.ndarray)}) > 1:
        raise ValueError(f"One encoder reads every instance, so they need the same columns; got {sorted(widths)}.")
    check_finite(cost, f"The cost {cost.name}")
    for number, x in enumerate(data, 1):
        check_finite(x, f"Instance {number}")
        check_cost(cost, x, k)
        jax.eval_shape(cost.prepare, x)


def _held_out_size(n: int, share: float, k: int) -> int:
    if not 0 < share <= 1 / 3:
        raise ValueError(f"held_out is the share of objects in each of two sets, above 0 and up to 1/3; got {share}.")
    size = min(int(share * n), _MAX_HELD_OUT)
    if size < _MIN_PER_CLUSTER * k:
        raise ValueError(
            f"Too few objects to learn from: k={k} needs {_MIN_PER_CLUSTER * k} in each held-out set, and a share of "
            f"{share:g} of {n} is {size}. Lower k, or raise held_out up to 1/3."
        )
    return size


def _ascend(
    given: Cost, training: Training, validation: Sequence[Any], steps: int, patience: int, show: Callable[[float], Any]
) -> tuple[Cost, int, pd.DataFrame]:
    """The cost with the best capacity on `validation`, its step, and the history."""
    rows: list[dict[str, Any]] = []
    best, best_step, best_bits = given, -1, 0.0

    def validate(cost: Cost, step: int) -> bool:
        """Whether `cost` is progress."""
        nonlocal best, best_step, best_bits
        result = training.search(cost, validation)
        rows.append({"step": step, "validation_bits": float(result.bits)})
        gain = float(result.bits) - best_bits if result.bits > 2 * result.stderr else 0
        if gain > 0:
            best, best_step, best_bits = cost, step, float(result.bits)
        return gain > _PROGRESS

    validate(given, -1)
    start = warmed_up(given, training.batch, validation, training.k, training.key)
    validate(start, 0)
    start = best if best_bits > 0 else start
    # Searching as many objects as are validated reuses that compilation.
    searched = min(len(validation[0]), training.batch_size)
    moments = training.optimizer.init(eqx.filter(start, eqx.is_inexact_array))
    learner, rival, stalls = training.seeded(start, moments, searched), None, 0
    for step in range(1, steps + 1):
        if learner is None or stalls >= patience:
            break
        tried = [(*training.attempt(one), one.beta) for one in (learner, rival) if one is not None]
        learner, bits, converged, beta = max(tried, key=lambda attempt: np.nan_to_num(float(attempt[1]), nan=-np.inf))
        training.next_batch()
        rival = None
        if step % _CHECK_EVERY and step < steps:
            rows.append({"step": step})
        else:
            stalls = 0 if validate(learner.cost, step) else stalls + 1
            # Warm starts never bring back a cluster that has melted, nor leave a poor local optimum.
            rival = training.seeded(learner.cost, learner.moments, searched) if stalls == 1 else None
        rows[-1] |= {"bits": float(bits), "beta": float(beta), "converged": bool(converged)}
        show(best_bits)
    return best, best_step, pd.DataFrame(rows, columns=_COLUMNS).astype({"converged": "boolean"})


def learn(
    cost: Cost | CostFunction | Encoder,
    x1: Any,
    x2: Any,
    *more: Any,
    k: int,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 300,
    patience: int = 3,
    batch_size: int | None = None,
    held_out: float = 0.2,
    seed: int = 0,
    sizes: Sizes = "learned",
    mesh: Mesh | None = None,
    progress: bool | None = None,
) -> Learned:
    """Maximise the capacity over every floating-point array in `cost`.

    A flexible model can memorise which rows belong together, and so reach any capacity on noise. One set
    of objects is therefore held out to decide when to stop, and a second to measure the result.

    Args:
        cost: an Equinox module of (q, x), such as `Encoded`. A ready-made encoder alone goes before k-means.
        x1, x2: as in `select`.
        optimizer: any Optax optimizer that needs only gradients. The default is Adam with relative steps.
        steps: at most this many, after the warm-up.
        patience: checks without progress that end the learning. There is one every 10 steps.
        batch_size: by default 4,096, or all training objects of a `Similarity`.
        held_out: the share of objects in each of the two sets, which hold at most 8,192.
        mesh: devices among which to divide the objects.
        progress: show a progress bar on stderr. By default, only on a terminal.
    """
    instances = align((x1, x2, *more))
    data, n, key = instances.data, len(instances.ids), jax.random.key(seed)
    given, k = Encoded(cost) if isinstance(cost, Encoder) else as_cost(cost), check_k(k, n)
    if batch_size is None:
        batch_size = n if isinstance(data[0], Similarity) else max(_BATCH, _MIN_PER_CLUSTER * k)
    for count in (k, "k", 2), (steps, "steps", 0), (patience, "patience", 1), (batch_size, "batch_size", 2 * k):
        _check_count(*count)
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must come from Optax, such as optax.adam(0.01); got {optimizer!r}.")
    _check_learnable(given, data, k, sizes)
    size = _held_out_size(n, held_out, k)

    test, validation, rows = np.split(np.random.default_rng(seed).permutation(n), [size, 2 * size])
    test.sort()
    training = Training(data, rows, min(batch_size, len(rows)), k, key, sizes, optimizer or optimizers.DEFAULT, mesh)
    with tqdm(total=steps, desc="learning", leave=False, disable=None if progress is None else not progress) as bar:

        def show(bits: float) -> None:
            bar.set_postfix_str(f"{bits:.3f} bits on validation", refresh=False)
            bar.update()

        best, best_step, history = _ascend(given, training, training.subset(validation), steps, patience, show)

    measured = fetch(capacity(best, *training.subset(test), k=k, key=key, sizes=sizes))
    whole = training.search(best, shard(data, mesh, n))
    probabilities = sort_clusters(np.asarray(whole.probabilities))[0]
    return Learned(
        cost=best.function if isinstance(best, Custom) and not isinstance(cost, Cost) else best,
        bits=float(measured.bits),
        stderr=float(measured.stderr),
        beta=float(measured.beta),
        status=get_status(measured.converged, measured.plateau),
        labels=probabilities.argmax(axis=1),
        probabilities=probabilities,
        ids=instances.ids,
        held_out=test,
        history=history,
        best_step=best_step,
    )
