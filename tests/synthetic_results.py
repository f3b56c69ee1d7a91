"""Selections and instances for the tests of saving, reporting, the command line and the estimator."""

import numpy as np
import pandas as pd

from ascjax.costs import KMeans
from ascjax.grouping.levels import build_levels
from ascjax.io.inputs import Input
from ascjax.reporting.profiles import count_categories, find_distinguishing_features
from ascjax.reporting.selection_data import get_view_cache
from ascjax.result import Selection
from ascjax.selection.candidate import PosteriorSample

SPECIAL_CHARACTER_IDS = ["007", "NA", "=1+1", "<b>x</b>", "$a_$", "Zoë", 'a,"b"\nc', "@x", "-2+3", "_low", "狼", ""]

# Tests that call the solver share these instances, and so one compilation.
TRUE_LABELS = np.arange(120) % 3
_CENTRES = 100 * np.array([[0, 0], [12, 0], [5, 8]])
X1, X2, X3 = (_CENTRES[TRUE_LABELS] + 100 * np.random.default_rng(seed).normal(size=(120, 2)) for seed in range(3))
IDS = [f"{index:03}" for index in range(120)]


def create_selection(ids=SPECIAL_CHARACTER_IDS, cluster_count=3, cost="_cost <i>$\\x$"):
    """A selection built without the solver: clusters along a line, of which the last two form one group."""
    object_count = len(ids)
    rng = np.random.default_rng(0)
    labels = np.arange(object_count) % cluster_count
    probabilities = 0.8 * np.eye(cluster_count)[labels] + 0.2 * rng.dirichlet(np.ones(cluster_count), object_count)
    group_of_cluster = np.minimum(np.arange(cluster_count), max(cluster_count - 2, 0))
    table = pd.DataFrame(
        {
            "cost": cost,
            "k": [1, 3, 4],
            "bits": [0, 1.5, np.nan],
            "stderr": [0, 0.1, np.nan],
            "beta": [0, 0.7, np.nan],
            "status": ["ok", "ok", "failed: <script>"],
            "clusters": [1, 3, 0],
        }
    )
    ids = ids if isinstance(ids, pd.Index) else pd.Index(ids)
    groups = group_of_cluster[labels]
    outliers = np.arange(object_count) == 3
    instances = [8.0 * labels[:, None] + rng.normal(size=(object_count, 3)) for _ in range(2)]
    annotations = pd.DataFrame({"<i>site</i>": pd.Categorical.from_codes(labels % 3 - 1, ["<u>north</u>", "$south$"])})
    inputs = [Input(x, None, (), annotations, pd.Index(["<b>mass</b>", "$x$", "=y"])) for x in instances]
    names = ["<i>day 1</i>", "day 2"]
    posteriors = PosteriorSample(np.arange(object_count), np.log([probabilities] * 2))
    levels = build_levels(probabilities, group_of_cluster, posteriors, None, "posterior")
    selection = Selection(
        cost=cost,
        k=cluster_count,
        bits=1.5,
        stderr=0.1,
        beta=0.7,
        probabilities=probabilities,
        groups=groups,
        ids=ids,
        table=table,
        pairwise_bits=np.array([[np.nan, 1.5], [1.5, np.nan]]),
        notes=("A note on <u>x</u>.",),
        path=pd.DataFrame({"beta": [0.3, 0.7], "bits": [1.2, 1.5], "slope": [0.5, 0.0]}),
        settings={"seed": 5, "sizes": "learned", "counting": "posterior", "names": names},
        model=KMeans(),
        instances=instances,
        group_of_cluster=group_of_cluster,
        outliers=outliers,
        levels=levels.table,
        set_of_cluster=levels.set_of_cluster,
        features=find_distinguishing_features(inputs, instances, names, groups, outliers),
        category_counts=count_categories(inputs, ids, groups),
    )
    get_view_cache(selection)["beta"] = {
        "beta": np.array([0.01, 0.04, 0.25, 1.0]),
        "bits": np.array([0, 0.6, 1.1, 1.4]),
        "clusters": np.array([1, 2, 2, 3]),
    }
    return selection
