"""The selected model's I_β on a grid of β. Only the plot needs it: `select` finds β* without a grid."""

from typing import Any

import numpy as np

from ascjax.coding.capacity import information
from ascjax.costs import AdditiveCost, GaussianMixture, Histogram, KMeans, LatentClass
from ascjax.data.objects import take_objects
from ascjax.meanfield.settings import MeanField
from ascjax.reporting.selection_data import SelectionData, View
from ascjax.selection.candidate import find_shared_clusters

_LOG_BETA_STEP = 0.45
_STEPS_ABOVE_OPTIMUM = 3
_STEPS_BELOW_OPTIMUM = 16
_MAX_BISECTIONS = 10
_MAX_OBJECTS = 20_000
_ZERO_BITS_TOLERANCE = 1e-3
_SOLVER = MeanField(tolerance=1e-3, max_steps=200)


def _subsample_instances(selection: SelectionData) -> list[Any]:
    """At most `_MAX_OBJECTS` rows if the cost is a sum over objects, for which subsampling does not rescale β."""
    instances = selection.instances or []
    row_count = selection.n_objects if selection.rows is None else len(selection.rows)
    if row_count <= _MAX_OBJECTS or not isinstance(
        selection.model, KMeans | GaussianMixture | Histogram | LatentClass | AdditiveCost
    ):
        return instances
    rows = np.sort(np.random.default_rng(0).choice(row_count, _MAX_OBJECTS, replace=False))
    return [take_objects(instance, rows) for instance in instances]


def compute_information_curve(selection: SelectionData, k: int) -> View:
    """`beta`, `bits` and `clusters` from below the first phase transition to above β*.

    Intervals in which the cluster count increases contain a phase transition, and are bisected.
    """
    if selection.k == 1:
        return dict.fromkeys(("beta", "bits", "clusters"), np.empty(0))
    instances = _subsample_instances(selection)
    options = {name: selection.settings[name] for name in ("sizes", "counting")}
    optimal_beta = selection.beta / selection.per_unit
    # Both are keyed by the offset log(β / β*).
    bits: dict[float, float] = {}
    cluster_counts: dict[float, int] = {}

    def solve_at_offset(offset: float) -> None:
        beta = optimal_beta * np.exp(offset)
        result = information(selection.model, *instances, k=k, beta=beta, solver=_SOLVER, **options)
        bits[offset] = float(result.bits)
        is_informative = abs(bits[offset]) > _ZERO_BITS_TOLERANCE
        cluster_counts[offset] = int(find_shared_clusters(np.asarray(result.q)).sum()) if is_informative else 1

    for step in range(_STEPS_ABOVE_OPTIMUM, -_STEPS_BELOW_OPTIMUM, -1):
        offset = step * _LOG_BETA_STEP
        solve_at_offset(offset)
        if step < 0 and cluster_counts[offset] == 1:
            break
    solve_at_offset(min(bits) - _LOG_BETA_STEP)
    for _ in range(_MAX_BISECTIONS):
        offsets = sorted(bits)
        count_increases = np.diff([cluster_counts[offset] for offset in offsets]).clip(0)
        priorities = np.diff(offsets) * np.sqrt(count_increases)
        if priorities.max() < _LOG_BETA_STEP / 6:
            break
        index = priorities.argmax()
        solve_at_offset((offsets[index] + offsets[index + 1]) / 2)
    offsets = sorted(bits)
    return {
        "beta": selection.beta * np.exp(offsets),
        "bits": np.array([bits[offset] for offset in offsets]),
        "clusters": np.array([cluster_counts[offset] for offset in offsets]),
    }
