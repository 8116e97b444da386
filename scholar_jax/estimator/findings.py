"""`Scholar`'s methods that relate topics and words to metadata."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from scholar_jax.analysis import wording
from scholar_jax.analysis.effects.estimates import Effects
from scholar_jax.analysis.effects.wording import MAX_LEVELS
from scholar_jax.config.effects import RobustnessOptions
from scholar_jax.estimator.base import Extras, FittedAccess, InputKeywords, SourceKeywords
from scholar_jax.workflows.effects import estimate_effects
from scholar_jax.workflows.robustness import check_effect_robustness
from scholar_jax.workflows.wording import compare_wording


class RegressionKeywords(InputKeywords, total=False):
    """The keywords that `effects` passes on to `regression`."""

    refit: bool


class FindingsMethods(FittedAccess):
    """Effects and wording."""

    def regression(
        self,
        X: Any,
        formula: str | None = None,
        cluster: str | None = None,
        *,
        refit: bool = True,
        extras: Extras = None,
        **options: Unpack[SourceKeywords],
    ) -> Effects:
        """Regress topic shares on a formula.

        Args:
            X: The documents, with their metadata.
            formula: The terms; by default the model's `prevalence`.
            cluster: The column whose groups are independent, "none" for independent documents, or None to choose.
            refit: Whether to refit the topics without labels if the model may have learned those of `X`.
            extras: Arrays with a row for each document, for custom parts.
            **options: `vocabulary`, `metadata` and `document_embeddings`, as in `transform`.

        Returns:
            The regression, with the methods `table`, `contrasts`, `curve`, `grouped` and `permutation_test`.
        """
        fitted, corpus = self._fitted, self._read_documents(X, **options)
        with self._display_progress() as on_progress:
            return estimate_effects(
                fitted, corpus, formula, cluster=cluster, refit=refit, extras=extras, on_progress=on_progress
            )

    def effects(
        self,
        X: Any,
        formula: str | None = None,
        cluster: str | None = None,
        *,
        topic_groups: Mapping[str, Sequence[int]] | None = None,
        confidence: float = 0.95,
        **options: Unpack[RegressionKeywords],
    ) -> pd.DataFrame:
        """Return the coefficients of `regression(X, formula, cluster, **options)`, with `confidence` intervals.

        The table has a row for each term and each topic, or each named sum of topics in `topic_groups`.
        """
        regression = self.regression(X, formula, cluster, **options)
        return (regression.grouped(topic_groups) if topic_groups else regression).table(confidence)

    def check_effect_robustness(
        self,
        X: Any,
        formula: str | None = None,
        cluster: str | None = None,
        *,
        num_topics: int | Sequence[int] | None = None,
        num_seeds: int = RobustnessOptions.num_seeds,
        contrasts: str | Sequence[str] = (),
        confidence: float = 0.95,
        extras: Extras = None,
        **options: Unpack[SourceKeywords],
    ) -> pd.DataFrame:
        """Estimate each effect again in refitted models, whose topics are matched to this model's by their documents.

        Args:
            X: The documents, with their metadata.
            formula: As in `regression`.
            cluster: As in `regression`.
            num_topics: The numbers of topics to refit with; by default 2/3, 1 and 3/2 times the model's.
            num_seeds: The refits with each number of topics. Each trains on its own 80% of `X`.
            contrasts: Columns whose contrasts are checked in place of the coefficients.
            confidence: The level of the intervals and tests.
            extras: As in `regression`.
            **options: As in `regression`.

        Returns:
            For each `topic` and `term`, a row for this model (`is_original`) and one for each refit, with the
            `matched_topic`, its `correlation` and estimate, and whether it has the `same_conclusion`.
        """
        sizes = () if num_topics is None else tuple(np.atleast_1d(num_topics).tolist())
        grid = RobustnessOptions(num_topics=sizes, num_seeds=num_seeds)
        fitted, corpus = self._fitted, self._read_documents(X, **options)
        with self._display_progress() as on_progress:
            effects = estimate_effects(fitted, corpus, formula, cluster=cluster, extras=extras, on_progress=on_progress)
            return check_effect_robustness(
                fitted,
                corpus,
                effects,
                grid,
                contrasts=[contrasts] if isinstance(contrasts, str) else contrasts,
                confidence=confidence,
                extras=extras,
                on_progress=on_progress,
            )

    def compare_wording(
        self,
        X: Any,
        column: str,
        cluster: str | None = None,
        *,
        confidence: float = 0.95,
        max_levels: int = MAX_LEVELS,
        refit: bool = True,
        extras: Extras = None,
        **options: Unpack[SourceKeywords],
    ) -> pd.DataFrame:
        """Test which words each level of a column uses more or less than the other documents.

        Args:
            X: The documents, with their metadata.
            column: Any column, in the model or not. A number or a date is split at its median.
            cluster: As in `regression`.
            confidence: The level of the intervals.
            max_levels: The number of levels to test, by descending number of documents.
            refit: As in `regression`.
            extras: As in `regression`.
            **options: As in `regression`.

        Returns:
            A row for each `topic`, `word` and `level`, with `log_ratio`, `ci_low`, `ci_high`, `p_value`, `p_adjusted`
            and `num_documents`. The rows whose `topic` is missing compare across all topics.
        """
        fitted, corpus = self._fitted, self._read_documents(X, **options)
        with self._display_progress() as on_progress:
            return compare_wording(
                fitted,
                corpus,
                column,
                cluster,
                confidence=confidence,
                max_levels=max_levels,
                refit=refit,
                extras=extras,
                on_progress=on_progress,
            )

    def covariate_words(self, covariate: str | None = None, n: int = 10) -> pd.DataFrame:
        """Return the `n` words that the decoder favors at each level of `covariate`, and their `ratios` to the average.

        The lists are not tested, and a meaningless column has some too: use `compare_wording` for findings.
        """
        return wording.format_word_lists(wording.build_covariate_words(self._fitted, covariate, n))

    def topic_wording(self, covariate: str | None = None, n: int = 10) -> pd.DataFrame:
        """Return `covariate_words(covariate, n)` within each topic: with `interactions`, the paper's Table 3."""
        return wording.format_word_lists(wording.build_topic_wording(self._fitted, covariate, n))
