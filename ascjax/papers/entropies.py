"""I_β as the sum of two entropies minus their joint entropy."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ascjax.coding.result import BITS_PER_NAT, Information
from ascjax.costs.base import Scalar
from ascjax.hypothesis_classes.arrays import RealLike


class Entropies(NamedTuple):
    """Total bits. sender + receiver - joint = n·I_β."""

    sender: Scalar  # log(|T| / Z1)
    receiver: Scalar  # log(|C| / Z2)
    joint: Scalar  # log(|C| / ΔZ)


def entropies(result: Information, minima: Iterable[RealLike] = (0, 0), *, hypotheses: int | None = None) -> Entropies:
    """The three terms of the first paper's eq. 15, for the first two instances of `result`.

    Args:
        minima: the minimum cost of each of the two instances. With them the minimiser has weight 1, as the paper
            assumes, and Z counts hypotheses. They change each term, but not the sum.
        hypotheses: |C|. By default kⁿ, which needs a result with assignments.
    """
    if hypotheses is not None:
        log_hypotheses = math.log(hypotheses)
    elif result.q is not None:
        n, k = result.q.shape[-2:]
        log_hypotheses = n * math.log(k)
    else:
        raise ValueError("result.q is None, so the number of hypotheses is unknown. Pass hypotheses=.")
    offset1, offset2 = (result.beta * minimum for minimum in minima)
    return Entropies(
        sender=(result.log_transformations - result.log_z1 - offset1) * BITS_PER_NAT,
        receiver=(log_hypotheses - result.log_z2 - offset2) * BITS_PER_NAT,
        joint=(log_hypotheses - result.log_delta_z - offset1 - offset2) * BITS_PER_NAT,
    )
