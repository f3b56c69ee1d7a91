"""`ascjax demo`: rank clustering models on real data."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from ascjax.selector import select


def run_demo() -> str:
    """Rank three costs on handwritten digits, and return the text to print."""
    digits = load_digits()
    is_black_square = (np.indices((8, 8)).sum(axis=0) % 2 == 0).ravel()
    instances = [digits.data[:, is_black_square], digits.data[:, ~is_black_square]]
    selection = select(*instances, costs=["kmeans", "pairwise", "correlation"], k=range(1, 17))
    rand_index = adjusted_rand_score(digits.target, selection.labels)
    return (
        f"{len(digits.data):,} handwritten digits (UCI optical digits, from scikit-learn). The black and the white\n"
        "squares of each 8 × 8 image are the two instances. Which model finds the most bits in both?\n\n"
        f"{selection.summary()}\n\n"
        f"The true labels were not used. The clusters match them with an adjusted Rand index of {rand_index:.2f}."
    )
