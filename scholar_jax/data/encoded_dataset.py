"""A corpus with its encoded metadata, and the packing of its documents into batches of a fixed shape."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from scholar_jax.data.counts import Counts
from scholar_jax.errors import ScholarError
from scholar_jax.metadata.encoder import EncodedMetadata
from scholar_jax.model.constants import PADDING

if TYPE_CHECKING:
    from scholar_jax.model import Batch
    from scholar_jax.model.sparse_ops import Csr


def check_extras(extras: Mapping[str, Any] | None, num_documents: int) -> dict[str, np.ndarray] | None:
    """Return `extras` as NumPy arrays, or raise `ScholarError` unless each is numeric with `num_documents` rows."""
    arrays = {name: np.asarray(values) for name, values in (extras or {}).items()}
    for name, values in arrays.items():
        if (num_rows := len(values) if values.ndim else 0) != num_documents:
            raise ScholarError(
                f"The extra input {name!r} has {num_rows:,} rows, but there are {num_documents:,} documents."
            )
        if values.dtype.kind not in "biuf":
            try:
                arrays[name] = values.astype(np.float32)
            except (TypeError, ValueError):
                raise ScholarError(f"The extra input {name!r} must be numeric, not {values.dtype}.") from None
        elif values.dtype.kind in "iu" and values.size and not -(2**31) <= values.min() <= values.max() < 2**31:
            raise ScholarError(f"The extra input {name!r} has integers beyond int32. Pass codes or floats instead.")
    return arrays or None


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedDataset:
    """A corpus as the model sees it. Metadata that is not in `metadata_roles` never enters a batch."""

    counts: Counts
    metadata: EncodedMetadata | None = None
    extras: Mapping[str, np.ndarray] | None = None
    metadata_roles: tuple[str, ...] = ("covariates", "prevalence", "labels")
    metadata_rows: np.ndarray | None = None  # where each document's metadata and extras are, if not in its own row
    word_columns: np.ndarray | None = None  # each word's column in a model with word classes

    def select_metadata(self, *parts: str) -> EncodedDataset:
        """Return a view whose batches have only these `parts`: "covariates", "prevalence" or "labels"."""
        return dataclasses.replace(self, metadata_roles=parts)

    def count_cells(self, rows: np.ndarray) -> np.ndarray:
        """Return the number of stored counts in each batch. The last axis of `rows` runs over a batch."""
        return np.where(rows == PADDING, 0, self.counts.distinct[rows]).sum(axis=-1)

    def pack(self, rows: np.ndarray, capacity: int, *, transposed: bool = False, num_columns: int = 0) -> Batch:
        """Pack documents into batches of NumPy arrays.

        Args:
            rows: (..., documents), with `PADDING` for no document. The batches keep its leading axes.
            capacity: The number of stored counts that each batch is padded to.
            transposed: Whether to add the counts by word, which speed up gradients.
            num_columns: The model's number of words, if it is not the corpus's.

        Returns:
            The batches.
        """
        from scholar_jax.model import Batch, SparseCounts

        flat_rows, vocab_size = rows.ravel(), num_columns or self.counts.num_words
        is_document = flat_rows != PADDING
        counts = self.counts.take(flat_rows[is_document])
        indptr = counts.indptr[np.concatenate([[0], np.cumsum(is_document)])]
        indices = counts.indices if self.word_columns is None else self.word_columns[counts.indices]
        by_document = _split_csr(counts.data, indices, indptr, rows.shape, capacity)
        packed = SparseCounts(
            by_document, _transpose_batches(by_document, vocab_size) if transposed else None, vocab_size
        )
        return Batch(packed, self._compute_lengths(rows, counts), **self.pack_metadata(rows))

    @staticmethod
    def _compute_lengths(rows: np.ndarray, counts: scipy.sparse.csr_array) -> Any:
        """Return the lengths from `counts` of `rows` alone, so that a host reads no other documents."""
        tokens = np.zeros(rows.shape, np.float32)
        tokens[rows != PADDING] = counts.sum(axis=1)
        return tokens

    def pack_metadata(self, rows: np.ndarray) -> dict:
        """Return the other fields of the batches of `rows`. Padding repeats the last document's, with weight 0."""

        def reshape_to_batches(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
            return np.asarray(values, dtype).reshape(*rows.shape, *values.shape[1:])

        flat_rows = rows.ravel() % len(self.counts)
        fields: dict = {"weight": (rows != PADDING).astype(np.float32)}
        flat_rows = flat_rows if self.metadata_rows is None else self.metadata_rows[flat_rows]
        if self.extras:
            fields["extras"] = {
                name: reshape_to_batches(values[flat_rows], np.int32 if values.dtype.kind in "iu" else np.float32)
                for name, values in self.extras.items()
            }
        if self.metadata is not None and self.metadata_roles:
            metadata = self.metadata.take(flat_rows)
            for name in ("covariates", "prevalence"):
                if name in self.metadata_roles and getattr(metadata, name).shape[1]:
                    fields[name] = reshape_to_batches(getattr(metadata, name))
            if "labels" in self.metadata_roles and metadata.labels:
                fields["labels"] = tuple(map(reshape_to_batches, metadata.labels))
        return fields


def _split_csr(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, ...], capacity: int) -> Csr:
    """Cut one tall CSR matrix into padded ones of `shape[-1]` rows."""
    from scholar_jax.model.sparse_ops import Csr

    windows = np.lib.stride_tricks.sliding_window_view(indptr, shape[-1] + 1)[:: shape[-1]]
    arrays = np.zeros((len(windows), capacity), np.float32), np.zeros((len(windows), capacity), np.int32)
    for index, (start, stop) in enumerate(windows[:, [0, -1]].tolist()):
        arrays[0][index, : stop - start], arrays[1][index, : stop - start] = data[start:stop], indices[start:stop]
    offsets = (windows - windows[:, :1]).astype(np.int32)
    return Csr(*(array.reshape(*shape[:-1], -1) for array in (*arrays, offsets)))  # type: ignore[arg-type]


def _transpose_batches(batches: Any, vocab_size: int) -> Csr:
    """Return each batch by word. Transposing one at a time keeps it in the cache, which halves the time."""
    from scholar_jax.model.sparse_ops import Csr

    leading = batches.indptr.shape[:-1]
    data, indices = np.zeros_like(batches.data), np.zeros_like(batches.indices)
    indptr = np.empty((*leading, vocab_size + 1), np.int32)
    for index in np.ndindex(leading):
        starts = batches.indptr[index]
        arrays = batches.data[index][: starts[-1]], batches.indices[index][: starts[-1]], starts
        matrix = scipy.sparse.csr_array(arrays, (len(starts) - 1, vocab_size)).tocsc()
        data[index][: matrix.nnz], indices[index][: matrix.nnz], indptr[index] = (
            matrix.data,
            matrix.indices,
            matrix.indptr,
        )
    return Csr(data, indices, indptr)  # type: ignore[arg-type]


def round_capacity(size: int) -> int:
    """Round `size` up to a power of ⁴√2, so that similar corpora share a compiled step."""
    return math.ceil(2 ** (math.ceil(4 * math.log2(max(size, 1)) + 1e-9) / 4))
