"""Tables that are already in memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from scholar_jax.errors import ScholarError
from scholar_jax.io.readers.base import InMemoryReader
from scholar_jax.io.readers.headers import make_column_names

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def convert_series(column: pd.Series) -> pa.Array:
    """Convert a pandas column to Arrow.

    Args:
        column: A column of any dtype.

    Returns:
        The values; strings if they have no common type.
    """
    import pyarrow as pa

    from scholar_jax.io.cells import to_array

    try:
        array = pa.array(column, from_pandas=True)
        # Arrow splits a string among lists into characters.
        if not (pa.types.is_list(array.type) and any(isinstance(value, str) for value in column)):
            return array
    except (pa.ArrowException, UnicodeError, OverflowError, TypeError):
        pass
    return to_array(column.astype(object).where(column.notna(), None).tolist())


class FrameReader(InMemoryReader):
    """A table in memory.

    Args:
        frame: A pandas or polars frame, or an Arrow table. A named pandas index becomes a column.
    """

    def __init__(self, frame: Any) -> None:
        import pyarrow as pa
        from narwhals.dependencies import is_into_dataframe, is_pandas_like_dataframe

        self._is_arrow = isinstance(frame, pa.Table | pa.RecordBatch)
        if not (self._is_arrow or is_into_dataframe(frame)):
            raise ScholarError(f"Expected a path, a DataFrame or an Arrow table, not {type(frame).__name__}.")
        self._is_pandas = is_pandas_like_dataframe(frame)
        if self._is_pandas:
            index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
            frame = frame.reset_index(index_names) if index_names else frame
        self.frame = frame

    def read_names(self) -> list[str]:
        return self._convert_frame(self.frame.slice(0, 1) if self._is_arrow else self.frame.head(1000)).column_names

    def read_table(self) -> pa.Table:
        return self._convert_frame(self.frame)

    def _convert_frame(self, frame: Any) -> pa.Table:
        import pyarrow as pa

        from scholar_jax.io.readers.arrow_types import simplify_table

        if self._is_pandas:
            names, columns = list(frame.columns), [convert_series(column) for _, column in frame.items()]
        else:
            table = frame if self._is_arrow else frame.to_arrow()
            names, columns = table.column_names, table.columns
        return simplify_table(pa.table(columns, names=make_column_names(names)))
