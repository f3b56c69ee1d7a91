"""Eigenvalues, in ascending order, and eigenvectors of a large symmetric operator, by subspace iteration."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.linalg import eigh, qr

type Block = Float[np.ndarray, "n p"]
type Operator = Callable[[Block], Block]

_CACHE_LINE_BYTES = 64


def _apply_chebyshev_filter(multiply: Operator, block: Block, image: Block, cutoff: float, degree: int) -> Block:
    """A polynomial of the operator that is at most 1 on [-1, cutoff], times `block`. `image` is `multiply(block)`."""
    center = (cutoff - 1) / 2
    # The lower bound limits the filter's gain to what float32 can orthogonalise.
    radius = max((cutoff + 1) / 2, 0.25)
    previous = block
    current = (image - center * block) / radius
    for _ in range(degree - 1):
        following = multiply(current) - center * current
        following *= 2 / radius
        following -= previous
        previous = current
        current = following
    return current


def compute_leading_eigenvectors(
    multiply: Operator, start: Block, *, filter_degree: int = 8, max_rounds: int = 40, tolerance: float = 3e-3
) -> tuple[Float[np.ndarray, " p"], Block]:
    """The largest eigenvalues and their vectors, as many as `start` has columns. No eigenvalue may lie below -1.

    Chebyshev filters are applied until no eigenvalue changes by more than `tolerance` times the largest.
    ARPACK would spend most of its time separating the eigenvectors of noise, whose eigenvalues are nearly equal.
    """
    # A sparse product gathers rows, and is fastest if each fills one cache line.
    width = _CACHE_LINE_BYTES // start.itemsize
    basis = start
    previous_values = np.inf
    for _ in range(max_rounds):
        basis = qr(basis, mode="economic", check_finite=False)[0]
        blocks = [np.ascontiguousarray(basis[:, index : index + width]) for index in range(0, basis.shape[1], width)]
        images = [np.asarray(multiply(block)) for block in blocks]
        values, rotation = eigh(np.hstack([basis.T @ image for image in images]))
        if np.abs(values - previous_values).max() <= tolerance * np.abs(values).max():
            break
        previous_values = values
        pairs = zip(blocks, images, strict=True)
        basis = np.hstack([_apply_chebyshev_filter(multiply, *pair, values[0], filter_degree) for pair in pairs])
    return values, np.hstack(blocks) @ rotation


def dominant_eigenvectors(multiply: Operator, start: Block, steps: int) -> tuple[Float[np.ndarray, " p"], Block]:
    """Approximate eigenpairs of the largest magnitude, of either sign, after `steps` power iterations."""
    basis = start
    for _ in range(steps):
        basis = np.linalg.qr(multiply(basis))[0]
    values, rotation = eigh(basis.T @ multiply(basis))
    return values, basis @ rotation
