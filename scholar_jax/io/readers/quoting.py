"""What a text table's quotes show beyond the parsed cells: missing values, and rows joined by stray quotes."""

import re
from collections.abc import Sequence

NULL_MARKERS = ("NA", "NULL", "\\N")  # R; SQL dumps
_UNQUOTED_BY_WRITERS = re.compile(r"[-+.0-9].*|TRUE|FALSE|NaN|Inf|")  # numbers, dates and Booleans


def find_quoted_cells(row: Sequence[str], raw_row: str, quote: str) -> list[bool]:
    """Find which cells were enclosed in quotes, which `csv.reader` does not report.

    Args:
        row: The parsed cells.
        raw_row: The text that they were parsed from.
        quote: The quote character.

    Returns:
        A flag for each cell.
    """
    flags, offset = [], 0
    for cell in row:
        while raw_row.startswith(" ", offset) and not cell.startswith(" "):
            offset += 1
        flags.append(raw_row.startswith(quote, offset))
        offset += len(cell) + 1 + (cell.count(quote) + 2 if flags[-1] else 0)
    return flags


def find_always_quoted_columns(
    rows: Sequence[Sequence[str]], raw_rows: Sequence[str], separator: str, quote: str
) -> list[int]:
    """Find the columns whose writer quotes every string, so that an unquoted `NA` is a missing value.

    Args:
        rows: The first rows of the table, with the header.
        raw_rows: The text that each was parsed from.
        separator: The separator between cells.
        quote: The quote character.

    Returns:
        The indices of the columns with a quoted cell that needs no quotes, and no unquoted string below the first row.
    """
    quoted_columns, unquoted_columns = set(), set()
    for row_index, (row, raw_row) in enumerate(zip(rows, raw_rows, strict=True)):
        for index, (cell, is_quoted) in enumerate(zip(row, find_quoted_cells(row, raw_row, quote), strict=True)):
            if is_quoted and not any(character in cell for character in (separator, quote, "\n", "\r")):
                quoted_columns.add(index)
            elif row_index and not (is_quoted or cell in NULL_MARKERS or _UNQUOTED_BY_WRITERS.fullmatch(cell)):
                unquoted_columns.add(index)
    return sorted(quoted_columns - unquoted_columns)


def is_punctuation(separator: str, text: str) -> bool:
    """Check whether a separator is used as in prose.

    Args:
        separator: The candidate separator.
        text: The first rows of a file.

    Returns:
        True for a comma or a semicolon that is mostly followed by a space.
    """
    return separator in ",;" and 2 * text.count(separator + " ") > text.count(separator)


def are_separate_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Check whether the lines of one multi-line row would be complete rows if quotes were ordinary characters.

    Args:
        lines: The lines of the row.
        separator: The separator between cells.
        width: The number of columns.

    Returns:
        True if the first line, the last line and most others have `width` cells.
    """

    def is_complete(line: str) -> bool:
        return line.count(separator) == width - 1 and not (separator in ",;" and separator + " " in line)

    if width < 2 or not (is_complete(lines[0]) and is_complete(lines[-1])):
        return False
    return 2 * sum(map(is_complete, lines)) > sum(not line.isspace() for line in lines)
