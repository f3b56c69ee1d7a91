"""The tuning values of the grouping."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class GroupingTuning:
    # Between two clusters; set on generated flat clouds and mixtures
    dip_threshold: float = 1.5  # z-score, if every cluster is cut off; 1 in 50 flat clouds then gets a cut
    dip_depth: float = 0.7  # the valley must be below this share of the chord; at 1, a flat cloud is a borderline case
    dip_widths: tuple[float, ...] = (0.33, 0.2, 0.1)  # half-widths of the windows, over the distance between centres
    prior_members: int = 10  # beyond one for each dimension, with a round covariance; they steady a pair's axis
    hollow_ratio: float = 1.2  # neighbour distance at a centre over that at its members, above which it is an arc
    # Between two shapes; set with the 37 benchmark sets in view
    neighbor_count: int = 56
    density_rank: int = 32  # the neighbour whose distance gives the density, to about 18%
    link_rank: int = 7  # edges up to this neighbour keep a uniform cloud connected
    peak_threshold: float = 2.7  # z-score of a density peak over its saddle
    thin_allowance: float = 1.3  # added to it, over dimension²: one sparse stretch cuts a thin shape
    corridor_threshold: float = 6.5  # z-score of the lack of points beside a border
    corridor_density: float = 0.4  # at most, relative to that further from the border
    edge_slack: float = 0.25  # in log length; edges nearly as short as the shortest may carry the saddle
    min_members: int = 10  # of a shape, or of a rare cluster that is a group
    max_dimension: int = 5  # with more, neighbours say little about density
    # Between the two
    max_elongation: float = 4.0  # a ratio of spreads up to which noise counts as round, or a cluster as compact
    straddling_share: float = 0.1  # of the objects, that may lie across a gap from their component
    border_ratio: float = 2.5  # a border that divides this many times more neighbours has missed a gap


TUNING = GroupingTuning()
