"""Token proportions: the expected fraction of each document's tokens in each topic of a mixture of multinomials.

These functions take JAX or NumPy arrays, and import neither library: small commands run them without JAX.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jax import Array

    from scholar_jax.model.sparse_ops import BatchCounts

_WEIGHTED_STEPS = 2  # more steps fit noise in short documents, which makes proportions less additive
_PRIOR_TOKENS = 1.0
_PREDICTIVE_PRIOR_TOKENS = 10.0
_EPSILON = 1e-30


class Mixture(NamedTuple):
    """The parameters of the read-out, as NumPy or JAX arrays. An inactive topic has a `prior` of 0."""

    word_probabilities: Any  # φ transposed, (words, topics); each column sums to 1
    prior: Any  # (topics,) the mean proportions of the training documents
    word_weights: Any  # (words,) the information that a token gives about its topic, with a mean of 1 over tokens
    length_correction: Any  # (topics,) log factors on the topics' weights, per unit of `get_noise_scale`
    shrinkage_length: Any  # () the number of tokens at which a document's words and the prior count equally


def normalize_rows(values: Any) -> Any:
    """Return `values` divided by their row sums. A row of zeros is unchanged."""
    return values / (values.sum(axis=1, keepdims=True) + _EPSILON)


def get_word_smoothing(num_topics: int) -> float:
    """Return the pseudocount of each word in each of `num_topics` word distributions."""
    return min(0.1, 2 / num_topics)


def get_noise_scale(tokens: Any) -> Any:
    """Return the relative size of the sampling error in the proportions of documents with `tokens` tokens."""
    return (tokens + 10) ** -0.5


def count_expected_tokens(counts: BatchCounts, row_weights: Array, column_weights: Array) -> Array:
    """Divide each count among the topics in proportion to `row_weights * column_weights`: the E-step of EM.

    Args:
        counts: (rows, columns). Rows are documents, or words for the transposed counts.
        row_weights: (rows, topics).
        column_weights: (columns, topics).

    Returns:
        The expected count of each row in each topic, (rows, topics).
    """
    return row_weights * (counts.divide_by_product(row_weights, column_weights) @ column_weights)


def infer_topic_weights(mixture: Mixture, counts: BatchCounts, tokens: Array) -> Array:
    """Estimate each document's prior over the topics of its tokens, by over-relaxed EM from the corpus's proportions.

    Words count by `mixture.word_weights`, since the frequencies of uninformative words vary with style. Dividing by
    each topic's expected weight keeps the estimate consistent.

    Args:
        mixture: The fitted read-out.
        counts: (documents, words).
        tokens: The documents' lengths, (documents,).

    Returns:
        Unnormalised weights, (documents, topics).
    """
    phi, prior = mixture.word_probabilities, mixture.prior
    expected_weight = mixture.word_weights @ phi + _EPSILON
    weighted = counts.scale_columns(mixture.word_weights)
    weights = prior[None]
    for step in range(_WEIGHTED_STEPS):
        if step:
            expected = count_expected_tokens(weighted, weights, phi)
        else:  # all documents share the weights, so the normaliser depends on the word alone
            expected = weights * (weighted.scale_columns(1 / (phi @ prior + _EPSILON)) @ phi)
        updated = normalize_rows(expected / expected_weight + _PRIOR_TOKENS * prior)
        weights = normalize_rows(updated * (updated / (weights + _EPSILON)))  # twice EM's step, on the log scale
    return weights * weights.__array_namespace__().exp(get_noise_scale(tokens)[:, None] * mixture.length_correction)


def get_prior_fraction(mixture: Mixture, tokens: Any) -> Any:
    """Return the fraction of each token that follows `mixture.prior` in documents of length `tokens`: 1 at length 0."""
    return 1 / (1 + (tokens / mixture.shrinkage_length) ** 2)


def infer_proportions(mixture: Mixture, counts: BatchCounts, tokens: Array) -> Array:
    """Return the expected fraction of each document's tokens in each topic.

    Args:
        mixture: The fitted read-out.
        counts: (documents, words).
        tokens: The documents' lengths, (documents,).

    Returns:
        (documents, topics), with rows that sum to 1.
    """
    expected = count_expected_tokens(counts, infer_topic_weights(mixture, counts, tokens), mixture.word_probabilities)
    prior_fraction = get_prior_fraction(mixture, tokens)[:, None]
    return (1 - prior_fraction) * normalize_rows(expected) + prior_fraction * mixture.prior


def predict_mixture_words(mixture: Mixture, counts: BatchCounts, tokens: Array) -> Array:
    """Return the distribution under `mixture` of a further token, given `counts` and `tokens`: (documents, words)."""
    expected = infer_proportions(mixture, counts, tokens) * tokens[:, None]
    return normalize_rows(expected + _PREDICTIVE_PRIOR_TOKENS * mixture.prior) @ mixture.word_probabilities.T
