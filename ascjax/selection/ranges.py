"""Which values of k to try."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ascjax.costs.validation import check_cluster_counts

MAX_DEFAULT_K = 64
_RANGE_ENDS = 10, 16, 32, MAX_DEFAULT_K
_COARSE_GRID = (*range(1, 17), 18, 20, 22, 25, 28, 32, 40, 50, MAX_DEFAULT_K)


class Stage(NamedTuple):
    ks: list[int]
    width: int  # the slots that are compiled for; at least the highest k
    expected: int | None = None  # a k that is solved in full whatever a rough solve says


def plan_stages(k: Any, object_count: int, expected: int | None = None) -> list[Stage]:
    """The user's values at once, or the default range followed by its widenings.

    With an `expected` number of clusters, the default range is dense only around it. The noise was then estimated
    at that resolution, so the range widens no further than the first stage's compiled code reaches.
    """
    if k is not None:
        ks = sorted(set(check_cluster_counts(k, object_count)))
        return [Stage(ks, ks[-1])]
    limit = max(object_count // 2, 1)
    ranges = _list_default_ranges(limit) if expected is None else _list_ranges_around(expected, limit)
    stages = [Stage(ks, min(end for end in _RANGE_ENDS[1:] if end >= ks[-1]), expected) for ks in ranges if ks]
    return [stage for stage in stages if expected is None or stage.width == stages[0].width]


def _list_default_ranges(limit: int) -> Iterable[list[int]]:
    return (
        list(range(start + 1, min(end, limit) + 1)) for start, end in zip((0, *_RANGE_ENDS), _RANGE_ENDS, strict=False)
    )


def _list_ranges_around(expected: int, limit: int, margin: int = 2) -> Iterator[list[int]]:
    """`margin` values of the grid on each side of `expected`, and few far below it."""
    grid = sorted(k for k in {*_COARSE_GRID, expected} if k <= limit)
    end = min(sum(k <= expected for k in grid) + margin, len(grid))
    start = max(end - 2 * margin - (expected < _RANGE_ENDS[1]), 0)
    yield sorted({*(k for k in (1, 2, 4) if k < grid[start]), *grid[start:end]})
    yield from (grid[first : first + margin] for first in range(end, len(grid), margin))


def is_near_end(k: int, highest_k: int) -> bool:
    """Capacity is not quite smooth in k, so a winner just below the end of the range may not be the maximum."""
    return k > 1 and k >= highest_k - max(1, highest_k // 8)
