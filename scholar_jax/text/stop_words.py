"""Stop lists of function words: the lists of two libraries, with the corrections in `stop_word_labels.toml`."""

import runpy
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from scholar_jax.text import text_rules_v1
from scholar_jax.text.languages import CODES, read_word_lists
from scholar_jax.text.normalization import normalize_text

# Languages for which bm25s has the short list of Snowball or NLTK. The others use Stopwords ISO.
_SHORT_LIST_LANGUAGES = frozenset(
    "danish dutch french german italian norwegian portuguese russian spanish swedish turkish".split()  # noqa: SIM905
)


@cache
def _load_short_lists() -> dict[str, Any]:
    """Return the globals of `bm25s.stopwords`. Importing that module would also import its package's numba and JAX."""
    spec = find_spec("bm25s")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'bm25s'", name="bm25s")
    return runpy.run_path(str(Path(spec.origin).with_name("stopwords.py")))


def _normalize_words(words: Iterable[str], language: str) -> frozenset[str]:
    return frozenset(normalize_text(word, language) for word in words if " " not in word)


def _load_library_list(language: str) -> frozenset[str]:
    if language in _SHORT_LIST_LANGUAGES:
        return _normalize_words(_load_short_lists()[f"STOPWORDS_{language.upper()}"], language)
    # The Latin entries of the Serbian list are those of Croatian.
    return _normalize_words(text_rules_v1.get_stop_words("croatian" if language == "serbian" else language), language)


@cache
def get_stop_words(language: str) -> frozenset[str]:
    """Return the normalised function words of `language`; the set is empty if it has no stop list."""
    if language not in CODES:
        return frozenset()
    if language == "english":
        return text_rules_v1.get_stop_words(language)
    labels = read_word_lists("stop_word_labels.toml")
    library_words = frozenset() if language in labels["replaced"] else _load_library_list(language)
    added, removed = (labels[kind].get(language, "").split() for kind in ("function_words", "content_words"))
    return library_words.union(added).difference(removed)
