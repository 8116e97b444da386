"""The records in a JSON value: an array, any `orient` of pandas, or an API response that wraps an array."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.io.names import format_list, has_column, normalize_name
from scholar_jax.io.readers.headers import make_column_names

Record = dict[str, Any]
_MAX_WRAPPER_DEPTH = 4
_SAMPLE_RECORDS = 100
_ABSENT = object()


def _get_field(record: Any, name: str) -> Any:
    """Return the value at a dotted name, ignoring letter case, or `_ABSENT`."""
    name = normalize_name(name)
    for key, value in record.items() if isinstance(record, dict) else ():
        if normalize_name(key) == name:
            return value
        if name.startswith(prefix := normalize_name(key) + "."):
            return _get_field(value, name.removeprefix(prefix))
    return _ABSENT


def _has_field(records: list[Any], name: str) -> bool:
    return any(_get_field(record, name) is not _ABSENT for record in records[:_SAMPLE_RECORDS])


def _find_arrays(value: Record, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, list[Record]]]:
    for key, item in value.items():
        if isinstance(item, list) and item and isinstance(item[0], dict):
            yield prefix + key, item
        elif isinstance(item, dict) and depth < _MAX_WRAPPER_DEPTH:
            yield from _find_arrays(item, f"{prefix}{key}.", depth + 1)


def find_wrapped_records(value: Record, text_column: str) -> dict[str, list[Record]]:
    """Find the arrays of documents inside an object that is not a document itself.

    Args:
        value: The object.
        text_column: The field that a document has.

    Returns:
        Each array by its dotted name.
    """
    if _get_field(value, text_column) is not _ABSENT:
        return {}
    return {name: array for name, array in _find_arrays(value) if _has_field(array, text_column)}


def _add_ids(records: list[Record], index: list[Any]) -> list[Record]:
    """Use an index as the `id` column, unless it is the row numbers or the records have ids."""
    ids = list(map(str, index))
    if ids == list(map(str, range(len(records)))) or len(set(ids)) != len(records) or _has_field(records, "id"):
        return records
    return [{"id": row_id, **record} for row_id, record in zip(ids, records, strict=True)]


def _convert_rows(header: list[Any], rows: list[Any], path: Path) -> list[Record]:
    names = make_column_names(header)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise ScholarError(f"Row {number} of {path} is not an array of {len(names)} values.")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _convert_array(array: list[Any], path: Path, settings: TableSettings) -> list[Any]:
    if array and all(item is None or isinstance(item, str) for item in array):
        return [{"text": item} for item in array]
    if array and isinstance(array[0], list):  # orient="values"
        if settings.header and has_column(array[0], settings.text):
            return _convert_rows(array[0], array[1:], path)
        return _convert_rows([None] * len(array[0]), array, path)
    return array


def _convert_columns(columns: dict[str, Record]) -> list[Record]:
    index = list({key: None for column in columns.values() for key in column})
    return _add_ids([{name: column.get(key) for name, column in columns.items()} for key in index], index)


def extract_records(value: Any, path: Path, settings: TableSettings) -> list[Any]:
    """Extract the rows from a file's only JSON value.

    Args:
        value: The parsed value.
        path: The file, for error messages.
        settings: The location of the `text` column tells which shape the value has.

    Returns:
        An object for each row. The caller refuses items of other types.
    """
    if not isinstance(value, dict):
        return _convert_array(value, path, settings) if isinstance(value, list) else [value]
    text, items = _get_field(value, settings.text), list(value.values())
    if not items or not (text is _ABSENT or isinstance(text, dict | list)):
        return [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):  # orient="split"
        return _add_ids(_convert_rows(value["columns"], value["data"], path), value.get("index") or [])
    are_objects = all(isinstance(item, dict) for item in items)
    if are_objects and text is _ABSENT and _has_field(items, settings.text):  # orient="index"
        return _add_ids(items, list(value))
    if len(arrays := find_wrapped_records(value, settings.text)) > 1 and "data" not in arrays:
        raise ScholarError(
            f"{path} has several arrays of documents: {format_list(list(arrays))}. Save one to a separate file."
        )
    if arrays:  # orient="table", and API responses
        return arrays.get("data") or next(iter(arrays.values()))
    if are_objects and all(item.keys() == items[0].keys() for item in items):  # orient="columns"
        is_index = text is _ABSENT and all(key.isdigit() for key in value)
        return items if is_index else _convert_columns(value)
    if all(isinstance(item, list) and len(item) == len(items[0]) for item in items) and text is not _ABSENT:
        is_token_list = len(items) == 1 and all(isinstance(token, str) and " " not in token for token in items[0])
        return [value] if is_token_list else [dict(zip(value, row, strict=True)) for row in zip(*items, strict=True)]
    # Without the text column, the longest array gives the most useful list of columns for the error message.
    arrays = dict(_find_arrays(value)) if text is _ABSENT else {}
    return arrays.get("data") or max(arrays.values(), key=len, default=[value])
