"""Which words the levels of a column use more than other documents do, within each topic and across topics."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scholar_jax.analysis.effects.clusters import Clustering, choose_clustering, read_cluster_column
from scholar_jax.analysis.effects.estimates import select_complete_rows
from scholar_jax.analysis.effects.regression import adjust_p_values
from scholar_jax.analysis.effects.word_rates import WordCounts, WordRateTest
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_attribution_weights, infer_theta
from scholar_jax.io.names import format_list
from scholar_jax.metadata.columns import get_column_type, read_typed_column

MAX_LEVELS = 20  # tested by default
_MIN_DOCUMENTS = 5  # that use a word in a topic; with fewer, no test could be significant
_MIN_EXPECTED_COUNT = 0.01  # below which an attribution is dropped
_BLOCK_CELLS = 2**22  # nonzero counts × topics


class WordingGroups(NamedTuple):
    """The groups of documents whose wording is compared."""

    column: str
    rows: np.ndarray  # the documents used
    levels: dict[Any, np.ndarray]  # each tested level's indices into `rows`
    clustering: Clustering


def _is_continuous(column: pd.Series) -> bool:
    return get_column_type(column) in ("number", "date") and column.nunique() > 2


def _split_by_level(column: pd.Series) -> dict[Any, np.ndarray]:
    """Return the row indices of each level of `column`. Numbers and dates are split at the median."""
    kind = get_column_type(column)
    if _is_continuous(column):
        median = min(column.quantile(0.5, interpolation="lower"), column[column < column.max()].max())
        text = f"{median:.10g}" if kind == "number" else str(median).removesuffix(" 00:00:00")
        return {
            f"low (to {text})": np.flatnonzero(column <= median),
            f"high (over {text})": np.flatnonzero(column > median),
        }
    values = column.explode().dropna() if kind == "multilabel" else column
    levels = {level: np.unique(rows.index) for level, rows in values.groupby(values, observed=True)}
    return {int(x) if isinstance(x, float) and x.is_integer() else x: rows for x, rows in levels.items()}


def select_wording_groups(
    corpus: Corpus, column: str, cluster: str | None, layout: TableSettings, max_levels: int = MAX_LEVELS
) -> WordingGroups:
    """Choose the documents, levels and clusters of a comparison of wording.

    Args:
        corpus: The documents.
        column: Any of their columns.
        cluster: The column whose groups are independent, "none" for independent documents, or None to choose.
        layout: How to read the columns.
        max_levels: The number of levels to test, by descending number of documents.

    Returns:
        The groups. A level is left out unless it and the other documents each span at least 2 clusters.
    """
    if max_levels < 1:
        raise ScholarError(f"max_levels must be at least 1, not {max_levels}.")
    frame = read_typed_column(corpus.table, column, layout).to_frame()
    cluster_column = read_cluster_column(corpus.table, cluster, layout)
    rows = select_complete_rows(frame, cluster_column, corpus.nonempty_rows)
    frame, name = frame.iloc[rows].reset_index(drop=True), str(frame.columns[0])
    if len(levels := _split_by_level(frame[name])) < 2:
        raise ScholarError(f"A comparison of wording needs at least 2 values of {name!r}, but it has {len(levels)}.")
    is_binned = _is_continuous(frame[name])
    clustering = choose_clustering(
        cluster,
        corpus.table,
        rows,
        frame,
        categories=[] if is_binned else [name],
        settings=layout,
        design=np.column_stack([np.ones(len(rows)), frame[name].rank()]) if is_binned else None,
        copy_groups=corpus.copy_groups,
    )
    if len(levels) > max_levels:
        message = f"Only the {max_levels} most frequent of the {len(levels):,} levels of {name!r} are tested."
        warnings.warn(message, ScholarWarning, stacklevel=2)
        frequent = set(sorted(levels, key=lambda level: -len(levels[level]))[:max_levels])
        levels = {level: indices for level, indices in levels.items() if level in frequent}
    clusters = np.arange(len(rows)) if clustering.indices is None else clustering.indices
    testable = {
        level: indices
        for level, indices in levels.items()
        if min(np.ptp(side) if len(side) else 0 for side in (clusters[indices], np.delete(clusters, indices))) > 0
    }
    if untestable := [level for level in levels if level not in testable]:
        unit = f"one cluster of {clustering.name!r}" if clustering.name else "one document"
        message = f"Cannot test the wording of {format_list(untestable)}: a side has {unit}; at least 2 are required."
        if not testable:
            raise ScholarError(message)
        warnings.warn(message, ScholarWarning, stacklevel=2)
    return WordingGroups(name, rows, testable, clustering)


def _iterate_topic_counts(counts: sparse.csr_array, weights: np.ndarray, phi: np.ndarray) -> Iterator[sparse.csr_array]:
    """Yield each topic's expected part of `counts`, in proportion to `weights`, (documents, topics), times `phi`."""
    rows, block_size = np.repeat(np.arange(len(weights)), np.diff(counts.indptr)), _BLOCK_CELLS // len(phi)
    scaled, by_word = counts.data.astype(float), np.ascontiguousarray(phi.T)
    for start in range(0, len(rows), block_size):
        span = slice(start, start + block_size)
        scaled[span] /= np.einsum("ij,ij->i", weights[rows[span]], by_word[counts.indices[span]]) + 1e-300
    for topic_weights, probabilities in zip(np.ascontiguousarray(weights.T), np.ascontiguousarray(phi), strict=True):
        expected = scaled * topic_weights.take(rows) * probabilities.take(counts.indices)
        entry_indices = np.flatnonzero(expected >= _MIN_EXPECTED_COUNT)
        indptr = np.searchsorted(entry_indices, counts.indptr)
        yield sparse.csr_array((expected[entry_indices], counts.indices[entry_indices], indptr), counts.shape)


def _test_words(
    counts: WordCounts, rates: np.ndarray, groups: WordingGroups, topic: int, confidence: float
) -> Iterator[pd.DataFrame]:
    """Yield a table for each level, with a row for each word index that enough documents use."""
    presence = counts.observed.minimum(1)
    frequencies = presence.sum(axis=0)
    if not len(words := np.flatnonzero(frequencies >= _MIN_DOCUMENTS)):
        return
    test = WordRateTest(
        WordCounts(counts.observed[:, words], counts.exposures), rates[:, words], groups.clustering.indices
    )
    for index, rows in enumerate(groups.levels.values()):
        num_documents = np.rint(presence[rows].sum(axis=0)[words]).astype(int)
        columns = test.compare_group(rows, confidence) | {"weight": frequencies[words]}
        yield pd.DataFrame({"topic": topic, "word": words, "level": index, **columns, "num_documents": num_documents})


def build_wording_table(
    fitted: FittedModel,
    inputs: EncodedDataset,
    groups: WordingGroups,
    *,
    confidence: float = 0.95,
    topics: Mapping[int, int] | None = None,
) -> pd.DataFrame:
    """Test whether each level uses each word at another rate than the other documents.

    Within a topic, the rate is the word's fraction of the tokens attributed to that topic. Across topics, it is the
    word's count divided by the count that the documents' topics predict.

    Args:
        fitted: A model whose topic shares do not depend on the column.
        inputs: The corpus, encoded for `fitted`.
        groups: A result of `select_wording_groups` for the same corpus.
        confidence: The level of the intervals.
        topics: The topics of `fitted` to test, each with its number in the table; by default the active ones.

    Returns:
        `topic` (missing across topics), `word`, `level`, `log_ratio`, `ci_low`, `ci_high`, `p_value`, `p_adjusted`
        (over all rows, weighted by each word's documents), `df` and `num_documents` (of the level that use the word),
        by ascending p-value in each topic and level. With clusters, also `cluster` and their number, `clusters`.
    """
    counts, tables = inputs.counts.take(groups.rows).astype(float), list[pd.DataFrame]()
    exposures, topic_totals = [counts.sum(axis=1)], [counts.sum(axis=0)]
    if fitted.settings.num_topics:
        topics = {x: x for x in np.flatnonzero(fitted.active_topics).tolist()} if topics is None else topics
        weights = (infer_attribution_weights if fitted.outputs_proportions else infer_theta)(
            fitted, inputs, groups.rows
        )
        exposures, topic_totals = [], []
        for topic, expected in enumerate(_iterate_topic_counts(counts, weights, fitted.topic_word_distribution)):
            exposures.append(expected.sum(axis=1))
            topic_totals.append(expected.sum(axis=0))
            if topic in topics and expected.nnz:
                rates = topic_totals[-1][None] / exposures[-1].sum()
                tables += _test_words(
                    WordCounts(expected, exposures[-1][:, None]), rates, groups, topics[topic], confidence
                )
    # Each word's count is divided among the topics again, so that dropped attributions do not lower its expectation.
    totals, exposure_matrix = np.array(topic_totals) + 1e-12, np.column_stack(exposures) + 1e-12
    rates = totals * (counts.sum(axis=0) / totals.sum(axis=0)) / exposure_matrix.sum(axis=0)[:, None]
    tables += _test_words(WordCounts(counts, exposure_matrix), rates, groups, -1, confidence)
    if not tables:
        raise ScholarError(f"No word occurs in {_MIN_DOCUMENTS} documents, the minimum for a comparison of wording.")
    table = pd.concat(tables).sort_values(["topic", "level", "p_value"], kind="stable", ignore_index=True)
    # Most tests are of rare words and have little power. Weights that ignore the levels keep the false discovery rate.
    p_values, test_weights = table["p_value"].to_numpy(), table.pop("weight").to_numpy()
    table.insert(7, "p_adjusted", adjust_p_values(p_values * test_weights.mean() / test_weights).clip(p_values, 1))
    table["topic"] = table["topic"].astype("Int64").mask(table["topic"] < 0)
    table["word"] = pd.Index(fitted.vocabulary).take(table["word"])
    table["level"] = pd.Index(list(groups.levels)).take(table["level"])
    if groups.clustering.indices is not None:
        table = table.assign(cluster=groups.clustering.name, clusters=groups.clustering.indices.max() + 1)
    return table
