"""The results of a report, computed once for the page, the figures, the tables and the console."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scholar_jax.analysis.effects.clusters import read_cluster_column
from scholar_jax.analysis.effects.estimates import format_few_clusters_warning
from scholar_jax.analysis.examples import compute_topic_correlations, find_nonempty_rows, find_representative_documents
from scholar_jax.analysis.topic_metrics import compute_coverage, find_top_words
from scholar_jax.analysis.topic_words import build_topic_table, hide_words
from scholar_jax.config.report import ReportOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import get_share_metadata, infer_topic_shares
from scholar_jax.inference.reading import encode_documents
from scholar_jax.io.names import find_column, has_column
from scholar_jax.workflows.effects import ShareSample, needs_refit, prepare_shares
from scholar_jax.workflows.report_regressions import (
    MAX_COLUMNS,
    Estimates,
    Regression,
    plan_regressions,
    run_regression,
)
from scholar_jax.workflows.wording import SupportedWording, list_supported_wording

if TYPE_CHECKING:
    from scholar_jax.training.loop import Progress

MAX_TRAINING_PAGE_DOCUMENTS = 50_000
_MAX_TRAINING_PAGE_CELLS = 10_000_000  # documents × topics, of which a regression holds a few copies
_MAX_QUOTED_DOCUMENTS, _MAX_QUOTED_PER_TOPIC = 1000, 5
_NUM_SUPPORTED_WORDS = 20
_REFIT_NOTE = (
    "No effects or trends are shown, and no wording, because the model learned from these documents' metadata: their "
    "topic shares would differ by it even if their words did not. The report command refits the topics to test them."
)


@dataclasses.dataclass(frozen=True, eq=False)
class ReportData:
    """Everything that a report shows about a model and a corpus. It covers the active topics only."""

    fitted: FittedModel
    corpus: Corpus
    sample: Corpus  # `corpus`, or `max_documents` random documents of it; the results below are computed on it
    options: ReportOptions
    is_training_page: bool  # whether `topics` has the model's stored figures, as topics.csv does
    topics: pd.DataFrame  # the columns of topics.csv, indexed by topic number
    documents: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)  # `row` is a row of `corpus`
    correlations: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    contrasts: list[Estimates] = dataclasses.field(default_factory=list)
    curves: list[Estimates] = dataclasses.field(default_factory=list)
    wording: dict[str, SupportedWording] = dataclasses.field(default_factory=dict)  # by covariate
    notes: list[str] = dataclasses.field(default_factory=list)  # warnings about the tests
    is_refitted: bool = False  # whether the tests use a refit without labels

    @property
    def comparisons(self) -> dict[str, pd.DataFrame]:
        """The rows of each contrast, one for each topic, under a name such as "party: R vs D"."""
        return {
            f"{estimates.column}: {term}": rows
            for estimates in self.contrasts
            for term, rows in estimates.table.groupby("term", sort=False)
        }

    def get_main_comparison(self) -> str | None:
        """Return the name in `comparisons` that `options.comparison` selects; by default the first, if there is one."""
        if self.options.comparison:
            return find_column(self.comparisons, self.options.comparison, "comparison")
        return next(iter(self.comparisons), None)


@contextmanager
def _record_warnings(notes: list[str]) -> Iterator[None]:
    """Append each distinct `ScholarWarning` to `notes` and do not raise it. Other warnings are raised again."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScholarWarning)
        yield
    for warning in caught:
        if not issubclass(warning.category, ScholarWarning):
            warnings.warn(warning.message, stacklevel=3)
        elif str(warning.message) not in notes:
            notes.append(str(warning.message))


def _hide_identifying_words(fitted: FittedModel, corpus: Corpus) -> FittedModel:
    """Hide each word that may occur in a single document, since it may identify a person."""
    if fitted.summary.get("min_document_frequency", 0) > 1 and not fitted.edits:  # an update can add words
        return fitted
    blocks = corpus.counts.iterate_blocks()
    frequencies = sum(np.bincount(block.indices, minlength=len(fitted.vocabulary)) for _, block in blocks)
    return hide_words(fitted, np.less(frequencies, 2))


def _measure_topics(fitted: FittedModel, corpus: Corpus, shares: np.ndarray) -> dict[str, np.ndarray]:
    """Return each active topic's shares and coverage in `corpus`, whose nonempty documents have `shares`."""
    rows, counts = corpus.nonempty_rows, corpus.counts
    measures = {
        "share": shares.mean(axis=0, dtype=float),
        "token_share": counts.tokens[rows] @ shares / counts.tokens[rows].sum(),
        "coverage": compute_coverage(find_top_words(fitted.summary["word_scores"]), shares, counts, rows),
    }
    return {name: values[fitted.active_topics] for name, values in measures.items()}


def _add_effects(data: ReportData, sample: ShareSample, regressions: list[Regression], time: str | None) -> None:
    for regression in regressions:
        try:
            contrasts, curves = run_regression(regression, sample, time, data.options)
        except ScholarError as error:
            if regression.is_requested:
                raise
            data.notes.append(f"Nothing is shown for {regression.formula}. {error}")
        else:
            data.contrasts.extend(contrasts)
            data.curves.extend(curves)
    notes = (format_few_clusters_warning([x.table], x.cluster) for x in (*data.contrasts, *data.curves))
    data.notes.extend(dict.fromkeys(filter(None, notes)))


def _add_wording(data: ReportData, sample: ShareSample, covariates: list[str]) -> None:
    for name in covariates:
        try:
            data.wording[name] = list_supported_wording(
                sample, name, data.options.cluster, n=_NUM_SUPPORTED_WORDS, confidence=data.options.confidence
            )
        except ScholarError as error:
            data.notes.append(f"No wording is shown for {name}. {error}")


def build_report_data(
    fitted: FittedModel,
    corpus: Corpus,
    options: ReportOptions,
    *,
    is_training_page: bool = False,
    layout: TableSettings | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    on_model: Callable[[FittedModel], None] = lambda fitted: None,
) -> ReportData:
    """Infer the topic shares of a corpus, and run the tests that a report shows.

    Args:
        fitted: The model.
        corpus: The documents, counted over its vocabulary.
        options: The formula, clusters and other choices.
        is_training_page: Whether this is the page of `train`, which never refits, uses at most 50,000 documents,
            and lists the shares that the model stores.
        layout: How to read the columns; by default as in training.
        extras: Arrays with a row for each document, for custom parts.
        on_progress: Receives the progress of a refit.
        on_model: Receives the model as the report shows it, before any regression runs.

    Returns:
        The results.
    """
    layout, num_topics, nonempty_rows = layout or fitted.layout, fitted.settings.num_topics, find_nonempty_rows(corpus)
    if is_training_page:
        limit = min(MAX_TRAINING_PAGE_DOCUMENTS, _MAX_TRAINING_PAGE_CELLS // max(num_topics, 1))
        options = dataclasses.replace(options, refit=False, max_documents=limit)
    sample, rows, source = corpus, nonempty_rows, fitted
    if options.max_documents and options.max_documents < len(rows):
        rows = np.sort(np.random.default_rng(fitted.settings.seed).choice(rows, options.max_documents, replace=False))
        sample, extras = corpus.take(rows), {name: values[rows] for name, values in (extras or {}).items()}
        # A refit on a sample takes as many steps as one on the whole corpus would.
        epochs = math.ceil(fitted.settings.epochs * len(nonempty_rows) / len(rows))
        source = dataclasses.replace(fitted, settings=dataclasses.replace(fitted.settings, epochs=epochs))

    read_cluster_column(sample.table, options.cluster, layout)  # a mistyped name is an error, not a note
    regressions, time = plan_regressions(fitted, sample.table, options, layout) if num_topics > 1 else ([], None)
    covariates = [x.name for x in fitted.metadata.covariates[:MAX_COLUMNS] if has_column(sample.table.columns, x.name)]
    fitted = fitted if options.excerpts else _hide_identifying_words(fitted, corpus)
    on_model(fitted)
    topics = build_topic_table(fitted)[fitted.active_topics]
    data, share_sample = ReportData(fitted, corpus, sample, options, is_training_page, topics), None
    if regressions or covariates:
        if not options.refit and num_topics > 1 and needs_refit(fitted, sample, sample.nonempty_rows):
            data.notes.append(_REFIT_NOTE)
        else:
            with _record_warnings(data.notes):
                share_sample = prepare_shares(
                    source, sample, refit=options.refit, layout=layout, extras=extras, on_progress=on_progress
                )
                _add_effects(data, share_sample, regressions, time)
                _add_wording(data, share_sample, covariates)
    data.get_main_comparison()  # rejects an unknown `comparison` before anything is written
    if not num_topics:
        return data

    is_refitted = share_sample is not None and share_sample.is_refitted
    if share_sample is None or is_refitted or get_share_metadata(fitted):
        dataset = encode_documents(fitted, sample, *get_share_metadata(fitted), layout=layout, extras=extras)
        shares = infer_topic_shares(fitted, dataset, sample.nonempty_rows)
    else:
        shares = share_sample.shares[sample.nonempty_rows]
    blocks, num_quoted = [(rows, shares)], int(np.clip(_MAX_QUOTED_DOCUMENTS // num_topics, 1, _MAX_QUOTED_PER_TOPIC))
    return dataclasses.replace(
        data,
        topics=topics if is_training_page else topics.assign(**_measure_topics(fitted, sample, shares)),
        documents=find_representative_documents(corpus, blocks, num_quoted, quote=options.excerpts),
        correlations=compute_topic_correlations(blocks).loc[topics.index, topics.index].rename_axis("topic"),
        is_refitted=is_refitted,
    )
