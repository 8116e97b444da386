"""Resolving a fit's keywords against its corpus."""

import dataclasses
import warnings
from typing import NamedTuple

import numpy as np

from scholar_jax.config.settings import ResolvedSettings, Settings
from scholar_jax.data.corpus import Corpus
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.names import format_list
from scholar_jax.text.keywords import inline_keywords, is_sentence, match_keywords, read_keywords


class ResolvedKeywords(NamedTuple):
    """A codebook over a corpus's vocabulary."""

    names: tuple[str, ...]  # of the concepts
    indicators: np.ndarray  # (concepts, words); each keyword's column sums to 1
    counts: np.ndarray  # (keywords,) the tokens of each keyword in the training documents


def inline_keyword_file(settings: Settings) -> Settings:
    """Return `settings` with the keywords themselves in place of their file, so that a saved model holds them."""
    return dataclasses.replace(settings, keywords=inline_keywords(settings.keywords, settings.encoding))


def resolve_keywords(corpus: Corpus, rows: np.ndarray, settings: ResolvedSettings) -> ResolvedKeywords:
    """Match `settings.keywords` to the words in `rows` of `corpus`, and warn about absent keywords."""
    codebook, columns = read_keywords(settings.keywords), corpus.preprocessor.columns
    if len(codebook) > settings.num_topics or settings.num_topics < 2:
        raise ScholarError(
            f"num_topics is {settings.num_topics}, but it must be at least 2 and include the {len(codebook)} keyword "
            "topics. Add a few free topics for what the keywords do not cover."
        )
    totals = sum((block.sum(axis=0) for _, block in corpus.counts.iterate_blocks(rows)), np.zeros(len(columns)))
    matches = match_keywords(codebook, corpus.preprocessor.tokenizer, corpus.vocabulary)
    indicators, counts = np.zeros((len(codebook), len(columns)), np.float32), np.zeros(len(matches))
    for index, match in enumerate(matches):
        indices = [columns[word] for word in match.words]
        indicators[match.topic, indices], counts[index] = 1, totals[indices].sum()
    sentences = [match.keyword for match in matches if is_sentence(match.keyword)]
    if sentences and not (corpus.embeddings and corpus.embeddings.encoder):
        raise ScholarError(
            f"keywords has the sentence {sentences[0]!r}, which needs a sentence_encoder. "
            "If it is a phrase or a list of keywords, remove its final punctuation mark."
        )
    absent = [x.keyword for x, count in zip(matches, counts, strict=True) if not count and x.keyword not in sentences]
    if len(absent) == len(matches):
        raise ScholarError(f"No keyword occurs among the counted words of the documents: {format_list(absent)}.")
    if absent:
        message = (
            f"These keywords do not occur among the counted words: {', '.join(map(repr, absent))}. "
            "Check their spelling; a stop word needs keep_words"
            f"{', and a sentence needs 4 words and a final period' * bool(corpus.embeddings)}."
        )
        warnings.warn(message, ScholarWarning, stacklevel=2)
    return ResolvedKeywords(tuple(codebook), indicators / np.maximum(indicators.sum(axis=0), 1), counts)
