from typing import Any

from ascjax.costs.base import Assignments, Scalar
from ascjax.costs.relational import RelationalCost, compute_average_association
from ascjax.data.similarity import Couplings, as_similarity, couplings


class Pairwise(RelationalCost):
    """Pairwise clustering: R = -½ Σ_k q_kᵀ X q_k / Σ_i q_ik.

    X has its off-diagonal mean subtracted and its diagonal dropped, so adding a constant to the
    similarities changes nothing. The rows of a table are compared by Pearson correlation.
    """

    def prepare(self, x: Any) -> Couplings:
        return couplings(as_similarity(x), centred=True)

    def potentials(self, q: Assignments, data: Couplings) -> tuple[Scalar, Assignments]:
        return compute_average_association(q, data)
