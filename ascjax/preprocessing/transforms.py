"""Coordinates for a table's rows in which distance means something, whatever the columns' units."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln, xlogy

from ascjax.preprocessing.align import has_missing
from ascjax.preprocessing.sampling import subsample
from ascjax.preprocessing.settings import TUNING


class FeatureTransform(NamedTuple):
    """The map (x - centre) · axes, where `axes` is a factor for each column or a d × r matrix.

    With a `depth`, rows are counts: each is first scaled to that total, and log(1 + ·) is taken.
    A column with a finite entry in `widths` is first replaced by asinh((x - origin) / width).
    """

    centre: np.ndarray
    axes: np.ndarray
    depth: float = 0.0
    origins: np.ndarray = np.zeros(0)
    widths: np.ndarray = np.zeros(0)

    def compress(self, x: Any) -> Any:
        if self.depth and has_missing(x):  # a missing count is taken to be typical of its column
            return np.where(np.isnan(x), self.centre, _compute_log_shares(np.nan_to_num(x), self.depth))
        if self.depth:
            return _compute_log_shares(x, self.depth)
        if (columns := np.flatnonzero(np.isfinite(self.widths))).size:
            x = np.array(to_dense(x), float)
            x[:, columns] = np.arcsinh((x[:, columns] - self.origins[columns]) / self.widths[columns])
        return x

    def project(self, x: Any) -> np.ndarray:
        if self.axes.ndim == 1:
            return (to_dense(x) - self.centre) * self.axes
        return x @ self.axes - self.centre @ self.axes if sparse.issparse(x) else (x - self.centre) @ self.axes

    def __call__(self, x: Any) -> np.ndarray:
        return self.project(self.compress(x))

    def compose(self, later: "FeatureTransform") -> "FeatureTransform":
        """This map followed by a linear one, which has a matrix of axes."""
        if self.axes.ndim == 1:
            shift = np.divide(later.centre, self.axes, out=np.zeros(len(self.axes)), where=self.axes != 0)
            return self._replace(centre=self.centre + shift, axes=self.axes[:, None] * later.axes)
        shift = np.linalg.lstsq(self.axes.T, later.centre)[0]
        return self._replace(centre=self.centre + shift, axes=self.axes @ later.axes)


def to_dense(x: Any) -> np.ndarray:
    return x.toarray() if sparse.issparse(x) else x


def _compute_log_shares(x: Any, depth: float) -> Any:
    factors = depth / np.maximum(x.sum(axis=1), 1)
    return (sparse.diags_array(factors) @ x).log1p() if sparse.issparse(x) else np.log1p(x * factors[:, None])


def moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, from evenly spaced rows. A constant column has spread 0."""
    rows = np.array(x[:: max(1, len(x) // TUNING.sample_rows)], float)
    missing = np.nonzero(np.isnan(rows)) if has_missing(rows) else (np.zeros(0, int),) * 2
    rows[missing] = 0
    counts = np.maximum(len(rows) - np.bincount(missing[1], minlength=rows.shape[1]), 1)
    size, mean = np.abs(rows).max(axis=0).clip(np.finfo(float).tiny), np.einsum("ij->j", rows) / counts
    rows -= mean
    rows[missing] = 0
    rows /= size  # keeps the squares in range
    spread = np.sqrt(np.einsum("ij,ij->j", rows, rows) / counts)
    return mean, np.where(spread > 1e-12, spread * size, 0)


def fit_scaler(x: np.ndarray) -> FeatureTransform:
    centre, spread = moments(x)
    return FeatureTransform(centre, np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0))


def fit_bounded_scaler(x: np.ndarray) -> FeatureTransform:
    """Standardised, except that a nearly constant column does not turn its few exceptions into outliers."""
    centre, spread = moments(x)
    rows = np.ma.masked_invalid(x[:: max(1, len(x) // TUNING.sample_rows)])
    spread = np.where(spread > 0, np.maximum(spread, rows.ptp(axis=0).filled(0) / TUNING.background_width), np.inf)
    return FeatureTransform(centre, 1 / spread)


def compute_principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first principal axes, as columns, and the variance along each."""
    count = min(count, *centred.shape)
    if centred.shape[1] <= count**2:  # beyond this the randomised method is faster
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        return axes[:, ::-1][:, :count], variances[::-1][:count].clip(0)
    from sklearn.utils.extmath import randomized_svd

    _, lengths, axes = randomized_svd(centred, count, n_iter=3, random_state=0)
    return axes.T, lengths**2 / len(centred)


def project_on_signal(z: np.ndarray) -> np.ndarray:
    """A wide table's principal components that stand above the bulk, which is taken for noise. Scaled to about 1."""
    z = z - z.mean(axis=0)
    z = z / (np.abs(z).max() or 1)
    if z.shape[1] <= TUNING.reduced_dimension:
        return z
    axes, variances = compute_principal_axes(z, 2 * TUNING.reduced_dimension)
    # Marchenko-Pastur's edge, for the variance that is left outside the leading components.
    rank, count = min(len(z) - 1, z.shape[1]), min(TUNING.reduced_dimension, len(variances) // 2)
    bulk = (np.sum(z**2) / len(z) - variances[:count].sum()) / max(rank - count, 1)
    edge = TUNING.signal_ratio * bulk * (1 + np.sqrt(rank / max(z.shape))) ** 2
    return z @ axes[:, : np.clip(np.sum(variances > edge), 2, TUNING.reduced_dimension)]


def _find_depth_directions(counts: Any, kept: np.ndarray, depth: float) -> np.ndarray:
    """Orthonormal rows: the directions in which a row's total alone shifts its expected logs beyond the noise."""
    totals = counts.sum(axis=1)
    events = np.arange(100)  # at rates above half of this, the log of the mean is as good as the mean of the logs
    means = depth * counts.sum(axis=0)[kept] / max(totals.sum(), 1)

    def compute_expected_logs(factor: float) -> np.ndarray:
        rates = means[:, None] / factor
        chances = np.exp(xlogy(events, rates) - rates - gammaln(events + 1))
        return np.where(rates[:, 0] < len(events) / 2, chances @ np.log1p(factor * events), np.log1p(means))

    typical_totals = np.quantile(totals, TUNING.depth_quantiles)
    shifts = np.array([compute_expected_logs(depth / max(total, 1)) for total in typical_totals])
    _, sizes, directions = np.linalg.svd(shifts - shifts.mean(axis=0), full_matrices=False)
    noise = np.sqrt(np.mean(means / (1 + means) ** 2))
    return directions[sizes > noise][: 2 * len(kept) // TUNING.count_columns]


def fit_reduction(x: Any, rng: np.random.Generator, *, counts: bool) -> FeatureTransform:
    """The leading principal components of the most variable columns.

    Counts are normalised first. Other columns are divided by their largest value, which keeps a table sparse.
    """
    depth = max(float(np.median(x.sum(axis=1))), 1.0) if counts else 0.0
    sample = x[subsample(x.shape[0], TUNING.sample_entries // min(x.shape[1], TUNING.variable_columns), rng)]
    x = _compute_log_shares(sample, depth) if counts else sample
    centre, largest = x.mean(axis=0), np.ones(x.shape[1]) if counts else to_dense(abs(x).max(axis=0)).ravel()
    units = np.where(largest > 0, largest, 1).astype(float)
    kept = np.argsort((centre**2 - (x * x).mean(axis=0)) / units**2, kind="stable")[: TUNING.variable_columns]
    table = (to_dense(x[:, kept]) - centre[kept]) / units[kept]
    rank = len(kept)
    if counts:
        traces = _find_depth_directions(sample, kept, depth)
        table -= table @ traces.T @ traces
        rank -= len(traces)
    leading = compute_principal_axes(table, min(TUNING.reduced_dimension, rank))[0]
    axes = np.zeros((x.shape[1], leading.shape[1]))
    axes[kept] = leading / units[kept, None]
    return FeatureTransform(centre, axes, depth)
