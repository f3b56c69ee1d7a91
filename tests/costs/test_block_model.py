import jax
import networkx as nx
import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.costs import BlockModel

NODE_COUNT = 300
PATTERNS = {
    "assortative": 1 + 4 * np.eye(3),
    "disassortative": 5 - 4 * np.eye(3),
    "bipartite": 1 - np.eye(2),
    "bipartite communities": np.kron(1 - np.eye(2), 1 + 5 * np.eye(2)),
    "random": np.ones((1, 1)),
}


def make_graphs(pattern, pareto_exponent=np.inf, node_count=NODE_COUNT, mean_degree=20):
    """Two adjacency matrices with the same blocks and expected degrees, and the blocks."""
    rng = np.random.default_rng(0)
    rates = PATTERNS[pattern]
    labels = np.arange(node_count) % len(rates)
    propensities = 1 + rng.pareto(pareto_exponent, node_count)
    probabilities = rates[labels][:, labels] * np.outer(propensities, propensities)
    probabilities *= mean_degree * node_count / probabilities.sum()
    upper = np.triu(rng.random((2, node_count, node_count)) < probabilities, 1)
    return 1.0 * (upper | upper.transpose(0, 2, 1)), labels


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_cost_is_the_log_likelihood_of_karrer_and_newman(store):
    (adjacency, _), labels = make_graphs("disassortative", pareto_exponent=5)
    q = np.eye(3)[labels]
    edge_counts = q.T @ adjacency @ q
    volumes = edge_counts.sum(axis=0)
    log_likelihood = np.sum(edge_counts * np.log(edge_counts * volumes.sum() / np.outer(volumes, volumes))) / 2
    # The paper's model allows self-loops and has no prior.
    assert BlockModel()(q, asc.Similarity(store(adjacency))) == pytest.approx(-log_likelihood, rel=0.03)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_hubs_expect_at_most_one_edge_in_any_unit_and_self_loops_are_ignored(store):
    (adjacency, _), labels = make_graphs("assortative", pareto_exponent=2)
    degrees = adjacency.sum(axis=0)

    def compute_probabilities(log_propensities):
        return np.exp(np.minimum(log_propensities[:, None] + log_propensities, 0)) * (1 - np.eye(NODE_COUNT))

    start = np.log(degrees / np.sqrt(degrees.sum()))
    fit = optimize.root(lambda values: compute_probabilities(values).sum(axis=0) - degrees, start)
    assert fit.success and np.sum(compute_probabilities(fit.x) == 1) > 20
    q = np.eye(4)[labels]
    observed = q.T @ adjacency @ q + 1
    expected = q.T @ compute_probabilities(fit.x) @ q + 1
    graph = asc.Similarity(store(1e-3 * adjacency + np.eye(NODE_COUNT) / 8))
    assert 1e3 * BlockModel()(q, graph) == pytest.approx(-np.sum(observed * np.log(observed / expected)) / 2, rel=1e-3)


def test_potentials_are_the_gradient_with_isolated_nodes_and_an_empty_cluster():
    adjacency = make_graphs("bipartite", pareto_exponent=2)[0][0]
    adjacency[:5] = adjacency[:, :5] = 0
    q = np.pad(np.random.default_rng(0).dirichlet(np.full(3, 0.3), NODE_COUNT), [(0, 0), (0, 1)]).astype(np.float32)
    cost = BlockModel()
    gradient, potentials = jax.jit(jax.grad(cost.potentials, has_aux=True))(q, cost.prepare(asc.Similarity(adjacency)))
    assert np.isfinite(potentials).all()
    np.testing.assert_allclose(potentials, gradient, atol=1e-4)


def test_a_graph_without_edges_costs_nothing():
    assert BlockModel()(np.eye(3)[np.arange(NODE_COUNT) % 3], asc.Similarity(np.eye(NODE_COUNT))) == 0


def test_no_array_is_quadratic_in_the_nodes_of_a_sparse_graph():
    node_count = 100_003
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(node_count, node_count))

    def use_cost(q, graph):
        return jax.grad(BlockModel())(q, graph), BlockModel().embed_objects(graph, None, 8, jax.random.key(0))

    program = str(jax.make_jaxpr(use_cost)(np.ones((node_count, 2), np.float32), asc.Similarity(path)))
    assert f"[{node_count},2]" in program and f"{node_count},{node_count}" not in program


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ones((4, 4)), "needs a graph"),
        (asc.Similarity(-np.ones((4, 4))), "not negative"),
        (asc.Similarity.pearson(np.eye(4)), "factored"),
    ],
)
def test_data_that_is_not_an_unsigned_graph_is_rejected(x, cause):
    with pytest.raises(ValueError, match=cause):
        BlockModel().prepare(x)


def select_blocks(matrices):
    return asc.select(*map(asc.Similarity, matrices), costs="block-model", k=range(1, 9))


@pytest.mark.slow
@pytest.mark.parametrize("pareto_exponent", [np.inf, 2.5])
@pytest.mark.parametrize("pattern", list(PATTERNS)[:-1])
def test_select_finds_planted_blocks_and_none_after_a_shuffle(pattern, pareto_exponent):
    (first, second), labels = make_graphs(pattern, pareto_exponent)
    selection = select_blocks([first, second])
    assert selection.k == len(PATTERNS[pattern]) and adjusted_rand_score(labels, selection.labels) > 0.95
    order = np.random.default_rng(1).permutation(NODE_COUNT)
    assert select_blocks([first, second[order][:, order]]).k == 1


@pytest.mark.slow
@pytest.mark.parametrize("weight_spread", [0, 0.5])
@pytest.mark.parametrize("pareto_exponent", [np.inf, 2, 1.2])
def test_select_finds_no_blocks_in_a_random_graph(pareto_exponent, weight_spread):
    matrices, _ = make_graphs("random", pareto_exponent)
    noise = np.random.default_rng(1).normal(size=matrices.shape)
    assert select_blocks(matrices * np.exp(weight_spread * (noise + noise.transpose(0, 2, 1)) / 2**0.5)).k == 1


@pytest.mark.slow
def test_select_finds_the_sides_of_a_large_sparse_bipartite_graph_with_unequal_degrees():
    graphs = [nx.bipartite.gnmk_random_graph(500, 4500, 20_000, seed=seed) for seed in range(2)]
    selection = select_blocks([nx.to_scipy_sparse_array(graph) for graph in graphs])
    assert selection.k == 2 and adjusted_rand_score(np.arange(5000) < 500, selection.labels) > 0.99
