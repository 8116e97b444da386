"""What openpyxl's streaming mode does not report: oversized parts, merged ranges and formulas without a value."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from scholar_jax.errors import ScholarError
from scholar_jax.io.readers import limits

MAX_WORKBOOK_BYTES = 2_000_000_000  # uncompressed
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
_UNCOMPUTED_FORMULA = re.compile(
    rb"""<(?:\w+:)?c\s(?![^>]*\bt=["']str["'])[^>]*?\br=["']([A-Z]+[0-9]+)[^>]*>\s*"""  # t="str" stores an empty string
    rb"""<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*</(?:\w+:)?f>)\s*(?!<(?:\w+:)?(?:v>[^<]|is>))<"""
)


def _read_chunks(archive: zipfile.ZipFile, part: str, path: Path) -> Iterator[bytes]:
    """Yield an XML part in chunks that end after a row, a shared string or a merged range."""
    pending = b""
    with archive.open(part) as stream:
        while chunk := stream.read(limits.CHUNK_LENGTH):
            pending += chunk
            end = max(pending.rfind(tag) for tag in (b"row>", b"si>", b"mergeCell ")) + 1
            if end:
                end = pending.rfind(b"<", 0, end)
                yield pending[:end]
                pending = pending[end:]
            if len(pending) > limits.MAX_CELL_LENGTH:
                raise limits.make_length_error(f"A row of {path}")
    yield pending


def check_workbook_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse a workbook above `MAX_WORKBOOK_BYTES`, or with a row above the limit for a cell.

    Args:
        archive: The workbook.
        path: Its path, for error messages.
    """
    parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
    if (size := sum(part.file_size for part in parts)) > MAX_WORKBOOK_BYTES:
        raise ScholarError(
            f"{path} has {size:,} bytes uncompressed; the limit is {MAX_WORKBOOK_BYTES:,}. Save it as CSV."
        )
    for part in parts:
        if part.file_size > limits.MAX_CELL_LENGTH and re.search("worksheets/|sharedStrings", part.filename):
            for _ in _read_chunks(archive, part.filename, path):
                pass


def scan_worksheet(archive: zipfile.ZipFile, part: str, path: Path) -> tuple[list[str], list[str]]:
    """Find the merged ranges of a worksheet, and its formulas that have no stored value.

    Args:
        archive: The workbook.
        part: The name of the worksheet's XML file in `archive`.
        path: The workbook's path, for error messages.

    Returns:
        The ranges, such as "A2:A9", and the coordinates of the formulas, such as "B2".
    """
    merged_ranges, formula_cells = [], []
    for chunk in _read_chunks(archive, part, path):
        if b"mergeCell" in chunk:
            merged_ranges += _MERGED_RANGE.findall(chunk)
        for row in chunk.split(b"row>"):
            if b"f>" in row or b"f t=" in row:  # a formula, or a reference to a shared one
                formula_cells += _UNCOMPUTED_FORMULA.findall(row)
    return [reference.decode() for reference in merged_ranges], [reference.decode() for reference in formula_cells]
