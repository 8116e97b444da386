"""Date formats, time zones and two-digit years."""

import datetime

import pandas as pd
import pytest

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.metadata.columns import get_column_type, read_typed_column


def parse_column(values, **settings):
    return read_typed_column(pd.DataFrame({"x": values}), "x", TableSettings(**settings))


@pytest.mark.parametrize(
    "text",
    [
        "Tue Apr 13 20:00:00 +0000 2021",
        "Tue Apr 13 16:00:00 EDT 2021",
        "Tue Apr 13 20:00:00 2021",
        "Tue, 13 Apr 2021 15:00:00 EST",
        "Tue, 13 Apr 2021 13:00:00 -0700 (PDT)",
        "Tue Apr 13 2021 22:00:00 GMT+0200 (Central European Summer Time)",
        "Tuesday, April 13th, 2021 at 8 p.m.",
        "Tuesday 13 April 2021 21:00 BST",
        "April 13, 2021, 4:00 PM ET",
        "April 13, 2021 1:00 PM Pacific Daylight Time",
        "8:00 PM · Apr 13, 2021",
        "4/13/2021 8:00:00\u202fPM",
        "Tue 13/04/2021 20:00",
        "2021/04/13 10:00:00 PM GMT+2",
        "2021-04-13 22:00:00 CEST",
        "2021-04-13 22:00:00 Europe/Paris",
        "2021-04-13T22:00:00+02:00[Europe/Paris]",
        "2021-04-13 22:00:00 +0200 CEST",
        "2021-04-13 20:00:00.000000 UTC",
        "2021-04-13 20:00:00,000",
        "2021-04-13 22:00:00+02",
        "2021-04-13 20:00 IST",
        "2021-04-13T20:00:00.000",
        "20210413T200000Z",
        "13/Apr/2021:20:00:00 +0000",
        "13APR2021:20:00:00",
        "2021-Apr-13 20:00",
        "2021年4月13日 20:00",
        "mardi 13 avril 2021 à 20h00",
        "13 de abril de 2021, 20:00",
        "13 апреля 2021 г., 20:00",
    ],
)
def test_date_formats_parse_to_same_utc_time(text):
    assert parse_column([text]).tolist() == [pd.Timestamp("2021-04-13 20:00")]


def test_month_names_are_read_in_one_language():
    assert parse_column(["1. März 2021", "1. Mai 2021", "1. Oktober 2021"]).dt.month.tolist() == [3, 5, 10]
    assert parse_column(["Sept. 1, 2021", "Oct 2021", "10:00 Oct 1 2021"]).dt.month.tolist() == [9, 10, 10]


@pytest.mark.parametrize("values", [["Room 2021", "Hall 2022"], ["12:30", "13:30"], ["10 cats 20", "12 dogs 30"]])
def test_non_date_strings_are_categorical(values):
    assert get_column_type(parse_column(values)) == "category"


def test_mixed_zones_reject_ambiguous_abbreviation():
    with pytest.raises(ScholarError, match="'IST'"):
        parse_column(["2021-04-13 20:00 IST", "2021-04-13 20:00 GMT"])


@pytest.mark.parametrize("value", [1618344000, 1618344000000, 20210413200000])
def test_numbers_declared_as_dates_parse_as_timestamps(value):
    assert parse_column([value], column_types="x=date").tolist() == [pd.Timestamp("2021-04-13 20:00")]


@pytest.mark.parametrize("spelling", ["21/01/{:02}", "21-Jan-{:02}", "Jan 21, '{:02}"])
def test_two_digit_years_resolve_to_one_century(spelling):
    def parse_years(years, **settings):
        return parse_column([spelling.format(year % 100) for year in years], **settings).dt.year.tolist()

    this_year = datetime.date.today().year
    past_years = list(range(this_year - 80, this_year - 20, 2))
    assert parse_years(past_years) == past_years
    years_around_now = list(range(this_year - 110, this_year - 80))
    with pytest.raises(ScholarError, match="--earliest_year"):
        parse_years(years_around_now)
    assert parse_years(years_around_now, earliest_year=years_around_now[0]) == years_around_now
