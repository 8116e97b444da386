"""Word boundaries of the `unicode` tokeniser."""

import re
import string
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from scholar_jax.errors import ScholarError
from scholar_jax.text.languages import HAN
from scholar_jax.text.markup import strip_links, strip_tags
from scholar_jax.text.normalization import DOTLESS_I_LANGUAGES, normalize_text
from scholar_jax.text.segmentation import UNSPACED_SCRIPTS, segment_run

MAX_WORD_LENGTH = 100  # in characters; a longer token is not counted
MAX_TOKEN_LENGTH = 1_000_000  # a longer token is an error

_LINE_BREAK = r"[ \t]*+\r?\n[ \t]*+"
# A hyphen that ends a line, unless a conjunction (`pre- and post-war`) or a name (`anti-American`) follows.
_LINE_HYPHEN = re.compile(rf"-(?<=[^\W\d_]-){_LINE_BREAK}(?!(?:and|or|und|oder)\b)(?=[^\W\dA-Z_]|[A-Z]{{2}})")
_DESIGNATION_HYPHEN = re.compile(r"-[0-9](?<=\b[A-Z]..)")  # as in `F-16`
_UNICODE_LINE_HYPHEN = re.compile(f"[\u00ad\u2010]{_LINE_BREAK}")
_HEBREW_ACRONYM_QUOTE = re.compile(r'["”](?<=[א-ת].)(?=[א-ת](?:ים|ית|ות|י)?\b)')
_GERMAN_GENDER_MARK = re.compile(r"[*:_](?<=[a-z].)(?=in(?:nen)?\b)")
_ELISION = re.compile(r"^(?:[cdjlmnst]|\w*qu|(?:a|da|de|ne|su|que)ll|un|quest)'")
_PLAIN_POSSESSIVE = re.compile(r"[a-z]{2,90}'s")
# ASCII words with full stops between them, and with quotes or full stops at the ends; but not initials or `.net`.
_PLAIN_CHUNK, _PLAIN_CHUNK_ENDS = r"^['`.]*[a-z]+(\.+[a-z]+)*['`.]* *$", "'`. "
_PLAIN_CHUNK_EXCEPTION = rf"\b[a-z]\.[a-z]\b|\.net|[a-z]{{{MAX_WORD_LENGTH + 1}}}"
_CLITIC = re.compile(r"'(?:s|d|ll|m|re|ve)$")
_SYMBOL_TERM = (
    r"(?:[a-z]{1,2}&[a-z]{1,2}|[a-z]{3}&[a-z]|[a-z]++\+\+|[a-gjq]#|(?:asp|vb|ado|(?<!\.))\.net)(?![a-z+])"
    r"|[0-9]++\.[0-9]++[a-z]*+"  # matched whole, so that `1.5g` does not give `5g`
)
# Digits and then letters (`5g`, `401k`), unless the letters make an ordinal, a decade, a time or a quantity.
_NUMBERED_TERM = re.compile(
    r"[0-9]{1,4}(?!(?:st|nd|rd|th|e|er|ere|eme|de|te|ste|[aosx]|[ap]m|h|hrs?|mins?|[ckm]?m|[bm]n|ft|in|[km]g|lbs?|oz|ml)$)"
    r"[a-z]{1,5}"
)


def make_byte_table(separators: str) -> bytes:
    """Return a `bytes.translate` table that lower-cases ASCII and maps white space and `separators` to spaces."""
    separators += string.whitespace
    return bytes.maketrans(
        (string.ascii_uppercase + separators).encode(), (string.ascii_lowercase + " " * len(separators)).encode()
    )


_BYTE_TABLE = make_byte_table(re.sub("['`.&+#]", "", string.punctuation))


def join_hyphenated_words(text: str) -> str:
    """Return `text` with the words that are hyphenated at a line end joined."""
    if "\n" not in text:
        return text
    return _LINE_HYPHEN.sub("", text if text.isascii() else _UNICODE_LINE_HYPHEN.sub("-\n", text))


def clean_text(text: str, language: str | None) -> bytes:
    """Apply the rules that need a whole document.

    Args:
        text: A document.
        language: Its language, if known.

    Returns:
        UTF-8 chunks separated by spaces, with ASCII letters in lower case.
    """
    if "<" in text:
        text = text.replace("<br />", " ")  # the most frequent tag, for which this is faster than a pattern
    text = join_hyphenated_words(strip_links(strip_tags(text)))
    if "-" in text and _DESIGNATION_HYPHEN.search(text):
        text = _DESIGNATION_HYPHEN.sub(lambda match: match[0][1:], text)
    if language in DOTLESS_I_LANGUAGES:
        text = text.replace("I\u0307", "i").replace("I\u0302", "î").replace("I", "ı")
    elif language == "german":
        text = _GERMAN_GENDER_MARK.sub("", text)
    encoded = text.encode(errors="replace")
    if 0xD7 in encoded:  # the first byte of every Hebrew letter
        encoded = _HEBREW_ACRONYM_QUOTE.sub("\u05f4", text).encode(errors="replace")
    return encoded.translate(_BYTE_TABLE)


@cache
def compile_word_pattern(is_ascii: bool, unspaced_scripts: str, terms: str, inner_punctuation: str) -> Any:
    """Compile a pattern whose `findall` gives each word, and an empty string for each other character.

    Args:
        is_ascii: Whether the pattern is only for ASCII text, for which it is faster.
        unspaced_scripts: Ranges of characters of which a whole run is one match.
        terms: A pattern that takes precedence over initials and words.
        inner_punctuation: A pattern for the punctuation that does not split a word.

    Returns:
        A compiled pattern of `re` or `regex`.
    """
    letter = "[a-z0-9]" if is_ascii else rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{unspaced_scripts}]]"
    lower = "[a-z]" if is_ascii else r"\p{Ll}"
    word = rf"{terms}|{lower}(?:\.{lower})+(?!{letter})|{letter}+(?:(?:{inner_punctuation}){letter}+)*"
    if is_ascii:
        return re.compile(rf"({word})|\S")
    import regex  # `re` has no class for the combining marks of Indic scripts

    # A single group, because `findall` returns tuples for a branch reset in some versions of `regex`.
    return regex.compile(rf"([{unspaced_scripts}]+|(?!\p{{M}})(?:{word}))|\S", regex.VERSION1)


def strip_clitics(word: str, languages: tuple[str, ...]) -> str:
    """Return `word` without the parts that `languages` attach with an apostrophe, such as `l'` and `'s`."""
    if not DOTLESS_I_LANGUAGES.isdisjoint(languages):
        return word.partition("'")[0]
    if languages != ("english",):
        word = _ELISION.sub("", word)
    return _CLITIC.sub("", word)


def is_one_character_word(token: str) -> bool:
    """Return whether `token`, of at most one character, is a Han or Hangul character."""
    return not token.isascii() and bool(re.match(f"[{HAN}\uac00-\ud7a3]", token))


@cache
def _get_word_pattern(is_ascii: bool) -> Any:
    return compile_word_pattern(is_ascii, UNSPACED_SCRIPTS, _SYMBOL_TERM, "['\u05f4]|·(?<=l·)(?=l)")


def _is_word(token: str) -> bool:
    if len(token) < 2:
        return is_one_character_word(token)
    return len(token) <= MAX_WORD_LENGTH and (
        token[0].isalpha() or bool(_NUMBERED_TERM.fullmatch(token)) or token == ".net"
    )


def split_chunk(
    chunk: str, languages: tuple[str, ...], segmenters: Collection[str], stop_words: Collection[str]
) -> list[str]:
    """Split a chunk into normalised words.

    Args:
        chunk: One chunk of the result of `clean_text`.
        languages: The document's languages, the main one first.
        segmenters: The languages whose segmenters are used.
        stop_words: Words that keep their clitics.

    Returns:
        The words, with an empty string for each number or punctuation mark.
    """
    if languages == ("english",) and _PLAIN_POSSESSIVE.fullmatch(chunk) and chunk not in stop_words:
        return [chunk[:-2]]  # a frequent case, which needs none of the rules below
    if len(chunk) > MAX_WORD_LENGTH and not chunk.isascii():
        import regex

        chunk = regex.sub(r"\p{M}{31,}", " ", chunk)  # NFKC takes quadratic time on a run of combining marks
    chunk = normalize_text(chunk, languages[0] if languages else None)
    words = []
    for run in _get_word_pattern(chunk.isascii()).findall(chunk):
        if "'" in run and run not in stop_words:
            run = strip_clitics(run, languages)
        if segmenters and not run.isascii():
            words += [token if _is_word(token) else "" for token in segment_run(run, segmenters)]
        else:
            words.append(run if run and _is_word(run) else "")
    return words


def split_plain_chunks(chunks: pa.Array, min_length: int) -> tuple[np.ndarray, list[str], pa.Array]:
    """Split the chunks whose words are the same in every language and version of the rules.

    Args:
        chunks: Arrow strings.
        min_length: The fewest letters of a word.

    Returns:
        The index in `chunks` of each word, the words, and the indices of the chunks that were not split.
    """
    import pyarrow.compute as pc

    is_plain = pc.match_substring_regex(chunks, _PLAIN_CHUNK)
    is_plain = pc.and_not(is_plain, pc.match_substring_regex(chunks, _PLAIN_CHUNK_EXCEPTION))
    word_lists = pc.split_pattern(pc.ascii_trim(chunks.filter(is_plain), _PLAIN_CHUNK_ENDS), ".")
    indices, words = pc.indices_nonzero(is_plain).take(word_lists.value_parent_indices()), word_lists.flatten()
    is_word = pc.match_substring_regex(words, "." * min_length)
    other_indices = pc.indices_nonzero(pc.invert(is_plain)).cast(pa.int64())
    return np.from_dlpack(indices.filter(is_word).cast(pa.int64())), words.filter(is_word).to_pylist(), other_indices


def check_token_length(chunk: str) -> None:
    """Raise a `ScholarError` if `chunk` contains a token of more than `MAX_TOKEN_LENGTH` characters."""
    if len(chunk) <= MAX_TOKEN_LENGTH:
        return
    import regex

    for match in regex.finditer(r"[\w.'&+#]++", chunk):
        if (length := match.end() - match.start()) > MAX_TOKEN_LENGTH:
            raise ScholarError(
                f"A document contains a token of {length:,} characters; the limit is {MAX_TOKEN_LENGTH:,}. "
                f"It starts with {chunk[match.start() : match.start() + 20]!r}. Check that `text` names a text column."
            )
