"""The passage of a document that shows a topic best."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

import regex

from scholar_jax.text.languages import HANGUL
from scholar_jax.text.normalization import fold_case
from scholar_jax.text.segmentation import UNSPACED_SCRIPTS

_MAX_SEARCH_LENGTH = 30_000  # characters of a document
_LETTER = rf"[\w--[{UNSPACED_SCRIPTS}{HANGUL}]]"  # of a script that puts spaces between words
# Without these characters, `\w` means the same in `re`, which compiles several times as fast as `regex`.
_COMPLEX_CHARACTER = regex.compile(rf"[{UNSPACED_SCRIPTS}{HANGUL}\p{{M}}\p{{Join_Control}}\p{{No}}]")
Pattern: TypeAlias = re.Pattern | regex.Pattern


def compile_highlight_pattern(words: Sequence[str], stemmed: bool, text: str | None = None) -> Pattern:
    """Match `words` in any case, a phrase with spaces, and if `stemmed` a stem with any ending.

    With `text`, the pattern is valid only for that document, and compiles several times as fast.
    """
    is_simple = text is not None and not _COMPLEX_CHARACTER.search(text, 0, _MAX_SEARCH_LENGTH)
    letter = r"\w" if is_simple else _LETTER
    if text is not None:
        folded = fold_case(text[:_MAX_SEARCH_LENGTH])
        words = [word for word in words if not word.isascii() or word.lower().partition("_")[0][:-1] in folded]
    spellings = [regex.escape(word).replace("_", r"[\W_]{0,2}") for word in sorted(words, key=len, reverse=True)]
    if stemmed:  # the English stemmer turns a final y into i
        spellings = [regex.sub(r"(?<=[a-z]{2})i(?=$|\[)", "[iy]", spelling) for spelling in spellings]
    boundary = f"(?:(?<!{letter})|(?!{letter}))"
    ending = f"{letter}*" if stemmed else boundary
    # Only the words ignore case: folding the ranges of the scripts takes far longer than the search.
    pattern = f"{boundary}(?{'i' if is_simple else 'i-f'}:{'|'.join(spellings) or '(?!)'}){ending}"
    return re.compile(pattern) if is_simple else regex.compile(pattern, regex.VERSION1)


def extract_excerpt(text: str, pattern: Pattern, length: int = 420) -> list[str]:
    """Return the `length` characters of `text` with the most distinct matches of `pattern`: text, match, text, ..."""
    is_complete, text = len(text) <= _MAX_SEARCH_LENGTH, " ".join(text[:_MAX_SEARCH_LENGTH].split())
    margin, matches = length // 6, [match for match in pattern.finditer(text) if match[0]]
    max_distinct, start, window_counts, first = 0, 0, Counter[str](), 0
    for match in matches:
        window_counts[match[0].casefold()] += 1
        while match.end() - matches[first].start() > length - 2 * margin and matches[first] is not match:
            window_counts -= Counter([matches[first][0].casefold()])
            first += 1
        if len(window_counts) > max_distinct:
            max_distinct, start = len(window_counts), matches[first].start()
    start = max(min(start - margin, len(text) - length), 0)
    stop = start + length
    # Cut at spaces, where the script has them.
    if start and (space := text.find(" ", start, start + margin // 2)) >= 0:
        start = space + 1
    if stop < len(text) and (space := text.rfind(" ", stop - margin // 2, stop)) >= 0:
        stop = space
    cuts = [
        start,
        *(cut for match in matches if start <= match.start() and match.end() <= stop for cut in match.span()),
        stop,
    ]
    pieces = [text[begin:end] for begin, end in pairwise(cuts)]
    pieces[0] = "… " * (start > 0) + pieces[0]
    pieces[-1] += " …" * (stop < len(text) or not is_complete)
    return pieces
