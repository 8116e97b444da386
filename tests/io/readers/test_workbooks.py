"""Excel workbooks."""

import tracemalloc

import openpyxl
import pytest
from openpyxl.styles import Font

from scholar_jax.errors import ScholarError, ScholarWarning
from tests.io.readers.reading import read_columns

pytestmark = pytest.mark.filterwarnings("error")


def make_workbook(rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged_ranges:
        workbook.active.merge_cells(cell_range)
    return workbook


def read_workbook(workbook, directory, **settings):
    workbook.save(directory / "a.xlsx")
    return read_columns(directory / "a.xlsx", **settings)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(tmp_path, state):
    workbook = make_workbook([["text"], ["new_x000D_\nline"]])
    hidden_sheet = workbook.create_sheet("old", 0)
    hidden_sheet.append(["text"])
    hidden_sheet.append(["old"])
    hidden_sheet.sheet_state, workbook.active = state, 1
    assert read_workbook(workbook, tmp_path) == {"text": ["new\r\nline"]}
    assert read_workbook(workbook, tmp_path, sheet="old") == {"text": ["old"]}


def test_merged_cells_fill_their_range(tmp_path):
    rows = [["A title"], ["party", "text", "score"], [None, None, "before", "after"]]
    rows += [["D", "a", 1], [None, "b", 2, 3], ["R", "c", 4, 5], [None, "d", 6, 7]]
    workbook = make_workbook(rows, ["A1:D1", "A2:A3", "B2:B3", "C2:D2", "A4:A5", "C4:D4"])
    assert read_workbook(workbook, tmp_path) == {
        "party": ["D", "D", "R", None],
        "text": ["a", "b", "c", "d"],
        "score before": [1, 2, 4, 6],
        "score after": [1, 3, 5, 7],
    }


def test_formula_without_stored_value_is_reported(tmp_path):
    with pytest.raises(ScholarError, match="no stored value, in 'A3'"):
        read_workbook(make_workbook([["text"], ["a"], ["=A2"]]), tmp_path)
    with pytest.warns(ScholarWarning, match="'B2'.*'length'"):
        read_workbook(make_workbook([["text", "length"], ["a", "=LEN(A2)"]]), tmp_path)


def test_last_row_of_totals_is_skipped(tmp_path):
    with pytest.warns(ScholarWarning, match="totals"):
        assert read_workbook(make_workbook([["text", "n"], ["a", 1], ["Total", 1]]), tmp_path)["text"] == ["a"]


def test_workbook_skips_label_rows_and_supports_noheader(tmp_path):
    rows = [["ResponseId", "Q1", "text"], ["Response ID", "Age", "Why?"], *([f"R{i}", i, "so"] for i in range(9))]
    with pytest.warns(ScholarWarning, match="column labels"):
        assert read_workbook(make_workbook(rows), tmp_path)["Q1"] == list(range(9))
    assert read_workbook(make_workbook(rows[2:]), tmp_path, header=False)["column_2"] == list(range(9))


@pytest.mark.parametrize("value", [None, "a note"])
def test_distant_cell_does_not_increase_memory(tmp_path, value):
    workbook = make_workbook([["text"], *[["a"]] * 500])
    workbook.active["XFD1"].font, workbook.active["XFD1"] = Font(bold=True), value
    read_workbook(make_workbook([["text"], ["a"]]), tmp_path)  # imports are not measured
    tracemalloc.start()
    try:
        columns = read_workbook(workbook, tmp_path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert columns == {"text": ["a"] * 500} | ({value: [None] * 500} if value else {})
    assert peak_bytes < 20e6
