"""Text, boolean and categorical columns: which are features, and how they are encoded."""

import csv

import numpy as np
import pandas as pd
import pytest

import ascjax as asc
from ascjax.cli.main import main
from ascjax.io.encoding import encode_inputs, encode_new_rows
from ascjax.io.files import read_together
from ascjax.io.inputs import convert, convert_all
from ascjax.io.memory import TooLargeError

ROW_COUNT = 40
_RNG = np.random.default_rng(0)
ANSWERS = pd.DataFrame(
    {
        "vote": _RNG.choice(["Yes", "No", None], ROW_COUNT),
        "colour": _RNG.choice(["dark red", "grün", "blue"], ROW_COUNT),
        "size": _RNG.choice(["S", "M", "L", None], ROW_COUNT),
        "pet": _RNG.choice(["cat", "dog"], ROW_COUNT),
    }
)
NUMBERS = pd.DataFrame(_RNG.normal(size=(ROW_COUNT, 4)).round(2), columns=list("abcd"))
FLAGS = _RNG.random(ROW_COUNT) < 0.5


def encode_with_pandas(table):
    parts = []
    for name, column in table.items():
        indicators = pd.get_dummies(column, prefix=name, prefix_sep="=", drop_first=column.nunique() == 2, dtype=float)
        parts.append(indicators.mask(column.isna(), axis=0))
    return pd.concat(parts, axis=1)


EXPECTED = encode_with_pandas(ANSWERS)


def encode(x, keep=()):
    return encode_inputs(convert_all([x], keep))[0][0].data


def format_csv(table=ANSWERS, **options):
    return table.to_csv(lineterminator="\n", **{"index": False} | options)


def misspell(table):
    spellings = [
        str.upper,
        str.lower,
        " {}  ".format,
        lambda text: text.replace(" ", "\u00a0 ").replace("ü", "u\u0308"),
    ]
    markers = ["NA", "n/a", " ", "?", "N/a", "#N/A", "Null"]
    rng = np.random.default_rng(1)
    return table.astype(object).map(lambda cell: rng.choice(markers) if pd.isna(cell) else rng.choice(spellings)(cell))


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        (tmp_path / "table.csv").write_text(content, "utf-8")
        return asc.read(tmp_path / "table.csv", **options)

    return write_and_read


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_dataframe_of_text_becomes_indicator_columns(dtype):
    pd.testing.assert_frame_equal(encode(ANSWERS.astype(dtype)), EXPECTED, check_dtype=False, check_column_type=False)


def test_row_order_and_spelling_do_not_change_the_encoding():
    pd.testing.assert_frame_equal(encode(ANSWERS[::-1])[::-1], encode(ANSWERS))
    np.testing.assert_array_equal(encode(misspell(ANSWERS)), EXPECTED)
    assert any("Letter case is ignored" in note for note in convert(misspell(ANSWERS)).notes)


FILE_VARIANTS = {
    "clean": format_csv(),
    "misspelt": format_csv(misspell(ANSWERS)),
    "semicolons": format_csv(sep=";"),
    "quoted": format_csv(quoting=csv.QUOTE_ALL),
    "title": "Survey of 2024\n\n" + format_csv(),
    "padded title": "Survey,,,\n,,,\n" + format_csv(),
    "group names above": "Part A,Part A,Part B,Part B\n" + format_csv(),
    "row numbers": format_csv(index=True),
    "ids": format_csv(ANSWERS.assign(respondent=[f"r{row}" for row in range(ROW_COUNT)])),
    "trailing separators": format_csv().replace("\n", ",\n"),
    "remark": format_csv() + "\nSource: a survey,,,\n",
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_the_same_indicators(read, variant):
    result = read(FILE_VARIANTS[variant])
    assert list(result.data.columns) == list(ANSWERS.columns)
    np.testing.assert_array_equal(encode(result), EXPECTED)


def test_a_file_of_text_may_have_no_header_or_be_transposed(read):
    np.testing.assert_array_equal(encode(read(format_csv(ANSWERS[::-1], header=False)))[::-1], EXPECTED)
    table = ANSWERS.assign(age=NUMBERS.a).rename(index="r{}".format)
    result = read(format_csv(table.T, index=True), transpose=True)
    assert list(result.ids) == list(table.index)
    np.testing.assert_array_equal(encode(result), EXPECTED.assign(age=NUMBERS.a))


def test_options_find_the_names_in_a_header_of_text(read):
    content = format_csv(ANSWERS.assign(who=[f"r{row}" for row in range(ROW_COUNT)]))
    result = read(content, id_column="who", ignore="pet")
    assert (result.ids[0], list(result.data), list(result.annotations)) == ("r0", ["vote", "colour", "size"], ["pet"])
    with pytest.raises(ValueError, match="no column 'name'"):
        read(content, id_column="name")


def test_three_answers_on_one_scale_are_not_an_edge_list(read):
    table = pd.DataFrame(np.random.default_rng(0).choice(list("ABCDEF"), (60, 3)), columns=["q1", "q2", "q3"])
    np.testing.assert_array_equal(read(format_csv(table)).data, table)


def test_a_skipped_empty_row_is_noted_if_objects_are_numbered(read):
    lines = format_csv().splitlines()
    assert "1 empty row, the first in line 4" in read("\n".join([*lines[:3], ",,,", *lines[3:]])).notes[-1]


@pytest.fixture(params=["frame", "csv", "xlsx", "parquet"])
def load_table(request, tmp_path):
    def write_and_load(table, keep=()):
        if request.param == "frame":
            return convert_all([table], keep)[0]
        path = tmp_path / f"table.{request.param}"
        {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[request.param](path, index=False)
        return asc.read(path, keep=keep, id_column=False)

    return write_and_load


def test_text_and_booleans_are_features_if_they_are_most_of_the_columns(load_table):
    table = pd.concat([ANSWERS, NUMBERS], axis=1).assign(flag=FLAGS)
    expected = pd.concat([EXPECTED, NUMBERS], axis=1).assign(flag=FLAGS * 1.0)
    np.testing.assert_array_equal(encode(load_table(table)), expected)


def test_text_and_booleans_are_otherwise_left_out_unless_named(load_table):
    table = pd.concat([ANSWERS.iloc[:, 1:], NUMBERS], axis=1).assign(flag=FLAGS, unit="kg")
    result = load_table(table)
    np.testing.assert_array_equal(result.data, NUMBERS)
    assert list(result.annotations) == ["colour", "size", "pet", "flag", "unit"]
    assert "left out: 'colour', 'size', 'pet', 'unit' (text); 'flag' (true or false)." in result.notes[-1]
    expected = NUMBERS.assign(**{"pet=dog": ANSWERS.pet == "dog", "flag": FLAGS}).astype(float)
    for encoded in encode(load_table(table, ["pet", "flag"])), encode(result, ["pet", "flag"]):
        np.testing.assert_array_equal(encoded[expected.columns], expected)
        assert encoded.shape == expected.shape


def test_ids_free_text_and_class_labels_are_not_features_by_default(load_table):
    remarks = [f"remark {min(row, 35)}" for row in range(ROW_COUNT)]
    result = load_table(ANSWERS.assign(remark=remarks, code=[f"c{row}" for row in range(ROW_COUNT)], label=ANSWERS.pet))
    np.testing.assert_array_equal(encode(result), EXPECTED)
    assert list(result.annotations) == ["label"]
    assert list(load_table(NUMBERS[["a"]].assign(first=remarks, second=remarks)).data) == ["a"]


def test_many_categories_are_left_out_or_checked_against_the_memory(monkeypatch):
    table = pd.DataFrame({"pet": ["cat", "dog"] * 10_000, "town": [f"t{row // 10}" for row in range(20_000)]})
    assert list(encode(table)) == ["pet=dog"]
    monkeypatch.setattr("ascjax.io.memory.installed_bytes", lambda: 10**8)
    with pytest.raises(TooLargeError, match="'town', which has 2,000"):
        encode(table, "town")


def test_other_dataframe_columns_are_parsed_or_left_out():
    table = NUMBERS.assign(
        objects=NUMBERS.a.astype(object),
        marked=["?", *map(str, NUMBERS.b[1:])],
        mixed=["lost", *map(str, NUMBERS.b[1:])],
        postcode=["01234", "56789"] * 20,
        day=pd.date_range("2024-01-01", periods=ROW_COUNT),
        tags=[[row] for row in range(ROW_COUNT)],
        grade=pd.Categorical([1, 2] * 20),
    )
    result = convert(table)
    np.testing.assert_array_equal(result.data, NUMBERS.assign(objects=NUMBERS.a, marked=NUMBERS.b[1:]))
    assert result.notes == (
        "Columns left out: 'mixed' (numbers mixed with text); 'postcode' (ids or labels); 'day' (dates or times); "
        "'tags' (ids or free text); 'grade' (text).",
    )


@pytest.mark.parametrize(
    ("x", "keep", "message"),
    [
        (ANSWERS, "votes", "keep names 'votes'.*'vote', 'colour'"),
        (NUMBERS.to_numpy(), "a", "needs a DataFrame"),
        (pd.DataFrame({"name": list("abcdef")}), (), r"no columns of numbers or categories.*'name' \(ids or free text"),
    ],
)
def test_bad_input_names_its_cause(x, keep, message):
    with pytest.raises(ValueError, match=message):
        asc.select(x, keep=keep)


def test_replicates_share_one_encoding(tmp_path):
    second = ANSWERS.assign(colour="BLUE", pet=["bird", "dog"] * 20)
    expected = encode_with_pandas(pd.concat([ANSWERS, second.assign(colour="blue")], ignore_index=True))
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    ANSWERS.to_csv(paths[0], index=False)
    second.iloc[:, ::-1].to_csv(paths[1], index=False)
    for inputs in convert_all([ANSWERS, second], ()), read_together(paths, [{}, {}]):
        np.testing.assert_array_equal(np.vstack([x.data for x in encode_inputs(inputs)[0]]), expected)


def test_new_rows_get_the_stored_encoding():
    names = ["colour", "flag", "pet"]
    categories = encode_inputs([convert(ANSWERS.assign(flag=FLAGS)[names])])[1]
    rows = [[" BLUE", True, "dog"], ["pink", "false", "cat"], ["Grün", None, None]]
    expected = [[1, 0, 0, 1, 1], [np.nan, np.nan, np.nan, 0, 0], [0, 0, 1, np.nan, np.nan]]
    frame = pd.DataFrame(rows, columns=names)
    for x in rows, np.array(rows), frame.iloc[:, ::-1].assign(remark="text"):
        np.testing.assert_array_equal(encode_new_rows(x, names, categories), expected)
    with pytest.raises(ValueError, match="lacks 'pet'"):
        encode_new_rows(frame.rename(columns={"pet": "animal"}), names, categories)


def test_the_command_names_text_features(tmp_path, capsys):
    NUMBERS.assign(pet=ANSWERS.pet).to_csv(tmp_path / "a.csv", index=False)
    assert main(["read", str(tmp_path / "a.csv"), "--keep", "pet"]) == 0
    assert "categorical features: 'pet'." in capsys.readouterr().out
