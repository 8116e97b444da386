"""The canonical Python value of a cell, as used for category levels."""

import datetime
import numbers
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd


def to_python_value(value: Any) -> Any:
    """Convert a value to a level that JSON can hold.

    Args:
        value: A cell of any type.

    Returns:
        A stripped NFC string, a Boolean or a number; None if the value is missing.
    """
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip() or None
    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral) or (
        isinstance(value, Decimal) and value.is_finite() and value == int(value)
    ):
        return int(value)
    if isinstance(value, numbers.Real | Decimal) and np.isfinite(float(value)):
        return int(float(value)) if float(value).is_integer() else float(value)
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else str(value)
