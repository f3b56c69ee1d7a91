"""`information` and `capacity`."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from ascjax.coding import classes
from ascjax.coding.clustering import Request
from ascjax.coding.dispatch import OverlapForm, Solver, check_solver, solve_request
from ascjax.coding.overlap import Counting, check_counting
from ascjax.coding.result import Information
from ascjax.coding.start import convert_start
from ascjax.costs.base import Cost, CostFunction, Scalar, as_cost
from ascjax.costs.closure import expose_closure
from ascjax.costs.validation import check_beta, check_cluster_counts, check_problem, check_same_objects, is_k_range
from ascjax.data.sharding import allow_explicit_axes
from ascjax.data.table import as_data, as_float
from ascjax.hypothesis_classes.base import HypothesisClass
from ascjax.meanfield.settings import MeanField, Sizes

Model = Cost | CostFunction | HypothesisClass


@allow_explicit_axes
def _check_and_solve(
    cost: Any,
    xs: Sequence[Any],
    k: Any,
    beta: Scalar | None,
    key: Any,
    sizes: Any,
    counting: Any,
    solver: Any,
    overlap: Any,
    init: Any,
) -> Information:
    solver = MeanField() if solver is None else solver
    check_solver(solver, sizes, overlap, len(xs))
    check_counting(counting)
    if isinstance(cost, HypothesisClass) or hasattr(cost, "log_partition"):
        return classes.solve(cost, xs, beta)
    cost = as_cost(cost)
    xs = [as_data(x) for x in xs]
    object_count = check_same_objects(xs)
    cluster_counts = check_cluster_counts(k, object_count)
    check_problem(cost, xs, max(cluster_counts))
    start = convert_start(init, len(xs), object_count, cluster_counts)
    key = jax.random.key(0) if key is None else key
    request = Request(expose_closure(cost, xs, cluster_counts), xs, cluster_counts, beta, key, sizes, counting, start)
    return solve_request(request, solver, overlap, is_range=is_k_range(k))


def information(
    cost: Model,
    x1: Any,
    x2: Any,
    *more: Any,
    k: int | Iterable[int] | None = None,
    beta: Any,
    key: PRNGKeyArray | None = None,
    sizes: Sizes = "learned",
    counting: Counting = "posterior",
    solver: Solver | None = None,
    overlap: OverlapForm = "product",
    init: Any = None,
) -> Information:
    """I_β: what `cost` extracts from one instance at inverse temperature `beta` and finds again in the other.

    I_β = (1/n) Σ_i log Σ_k q1_ik q2_ik / π_k, where each q is solved on its own, labels are matched, and
    π is the mean of both. It is 0 at β = 0, and negative where β is so high that noise is fitted.
    Row i must be the same object in every instance. Check `.converged`.

    Args:
        cost: any pure function of soft assignments (n, k) and the data; or a hypothesis class from
            `ascjax.classes`, which needs none of the keywords but `beta`.
        more: further instances. Each is solved once, and the result is the mean over pairs.
        k: the number of clusters. With several, one program solves all, and each field of the result gains a first
            axis; `q` then has as many columns as the largest k.
        key: seeds the search. The default is `jax.random.key(0)`.
        sizes: "learned" gives q ∝ π exp(-βh) with π updated; "fixed" keeps π uniform, as in the papers.
        counting: "posterior" is the formula above. "type" and "uniform" replace the division by π with
            the entropy of the cluster sizes, or with log k; both can report capacity on pure noise.
        solver: `MeanField()`, the default; `Sampling()`, which applies the same formula to sampled
            marginals; or `Enumeration()`, whose default counting divides the exact ΔZ by its mean under
            permutations of the objects. The last two always keep sizes fixed.
        overlap: "product" takes ΔZ from the two posteriors. "joint" takes it from a third solve, on
            R1 + R2, and keeps sizes fixed. It is for research: it reports capacity on pure noise.
        init: replaces the search: an earlier result, or each instance's own labels (n,) or assignments (n, k).
            A start that the instances share, or take from each other, can show up as capacity.
    """
    check_beta(beta)
    return _check_and_solve(cost, (x1, x2, *more), k, as_float(beta), key, sizes, counting, solver, overlap, init)


def capacity(
    cost: Model,
    x1: Any,
    x2: Any,
    *more: Any,
    k: int | Iterable[int] | None = None,
    key: PRNGKeyArray | None = None,
    sizes: Sizes = "learned",
    counting: Counting = "posterior",
    solver: Solver | None = None,
    overlap: OverlapForm = "product",
    init: Any = None,
) -> Information:
    """The approximation capacity: `information` at the β* that maximises it, found by gradient ascent.

    If no β gives a positive value, the result is 0 at β = 0. If I_β only levels off, as on noise-free
    data, `.plateau` is set and β* is a point on that plateau.
    """
    return _check_and_solve(cost, (x1, x2, *more), k, None, key, sizes, counting, solver, overlap, init)
