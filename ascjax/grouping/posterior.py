"""Community probabilities from all edges of a graph, under a degree-corrected planted partition model."""

import numpy as np
from jaxtyping import Float
from scipy import sparse

from ascjax.preprocessing.graphs import split_signs

type Probabilities = Float[np.ndarray, "n k"]

_TINY = 1e-30


def compute_community_logits(graph: sparse.csr_array, probabilities: Probabilities) -> Float[np.ndarray, "n k"]:
    """Each node's log posterior, up to a constant, given the other nodes' `probabilities`.

    The edges of each sign are Poisson with mean rate · d_i d_j / Σd. One rate applies inside communities and
    one between them, and both are estimated from `probabilities`.
    """
    logits = np.log(probabilities.mean(axis=0) + _TINY)
    for layer in split_signs(graph).values():
        degrees = layer.sum(axis=1)
        total = degrees.sum()
        links = layer @ probabilities
        volumes = degrees @ probabilities
        observed = np.vdot(probabilities, links)
        expected = volumes @ volumes / total
        # A pseudocount of 1 keeps both rates positive and finite.
        rate_inside = (observed + 1) / (expected + 1)
        rate_between = (total - observed + 1) / (total - expected + 1)
        expected_links = np.outer(degrees, volumes / total)
        logits = logits + links * np.log(rate_inside / rate_between) - (rate_inside - rate_between) * expected_links
    return logits
