"""Values far from the rest of their column: placeholders, which stand for missing values, and real outliers.

Every function takes finite numbers; dates are given as decimal years.
"""

import re

import numpy as np

_OUTLIER_GAP = 10  # in ranges of the other values
_MAX_OUTLIER_FRACTION = 0.05
_MIN_INLIER_VALUES = 10  # distinct
_MAX_PLACEHOLDERS = 8  # distinct, at each end
_SURVEY_CODE = re.compile(r"-[1-9]|-?(9+[6-9]|88+|77+)|-?99+\.9+|-66+")
_INTEGER_LIMITS = {2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64}
_FLOAT_FILL_VALUES = {"1e+20", "1e+30", "9.97e+36", "3.4e+38", "8.99e+307", "1.8e+308"}  # to 3 digits
_EPOCH_YEARS = np.array([1, 1601, 1753, 1900, 1904, 1960, 1970])  # day 0 of databases and statistical programs
_EPOCH_TOLERANCE = 2.01 / 365  # covers time zones, and Excel's 1899-12-30


def find_inlier_range(values: np.ndarray) -> tuple[float, float]:
    """Find the range of the values, without a few that lie more than 10 times that range beyond it.

    Args:
        values: At least one number, with repeats.

    Returns:
        The lowest and the highest value that is not an outlier.
    """
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    tail = max(1, int(_MAX_OUTLIER_FRACTION * len(ordered)))
    if len(distinct) <= _MIN_INLIER_VALUES:
        return float(distinct[0]), float(distinct[-1])
    start, end = np.searchsorted(distinct, [ordered[tail], ordered[-1 - tail]])
    while True:  # each pass takes in the values that are near the range so far
        with np.errstate(over="ignore"):
            margin = _OUTLIER_GAP * (distinct[end] - distinct[start])
            new_start = np.searchsorted(distinct, distinct[start] - margin)
            new_end = np.searchsorted(distinct, distinct[end] + margin, "right") - 1
        if (new_start, new_end) == (start, end):
            break
        start, end = new_start, new_end
    if end - start + 1 < _MIN_INLIER_VALUES:
        start, end = 0, -1
    return float(distinct[start]), float(distinct[end])


def _is_number_code(value: float) -> bool:
    is_fill_value = abs(value) in _INTEGER_LIMITS or f"{abs(value):.3g}" in _FLOAT_FILL_VALUES
    return is_fill_value or value == 0 or bool(_SURVEY_CODE.fullmatch(f"{value:.15g}"))


def _is_number_placeholder(value: float, others: np.ndarray, gap: float) -> bool:
    spread = others[-1] - others[0]
    if value == 0:  # among years or timestamps
        return others[0] >= 1000 and gap > 5 * spread and len(others) > 2
    if value < 0:
        return gap > (spread if others[0] >= 0 else 2 * spread)
    return gap > 2 * spread


def _is_date_code(value: float) -> bool:
    return value < 1000 or value >= 2999 or bool((np.abs(value - _EPOCH_YEARS) < _EPOCH_TOLERANCE).any())


def _is_date_placeholder(value: float, others: np.ndarray, gap: float) -> bool:
    if 1000 <= value < 2999 and (others % 1 == 0).all():  # years that are written as 1 January
        return gap > 2 * (others[-1] - others[0]) and len(others) > 2
    return gap > max((others[-1] - others[0]) / 2, 5)


def find_placeholders(values: np.ndarray, is_date: bool) -> list[float]:
    """Find the conventional codes for a missing value, such as -999 or 1900-01-01, that lie far from the other values.

    Args:
        values: The numbers of one column.
        is_date: Whether they are decimal years.

    Returns:
        The distinct placeholders, in ascending order.
    """
    is_code, is_placeholder = (
        (_is_date_code, _is_date_placeholder) if is_date else (_is_number_code, _is_number_placeholder)
    )
    if not len(values) or not (is_code(values.min()) or is_code(values.max())):
        return []
    distinct = np.unique(values)

    def count_codes(ordered: np.ndarray) -> int:
        candidates = ordered[:_MAX_PLACEHOLDERS]
        return next((index for index, value in enumerate(candidates) if not is_code(value)), len(candidates))

    # Codes at both ends are set aside first, so that one end does not widen the range by which the other is judged.
    start, end = count_codes(distinct), len(distinct) - count_codes(distinct[::-1])
    while True:
        if start >= end:
            return []
        others = distinct[start:end]
        with np.errstate(over="ignore"):
            if start and not is_placeholder(distinct[start - 1], others, others[0] - distinct[start - 1]):
                start -= 1
            elif end < len(distinct) and not is_placeholder(distinct[end], others, distinct[end] - others[-1]):
                end += 1
            else:
                break
    return [*distinct[:start].tolist(), *distinct[end:].tolist()] if end - start >= 2 else []
