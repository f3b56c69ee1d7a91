"""`mean_field`: the Gibbs posterior of one instance, factorised over objects."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ascjax.coding.ascent import Optima
from ascjax.coding.clustering import Request, find_optima
from ascjax.coding.engine import read_posteriors, read_states
from ascjax.coding.start import convert_start
from ascjax.costs.base import Scalar, as_cost
from ascjax.costs.closure import expose_closure
from ascjax.costs.validation import check_beta, check_problem
from ascjax.data.objects import count_objects
from ascjax.data.precision import with_matmul_precision
from ascjax.data.pytrees import tree_take
from ascjax.data.sharding import allow_explicit_axes
from ascjax.data.table import as_data, as_float
from ascjax.meanfield.binding import bind_cost
from ascjax.meanfield.model import Model
from ascjax.meanfield.settings import MeanField, Sizes, check_sizes


class MeanFieldSolution(eqx.Module):
    """A fixed point q ∝ π exp(-β ∂R/∂q).

    Attributes:
        q: each object's probabilities over the k clusters.
        log_z: -βR(q) + entropy(q), plus Σ q log(kπ) if sizes are learned.
        converged: whether the fixed point was reached. If not, derivatives are NaN.
        clusters: how many clusters are neither empty nor a copy of another.
        sweeps: updates of all objects on the way from its start to this fixed point.
    """

    q: Float[Array, "n k"]
    log_z: Scalar
    converged: Bool[Array, ""]
    clusters: Int[Array, ""]
    sweeps: Int[Array, ""]


@eqx.filter_jit
@with_matmul_precision
def _read_solution(model: Model, optima: Optima, k: int, beta: Scalar, solver: MeanField) -> MeanFieldSolution:
    states, log_zs = read_states(model, tree_take(optima, 0).narrow(k).chosen, k, beta, solver)
    q = jnp.exp(read_posteriors(model, states)[0].log_q).T
    return MeanFieldSolution(q, log_zs[0], states.converged[0], states.active.sum(), states.sweeps[0])


@allow_explicit_axes
def mean_field(
    cost: Any,
    x: Any,
    *,
    k: Any,
    beta: Any,
    key: Any = None,
    sizes: Sizes = "learned",
    solver: MeanField | None = None,
    init: Any = None,
) -> MeanFieldSolution:
    """Minimise the free energy of `cost` on `x` over factorised posteriors, at inverse temperature `beta`.

    Args:
        cost: any pure function of soft assignments (n, k) and the data.
        key: seeds the search. The default is `jax.random.key(0)`.
        sizes: "learned" gives q ∝ π exp(-βh) with π updated; "fixed" keeps π uniform, as in the papers.
        init: assignments (n, k) or labels (n,) to descend from, in place of the search.
    """
    cost = as_cost(cost)
    xs = [as_data(x)]
    k = check_problem(cost, xs, k)
    check_beta(beta)
    check_sizes(sizes)
    solver = solver or MeanField()
    start = convert_start(None if init is None else [jnp.asarray(init)], 1, count_objects(xs[0]), [k])
    key = jax.random.key(0) if key is None else key
    cost = expose_closure(cost, xs, [k])
    problem = bind_cost(cost, xs, [k], sizes)
    outcome, _ = find_optima(problem, Request(cost, xs, (k,), as_float(beta), key, sizes, "posterior", start), solver)
    return _read_solution(problem.model, outcome.solution.optima, k, as_float(beta), solver)
