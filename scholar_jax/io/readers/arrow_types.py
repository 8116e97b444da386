"""Replacing Arrow's struct and extension types with types that convert to pandas and to CSV."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from scholar_jax.io.cells import TEXT, to_array
from scholar_jax.io.readers.headers import make_column_names


def _is_extension(data_type: pa.DataType) -> bool:
    return isinstance(data_type.value_type if pa.types.is_dictionary(data_type) else data_type, pa.BaseExtensionType)


def _simplify_field(field: pa.Field) -> Iterator[pa.Field]:
    if pa.types.is_struct(field.type):
        for child in field.flatten():
            yield from _simplify_field(child)
    elif _is_extension(field.type):
        is_dictionary = pa.types.is_dictionary(field.type)
        yield pa.field(field.name, pa.dictionary(field.type.index_type, TEXT) if is_dictionary else TEXT)
    else:
        yield field


def _format_extension_array(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        return pa.DictionaryArray.from_arrays(array.indices, _format_extension_array(array.dictionary))
    if not array.type.extension_name.startswith("pandas."):
        return to_array([None if value is None else str(value) for value in array.to_pylist()], TEXT)
    return to_array(array.to_pandas().astype("str").tolist(), TEXT)


def _simplify_column(column: pa.ChunkedArray) -> Iterator[Any]:
    if pa.types.is_struct(column.type):
        for child in column.flatten():
            yield from _simplify_column(child)
    else:
        yield _format_extension_array(column.combine_chunks()) if _is_extension(column.type) else column


def simplify_schema(schema: pa.Schema) -> pa.Schema:
    """Compute the schema that `simplify_table` returns.

    Args:
        schema: The schema of its argument.

    Returns:
        The schema, with unique names.
    """
    fields = [simple_field for field in schema for simple_field in _simplify_field(field)]
    names = [field.name for field in fields]
    names = names if len(set(names)) == len(names) else make_column_names(names)
    return pa.schema(zip(names, (field.type for field in fields), strict=True))


def simplify_table(table: pa.Table) -> pa.Table:
    """Split structs into columns with dotted names, and format intervals, periods and UUIDs as strings.

    Args:
        table: Any table.

    Returns:
        A table with the same rows.
    """
    columns = [simple_column for column in table.columns for simple_column in _simplify_column(column)]
    return pa.table(columns, schema=simplify_schema(table.schema))
