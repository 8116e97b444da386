"""One form for the different spellings of a word."""

import re
import unicodedata
from collections.abc import Callable, Collection

# Apostrophe variants; a sign that NFKC would turn into letters; invisible characters that occur inside words.
_CHARACTERS = str.maketrans("’‘ʼ´`™", "''''' ", "\u00ad\u200c\u200d\u2060\ufe0f\ufeff")
_OPTIONAL_MARKS = re.compile(
    "[\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06dc\u06df-\u06e8\u06ea-\u06ed"  # Arabic vowel marks and tatweel
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points and accents
    "\u055b\u055c\u055e"  # Armenian emphasis, exclamation and question marks, which are written inside a word
    "\u034f\u061c\u180e\u200e\u200f\u202a-\u202e\u2066-\u2069\ufe00-\ufe0e]"  # direction marks and variation selectors
    "|(?<=[\u0400-\u04ff])[\u0300\u0301]"  # Cyrillic stress marks
)
# NFKC decomposes the vowel AM of Thai and Lao, but the segmenter's dictionary has only the composed form.
_DECOMPOSED_AM = re.compile("\u0e4d([\u0e48-\u0e4b]?)\u0e32|\u0ecd([\u0ec8-\u0ecb]?)\u0eb2")
_INNER_PUNCTUATION = str.maketrans("\u05f3\u02bb", "''")  # Hebrew geresh; the turned comma of Uzbek
# Letters that keyboards for a neighbouring language produce in place of the language's own.
_PERSIAN_LETTERS = str.maketrans("يىك", "ییک")
_LETTERS = {
    "arabic": str.maketrans("یک", "يك"),
    "persian": _PERSIAN_LETTERS,
    "urdu": _PERSIAN_LETTERS,
    "romanian": str.maketrans("şţ", "șț"),
}
_VIETNAMESE_TONES = "\u0300\u0301\u0303\u0309\u0323"

DOTLESS_I_LANGUAGES = frozenset({"turkish", "azerbaijani"})


def fold_case(text: str) -> str:
    """Return `text` in NFKC and lower case, with one kind of apostrophe and no invisible joiners."""
    if text.isascii():
        return text.lower().replace("`", "'")
    return unicodedata.normalize("NFKC", text.translate(_CHARACTERS)).lower().replace("i\u0307", "i")


def strip_optional_marks(text: str) -> str:
    """Return `text` without the marks that a script lets writers omit, such as Arabic vowels."""
    return text if text.isascii() else _OPTIONAL_MARKS.sub("", text)


def _compose_am(match: re.Match[str]) -> str:
    return match[1] + "\u0e33" if match[2] is None else match[2] + "\u0eb3"


def normalize_text(text: str, language: str | None = None) -> str:
    """Fold `text`, and apply the normalisation of each script.

    Args:
        text: Any text. Turkish `I` must have been replaced with `ı` already.
        language: The language of `text`, if known.

    Returns:
        Text that is still correctly spelled.
    """
    text = fold_case(text)
    if text.isascii():
        return text
    text = _DECOMPOSED_AM.sub(_compose_am, strip_optional_marks(text)).translate(_INNER_PUNCTUATION)
    return text.translate(_LETTERS[language]) if language in _LETTERS else text


def _strip_greek_accents(word: str) -> str:
    return re.sub("(?<=[α-ω])[\u0300-\u0345]+", "", unicodedata.normalize("NFD", word))


def _move_tone_to_end(word: str) -> str:
    return "".join(sorted(unicodedata.normalize("NFD", word), key=_VIETNAMESE_TONES.__contains__))


def _make_replacer(replacements: dict[str, str]) -> Callable[[str], str]:
    table = str.maketrans(replacements)
    return lambda word: word.translate(table)


_fold_devanagari = _make_replacer({"\u093c": "", "\u0901": "\u0902"})  # nukta; candrabindu to anusvara
_KEY_FUNCTIONS: dict[str, Callable[[str], str]] = {
    "arabic": _make_replacer(dict(zip("أإآٱةي", "ااااهى", strict=True))),
    "french": lambda word: re.sub("^[éèê]", "e", word).replace("œ", "oe"),  # an initial capital often has no accent
    "german": _make_replacer({"ß": "ss"}),
    "greek": _strip_greek_accents,
    "hindi": _fold_devanagari,
    "marathi": _fold_devanagari,
    "russian": _make_replacer({"ё": "е"}),
    "vietnamese": _move_tone_to_end,
}


def has_variant_spellings(languages: Collection[str]) -> bool:
    """Return whether `get_spelling_key` can merge words in any of `languages`."""
    return not _KEY_FUNCTIONS.keys().isdisjoint(languages)


def get_spelling_key(word: str, languages: Collection[str]) -> str:
    """Return the key that all spellings of a word share.

    Args:
        word: A result of `normalize_text`.
        languages: The languages whose variant spellings are merged.

    Returns:
        `word` without the distinctions that writers often omit. It need not be a correct spelling.
    """
    for language in languages:
        if language in _KEY_FUNCTIONS and not word.isascii():
            word = _KEY_FUNCTIONS[language](word)
    return word
