"""The settings object that the corpus functions take."""

from dataclasses import dataclass

from scholar_jax.config.tables import TableSettings
from scholar_jax.config.text import TextSettings


@dataclass(frozen=True, kw_only=True)
class Settings(TableSettings, TextSettings):
    pass


def count_words(corpus):
    """Return each document as a dictionary from word to count."""
    rows = corpus.counts.take(slice(None)).toarray()
    return [{word: count for word, count in zip(corpus.vocabulary, row, strict=True) if count} for row in rows]
