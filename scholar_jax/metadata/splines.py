"""The default bounds of a spline: the range of its values without outliers, or one period if it is cyclic."""

import re
from typing import Any

import numpy as np

from scholar_jax.metadata.outliers import find_inlier_range

# The period of a calendar column, by a pattern for its name. The first match is used.
_CALENDAR_PERIODS = {
    r"week_?day|day_?of_?(the_)?week|dow|wday": 7,
    r"day_?of_?(the_)?month": 31,
    r"day_?of_?(the_)?year|doy|yday": 366,
    r"minute": 60,
    r"hour": 24,
    r"week": 53,
    r"month": 12,
    r"quarter": 4,
}


def _infer_period(values: np.ndarray, column_name: str) -> float:
    low, high = find_inlier_range(values)
    distinct = np.unique(values[(values >= low) & (values <= high)])
    for pattern, period in _CALENDAR_PERIODS.items():
        if re.search(rf"(^|[\W_])({pattern})s?($|[\W_])", column_name.lower().replace(" ", "_")):
            if low >= 0 and high <= period + 1 and high - low <= period:
                return period
            break
    # The last value is one step before the first, not equal to it.
    return high - low + (float(np.median(np.diff(distinct))) if len(distinct) > 1 else 1)


def resolve_spline_bounds(
    values: np.ndarray, options: dict[str, Any], is_cyclic: bool, column_name: str
) -> tuple[np.ndarray, dict[str, Any]]:
    """Choose the bounds that a formula does not give, when a spline is fitted.

    Args:
        values: The finite training values.
        options: The spline's options, which may include `lower_bound`, `upper_bound`, `knots` and `period`.
        is_cyclic: Whether the spline is `cc`.
        column_name: The column, if it is the spline's whole argument. A name such as `month` implies a period.

    Returns:
        The values, wrapped into one period if the spline is cyclic, and formulaic's options with both bounds.
    """
    options = dict(options)
    lower, upper, period = options.get("lower_bound"), options.get("upper_bound"), options.pop("period", None)
    low, high = find_inlier_range(values)
    if knots := options.get("knots"):  # given knots may lie among the outliers
        low, high = (low if min(knots) > low else values.min()), (high if max(knots) < high else values.max())
    if not is_cyclic:
        return values, options | {
            "lower_bound": low if lower is None else lower,
            "upper_bound": high if upper is None else upper,
        }
    if period is not None and (period <= 0 or None not in (lower, upper)):
        raise ValueError("period must be positive, and cannot be given with both lower_bound and upper_bound.")
    if lower is None or upper is None:
        period = period or _infer_period(values, column_name)
        lower = lower if lower is not None else low if upper is None else upper - period
        upper = lower + period
    is_inside = (values >= lower) & (values <= upper)
    wrapped = np.where(is_inside, values, lower + (values - lower) % (upper - lower))
    return wrapped, options | {"lower_bound": lower, "upper_bound": upper}
