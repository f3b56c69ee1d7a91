"""The tuning values of the preprocessing."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class PreprocessingTuning:
    sample_rows: int = 12_000  # for moments, and for gaps in density
    sample_entries: int = 1 << 23  # of any dense sample, which bounds the time on wide tables
    fitted_rows: int = 2500  # for the mixtures; their time is proportional to it
    tree_rows: int = 700  # for Ward's tree, which takes quadratic time and only supplies starts
    max_dimension: int = 30  # of the coordinates; a covariance of more takes over 450 parameters
    rows_per_parameter: int = 4  # for each dimension or component; with fewer, a mixture fits the noise
    component_growth: float = 1.2  # from one mixture to the next
    compared_components: int = 8  # up to this, every scale and family is fitted; beyond it, only the best scale
    max_failures: int = 3  # mixtures without a better BIC that end the series
    max_steps: int = 10  # of EM or k-means; each fit starts from a tree or another fit
    tolerance: float = 1e-3  # nats per row that end EM; a component's penalty is at least 0.003
    min_members: int = 3  # of a component, and the weight of the prior on its variance
    background_width: float = 8.0  # standard deviations; a narrower background competes with a flat cluster
    max_outlier_share: float = 0.02  # the background's prior weight; with more it takes whole diffuse clusters
    min_clipped_rows: int = 30  # with fewer, the quantiles are nearly the extremes
    rounding_variance: float = 1 / 8  # steps²; at 1/12, a cut between two values of a column would just break even
    min_variance_share: float = 0.15  # of a column with a gap; with less, that column would hide all others
    count_columns: int = 20  # with fewer, a row's total is too noisy to divide by
    min_dispersion: float = 0.7  # variance over mean, which is 1 for Poisson counts
    reduced_dimension: int = 16  # principal components of counts and sparse tables
    variable_columns: int = 2000  # that those are fitted to, as is usual for single cells
    depth_quantiles: tuple[float, ...] = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)  # at which depth's effect is computed
    signal_ratio: float = 1.3  # over the edge of the noise's eigenvalues, to allow for the error of its estimate
    max_distinct_rows: int = 10  # values of one column that are clusters, and the copies of each that show it
    pooled_objects: int = 4000  # over all draws of a split, whose effect fades with n
    max_draws: int = 3


TUNING = PreprocessingTuning()
