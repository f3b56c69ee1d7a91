"""Today's ways to choose k. Each takes the mean of the instances and the values of k, and returns its choice."""

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import calinski_harabasz_score, silhouette_score
from sklearn.mixture import GaussianMixture


def _best(ks, score):
    return max((k for k in ks if k > 1), key=score)


def kmeans(x, ks, restarts=1):
    return _best(ks, lambda k: calinski_harabasz_score(x, KMeans(k, n_init=restarts, random_state=0).fit_predict(x)))


def kmeans_10(x, ks):
    return kmeans(x, ks, restarts=10)


def faiss_kmeans(x, ks):
    import faiss

    def score(k):
        model = faiss.Kmeans(x.shape[1], k)
        model.train(x)
        return calinski_harabasz_score(x, model.assign(x)[1])

    return _best(ks, score)


def bic(x, ks):
    return max(ks, key=lambda k: -GaussianMixture(k, covariance_type="spherical", random_state=0).fit(x).bic(x))


def silhouette(x, ks):
    def score(k):
        return silhouette_score(x, KMeans(k, random_state=0).fit_predict(x), sample_size=2000, random_state=0)

    return _best(ks, score)


def leiden(matrices):
    """igraph's Leiden at 10 resolutions on each instance. The resolution at which they agree best wins."""
    import igraph

    graphs = [
        igraph.Graph(half.shape[0], np.column_stack(half.coords), edge_attrs={"weight": half.data.tolist()})
        for half in (sparse.triu(matrix, k=1, format="coo") for matrix in matrices)
    ]

    def partitions(resolution):
        return [graph.community_leiden("modularity", "weight", resolution) for graph in graphs]

    # One community agrees with itself, which says nothing.
    found = [pair for pair in map(partitions, np.geomspace(0.25, 4, 10)) if len(pair[0]) > 1]
    return len(max(found, key=lambda pair: igraph.compare_communities(*pair, method="adjusted_rand"))[0])
