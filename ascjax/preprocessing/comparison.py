"""Which mixtures describe a table: on which scale, with which covariance, and with how many components."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from ascjax.preprocessing.blas import run_on_one_thread
from ascjax.preprocessing.coordinates import RIDGE, Coordinates, estimate_rounding_steps, list_coordinates
from ascjax.preprocessing.mixture import Family, Mixture, encode_labels, fit_mixture, merge_by_ward
from ascjax.preprocessing.sampling import subsample
from ascjax.preprocessing.settings import TUNING

MAX_COMPONENTS = 64
_FAMILY_NAMES: dict[Family, str] = {"round": "round", "shared": "one covariance", "scaled": "unequal spreads"}


class Comparison(NamedTuple):
    """The mixtures on the scale of the `best` one by BIC.

    Attributes:
        levels: those that beat every mixture of their kind with fewer components.
        note: what was tried.
    """

    best: Mixture
    levels: list[Mixture]
    note: str


def describe_mixture(mixture: Mixture) -> str:
    compressed_count = np.isfinite(mixture.coordinates.transform.widths).sum()
    scale = f"asinh of {compressed_count} column{'s' * int(compressed_count > 1)}" if compressed_count else "linear"
    count = mixture.component_count
    return f"{scale}, {_FAMILY_NAMES[mixture.family]}, {count} component{'s' * (count > 1)}"


def _list_component_counts(row_count: int) -> Iterator[int]:
    count = 1
    while count <= np.clip(row_count // (TUNING.rows_per_parameter + 1), min(2, row_count), MAX_COMPONENTS):
        yield count
        count = max(count + 1, round(count * TUNING.component_growth))


def _run_kmeans(points: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One-hot clusters of all `points`, from the `labels` of those at `rows`."""
    q = encode_labels(labels)
    means = q @ points[rows] / q.sum(axis=1, keepdims=True)
    for _ in range(TUNING.max_steps // 2):
        q = encode_labels((points @ means.T - np.sum(means**2, axis=1) / 2).argmax(axis=1))
        means = q @ points / q.sum(axis=1, keepdims=True)
    return q


def _get_memberships(mixture: Mixture) -> np.ndarray:
    return encode_labels(mixture.classify(mixture.points)[0])


def _get_score(mixture: Mixture) -> float:
    return mixture.score


def _filter_improvements(mixtures: list[Mixture]) -> list[Mixture]:
    return [
        mixture
        for mixture in mixtures
        if all(mixture.score > other.score for other in mixtures if other.component_count < mixture.component_count)
    ]


class _Series:
    """Mixtures of each family on one scale, with more and more components.

    Starts come from Ward's tree in two metrics: one stresses the leading principal axes, and one no axis.
    """

    def __init__(self, coordinates: Coordinates, rng: np.random.Generator):
        points = coordinates.points
        variances, axes = np.linalg.eigh(coordinates.covariance)
        self.coordinates = coordinates
        # The smallest variance stands for noise. A strong common factor hides clusters from the first metric.
        self.metrics = [points @ axes * np.sqrt(1 - 0.9 * variances[0] / variances), points @ axes / np.sqrt(variances)]
        self.rows = subsample(len(points), TUNING.tree_rows, rng)
        self.trees = [ward(metric[self.rows]) for metric in self.metrics]
        self.fits: dict[Family, list[Mixture]] = {family: [] for family in _FAMILY_NAMES}

    def get_score(self) -> float:
        return max(fit.score for fits in self.fits.values() for fit in fits)

    def _fit_best(self, family: Family, *starts: np.ndarray) -> Mixture:
        return max((fit_mixture(self.coordinates, family, start) for start in starts), key=_get_score)

    def _is_rising(self, family: Family) -> bool:
        return int(np.argmax([fit.score for fit in self.fits[family]])) + TUNING.max_failures >= len(self.fits[family])

    def extend(self, max_count: int) -> None:
        """Under one covariance, many equal clusters show no gain until nearly all have a component."""
        shared = self.fits["shared"]
        for count in list(_list_component_counts(len(self.coordinates.points)))[len(shared) :]:
            if count > max_count or (shared and not self._is_rising("round") and not self._is_rising("shared")):
                break
            first, second = (
                _run_kmeans(metric, self.rows, fcluster(tree, count, "maxclust"))
                for metric, tree in zip(self.metrics, self.trees, strict=True)
            )
            self.fits["round"].append(self._fit_best("round", first))
            shared.append(self._fit_best("shared", _get_memberships(self.fits["round"][-1]), second))
            if 1 < count <= TUNING.compared_components:
                self.fits["scaled"].append(self._fit_best("scaled", first, _get_memberships(shared[-1])))

    def merge_downwards(self) -> None:
        """A finer mixture, merged, often leads to a better optimum than a tree does. Short gaps are also filled."""
        shared = self.fits["shared"]
        finer = shared[-1]
        for index in range(len(shared) - 2, 0, -1):
            count = shared[index].component_count
            if count + 1 < finer.component_count <= count + TUNING.max_failures:
                for skipped_count in range(finer.component_count - 1, count, -1):
                    finer = self._merge_components(finer, skipped_count)
                    shared.append(finer)
            finer = shared[index] = max(shared[index], self._merge_components(finer, count), key=_get_score)
        shared.sort(key=lambda fit: fit.component_count)

    def _merge_components(self, mixture: Mixture, count: int) -> Mixture:
        q = _get_memberships(mixture)
        sizes = q.sum(axis=1)
        levels = merge_by_ward(q @ mixture.points / sizes[:, None], sizes)
        return self._fit_best("shared", encode_labels(levels[min(count, len(levels)) - 1]) @ q)


@run_on_one_thread
def compare_mixtures(x: np.ndarray, rng: np.random.Generator, *, allows_asinh: bool = True) -> Comparison:
    """`x` has no missing value, a column that varies, and no more rows than the fits should see."""
    scales = [_Series(coordinates, rng) for coordinates in list_coordinates(x, allows_asinh=allows_asinh)]
    for series in scales:
        series.extend(TUNING.compared_components)
    winner = max(scales, key=_Series.get_score)
    winner.extend(MAX_COMPONENTS)
    winner.merge_downwards()
    levels = _filter_improvements(winner.fits["shared"] + winner.fits["scaled"]) + _filter_improvements(
        winner.fits["round"]
    )
    best = max(levels, key=_get_score)
    if best.component_count == 1:  # round components would gain from any elongated cloud
        levels = [best]
    leaders = (max(fits, key=_get_score) for series in scales for fits in series.fits.values() if fits)
    entries = (
        f"{describe_mixture(mixture)} ({(mixture.score - best.score) / np.log(2):.2f})"
        for mixture in sorted(leaders, key=_get_score, reverse=True)
    )
    return Comparison(best, levels, f"Noise models tried, with BIC in bits per object: {'; '.join(entries)}.")


def estimate_noise(x: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """The covariance of the rows within the components of the best linear mixture, and the number of those.

    With no sign of structure it is the covariance of the table, and thinning leaves independent halves.
    """
    x = np.asarray(x[subsample(len(x), TUNING.fitted_rows, rng)], float)
    ranges = np.ptp(x, axis=0)
    q = np.ones((1, len(x)))
    if ranges.any():
        q = _get_memberships(compare_mixtures(x, rng, allows_asinh=False).best)
    residuals = x - q.T @ (q @ x / q.sum(axis=1, keepdims=True))
    floor = TUNING.rounding_variance * estimate_rounding_steps(x) ** 2 + RIDGE * np.where(ranges > 0, x.var(axis=0), 1)
    return residuals.T @ residuals / max(len(x) - len(q), 1) + np.diag(floor), len(q)
