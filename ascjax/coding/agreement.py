"""`agreement`: the capacity of any model that scores objects by class."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PyTree

from ascjax.coding.maximize import compute_value_and_slope, jit_solver, maximize_over_beta
from ascjax.coding.overlap import (
    Counting,
    PerObject,
    check_counting,
    compute_overlap,
    compute_pair_mass,
    list_pairs,
    match_labels,
)
from ascjax.coding.readout import create_information
from ascjax.coding.result import Information
from ascjax.costs.base import Scalar
from ascjax.costs.validation import check_beta, check_finite, check_same_objects
from ascjax.data.precision import jit_with_static
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_data, as_float, device_count
from ascjax.meanfield.binding import get_block_entries
from ascjax.meanfield.posterior import LOG_ZERO, Memberships, Posterior, compute_softmax
from ascjax.meanfield.settings import MeanField
from ascjax.solvers.beta_search import StoppingCriteria

# The initial values of β come from a grid that is evaluated on a subsample.
_SUBSAMPLE_SIZE = 4096
_GRID_SIZE = 32
# The ends of the grid, as β times the margin between an object's two best classes.
_MIN_SCALED_MARGIN = 0.1
_MAX_SCALED_MARGIN = 20.0
# In nats. The subsample cannot rank two maxima that differ by less.
_SUBSAMPLE_TOLERANCE = 0.1
# In machine epsilons. I_β is a mean of terms that are computed without cancellation.
_ZERO_TOLERANCE = 8

# One array per instance, in which each object's best class has the score 0, and an excluded class LOG_ZERO.
Scores = Sequence[Memberships]
# The scores of each instance, and the objects' weights, which sum to 1.
Blocks = tuple[Sequence[Float[Array, "blocks k block"]], Float[Array, "blocks block"]]


def _compute_posterior(scores: Memberships, beta: Scalar) -> tuple[Posterior, PerObject]:
    """softmax(β `scores`), and each object's log normalizer. At β = 0 no class is excluded."""
    logits = jnp.where(scores > LOG_ZERO, beta * scores, LOG_ZERO * (beta > 0)).clip(LOG_ZERO)
    log_normalizers = jnp.log(jnp.exp(logits).sum(axis=0))
    return Posterior(logits - log_normalizers[None], jnp.ones(len(scores), bool)), log_normalizers


def _split_into_blocks(scores: Scores, weights: PerObject) -> Blocks:
    class_count, object_count = scores[0].shape
    # Blocks would cut across the shares of several devices.
    block_count = 1 if device_count(scores[0]) > 1 else -(-class_count * object_count * 8 // get_block_entries())

    def split_objects(array: Array) -> Array:
        padded = jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -object_count % block_count)])
        return jnp.moveaxis(padded.reshape(*array.shape[:-1], block_count, -1), -2, 0)

    return [split_objects(instance) for instance in scores], split_objects(weights) / object_count


def _compute_nats(blocks: Blocks, beta: Scalar, counting: Counting) -> Scalar:
    """I_β in two passes, the first for the class sizes. Neither allocates an array over all objects."""

    def sum_over_blocks(function: Callable[..., Array], *pair_arguments: Array) -> Array:
        def evaluate_block(block: tuple[Scores, PerObject]) -> Array:
            scores, weights = block
            posteriors = [_compute_posterior(instance, beta)[0] for instance in scores]
            calls = zip(itertools.combinations(posteriors, 2), *pair_arguments, strict=True)
            return jnp.stack([function(*pair, weights, counting, *arguments) for pair, *arguments in calls])

        return jax.lax.map(evaluate_block, blocks).sum(axis=0)

    def sum_terms(first: Posterior, second: Posterior, weights: PerObject, counting: Counting, sizes: Array) -> Scalar:
        return compute_overlap(first, second, counting, sizes).terms @ weights

    class_sizes = sum_over_blocks(compute_pair_mass)
    return sum_over_blocks(sum_terms, class_sizes).mean()


def _compute_scores(logits: Sequence[Float[Array, "n _"]], match: bool) -> tuple[Scores, Float[Array, " instances"]]:
    """Scores with corresponding labels, and the sum of the row maxima that were subtracted from each instance."""
    class_count = max(table.shape[1] for table in logits)
    row_maxima = [jax.lax.stop_gradient(table.max(axis=1)) for table in logits]
    scores = []
    for table, maxima in zip(logits, row_maxima, strict=True):
        padding = [(0, class_count - table.shape[1]), (0, 0)]
        scores.append(jnp.pad((table.T - maxima[None]).clip(LOG_ZERO), padding, constant_values=LOG_ZERO))
    if match:
        hard_logits = [jnp.where(instance == 0, 0, LOG_ZERO).astype(instance.dtype) for instance in scores]
        hard_posteriors = [
            Posterior(instance - compute_softmax(instance)[1][None], jnp.ones(class_count, bool))
            for instance in hard_logits
        ]
        # The first matchings are those between the first instance and each other one.
        matchings = match_labels(hard_posteriors, jnp.ones_like(row_maxima[0]))
        scores[1:] = [instance[matching] for instance, matching in zip(scores[1:], matchings, strict=False)]
    return scores, jnp.stack([maxima.sum() for maxima in row_maxima])


def _draw_subsample(scores: Scores) -> tuple[Sequence[Float[Array, "k m"]], Float[Array, " m"]]:
    """A stratified importance sample of the objects, and its weights.

    Half of the sampling probability is proportional to the disagreement between instances, because a few objects
    with confident, opposite predictions can determine β*.
    """
    object_count = scores[0].shape[1]
    if object_count <= _SUBSAMPLE_SIZE:
        return scores, jnp.ones(object_count)
    pair_disagreements = [-(scores[first] + scores[second]).max(axis=0) for first, second in list_pairs(len(scores))]
    disagreement = jnp.stack(pair_disagreements).max(axis=0)
    importance = 1 + disagreement / (disagreement.mean() + jnp.finfo(disagreement.dtype).tiny)
    cumulative = jnp.cumsum(importance)
    strata = jnp.arange(_SUBSAMPLE_SIZE) + jax.random.uniform(jax.random.key(0), (_SUBSAMPLE_SIZE,))
    indices = jnp.searchsorted(cumulative, strata / _SUBSAMPLE_SIZE * cumulative[-1]).clip(max=object_count - 1)
    weights = 1 / importance[indices]
    return [instance[:, indices] for instance in scores], weights / weights.mean()


def _compute_initial_betas(scores: Scores, counting: Counting) -> Float[Array, " 2"]:
    """A β near the highest maximum on a subsample, and one near the second highest, or NaN if that is much lower.

    Each scale of margin between classes can produce its own maximum, which the slope elsewhere does not reveal.
    """
    scores, weights = _draw_subsample(scores)
    margins = -jnp.concatenate([jnp.where(instance < 0, instance, LOG_ZERO).max(axis=0) for instance in scores])
    extreme_margins = jnp.nanquantile(jnp.where(margins < -LOG_ZERO, margins, jnp.nan), jnp.array([0.995, 0.02]))
    low, high = jnp.log(jnp.array([_MIN_SCALED_MARGIN, _MAX_SCALED_MARGIN]) / jnp.nan_to_num(extreme_margins, nan=1))
    log_betas = jnp.linspace(low, high, _GRID_SIZE)
    blocks = _split_into_blocks(scores, weights)
    values = jax.lax.map(lambda beta: _compute_nats(blocks, beta, counting), jnp.exp(log_betas))
    padded = jnp.pad(values, 1, constant_values=-jnp.inf)
    left_differences = values - padded[:-2]
    right_differences = values - padded[2:]
    # The vertex of the parabola through each grid point and its neighbours, in grid steps.
    vertex_offsets = jnp.nan_to_num((left_differences - right_differences) / (left_differences + right_differences)) / 2
    log_vertices = log_betas + (log_betas[1] - log_betas[0]) * vertex_offsets
    is_local_maximum = (left_differences > 0) & (right_differences >= 0)
    maxima, indices = jax.lax.top_k(jnp.where(is_local_maximum, values, -jnp.inf), 2)
    return jnp.where(maxima >= maxima[0] - _SUBSAMPLE_TOLERANCE, jnp.exp(log_vertices[indices]), jnp.nan)


@jit_with_static("counting")
def _compute_information(
    scores: Scores, offsets: Float[Array, " instances"], beta: Scalar, counting: Counting
) -> Information:
    class_count, object_count = scores[0].shape
    posteriors, log_normalizers = zip(*(_compute_posterior(instance, beta) for instance in scores), strict=True)
    log_zs = [terms.sum() + beta * offset for terms, offset in zip(log_normalizers, offsets, strict=True)]
    result = create_information(
        posteriors, None, log_zs, [jnp.array(True)], beta, jnp.ones_like(scores[0][0]), counting
    )
    # At β = 0 no class is the most probable, which counting="type" would count as one class. Adding 0 turns -0 into 0.
    return dataclasses.replace(
        result,
        log_transformations=jnp.where(beta > 0, result.log_transformations, object_count * math.log(class_count)),
        **{name: getattr(result, name) * (beta > 0) + 0 for name in ("nats", "stderr", "terms", "pairwise_bits")},
    )


@jit_solver
def _solve(logits: Sequence[Array], beta: Scalar | None, counting: Counting, match: bool) -> Information:
    scores, offsets = _compute_scores(logits, match)
    compute_information = functools.partial(_compute_information, scores, offsets, counting=counting)
    if beta is not None:
        return compute_information(beta)
    fixed_scores = jax.lax.stop_gradient(scores)
    blocks = _split_into_blocks(fixed_scores, jnp.ones(len(logits[0])))
    return maximize_over_beta(
        functools.partial(compute_value_and_slope, lambda beta: _compute_nats(blocks, beta, counting)),
        compute_information,
        _compute_initial_betas(fixed_scores, counting),
        StoppingCriteria(MeanField().precision),
        zero_tolerance=_ZERO_TOLERANCE,
    )


def _check_logits(logits: Sequence[Array], match: bool) -> None:
    for number, table in enumerate(logits, 1):
        if table.ndim != 2 or table.size == 0:
            raise ValueError(
                f"Logits must have shape (objects, classes); instance {number} has shape {table.shape}. "
                "For one score per object, pass two columns: 0 and that score."
            )
        if is_traced(table):
            continue
        values = np.asarray(table)
        if not np.isfinite(values).all():
            # -inf is valid unless it excludes every class of an object.
            is_excluded = values == -np.inf
            is_valid_exclusion = is_excluded & ~is_excluded.all(axis=1, keepdims=True)
            check_finite(np.where(is_valid_exclusion, 0, values), f"Instance {number}")
    check_same_objects(logits)
    class_counts = [table.shape[1] for table in logits]
    if not match and len(set(class_counts)) > 1:
        raise ValueError(
            f"The instances score different numbers of classes: {class_counts}. "
            "If their labels are arbitrary, pass match=True."
        )


def agreement(
    logits1: PyTree,
    logits2: PyTree,
    *more: PyTree,
    beta: ArrayLike | None = None,
    counting: Counting = "posterior",
    match: bool = False,
) -> Information:
    """The capacity of a model that scores n objects by k classes: max_β I_β for q = softmax(β · logits).

    Higher scores mean more probable, so pass logits, log probabilities or negative costs. β* sets their
    scale, which therefore does not matter. No true labels are needed.

    Args:
        logits1, logits2: shape (n, k), with row i the same object in each. -inf excludes a class; if
            that leaves an object no class in common, the capacity is 0.
        beta: evaluate I_β at this value instead of maximizing it.
        counting: as in `information`.
        match: pair the classes by the Hungarian method on the most probable labels, for models whose
            labels are arbitrary. The numbers of classes may then differ.
    """
    logits = [as_float(as_data(table)) for table in (logits1, logits2, *more)]
    _check_logits(logits, match)
    check_counting(counting)
    if beta is None:
        return _solve(logits, None, counting, match)
    check_beta(beta)
    return _solve(logits, as_float(beta), counting, match)
