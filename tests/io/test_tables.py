import bz2
import datetime
import gzip
import json
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.documents import DocumentReader
from scholar_jax.io.readers import base
from scholar_jax.io.tables import find_column, read_batches, read_column_names
from tests.io.readers.reading import read_columns, write_file

CLEAN = 'id,text,country\n007,"café, au lait",NA\n8,,None\n9,"two\nlines ""quoted""",\n'
EXPECTED = {
    "id": ["007", "8", "9"],
    "text": ["café, au lait", None, 'two\nlines "quoted"'],
    "country": ["NA", "None", None],
}


def replace_separator(separator):
    return CLEAN.replace(",", separator).replace(f"café{separator}", "café,")


LAYOUTS = {
    "clean": CLEAN,
    "semicolons": replace_separator(";").replace('"café, au lait"', "café, au lait"),
    "tabs": replace_separator("\t"),
    "bars": replace_separator("|"),
    "space after commas": replace_separator(", "),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n").replace("two\r", "two"),
    "empty rows": "\n" + CLEAN.replace("NA\n", "NA\n\n,,\n  \n") + ",,\n\n",
    "title": "Survey of 2024, wave 2\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "excel's separator line": "sep=;\n" + replace_separator(";"),
    "repeated header": CLEAN.replace("NA\n", "NA\nid,text,country\n"),
    "trailing separator": CLEAN.replace("NA\n", "NA,\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_table_normalizes_csv_layouts(tmp_path, layout):
    assert read_columns(write_file(tmp_path / "a.csv", LAYOUTS[layout])) == EXPECTED


def test_header_matches_in_any_letter_case(tmp_path):
    table = read_columns(write_file(tmp_path / "a.CSV", "Title\n" + CLEAN.replace("text", " TEXT ")))
    assert table[find_column(table, "text")] == EXPECTED["text"]


def test_cell_equal_to_mistyped_column_is_not_header(tmp_path):
    path = write_file(tmp_path / "a.csv", "body,kind\nhello,speech\nbye,letter\n")
    assert read_column_names(path, TableSettings(text="speech")) == ["body", "kind"]


def test_read_table_renames_unnamed_and_duplicate_columns(tmp_path):
    assert list(read_columns(write_file(tmp_path / "a.csv", ",text,x,x\n0,hi,1,2\n"))) == [
        "column_1",
        "text",
        "x",
        "x.1",
    ]


def test_one_column_keeps_commas_and_empty_documents(tmp_path):
    assert read_columns(write_file(tmp_path / "a.csv", 'text\none, two\n""\nthree\n')) == {
        "text": ["one, two", None, "three"]
    }


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_read_table_decompresses_files(tmp_path, suffix):
    path = tmp_path / f"a.csv.{suffix}"
    if suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("a.csv", CLEAN)
    else:
        compressors = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
        write_file(path, compressors.get(suffix, lambda data: pa.compress(data, "zstd", asbytes=True))(CLEAN.encode()))
    assert read_columns(path) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(("name", "content"), [("a.csv", CLEAN), ("a.jsonl", '{"text": "café, au lait"}\n')])
def test_non_utf8_file_requires_encoding_setting(tmp_path, encoding, name, content):
    path = write_file(tmp_path / name, content.encode(encoding))
    with pytest.raises(ScholarError, match=rf"{name}.*--encoding"):
        read_columns(path)
    assert read_columns(path, encoding=encoding)["text"][0] == "café, au lait"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.jsonl", "\n", "is empty"),
        ("a.csv", "id,text\n1,a\n2,b\n3,c, d\n", "Line 4 .* 3 cells"),
        ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "line 3 .* quote"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-12], "Cannot read"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "Line 2"),
        ("a.jsonl", '"a"\n', "Record 1 .* not an object"),
        ("a.parquet", "id,text", "as Parquet"),
        ("a.xlsx", "id,text", "as an Excel"),
        ("a.pdf", "%PDF", "save it as"),
    ],
)
def test_read_table_rejects_malformed_file_with_cause(tmp_path, name, content, message):
    with pytest.raises(ScholarError, match=message) as caught:
        read_columns(write_file(tmp_path / name, content))
    assert name in str(caught.value)


def test_read_table_rejects_glob_without_matches(tmp_path):
    with pytest.raises(ScholarError, match="No file"):
        read_columns(tmp_path / "*.csv")


def test_noquotes_reads_quotes_literally(tmp_path):
    path = write_file(tmp_path / "a.tsv", 'id\ttext\n1\t"Hi," she said\n')
    with pytest.raises(ScholarError, match="--noquotes"):
        read_columns(path)
    assert read_columns(path, quotes=False)["text"] == ['"Hi," she said']


def test_short_rows_are_reported(tmp_path):
    with pytest.warns(ScholarWarning, match="line 3"):
        assert read_columns(write_file(tmp_path / "a.csv", "text,x\na,1\nb\n"))["x"] == ["1", None]


def test_header_only_file_gives_empty_table(tmp_path):
    assert read_columns(write_file(tmp_path / "a.csv", "id,text\n")) == {"id": [], "text": []}


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "frame"])
def test_batches_are_bounded_and_in_order(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(base, "BATCH_BYTES", 5000)
    frame = pd.DataFrame({"text": [f"{i} " + "word " * 100 for i in range(100)]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    batches = list(read_batches(frame if suffix == "frame" else tmp_path / f"a.{suffix}", TableSettings()))
    assert max(map(len, batches)) <= 11
    assert pa.concat_tables(batches)["text"].to_pylist() == frame["text"].tolist()


def test_json_types_are_inferred_from_all_records(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "BATCH_ROWS", 1)
    records = [
        {"id": 1, "text": "2024-01-01", "x": 1, "tags": []},
        {"id": "b", "text": float("nan"), "x": 2.5, "tags": ["p", "q"], "late": True},
        {"id": 3, "text": "cut \ud83d", "tags": "solo"},
    ]
    assert read_columns(write_file(tmp_path / "a.jsonlist", "\n\n".join(map(json.dumps, records)))) == {
        "id": ["1", "b", "3"],
        "text": ["2024-01-01", None, "cut ?"],
        "x": [1, 2.5, None],
        "tags": [[], ["p", "q"], ["solo"]],
        "late": [None, True, None],
    }


def test_read_table_reads_json_array(tmp_path):
    assert read_columns(write_file(tmp_path / "a.json", json.dumps([{"text": "a"}, {"text": "b"}], indent=1))) == {
        "text": ["a", "b"]
    }


def test_read_table_selects_excel_sheet(tmp_path):
    book, day = openpyxl.Workbook(), datetime.datetime(2024, 2, 1)
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in [["A title"], [], ["id", "Text", "day"], ["007", "hello", day], [], [8, 42, None], [9, None, day]]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    expected = {"id": ["007", "8", "9"], "Text": ["hello", "42", None], "day": [day, None, day]}
    assert read_columns(tmp_path / "a.xlsx") == read_columns(tmp_path / "a.xlsx", sheet="data") == expected
    with pytest.raises(ScholarError, match="Did you mean 'Data'"):
        read_columns(tmp_path / "a.xlsx", sheet="Dta")


def test_read_table_reads_directory_of_text_files(tmp_path):
    for name, content in {"neg/b.txt": "bad", "pos/a.txt": "\ufeffgood", "pos/empty.txt": "", ".hidden": "x"}.items():
        write_file(tmp_path / name, content)
    assert read_columns(tmp_path) == {
        "id": ["neg/b.txt", "pos/a.txt", "pos/empty.txt"],
        "text": ["bad", "good", None],
        "folder": ["neg", "pos", "pos"],
    }
    assert read_columns(tmp_path / "*" / "*.txt") == read_columns(tmp_path)
    write_file(tmp_path / "neg/scan.pdf", "%PDF")
    with pytest.warns(ScholarWarning, match="scan.pdf"):
        assert read_columns(tmp_path / "neg") == {"id": ["b.txt"], "text": ["bad"]}


def test_text_file_is_read_as_lines_or_table(tmp_path):
    assert read_columns(write_file(tmp_path / "a.txt", 'One, "two\n\nthree\n')) == {
        "text": ['One, "two', None, "three"]
    }
    assert read_columns(write_file(tmp_path / "b.txt", replace_separator("\t"))) == EXPECTED


def test_several_tables_share_a_schema(tmp_path):
    write_file(tmp_path / "a.csv", "text,year\none,2020\n")
    pq.write_table(pa.table({"Year": [2021], "TEXT": ["two"], "x": [1.5]}), tmp_path / "b.parquet")
    assert read_columns(tmp_path) == {"text": ["one", "two"], "year": ["2020", "2021"], "x": [None, 1.5]}
    assert read_columns(tmp_path / "*.csv") == {"text": ["one"], "year": ["2020"]}
    write_file(tmp_path / "c.csv", "body\nthree\n")
    with pytest.raises(ScholarError, match=r"c\.csv has no column 'text'"):
        read_columns(tmp_path)


def test_read_table_reads_pandas_polars_and_arrow():
    import polars

    columns = {"text": [["a", "b"], None, []], "x": [1, None, 3], "kind": ["p", "q", None]}
    assert (
        read_columns(pd.DataFrame(columns))
        == read_columns(polars.DataFrame(columns))
        == read_columns(pa.table(columns))
        == columns
    )
    mixed_frame = pd.DataFrame({"text": ["a", np.nan, 3], 0: [object, pd.NA, {}]}, index=pd.Index([5, 6, 7], name="id"))
    assert read_columns(mixed_frame) == {"id": [5, 6, 7], "text": ["a", None, "3"], "0": [str(object), None, "{}"]}
    assert read_columns(pd.DataFrame({"text": [np.nan, np.nan]})) == {"text": [None, None]}


@pytest.mark.filterwarnings("ignore:Determining the column names")
def test_read_table_rejects_lazy_frame_and_mapping():
    import polars

    for source in (polars.LazyFrame({"text": ["a"]}), {"text": ["a"]}):
        with pytest.raises(ScholarError, match=f"not {type(source).__name__}"):
            list(DocumentReader(source, TableSettings()))


def test_glob_ids_are_relative_to_last_literal_directory(tmp_path):
    write_file(tmp_path / "a1" / "b.txt", "word")
    for pattern in ("a?", "a[12]", "a*"):
        assert read_columns(tmp_path / pattern / "b.txt")["id"] == ["a1/b.txt"]


def test_find_column_resolves_or_suggests_name():
    assert find_column(["Party", "party"], "party") == "party"
    assert find_column([" Party "], "party") == " Party "
    with pytest.raises(ScholarError, match="Did you mean 'party'"):
        find_column(["text", "party"], "praty")
    with pytest.raises(ScholarError, match="could be any"):
        find_column(["Party", "PARTY"], "party")


def test_read_column_names_avoids_pandas_import(tmp_path):
    pq.write_table(pa.table({"text": ["a"]}), tmp_path / "b.parquet")
    script = (
        "import sys; from scholar_jax.io.tables import read_column_names, TableSettings\n"
        "read_column_names(sys.argv[1], TableSettings()); assert 'pyarrow' not in sys.modules\n"
        "read_column_names(sys.argv[2], TableSettings()); assert 'pandas' not in sys.modules"
    )
    subprocess.run(
        [sys.executable, "-c", script, write_file(tmp_path / "a.csv", CLEAN), tmp_path / "b.parquet"], check=True
    )
