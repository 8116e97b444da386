"""Word segmentation for scripts without spaces, and for Korean, which attaches particles to words."""

import re
from collections.abc import Callable, Collection, Iterable
from functools import cache

from scholar_jax.errors import ScholarError
from scholar_jax.text.languages import HAN, HANGUL, KANA, THAI

# The script of each language that has a segmenter, as ranges for a character class, in order of precedence.
_SCRIPTS = {
    "korean": HANGUL,
    "japanese": HAN + KANA,
    "chinese": HAN + KANA,
    "thai": THAI,
    "lao": "\u0e81-\u0ece",
    "khmer": "\u1780-\u17d3",
    "burmese": "\u1000-\u103f",
}
SEGMENTED_LANGUAGES = tuple(_SCRIPTS)
UNSPACED_SCRIPTS = "".join(script for language, script in _SCRIPTS.items() if language not in ("korean", "chinese"))
_MIN_SCRIPT_SHARE = 0.1
# Nouns, foreign words, Han characters, roots, verbs and adjectives, in Kiwi's tag set.
_KOREAN_CONTENT_TAGS = ("NNG", "NNP", "SL", "SH", "XR", "VV", "VA")


@cache
def _compile_script(script: str) -> re.Pattern[str]:
    return re.compile(f"[{script}]+")


def _load_korean_segmenter() -> Callable[[str], Iterable[str]]:
    from kiwipiepy import Kiwi

    kiwi = Kiwi(num_workers=1, load_multi_dict=False, load_typo_dict=False)
    return lambda word: [
        morpheme.lemma if morpheme.tag.startswith(_KOREAN_CONTENT_TAGS) else "" for morpheme in kiwi.tokenize(word)
    ]


@cache
def load_segmenter(language: str) -> Callable[[str], Iterable[str]]:
    """Load the segmenter of a language.

    Args:
        language: One of `SEGMENTED_LANGUAGES`.

    Returns:
        A function from a run of letters to its words. A Korean function morpheme is an empty string.
    """
    try:
        if language == "korean":
            return _load_korean_segmenter()
        if language == "chinese":
            import rjieba

            return rjieba.cut
        from icu4py.breakers import WordBreaker
    except ImportError:
        raise ScholarError(
            f'Splitting {language.title()} text into words needs an extra: pip install "scholar-jax[cjk]"'
        ) from None
    locale = {"japanese": "ja", "thai": "th"}.get(language, "und")
    return lambda run: WordBreaker(run, locale)


def segment_run(run: str, segmenters: Collection[str]) -> Iterable[str]:
    """Split a run of letters into words.

    Args:
        run: Letters with no space or punctuation between them.
        segmenters: The languages whose segmenters may be used.

    Returns:
        The words, or `run` alone if none of `segmenters` handles its script.
    """
    for language, script in _SCRIPTS.items():
        if language in segmenters and _compile_script(script).search(run):
            return load_segmenter(language)(run)
    return (run,)


def detect_segmenters(text: str) -> tuple[str, ...]:
    """Return the languages with a segmenter whose script makes up more than a tenth of `text`."""
    if len(text) - len(text.encode("ascii", errors="ignore")) <= _MIN_SCRIPT_SHARE * len(text):
        return ()

    def count_characters(script: str) -> int:
        return sum(map(len, _compile_script(script).findall(text)))

    excluded = "chinese" if count_characters(KANA) > 0.1 * count_characters(HAN) else "japanese"
    return tuple(
        language
        for language, script in _SCRIPTS.items()
        if language != excluded and count_characters(script) > _MIN_SCRIPT_SHARE * len(text)
    )
