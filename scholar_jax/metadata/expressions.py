"""The expressions inside a formula, such as `bs(log(price), df=4)`.

formulaic would pass them to Python's `eval`. They come from saved models too, so they are checked against an
allow-list and computed here from their syntax tree; formulaic supplies the splines and the contrasts.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray

from scholar_jax.errors import ScholarError
from scholar_jax.io.values import to_python_value
from scholar_jax.metadata.columns import find_level_indices
from scholar_jax.metadata.splines import resolve_spline_bounds

MAX_DEGREES = 100
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.float_power},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le},
    **{ast.Gt: operator.gt, ast.GtE: operator.ge},
}
_MATH_FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "floor")
_SPLINE_OPTIONS = ("df", "knots", "lower_bound", "upper_bound")
# The options that may follow each function's first argument, in their positional order.
_OPTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("I", "center", "scale", *_MATH_FUNCTIONS, *(f"np.{name}" for name in _MATH_FUNCTIONS)), ()),
    "C": ("contrasts", "levels"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "cr": _SPLINE_OPTIONS,
    "cc": (*_SPLINE_OPTIONS, "period"),
    "poly": ("degree", "raw"),
}
_CONTRASTS = {"contr.treatment": "treatment", "Treatment": "treatment", "contr.sum": "sum", "Sum": "sum"}
# New values beyond a spline's range take the value at its end. Centring keeps `cr` and `cc` apart from the intercept.
_FIXED_OPTIONS: dict[str, dict[str, str]] = {
    "bs": {"extrapolation": "clip"},
    "cr": {"extrapolation": "clip", "constraints": "center"},
    "cc": {"constraints": "center"},
}


class Expression:
    """One factor of a formula, validated against the allow-list. `columns` lists the names that it uses.

    Args:
        text: The factor's source text.
        is_name: Whether `text` is a bare column name, which is not parsed.

    Raises:
        ScholarError: `text` is not an allowed expression.
    """

    def __init__(self, text: str, is_name: bool = False) -> None:
        self.text = text
        self._quoted: dict[str, str] = {}
        self.columns: list[str] = []
        try:
            code = re.sub(
                r"""("[^"]*"|'[^']*')|`([^`]*)`""", lambda match: match[1] or self._make_alias(match[2]), text
            )
            self.tree = ast.Name(text) if is_name else ast.parse(code.strip(), mode="eval").body
            self._check_node(self.tree)
        except ScholarError:
            raise
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise self._make_syntax_error() from None
        if not self.columns:
            raise ScholarError(f"{text} in the formula uses no column.")

    def _make_alias(self, column: str) -> str:
        alias = f"_quoted_{len(self._quoted)}_"
        self._quoted[alias] = column
        return alias

    def _make_syntax_error(self) -> ScholarError:
        functions = ", ".join(name for name in _OPTIONS if "." not in name)
        return ScholarError(
            f"{self.text} is not allowed in a formula. Use columns (in `backticks` if they hold spaces or "
            f"punctuation), arithmetic, comparisons and the functions {functions}."
        )

    def _get_name(self, node: ast.expr) -> str:
        """Return the column or function name at `node`. As in R, it may contain dots."""
        if isinstance(node, ast.Attribute):
            return f"{self._get_name(node.value)}.{node.attr}"
        if not isinstance(node, ast.Name):
            raise self._make_syntax_error()
        return self._quoted.get(node.id, node.id)

    def _parse_options(self, call: ast.Call) -> dict[str, Any]:
        """Return the arguments of `call` after the first. They must be literals, so no code is executed."""
        allowed = _OPTIONS[self._get_name(call.func)]
        argument_nodes: dict[Any, ast.expr] = dict(zip(allowed, call.args[1:], strict=False))
        argument_nodes |= {keyword.arg: keyword.value for keyword in call.keywords}
        if len(call.args) > 1 + len(allowed) or not argument_nodes.keys() <= set(allowed):
            raise ScholarError(
                f"In {self.text}, {self._get_name(call.func)} takes {', '.join(('a column', *allowed))}."
            )
        options = {key: ast.literal_eval(node) for key, node in argument_nodes.items() if key != "contrasts"}
        if max(options.get("df", 0), options.get("degree", 0), len(options.get("knots", ()))) > MAX_DEGREES:
            raise ScholarError(f"{self.text} has more than {MAX_DEGREES} degrees of freedom.")
        levels = options.get("levels", [])
        if not isinstance(levels, list | tuple) or len(set(levels) - {None}) < len(levels):
            raise ScholarError(f"In {self.text}, levels must be a list of different values.")
        if (node := argument_nodes.get("contrasts")) is not None:
            arguments = (
                [*node.args, *(keyword.value for keyword in node.keywords)] if isinstance(node, ast.Call) else []
            )
            scheme = _CONTRASTS.get(self._get_name(node.func if isinstance(node, ast.Call) else node))
            if scheme is None or len(arguments) > (scheme == "treatment"):
                raise ScholarError(f"In {self.text}, the contrast must be contr.treatment('level') or contr.sum.")
            options["contrasts"] = (scheme, *map(ast.literal_eval, arguments))
        return options

    def _check_node(self, node: ast.expr) -> None:
        match node:
            case ast.Name() | ast.Attribute():
                self.columns.append(self._get_name(node))
            case ast.Constant(value=int() | float() | str()):
                pass
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                self._check_node(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                self._check_node(left)
                self._check_node(right)
            case ast.Call(function, [first, *_]) if self._get_name(function) in _OPTIONS:
                self._parse_options(node)
                self._check_node(first)
            case _:
                raise self._make_syntax_error()

    @property
    def category(self) -> str:
        """The column whose values are the levels of a categorical expression; empty if the levels are computed."""
        node = self.tree.args[0] if isinstance(self.tree, ast.Call) else self.tree
        return self._get_name(node) if isinstance(node, ast.Name | ast.Attribute) else ""

    @property
    def is_category(self) -> bool:
        """Whether the expression is a call of C."""
        return isinstance(self.tree, ast.Call) and self._get_name(self.tree.func) == "C"

    @property
    def category_options(self) -> dict[str, Any]:
        """The `contrasts` and `levels` of an expression that is a call of C."""
        return self._parse_options(self.tree) if isinstance(self.tree, ast.Call) and self.is_category else {}

    @property
    def power(self) -> tuple[str, int] | None:
        """The column and the exponent of an expression such as `I(year ** 2)`."""
        match self.tree:
            case ast.Call(
                ast.Name("I"), [ast.BinOp(ast.Name() | ast.Attribute() as base, ast.Pow(), ast.Constant(int(n)))]
            ):
                return self._get_name(base), n
        return None

    def evaluate(self, columns: Mapping[str, Any], state: dict[str, dict]) -> Any:
        """Compute the factor.

        Args:
            columns: The values of each name in the expression, (rows,).
            state: The fitted state of its transforms, such as knots. An empty dict is filled in place.

        Returns:
            A Categorical, an array, or a dict of arrays for a basis expansion; each (rows,).
        """
        try:
            with np.errstate(all="ignore"):
                value = self._evaluate_node(self.tree, columns, state)
            return self._to_numbers(value) if isinstance(value, BooleanArray) else value
        except ScholarError:
            raise
        except (ValueError, TypeError, ArithmeticError, LookupError) as error:
            raise ScholarError(f"Cannot compute {self.text}: {error}") from None

    def _to_numbers(self, value: Any) -> np.ndarray:
        if isinstance(value, pd.Categorical | str | dict):
            raise ScholarError(f"{self.text} needs a number where it has a category, text or a spline.")
        return value.to_numpy(float, na_value=np.nan) if isinstance(value, BooleanArray) else np.asarray(value, float)

    def _evaluate_node(self, node: ast.expr, columns: Mapping[str, Any], state: dict[str, dict]) -> Any:
        def evaluate_child(child: ast.expr) -> Any:
            return self._evaluate_node(child, columns, state)

        match node:
            case ast.Constant(constant):
                return constant
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self._to_numbers(evaluate_child(operand)))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](
                    self._to_numbers(evaluate_child(left)), self._to_numbers(evaluate_child(right))
                )
            case ast.Compare(left, [relation], [right]):
                first, second = evaluate_child(left), evaluate_child(right)
                if isinstance(first, pd.Categorical) and isinstance(relation, ast.Eq | ast.NotEq):
                    equal = first.codes == find_level_indices([second], first.categories.tolist())[0]
                    return BooleanArray(equal == isinstance(relation, ast.Eq), first.codes < 0)
                first, second = self._to_numbers(first), self._to_numbers(second)
                return BooleanArray(_OPERATORS[type(relation)](first, second), np.isnan(first + second))
            case ast.Call(function, [argument, *_]):
                return self._evaluate_call(
                    node, self._get_name(function).removeprefix("np."), evaluate_child(argument), state
                )
        return columns[self._get_name(node)]

    def _evaluate_call(self, call: ast.Call, function: str, argument: Any, state: dict[str, dict]) -> Any:
        from formulaic.transforms import TRANSFORMS

        if function == "I" or (function == "C" and isinstance(argument, pd.Categorical)):
            return argument
        numbers = self._to_numbers(argument)
        is_finite = np.isfinite(numbers)
        if function == "C":
            as_level = bool if isinstance(argument, BooleanArray) else to_python_value
            codes, levels = pd.factorize(np.where(is_finite, numbers, np.nan), sort=True)
            return pd.Categorical.from_codes(codes, pd.Index(map(as_level, levels), dtype=object))
        if function in _MATH_FUNCTIONS:
            return getattr(np, function)(numbers)
        options = self._parse_options(call) | _FIXED_OPTIONS.get(function, {})
        transform_state = state.setdefault(ast.unparse(call), {})
        filled = np.where(is_finite, numbers, numbers[is_finite][0] if is_finite.any() else 0.0)
        if function in _FIXED_OPTIONS and not transform_state:
            column_name = self._get_name(call.args[0]) if isinstance(call.args[0], ast.Name | ast.Attribute) else ""
            filled, options = resolve_spline_bounds(filled, options, function == "cc", column_name)
        options.pop("period", None)  # a fitted spline has it in its bounds
        result = TRANSFORMS[function](filled, **options, _state=transform_state)  # formulaic's protocol for state
        if not isinstance(result, dict) and (result := np.asarray(result)).ndim == 1:
            return np.where(is_finite, result, np.nan)
        parts = result.items() if isinstance(result, dict) else enumerate(result.T, 1)
        return {key: np.where(is_finite, part, np.nan) for key, part in parts}
