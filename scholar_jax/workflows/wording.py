"""Tested wording for a sample of topic shares, and the word lists that tables, figures and the report show."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from scholar_jax.analysis.effects.wording import MAX_LEVELS, WordingGroups, build_wording_table, select_wording_groups
from scholar_jax.analysis.topic_words import check_count
from scholar_jax.data.corpus import Corpus
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.workflows.effects import ShareSample, prepare_shares

if TYPE_CHECKING:
    from scholar_jax.training.loop import Progress


class SupportedWording(NamedTuple):
    """The words that each level uses significantly more than other documents, by descending lower confidence limit.

    The lists have the layout of `build_covariate_words` and `build_topic_wording`, with a row for every tested level.
    """

    overall: pd.DataFrame  # covariate, level, and the lists words and ratios, which are empty if nothing is supported
    by_topic: pd.DataFrame  # the same, after a column topic
    tests: pd.DataFrame  # the significant rows of `compare_wording`
    cluster: str | None  # what was clustered on, as in `Effects.cluster`


def _compare_groups(sample: ShareSample, groups: WordingGroups, confidence: float = 0.95) -> pd.DataFrame:
    """Test `groups` under the model that gave `sample` its shares."""
    topics = {int(sample.source_topics[topic]): topic for topic in np.flatnonzero(sample.active_topics).tolist()}
    return build_wording_table(sample.source, sample.inputs, groups, confidence=confidence, topics=topics)


def compare_wording(
    fitted: FittedModel,
    corpus: Corpus,
    column: str,
    cluster: str | None = None,
    *,
    confidence: float = 0.95,
    max_levels: int = MAX_LEVELS,
    refit: bool = True,
    extras: Mapping[str, np.ndarray] | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> pd.DataFrame:
    """Return `build_wording_table` for `column`. The arguments are as in `Scholar.compare_wording`."""
    groups = select_wording_groups(corpus, column, cluster, fitted.layout, max_levels)
    sample = prepare_shares(fitted, corpus, refit=refit, extras=extras, on_progress=on_progress)
    return _compare_groups(sample, groups, confidence)


def list_supported_wording(
    sample: ShareSample,
    column: str,
    cluster: str | None = None,
    *,
    n: int = 10,
    max_levels: int = MAX_LEVELS,
    confidence: float = 0.95,
) -> SupportedWording:
    """List the wording that `compare_wording` supports.

    Args:
        sample: A result of `prepare_shares`.
        column: Any column of its corpus.
        cluster: The column whose groups are independent, "none" for independent documents, or None to choose.
        n: The maximum number of words in a list.
        max_levels: The number of levels to test, by descending number of documents.
        confidence: The level of the intervals. The false discovery rate is 1 - `confidence`.

    Returns:
        The words of each level, across topics and within each.
    """
    check_count(n)
    groups = select_wording_groups(sample.corpus, column, cluster, sample.layout, max_levels)
    tests = _compare_groups(sample, groups, confidence)
    tests = tests[tests["p_adjusted"] < 1 - confidence].reset_index(drop=True)
    favored = tests[tests["log_ratio"] > 0].sort_values("ci_low", ascending=False, kind="stable")
    lists = {
        key: (rows["word"].tolist()[:n], np.exp(rows["log_ratio"]).tolist()[:n])
        for key, rows in favored.fillna({"topic": -1}).groupby(["topic", "level"])
    }
    table = pd.DataFrame(
        [
            (topic, groups.column, str(level), *lists.get((topic, level), ([], [])))
            for topic in (-1, *np.flatnonzero(sample.active_topics).tolist())
            for level in groups.levels
        ],
        columns=["topic", "covariate", "level", "words", "ratios"],
    )
    overall, by_topic = table[table["topic"] < 0].drop(columns="topic"), table[table["topic"] >= 0]
    return SupportedWording(overall, by_topic.reset_index(drop=True), tests, groups.clustering.name)
