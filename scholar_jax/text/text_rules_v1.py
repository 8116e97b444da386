"""Version 1 of the tokeniser's rules. Stored models and checkpoints need these exact counts, so nothing may change.

The `paper` tokeniser takes its stop lists from here too.
"""

import math
import re
import string
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

import numpy as np

from scholar_jax.io.documents import DocumentBatch, get_text_sizes, to_list
from scholar_jax.text.languages import CODES, HAN, KANA, THAI, read_word_lists
from scholar_jax.text.markup import strip_email_addresses, strip_tags
from scholar_jax.text.normalization import fold_case
from scholar_jax.text.segmentation import detect_segmenters, load_segmenter
from scholar_jax.text.words import compile_word_pattern, is_one_character_word, make_byte_table, strip_clitics

_URL = re.compile(r"\b(?:https?://|ftp://|www\.)[!-~]+", re.IGNORECASE | re.ASCII)
_BYTE_TABLE = make_byte_table(re.sub("['`.]", "", string.punctuation))
_UNSPACED_SCRIPTS = HAN + KANA + THAI
_UNSPACED_LANGUAGES = ("japanese", "thai", "chinese")  # the first that a corpus has segments all three scripts


def clean_text(text: str) -> bytes:
    """Return `text` as UTF-8 chunks separated by spaces."""
    text = strip_tags(text)
    if ("/" in text and "://" in text) or "www." in text:
        text = _URL.sub(" ", text)
    return strip_email_addresses(text).encode(errors="replace").translate(_BYTE_TABLE)


def split_chunk(chunk: str, languages: tuple[str, ...], stop_words: Collection[str]) -> list[str]:
    """Return the words of `chunk`, as `words.split_chunk` does for the current rules."""
    words, chunk = [], fold_case(chunk)
    segmenter = next((name for name in _UNSPACED_LANGUAGES if name in languages), None)
    for run in compile_word_pattern(chunk.isascii(), _UNSPACED_SCRIPTS, "(?!)", "'").findall(chunk):
        if "'" in run and run not in stop_words:
            run = strip_clitics(run, languages)
        tokens = load_segmenter(segmenter)(run) if segmenter and re.match(f"[{_UNSPACED_SCRIPTS}]", run) else (run,)
        for token in tokens:
            is_word = token[0].isalpha() if len(token) > 1 else is_one_character_word(token)
            words.append(token if is_word else "")
    return words


def get_snowball_stop_words() -> list[str]:
    """Return the English stop list of the paper."""
    return read_word_lists("stop_words_v1.toml")["snowball"].split()


@cache
def get_stop_words(language: str) -> frozenset[str]:
    """Return the amended Snowball or Stopwords ISO list of `language`."""
    code = CODES[language]
    if code == "en":
        words = get_snowball_stop_words()
    else:
        import stopwordsiso

        words = list(stopwordsiso.stopwords(code))
    amendments = read_word_lists("stop_words_v1.toml")
    added, removed = (fold_case(amendments[change].get(code, "")).split() for change in ("add", "keep"))
    return frozenset(map(fold_case, words)).union(added).difference(removed)


def sample_documents(batches: Iterable[DocumentBatch]) -> list[Any]:
    """Return up to 300 evenly spaced documents of the first of `batches` that has any text."""
    for batch in batches:
        rows = np.flatnonzero(get_text_sizes(batch.texts) > 1)
        if len(rows):
            return [to_list(batch.texts[row : row + 1])[0] for row in rows[:: math.ceil(len(rows) / 300)].tolist()]
    return []


def detect_unspaced_languages(text: str) -> tuple[str, ...]:
    """Return those of Chinese, Japanese and Thai whose script makes up more than a tenth of `text`."""
    return tuple(language for language in detect_segmenters(text) if language in _UNSPACED_LANGUAGES)


def detect_languages(sample: list[str]) -> tuple[str, ...]:
    """Return the languages whose stop lists each cover 6% of the tokens of `sample` that the earlier ones leave."""
    text = b" ".join(clean_text(document[:5000])[:1000] for document in sample).decode(errors="ignore")
    word_counts: Counter[str] = Counter()
    for chunk, count in Counter(text.split()).most_common(3000):
        word_counts.update(dict.fromkeys(filter(None, split_chunk(chunk, (), ())), count))
    remaining = dict(word_counts.most_common(2000))
    candidates = ["english", *(name for name in CODES if name not in ("english", *_UNSPACED_LANGUAGES))]
    detected: list[str] = []
    while True:
        matches = {name: get_stop_words(name).intersection(remaining) for name in candidates}
        coverage = {name: sum(remaining[word] for word in matches[name]) for name in candidates}
        best = max(candidates, key=coverage.__getitem__)
        if coverage[best] <= 0.06 * word_counts.total() or len(matches[best]) < (10 if detected else 3):
            return (*detect_unspaced_languages("".join(text.split())), *detected) or ("english",)
        detected.append(best)
        remaining = {word: count for word, count in remaining.items() if word not in matches[best]}
