"""A weighted sample on which to search, when there are many more objects than the search needs."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ascjax.meanfield.blocked_model import BlockedModel
from ascjax.meanfield.initialization import compute_singleton_costs, encode_labels, find_nearest, overcluster
from ascjax.meanfield.model import FeatureModel
from ascjax.meanfield.settings import TUNING


def choose_sample_size(object_count: int, column_count: int, width: int) -> int | None:
    """A power of two, so that tables share compiled code. None if a sample would save less than half."""
    minimum = max(TUNING.min_sample_size, TUNING.sample_size_per_parameter * max(column_count, 2 * width))
    sample_size = 1 << (minimum - 1).bit_length()
    return sample_size if object_count > 2 * sample_size else None


def sample_stratified(object_count: int, sample_size: int) -> np.ndarray:
    """One random row from each of `sample_size` equal ranges."""
    edges = np.arange(sample_size + 1) * object_count // sample_size
    return np.random.default_rng(sample_size).integers(edges[:-1], edges[1:]).astype(np.int32)


def compute_sensitivity(
    guide: FeatureModel | BlockedModel, sample: FeatureModel, width: int, noise: Float[Array, " length"]
) -> Float[Array, " n"]:
    """How badly a clustering of `sample` fits each object of one instance, and how small its cluster is."""
    cells, statistics = overcluster(sample, width, noise, 0)
    # A cell with 1/width of an average cell's members counts like a doubled misfit.
    rarity = len(cells) / width**2 / encode_labels(cells, width).sum(axis=1).clip(1)

    def measure_block(block: FeatureModel) -> tuple[Array, tuple[Array, Array]]:
        lowest, nearest = find_nearest(block, statistics)
        misfit = jnp.nan_to_num(lowest - compute_singleton_costs(block)).clip(0)
        return jnp.sum(misfit * block.weights), (misfit, rarity[nearest])

    total, (misfit, object_rarity) = guide.map_blocks(measure_block)
    return misfit * (guide.object_count / (total + jnp.finfo(total.dtype).tiny)).clip(max=1e30) + object_rarity


def build_coreset(
    guide: FeatureModel | BlockedModel, sample_size: int, width: int, noise: Float[Array, "instances length"]
) -> tuple[Int[Array, " m"], Float[Array, " m"]]:
    """Row indices, and weights that sum to the number of objects.

    A uniform sample would miss rare clusters. So the most sensitive object of each of `outlier_count` interleaved
    strata has the weight 1, and a uniform sample carries the weight of all others.
    """
    object_count = guide.row_count
    stratum_count = TUNING.outlier_count
    uniform = sample_stratified(object_count, sample_size - stratum_count)
    sample = guide.gather_rows(uniform, jnp.ones(len(uniform)))

    def measure_instance(instance: Array) -> Array:
        pilot_width = max(width, TUNING.min_cell_count // 2)
        selected = guide.select_instance(instance), sample.select_instance(instance)
        return compute_sensitivity(*selected, pilot_width, noise[instance])

    sensitivity = jax.lax.map(measure_instance, jnp.arange(guide.instance_count)).mean(axis=0)
    # Scatters reduce within each device, where a reshape would exchange the objects among them.
    rows = jnp.arange(object_count, dtype=jnp.int32)
    strata = rows % stratum_count
    highest = jax.ops.segment_max(sensitivity, strata, stratum_count)
    outliers = jax.ops.segment_max(jnp.where(sensitivity < highest[strata], 0, rows), strata, stratum_count)
    is_ordinary = outliers[uniform % stratum_count] != uniform
    weights = is_ordinary * ((guide.object_count - stratum_count) / is_ordinary.sum())
    return jnp.concatenate([outliers, uniform]), jnp.concatenate([jnp.ones(stratum_count), weights])
