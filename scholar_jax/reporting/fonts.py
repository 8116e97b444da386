"""Installed fonts that together cover the characters of a text."""

import io
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import regex
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from scholar_jax.errors import ScholarWarning
from scholar_jax.io.names import format_list

BASE_FONT = "DejaVu Sans"  # ships with matplotlib, so Latin, Greek and Cyrillic look the same everywhere
_COMPACT_CHARACTERS = frozenset([*map(chr, range(0x20, 0x180)), *"\n–—‘’“”…−≥"])  # Latin, and the figures' symbols


@cache
def _read_font_characters(path: str, index: int) -> frozenset[int]:
    """Return the code points of face `index` at `path`, if it has outlines; matplotlib cannot draw bitmap emoji."""
    try:
        font = FT2Font(path, face_index=index)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(font.get_charmap()) if font.scalable else frozenset()


def _list_candidate_fonts(text: str) -> list[font_manager.FontEntry]:
    # One Han character is drawn differently in each language, and the other scripts tell which this is.
    region = "JP" if regex.search(r"\p{Hiragana}|\p{Katakana}", text) else "SC"
    region = "KR" if regex.search(r"\p{Hangul}", text) else region
    regular_fonts = {
        font.name: font
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight, font.stretch) == ("normal", 400, "normal")
        and not regex.search("Last ?Resort|Color Emoji", font.name)
    }

    def get_sort_key(name: str) -> tuple:
        return name != BASE_FONT, not name.startswith("Noto Sans"), "Mono" in name, not name.endswith(region), name

    return [regular_fonts[name] for name in sorted(regular_fonts, key=get_sort_key)]


def _choose_fonts(text: str) -> tuple[list[str], set[int]]:
    families, missing = [], set(map(ord, regex.sub(r"[\s\p{Cc}\p{Default_Ignorable_Code_Point}]", "", text)))
    for font in _list_candidate_fonts(text):
        if (covered := missing & _read_font_characters(font.fname, font.index)) or font.name == BASE_FONT:
            families.append(font.name)
            missing -= covered
        if not missing:
            break
    return families, missing


@cache
def add_new_fonts() -> None:
    """Register the fonts that were installed since matplotlib cached its list of the system's fonts."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - known:
        with suppress(OSError, RuntimeError, NotImplementedError):
            font_manager.fontManager.addfont(path)


def find_font_families(text: str) -> list[str]:
    """Return a fallback list of font families for `text`, and warn of any character that none has."""
    if _choose_fonts(text)[1]:
        add_new_fonts()
    families, missing = _choose_fonts(text)
    if missing:
        examples = format_list([f"{chr(code)} (U+{code:04X})" for code in sorted(missing)], 4)
        message = (
            f"No installed font has {examples}, so figures show boxes there. Install a font for the script, "
            "such as Noto (on Debian: fonts-noto-core and fonts-noto-cjk)."
        )
        warnings.warn(message, ScholarWarning, stacklevel=2)
    return families


@cache
def build_compact_font() -> bytes:
    """Return a font file with the Latin characters of `BASE_FONT`."""
    from fontTools import subset

    options = subset.Options(legacy_kern=True, glyph_names=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM"]  # the legacy table `kern` has the kerning too
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=map(ord, _COMPACT_CHARACTERS))
    properties = font_manager.FontProperties(family=[BASE_FONT], style="normal", weight="normal")
    with subset.load_font(str(font_manager.findfont(properties)), options) as font:
        subsetter.subset(font)
        font.save(buffer := io.BytesIO())
    return buffer.getvalue()


@contextmanager
def use_compact_font(texts: Sequence[Text]) -> Iterator[None]:
    """Set the regular Latin `texts` in a temporary subset of `BASE_FONT`. They cannot be drawn after the block.

    With the whole font, matplotlib takes a third longer to save a figure, much of it to subset the font for a PDF.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        (path := Path(directory, "font.ttf")).write_bytes(build_compact_font())
        for text in texts:
            font = text.get_fontproperties()
            is_regular = (font.get_family(), font.get_weight(), font.get_style()) == ([BASE_FONT], "normal", "normal")
            if is_regular and _COMPACT_CHARACTERS.issuperset(text.get_text()):
                font.set_file(path)
        yield
