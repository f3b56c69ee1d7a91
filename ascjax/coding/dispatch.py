"""The choice of solver, and of the form of ΔZ."""

from typing import Any, Literal, get_args

from ascjax.coding.clustering import Request, solve_by_mean_field
from ascjax.coding.enumerated import solve_by_enumeration
from ascjax.coding.joint import solve_jointly
from ascjax.coding.result import Information
from ascjax.coding.sampled import solve_by_sampling
from ascjax.data.objects import count_objects
from ascjax.exact.enumeration import Enumeration
from ascjax.exact.sampling import Sampling
from ascjax.meanfield.settings import MeanField, check_sizes

Solver = MeanField | Sampling | Enumeration
OverlapForm = Literal["product", "joint"]


def check_solver(solver: Any, sizes: Any, overlap: Any = "product", instance_count: int = 2) -> None:
    if not isinstance(solver, Solver):
        raise TypeError(f"solver must be MeanField(), Sampling() or Enumeration(); got {solver!r}.")
    check_sizes(sizes)
    if overlap not in get_args(OverlapForm):
        raise ValueError(f"overlap must be one of {get_args(OverlapForm)}; got {overlap!r}.")
    if overlap == "joint" and instance_count != 2:
        raise ValueError(f"overlap='joint' compares two instances; got {instance_count}.")


def solve_request(request: Request, solver: Solver, overlap: OverlapForm, *, is_range: bool) -> Information:
    """If `is_range`, each field of the result has a first axis over the values of k."""
    if isinstance(solver, MeanField) and overlap == "product":
        return solve_by_mean_field(request, solver, is_range=is_range)
    if is_range or request.start is not None:
        raise ValueError("Several values of k, and init, need solver=MeanField() and overlap='product'.")
    cost, xs, (k,), beta, key, _, counting, _ = request
    if isinstance(solver, Enumeration):
        solver.check(count_objects(xs[0]), k)
        return solve_by_enumeration(cost, xs, k, beta, counting)
    if isinstance(solver, Sampling):
        return solve_by_sampling(cost, xs, k, beta, key, counting, solver, overlap == "joint")
    return solve_jointly(cost, xs, k, beta, key, counting, solver)
