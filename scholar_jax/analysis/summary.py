"""What a model keeps about its training corpus, so that its topics can be read without it."""

import math
from typing import Any

import jax
import numpy as np

from scholar_jax.analysis.topic_metrics import compute_coverage, compute_npmi, find_top_words
from scholar_jax.analysis.word_selection import reorder_top_words
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.distributed.arrays import SparseMatrix, compile_on_accelerator
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_topic_shares

_RANKING_DOCUMENTS = 100_000
_LIFT_EXPONENTS = (2.0, 1.0, 0.5, 0.25)
_TARGET_COVERAGE = 0.5


@compile_on_accelerator
def _compute_document_weights(shares: Any, distinct: Any) -> Any:
    """Return the weight of each document in each topic, and in a last column for the whole corpus."""
    xp = shares.__array_namespace__()
    weights = xp.maximum(shares - shares.mean(axis=0), 1e-9) * xp.sqrt(distinct)[:, None]
    return xp.concatenate([weights / weights.sum(axis=0), xp.full((len(shares), 1), 1 / (len(shares) + 1), "f4")], 1)


def _compute_document_frequencies(shares: np.ndarray, counts: Counts, rows: np.ndarray) -> Any:
    """Return the fraction of documents that have each word, (words, topics + 1): in each topic, and then overall.

    A document belongs to a topic by its share above the mean, and counts more if it is long.
    """
    weights = _compute_document_weights(shares, counts.distinct[rows].astype(np.float32))
    return SparseMatrix(counts.take(rows).sign()).T @ weights


def compute_support_scores(deviations: np.ndarray, shares: np.ndarray, counts: Counts, rows: np.ndarray) -> np.ndarray:
    """Rank words by `deviations`, (topics, words), and by their excess document frequency, which rare names lack.

    `shares`, `counts`, `rows` and the result are as in `compute_coverage_scores`.
    """
    frequencies = np.array(_compute_document_frequencies(shares, counts, rows)).T
    in_topic, overall = frequencies[:-1], frequencies[-1]
    if len(deviations) == 1:  # it has no other to differ from
        return in_topic
    contrast = deviations - deviations.mean(axis=0)
    excess = (in_topic - overall) / np.cbrt(np.maximum(overall * (1 - overall), 1e-9))
    scores = np.abs(excess) * np.sqrt(np.abs(contrast))
    return np.where((excess > 0) & (contrast > 0), scores, -scores)


@compile_on_accelerator
def _compute_score_factors(frequencies: Any, phi: Any, token_shares: Any) -> tuple[Any, Any]:
    """Return the signed excess document frequency and the absolute log lift, both (topics, words)."""
    xp = frequencies.__array_namespace__()
    excess, log_lift = frequencies[:, :-1] - frequencies[:, -1:], xp.log((phi + 1e-30) / (phi @ token_shares + 1e-30))
    return xp.where(log_lift > 0, excess, -xp.abs(excess)).T.copy(), xp.abs(log_lift).T.copy()


@compile_on_accelerator
def _compute_scores(excess: Any, log_lift: Any, exponents: Any) -> Any:
    return excess * log_lift**exponents


def _find_top_words(scores: Any) -> np.ndarray:
    if isinstance(scores, np.ndarray):
        return find_top_words(scores)
    return np.asarray(jax.lax.top_k(scores, min(10, scores.shape[1]))[1])


def compute_coverage_scores(phi: np.ndarray, shares: np.ndarray, counts: Counts, rows: np.ndarray) -> np.ndarray:
    """Rank words by excess document frequency times a power of log lift.

    Each topic takes the highest power, and so the most specific words, at which its top 10 words still cover
    `_TARGET_COVERAGE` of its mass; or else the power with the highest coverage.

    Args:
        phi: The topics' word distributions, (topics, words).
        shares: The topic shares of the documents in `rows`, (documents, topics).
        counts: The corpus.
        rows: The documents to rank by.

    Returns:
        Scores, (topics, words), which are higher for earlier words.
    """
    frequencies = _compute_document_frequencies(shares, counts, rows)
    if len(phi) == 1:
        return np.array(frequencies).T[:1]
    token_shares = (counts.tokens[rows] / counts.tokens[rows].sum()).astype(np.float32) @ shares
    factors = _compute_score_factors(frequencies, phi.T, token_shares[:, None])
    candidates = np.stack([_find_top_words(_compute_scores(*factors, exponent)) for exponent in _LIFT_EXPONENTS])
    coverage = np.minimum(compute_coverage(candidates, shares, counts, rows), _TARGET_COVERAGE)
    return np.array(_compute_scores(*factors, np.array(_LIFT_EXPONENTS, np.float32)[coverage.argmax(axis=0), None]))


def summarize_topics(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Describe the topics in the training documents `rows`.

    Returns:
        Each topic's mean `share` over documents and `token_share` over tokens, the `word_scores` that rank its words,
        and the `npmi` and `coverage` of the top 10; `num_documents` and `num_tokens`; and the range of the words'
        document frequencies.
    """
    stride, totals = math.ceil(len(rows) / _RANKING_DOCUMENTS), np.zeros((2, fitted.settings.num_topics))
    sampled, counts = [], inputs.counts
    for start in range(0, len(rows), _RANKING_DOCUMENTS):
        block = rows[start : start + _RANKING_DOCUMENTS]
        shares = infer_topic_shares(fitted, inputs, block)
        totals += np.stack([np.ones(len(block)), counts.tokens[block]]) @ shares
        sampled.append(shares[-start % stride :: stride].copy())
    scores, sample = fitted.topic_deviations, (np.concatenate(sampled), counts, rows[::stride])
    if fitted.settings.ranking == "support" and len(scores):
        scores = compute_support_scores(scores, *sample)
    elif fitted.settings.ranking == "coverage" and len(scores):
        scores = compute_coverage_scores(fitted.topic_word_distribution, *sample)
        if fitted.embedding_arrays:
            scores = reorder_top_words(scores, *sample)
    top = find_top_words(scores)
    frequencies = counts.sum_over_blocks(lambda _, block: np.bincount(block.indices, minlength=counts.num_words), rows)
    return {
        "share": totals[0] / len(rows),
        "token_share": totals[1] / counts.tokens[rows].sum(),
        "min_document_frequency": np.array(np.min(frequencies)),
        "max_document_frequency": np.array(np.max(frequencies)),
        "num_documents": np.array(len(rows)),
        "num_tokens": np.array(counts.tokens[rows].sum()),
        "word_scores": scores,
        "npmi": compute_npmi(top, counts, rows)[0],
        "coverage": compute_coverage(top, *sample),
    }
