"""Choosing a topic's top words as a set, so that they occur together in its documents.

A topic that embeddings hold together can span subjects that share no word, and its best words taken singly then
describe few of its documents.
"""

import math
from operator import itemgetter

import numpy as np
from scipy.sparse import csc_array

from scholar_jax.analysis.topic_metrics import compute_pair_npmi, find_top_words
from scholar_jax.data.counts import Counts

_NUM_WORDS, _NUM_FIXED = 10, 3
_NUM_CANDIDATES = 50  # by score, and as many again by frequency
_MIN_FREQUENCY_RATIO = 1.5  # of a distinctive word's document frequency inside a topic to that outside
_MIN_Z_SCORE = 2.0  # of that difference
_MIN_RELATIVE_FREQUENCY = 0.3  # of a candidate's document frequency to that of the tenth distinctive word
_COVERAGE_WEIGHT, _COVERAGE_OFFSET = 0.65, 0.01  # the objective is NPMI + weight × log(coverage + offset)
_MIN_GAIN = 1e-5
_MIN_SHARE = 0.001  # a document with less of a topic is not searched


def _find_distinctive_words(inside: np.ndarray, totals: np.ndarray, share: float) -> np.ndarray:
    """Return a mask of the words that are clearly more frequent in a topic than outside it, beyond chance.

    Args:
        inside: The topic's summed share of the documents with each word, (words,).
        totals: The number of documents with each word, (words,).
        share: The topic's mean share.
    """
    is_significant = inside - share * totals > _MIN_Z_SCORE * np.sqrt(totals * share * max(1 - share, 1e-6))
    return is_significant & (inside * (1 - share) > _MIN_FREQUENCY_RATIO * (totals - inside) * share)


def _find_candidates(scores: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the indices of the highest `scores` and of the highest `frequencies`, in the order of `scores`."""
    by_frequency = find_top_words(frequencies[None], _NUM_CANDIDATES)[0]
    is_frequent = frequencies >= _MIN_RELATIVE_FREQUENCY * frequencies[by_frequency[:_NUM_WORDS][-1]]
    candidates = np.union1d(find_top_words((scores * is_frequent)[None], _NUM_CANDIDATES), by_frequency)
    return candidates[np.argsort(-scores[candidates], kind="stable")]


def _compute_objective(npmi: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    return npmi + _COVERAGE_WEIGHT * np.log(np.maximum(coverage, 0) + _COVERAGE_OFFSET)


def _exchange_words(
    start: np.ndarray, npmi: np.ndarray, is_present: np.ndarray, mass: np.ndarray
) -> tuple[float, np.ndarray]:
    """Exchange one word at a time while the objective rises, and return its value and the selected candidates.

    Args:
        start: The indices of the initial candidates. The first `_NUM_FIXED` stay.
        npmi: Each pair's contribution to the mean NPMI, (candidates, candidates), with 0 on the diagonal.
        is_present: 1 where a document has a candidate, (documents, candidates).
        mass: The fraction of the topic in each document.
    """
    selected = start.copy()
    while True:
        hits, totals, free = is_present[:, selected].sum(axis=1), npmi[selected].sum(axis=0), selected[_NUM_FIXED:]
        coherence, coverage = totals[selected].sum() / 2, mass @ (hits >= 2)
        ones, twos, leaving = mass * (hits == 1), mass * (hits == 2), is_present[:, free].T
        values = _compute_objective(  # rows are the words that leave, and columns those that enter
            coherence + totals - totals[free, None] - npmi[free],
            coverage + (ones + leaving * (twos - ones)) @ is_present - (leaving @ twos)[:, None],
        )
        values[:, selected] = -np.inf
        row, entering = np.unravel_index(values.argmax(), values.shape)
        if not values[row, entering] > (current := float(_compute_objective(coherence, coverage))) + _MIN_GAIN:
            return current, selected
        free[row] = entering


def _select_words(columns: csc_array, shares: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the best of `columns`, (documents, candidates), for the topic with `shares`."""
    npmi = compute_pair_npmi((columns.T @ columns).toarray(), len(shares)) / math.comb(_NUM_WORDS, 2)
    np.fill_diagonal(npmi, 0)
    documents = np.flatnonzero(shares > _MIN_SHARE)
    # In float64, since a rounding error above _MIN_GAIN could make the exchanges cycle.
    is_present, mass = columns.tocsr()[documents].astype(float).toarray(), shares[documents] / shares.sum(dtype=float)
    by_frequency = np.r_[:_NUM_FIXED, _NUM_FIXED + np.argsort(-(mass @ is_present)[_NUM_FIXED:], kind="stable")]
    starts = np.arange(_NUM_WORDS), by_frequency[:_NUM_WORDS]
    return np.sort(max((_exchange_words(start, npmi, is_present, mass) for start in starts), key=itemgetter(0))[1])


def reorder_top_words(scores: np.ndarray, shares: np.ndarray, counts: Counts, rows: np.ndarray) -> np.ndarray:
    """Choose each topic's first 10 words as a set, for the highest weighted sum of NPMI and log coverage.

    Args:
        scores: The scores that rank the words, (topics, words).
        shares: The topic shares of the documents in `rows`, (documents, topics).
        counts: The corpus.
        rows: The documents to choose by.

    Returns:
        `scores`, permuted so that the chosen words come first and the others keep their order. Only words with a
        positive score move.
    """
    scores, by_word = np.array(scores), counts.take(rows).tocsc().sign()
    totals, topic_totals = by_word.sum(axis=0), (by_word.T @ shares).T
    for row, topic_shares, inside in zip(scores, shares.T, topic_totals, strict=True):
        words = np.flatnonzero(_find_distinctive_words(inside, totals, topic_shares.mean()) & (row > 0))
        if len(words) > _NUM_WORDS:
            words = words[_find_candidates(row[words], inside[words])]
            words = words[_select_words(by_word[:, words], topic_shares)]
        moved = np.flatnonzero(row >= row[words].min(initial=np.inf))
        moved = moved[np.argsort(-row[moved], kind="stable")]
        row[moved[np.argsort(~np.isin(moved, words), kind="stable")]] = row[moved]
    return scores
