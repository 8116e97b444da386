"""The ids, other columns and raw text of a corpus's documents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.io.documents import DocumentBatch, find_id_column, format_binary_ids, to_list
from scholar_jax.io.readers.arrow_types import simplify_table
from scholar_jax.io.readers.frames import convert_series
from scholar_jax.io.tables import read_batches

if TYPE_CHECKING:
    import pandas as pd


def check_unique_ids(ids: "pa.Array | pa.ChunkedArray") -> pa.Array:
    """Return `ids` as one array. Raises `ScholarError` for a duplicate; missing ids are allowed."""
    ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
    ids = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
    if pa.types.is_nested(ids.type):
        raise ScholarError(f"Ids must be text or numbers, not {ids.type}.")
    present = ids.drop_null()
    if len(present) > 1 and len(value_counts := present.value_counts()) < len(present):
        repeated = value_counts[int(value_counts.field("counts").to_numpy().argmax())].as_py()
        raise ScholarError(
            f"The id {repeated['values']!r} is on {repeated['counts']} rows. Ids must be unique: "
            "name another column with `id`, or rename this one to use row numbers."
        )
    return ids


def _concatenate_chunks(parts: list[Any]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


@dataclass(frozen=True, eq=False)
class Records:
    """The records of documents. Columns and texts are read on demand, since they may be on disk.

    Attributes:
        ids: One id for each document.
        columns: Returns the columns other than the text and the id.
        texts: Returns the raw documents at the given rows.
    """

    ids: "pa.Array | None" = None
    columns: "Callable[[], pd.DataFrame] | None" = None
    texts: Callable[[Sequence[int]], list[Any]] | None = None

    @classmethod
    def from_batches(cls, batches: Sequence[DocumentBatch]) -> "Records":
        """Return the records of `batches`, which stay in memory."""
        if not batches:
            return cls()
        first = batches[0]
        texts = first.texts if len(batches) == 1 else _concatenate_chunks([batch.texts for batch in batches])
        ids = None if first.ids is None else check_unique_ids(_concatenate_chunks([batch.ids for batch in batches]))
        tables = [batch.columns for batch in batches]
        columns = None if first.columns is None else lambda: to_frame(pa.concat_tables(tables))
        return cls(ids, columns, lambda rows: [to_list(texts[row : row + 1])[0] for row in rows])

    def with_metadata(self, metadata: Any, num_documents: int, settings: TableSettings) -> "Records":
        """Add columns by position, replacing those of the same name.

        Args:
            metadata: A frame or a path, or None to add nothing.
            num_documents: The number of rows that `metadata` must have.
            settings: How to read `metadata`, and the name of its id column.

        Returns:
            The extended records.
        """
        if metadata is None:
            return self
        import pandas as pd

        if isinstance(metadata, pd.DataFrame | pd.Series | dict):
            frame = pd.DataFrame(metadata).reset_index(drop=True).rename(columns=str)
        else:
            frame = to_frame(pa.concat_tables(read_batches(metadata, settings)))
        if len(frame) != num_documents:
            raise ScholarError(f"There are {num_documents:,} documents, but the metadata has {len(frame):,} rows.")
        ids, read_columns = self.ids, self.columns
        if ids is None and (name := find_id_column(list(frame.columns), settings)):
            column = frame.pop(name)
            is_binary = pd.api.types.infer_dtype(column) == "bytes"
            array = convert_series(column.astype("str") if column.dtype == object and not is_binary else column)
            ids = check_unique_ids(format_binary_ids(simplify_table(pa.table({name: array}))[0]))
        return replace(self, ids=ids, columns=lambda: read_columns().assign(**frame) if read_columns else frame)


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """Convert a table to pandas, without rounding integers that a float cannot hold.

    Args:
        table: The columns.

    Returns:
        A frame with a range index.
    """
    import pandas as pd

    frame = table.replace_schema_metadata().to_pandas()
    nullable_types = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    for index, column in enumerate(table.columns):
        if column.null_count and column.type in nullable_types and frame.iloc[:, index].abs().max() >= 2**53:
            frame.isetitem(index, column.to_pandas(types_mapper=nullable_types.get))
    return frame
