"""How topic shares vary with metadata: coefficients, contrasts, curves and a permutation test, as tidy tables."""

import dataclasses
import itertools
import numbers
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from scholar_jax.analysis.effects.clusters import (
    Clustering,
    choose_clustering,
    count_clusters_by_level,
    read_cluster_column,
)
from scholar_jax.analysis.effects.regression import (
    Sandwich,
    adjust_p_values,
    compute_critical_values,
    fit_fractional_logit,
)
from scholar_jax.analysis.effects.scenarios import (
    GRID_ROWS,
    Scenarios,
    compute_cell_indices,
    find_supported_values,
    list_levels,
    make_value_grid,
    read_values,
)
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.names import find_column, format_list
from scholar_jax.metadata.formulas import Formula, read_formula_columns

MAX_CELLS = 250_000_000  # in the design: 2 GB, of which there are three copies
_MIN_RELIABILITY = 0.25  # so that no effect size is more than doubled
_MAX_PAIRWISE_LEVELS = 12  # up to which every pair of levels is compared
_MIN_CLUSTERS = 10


def format_few_clusters_warning(tables: Iterable[pd.DataFrame], cluster: str | None) -> str | None:
    """Return a warning if any of `tables` has fewer than 10 clusters of the column `cluster`, else None."""
    num_clusters = min((table["clusters"].min() for table in tables if "clusters" in table), default=_MIN_CLUSTERS)
    if num_clusters >= _MIN_CLUSTERS:
        return None
    return (
        f"The evidence is only {num_clusters} clusters of {cluster!r}, however many documents they hold. "
        "The tests have low power, and an interval can be narrow by chance."
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Effects:
    """A regression of every topic's share on one formula. Make one with `fit_effects`."""

    formula: Formula
    rows: np.ndarray  # the documents used
    frame: pd.DataFrame  # their values in the formula's columns, typed
    shares: np.ndarray  # (documents used, topics)
    topics: Sequence[Any]  # their numbers, or the names of groups of them
    sandwich: Sandwich
    clustering: Clustering
    settings: TableSettings
    draws: np.ndarray | None = None  # (draws, some documents, topics) from the posterior; None if the shares are exact
    halves: np.ndarray | None = None  # in place of draws: (2, some documents, topics), from random halves of the tokens

    @property
    def cluster(self) -> str | None:
        """The column that was clustered on; "duplicate_of" if only copies were; None if documents are independent."""
        return self.clustering.name

    @cached_property
    def reliability(self) -> np.ndarray:
        """For each topic, the fraction of its share's variance over documents that is not measurement error."""
        if self.halves is not None:  # Rulon's split-half formula
            error, total = (self.halves[0] - self.halves[1]).var(axis=0), self.halves.sum(axis=0).var(axis=0)
            return np.maximum(1 - error / np.maximum(total, 1e-12), 0)
        if self.draws is None:
            return np.ones(len(self.topics))
        within, total = self.draws.var(axis=0, ddof=1).mean(axis=0), self.draws.var(axis=(0, 1))
        return np.maximum(1 - within / np.maximum(total, 1e-12), 0)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return self.sandwich.basis.T @ self.shares

    def _get_column(self, name: str) -> pd.Series:
        return self.frame[find_column(self.frame.columns, name, "formula column")]

    def _read_values(self, column: pd.Series, values: Any) -> list[Any]:
        return read_values(self.formula, column, values, self.settings)

    def _build_table(self, keys: Mapping[str, Sequence[Any]], columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """Return a row for each topic and key, from arrays that broadcast to (keys, topics)."""
        shape = len(next(iter(keys.values()))), len(self.topics)
        table: dict[str, Any] = {"topic": np.repeat(self.topics, shape[0])}
        table |= {name: [*x] * shape[1] for name, x in keys.items()}
        table |= {name: np.broadcast_to(values, shape).T.ravel() for name, values in columns.items()}
        table["documents"] = len(self.frame)
        if self.sandwich.clusters is not None:
            table["clusters"] = self.sandwich.clusters.max() + 1
        return pd.DataFrame(table)

    def _compute_degrees(self, contrasts: np.ndarray) -> np.ndarray:
        """Return the degrees of freedom of `contrasts`, (contrasts, 1); NaN where there is no standard error."""
        return self.sandwich.compute_degrees_of_freedom((contrasts @ self.sandwich.to_basis).T)[:, None]

    def _check_testable(self, degrees: np.ndarray, names: Sequence[Any], curve_column: Any = None) -> None:
        """Warn of the `names` whose `degrees` are NaN. Raise if all are, unless the clusters were chosen from data."""
        if not (untestable := [name for name, value in zip(names, degrees[:, 0], strict=True) if np.isnan(value)]):
            return
        subject = format_list(untestable)
        if curve_column:
            subject = f"{len(untestable)} of {len(names)} points of the curve of {curve_column!r}"
        unit = f"one cluster of {self.cluster!r}" if self.cluster else "one document"
        message = f"Cannot estimate a standard error for {subject}: a side depends on {unit}; at least 2 are required."
        if set(names) - {"Intercept"} <= set(untestable) and not (self.cluster and self.clustering.is_automatic):
            raise ScholarError(message)
        warnings.warn(message, ScholarWarning, stacklevel=4)

    def _test_contrasts(
        self, contrasts: np.ndarray, keys: Mapping[str, Sequence[Any]], confidence: float
    ) -> pd.DataFrame:
        directions, degrees = (contrasts @ self.sandwich.to_basis).T, self._compute_degrees(contrasts)
        self._check_testable(degrees, keys["term"])
        residuals, deviation = self.shares - self.sandwich.basis @ self._coefficients, self.shares.std(axis=0, ddof=1)
        deviation[deviation < 1e-6 * self.shares.mean(axis=0) + 1e-30] = np.nan  # constant up to rounding error
        estimate = directions.T @ self._coefficients
        error = np.where(
            np.isnan(degrees + deviation), np.nan, np.sqrt(self.sandwich.compute_variances(directions, residuals))
        )
        margin = compute_critical_values(degrees, confidence) * error
        p_value = 2 * special.stdtr(degrees, -np.abs(estimate) / np.maximum(error, 1e-300))
        low, high = estimate - margin, estimate + margin
        columns = {"estimate": estimate, "std_error": error, "ci_low": low, "ci_high": high, "p_value": p_value}
        columns |= {"p_adjusted": adjust_p_values(p_value), "df": degrees}
        # Noise in the shares weakens a standardised effect by the root of their reliability (Spearman 1904).
        unit = deviation * np.sqrt(np.maximum(self.reliability, _MIN_RELIABILITY))
        columns |= {"effect_size": estimate / unit, "effect_size_low": low / unit, "effect_size_high": high / unit}
        columns["reliability"] = self.reliability
        return self._build_table(keys, columns)

    def table(self, confidence: float = 0.95) -> pd.DataFrame:
        """Return every coefficient of every topic, with intervals at the level `confidence`.

        `effect_size` is in standard deviations of the topic's true share.
        """
        return self._test_contrasts(np.eye(len(self.formula.terms)), {"term": self.formula.terms}, confidence)

    def _read_fixed_values(self, at: Mapping[str, Any] | None, varied: Iterable[Any]) -> dict[Any, Any]:
        """Return `at` with its columns' own names and types. None may be among the `varied` columns."""
        columns = [(self._get_column(name), value) for name, value in (at or {}).items()]
        if conflicts := [column.name for column, _ in columns if column.name in varied]:
            raise ScholarError(f"{conflicts[0]!r} cannot both vary and be fixed at one value.")
        return {column.name: self._read_values(column, [value])[0] for column, value in columns}

    def _build_scenarios(
        self, scenario_values: dict[Any, Sequence[Any]], fixed: Mapping[Any, Any], weights: sparse.csr_array
    ) -> Scenarios:
        """Average over the other columns, without their one-cluster levels if that makes more contrasts testable.

        Args:
            scenario_values: Each varied column's value in each scenario.
            fixed: The columns that have one value in all scenarios.
            weights: (contrasts, scenarios), the combinations that will be tested.
        """
        scenario_values = scenario_values | {name: [value] * weights.shape[1] for name, value in fixed.items()}
        scenarios, clusters = Scenarios.build(self.formula, self.frame, scenario_values), self.clustering.indices
        if clusters is None:
            return scenarios
        is_excluded, excluded_levels = np.zeros(len(self.frame), bool), []
        for name in self.frame.columns.difference(list(scenario_values)):
            if list_levels(self.formula, self.frame[name]):
                indices, levels = pd.factorize(self.frame[name])
                has_one_cluster = count_clusters_by_level(indices, clusters) == 1
                is_excluded |= has_one_cluster[indices]
                excluded_levels += [f"{name}={level}" for level in levels[has_one_cluster]]
        if is_excluded.all() or not is_excluded.any():
            return scenarios
        reduced = Scenarios.build(self.formula, self.frame[~is_excluded], scenario_values)
        before, after = (
            np.isnan(self._compute_degrees(weights @ x.compute_mean_design())) for x in (scenarios, reduced)
        )
        if after.sum() >= before.sum():
            return scenarios
        message = (
            f"The estimates for {next(iter(scenario_values))!r} are averaged over the documents without "
            f"{format_list(excluded_levels)}: a level with one cluster of {self.cluster!r} has no standard error."
        )
        warnings.warn(message, ScholarWarning, stacklevel=3)
        return reduced

    def contrasts(
        self,
        column: str,
        values: Sequence[Any] | None = None,
        *,
        reference: Any = None,
        at: Mapping[str, Any] | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Compare the mean shares at pairs of values of a column.

        Args:
            column: A column of the formula.
            values: The values to compare; by default its levels, or a number's quartiles.
            reference: The value that the others are compared with. By default all pairs of up to 12 values are
                compared, and more values are compared with the first.
            at: Values for other columns. The remaining columns are averaged over.
            confidence: The level of the intervals.

        Returns:
            A row for each topic and pair: the mean share at `value` minus that at `reference`.
        """
        data = self._get_column(column)
        if values is not None:
            values = self._read_values(data, values)
        elif not (values := list_levels(self.formula, data)):
            values = data.quantile([0.25, 0.75], interpolation="nearest").tolist()
            values = values if values[0] < values[1] else [data.min(), data.max()]
        values = list(dict.fromkeys([*([] if reference is None else self._read_values(data, [reference])), *values]))
        pairs = itertools.combinations(range(len(values)), 2)
        if reference is not None or len(values) > _MAX_PAIRWISE_LEVELS:
            pairs = itertools.islice(pairs, len(values) - 1)  # type: ignore[assignment]
        if len(values) < 2:
            raise ScholarError(f"A contrast needs two different values of {data.name!r}.")
        first, second = np.array(list(pairs)).T
        weights = sparse.eye_array(len(values), format="csr")
        weights, fixed = weights[second] - weights[first], self._read_fixed_values(at, [data.name])
        differences = weights @ self._build_scenarios({data.name: values}, fixed, weights).compute_mean_design()
        if not (is_different := differences.any(axis=1)).all():
            pair = values[first[is_different.argmin()]], values[second[is_different.argmin()]]
            raise ScholarError(f"The formula does not tell these values of {data.name!r} apart: {format_list(pair)}.")
        terms = [f"{data.name}[{values[b]}] - {data.name}[{values[a]}]" for a, b in zip(first, second, strict=True)]
        keys = {"term": terms, "value": [values[b] for b in second], "reference": [values[a] for a in first]}
        return self._test_contrasts(differences, keys, confidence)

    @cached_property
    def _logit_fits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        _, rows, cell, sizes = np.unique(
            compute_cell_indices(self.frame), return_index=True, return_inverse=True, return_counts=True
        )
        design = self.sandwich.basis[rows]
        return [fit_fractional_logit(design, sizes, np.bincount(cell, share) / sizes) for share in self.shares.T]

    def curve(
        self,
        column: str,
        values: Sequence[Any] | None = None,
        *,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """Predict the mean share along a column. The formula is fitted on the logit scale, to stay within 0 and 1.

        Args:
            column: A column of the formula.
            values: Where to predict. By default its levels or a grid over its range, with NaN at the points where
                the corpus, or the group, has no documents.
            by: A category of the formula with a curve for each level.
            at: Values for other columns. The remaining columns are averaged over.
            confidence: The level of the intervals.

        Returns:
            A row for each topic, `group` and `value`.
        """
        data = self._get_column(column)
        grid = make_value_grid(self.formula, data) if values is None else self._read_values(data, values)
        keys, names, subsets = {"value": grid}, [data.name], [np.ones(len(data), bool)]
        if by is not None:
            other = self._get_column(by)
            if other.name == data.name or not (groups := list_levels(self.formula, other)):
                raise ScholarError(f"A curve of {data.name!r} can be split only by another category, not by {by!r}.")
            keys = {"value": grid * len(groups), "group": [group for group in groups for _ in grid]}
            names, subsets = [data.name, other.name], [(other == group).to_numpy(bool) for group in groups]
        fixed, is_supported = self._read_fixed_values(at, names), np.ones(len(keys["value"]), bool)
        if values is None:
            for name, value in fixed.items():
                if value in list_levels(self.formula, self.frame[name]):
                    subsets = [subset & (self.frame[name] == value).to_numpy(bool) for subset in subsets]
            is_supported = np.concatenate([find_supported_values(self.formula, data[x], grid) for x in subsets])
        weights, sandwich = sparse.eye_array(len(is_supported), format="csr")[is_supported], self.sandwich
        scenarios = self._build_scenarios(dict(zip(names, keys.values(), strict=True)), fixed, weights)
        labels = [" and ".join(map(str, key)) for key in zip(*keys.values(), strict=True)]
        degrees = self._compute_degrees(scenarios.compute_mean_design())
        self._check_testable(degrees[is_supported], list(itertools.compress(labels, is_supported)), data.name)
        estimate, error = np.empty((2, len(labels), len(self.topics)))
        for topic, (coefficients, bread) in enumerate(self._logit_fits):
            predicted = special.expit(scenarios.design @ (sandwich.to_basis @ coefficients))
            estimate[:, topic] = predicted.reshape(len(labels), -1) @ scenarios.weights
            slopes = scenarios.compute_mean_design(predicted * (1 - predicted)) @ sandwich.to_basis
            residuals = self.shares[:, topic] - special.expit(sandwich.basis @ coefficients)
            error[:, topic] = np.sqrt(sandwich.compute_variances(bread @ slopes.T, residuals[:, None])[:, 0])
        estimate[~is_supported] = degrees[~is_supported] = np.nan
        estimate, error = estimate.clip(1e-12, 1 - 1e-12), np.where(np.isnan(degrees), np.nan, error)
        margin = compute_critical_values(degrees, confidence) * error / (estimate * (1 - estimate))
        low, high = (special.expit(special.logit(estimate) + sign * margin) for sign in (-1, 1))
        return self._build_table(
            keys, {"estimate": estimate, "std_error": error, "ci_low": low, "ci_high": high, "df": degrees}
        )

    def grouped(self, groups: Mapping[str, Sequence[int]]) -> "Effects":
        """Return the same regression for sums of topics; `groups` maps each name to its topics."""
        indices = {topic: index for index, topic in enumerate(self.topics)}
        members = np.zeros((len(indices), len(groups)))
        for index, (name, topics) in enumerate(groups.items()):
            topics = [topics] if np.ndim(topics) == 0 else list(topics)  # type: ignore[list-item]
            if not topics or not indices.keys() >= set(topics):
                raise ScholarError(
                    f"The group {name!r} must list topics from {self.topics[0]} to {self.topics[-1]} that are active, "
                    f"not {topics}."
                )
            members[[indices[topic] for topic in topics], index] = 1
        if not groups:
            raise ScholarError("Give at least one group of topics.")
        draws, halves = (None if samples is None else samples @ members for samples in (self.draws, self.halves))
        return dataclasses.replace(self, shares=self.shares @ members, topics=list(groups), draws=draws, halves=halves)

    def _draw_permutations(self, column: pd.Series, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the rows to take `column` from, (count, documents).

        The clusters in which it is constant exchange their values. In the others it is permuted within the cluster.
        """
        clusters = np.arange(len(column)) if self.sandwich.clusters is None else self.sandwich.clusters
        first_rows = np.unique(clusters, return_index=True)[1]
        is_constant = np.bincount(clusters, np.asarray(column.array != column.array[first_rows[clusters]], float)) == 0
        donors = np.tile(first_rows, (count, 1))
        if is_constant.any():
            donors[:, is_constant] = rng.permuted(donors[:, is_constant], axis=1)
        if is_constant.all():
            return donors[:, clusters]
        ranks = np.argsort(np.argsort(clusters))
        within = np.argsort(clusters + rng.random((count, len(column))), axis=1)[:, ranks]
        return np.where(is_constant[clusters], donors[:, clusters], within)

    def permutation_test(self, column: str, permutations: int = 999, seed: int = 0) -> pd.DataFrame:
        """Compare each topic's R² with those under `permutations` permutations of `column`, drawn from `seed`."""
        if not isinstance(permutations, numbers.Integral) or permutations < 1:
            raise ScholarError(f"permutations must be an integer of at least 1, not {permutations!r}.")
        data, size, rng = self._get_column(column), len(self.frame), np.random.default_rng(seed)
        to_basis, step = self.sandwich.to_basis, max(GRID_ROWS // size, 1)
        squares, total = (self.shares**2).sum(axis=0), np.maximum(size * self.shares.var(axis=0), 1e-300)

        def compute_r_squared(design: sparse.csr_array) -> np.ndarray:
            gram = to_basis.T @ (design.T @ design).toarray() @ to_basis
            products = to_basis.T @ (design.T @ self.shares)
            # A shuffle may empty a cell of an interaction.
            explained = (products * (np.linalg.pinv(gram, 1e-9, hermitian=True) @ products)).sum(axis=0)
            return 1 - (squares - explained) / total

        observed, shuffled = compute_r_squared(self.formula.build_sparse_design(self.frame)[0]), []
        for start in range(0, permutations, step):
            sources = self._draw_permutations(data, min(step, permutations - start), rng)
            grid = self.frame.iloc[np.tile(np.arange(size), len(sources))].reset_index(drop=True)
            grid[data.name] = data.array[sources.ravel()]
            designs = self.formula.build_sparse_design(grid)[0]
            shuffled += [compute_r_squared(designs[row : row + size]) for row in range(0, len(grid), size)]
        p_value = (1 + (np.array(shuffled) >= observed - 1e-9).sum(axis=0)) / (1 + permutations)
        columns = {"r_squared": observed, "r_squared_shuffled": np.mean(shuffled, axis=0), "p_value": p_value}
        columns |= {"p_adjusted": adjust_p_values(p_value), "permutations": permutations}
        return self._build_table({"term": [data.name]}, columns)


def select_complete_rows(frame: pd.DataFrame, cluster_column: pd.Series | None, rows: np.ndarray) -> np.ndarray:
    """Return the `rows` that have a value in every column of `frame` and in `cluster_column`; warn of the others."""
    columns = [column for _, column in frame.items()] + ([] if cluster_column is None else [cluster_column])
    has_value = {column.name: column.notna().to_numpy()[rows] for column in columns}
    complete_rows = rows[np.all([np.ones(len(rows), bool), *has_value.values()], axis=0)]
    names = format_list([name for name, mask in has_value.items() if not mask.all()])
    if not len(complete_rows):
        raise ScholarError(f"No document has a value in all of {names}." if names else "There are no documents.")
    if names:
        num_missing = len(rows) - len(complete_rows)
        message = f"{num_missing:,} of {len(rows):,} documents lack a value of {names} and are left out."
        warnings.warn(message, ScholarWarning, stacklevel=3)
    return complete_rows


def fit_effects(
    shares: np.ndarray,
    table: pd.DataFrame,
    formula: str,
    *,
    cluster: str | None = None,
    settings: TableSettings | None = None,
    rows: np.ndarray | None = None,
    active_topics: np.ndarray | None = None,
    copy_groups: np.ndarray | None = None,
) -> Effects:
    """Regress topic shares on a formula.

    Args:
        shares: (documents, topics).
        table: The documents' metadata, with a row for each row of `shares`.
        formula: The terms, over the columns of `table`.
        cluster: The column whose groups are independent, "none" for independent documents, or None to choose.
        settings: How to read the columns' types.
        rows: The documents to use; by default all.
        active_topics: A mask of the topics to test, (topics,); by default all.
        copy_groups: Each document's group of copies, (documents,).

    Returns:
        The regression of each active topic.
    """
    settings, shares = settings or TableSettings(), np.asarray(shares)
    if shares.ndim != 2 or len(shares) != len(table):
        raise ScholarError(f"The shares must have a row for each of the {len(table):,} documents, not {shares.shape}.")
    frame = read_formula_columns(formula, table, settings)[0]
    rows = np.arange(len(table))[slice(None) if rows is None else rows]
    rows = select_complete_rows(frame, read_cluster_column(table, cluster, settings), rows)
    frame, shares = frame.iloc[rows].reset_index(drop=True), shares[rows].astype(float)
    if not ((shares >= 0) & (shares <= 1 + 1e-5)).all():
        raise ScholarError("The shares must be numbers from 0 to 1.")
    fitted = Formula.fit(formula, frame)
    if not len(fitted.terms) < len(rows) <= MAX_CELLS // len(fitted.terms):
        raise ScholarError(f"The formula's {len(fitted.terms):,} terms are too many for {len(rows):,} documents.")
    design, is_complete = fitted.build_design(frame)
    if not is_complete.all():
        raise ScholarError("The levels given in the formula leave out some that occur. List them all.")
    categories = [str(name) for name, column in frame.items() if list_levels(fitted, column)]
    clustering = choose_clustering(
        cluster, table, rows, frame, categories=categories, settings=settings, design=design, copy_groups=copy_groups
    )
    topics = np.arange(shares.shape[1])[slice(None) if active_topics is None else active_topics].tolist()
    sandwich = Sandwich(design, clustering.indices)
    return Effects(fitted, rows, frame, shares[:, topics], topics, sandwich, clustering, settings)
