"""Representative documents of each topic, and correlations between topics."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from scholar_jax.analysis.topic_words import check_count
from scholar_jax.data.corpus import Corpus
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import get_share_metadata, infer_topic_shares
from scholar_jax.inference.reading import encode_documents

Blocks = Iterable[tuple[np.ndarray, np.ndarray]]  # row numbers, and those documents' topic shares
_MIN_DISTINCT_WORDS = 25  # in a representative document, unless the median document has fewer
_SHORT_DISCOUNT = 0.4  # on the share of a shorter document, when candidates are ranked
_EXTRA_CANDIDATES = 100
_DUPLICATE_COSINE = 0.8  # the cosine between two documents' sets of words
_MAX_SOURCE_COLUMNS = 20


def find_nonempty_rows(corpus: Corpus) -> np.ndarray:
    """Return the indices of the documents in `corpus` that have a vocabulary word. Raise `ScholarError` if none do."""
    if not len(rows := corpus.nonempty_rows):
        raise ScholarError("No document has a word of the model's vocabulary.")
    return rows


def iterate_share_blocks(
    fitted: FittedModel, corpus: Corpus, extras: Mapping[str, np.ndarray] | None = None, size: int = 32_768
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Infer the topic shares of the non-empty documents, one block at a time.

    Args:
        fitted: The model.
        corpus: The documents.
        extras: Arrays for custom model parts, each with one row per document.
        size: The maximum number of documents in a block.

    Yields:
        The row indices, (block,), and the shares, (block, topics).
    """
    if not fitted.settings.num_topics:
        raise ScholarError("This model has no topics: it was trained with num_topics=0.")
    inputs = encode_documents(fitted, corpus, *get_share_metadata(fitted), extras=extras)
    rows = find_nonempty_rows(corpus)
    for start in range(0, len(rows), size):
        yield rows[start : start + size], infer_topic_shares(fitted, inputs, rows[start : start + size])


def _find_candidates(corpus: Corpus, blocks: Blocks, count: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return the rows and shares of each active topic's top `count` documents, with short documents discounted."""
    lengths = corpus.counts.distinct
    is_long = lengths >= min(np.median(lengths[lengths > 0]), _MIN_DISTINCT_WORDS)
    best: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for block_rows, block_shares in blocks:
        for topic in np.flatnonzero(block_shares.any(axis=0)).tolist():
            old_rows, old_shares = best.get(topic, (block_rows[:0], block_shares[:0, topic]))
            rows, shares = np.concatenate([old_rows, block_rows]), np.concatenate([old_shares, block_shares[:, topic]])
            # Exact copies have equal shares, so `unique` removes them.
            order = np.unique(np.where(is_long[rows], -shares, -shares * _SHORT_DISCOUNT), return_index=True)[1][:count]
            best[topic] = rows[order], shares[order]
    return dict(sorted(best.items()))


def _encode_sources(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """Return level codes, (rows, columns), of the columns that may identify a source such as an author."""
    codes = [np.zeros((len(rows), 0), int)]
    for _, column in corpus.table.iloc[rows, :_MAX_SOURCE_COLUMNS].items():
        with suppress(TypeError, NotImplementedError):  # lists cannot be hashed
            values, levels = pd.factorize(column)
            if len(levels) >= 3 and column.dtype.kind != "f":
                codes.append(np.where(values < 0, -1 - np.arange(len(rows)), values)[:, None])
    return np.hstack(codes)


def _select_diverse_candidates(counts: csr_array, sources: np.ndarray, shares: np.ndarray, n: int) -> list[int]:
    """Return the indices of up to `n` candidates by descending share, without near duplicates, across sources."""
    indicators = counts.sign()
    overlap = (indicators @ indicators.T).toarray()
    is_duplicate = overlap >= _DUPLICATE_COSINE * np.sqrt(np.outer(overlap.diagonal(), overlap.diagonal()))
    selected, remaining = list[int](), np.arange(len(shares))
    while len(selected) < n and len(remaining):
        repeats = (sources[remaining, None] == sources[selected]).sum(axis=1) >= (n + 1) // 2
        # A candidate with less than half the share of the best remaining one is never preferred for diversity.
        penalty = np.where(shares[remaining] >= shares[remaining[0]] / 2, repeats.sum(axis=1), np.inf)
        selected.append(best := int(remaining[penalty.argmin()]))
        remaining = remaining[(remaining != best) & ~(is_duplicate[best, remaining] & (overlap[best, best] >= 10))]
    return sorted(selected, key=lambda index: -shares[index])


def find_representative_documents(corpus: Corpus, blocks: Blocks, n: int = 3, *, quote: bool = True) -> pd.DataFrame:
    """Select documents with a large share of each active topic.

    Short documents are discounted and near duplicates count once. No value of a metadata column supplies more than half
    of a topic's documents while other candidates remain.

    Args:
        corpus: The documents.
        blocks: Their topic shares, from `iterate_share_blocks`.
        n: The maximum number of documents for each topic.
        quote: Whether to add the column `text`.

    Returns:
        A frame with the columns `topic`, `row`, `id`, `share` and `text`.
    """
    check_count(n)
    candidates = _find_candidates(corpus, blocks, n + _EXTRA_CANDIDATES)
    all_rows = np.unique(np.concatenate([rows for rows, _ in candidates.values()]))
    sources, records = _encode_sources(corpus, all_rows), []
    for topic, (rows, shares) in candidates.items():
        selected = _select_diverse_candidates(
            corpus.counts.take(rows), sources[np.searchsorted(all_rows, rows)], shares, n
        )
        records += [(topic, rows[index], shares[index]) for index in selected]
    table = pd.DataFrame(records, columns=["topic", "row", "share"])
    table.insert(2, "id", corpus.ids.take(table["row"].to_numpy(int)).to_pylist())
    texts = corpus.read_texts(table["row"].tolist()) if quote else None
    return table if texts is None else table.assign(text=texts)


def compute_topic_correlations(blocks: Blocks) -> pd.DataFrame:
    """Compute Pearson's r between topics' shares over documents.

    Shares sum to 1, so independent topics have r near -1 / (topics - 1).

    Args:
        blocks: The topic shares, from `iterate_share_blocks`.

    Returns:
        A (topics, topics) frame. Off the diagonal, a constant or inactive topic has 0.
    """
    count, total, products, origin = 0, np.zeros(1), np.zeros((1, 1)), None
    for _, shares in blocks:
        origin = shares[0].astype(float) if origin is None else origin  # so that a constant is exactly 0
        shifted = shares - origin
        count, total, products = count + len(shifted), total + shifted.sum(axis=0), products + shifted.T @ shifted
    covariance = products - np.outer(total, total) / count
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 0))
    scale = np.outer(deviations, deviations)
    correlations = np.divide(covariance, scale, out=np.zeros_like(scale), where=scale > 0).clip(-1, 1)
    np.fill_diagonal(correlations, 1)
    return pd.DataFrame(correlations).rename_axis("topic")
