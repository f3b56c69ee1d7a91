"""Replicates on a common scale. They share one β, so one in other units would seem to agree with nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ascjax.costs import Correlation, Cost, KMeans, Pairwise
from ascjax.data.similarity import Similarity
from ascjax.data.table import as_float
from ascjax.preprocessing import splits
from ascjax.preprocessing.align import Data, Instances, as_graph, stored_values
from ascjax.preprocessing.design import Design, allow_missing, convert_for_costs, on_host
from ascjax.preprocessing.networks import is_network, prepare_network
from ascjax.preprocessing.outliers import clip_replicates
from ascjax.preprocessing.transforms import FeatureTransform, fit_reduction, fit_scaler, moments

SAME_UNIT = 2.0  # a ratio of spreads that unequal noise can explain
_SAFE = 1e6  # spreads within this factor of 1 keep sums of squares well inside float32
_LARGE = 1 << 24  # entries, past which a table is not copied for the sake of its columns' units


class _Standardising(KMeans):
    """k-means on columns of equal spread, scaled as they are read, so that a large table is never copied."""

    @property
    def name(self) -> str:
        return "KMeans"

    def degree(self, x: Any) -> int:
        return 0

    def row_statistics(self, x: Any) -> Callable[[Any], Any]:
        centre, factors = (np.asarray(part, x.dtype) for part in fit_scaler(np.asarray(x))[:2])
        return lambda rows: (x[rows] - centre) * factors

    def statistics(self, x: Any) -> Any:
        return self.row_statistics(x)(slice(None))

    def prepare(self, x: Any) -> Any:
        return self.statistics(x)


def _estimate_spread(x: Data) -> float:
    if isinstance(x, np.ndarray):
        columns = moments(x)[1]
        return float(columns.max() * np.sqrt(np.mean((columns / (columns.max() or 1)) ** 2)))
    if isinstance(x, Similarity) and not hasattr(x.storage, "values"):
        probe = np.random.default_rng(0).standard_normal((len(x), 4))
        return float(np.std(np.asarray(x @ as_float(probe - probe.mean(axis=0)), np.float64)) / np.sqrt(len(x)))
    values = np.abs(stored_values(as_graph(x) if isinstance(x, Similarity) else on_host(x)))
    return float(values.mean()) if values.size else 0.0


def _multiply(x: Data, factor: float) -> Data:
    if factor == 1:
        return x
    if isinstance(x, Similarity):
        return Similarity((as_graph(x) if hasattr(x.storage, "values") else np.asarray(x.matrix, float)) * factor)
    return x * factor if isinstance(x, np.ndarray) else type(x).of(on_host(x) * factor)


def choose_safe_unit(x: Data, costs: Sequence[Cost]) -> float:
    """A factor that brings extreme magnitudes near 1, if β can be converted back for every cost."""
    return _compute_safe_unit(x, _estimate_spread(x), costs)


def _compute_safe_unit(x: Data, spread: float, costs: Sequence[Cost]) -> float:
    extreme = spread > 0 and not 1 / _SAFE < spread < _SAFE
    return 1 / spread if extreme and all(cost.degree(x) is not None for cost in costs) else 1.0


def _convert_to_one_unit(
    data: Sequence[Data], costs: Sequence[Cost], names: Sequence[str]
) -> tuple[list[Data], float, list[str]]:
    """All instances in the first one's unit, times the factor that is also returned."""
    spreads = [_estimate_spread(x) for x in data]
    unit, scaled, notes = _compute_safe_unit(data[0], spreads[0], costs), [], []
    for x, spread, name in zip(data, spreads, names, strict=True):
        ratio = spread / spreads[0] if spread and spreads[0] else 1.0
        other_columns = isinstance(x, np.ndarray) and x.shape != getattr(data[0], "shape", None)
        differs = abs(np.log(ratio)) > np.log(SAME_UNIT) / (4 if other_columns else 1)
        if differs and any(cost.degree(x) for cost in costs):
            notes.append(f"{name} has {ratio:.3g} times the spread of {names[0]}, and was rescaled to match it.")
            scaled.append(_multiply(x, unit / ratio))
        else:
            scaled.append(_multiply(x, unit))
    return scaled, unit, notes


def _standardize_columns(tables: Sequence[np.ndarray]) -> tuple[list[Data], float]:
    """Every column with the same spread: the first instance's typical one, so that β keeps a meaning."""
    spaces = [fit_scaler(x) for x in tables]
    varying = spaces[0].axes[spaces[0].axes > 0]
    typical = float(np.exp(-np.log(varying).mean())) if varying.size else 1.0
    return [space(x) for space, x in zip(spaces, tables, strict=True)], 1 / typical


def clean_replicates(instances: Instances, costs: Sequence[Cost] | None, names: Sequence[str]) -> Instances:
    """Tables with their unconfirmed outliers clipped, if a cost squares them."""
    if not all(isinstance(x, np.ndarray) for x in instances.data):
        return instances
    chosen = costs or [KMeans()]
    if any(cost.reads_sparse for cost in chosen) or all(cost.degree(instances.data[0]) != 2 for cost in chosen):
        return instances
    return clip_replicates(instances, names, has_one_unit=costs is not None)


def replicates(instances: Instances, costs: Sequence[Cost] | None, names: Sequence[str], seed: int) -> Design:
    """Given costs see the columns as they are. The default cost sees each with the same spread."""
    data, first, rng = instances.data, instances.data[0], np.random.default_rng(seed)
    if costs is None and all(map(is_network, data)):
        return prepare_network(data, seed)
    if costs is None and any(isinstance(x, Similarity) for x in data):
        costs = [Pairwise(), Correlation()]
    if costs is None and not all(isinstance(x, np.ndarray) for x in data):
        tables = [on_host(x) for x in data]
        spaces = [fit_reduction(x, rng, counts=splits.are_counts(stored_values(x))) for x in tables]
        data, _, notes = _convert_to_one_unit(
            [space(x) for space, x in zip(spaces, tables, strict=True)], [KMeans()], names
        )
        note = "Each instance was reduced to its leading principal components, after normalising if it holds counts."
        return Design(lambda _: data, 1, [KMeans()], (note, *notes), space=spaces[0])
    chosen, gaps = allow_missing(costs, data, instances.ids, names)
    arrays = [x for x in data if isinstance(x, np.ndarray)]
    if costs is None and (type(chosen[0]) is not KMeans or all(x.size <= _LARGE for x in arrays)):
        data, unit = _standardize_columns(arrays)
        return Design(lambda _: data, 1, chosen, gaps, space=fit_scaler(arrays[0]), unit=unit)
    if costs is None:
        return Design(lambda _: data, 1, [_Standardising()], gaps, space=fit_scaler(arrays[0]))
    data, unit, notes = _convert_to_one_unit([convert_for_costs(on_host(x), chosen) for x in data], chosen, names)
    return Design(
        lambda _: data, 1, chosen, (*gaps, *notes), space=fit_transform_for_costs(first, chosen, unit, rng), unit=unit
    )


def fit_transform_for_costs(
    x: Data, costs: Sequence[Cost], unit: float, rng: np.random.Generator
) -> FeatureTransform | None:
    """Coordinates for a table whose columns the user's costs see as they are."""
    if isinstance(x, Similarity):
        return None
    if isinstance(x, np.ndarray) and not all(cost.reads_sparse for cost in costs):
        return FeatureTransform(moments(x)[0], np.full(x.shape[1], unit))
    table = on_host(x)
    return fit_reduction(table, rng, counts=splits.are_counts(stored_values(table)))
