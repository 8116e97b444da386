"""Any source of documents as a stream of Arrow tables with one schema."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.input_files import get_format_suffix, list_files
from scholar_jax.io.names import find_column, format_list, has_column, normalize_name
from scholar_jax.io.readers import limits
from scholar_jax.io.readers.base import Reader
from scholar_jax.io.readers.delimited import DelimitedReader
from scholar_jax.io.readers.frames import FrameReader
from scholar_jax.io.readers.json_records import JsonReader
from scholar_jax.io.readers.parquet import ParquetReader
from scholar_jax.io.readers.partitions import add_partition_columns, exclude_writer_files
from scholar_jax.io.readers.statistical import READSTAT_FUNCTIONS, RDataReader, ReadStatReader
from scholar_jax.io.readers.text import DirectoryReader, make_text_file_reader
from scholar_jax.io.readers.workbooks import WorkbookReader

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["TABLE_READERS", "find_column", "is_table_source", "read_batches", "read_column_names"]

TABLE_READERS: dict[str, type[Reader]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), DelimitedReader),
    **dict.fromkeys((".jsonl", ".jsonlist", ".ndjson", ".json"), JsonReader),
    **dict.fromkeys((".parquet", ".pq"), ParquetReader),
    **dict.fromkeys((".xlsx", ".xlsm"), WorkbookReader),
    **dict.fromkeys(READSTAT_FUNCTIONS, ReadStatReader),
    **dict.fromkeys((".rds", ".rda", ".rdata"), RDataReader),
}
_STATISTICAL_READERS = (ReadStatReader, RDataReader)
_TEXT_SUFFIXES = ("", ".txt", ".text", ".md", ".rst", ".html", ".htm", ".eml")
_FORMAT_NAMES = "CSV, TSV, JSON, Parquet, Excel (.xlsx), Stata, SPSS, SAS, R data or plain text (.txt)"


def is_table_source(source: Any) -> bool:
    """Return whether `source` must be read as a table, and not as an iterable of documents.

    This includes frames that no reader supports, which would otherwise be iterated as their column names.
    """
    return isinstance(source, str | os.PathLike | Mapping) or hasattr(source, "columns")


def _make_file_reader(path: Path, settings: TableSettings) -> Reader:
    suffix = get_format_suffix(path)
    if suffix in TABLE_READERS:
        return TABLE_READERS[suffix](path, settings)
    if suffix not in _TEXT_SUFFIXES and not settings.separator:
        raise ScholarError(f"Cannot read {path}: save it as {_FORMAT_NAMES}.")
    return make_text_file_reader(path, settings)


def _make_readers(source: Any, settings: TableSettings, warn: bool = False) -> Sequence[Reader]:
    if not isinstance(source, str | os.PathLike):
        return [FrameReader(source)]
    root, files = list_files(source)
    if root is None:
        return [_make_file_reader(files[0], settings)]
    files = exclude_writer_files(root, files)
    table_files = [file for file in files if get_format_suffix(file) in TABLE_READERS]
    text_files = [
        file for file in files if get_format_suffix(file) in _TEXT_SUFFIXES or get_format_suffix(file)[1:].isdigit()
    ]
    # A Stata or R file is often a copy of the other files, so it is skipped if they include tables or more texts.
    other_tables = [file for file in table_files if TABLE_READERS[get_format_suffix(file)] not in _STATISTICAL_READERS]
    if other_tables or len(text_files) > len(table_files):
        table_files = other_tables
    tables = [add_partition_columns(root, _make_file_reader(file, settings)) for file in table_files]
    without_text = [table.path for table in tables if not has_column(table.read_names(), settings.text)]
    if 0 < len(without_text) < len(tables):
        raise ScholarError(f"{without_text[0]} has no column {settings.text!r}, unlike the other tables in {source}.")
    if tables and not (without_text and len(text_files) > len(tables)):
        readers, used_files = tables, table_files
    elif text_files:
        readers, used_files = [DirectoryReader(root, settings, text_files)], text_files
    else:
        raise ScholarError(f"{source} contains no file that is {_FORMAT_NAMES}.")
    if warn and len(used_files) < len(files):
        skipped = sorted(file.name for file in set(files).difference(used_files))
        warnings.warn(f"These files in {source} are not read: {format_list(skipped)}.", ScholarWarning, stacklevel=3)
    return readers


def _map_column_names(names_by_file: Sequence[list[str]]) -> list[dict[str, str]]:
    """Return, for each file, its name for each column, keyed by the spelling in the first file that has the column."""
    first_spellings: dict[str, str] = {}
    name_maps = []
    for names in names_by_file:
        shared_names = [first_spellings.get(normalize_name(name), name) for name in names]
        name_maps.append(dict(zip(shared_names if len(set(shared_names)) == len(names) else names, names, strict=True)))
        first_spellings = {normalize_name(name): name for name in names} | first_spellings
    return name_maps


def read_column_names(source: Any, settings: TableSettings) -> list[str]:
    """Read the names of a source's columns from its headers.

    Args:
        source: A file, a directory, a glob or a frame.
        settings: Its layout.

    Returns:
        The names, in order.
    """
    name_maps = _map_column_names([reader.read_names() for reader in _make_readers(source, settings)])
    return list({name: None for name_map in name_maps for name in name_map})


def _cast_column(batch: pa.Table, name: str | None, data_type: pa.DataType) -> Any:
    import pyarrow as pa

    from scholar_jax.io.cells import to_array

    if name is None:
        return pa.nulls(len(batch), data_type)
    if batch[name].type == data_type:
        return batch[name]
    try:
        return batch[name].cast(data_type)
    except pa.ArrowException:
        return to_array(batch[name].to_pylist(), data_type)


def _check_cell_lengths(batch: pa.Table, path: Path) -> None:
    import pyarrow as pa

    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if column.type in (pa.string(), pa.large_string()) and column.nbytes > limits.MAX_CELL_LENGTH:
            import pyarrow.compute as pc

            if (pc.max(pc.utf8_length(column)).as_py() or 0) > limits.MAX_CELL_LENGTH:
                raise limits.make_length_error(f"A cell in the column {name!r} of {path}")


def read_batches(source: Any, settings: TableSettings) -> Iterator[pa.Table]:
    """Stream the rows of a source.

    Args:
        source: A file, a directory, a glob or a frame.
        settings: Its layout.

    Returns:
        Tables with one schema. A source without rows gives one empty table.
    """
    import pyarrow as pa

    from scholar_jax.io.cells import TEXT, find_common_type

    readers = _make_readers(source, settings, warn=True)
    schemas = [reader.read_schema() for reader in readers]
    name_maps = _map_column_names([schema.names for schema in schemas])
    types: dict[str, list[pa.DataType]] = {}
    for file_schema, name_map in zip(schemas, name_maps, strict=True):
        for name, data_type in zip(name_map, file_schema.types, strict=True):
            types.setdefault(name, []).append(TEXT if data_type == pa.string_view() else data_type)
    schema = pa.schema({name: find_common_type(data_types) for name, data_types in types.items()})
    is_empty = True
    for reader, name_map in zip(readers, name_maps, strict=True):
        for batch in reader.read_batches():
            is_empty = False
            if not isinstance(reader, FrameReader):
                _check_cell_lengths(batch, reader.path)
            yield pa.table([_cast_column(batch, name_map.get(x.name), x.type) for x in schema], schema=schema)
    if is_empty:
        yield schema.empty_table()
