"""Dates and times from the strings that people and programs write.

General parsers guess the century and the order of day and month separately for each value. Here a value is only split
into its fields, and those choices are made once for the column.
"""

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.metadata.month_names import find_month_numbers
from scholar_jax.metadata.time_zones import ZONE_PATTERN, convert_to_utc

_MAX_LENGTH = 100
_FUTURE_YEARS = 10  # a two-digit year this far ahead could be a real future date
_ISO = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ t][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?:z|[+-][0-9]{2}:?[0-9]{2})?)?"
    r"|[0-9]{4}-(?:0[1-9]|1[0-2])|[0-9]{8}t[0-9]{6}z?"
)
_MERIDIEM = r"[ap]\.? ?m\b\.?"
_TIME = re.compile(
    rf"(?:^|[ ,_]|(?<=[0-9])t|(?<=[0-9]{{4}}):)(?P<hour>[0-9]{{1,2}})(?=[:h][0-9]{{2}}(?![0-9])| ?{_MERIDIEM})"
    r"(?:[:h](?P<minute>[0-9]{2})(?::(?P<second>[0-9]{1,2})(?:[.,:](?P<fraction>[0-9]+))?)?)?"
    rf"(?: ?(?P<meridiem>{_MERIDIEM}))?(?: uhr)?(?: ?\(?(?P<zone>{ZONE_PATTERN})\)?)?"
    r"(?: [a-z]{1,3}t$| utc$| ?\(.*\)$|\[.*\]$)?"  # a name that repeats the offset
)
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|day|sday|nesday|rsday|urday)?\b\.?")
_FILLER = re.compile(r"(?<=[0-9])(?:st|nd|rd|th|er|º)\b|\b(?:at|of|the|on|de|um|à|г)\b\.?|[,·|@]| -(?= |$)")
_NAME = r"(?P<name>[^\W\d_]{3,12})\.?"
_GAP, _DAY, _YEAR = r"[-/. ]{0,2}", r"(?P<day>[0-9]{1,2})", r"'?(?P<year>[0-9]{4}|[0-9]{2})"
_LEADING_WORD = r"(?:[^\W\d_][^\d ]{1,13} )?"  # a weekday in another language
_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<year>[0-9]{{4}})[-/.年년] ?(?P<month>[0-9]{{1,2}})[-/.月월] ?{_DAY}[.日일]?",
        rf"(?P<first>[0-9]{{1,2}})[-/.] ?(?P<middle>[0-9]{{1,2}})[-/.] ?{_YEAR}\.?",
        rf"{_LEADING_WORD}{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}\.?",
        rf"{_NAME}{_GAP}{_DAY}[-/. ]{{1,2}}{_YEAR}",
        rf"(?P<year>[0-9]{{4}}){_GAP}{_NAME}(?:{_GAP}{_DAY}\.?)?",
        rf"{_NAME}{_GAP}(?P<year>[0-9]{{4}})",
        r"(?P<year>[0-9]{4})[年년] ?(?P<month>[0-9]{1,2})[月월]",
    )
]


class _DayFields(NamedTuple):
    year: str
    month: str = ""
    day: str = "1"
    name: str = ""  # of the month
    first: str = ""  # `first` and `middle` precede `year` in a date such as 01/02/2024
    middle: str = ""


def _format_time(match: re.Match[str]) -> tuple[str, str]:
    """Return the time in ISO 8601, and its zone."""
    hour, minute, second, fraction, meridiem, zone = match.groups("")
    if meridiem and int(hour) <= 12:
        hour = str(int(hour) % 12 + 12 * meridiem.startswith("p"))
    return f"{hour:0>2}:{minute:0>2}:{second:0>2}.{fraction:0<1.6}", zone.strip()


@lru_cache(maxsize=1 << 16)  # many times share a day
def _split_day(text: str) -> _DayFields | None:
    text = " ".join(_FILLER.sub(" ", _WEEKDAY.sub(" ", text)).split()).removesuffix(" .")
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            return _DayFields(**{name: value for name, value in match.groupdict().items() if value})
    return None


def _split_date(text: str) -> tuple[str, ...] | None:
    text, time_fields = " ".join(text.split()), ("00:00", "")
    if time := _TIME.search(text):
        text, time_fields = f"{text[: time.start()]} {text[time.end() :]}", _format_time(time)
    day_fields = _split_day(text)
    return None if day_fields is None else day_fields + time_fields


def _split_dates(values: pd.Series) -> pd.DataFrame:
    """Return the fields of those lower-case strings that are dates, with month names resolved."""
    values = values[values.str.contains("[0-9]{2}") & (values.str.len() <= _MAX_LENGTH)]
    # A final 24-hour time is split off in one vectorised step, which leaves few distinct strings for the general case.
    has_clock = values.str.fullmatch("[^:]+ [0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?")
    codes, texts = pd.factorize(values.mask(has_clock, values.str.replace(" [0-9:]+$", " 0:00", regex=True)))
    columns = [*_DayFields._fields, "time", "zone"]
    rows = [_split_date(text) or (None,) * len(columns) for text in texts.tolist()]
    fields = pd.DataFrame(rows, columns=columns, dtype="str").iloc[codes].set_axis(values.index).dropna()
    fields["time"] = fields["time"].mask(has_clock, values.str.replace("^.* ", "", regex=True))
    if names := set(fields["name"].unique()) - {""}:
        numbers = {name: str(number) for name, number in find_month_numbers(names).items()}
        fields["month"] = fields["month"].where(fields["name"] == "", fields["name"].map(numbers).astype("str"))
    return fields.dropna()


def looks_like_date(values: pd.Series) -> pd.Series:
    """Check which strings are spelled as dates.

    Args:
        values: Distinct strings.

    Returns:
        A Boolean for each. A bare number is never a date.
    """
    values = values.str.lower()
    is_iso = values.str.fullmatch(_ISO)
    return is_iso if is_iso.all() else is_iso | values.index.isin(_split_dates(values[~is_iso]).index)


def _infer_earliest_year(years: np.ndarray, column_name: str) -> int:
    """Return the start of the 100 years that end now, if no other century for some years gives a shorter span."""
    current_year = datetime.date.today().year
    offsets = np.unique((years - current_year - 1) % 100)  # from the earliest year that is not in the future
    if offsets[0] < _FUTURE_YEARS or np.diff(offsets).max(initial=0) >= offsets[0] + 100 - offsets[-1]:
        past_year = current_year - 99 + offsets[0]
        raise ScholarError(
            f"The column {column_name!r} has two-digit years, and {past_year % 100:02} could be {past_year} or "
            f"{past_year + 100}. Give the first year that can occur, such as --earliest_year={past_year}."
        )
    return current_year - 99


def _expand_years(years: pd.Series, column_name: str, settings: TableSettings) -> pd.Series:
    is_short = years.str.len() <= 2
    if not is_short.any():
        return years
    short_years = years[is_short].astype(int)
    earliest = settings.earliest_year or _infer_earliest_year(short_years.to_numpy(), column_name)
    return years.mask(is_short, (earliest + (short_years - earliest) % 100).astype("str").str.zfill(4))


def _parse_iso(values: pd.Series) -> pd.Series:
    times = pd.to_datetime(values.str.upper(), format="ISO8601", errors="coerce", utc=True)
    return times.dt.tz_localize(None).dt.as_unit("us")


def _join_fields(fields: pd.DataFrame, order: str) -> pd.Series:
    """Parse the fields, reading `first` and `middle` as "dmy" or "mdy"."""
    is_ordered = fields["first"] == ""
    day = fields["day"].where(is_ordered, fields["first" if order == "dmy" else "middle"]).str.zfill(2)
    month = fields["month"].where(is_ordered, fields["middle" if order == "dmy" else "first"]).str.zfill(2)
    return _parse_iso(fields["year"] + "-" + month + "-" + day + "T" + fields["time"])


def _parse_fields(fields: pd.DataFrame, values: pd.Series, column_name: str, settings: TableSettings) -> pd.Series:
    is_unordered = fields["first"] != ""
    if settings.date_order == "ymd":
        fields.loc[is_unordered, ["year", "month", "day"]] = fields[is_unordered][
            ["first", "middle", "year"]
        ].to_numpy()
        fields["first"] = ""
    fields["year"] = _expand_years(fields["year"], column_name, settings)
    times = _join_fields(fields, settings.date_order or "mdy")
    if is_unordered.any() and not settings.date_order:
        day_first = _join_fields(fields, "dmy")
        differs = day_first.notna() & times.notna() & (day_first != times)
        if day_first.count() == times.count() and differs.any():
            raise ScholarError(
                f"In the column {column_name!r}, {values[differs.idxmax()]!r} could have the day or the month first. "
                "Give --date_order=dmy or --date_order=mdy."
            )
        times = day_first if day_first.count() > times.count() else times
    return convert_to_utc(times, fields["zone"], column_name)


def parse_dates(values: pd.Series, name: str, settings: TableSettings) -> pd.Series:
    """Parse a column's distinct strings as times in UTC.

    Args:
        values: The strings. Besides those that `looks_like_date` accepts, they may be a year, yyyymmdd,
            yyyymmddhhmmss, or Unix time in seconds or milliseconds.
        name: The column, for error messages.
        settings: Gives `date_order` and `earliest_year`.

    Returns:
        The times, with NaT for a string that is not a valid date.
    """
    values = values.str.lower().str.replace("^([0-9]{8})([0-9]{6})$", r"\1t\2", regex=True)
    is_iso = values.str.fullmatch(_ISO + "|[0-9]{4}|[0-9]{8}")
    times = _parse_iso(values.where(is_iso))
    others = values[~is_iso]
    for pattern, microseconds in ((r"1?[0-9]{9}(?:\.[0-9]+)?", 1e6), ("1[0-9]{12}", 1e3)):
        if (is_unix := others.str.fullmatch(pattern)).any():
            times = times.fillna(pd.to_datetime((others[is_unix].astype(float) * microseconds).round(), unit="us"))
    if others.empty or (fields := _split_dates(others)).empty:
        return times.dt.as_unit("us")
    return times.fillna(_parse_fields(fields, values, name, settings)).dt.as_unit("us")


def to_decimal_years(dates: pd.Series) -> np.ndarray:
    """Convert dates to years with a fraction, so that 2024-07-02 is 2024.5.

    Args:
        dates: Times without a zone.

    Returns:
        float64 values, with NaN where a date is missing.
    """
    times = dates.to_numpy("datetime64[us]")
    years = times.astype("datetime64[Y]")
    start, end = years.astype(times.dtype), (years + np.timedelta64(1, "Y")).astype(times.dtype)
    return np.where(np.isnat(times), np.nan, 1970 + years.astype(np.int64) + (times - start) / (end - start))
