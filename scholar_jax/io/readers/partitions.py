"""Partitioned datasets, as Spark, Hive and `to_parquet(partition_cols=...)` write them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from scholar_jax.io.input_files import get_format_suffix
from scholar_jax.io.readers.base import Reader

if TYPE_CHECKING:
    import pyarrow as pa

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def exclude_writer_files(root: Path, files: Sequence[Path]) -> list[Path]:
    """Exclude the temporary files and logs that the writer of a dataset leaves.

    Args:
        root: The directory of the dataset.
        files: The files under it.

    Returns:
        The files outside `_temporary`. In a Parquet dataset, no part of their paths starts with `_`, as in pyarrow.
    """
    parts = {file: file.parts[len(root.parts) :] for file in files}
    data_files = [file for file in files if not any(part.startswith("_") for part in parts[file])]
    if any(get_format_suffix(file) in (".parquet", ".pq") for file in data_files):
        return data_files
    return [file for file in files if "_temporary" not in parts[file]]


def add_partition_columns(root: Path, reader: Reader) -> Reader:
    """Add a column for each directory named `column=value` above a table.

    Args:
        root: The directory of the dataset.
        reader: The reader of one file under it.

    Returns:
        A reader with the added columns; `reader` itself if there are none.
    """
    values: dict[str, str | int | None] = {}
    for directory in reader.path.parts[len(root.parts) : -1]:
        name, equals, value = map(unquote, directory.partition("="))
        if name and equals and name not in reader.read_names():
            values[name] = int(value) if _INTEGER.fullmatch(value) else None if value == _NULL_PARTITION else value
    return _PartitionReader(reader, values) if values else reader


class _PartitionReader(Reader):
    def __init__(self, reader: Reader, values: dict[str, str | int | None]) -> None:
        super().__init__(reader.path, reader.settings)
        self._reader, self._values = reader, values

    def read_names(self) -> list[str]:
        return [*self._reader.read_names(), *self._values]

    def read_schema(self) -> pa.Schema:
        import pyarrow as pa

        from scholar_jax.io.cells import get_cell_type

        return pa.schema([*self._reader.read_schema(), *((name, get_cell_type(x)) for name, x in self._values.items())])

    def read_batches(self) -> Iterator[pa.Table]:
        import pyarrow as pa

        from scholar_jax.io.cells import get_cell_type

        for batch in self._reader.read_batches():
            for name, value in self._values.items():
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, get_cell_type(value)), len(batch)))
            yield batch
