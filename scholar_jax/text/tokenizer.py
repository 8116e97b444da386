"""The rules that turn text into terms.

They have two steps, so that the slow one runs only once for each distinct string of a corpus: `clean` turns a
document into chunks separated by spaces, and `extract_chunk_terms` turns one chunk into terms.
"""

import string
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from scholar_jax.config.text import TOKENIZER_VERSION
from scholar_jax.errors import ScholarError
from scholar_jax.text import text_rules_v1, words
from scholar_jax.text.boilerplate import BoilerplateHashes
from scholar_jax.text.language_detection import identify_document_languages
from scholar_jax.text.normalization import get_spelling_key

STOPPED = "\0"  # the prefix of a stop word, which appears in the summary but is never counted
PUNCTUATION = ""  # a term that only prevents its two neighbours from forming a phrase

_PAPER_BYTE_TABLE = words.make_byte_table(string.punctuation)


@cache
def _load_stemmer(language: str) -> Callable[[str], str] | None:
    import Stemmer

    return Stemmer.Stemmer(language, 0).stemWord if language in Stemmer.algorithms() else None


class _TermCache(dict[str, list[str]]):
    """The terms of recent chunks. A long chunk, such as a Chinese paragraph, is unlikely to recur and is not cached."""

    def __init__(self, get_terms: Callable[[str], list[str]]) -> None:
        self._get_terms = get_terms

    def __missing__(self, chunk: str) -> list[str]:
        terms = self._get_terms(chunk) or [PUNCTUATION]
        if len(self) > 100_000:
            self.clear()
        if len(chunk) < 30:
            self[chunk] = terms
        return terms


@dataclass(frozen=True)
class Tokenizer:
    """Resolved rules, which no longer depend on a corpus or a file. Equal tokenisers give equal counts.

    Attributes:
        kind: `unicode` or `paper`.
        language: The corpus's languages, the most frequent first.
        stop_words: The words that every document loses.
        stem: Whether words are stemmed.
        phrases: The pairs of terms that are joined.
        version: The version of the rules. The `paper` tokeniser has only version 1.
        language_stop_words: With several languages, the further words that a document in each of them loses.
        segmenters: The languages whose word segmenters are used.
        spellings: The words that replace other words with the same spelling key.
        boilerplate: The passages that `WordCounter` removes before it applies the other rules.
    """

    kind: str = "unicode"
    language: tuple[str, ...] = ()
    stop_words: frozenset[str] = frozenset()
    stem: bool = False
    phrases: frozenset[tuple[str, str]] = frozenset()
    version: int = TOKENIZER_VERSION
    language_stop_words: tuple[frozenset[str], ...] = ()
    segmenters: tuple[str, ...] = ()
    spellings: frozenset[str] = frozenset()
    boilerplate: BoilerplateHashes = frozenset()

    def __post_init__(self) -> None:
        if self.kind == "paper":
            object.__setattr__(self, "version", 1)

    def specialize(self, text: str) -> "Tokenizer":
        """Return the tokeniser for the languages of `text`, on which to call `clean` and `extract_chunk_terms`."""
        if not self.language_stop_words:
            return self
        languages = identify_document_languages(text, self.language)
        if languages not in self._specializations:
            self._specializations[languages] = self._restrict_languages(languages)
        return self._specializations[languages]

    def clean(self, text: str) -> bytes:
        """Return the document `text` as UTF-8 chunks separated by spaces."""
        if self.kind == "paper":
            if "@" in text:
                text = " ".join([chunk for chunk in text.split() if "@" not in chunk])
            return text.encode(errors="replace").translate(_PAPER_BYTE_TABLE, b".'")
        if self.version == 1:
            return text_rules_v1.clean_text(text)
        return words.clean_text(text, self.language[0] if self.language else None)

    def extract_chunk_terms(self, chunk: str) -> list[str]:
        """Return the terms of `chunk`: its stemmed words, `STOPPED` before a stop word, `PUNCTUATION` for the rest."""
        chunk = chunk.rstrip(" ")
        if 2 < len(chunk) <= words.MAX_WORD_LENGTH and chunk.isascii() and chunk.isalpha():  # no rule splits it
            return [self._make_term(chunk)]
        return list(map(self._make_term, self._split_chunk(chunk)))

    def extract_terms_in_bulk(self, chunks: pa.Array) -> tuple[np.ndarray, list[str]]:
        """Apply `extract_chunk_terms` to each of the Arrow strings `chunks`. Arrow's kernels split the plain ones.

        Returns:
            The index in `chunks` of each term, and the terms, in no fixed order and without `PUNCTUATION`.
        """
        indices, plain_words, other_indices = words.split_plain_chunks(chunks, 3 if self.kind == "paper" else 2)
        other_chunks = [chunk.rstrip(" ") for chunk in chunks.take(other_indices).to_pylist()]
        word_lists = [list(filter(None, self._split_chunk(chunk))) for chunk in other_chunks]
        all_words, stop_words = chain(plain_words, *word_lists), self.stop_words
        indices = np.append(indices, np.from_dlpack(other_indices).repeat(list(map(len, word_lists))))
        if self._keeps_spellings:
            return indices, [STOPPED + word if word in stop_words else word for word in all_words]
        terms = list(map(self._make_term, all_words))  # a stem can be empty
        return indices[np.flatnonzero(list(map(bool, terms)))], list(filter(None, terms))

    def extract_term_sequence(self, text: str, *, collapse_whitespace: bool = False) -> list[str]:
        """Return all the terms of a document in order, with phrases joined.

        Args:
            text: A document.
            collapse_whitespace: Make a run of white space give no `PUNCTUATION`, so that neighbouring words are
                neighbouring terms. A tokeniser with phrases always does.

        Returns:
            Terms as `extract_chunk_terms` gives them.
        """
        tokenizer = self.specialize(text)
        if collapse_whitespace or self.phrases:
            # With single spaces between words, an empty chunk is what a comma or a bracket leaves.
            text = " ".join((text if self.version == 1 else words.join_hyphenated_words(text)).split())
        terms = chain.from_iterable(map(tokenizer._get_cached_terms, tokenizer.clean(text).decode().split(" ")))
        if not self.phrases:
            return list(terms)
        joined: list[str] = []
        for term in terms:
            if joined and (joined[-1], term) in self.phrases:
                phrase = f"{joined[-1]}_{term}"
                joined[-1] = STOPPED + phrase if phrase in self.stop_words else phrase
            else:
                joined.append(term)
        return joined

    def __call__(self, text: str) -> list[str]:
        """Return the words of the document `text` that can enter a vocabulary."""
        return [term for term in self.extract_term_sequence(text) if is_counted(term)]

    def _split_chunk(self, chunk: str) -> list[str]:
        words.check_token_length(chunk)
        if self.kind == "paper":
            tokens = chunk.lower().split()
            return [word if len(word) > 2 and word.isascii() and word.isalpha() else PUNCTUATION for word in tokens]
        if self.version == 1:
            return text_rules_v1.split_chunk(chunk, self.language, self.stop_words)
        return words.split_chunk(chunk, self.language, self.segmenters, self.stop_words)

    def _make_term(self, word: str) -> str:
        if self._has_unaccented_stop_words and get_spelling_key(word, ("greek",)) in self.stop_words:
            return STOPPED + word
        if self.spellings and word not in self.spellings and word not in self.stop_words:
            word = self._spelling_by_key.get(get_spelling_key(word, self.language), word)
        if self.stem and word not in self.stop_words:
            word = self._stem_word(word)
        return STOPPED + word if word in self.stop_words else word

    def _restrict_languages(self, languages: tuple[str, ...]) -> "Tokenizer":
        lists = dict(zip(self.language, self.language_stop_words, strict=True))
        stop_words = frozenset(chain.from_iterable(map(lists.__getitem__, languages)))
        if stop_words and not any(map(str.isascii, stop_words)):
            # In a document in another script, an ASCII word is a quotation and has no homograph.
            stop_words |= frozenset(filter(str.isascii, chain(*self.language_stop_words)))
        # Japanese takes precedence over Chinese for Han characters.
        excluded = "japanese" if languages[0] == "chinese" else None
        return replace(
            self,
            language=languages,
            stop_words=self.stop_words | stop_words,
            stem=self.stem and (languages[0] == self.language[0] or _load_stemmer(languages[0]) is not None),
            language_stop_words=(),
            segmenters=tuple(name for name in self.segmenters if name != excluded),
        )

    @cached_property
    def _keeps_spellings(self) -> bool:
        return not (self.stem or self.spellings or self._has_unaccented_stop_words)

    @cached_property
    def _stem_word(self) -> Callable[[str], str]:
        language = self.language[0] if self.language else "none"
        if stemmer := _load_stemmer(language):
            return stemmer
        raise ScholarError(f"There is no stemmer for the language {language!r}. Turn `stem` off, or set `language`.")

    @cached_property
    def _has_unaccented_stop_words(self) -> bool:
        return self.version > 1 and "greek" in self.language  # its stop list is written without accents

    @cached_property
    def _spelling_by_key(self) -> dict[str, str]:
        return {get_spelling_key(word, self.language): word for word in sorted(self.spellings)}

    @cached_property
    def _specializations(self) -> dict[tuple[str, ...], "Tokenizer"]:
        return {}

    @cached_property
    def _get_cached_terms(self) -> Callable[[str], list[str]]:
        return _TermCache(self.extract_chunk_terms).__getitem__


def is_counted(term: str) -> bool:
    """Return whether `term` is neither punctuation nor a stop word."""
    return term != PUNCTUATION and term[0] != STOPPED
