"""The mean-field solver's options, and its tuning values."""

import dataclasses
from typing import Literal, get_args

import jax

Sizes = Literal["learned", "fixed"]


@dataclasses.dataclass(frozen=True)
class MeanField:
    """Settings of the mean-field solver.

    Attributes:
        restarts: independent searches of each instance. More are added where these end in different optima.
        patience: consecutive moves without a gain that end the local search.
        tolerance: on the change of the logits in one sweep. By default 1e-5, or 1e-9 in float64;
            `select` by default stops well below the sampling error instead.
        max_steps: sweeps for one fixed point, after which it is reported as not converged.
    """

    restarts: int = 2
    patience: int = 3
    tolerance: float | None = None
    max_steps: int = 2000

    def __post_init__(self) -> None:
        if self.restarts < 1 or self.patience < 0 or self.max_steps < 1 or not self.precision > 0:
            raise ValueError(f"restarts, max_steps and tolerance must be positive, and patience not negative: {self}")

    @property
    def precision(self) -> float:
        default = 1e-9 if jax.config.read("jax_enable_x64") else 1e-5
        return default if self.tolerance is None else self.tolerance


@dataclasses.dataclass(frozen=True)
class SearchTuning:
    empty_mass: float = 0.01  # objects; a smaller cluster changes no result, and makes the derivative singular
    consolidation_steps: int = 40  # sweeps before the first check for such clusters, which slow the descent
    max_logit: float = 30.0  # a larger gap between potentials is already a hard assignment in float32
    cold_factor: float = 4.0  # times the natural β: no cluster dissolves, yet objects can still move
    start_factor: float = 0.6  # times the natural β, which hard assignments inflate by truncating the overlap
    start_ratio: float = 2.5  # between the first values of β; maxima that lie closer merge into one
    rough_steps: int = 10  # sweeps that bring a start close enough to its optimum to rank it
    rough_tolerance: float = 0.025  # logits; states or clusters that differ by less differ by under 1e-3 nats
    min_cell_count: int = 32  # of an initial overclustering; with fewer, k-means++ misses small clusters
    merge_noise: float = 0.3  # in the log of a merge's cost, so that restarts differ where merges nearly tie
    min_members: int = 5  # of a rare cluster in a sample; fewer neither locate its mean nor rule out chance
    growth_steps: int = 5  # updates of a new cell or cluster; twice as many find a rare one 5% more often
    same_optimum: float = 2e-3  # nats per object; the spread of rough solves' energies at one optimum
    statistical_tolerance: float = 0.2  # times 1/√n: a residual whose effect is far below the standard error
    collapsed_share: float = 0.2  # of an equal share; a shrinking cluster passes it within a rough solve
    max_restarts: int = 32  # the spread over seeds on the digits falls to 0.02 bit here
    restart_growth: int = 4  # from one round to the next; fewer rounds waste less on the first comparisons
    confirming_share: float = 0.67  # of log k; instances in different optima lose a third of the bits or more
    restart_entries: int = 1 << 21  # objects × cells × restarts; larger problems get fewer restarts
    min_sample_size: int = 4096  # its standard error, about 0.01 nat, separates contenders from the rest
    sample_size_per_parameter: int = 64  # rows for each column or cluster; fewer bias the sample towards small k
    outlier_count: int = 509  # rows sampled for their misfit; prime, so periodic rows fall in different strata
    cpu_block_entries: int = 1 << 19  # of a block's features: enough to share among threads, few enough for the cache
    accelerator_block_entries: int = 1 << 26  # enough to hide the launch of each kernel
    max_batch_size: int = 64  # solves; a short batch is padded to this size
    cpu_resident_bytes: int = 1 << 29  # on a CPU, resident rows are a second copy of the data


TUNING = SearchTuning()


def check_sizes(sizes: object) -> None:
    if not isinstance(sizes, str) or sizes not in get_args(Sizes):
        raise ValueError(f"sizes must be one of {get_args(Sizes)}; got {sizes!r}.")
