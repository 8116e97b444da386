"""The rows of a text table or a worksheet that are not documents: the header, rows of labels, and totals."""

import datetime
import itertools
import re
import statistics
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarWarning
from scholar_jax.io.names import MISSING_WORDS, format_list, has_column

Row = Sequence[Any]
HEAD_ROWS = 50  # the number of rows that are searched for the header
TOTAL_LABELS = frozenset(
    spelling
    for label in ("Total", "Totals", "Total:", "Grand total", "Sum")
    for spelling in (label, label.upper(), label.title())
)
_MAX_LABEL_ROWS = 3
_MIN_TYPED_VALUES = 5
_NUMBER_OR_DATE = re.compile(r"[-+$€£]?[0-9][-+0-9.,:/% TZ]*")
_LABEL = re.compile(r".*\?|\(.+\)|\[.+\]|[$€£¥%]|(\S+\s+){4,}\S+", re.DOTALL)  # a question, a unit or a sentence
_SHORT_VALUE = re.compile(r"\W*\d\S*( \S+)?")
_EXPORT_MARKER = re.compile(r"""\{["']ImportId["']:.*|Open-Ended Response""", re.DOTALL)  # Qualtrics; SurveyMonkey


def _format_cell(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def count_filled_cells(row: Row) -> int:
    """Count the cells that are neither None nor whitespace.

    Args:
        row: The cells.

    Returns:
        The count.
    """
    return sum(bool(_format_cell(cell)) for cell in row)


def find_header_index(head: Sequence[Row], text_column: str) -> int:
    """Find the row that names the text column, or else the first that is as full as the median row.

    Args:
        head: The first rows of the table.
        text_column: The name of the text column.

    Returns:
        The index of the header in `head`.
    """
    # Exported frames leave the first name empty, above their index.
    widths = [count_filled_cells(row) and 1 + count_filled_cells(row[1:]) for row in head]
    for index, row in enumerate(head):
        # A row that is no fuller than an earlier one is data that happens to contain the name.
        if has_column(row, text_column) and max(widths[:index], default=0) < max(widths[index], 2):
            return index
    median_width = statistics.median_high([width for width in widths if width] or [0])
    return next((index for index, width in enumerate(widths) if width >= median_width), 0)


def make_column_names(header: Row, column_numbers: Sequence[int] | None = None) -> list[str]:
    """Make a unique, non-empty name from each cell of a header.

    Args:
        header: The cells. An empty one is named `column_<number>`.
        column_numbers: The number of each column. Default: consecutive from 1.

    Returns:
        The names.
    """
    names: dict[str, None] = {}
    for number, cell in zip(column_numbers or itertools.count(1), header, strict=False):
        name = base = _format_cell(cell) or f"column_{number}"
        suffixes = itertools.count(1)
        while name in names:
            name = f"{base}.{next(suffixes)}"
        names[name] = None
    return list(names)


def _is_number_or_date(cell: Any) -> bool:
    return isinstance(cell, datetime.date) or bool(_NUMBER_OR_DATE.fullmatch(_format_cell(cell)))


def _is_label_row(header: Row, row: Row, data_rows: Sequence[Row]) -> bool:
    """Return whether `row` describes the columns: it respells their names, or has text above numbers and dates."""
    if any(map(_is_number_or_date, row)):
        return False
    respelled_count, labels = 0, []
    for index, (name, cell) in enumerate(zip(header, map(_format_cell, row), strict=False)):
        if not cell:
            continue
        values = [other[index] for other in data_rows if index < len(other) and _format_cell(other[index])]
        if cell in values:
            continue
        respelled_count += re.sub(r"[\W_]", "", cell.lower()) == re.sub(r"[\W_]", "", _format_cell(name).lower())
        if len(values) >= _MIN_TYPED_VALUES and all(map(_is_number_or_date, values)):
            labels.append(cell)
    # "NA" is a missing value, and "(3)" or "1e3" is a number in another notation.
    labels = [label for label in labels if label.lower() not in MISSING_WORDS and not _SHORT_VALUE.fullmatch(label)]
    return respelled_count + len(set(labels)) >= 2 or any(map(_LABEL.fullmatch, labels))


def is_total_row(row: Row) -> bool:
    """Check whether a row holds totals.

    Args:
        row: The cells of the last row of a table.

    Returns:
        True if it starts with one of `TOTAL_LABELS`, and otherwise has only numbers and empty cells.
    """
    cells = [cell for cell in row[1:] if _format_cell(cell)]
    return row[0] in TOTAL_LABELS and bool(cells) and all(map(_is_number_or_date, cells))


def warn_of_total_row(source: str) -> None:
    """Warn that the last row of a table is skipped.

    Args:
        source: The name of the table.
    """
    warnings.warn(f"The last row of {source} holds totals, so it is skipped.", ScholarWarning, stacklevel=2)


def count_header_rows(rows: Sequence[Row], settings: TableSettings, source: str | None = None) -> int:
    """Count the header and the rows of labels below it, which survey tools export.

    Args:
        rows: The first non-blank rows of the table, from the header on.
        settings: `header` and `header_rows` override the detection.
        source: The name of the table, for a warning about rows that are recognized only by their content.

    Returns:
        The number of leading rows that are not documents.
    """
    if not settings.header:
        return 0
    if settings.header_rows:
        return settings.header_rows
    candidates = range(1, min(len(rows), _MAX_LABEL_ROWS + 1))
    marked = [index for index in candidates if any(_EXPORT_MARKER.fullmatch(_format_cell(x)) for x in rows[index])]
    if marked:
        return marked[0] + 1
    is_label_row = partial(_is_label_row, rows[0], data_rows=rows[candidates.stop :])
    label_rows = list(itertools.takewhile(is_label_row, rows[1 : candidates.stop]))
    if source and any(row != rows[0] for row in label_rows):
        message = (
            f"{source} has {len(label_rows)} row(s) of column labels below the header, which are skipped: "
            f"{format_list([cell for cell in label_rows[0] if _format_cell(cell)], 3)}. "
            "If they are documents, give --header_rows=1."
        )
        warnings.warn(message, ScholarWarning, stacklevel=2)
    return 1 + len(label_rows)
