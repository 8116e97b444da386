"""Excel workbooks. Cells are held sparsely, so memory does not depend on the extent of a sheet's formatting."""

from __future__ import annotations

import bisect
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.names import find_column, format_list, has_column, normalize_name
from scholar_jax.io.readers import headers
from scholar_jax.io.readers.base import InMemoryReader
from scholar_jax.io.readers.workbook_xml import check_workbook_size, scan_worksheet

if TYPE_CHECKING:
    import pyarrow as pa

MAX_SHEET_CELLS = 100_000_000  # non-blank rows × non-blank columns
Rows = dict[int, dict[int, Any]]  # the values by row number and column number, both from 1


class _Sheet(NamedTuple):
    title: str
    rows: Rows
    merged_ranges: list[str]
    formula_cells: list[str]  # those without a stored value


def _read_cells(worksheet: Any) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield the number and the values of each non-blank row."""
    from openpyxl.utils.escape import unescape

    worksheet.reset_dimensions()  # some programs write a wrong size
    for row_number, row in enumerate(worksheet.values, 1):
        if empty_count := row.count(None):
            values = ((number, value) for number, value in enumerate(row, 1) if value is not None)
            cells = dict(itertools.islice(values, len(row) - empty_count))  # stops at the last value
        else:
            cells = dict(enumerate(row, 1))
        is_blank = True
        for number, value in cells.items():
            if type(value) is str and "_x" in value:  # a carriage return is stored as _x000D_
                cells[number] = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            is_blank = is_blank and type(value) is str and not value.strip()
        if not is_blank:
            yield row_number, cells


def _list_columns(rows: Rows) -> list[int]:
    return sorted(set().union(*rows.values()))


def _make_head(rows: Rows, row_numbers: list[int]) -> list[list[Any]]:
    head = {number: rows[number] for number in row_numbers[: headers.HEAD_ROWS]}
    columns = _list_columns(head)
    return [[cells.get(column) for column in columns] for cells in head.values()]


def _fill_merged_ranges(sheet: _Sheet, header_number: int) -> int:
    """Copy each merged value across its range, in non-blank rows. Return the last row merged with the header."""
    from openpyxl.utils import range_boundaries

    row_numbers, columns, last_header_number = list(sheet.rows), _list_columns(sheet.rows), header_number
    for left, top, right, bottom in map(range_boundaries, sheet.merged_ranges):
        if (value := sheet.rows.get(top, {}).get(left)) is None:
            continue
        cells = dict.fromkeys(columns[bisect.bisect_left(columns, left) : bisect.bisect(columns, right)], value)
        for number in row_numbers[bisect.bisect_left(row_numbers, top) : bisect.bisect(row_numbers, bottom)]:
            sheet.rows[number] |= cells
        if top == header_number:
            last_header_number = max(last_header_number, bottom)
    return last_header_number


class WorkbookReader(InMemoryReader):
    """The sheet named by `sheet`, or else the first visible one that has the text column."""

    def _choose_sheet(self, worksheets: dict[str, Any]) -> str:
        if self.settings.sheet:
            return find_column(worksheets, self.settings.sheet, "sheet")

        def score_sheet(title: str) -> tuple[bool, bool]:
            head = [cells.values() for _, cells in itertools.islice(_read_cells(worksheets[title]), headers.HEAD_ROWS)]
            return any(has_column(row, self.settings.text) for row in head), bool(head)

        visible_titles = [title for title, worksheet in worksheets.items() if worksheet.sheet_state == "visible"]
        return max(visible_titles or worksheets, key=score_sheet)

    def _load_sheet(self, max_rows: int | None) -> _Sheet:
        from openpyxl.reader.excel import ExcelReader

        try:
            with warnings.catch_warnings(action="ignore"), self.path.open("rb") as stream:  # about dropped styles
                check_workbook_size(zipfile.ZipFile(stream), self.path)
                reader = ExcelReader(stream, read_only=True, data_only=True)
                reader.read()
                title = self._choose_sheet({worksheet.title: worksheet for worksheet in reader.wb.worksheets})
                part = next(relation.target for sheet, relation in reader.parser.find_sheets() if sheet.name == title)
                rows = dict(itertools.islice(_read_cells(reader.wb[title]), max_rows))
                sheet = _Sheet(title, rows, *scan_worksheet(reader.archive, part, self.path))
        except (ScholarError, MemoryError):
            raise
        except Exception as error:  # the zip, XML and openpyxl layers each raise their own types
            raise ScholarError(f"Cannot read {self.path} as an Excel workbook: {error}") from None
        if not rows:
            raise ScholarError(f"The sheet {title!r} of {self.path} is empty.")
        if (cell_count := len(rows) * len(_list_columns(rows))) > MAX_SHEET_CELLS:
            raise ScholarError(
                f"The sheet {title!r} of {self.path} has {cell_count:,} cells; the limit is {MAX_SHEET_CELLS:,}. "
                "Delete the columns that are not needed."
            )
        return sheet

    def _split_header(self, sheet: _Sheet, source: str | None = None) -> tuple[dict[int, str], list[int]]:
        """Return the name of each column by its number, and the numbers of the data rows."""
        rows, row_numbers, header_numbers = sheet.rows, list(sheet.rows), []
        if self.settings.header:
            row_numbers = row_numbers[headers.find_header_index(_make_head(rows, row_numbers), self.settings.text) :]
        # Counted before filling, which would repeat the header's cells in the row below it.
        header_count = headers.count_header_rows(_make_head(rows, row_numbers), self.settings, source)
        last_header_number = _fill_merged_ranges(sheet, row_numbers[0])
        if self.settings.header:
            header_numbers = row_numbers[: bisect.bisect(row_numbers, last_header_number)]
        columns = _list_columns({number: rows[number] for number in row_numbers})
        header = []
        for column in columns:
            cells = dict.fromkeys(rows[number].get(column) for number in header_numbers)
            header.append(" ".join(str(cell).strip() for cell in cells if headers.count_filled_cells([cell])))
        names = dict(zip(columns, headers.make_column_names(header, columns), strict=True))
        return names, row_numbers[max(header_count, len(header_numbers)) :]

    def _report_formulas(self, sheet: _Sheet, names: dict[int, str]) -> None:
        from openpyxl.utils import coordinate_to_tuple

        columns = {cell: names.get(coordinate_to_tuple(cell)[1], "") for cell in sheet.formula_cells}
        text_cells = [
            cell for cell, name in columns.items() if normalize_name(name) == normalize_name(self.settings.text)
        ]
        message = (
            f"The sheet {sheet.title!r} of {self.path} has formulas with no stored value, in "
            f"{format_list(text_cells or sheet.formula_cells, 4)}. Open and save it in Excel to compute them."
        )
        if text_cells:
            raise ScholarError(message)
        if columns:
            affected_columns = format_list(list(dict.fromkeys(columns.values())))
            warnings.warn(f"{message} They are missing values of {affected_columns}.", ScholarWarning, stacklevel=2)

    def read_names(self) -> list[str]:
        return list(self._split_header(self._load_sheet(headers.HEAD_ROWS))[0].values())

    def read_table(self) -> pa.Table:
        import pyarrow as pa

        from scholar_jax.io.cells import to_array

        sheet = self._load_sheet(None)
        names, row_numbers = self._split_header(sheet, f"{self.path}")
        self._report_formulas(sheet, names)
        rows = [sheet.rows[number] for number in row_numbers]
        if rows and headers.is_total_row([rows[-1].get(column) for column in names]):
            headers.warn_of_total_row(f"{self.path}")
            rows.pop()
        return pa.table({name: to_array([row.get(column) for row in rows]) for column, name in names.items()})
