import numpy as np
import pandas as pd
import pytest
from samples import four_gaussians, true_bits
from scipy.special import softmax

import ascjax as asc
from ascjax.costs import KMeans
from ascjax.meanfield import binding
from ascjax.selection import halving

X1, X2, _ = four_gaussians(n=20_000)


def select(x1=X1, x2=X2, **options):
    return asc.select(x1, x2, costs=[KMeans()], k=range(1, 7), **options)


def test_the_search_on_a_subsample_ends_at_the_capacity_of_all_objects():
    found = select()
    assert found.k == 4 and found.bits == pytest.approx(true_bits(X1, X2), abs=found.stderr / 3)
    assert found.table.status[3] == "ok" and "subsample" in set(found.table.status)
    assert found.levels.bits.iloc[-1] == pytest.approx(found.bits, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_descent_on_all_objects_is_not_cut_short(seed):
    rng = np.random.default_rng(seed)
    x1, x2 = rng.normal(size=(20_000, 2)) * [3, 1] + rng.normal(size=(2, 20_000, 2))
    found = asc.select(x1, x2, costs="kmeans", k=[4])

    def plain_em(x, q):
        for _ in range(400):
            means = q.T @ x / q.sum(axis=0)[:, None]
            q = softmax(np.log(q.mean(axis=0)) + found.beta * (2 * x @ means.T - np.sum(means**2, axis=1)), axis=1)
        return q

    q1, q2 = (plain_em(x, found.probabilities.astype(float)) for x in (x1, x2))
    bits = np.log2(q1 * q2 @ (2 / np.mean(q1 + q2, axis=0))).mean()
    assert found.bits == pytest.approx(bits, abs=found.stderr / 4)


def test_rows_sorted_by_cluster_and_streamed_from_a_file_give_the_same(tmp_path, monkeypatch):
    expected, order = select(), np.argsort(four_gaussians(n=20_000)[2])
    monkeypatch.setattr(binding, "get_resident_bytes", lambda mesh: 0)
    for name, x in ("a", X1), ("b", X2):
        np.save(tmp_path / f"{name}.npy", x[order].astype(np.float32))
    found = select(*(np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "ab"))
    assert found.k == 4 and found.bits == pytest.approx(expected.bits, abs=expected.stderr / 3)
    assert np.mean(found.labels == expected.labels[order]) > 0.995
    assert found.levels.bits.iloc[-1] == pytest.approx(found.bits, abs=0.02)


def test_a_cluster_of_one_object_in_five_thousand_is_found():
    x1, x2, _ = four_gaussians(n=100_000)
    rare = np.arange(0, len(x1), 5000)
    for seed, x in enumerate((x1, x2)):
        x[rare] = [20, 0] + 5**0.5 * np.random.default_rng(seed).normal(size=(len(rare), 2))
    found = select(x1, x2)
    assert found.k == 5
    np.testing.assert_array_equal(np.flatnonzero(found.labels == 4), rare)


def test_a_killed_sweep_resumes_where_it_stopped(tmp_path, monkeypatch):
    calls = []

    def count_calls(stage):
        def run_stage(*arguments):
            calls.append(stage)
            if len(calls) == limit:
                raise KeyboardInterrupt
            return stage(*arguments)

        return run_stage

    def select_and_count(**options):
        calls.clear()
        return select(**options), len(calls)

    for name in "advance_search", "refine_on_full_data":
        monkeypatch.setattr(halving, name, count_calls(getattr(halving, name)))
    limit = None
    expected, total = select_and_count()
    limit = 3
    with pytest.raises(KeyboardInterrupt):
        select_and_count(checkpoint=tmp_path)
    limit = None
    for remaining in total - 2, 0:
        found, call_count = select_and_count(checkpoint=tmp_path)
        assert call_count == remaining
        pd.testing.assert_frame_equal(found.table, expected.table)
        np.testing.assert_array_equal(found.labels, expected.labels)
    assert select(X1, X2[::-1], checkpoint=tmp_path).k == 1


@pytest.mark.parametrize("kept_share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_checkpoint_file_is_computed_again(tmp_path, kept_share):
    expected = select(checkpoint=tmp_path)
    path = next(tmp_path.glob("*/step-2.npz"))
    content = path.read_bytes()
    path.write_bytes(content[: int(kept_share * len(content))])
    pd.testing.assert_frame_equal(select(checkpoint=tmp_path).table, expected.table)
    assert path.stat().st_size == len(content)


def test_a_columns_unit_changes_nothing_on_tables_too_large_to_copy(monkeypatch):
    monkeypatch.setattr("ascjax.preprocessing.units._LARGE", 0)
    found = asc.select(X1 * [1, 1000], X2 * [1, 1000], k=range(1, 7))
    assert (found.k, found.n_groups) == (4, 4) and found.bits == pytest.approx(select().bits, abs=found.stderr / 3)


@pytest.mark.slow
def test_refining_in_fewer_slots_than_the_search_had_changes_nothing():
    expected = select()
    found = asc.select(X1, X2, costs="kmeans", k=[3, 4, 20])
    assert found.k == 4 and found.bits == pytest.approx(expected.bits, abs=expected.stderr / 10)
    assert np.mean(found.labels == expected.labels) > 0.999


@pytest.mark.slow
def test_an_accelerators_batches_and_blocks_give_the_same(monkeypatch):
    expected = select()
    for module in "binding", "search_space":
        monkeypatch.setattr(f"ascjax.meanfield.{module}.is_cpu", lambda: False)
    monkeypatch.setattr(binding, "get_block_entries", lambda: 1 << 17)
    monkeypatch.setattr("ascjax.meanfield.search_space.get_block_entries", lambda: 1 << 17)
    # The number of restarts sets the shapes, so the stages are traced again, and now with batches.
    found = select(solver=asc.MeanField(restarts=33))
    assert found.k == 4 and found.bits == pytest.approx(expected.bits, abs=expected.stderr / 10)
