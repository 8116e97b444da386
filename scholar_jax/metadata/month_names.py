"""The numbers of month names, in English or in one other language of the Unicode CLDR."""

from collections.abc import Collection
from functools import cache

_ENGLISH = "january february march april may june july august september october november december"
_ENGLISH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_ENGLISH.split(), 1) for length in range(3, len(name) + 1)
}
_LANGUAGES = "bg ca cs da de de_AT el es et fi fr hr hu id it lt lv ms nb nl pl pt ro ru sk sl sv tr uk"


@cache
def _load_month_numbers(language: str) -> dict[str, int]:
    from babel.dates import get_month_names

    numbers = {}
    for width in ("wide", "abbreviated"):
        for context in ("format", "stand-alone"):
            for number, name in get_month_names(width, context, language).items():  # type: ignore[arg-type]
                numbers[name.lower().removeprefix("de ").removeprefix("d’").rstrip(".")] = number
    return numbers


def find_month_numbers(names: Collection[str]) -> dict[str, int]:
    """Find the month that each name stands for, in the language that has the most of them.

    Args:
        names: Distinct names or abbreviations, in lower case and without a final dot.

    Returns:
        The number, from 1, of each name on which all such languages agree.
    """
    candidates = [_ENGLISH_NUMBERS]
    if not _ENGLISH_NUMBERS.keys() >= set(names):
        candidates += map(_load_month_numbers, _LANGUAGES.split())
    matches = [{name: numbers[name] for name in names if name in numbers} for numbers in candidates]
    best = max(matches, key=len)
    tied_matches = [match for match in matches if len(match) == len(best)]
    return {name: number for name, number in best.items() if all(x.get(name, number) == number for x in tied_matches)}
