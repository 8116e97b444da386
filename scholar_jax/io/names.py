"""Matching the names that a user types to those of a table, and quoting names and values in messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from scholar_jax.config.tables import TableSettings, parse_assignments
from scholar_jax.errors import ScholarError

# Missing among numbers, dates or Booleans. Among categories they are ordinary values.
MISSING_WORDS = frozenset(
    {"na", "n/a", "<na>", "nan", "nat", "null", "none", "\\n", ".", "-", "–", "—", "?"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)

# C0 and C1 controls, bidirectional overrides, surrogates and noncharacters.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff\ufffe\uffff]")
# A name that is generated for a table without a header, a number or a sentence.
_DATA_AS_NAME = re.compile(r"column_[0-9]+|[0-9]+|(\S+\s+){4}.*", re.DOTALL)


def escape_control_characters(text: str) -> str:
    """Replace characters that a terminal would interpret, or that XML forbids, with escapes such as `\\x1b`.

    Args:
        text: Text that may come from a user's file.

    Returns:
        The text, with line feeds and tabs unchanged.
    """
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def normalize_name(name: Any) -> str:
    """Normalize a name for comparison.

    Args:
        name: A name, or any cell of a header.

    Returns:
        The name in NFC, stripped and case-folded.
    """
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def format_list(values: Sequence[Any], max_count: int = 8) -> str:
    """Format values for a message.

    Args:
        values: The values, which are quoted and truncated.
        max_count: The maximum number to show.

    Returns:
        A comma-separated list, with a count of the omitted values.
    """
    formatted = ", ".join(text if len(text) <= 60 else text[:57] + "..." for text in map(repr, values[:max_count]))
    return formatted + (f" and {len(values) - max_count:,} more" if len(values) > max_count else "")


def has_column(names: Iterable[Any], requested: str) -> bool:
    """Check for a name, ignoring letter case and surrounding space.

    Args:
        names: The available names.
        requested: The name that the user gave.

    Returns:
        Whether any of `names` matches.
    """
    return normalize_name(requested) in map(normalize_name, names)


def find_column(names: Iterable[str], requested: str, kind_name: str = "column") -> str:
    """Resolve a name, or raise an error that suggests the nearest one.

    Args:
        names: The available names.
        requested: The name that the user gave.
        kind_name: The kind of name, for the error message.

    Returns:
        `requested` if it is in `names`, or else the only name that differs by case or surrounding space.
    """
    names = list(names)
    if requested in names:
        return requested
    matches = [name for name in names if normalize_name(name) == normalize_name(requested)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ScholarError(f"The {kind_name} {requested!r} could be any of {format_list(matches)}. Give it exactly.")
    spellings = {normalize_name(name): name for name in names}
    nearest = difflib.get_close_matches(normalize_name(requested), spellings, n=1, cutoff=0.5)
    hint = f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    details = f" The {kind_name}s are {format_list(names, 20)}." if names else ""
    if kind_name == "column" and any(_DATA_AS_NAME.fullmatch(str(x)) for x in (requested, *names) if x != "column_1"):
        details += " If the first row is data, give --noheader: the columns are then column_1, column_2 and so on."
    raise ScholarError(f"There is no {kind_name} {requested!r}.{hint}{details}")


def get_declared_type(name: str, settings: TableSettings) -> str | None:
    """Look up the type that the user gave for a column.

    Args:
        name: The column, in any letter case.
        settings: Gives `column_types`.

    Returns:
        The type, or None if it is to be inferred.
    """
    types = parse_assignments(settings.column_types, "column_types", "type")
    return types.get(name) or {normalize_name(column): kind for column, kind in types.items()}.get(normalize_name(name))
