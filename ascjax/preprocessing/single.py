"""One data set: which split suits it, and what the cost should see of each half."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from ascjax.costs import Correlation, Cost, Pairwise
from ascjax.data.similarity import Similarity
from ascjax.preprocessing import splits
from ascjax.preprocessing.align import Data, Instances, has_missing, listed, stored_values
from ascjax.preprocessing.comparison import estimate_noise
from ascjax.preprocessing.counts import fill_counts, is_count_table
from ascjax.preprocessing.design import Design, allow_missing, convert_for_costs, find_incomplete_rows, on_host
from ascjax.preprocessing.networks import is_network, prepare_network
from ascjax.preprocessing.outliers import clip_single_table
from ascjax.preprocessing.rows import fill_from_neighbors, sort_rows
from ascjax.preprocessing.sampling import create_generator, subsample
from ascjax.preprocessing.settings import TUNING
from ascjax.preprocessing.transforms import FeatureTransform, fit_bounded_scaler, fit_reduction, fit_scaler
from ascjax.preprocessing.units import choose_safe_unit, fit_transform_for_costs

Split = Literal["auto", "columns", "thinning", "counts", "edges", "rows"]
Costs = Sequence[Cost] | None

_ASSUMPTIONS = {
    "columns": "the columns' noise is independent",
    "thinning": "the noise is Gaussian",
    "counts": "counts are Poisson; overdispersion counts as signal",
    "edges": "edges are independent, given the groups",
    "rows": "rows are independent samples; capacity then keeps rising with k, so it does not choose k",
}


def _choose_automatically(x: Data, costs: Costs, noise: Any) -> str:
    if isinstance(x, Similarity):
        return "edges"
    table = on_host(x)
    row_count, column_count = table.shape
    if noise is not None:
        return "thinning"
    if (costs is not None and all(cost.reads_sparse for cost in costs)) or is_count_table(table):
        return "counts"
    # A cost that the user names sees all columns, so thinning would need their full covariance.
    is_wide = column_count > min(TUNING.max_dimension, max(row_count // TUNING.rows_per_parameter, 5))
    return "columns" if sparse.issparse(table) or (costs is not None and is_wide) else "thinning"


def choose_split(x: Data, split: Split, costs: Costs, noise: Any) -> str:
    """`split`, or the one that suits `x` if it is "auto". Raises ValueError if they do not go together."""
    if isinstance(x, Similarity) and hasattr(x.storage, "factor"):
        raise ValueError("To split a Similarity.pearson, pass its table, with costs=['pairwise', 'correlation'].")
    chosen = _choose_automatically(x, costs, noise) if split == "auto" else split
    if noise is not None and chosen != "thinning":
        raise ValueError(f"noise belongs to the thinning of a table, but the split is {chosen!r}.")
    if isinstance(x, Similarity) != (chosen == "edges"):
        raise ValueError(
            "A Similarity takes split='edges', and only a Similarity does. A bare array is a table: "
            "wrap an adjacency matrix in ascjax.Similarity."
        )
    if chosen == "thinning" and sparse.issparse(on_host(x)):
        raise ValueError("Thinning would fill a sparse table. Use split='counts' or split='columns'.")
    return chosen


def clean_table(instances: Instances, split: str, costs: Costs, name: str) -> Instances:
    """For the default cost: counts without gaps, and measurements without values that would hide the rest."""
    x = instances.data[0]
    if not isinstance(x, np.ndarray) or costs is not None or split == "rows":
        return instances
    if split != "counts":
        return clip_single_table(instances, name)
    if not (rows := find_incomplete_rows(x)).size:
        return instances
    note = (
        f"{name} has missing values (NaN) in rows {listed(instances.ids[rows])}. Each was replaced by the count "
        "that its row and its column predict."
    )
    return dataclasses.replace(instances, data=[fill_counts(x)], notes=(*instances.notes, note))


def _thin_table(x: np.ndarray, costs: Costs, noise: Any, seed: int) -> Design:
    """With the default cost, the halves are whitened by the stated noise, which removes all units."""
    scale = fit_scaler(x)
    factors = np.where(scale.axes > 0, scale.axes, 1)
    table = (x - scale.centre) * factors
    expected = None
    if noise is None:
        rng = create_generator(seed)
        sample = fill_from_neighbors(table[subsample(len(table), TUNING.fitted_rows, rng)], rng)
        covariance, expected = estimate_noise(sample, rng)
        note = f"The noise was estimated from a mixture with {expected} component{'s' * (expected > 1)}."
    else:
        covariance = splits.noise_covariance(noise, x.shape[1]) * np.outer(factors, factors)
        note = "The noise is as stated."
    unit = 1.0
    if costs is not None:
        unit = choose_safe_unit(x, costs)
        space = FeatureTransform(np.zeros(x.shape[1]), np.full(x.shape[1], unit))
    elif has_missing(x):
        space = FeatureTransform(scale.centre, factors / np.sqrt(covariance.diagonal()))
    else:
        variances, axes = np.linalg.eigh(covariance)
        space = FeatureTransform(scale.centre, factors[:, None] * (axes / np.sqrt(variances) @ axes.T))

    def draw(draw_index: int) -> list[Data]:
        halves = splits.thinning(table, covariance, seed=create_generator(seed, draw_index))
        return [space(half / factors + scale.centre) for half in halves]

    return Design(draw, TUNING.max_draws, [], (note,), space=space, unit=unit, expected=expected)


def _halve_table(x: Any, split: str, costs: Costs, seed: int) -> Design:
    """Counts and sparse tables are normalised and reduced after the split, each half on its own."""
    rng = create_generator(seed)
    if split == "counts":
        splits.check_counts(stored_values(x))
    is_counts = split == "counts" or (sparse.issparse(x) and splits.are_counts(x.data))
    is_reduced = costs is None and (is_counts or sparse.issparse(x))
    space: FeatureTransform | None
    notes: tuple[str, ...] = ()
    unit = 1.0
    if is_reduced:
        space = fit_reduction(x, rng, counts=is_counts)
        steps = "scaled to one depth, logged and " * is_counts
        notes = (f"Each half was {steps}reduced to its leading principal components.",)
    elif costs is None:
        space = fit_bounded_scaler(x)
        x = space(x)
    else:
        unit = 1.0 if is_counts else choose_safe_unit(convert_for_costs(x, costs), costs)
        space = fit_transform_for_costs(convert_for_costs(x, costs), costs, unit, rng)
        x = x * unit

    def draw(draw_index: int) -> list[Data]:
        rng = create_generator(seed, draw_index)
        halves = getattr(splits, split)(x, seed=rng)
        if is_reduced:
            return [fit_reduction(half, rng, counts=is_counts)(half) for half in halves]
        return [convert_for_costs(half, costs or ()) for half in halves]

    return Design(draw, TUNING.max_draws, [], notes, space=space, unit=unit)


def _split_table(instances: Instances, split: str, costs: Costs, noise: Any, name: str, seed: int) -> Design:
    x = on_host(instances.data[0])
    if (incomplete := find_incomplete_rows(x)).size and split in ("counts", "rows"):
        raise ValueError(
            f"{name} has missing values (NaN) in rows {listed(instances.ids[incomplete])}. The {split} split cannot "
            "leave them out: fill or drop them, or use another split."
        )
    chosen, notes = allow_missing(costs, instances.data, instances.ids, [name])
    rows = sort_rows(x) if isinstance(x, np.ndarray) else None
    x = x if rows is None else x[rows]
    design = _thin_table(x, costs, noise, seed) if split == "thinning" else _halve_table(x, split, costs, seed)
    return dataclasses.replace(design, costs=chosen, rows=rows, notes=(*design.notes, *notes))


def _split_graph(x: Similarity, costs: Costs, seed: int) -> Design:
    def draw_halves(graphs: Sequence[Any], draw_index: int) -> list[Data]:
        return list(splits.edges(graphs[0], seed=create_generator(seed, draw_index)))

    if costs is not None:
        return Design(partial(draw_halves, [x]), TUNING.max_draws, list(costs), ())
    if is_network(x):
        return prepare_network([x], seed)
    # Most of a full matrix is its mean, and halving that at random would drown the rest.
    matrix = np.asarray(x.matrix, float)
    centred = Similarity(matrix - (matrix.sum() - matrix.trace()) / max(len(x) * (len(x) - 1), 1))
    notes = ["The mean similarity was subtracted before the split."]
    if not matrix.diagonal().any() and np.count_nonzero(matrix > 0) == len(x) * (len(x) - 1):
        notes.append("The matrix looks like distances. If so, pass minus their squares: larger means more alike.")
    return Design(partial(draw_halves, [centred]), TUNING.max_draws, [Pairwise(), Correlation()], tuple(notes))


def split_dataset(instances: Instances, split: str, costs: Costs, noise: Any, name: str, seed: int) -> Design:
    x = instances.data[0]
    if isinstance(x, Similarity):
        return _split_graph(x, costs, seed)
    return _split_table(instances, split, costs, noise, name, seed)


def record_split(design: Design, split: str, object_count: int) -> Design:
    """`design` with its split named, and with no more draws than `object_count` needs."""
    draws = min(-(-TUNING.pooled_objects // object_count), design.draws)
    note = f"Split: {split}, {draws} draw{'s pooled' if draws > 1 else ''}. It assumes that {_ASSUMPTIONS[split]}."
    return dataclasses.replace(design, draws=draws, split=split, notes=(note, *design.notes))
