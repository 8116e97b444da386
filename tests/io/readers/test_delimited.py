"""Layouts of text tables and of .txt files."""

import pytest

from scholar_jax.cli.sources import check_columns
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from tests.io.readers.reading import read_columns, write_file

pytestmark = pytest.mark.filterwarnings("error")
ANSWERS = "".join(f"R_{i},{i % 7 + 1},{20 + i},answer number {i}\n" for i in range(12))
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in range(4)) + "\n"


@pytest.mark.parametrize(
    "label_rows", ['Response ID,"Rate it, from 1 to 7",Age,Why?\n' + IMPORT_IDS, ",Response,,Open-Ended Response\n"]
)
def test_marked_survey_headers_are_skipped(tmp_path, label_rows):
    header = "ResponseId,Q1,Q2,Q3\n"
    expected = read_columns(write_file(tmp_path / "clean.csv", header + ANSWERS * 2), text="Q3")
    assert read_columns(write_file(tmp_path / "a.csv", (header + label_rows + ANSWERS) * 2), text="Q3") == expected


@pytest.mark.parametrize("label_row", ["Response ID,Rating,Age,Why?", ",,(years),", ",,$,", "#id,#rating,#age,#text"])
def test_label_rows_are_skipped_with_a_warning(tmp_path, label_row):
    path = write_file(tmp_path / "a.csv", f"ResponseId,Q1,Q2,text\n{label_row}\n{ANSWERS}")
    with pytest.warns(ScholarWarning, match="--header_rows=1"):
        assert read_columns(path)["Q1"][:2] == ["1", "2"]
    assert len(read_columns(path, header_rows=1)["text"]) == 13
    assert len(read_columns(path, header_rows=3)["text"]) == 11


@pytest.mark.parametrize(
    "first_row", ["R_x,NA,n/a,why not?", "R_x,refused,refused,no", "R_x,,unknown,no", "R_x,(3),1e3,no"]
)
def test_first_row_with_missing_values_is_a_document(tmp_path, first_row):
    path = write_file(tmp_path / "a.csv", f"ResponseId,Q1,Q2,text\n{first_row}\n{ANSWERS}")
    assert len(read_columns(path)["text"]) == 13


def test_last_row_of_totals_is_skipped(tmp_path):
    with pytest.warns(ScholarWarning, match="totals"):
        assert read_columns(write_file(tmp_path / "a.csv", "text,n\nTotal,1\nb,2\nTotal,3\n"))["n"] == ["1", "2"]


def test_noheader_generates_column_names(tmp_path):
    path = write_file(tmp_path / "a.csv", "sea;tide, pier, cargo\n" * 2 + "farm;barn, hay, cattle\n")
    with pytest.raises(ScholarError, match="--noheader"):
        check_columns(str(path), TableSettings(text="column_2"))
    assert read_columns(path, text="column_2", header=False) == {
        "column_1": ["sea", "sea", "farm"],
        "column_2": ["tide, pier, cargo", "tide, pier, cargo", "barn, hay, cattle"],
    }


def test_quote_character_encloses_cells(tmp_path):
    path = write_file(tmp_path / "a.csv", "id,text\n1,'a, \"b''s'\n")
    assert read_columns(path, quote_character="'")["text"] == ["a, \"b's"]


def test_unquoted_na_among_quoted_strings_is_missing(tmp_path):
    path = write_file(tmp_path / "a.csv", '"","text","country","n"\n"1","a ""b""\nc",NA,NA\n"2",NA,"NA",2\n')
    assert read_columns(path) == {
        "column_1": ["1", "2"],
        "text": ['a "b"\nc', None],
        "country": [None, "NA"],
        "n": [None, "2"],
    }
    for content in ('text,country\n"a, b",NA\n', '"text","country"\n"a",NA\n"b",ZA\n'):
        assert read_columns(write_file(path, content))["country"][0] == "NA"


def test_r_row_names_get_generated_column_name(tmp_path):
    path = write_file(tmp_path / "a.tsv", '"text"\t"party"\n"1"\t"a"\tNA\n"2"\t"b"\t"R"\n')
    assert read_columns(path) == {"column_1": ["1", "2"], "text": ["a", "b"], "party": [None, "R"]}


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|"])
@pytest.mark.parametrize("rows", ['a|x\n"b|y\nc|x\nd"|y\n', 'x|a\ny|"b\nx|c\ny|d"\n'])
def test_read_table_rejects_stray_quotes_that_join_rows(tmp_path, separator, rows):
    path = write_file(tmp_path / "a.csv", ("text|side\n" + rows).replace("|", separator))
    with pytest.raises(ScholarError, match=r"line 3 .*--noquotes"):
        read_columns(path)
    assert len(read_columns(path, quotes=False)["text"]) == 4
    assert len(read_columns(path, quote_character='"')["text"]) == 2


def test_multiline_prose_is_one_cell(tmp_path):
    path = write_file(tmp_path / "a.csv", 'id,text\n1,"Dear sir\nyes, please"\n')
    assert read_columns(path)["text"] == ["Dear sir\nyes, please"]


@pytest.mark.parametrize(
    "lines",
    [
        ["tide pier", "barn hay", "Contact by phone, text", "anchor, tide", "wheat, orchard"],
        ["Contact by phone, text", "anchor, tide", "wheat, orchard"],
        ["tide pier", "Text", "barn hay"],
        ["\tAn indented paragraph", "\tAnd another"],
    ],
)
def test_prose_mentioning_text_column_is_read_as_lines(tmp_path, lines):
    assert read_columns(write_file(tmp_path / "a.txt", "\n".join(lines))) == {"text": lines}


def test_txt_with_table_or_json_is_not_read_as_lines(tmp_path):
    assert list(read_columns(write_file(tmp_path / "a.txt", "PT\tAB\nJ\tone\nJ\ttwo\n"))) == ["PT", "AB"]
    assert read_columns(write_file(tmp_path / "b.txt", '{"text": "a"}\n{"text": "b"}\n')) == {"text": ["a", "b"]}


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("RIS", "TY  - JOUR\nTI  - A title\nAB  - An abstract\nER  - \n"),
        ("Web of Science", "PT J\r\nAU Doe, J\r\nTI A title\r\nER\r\n"),
        ("PubMed", "PMID- 1\nTI  - A title\n"),
        ("EndNote", "%0 Journal Article\n%T A title\n"),
        ("BibTeX", "@article{a,\n  title = {A title}\n}\n"),
    ],
)
def test_tagged_exports_are_rejected(tmp_path, name, record):
    path = write_file(tmp_path / "savedrecs.txt", (record + "\n") * 2)
    for source in (path, tmp_path):
        with pytest.raises(ScholarError, match=f"savedrecs.txt is a tagged {name} export"):
            read_columns(source)
