"""Formulas such as `party * bs(year, df=5)`: fitted to a table, saved as JSON, and applied to new tables."""

from __future__ import annotations

import dataclasses
import json
import keyword
import math
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.names import find_column, format_list
from scholar_jax.metadata.columns import (
    check_levels,
    convert_column,
    detect_placeholders,
    find_level_indices,
    get_column_type,
    mask_placeholders,
    to_numbers,
)
from scholar_jax.metadata.design_rank import DesignError, check_rank
from scholar_jax.metadata.expressions import Expression

if TYPE_CHECKING:
    from scipy import sparse

MAX_TERMS = 5000
_MAX_OFFSET = 10  # the distance of a mean from 0, in standard deviations, beyond which a factor may be centred
_CHUNK_ROWS = 250_000


@lru_cache(maxsize=32)
def _parse_formula(text: str) -> tuple[Any, dict[str, Expression]]:
    """Return formulaic's terms for `text`, with every factor as a look-up, and the expression of each factor."""
    from formulaic import SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize
    from formulaic.parser.types import Factor, Term

    try:
        expansion_factor = 1  # an upper bound on the factor by which operators multiply the term count
        for token in tokenize(text):
            kind = token.kind.value if token.kind else ""
            if kind == "python":
                Expression(token.token)
            elif (kind == "operator" and set(token.token) & set("~|")) or token.token == ".":
                raise ScholarError(f"Give only the right-hand side of the formula, without `~`, `|` or `.`: {text}")
            elif kind == "value" and token.token not in ("0", "1", "2", "3"):
                raise ScholarError(f"{token.token} cannot be a term of a formula. Put arithmetic inside I(...).")
            elif kind == "operator":
                expansion_factor *= 32 if token.token in ("**", "^") else 2 if "*" in token.token else 1
        if expansion_factor > MAX_TERMS or len(text) > 5000:
            raise ScholarError(
                f"The formula has too many terms or interactions: "
                f"the limits are {MAX_TERMS:,} terms and 5,000 characters."
            )
        # formulaic takes a column such as `class` for Python's keyword, unless it is spelled otherwise.
        escaped = re.sub(f"`({'|'.join(keyword.kwlist)})`", r"`\1 `", text)
        terms = list(SimpleFormula(DefaultFormulaParser().get_terms(escaped).root))
    except (FormulaicError, SyntaxError) as error:
        raise ScholarError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from None
    expressions, lookups = {}, {}
    for factor in (factor for term in terms for factor in term.factors if factor.eval_method.value != "literal"):
        name = re.sub(rf"\b({'|'.join(keyword.kwlist)}) (?=`|$)", r"\1", factor.expr)
        expressions[name] = Expression(name, is_name=factor.eval_method.value == "lookup")
        lookups[factor.expr] = Factor(name, eval_method="lookup")
    return SimpleFormula([Term([lookups.get(f.expr, f) for f in term.factors]) for term in terms]), expressions


def _strip_tilde(formula: str) -> str:
    return formula.strip().removeprefix("~").strip()


def list_formula_columns(formula: str) -> list[str]:
    """Return the column names in `formula`, as typed. No table is needed, so errors can be reported early."""
    expressions = _parse_formula(_strip_tilde(formula))[1].values()
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def read_formula_columns(
    formula: str, table: pd.DataFrame, settings: TableSettings
) -> tuple[pd.DataFrame, dict[str, list[float]]]:
    """Convert the columns that a formula uses to their types, with placeholders as missing values.

    Args:
        formula: The right-hand side of a formula.
        table: The columns as they were read.
        settings: How they are written.

    Returns:
        The columns, and the placeholders of each that has any. A code such as 99 inside `C()` is a level.
    """
    expressions = _parse_formula(_strip_tilde(formula))[1].values()
    level_columns = {find_column(table.columns, x.category) for x in expressions if x.is_category and x.category}
    columns, placeholders = {}, {}
    for name in dict.fromkeys(find_column(table.columns, name) for name in list_formula_columns(formula)):
        column = convert_column(table, name, settings)
        if name not in level_columns and (values := detect_placeholders(column, settings)):
            placeholders[name] = values
        columns[name] = mask_placeholders(column, placeholders.get(name, ()))
    return pd.DataFrame(columns, index=table.index), placeholders


def _is_far_from_zero(values: np.ndarray) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        # A spread of a few units in the last digit is rounding error.
        return bool(1e-15 * abs(values.mean()) < values.std() < abs(values.mean()) / _MAX_OFFSET)


def _get_values(column: pd.Series) -> Any:
    if get_column_type(column) == "multilabel":
        raise ScholarError(f"The column {column.name!r} holds lists of labels, which a formula cannot use.")
    return column.array if get_column_type(column) in ("category", "boolean") else to_numbers(column)


def _find_complete_rows(value: Any) -> np.ndarray:
    if isinstance(value, dict):
        return np.logical_and.reduce([_find_complete_rows(part) for part in value.values()])
    return ~value.isna() if isinstance(value, pd.api.extensions.ExtensionArray) else np.isfinite(value)


def _take_rows(value: Any, rows: np.ndarray) -> Any:
    return {key: part[rows] for key, part in value.items()} if isinstance(value, dict) else value[rows]


def _restore_state(saved: Any) -> Any:
    """Restore a transform's state from JSON: `poly` has integer keys, and a spline's constraints are an array."""
    if not isinstance(saved, dict):
        return saved
    return {
        int(key) if key.isdigit() else key: np.array(value, float) if key == "constraints" else _restore_state(value)
        for key, value in saved.items()
    }


@dataclasses.dataclass(frozen=True)
class Formula:
    """A formula with the levels and knots learned from a table. Create one with `fit` or `from_json`."""

    text: str
    names: dict[str, str]  # the table's column for each name in the formula
    types: dict[str, str]  # of each of those columns
    levels: dict[str, list[Any]]  # of each categorical factor
    state: dict[str, dict]  # knots and the like, for each factor
    terms: tuple[str, ...]
    origins: dict[str, float] = dataclasses.field(default_factory=dict)  # subtracted from each centred factor
    placeholders: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # of each column that has any

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.types)

    def get_levels(self, column: str) -> list[Any]:
        """Return the levels of `column` if the formula uses it as a category, by type or inside C(); else []."""
        expressions = _parse_formula(self.text)[1]
        return next((x for name, x in self.levels.items() if self.names.get(expressions[name].category) == column), [])

    def add_levels(self, column: str, levels: list[Any], table: pd.DataFrame, settings: TableSettings) -> Formula:
        """Return the formula with further `levels` of `column`, which `table` has. Existing terms keep their meaning.

        A factor with stated levels, or with contrasts other than treatment contrasts, stays as it is.
        """
        expressions, extended = _parse_formula(self.text)[1], dict(self.levels)
        for name in self.levels:
            options = expressions[name].category_options
            is_open = "levels" not in options and options.get("contrasts", ("treatment",))[0] == "treatment"
            if is_open and self.names.get(expressions[name].category) == column:
                extended[name] = [*extended[name], *levels]
        if extended == self.levels:
            return self
        formula = dataclasses.replace(self, levels=extended)
        with warnings.catch_warnings(action="ignore"):  # other columns may have unseen levels too
            terms = max((chunk[2] for chunk in formula._iterate_chunks(table, settings)), key=len)
        return dataclasses.replace(formula, terms=terms) if len(terms) > len(self.terms) else self

    @classmethod
    def fit(
        cls,
        formula: str,
        table: pd.DataFrame,
        settings: TableSettings | None = None,
        rows: np.ndarray | None = None,
        *,
        center: bool = False,
    ) -> Formula:
        """Learn levels and knots, and refuse collinear terms.

        Args:
            formula: The right-hand side of a formula.
            table: The columns.
            settings: How they are written. None for columns from `read_formula_columns`, which have no placeholders.
            rows: The rows to learn from. Those that lack a value are skipped.
            center: Whether a numeric factor far from 0 is always measured from its mean. Otherwise that is done only
                if the terms would be collinear, so that coefficients keep their usual meaning.

        Returns:
            The fitted formula.
        """
        text = _strip_tilde(formula)
        terms, expressions = _parse_formula(text)
        names = {name: find_column(table.columns, name) for name in list_formula_columns(text)}
        typed_columns, placeholders = read_formula_columns(
            text, table, settings or TableSettings(mask_placeholders=False)
        )
        frame = typed_columns.iloc[slice(None) if rows is None else rows].dropna()
        if not len(frame):
            raise ScholarError(
                f"No row has a value in every column of the formula: {format_list(list(typed_columns))}."
            )
        values = {name: _get_values(frame[column]) for name, column in names.items()}
        levels, widths, means = {}, {}, {}
        state: dict[str, dict] = {name: {} for name in expressions}
        for name, expression in expressions.items():
            value = expression.evaluate(values, state[name])
            if not np.all(is_finite := _find_complete_rows(value)) or np.ndim(is_finite) == 0:
                raise ScholarError(f"{name} in the formula is not a finite number in {np.sum(~is_finite):,} rows.")
            widths[name] = len(value) if isinstance(value, dict) else 1
            if isinstance(value, np.ndarray) and not expression.power and _is_far_from_zero(value):
                means[name] = float(value.mean())
            if isinstance(value, pd.Categorical):
                observed_levels = value.remove_unused_categories().categories.tolist()
                check_levels(name, len(observed_levels), len(frame))
                levels[name] = list(expression.category_options.get("levels", observed_levels))
                widths[name] = len(levels[name])
                if widths[name] < 2:
                    raise ScholarError(
                        f"{name} in the formula has only one level, {format_list(levels[name])}. Remove it."
                    )
        width = sum(math.prod(widths.get(factor.expr, 1) for factor in term.factors) for term in terms)
        if not 0 < width <= MAX_TERMS + 1:
            raise ScholarError(f"The formula gives {width:,} terms; it must give from 1 to {MAX_TERMS:,}.")
        types = {name: get_column_type(column) for name, column in typed_columns.items()}
        fitted = cls(text, names, types, levels, json.loads(json.dumps(state, default=lambda x: x.tolist())), ())
        term_names = next(fitted._iterate_chunks(frame.iloc[:1000], settings))[2]
        fitted = dataclasses.replace(fitted, terms=term_names, placeholders=placeholders)
        if not (center and means):
            try:
                check_rank(fitted.build_sparse_design(frame)[0], term_names)
                return fitted
            except DesignError:
                if not means:
                    raise
        # With x itself among the factors, the powers of x - mean span the same space as the powers of x.
        powers = {name: means[x.power[0]] for name, x in expressions.items() if x.power and x.power[0] in means}
        fitted = dataclasses.replace(fitted, origins=means | powers)
        check_rank(fitted.build_sparse_design(frame)[0], term_names)
        return fitted

    def to_json(self) -> dict[str, Any]:
        """Return the formula as plain JSON, without the optional keys that are empty."""
        saved = dataclasses.asdict(self) | {"terms": list(self.terms)}
        return {key: value for key, value in saved.items() if value or key not in ("origins", "placeholders")}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Formula:
        """Restore a formula from `saved`, a result of `to_json`, validating its text."""
        _parse_formula(saved["text"])
        return dataclasses.replace(cls(**saved), terms=tuple(saved["terms"]))

    def build_design(self, table: pd.DataFrame, settings: TableSettings | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the result of `build_sparse_design` for `table` and `settings`, with a dense design."""
        matrix, complete = self.build_sparse_design(table, settings)
        return matrix.toarray(), complete

    def build_sparse_design(
        self, table: pd.DataFrame, settings: TableSettings | None = None, dtype: type = np.float64
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """Build the design matrix of a table.

        Args:
            table: The columns.
            settings: How their cells are written.
            dtype: The dtype of the matrix.

        Returns:
            The design, (rows, terms), and a mask of the complete rows, (rows,). A row with a missing value or an unseen
            level is incomplete and all 0.
        """
        from scipy import sparse

        blocks, complete = [sparse.csr_array((0, len(self.terms)), dtype=dtype)], [np.zeros(0, bool)]
        for block, block_complete, _ in self._iterate_chunks(table, settings):
            blocks.append(block.astype(dtype))
            complete.append(block_complete)
        return sparse.vstack(blocks, format="csr"), np.concatenate(complete)

    def _read_column(self, table: pd.DataFrame, name: str, settings: TableSettings) -> Any:
        raw_column = table[find_column(table.columns, name)]
        # A grid of dates to predict on may be in decimal years already; 20240201 is not.
        is_decimal_years = self.types[name] == "date" and raw_column.dtype.kind in "if" and raw_column.max() < 10_000
        column = convert_column(table, name, settings, "number" if is_decimal_years else self.types[name])
        return _get_values(mask_placeholders(column, self.placeholders.get(name, ())))

    def _iterate_chunks(
        self, table: pd.DataFrame, settings: TableSettings | None
    ) -> Iterator[tuple[sparse.csr_array, np.ndarray, tuple[str, ...]]]:
        """Yield the design, the mask of complete rows and the term names for each chunk of `table`."""
        from formulaic import ModelSpec
        from scipy import sparse

        terms, expressions = _parse_formula(self.text)
        settings = settings or TableSettings()
        typed_columns = {name: self._read_column(table, name, settings) for name in self.types}
        unseen: dict[str, dict[Any, None]] = {name: {} for name in self.levels}
        for start in range(0, len(table), _CHUNK_ROWS):
            values = {name: typed_columns[column][start : start + _CHUNK_ROWS] for name, column in self.names.items()}
            factors = {name: x.evaluate(values, _restore_state(self.state[name])) for name, x in expressions.items()}
            for name, origin in self.origins.items():
                power = expressions[name].power
                factors[name] = (values[power[0]] - origin) ** power[1] if power else factors[name] - origin
            for name, levels in self.levels.items():
                factor_values = factors[name].remove_unused_categories()
                level_indices = find_level_indices(factor_values.categories.tolist(), levels)
                unseen[name] |= dict.fromkeys(factor_values.categories[level_indices < 0].tolist())
                factors[name] = pd.Categorical.from_codes(
                    np.append(level_indices, np.int32(-1))[factor_values.codes], levels
                )
            complete = np.ones(min(_CHUNK_ROWS, len(table) - start), bool)
            for value in (*values.values(), *factors.values()):
                complete &= _find_complete_rows(value)
            if not complete.any():
                yield sparse.csr_array((len(complete), len(self.terms))), complete, self.terms
                continue
            context = {
                name: self._encode_factor(expressions[name], _take_rows(x, complete)) for name, x in factors.items()
            }
            spec = ModelSpec(formula=terms, output="sparse", na_action="ignore")
            matrix = spec.get_model_matrix(pd.DataFrame(index=range(complete.sum())), context=context)
            packed = sparse.csr_array(matrix.tocsr())
            offsets = packed.indptr[np.append(0, np.cumsum(complete))]  # the other rows are empty
            block = sparse.csr_array((packed.data, packed.indices, offsets), shape=(len(complete), packed.shape[1]))
            yield block, complete, tuple(matrix.model_spec.column_names)
        for name, unseen_levels in unseen.items():
            if unseen_levels:
                message = (
                    f"{name} in the formula has levels not seen before, "
                    f"taken as missing: {format_list(list(unseen_levels))}."
                )
                warnings.warn(message, ScholarWarning, stacklevel=4)

    def _encode_factor(self, expression: Expression, value: Any) -> Any:
        from formulaic.materializers.types import FactorValues
        from formulaic.transforms import C, ContrastsRegistry

        if not isinstance(value, pd.Categorical):
            return FactorValues(value, kind="numerical")
        levels = self.levels[expression.text]
        scheme, *base = expression.category_options.get("contrasts", ("treatment",))
        level_indices = find_level_indices(base, levels)
        if (level_indices < 0).any():
            raise ScholarError(f"In {expression.text}, {base[0]!r} is not one of the levels {format_list(levels)}.")
        return C(
            pd.Series(value), getattr(ContrastsRegistry, scheme)(*(levels[i] for i in level_indices)), levels=levels
        )
