"""Converting local times to UTC by the zone that is written beside them."""

import re
import zoneinfo
from functools import cache

import pandas as pd

from scholar_jax.errors import ScholarError

# Abbreviations with one meaning, and the North American ones of RFC 2822, by their offset in hours.
_ABBREVIATIONS: dict[float, str] = {
    **{-10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt", -4: "edt", -3: "brt"},
    **{0: "z ut utc gmt wet", 1: "cet mez west bst wat", 2: "cest mesz eet sast cat", 3: "eest msk eat", 5: "pkt"},
    **{7: "wib", 8: "hkt sgt awst", 9: "jst kst", 9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt"},
    **{12: "nzst", 13: "nzdt"},
}
_OFFSET_HOURS = {name: hours for hours, names in _ABBREVIATIONS.items() for name in names.split()}
_REGIONAL_ZONES = {"et": "US/Eastern", "ct": "US/Central", "mt": "US/Mountain", "pt": "US/Pacific"}
_OFFSET = r"(?:utc|gmt)? ?([+-])([0-9]{1,2})(?::?([0-9]{2}))?"
_SPELLED_OUT = r"(?:eastern|central|mountain|pacific|western|greenwich|british)(?: [a-z]+){0,2} time"
# An offset, a name from the IANA database, a spelled-out name or an abbreviation, in lower case.
ZONE_PATTERN = (
    r"(?:(?:utc|gmt)? ?[+-][0-9]{1,2}(?::?[0-9]{2})?|[a-z]+(?:/[a-z_-]+){1,2}|(?:[a-z]+ ){1,3}time"
    rf"|(?:{'|'.join(_OFFSET_HOURS)}|(?!oct|sept|sat|at\b)[a-z]{{1,3}}t)\b)"
)


@cache
def _index_iana_zones() -> dict[str, str]:
    return {name.lower(): name for name in zoneinfo.available_timezones()} | _REGIONAL_ZONES


def _convert_from_zone(times: pd.Series, zone: str) -> pd.Series | None:
    if offset := re.fullmatch(_OFFSET, zone):
        return times - pd.Timedelta(minutes=int(offset[1] + "1") * (60 * int(offset[2]) + int(offset[3] or 0)))
    if re.fullmatch(_SPELLED_OUT, zone):
        zone = "".join(word[0] for word in zone.split())
    if zone in _OFFSET_HOURS:
        return times - pd.Timedelta(hours=_OFFSET_HOURS[zone])
    if name := _index_iana_zones().get(zone):  # a time that occurs twice is taken as standard time
        return times.dt.tz_localize(name, ambiguous=False, nonexistent="shift_forward").dt.tz_convert(None)
    return None


def convert_to_utc(times: pd.Series, zones: pd.Series, column_name: str) -> pd.Series:
    """Convert local times to UTC.

    Args:
        times: The times as written.
        zones: The match of `ZONE_PATTERN` beside each, or "".
        column_name: The column, for the error message.

    Returns:
        The converted times. If all have one zone whose offset is unknown or ambiguous, such as IST, they are unchanged.
    """
    converted = times.copy()
    groups = times.groupby(zones[zones != ""])
    for zone, local_times in groups:
        if (utc_times := _convert_from_zone(local_times, str(zone))) is not None:
            converted[local_times.index] = utc_times
        elif groups.ngroups > 1:
            raise ScholarError(
                f"The column {column_name!r} has times in several zones, and the offset of {str(zone).upper()!r} is "
                "unknown or ambiguous. Replace it with an offset such as +05:30."
            )
    return converted
