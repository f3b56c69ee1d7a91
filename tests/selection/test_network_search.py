"""`select` with the default or a named graph cost, on planted communities."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.preprocessing.align import as_graph

N = 1000
COSTS = [None, "modularity", "normalised-cut"]


def planted(communities, inside, seed, activity=None, edges=8 * N):
    """Two draws. An edge joins nodes in proportion to their activity, within a community with probability `inside`."""
    rng, sources = np.random.default_rng(seed), np.arange(N) % communities
    shares = np.ones(N) if activity is None else activity
    pairs = np.outer(shares, shares) * (1 - inside + inside * communities * (sources[:, None] == sources))
    halves = [np.triu(rng.poisson(2 * edges * pairs / pairs.sum()), 1) for _ in range(2)]
    return [asc.Similarity(sparse.csr_array(half + half.T)) for half in halves], sources


def check(cost, graphs, sources, least):
    found = asc.select(*graphs, costs=cost, k=range(1, 9))
    assert found.k == sources.max() + 1
    assert adjusted_rand_score(sources, found.labels) > least


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_weak_communities_are_found(cost, seed):
    check(cost, *planted(7, 0.38, seed), 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("cost", COSTS)
def test_equal_communities_are_found(cost):
    check(cost, *planted(8, 0.7, 0), 0.99)


@pytest.mark.slow
@pytest.mark.parametrize("cost", COSTS)
def test_very_unequal_degrees_hide_no_community(cost):
    activity = (1 + np.random.default_rng(0).pareto(2, N)).clip(max=40)
    check(cost, *planted(5, 0.6, 0, activity), 0.95)


@pytest.mark.parametrize("cost", ["modularity", pytest.param("normalised-cut", marks=pytest.mark.slow)])
def test_random_graphs_hold_nothing(cost):
    found = asc.select(*planted(1, 0, 0)[0], costs=cost, k=range(1, 9))
    assert (found.k, found.bits) == (1, 0)


@pytest.mark.parametrize(("resolution", "communities"), [(0.3, 2), (1.5, 8)])
def test_the_resolution_chooses_among_nested_communities(resolution, communities):
    fine, coarse = planted(8, 1, 0, edges=4 * N)[0], planted(2, 0.9, 1, edges=4 * N)[0]
    graphs = [asc.Similarity(as_graph(a) + as_graph(b)) for a, b in zip(fine, coarse, strict=True)]
    check(asc.costs.Modularity(resolution), graphs, np.arange(N) % communities, 0.95)


@pytest.mark.slow
def test_the_number_of_clusters_is_that_of_the_highest_modularity():
    triangles = np.kron(np.eye(4), 1 - np.eye(3))
    for a, b in (0, 3), (1, 4), (6, 9), (7, 10), (5, 8):
        triangles[a, b] = triangles[b, a] = 1
    network = nx.from_numpy_array(triangles)
    partitions = {count: np.split(np.arange(12), count) for count in (1, 2, 4)}
    for resolution in 0.05, 0.3, 1.0:
        cost = asc.costs.Modularity(np.array(resolution))
        best = max(
            partitions, key=lambda count: nx.community.modularity(network, partitions[count], resolution=resolution)
        )
        assert asc.mean_field(cost, asc.Similarity(triangles), k=4, beta=300.0).clusters == best
