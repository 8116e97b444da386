"""Measures of a set of topics."""

import math
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.data.counts import Counts


def find_top_words(scores: np.ndarray, n: int = 10) -> np.ndarray:
    """Return the indices of the `n` highest entries in each row of `scores`, highest first: (rows, n)."""
    n = min(n, scores.shape[1])
    best = np.sort(np.argpartition(-scores, n - 1, axis=1)[:, :n], axis=1)
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1, kind="stable"), 1)


def _mark_list_words(block: csr_array, top: np.ndarray, values: np.ndarray) -> csr_array:
    """Return the sum of `values`, (words,), over the words of each list in `top` that a document of `block` has.

    `top` is (lists, words), and the result is (documents, lists).
    """
    pattern = np.tile(values, len(top)), top.ravel(), np.arange(len(top) + 1) * top.shape[1]
    present = csr_array(((block.data > 0).astype(values.dtype), block.indices, block.indptr), block.shape)
    return present @ csr_array(pattern, (len(top), block.shape[1])).T


def _count_cooccurrences(block: csr_array, top: np.ndarray) -> np.ndarray:
    """Return the number of documents of `block` with each pair of words of `top`: (topics, words, words)."""
    num_topics, n = top.shape
    masks = _mark_list_words(block, top, 1 << np.arange(n))
    codes, frequencies = np.unique(masks.indices.astype(np.int64) << n | masks.data, return_counts=True)
    bits = (codes[:, None] >> np.arange(n) & 1).astype(float)
    spans = [slice(*span) for span in pairwise(np.searchsorted(codes >> n, np.arange(num_topics + 1)))]
    return np.reshape([(bits[span].T * frequencies[span]) @ bits[span] for span in spans], (num_topics, n, n))


def compute_pair_npmi(cooccurrences: np.ndarray, num_documents: int) -> np.ndarray:
    """Return the NPMI of `cooccurrences`, (..., words, words), in `num_documents`; 0 where the count is 0."""
    joint = cooccurrences.astype(float) / num_documents
    marginal = np.diagonal(joint, axis1=-2, axis2=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.where(joint < 1, np.log(marginal[..., None] * marginal[..., None, :]) / np.log(joint) - 1, 1)
    return np.where(joint > 0, values, 0)


def compute_npmi(top: np.ndarray, reference: Counts, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Compute each topic's mean NPMI over pairs of its words, by document co-occurrence.

    Args:
        top: Word indices, (topics, words), with at most 50 words.
        reference: The corpus.
        rows: The documents to count in; by default all.

    Returns:
        Two arrays, (topics,). A pair that never co-occurs scores 0 in the first, as in the paper, and -1 in the second.
    """
    n, num_documents = top.shape[1], len(reference if rows is None else rows)
    cooccurrences = reference.sum_over_blocks(lambda _, block: _count_cooccurrences(block, top), rows)
    first, second = np.triu_indices(n, 1)
    values, num_pairs = compute_pair_npmi(cooccurrences, num_documents)[:, first, second], max(len(first), 1)
    penalized = np.where(cooccurrences[:, first, second] > 0, values, -1)
    return values.sum(axis=1) / num_pairs, penalized.sum(axis=1) / num_pairs


def compute_coverage(top: np.ndarray, shares: np.ndarray, counts: Counts, rows: np.ndarray) -> np.ndarray:
    """Return the fraction of each topic's mass that lies in documents with at least two of its top words.

    Args:
        top: Word indices, (..., topics, words); leading axes hold alternative lists.
        shares: The topic shares of the documents in `rows`, (documents, topics).
        counts: The corpus.
        rows: The documents to measure on.

    Returns:
        (..., topics), with 0 for a topic that has no mass.
    """
    num_lists, num_topics = math.prod(top.shape[:-1]), shares.shape[1]

    def sum_covered_shares(span: slice, block: csr_array) -> np.ndarray:
        hits = _mark_list_words(
            block, top.reshape(num_lists, top.shape[-1]), np.ones(top.shape[-1], np.float32)
        ).tocoo()
        documents, lists = (indices[hits.data >= 2] for indices in hits.coords)
        return np.bincount(lists, shares[span][documents, lists % max(num_topics, 1)], num_lists)

    covered = counts.sum_over_blocks(sum_covered_shares, rows)
    return covered.reshape(top.shape[:-1]) / np.maximum(shares.sum(axis=0, dtype=float), 1e-30)


def compute_diversity(top: np.ndarray) -> float:
    """Return the fraction of distinct word indices in `top`, (topics, words)."""
    return len(np.unique(top)) / top.size


def compute_sparsity(deviations: np.ndarray) -> float:
    """Return the fraction of `deviations` under 1e-5 in absolute value."""
    return float(np.mean(np.abs(deviations) < 1e-5))


def find_best_pairs(
    similarity: np.ndarray, row_mask: np.ndarray | None = None, column_mask: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Pair rows with columns one to one, for the largest sum of similarities.

    Args:
        similarity: (rows, columns).
        row_mask: The rows that may be paired, (rows,); by default all.
        column_mask: The same for the columns.

    Returns:
        Each row's column, or -1 if it has none, and their similarity, or NaN. Both are (rows,).
    """
    from scipy.optimize import linear_sum_assignment

    rows, columns = (
        np.arange(size) if mask is None else np.flatnonzero(mask)
        for size, mask in zip(similarity.shape, (row_mask, column_mask), strict=True)
    )
    row_indices, column_indices = linear_sum_assignment(similarity[np.ix_(rows, columns)], maximize=True)
    rows, columns = rows[row_indices], columns[column_indices]
    matched_topics, similarities = np.full(len(similarity), -1), np.full(len(similarity), np.nan)
    matched_topics[rows], similarities[rows] = columns, similarity[rows, columns]
    return matched_topics, similarities


def match_topics(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `find_best_pairs` of the overlaps between the top words `first` and `second`, each (topics, words)."""
    return find_best_pairs(np.array([np.isin(second, words).mean(axis=1) for words in first]))


def compute_stability(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean overlap of matched topics' top 15 words, from the word scores `first` and `second`."""
    return float(np.nanmean(match_topics(find_top_words(first, 15), find_top_words(second, 15))[1]))
