"""`select`: the main job."""

import dataclasses
import numbers
import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from ascjax.coding.overlap import Counting, check_counting
from ascjax.coding.result import BITS_PER_NAT
from ascjax.costs import KMeans
from ascjax.costs.base import Cost, CostFunction, as_cost
from ascjax.costs.names import cost_named
from ascjax.costs.relational import RelationalCost
from ascjax.data.objects import count_objects
from ascjax.grouping.assignment import assign
from ascjax.grouping.levels import build_levels
from ascjax.grouping.structure import model_table
from ascjax.io.encoding import encode_inputs
from ascjax.io.inputs import convert_all
from ascjax.io.limits import check_fits
from ascjax.meanfield.settings import MeanField, Sizes, check_sizes
from ascjax.preprocessing.align import Instances, align, is_structured
from ascjax.preprocessing.design import Design
from ascjax.preprocessing.single import Split, choose_split, clean_table, record_split, split_dataset
from ascjax.preprocessing.units import clean_replicates, replicates
from ascjax.reporting.profiles import count_categories, find_distinguishing_features
from ascjax.result import Selection
from ascjax.selection.candidate import Solution
from ascjax.selection.driver import Ranking, rank_candidates
from ascjax.selection.ranges import plan_stages
from ascjax.selection.replicates import find_related_instances, pairwise_capacities, replicate_notes, trustworthy
from ascjax.selection.settings import Settings

CostLike = Cost | CostFunction | str
_PAIRWISE_K = 8  # clusters with which to compare pairs of instances when a bad one leaves no winner
_COLUMNS = {
    "cost": "name",
    "k": "k",
    "bits": "bits",
    "stderr": "stderr",
    "beta": "beta",
    "status": "status",
    "clusters": "clusters",
}


class _Run(NamedTuple):
    instances: Instances
    design: Design
    data: list[Any]
    ranking: Ranking
    solution: Solution


def _convert_costs(costs: CostLike | Iterable[CostLike] | None) -> list[Cost] | None:
    if costs is None:
        return None
    listed = list(costs) if isinstance(costs, Iterable) and not isinstance(costs, str) else [costs]
    if not listed:
        raise ValueError("costs is empty: give at least one.")
    return [cost_named(cost) if isinstance(cost, str) else as_cost(cost) for cost in listed]


def _check_options(count: int, split: Any, noise: Any, seed: Any, sizes: Any, names: Sequence[str]) -> None:
    if not count:
        raise TypeError("select needs data: one table or graph, or several instances of the same objects.")
    if not isinstance(split, str) or split not in get_args(Split):
        raise ValueError(f"split must be one of {get_args(Split)}; got {split!r}.")
    check_sizes(sizes)
    if count > 1 and (split != "auto" or noise is not None):
        raise ValueError(f"split and noise make two instances out of one, but {count} instances were given.")
    if not isinstance(seed, numbers.Integral):
        raise TypeError(f"seed must be an integer; got {seed!r}.")
    if not 0 <= int(seed) < 2**32:
        raise ValueError(f"seed must be between 0 and 2**32 - 1; got {seed}.")
    if isinstance(names, str) or len(names) != count:
        raise ValueError(f"names must hold one name for each of the {count} instances; got {names!r}.")


def _flatten_images(x: Any, costs: Sequence[Cost] | None) -> Any:
    """The built-in costs read an image as a row. A user's cost sees it as it is."""
    is_built_in = all(isinstance(cost, RelationalCost) for cost in costs or ())
    return x.reshape(len(x), -1) if is_built_in and getattr(x, "ndim", 0) > 2 else x


def _pass_through(instances: Instances, costs: list[Cost] | None) -> Design:
    """Pytrees and images are neither split nor rescaled."""
    if costs is None or any(
        isinstance(cost, RelationalCost) and not hasattr(instances.data[0], "shape") for cost in costs
    ):
        raise ValueError("An instance that is a tuple or dict of arrays needs your own cost: pass costs=your_function.")
    if len(instances.data) == 1:
        raise ValueError(
            "Only a table or a graph can be split. For images or a pytree with your own cost, pass two instances."
        )
    note = "The instances are not tables, so no gaps were looked for: each cluster is a group."
    return Design(lambda _: instances.data, 1, costs, (note,), has_separate_clusters=True)


def _prepare(
    instances: Instances, split: Split, costs: list[Cost] | None, noise: Any, names: Sequence[str], seed: int
) -> tuple[Instances, Design]:
    """The instances after cleaning, and what the sweep runs on."""
    if any(map(is_structured, instances.data)):
        return instances, _pass_through(instances, costs)
    if len(instances.data) > 1:
        instances = clean_replicates(instances, costs, names)
        return instances, replicates(instances, costs, names, seed)
    chosen = choose_split(instances.data[0], split, costs, noise)
    instances = clean_table(instances, chosen, costs, names[0])
    if chosen == "thinning" and costs is None and noise is None:
        design = model_table(instances, names[0], seed)
    else:
        design = split_dataset(instances, chosen, costs, noise, names[0], seed)
    return instances, record_split(design, chosen, len(instances.ids))


def _create_path_table(solution: Solution, per_unit: float) -> pd.DataFrame:
    beta, nats, slope = np.asarray(solution.path or [[], [], []], float)
    columns = {"beta": beta * per_unit, "bits": nats * BITS_PER_NAT, "slope": slope * BITS_PER_NAT}
    return pd.DataFrame(columns).dropna(subset="bits")


def select(
    *xs: Any,
    costs: CostLike | Iterable[CostLike] | None = None,
    k: int | Iterable[int] | None = None,
    split: Split = "auto",
    noise: Any = None,
    seed: int = 0,
    keep: str | Sequence[str] = (),
    shared_only: bool = False,
    names: Sequence[str] | None = None,
    sizes: Sizes = "learned",
    counting: Counting = "posterior",
    solver: Any = None,
    progress: bool | None = None,
    mesh: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Selection:
    """Choose the cost and the number of clusters with the highest capacity, and merge those into groups.

    Of the best cost, the smallest k within two paired standard errors, or 0.01 bit, of its best wins.
    k = 1 wins when nothing is clearly reproducible.

    Args:
        xs: one data set, or noisy instances of the same objects: arrays, sparse matrices or DataFrames with
            objects in rows, AnnData, `Similarity` or NetworkX graphs; images; or, for your own cost, pytrees of
            arrays such as `(x, y)`. Instances with ids are aligned by them,
            and may have different columns and units. NaN marks a missing value.
        costs: costs, their names, or functions of (q, x). These see the columns as they are. By default, a
            cost that suits the data, on a scale where the columns' units do not matter.
        k: the values to try. By default a short range, widening up to 64 while the winner is at the end.
        split: how one data set becomes two: a function of `ascjax.splits` by name, or "auto".
        noise: for thinning, the noise's standard deviation, one for each column, or its covariance matrix.
        keep: text, boolean or categorical columns of a DataFrame to use as features. By default such columns are
            features only if they are most of the columns. Each becomes a 0/1 column per category.
        shared_only: leave out objects that some instance lacks, in place of raising an error.
        names: what to call the instances in messages.
        sizes, counting, solver: as in `information`.
        progress: show a progress bar on stderr. By default, only on a terminal.
        mesh: a `jax.sharding.Mesh` to spread the objects over.
        checkpoint: a directory in which to keep finished steps, so that a killed sweep can resume.
    """
    if names is None:
        names = ["The data set"] if len(xs) == 1 else [f"Instance {number}" for number in range(1, len(xs) + 1)]
    _check_options(len(xs), split, noise, seed, sizes, names)
    check_counting(counting)
    given, seed = _convert_costs(costs), int(seed)
    unencoded = convert_all(xs, keep)
    inputs, categories = encode_inputs(unencoded)
    instances = align(
        [_flatten_images(x.data, given) for x in inputs],
        shared_only=shared_only,
        names=names,
        ids=[x.ids for x in inputs],
    )
    ranges = plan_stages(k, len(instances.ids))
    check_fits(instances.data, ranges[0].width, given or [KMeans()])

    settings = Settings(seed, sizes, counting, solver or MeanField(), mesh, checkpoint)

    def rank(instances: Instances, names: Sequence[str]) -> _Run:
        instances, design = _prepare(instances, split, given, noise, names, seed)
        data = design.draw(0)
        stages = plan_stages(None if k is None else ranges[0].ks, count_objects(data[0]), design.expected)
        redraws = [partial(design.draw, draw_index) for draw_index in range(1, design.draws)]
        ranking = rank_candidates(design.costs, data, stages, settings, progress, redraws)
        assert ranking.supported[0].solve is not None
        return _Run(instances, design, data, ranking, ranking.supported[0].solve())

    run = first_run = rank(instances, names)
    winner = run.ranking.supported[0]
    pairwise_bits = run.solution.pairwise_bits
    kept = list(range(len(xs)))
    pair_notes = []
    if len(xs) > 2:
        if not trustworthy(pairwise_bits) and len(instances.ids) > 1:
            tried = max(winner.clusters, min(ranges[0].ks[-1], _PAIRWISE_K))
            pairwise_bits = pairwise_capacities(winner.cost, *run.data, k=tried, sizes=sizes, counting=counting)
        kept = find_related_instances(pairwise_bits, winner.stderr)
        pair_notes = replicate_notes(pairwise_bits, names, winner.stderr)
    if len(kept) < len(xs):
        related = dataclasses.replace(instances, data=[instances.data[index] for index in kept])
        run = rank(related, [names[index] for index in kept])
        kept_names = ", ".join(names[index] for index in kept)
        pair_notes.append(
            f"The result is that of {kept_names} alone, and predict takes rows like those of {names[kept[0]]}."
        )
    instances, design, data, outcome, solution = run
    winner = outcome.supported[0]
    assignment = assign(solution, winner.cost, instances, design, data, seed)
    levels = build_levels(
        assignment.probabilities, assignment.group_of_cluster, solution.posteriors, design.rows, counting
    )

    def per_unit(cost: Cost) -> float:
        return design.unit ** (cost.degree(data[0]) or 0)

    table = pd.DataFrame({column: [getattr(c, name) for c in outcome.candidates] for column, name in _COLUMNS.items()})
    table["beta"] *= [per_unit(c.cost) for c in outcome.candidates]
    notes = [*dict.fromkeys(note for x in inputs for note in x.notes), *instances.notes, *design.notes, *outcome.notes]
    recorded: dict[str, Any] = {"seed": seed, "sizes": sizes, "counting": counting, "solver": repr(settings.solver)}
    recorded["names"] = list(map(str, names))
    if isinstance(unencoded[kept[0]].data, pd.DataFrame):
        recorded["columns"] = list(map(str, unencoded[kept[0]].data.columns))
    return Selection(
        cost=winner.name,
        k=winner.clusters,
        bits=winner.bits,
        stderr=winner.stderr,
        beta=winner.beta * per_unit(winner.cost),
        probabilities=assignment.probabilities,
        groups=assignment.groups,
        ids=instances.ids,
        table=table,
        pairwise_bits=pairwise_bits,
        notes=(*notes, *pair_notes, *assignment.notes),
        path=_create_path_table(solution, per_unit(winner.cost)),
        settings=recorded | {"split": design.split, "noise": None if noise is None else np.asarray(noise).tolist()},
        model=winner.cost,
        instances=data,
        split=design.split,
        rows=design.rows,
        per_unit=per_unit(winner.cost),
        group_of_cluster=assignment.group_of_cluster,
        predictor=None if assignment.predictor is None else assignment.predictor._asdict(),
        categories=categories,
        outliers=assignment.outliers,
        levels=levels.table,
        set_of_cluster=levels.set_of_cluster,
        features=find_distinguishing_features(
            inputs, first_run.instances.data, names, assignment.groups, assignment.outliers
        ),
        category_counts=count_categories(inputs, instances.ids, assignment.groups),
    )
