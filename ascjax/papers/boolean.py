"""The 2^(2^d) Boolean functions of d literals.

Input x has the pattern index Σ_j x_j 2^(d-1-j), and function f gives pattern p the p-th bit of f, as
in the numbering of cellular automata. Costs are sums over patterns, so the posterior factorizes exactly.
Values in this module are totals, not values per observation.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, SupportsInt

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray, PyTree

from ascjax.coding.maximize import compute_value_and_slope, jit_solver, maximize_over_beta
from ascjax.coding.overlap import Counting
from ascjax.coding.readout import create_information
from ascjax.coding.result import Information
from ascjax.costs.base import Assignments, Cost, Scalar
from ascjax.costs.validation import check_beta
from ascjax.data.precision import jit_with_static
from ascjax.data.pytrees import is_traced
from ascjax.data.table import as_float
from ascjax.exact.enumeration import PerHypothesis, all_costs
from ascjax.hypothesis_classes.arrays import RealLike
from ascjax.meanfield.posterior import Posterior
from ascjax.meanfield.settings import MeanField
from ascjax.solvers.beta_search import StoppingCriteria

MAX_LITERALS = 22
MAX_ENUMERATED_LITERALS = 4

PatternCosts = Float[Array, "patterns 2"]


class BooleanSample(NamedTuple):
    """n observations of d literals. Without `outputs`, the case is unsupervised."""

    inputs: Bool[Array, "n d"]
    outputs: Bool[Array, " n"] | None = None


class TruthTable(Cost):
    """R = Σ_p Σ_v q_pv x_pv, where the objects are input patterns and x is `pattern_costs`."""

    @property
    def exchangeable(self) -> bool:
        return False

    def __call__(self, q: Assignments, x: PyTree) -> Scalar:
        return jnp.sum(q * x)


def _check_literal_count(literal_count: int, limit: int, remedy: str = "") -> None:
    if not 1 <= literal_count <= limit:
        raise ValueError(f"The number of literals must be between 1 and {limit}; got {literal_count}.{remedy}")


def boolean_sample(
    function: SupportsInt, d: int, n: int, flip: RealLike, key: PRNGKeyArray, *, supervised: bool = True
) -> BooleanSample:
    """n uniform inputs and the function's outputs, each bit then flipped with probability `flip`.

    If not `supervised`, the inputs are drawn uniformly from those that satisfy the function.
    """
    _check_literal_count(d, MAX_LITERALS)
    function = int(function)
    min_function = 0 if supervised else 1
    if function < min_function or function.bit_length() > 2**d:
        raise ValueError(f"function must be between {min_function} and 2^{2**d} - 1.")
    if n < 1 or not 0 <= flip <= 1:
        raise ValueError(f"n must be positive and flip a probability; got n={n}, flip={flip}.")
    packed = np.frombuffer(function.to_bytes(2**d // 8 + 1, "little"), np.uint8)
    truth_table = np.unpackbits(packed, count=2**d, bitorder="little").astype(bool)
    pattern_key, flip_key = jax.random.split(key)
    patterns = jax.random.choice(pattern_key, np.flatnonzero(truth_table | supervised), (n,))
    flips = jax.random.bernoulli(flip_key, float(flip), (n, d + 1))
    inputs = ((patterns[:, None] >> jnp.arange(d)[None, ::-1]) & 1).astype(bool) ^ flips[:, :d]
    return BooleanSample(inputs, jnp.asarray(truth_table)[patterns] ^ flips[:, d] if supervised else None)


def _validate_sample(sample: PyTree) -> BooleanSample:
    """`sample`, which is a tuple `(inputs, outputs)` or the inputs alone, as Boolean arrays."""
    inputs, outputs = BooleanSample(*sample) if isinstance(sample, tuple) else BooleanSample(sample)
    input_shape = np.shape(inputs)
    output_shape = input_shape[:1] if outputs is None else np.shape(outputs)
    if len(input_shape) != 2 or input_shape[0] == 0 or output_shape != input_shape[:1]:
        raise ValueError(f"inputs must have shape (n, d) and outputs (n,); got {input_shape} and {output_shape}.")
    _check_literal_count(input_shape[1], MAX_LITERALS)
    for name, values in ("inputs", inputs), ("outputs", outputs):
        if values is not None and not is_traced(values) and not np.isin(values, (0, 1)).all():
            raise ValueError(f"{name} must contain only 0 and 1.")
    return BooleanSample(jnp.asarray(inputs, bool), None if outputs is None else jnp.asarray(outputs, bool))


def pattern_costs(sample: PyTree) -> PatternCosts:
    """The cost of giving each input pattern the output 0, and the output 1.

    In the supervised case it is the number of errors. In the unsupervised case a function states which patterns
    occur: rejecting one costs its count, and accepting it costs n / 2^d, its expected count under uniform inputs.
    """
    inputs, outputs = _validate_sample(sample)
    n, d = inputs.shape
    patterns = inputs @ (1 << jnp.arange(d)[::-1])
    if outputs is None:
        return jnp.zeros((2**d, 2)).at[patterns, 0].add(1).at[:, 1].set(n / 2**d)
    return jnp.zeros((2**d, 2)).at[patterns, 1 - outputs.astype(int)].add(1)


def boolean_costs(sample: PyTree) -> PerHypothesis:
    """The cost of every function, indexed by its number, for up to 4 literals."""
    literal_count = _validate_sample(sample).inputs.shape[1]
    _check_literal_count(literal_count, MAX_ENUMERATED_LITERALS, " boolean_capacity does not enumerate the functions.")
    return all_costs(TruthTable(), pattern_costs(sample), 2)


@jit_with_static("counting")
def _compute_information(costs: Sequence[PatternCosts], beta: Scalar, counting: Counting) -> Information:
    pattern_count = len(costs[0])
    logits = [-beta * instance.T for instance in costs]
    posteriors = [Posterior(jax.nn.log_softmax(instance, axis=0), jnp.ones(2, bool)) for instance in logits]
    log_zs = [jax.nn.logsumexp(instance, axis=0).sum() for instance in logits]
    per_pattern = create_information(
        posteriors, None, log_zs, [jnp.array(True)], beta, jnp.ones(pattern_count), counting
    )
    assert per_pattern.pairwise_bits is not None
    return dataclasses.replace(
        per_pattern,
        nats=per_pattern.nats * pattern_count,
        stderr=per_pattern.stderr * pattern_count,
        pairwise_bits=per_pattern.pairwise_bits * pattern_count,
        terms=None,
    )


@jit_solver
def _solve(costs: Sequence[PatternCosts], beta: Scalar | None, counting: Counting) -> Information:
    compute_information = functools.partial(_compute_information, costs, counting=counting)
    if beta is not None:
        return compute_information(beta)
    margins = jnp.stack([jnp.abs(instance[:, 0] - instance[:, 1]) for instance in costs])
    beta_scale = (margins.sum() / (margins**2).sum().clip(1e-9)).clip(1e-9)
    # Only patterns with a margin in both instances contribute, each about 1 nat at most.
    informative_count = (margins > 0).all(axis=0).sum().clip(1)
    return maximize_over_beta(
        functools.partial(compute_value_and_slope, lambda beta: compute_information(beta).nats),
        compute_information,
        jnp.array([0.5, 2, 8]) * beta_scale,
        StoppingCriteria(MeanField().precision),
        as_float(informative_count),
    )


def _solve_samples(sample1: PyTree, sample2: PyTree, beta: Scalar | None) -> Information:
    first = _validate_sample(sample1)
    second = _validate_sample(sample2)
    if first.inputs.shape[1] != second.inputs.shape[1] or (first.outputs is None) != (second.outputs is None):
        raise ValueError("Both samples need the same number of literals, and both or neither must have outputs.")
    counting: Counting = "posterior" if first.outputs is None else "uniform"
    return _solve([pattern_costs(first), pattern_costs(second)], beta, counting)


def boolean_information(sample1: PyTree, sample2: PyTree, *, beta: ArrayLike) -> Information:
    """n·I_β by the factorised form, for up to 22 literals. `.probabilities[p, 1]` is the probability that f(p) = 1.

    In the supervised case, flips of the outputs reach every function, so |Σ| = 2^(2^d) and the value is exact.
    In the unsupervised case, flips of the inputs permute the patterns, which are counted like the objects of a
    clustering.
    """
    check_beta(beta)
    return _solve_samples(sample1, sample2, as_float(beta))


def boolean_capacity(sample1: PyTree, sample2: PyTree) -> Information:
    """`boolean_information` at the β* that maximises it."""
    return _solve_samples(sample1, sample2, None)
