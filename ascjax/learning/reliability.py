"""Starts for the ready-made encoders, from how well each direction reproduces between instances.

For Gaussian data, the log-odds that two rows are the same object fall with the squared distance in which
a direction with correlation ρ between instances has the weight ρ / (its noise variance).
"""

import itertools
from collections.abc import Sequence

import numpy as np

_FLOOR = 1e-3  # of ρ, so that learning can revive a direction, and of 1 - ρ
_OBJECTS_PER_DIRECTION = 3


def _standardised(tables: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """The tables centred, with columns of variance 1 on average, and the factors that did so.

    The factors are shared: with one set per table, a quiet direction would differ between them.
    """
    tables = [np.asarray(table, float) - table[0] for table in tables]  # exact for a constant column
    spread = np.sqrt(np.mean([table.var(axis=0) for table in tables], axis=0))
    scales = 1 / np.where(spread > 0, spread, 1)
    return [(table - table.mean(axis=0)) * scales for table in tables], scales


def _weights(correlation: np.ndarray, chance: float) -> np.ndarray:
    """For directions of variance 1. Correlations up to `chance` arise from noise alone."""
    signal = np.clip((correlation - chance) / max(1 - chance, _FLOOR), _FLOOR, None)
    return np.sqrt(signal / np.clip(1 - correlation, _FLOOR, None))


def feature_weights(tables: Sequence[np.ndarray]) -> np.ndarray:
    tables, scales = _standardised(tables)
    correlation = np.mean([(a * b).mean(axis=0) for a, b in itertools.combinations(tables, 2)], axis=0)
    return scales * _weights(correlation, 2 / np.sqrt(len(tables[0])))


def metric(tables: Sequence[np.ndarray], rank: int) -> tuple[np.ndarray, np.ndarray]:
    """A scale per feature, and the `rank` most reproducible directions after it (canonical correlation)."""
    tables, scales = _standardised(tables)
    n = len(tables[0])
    _, spreads, axes = np.linalg.svd(np.concatenate(tables) / np.sqrt(n * len(tables)), full_matrices=False)
    kept = min(np.sum(spreads > 1e-6 * spreads[0]), n // _OBJECTS_PER_DIRECTION)
    whitening = axes[:kept].T / spreads[:kept]
    shared = np.mean([a.T @ b for a, b in itertools.permutations([t @ whitening for t in tables], 2)], axis=0) / n
    correlation, directions = np.linalg.eigh(shared)
    mixing = (whitening @ directions * _weights(correlation, np.sqrt(2 * kept / n)))[:, ::-1][:, :rank]
    return scales, np.pad(mixing, [(0, 0), (0, rank - mixing.shape[1])])


def typical_distance(tables: Sequence[np.ndarray]) -> float:
    """Halfway, on a log scale, between the distance of an object to itself and to another."""
    first, second = tables[:2]
    apart = np.linalg.norm(first - np.roll(first, 1, axis=0), axis=1).mean() or 1.0
    noise = np.median(np.linalg.norm(first - second, axis=1))
    return float(np.sqrt(apart * np.clip(noise, apart / 20, apart)))
