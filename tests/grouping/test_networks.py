"""The default on networks. Most tests replace the engine by known or spectral clusters, and compile nothing."""

import dataclasses

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import ascjax as asc
from ascjax.grouping.communities import assign_communities, compute_reproducible_share
from ascjax.grouping.louvain import create_problem, limit_community_count, maximize_modularity
from ascjax.preprocessing import graphs
from ascjax.preprocessing.graphs import build_network, split_edges
from ascjax.preprocessing.networks import embed_nodes, prepare_network


def to_matrix(graph):
    return nx.to_scipy_sparse_array(graph, dtype=float, weight=None)


def sample_graph(edge_probabilities, seed=0, weights=1.0):
    upper = np.triu(np.random.default_rng(seed).random(edge_probabilities.shape) < edge_probabilities, 1) * weights
    return sparse.csr_array(upper + upper.T)


def make_sparse_graph(seed=0, size=100):
    """5 communities with heavy-tailed degrees of mean 4."""
    graph = nx.disjoint_union_all(nx.powerlaw_cluster_graph(size, 2, 0.6, seed=5 * seed + index) for index in range(5))
    graph.add_edges_from(np.random.default_rng(seed).integers(5 * size, size=(size // 2, 2)).tolist())
    return to_matrix(graph), np.arange(5 * size) // size


def make_graph_with_dyads(seed=0):
    """4 communities, 10 disconnected pairs and 2 isolated nodes. The label -1 marks the outliers."""
    graph = nx.planted_partition_graph(4, 25, 0.5, 0.04, seed=seed)
    graph.add_edges_from((100 + 2 * index, 101 + 2 * index) for index in range(10))
    graph.add_nodes_from([120, 121])
    return to_matrix(graph), np.r_[np.arange(100) // 25, [-1] * 22]


def make_overlapping_communities(seed=0):
    """20% of the nodes have a second community."""
    rng = np.random.default_rng(seed)
    labels = np.arange(320) // 40
    membership = np.eye(8)[labels] + np.eye(8)[np.where(rng.random(320) < 0.2, rng.integers(8, size=320), labels)]
    return sample_graph(np.where(membership @ membership.T > 0, 0.4, 0.005), seed + 100), labels


def make_neighbor_graph(seed=0, centers=((0, 0),)):
    """The 10-nearest-neighbour graph of unit Gaussians."""
    labels = np.arange(300) % len(centers)
    adjacency = kneighbors_graph(np.array(centers)[labels] + np.random.default_rng(seed).normal(size=(300, 2)), 10)
    return sparse.csr_array(adjacency.maximum(adjacency.T)), labels


def make_touching_gaussians(seed=0):
    return make_neighbor_graph(seed, centers=((0, 0), (6, 0), (3, 5)))


def make_signed_graph(seed=0):
    """Edges are equally likely everywhere, so only their signs show the 3 communities."""
    labels = np.arange(150) % 3
    return sample_graph(np.full((150, 150), 0.2), seed, np.where(labels[:, None] == labels, 1.0, -1.0)), labels


def make_weighted_graph(seed=0):
    labels = np.arange(150) % 3
    return sample_graph(np.full((150, 150), 0.3), seed, np.where(labels[:, None] == labels, 20.0, 1.0)), labels


def make_nested_graph(seed=0):
    """6 communities in 3 pairs. Both levels reproduce, and the finer one is expected."""
    labels = np.arange(240) // 40
    edge_probabilities = np.select([labels[:, None] == labels, labels[:, None] % 3 == labels % 3], [0.7, 0.12], 0.02)
    return sample_graph(edge_probabilities, seed), labels


CASES = [
    make_sparse_graph,
    make_graph_with_dyads,
    make_overlapping_communities,
    make_neighbor_graph,
    make_touching_gaussians,
    make_signed_graph,
    make_weighted_graph,
    make_nested_graph,
]


def assign_spectral_clusters(matrix, cluster_count):
    """`assign_communities`, with scikit-learn's k-means in place of the engine."""
    similarities = [asc.Similarity(matrix)]
    points = embed_nodes(build_network(similarities).total, np.random.default_rng(0))
    labels = KMeans(cluster_count, n_init=3, random_state=0).fit_predict(points)
    return assign_communities(similarities, np.eye(cluster_count)[labels], np.random.default_rng(0))


def get_groups(communities):
    return communities.group_of_cluster[communities.probabilities.argmax(axis=1)]


def assert_groups_match(groups, expected):
    is_scored = expected >= 0
    assert len(set(groups)) == expected.max() + 1
    # A tenth of the nodes of the overlapping communities are assigned to their second community.
    assert adjusted_rand_score(expected[is_scored], groups[is_scored]) > 0.7


@pytest.mark.parametrize("make_case", CASES)
def test_surplus_clusters_are_merged_into_the_communities(make_case):
    matrix, expected = make_case()
    communities = assign_spectral_clusters(matrix, 10)
    assert_groups_match(get_groups(communities), expected)
    assert communities.probabilities.shape == (len(expected), 10)
    np.testing.assert_allclose(communities.probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(communities.outliers, expected < 0)


def test_the_whole_graph_corrects_wrong_clusters():
    matrix, expected = make_sparse_graph()
    random_clusters = np.random.default_rng(1).dirichlet(np.ones(5), len(expected))
    communities = assign_communities([asc.Similarity(matrix)], random_clusters, np.random.default_rng(0))
    assert adjusted_rand_score(expected, communities.probabilities.argmax(axis=1)) > 0.95


def test_there_are_never_more_groups_than_clusters():
    matrix, labels = make_nested_graph()
    assert adjusted_rand_score(labels % 3, get_groups(assign_spectral_clusters(matrix, 3))) == 1


def test_a_large_graph_merges_the_given_clusters(monkeypatch):
    monkeypatch.setattr(graphs, "TUNING", dataclasses.replace(graphs.TUNING, edge_budget=100))
    matrix, expected = make_nested_graph()
    halved_communities = np.eye(12)[np.arange(240) // 20]
    communities = assign_communities([asc.Similarity(matrix)], halved_communities, np.random.default_rng(0))
    assert adjusted_rand_score(expected, get_groups(communities)) == 1


def test_node_order_changes_neither_instances_nor_probabilities():
    matrix, labels = make_overlapping_communities()
    order = np.random.default_rng(0).permutation(len(labels))
    permuted = matrix[order][:, order]
    design, permuted_design = (prepare_network([asc.Similarity(graph)], 0) for graph in (matrix, permuted))
    np.testing.assert_array_equal(order[permuted_design.rows], design.rows)
    np.testing.assert_array_equal(design.draw(0), permuted_design.draw(0))
    expected = assign_spectral_clusters(matrix, 8).probabilities[order]
    np.testing.assert_array_equal(assign_spectral_clusters(permuted, 8).probabilities, expected)


def test_halves_are_symmetric_and_partition_the_edges():
    matrix = make_signed_graph()[0]
    first, second = (half.toarray() for half in split_edges(matrix, np.random.default_rng(0)))
    np.testing.assert_array_equal(first + second, matrix.toarray())
    np.testing.assert_array_equal(first, first.T)
    assert not (first * second).any()
    assert np.count_nonzero(first) / matrix.nnz == pytest.approx(0.5, abs=0.04)


def test_louvain_reaches_the_known_optimum_of_the_karate_club():
    graph = nx.karate_club_graph()
    problem = create_problem(to_matrix(graph))
    labels = max(maximize_modularity([problem] * 8, np.random.default_rng(0)), key=problem.compute_score)
    parts = [np.flatnonzero(labels == label).tolist() for label in set(labels)]
    assert nx.community.modularity(graph, parts, weight=None) == pytest.approx(0.4198, abs=1e-4)


def test_limiting_the_count_merges_the_smallest_community_into_its_neighbor():
    graph = nx.disjoint_union_all(map(nx.complete_graph, (6, 7, 3)))
    graph.add_edges_from([(0, 6), (7, 13), (8, 14)])
    merged = limit_community_count(create_problem(to_matrix(graph)), np.repeat([0, 1, 2], [6, 7, 3]), 2)
    np.testing.assert_array_equal(merged, np.repeat([0, 1], [6, 10]))


def test_reproducible_share_of_equal_and_of_independent_partitions():
    rng = np.random.default_rng(0)
    first, second = rng.integers(4, size=(2, 10_000))
    expected = np.log(4) / (np.log(4) + graphs.TUNING.entropy_offset)
    assert compute_reproducible_share(first, first, rng) == pytest.approx(expected, abs=2e-3)
    assert compute_reproducible_share(first, second, rng) == pytest.approx(0, abs=2e-3)


def test_a_graph_with_only_self_loops_is_rejected():
    with pytest.raises(ValueError, match="no edges"):
        asc.select(asc.Similarity(sparse.eye_array(10)))


def test_select_finds_sparse_communities():
    matrix, expected = make_sparse_graph()
    selection = asc.select(asc.Similarity(matrix))
    assert selection.n_groups == 5
    assert adjusted_rand_score(expected, selection.groups) > 0.95
    assert 0 < selection.bits < np.log2(selection.k)
    np.testing.assert_array_equal(selection.groups, selection.group_of_cluster[selection.labels])


def test_unrelated_replicates_have_no_capacity():
    matrix = make_sparse_graph()[0]
    order = np.random.default_rng(0).permutation(matrix.shape[0])
    selection = asc.select(asc.Similarity(matrix), asc.Similarity(matrix[order][:, order]))
    assert (selection.k, selection.bits) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 3))
@pytest.mark.parametrize("make_case", CASES)
def test_select_finds_the_communities(make_case, seed):
    matrix, expected = make_case(seed)
    assert_groups_match(asc.select(asc.Similarity(matrix), k=range(1, 17)).groups, expected)


@pytest.mark.slow
@pytest.mark.parametrize("graph", [nx.gnm_random_graph(500, 800, seed=0), nx.barabasi_albert_graph(500, 2, seed=0)])
def test_sparse_random_graphs_have_one_cluster(graph):
    assert asc.select(graph, k=range(1, 17)).k == 1
