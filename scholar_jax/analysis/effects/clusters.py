"""The choice of the independent units of a test: documents, groups of copies, or the groups of a column."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from scholar_jax.analysis.effects.scenarios import compute_cell_indices
from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.names import format_list
from scholar_jax.metadata.columns import read_typed_column

NO_CLUSTER = "none"  # the value of `cluster` that takes documents as independent
COPY_CLUSTER = "duplicate_of"  # the name of the clustering in which only copies share a cluster
_MAX_RELATIVE_DISAGREEMENT = 0.1  # within groups; above 0, so that a speaker who changes party does not hide them
_MIN_EXPECTED_DISAGREEMENTS = 7  # without which a column can be constant within groups by chance
_MIN_RESIDUAL_CLUSTERS = 2


class ClusterChoiceWarning(ScholarWarning):
    """`cluster` was unset, and the documents are not independent."""


class Clustering(NamedTuple):
    """The independent units. `name` and `indices` are None if those are the documents."""

    name: str | None = None  # a column, or `COPY_CLUSTER`
    indices: np.ndarray | None = None  # (documents,) each document's cluster, from 0 with no gaps
    is_automatic: bool = False


def read_cluster_column(table: pd.DataFrame, cluster: str | None, settings: TableSettings) -> pd.Series | None:
    """Return the column of `table` that `cluster` names, as categories; None if `cluster` is None or "none"."""
    return None if cluster in (None, NO_CLUSTER) else read_typed_column(table, str(cluster), settings, "category")


def _list_groupings(table: pd.DataFrame, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and group indices of each column with repeated values. A missing value is a group of its own."""
    for name, column in table.items():
        try:
            indices, values = pd.factorize(column.iloc[rows])
        except (TypeError, NotImplementedError):  # lists or records
            continue
        if not 1 < len(values) < len(rows):
            continue
        is_blank = np.array([isinstance(value, str) and not value.strip() for value in values.tolist()] + [True])
        indices = pd.factorize(np.where(is_blank[indices], -1 - np.arange(len(rows)), indices))[0]
        yield str(name), indices


def _is_constant_within(values: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether two documents of one group differ in `values` far less often than two arbitrary documents do."""
    overall = 1 - ((np.bincount(values) / len(values)) ** 2).sum()
    sizes, num_values = np.bincount(groups), values.max() + 1
    if (len(groups) - len(sizes)) * overall < _MIN_EXPECTED_DISAGREEMENTS:
        return False
    cell_indices, cells = pd.factorize(groups * num_values + values)
    squares = np.bincount(cells // num_values, np.bincount(cell_indices).astype(float) ** 2)
    within = ((sizes**2 - squares) / np.maximum(sizes - 1, 1)).sum() / sizes[sizes > 1].sum()
    return bool(within <= _MAX_RELATIVE_DISAGREEMENT * overall)


def count_clusters_by_level(levels: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return the number of distinct `clusters` in each of `levels`; both are indices, (documents,)."""
    num_levels = levels.max() + 1
    return np.bincount(pd.unique(clusters * num_levels + levels) % num_levels, minlength=num_levels)


def _is_testable(values: np.ndarray, is_category: bool, groups: np.ndarray, design: np.ndarray | None) -> bool:
    """Return whether `groups` leave a standard error for some comparison of `values`."""
    if is_category and (count_clusters_by_level(values, groups) > 1).sum() < 2:
        return False
    if design is None:
        return True
    representatives = np.unique(groups, return_index=True)[1]
    num_constant_terms = sum((term == term[representatives][groups]).all() for term in design.T)
    return len(representatives) - num_constant_terms >= _MIN_RESIDUAL_CLUSTERS


def _choose_grouping(
    table: pd.DataFrame, rows: np.ndarray, frame: pd.DataFrame, categories: list[str], design: np.ndarray | None
) -> Clustering:
    """Return the coarsest grouping within which a column of `frame` is constant and still testable."""
    columns = {str(name): pd.factorize(column)[0] for name, column in frame.items()}
    candidates = []
    for name, groups in _list_groupings(table, rows) if columns else ():
        if constant := [x for x, values in columns.items() if x != name and _is_constant_within(values, groups)]:
            candidates.append((int(groups.max()) + 1, name, groups, constant))
    untestable = None
    for num_groups, name, groups, constant in sorted(candidates, key=lambda candidate: candidate[0]):
        if testable := [x for x in constant if _is_testable(columns[x], x in categories, groups, design)]:
            message = (
                f"Standard errors are clustered on {name!r} ({num_groups:,} clusters), within which "
                f'{format_list(testable)} does not vary. Set cluster to another column, or to "{NO_CLUSTER}".'
            )
            warnings.warn(message, ClusterChoiceWarning, stacklevel=4)
            return Clustering(name, groups, True)
        # With as many groups as values, the grouping is only another coding of the column.
        if not untestable and (nested := [x for x in constant if num_groups > columns[x].max() + 1]):
            untestable = (
                f"{format_list(nested)} does not vary within the {num_groups:,} groups of {name!r}, which are too few "
                "to cluster on. The tests describe these groups only, and do not generalize to others."
            )
    if untestable:
        warnings.warn(untestable, ClusterChoiceWarning, stacklevel=4)
    return Clustering(is_automatic=True)


def _merge_copies(clustering: Clustering, copy_groups: np.ndarray, categories: pd.DataFrame) -> Clustering:
    """Return `clustering` with each group of copies in one cluster."""
    groups = pd.factorize(copy_groups)[0]
    if not (num_copies := len(groups) - groups.max() - 1):
        return clustering
    if clustering.indices is None:
        message = (
            f"{num_copies:,} of {len(groups):,} documents are copies or near copies of others. Each group of copies "
            f'is one cluster; cluster="{NO_CLUSTER}" takes them as independent.'
        )
        warnings.warn(message, ClusterChoiceWarning, stacklevel=4)
        return Clustering(COPY_CLUSTER, groups, True)
    # A copy moves to the cluster of its original: joining the two clusters would let one joint statement merge two
    # speakers. It stays if its level differs, since a level of one cluster must not appear to have two.
    keys = groups * len(groups) + compute_cell_indices(categories)
    _, originals, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return clustering._replace(indices=np.unique(clustering.indices[originals[inverse]], return_inverse=True)[1])


def choose_clustering(
    cluster: str | None,
    table: pd.DataFrame,
    rows: np.ndarray,
    frame: pd.DataFrame,
    *,
    categories: list[str],
    settings: TableSettings,
    design: np.ndarray | None = None,
    copy_groups: np.ndarray | None = None,
) -> Clustering:
    """Assign documents to clusters, with a `ClusterChoiceWarning` if the choice was made from the data.

    Args:
        cluster: A column of `table`, "none" for independent documents, or None to choose.
        table: The metadata of the whole corpus.
        rows: The documents in the test. None lacks a value of the column `cluster`.
        frame: The tested columns at `rows`, typed.
        categories: The names of the columns of `frame` whose values are levels.
        settings: How to read the column `cluster`.
        design: The design matrix, (rows, terms), if the test is a regression.
        copy_groups: The group of copies of each row of `table`.

    Returns:
        The clusters of `rows`.
    """
    if cluster == NO_CLUSTER:
        return Clustering()
    if (column := read_cluster_column(table, cluster, settings)) is None:
        clustering = _choose_grouping(table, rows, frame, categories, design)
    else:
        clustering = Clustering(str(column.name), np.unique(column.cat.codes.to_numpy()[rows], return_inverse=True)[1])
    if copy_groups is not None:
        clustering = _merge_copies(clustering, copy_groups[rows], frame[categories])
    if clustering.indices is not None and not clustering.indices.any():
        raise ScholarError(f"All documents are in 1 cluster of cluster={clustering.name!r}; at least 2 are required.")
    return clustering
