from typing import Any

from ascjax.costs.base import Assignments, Scalar
from ascjax.costs.relational import RelationalCost
from ascjax.data.similarity import Couplings, as_similarity, couplings


class Correlation(RelationalCost):
    """Correlation clustering: R = -½ Σ_{i≠j} X_ij q_i·q_j.

    Up to a constant, this is the weight of negative edges within clusters plus that of positive edges
    between them. Zero is meaningful: with no negative entry, one cluster is best. The rows of a table
    are compared by Pearson correlation.
    """

    def prepare(self, x: Any) -> Couplings:
        return couplings(as_similarity(x), centred=False)

    def potentials(self, q: Assignments, data: Couplings) -> tuple[Scalar, Assignments]:
        affinity = data @ q
        return -(q * affinity).sum() / 2, -affinity
