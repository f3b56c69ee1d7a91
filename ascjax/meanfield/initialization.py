"""Starts for every k at once: overcluster the objects, then merge the cheapest pair of cells repeatedly.

This runs on an additive cost, the *guide*: the cost itself, or else k-means on coordinates of the objects.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ascjax.meanfield.model import FeatureModel, FeatureSummary
from ascjax.meanfield.settings import TUNING

_NOISE_STRIDE = 7919  # a prime, so that the offsets of successive draws do not repeat


class MergePath(NamedTuple):
    cells: Int[Array, "*batch n"]  # each object's cell
    clusters: Int[Array, "*batch width cell_count"]  # row j: each cell's cluster when j + 1 are left


def round_up_row_count(row_count: int) -> int:
    """Powers of two let tables of similar lengths share compiled code. A search depends on n only through this."""
    return max(1 << (row_count - 1).bit_length(), 512)


def draw_noise(key: PRNGKeyArray, instance_count: int, row_count: int) -> Float[Array, "instances length"]:
    """Gumbel noise for a whole search, which `read_noise` shifts: each call of the generator is slow to compile.

    Each instance has its own. A draw that they shared would steer unrelated data to alike clusterings.
    """
    return jax.random.gumbel(key, (instance_count, 4 * round_up_row_count(row_count)))


def read_noise(noise: Float[Array, " length"], draw_index: Any, size: int) -> Float[Array, " size"]:
    offset = jnp.uint32(draw_index) * _NOISE_STRIDE % (3 * len(noise) // 4)
    return jax.lax.dynamic_slice_in_dim(noise, offset, size)


def smooth_statistics(summary: FeatureSummary, statistics: Array) -> Array:
    """Adds a fraction of an average object, so that the cost of a cell with one member or none is finite."""
    return statistics + TUNING.empty_mass / 10 * summary.mean


def compute_singleton_costs(guide: FeatureModel) -> Float[Array, " n"]:
    """An object's potential less this value is its misfit. For k-means that is its squared distance."""
    return guide.summary.cost.compute_cluster_costs(smooth_statistics(guide.summary, guide.features))


def find_nearest(guide: FeatureModel, statistics: Float[Array, "k p"]) -> tuple[Float[Array, " n"], Int[Array, " n"]]:
    """Each object's lowest potential among clusters with these sums, and that cluster's index."""
    potentials = guide.project(guide.summary.cost.differentiate(smooth_statistics(guide.summary, statistics))[1])
    potentials = jnp.where(jnp.isnan(potentials), jnp.inf, potentials)
    lowest = potentials.min(axis=0)
    # XLA does not vectorise argmin on a CPU.
    indices = jnp.arange(len(statistics), dtype=potentials.dtype)[:, None]
    return lowest, jnp.where(potentials == lowest, indices, 0).max(axis=0).astype(jnp.int32)


def encode_labels(labels: Int[Array, " n"], k: int) -> Float[Array, "k n"]:
    return (labels == jnp.arange(k)[:, None]).astype(jnp.result_type(float))


def compute_log_misfit(misfit: Float[Array, " n"]) -> Float[Array, " n"]:
    return jnp.log(jnp.nan_to_num(misfit).clip(jnp.finfo(misfit.dtype).tiny))


def overcluster(
    guide: FeatureModel, cell_count: int, noise: Float[Array, " length"], restart: Any
) -> tuple[Int[Array, " n"], Float[Array, "cell_count p"]]:
    """k-means++ seeding under the guide's cost, then hard updates. Returns the objects' cells and the cells' sums."""
    singleton_costs = compute_singleton_costs(guide)
    log_weights = jnp.log(guide.weights)

    def add_seed(lowest: Array, index: Array) -> tuple[Array, Array]:
        log_misfit = jnp.where(index > 0, compute_log_misfit(lowest - singleton_costs), 0)
        seed = jnp.argmax(log_weights + log_misfit + read_noise(noise, restart * cell_count + index, guide.row_count))
        statistics = guide.features[seed]
        return jnp.minimum(lowest, find_nearest(guide, statistics[None])[0]), statistics

    def update_cells(_: Array | int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        cells = find_nearest(guide, carry[1])[1]
        return cells, guide.accumulate(encode_labels(cells, cell_count) * guide.weights)

    seeds = jax.lax.scan(add_seed, jnp.full_like(log_weights, jnp.inf), jnp.arange(cell_count))[1]
    return jax.lax.fori_loop(0, TUNING.growth_steps, update_cells, (jnp.zeros(guide.row_count, jnp.int32), seeds))


def merge_cells(
    summary: FeatureSummary, statistics: Float[Array, "c p"], factors: Float[Array, " c"]
) -> Int[Array, "c c"]:
    """Row j gives each cell's cluster when j + 1 are left. `factors` scale the costs of each cell's merges."""
    cells = jnp.arange(len(statistics), dtype=jnp.int32)
    compute_costs = summary.cost.compute_cluster_costs

    def compute_increases(statistics: Array, cell: Array) -> Array:
        costs = compute_costs(statistics)
        increases = (compute_costs(statistics + statistics[cell]) - costs - costs[cell]) * factors * factors[cell]
        return jnp.nan_to_num(increases)

    def merge_cheapest(carry: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], Array]:
        statistics, increases, roots = carry
        is_root = roots == cells
        is_allowed = is_root & is_root[:, None] & (cells[:, None] < cells)
        target, source = jnp.divmod(jnp.argmin(jnp.where(is_allowed, increases, jnp.inf)).astype(jnp.int32), len(cells))
        statistics = jnp.where(cells[:, None] == target, statistics + statistics[source], statistics)
        row = compute_increases(statistics, target)
        increases = jnp.where(cells[:, None] == target, row, jnp.where(cells == target, row[:, None], increases))
        clusters = jnp.sum(is_root & (cells < roots[:, None]), axis=1, dtype=jnp.int32)
        return (statistics, increases, jnp.where(roots == source, target, roots)), clusters

    statistics = smooth_statistics(summary, statistics)
    increases = jax.lax.map(lambda cell: compute_increases(statistics, cell), cells)
    return jax.lax.scan(merge_cheapest, (statistics, increases, cells), length=len(cells), reverse=True)[1]


def count_cells(width: int) -> int:
    return max(2 * width, TUNING.min_cell_count)


def find_merge_path(guide: FeatureModel, width: int, noise: Float[Array, " length"], restart: Any) -> MergePath:
    cells, statistics = overcluster(guide, count_cells(width), noise, restart)
    factors = jnp.exp(TUNING.merge_noise * (restart > 0) * read_noise(noise[::-1], restart, len(statistics)))
    return MergePath(cells, merge_cells(guide.summary, statistics, factors)[:width])
