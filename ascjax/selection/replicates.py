"""What the matrix of pairwise capacities says about the instances themselves."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ascjax.coding.capacity import capacity
from ascjax.costs.base import Cost, CostFunction
from ascjax.data.table import as_data

_MAX_ROWS = 10_000  # of a table, when pairs are compared one by one
_BAD_SHARE = 0.5  # of what the others share among themselves
_MARGIN_BITS, _MARGIN_SHARE, _STANDARD_ERRORS = 0.05, 0.05, 2


def _among(bits: np.ndarray, members: Sequence[int]) -> list[float]:
    return [bits[pair] for pair in itertools.combinations(members, 2)]


def pairwise_capacities(cost: Cost | CostFunction, *xs: Any, k: int, **settings: Any) -> np.ndarray:
    """The capacity in bits of each pair of instances at its own β*, with NaN on the diagonal.

    A result's `pairwise_bits` shares one β. A replicate of pure noise can drag that to 0, and every
    entry with it; here it cannot. Tables of over 10,000 rows are compared on a sample of that many.
    `settings` go to `capacity`.
    """
    data, bits = [as_data(x) for x in xs], np.full((len(xs), len(xs)), np.nan)
    if all(isinstance(x, np.ndarray) and len(x) == len(data[0]) > _MAX_ROWS for x in data):
        data = [x[np.random.default_rng(0).choice(len(x), _MAX_ROWS, replace=False)] for x in data]
    for a, b in itertools.combinations(range(len(data)), 2):
        bits[a, b] = bits[b, a] = capacity(cost, data[a], data[b], k=k, **settings).bits
    return bits


def trustworthy(pairwise_bits: Any) -> bool:
    """Whether all pairs agree well enough that one β suits them. If not, use `pairwise_capacities`."""
    return bool(np.nanmin(pairwise_bits) > _BAD_SHARE * np.nanmax(pairwise_bits))


def _bad(bits: np.ndarray, margin: float) -> dict[int, tuple[float, float]]:
    """Instances whose best pair is far below what the others typically reach, with those two figures."""
    best = np.nanmax(bits, axis=1)
    found = {}
    for suspect in range(len(bits)):
        usual = float(np.median(np.delete(best, suspect)))
        if best[suspect] < min(_BAD_SHARE * usual, usual - margin):
            found[suspect] = best[suspect], usual
    return found


def _get_margin(bits: np.ndarray, stderr: float) -> float:
    return max(_MARGIN_BITS, _MARGIN_SHARE * np.nanmax(bits), _STANDARD_ERRORS * stderr)


def find_related_instances(pairwise_bits: np.ndarray, stderr: float) -> list[int]:
    """The indices of all instances but the bad replicates that share nothing with any other."""
    indices = range(len(pairwise_bits))
    if not np.isfinite(_among(pairwise_bits, indices)).all():
        return list(indices)
    margin = _get_margin(pairwise_bits, stderr)
    unrelated = {index for index, (best, _) in _bad(pairwise_bits, margin).items() if best < margin}
    return [index for index in indices if index not in unrelated]


def _stands_out(bits: np.ndarray, pair: tuple[int, int], others: Sequence[int], margin: float) -> bool:
    """Whether a pair leads its members' other pairs, beyond what being the two cleanest would explain.

    If instances differ only in quality, I_ab + I_cd is about I_ac + I_bd. That test needs four of them.
    """
    across = bits[np.ix_(pair, others)]
    if len(others) == 1:
        return bits[pair] > across.max() + margin
    excess = bits[pair] + np.mean(_among(bits, others)) - 2 * across.mean()
    return excess > margin and bits[pair] > max(across.max(), across.mean() + margin / 2)


def replicate_notes(pairwise_bits: Any, names: Sequence[str] | None = None, stderr: float = 0.0) -> list[str]:
    """Sentences that name a bad replicate, or a pair that shares noise. Needs three instances or more.

    A replicate is bad if its best pair has under half the bits that the others reach. A pair stands out
    if it leads its members' other pairs, and the excess is over 0.05 bit, 5 % and two `stderr`.
    """
    bits = np.array(pairwise_bits, dtype=float)
    names = [f"Instance {number}" for number in range(1, len(bits) + 1)] if names is None else names
    if bits.shape != (len(names), len(names)):
        raise ValueError(f"pairwise_bits must be {len(names)} × {len(names)}, like the names; got shape {bits.shape}.")
    if len(bits) < 3 or not np.isfinite(_among(bits, range(len(bits)))).all():
        return []
    np.fill_diagonal(bits, np.nan)
    margin = _get_margin(bits, stderr)
    bad = _bad(bits, margin)
    notes = [
        f"{names[suspect]} looks like a bad replicate: it shares at most {max(best, 0):.2f} bits with another "
        f"instance, where the others reach {usual:.2f}.{' Try without it.' * bool(best >= margin)}"
        for suspect, (best, usual) in bad.items()
    ]
    sound = [instance for instance in range(len(bits)) if instance not in bad]
    for a, b in itertools.combinations(sound, 2):
        others = [instance for instance in sound if instance not in (a, b)]
        if others and _stands_out(bits, (a, b), others, margin):
            alternative = f", or {names[others[0]]} is noisier" if len(others) == 1 else ""
            notes.append(
                f"{names[a]} and {names[b]} agree better with each other ({bits[a, b]:.2f} bits) than with the rest "
                f"({bits[np.ix_((a, b), others)].mean():.2f}): they may share noise, which inflates the "
                f"capacity{alternative}."
            )
    return notes
