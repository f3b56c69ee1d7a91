"""The HTML report, the notebook output and the SVG figures."""

import dataclasses
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from synthetic_results import create_selection

from ascjax.reporting.report import render_report_html


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.links = []
        self.rows = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.rows += [[]] * (tag == "tr")
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)
        if self.lasttag in ("td", "th") and data.strip():
            self.rows[-1].append(data)


def has_rows(selection, *rows):
    """Whether the report has consecutive table rows that start with these non-empty cells."""
    page_rows = ParsedPage(render_report_html(selection, {}, {})).rows
    blocks = (page_rows[start : start + len(rows)] for start in range(len(page_rows)))
    return any(
        [row[: len(expected)] for row, expected in zip(block, rows, strict=False)] == list(rows) for block in blocks
    )


def test_user_text_is_escaped_in_the_report_and_the_figures(tmp_path):
    selection = create_selection()
    selection.save(tmp_path)
    report = ParsedPage((tmp_path / "report.html").read_text("utf-8"))
    assert set(filter(None, selection.ids)) <= set(report.texts)
    assert [link[:5] for link in report.links] == ["data:"] * 5
    for page in report, ParsedPage(selection._repr_html_()):
        assert not page.tags & {"b", "i", "u", "script"}
        assert selection.notes[0] in page.texts
    svg_texts = {path.stem: set(ElementTree.parse(path).getroot().itertext()) for path in tmp_path.glob("*.svg")}
    assert {"007", "NA", "=1+1", "<b>x</b>", "$a_$"} <= svg_texts["objects"] & svg_texts["similarity"]
    assert selection.cost in svg_texts["capacity"]


def test_left_out_columns_are_tabulated_against_the_groups():
    header = ["<i>site</i>", "group 0", "group 1"]
    assert has_rows(
        create_selection(), header, ["(missing)", "4", "0"], ["$south$", "0", "4"], ["<u>north</u>", "0", "4"]
    )


def test_rare_categories_are_summed():
    counts = pd.DataFrame(
        {"column": "town", "category": [f"t{i}" for i in range(30)], "group": 1, "count": range(1, 31)}
    )
    selection = dataclasses.replace(create_selection(), category_counts=counts)
    assert has_rows(selection, ["t11", "0", "12"], ["(11 others)", "0", "66"])


def test_features_are_listed_with_their_means():
    selection = create_selection()
    mass = selection.features.query("group == 1 and feature == '<b>mass</b>'").iloc[0]
    assert has_rows(selection, ["1", "<b>mass</b>", f"{mass['mean']:.4g}", f"{mass.mean_elsewhere:.4g}"])


def test_each_replicate_is_compared_with_the_rest():
    bits = np.array([[np.nan, 1.5, 0.1], [1.5, np.nan, 0.3], [0.1, 0.3, np.nan]])
    selection = dataclasses.replace(create_selection(), pairwise_bits=bits, settings={"names": ["a", "<b>", "c"]})
    assert has_rows(selection, ["a", "1", "0.800", "1.500", "0.100"], ["<b>", "2", "0.900"], ["c", "3", "0.200"])
    assert not has_rows(dataclasses.replace(selection, split="thinning"), ["a", "1"])


def test_provisional_rows_show_only_a_rough_capacity():
    selection = create_selection()
    selection.table.loc[2, ["bits", "stderr", "beta", "status"]] = 1.234, 0.3, 0.9, "outranked"
    final_row = [selection.cost, "3", "1.500", "0.100", "0.7", "ok"]
    assert has_rows(selection, final_row, [selection.cost, "4", "≈ 1.23", "outranked"])
    assert "≈ 1.23" in selection._repr_html_()


def test_levels_are_listed():
    selection = create_selection()
    rows = [[str(row.level), str(row.sets), f"{row.bits:.3f}"] for row in selection.levels.itertuples()]
    assert has_rows(selection, ["level", "sets", "bits", "entropy", "share"], *rows)


def test_outliers_are_named_in_the_summary():
    assert "1 outlier, counted in the nearest group: '<b>x</b>'." in create_selection().summary()
    assert create_selection().to_dict()["n_outliers"] == 1
    assert "outlier" not in create_selection(range(3)).summary()


def test_report_size_is_bounded(tmp_path):
    create_selection([f"cell{index}" for index in range(60_000)], cluster_count=16).save(tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 2_000_000
