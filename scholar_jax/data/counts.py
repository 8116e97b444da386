"""Word counts of documents, in memory or memory-mapped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from scholar_jax.io.threads import map_in_threads

_THREAD_BLOCK_SIZE = 16_384


@dataclass(frozen=True, eq=False)
class Counts:
    """A CSR matrix, documents by words.

    SciPy's own class needs `indices` and `indptr` to share a type, which would copy a mapped corpus
    once its offsets pass 2³¹.
    """

    indptr: np.ndarray  # int64
    indices: np.ndarray  # int32, ascending within a document
    data: np.ndarray  # float32
    num_words: int
    verify_rows: Callable[[np.ndarray | slice], None] | None = None  # raises if mapped rows are damaged

    @classmethod
    def from_scipy(cls, matrix: scipy.sparse.csr_array) -> "Counts":
        """Wrap `matrix`, which must be in canonical CSR format."""
        return cls(
            np.asarray(matrix.indptr, np.int64),
            np.asarray(matrix.indices, np.int32),
            np.asarray(matrix.data, np.float32),
            matrix.shape[1],
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def distinct(self) -> np.ndarray:
        """The number of different words in each document."""
        return np.diff(self.indptr)

    @cached_property
    def nonempty_rows(self) -> np.ndarray:
        """The rows of the documents that have at least one word."""
        return np.flatnonzero(self.distinct)

    @cached_property
    def tokens(self) -> np.ndarray:
        """The length of each document."""
        return np.concatenate(
            [np.zeros(0), *(block.sum(axis=1, dtype=np.float64) for _, block in self.iterate_blocks())]
        )

    @cached_property
    def _binary_views(self) -> list[pa.Array]:
        """Views of `data` and `indices` with one binary value per document, which Arrow gathers fastest."""
        offsets = pa.py_buffer(4 * self.indptr)
        buffers = (pa.py_buffer(np.ascontiguousarray(array)) for array in (self.data, self.indices))
        return [pa.Array.from_buffers(pa.large_binary(), len(self), [None, offsets, buffer]) for buffer in buffers]

    def take(self, rows: np.ndarray | slice) -> scipy.sparse.csr_array:
        """Return the documents at `rows`, in that order, as (rows, words)."""
        if self.verify_rows:
            self.verify_rows(rows)
        if not isinstance(rows, slice) and len(rows) and rows[0] >= 0 and (np.diff(rows) == 1).all():
            rows = slice(rows[0], rows[-1] + 1)  # needs no copy
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            indptr = self.indptr[start : stop + 1] - self.indptr[start]
            data, indices = (array[self.indptr[start] : self.indptr[stop]] for array in (self.data, self.indices))
        else:
            indptr = np.concatenate([[0], np.cumsum(self.distinct[rows])])
            buffers = zip(
                (view.take(rows).buffers()[2] for view in self._binary_views), (np.float32, np.int32), strict=True
            )
            data, indices = (np.frombuffer(buffer, dtype, indptr[-1]) for buffer, dtype in buffers)
        if indptr[-1] < 2**31:
            indptr = indptr.astype(np.int32)
        return scipy.sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, self.num_words))

    def iterate_blocks(
        self, rows: np.ndarray | None = None, size: int = 32_768
    ) -> Iterator[tuple[slice, scipy.sparse.csr_array]]:
        """Yield the documents at `rows`, or all, in blocks of `size`, each after its slice of `rows`."""
        num_rows = len(self if rows is None else rows)
        for start in range(0, num_rows, size):
            positions = slice(start, min(start + size, num_rows))
            yield positions, self.take(positions if rows is None else rows[positions])

    def sum_over_blocks(
        self, function: Callable[[slice, scipy.sparse.csr_array], Any], rows: np.ndarray | None = None
    ) -> Any:
        """Return the sum of `function` over the items of `iterate_blocks(rows)`, computed in several threads."""
        return sum(map_in_threads(lambda item: function(*item), self.iterate_blocks(rows, _THREAD_BLOCK_SIZE)))
