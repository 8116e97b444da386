"""Stata, SPSS and R files."""

import datetime
import sys
from pathlib import Path

import pandas as pd
import pytest

from scholar_jax.errors import ScholarError, ScholarWarning
from tests.io.readers.reading import read_columns, read_table, write_file

pyreadstat = pytest.importorskip("pyreadstat", reason="needs the stats extra")
R_FILES = Path(__file__).parents[1] / "fixtures" / "r"
DAY = datetime.datetime(2024, 2, 1)


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels_become_category_levels(tmp_path, suffix):
    texts = ["café " * 499 + "end", "b", "", "d"]
    frame = pd.DataFrame({"text": texts, "party": [2, 1, 3, 4], "rating": [1, 2, 3, 7], "day": [DAY] * 4})
    labels = {"party": {1: "Right", 2: "Left", 3: "Other", 4: "Other"}, "rating": {1: "Poor", 7: "Good"}}
    path = tmp_path / f"a.{suffix}"
    if suffix == "dta":
        frame.to_stata(path, value_labels=labels, version=118, write_index=False)
    else:
        pyreadstat.write_sav(frame, path, variable_value_labels=labels)
    assert read_columns(path) == {
        "text": [texts[0], "b", None, "d"],
        "party": ["Left", "Right", "Other (3)", "Other (4)"],
        "rating": [1, 2, 3, 7],
        "day": [DAY] * 4,
    }
    assert read_table(path)["party"].to_pandas().cat.categories[0] == "Right"
    assert read_columns(path, column_types="party=number")["party"] == [2, 1, 3, 4]


def test_spss_declared_missing_values_become_null(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"text": ["a", "b"], "x": [1, 8]}), tmp_path / "a.sav", missing_ranges={"x": [8]})
    assert read_columns(tmp_path / "a.sav")["x"] == [1, None]


@pytest.mark.parametrize("name", ["survey.rds", "survey.RData"])
def test_r_data_frame_keeps_column_types(name):
    assert read_columns(R_FILES / name) == {
        "text": ["café au lait", None, "NA"],
        "size": ["small", "big", None],
        "day": [DAY, None, datetime.datetime(1946, 1, 21)],
        "time": [DAY.replace(hour=10, minute=30), None, DAY.replace(hour=10, minute=30, second=1)],
        "count": [1, None, 3],
        "won": [True, None, False],
        "party": ["Left", "Right", None],
        "tags": [["a", "b"], ["c"], []],
    }


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.rds"])
def test_corrupt_file_error_names_file(tmp_path, name):
    with pytest.raises(ScholarError, match=f"Cannot read .*{name}"):
        read_columns(write_file(tmp_path / name, "id,text\n"))


def test_r_file_without_data_frame_is_rejected():
    with pytest.raises(ScholarError, match="0 data frames"):
        read_columns(R_FILES / "list.rds")


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ScholarError, match=r"scholar-jax\[stats\]"):
        read_columns(R_FILES / "survey.rds")


def test_r_file_is_skipped_in_directory_with_csv(tmp_path):
    write_file(tmp_path / "a.csv", "text\na\n")
    write_file(tmp_path / "a.rds", (R_FILES / "survey.rds").read_bytes())
    with pytest.warns(ScholarWarning, match="a.rds"):
        assert read_columns(tmp_path) == {"text": ["a"]}
