import jax
import numpy as np
import pytest
from samples import four_gaussians
from sklearn.metrics import adjusted_rand_score

import ascjax as asc


def mixture(seed, n, d, shares, distance):
    rng = np.random.default_rng(seed)
    centres = distance / np.sqrt(2) * np.eye(d)[: len(shares)]
    sources = rng.permutation(np.repeat(range(len(shares)), np.round(n * np.array(shares)).astype(int)))
    return *(centres[sources] + rng.normal(size=(2, len(sources), d))), sources


def record_events(suffix):
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: event.endswith(suffix) and events.append(event)
    )
    return events


def test_tables_up_to_the_same_power_of_two_compile_nothing_new():
    x1, x2, _ = four_gaussians(n=1024)
    asc.select(x1[:513], x2[:513], k=range(1, 7))
    compilations = record_events("jaxpr_to_mlir_module_duration")
    assert [asc.select(x1[:n], x2[:n], k=range(1, 7)).k for n in (700, 1024)] == [4, 4]
    assert compilations == []


@pytest.mark.parametrize("highest_k", [4, 8])
@pytest.mark.parametrize("kind", ["clusters", "cloud"])
def test_a_warm_select_dispatches_few_compiled_calls(highest_k, kind, tmp_path):
    x1, x2, _ = four_gaussians()
    if kind == "cloud":
        x2 = x1 / 8 + np.random.default_rng(0).normal(size=x1.shape) / 8
        x1 = x1 / 8
    asc.select(x1, x2, k=range(1, highest_k + 1))
    with jax.profiler.trace(tmp_path):
        asc.select(x1, x2, k=range(1, highest_k + 1))
    profile = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    names = (event.name for plane in profile.planes for line in plane.lines for event in line.events)
    assert 3 <= sum(name.startswith("PjitFunction(") for name in names) <= 30


@pytest.mark.parametrize("seed", range(3))
def test_select_reaches_the_capacity_of_the_core(seed):
    x1, x2, _ = four_gaussians(seed)
    found, core = asc.select(x1, x2, costs="kmeans", k=range(1, 7)), asc.capacity(asc.costs.KMeans(), x1, x2, k=4)
    assert found.bits == pytest.approx(float(core.bits), abs=2e-3)
    assert found.beta == pytest.approx(float(core.beta), rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_clusters_of_one_percent_beside_large_ones_are_found(seed):
    x1, x2, sources = mixture(seed, 2000, 16, [0.45, 0.3, 0.15, 0.08, 0.01, 0.01], 7)
    found = asc.select(x1, x2, costs="kmeans", k=range(1, 11))
    assert found.k == 6 and adjusted_rand_score(sources, found.labels) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_clusters_that_overlap_heavily_are_all_found(seed):
    x1, x2, _ = mixture(seed, 2000, 16, [1 / 8] * 8, 3.2)
    assert asc.select(x1, x2, costs="kmeans", k=range(1, 13)).k == 8


@pytest.mark.slow
def test_a_gentle_rise_under_little_noise_is_followed_to_its_top():
    x, _, _ = mixture(0, 2000, 4, [1 / 4] * 4, 4)
    again = x + 0.003 * np.random.default_rng(1).normal(size=x.shape)
    assert asc.select(x, again, costs="kmeans", k=[4]).bits > 1.985
    assert asc.select(x, x, costs="kmeans", k=[4]).table.status[0] == "plateau"


def test_statistics_that_are_not_finite_fail_only_their_cost():
    class Logs(asc.costs.KMeans):
        def statistics(self, x):
            return jax.numpy.log(x)

    found = asc.select(*four_gaussians()[:2], costs=["kmeans", Logs()], k=range(1, 6))
    assert found.k == 4 and list(found.table.status[6:]) == ["failed: the cost is not finite"] * 4


@pytest.mark.slow
def test_instances_of_very_different_widths_share_one_sketch():
    x1, x2, sources = mixture(0, 33_000, 128, [1 / 3] * 3, 7)
    assert adjusted_rand_score(sources, asc.select(x1[:, :3], x2, x1 + x2[::-1] / 9, k=[3]).labels) > 0.99
