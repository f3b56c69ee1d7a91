"""`ASCClustering`, the scikit-learn estimator."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from synthetic_results import IDS, TRUE_LABELS, X1, X2, X3

import ascjax as asc


def test_fit_and_predict_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), asc.ASCClustering(k=range(1, 4)))
    labels = clone(pipeline).fit_predict(X1)
    assert adjusted_rand_score(TRUE_LABELS, labels) == 1
    np.testing.assert_array_equal(pipeline.fit(X1).predict(X3), labels)
    np.testing.assert_allclose(pipeline.predict_proba(X3), np.eye(3)[labels], atol=0.05)


def test_second_instance_is_matched_by_id():
    shuffled = pd.DataFrame(X2, IDS).sample(frac=1, random_state=0)
    estimator = asc.ASCClustering(k=range(1, 4)).fit(pd.DataFrame(X1, IDS), X2=shuffled)
    assert estimator.selection_.split is None
    assert estimator.capacity_ == pytest.approx(np.log2(3), abs=0.02)
    with pytest.raises(ValueError, match="X2="):
        estimator.fit(X1, X2)


def test_text_columns_are_features_if_named_and_are_tabulated_otherwise(tmp_path):
    """Only `side` separates the classes 0 and 2. The two encoded columns reuse the other tests' compilation."""
    side = np.where(TRUE_LABELS == 2, "left", "right")
    first, second, third = (
        pd.DataFrame({"x": x[:, 0] - 500 * (TRUE_LABELS == 2), "side": side, "note": IDS}) for x in (X1, X2, X3)
    )
    first["label"] = second["label"] = third["label"] = np.array(list("abc"))[TRUE_LABELS]
    estimator = asc.ASCClustering(k=range(1, 4), keep="side").fit(first, X2=second[::-1])
    assert adjusted_rand_score(TRUE_LABELS, estimator.labels_) == 1
    assert list(estimator.feature_names_in_) == ["x", "side", "note", "label"]
    third["side"] = third.side.str.upper()
    np.testing.assert_array_equal(estimator.predict(third), estimator.labels_)

    loaded = asc.load(estimator.selection_.save(tmp_path))
    assert loaded.categories == {"side": ["left", "right"]}
    np.testing.assert_array_equal(loaded.predict(third[["side", "x"]]), estimator.labels_)
    np.testing.assert_allclose(loaded.predict_proba([[0, "middle"]]), loaded.predict_proba([[0, None]]))
    assert loaded.predict_proba([[0, "middle"]])[0, estimator.cluster_labels_[[0, 2]]].min() > 0.05
    assert loaded.features.groupby("group").feature.first()[estimator.labels_[2]] == "side=right"
    counts = loaded.category_counts.set_index("category")
    assert counts.group[list("abc")].tolist() == estimator.labels_[:3].tolist()
    assert counts["count"].tolist() == [40] * 3


def test_an_extreme_row_is_an_outlier_and_does_not_shift_the_groups_means():
    first = X1.copy()
    first[7] = 1e7
    selection = asc.ASCClustering(k=range(1, 4)).fit(first, X2=X2).selection_
    assert np.flatnonzero(selection.outliers).tolist() == [7]
    assert selection.features["mean"].between(-50, 1250).all()


def test_second_instance_with_different_ids_is_rejected():
    table = pd.DataFrame(np.eye(4), list("abcd"))
    with pytest.raises(ValueError, match="each of X's ids"):
        asc.ASCClustering().fit(table, X2=table.set_axis(list("dcbe")))


@pytest.mark.parametrize(
    "check_name",
    [
        "check_estimator_cloneable",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_estimators_unfitted",
        "check_estimators_empty_data_messages",
        "check_complex_data",
        "check_estimator_sparse_tag",
        "check_estimator_sparse_array",
        "check_estimator_sparse_matrix",
        "check_fit1d",
        "check_fit2d_1sample",
    ],
)
def test_scikit_learn_checks_that_do_not_call_the_solver(check_name):
    """The other checks compile for a dozen shapes. `python -m experiments.files.estimator_checks` runs them all."""
    getattr(estimator_checks, check_name)("ASCClustering", asc.ASCClustering())
