"""A measurement is never dropped as ids or row numbers, and a header is never read as data."""

import numpy as np
import pandas as pd
import pytest

import ascjax as asc
from ascjax.cli.main import main
from ascjax.io.files import read_together

ROW_COUNT = 30
WING = np.random.default_rng(0).normal(size=ROW_COUNT).round(2)
RANKS = np.random.default_rng(1).permutation(ROW_COUNT) + 1


def write_columns(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def test_a_sorted_integer_first_column_is_a_feature(tmp_path):
    mass = [3000 + index * index + 5 * index for index in range(ROW_COUNT)]
    result = asc.read(write_columns(tmp_path / "a.csv", body_mass_g=mass, wing=WING))
    assert result.ids is None
    np.testing.assert_array_equal(result.data, np.column_stack([mass, WING]))
    assert "--id" in result.notes[-1]


@pytest.mark.parametrize("name", ["rank", "World Ranking", "sales_rank"])
@pytest.mark.parametrize("ranks", [RANKS, np.sort(RANKS)], ids=["shuffled", "sorted"])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_column_named_rank_is_a_feature(tmp_path, name, ranks, is_first):
    columns = {name: ranks, "wing": WING} if is_first else {"wing": WING, name: ranks}
    path = write_columns(tmp_path / "a.csv", **columns)
    for result in read_together([path, path], [{}, {}]):
        assert result.ids is None
        np.testing.assert_array_equal(result.data, pd.DataFrame(columns))


@pytest.mark.parametrize(
    "values",
    [RANKS, np.arange(ROW_COUNT) + 18, np.arange(ROW_COUNT) % 10],
    ids=["permutation", "consecutive", "blocks"],
)
@pytest.mark.parametrize("is_first", [True, False])
def test_a_row_sequence_with_another_name_requires_an_option(tmp_path, values, is_first):
    columns = {"finish": values, "wing": WING} if is_first else {"wing": WING, "finish": values}
    path = write_columns(tmp_path / "a.csv", **columns)
    with pytest.raises(ValueError, match=r"'finish'.*--keep.*--id.*--ignore"):
        asc.read(path)
    np.testing.assert_array_equal(asc.read(path, keep="finish").data, pd.DataFrame(columns))
    assert list(asc.read(path, ignore="finish").data.columns) == ["wing"]


def test_keep_option_overrides_the_column_name(tmp_path, capsys):
    path = write_columns(tmp_path / "a.csv", cell=RANKS * 3, wing=WING, label=RANKS % 3)
    assert main(["read", str(path), "--keep", "cell", "label"]) == 0
    assert "3 features ('cell', 'wing', 'label')" in capsys.readouterr().out


def test_a_table_of_ranks_keeps_every_column(tmp_path):
    columns = {"ann": RANKS, "bob": RANKS[::-1], "eve": np.sort(RANKS)}
    result = asc.read(write_columns(tmp_path / "a.csv", **columns))
    np.testing.assert_array_equal(result.data, pd.DataFrame(columns))


def test_a_shared_integer_first_column_requires_an_option(tmp_path):
    path = write_columns(tmp_path / "a.csv", mass=RANKS * 7, wing=WING)
    with pytest.raises(ValueError, match=r"'mass'.*--id.*--keep"):
        read_together([path, path], [{}, {}])
    assert [x.data.shape for x in read_together([path, path], [{"keep": ["mass"]}] * 2)] == [(ROW_COUNT, 2)] * 2


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("names", "low", "high", "row_count"),
    [
        ([2019, 2020, 2021], 1500, 2500, 30),
        ([2021, 2020], 1900, 2100, 30),
        ([2019, 2020, 2021], 10, 99, 4),
        ([1880, 1890, 1900], 10, 99, 30),
        ([2020], 10, 99, 30),
        ([0, 1, 2], 0, 50, 30),
        ([10, 20, 30], 0, 50, 30),
    ],
)
def test_a_numeric_header_without_ids_is_never_a_data_row(tmp_path, suffix, names, low, high, row_count):
    table = pd.DataFrame(np.random.default_rng(0).integers(low, high, (row_count, len(names))), columns=names)
    path = tmp_path / f"a.{suffix}"
    (table.to_csv if suffix == "csv" else table.to_excel)(path, index=False)
    is_unambiguous = len(names) > 1 and min(names) > 1000 > high
    if not is_unambiguous:
        with pytest.raises(ValueError, match=r"--header.*--no-header"):
            asc.read(path)
    result = asc.read(path, header=None if is_unambiguous else True)
    assert list(result.data.columns) == list(map(str, names))
    np.testing.assert_array_equal(result.data, table)
    assert len(asc.read(path, header=False).data) == row_count + 1
