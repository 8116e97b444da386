"""Plain text: a document on each line of one file, or in each file of a directory."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.io.input_files import make_encoding_error, open_text
from scholar_jax.io.names import has_column
from scholar_jax.io.readers import limits
from scholar_jax.io.readers.base import Reader, StringReader
from scholar_jax.io.readers.delimited import DelimitedReader, Layout
from scholar_jax.io.readers.headers import count_filled_cells
from scholar_jax.io.readers.json_records import JsonReader

_MAX_TITLE_LINES = 5
_TAGGED_HEAD_LENGTH = 100_000
# For each format, the line that occurs once in a record, and another line that confirms the format.
_TAGGED_FORMATS = {
    "RIS": (r"TY {1,2}- ", r"(ER|TI|T1|AU|A1) {1,2}-"),
    "Web of Science": (r"PT [A-Z][ \t\r]*$", r"(AU|TI|AB) \S"),
    "PubMed": (r"PMID- ", r"(TI|AB|OWN) +- "),
    "EndNote": (r"%0 \w", r"%[ATX] \S"),
    "RefWorks": (r"RT [A-Z]", r"(A1|T1) \S"),
    "BibTeX": (r"@[A-Za-z]+ ?\{", r"[ \t\r]*(?i:title|author)[ \t\r]*="),
    "Scopus": (r"DOCUMENT TYPE: ", r"SOURCE: Scopus"),
    "ProQuest": (r"_{20,}[ \t\r]*$", r"(Full text|Abstract|ProQuest document ID): "),
    "Nexis": (r"[ \t\r]*([0-9]+ of [0-9]+ DOCUMENTS|End of Document)[ \t\r]*$", r"(?i:length|load-date):"),
}


def _refuse_tagged_export(head: str, path: Path, min_records: int) -> None:
    head = head[:_TAGGED_HEAD_LENGTH]
    for name, patterns in _TAGGED_FORMATS.items():
        records, fields = (re.findall("^" + pattern, head, re.M) for pattern in patterns)
        if fields and len(records) >= min_records:
            raise ScholarError(
                f"{path} is a tagged {name} export, in which a record spans several lines. Export the records as CSV, "
                "Excel or tab-delimited text, and name the column of abstracts or full texts with --text."
            )


def _is_table(layout: Layout, text_column: str) -> bool:
    """Return whether a `.txt` file is a table, and not prose in which one line contains the text column's name."""
    title_count = sum(not line.isspace() for line in layout.preamble)
    is_regular = len(layout.names) > 1 and layout.regular_fraction > 0.9
    if not has_column(layout.names, text_column):
        return (
            is_regular and layout.separator == "\t" and len(layout.rows) > 1 and count_filled_cells(layout.rows[0]) > 1
        )
    if layout.splits_prose:
        return is_regular and not title_count and all(len(name.split()) <= 2 for name in layout.names)
    if len(layout.names) > 1 and layout.separator == "\t":
        return True
    return not title_count or (is_regular and title_count <= _MAX_TITLE_LINES)


def make_text_file_reader(path: Path, settings: TableSettings) -> Reader:
    """Choose the reader for a `.txt` file, which may hold a table, JSON Lines or a document on each line.

    Args:
        path: The file.
        settings: Its layout. A `separator`, or a `text` other than the default, means that it is a table.

    Returns:
        The reader.
    """
    table = DelimitedReader(path, settings)
    if settings.separator:
        return table
    _refuse_tagged_export("".join(table.head_lines), path, min_records=1)
    if all(line.startswith('{"') and line.rstrip().endswith("}") for line in table.head_lines if not line.isspace()):
        return JsonReader(path, settings)
    if settings.text != "text" or (settings.header and _is_table(table.layout, settings.text)):
        return table
    return LineReader(path, settings)


class LineReader(StringReader):
    """A document on each line."""

    def read_names(self) -> list[str]:
        return ["text"]

    def read_rows(self) -> Iterator[Sequence[str]]:
        with open_text(self.path, self.settings.encoding) as stream:
            yield from ([line.rstrip("\r\n")] for line in limits.read_lines(stream, self.path))


class DirectoryReader(StringReader):
    """A document in each file.

    Args:
        path: The directory that ids are relative to.
        settings: Gives the files' encoding.
        files: The files, in order.
    """

    def __init__(self, path: Path, settings: TableSettings, files: list[Path]) -> None:
        super().__init__(path, settings)
        self.files = files
        self.is_nested = any(file.parent != path for file in files)

    def read_names(self) -> list[str]:
        return ["id", "text", "folder"] if self.is_nested else ["id", "text"]

    def read_rows(self) -> Iterator[Sequence[str]]:
        for index, file in enumerate(self.files):
            with open_text(file, self.settings.encoding) as stream:
                text = stream.read(1 << 16)  # a read allocates its whole size, and most files are small
                if len(text) == 1 << 16:
                    text += stream.read(limits.MAX_CELL_LENGTH)
            if len(text) > limits.MAX_CELL_LENGTH:
                raise limits.make_length_error(str(file))
            if "\0" in text[:100]:
                raise make_encoding_error(file, self.settings.encoding)
            if index == 0:
                _refuse_tagged_export(text, file, min_records=2)
            name = file.relative_to(self.path).as_posix().encode(errors="backslashreplace").decode()
            yield (name, text, name.rpartition("/")[0]) if self.is_nested else (name, text)
