"""Atomic writers for the commands' tables, JSON and text files."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scholar_jax.io.files import write_file_atomically

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^-\d+(\.\d+)?$"


def _escape_formulas(values: Any) -> Any:
    """Prefix ' to the strings in `values` that a spreadsheet would evaluate as formulas."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if values.type not in (pa.string(), pa.large_string()):
        return values
    is_formula = pc.and_not(pc.match_substring_regex(values, _FORMULA), pc.match_substring_regex(values, _NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(values, 0, 0, "'"), values)


def write_table(path: Path, table: "pd.DataFrame | Iterable[pa.Table]", suffixes: Sequence[str] | None = None) -> None:
    """Write a table as CSV, Parquet or both.

    Args:
        path: The output file.
        table: A pandas frame, or a stream of Arrow tables with one schema.
        suffixes: The formats to write, each replacing the suffix of `path`. Default: that suffix.
    """
    import pyarrow as pa
    from narwhals.dependencies import is_pandas_dataframe
    from pyarrow import csv, parquet

    if is_pandas_dataframe(table):
        frame: Any = table
        object_dtypes = {name: "str" for name, dtype in frame.dtypes.items() if dtype == "object"}
        table = [pa.Table.from_pandas(frame.astype(object_dtypes), preserve_index=False)]
    with ExitStack() as stack:
        # Every writer is closed before any file is renamed to its final path.
        temporary_paths = {
            x: stack.enter_context(write_file_atomically(path.with_suffix(x))) for x in suffixes or [path.suffix]
        }
        writers: dict[str, Any] = {}
        for block in table:
            for suffix, temporary_path in temporary_paths.items():
                output_block, writer, options = block, parquet.ParquetWriter, {"use_dictionary": False}
                if suffix == ".csv":
                    header = _escape_formulas(pa.array(block.column_names, pa.string())).to_pylist()
                    output_block, writer, options = (
                        pa.table([*map(_escape_formulas, block.columns)], header),
                        csv.CSVWriter,
                        {},
                    )
                if suffix not in writers:
                    writers[suffix] = stack.enter_context(writer(str(temporary_path), output_block.schema, **options))
                writers[suffix].write_table(output_block)


def _to_json_value(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_json(value: Any) -> str:
    """Serialize `value`, which may contain arrays, as JSON. Non-finite numbers become null."""
    return json.dumps(_to_json_value(value), indent=2, allow_nan=False) + "\n"


def write_text(path: Path, text: str) -> None:
    """Atomically write `text` to `path` in UTF-8."""
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
