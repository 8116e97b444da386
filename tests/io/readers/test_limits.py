"""Oversized cells are rejected in every format."""

import gzip

import pandas as pd
import pytest

from scholar_jax.errors import ScholarError
from scholar_jax.io.readers import delimited, limits
from tests.io.readers.reading import read_columns, write_file

LONG_TEXT = "word " * 2000


@pytest.fixture(autouse=True)
def lower_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELL_LENGTH", 5000)
    monkeypatch.setattr(limits, "CHUNK_LENGTH", 500)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f"text\n{LONG_TEXT}\n"),
        ("a.csv", "text\n" + "a\n" * 300 + '"' + "word\n" * 2000 + '"\n'),
        ("a.txt", LONG_TEXT),
        ("texts/a.txt", "word\n" * 2000),
        ("a.jsonl", f'{{"text": "a"}}\n{{"text": "{LONG_TEXT}"}}\n'),
        ("a.json", f'[{{"text": "{LONG_TEXT}"}}]'),
    ],
    ids=["csv", "quoted lines", "txt", "directory", "jsonl", "json"],
)
def test_text_format_rejects_long_cell(tmp_path, name, content):
    path = write_file(tmp_path / f"{name}.gz", gzip.compress(content.encode()))
    with pytest.raises(ScholarError, match="limit of 5,000 characters"):
        read_columns(path.parent if "/" in name else path)


@pytest.mark.parametrize(("name", "method"), [("a.parquet", "to_parquet"), ("a.xlsx", "to_excel")])
def test_binary_format_rejects_long_cell(tmp_path, name, method):
    getattr(pd.DataFrame({"text": ["a", LONG_TEXT]}), method)(tmp_path / name)
    with pytest.raises(ScholarError, match="limit of 5,000 characters"):
        read_columns(tmp_path / name)


def test_csv_rejects_cell_with_too_many_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_ROW_LINES", 10)
    with pytest.raises(ScholarError, match=r"line 3 .* 10 lines"):
        read_columns(write_file(tmp_path / "a.csv", 'text\na\n"' + "b\n" * 20 + '"\n'))


def test_json_array_on_one_line_may_exceed_the_limit(tmp_path):
    path = write_file(tmp_path / "a.json", pd.DataFrame({"text": ["a b"] * 2000}).to_json(orient="records"))
    assert read_columns(path) == {"text": ["a b"] * 2000}
