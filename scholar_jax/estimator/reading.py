"""`Scholar`'s methods that present topics."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, Unpack

import pandas as pd

from scholar_jax.analysis import examples
from scholar_jax.analysis.keywords import build_keyword_table
from scholar_jax.analysis.topic_words import build_topic_table, name_topics
from scholar_jax.analysis.validation.samples import sample_documents
from scholar_jax.analysis.validation.tasks import IntrusionTasks, make_intrusion_tasks
from scholar_jax.config.report import ReportOptions
from scholar_jax.config.validation import TaskOptions
from scholar_jax.estimator.base import Extras, FittedAccess, SourceKeywords
from scholar_jax.estimator.parameters import ReportKeywords
from scholar_jax.workflows.intrusion_sheets import score_intrusion_tasks

if TYPE_CHECKING:
    from scholar_jax.reporting.figures import Figures


class ReadingMethods(FittedAccess):
    """Tables, figures and the report."""

    def topics(self, n: int = 10, ranking: str = "default") -> pd.DataFrame:
        """Return the table of topics.csv with `n` words by `ranking`: default, probability, frex, lift, and so on."""
        return build_topic_table(self._fitted, n, ranking)

    def keyword_table(self, num_suggestions: int = 5) -> pd.DataFrame:
        """Return each keyword's `count` and `rank`, and `num_suggestions` further keywords for each keyword topic."""
        return build_keyword_table(self._fitted, num_suggestions)

    def name_topics(self, names: Mapping[int, str] | Sequence[str]) -> Self:
        """Set `names` for all topics, or for some by number. Tables and figures use them, and `save` keeps them."""
        self.fitted_ = name_topics(self._fitted, names)
        return self

    def representative_documents(
        self, X: Any, n: int = 3, *, extras: Extras = None, **options: Unpack[SourceKeywords]
    ) -> pd.DataFrame:
        """Return each topic's `n` most representative documents in `X`: `topic`, `row`, `id`, `share` and `text`."""
        corpus = self._read_documents(X, **options)
        return examples.find_representative_documents(
            corpus, examples.iterate_share_blocks(self._fitted, corpus, extras), n
        )

    def sample_documents(
        self, X: Any, n: int = 10, *, seed: int = 0, extras: Extras = None, **options: Unpack[SourceKeywords]
    ) -> pd.DataFrame:
        """Draw `n` documents of `X` for each topic, with probability proportional to its share, from `seed`."""
        corpus = self._read_documents(X, **options)
        return sample_documents(corpus, examples.iterate_share_blocks(self._fitted, corpus, extras), n, seed)

    def make_intrusion_tasks(
        self,
        X: Any,
        *,
        num_topic_tasks: int = TaskOptions.num_topic_tasks,
        max_characters: int = TaskOptions.max_characters,
        seed: int = TaskOptions.seed,
        extras: Extras = None,
        **options: Unpack[SourceKeywords],
    ) -> IntrusionTasks:
        """Make a word intrusion task for each topic, and topic intrusion tasks for random documents.

        Args:
            X: The documents.
            num_topic_tasks: The number of documents that get a topic intrusion task.
            max_characters: The characters shown of each document.
            seed: The seed of the documents, the intruders and the order of options.
            extras: Further arrays that custom parts of the model read.
            **options: `vocabulary`, `metadata` and `document_embeddings`, as in `transform`.

        Returns:
            The `sheet` for raters and its `key`, as frames.
        """
        task_options = TaskOptions(num_topic_tasks=num_topic_tasks, max_characters=max_characters, seed=seed)
        return make_intrusion_tasks(self._fitted, self._read_documents(X, **options), task_options, extras)

    score_intrusion_tasks = staticmethod(score_intrusion_tasks)

    def topic_correlations(self, X: Any, *, extras: Extras = None, **options: Unpack[SourceKeywords]) -> pd.DataFrame:
        """Return Pearson's r between the topics' shares in the documents `X`: (topics, topics)."""
        return examples.compute_topic_correlations(
            examples.iterate_share_blocks(self._fitted, self._read_documents(X, **options), extras)
        )

    @property
    def plot(self) -> "Figures":
        """matplotlib figures: `plot.topics()`, `effects`, `curves`, `labels`, `wording` and more."""
        from scholar_jax.reporting.figures import Figures

        return Figures(self._fitted)

    def report(
        self,
        X: Any,
        path: str | os.PathLike = "report.html",
        *,
        vocabulary: Any = None,
        metadata: Any = None,
        document_embeddings: Any = None,
        extras: Extras = None,
        **options: Unpack[ReportKeywords],
    ) -> None:
        """Write the HTML report, as the `report` command does.

        Args:
            X: The documents.
            path: The file to write.
            vocabulary: The word of each column, if `X` is a count matrix.
            metadata: Further columns, with a row for each document.
            document_embeddings: A vector for each document, for a model with embeddings.
            extras: Further arrays that custom parts of the model read.
            **options: `title`, `excerpts`, `formula`, `time`, `cluster`, `confidence`, `comparison`, `refit` and
                `max_documents`.
        """
        from scholar_jax.reporting.page import write_page
        from scholar_jax.workflows.report_data import build_report_data

        report_options, corpus = (
            ReportOptions(**options),
            self._read_documents(X, vocabulary=vocabulary, metadata=metadata, document_embeddings=document_embeddings),
        )
        with self._display_progress() as on_progress:
            data = build_report_data(self._fitted, corpus, report_options, extras=extras, on_progress=on_progress)
        write_page(data, path, {"dev": getattr(self, "dev_measures_", None)})
