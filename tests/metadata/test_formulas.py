import json

import formulaic
import numpy as np
import pandas as pd
import pytest

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.metadata import formulas
from scholar_jax.metadata.formulas import Formula, list_formula_columns


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    columns = {"party": ["D", "R", "I"], "year": range(2000, 2012), "home state": ["OH", "UT"], "won": [True, False]}
    frame = pd.DataFrame({name: random.choice(values, 120) for name, values in columns.items()})
    return frame.assign(price=random.uniform(1, 9, 120))


def fit_formula(text, table, **options):
    return Formula.fit(text, table, TableSettings(), **options)


@pytest.mark.parametrize(
    "text",
    [
        "~ party * year + won",
        "party + bs(year, df=5)",
        "0 + party:bs(price, knots=[4, 6], degree=2)",
        "poly(year, 3) + log(price) + I(price ** 2) + np.sqrt(price)",
        "C(year) + `home state` + scale(price)",
        "C(`home state`, contr.treatment('UT')) + C(party, contr.sum) + center(price)",
        "C(won) + C(year > 2005) + C(party == 'R')",
        "(party + won + price)**2",
        "C(party, levels=['R', 'D', 'I']) + I(year > 2005) + I(year ** 2)",
    ],
)
def test_designs_match_formulaic_and_round_trip_through_json(table, monkeypatch, text):
    expected = formulaic.model_matrix(text, table)
    formula = fit_formula(text, table)
    assert formula.terms == tuple(expected.columns)
    loaded = Formula.from_json(json.loads(json.dumps(formula.to_json())))
    assert loaded == formula
    monkeypatch.setattr(formulas, "_CHUNK_ROWS", 70)
    np.testing.assert_allclose(loaded.build_design(table)[0], expected.to_numpy(float), atol=1e-10)
    np.testing.assert_allclose(loaded.build_design(table.iloc[7:8].astype(str))[0], expected.iloc[7:8].to_numpy(float))


@pytest.mark.parametrize("spline", ["bs", "cr"])
def test_splines_are_constant_outside_training_range(table, spline):
    formula = Formula.from_json(fit_formula(f"{spline}(year, df=4)", table).to_json())
    design, complete = formula.build_design(pd.DataFrame({"year": [2011, 2050, 2000, 1900, None]}))
    np.testing.assert_allclose(design[[0, 2]], design[[1, 3]])
    assert complete.tolist() == [True] * 4 + [False]


def test_missing_and_unseen_rows_are_incomplete(table):
    formula = fit_formula("party + log(price) + C(year)", table)
    new = pd.DataFrame({"party": [" R", None, "G", "D", "D"], "price": [1, 1, 1, 0, 1], "year": [2000] * 4 + [1999]})
    with pytest.warns(ScholarWarning) as caught:
        design, complete = formula.build_design(new)
    assert "'G'" in str(caught[0].message) and "1999" in str(caught[1].message)
    assert complete.tolist() == [True, False, False, False, False]
    assert design[0, :3].tolist() == [1, 0, 1] and not design[1:].any()
    assert formula.build_design(new.iloc[:0])[0].shape == (0, len(formula.terms))
    assert not formula.build_design(new.iloc[1:2])[1].any()


def test_date_strings_and_timestamps_become_decimal_years():
    formula = fit_formula("day", pd.DataFrame({"day": ["2023-01-01", "2024-07-02"]}))
    for day in ("2024-07-02", pd.Timestamp("2024-07-02"), 2024.5):
        assert formula.build_design(pd.DataFrame({"day": [day]}))[0].tolist() == [[1, 2024.5]]


def test_fit_uses_only_given_rows(table):
    formula = fit_formula(
        "party + bs(year, df=4)", table, rows=np.flatnonzero((table.party != "I") & (table.year < 2008))
    )
    assert formula.get_levels("party") == ["D", "R"]
    assert formula.build_design(pd.DataFrame({"party": ["D"], "year": [2007]}))[0][0, -1] == 1


def test_formula_accepts_keywords_and_dotted_column_names(table):
    table = table.rename(columns={"party": "C", "price": "unit.price", "year": "Year", "won": "class"})
    formula = fit_formula("C(C) + log(unit.price) + year + C(`class`)", table)
    assert formula.columns == ("C", "unit.price", "Year", "class")
    assert list_formula_columns("~ a * bs(`b c`, df=4)") == ["a", "b c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("praty", "Did you mean 'party'"),
        ("year + I(2 * year + 1)", r"'I\(2 \* year \+ 1\)' follows from 'year'"),
        ("price + party + I(party == 'R')", r"collinear.*follows from 'party\[T.R\]'\."),
        ("C(year) + year", "collinear"),
        ("I(0 * year)", "never vary"),
        ("log(year - 2000)", "not a finite number"),
        ("bs(party, df=4)", "needs a number"),
        ("bs(year, df=1)", "Cannot compute"),
        ("bs(year, dof=4)", "takes a column, df"),
        ("bs(year, df=1000)", "degrees of freedom"),
        ("C(price)", "looks like an id"),
        ("C(party, contr.treatment('X'))", "not one of the levels"),
        ("C(party, levels=['R', 'R'])", "different values"),
        ("I(exp(year / 4))", "too large"),
        ("price ~ party", "right-hand side"),
        ("party +", "Cannot read"),
        ("bs(year", "Cannot read"),
        ("home state", "Cannot read"),
        ("(party + won)**99", "cannot be a term"),
    ],
)
def test_fit_rejects_invalid_formula_with_cause(table, text, message):
    with pytest.raises(ScholarError, match=message):
        fit_formula(text, table)


@pytest.mark.parametrize(
    "text",
    ["print(year)", "{year.sum()}", "np.load(year)", "I([x for x in year])", "bs(year, df=len(year))", "I(year[0])"],
)
def test_fit_and_from_json_reject_python_code(table, text):
    with pytest.raises(ScholarError, match="not allowed"):
        fit_formula(text, table)
    with pytest.raises(ScholarError, match="not allowed"):
        Formula.from_json(fit_formula("year", table).to_json() | {"text": text})


def test_width_is_checked_before_the_design_is_built():
    table = pd.DataFrame({"a": np.arange(1000) % 100, "b": np.arange(1000) // 10})
    with pytest.raises(ScholarError, match="10,001 terms"):
        fit_formula("C(a):C(b)", table)
