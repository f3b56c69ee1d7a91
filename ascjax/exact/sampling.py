"""The sampling solver: its settings, and the estimates computed from its chains."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ascjax.costs.base import Scalar
from ascjax.data.precision import jit_with_precision
from ascjax.data.table import as_float
from ascjax.exact.chains import AnnealedChains, ChainAverages, Chains, anneal_chains, average_chains
from ascjax.exact.incremental_cost import IncrementalCost
from ascjax.meanfield.posterior import Memberships, Posterior

# The largest R-hat that counts as converged.
MAX_R_HAT = 1.2
# Added to the within-chain variances, in objects or squared nats, so that constant chains that agree have R-hat 1.
_VARIANCE_FLOOR = 0.05


class LogPartitionEstimate(NamedTuple):
    """An estimate of log Z by annealed importance sampling."""

    value: Scalar
    stderr: Scalar
    slope: Scalar  # d log Z / d log β
    chains: Chains  # the annealed chains, resampled by their weights


@dataclasses.dataclass(frozen=True)
class Sampling:
    """The Gibbs sampler. Cluster sizes are fixed, as in the papers. It has no derivatives.

    Attributes:
        chains: the number of parallel chains for each instance.
        sweeps: the number of passes over all objects that are averaged at each β, after half as many of burn-in.
        temperatures: the number of steps of the annealed importance sampling that gives log Z and log ΔZ.
    """

    chains: int = 32
    sweeps: int = 50
    temperatures: int = 300

    def __post_init__(self) -> None:
        if self.chains < 4 or self.sweeps < 2 or self.temperatures < 1:
            raise ValueError(f"Sampling needs chains >= 4, sweeps >= 2 and temperatures >= 1; got {self}.")

    def estimate_log_partition(
        self, costs: Sequence[IncrementalCost], n: int, k: int, beta: ArrayLike, key: PRNGKeyArray
    ) -> LogPartitionEstimate:
        """log Σ_c exp(-βR), where R is the sum of `costs`."""
        beta = as_float(beta)
        return _summarize_annealing(anneal_chains(costs, beta, self.temperatures, key, (n, self.chains, k)), beta, key)

    def run_chains(
        self,
        cost: IncrementalCost,
        reference: Float[Array | np.ndarray, "n k"],
        beta: ArrayLike,
        key: PRNGKeyArray,
        initial_chains: Float[Array | np.ndarray, "n chains k"] | None = None,
    ) -> ChainAverages:
        """Averages at `beta` over chains that start at `initial_chains`, or else all at `reference`."""
        if initial_chains is None:
            initial_chains = jnp.repeat(reference[:, None], self.chains, axis=1)
        return average_chains(cost, as_float(initial_chains), as_float(reference), as_float(beta), self.sweeps, key)


@jit_with_precision
def _summarize_annealing(annealed: AnnealedChains, beta: Scalar, key: PRNGKeyArray) -> LogPartitionEstimate:
    """The standard error combines the jackknife variance, the rounding error and the expected bias.

    The bias is large where a few chains hold all the weight. It is estimated as the amount by which this many
    draws would underestimate the log of the mean weight if the log weights were normal.
    """
    n, chain_count, k = annealed.chains.shape
    max_log_weight = annealed.log_weights.max()
    log_weights = annealed.log_weights - max_log_weight
    value = n * math.log(k) + max_log_weight + jax.nn.logsumexp(log_weights) - math.log(chain_count)
    leave_one_out = jax.nn.logsumexp(jnp.where(jnp.eye(chain_count, dtype=bool), -jnp.inf, log_weights[None]), axis=1)
    variance = (chain_count - 1) * leave_one_out.var()
    # Chains in a poor local optimum widen only the lower half of the distribution, and cause no bias.
    upper_deviation = jnp.sqrt(2 * jnp.mean((log_weights - jnp.median(log_weights)).clip(0) ** 2))
    normal_quantiles = jax.scipy.special.ndtri((jnp.arange(chain_count) + 0.5) / chain_count)
    bias = upper_deviation**2 / 2 - jnp.log(jnp.mean(jnp.exp(upper_deviation * normal_quantiles)))
    rounding_error = 8 * jnp.finfo(value.dtype).eps * (jnp.abs(value) + beta * jnp.abs(annealed.costs).mean())
    resampled_indices = jax.random.categorical(jax.random.fold_in(key, 1), log_weights, shape=(chain_count,))
    return LogPartitionEstimate(
        value=value,
        stderr=jnp.sqrt(variance + bias**2 + rounding_error**2),
        slope=-beta * jax.nn.softmax(log_weights) @ annealed.costs,
        chains=annealed.chains[:, resampled_indices],
    )


@jit_with_precision
def estimate_posterior(averages: ChainAverages) -> tuple[Posterior, Memberships]:
    """The marginals q, and d log q / d log β, which includes their covariance with the energy."""
    q = averages.q.mean(axis=1).T
    slope = averages.slope.mean(axis=1).T + q * averages.energy.mean()
    q = q / q.sum(axis=0, keepdims=True) + jnp.finfo(q.dtype).tiny ** 0.5
    return Posterior(jnp.log(q), jnp.ones(len(q), bool)), slope / q


@jit_with_precision
def compute_r_hat(runs: Sequence[ChainAverages]) -> Scalar:
    """√(total variance / within-chain variance) over all chains of `runs`: the larger of the cost's and the labels'."""
    q = jnp.concatenate([run.q for run in runs], axis=1)
    energy = jnp.concatenate([run.energy for run in runs])
    energy_squared = jnp.concatenate([run.energy_squared for run in runs])
    label_ratio = q.var(axis=1).sum() / ((q * (1 - q)).mean(axis=1).sum() + _VARIANCE_FLOOR)
    energy_ratio = energy.var() / ((energy_squared - energy**2).mean().clip(0) + _VARIANCE_FLOOR)
    return jnp.sqrt(1 + jnp.maximum(label_ratio, energy_ratio))
