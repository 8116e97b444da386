"""Parquet files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from scholar_jax.errors import ScholarError
from scholar_jax.io.readers import limits
from scholar_jax.io.readers.base import Reader, compute_batch_rows

if TYPE_CHECKING:
    import pyarrow as pa


class ParquetReader(Reader):
    """One Parquet file, streamed."""

    @contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            if any(b"pandas." in b"".join((x.metadata or {}).values()) for x in pq.read_schema(self.path)):
                import pandas as pd

                pd.io.parquet.get_engine("pyarrow")  # registers the extension types of intervals and periods
            with pq.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ScholarError(f"Cannot read {self.path} as Parquet: {error}") from None

    def read_names(self) -> list[str]:
        return self.read_schema().names

    def read_schema(self) -> pa.Schema:
        from scholar_jax.io.readers.arrow_types import simplify_schema

        with self._open() as file:
            return simplify_schema(file.schema_arrow)

    def read_batches(self) -> Iterator[pa.Table]:
        import pyarrow as pa

        from scholar_jax.io.readers.arrow_types import simplify_table

        with self._open() as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            groups = [group for group in groups if group.num_rows]
            if any(group.total_byte_size > 4 * limits.MAX_CELL_LENGTH * group.num_rows for group in groups):
                raise limits.make_length_error(f"A row of {self.path}")
            batch_rows = min((compute_batch_rows(x.num_rows, x.total_byte_size) for x in groups), default=1)
            for batch in file.iter_batches(batch_rows):
                yield simplify_table(pa.Table.from_batches([batch]))
