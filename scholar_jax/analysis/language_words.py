"""A topic's words in each language of a corpus that has several."""

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.analysis.topic_metrics import find_top_words
from scholar_jax.data.corpus import Corpus
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.text.language_detection import identify_document_languages

_LANGUAGE_COUNTS = "language_counts"  # the entry of a model's summary: (languages, words)
_BLOCK_DOCUMENTS = 2048


def identify_languages(corpus: Corpus, rows: np.ndarray) -> np.ndarray | None:
    """Return the main language of `rows` of `corpus`, one-hot over the tokeniser's, if it has several and has text."""
    languages = corpus.preprocessor.tokenizer.language
    if len(languages) < 2 or corpus.records.texts is None:
        return None
    indices = [
        languages.index(identify_document_languages(text, languages)[0])
        for start in range(0, len(rows), _BLOCK_DOCUMENTS)
        for text in corpus.read_texts(rows[start : start + _BLOCK_DOCUMENTS]) or ()
    ]
    return np.eye(len(languages), dtype=np.float32)[indices]


def count_words_by_language(
    counts: csr_array, languages: np.ndarray | None, earlier: dict[str, np.ndarray] | None = None
) -> dict[str, np.ndarray]:
    """Return the summary's entry for `counts` in `languages`, from `identify_languages`, plus that of `earlier`."""
    totals = [] if languages is None else [(counts.T @ languages).T]
    if earlier and _LANGUAGE_COUNTS in earlier:
        old = earlier[_LANGUAGE_COUNTS]
        totals.append(np.pad(old, ((0, 0), (0, counts.shape[1] - old.shape[1]))))
    return {_LANGUAGE_COUNTS: np.sum(totals, axis=0)} if totals else {}


def list_words_by_language(fitted: FittedModel, n: int = 10) -> dict[str, list[list[str]]]:
    """List each topic's words in each language.

    A word's probability in a topic is divided among the languages as its tokens are. Within a language, words are
    ranked by that probability times its log ratio to the word's rate in the language.

    Args:
        fitted: The model.
        n: The most words in a list.

    Returns:
        The words of each topic, by language. It is empty unless `fitted` has embeddings and several languages.
    """
    if (counts := fitted.summary.get(_LANGUAGE_COUNTS)) is None:
        return {}
    phi, result = fitted.topic_word_distribution, {}
    for language, fractions in zip(
        fitted.preprocessor.tokenizer.language, counts / np.maximum(counts.sum(axis=0), 1e-9), strict=True
    ):
        joint = phi * fractions + 1e-30
        overall = fitted.summary["token_share"] @ joint
        within = joint / joint.sum(axis=1, keepdims=True)
        scores = within * np.log(within / (overall / overall.sum())) * (fractions > 0)
        result[language] = [
            [fitted.vocabulary[word] for word in words if is_active and scores[topic, word] > 0]
            for topic, (words, is_active) in enumerate(
                zip(find_top_words(scores, n), fitted.active_topics, strict=True)
            )
        ]
    return result
