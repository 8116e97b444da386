"""Whether documents resemble those that a model was trained on, from MinHash bands of their word sets.

Two documents with Jaccard similarity J share a band with probability J ** _BAND_SIZE, so edited copies still match.
"""

import numpy as np
from pandas.util import hash_array

from scholar_jax.data.counts import Counts

_MAX_HASHES = 25_000  # in each band
_NUM_BANDS, _BAND_SIZE = 4, 6


def _compute_band_hashes(counts: Counts, rows: np.ndarray) -> np.ndarray:
    """Return the band hashes of the nonempty documents `rows`, (bands, documents)."""
    hashes = np.zeros((_NUM_BANDS, len(rows)), np.uint64)
    words = np.arange(counts.num_words, dtype=np.uint64)
    word_hashes = [
        hash_array(words + np.uint64(index + 1 << 32)).astype(np.uint32) for index in range(_NUM_BANDS * _BAND_SIZE)
    ]
    for span, block in counts.iterate_blocks(rows):
        for index, values in enumerate(word_hashes):
            minima = np.minimum.reduceat(values.take(block.indices), block.indptr[:-1])
            hashes[index % _NUM_BANDS, span] = hash_array(hashes[index % _NUM_BANDS, span] ^ minima)
    return hashes


def sketch_documents(counts: Counts, rows: np.ndarray) -> np.ndarray:
    """Return the smallest band hashes of the nonempty documents `rows`, (bands, at most 25,000), in ascending order."""
    return np.sort(_compute_band_hashes(counts, rows), axis=1)[:, :_MAX_HASHES].copy()


def compute_seen_fraction(sketch: np.ndarray | None, counts: Counts, rows: np.ndarray) -> float:
    """Estimate the fraction of documents that are in a sketch. An edited document counts in part.

    Args:
        sketch: A result of `sketch_documents`. That of a version 1 model is a vector of exact hashes, which cannot
            rule out edited copies.
        counts: The corpus.
        rows: Its nonempty documents to look up.

    Returns:
        The fraction, or 1 if the sketch cannot tell.
    """
    if sketch is None or sketch.ndim != 2:
        return 1.0
    is_seen = []
    for stored, hashes in zip(sketch, _compute_band_hashes(counts, rows), strict=True):
        is_seen.append(np.isin(hashes[hashes <= stored[-1]] if len(stored) >= _MAX_HASHES else hashes, stored))
    return float(np.concatenate(is_seen).mean()) if any(map(len, is_seen)) else 1.0
