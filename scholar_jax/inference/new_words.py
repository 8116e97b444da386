"""Extending a model's vocabulary with the words of new documents."""

import dataclasses
from typing import Any

import numpy as np
from scipy.special import softmax

from scholar_jax.config.tables import TableSettings
from scholar_jax.config.text import MAX_VOCABULARY, TextSettings
from scholar_jax.data.corpus import Corpus, load_corpus, read_counts
from scholar_jax.data.counts import Counts
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.documents import DocumentBatch
from scholar_jax.text.vocabulary import DocumentFrequencyCounter, check_vocabulary_size

_BLOCK_DOCUMENTS = 8192
_MIN_DOCUMENTS, _MIN_EXCESS_DOCUMENTS, _MIN_RATE_RATIO = 2, 4, 2


def estimate_training_size(fitted: FittedModel, corpus: Corpus) -> tuple[float, float]:
    """Return the numbers of documents and tokens that `fitted` was trained on.

    A version 1 model recorded neither. Its batches give the first, and the lengths in `corpus` then give the second.
    """
    if "num_documents" in fitted.summary:
        return float(fitted.summary["num_documents"]), float(fitted.summary["num_tokens"])
    lengths, history = corpus.counts.tokens[corpus.nonempty_rows], fitted.history
    num_documents = len(lengths)
    if history:
        num_documents = (round(history[-1]["step"] / history[-1]["epoch"]) - 0.5) * fitted.settings.batch_size
    return num_documents, num_documents * lengths.sum() / max(len(lengths), 1)


def _count_words_in_text(fitted: FittedModel, corpus: Corpus) -> dict[str, int]:
    """Return the document frequency of each word in the text of `corpus` that is within the model's limits."""
    assert corpus.records.texts is not None
    frequency_counter, rows = DocumentFrequencyCounter(fitted.preprocessor.tokenizer), range(len(corpus))
    for start in rows[::_BLOCK_DOCUMENTS]:
        frequency_counter.add(DocumentBatch(corpus.records.texts(rows[start : start + _BLOCK_DOCUMENTS])))
        frequency_counter.forget_rare_words()
    text_settings = dataclasses.replace(fitted.settings.section(TextSettings), vocab_size=MAX_VOCABULARY)
    try:
        words = frequency_counter.choose(text_settings)[0].vocabulary
    except ScholarError:  # no word is within the limits
        return {}
    return {word: int(frequency_counter.document_frequency[frequency_counter.counter.columns[word]]) for word in words}


def _count_words_in_matrix(counts: Counts, vocabulary: tuple[str, ...]) -> dict[str, int]:
    frequencies = np.zeros(len(vocabulary), int)
    for _, block in counts.iterate_blocks():
        frequencies += np.bincount(block.indices, minlength=len(vocabulary))
    return dict(zip(vocabulary, frequencies.tolist(), strict=True))


def _compute_min_frequency(fitted: FittedModel, corpus: Corpus) -> float:
    """Return the document frequency at which a word would have entered the vocabulary, or has clearly risen."""
    if len(fitted.vocabulary) < fitted.settings.vocab_size:
        return _MIN_DOCUMENTS
    rates = softmax(fitted.background)
    if not fitted.settings.background:
        rates = fitted.summary["share"] @ fitted.topic_word_distribution
    cutoff_rate = np.quantile(rates, 0.02)  # about that of the most frequent word that `vocab_size` excluded
    risen_count = _MIN_EXCESS_DOCUMENTS + _MIN_RATE_RATIO * cutoff_rate * corpus.counts.tokens.sum()
    return max(min(cutoff_rate * estimate_training_size(fitted, corpus)[1], risen_count), _MIN_DOCUMENTS)


def read_with_new_words(
    fitted: FittedModel,
    source: Any,
    layout: TableSettings,
    max_new_words: int | None = None,
    *,
    vocabulary: Any = None,
    **options: Any,
) -> Corpus:
    """Count documents over the model's vocabulary followed by their frequent unknown words.

    Args:
        fitted: The model.
        source: The new documents.
        layout: How to read them.
        max_new_words: The most words to add; by default the model's `vocab_size`.
        vocabulary: The words of a count matrix's columns.
        **options: `metadata`, `document_embeddings` and `verbose`, as for `FittedModel.read`.

    Returns:
        The corpus, whose preprocessor has the extended vocabulary.
    """
    stored = read_counts(source, layout, vocabulary)
    corpus, frequencies = fitted.read(source, layout, vocabulary=vocabulary, **options), {}
    if max_new_words != 0 and corpus.records.texts is not None:
        source, frequencies = corpus, _count_words_in_text(fitted, corpus)
    elif stored and stored.vocabulary:
        frequencies = _count_words_in_matrix(stored.counts, stored.vocabulary)
    min_frequency, known = _compute_min_frequency(fitted, corpus), fitted.preprocessor.columns
    ranked = sorted(
        (-count, word) for word, count in frequencies.items() if count >= min_frequency and word not in known
    )
    max_count = fitted.settings.vocab_size if max_new_words is None else max_new_words
    if not (new_words := sorted(word for _, word in ranked[:max_count])):
        return corpus
    check_vocabulary_size(len(fitted.vocabulary) + len(new_words))
    preprocessor = dataclasses.replace(fitted.preprocessor, vocabulary=(*fitted.vocabulary, *new_words))
    extended = load_corpus(source, preprocessor, layout, vocabulary=vocabulary)
    return dataclasses.replace(extended, records=corpus.records, embeddings=corpus.embeddings)
