"""The type of a column, inferred or given, and its values as that type.

The work is done on a column's distinct values, so millions of rows cost little more than one pass.
"""

import dataclasses
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.cells import COLLECTIONS
from scholar_jax.io.names import MISSING_WORDS, find_column, format_list, get_declared_type
from scholar_jax.io.values import to_python_value
from scholar_jax.metadata import dates, parsing
from scholar_jax.metadata.outliers import find_inlier_range, find_placeholders

MAX_LEVELS = 5000
_ID_FRACTION = 0.9  # levels per row, above which a column is an id
_MAX_EXACT_INTEGER = 2**53  # in float64
_MAX_SAMPLE_VALUES = 20_000  # distinct values from which a type is inferred
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_PARSERS = {"number": parsing.parse_numbers, "date": dates.parse_dates, "boolean": parsing.parse_booleans}


def _make_match_key(level: Any) -> Any:
    """Return a key that 1 and "1.0" share, as do True and "TRUE", but not 7 and "007"."""
    if not isinstance(level, str):
        return level
    if level.lower() in ("true", "false"):
        return level.lower() == "true"
    number = _NUMBER.fullmatch(level)
    return level if number is None else to_python_value(float(level)) if number[1] else int(level)


def sort_levels(levels: Sequence[Any]) -> list[Any]:
    """Sort levels: numbers by value, even if they are strings, and then other strings.

    Args:
        levels: Results of `to_python_value`.

    Returns:
        The sorted levels.
    """
    keys = {level: _make_match_key(level) for level in levels}
    numeric = [level for level, key in keys.items() if not isinstance(key, str)]
    return sorted(numeric, key=lambda x: (keys[x], str(x))) + sorted(x for x in keys.values() if isinstance(x, str))


def find_level_indices(values: Sequence[Any], levels: Sequence[Any]) -> np.ndarray:
    """Find the index of each value among the levels, matching 1 with "1.0" and True with "TRUE".

    Args:
        values: Results of `to_python_value`.
        levels: The known levels.

    Returns:
        The indices, with -1 for an unknown value.
    """
    exact_indices = {level: index for index, level in enumerate(levels)}
    if all(value in exact_indices for value in values):
        return np.array([exact_indices[value] for value in values], np.int32)
    normalized_indices = {_make_match_key(level): index for level, index in exact_indices.items()}
    return np.array(
        [exact_indices[x] if x in exact_indices else normalized_indices.get(_make_match_key(x), -1) for x in values],
        np.int32,
    )


def check_levels(name: str, level_count: int, row_count: int) -> None:
    """Refuse a category that is an id or has more than `MAX_LEVELS` levels.

    Args:
        name: The column, for the error message.
        level_count: The number of levels.
        row_count: The number of rows with a value.
    """
    if level_count >= 10 and level_count > _ID_FRACTION * row_count:
        raise ScholarError(
            f"The column {name!r} looks like an id: it has {level_count:,} different values in {row_count:,} rows. "
            "Use a column whose values documents share."
        )
    if level_count > MAX_LEVELS:
        raise ScholarError(
            f"The column {name!r} has {level_count:,} levels; the limit is {MAX_LEVELS:,}. Merge rare ones."
        )


def get_column_type(column: pd.Series) -> str:
    """Return the type of a converted column.

    Args:
        column: A result of `convert_column`.

    Returns:
        One of `COLUMN_TYPES`.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    return {"f": "number", "M": "date", "b": "boolean"}.get(column.dtype.kind, "multilabel")


def to_numbers(column: pd.Series) -> np.ndarray:
    """Convert a column of numbers, Booleans or dates to float64.

    Args:
        column: A result of `convert_column`.

    Returns:
        The values, with dates as decimal years and NaN for a missing value.
    """
    return (
        dates.to_decimal_years(column) if get_column_type(column) == "date" else column.to_numpy(float, na_value=np.nan)
    )


def _split_labels(value: Any, settings: TableSettings) -> tuple | None:
    """Return the distinct labels in one cell."""
    items = value if isinstance(value, tuple) else None
    if isinstance(value, str):
        parsed_list = parsing.parse_written_list(value)
        items = tuple(value.split(settings.label_separator or "|") if parsed_list is None else parsed_list)
    elif value is None:
        return None
    return tuple(dict.fromkeys(x for x in map(to_python_value, (value,) if items is None else items) if x is not None))


def _is_multilabel(strings: pd.Series, settings: TableSettings) -> bool:
    if strings.str.startswith("[").all() and all(parsing.parse_written_list(cell) is not None for cell in strings):
        return True
    if not strings.str.contains(settings.label_separator or "|", regex=False).any():
        return False
    # The separator may be part of a name, so require that some label occurs in several distinct cells.
    label_counts = Counter(item for cell in strings for item in _split_labels(cell, settings) or ())
    return settings.label_separator is not None or max(label_counts.values(), default=0) > 1


def _infer_type(strings: pd.Series, name: str, settings: TableSettings) -> str:
    """Infer a type from distinct strings. A match of 90% suffices, so that a malformed value is reported."""
    strings = strings.iloc[:: 1 + len(strings) // _MAX_SAMPLE_VALUES]
    if strings.empty:
        return "category"
    if strings.str.lower().isin(("true", "false")).all():
        return "boolean"
    min_fraction = 1 if len(strings) < 10 else 0.9
    # A small sample rules out most other columns, without splitting every value.
    if (
        dates.looks_like_date(strings.iloc[:: 1 + len(strings) // 100]).mean() > 0.5
        and dates.looks_like_date(strings).mean() >= min_fraction
    ):
        return "date"
    if not strings.str.fullmatch("0[0-9]+").any():  # codes, such as 007
        as_point, as_comma = (TableSettings(decimal=mark) for mark in ("point", "comma"))
        numeric = parsing.parse_numbers(strings, name, as_point).notna()
        if numeric.all() or (numeric | parsing.parse_numbers(strings, name, as_comma).notna()).mean() >= min_fraction:
            return "number"
    return "multilabel" if _is_multilabel(strings, settings) else "category"


def _factorize(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Return each row's index among the distinct values (-1 where missing), and those values."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type is list:
        column = column.astype(object)
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # lists cannot be hashed
        codes, values = pd.factorize(column.map(lambda x: tuple(x) if isinstance(x, COLLECTIONS) else x))
    return codes, [tuple(x) if isinstance(x, COLLECTIONS) else to_python_value(x) for x in values.tolist()]


def _are_long_codes(integers: list[int], row_count: int) -> bool:
    """Return whether distinct integers beyond float64's precision are identifiers, and not times in nanoseconds."""
    if max(map(abs, integers)) <= _MAX_EXACT_INTEGER:
        return False
    long_integers = [value for value in integers if abs(value) > _MAX_EXACT_INTEGER]
    if len(set(map(float, long_integers))) < len(long_integers):
        return True
    is_recurring = len(integers) <= min(_ID_FRACTION * row_count, MAX_LEVELS)
    return is_recurring and any(value % 1000 and abs(value) + 1 not in (2**63, 2**64) for value in long_integers)


def _convert_values(column: pd.Series, name: str, settings: TableSettings, kind: str | None) -> Any:
    if kind is None and column.dtype.kind in "iu" and not (column.abs() <= _MAX_EXACT_INTEGER).all():
        kind = "category" if _are_long_codes(column.dropna().unique().tolist(), column.count()) else None
    if column.dtype.kind in "iuf" and kind in (None, "number"):
        values = column.to_numpy(float, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan)
    if column.dtype.kind == "M" and kind in (None, "date"):
        return pd.DatetimeIndex(pd.to_datetime(column, utc=True)).tz_localize(None).as_unit("us")
    declared = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else None
    codes, distinct = _factorize(column)
    if kind is None and declared is not None:
        kind = "category"
    if any(isinstance(value, tuple) for value in distinct):
        if kind not in (None, "multilabel"):
            raise ScholarError(f"The column {name!r} holds lists, so it cannot be read as a {kind}.")
        kind = "multilabel"
    if kind not in ("category", "multilabel"):
        strings = pd.Series([None if value is None else str(value) for value in distinct], dtype="str").dropna()
        if all(not isinstance(value, str) for value in distinct):  # Python formats numbers with a point
            settings = dataclasses.replace(settings, decimal="point")
        strings = strings[~strings.str.lower().isin(MISSING_WORDS)]
        if (
            kind is None
            and len(strings)
            and strings.str.len().max() > 15
            and strings.str.fullmatch("-?[0-9]{1,40}").all()
        ):
            kind = "category" if _are_long_codes(list(map(int, strings)), int((codes >= 0).sum())) else None
        kind = kind or _infer_type(strings, name, settings)
    if kind == "multilabel":
        cells = np.fromiter((_split_labels(value, settings) for value in [*distinct, None]), object)
        return cells[codes]
    if kind == "category":
        present = dict.fromkeys(value for value in distinct if value is not None)
        levels = sort_levels(list(present)) if declared is None else list(dict.fromkeys(map(to_python_value, declared)))
        levels = [level for level in levels if level in present]
        return pd.Categorical.from_codes(np.append(find_level_indices(distinct, levels), np.int32(-1))[codes], levels)
    parsed = _PARSERS[kind](strings, name, settings)
    if parsed.isna().any():
        invalid_index = parsed.index[parsed.isna()][0]
        raise ScholarError(
            f"The column {name!r} is read as a {kind}, but row {np.argmax(codes == invalid_index) + 1} has "
            f"{strings[invalid_index][:60]!r}. Correct that cell, or train with --column_types={name}=category."
        )
    if kind == "number":
        parsed = parsed.where(np.isfinite(parsed))
    return parsed.reindex(range(len(distinct))).array.take(codes, allow_fill=True)


def convert_column(table: pd.DataFrame, name: str, settings: TableSettings, kind: str | None = None) -> pd.Series:
    """Convert a column to a category, float64, datetime64, a nullable Boolean, or tuples of labels.

    Args:
        table: The columns as they were read.
        name: The column, in any letter case.
        settings: How numbers and dates are written.
        kind: The type. Default: the one in `settings.column_types`, or else the inferred one.

    Returns:
        The values, including any placeholders.
    """
    name = find_column(table.columns, name)
    if list(table.columns).count(name) > 1:
        raise ScholarError(f"The table has more than one column named {name!r}.")
    values = _convert_values(table[name], name, settings, kind or get_declared_type(name, settings))
    return pd.Series(values, index=table.index, name=name)


def _describe_rows(column: pd.Series, is_selected: np.ndarray) -> str:
    rows = np.flatnonzero(is_selected)
    values = format_list([to_python_value(value) for value in column[is_selected].unique()], 3)
    return f"{values} in row{'s' * (len(rows) > 1)} {format_list((rows + 1).tolist(), 5)}"


def detect_placeholders(column: pd.Series, settings: TableSettings) -> list[float]:
    """Find the placeholders of a column, and warn of them and of other outliers.

    Args:
        column: A result of `convert_column`.
        settings: Nothing is detected unless `mask_placeholders` is set.

    Returns:
        The distinct placeholders, with dates as decimal years.
    """
    if not settings.mask_placeholders or get_column_type(column) not in ("number", "date") or not column.count():
        return []
    values = to_numbers(column)
    placeholders = find_placeholders(values[~np.isnan(values)], get_column_type(column) == "date")
    if (is_placeholder := np.isin(values, placeholders)).any():
        message = (
            f"The column {column.name!r} has {_describe_rows(column, is_placeholder)}: a placeholder, taken as "
            "missing. If it is a real value, give --nomask_placeholders."
        )
        warnings.warn(message, ScholarWarning, stacklevel=3)
    low, high = find_inlier_range(values[~(is_placeholder | np.isnan(values))])
    if (is_outlier := ((values < low) | (values > high)) & ~is_placeholder).any():
        message = (
            f"The column {column.name!r} has {_describe_rows(column, is_outlier)}, far from its other values. "
            "It is used, but sets neither a spline's knots nor a curve's range."
        )
        warnings.warn(message, ScholarWarning, stacklevel=3)
    return placeholders


def mask_placeholders(column: pd.Series, placeholders: Sequence[float]) -> pd.Series:
    """Replace placeholders with missing values.

    Args:
        column: A result of `convert_column`.
        placeholders: A result of `detect_placeholders`, for this column or for the one in training.

    Returns:
        The column without them.
    """
    return column.mask(np.isin(to_numbers(column), placeholders)) if len(placeholders) else column


def read_typed_column(table: pd.DataFrame, name: str, settings: TableSettings, kind: str | None = None) -> pd.Series:
    """Convert a column to its type, with its placeholders as missing values.

    Args:
        table: The columns as they were read.
        name: The column, in any letter case.
        settings: How numbers and dates are written.
        kind: As in `convert_column`.

    Returns:
        The values.
    """
    column = convert_column(table, name, settings, kind)
    return mask_placeholders(column, detect_placeholders(column, settings))
