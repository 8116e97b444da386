"""Numbers and dates at any origin and scale, their placeholders and outliers, and cyclic splines."""

import json

import numpy as np
import pandas as pd
import pytest

from scholar_jax.analysis.effects.estimates import fit_effects
from scholar_jax.config.tables import MetadataSettings, TableSettings
from scholar_jax.errors import ScholarWarning
from scholar_jax.metadata.columns import read_typed_column
from scholar_jax.metadata.encoder import MetadataEncoder
from scholar_jax.metadata.formulas import Formula

pytestmark = pytest.mark.filterwarnings("error")
STEPS = np.arange(40.0)
SIDES = ["a", "b"] * 20
DATES = [str(day.date()) for day in pd.date_range("2012-03-01", periods=40, freq="60D")]
AXES = {
    **{unit: pd.date_range("2021-04-08 20:00", periods=40, freq=unit) for unit in ("s", "4h")},
    "unix time": 1_617_912_000 + STEPS,
    "tiny": 1e-3 + 1e-12 * STEPS,
}


def fit_encoder(table, layout=None, **settings):
    encoder = MetadataEncoder.fit(table, MetadataSettings(**settings), None, layout)
    return MetadataEncoder.from_json(json.loads(json.dumps(encoder.to_json())))


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("formula", ["x", "side * x", "x + I(x ** 2)", "side * bs(x, df=4)"])
def test_results_do_not_depend_on_origin_or_scale(axis, formula):
    share = np.random.default_rng(0).uniform(0.1, 0.4, 40) + STEPS / 100
    results = []
    for values in (AXES[axis], STEPS + 5000):
        table = pd.DataFrame({"x": values, "side": SIDES})
        effects = fit_effects(np.column_stack([share, 1 - share]), table, formula)
        prevalence = fit_encoder(table, prevalence=formula).encode(table).take(slice(None)).prevalence
        statistics = effects.curve("x")[["estimate", "std_error"]], effects.contrasts("x")[["estimate", "p_value"]]
        results.append(np.concatenate([prevalence, *statistics], axis=None))
    np.testing.assert_allclose(*results, atol=1e-4)


@pytest.mark.parametrize(
    ("values", "placeholder"),
    [
        *((DATES, day) for day in ("0001-11-30", "1899-12-30", "1900-01-01", "1970-01-01", "9999-12-31")),
        *((list(20 + STEPS), code) for code in (-99, -999, 999, 9999, 99999, 2**31 - 1)),
        (list(1980 + STEPS), 0),
        (list(1 + STEPS % 7), 99),
    ],
)
def test_placeholder_is_reported_and_masked(values, placeholder):
    table, clean_table = (pd.DataFrame({"x": [*values[:7], value, *values[7:]]}) for value in (placeholder, None))
    settings = {"covariates": "x", "prevalence": "bs(x, df=4)"}
    with pytest.warns(ScholarWarning, match="in row 8: a placeholder"):
        encoder = fit_encoder(table, **settings)
    with pytest.warns(ScholarWarning, match="missing in 1 of"):
        expected = fit_encoder(clean_table, **settings).encode(clean_table).take(slice(None))
        actual, placeholder_only = (encoder.encode(rows).take(slice(None)) for rows in (table, table.iloc[7:8]))
    np.testing.assert_array_equal(np.hstack(actual[:2]), np.hstack(expected[:2]))
    assert not np.hstack(placeholder_only[:2]).any()
    assert read_typed_column(table, "x", TableSettings(mask_placeholders=False)).notna().all()


@pytest.mark.parametrize(
    "values",
    [
        [-1, 0, 1],
        [0, 50, 60, 99],
        [1, 99],
        ["1970-01-01", "2000-01-01", "2010-01-01"],
        ["1970-01-01", "1971-05-03", "1972-05-03"],
        list(np.round(np.exp(STEPS / 3))),
    ],
)
def test_plausible_values_are_not_masked(values):
    assert read_typed_column(pd.DataFrame({"x": values}), "x", TableSettings()).notna().all()


def test_code_used_as_level_is_not_masked():
    table = pd.DataFrame({"x": [1, 2, 99] * 4})
    encoder = fit_encoder(table, labels="x", prevalence="C(x)")
    assert list(encoder.labels[0].classes) == encoder.prevalence.formula.get_levels("x") == [1, 2, 99]
    assert fit_effects(np.full((12, 2), 0.5), table, "C(x)").formula.get_levels("x") == [1, 2, 99]


@pytest.mark.parametrize("outlier", ["1970-01-01", "2211-05-06"])
def test_outlier_sets_neither_knots_nor_curve_range(outlier):
    share = np.random.default_rng(0).uniform(0.1, 0.9, (41, 1))
    with pytest.warns(ScholarWarning) as caught:
        effects = fit_effects(share, pd.DataFrame({"x": [*DATES, outlier]}), "bs(x, df=5)")
    assert "row 41" in str(caught[0].message)
    assert effects.curve("x")["value"].agg(["min", "max"]).tolist() == [pd.Timestamp(DATES[0]), pd.Timestamp(DATES[-1])]
    (state,) = effects.formula.state["bs(x, df=5)"].values()
    assert 2012 < min(state["knots"]) < max(state["knots"]) < 2019


@pytest.mark.parametrize(
    ("text", "values", "period"),
    [
        ("cc(month, df=4)", range(1, 13), 12),
        ("cc(month, df=4)", range(2, 11), 12),
        ("cc(hour, df=4)", range(6, 23), 24),
        ("cc(x, df=4)", range(0, 360, 10), 360),
        ("cc(x, df=4, period=10)", range(35), 10),
        ("cc(x, df=4, lower_bound=0.5, upper_bound=12.5)", range(1, 13), 12),
    ],
)
def test_cyclic_spline_repeats_after_period(text, values, period):
    def make_table(values):
        return pd.DataFrame({"month": values, "hour": values, "x": values})

    formula = Formula.from_json(Formula.fit(text, make_table([*values] * 2)).to_json())
    first, last, wrapped = formula.build_design(make_table([values[0], values[-1], values[0] + period]))[0]
    np.testing.assert_allclose(first, wrapped, atol=1e-12)
    assert np.abs(first - last).max() > 0.01
