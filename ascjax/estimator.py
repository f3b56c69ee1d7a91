"""`select` as a scikit-learn estimator."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ascjax.io.frames import has_only_numbers
from ascjax.selector import select

_VALIDATION_OPTIONS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


def _needs_encoding(X: Any) -> bool:
    """Whether `X` has columns that scikit-learn's validation would reject or cast to numbers."""
    return isinstance(X, pd.DataFrame) and not has_only_numbers(X)


class ASCClustering(ClusterMixin, BaseEstimator):
    """Clustering that chooses its own cost, number of clusters and temperature.

    It takes dense tables, with NaN for missing values, and DataFrames with text, boolean or categorical columns.
    Sparse data and graphs go to `select`.

    Parameters:
        costs, k, split, noise, keep: as in `select`. An integer k allows up to that many clusters.
        random_state: an integer is `select`'s seed.

    Attributes:
        labels_: each sample's group. `n_groups_` counts them.
        cluster_labels_: each sample's resolvable cluster. `n_clusters_` counts them.
        capacity_: the chosen model's bits per sample.
        selection_: the `Selection` that `select` returned.
    """

    def __init__(
        self,
        costs: Any = None,
        *,
        k: Any = None,
        split: Any = "auto",
        noise: Any = None,
        keep: Any = (),
        random_state: Any = 0,
    ):
        self.costs = costs
        self.k = k
        self.split = split
        self.noise = noise
        self.keep = keep
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, X2: Any = None) -> Self:
        """`X2` is an optional second instance, whose row i is the same object as X's. `y` is ignored."""
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            raise ValueError("y is ignored. Pass a second instance by name: fit(X, X2=...).")
        if hasattr(X, "reindex") and hasattr(X2, "reindex") and not X.index.equals(X2.index):
            if not (X.index.is_unique and X2.index.is_unique and X.index.isin(X2.index).all()):
                raise ValueError("X2's index must hold each of X's ids once. To match rows by position, pass arrays.")
            X2 = X2.reindex(X.index)
        instances = [X] if X2 is None else [X, X2]
        if any(map(_needs_encoding, instances)):
            validate_data(self, X, skip_check_array=True)
        else:
            instances[0] = validate_data(self, X, ensure_min_samples=2, **_VALIDATION_OPTIONS)
            instances[1:] = [check_array(x, input_name="X2", **_VALIDATION_OPTIONS) for x in instances[1:]]
        # The rows now correspond by position, and an index may have duplicates.
        instances = [x.reset_index(drop=True) if isinstance(x, pd.DataFrame) else x for x in instances]
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        names = ["X", "X2"][: len(instances)]
        selection = select(
            *instances,
            costs=self.costs,
            k=self.k,
            split=self.split,
            noise=self.noise,
            keep=self.keep if any(isinstance(x, pd.DataFrame) for x in instances) else (),
            seed=seed,
            names=names,
            progress=False,
        )
        self.selection_ = selection
        self.labels_ = selection.groups
        self.n_groups_ = selection.n_groups
        self.cluster_labels_ = selection.labels
        self.n_clusters_ = selection.k
        self.capacity_ = selection.bits
        return self

    def _validate_samples(self, X: Any) -> Any:
        check_is_fitted(self)
        if "columns" in self.selection_.settings:
            validate_data(self, X, reset=False, skip_check_array=True)
            names = getattr(self, "feature_names_in_", None)
            return X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=names)
        return validate_data(self, X, reset=False, **_VALIDATION_OPTIONS)

    def predict(self, X: Any) -> np.ndarray:
        """Each new sample's group: that of its most probable cluster."""
        X = self._validate_samples(X)
        return self.selection_.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(samples, `n_groups_`): the sum of the probabilities of each group's clusters."""
        X = self._validate_samples(X)
        return self.selection_.predict_proba(X) @ np.eye(self.n_groups_)[self.selection_.group_of_cluster]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
