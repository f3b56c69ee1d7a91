import jax
import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score

import ascjax as asc
from ascjax.costs import GaussianMixture, StudentMixture, student

ROW_COUNT = 400
LABELS = np.arange(ROW_COUNT) % 3
CENTERS = 6 * np.eye(3, 4)[LABELS]


def draw_student_noise(degrees_of_freedom, seed=0):
    return stats.multivariate_t(shape=np.eye(4), df=degrees_of_freedom, seed=seed).rvs((2, ROW_COUNT))


def fit_log_likelihood(table, labels, covariance, degrees_of_freedom):
    """The maximum of SciPy's density over the locations and scale matrices of clusters with two columns."""

    def compute_loss(parameters):
        parameters = parameters.reshape(-1, 5)
        loss = 0
        for label, location in enumerate(parameters[:, :2]):
            first, second, shear = parameters[0 if covariance == "tied" else label, 2:]
            factor = np.array([[np.exp(first), 0], [shear * (covariance != "diagonal"), np.exp(second)]])
            loss -= (
                stats.multivariate_t(location, factor @ factor.T, degrees_of_freedom)
                .logpdf(table[labels == label])
                .sum()
            )
        return loss / len(table)

    start = np.ravel([[*np.median(table[labels == label], axis=0), 0, 0, 0] for label in np.unique(labels)])
    return -len(table) * optimize.minimize(compute_loss, start, tol=1e-3).fun


@pytest.mark.parametrize(("covariance", "degrees_of_freedom"), [("tied", 2), ("diagonal", 4), ("full", 3)])
def test_cost_is_the_best_log_likelihood_in_any_units(covariance, degrees_of_freedom):
    noise = draw_student_noise(3)[0, :, :2] @ [[1, 0.5], [0, 1]] * (1 + LABELS[:, None] / 3)
    table = CENTERS[:, :2] + noise
    table[0] = 1e5
    cost = jax.jit(StudentMixture(covariance, degrees_of_freedom).__call__)
    partitions = LABELS, np.zeros(ROW_COUNT, int)
    planted, single = (cost(np.eye(3)[labels], table * [1e6, 1e-6]) for labels in partitions)
    best, baseline = (fit_log_likelihood(table, labels, covariance, degrees_of_freedom) for labels in partitions)
    assert single - planted == pytest.approx(best - baseline, rel=0.01)


def test_potentials_are_the_gradient():
    cost = StudentMixture("diagonal")
    q = np.random.default_rng(0).dirichlet(np.ones(3), ROW_COUNT).astype(np.float32)
    data = cost.prepare(draw_student_noise(2)[0, :, :2])
    gradient, potentials = jax.jit(jax.grad(cost.potentials, has_aux=True))(q, data)
    np.testing.assert_allclose(potentials, gradient, atol=1e-4)


@pytest.mark.slow
def test_potentials_match_finite_differences_and_an_empty_cluster_is_free(float64, monkeypatch):
    rng = np.random.default_rng(0)
    cost = StudentMixture()
    data = cost.prepare(np.c_[CENTERS + draw_student_noise(2)[0], np.ones(ROW_COUNT)])
    q = np.pad(rng.dirichlet(np.ones(3), ROW_COUNT), [(0, 0), (0, 1)])
    compute_potentials = jax.jit(cost.potentials)
    value, potentials = compute_potentials(q, data)
    change = 1e-5 * q * rng.normal(size=q.shape)
    difference = compute_potentials(q + change, data)[0] - compute_potentials(q - change, data)[0]
    assert np.sum(potentials * change) == pytest.approx(float(difference) / 2, rel=1e-5)
    monkeypatch.setattr(student, "_BATCH_ENTRIES", 0)  # the path that large tables take
    unpadded_value, unpadded_potentials = jax.jit(cost.potentials)(q[:, :3], data)
    assert unpadded_value == pytest.approx(float(value))
    np.testing.assert_allclose(unpadded_potentials, potentials[:, :3], atol=1e-6)


@pytest.mark.parametrize("degrees_of_freedom", [0, -1.0, np.inf, np.nan, [3, 4], "4"])
def test_invalid_degrees_of_freedom_are_rejected(degrees_of_freedom):
    with pytest.raises(ValueError, match="degrees_of_freedom"):
        StudentMixture(degrees_of_freedom=degrees_of_freedom)


def test_an_invalid_covariance_and_a_similarity_are_rejected():
    with pytest.raises(ValueError, match="covariance must be one of"):
        StudentMixture(3)
    with pytest.raises(ValueError, match="StudentMixture needs a table"):
        StudentMixture().prepare(asc.Similarity(np.eye(3)))


def select_clusters(tables, cost="student-mixture"):
    return asc.select(*tables, costs=cost, k=range(1, 7))


@pytest.mark.slow
def test_heavy_tails_get_no_cluster_of_their_own():
    tables = CENTERS + draw_student_noise(2)
    selection = select_clusters(tables)
    assert selection.k == 3 and adjusted_rand_score(LABELS, selection.labels) > 0.95
    assert selection.bits > select_clusters(tables, GaussianMixture()).bits + 0.2


@pytest.mark.slow
@pytest.mark.parametrize(("outlier_count", "distance"), [(20, 30), (1, 1e6)])
def test_outliers_in_both_instances_get_no_cluster_of_their_own(outlier_count, distance):
    rng = np.random.default_rng(0)
    tables = CENTERS + rng.normal(size=(2, ROW_COUNT, 4))
    tables[:, :outlier_count] += rng.uniform(-distance, distance, (outlier_count, 4))
    selection = select_clusters(tables)
    assert selection.k == 3 and adjusted_rand_score(LABELS[outlier_count:], selection.labels[outlier_count:]) > 0.99


@pytest.mark.slow
def test_noise_and_shuffled_rows_give_one_cluster():
    noise = draw_student_noise(2)
    assert select_clusters(noise).k == 1
    first, second = CENTERS + noise
    assert select_clusters([first, np.random.default_rng(0).permutation(second)]).k == 1
