"""What a model must keep to turn new text into the counts that it was trained on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scholar_jax.config.text import TOKENIZER_VERSION
from scholar_jax.errors import ScholarError
from scholar_jax.text.boilerplate import RULE_NAMES
from scholar_jax.text.tokenizer import Tokenizer


def _parse_boilerplate_hash(entry: str) -> tuple[str, int]:
    rule, _, digits = entry.partition(":")
    if rule not in RULE_NAMES or len(digits) != 16 or not digits.isalnum():
        raise ValueError(f"boilerplate has the invalid entry {entry!r}")
    return rule, int(digits, 16)


@dataclass(frozen=True)
class Preprocessor:
    """A tokeniser and a vocabulary."""

    vocabulary: tuple[str, ...]
    tokenizer: Tokenizer

    @cached_property
    def columns(self) -> dict[str, int]:
        """The column index of each word."""
        return {word: column for column, word in enumerate(self.vocabulary)}

    def to_json(self) -> dict[str, Any]:
        """Return plain lists, strings, integers and Booleans for `json.dump`. Version 1 rules have fewer keys."""
        saved = {
            "tokenizer": self.tokenizer.kind,
            "language": list(self.tokenizer.language),
            "stop_words": sorted(self.tokenizer.stop_words),
            "stem": self.tokenizer.stem,
            "phrases": sorted(map(list, self.tokenizer.phrases)),
            "vocabulary": list(self.vocabulary),
        }
        if self.tokenizer.version == 1:
            return saved
        return saved | {
            "tokenizer_version": self.tokenizer.version,
            "language_stop_words": list(map(sorted, self.tokenizer.language_stop_words)),
            "segmenters": list(self.tokenizer.segmenters),
            "spellings": sorted(self.tokenizer.spellings),
            "boilerplate": [f"{rule}:{value:016x}" for rule, value in sorted(self.tokenizer.boilerplate)],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Preprocessor":
        """Return the preprocessor for which `to_json` returned `saved`."""
        version = saved.get("tokenizer_version", 1)
        if version not in range(1, TOKENIZER_VERSION + 1):
            raise ScholarError(
                f"The stored tokenizer_version is {version!r}, but this release supports 1 to {TOKENIZER_VERSION}. "
                "Upgrade scholar-jax."
            )
        tokenizer = Tokenizer(
            saved["tokenizer"],
            tuple(saved["language"]),
            frozenset(saved["stop_words"]),
            saved["stem"],
            frozenset((first, second) for first, second in saved["phrases"]),
            version,
            tuple(map(frozenset, saved.get("language_stop_words", ()))),
            tuple(saved.get("segmenters", ())),
            frozenset(saved.get("spellings", ())),
            frozenset(map(_parse_boilerplate_hash, saved.get("boilerplate", ()))),
        )
        if len(tokenizer.language_stop_words) not in (0, len(tokenizer.language)):
            raise ValueError("language_stop_words must have one list for each language")
        return cls(tuple(saved["vocabulary"]), tokenizer)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(),)  # excludes the caches
