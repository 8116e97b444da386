"""Token proportions in a model with embeddings, where each document has a prior of its own."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.inference.embedding_prior import Blend, DocumentBlock, EmbeddingPrior, iterate_blocks
from scholar_jax.inference.host_mixture import HostCounts
from scholar_jax.model.proportions import (
    Mixture,
    count_expected_tokens,
    get_prior_fraction,
    get_word_smoothing,
    infer_topic_weights,
    normalize_rows,
)

_PHI_STEPS = 2


class TokenPrior(NamedTuple):
    """How the tokens of some documents are divided among the topics."""

    weights: np.ndarray  # (documents, topics) the prior over the topic of each token
    prior_fraction: np.ndarray  # (documents, 1) the fraction of each token that follows `weights` whatever its word


def infer_token_prior(prior: EmbeddingPrior, mixture: Mixture, block: DocumentBlock) -> TokenPrior:
    """Multiply the `prior` of `block` by the estimate of `mixture` from its words, which gains with their number."""
    tokens, blend = block.counts.sum(axis=1), Blend(*prior.blend)
    reliable_tokens = (block.reliance * tokens)[:, None]
    word_weight = reliable_tokens / (reliable_tokens + blend.half_weight_tokens)
    sharpness = (1 - word_weight) * blend.max_sharpness + word_weight * blend.min_sharpness
    by_words = np.asarray(infer_topic_weights(mixture, HostCounts(block.counts), tokens))  # type: ignore[arg-type]
    weights = prior.compute_probabilities(block, sharpness) * by_words ** (blend.word_exponent * word_weight)
    weights *= mixture.prior > 0
    is_empty = (tokens == 0) & ~block.vectors.any(axis=1)
    weights = normalize_rows(np.where(is_empty[:, None], mixture.prior, weights))
    prior_fraction = 1 - block.reliance * (1 - get_prior_fraction(mixture, tokens))
    return TokenPrior(weights.astype(np.float32), prior_fraction[:, None])


def infer_embedded_proportions(
    prior: EmbeddingPrior, mixture: Mixture, inputs: EncodedDataset, rows: np.ndarray | None = None
) -> np.ndarray:
    """Return the expected fraction of each document's tokens in each topic.

    Args:
        prior: The centroids.
        mixture: The topics' word distributions, as NumPy arrays.
        inputs: The corpus, with its vectors.
        rows: The documents, or None for all.

    Returns:
        (documents, topics), with rows that sum to 1.
    """
    rows = np.arange(len(inputs.counts)) if rows is None else rows
    mixture = mixture._replace(word_probabilities=np.ascontiguousarray(mixture.word_probabilities))
    proportions = np.empty((len(rows), len(mixture.prior)), np.float32)
    for span, block in iterate_blocks(inputs, rows):
        weights, fraction = infer_token_prior(prior, mixture, block)
        expected = count_expected_tokens(HostCounts(block.counts), weights, mixture.word_probabilities)  # type: ignore[arg-type]
        proportions[span] = (1 - fraction) * normalize_rows(np.asarray(expected)) + fraction * weights
    return proportions


def estimate_word_probabilities(
    counts: csr_array, memberships: np.ndarray, prior_counts: np.ndarray | float = 0.0
) -> np.ndarray:
    """Fit φ by EM with the documents' memberships held fixed.

    Args:
        counts: (documents, words).
        memberships: (documents, topics).
        prior_counts: Expected counts from other documents, (words, topics).

    Returns:
        (words, topics), with columns that sum to 1.
    """
    by_word, num_topics = HostCounts(csr_array(counts.T)), memberships.shape[1]
    phi = np.ones((counts.shape[1], num_topics), np.float32)
    for _ in range(_PHI_STEPS):
        expected = count_expected_tokens(by_word, phi, memberships) + prior_counts + get_word_smoothing(num_topics)  # type: ignore[arg-type]
        phi = np.asarray(expected / expected.sum(axis=0), np.float32)
    return phi
