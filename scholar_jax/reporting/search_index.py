"""The index of the page's search: which topics use each word, and which spellings the tokeniser maps to it."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from scholar_jax.analysis.topic_metrics import find_top_words
from scholar_jax.analysis.topic_words import find_top_visible_words
from scholar_jax.data.corpus import Corpus
from scholar_jax.text.tokenizer import Tokenizer
from scholar_jax.workflows.report_data import ReportData

_MAX_WORDS = 15_000  # besides the topics' top words
_NUM_TOP_WORDS = 20
_MAX_TOPICS_PER_WORD = 3  # besides those that have it as a top word
_MIN_FRACTION = 0.1
_MAX_FORMS = 30_000
_MAX_FORM_DOCUMENTS, _MAX_FORM_CHARACTERS = 2000, 2000


def _list_word_forms(corpus: Corpus, terms: set[str], min_documents: int) -> list[tuple[str, str]]:
    """Return (spelling, term) for the spellings in a sample of `corpus` that the tokeniser changes into `terms`."""
    tokenizer = corpus.preprocessor.tokenizer
    if not (tokenizer.stem or tokenizer.spellings):
        return []
    literal = dataclasses.replace(tokenizer, stem=False, phrases=frozenset(), spellings=frozenset())
    counters: dict[Tokenizer, Counter[str]] = {}
    for text in corpus.read_texts(range(0, len(corpus), 1 + len(corpus) // _MAX_FORM_DOCUMENTS)) or []:
        text = text[:_MAX_FORM_CHARACTERS]
        counters.setdefault(tokenizer.specialize(text), Counter()).update(dict.fromkeys(literal(text), 1))
    forms = {
        form: stems[0]
        for specialized, counter in counters.items()
        for form, count in counter.most_common()
        if count >= min_documents and len(stems := specialized(form)) == 1 and stems[0] != form and stems[0] in terms
    }
    return list(forms.items())[:_MAX_FORMS]


def build_search_index(data: ReportData) -> dict[str, Any]:
    """Index the frequent words and the top words of `data`.

    Returns:
        `words`, in descending frequency: each word, then pairs of a topic and the fraction of the word's tokens that
        it holds. `forms`: pairs of a spelling and its term. `stemmed`: whether the terms are stems.
    """
    fitted, topics = data.fitted, data.topics.index.to_numpy()
    frequency = np.bincount(data.sample.counts.indices, minlength=len(fitted.vocabulary))
    top_words = find_top_visible_words(fitted, fitted.summary["word_scores"][topics], _NUM_TOP_WORDS)
    words = find_top_words(frequency[None], _MAX_WORDS)[0]
    words = np.append(words, np.setdiff1d(top_words, words))
    if not data.options.excerpts:  # a word of a single document may identify a person
        words = words[frequency[words] > 1]
    weights = data.topics["token_share"].fillna(data.topics["share"]).to_numpy()
    fractions = fitted.topic_word_distribution[np.ix_(topics, words)].T * weights + 1e-30
    fractions /= fractions.sum(axis=1, keepdims=True)
    best_topics, is_listed = find_top_words(fractions, _MAX_TOPICS_PER_WORD), np.zeros(fractions.shape, bool)
    np.put_along_axis(is_listed, best_topics, True, axis=1)
    is_listed &= fractions >= np.minimum(_MIN_FRACTION, fractions.max(axis=1, keepdims=True) / 2)
    is_listed |= np.column_stack([np.isin(words, row) for row in top_words])
    entries: list[list[Any]] = [[fitted.vocabulary[word]] for word in words]
    for word_index, topic_index in np.argwhere(is_listed):
        entries[word_index] += [int(topics[topic_index]), round(float(fractions[word_index, topic_index]), 2)]
    terms = {term for word, *_ in entries for term in word.split("_")}
    forms = _list_word_forms(data.sample, terms, 1 if data.options.excerpts else 2)
    return {"words": entries, "forms": forms, "stemmed": fitted.preprocessor.tokenizer.stem}
