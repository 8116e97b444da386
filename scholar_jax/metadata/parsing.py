"""Numbers, Booleans and lists from the strings that people type.

Each parser takes a column's distinct strings, none of them missing, and gives a missing value for those it cannot read.
"""

import ast
from contextlib import suppress

import pandas as pd

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError


def _parse_with_decimal_mark(values: pd.Series, mark: str, grouping: str) -> pd.Series:
    groups = f"[{grouping} '’]"
    integer_pattern = f"(?:[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+|[0-9]+)"
    is_valid = values.str.fullmatch(
        f"[+-]?(?:{integer_pattern}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?|[+-]?[iI]nf"
    )
    return values.where(is_valid).str.replace(groups, "", regex=True).str.replace(mark, ".").astype("float64")


def parse_numbers(values: pd.Series, name: str, settings: TableSettings) -> pd.Series:
    """Parse numbers, with any thousands separators and currency or percent signs.

    Args:
        values: Distinct strings, none of them missing.
        name: The column, for error messages.
        settings: Gives `decimal`. If it is unset, the mark is inferred from `values`.

    Returns:
        float64 values, with NaN for a string that is not a number.
    """
    normalized = values if values.str.isascii().all() else values.str.normalize("NFKC").str.replace("−", "-")
    if normalized.str.contains("[$€£¥%)]|-$").any():
        normalized = normalized.str.replace(
            r"^\((.+)\)$|^([^-]+)-$", r"-\1\2", regex=True
        )  # accounting notation for negatives
        normalized = normalized.str.replace("^([+-]?)[$€£¥] ?| ?[$€£¥%]$", r"\1", regex=True)
    if settings.decimal == "comma":
        return _parse_with_decimal_mark(normalized, ",", ".")
    point = _parse_with_decimal_mark(normalized, ".", ",")
    if settings.decimal == "point" or not normalized.str.contains("[.,]").any():
        return point
    comma = _parse_with_decimal_mark(normalized, ",", ".")
    if point.count() == comma.count() == len(values) and (point != comma).any():
        raise ScholarError(
            f"In the column {name!r}, {values[point != comma].iloc[0]!r} could hold a decimal mark or a thousands "
            "separator. Give --decimal=point or --decimal=comma."
        )
    return comma if comma.count() > point.count() else point


def parse_booleans(values: pd.Series, name: str, settings: TableSettings) -> pd.Series:
    """Parse true and false, yes and no, or 1 and 0.

    Args:
        values: Distinct strings, none of them missing.
        name: The column, for error messages.
        settings: Unused; all parsers have one signature.

    Returns:
        Nullable Booleans, with NA for any other string.
    """
    spellings = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
    spellings |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)
    return values.str.lower().map(spellings).astype("boolean")


def parse_written_list(value: str) -> list | None:
    """Parse a list as pandas writes it to CSV, such as ['a', 'b'].

    Args:
        value: The cell.

    Returns:
        The items, or None if `value` is not a list.
    """
    if value.startswith("[") and value.endswith("]"):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(ast.literal_eval(value))
    return None
