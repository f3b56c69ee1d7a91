"""The options of a sweep, and the tuning values of the selection."""

import dataclasses
from typing import Any, NamedTuple

from jax.sharding import Mesh

from ascjax.coding.overlap import Counting
from ascjax.coding.result import BITS_PER_NAT
from ascjax.meanfield.settings import Sizes


class Settings(NamedTuple):
    seed: int
    sizes: Sizes
    counting: Counting
    solver: Any
    mesh: Mesh | None = None
    checkpoint: Any = None


@dataclasses.dataclass(frozen=True)
class SelectionTuning:
    standard_errors: float = 2.0  # a difference below this many is within the noise of the objects
    negligible: float = 0.01 / BITS_PER_NAT  # nats per object that do not justify another cluster
    rough_error: float = 0.03 / BITS_PER_NAT  # of a screened row, where its restarts agree
    max_rounds: int = 6  # of the search, and rows refined; the last round takes every k left, to bound the calls
    evidence: float = 3.0  # nats in all beyond chance: odds of 20 to 1
    member_gain: float = 0.5  # nats per member of a cluster that clearly reproduces
    probing_solves: int = 4  # values of β that place I within about 0.01 nat of its maximum
    information_gap: float = 0.25  # nats; labels that share this much more than any capacity need a larger k


TUNING = SelectionTuning()
