import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.metadata.columns import get_column_type, read_typed_column, to_numbers

FEB_1, FEB_13 = pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-13")


def read_type_and_values(values, **settings):
    column = read_typed_column(pd.DataFrame({"X": values}), "x", TableSettings(**settings))
    return get_column_type(column), [None if pd.isna(value) is True else value for value in column]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([" left", "left ", "right", " ", None], "category", ["left", "left", "right", None, None]),
        (["caf\u00e9", "cafe\u0301"], "category", ["café", "café"]),
        (["NA", "ZA", "None"], "category", ["NA", "ZA", "None"]),
        (["NA", "None"], "category", ["NA", "None"]),
        (["007", "12"], "category", ["007", "12"]),
        (["May", "June"], "category", ["May", "June"]),
        (["CNN | Politics", "Fox"], "category", ["CNN | Politics", "Fox"]),
        (["2010-11", "2011-12", "2012-13"], "category", ["2010-11", "2011-12", "2012-13"]),
        (pd.Categorical([3, 1]), "category", [3, 1]),
        ([1, "a", 2.5], "category", [1, "a", 2.5]),
        (["2020", "NA", "2021"], "number", [2020, None, 2021]),
        (["1,5", "-2", "1.234,5"], "number", [1.5, -2, 1234.5]),
        (["1,234.5", "1e3", "$2", "−3", "4 %"], "number", [1234.5, 1000, 2, -3, 4]),
        (["(1.5)", "2.5-", "１２", "1\u00a0234.5", "#DIV/0!"], "number", [-1.5, -2.5, 12, 1234.5, None]),
        (["0.333", "1.125"], "number", [0.333, 1.125]),
        ([1, None, np.inf], "number", [1, None, None]),
        ([Decimal("1.234"), None], "number", [1.234, None]),
        (["TRUE", "false", "NA"], "boolean", [True, False, None]),
        ([True, None, False], "boolean", [True, None, False]),
        (["2024-02-01", "NA", "2024/2/13"], "date", [FEB_1, None, FEB_13]),
        (["01/02/2024", "13/02/2024"], "date", [FEB_1, FEB_13]),
        (["2/1/24", "2/13/24 0:00"], "date", [FEB_1, FEB_13]),
        (["01.02.2024", "13.02.2024"], "date", [FEB_1, FEB_13]),
        (["1 Feb 2024", "February 13, 2024", "01-Feb-24"], "date", [FEB_1, FEB_13, FEB_1]),
        (["2024-02-01T01:00:00+01:00", "2024-02-13T00:00:00Z"], "date", [FEB_1, FEB_13]),
        ([datetime.date(2024, 2, 1), None], "date", [FEB_1, None]),
        (pd.to_datetime(["2024-02-01"], utc=True), "date", [FEB_1]),
        (["a|b", "b | c", None], "multilabel", [("a", "b"), ("b", "c"), None]),
        (["['a', 'b']", "[]"], "multilabel", [("a", "b"), ()]),
        ([np.array([1, 2]), [], None], "multilabel", [(1, 2), (), None]),
    ],
)
def test_read_typed_column_infers_type(values, kind, expected):
    assert read_type_and_values(values) == (kind, expected)


@pytest.mark.parametrize(
    ("values", "message", "settings", "expected"),
    [
        (["01/02/2024"], "'01/02/2024'.*--date_order", {"date_order": "dmy"}, [FEB_1]),
        (["02/03/01"], "--date_order", {"date_order": "ymd"}, [pd.Timestamp("2002-03-01")]),
        (["1,234", "5"], "'1,234'.*--decimal", {"decimal": "comma"}, [1.234, 5]),
        (["1.234", "5"], "'1.234'.*--decimal", {"decimal": "comma"}, [1234, 5]),
    ],
)
def test_ambiguous_column_raises_unless_setting_resolves_it(values, message, settings, expected):
    with pytest.raises(ScholarError, match=message):
        read_type_and_values(values)
    assert read_type_and_values(values, **settings)[1] == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*map(str, range(20)), "12o"], "row 21 has '12o'"),
        (["13/02/2024", "02/13/2024"], "row 1"),
        (["2024-02-01", "2024-02-30"], "2024-02-30"),
        (["2024-02-01", "2024-13-02"], "2024-13-02"),
        (["1.5", "2,5"], "'2,5'"),
    ],
)
def test_malformed_value_error_names_value_or_row(values, message):
    with pytest.raises(ScholarError, match=message):
        read_type_and_values(values)


def test_column_types_override_inference():
    assert read_type_and_values([2020.0, None], column_types={"x": "category"}) == ("category", [2020, None])
    assert read_type_and_values(["007", "8"], column_types="x=number") == ("number", [7, 8])
    assert read_type_and_values([20240201], column_types="x=date") == ("date", [FEB_1])
    assert read_type_and_values(["Yes", "0"], column_types="x=boolean") == ("boolean", [True, False])
    assert read_type_and_values(["a;b", "c"], label_separator=";") == ("multilabel", [("a", "b"), ("c",)])
    assert read_type_and_values([None, None], column_types="x=date") == ("date", [None, None])
    with pytest.raises(ScholarError, match="must be one of"):
        TableSettings(column_types="x=float")


def test_levels_are_in_natural_or_declared_order():
    table = pd.DataFrame({"n": ["10", "9"], "size": pd.Categorical(["big", "small"], ["small", "unused", "big"])})
    assert list(read_typed_column(table, "n", TableSettings(), "category").cat.categories) == ["9", "10"]
    assert list(read_typed_column(table, "size", TableSettings()).cat.categories) == ["small", "big"]


def test_to_numbers_converts_dates_to_decimal_years():
    dates = pd.Series(pd.to_datetime(["2024-07-02", "1900-01-01", None]))
    np.testing.assert_allclose(to_numbers(dates), [2024.5, 1900, np.nan])
