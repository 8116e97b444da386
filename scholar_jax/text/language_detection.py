"""Language identification of documents and corpora, with Compact Language Detector 2."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import pycld2

from scholar_jax.text.languages import CODES
from scholar_jax.text.markup import strip_links, strip_tags
from scholar_jax.text.normalization import normalize_text, strip_optional_marks
from scholar_jax.text.segmentation import SEGMENTED_LANGUAGES
from scholar_jax.text.stop_words import get_stop_words

_EXCERPT_COUNT, _EXCERPT_LENGTH = 4, 150  # the part of a long document that is identified, in characters
_MAX_SCANNED_LENGTH = 100_000
_MIN_PERCENT_OF_DOCUMENT = 20  # for a second language
_MIN_SHARE = 0.003  # of the documents, for a language whose stop list confirms the identifier
_MIN_UNCONFIRMED_SHARE = 0.02

# CLD2 rejects control characters, surrogates and non-characters.
_NON_CHARACTERS = "".join(chr(plane << 16 | 0xFFFE) + chr(plane << 16 | 0xFFFF) for plane in range(17))
_REJECTED_CHARACTERS = re.compile(f"[\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NON_CHARACTERS}]")
# By CLD2's code. Bosnian and Nynorsk share the stop lists of Croatian and Norwegian.
_LANGUAGE_NAMES = (
    {code: name.lower().replace("_", " ") for name, code in pycld2.LANGUAGES if code[:2] not in ("xx", "un")}
    | {code: name for name, code in CODES.items()}
    | {"bs": "croatian", "lo": "lao", "nn": "norwegian", "sco": "english", "zh-Hant": "chinese"}
)
_CLD2_CODES = {name: code for code, name in _LANGUAGE_NAMES.items()} | CODES | {"hebrew": "iw"}


def extract_excerpts(document: str) -> str:
    """Return evenly spaced excerpts of `document`, without markup, as input for the identifier."""
    text = strip_links(strip_tags(document[:_MAX_SCANNED_LENGTH]))
    if len(text) > _EXCERPT_COUNT * _EXCERPT_LENGTH:
        stride = len(text) // _EXCERPT_COUNT
        text = " ".join(text[start : start + _EXCERPT_LENGTH] for start in range(0, _EXCERPT_COUNT * stride, stride))
    return strip_optional_marks(text if text.isprintable() else _REJECTED_CHARACTERS.sub(" ", text))


def _identify_languages(text: str, candidates: Sequence[str] = ()) -> list[str]:
    """Return the languages of `text`, the main one first. With `candidates`, guess even if `text` is short."""
    hint = ",".join(_CLD2_CODES.get(name, "") for name in candidates)
    options = {"bestEffort": True, "hintLanguageHTTPHeaders": hint} if candidates else {}
    _, _, results = pycld2.detect(text, isPlainText=True, **options)
    return [
        _LANGUAGE_NAMES[code]
        for _, code, percent, _ in results
        if percent >= _MIN_PERCENT_OF_DOCUMENT and code in _LANGUAGE_NAMES
    ]


def identify_document_languages(document: str, candidates: tuple[str, ...]) -> tuple[str, ...]:
    """Identify which of a corpus's languages a document is in.

    Args:
        document: Raw text.
        candidates: The corpus's languages, the most frequent first.

    Returns:
        The candidates that make up a fifth of `document` or more, the main one first; otherwise the first candidate.
    """
    identified = dict.fromkeys(_identify_languages(extract_excerpts(document), candidates))
    return tuple(language for language in identified if language in candidates) or candidates[:1]


def _is_confirmed(language: str, texts: list[str], share: float, accepted: list[str]) -> bool:
    """Return whether `texts`, which are `share` of the sample, are in `language` rather than an `accepted` one.

    The identifier assigns a few short texts to wrong languages, and confuses closely related ones.
    """
    if language in SEGMENTED_LANGUAGES:
        return share >= _MIN_UNCONFIRMED_SHARE
    tokens = Counter(token.strip(".,;:!?") for token in normalize_text(" ".join(texts), language).split())

    def count_stop_words(name: str) -> int:
        return sum(tokens[word] for word in get_stop_words(name) if len(word) > 1)

    competing_count = max((count_stop_words(name) for name in {*accepted, "english"} - {language}), default=0)
    if language not in CODES:
        is_enough_text = tokens.total() >= 30 or not any(token.isascii() for token in tokens)
        return share >= _MIN_UNCONFIRMED_SHARE and is_enough_text and competing_count < 0.15 * tokens.total()
    stop_word_count = count_stop_words(language)
    if share > 0.5:  # a corpus may have had its stop words removed
        return stop_word_count >= competing_count
    return share >= _MIN_SHARE and stop_word_count >= max(3, 1.25 * competing_count, 0.05 * tokens.total())


def detect_corpus_languages(excerpts: Sequence[str]) -> tuple[str, ...]:
    """Detect the languages of a corpus.

    Args:
        excerpts: The result of `extract_excerpts` for each document of a sample.

    Returns:
        The languages, the most frequent first, including those without a stop list. English if none is identified.
    """
    texts_by_language: dict[str, list[str]] = defaultdict(list)
    unidentified = []
    for text in excerpts:
        languages = _identify_languages(text)
        for language in languages:
            texts_by_language[language].append(text)
        if not languages:
            unidentified.append(text)
    if len(unidentified) > len(excerpts) / 2:  # too short to identify one at a time
        for language in _identify_languages(" ".join(dict.fromkeys(unidentified)))[:1]:
            texts_by_language[language] += unidentified
    accepted: list[str] = []
    for language, texts in sorted(texts_by_language.items(), key=lambda item: (-len(item[1]), item[0])):
        share = len(texts) / len(excerpts)
        if (language == "english" and share > 0.5) or _is_confirmed(language, texts, share, accepted):
            accepted.append(language)
    return tuple(accepted) or ("english",)
