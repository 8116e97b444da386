"""Finding exact and near copies of documents from their counts, without comparing all pairs.

Exact copies share a hash. Candidates for near copies are neighbours in the sort orders of MinHash signatures, and
each candidate pair is verified on its counts.
"""

import numpy as np
from scipy.sparse import coo_array, csr_array

from scholar_jax.data.counts import Counts

_MIN_NEAR_COPY_WORDS = 14  # the fewest distinct words at which `_get_max_distance` admits one added word
_MIN_EXACT_COPY_WORDS = 8  # distinct words with which two equal documents are no coincidence
_NUM_BANDS, _BAND_SIZE = 12, 4  # four uint16 values make one uint64 band
_NUM_BINS = _NUM_BANDS * _BAND_SIZE
_EMPTY_BIN = np.iinfo(np.uint16).max
_MIN_BIN_AGREEMENT = 0.5
_BLOCK_ENTRIES = 1_000_000
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _get_block_size(counts: Counts) -> int:
    """Return the number of average documents that hold `_BLOCK_ENTRIES` nonzero counts."""
    return max(1, _BLOCK_ENTRIES * len(counts) // max(len(counts.data), _NUM_BINS * len(counts), 1))


def _compute_signatures(counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Return each document's hash, (documents,), and its one-permutation MinHash, (documents, bins)."""
    rng = np.random.default_rng(0)
    ranks, bins = np.divmod(rng.permutation(counts.num_words), _NUM_BINS)
    ranks, word_hashes = ranks.astype(np.uint16), rng.integers(2**64, size=counts.num_words, dtype=np.uint64)
    hashes = np.zeros(len(counts), np.uint64)
    signatures = np.full((len(counts), _NUM_BINS), _EMPTY_BIN, np.uint16)
    for rows, block in counts.iterate_blocks(size=_get_block_size(counts)):
        cells = np.repeat(np.arange(block.shape[0]) * _NUM_BINS, np.diff(block.indptr)) + bins.take(block.indices)
        np.minimum.at(signatures[rows].reshape(-1), cells, ranks.take(block.indices))
        bits = block.data.view(np.uint32)
        weights = (bits ^ (bits >> 20)).astype(np.uint64)  # the low bits of a whole float are all zero
        hashes[rows] = csr_array((weights, block.indices, block.indptr), shape=block.shape) @ word_hashes
    return hashes, signatures


def _is_repetition_deliberate(num_words: np.ndarray, num_occurrences: np.ndarray) -> np.ndarray:
    """Return whether each distinct document's repetitions are copies, as opposed to independent short texts.

    Args:
        num_words: The number of distinct words in each distinct document.
        num_occurrences: The number of rows that hold it.
    """
    is_short = (num_words > 0) & (num_words < _MIN_EXACT_COPY_WORDS)
    # Among independent short answers most occur once. If nearly all recur, the rows were duplicated.
    if is_short.sum() >= 10 and np.mean(num_occurrences[is_short] > 1) >= 0.8:
        return num_words > 0
    # One or two words are never evidence. Five equal rows need 4 words, three need 5, and two need 8.
    return (num_occurrences - 1) * (num_words - 2) >= _MIN_EXACT_COPY_WORDS - 2


def _find_candidate_pairs(signatures: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the pairs of `rows`, (2, pairs), whose `signatures` share a band and agree in most bins."""
    bands, pairs = signatures.view(np.uint64), [np.zeros(0, np.int64)]
    for band in range(_NUM_BANDS):
        # The next two bands break ties, so that copies are neighbours even in a bucket of frequent words.
        first, second, third = (bands[rows, (band + step) % _NUM_BANDS] * _MULTIPLIER for step in range(3))
        keys = (first >> 32 << 32) | (second >> 48 << 16) | (third >> 48)
        order = np.argsort(keys)
        matches = np.flatnonzero(np.diff(keys[order] >> 32) == 0)
        for start in range(0, len(matches), _BLOCK_ENTRIES // _NUM_BINS):
            positions = matches[start : start + _BLOCK_ENTRIES // _NUM_BINS]
            left, right = rows[order[positions]], rows[order[positions + 1]]
            left_bins, right_bins = signatures[left], signatures[right]
            num_used = np.count_nonzero((left_bins & right_bins) != _EMPTY_BIN, axis=1)
            is_similar = np.count_nonzero(left_bins != right_bins, axis=1) <= (1 - _MIN_BIN_AGREEMENT) * num_used
            pairs.append((np.minimum(left, right) * len(signatures) + np.maximum(left, right))[is_similar])
    return np.stack(np.divmod(np.unique(np.concatenate(pairs)), len(signatures)))


def _get_max_distance(num_words: np.ndarray) -> np.ndarray:
    """Return the largest distance of near copies that have `num_words` distinct words between them.

    Independent samples of one distribution have a distance of about χ²(num_words), which is below this limit with a
    probability under 10⁻⁶.
    """
    return np.maximum(0.2 * (num_words - 10), 0.45 * (num_words - 20))


def _verify_pairs(counts: Counts, pairs: np.ndarray) -> np.ndarray:
    """Return the `pairs` of rows, (2, pairs), that are near copies.

    The distance is Σ (a - b)² / (a + b) over words. Unlike cosine or Jaccard similarity, it does not take two long
    documents on one subject for copies.
    """
    is_copy, size = np.zeros(pairs.shape[1], bool), _get_block_size(counts)
    for start in range(0, len(is_copy), size):
        left, right = (counts.take(rows) for rows in pairs[:, start : start + size])
        total = left + right
        is_whole = np.logical_and.reduceat(total.data % 1 == 0, total.indptr[:-1])  # weights have no such limit
        total.data = 1 / total.data
        distances = (left - right).power(2).multiply(total).sum(axis=1)
        is_copy[start : start + size] = is_whole & (distances <= _get_max_distance(np.diff(total.indptr)))
    return pairs[:, is_copy]


def find_copy_groups(counts: Counts) -> np.ndarray:
    """Group the documents that are exact or near copies of each other, directly or through other copies.

    Args:
        counts: The documents. They are read in blocks of bounded size.

    Returns:
        The first row of each document's group, (documents,). A document without copies has its own row.
    """
    hashes, signatures = _compute_signatures(counts)
    _, first_rows, inverse, num_occurrences = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    num_words = counts.distinct[first_rows]
    is_copied = _is_repetition_deliberate(num_words, num_occurrences)
    groups = np.where(is_copied[inverse], first_rows[inverse], np.arange(len(counts)))
    pairs = _verify_pairs(counts, _find_candidate_pairs(signatures, first_rows[num_words >= _MIN_NEAR_COPY_WORDS]))
    if not pairs.size:
        return groups
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=(len(counts), len(counts)))
    _, components = connected_components(graph, directed=False)
    return np.unique(components, return_index=True)[1][components[groups]]
