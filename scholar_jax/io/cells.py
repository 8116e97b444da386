"""Arrow columns from Python values, which in JSON, spreadsheets and object columns may be of mixed types."""

import datetime
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

TEXT = pa.large_string()
COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def is_missing(value: Any) -> bool:
    """Return whether `value` is None or NaN."""
    return value is None or (isinstance(value, float) and value != value)


def get_cell_type(value: Any) -> pa.DataType:
    """Return the Arrow type for `value`: null if it is missing, and text if no other type applies."""
    if isinstance(value, str):
        return TEXT
    if is_missing(value):
        return pa.null()
    if isinstance(value, bool | np.bool_):
        return pa.bool_()
    if isinstance(value, numbers.Integral):
        return pa.int64() if abs(int(value)) < 2**63 else TEXT
    if isinstance(value, numbers.Real):
        return pa.float64()
    if isinstance(value, datetime.datetime):
        return pa.timestamp("us")
    if isinstance(value, COLLECTIONS):
        return pa.list_(find_common_type(map(get_cell_type, value), empty=pa.null()))
    return TEXT


def find_common_type(types: Iterable[pa.DataType], empty: pa.DataType = TEXT) -> pa.DataType:
    """Return the narrowest type that holds all `types`, or else text. Return `empty` if all are null."""
    distinct = set(types) - {pa.null()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else empty
    if any(isinstance(data_type, pa.ListType | pa.LargeListType) for data_type in distinct):
        return pa.list_(find_common_type(getattr(data_type, "value_type", data_type) for data_type in distinct))
    try:
        return pa.unify_schemas(
            [pa.schema({"": data_type}) for data_type in distinct], promote_options="permissive"
        ).types[0]
    except pa.ArrowException:
        return TEXT


def _coerce_value(value: Any, data_type: pa.DataType) -> Any:
    if is_missing(value):
        return None
    if pa.types.is_list(data_type):
        return [
            _coerce_value(item, data_type.value_type) for item in (value if isinstance(value, COLLECTIONS) else [value])
        ]
    if data_type == TEXT:
        # Text truncated inside an emoji has a lone surrogate, which UTF-8 cannot encode.
        return str(value).encode(errors="replace").decode()
    return float(value) if pa.types.is_floating(data_type) else value


def to_array(values: Sequence[Any], data_type: pa.DataType | None = None) -> pa.Array:
    """Convert `values` to an Arrow array of `data_type`. Default: the narrowest type that holds them all."""
    if data_type is None:
        # Only one string is sampled, since hashing an Arrow type for each cell is slow.
        samples = [value for value in values if type(value) is not str]
        data_type = find_common_type(map(get_cell_type, samples if len(samples) == len(values) else [*samples, ""]))
    if not pa.types.is_list(data_type):  # Arrow would split a bare string into a list of characters
        try:
            return pa.array(values, data_type, from_pandas=True)
        except (pa.ArrowException, UnicodeError, TypeError):
            pass
    return pa.array([_coerce_value(value, data_type) for value in values], data_type)
