"""A table's rows as points for a mixture: columns on a linear or a logarithmic scale, standardised and reduced."""

from typing import NamedTuple

import numpy as np

from ascjax.preprocessing.settings import TUNING
from ascjax.preprocessing.transforms import FeatureTransform, compute_principal_axes

RIDGE = 1e-5  # of each column's variance, so that copied columns leave a covariance invertible
# asinh((x - origin) / width): each origin as a quantile, and each width over the mean absolute deviation.
_ASINH_FORMS = (0.5, 1), (0.5, 0.3), (0, 1), (0, 0.1), (0, 0.003), (1, 1), (1, 0.1)


class Coordinates(NamedTuple):
    """Some rows of a table, after `transform`.

    Attributes:
        rounding: the covariance that stands for the columns' rounding. No noise is taken to be smaller.
        covariance: that of the points, with `rounding`.
        jumps: the shifts of a point that a change in one discrete variable causes, one in each row.
        log_jacobian: of the map from a row to its standardised columns, as a mean over the rows.
        dropped_count: the dimensions that the reduction left out. `dropped_variance` is their mean variance.
    """

    transform: FeatureTransform
    points: np.ndarray
    rounding: np.ndarray
    covariance: np.ndarray
    jumps: np.ndarray
    log_jacobian: float
    dropped_count: int
    dropped_variance: float


def estimate_rounding_steps(x: np.ndarray) -> np.ndarray:
    """Each column's typical gap between distinct values, or 0 if it has no ties."""
    gaps = np.diff(np.sort(x, axis=0), axis=0)
    zero_counts = np.count_nonzero(gaps == 0, axis=0)
    quartiles = np.minimum(zero_counts + (len(gaps) - zero_counts) // 4, len(gaps) - 1)
    return np.where(zero_counts > 0, np.sort(gaps, axis=0)[quartiles, np.arange(x.shape[1])], 0)


def _compute_variances(x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return x.var(axis=0) + TUNING.rounding_variance * steps**2


def _estimate_widths(x: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, less what a gap adds to it, so that a column with clusters keeps its weight.

    Kurtosis less squared skewness less 1 is 0 for two points, 2 for a Gaussian, and more for heavy tails.
    """
    offsets = x - x.mean(axis=0)
    variances = np.mean(offsets**2, axis=0)
    total_variances = variances + steps**2 / 4  # with this noise, two adjacent values have one mode
    cumulants = np.mean(offsets**2 * offsets, axis=0), np.mean((offsets**2) ** 2, axis=0) - 3 * variances**2
    shapes = 1 + (cumulants[1] / total_variances**2 - cumulants[0] ** 2 / total_variances**3) / 2
    return np.sqrt(_compute_variances(x, steps) * shapes.clip(TUNING.min_variance_share, 1))


def _fit_asinh(x: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The origin and width that make each column most like a Gaussian by BIC. The width is infinite if none helps."""
    deviations = np.abs(x - np.median(x, axis=0)).mean(axis=0)
    best_scores = np.log(len(x)) / len(x) - np.log(_compute_variances(x, steps)) / 2
    best_origins = np.zeros(x.shape[1])
    best_widths = np.full(x.shape[1], np.inf)
    for quantile, factor in _ASINH_FORMS:
        origins = np.quantile(x, quantile, axis=0)
        widths = np.maximum(factor * deviations, 2 * steps)  # a narrower one would profit from ties
        scaled = (x - origins) / widths
        slopes = 1 / (widths * np.sqrt(1 + scaled**2))
        variances = _compute_variances(np.arcsinh(scaled), steps * np.sqrt(np.mean(slopes**2, axis=0)))
        scores = np.log(slopes).mean(axis=0) - np.log(variances) / 2
        is_better = (scores > best_scores) & ~_is_binary(x)
        best_scores[is_better] = scores[is_better]
        best_origins[is_better] = origins[is_better]
        best_widths[is_better] = widths[is_better]
    return best_origins, best_widths


def _is_binary(x: np.ndarray) -> np.ndarray:
    return ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)


def _list_jumps(x: np.ndarray, step_shifts: np.ndarray) -> np.ndarray:
    """A step in one column; or an exchange of two indicators that exclude each other, as a variable's levels do."""
    binary = np.flatnonzero(_is_binary(x))[: TUNING.fitted_rows]
    indicators = (x[:, binary] > x[:, binary].min(axis=0)).astype(np.float32)
    first, second = np.nonzero(np.eye(len(binary)) + (indicators.T @ indicators == 0))
    pairs = np.argsort(np.abs(step_shifts[binary]).sum(axis=1)[second])[-TUNING.fitted_rows :]
    return np.vstack([step_shifts, step_shifts[binary[first[pairs]]] - step_shifts[binary[second[pairs]]]])


def _create_coordinates(
    x: np.ndarray, steps: np.ndarray, origins: np.ndarray, widths: np.ndarray, max_dimension: int
) -> Coordinates:
    row_count, column_count = x.shape
    values = FeatureTransform(np.zeros(column_count), np.ones(column_count), 0, origins, widths)(x)
    slopes = np.where(np.isfinite(widths), 1 / np.hypot(widths, x - origins), 1)
    steps = steps * np.sqrt(np.mean(slopes**2, axis=0))
    spreads = _estimate_widths(values, steps)
    steps = steps / spreads
    centre = values.mean(axis=0)
    standardized = (values - centre) / spreads
    log_jacobian = np.sum(np.log(slopes).mean(axis=0) - np.log(spreads))
    rounding = TUNING.rounding_variance * steps**2 + RIDGE * standardized.var(axis=0)
    is_reduced = column_count > max_dimension
    axes = compute_principal_axes(standardized, max_dimension)[0] if is_reduced else np.eye(column_count)
    points = standardized @ axes
    dropped_count = column_count - axes.shape[1]
    dropped_sum = (np.sum(standardized**2) - np.sum(points**2)) / row_count + rounding @ (1 - np.sum(axes**2, axis=1))
    dropped_variance = dropped_sum / dropped_count if dropped_count else 1.0
    rounding = axes.T * rounding @ axes
    covariance = points.T @ points / row_count + rounding
    transform = FeatureTransform(centre, axes / spreads[:, None], 0, origins, widths)
    jumps = _list_jumps(x, axes * steps[:, None])
    return Coordinates(transform, points, rounding, covariance, jumps, log_jacobian, dropped_count, dropped_variance)


def _restore_columns(transform: FeatureTransform, is_varying: np.ndarray, units: np.ndarray) -> FeatureTransform:
    """`transform` acts on the varying columns divided by `units`. The result acts on the table."""

    def expand(values: np.ndarray, fill: float) -> np.ndarray:
        expanded = np.full((len(is_varying), *values.shape[1:]), fill)
        expanded[is_varying] = values
        return expanded

    factors = np.where(np.isfinite(transform.widths), 1, units)
    return FeatureTransform(
        expand(transform.centre * factors, 0.0),
        expand(transform.axes / factors[:, None], 0.0),
        0,
        expand(transform.origins * units, 0.0),
        expand(transform.widths * units, np.inf),
    )


def list_coordinates(x: np.ndarray, *, allows_asinh: bool = True) -> list[Coordinates]:
    """The linear coordinates of `x`, and those with skewed or heavy-tailed columns compressed, if it has any.

    `x` has no missing value, and a column that varies.
    """
    ranges = np.ptp(x, axis=0).astype(float)
    is_varying = ranges > 0
    units = 2.0 ** np.frexp(ranges[is_varying])[1]  # they keep squares in range, and dividing by them is exact
    x = x[:, is_varying] / units
    steps = estimate_rounding_steps(x)
    forms = [(np.zeros(len(units)), np.full(len(units), np.inf))]
    if allows_asinh and np.isfinite((compressed := _fit_asinh(x, steps))[1]).any():
        forms.append(compressed)
    max_dimension = int(np.clip(len(x) // TUNING.rows_per_parameter, 2, TUNING.max_dimension))
    found = (_create_coordinates(x, steps, *form, max_dimension) for form in forms)
    return [
        each._replace(
            transform=_restore_columns(each.transform, is_varying, units),
            log_jacobian=each.log_jacobian - np.log(units).sum(),
        )
        for each in found
    ]
