"""Count matrices from users, and moving counts between vocabularies."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from scholar_jax.data.counts import Counts
from scholar_jax.errors import ScholarError
from scholar_jax.io.threads import map_in_threads
from scholar_jax.text.vocabulary import check_vocabulary_size


def is_matrix(source: Any) -> bool:
    """Return whether `source` is counts rather than text."""
    if isinstance(source, list | tuple):
        first_row = source[0] if source else None
        return (
            isinstance(first_row, list | tuple | np.ndarray)
            and len(first_row) > 0
            and isinstance(first_row[0], numbers.Real)
        )
    return scipy.sparse.issparse(source) or (isinstance(source, np.ndarray) and source.dtype.kind in "biuf")


def convert_matrix(source: Any) -> Counts:
    """Validate the sparse or dense matrix `source`. Its arrays are shared if their types allow, and never modified."""
    try:
        source = source if scipy.sparse.issparse(source) else np.asarray(source, np.float32)
    except ValueError:
        raise ScholarError("Rows of counts must be numeric and of equal length. Give tokens as strings.") from None
    if source.ndim != 2:
        raise ScholarError(f"Counts must be a matrix of documents by words, not of shape {source.shape}.")
    check_vocabulary_size(source.shape[1])
    matrix = csr_array(source)
    min_value = matrix.data.min(initial=1)
    if not (min_value >= 0 and np.isfinite(matrix.data.max(initial=1))):
        index = np.flatnonzero(~np.isfinite(matrix.data) | (matrix.data < 0))[0]
        row = np.searchsorted(matrix.indptr, index, side="right") - 1
        raise ScholarError(f"Counts must be finite and not negative, but row {row} holds {matrix.data[index]}.")
    if min_value == 0 or not matrix.has_canonical_format:
        matrix = matrix.astype(np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return Counts.from_scipy(matrix)


def map_columns(words: Iterable[str], columns: dict[str, int]) -> np.ndarray:
    """Return the index in `columns` of each of `words`, or -1 for a word that it lacks."""
    return np.array([columns.get(word, -1) for word in words], np.int32)


def move_columns(block: csr_array, new_columns: np.ndarray, vocab_size: int) -> csr_array:
    """Return `block` with `vocab_size` columns, column j moved to `new_columns[j]`, or dropped if that is -1."""
    indices = new_columns[block.indices]
    positions = np.flatnonzero(indices >= 0)
    indptr = np.searchsorted(positions, block.indptr).astype(block.indptr.dtype)
    return csr_array((block.data[positions], indices[positions], indptr), shape=(block.shape[0], vocab_size))


def stack_blocks(blocks: Sequence[csr_array], vocab_size: int) -> Counts:
    """Concatenate `blocks` of documents with `vocab_size` columns. Sorts each block's indices in place."""
    list(map_in_threads(csr_array.sort_indices, blocks))
    lengths = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)])
    return Counts(
        np.cumsum(lengths, dtype=np.int64),
        np.concatenate([np.zeros(0, np.int32), *(block.indices for block in blocks)], dtype=np.int32),
        np.concatenate([np.zeros(0, np.float32), *(block.data for block in blocks)], dtype=np.float32),
        vocab_size,
    )
