"""Checking memory-mapped counts a block of documents at a time, when the block is first read."""

import zlib
from collections.abc import Callable, Sequence

import numpy as np

from scholar_jax.data.counts import Counts

BLOCK_DOCUMENTS = 1024


def _get_block(counts: Counts, block_index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a block's offsets from 0, its word indices and its counts."""
    offsets = counts.indptr[block_index * BLOCK_DOCUMENTS : (block_index + 1) * BLOCK_DOCUMENTS + 1]
    return offsets - offsets[0], counts.indices[offsets[0] : offsets[-1]], counts.data[offsets[0] : offsets[-1]]


def _count_blocks(counts: Counts) -> int:
    return -(-len(counts) // BLOCK_DOCUMENTS)


def _compute_checksum(indices: np.ndarray, data: np.ndarray) -> int:
    return zlib.crc32(data.data, zlib.crc32(indices.data))


def compute_block_checksums(counts: Counts) -> list[int]:
    """Return the CRC-32 of the word indices and values of each block of `counts`."""
    return [_compute_checksum(*_get_block(counts, index)[1:]) for index in range(_count_blocks(counts))]


class BlockVerifier:
    """Verifies each block of `counts` once, before native code follows its indices.

    Args:
        counts: The mapped arrays.
        checksums: From `compute_block_checksums`, or None for format version 1, of which only the structure is checked.
        make_error: Makes the exception to raise from a description of the damage.
    """

    def __init__(self, counts: Counts, checksums: Sequence[int] | None, make_error: Callable[[str], Exception]) -> None:
        self._counts, self._checksums, self._make_error = counts, checksums, make_error
        indptr = counts.indptr
        if indptr[0] != 0 or not indptr[-1] == len(counts.indices) == len(counts.data) or (np.diff(indptr) < 0).any():
            raise make_error("indptr.bin does not hold ascending offsets into indices.bin")
        self._is_verified = np.zeros(_count_blocks(counts), bool)

    def __call__(self, rows: np.ndarray | slice) -> None:
        """Verify the blocks that hold `rows`."""
        if self._is_verified.all():
            return
        rows = np.arange(*rows.indices(len(self._counts))) if isinstance(rows, slice) else np.asarray(rows, np.int64)
        blocks = rows % len(self._counts) // BLOCK_DOCUMENTS
        for index in np.unique(blocks[~self._is_verified[blocks]]).tolist():
            if problem := self._find_problem(index):
                raise self._make_error(f"from document {index * BLOCK_DOCUMENTS:,} on, {problem}")
            self._is_verified[index] = True

    def _find_problem(self, block_index: int) -> str | None:
        offsets, indices, data = _get_block(self._counts, block_index)
        if indices.min(initial=0) < 0 or indices.max(initial=-1) >= self._counts.num_words:
            return "indices.bin has an index outside the vocabulary"
        if self._checksums is not None:
            is_intact = _compute_checksum(indices, data) == self._checksums[block_index]
            return None if is_intact else "indices.bin or data.bin does not match its checksum"
        if not np.isin(np.flatnonzero(np.diff(indices) <= 0) + 1, offsets).all():
            return "indices.bin does not ascend within a document"
        if not (np.isfinite(data) & (data >= 1) & (data == np.floor(data))).all():
            return "data.bin has a count that is not a positive integer"
        return None
