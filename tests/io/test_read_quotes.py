"""A stray quote never removes rows silently."""

import pytest

import ascjax as asc
from ascjax.cli.main import main


def write_notes(path, notes, row_count=30, delimiter="\t", note_index=1):
    """Write a table whose `note` column holds `notes[row_index]`, or "pond"."""
    rows = [["id", "a", "b"], *([f"s{index}", f"{index}.5", f"0.{index % 7}5"] for index in range(row_count))]
    for index, row in enumerate(rows):
        row.insert(note_index, notes.get(index - 1, "pond") if index else "note")
    path.write_text("".join(delimiter.join(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("delimiter", ["\t", ",", " "])
@pytest.mark.parametrize("note_index", [1, 3])
@pytest.mark.parametrize(
    ("notes", "row_count"),
    [
        (dict.fromkeys([4, 5, 10, 20], '"'), 30),
        ({4: '"big', 9: 'small"'}, 30),
        ({150: '"', 260: '"'}, 300),
        ({700: '"', 701: '"'}, 900),
        ({700: '"open'}, 20_000),
    ],
    ids=["ditto marks", "unbalanced", "across the head", "after the head", "never closed"],
)
def test_a_quote_that_spans_rows_raises(tmp_path, notes, row_count, delimiter, note_index):
    path = write_notes(tmp_path / "notes.txt", notes, row_count, delimiter, note_index)
    with pytest.raises(ValueError, match=rf"line {min(notes) + 2} opens a quote.*--no-quotes"):
        asc.read(path)
    result = asc.read(path, quotes=False)
    assert list(result.ids) == [f"s{index}" for index in range(row_count)]
    assert result.data["a"].tolist() == [index + 0.5 for index in range(row_count)]


def test_a_quote_in_the_title_that_spans_rows_raises(tmp_path):
    path = write_notes(tmp_path / "notes.txt", {5: '3"'})
    path.write_text('"Field study\n' + path.read_text())
    with pytest.raises(ValueError, match="line 1 opens a quote"):
        asc.read(path)


@pytest.mark.parametrize("row_index", [4, 198, 700])
def test_a_multiline_cell_is_one_cell(tmp_path, row_index):
    path = write_notes(tmp_path / "notes.csv", {row_index: '"wet, cold\nand windy"'}, 900, ",")
    assert len(asc.read(path).data) == 900


def test_quotes_option_accepts_a_multiline_cell_that_resembles_rows(tmp_path, capsys):
    path = write_notes(tmp_path / "notes.csv", {4: '"a, b, c\nd, e"'}, delimiter=",")
    assert main(["read", str(path)]) == 2
    assert main(["read", str(path), "--quotes"]) == 0
    assert "30 objects" in capsys.readouterr().out
