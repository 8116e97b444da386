"""One-to-one matching of the topics of two models."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from scholar_jax.analysis.hierarchy import compute_word_profiles
from scholar_jax.analysis.topic_metrics import find_best_pairs
from scholar_jax.analysis.topic_words import list_top_words
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.matrices import map_columns
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import get_share_metadata, infer_topic_shares
from scholar_jax.inference.reading import encode_documents

DocumentLoader = Callable[[FittedModel], tuple[Corpus, TableSettings]]


def _standardize_columns(values: np.ndarray) -> np.ndarray:
    centered = values - values.mean(axis=0, dtype=float)
    return centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-30)


def compute_column_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Pearson correlation of each column of `first` with each of `second`; 0 for a constant column."""
    return np.clip(_standardize_columns(first).T @ _standardize_columns(second), -1, 1)


def match_topics_by_documents(first_shares: np.ndarray, second_shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair two models' topics one to one, for the largest sum of correlations over the same documents.

    Args:
        first_shares: (documents, first topics). An inactive topic is a column of zeros.
        second_shares: (documents, second topics).

    Returns:
        Each first topic's match among the second topics, and their correlation, both (first topics,). A topic that
        is inactive, or left over because the second model has fewer, has the match -1 and the correlation NaN.
    """
    correlations = compute_column_correlations(first_shares, second_shares)
    first_active, second_active = (np.asarray(shares.any(axis=0)) for shares in (first_shares, second_shares))
    return find_best_pairs(correlations, first_active, second_active)


def match_topics_by_words(first: FittedModel, second: FittedModel) -> tuple[np.ndarray, np.ndarray]:
    """Pair the topics of the models `first` and `second` by the correlation of their word profiles.

    Only the words of both vocabularies count. The result is as for `match_topics_by_documents`.
    """
    indices = map_columns(first.vocabulary, second.preprocessor.columns)
    if np.count_nonzero(is_shared := indices >= 0) < 2:
        raise ScholarError("The two models have fewer than 2 words in common, so their topics cannot be compared.")
    profiles = compute_word_profiles(first)[:, is_shared], compute_word_profiles(second)[:, indices[is_shared]]
    correlations = compute_column_correlations(profiles[0].T, profiles[1].T)
    return find_best_pairs(correlations, first.active_topics, second.active_topics)


def _infer_shares(fitted: FittedModel, read_documents: DocumentLoader) -> np.ndarray:
    corpus, layout = read_documents(fitted)
    if len(corpus.nonempty_rows) < 2:
        raise ScholarError("Aligning by documents needs at least 2 documents with words of each model's vocabulary.")
    return infer_topic_shares(fitted, encode_documents(fitted, corpus, *get_share_metadata(fitted), layout=layout))


def build_alignment_table(
    first: FittedModel, second: FittedModel, read_documents: DocumentLoader | None = None
) -> pd.DataFrame:
    """Pair two models' active topics one to one.

    Args:
        first: A model.
        second: Another model, with any vocabulary and number of topics.
        read_documents: Returns the same documents for either model. Without it, topics are compared by their words.

    Returns:
        `topic`, `other_topic` and `similarity`, with each topic's name and top words. An unpaired topic of either
        model has a row in which the other model's columns are missing.
    """
    if not (first.settings.num_topics and second.settings.num_topics):
        raise ScholarError("A model with num_topics=0 has no topics to align.")
    if read_documents:
        matched_topics, similarities = match_topics_by_documents(
            *(_infer_shares(x, read_documents) for x in (first, second))
        )
    else:
        matched_topics, similarities = match_topics_by_words(first, second)
    unpaired = np.setdiff1d(np.flatnonzero(second.active_topics), matched_topics)
    first_topics = np.flatnonzero(first.active_topics)
    topics = {
        "": (first, np.pad(first_topics, (0, len(unpaired)), constant_values=-1)),
        "other_": (second, np.append(matched_topics[first_topics], unpaired)),
    }
    columns = {
        f"{prefix}topic": pd.arrays.IntegerArray(indices, indices < 0) for prefix, (_, indices) in topics.items()
    }
    table = pd.DataFrame(columns).assign(similarity=pd.Series(similarities[first_topics]))
    for prefix, (fitted, indices) in topics.items():
        if fitted.topic_names:
            table[f"{prefix}name"] = pd.Series(fitted.topic_names).reindex(indices).array
        table[f"{prefix}words"] = pd.Series(map(" ".join, list_top_words(fitted))).reindex(indices).array
    return table
