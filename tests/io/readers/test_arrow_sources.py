"""Parquet datasets, and column types of frames and Parquet files."""

import shutil
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from scholar_jax.config.tables import TableSettings
from scholar_jax.data.records import Records, to_frame
from scholar_jax.io.documents import DocumentReader
from scholar_jax.metadata.columns import read_typed_column
from scholar_jax.metadata.formulas import Formula
from tests.io.readers.reading import read_columns, read_table, write_file

LONG_INTEGERS = [12345678901234567, 12345678901234568, 12345678901234569]


def test_partitioned_dataset_matches_pyarrow(tmp_path):
    frame = pd.DataFrame({"text": list("abcd"), "party": ["D", "a/b c", None, "D"], "year": [2020, 2020, 2021, 2021]})
    frame.to_parquet(tmp_path, partition_cols=["party", "year"])
    shutil.copytree(tmp_path / "party=D", tmp_path / "_temporary" / "0" / "party=D")
    write_file(tmp_path / "_delta_log" / "0.json", '{"add": {}}')
    expected = pyarrow.dataset.dataset(tmp_path, partitioning="hive").to_table().sort_by("text")
    assert (
        read_table(tmp_path).sort_by("text").to_pydict()
        == expected.to_pydict()
        == frame.replace({float("nan"): None}).to_dict("list")
    )


def test_partitioned_csv_adds_directory_columns(tmp_path):
    for code in ("007", "12"):
        write_file(tmp_path / f"code={code}" / "part-0.csv", "text\na\n")
    assert read_columns(tmp_path) == {"text": ["a", "a"], "code": ["007", "12"]}


def test_structs_have_dotted_names(tmp_path):
    table = pa.table({"text": ["a", "b"], "user": [{"home": {"state": "OH"}}, None]})
    pq.write_table(table, tmp_path / "a.parquet")
    expected = {"text": ["a", "b"], "user.home.state": ["OH", None]}
    assert read_columns(tmp_path / "a.parquet") == read_columns(table.to_pandas()) == expected


def test_intervals_keep_their_order():
    frame = to_frame(read_table(pd.DataFrame({"age": pd.cut([50, 7, 200], [5, 10, 100])})))
    assert read_typed_column(frame, "age", TableSettings()).cat.categories.tolist() == ["(5, 10]", "(10, 100]"]


def test_parquet_extension_types_become_strings(tmp_path):
    intervals = pd.arrays.IntervalArray.from_breaks([0, 1, 2])
    pd.DataFrame({"x": intervals, "month": pd.period_range("2024-01", periods=2, freq="M")}).to_parquet(
        tmp_path / "a.pq"
    )
    assert read_columns(tmp_path / "a.pq") == {"x": ["(0, 1]", "(1, 2]"], "month": ["2024-01", "2024-02"]}


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([uuid.UUID(int=1), uuid.UUID(int=2)], [str(uuid.UUID(int=1)), str(uuid.UUID(int=2))]),
        ([b"\xff\x00", b"ab"], ["0xff00", "ab"]),
        (pd.array([2**53 + 1, None], "Int64"), [2**53 + 1, None]),
    ],
)
def test_ids_keep_integers_and_format_binary_values(ids, expected):
    frame = pd.DataFrame({"text": ["a", "b"], "id": ids})
    assert Records.from_batches(list(DocumentReader(frame, TableSettings()))).ids.to_pylist() == expected
    assert Records().with_metadata(frame, 2, TableSettings()).ids.to_pylist() == expected


@pytest.mark.parametrize("convert", [int, str, Decimal])
@pytest.mark.parametrize("missing", [[], [None]])
def test_long_integers_stay_distinct(convert, missing):
    frame = to_frame(read_table(pa.table({"user": [*map(convert, LONG_INTEGERS * 4), *missing]})))
    assert list(map(int, read_typed_column(frame, "user", TableSettings()).cat.categories)) == LONG_INTEGERS
    formula = Formula.fit("C(user)", frame)
    assert formula.terms[1:] == tuple(f"C(user)[T.{value}]" for value in LONG_INTEGERS[1:])
    assert formula.build_design(frame)[0].sum(axis=0).tolist() == [12, 4, 4]
