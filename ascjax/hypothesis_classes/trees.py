"""Spanning trees, by the matrix-tree theorem in a basis that stays well conditioned at any β.

Number the nodes in the order in which Prim's algorithm adds them, and let d_s be the cost of the cheapest edge
from the first s nodes to the rest. In the basis of these cuts the Laplacian is M_st = Σ exp(-β c_uv) over the
edges that cross both cut s and cut t, and det M = Z. Every such edge costs at least d_s and d_t, so scaling M by
exp(β (d_s + d_t) / 2) leaves only terms of at most 1, on a diagonal of at least 1. The d sum to the cost of the
minimum spanning tree.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree
from scipy import sparse

from ascjax.costs.base import Scalar
from ascjax.costs.validation import check_beta
from ascjax.data.precision import jit_with_precision
from ascjax.data.pytrees import is_traced
from ascjax.data.similarity import Similarity
from ascjax.data.table import as_float
from ascjax.hypothesis_classes.arrays import (
    AnyArray,
    RealLike,
    stop_traced_gradient,
    to_precise_array,
    to_precise_arrays,
)
from ascjax.hypothesis_classes.base import BoundPair, DelegatingPair, HypothesisClass, InitialBetas, LogTerms
from ascjax.hypothesis_classes.validation import check_same_shape

EdgeCosts = Float[AnyArray, "n n"]
NodeMatrix = Float[Array, "n n"]
CutMatrix = Float[Array, "cuts cuts"]

MAX_NODES = 5_000


class SpanningTrees(HypothesisClass):
    """The spanning trees of a graph, with R the sum of a tree's edge costs. Results are per node.

    An instance is a symmetric (n, n) matrix of costs, in which `inf` marks a missing edge and the diagonal
    is ignored; or a SciPy sparse matrix, whose stored entries are the edges; or a `Similarity`, whose
    heaviest trees are best. All instances must have the same edges. Each β takes O(n³) time and O(n²) memory.
    """

    def log_partition(self, beta: RealLike, *xs: PyTree) -> Scalar:
        return _compute_log_z(as_float(beta), _sum_edge_costs(xs))

    def log_overlap(self, beta: RealLike, x1: PyTree, x2: PyTree) -> Scalar:
        beta = as_float(beta)
        tree_costs1, shifted_log_z1 = _compute_shifted_log_z(beta, x1)
        tree_costs2, shifted_log_z2 = _compute_shifted_log_z(beta, x2)
        joint_tree_costs, shifted_log_delta_z = _compute_shifted_log_z(beta, x1 + x2)
        # Sorted terms nearly cancel elementwise, before β amplifies their rounding errors.
        cost_difference = jnp.sum(joint_tree_costs.sort() - (tree_costs1.sort() + tree_costs2.sort()))
        return shifted_log_delta_z - shifted_log_z1 - shifted_log_z2 - beta * cost_difference

    def size(self, x: PyTree) -> int:
        return len(x)

    def starts(self, x1: PyTree, x2: PyTree) -> InitialBetas:
        is_edge = jnp.isfinite(x1)
        first = jnp.where(is_edge, x1, 0)
        second = jnp.where(is_edge, x2, 0)
        cost_scale = first.std(where=is_edge) + second.std(where=is_edge)
        cost_scale = jnp.where(cost_scale > 0, cost_scale, 1)
        noise_scale = (first - second).std(where=is_edge) + jnp.finfo(cost_scale.dtype).eps * cost_scale
        return jnp.stack([1 / cost_scale, 2 / noise_scale, 6 / noise_scale])

    def bind(self, x1: PyTree, x2: PyTree) -> BoundPair:
        first = _to_edge_costs(x1)
        second = _to_edge_costs(x2)
        check_same_shape(first, second)
        if not is_traced((first, second)):
            unshared_edges = np.argwhere((first == np.inf) != (second == np.inf))
            if len(unshared_edges):
                row, column = unshared_edges[0]
                raise ValueError(f"The instances must have the same edges, but only one has ({row}, {column}).")
        first, offset1 = _subtract_minimum(first)
        second, offset2 = _subtract_minimum(second)
        return _ShiftedPair(len(first), self, first, second, offset1, offset2)

    def edge_probabilities(self, beta: RealLike, x: PyTree, *more: PyTree) -> NodeMatrix:
        """The probability that each edge is in a tree drawn from exp(-β Σ_r R(c, x_r)). The sum over i < j is n - 1.

        This is the gradient of log Z in the edges' log weights. Pass `capacity(...).beta` and both instances.
        """
        check_beta(beta)
        costs, _ = _subtract_minimum(_sum_edge_costs((x, *more)))
        return _compute_edge_probabilities(as_float(beta), costs)


class _ShiftedPair(DelegatingPair):
    """Edge costs minus each instance's minimum. The offsets change log Z1 and log Z2, but not the overlap."""

    offset1: Float[AnyArray, ""]
    offset2: Float[AnyArray, ""]

    def compute_log_terms(self, beta: Scalar) -> LogTerms:
        terms = super().compute_log_terms(beta)
        edge_count = self.object_count - 1
        return terms._replace(
            log_z1=terms.log_z1 - beta * edge_count * self.offset1,
            log_z2=terms.log_z2 - beta * edge_count * self.offset2,
        )


def _subtract_minimum(costs: EdgeCosts) -> tuple[EdgeCosts, Float[AnyArray, ""]]:
    """Every tree has n - 1 edges, so a common offset changes no probability. In float32 it would lose digits."""
    minimum = to_precise_array(stop_traced_gradient(costs.min()))
    return costs - minimum, minimum


def _sum_edge_costs(instances: Sequence[PyTree]) -> EdgeCosts:
    first, *others = map(_to_edge_costs, instances)
    check_same_shape(first, *others)
    return sum(others, first)


def _to_edge_costs(x: PyTree) -> EdgeCosts:
    """`x` as a dense symmetric matrix with `inf` on the diagonal."""
    node_count = len(x) if isinstance(x, Similarity) else max(np.shape(x), default=0)
    if node_count > MAX_NODES:
        raise ValueError(f"SpanningTrees takes at most {MAX_NODES:,} nodes; got {node_count:,}.")
    if isinstance(x, Similarity):
        x = -x.matrix
    elif sparse.issparse(x):
        entries = x.tocsr().tocoo()
        x = np.full(x.shape, np.inf)
        x[entries.row, entries.col] = entries.data
    xp, costs = to_precise_arrays(x)
    if costs.ndim != 2 or costs.shape[0] != costs.shape[1] or len(costs) < 2:
        raise ValueError(f"Edge costs must be a square matrix over at least 2 nodes; got shape {costs.shape}.")
    costs = xp.where(xp.eye(len(costs), dtype=bool), np.inf, costs)
    if not is_traced(costs):
        _check_graph(costs)
    return (costs + costs.T) / 2


def _check_graph(costs: Float[np.ndarray, "n n"]) -> None:
    invalid_edges = np.argwhere(~(costs > -np.inf))
    if len(invalid_edges):
        row, column = invalid_edges[0]
        raise ValueError(f"Edge ({row}, {column}) has the cost {costs[row, column]}. Use inf for a missing edge.")
    is_edge = np.isfinite(costs)
    component_count, _ = sparse.csgraph.connected_components(sparse.csr_array(is_edge))
    if component_count > 1:
        raise ValueError(f"The graph has no spanning tree: it has {component_count} connected components.")
    asymmetric_edges = np.argwhere(~np.isclose(costs, costs.T, atol=1e-4 * np.ptp(costs[is_edge])))
    if len(asymmetric_edges):
        row, column = asymmetric_edges[0]
        raise ValueError(
            f"Edge costs must be symmetric, but ({row}, {column}) is {costs[row, column]:g} "
            f"and ({column}, {row}) is {costs[column, row]:g}."
        )


def _run_prim(costs: NodeMatrix) -> tuple[Int[Array, " n"], Float[Array, " n-1"]]:
    """The nodes in the order in which Prim's algorithm adds them, and the costs of the n - 1 edges that it adds."""

    def add_node(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        distances, is_in_tree = carry
        node = jnp.where(is_in_tree, jnp.inf, distances).argmin()
        return (jnp.minimum(distances, costs[node]), is_in_tree.at[node].set(True)), (node, distances[node])

    initial = (costs[0], jnp.arange(len(costs)) == 0)
    _, (order, tree_costs) = jax.lax.scan(add_node, initial, length=len(costs) - 1)
    return jnp.pad(order, (1, 0)), tree_costs


def _compute_decayed_cumsum(terms: CutMatrix, decay: CutMatrix, reverse: bool = False) -> CutMatrix:
    """Cumulative sums along axis 0, with the recurrence total_i = terms_i + decay_i total_(i-1)."""

    def add_row(total: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
        row_terms, row_decay = inputs
        total = row_terms + row_decay * total
        return total, total

    return jax.lax.scan(add_row, jnp.zeros_like(terms[0]), (terms, decay), reverse=reverse)[1]


@jit_with_precision
def _compute_shifted_log_z(
    beta: Scalar, costs: EdgeCosts, log_weight_offsets: NodeMatrix | None = None
) -> tuple[Float[Array, " n-1"], Scalar]:
    """The edge costs d of the minimum spanning tree, and log Z + β Σ d.

    `log_weight_offsets` is added to the edges' log weights -β `costs`.
    """
    costs = jnp.asarray(costs)
    # The identity holds for any order and scaling, so neither needs a derivative, and ties do not matter.
    order, tree_costs = _run_prim(jax.lax.stop_gradient(costs))
    is_upper = jnp.triu(jnp.ones((len(tree_costs), len(tree_costs)), bool))

    def reorder_edges(matrix: NodeMatrix) -> CutMatrix:
        return matrix[order[:-1]][:, order[1:]]

    def compute_weights(excess_costs: CutMatrix, mask: Bool[Array, "cuts cuts"]) -> CutMatrix:
        return jnp.where(mask, jnp.exp(-beta * jnp.where(mask, excess_costs, 0)), 0)

    # Each partial sum is stored relative to its largest possible term, exp(-β max(d_s, ..., d_t)).
    cost_bounds = jax.lax.cummax(jnp.where(is_upper, tree_costs[None], tree_costs.min()), axis=1)
    ordered_costs = reorder_edges(costs)
    terms = compute_weights(ordered_costs - cost_bounds, is_upper & jnp.isfinite(ordered_costs))
    if log_weight_offsets is not None:
        terms = terms * jnp.exp(reorder_edges(log_weight_offsets))
    column_decay = compute_weights(jnp.diff(cost_bounds, axis=1, append=cost_bounds[:, -1:]), is_upper)
    terms = _compute_decayed_cumsum(terms.T, column_decay.T, reverse=True).T
    row_decay = compute_weights(-jnp.diff(cost_bounds, axis=0, prepend=cost_bounds[:1]), is_upper)
    terms = _compute_decayed_cumsum(terms, row_decay)
    mean_excess = ((cost_bounds - tree_costs[None]) + (cost_bounds - tree_costs[:, None])) / 2
    upper_triangle = terms * compute_weights(mean_excess, is_upper)
    return tree_costs, jnp.linalg.slogdet(upper_triangle + jnp.triu(upper_triangle, 1).T)[1]


@jit_with_precision
def _compute_log_z(beta: Scalar, costs: EdgeCosts) -> Scalar:
    tree_costs, shifted_log_z = _compute_shifted_log_z(beta, costs)
    return shifted_log_z - beta * tree_costs.sum()


@jit_with_precision
def _compute_edge_probabilities(beta: Scalar, costs: EdgeCosts) -> NodeMatrix:
    # Only one of the entries (i, j) and (j, i) enters the determinant.
    gradient = jax.grad(lambda offsets: _compute_shifted_log_z(beta, costs, offsets)[1])(jnp.zeros_like(costs))
    return (gradient + gradient.T).clip(0, 1)
