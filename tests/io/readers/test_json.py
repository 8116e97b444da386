"""Shapes of JSON files."""

import json

import pandas as pd
import pytest

from scholar_jax.errors import ScholarError
from scholar_jax.io.readers import json_records
from scholar_jax.metadata.formulas import Formula
from tests.io.readers.reading import read_columns, write_file

COLUMNS = {"text": ["one doc", "two docs", None], "year": [2020, 2021, 2022]}
FRAME = pd.DataFrame(COLUMNS)
RECORDS = json.loads(FRAME.to_json(orient="records"))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_read_json_supports_pandas_orients(tmp_path, orient, indent):
    path = write_file(tmp_path / "a.json", FRAME.to_json(orient=orient, indent=indent))
    assert read_columns(path) == ({"index": [0, 1, 2]} if orient == "table" else {}) | COLUMNS
    assert "text" in read_columns(path, text="txet")  # so that the error lists the real columns


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_index_becomes_ids(tmp_path, orient):
    path = write_file(tmp_path / "a.json", FRAME.set_axis(["c", "a", "b"]).to_json(orient=orient))
    assert read_columns(path) == {"id": ["c", "a", "b"]} | COLUMNS


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(COLUMNS),
        json.dumps([list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]),
        json.dumps({"status": "OK", "response": {"docs": RECORDS, "facets": [{"n": 1}]}}),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "\n".join(json.dumps({"data": page, "meta": {}}) for page in (RECORDS[:2], RECORDS[2:])),
    ],
    ids=["lists", "rows", "wrapped", "concatenated", "pages"],
)
def test_read_json_extracts_records_from_other_shapes(tmp_path, content):
    assert read_columns(write_file(tmp_path / "a.json", content)) == COLUMNS


def test_read_json_names_columns_of_bare_arrays(tmp_path):
    assert read_columns(write_file(tmp_path / "a.json", '["a", "b"]')) == {"text": ["a", "b"]}
    path = write_file(tmp_path / "b.json", FRAME.to_json(orient="values"))
    assert read_columns(path, text="column_1") == {"column_1": COLUMNS["text"], "column_2": COLUMNS["year"]}


def test_one_object_is_one_document(tmp_path):
    record = {"text": "a", "replies": [{"text": "b"}]}
    assert read_columns(write_file(tmp_path / "a.json", json.dumps(record, indent=1)))["text"] == ["a"]
    assert read_columns(write_file(tmp_path / "b.jsonl", '{"text": ["a", "b"]}')) == {"text": [["a", "b"]]}


def test_several_arrays_of_documents_are_rejected(tmp_path):
    with pytest.raises(ScholarError, match="'train', 'test'"):
        read_columns(write_file(tmp_path / "a.json", json.dumps({"train": RECORDS, "test": RECORDS})))


def test_nested_fields_have_dotted_names(tmp_path):
    users = [{"verified": True, "home": {"state": "OH"}}, None, {"verified": False}]
    path = write_file(tmp_path / "a.jsonl", "\n".join(json.dumps({"post": {"text": "a"}, "user": x}) for x in users))
    columns = read_columns(path, text="post.text")
    assert columns == {
        "post.text": ["a"] * 3,
        "user.verified": [True, None, False],
        "user.home.state": ["OH", None, None],
    }
    assert Formula.fit("user.verified", pd.DataFrame(columns)).columns == ("user.verified",)


def test_mapping_with_many_keys_stays_one_column(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "MAX_NESTED_FIELDS", 3)
    lines = (json.dumps({"text": "a", "counts": {f"word{i}": 1}}) for i in range(9))
    assert list(read_columns(write_file(tmp_path / "a.jsonl", "\n".join(lines)))) == ["text", "counts"]


@pytest.mark.parametrize("depth", [60, 100_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
@pytest.mark.parametrize("line_count", [1, 2])
def test_deep_nesting_is_rejected(tmp_path, depth, opening, closing, line_count):
    line = '{"text": "a", "x": ' + opening * depth + "1" + closing * depth + "}\n"
    with pytest.raises(ScholarError, match="limit of 50 levels"):
        read_columns(write_file(tmp_path / "a.jsonl", line * line_count))
