"""Each variant of a delimited file gives the reference table, or an error that names the cause."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

import ascjax as asc

IDS = ["007", "NA", "=1+1", "<b>x</b>", "$a_$", "Zoë", "Müller, A.", 'the "one"', *(f"s{i}" for i in range(16))]
_RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"length": _RNG.normal(0, 2, 24).round(2), "mass g": _RNG.normal(3000, 900, 24).round(1)}, pd.Index(IDS, name="id")
)


def format_csv(table=TABLE, **options):
    return table.to_csv(lineterminator="\n", **options)


def replace_cell(line, column, cell):
    rows = list(csv.reader(io.StringIO(format_csv())))
    rows[line - 1][column] = cell
    csv.writer(buffer := io.StringIO()).writerows(rows)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return asc.read(tmp_path / name, **options)

    return write_and_read


def assert_equals_reference(table):
    assert sorted(table.index) == sorted(IDS) and sorted(table.columns) == sorted(TABLE.columns)
    np.testing.assert_allclose(table.loc[IDS, TABLE.columns], TABLE, rtol=1e-14)


FILE_VARIANTS = {
    "clean": format_csv(),
    "semicolons": format_csv(sep=";"),
    "tabs": format_csv(sep="\t"),
    "decimal commas": format_csv(sep=";", decimal=","),
    "decimal commas and tabs": format_csv(sep="\t", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "byte-order mark": format_csv().encode("utf-8-sig"),
    "crlf": format_csv().replace("\n", "\r\n"),
    "cr": format_csv().replace("\n", "\r"),
    "title": "Field study, 2024\n\n" + format_csv(),
    "padded title": "Field study;;\n;;\n" + format_csv(sep=";"),
    "export details": "Exported,2024-01-05\nRows,24\n\n" + format_csv(),
    "comments": "# made by a script, version 2, on Monday, at noon\n" + format_csv(),
    "group names above": ",size,size\n" + format_csv(),
    "empty rows": format_csv().replace("s3,", "\n,,\n  \ns3,") + ",,\n\n",
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "rows reversed": format_csv(TABLE[::-1]),
    "columns reversed": format_csv(TABLE.reset_index().iloc[:, ::-1], index=False),
    "row numbers first": format_csv(TABLE.reset_index()),
    "R's short header": format_csv().removeprefix("id,"),
    "unnamed ids": format_csv().removeprefix("id"),
    "trailing separators": format_csv().replace("\n", ",\n"),
    "totals": format_csv() + f"Total,{TABLE.length.sum()},{TABLE['mass g'].sum()}\n",
    "typographic minus": format_csv().replace(",-", ",−"),
    "thousands": format_csv(TABLE.assign(**{"mass g": TABLE["mass g"].map("{:,}".format)})),
    "decomposed accents": format_csv().replace("ë", "e\u0308"),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variants_give_the_same_table(read, variant):
    assert_equals_reference(read(FILE_VARIANTS[variant]).data)


def test_gzip_is_decompressed(read):
    assert_equals_reference(read(gzip.compress(format_csv(sep="\t").encode()), "table.TSV.gz").data)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_require_the_encoding_option(read, encoding):
    with pytest.raises(ValueError, match=r"not UTF-8 text.*--encoding"):
        read(format_csv().encode(encoding))
    assert_equals_reference(read(format_csv().encode(encoding), encoding=encoding).data)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (replace_cell(9, 1, "failed"), r"line 9, column 'length' holds 'failed'"),
        (replace_cell(2, 2, "12.5 g"), r"line 2, column 'mass g' holds '12.5 g'"),
        (replace_cell(9, 1, "1,5"), r"line 9, column 'length' holds '1,5'.*--decimal"),
        (replace_cell(12, 0, "007"), r"line 12, column 'id' holds the duplicate id '007', as line 2"),
        (replace_cell(12, 0, ""), r"line 12, column 'id' has no id"),
        ("Title\n\n" + replace_cell(9, 1, "failed"), r"line 11, column 'length'"),
        (format_csv().replace("s3,", "s3,1,"), r"line 13 has 4 fields"),
        (format_csv().replace("s3,", '"s3,'), r"line 13 opens a quote"),
        (format_csv() + "s99,1.5", r"line 26 has 2 fields"),
        ("id,a,b\n" + "".join(f"s{i},{i},5,7,25\n" for i in range(9)), r"header on line 1 has 3 fields"),
        ("id;a;b\n" + "".join(f"s{i};1.23{i};98{i}\n" for i in range(9)), r"'1.230'.*--decimal"),
        ("id;a;b\n" + "".join(f"s{i};1,23{i};98{i}\n" for i in range(9)), r"'1,230'.*--decimal"),
        ("id,a\n" + "".join(f"s{i},{i}.5 kg\n" for i in range(9)), r"line 2, column 'a' holds '0.5 kg'"),
        (",a\ns,oops\n" + "".join(f"s{i},{i}.5\n" for i in range(9)), r"line 2, column 'a' holds 'oops'"),
        ("id,remark\na,red\nb,torn\nc,wet\n", r"no columns of numbers or categories.*free text"),
        ("id,a,b\n", r"no rows of data"),
        ("", r"empty"),
        (b"\x00\x01\x02,\x00\n" * 9, r"NUL"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_errors_name_the_location_and_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("invalid_line", "message"),
    [("r,oops,1", "holds 'oops'"), ("r,1,2,3", "has 4 fields"), ("r,1", "has 2 fields"), ("s1,1,2", "duplicate id")],
)
@pytest.mark.parametrize("row", [5000, 262_144])  # the second starts one of pandas' chunks
def test_errors_after_the_head_name_the_line(read, invalid_line, message, row):
    lines = [f"s{i},{i % 7}.5,2" for i in range(row + 9)]
    lines[row] = invalid_line
    with pytest.raises(ValueError, match=rf"line {row + 2}\b.*{message}"):
        read("\n".join(["id,a,b", *lines]))


def test_decimal_option_resolves_thousands_separators(read):
    content = "id;a\n" + "".join(f"s{i};1.{i}00\n" for i in range(9))
    assert read(content, decimal=",").data.a.tolist() == list(range(1000, 1900, 100))
    assert read(content, decimal=".").data.a.tolist() == pytest.approx(np.arange(10, 19) / 10)


@pytest.mark.parametrize("name", ["", "rownames", "Unnamed: 0", "nr"])
@pytest.mark.parametrize("order", [np.arange(24), np.arange(1, 25), _RNG.permutation(24), np.arange(24) * 3])
def test_row_numbers_are_never_a_feature(read, name, order):
    result = read(format_csv(TABLE.set_axis(pd.Index(order, name=name))))
    assert list(result.data.columns) == ["length", "mass g"] and list(result.ids) == list(map(str, order))


def test_notes_list_excluded_columns_with_reasons(read):
    table = TABLE.assign(sex=["f", "m"] * 12, index=[*range(12)] * 2, blank=np.nan, year=2020, **{"class": [1, 2] * 12})
    table.iloc[3, 0] = np.nan
    assert read(format_csv(table), ignore="year").notes == (
        "table.csv: 24 objects × 2 features ('length', 'mass g'); ids from column 'id'.",
        "table.csv: columns left out: 'sex' (text); 'index' (row numbers); 'blank' (empty); 'year' (as asked); "
        "'class' (ids or labels).",
        "table.csv: 1 missing value, the first in line 5, column 'length'.",
    )


def test_options_choose_columns(read):
    content = format_csv(TABLE.assign(rank=range(24)))
    assert list(read(content, use=["RANK", "2"]).data.columns) == ["length", "rank"]
    assert list(read(content, id_column="rank").ids) == list(map(str, range(24)))
    assert read(content, id_column=False).ids is None
    with pytest.raises(ValueError, match=r"no column 'size'\. The columns are 'id', 'length'"):
        read(content, ignore="size")
    assert list(read(content, use="id").data["id"].dropna()) == [name for name in IDS if name != "NA"]


def test_transposing_takes_ids_from_the_header(read):
    transposed = pd.DataFrame(_RNG.normal(size=(9, 24)).round(3), [f"gene{i // 2}" for i in range(9)], IDS)
    result = read(format_csv(transposed), transpose=True)
    assert list(result.ids) == IDS
    np.testing.assert_allclose(result.data, transposed.T)


@pytest.mark.parametrize("style", [{"delimiter": " "}, {"delimiter": ","}, {"fmt": "%12.4f"}, {"header": "x y z"}])
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_numpy_text_has_no_header(read, style, columns):
    values = _RNG.normal(size=(30, columns)).round(4)
    np.savetxt(buffer := io.BytesIO(), values, **style)
    result = read(buffer.getvalue(), "points.txt")
    assert result.ids is None
    np.testing.assert_allclose(result.data, values)


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [0, 7, 14, 21], [400.5, 401.0, 401.5, 402.0]])
@pytest.mark.parametrize("index", [False, True])
def test_numbers_can_be_column_names(read, names, index):
    table = pd.DataFrame(np.sort(_RNG.normal(size=(24, 4)))[:, ::-1].round(3), pd.Index(IDS, name="probe"), names)
    np.testing.assert_allclose(read(format_csv(table, index=index)).data, table)


def test_a_row_of_missing_values_keeps_its_index(read):
    table = read("a,b\n1.5,2\nNA,NA\n\n2.5,7\n3.5,1\n").data
    np.testing.assert_array_equal(table, [[1.5, 2], [np.nan, np.nan], [2.5, 7], [3.5, 1]])


def test_random_tables_round_trip(read):
    rng = np.random.default_rng(1)
    for _ in range(150):
        row_count = rng.integers(5, 60)
        column_count = rng.integers(1, 7)
        table = pd.DataFrame(
            rng.normal(0, 30, (row_count, column_count)).round(rng.choice([1, 2, 5])),
            columns=[f"v {j}" for j in range(column_count)],
        )
        table.iloc[2:] = table.iloc[2:].mask(rng.random((row_count - 2, column_count)) < 0.05)
        has_ids = bool(rng.integers(2))
        sep = str(rng.choice([",", ";", "\t", "|"]))
        table.index = pd.Index([f"New York {i}" for i in range(row_count)], name="place")
        decimal = str(rng.choice([".", ","])) if sep != "," and (has_ids or column_count > 1) else "."
        content = rng.choice(["", "A title\n\n", "A title\n" * int(has_ids or column_count > 1)]) + format_csv(
            table, sep=sep, decimal=decimal, index=has_ids, na_rep="NA"
        )
        result = read(content)
        np.testing.assert_allclose(result.data, table, rtol=1e-14, err_msg=content)
        assert list(result.data.columns) == list(table.columns), content
        assert (result.ids is not None) == has_ids, content


def format_rows(header, format_row, row_count=30, footer=""):
    return header + "".join(format_row(i) + "\n" for i in range(row_count)) + footer


@pytest.mark.parametrize("last_id", ["0999", "NA"])
def test_ids_after_plain_row_numbers_are_preserved(read, last_id):
    result = read(format_rows("id,a\n", lambda i: f"{i + 1},0.{i}", 300, f"{last_id},1.5\n"))
    assert list(result.ids) == [*map(str, range(1, 301)), last_id]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_rows("mass\n", lambda i: f"{100 + 7 * i},5"), "one number with a decimal comma"),
        (format_rows("id;a\n", lambda i: f"s{i};{i * 3 % 97}", 300, "z;1.234\n"), r"'1.234'.*--decimal"),
        (format_rows("id\ta\n", lambda i: f"s{i}\t{900 + 3 * i}", footer="z\t1.234\n"), r"'1.234'.*--decimal"),
        (format_rows("a,who\n", lambda i: f"0.{i},s{min(i, 28)}"), "line 31, column 'who' holds the duplicate id"),
    ],
    ids=["one column", "last_id thousands", "thousands and tabs", "duplicate in the last column"],
)
def test_ambiguous_files_raise(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("footer", ["", "Mean,,1.5\nSD,,0.5\n", "Total,,45.5\nMean,,1.5\n", "\nSource: a survey,,\n"])
def test_only_footer_rows_are_excluded(read, footer):
    result = read(format_rows("id,grade,a\n", lambda i: f"s{i},{['Good', 'Average'][i % 2]},1.{i}", footer=footer))
    assert list(result.ids) == [f"s{i}" for i in range(30)]


@pytest.mark.parametrize(("names", "fraction"), [("2021,2020,2019", ""), ("1043,877,2210", ".5")])
def test_unsorted_numbers_can_be_column_names(read, names, fraction):
    result = read(format_rows(f"land,{names}\n", lambda i: f"s{i}" + f",{i * 7 % 11}{fraction}" * 3))
    assert len(result.data) == 30 and list(result.data.columns) == names.split(",")


def test_a_first_row_with_missing_values_is_not_a_title(read):
    assert read(format_rows("s,,,1.5\n", lambda i: f"s{i},1.{i},2.{i},0.{i}")).ids[0] == "s"


@pytest.mark.parametrize("name", ["Probe Nr", "customer number", "SAMPLEID"])
def test_serial_numbers_are_ids(read, name):
    assert list(read(format_rows(f"{name},a\n", lambda i: f"{1000 + i * 37 % 101},0.{i}")).data.columns) == ["a"]


@pytest.mark.parametrize("header", ["rownames,from,to", ",from,to", ",who,whom", "index,node1,node2"])
def test_row_numbers_are_neither_nodes_nor_weights(read, header):
    result = read(format_rows(header + "\n", lambda i: f"{i + 1},n{i % 11},n{(3 * i + 1) % 13}"))
    assert len(result.ids) == 13 and "unweighted" in result.notes[0]
