"""The capacity of one cost at each k."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from ascjax.coding.capacity import capacity
from ascjax.costs.base import Cost, NotScalarError
from ascjax.costs.validation import check_cost
from ascjax.data.objects import count_objects
from ascjax.data.sharding import fetch
from ascjax.meanfield.settings import MeanField
from ascjax.selection.candidate import (
    Candidate,
    PosteriorSample,
    Solution,
    choose_posterior_rows,
    create_failure,
    create_single_cluster,
    get_status,
    sort_clusters,
)
from ascjax.selection.halving import RangeSearch
from ascjax.selection.ranges import Stage
from ascjax.selection.settings import Settings


def find_tracing_errors(cost: Cost, data: Sequence[Any], cluster_counts: Iterable[int]) -> dict[int, Exception]:
    """The values of k at which tracing the cost raises. A cost that returns no scalar is an error outright."""
    errors: dict[int, Exception] = {}
    for k in cluster_counts:
        try:
            for x in data:
                check_cost(cost, x, k)
        except NotScalarError:
            raise
        except Exception as error:
            errors[k] = error
    return errors


class Sweep:
    """One cost on the instances. `run` may be called again to widen the range."""

    def __init__(self, cost: Cost, name: str, data: Sequence[Any], settings: Settings):
        self.cost = cost
        self.name = name
        self.settings = settings
        self.data = data
        self.single_cluster = create_single_cluster(cost, name, count_objects(data[0]), len(data))

    def run(
        self, stage: Stage, report_progress: Callable[[int], Any], required: Sequence[int] | None = None
    ) -> list[Candidate]:
        """A row for each k of `stage`, solved in full only if it could win; or for each of `required`, all in full."""
        errors = find_tracing_errors(self.cost, self.data, (k for k in stage.ks if k > 1))
        rows = {k: create_failure(self.cost, self.name, k, error) for k, error in errors.items()} | {
            1: self.single_cluster
        }
        pending = [k for k in stage.ks if k not in rows]
        reported = stage.ks if required is None else required
        report_progress(sum(k in rows for k in reported))
        if not isinstance(self.settings.solver, MeanField):
            for k in set(pending) & set(reported):
                rows[k] = self._solve_exactly(k)
                report_progress(1)
        elif pending:
            search = RangeSearch(self.single_cluster, self.data, pending, stage.width, self.settings, required)
            rows |= {row.k: row for row in search.run(report_progress, stage.expected)}
        return [rows[k] for k in reported]

    def _solve_exactly(self, k: int) -> Candidate:
        seed, sizes, counting, solver, *_ = self.settings
        try:
            result: Any = fetch(
                capacity(
                    self.cost, *self.data, k=k, key=jax.random.key(seed), sizes=sizes, counting=counting, solver=solver
                )
            )
        except ValueError as error:  # such as a class too large to enumerate
            return create_failure(self.cost, self.name, k, error)
        if not np.isfinite(result.nats):
            return create_failure(self.cost, self.name, k, "the cost is not finite")
        probabilities, labels = sort_clusters(np.asarray(result.probabilities))
        rows = choose_posterior_rows(len(labels))
        posteriors = PosteriorSample(rows, np.log(result.q[:, rows] + np.finfo(result.q.dtype).tiny))
        return dataclasses.replace(
            self.single_cluster,
            k=k,
            status=get_status(result.converged, result.plateau),
            nats=float(result.nats),
            stderr=float(result.stderr),
            beta=float(result.beta),
            clusters=probabilities.shape[1],
            terms=result.terms,
            solve=lambda: Solution(probabilities, labels, result.pairwise_bits, result.path, posteriors),
        )
