"""Sweeping every cost over k, widening the range while the winner is at its end."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ascjax.coding.result import BITS_PER_NAT
from ascjax.costs.base import Cost
from ascjax.selection.candidate import NOT_CONVERGED, Candidate
from ascjax.selection.choice import find_supported
from ascjax.selection.pooling import pool_draws
from ascjax.selection.ranges import Stage, is_near_end
from ascjax.selection.settings import TUNING, Settings
from ascjax.selection.sweep import Sweep, find_tracing_errors


class Ranking(NamedTuple):
    candidates: list[Candidate]
    supported: list[Candidate]  # the winner first
    notes: list[str]


def _make_names_distinct(costs: Sequence[Cost]) -> list[str]:
    counts: Counter[str] = Counter()
    names = []
    for cost in costs:
        counts[cost.name] += 1
        names.append(cost.name if counts[cost.name] == 1 else f"{cost.name} #{counts[cost.name]}")
    return names


def _has_information_gap(rows: Sequence[Candidate]) -> bool:
    """Whether the labels at the largest k share far more information than any capacity so far."""
    highest = max(np.nan_to_num(row.nats) for row in rows)
    # The mutual information of independent labels is about (k - 1)² / 2n, which is large for few objects.
    object_count = max((len(row.terms) for row in rows if row.terms is not None), default=np.inf)
    chance = (rows[-1].k - 1) ** 2 / (2 * object_count)
    return len(rows) > 1 and rows[-1].label_information > highest + chance + TUNING.information_gap


def _needs_larger_k(rows: Sequence[Candidate], single_cluster: Candidate) -> bool:
    """A dip may lie between the winner and a larger k that is ahead of it, though not yet significantly."""
    winner, *others = find_supported(rows, single_cluster)
    leaders = winner, *(other for other in others if other.nats > winner.nats + TUNING.rough_error)
    return any(is_near_end(leader.clusters, rows[-1].k) for leader in leaders) or _has_information_gap(rows)


def _write_notes(candidates: Sequence[Candidate], supported: Sequence[Candidate]) -> list[str]:
    ks = sorted({candidate.k for candidate in candidates})
    winner = supported[0]
    notes = []
    if winner.clusters == 1 and ks[-1] > 1:
        if any(row.nats > TUNING.member_gain for row in candidates):
            notes.append("Some clusters agree, but on so few objects that chance could explain it.")
        elif any(row.has_structure for row in candidates):
            notes.append(
                "Each instance has separated clusters, but they differ. Check that the rows are the same objects."
            )
        else:
            notes.append("At least one instance has no clearly separated clusters of its own.")
    if others := sorted({candidate.clusters for candidate in supported} - {winner.clusters}):
        notes.append(f"Also well supported: k = {', '.join(map(str, others))}. The smallest such k is reported.")
    if winner.clusters == ks[-1] and len(ks) > 1:
        notes.append(f"The winner is at the end of the range: it was too short. Try k beyond {ks[-1]}.")
    elif _has_information_gap([candidate for candidate in candidates if candidate.name == winner.name]):
        notes.append(f"The instances share more than any k here captures. Try k beyond {ks[-1]}.")
    if winner.clusters == ks[0] > 2 and len(ks) > 1:
        notes.append(f"The winner is at the start of the range. Try k below {ks[0]}.")
    if winner.status == "plateau":
        notes.append("The instances agree almost exactly, so the capacity is a plateau in β.")
    if winner.status == NOT_CONVERGED:
        notes.append("The winner's solve did not converge, so its figures are approximate.")
    if failure_count := sum(candidate.failed for candidate in candidates):
        notes.append(f"{failure_count} of {len(candidates)} candidates failed; the table says why.")
    return notes


def _pool_contenders(
    candidates: list[Candidate],
    single_cluster: Candidate,
    solve_other_draws: Callable[[str, int], list[Candidate]],
    pooled: set[tuple[str, int]],
) -> list[Candidate]:
    """Repeat on the other draws whatever could win: the best row, the winner, and its close neighbours in k.

    The names and values of k of the rows that are pooled are added to `pooled`.
    """
    # On a plateau, pooling lowers each leader in turn. Two rounds do not visit the whole range.
    for _ in range(2):
        if not (solved := [row for row in candidates if row.terms is not None and row.clusters > 1]):
            break
        winner = find_supported(candidates, single_cluster)[0]
        best = max(solved, key=lambda row: row.nats)
        rivals = [row for row in solved if row.name == best.name]
        neighbors = [row for row in rivals if row.k < winner.k][-1:] + [row for row in rivals if row.k > winner.k][:1]
        reach = winner.nats - (TUNING.standard_errors + 1) * winner.stderr / BITS_PER_NAT
        contenders = winner, best, *(row for row in neighbors if row.nats > reach)
        pending = {(row.name, row.k) for row in contenders if row.k > 1} - pooled
        if not pending:
            break
        candidates = [
            pool_draws([row, *solve_other_draws(row.name, row.k)]) if (row.name, row.k) in pending else row
            for row in candidates
        ]
        pooled |= pending
    return candidates


def rank_candidates(
    costs: Sequence[Cost],
    data: Sequence[Any],
    stages: Sequence[Stage],
    settings: Settings,
    progress: bool | None,
    redraws: Sequence[Callable[[], Sequence[Any]]] = (),
) -> Ranking:
    """`redraws` make further pairs of instances from the same data, over which the contenders are averaged."""
    for cost in costs:
        find_tracing_errors(cost, data, stages[0].ks[-1:])
    sweeps = [Sweep(cost, name, data, settings) for cost, name in zip(costs, _make_names_distinct(costs), strict=True)]
    single_cluster = sweeps[0].single_cluster
    cost_by_name = {sweep.name: sweep.cost for sweep in sweeps}
    candidates: list[Candidate] = []
    pooled: set[tuple[str, int]] = set()

    def get_rows(name: str) -> list[Candidate]:
        return [candidate for candidate in candidates if candidate.name == name]

    @cache
    def create_other_sweeps(name: str) -> list[Sweep]:
        cost = cost_by_name[name]
        return [Sweep(cost, name, draw(), _get_draw_settings(settings, index)) for index, draw in enumerate(redraws, 1)]

    with tqdm(total=0, desc="candidates", leave=False, disable=None if progress is None else not progress) as bar:

        def solve_other_draws(name: str, k: int) -> list[Candidate]:
            bar.total += len(redraws)
            stage = next(stage for stage in stages if k in stage.ks)
            return [sweep.run(stage, bar.update, required=[k])[0] for sweep in create_other_sweeps(name)]

        for stage in stages:
            bar.total += len(stage.ks) * len(sweeps)
            for sweep in sweeps:
                candidates += sweep.run(stage, bar.update)
            if redraws:
                candidates = _pool_contenders(candidates, single_cluster, solve_other_draws, pooled)
            if stage != stages[-1]:
                sweeps = [sweep for sweep in sweeps if _needs_larger_k(get_rows(sweep.name), single_cluster)]
    candidates = [candidate for name in cost_by_name for candidate in get_rows(name)]
    tried = [candidate for candidate in candidates if candidate.k > 1]
    if tried and all(candidate.failed for candidate in tried):
        raise ValueError(f"Every candidate failed. {tried[0].name} with k={tried[0].k} {tried[0].status}")
    supported = find_supported(candidates, single_cluster)
    return Ranking(candidates, supported, _write_notes(candidates, supported))


def _get_draw_settings(settings: Settings, draw_index: int) -> Settings:
    return settings._replace(checkpoint=settings.checkpoint and Path(settings.checkpoint) / f"draw-{draw_index}")
