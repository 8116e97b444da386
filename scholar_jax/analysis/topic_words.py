"""Topics as lists of words, and the names that a user gives them."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp

from scholar_jax.analysis.language_words import list_words_by_language
from scholar_jax.analysis.topic_metrics import find_top_words
from scholar_jax.config.report import RANKINGS
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel

_HIDDEN_WORDS = "hidden_words"  # a key of the summary


def _compute_row_ecdf(values: np.ndarray) -> np.ndarray:
    """Each row's empirical distribution function at its own values. (scipy.stats is slow to import.)"""
    return pd.DataFrame(values).rank(axis=1, method="max", pct=True).to_numpy()


def compute_word_scores(fitted: FittedModel, ranking: str = "default") -> np.ndarray:
    """Return the scores of the words of `fitted` under `ranking`, (topics, words). Higher scores come first."""
    if ranking not in RANKINGS:
        raise ScholarError(f"ranking must be one of {', '.join(RANKINGS)}, not {ranking!r}.")
    if ranking == "default" or not fitted.settings.num_topics:
        return fitted.summary["word_scores"]
    if ranking in ("deviation", "negative"):
        return fitted.topic_deviations * (1 if ranking == "deviation" else -1)
    log_p = log_softmax(fitted.topic_deviations.astype(float) + fitted.background, axis=1)
    if ranking == "probability":
        return np.exp(log_p)
    if ranking == "lift":
        # Against the corpus's own frequencies, which are the background, lift would only repeat the deviations.
        return np.exp(log_p - logsumexp(log_p, axis=0, b=fitted.summary["share"][:, None]))
    return 2 / (1 / _compute_row_ecdf(log_p) + 1 / _compute_row_ecdf(log_p - logsumexp(log_p, axis=0)))


def check_count(n: Any) -> None:
    """Raise `ScholarError` unless `n` is a positive integer."""
    if not isinstance(n, numbers.Integral) or n < 1:
        raise ScholarError(f"n must be a whole number of at least 1, not {n!r}.")


def hide_words(fitted: FittedModel, is_hidden: np.ndarray) -> FittedModel:
    """Return a view of `fitted` whose word lists omit the words of the mask `is_hidden`. It is not for saving."""
    return dataclasses.replace(fitted, summary=fitted.summary | {_HIDDEN_WORDS: is_hidden})


def get_visible_words(fitted: FittedModel) -> np.ndarray:
    """Return a mask of the words that `hide_words` has not hidden in `fitted`, (words,)."""
    return ~fitted.summary.get(_HIDDEN_WORDS, np.zeros(len(fitted.vocabulary), bool))


def find_top_visible_words(fitted: FittedModel, scores: np.ndarray, n: int) -> np.ndarray:
    """Return the indices of the `n` visible words of `fitted` with the highest `scores` in each row: (rows, n)."""
    if _HIDDEN_WORDS not in fitted.summary:
        return find_top_words(scores, n)
    words = np.flatnonzero(get_visible_words(fitted))
    return words[find_top_words(scores[:, words], n)] if len(words) else np.zeros((len(scores), 0), int)


def list_top_words(fitted: FittedModel, n: int = 10, ranking: str = "default") -> list[list[str]]:
    """Return the first `n` words under `ranking` of each topic of `fitted`. An inactive topic has none."""
    check_count(n)
    top = find_top_visible_words(fitted, compute_word_scores(fitted, ranking), n)
    return [
        [fitted.vocabulary[word] for word in row if active]
        for row, active in zip(top, fitted.active_topics, strict=True)
    ]


def build_topic_table(fitted: FittedModel, n: int = 10, ranking: str = "default") -> pd.DataFrame:
    """Return the table of topics.csv for `fitted`, with `n` words a topic under `ranking`."""
    columns: dict[str, Any] = {"topic": np.arange(fitted.settings.num_topics)}
    if fitted.topic_names:
        columns["name"] = fitted.topic_names
    columns["share"] = fitted.summary["share"]
    columns["words"] = [" ".join(words) for words in list_top_words(fitted, n, ranking)]
    for language, lists in list_words_by_language(fitted, n).items():
        columns[f"words_{language}"] = [" ".join(words) for words in lists]
    columns["npmi"] = fitted.summary["npmi"]
    # A version 1 model recorded neither of these.
    columns |= {name: fitted.summary.get(name, np.nan) for name in ("coverage", "token_share")}
    columns["active"] = fitted.active_topics
    if fitted.metadata.labels:
        for label, values in zip(fitted.metadata.labels, fitted.predict_labels_by_topic().values(), strict=True):
            names = [f"p({label.name}={level})" for level in label.classes] or [f"mean({label.name})"]
            columns |= dict(zip(names, values.T, strict=True))
    table = pd.DataFrame(columns)
    measures = table.select_dtypes("floating").columns.drop(["share", "token_share"])
    table.loc[~table["active"], measures] = np.nan
    return table


def check_topics(fitted: FittedModel, topics: Sequence[Any]) -> None:
    """Raise `ScholarError` unless each of `topics` is the number of a topic of `fitted`."""
    count = fitted.settings.num_topics
    for topic in topics:
        if not isinstance(topic, numbers.Integral) or not 0 <= int(topic) < count:
            raise ScholarError(f"There is no topic {topic!r}: the model has {count}, numbered from 0.")


def check_active_topics(fitted: FittedModel, topics: Sequence[Any]) -> None:
    """Raise `ScholarError` unless each of `topics` is the number of an active topic of `fitted`."""
    check_topics(fitted, topics)
    if inactive := [topic for topic in topics if not fitted.active_topics[topic]]:
        raise ScholarError(f"Topic {inactive[0]} is inactive: the corpus does not support it, so it holds no share.")


def name_topics(fitted: FittedModel, names: Mapping[int, str] | Sequence[str]) -> FittedModel:
    """Return `fitted` with `names`: one for each topic, or some by number. An empty name removes one."""
    count = fitted.settings.num_topics
    if not hasattr(names, "items"):
        if isinstance(names, str) or len(names) != count:
            raise ScholarError(f"Give a name for each of the {count} topics, or a mapping from numbers to names.")
        names = dict(enumerate(names))
    given = dict(names.items())
    check_topics(fitted, list(given))
    merged = dict(enumerate(fitted.topic_names)) | given
    cleaned = tuple("" if pd.isna(name) else " ".join(str(name).split()) for name in map(merged.get, range(count)))
    return dataclasses.replace(fitted, topic_names=cleaned if any(cleaned) else ())


def list_topic_titles(fitted: FittedModel, n: int = 3) -> list[str]:
    """Return the name of each topic of `fitted`, or else its first `n` words."""
    names = fitted.topic_names or ("",) * fitted.settings.num_topics
    return [
        name or ", ".join(words) or "inactive" for name, words in zip(names, list_top_words(fitted, n), strict=True)
    ]


def list_topic_labels(fitted: FittedModel, n: int = 3) -> list[str]:
    """Return the number of each topic of `fitted`, followed by its title of up to `n` words."""
    return [f"{topic}: {title}" for topic, title in enumerate(list_topic_titles(fitted, n))]
