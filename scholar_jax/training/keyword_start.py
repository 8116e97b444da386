"""A first θ from keywords: documents are labelled by their keywords, and then by the nearest centroid."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import expit, softmax

from scholar_jax.errors import ScholarError
from scholar_jax.training.spectral import init_doc_topics

_ROUNDS = 6
_SHARPNESS = 3.0  # multiplies standardised similarities before the softmax
_KEYWORD_BONUS = 0.5  # added to the standardised similarity of a document that has the keywords
_MIN_T_STATISTIC = 2.5
_MIN_EXPANSION, _MAX_EXPANSION = 1.25, 25  # a concept's documents, as a multiple of those with its keywords
_EPSILON = 1e-9


class _Centroids:
    """Similarities between documents and centred tf-idf centroids, each computed without the document itself."""

    def __init__(self, counts: csr_array) -> None:
        idf = np.log((counts.shape[0] + 1) / (np.bincount(counts.indices, minlength=counts.shape[1]) + 0.5))
        vectors = counts.log1p() @ diags_array((idf**2).astype(np.float32))
        self.vectors = csr_array(diags_array(1 / np.sqrt(vectors.power(2).sum(axis=1))) @ vectors)

    def compute_similarities(self, weights: np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Return standardised similarities to the centroids of `weights`, (documents, concepts), over `columns`."""
        vectors = self.vectors if columns is None else self.vectors[:, columns]
        weights = (weights / (weights.sum(axis=0) + _EPSILON)).astype(np.float32)
        centroids = vectors.T @ weights - vectors.mean(axis=0)[:, None]
        similarities = vectors @ centroids - weights * vectors.power(2).sum(axis=1)[:, None]
        return (similarities - similarities.mean(axis=0)) / (similarities.std(axis=0) + _EPSILON)


def _limit_sizes(has_keyword: np.ndarray, num_topics: int) -> np.ndarray:
    """Return the largest fraction of the documents that each concept may take, (concepts,).

    Keywords occur in only some of a concept's documents, and the counts cannot tell how many others there are. A
    codebook that leaves few free topics is taken to cover the corpus, so its concepts may expand further.
    """
    (num_documents, num_concepts), num_seeds = has_keyword.shape, has_keyword.sum(axis=0)
    covering_size = 3.75 * (num_concepts / num_topics) ** 2 / num_topics * num_documents
    max_size = num_seeds * np.clip(num_seeds / 2, _MIN_EXPANSION, _MAX_EXPANSION)
    return np.minimum(np.clip(covering_size, _MIN_EXPANSION * num_seeds, max_size) / num_documents, 1)


def assign_concepts(counts: csr_array, indicators: np.ndarray, num_topics: int) -> np.ndarray:
    """Return each document's share of each concept, (documents, concepts). An absent concept's column is 0.

    `counts`, `indicators` and `num_topics` are as in `init_keyword_topics`.
    """
    centroids = _Centroids(counts)
    hits = centroids.vectors @ indicators.T
    seeds = hits / (hits.sum(axis=1, keepdims=True) + _EPSILON)
    # A concept is present if the documents with its keywords also share other words.
    context_scores = centroids.compute_similarities(seeds, np.flatnonzero(~indicators.any(axis=0)))
    t_statistics = (seeds * context_scores).sum(axis=0) / np.sqrt((seeds**2).sum(axis=0) + _EPSILON)
    present, shares = t_statistics >= _MIN_T_STATISTIC, np.zeros(seeds.shape)
    if not present.any():
        return shares
    seeds = seeds[:, present]
    sizes = _limit_sizes(seeds > 0, num_topics)
    weights = seed_weights = seeds / seeds.sum(axis=0)
    # With many free topics, a centroid stays near the documents that have its keywords.
    anchor = np.clip(2 * (1 - len(indicators) / num_topics) ** 3, 0.05, 0.9)
    for _ in range(_ROUNDS):
        scores = centroids.compute_similarities(weights) + _KEYWORD_BONUS * seeds
        thresholds = [np.quantile(column, 1 - size) for column, size in zip(scores.T, sizes, strict=True)]
        assigned = softmax(_SHARPNESS * scores, axis=1) * expit(4 * (scores - np.maximum(thresholds, 0)))
        weights = (1 - anchor) * assigned / assigned.sum(axis=0) + anchor * seed_weights
    shares[:, present] = assigned + 1e-4 * softmax(_SHARPNESS * scores, axis=1)
    return shares


def get_free_share(concepts: np.ndarray) -> np.ndarray:
    """Return what the shares `concepts`, (documents, concepts), leave to the free topics: (documents, 1)."""
    return np.maximum(1 - concepts.sum(axis=1, keepdims=True), 0.01)


def init_keyword_topics(
    counts: csr_array,
    indicators: np.ndarray,
    covariates: np.ndarray | None,
    num_topics: int,
    seed: int,
    **options: bool,
) -> np.ndarray:
    """Return a first θ in which the concepts come first and the free topics divide what they leave.

    Args:
        counts: (documents, words), with no empty document.
        indicators: Nonzero at each concept's keywords, (concepts, words).
        covariates: (documents, covariates), or None.
        num_topics: The number of concepts and free topics.
        seed: The seed of the free topics' spectral start.
        **options: `prune` and `fast` of `init_doc_topics`, for the free topics.

    Returns:
        (documents, num_topics). The column of an absent concept or of an unsupported topic is 0.
    """
    concepts, shares = assign_concepts(counts, indicators, num_topics), np.zeros((counts.shape[0], num_topics))
    shares[:, : len(indicators)] = concepts
    if num_free := num_topics - len(indicators):
        explained = np.hstack([concepts, *([] if covariates is None else [covariates])], dtype=np.float32)
        free = init_doc_topics(counts, explained, num_free, seed, **options)
        remainder = get_free_share(concepts)
        shares[:, len(indicators) : len(indicators) + free.shape[1]] = remainder * free
    if not shares.any():
        raise ScholarError("The documents support none of the keyword topics. Add keywords, or raise num_topics.")
    return (shares / (shares.sum(axis=1, keepdims=True) + 1e-30)).astype(np.float32)
