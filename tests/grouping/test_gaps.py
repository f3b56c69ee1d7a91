"""The merge into groups, on clusterings made by scikit-learn."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from ascjax.grouping.density import find_shapes
from ascjax.grouping.groups import choose_level, list_merged_levels
from ascjax.preprocessing.transforms import project_on_signal

N = 800
CLOUDS = {
    "gaussian": lambda rng: rng.normal(size=(N, 2)),
    "elongated": lambda rng: rng.normal(size=(N, 2)) * [10, 1],
    "square": lambda rng: rng.random((N, 2)),
    "factor": lambda rng: rng.normal(size=(N, 1)) * rng.normal(size=50) + rng.normal(size=(N, 50)),
}


def find_groups(x, k):
    labels = KMeans(k, n_init=2, random_state=0).fit_predict(x)
    points = project_on_signal(x)
    shapes = find_shapes(points)
    levels = [level for _, level in list_merged_levels(points, labels, k)]
    choice = choose_level(levels, shapes)
    return shapes.labels if choice is None else choice.group_of_cluster[levels[choice.level_index].labels]


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_continuous_cloud_is_one_group_however_finely_it_is_cut(cloud):
    found = [len(set(find_groups(CLOUDS[cloud](np.random.default_rng(k)), k))) for k in range(3, 23)]
    assert found.count(1) >= 19


@pytest.mark.parametrize(
    ("x", "truth", "k"),
    [
        (*datasets.make_moons(N, noise=0.06, random_state=0), 12),
        (*datasets.make_circles(N, noise=0.05, factor=0.5, random_state=0), 20),
        (*datasets.make_blobs(200, centers=5.5 * np.eye(8)[:5], random_state=0), 5),
        (*datasets.make_blobs([600, 30, 30], centers=[[0, 0], [8, 0], [0, 8]], random_state=0), 8),
    ],
    ids=["moons", "rings", "few-points", "unequal"],
)
def test_gaps_separate_groups_of_any_shape(x, truth, k):
    groups = find_groups(x, k)
    assert len(set(groups)) == len(set(truth))
    assert adjusted_rand_score(truth, groups) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_clusters_too_small_to_show_a_dip_do_not_bridge_groups(seed):
    x, truth = datasets.make_blobs(240, centers=5.5 * np.eye(12)[:4], random_state=seed)
    assert adjusted_rand_score(truth, find_groups(x, 28)) > 0.9


def test_a_sheet_that_bends_through_many_dimensions_is_one_group():
    rng = np.random.default_rng(0)
    waves = np.cos(rng.random((N, 2)) @ (3 * rng.normal(size=(2, 14))) + rng.uniform(0, 7, 14))
    assert [len(set(find_groups(waves, k))) for k in (4, 6, 9)] == [1, 1, 1]
