"""CSV and TSV files. Python's parser reads them because it alone reports an unclosed quote and its line."""

import csv
import itertools
import statistics
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.input_files import get_format_suffix, make_encoding_error, open_text
from scholar_jax.io.names import has_column
from scholar_jax.io.readers import limits, quoting
from scholar_jax.io.readers.base import StringReader
from scholar_jax.io.readers.headers import (
    HEAD_ROWS,
    TOTAL_LABELS,
    count_filled_cells,
    count_header_rows,
    find_header_index,
    is_total_row,
    make_column_names,
    warn_of_total_row,
)

MAX_ROW_LINES = 1_000_000
_MULTILINE_SAMPLE = 1000  # the number of multi-line rows that are checked for stray quotes


class Layout(NamedTuple):
    """The first rows of a text table as parsed with one separator."""

    separator: str
    preamble: list[str]  # the lines above the header
    rows: list[list[str]]  # the non-blank rows from the header on
    raw_rows: list[str]  # the text of each of `rows`
    names: list[str]

    @property
    def regular_fraction(self) -> float:
        """The fraction of `rows` that have one cell for each name."""
        return statistics.fmean([len(row) == len(self.names) for row in self.rows] or [0])

    @property
    def splits_prose(self) -> bool:
        """Whether the separator is used as punctuation."""
        return quoting.is_punctuation(self.separator, "".join(self.raw_rows))


def _record_lines(lines: Iterable[str], recorded_lines: list[str]) -> Iterator[str]:
    for line in lines:
        recorded_lines.append(line)
        if len(recorded_lines) > MAX_ROW_LINES:
            raise csv.Error
        yield line


class DelimitedReader(StringReader):
    """A text table, whose separator and header are inferred from its first rows."""

    @property
    def _quote(self) -> str:
        return self.settings.quote_character or '"'

    @cached_property
    def head_lines(self) -> list[str]:
        """The first lines of the file."""
        lines, length = [], 0
        with open_text(self.path, self.settings.encoding) as stream:
            for line in itertools.islice(limits.read_lines(stream, self.path), 4 * HEAD_ROWS):
                lines.append(line)
                if (length := length + len(line)) > limits.MAX_CELL_LENGTH // 4:
                    break
        if all(line.isspace() for line in lines):
            raise ScholarError(f"{self.path} is empty.")
        if "\0" in lines[0]:
            raise make_encoding_error(self.path, self.settings.encoding)
        return lines

    @cached_property
    def layout(self) -> Layout:
        """The layout under the separator that suits the first lines best."""
        separator = self.settings.separator
        if separator is None:
            separators = "\t,;|" if get_format_suffix(self.path) in (".tsv", ".tab", ".txt") else ",;\t|"
        else:
            separators = {"tab": "\t", "\\t": "\t"}.get(separator, separator)
            if len(separators) != 1 or separators in self._quote + "\r\n":
                raise ScholarError(f"--separator must be one character or `tab`, not {separator!r}.")

        # csv.Sniffer uses the frequency of characters, which is unreliable on prose.
        def score_layout(layout: Layout) -> tuple[bool, bool, bool, float]:
            is_table = len(layout.names) > 1 and layout.regular_fraction > 0.5
            is_unambiguous = is_table and not layout.splits_prose
            return has_column(layout.names, self.settings.text), is_table, is_unambiguous, layout.regular_fraction

        return max(map(self._parse_head, separators), key=score_layout)

    def _make_parser(self, lines: Iterable[str], separator: str, strict: bool) -> Any:
        csv.field_size_limit(limits.MAX_CELL_LENGTH)
        return csv.reader(
            lines,
            delimiter=separator,
            quotechar=self._quote,
            quoting=csv.QUOTE_MINIMAL if self.settings.quotes else csv.QUOTE_NONE,
            strict=strict,
            skipinitialspace=separator != " ",
        )

    def _parse_head(self, separator: str) -> Layout:
        lines = self.head_lines
        parser = self._make_parser(lines, separator, strict=False)
        head, offsets = [], [0]
        try:
            for row in itertools.islice(parser, HEAD_ROWS):
                head.append(row)
                offsets.append(parser.line_num)
        except csv.Error:
            raise limits.make_length_error(f"A cell at line {offsets[-1] + 1} of {self.path}") from None
        start = find_header_index(head, self.settings.text) if self.settings.header else 0
        indices = [index for index in range(start, len(head)) if count_filled_cells(head[index])] or [start]
        rows = [head[index] for index in indices]
        raw_rows = ["".join(lines[offsets[index] : offsets[index + 1]]) for index in indices]
        header = rows[0] if self.settings.header else [""] * statistics.mode(map(len, rows))
        # R's write.table quotes row names, and gives them no cell in the header.
        has_row_names = all(len(row) == len(header) + 1 and row[-1] for row in rows[1:]) and len(rows) > 1
        if has_row_names and all(raw_row.startswith(self._quote) for raw_row in raw_rows):
            header = rows[0] = ["", *header]
            raw_rows[0] = separator + raw_rows[0]
        return Layout(separator, lines[: offsets[indices[0]]], rows, raw_rows, make_column_names(header))

    def read_names(self) -> list[str]:
        return self.layout.names

    def read_rows(self) -> Iterator[Sequence[str]]:
        layout, quote = self.layout, self._quote
        separator, width = layout.separator, len(layout.names)
        header_count = count_header_rows(layout.rows, self.settings, f"{self.path}")
        headers = layout.rows[:header_count]
        null_columns = []
        if self.settings.quotes:
            null_columns = quoting.find_always_quoted_columns(layout.rows, layout.raw_rows, separator, quote)
            null_columns = [index for index in null_columns if index < width]
        total_row = None  # deferred, since only the last row can hold totals
        row_lines: list[str] = []  # the lines of the current row
        short_row_lines, joined_row_lines, multiline_count = [], [], 0
        with open_text(self.path, self.settings.encoding) as stream:
            lines = limits.read_lines(stream, self.path)
            offset = len(list(itertools.islice(lines, len(layout.preamble))))
            header_parser = self._make_parser(lines, separator, strict=False)
            list(itertools.islice(filter(count_filled_cells, header_parser), header_count))
            offset += header_parser.line_num + 1
            parser = self._make_parser(_record_lines(lines, row_lines), separator, strict=True)
            line_count = 0  # the lines that `parser` has read, up to the end of the last row
            try:
                for row in parser:
                    line_number, line_count = offset + line_count, parser.line_num
                    # In a table of one column, "" is an empty document. Concatenated files repeat their header.
                    if not row or (width > 1 and (row in headers or not (row[0].strip() or "".join(row).strip()))):
                        row_lines.clear()
                        continue
                    if len(row) != width:
                        if len(row) < width:
                            short_row_lines.append(line_number)
                        elif count_filled_cells(row[width:]):
                            raise self._make_width_error(line_number, len(row))
                        row = (row + [""] * width)[:width]
                    if len(row_lines) > 1 and multiline_count < _MULTILINE_SAMPLE:
                        multiline_count += 1
                        if quoting.are_separate_rows(row_lines, separator, width):
                            joined_row_lines.append(line_number)
                    if null_columns and ("NA" in row or "NULL" in row or "\\N" in row):
                        is_quoted = quoting.find_quoted_cells(row, "".join(row_lines), quote)
                        for index in null_columns:
                            if row[index] in quoting.NULL_MARKERS and not is_quoted[index]:
                                row[index] = ""
                    row_lines.clear()
                    if total_row:
                        yield total_row
                    total_row = row if len(row[0]) < 12 and row[0] in TOTAL_LABELS and is_total_row(row) else None
                    if not total_row:
                        yield row
            except csv.Error:
                raise self._make_quote_error(offset + line_count, row_lines) from None
        if joined_row_lines and 2 * len(joined_row_lines) >= multiline_count and not self.settings.quote_character:
            raise ScholarError(
                f"A quote at line {joined_row_lines[0]} of {self.path} encloses lines that look like separate rows. "
                "Give --noquotes if quotes are ordinary characters in this file, or --quote_character='\"' if those "
                "lines are one cell."
            )
        if total_row:
            warn_of_total_row(f"{self.path}")
        if short_row_lines:
            message = (
                f"{len(short_row_lines):,} rows of {self.path} have too few cells, the first at line "
                f"{short_row_lines[0]}. Their last columns are taken as missing."
            )
            warnings.warn(message, ScholarWarning, stacklevel=2)

    def _make_width_error(self, line_number: int, cell_count: int) -> ScholarError:
        return ScholarError(
            f"Line {line_number} of {self.path} has {cell_count} cells, but the table has {len(self.layout.names)} "
            f"columns. Put quotes around text that contains {self.layout.separator!r}, or give --separator or "
            "--quote_character."
        )

    def _make_quote_error(self, line_number: int, row_lines: list[str]) -> ScholarError:
        if len(row_lines) > MAX_ROW_LINES or sum(map(len, row_lines)) > limits.MAX_CELL_LENGTH:
            return ScholarError(
                f"The quote at line {line_number} of {self.path} is unmatched, or its cell exceeds the limit of "
                f"{limits.MAX_CELL_LENGTH:,} characters or {MAX_ROW_LINES:,} lines. Split the cell into several "
                "documents, or give --noquotes if quotes are ordinary characters in this file."
            )
        return ScholarError(
            f"The row at line {line_number} of {self.path} has an unmatched quote ({self._quote}). "
            "Correct it, or give --noquotes if quotes are ordinary characters in this file."
        )
