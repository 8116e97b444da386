"""The regressions that a report shows: their formulas, contrasts and curves."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scholar_jax.analysis.effects.estimates import Effects
from scholar_jax.analysis.effects.scenarios import list_levels
from scholar_jax.config.report import ReportOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.names import find_column, has_column, normalize_name
from scholar_jax.io.values import to_python_value
from scholar_jax.metadata.columns import get_column_type, read_typed_column
from scholar_jax.metadata.formulas import list_formula_columns
from scholar_jax.workflows.effects import ShareSample, regress_shares

MAX_COLUMNS = 6
_MAX_LEVELS = 7  # compared with the most frequent one
_MAX_PAIRWISE_LEVELS = 4  # up to which every pair is compared
_MAX_AUTOMATIC_LEVELS = 100  # of a category that is regressed on without being in a formula
_NUM_BINS = 40
_TIME_NAME = re.compile(r"(^|[\W_])(date|year|datetime|timestamp)$|^(day|time)$")


class Regression(NamedTuple):
    """A planned regression."""

    formula: str
    columns: list[str]  # those to show
    layout: TableSettings
    is_requested: bool  # by the user, so that its failure is an error and not a note


class Estimates(NamedTuple):
    """One column's contrasts, or its curves."""

    column: str
    formula: str
    table: pd.DataFrame
    cluster: str | None  # as in `Effects.cluster`
    observed: pd.DataFrame | None = None  # with curves: the mean shares in each quantile bin of the column
    num_omitted_levels: int = 0  # with contrasts: the levels that are in no comparison


def _find_time_column(
    table: pd.DataFrame, used: list[str], given: str | None, layout: TableSettings
) -> pd.Series | None:
    """Return the column `given`, or else the first whose name suggests time, searching `used` before `table`."""
    named = [name for name in dict.fromkeys([*used, *table.columns]) if _TIME_NAME.search(normalize_name(name))]
    for name in [given] if given else named:
        try:
            column = read_typed_column(table, name, layout)
            if get_column_type(column) not in ("number", "date") or column.nunique() < 2:
                raise ScholarError(f"time needs a column of dates or numbers that vary, which {name!r} is not.")
            return column
        except ScholarError:
            if given:
                raise
    return None


def plan_regressions(
    fitted: FittedModel, table: pd.DataFrame, options: ReportOptions, layout: TableSettings
) -> tuple[list[Regression], str | None]:
    """Plan the regressions of a report on the columns of `table`, which are read by `layout`.

    They are `options.formula`, or else the `prevalence` of `fitted` and each of its other columns alone; then time.
    Separate regressions cannot be collinear, and one column's missing values do not cost another its documents.

    Returns:
        The regressions, and the name of the time column if there is one.
    """
    planned, formula = [], options.formula or fitted.settings.prevalence
    if formula and (options.formula or all(has_column(table.columns, x) for x in list_formula_columns(formula))):
        columns = [find_column(table.columns, name) for name in list_formula_columns(formula)]
        planned.append(Regression(formula, columns, layout, bool(options.formula)))
    covered = planned[0].columns if planned else []
    model_columns = [
        find_column(table.columns, encoding.name)
        for encoding in (*fitted.metadata.covariates, *fitted.metadata.labels)
        if encoding.kind != "multilabel" and encoding.width <= _MAX_AUTOMATIC_LEVELS
        if has_column(table.columns, encoding.name) and not options.formula
    ]
    # A year may be a category to the model, but its trend is drawn along a line.
    untyped = dataclasses.replace(layout, column_types=())
    time = _find_time_column(table, [*covered, *model_columns], options.time, untyped)
    name = None if time is None else str(time.name)
    planned += [Regression(_quote_column(x), [x], layout, False) for x in model_columns if x not in (*covered, name)][
        :MAX_COLUMNS
    ]
    if time is not None and name not in covered:
        trend = ("bs({}, df=5)" if time.nunique() > 10 else "C({})").format(_quote_column(str(name)))
        planned.append(Regression(trend, [str(name)], untyped, bool(options.time)))
    return planned, name


def _quote_column(column: str) -> str:
    return column if re.fullmatch(r"[A-Za-z]\w*", column) else f"`{column}`"


def format_level(value: object) -> str:
    """Return `value`, a level or a quartile, as it appears in the name of a comparison."""
    return f"{value:.10g}" if isinstance(value := to_python_value(value), float) else str(value)


def _compute_contrasts(effects: Effects, column: pd.Series, num_levels: int, confidence: float) -> pd.DataFrame:
    name = str(column.name)
    if num_levels > _MAX_PAIRWISE_LEVELS:
        reference, *others = column.value_counts().index[:_MAX_LEVELS]
        table = effects.contrasts(name, others, reference=reference, confidence=confidence)
    else:
        table = effects.contrasts(name, confidence=confidence)
    table["term"] = table["value"].map(format_level) + " vs " + table["reference"].map(format_level)
    # In each topic, the contrasts that can be tested come first.
    return table.iloc[np.lexsort((table["df"].isna(), table["topic"]))].reset_index(drop=True)


def _find_interacting_category(effects: Effects, name: str) -> str | None:
    """Return a category of up to 4 levels that the formula of `effects` crosses with the column `name`."""
    interactions = [term for term in effects.formula.terms if ":" in term and name in term]
    for other in effects.frame.columns.drop(name):
        num_levels = len(list_levels(effects.formula, effects.frame[other]))
        if any(other in term for term in interactions) and 0 < num_levels <= _MAX_PAIRWISE_LEVELS:
            return other
    return None


def _compute_observed_means(effects: Effects, column: pd.Series, grid: pd.Series) -> pd.DataFrame | None:
    """Return the mean shares in quantile bins of `column`, within the range of `grid`; None for a category."""
    if get_column_type(column) not in ("number", "date"):
        return None
    bins = pd.factorize((column.rank(method="min") - 1) * _NUM_BINS // len(column), sort=True)[0]
    weights = sparse.csr_array((1 / np.bincount(bins)[bins], (bins, np.arange(len(bins)))))
    medians = pd.Index(column.groupby(bins).quantile(0.5, interpolation="lower"))  # a mean could fall in a gap
    means = pd.DataFrame(weights @ effects.shares, index=medians, columns=effects.topics)
    return means[(medians >= grid.min()) & (medians <= grid.max())]


def run_regression(
    regression: Regression, sample: ShareSample, time: str | None, options: ReportOptions
) -> tuple[list[Estimates], list[Estimates]]:
    """Fit `regression` to `sample` under `options`.

    Returns:
        The contrasts of every column but `time`, and the curves of `time` and of numeric columns.
    """
    effects = regress_shares(sample, regression.formula, options.cluster, layout=regression.layout)
    contrasts, curves = [], []
    for name in sorted(regression.columns, key=lambda name: name != time)[:MAX_COLUMNS]:
        column = effects.frame[name]
        num_levels = len(list_levels(effects.formula, column))
        if name != time:
            table, num_omitted = (
                _compute_contrasts(effects, column, num_levels, options.confidence),
                num_levels - _MAX_LEVELS,
            )
            contrasts.append(Estimates(name, regression.formula, table, effects.cluster, None, max(num_omitted, 0)))
        if name == time or not num_levels:
            table = effects.curve(name, by=_find_interacting_category(effects, name), confidence=options.confidence)
            means = _compute_observed_means(effects, column, table["value"])
            curves.append(Estimates(name, regression.formula, table, effects.cluster, means))
    return contrasts, curves
