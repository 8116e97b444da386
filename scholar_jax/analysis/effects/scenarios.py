"""Counterfactual documents: the corpus with some columns set to chosen values, and the others as they are."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.io.names import format_list
from scholar_jax.io.values import to_python_value
from scholar_jax.metadata.columns import (
    convert_column,
    find_level_indices,
    get_column_type,
    to_numbers,
)
from scholar_jax.metadata.formulas import Formula
from scholar_jax.metadata.outliers import find_inlier_range

GRID_ROWS = 100_000  # counterfactual documents held at once
_NUM_GRID_POINTS = 50
_MIN_GAP_FRACTION, _MIN_GAP_SPACINGS = 0.05, 4  # of the range, and of the median distance between values
_NUM_BINS, _MAX_REGULAR_FRACTION = 100, 0.2  # evenly spaced bursts, such as annual sessions, are no gaps up to this


def compute_cell_indices(frame: pd.DataFrame) -> np.ndarray:
    """Return an index for each row of `frame`, shared by equal rows."""
    if frame.columns.empty:
        return np.zeros(len(frame), int)
    return frame.groupby(list(frame.columns), observed=True).ngroup().to_numpy()


def list_levels(formula: Formula, column: pd.Series) -> list[Any]:
    """Return the values of `column` if it has only two or `formula` takes it as a category; otherwise none."""
    if (
        formula.get_levels(str(column.name))
        or get_column_type(column) in ("category", "boolean")
        or column.nunique() == 2
    ):
        present = column.drop_duplicates().sort_values().tolist()
        return present if get_column_type(column) == "date" else [to_python_value(value) for value in present]
    return []


def _is_in_gap(points: np.ndarray, observed: np.ndarray, extent: float) -> np.ndarray:
    """Return a mask of the `points` outside the range of `observed`, or between two of them that are far apart."""
    observed = np.unique(observed)
    if len(observed) < 2 or not extent:
        return ~np.isin(points, observed)
    spacings = np.diff(observed) / extent
    bin_spacings = np.diff(np.unique(np.floor(observed / extent * _NUM_BINS))) / _NUM_BINS
    typical, typical_binned = (np.quantile(x, 0.5, method="lower") if len(x) else 0 for x in (spacings, bin_spacings))
    is_wide = spacings > max(
        _MIN_GAP_FRACTION, _MIN_GAP_SPACINGS * typical, min(_MIN_GAP_SPACINGS * typical_binned, _MAX_REGULAR_FRACTION)
    )
    return np.r_[True, is_wide, True][np.searchsorted(observed, points)] & ~np.isin(points, observed)


def find_supported_values(formula: Formula, column: pd.Series, values: Sequence[Any]) -> np.ndarray:
    """Return a mask of the `values` of a curve at or near which `column`, a subset of documents, has data."""
    points = pd.Series(values, dtype=column.dtype)
    if formula.get_levels(str(column.name)) or get_column_type(column) not in ("number", "date"):
        return points.isin(column).to_numpy()
    numbers = to_numbers(points)
    return ~_is_in_gap(numbers, to_numbers(column), np.ptp(numbers))


def make_value_grid(formula: Formula, column: pd.Series) -> list[Any]:
    """Choose the values at which a curve is computed.

    Args:
        formula: The fitted formula.
        column: One of its columns, typed and without missing values.

    Returns:
        The column's levels, or about 50 points along its range without outliers. A gap in the data has a point at
        each end and at least one inside, at which a curve breaks.
    """
    if column_levels := list_levels(formula, column):
        return column_levels
    numbers = to_numbers(column)
    low, high = find_inlier_range(numbers)
    observed = column[(numbers >= low) & (numbers <= high)].drop_duplicates().sort_values(ignore_index=True)
    points, numbers = observed, to_numbers(observed)
    if len(observed) > _NUM_GRID_POINTS:
        points = pd.Series(observed.min() + (observed.max() - observed.min()) * np.linspace(0, 1, _NUM_GRID_POINTS))
    gaps = np.flatnonzero(_is_in_gap((numbers[:-1] + numbers[1:]) / 2, numbers, np.ptp(numbers)))
    if len(gaps):
        starts, ends = (observed[indices].reset_index(drop=True) for indices in (gaps, gaps + 1))
        points = pd.concat([points, starts, starts + (ends - starts) / 2, ends])
    if get_column_type(column) == "date" and (observed == observed.dt.normalize()).all():
        points = points.dt.round("D")
    return points.drop_duplicates().sort_values().tolist()


def read_values(formula: Formula, column: pd.Series, values: Sequence[Any], settings: TableSettings) -> list[Any]:
    """Convert a user's `values` to the type of `column`, a column of `formula`, parsing them by `settings`."""
    name, values = str(column.name), [values] if np.ndim(values) == 0 else list(values)
    levels = list_levels(formula, column)
    if get_column_type(column) in ("category", "boolean"):
        typed = [to_python_value(value) for value in values]
    else:
        typed = convert_column(pd.DataFrame({name: values}), name, settings, get_column_type(column)).dropna().tolist()
    if not typed or len(typed) < len(values):
        raise ScholarError(f"Give values of {name!r}, none of them missing.")
    if not levels or (get_column_type(column) in ("number", "date") and not formula.get_levels(name)):
        return typed
    indices = find_level_indices(typed, levels)
    if (indices < 0).any():
        raise ScholarError(f"{values[indices.argmin()]!r} is not a level of {name!r}; they are {format_list(levels)}.")
    return [levels[index] for index in indices]


class Scenarios(NamedTuple):
    """The same sequence of counterfactual documents under each scenario."""

    design: sparse.csr_array  # (scenarios × documents, terms)
    weights: np.ndarray  # (documents,), summing to 1

    @classmethod
    def build(cls, formula: Formula, frame: pd.DataFrame, scenario_values: Mapping[str, Sequence[Any]]) -> "Scenarios":
        """Evaluate `formula` on `frame`, with each column of `scenario_values` set to each scenario's value."""
        num_scenarios, others = len(next(iter(scenario_values.values()))), frame.drop(columns=list(scenario_values))
        _, rows, sizes = np.unique(compute_cell_indices(others), return_index=True, return_counts=True)
        if len(rows) > (max_rows := max(GRID_ROWS // num_scenarios, 200)):  # evenly spaced through the sorted documents
            sampled = np.searchsorted(np.cumsum(sizes), (np.arange(max_rows) + 0.5) * len(frame) / max_rows)
            rows, sizes = rows[sampled], np.ones(max_rows, int)
        grid = others.iloc[np.tile(rows, num_scenarios)].reset_index(drop=True)
        for name, values in scenario_values.items():
            grid[name] = pd.Series(values, dtype=frame[name].dtype).array.repeat(len(rows))
        design, is_complete = formula.build_sparse_design(grid)
        if not is_complete.all():
            raise ScholarError(
                f"The formula cannot be computed at all these values of {format_list(list(scenario_values))}."
            )
        return cls(design, sizes / sizes.sum())

    def compute_mean_design(self, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the mean over documents of the design's rows times `factors`, (scenarios, terms)."""
        num_rows, num_documents = self.design.shape[0], len(self.weights)
        weights = np.tile(self.weights, num_rows // num_documents) * factors
        averaging = sparse.csr_array((weights, np.arange(num_rows), np.arange(0, num_rows + 1, num_documents)))
        return (averaging @ self.design).toarray()
