"""Feature transforms for regression. Each is fitted on the first `training_count` rows and applied to all rows."""

import itertools
import math

from jaxtyping import Float

from ascjax.data.pytrees import is_traced
from ascjax.hypothesis_classes.arrays import AnyArray, stop_traced_gradient, to_precise_arrays

MAX_POLYNOMIAL_TERMS = 5_000


def standardize_columns(x: Float[AnyArray, "n d"], training_count: int) -> Float[AnyArray, "n d"]:
    """`x` with mean 0 and variance 1 in each column. A constant column becomes 0."""
    xp, values = to_precise_arrays(x)
    # This is exactly 0 for a constant column, where subtracting the mean would leave a rounding error.
    values = values - values[:1]
    means = values[:training_count].mean(axis=0, keepdims=True)
    variances = values[:training_count].var(axis=0, keepdims=True)
    return (values - means) / xp.sqrt(xp.where(variances > 0, variances, 1))


def compute_polynomial_features(x: Float[AnyArray, "n d"], degree: int, training_count: int) -> Float[AnyArray, "n p"]:
    """Products of Chebyshev polynomials up to total `degree`. They span the monomials and are better conditioned."""
    xp, values = to_precise_arrays(x)
    row_count, column_count = values.shape
    term_count = math.comb(column_count + degree, degree) - 1
    if term_count > MAX_POLYNOMIAL_TERMS:
        raise ValueError(
            f"degree={degree} in {column_count} columns gives {term_count:,} features; "
            f"the limit is {MAX_POLYNOMIAL_TERMS:,}."
        )
    if term_count == 0:
        return xp.zeros((row_count, 1))
    if degree == 1:
        return values
    low = stop_traced_gradient(values[:training_count].min(axis=0, keepdims=True))
    high = stop_traced_gradient(values[:training_count].max(axis=0, keepdims=True))
    chebyshev = [xp.ones_like(values), (2 * values - low - high) / xp.where(high > low, high - low, 1)]
    for _ in range(degree - 1):
        chebyshev.append(2 * chebyshev[1] * chebyshev[-1] - chebyshev[-2])
    features = [
        math.prod(chebyshev[monomial.count(column)][:, column] for column in set(monomial))
        for total_degree in range(1, degree + 1)
        for monomial in itertools.combinations_with_replacement(range(column_count), total_degree)
    ]
    return xp.column_stack(features)


def whiten_features(features: Float[AnyArray, "n p"], training_count: int) -> Float[AnyArray, "n q"]:
    """Centred features F with the same span, such that F Fᵀ is a multiple of a projection, with mean diagonal 1."""
    xp, centred = to_precise_arrays(features)
    centred = centred - centred[:training_count].mean(axis=0, keepdims=True)
    _, singular_values, directions = xp.linalg.svd(stop_traced_gradient(centred[:training_count]), full_matrices=False)
    is_retained = singular_values > singular_values[0] * xp.finfo(singular_values.dtype).eps ** 0.7
    whitening = directions * is_retained[:, None] / xp.where(is_retained, singular_values, 1)[:, None]
    whitened = centred @ whitening.T
    if is_traced(whitened):
        # This term is 0. It supplies the derivative of the whitening without that of the singular vectors.
        gram = whitened[:training_count].T @ whitened[:training_count]
        whitened = whitened - whitened @ (gram - stop_traced_gradient(gram)) / 2
    return whitened * xp.sqrt(training_count / xp.maximum(is_retained.sum(), 1))
