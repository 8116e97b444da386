"""The interface of a reader, and the batching that readers share."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from scholar_jax.config.tables import TableSettings

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_BYTES = 24 << 20
BATCH_ROWS = 100_000
T = TypeVar("T")


def group_into_batches(sized_items: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Group items into lists that end at `BATCH_BYTES` or `BATCH_ROWS`.

    Args:
        sized_items: Each item with its approximate size in bytes.

    Returns:
        The batches, in order.
    """
    batch: list[T] = []
    batch_bytes = 0
    for item, size in sized_items:
        batch.append(item)
        batch_bytes += size
        if batch_bytes >= BATCH_BYTES or len(batch) >= BATCH_ROWS:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


def compute_batch_rows(row_count: int, byte_count: int) -> int:
    """Compute how many rows of a table fit in one batch.

    Args:
        row_count: The number of rows in the table.
        byte_count: The size of the table.

    Returns:
        A row count from 1 to `BATCH_ROWS`.
    """
    return max(1, min(BATCH_ROWS, row_count * BATCH_BYTES // max(byte_count, 1)))


class Reader(ABC):
    """A source of rows.

    Args:
        path: The file or directory to read.
        settings: Its layout.
    """

    def __init__(self, path: Path, settings: TableSettings) -> None:
        self.path, self.settings = path, settings

    @abstractmethod
    def read_names(self) -> list[str]:
        """Return the column names, reading as little as possible."""

    @abstractmethod
    def read_schema(self) -> pa.Schema:
        """Return the schema of every batch."""

    @abstractmethod
    def read_batches(self) -> Iterator[pa.Table]:
        """Yield the rows in order, about `BATCH_BYTES` at a time."""


class StringReader(Reader):
    """A format in which every cell is a string, and an empty string is a missing value."""

    @abstractmethod
    def read_rows(self) -> Iterator[Sequence[str]]:
        """Yield each row, with one cell for each column."""

    def read_schema(self) -> pa.Schema:
        import pyarrow as pa

        return pa.schema(dict.fromkeys(self.read_names(), pa.large_string()))

    def read_batches(self) -> Iterator[pa.Table]:
        import pyarrow as pa

        schema, rows = self.read_schema(), self.read_rows()
        width = len(schema)
        while True:
            cells: list[str] = []  # flat, since a list for each row would trigger many garbage collections
            size = 0
            for row in itertools.islice(rows, BATCH_ROWS):
                cells += row
                if (size := size + len("".join(row)) + 50 * width) >= BATCH_BYTES:
                    break
            if not cells:
                return
            yield pa.table([[cell or None for cell in cells[index::width]] for index in range(width)], schema=schema)


class InMemoryReader(Reader):
    """A format whose whole table is loaded at once."""

    @abstractmethod
    def read_table(self) -> pa.Table:
        """Return all rows."""

    @cached_property
    def _table(self) -> pa.Table:
        return self.read_table()

    def read_names(self) -> list[str]:
        return self._table.column_names

    def read_schema(self) -> pa.Schema:
        return self._table.schema

    def read_batches(self) -> Iterator[pa.Table]:
        step = compute_batch_rows(len(self._table), self._table.get_total_buffer_size())
        return (self._table.slice(start, step) for start in range(0, len(self._table), step))
