"""The groups of one table, found before the sweep, and the mixture whose residuals are then its noise."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from ascjax.costs import KMeans
from ascjax.grouping.density import Shapes, find_shapes
from ascjax.grouping.dips import Clustering, merge_without_dips
from ascjax.grouping.groups import Level, choose_level, tabulate_labels
from ascjax.grouping.predictor import create_predictor
from ascjax.grouping.settings import TUNING
from ascjax.preprocessing.align import Instances, listed
from ascjax.preprocessing.blas import run_on_one_thread
from ascjax.preprocessing.comparison import Comparison, compare_mixtures, describe_mixture
from ascjax.preprocessing.design import Design, find_incomplete_rows
from ascjax.preprocessing.mixture import Mixture
from ascjax.preprocessing.rows import count_repeated_rows, fill_from_neighbors, select_observations
from ascjax.preprocessing.sampling import count_sample_rows, create_generator, subsample
from ascjax.preprocessing.settings import TUNING as PREPROCESSING_TUNING
from ascjax.preprocessing.thinning import create_cost, thin_points
from ascjax.preprocessing.transforms import FeatureTransform, fit_scaler


class Structure(NamedTuple):
    """The groups are sets of the components of `mixture`, or if `group_of_component` is None, the `shapes`.

    Attributes:
        noise: the mixture whose residuals are the noise. It may divide the groups more finely.
        cloud: from the table's rows to the points of the shapes.
    """

    comparison: Comparison
    noise: Mixture
    mixture: Mixture
    group_of_component: np.ndarray | None
    shapes: Shapes
    cloud: FeatureTransform

    def compute_log_probabilities(self, x: np.ndarray) -> np.ndarray:
        """(rows, groups). Shapes say nothing of a row with a missing value, which gets -inf for all."""
        if self.group_of_component is None:
            return self.shapes.compute_log_probabilities(self.cloud(x))
        mixture = self.mixture
        predictor = create_predictor(mixture.transform, mixture.means, mixture.log_weights, 0.5 / mixture.variances)
        logits = log_softmax(predictor.compute_logits(x), axis=1)
        groups = range(self.group_of_component.max() + 1)
        return np.column_stack([logsumexp(logits[:, self.group_of_component == group], axis=1) for group in groups])


def _create_level(mixture: Mixture, points: np.ndarray) -> Level:
    points = points @ mixture.whitening
    labels, is_outlier = mixture.classify(points)
    jumps = mixture.coordinates.jumps @ mixture.whitening
    return Level(Clustering(points[~is_outlier], labels[~is_outlier], jumps), mixture.component_count, labels)


def _choose_resolution(mixtures: list[Mixture], levels: list[Level], shapes: Shapes) -> Mixture:
    """The best mixture among those with about as few components as lie within the shapes. More cost the sweep time."""
    errors = [
        1 - tabulate_labels(level.labels, shapes.labels).max(axis=1).sum() / len(level.labels) for level in levels
    ]
    counts = [
        mixture.component_count
        for mixture, error in zip(mixtures, errors, strict=True)
        if error <= min(errors) + TUNING.straddling_share and mixture.component_count > shapes.labels.max()
    ]
    limit = max(min(counts, default=np.inf), TUNING.min_members)
    return max((mixture for mixture in mixtures if mixture.component_count <= limit), key=lambda each: each.score)


def _has_groups(level: Level, groups: np.ndarray) -> bool:
    """Whether the level's own gaps give the same groups."""
    counts = tabulate_labels(merge_without_dips(level.clustering, level.cluster_count)[level.labels], groups)
    agreement = min(counts.max(axis=0).sum(), counts.max(axis=1).sum()) / len(groups)
    return len(counts) == counts.shape[1] and agreement > 1 - PREPROCESSING_TUNING.max_outlier_share


@run_on_one_thread
def find_structure(x: np.ndarray, rng: np.random.Generator) -> Structure:
    """`x` is a sample of the rows, with no missing value and a column that varies."""
    comparison = compare_mixtures(x[subsample(len(x), PREPROCESSING_TUNING.fitted_rows, rng)], rng)
    best = comparison.best
    coordinates = best.coordinates
    points = coordinates.transform(x)
    # Whitening shears curved shapes for no gain, unless the noise is far from round.
    metric = best.whitening if np.linalg.cond(best.whitening) > TUNING.max_elongation else np.eye(points.shape[1])
    half_steps = coordinates.rounding / (4 * PREPROCESSING_TUNING.rounding_variance)
    shapes = find_shapes((points + rng.multivariate_normal(np.zeros(len(metric)), half_steps, len(x))) @ metric)
    cloud = coordinates.transform._replace(axes=coordinates.transform.axes @ metric)
    levels = [_create_level(mixture, points) for mixture in comparison.levels]
    if (choice := choose_level(levels, shapes)) is None:
        noise = _choose_resolution(comparison.levels, levels, shapes)
        return Structure(comparison, noise, noise, None, shapes, cloud)
    mixture = comparison.levels[choice.level_index]
    groups = choice.group_of_cluster[levels[choice.level_index].labels]
    finer = (
        other
        for other, level in zip(comparison.levels, levels, strict=True)
        if mixture.component_count < other.component_count <= PREPROCESSING_TUNING.compared_components
        and _has_groups(level, groups)
    )
    noise = max([mixture, *finer], key=lambda each: each.score)
    return Structure(comparison, noise, mixture, choice.group_of_cluster, shapes, cloud)


def model_table(instances: Instances, name: str, seed: int) -> Design:
    """The default for one dense table."""
    x: Any = instances.data[0]
    rng = create_generator(seed)
    incomplete = find_incomplete_rows(x)
    is_solved = np.ones(len(x), bool)
    is_solved[incomplete] = False
    complete = np.flatnonzero(is_solved)
    if 2 * len(complete) > len(x) and (
        count := count_repeated_rows(x[complete[subsample(len(complete), count_sample_rows(x), rng)]])
    ):
        space = fit_scaler(x)
        note = f"The table has only {count} distinct row{'s' * (count > 1)}, so it is taken to have no noise."
        halves: Any = [space(x[complete])] * 2
        return Design(
            lambda _: halves,
            1,
            [KMeans()],
            (note,),
            space=space,
            rows=complete,
            expected=count,
            has_separate_clusters=True,
        )

    rows = select_observations(x)
    rows = rows[~np.isin(rows, incomplete[np.isnan(x[incomplete]).all(axis=1)])]
    positions = subsample(len(rows), count_sample_rows(x), rng)
    sample = fill_from_neighbors(x[rows[positions]], rng)
    if not np.ptp(sample, axis=0).any():
        raise ValueError(f"{name} has no column with two different values.")
    structure = find_structure(sample, rng)
    best = structure.comparison.best
    mixture = structure.noise
    # Outliers would reproduce as clusters. Those outside the sample stay, since they may be a rare cluster.
    is_solved = is_solved[rows]
    is_solved[positions] = ~best.classify(best.transform(sample))[1]
    points = mixture.transform(x[rows]).astype(np.float32)
    points[positions] = mixture.transform(sample)
    points = points[is_solved]

    notes = [f"The noise is that within a mixture: {describe_mixture(mixture)}.", structure.comparison.note]
    if incomplete.size:
        notes.append(
            f"{name} has missing values (NaN) in rows {listed(instances.ids[incomplete])}. Such rows are "
            "assigned by the values that they have. The capacity is that of a complete row."
        )

    def draw(draw_index: int) -> list[Any]:
        return thin_points(mixture, points, create_generator(seed, draw_index))

    return Design(
        draw,
        # The groups do not depend on the draws, so only a small table needs several.
        PREPROCESSING_TUNING.max_draws if len(points) < PREPROCESSING_TUNING.tree_rows else 1,
        [create_cost(mixture)],
        tuple(notes),
        space=mixture.transform,
        rows=rows[is_solved],
        expected=mixture.component_count,
        structure=structure,
    )
