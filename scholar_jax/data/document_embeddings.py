"""The embedding of each document of a corpus: given by the user, stored by `prepare`, or encoded on first use."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scholar_jax.errors import ScholarError
from scholar_jax.io.documents import format_document
from scholar_jax.io.files import to_local_path
from scholar_jax.text.sentence_encoder import SentenceEncoder

BLOCK_DOCUMENTS = 8192  # the number of texts or vectors that are processed at once
_MAX_MAGNITUDE = 1e17  # the squares of larger values overflow in a float32 norm
_LOG_INTERVAL_SECONDS = 10


@dataclass(frozen=True, eq=False)
class DocumentEmbeddings:
    """A vector for each document. A vector of zeros stands for a document without text.

    Attributes:
        read: Returns the vectors at the given rows, or all of them for None: (documents, width).
        encoder: The model that the vectors come from, if it is known.
        is_stored: Whether the vectors exist already. Otherwise their rounding depends on the machine.
    """

    read: Callable[[np.ndarray | None], np.ndarray]
    encoder: SentenceEncoder | None = None
    is_stored: bool = True

    @classmethod
    def from_array(cls, vectors: np.ndarray, encoder: SentenceEncoder | None = None) -> "DocumentEmbeddings":
        """Wrap `vectors`, (documents, width), which come from `encoder` and may be memory-mapped."""
        return cls(lambda rows: vectors if rows is None else vectors[rows], encoder)

    @cached_property
    def vectors(self) -> np.ndarray:
        """Every vector, (documents, width)."""
        return self.read(None)

    def take(self, rows: np.ndarray) -> "DocumentEmbeddings":
        """Return the embeddings at `rows`. Nothing is read or encoded yet."""
        return DocumentEmbeddings(
            lambda indices: self.read(rows if indices is None else rows[indices]), self.encoder, self.is_stored
        )


@contextmanager
def show_encoding_progress(num_documents: int, verbose: bool | None) -> Iterator[Callable[[float], Any]]:
    """Yield a function that counts encoded documents, of `num_documents`. With `verbose` None, only a user sees it."""
    from tqdm import tqdm

    stream = getattr(sys.stderr, "rich_proxied_file", sys.stderr)  # the display of training holds back partial lines
    is_interactive = stream.isatty() or "ipykernel" in sys.modules
    with tqdm(
        total=num_documents,
        file=stream,
        disable=not (is_interactive if verbose is None else verbose),
        delay=1,
        mininterval=0.1 if is_interactive else _LOG_INTERVAL_SECONDS,
        bar_format="embedding: {n:,.0f}/{total:,} documents, {remaining} left",
    ) as bar:
        yield lambda count: bar.update(max(min(count, num_documents - bar.n), 0))


def embed_on_demand(
    encoder: SentenceEncoder, read_texts: Callable[[Sequence[int]], list], num_documents: int, verbose: bool | None
) -> DocumentEmbeddings:
    """Return embeddings that encode each document once, when it is first read.

    Args:
        encoder: The model.
        read_texts: Returns the raw documents at the given rows.
        num_documents: The number of documents.
        verbose: Whether to show progress; None shows it in a terminal or a notebook.
    """
    is_encoded, vectors = np.zeros(num_documents, bool), None

    def read(rows: np.ndarray | None) -> np.ndarray:
        nonlocal vectors
        if vectors is None:
            vectors = np.zeros((num_documents, encoder.encode([]).shape[1]), np.float32)
        missing = np.flatnonzero(~is_encoded) if rows is None else np.unique(rows[~is_encoded[rows]])
        with show_encoding_progress(len(missing), verbose) as on_progress:
            for start in range(0, len(missing), BLOCK_DOCUMENTS):
                block = missing[start : start + BLOCK_DOCUMENTS]
                vectors[block] = encoder.encode(list(map(format_document, read_texts(block.tolist()))), on_progress)
                is_encoded[block] = True
        return vectors if rows is None else vectors[rows]

    return DocumentEmbeddings(read, encoder, is_stored=False)


def _load_array(path: str | os.PathLike) -> np.ndarray:
    if not (local_path := to_local_path(path)).is_file():
        raise ScholarError(f"document_embeddings names the file {os.fspath(path)}, which does not exist.")
    try:
        return np.lib.format.open_memmap(local_path, mode="r")
    except PermissionError:
        raise
    except Exception as error:  # a damaged header raises the errors of Python's tokenizer and parser too
        raise ScholarError(f"{os.fspath(path)} is not a .npy file of numbers, or is cut short: {error}") from None


def _parse_vector(cell: Any, row: int) -> np.ndarray:
    """Convert a list, or text such as "[0.1, 0.2]" or "0.1 0.2". Decimal commas, as in "0,1 0,2", are refused."""
    try:
        values = cell.strip("[]() \r\n").split("," if "," in cell else None) if isinstance(cell, str) else cell
        if (vector := np.asarray(values, np.float64)).ndim == 1 and len(vector):
            return vector
    except (TypeError, ValueError):
        pass
    raise ScholarError(f"Row {row} of document_embeddings must be a list of numbers, not {cell!r:.60}.")


def _stack_vectors(cells: Sequence[Any], first_row: int, width: int | None) -> np.ndarray:
    width = width or (len(_parse_vector(cells[0], first_row)) if len(cells) else 1)
    vectors = np.empty((len(cells), width), np.float32)
    for row, cell in enumerate(cells, first_row):
        if len(vector := _parse_vector(cell, row)) != width:
            raise ScholarError(f"Row {row} of document_embeddings has {len(vector):,} values, but row 0 has {width:,}.")
        with np.errstate(over="ignore"):  # the caller reports the infinity
            vectors[row - first_row] = vector
    return vectors


def check_row_count(num_vectors: int, num_documents: int) -> None:
    """Raise `ScholarError` unless `num_vectors` equals `num_documents`."""
    if num_vectors != num_documents:
        row, absent = min(num_vectors, num_documents), "vector" if num_vectors < num_documents else "document"
        raise ScholarError(
            f"document_embeddings has {num_vectors:,} rows, but there are {num_documents:,} documents: "
            f"row {row} has no {absent}."
        )


def read_vectors(source: Any, *, first_row: int = 0, width: int | None = None) -> np.ndarray:
    """Convert and check the user's vectors.

    Args:
        source: The path of a .npy file, an array, a frame of numbers, or a sequence of vectors or of their text.
        first_row: The number of the first row, if `source` is one batch of a column.
        width: The width of that column's earlier batches.

    Returns:
        Finite numbers, (documents, width). A file is memory-mapped, and a numeric array is not copied.
    """
    if isinstance(source, str | os.PathLike):
        source = _load_array(source)
    vectors = source if isinstance(source, list | tuple | np.ndarray) else np.asarray(source)
    if isinstance(vectors, list | tuple) or (vectors.dtype == object and vectors.ndim):
        vectors = _stack_vectors(list(vectors), first_row, width)
    if vectors.ndim != 2 or vectors.dtype.kind not in "iuf" or not vectors.shape[1]:
        raise ScholarError(
            "document_embeddings must be a dense array of numbers with the shape (documents, width), but it has the "
            f"shape {vectors.shape} and the type {vectors.dtype}."
        )
    for start in range(0, len(vectors), BLOCK_DOCUMENTS):
        block = vectors[start : start + BLOCK_DOCUMENTS]
        if not (is_valid := np.abs(block) < np.float32(_MAX_MAGNITUDE)).all():
            row, column = np.argwhere(~is_valid)[0]
            raise ScholarError(
                f"Row {first_row + start + row} of document_embeddings has the value {block[row, column]} at index "
                f"{column}. Every value must be finite and below {_MAX_MAGNITUDE:g} in magnitude."
            )
    return vectors
