"""I_β and its maximum for assignments of objects to clusters, by Gibbs sampling."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NoReturn

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ascjax.coding.engine import read_posteriors
from ascjax.coding.joint import compute_joint_value_and_slope, find_lowest_optima, replace_delta_z
from ascjax.coding.maximize import jit_solver, maximize_over_beta
from ascjax.coding.overlap import Counting, Matching, match_labels
from ascjax.coding.readout import compute_overlap_and_slope, create_information
from ascjax.coding.result import BITS_PER_NAT, Information
from ascjax.costs.base import Assignments, Cost, Scalar
from ascjax.data.pytrees import is_traced, tree_stack, tree_take
from ascjax.exact.assignments import encode_one_hot
from ascjax.exact.chains import ChainAverages, Chains
from ascjax.exact.incremental_cost import IncrementalCost, build_incremental_cost
from ascjax.exact.sampling import MAX_R_HAT, LogPartitionEstimate, Sampling, compute_r_hat, estimate_posterior
from ascjax.meanfield.posterior import Posterior
from ascjax.meanfield.settings import MeanField
from ascjax.solvers.beta_search import StoppingCriteria

# Sampled values have an error of a few thousandths of a nat. In this unit, the search ignores smaller gains.
_SEARCH_UNIT = 10.0
_SLOPE_TOLERANCE = 3e-3
# Stacking copies the data, so instances with more entries than this in total are not stacked.
_MAX_STACKED_ENTRIES = 1 << 22


@jax.custom_jvp
def _forbid_derivatives(tree: PyTree) -> PyTree:
    return tree


@_forbid_derivatives.defjvp
def _raise_derivative_error(primals: PyTree, tangents: PyTree) -> NoReturn:
    raise TypeError("Sampling has no derivatives. Use solver=MeanField() or solver=Enumeration().")


def _map_over_instances[Result](function: Callable[..., Result], *sequences: Sequence[PyTree]) -> list[Result]:
    """`map(function, *sequences)`. Instances of one shape share a `lax.map`, so `function` is compiled once."""
    calls = list(zip(*sequences, strict=True))
    signatures = {(jax.tree.structure(call), *map(jnp.shape, jax.tree.leaves(call))) for call in calls}
    if len(signatures) > 1 or sum(map(jnp.size, jax.tree.leaves(calls))) > _MAX_STACKED_ENTRIES:
        return [function(*call) for call in calls]
    results = jax.lax.map(lambda call: function(*call), tree_stack(calls))
    return [tree_take(results, index) for index in range(len(calls))]


class _Sampler(eqx.Module):
    """The chains' inputs, with one entry per instance in each list.

    Attributes:
        references: the hard mean-field assignments, at which chains start and by which samples are relabelled.
        keys: the same at every β, so that the estimate of I_β is smooth in β.
        joint: whether log ΔZ in I_β comes from annealing on R1 + R2 instead of from the marginals.
    """

    costs: list[IncrementalCost]
    references: list[Assignments]
    keys: list[PRNGKeyArray]
    counting: Counting = eqx.field(static=True)
    solver: Sampling = eqx.field(static=True)
    joint: bool = eqx.field(static=True)

    @property
    def weights(self) -> Float[Array, " n"]:
        return jnp.ones(len(self.references[0]))

    def _run_chains(self, beta: Scalar) -> list[ChainAverages]:
        def run_instance(cost: IncrementalCost, reference: Assignments, key: PRNGKeyArray) -> ChainAverages:
            return self.solver.run_chains(cost, reference, beta, key)

        return _map_over_instances(run_instance, self.costs, self.references, self.keys)

    def _estimate_log_partitions(self, beta: Scalar) -> list[LogPartitionEstimate]:
        """log Z of each instance, followed by log ΔZ of the first two."""
        n, k = self.references[0].shape

        def estimate_sum(costs: list[IncrementalCost], key: PRNGKeyArray) -> LogPartitionEstimate:
            return self.solver.estimate_log_partition(costs, n, k, beta, jax.random.split(key, 3)[2])

        log_zs = _map_over_instances(estimate_sum, [[cost] for cost in self.costs], self.keys)
        return [*log_zs, estimate_sum(self.costs[:2], jax.random.split(self.keys[0])[0])]

    def _match_labels(self, posteriors: Sequence[Posterior]) -> list[Matching] | None:
        return match_labels(posteriors, self.weights) if self.costs[0].exchangeable else None

    def compute_value_and_slope(self, beta: Scalar) -> tuple[Scalar, Scalar]:
        """I_β and dI / d log β."""
        posteriors, slopes = zip(*map(estimate_posterior, self._run_chains(beta)), strict=True)
        matchings = self._match_labels(posteriors)
        if not self.joint:
            return compute_overlap_and_slope(posteriors, slopes, matchings, self.weights, self.counting)
        log_zs = [(estimate.value, estimate.slope) for estimate in self._estimate_log_partitions(beta)]
        return compute_joint_value_and_slope(log_zs, posteriors, slopes, matchings, self.weights, self.counting)

    def compute_information(self, beta: Scalar) -> Information:
        """The full result. It has converged if chains annealed from β = 0 agree with those started at the reference."""

        def compute_instance_r_hat(
            cost: IncrementalCost, reference: Assignments, key: PRNGKeyArray, run: ChainAverages, annealed: Chains
        ) -> Scalar:
            annealed_run = self.solver.run_chains(cost, reference, beta, jax.random.split(key)[1], annealed)
            return compute_r_hat([run, annealed_run])

        runs = self._run_chains(beta)
        *log_zs, log_delta_z = self._estimate_log_partitions(beta)
        annealed = [estimate.chains for estimate in log_zs]
        r_hats = _map_over_instances(compute_instance_r_hat, self.costs, self.references, self.keys, runs, annealed)
        r_hat = jnp.stack(r_hats).max()
        posteriors = [estimate_posterior(run)[0] for run in runs]
        matchings = self._match_labels(posteriors)
        log_z_values = [estimate.value for estimate in log_zs]
        result = create_information(
            posteriors, matchings, log_z_values, [r_hat <= MAX_R_HAT], beta, self.weights, self.counting
        )
        if self.joint:
            result = replace_delta_z(result, log_delta_z.value)
            errors = jnp.stack([log_zs[0].stderr, log_zs[1].stderr, log_delta_z.stderr])
            annealing_stderr = jnp.linalg.norm(errors) / len(self.weights) * BITS_PER_NAT
            result = dataclasses.replace(result, stderr=jnp.hypot(result.stderr, annealing_stderr))
        else:
            log_transformations = result.log_transformations + result.log_delta_z - log_delta_z.value
            result = dataclasses.replace(result, log_delta_z=log_delta_z.value, log_transformations=log_transformations)
        return dataclasses.replace(
            result,
            log_z1_stderr=log_zs[0].stderr,
            log_z2_stderr=log_zs[1].stderr,
            log_delta_z_stderr=log_delta_z.stderr,
            mixing=r_hat,
        )


@jit_solver
def _compute_information(sampler: _Sampler, beta: Scalar) -> Information:
    return sampler.compute_information(beta)


@jit_solver
def _compute_capacity(sampler: _Sampler, initial_betas: Float[Array, " starts"]) -> Information:
    criteria = StoppingCriteria(_SLOPE_TOLERANCE, thorough=False, solves=12)
    return maximize_over_beta(
        sampler.compute_value_and_slope, sampler.compute_information, initial_betas, criteria, _SEARCH_UNIT
    )


def solve_by_sampling(
    cost: Cost,
    xs: Sequence[PyTree],
    k: int,
    beta: Scalar | None,
    key: PRNGKeyArray,
    counting: Counting,
    solver: Sampling,
    joint: bool,
) -> Information:
    """I_β at `beta`, or its maximum if that is None. Differentiating it raises TypeError.

    The counting rule is applied to the marginals of the relabelled samples. log Z and log ΔZ come from annealed
    importance sampling.
    """
    costs = [build_incremental_cost(cost, x) for x in xs]
    if is_traced((costs, beta)):
        costs, beta = _forbid_derivatives((costs, beta))
    model, optima, initial_betas = find_lowest_optima(cost, xs, k, key, MeanField())
    posteriors = read_posteriors(jax.lax.stop_gradient(model), optima)
    references = [encode_one_hot(posterior.log_q.argmax(axis=0), k) for posterior in posteriors]
    sampler = _Sampler(costs, references, list(jax.random.split(key, len(xs))), counting, solver, joint)
    return _compute_capacity(sampler, initial_betas) if beta is None else _compute_information(sampler, beta)
