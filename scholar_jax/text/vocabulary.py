"""Learning from a corpus how to count it: its languages, spellings, phrases and vocabulary."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.config.text import MAX_VOCABULARY, TextSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.documents import DocumentBatch, contains_tokens, format_document, get_text_sizes, to_list
from scholar_jax.io.files import to_local_path
from scholar_jax.text import text_rules_v1
from scholar_jax.text.boilerplate import (
    BoilerplateHashes,
    BoilerplateRemover,
    learn_boilerplate,
    make_boilerplate_sampler,
)
from scholar_jax.text.keywords import Codebook, list_keyword_phrases, match_keywords, read_keywords
from scholar_jax.text.language_detection import detect_corpus_languages, extract_excerpts
from scholar_jax.text.languages import CODES, get_language_name
from scholar_jax.text.normalization import fold_case, get_spelling_key, has_variant_spellings
from scholar_jax.text.preprocessor import Preprocessor
from scholar_jax.text.sampling import DocumentSampler
from scholar_jax.text.segmentation import SEGMENTED_LANGUAGES, detect_segmenters
from scholar_jax.text.stop_words import get_stop_words
from scholar_jax.text.tokenizer import Tokenizer, is_counted
from scholar_jax.text.vectorizer import WordCounter

MAX_TRACKED_WORDS = 2_000_000  # distinct words, or pairs of words, in memory while streaming
EXAMPLES = 30  # dropped words of each kind in a summary
_SAMPLE_SIZE = 1000  # documents from which the languages are detected
_MIN_SPELLING_COUNT = 20_000


def check_vocabulary_size(size: int) -> None:
    """Raise a `ScholarError` if a model with `size` words would not fit in memory."""
    if size > MAX_VOCABULARY:
        raise ScholarError(f"The vocabulary has {size:,} words, and the limit is {MAX_VOCABULARY:,}. Drop rare words.")


def read_vocabulary(words: Iterable[Any]) -> tuple[str, ...]:
    """Validate `words`, a list of words or a mapping from word to column, and return them in column order."""
    if isinstance(words, str | Path):
        raise ScholarError("vocabulary must be a list of words, one for each column.")
    vocabulary = tuple(map(str, sorted(words, key=words.__getitem__) if isinstance(words, Mapping) else words))
    check_vocabulary_size(len(vocabulary))
    if len(set(vocabulary)) < len(vocabulary):
        raise ScholarError(f"The vocabulary has the word {Counter(vocabulary).most_common(1)[0][0]!r} more than once.")
    return vocabulary


def _uses_version_1(settings: TextSettings) -> bool:
    return settings.tokenizer == "paper" or settings.tokenizer_version == 1


def _parse_languages(settings: TextSettings) -> tuple[str, ...]:
    return tuple(get_language_name(name) for name in settings.language if name.strip().lower() != "none")


def _read_codebook(settings: TextSettings) -> Codebook:
    return read_keywords(settings.keywords, getattr(settings, "encoding", "utf-8"))


def _read_custom_stop_words(settings: TextSettings) -> list[str]:
    words = list(settings.stop_words)
    if path := settings.stop_words_file:
        try:
            lines = to_local_path(path).read_text(encoding="utf-8-sig").splitlines()
        except OSError as error:
            raise ScholarError(f"The stop-word file {path} cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise ScholarError(f"The stop-word file {path} is not UTF-8. Save it as UTF-8.") from None
        words += [line for line in lines if not line.startswith("#")]
    return [word.strip() for word in words]


def _sample_documents(batches: Iterable[DocumentBatch], settings: TextSettings) -> tuple[list[Any], BoilerplateHashes]:
    """Return a sample for language detection, and the corpus's boilerplate, from one pass over `batches`."""
    language_sampler, boilerplate_sampler = DocumentSampler(_SAMPLE_SIZE), make_boilerplate_sampler()
    for batch in batches:
        text_sizes = get_text_sizes(batch.texts)
        language_sampler.add_texts(batch.texts, text_sizes)
        if settings.remove_boilerplate:
            boilerplate_sampler.add_texts(batch.texts, text_sizes)
    return language_sampler.get_documents(), learn_boilerplate(boilerplate_sampler.get_documents())


def _make_base_tokenizer(documents: Sequence[str], settings: TextSettings) -> Tokenizer:
    """Return a `unicode` tokeniser with the languages and segmenters of `documents`, and no stop words."""
    excerpts = list(map(extract_excerpts, documents))
    languages = _parse_languages(settings) if settings.language else detect_corpus_languages(excerpts)
    segmenters = {*languages, *detect_segmenters("".join(excerpts).replace(" ", ""))}
    return Tokenizer(language=languages, segmenters=tuple(name for name in SEGMENTED_LANGUAGES if name in segmenters))


def _get_stop_list(language: str, tokenizer: Tokenizer) -> set[str]:
    if tokenizer.kind == "paper":
        is_english = language == "english"
        words = text_rules_v1.get_snowball_stop_words() if is_english else text_rules_v1.get_stop_words(language)
        return set(tokenizer(" ".join(words)))
    if tokenizer.version == 1:
        return set(text_rules_v1.get_stop_words(language))
    return _add_spelling_keys(get_stop_words(language), tokenizer)


def _add_spelling_keys(words: Iterable[str], tokenizer: Tokenizer) -> set[str]:
    languages = () if tokenizer.version == 1 else tokenizer.language
    return {spelling for word in words for spelling in (word, get_spelling_key(word, languages)) if spelling}


def _add_stop_words(tokenizer: Tokenizer, settings: TextSettings) -> Tokenizer:
    """Return `tokenizer` with its languages' stop lists, less `keep_words`, and with the custom stop words."""

    def normalize_words(words: Sequence[str], split_words: Iterable[str]) -> set[str]:
        # Tokenising makes a user's `e-mail` or `Mr.` match the text.
        return _add_spelling_keys([*map(fold_case, words), *tokenizer(" ".join(split_words))], tokenizer)

    custom_words = _read_custom_stop_words(settings)
    custom = normalize_words(custom_words, (word for word in custom_words if not (settings.phrases and "_" in word)))
    exempt = normalize_words(settings.keep_words, settings.keep_words)
    lists = tuple(frozenset(_get_stop_list(name, tokenizer) - exempt - {""}) for name in tokenizer.language)
    if tokenizer.version > 1 and len(lists) > 1:
        return replace(tokenizer, stop_words=frozenset(custom), language_stop_words=lists)
    return replace(tokenizer, stop_words=frozenset(custom).union(*lists))


def _warn_of_missing_stop_lists(languages: Sequence[str]) -> None:
    if missing := [language.title() for language in languages if language not in CODES]:
        message = (
            f"There is no stop list for {', '.join(missing)}, so the function words of documents in it are counted. "
            "List them in `stop_words_file`, or set `language` if the detection is wrong."
        )
        warnings.warn(message, ScholarWarning, stacklevel=2)


def _find_spellings(batches: Iterable[DocumentBatch], tokenizer: Tokenizer, max_count: int) -> frozenset[str]:
    """Return the most frequent spelling of each of the `max_count` most frequent words with a non-ASCII spelling."""
    frequency_counter = DocumentFrequencyCounter(tokenizer)
    for batch in batches:
        frequency_counter.add(batch)
        frequency_counter.forget_rare_words()
    variants = defaultdict(list)
    for word, frequency in zip(
        frequency_counter.counter.columns, frequency_counter.document_frequency.tolist(), strict=True
    ):
        key = get_spelling_key(word, tokenizer.language)
        variants[key].append((frequency, word != key, word))  # a tie goes to the spelling with its accents
    ranked = sorted(
        (-sum(frequency for frequency, _, _ in group), max(group)[2])
        for group in variants.values()
        if not all(word.isascii() for _, _, word in group)
    )
    return frozenset(word for _, word in ranked[:max_count])


def _find_phrases(batches: Iterable[DocumentBatch], tokenizer: Tokenizer, max_count: int) -> frozenset[tuple[str, str]]:
    """Return the `max_count` most frequent pairs of neighbours among those that occur 5 times with an NPMI of 0.4."""
    counts: Counter[Any] = Counter()  # of words and of pairs
    total, remover = 0, BoilerplateRemover(tokenizer.boilerplate)
    for batch in batches:
        for text in to_list(remover.remove_passages(batch.texts)):
            sequence = tokenizer.extract_term_sequence(text or "", collapse_whitespace=True)
            terms = [term if is_counted(term) else None for term in sequence]
            total += len(terms)
            counts.update(terms)
            counts.update(pair for pair in pairwise(terms) if None not in pair)
            if len(counts) > MAX_TRACKED_WORDS:
                counts = Counter(dict(counts.most_common(MAX_TRACKED_WORDS // 2)))
    candidates = [
        (-count, pair)
        for pair, count in counts.items()
        if isinstance(pair, tuple) and count >= 5 and pair[0] != pair[1]
        if counts[pair[0]] * counts[pair[1]] / total**2 <= (count / total) ** 1.4
    ]
    return frozenset(pair for _, pair in sorted(candidates)[:max_count])


def make_tokenizer_for_vocabulary(
    vocabulary: tuple[str, ...], settings: TextSettings, batches: Iterable[DocumentBatch] = ()
) -> Tokenizer:
    """Make the tokeniser of a model whose vocabulary was given.

    Args:
        vocabulary: The model's words. None of them is a stop word.
        settings: The tokeniser's kind, version, languages and stemming.
        batches: The training documents, if they are text, in which to find boilerplate.

    Returns:
        The tokeniser for text that the model counts.
    """
    if _uses_version_1(settings):
        languages = _parse_languages(settings) or text_rules_v1.detect_unspaced_languages("".join(vocabulary[:5000]))
        return Tokenizer(settings.tokenizer, languages or ("english",), stem=settings.stem, version=1)
    # A word list has no sentences, so English stems can look like another language. Its ASCII words are ignored.
    non_ascii_words = [word for word in vocabulary if not word.isascii()]
    evidence = [" ".join(non_ascii_words)] if len(non_ascii_words) > 0.05 * len(vocabulary) else []
    tokenizer = _make_base_tokenizer(evidence, settings)
    _, boilerplate = _sample_documents(batches, settings)
    tokenizer = replace(
        tokenizer, language=tokenizer.language or ("english",), stem=settings.stem, boilerplate=boilerplate
    )
    words = frozenset(vocabulary)
    if has_variant_spellings(tokenizer.language):
        tokenizer = replace(tokenizer, spellings=words)
    # These would not be counted in any case. Marking them keeps them out of a document's out-of-vocabulary rate.
    unsegmented = replace(tokenizer, segmenters=())
    stop_words = [word for name in tokenizer.language for word in get_stop_words(name) - words]
    return replace(tokenizer, stop_words=frozenset(word for word in stop_words if words.isdisjoint(unsegmented(word))))


def learn_tokenizer(batches: Iterable[DocumentBatch], settings: TextSettings) -> Tokenizer:
    """Resolve the languages, boilerplate, stop words, spellings and phrases of a corpus.

    Args:
        batches: The documents. They are iterated more than once.
        settings: The text settings.

    Returns:
        The tokeniser with which to count the corpus and any later text.
    """
    if _uses_version_1(settings):
        sample, languages = text_rules_v1.sample_documents(batches), _parse_languages(settings)
        if contains_tokens(sample):
            languages = languages or text_rules_v1.detect_unspaced_languages("".join(map(format_document, sample)))
        elif not settings.language:
            languages = ("english",) if settings.tokenizer == "paper" else text_rules_v1.detect_languages(sample)
        tokenizer = Tokenizer(settings.tokenizer, languages, version=1)
    else:
        sample, boilerplate = _sample_documents(batches, settings)
        tokenizer = replace(_make_base_tokenizer(list(map(format_document, sample)), settings), boilerplate=boilerplate)
    if contains_tokens(sample):  # no stop list applies; the segmenters are for text that is counted later
        languages = tokenizer.language if tokenizer.version == 1 else _parse_languages(settings)
        return replace(
            tokenizer, language=languages, stop_words=frozenset(filter(None, _read_custom_stop_words(settings)))
        )
    if not settings.stop_words_file:
        _warn_of_missing_stop_lists(tokenizer.language)
    tokenizer = _add_stop_words(tokenizer, settings)
    if tokenizer.version > 1 and has_variant_spellings(tokenizer.language):
        max_count = max(_MIN_SPELLING_COUNT, 4 * settings.vocab_size)
        tokenizer = replace(tokenizer, spellings=_find_spellings(batches, tokenizer, max_count))
    tokenizer = replace(tokenizer, stem=settings.stem)
    if settings.phrases:
        tokenizer = replace(tokenizer, phrases=_find_phrases(batches, tokenizer, settings.phrases))
    if settings.keywords:
        phrases = list_keyword_phrases(_read_codebook(settings), replace(tokenizer, phrases=frozenset()))
        tokenizer = replace(tokenizer, phrases=tokenizer.phrases | phrases)
    return tokenizer


class DocumentFrequencyCounter:
    """The document frequency of each word, from which the vocabulary is chosen.

    Args:
        tokenizer: The rules with which to count.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.counter = WordCounter(tokenizer)
        self.documents = 0  # the number with at least one word
        self.document_frequency = np.zeros(0, np.int64)

    def add(self, batch: DocumentBatch) -> list[csr_array]:
        """Add the documents of `batch`, and return their counts over `counter.columns`."""
        blocks = list(self.counter.count(batch.texts))
        frequency = np.pad(self.document_frequency, (0, len(self.counter.columns) - len(self.document_frequency)))
        for block in blocks:
            frequency += np.bincount(block.indices, minlength=len(frequency))
            self.documents += int(np.count_nonzero(np.diff(block.indptr)))
        self.document_frequency = frequency
        return blocks

    def forget_rare_words(self) -> None:
        """Bound the number of columns. Counts that `add` returned earlier no longer match the columns."""
        if len(self.document_frequency) > MAX_TRACKED_WORDS:
            columns = np.argsort(-self.document_frequency, kind="stable")[: MAX_TRACKED_WORDS // 2]
            self.counter.keep_columns(columns)
            self.document_frequency = self.document_frequency[columns]

    def choose(self, settings: TextSettings) -> tuple[Preprocessor, dict[str, list[str]]]:
        """Choose the vocabulary.

        Args:
            settings: The vocabulary's size and frequency limits.

        Returns:
            A preprocessor with the words in alphabetical order, and the most frequent dropped words by cause.
        """
        words, frequency = list(self.counter.columns), self.document_frequency
        min_count, max_share = self._resolve_limits(settings)
        is_common = frequency > max_share * self.documents

        def find_most_frequent(mask: np.ndarray, count: int) -> list[int]:
            threshold = np.sort(frequency[mask])[-count:].min(initial=self.documents)
            columns = np.flatnonzero(mask & (frequency >= threshold)).tolist()
            ranked = sorted(zip((-frequency[columns]).tolist(), map(words.__getitem__, columns), columns, strict=True))
            return [column for _, _, column in ranked[:count]]

        selected_columns = find_most_frequent(~is_common & (frequency >= min_count), settings.vocab_size)
        if settings.keywords:  # they are kept whatever their frequency, in place of the rarest words
            matches = match_keywords(_read_codebook(settings), self.counter.tokenizer, words)
            is_keyword = np.zeros(len(words), bool)
            is_keyword[[self.counter.columns[word] for match in matches for word in match.words]] = True
            required = find_most_frequent(is_keyword, -(-settings.vocab_size // 2))
            selected_columns = list(dict.fromkeys(required + selected_columns))[: settings.vocab_size]
            is_common[required] = False
        if not selected_columns:
            raise ScholarError(self._explain_empty_vocabulary(min_count, max_share))
        is_rare = ~is_common
        is_rare[selected_columns] = False
        dropped = {
            "stop_words": sorted(sorted(self.counter.stopped), key=lambda word: -self.counter.stopped[word])[:EXAMPLES],
            "too_common": [words[column] for column in find_most_frequent(is_common, EXAMPLES)],
            "too_rare": [words[column] for column in find_most_frequent(is_rare, EXAMPLES)],
        }
        return Preprocessor(
            tuple(sorted(words[column] for column in selected_columns)), self.counter.tokenizer
        ), dropped

    def _resolve_limits(self, settings: TextSettings) -> tuple[int, float]:
        min_count, max_share = 1, 1.0
        if settings.tokenizer != "paper" and self.documents >= 100:
            min_count = 2 if self.documents < 2000 else 5
            # If many words are in nearly every document, the documents are long and those words are informative.
            frequency = self.document_frequency
            if np.sum(frequency > 0.9 * self.documents) <= 0.02 * np.sum(frequency >= min_count):
                max_share = 0.9
        return settings.min_doc_count or min_count, settings.max_doc_share or max_share

    def _explain_empty_vocabulary(self, min_count: int, max_share: float) -> str:
        if self.documents:
            return (
                f"No word is in at least {min_count} and at most {max_share:.0%} of the {self.documents:,} documents. "
                "Check that `text` names the right column, or change `min_doc_count` or `max_doc_share`."
            )
        if self.counter.stopped:
            return "The documents hold nothing but stop words. Set `language` to `none` to keep them."
        advice = " The paper's tokeniser keeps only ASCII words." if self.counter.tokenizer.kind == "paper" else ""
        return f"The documents hold no words. Check that `text` names the right column.{advice}"
