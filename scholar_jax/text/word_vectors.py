"""Pretrained word vectors: word2vec (binary or text), GloVe and fastText `.vec` files, gzipped or not."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO

import numpy as np

from scholar_jax.errors import ScholarError
from scholar_jax.io.files import to_local_path
from scholar_jax.text.normalization import fold_case

_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_MAX_LINE_BYTES = 1 << 20


def _iterate_binary_rows(file: IO[bytes], count: int, dimension: int) -> Iterator[tuple[bytes, bytes]]:
    buffer, start, size = b"", 0, 4 * dimension
    for row in range(count):
        while (space := buffer.find(b" ", start)) < 0 or len(buffer) <= space + size:
            if not (chunk := file.read(_MAX_LINE_BYTES)):
                raise ValueError(f"it ends after {row:,} of its {count:,} words")
            buffer, start = buffer[start:] + chunk, 0
        yield buffer[start:space].lstrip(b"\n"), buffer[space + 1 : space + 1 + size]
        start = space + 1 + size


def _iterate_text_rows(lines: Iterator[bytes], count: int) -> Iterator[tuple[bytes, bytes]]:
    rows = 0
    for line in lines:
        if len(fields := line.split(None, 1)) == 2:
            rows += 1
            yield fields[0], fields[1]
    if rows < count:
        raise ValueError(f"it ends after {rows:,} of its {count:,} words")


def _is_number(field: bytes) -> bool:
    return re.fullmatch(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", field) is not None


def _open_rows(file: IO[bytes]) -> tuple[Iterator[tuple[bytes, bytes]], int, bool]:
    """Return an iterator of words and unparsed vectors, the dimension, and whether the vectors are binary."""
    first_line = file.readline(_MAX_LINE_BYTES).removeprefix(b"\xef\xbb\xbf")
    if first_line.startswith(_FASTTEXT_MAGIC):
        raise ValueError("it is a fastText model; give the .vec file that is published beside it")
    fields = first_line.split()
    if len(fields) < 2 or not all(map(_is_number, fields[1:])):
        raise ValueError("it is not in the word2vec, GloVe or fastText .vec format")
    if len(fields) > 2 or not (fields[0].isdigit() and fields[1].isdigit()):  # GloVe has no header
        return _iterate_text_rows(chain([first_line], file), 0), len(fields) - 1, False
    count, dimension = map(int, fields)
    if not 0 < dimension <= 65_536:
        raise ValueError(f"its header gives {dimension} dimensions")
    second_line_values = file.readline(_MAX_LINE_BYTES).split()[1:]
    file.seek(0)
    file.readline()
    if len(second_line_values) >= min(dimension, 2) and all(map(_is_number, second_line_values)):
        return _iterate_text_rows(file, count), dimension, False
    return _iterate_binary_rows(file, count, dimension), dimension, True


def _read_vectors(file: IO[bytes], vocabulary: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    rows, dimension, is_binary = _open_rows(file)
    columns_by_folded_word: dict[str, list[int]] = {}
    for column, word in enumerate(vocabulary):
        columns_by_folded_word.setdefault(fold_case(word), []).append(column)
    vectors = np.zeros((len(vocabulary), dimension), np.float32)
    match_ranks = np.zeros(len(vocabulary), np.int8)  # 1 for a variant, 2 for the exact spelling
    for encoded_word, values in rows:
        word = encoded_word.decode(errors="replace")  # word2vec truncates long words in the middle of a character
        for column in columns_by_folded_word.get(fold_case(word), ()):
            match_rank = 1 + (word == vocabulary[column])
            if match_rank <= match_ranks[column]:  # files list the most frequent variant first
                continue
            if is_binary:
                vector = np.frombuffer(values, "<f4")
            elif len(fields := values.split()) > dimension:  # GloVe has a few entries with a space in them
                continue
            else:
                vector = np.array([field if _is_number(field) else "nan" for field in fields], np.float32)
            if len(vector) != dimension or not np.isfinite(vector).all():
                raise ValueError(f"the vector of {word!r} is not {dimension} finite numbers")
            vectors[column], match_ranks[column] = vector, match_rank
    return vectors, match_ranks > 0


def read_word_vectors(path: str | os.PathLike, vocabulary: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Read the vectors of some words.

    Args:
        path: The file of vectors.
        vocabulary: The words.

    Returns:
        The vectors, (words, dimension), zero for a word that the file lacks; and whether it has each word, (words,).
    """
    path = to_local_path(path)
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            vectors, has_vector = _read_vectors(file, vocabulary)  # type: ignore[arg-type]
    except (OSError, ValueError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise ScholarError(f"Cannot read word vectors from {path}: {cause}.") from None
    if not has_vector.any():
        raise ScholarError(f"{path} has a vector for none of the {len(vocabulary):,} words of the vocabulary.")
    return vectors, has_vector
