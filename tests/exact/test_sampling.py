import jax
import jax.numpy as jnp
import numpy as np
import pytest
from papers_truth import CLUSTER_COUNT, HYPOTHESES, OBJECT_COUNT, make_graphs, make_tables
from scipy.special import logsumexp

import ascjax as asc
from ascjax import papers
from ascjax.costs.base import as_cost
from ascjax.exact.incremental_cost import build_incremental_cost
from ascjax.exact.sampling import MAX_R_HAT, compute_r_hat

CORRELATION = asc.costs.Correlation()
KMEANS = asc.costs.KMeans()
SAMPLING = asc.Sampling()


def compute_cubic_cost(q, x):
    return -jnp.sum(jnp.abs(q.T @ x) ** 3) / 50


def make_similarities(*arguments, **settings):
    return [asc.Similarity(graph) for graph in make_graphs(*arguments, **settings)]


PROBLEMS = {
    "kmeans": (KMEANS, make_tables()),
    "kernel kmeans": (KMEANS, [asc.Similarity(x @ x.T) for x in make_tables()]),
    "pairwise": (asc.costs.Pairwise(), make_tables()),
    "correlation": (CORRELATION, make_similarities()),
    "modularity": (asc.costs.Modularity(), make_similarities()),
    "a function": (as_cost(compute_cubic_cost), make_tables()),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_sampled_log_z_is_exact_within_its_error_bar(name):
    cost, (x, _) = PROBLEMS[name]
    costs = np.asarray(papers.all_costs(cost, x, CLUSTER_COUNT), float)
    incremental_cost = build_incremental_cost(cost, x)
    errors = []
    for seed, beta in enumerate(np.geomspace(0.1, 3, 12, dtype=np.float32)):
        result = SAMPLING.estimate_log_partition(
            [incremental_cost], OBJECT_COUNT, CLUSTER_COUNT, beta, jax.random.key(seed)
        )
        assert result.stderr < 0.2
        errors.append((result.value - logsumexp(-beta * costs)) / result.stderr)
    assert np.abs(errors).max() < 4 and 0.4 < np.std(errors) < 1.8


@pytest.mark.parametrize("name", ["kmeans", "correlation"])
def test_mean_field_never_exceeds_the_exact_log_z(name):
    cost, xs = PROBLEMS[name]
    for x in xs:
        costs = np.asarray(papers.all_costs(cost, x, CLUSTER_COUNT), float)
        for beta in (0.0, 0.2, 1.0, 5.0):
            assert (
                asc.mean_field(cost, x, k=CLUSTER_COUNT, beta=beta, sizes="fixed").log_z
                <= logsumexp(-beta * costs) + 1e-4
            )


@pytest.mark.slow
def test_information_reports_all_three_logarithms_within_their_error_bars():
    xs = make_similarities()
    first, second = (np.asarray(papers.all_costs(CORRELATION, x, CLUSTER_COUNT), float) for x in xs)
    result = asc.information(CORRELATION, *xs, k=CLUSTER_COUNT, beta=0.8, solver=SAMPLING)
    for name, costs in {"log_z1": first, "log_z2": second, "log_delta_z": first + second}.items():
        assert abs(getattr(result, name) - logsumexp(-0.8 * costs)) < 3 * getattr(result, f"{name}_stderr") < 0.3
    total = result.log_transformations + result.log_delta_z - result.log_z1 - result.log_z2
    assert result.converged and total / OBJECT_COUNT == pytest.approx(float(result.nats), abs=1e-5)
    assert asc.information(CORRELATION, *xs, k=CLUSTER_COUNT, beta=0, solver=SAMPLING).nats == pytest.approx(
        0, abs=1e-6
    )

    joint = asc.information(
        CORRELATION, *xs, k=CLUSTER_COUNT, beta=0.8, solver=SAMPLING, overlap="joint", counting="uniform"
    )
    assert joint.nats == pytest.approx(
        float(papers.finite_information(first, second, beta=0.8).nats / OBJECT_COUNT), abs=0.03
    )
    with pytest.raises(TypeError, match="no derivatives"):
        jax.grad(lambda beta: asc.information(CORRELATION, *xs, k=CLUSTER_COUNT, beta=beta, solver=SAMPLING).nats)(0.8)


def test_chains_in_different_local_optima_have_a_high_r_hat():
    cost, (x, _) = PROBLEMS["correlation"]
    incremental_cost = build_incremental_cost(cost, x)
    initial_chains = np.eye(CLUSTER_COUNT, dtype=np.float32)[HYPOTHESES[::23][:32].T]
    repulsive_cost = build_incremental_cost(
        cost, asc.Similarity(np.eye(OBJECT_COUNT) - 1)
    )  # every balanced partition is an optimum

    def estimate_r_hat(incremental_cost, beta):
        run = SAMPLING.run_chains(
            incremental_cost, initial_chains[:, 5], jnp.asarray(beta), jax.random.key(0), initial_chains
        )
        return compute_r_hat([run, run])

    assert estimate_r_hat(incremental_cost, 0.5) < MAX_R_HAT < estimate_r_hat(repulsive_cost, 50.0)


@pytest.mark.slow
def test_mean_field_and_sampling_agree_on_a_planted_graph():
    xs = make_similarities(300, 4, noise=0.8)
    mean_field, sampled = (
        asc.capacity(CORRELATION, *xs, k=4, sizes="fixed", solver=solver) for solver in (None, SAMPLING)
    )
    assert sampled.converged and 1 < mean_field.bits < 1.95
    assert sampled.bits == pytest.approx(float(mean_field.bits), abs=0.05)
    assert asc.capacity(CORRELATION, *make_similarities(300, 4, noise=1), k=4, solver=SAMPLING).bits < 0.03


@pytest.mark.slow
def test_the_joint_overlap_is_a_mean_field_on_the_summed_graph_and_is_biased():
    xs = make_graphs(300, 4, noise=0.8)
    noise = make_similarities(300, 4, noise=1)
    result = asc.information(CORRELATION, *map(asc.Similarity, xs), k=4, beta=0.3, overlap="joint")
    summed = asc.mean_field(CORRELATION, asc.Similarity(xs[0] + xs[1]), k=4, beta=0.3, sizes="fixed")
    assert result.log_delta_z == pytest.approx(float(summed.log_z), rel=1e-4)
    assert asc.capacity(CORRELATION, *noise, k=4, overlap="joint").bits > 0.1
