"""Common tools that choose their own number of groups. Each maps a data set to labels, with -1 for noise."""

import random
from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import calinski_harabasz_score, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import scale

MAX_K = 25
MAX_COMPONENTS = 16
BIC_PATIENCE = 8


def prepare_table(name: str, table: pd.DataFrame | np.ndarray) -> np.ndarray:
    """Real tables are encoded, filled with means, standardised and reduced. The uci sets are only standardised."""
    if isinstance(table, np.ndarray):
        return scale(table) if name.startswith("uci") else table
    numbers = pd.get_dummies(table).astype(float)
    x = scale(numbers.fillna(numbers.mean()))
    return PCA(MAX_COMPONENTS, random_state=0).fit_transform(x) if x.shape[1] > MAX_COMPONENTS else x


def _sweep_kmeans(x: np.ndarray, score: Callable[[np.ndarray], float]) -> np.ndarray:
    return max((KMeans(k, n_init=3, random_state=0).fit_predict(x) for k in range(2, MAX_K + 1)), key=score)


def run_silhouette(x: np.ndarray) -> np.ndarray:
    return _sweep_kmeans(x, lambda labels: silhouette_score(x, labels, sample_size=min(len(x), 2000), random_state=0))


def run_calinski(x: np.ndarray) -> np.ndarray:
    return _sweep_kmeans(x, lambda labels: calinski_harabasz_score(x, labels))


def run_bic(x: np.ndarray) -> np.ndarray:
    """The best mixture with full, tied or diagonal covariances."""
    fits = []
    for covariance in "full", "tied", "diag":
        scores = []
        for k in range(1, MAX_K + 1):
            model = GaussianMixture(k, covariance_type=covariance, random_state=0).fit(x)
            scores.append(model.bic(x))
            fits.append((scores[-1], model))
            if k - 1 - np.argmin(scores) >= BIC_PATIENCE:
                break
    return min(fits, key=lambda fit: fit[0])[1].predict(x)


def run_hdbscan(x: np.ndarray) -> np.ndarray:
    return HDBSCAN(min_cluster_size=max(5, len(x) // 100), copy=True).fit_predict(x)


def run_plscan(x: np.ndarray) -> np.ndarray:
    from fast_plscan import PLSCAN

    return PLSCAN().fit_predict(x)


def _convert_graph(graph: nx.Graph):
    import igraph

    random.seed(0)  # igraph draws from Python's generator
    return igraph.Graph.from_networkx(graph)


def run_leiden(graph: nx.Graph) -> np.ndarray:
    return np.array(_convert_graph(graph).community_leiden("modularity", "weight", n_iterations=-1).membership)


def run_infomap(graph: nx.Graph) -> np.ndarray:
    return np.array(_convert_graph(graph).community_infomap("weight").membership)


TABLE_PEERS = {
    "silhouette": run_silhouette,
    "calinski": run_calinski,
    "bic": run_bic,
    "hdbscan": run_hdbscan,
    "plscan": run_plscan,
}
GRAPH_PEERS = {"leiden": run_leiden, "infomap": run_infomap}
