"""Hashes of runs of words in raw text, computed for many documents at once.

Saved models hold these hashes, so the hash function and the word boundaries must not change.
"""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from scholar_jax.text.markup import strip_tags

NUMBER_HASH = 0xD6E8FEB86659FD93  # of every number, and of the English names of months and weekdays
_MULTIPLIER = 0x9E3779B97F4A7C15  # odd, so it has an inverse modulo 2⁶⁴
_MAX_CACHED_POWERS = 2**19
_MAX_NUMBER_BYTES = 12
_CLAUSE_MARKS = "\u3000、。，！？；："  # these end a "word" in the scripts that have no spaces
_FILTER_BITS = 18
_DATE_NAMES = (
    "January February March April May June July August September October November December "
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
)


def _compute_powers(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first `count` powers of `_MULTIPLIER`, and their inverses."""
    powers, inverses = (np.full(count, pow(_MULTIPLIER, sign, 2**64), np.uint64) for sign in (1, -1))
    return np.cumprod(powers), np.cumprod(inverses)


_get_cached_powers = cache(_compute_powers)


def _encode_document(text: str | None) -> bytes:
    """Return `text` as UTF-8 without tags, so that no passage ends inside one."""
    text = text or ""
    return strip_tags(text.replace("<br />", "\n") if "<" in text else text).encode(errors="replace")


def _find_words(buffer: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets of the start and the end of each word in the UTF-8 `buffer`, which has spaces at both ends."""
    characters = np.frombuffer(buffer, np.uint8)
    is_separator = characters <= ord(" ")
    slashes = np.flatnonzero(characters == ord("/"))  # as in a credit, `Ann Lee/Agency`, but seldom in a link
    is_separator[slashes[characters[slashes + 1] - ord("A") < 26]] = True
    leads = np.flatnonzero(characters >= 0xE3)
    if len(leads):
        codes = sum(characters[leads + offset].astype(np.int32) << 8 * offset for offset in range(3))
        marks = leads[np.isin(codes, [int.from_bytes(mark.encode(), "little") for mark in _CLAUSE_MARKS])]
        is_separator[marks[:, None] + np.arange(3)] = True
    edges = np.flatnonzero(is_separator[1:] != is_separator[:-1]) + 1
    return edges[::2], edges[1::2]


def _hash_words(buffer: bytes, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Hash each word's length and first 8 bytes, and a long word's last 8 bytes too."""
    windows = np.ndarray(len(buffer) - 7, "<u8", buffer, strides=(1,))
    hashes, lengths = windows[starts], (stops - starts).view(np.uint64)
    is_number = (hashes.astype(np.uint8) - ord("0") < 10) & (lengths <= _MAX_NUMBER_BYTES)
    hashes <<= 64 - 8 * np.minimum(lengths, 8)
    hashes += lengths
    long_words = np.flatnonzero(lengths > 8)
    hashes[long_words] += windows[stops[long_words] - 8] * _MULTIPLIER
    hashes ^= hashes >> 32
    hashes *= _MULTIPLIER
    hashes ^= hashes >> 29
    hashes[is_number] = NUMBER_HASH
    return hashes


@cache
def _get_date_name_hashes() -> "HashSet":
    buffer = f" {_DATE_NAMES} {_DATE_NAMES.replace(' ', ', ')},{' ' * 8}".encode()
    return HashSet(_hash_words(buffer, *_find_words(buffer)))


class WordSequence:
    """The words of consecutive documents. Words end at white space, clause marks, and a slash before a capital.

    Args:
        texts: The documents.

    Attributes:
        buffer: The documents as UTF-8 without tags, with a newline before and after each.
        document_offsets: The offset in `buffer` of each document and of the end, (documents + 1,).
        starts: The offset in `buffer` of each word, (words,).
        stops: The offset in `buffer` past each word, (words,).
        document_starts: The index of each document's first word, and the number of words, (documents + 1,).
        hashes: The hash of each word, (words,). Numbers share one hash, so that a passage matches with any date.
    """

    def __init__(self, texts: Sequence[str | None]) -> None:
        documents = list(map(_encode_document, texts))
        self.buffer = b"\n".join([b"", *documents, b" " * 8])
        self.document_offsets = np.cumsum([1, *(len(document) + 1 for document in documents)])
        self.starts, self.stops = _find_words(self.buffer)
        self.document_starts = np.searchsorted(self.starts, self.document_offsets)
        self.hashes = _hash_words(self.buffer, self.starts, self.stops)
        self.hashes[_get_date_name_hashes().find_members(self.hashes)] = NUMBER_HASH
        count = len(self) + 1
        is_cached = count <= _MAX_CACHED_POWERS
        powers, self._inverses = _get_cached_powers(1 << count.bit_length()) if is_cached else _compute_powers(count)
        self._prefix_hashes = np.zeros(count, np.uint64)
        np.cumsum(self.hashes * powers[: len(self)], out=self._prefix_hashes[1:])

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def line_starts(self) -> np.ndarray:
        """The index of the first word of each non-empty line, and the number of words."""
        starts = np.searchsorted(self.starts, np.flatnonzero(np.frombuffer(self.buffer, np.uint8) == ord("\n")))
        return starts[np.diff(starts, prepend=-1) > 0]

    def get_rows(self, indices: np.ndarray) -> np.ndarray:
        """Return the document of each word at `indices`."""
        return np.searchsorted(self.document_starts, indices, side="right") - 1

    def get_text(self, start: int, stop: int) -> str:
        """Return the text from the word at index `start` to the one before `stop`."""
        return self.buffer[self.starts[start] : self.stops[stop - 1]].decode()

    def hash_spans(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Return the hash of the words from each index in `starts` to the one before its index in `stops`."""
        return (self._prefix_hashes[stops] - self._prefix_hashes[starts]) * self._inverses[starts]

    def hash_shingles(self, length: int) -> np.ndarray:
        """Return `hash_spans` of the `length` words from every index, including spans that cross documents."""
        differences = self._prefix_hashes[length:] - self._prefix_hashes[:-length]
        return differences * self._inverses[: len(differences)]


class HashSet:
    """A set of the uint64 hashes `values`, for bulk queries that mostly miss."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = np.unique(values)
        self._filter = np.zeros(2**_FILTER_BITS, bool)
        self._filter[self._values >> 64 - _FILTER_BITS] = True

    def find_members(self, hashes: np.ndarray) -> np.ndarray:
        """Return the indices of the `hashes` that are in the set."""
        indices = np.flatnonzero(self._filter.take((hashes >> 64 - _FILTER_BITS).view(np.int64)))
        candidates = hashes[indices]
        return indices[self._values.take(np.searchsorted(self._values, candidates), mode="clip") == candidates]
