"""ΔZ as the partition function of R1 + R2, in place of the product of two posteriors.

Under mean field the errors of the three free energies do not cancel, so pure noise shows capacity.
This is for research, and for comparison with published figures.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ascjax.coding.ascent import Optima
from ascjax.coding.clustering import create_full_budget, start_search
from ascjax.coding.engine import (
    choose_anchors,
    compile_stage,
    create_starts,
    read_information,
    read_posteriors,
    read_states,
    search_optima,
)
from ascjax.coding.maximize import compute_value_and_slope, jit_solver, maximize_over_beta
from ascjax.coding.overlap import Counting, PerObject, compute_overlaps
from ascjax.coding.result import BITS_PER_NAT, Information
from ascjax.costs.base import Assignments, Cost, Scalar
from ascjax.data.objects import count_objects
from ascjax.data.pytrees import tree_take
from ascjax.meanfield.binding import bind_cost
from ascjax.meanfield.model import DenseModel
from ascjax.meanfield.posterior import Memberships, Posterior
from ascjax.meanfield.settings import MeanField
from ascjax.meanfield.state import State, fit_memberships, solve_fixed_point
from ascjax.solvers.beta_search import StoppingCriteria


class _SummedCost(Cost):
    """R(q, x1) + R(q, x2), on the pair (x1, x2)."""

    cost: Cost

    @property
    def exchangeable(self) -> bool:
        return self.cost.exchangeable

    def __call__(self, q: Assignments, x: Any) -> Scalar:
        return self.cost(q, x[0]) + self.cost(q, x[1])

    def prepare(self, x: Any) -> Any:
        return [self.cost.prepare(part) for part in x]

    def potentials(self, q: Assignments, data: Any) -> tuple[Scalar, Assignments]:
        return jax.tree.map(jnp.add, *(self.cost.potentials(q, part) for part in data))

    def statistics(self, x: Any) -> Float[Array, "n p"] | None:
        first, second = (self.cost.statistics(part) for part in x)
        return None if first is None or second is None else jnp.hstack([first, second])


def compute_joint_value_and_slope(
    log_zs: Sequence[tuple[Scalar, Scalar]],
    posteriors: Sequence[Posterior],
    slopes: Sequence[Memberships],
    matchings: Any,
    weights: PerObject,
    counting: Counting,
) -> tuple[Scalar, Scalar]:
    """I_β and its slope in log β, from the value and slope of log Z1, log Z2 and log ΔZ."""

    def compute_log_transformations(log_qs: list[Memberships]) -> Scalar:
        moved = [posterior._replace(log_q=log_q) for posterior, log_q in zip(posteriors, log_qs, strict=True)]
        return jnp.subtract(*compute_overlaps(moved, matchings, weights, counting)).sum()

    log_transformations = jax.jvp(compute_log_transformations, ([each.log_q for each in posteriors],), (list(slopes),))
    first, second, both = jnp.array(log_zs)
    nats, slope = (jnp.array(log_transformations) + both - first - second) / len(weights)
    return nats, slope


def replace_delta_z(product: Information, log_delta_z: Scalar) -> Information:
    """`product` with another ΔZ. Every object takes an equal share of the change."""
    assert product.terms is not None and product.pairwise_bits is not None
    change = jnp.where(product.beta > 0, log_delta_z - product.log_delta_z, 0) / len(product.terms)
    return dataclasses.replace(
        product,
        nats=product.nats + change,
        log_delta_z=log_delta_z,
        terms=product.terms + change,
        pairwise_bits=product.pairwise_bits + change * BITS_PER_NAT,
    )


@compile_stage
def _take_lowest_optima(model: DenseModel, pool: Any, k: int) -> tuple[State, Float[Array, " starts"]]:
    return choose_anchors(model, pool, 0, pool.beta[0]).narrow(k).lowest, create_starts(pool.beta[0])


def find_lowest_optima(
    cost: Cost, xs: Sequence[Any], k: int, key: PRNGKeyArray, solver: MeanField
) -> tuple[Any, State, Float[Array, " starts"]]:
    """A `DenseModel` with fixed sizes, each instance's lowest optimum at the β it suggests, and starts for β."""
    problem = bind_cost(cost, xs, [k], "fixed", allows_sampling=False)
    space, state, cluster_counts = start_search(problem, [k], k, solver, key, None)
    budget = create_full_budget(solver, 0, 0, len(cluster_counts))
    budget.max_restarts[1:] = 0
    pool = search_optima(space, state.pool, budget)
    return problem.model, *_take_lowest_optima(space.model, pool, k)


@jit_solver
def _solve(
    models: tuple[DenseModel, DenseModel],
    anchors: tuple[State, State],
    starts: Array,
    k: int,
    beta: Scalar | None,
    counting: Counting,
    solver: MeanField,
) -> Information:
    model, joint_model = models
    fixed_model, fixed_joint_model = jax.lax.stop_gradient(models)

    def solve_instances(beta: Scalar) -> tuple[State, State]:
        def descend(model: DenseModel, instance: Any, state: State) -> State:
            own = model.select_instance(instance).select_cluster_count(k)
            return solve_fixed_point(own, state, beta, solver.precision, solver.max_steps)

        states = jax.lax.map(lambda each: descend(fixed_model, *each), (jnp.arange(2), anchors[0]))
        summed = fixed_joint_model.select_instance(0).select_cluster_count(k)
        carried = jax.lax.map(
            lambda log_q: fit_memberships(summed, jnp.exp(log_q), k),
            jnp.stack([posterior.log_q for posterior in read_posteriors(fixed_model, states)]),
        )
        joint_starts = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), anchors[1], carried)
        joint_states = jax.lax.map(lambda state: descend(fixed_joint_model, 0, state), joint_starts)
        return states, tree_take(joint_states, joint_states.energy.argmin(keepdims=True))

    def read(model: DenseModel, joint_model: DenseModel, beta: Scalar) -> Information:
        states, joint_state = solve_instances(jax.lax.stop_gradient(beta))
        optima = Optima(jax.tree.map(lambda leaf: leaf[:, None], states), None)
        log_delta_z = read_states(joint_model, joint_state, k, beta, solver)[1][0]
        result = replace_delta_z(read_information(model, optima, k, beta, counting, solver), log_delta_z)
        return dataclasses.replace(result, converged=result.converged & joint_state.converged[0])

    if beta is not None:
        return read(model, joint_model, beta)
    return maximize_over_beta(
        lambda beta: compute_value_and_slope(lambda beta: read(fixed_model, fixed_joint_model, beta).nats, beta),
        lambda beta: read(model, joint_model, beta),
        starts,
        StoppingCriteria(count_objects(model.weights) ** -0.5 / 100),  # a difference of free energies is imprecise
    )


def solve_jointly(
    cost: Cost, xs: Sequence[Any], k: int, beta: Scalar | None, key: PRNGKeyArray, counting: Counting, solver: MeanField
) -> Information:
    """Three mean fields with fixed sizes. The third is the best of its own search and descents from the other two."""
    model, anchors, starts = find_lowest_optima(cost, xs, k, key, solver)
    joint_model, joint_anchor, _ = find_lowest_optima(_SummedCost(cost), [tuple(xs)], k, key, solver)
    return _solve((model, joint_model), (anchors, joint_anchor), starts, k, beta, counting, solver)
