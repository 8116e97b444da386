"""Adjusting the read-out of token proportions to a merge, or to new documents."""

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.mixture import WordEstimator, compute_word_weights, infer_for_counts
from scholar_jax.inference.topic_discovery import find_new_topics
from scholar_jax.model.proportions import Mixture

_ROUNDS, _STEPS_PER_ROUND = 3, 2
_EQUALIZING_STEPS, _REGRESSION_STEPS, _STEP_SIZE = 10, 2, 2


def balance_merged_topic(
    resized: FittedModel, merged: Mixture, old: Mixture, topics: list[int], counts: csr_array, old_shares: np.ndarray
) -> Mixture:
    """Rescale the word weights so that a merged topic responds equally to the tokens of each of its parts.

    Otherwise the part with the more specific words counts for more than its tokens.

    Args:
        resized: A model with the merged number of topics. Only its sizes and settings are read.
        merged: The read-out after the merge.
        old: The read-out before it.
        topics: The old topics that were merged, in ascending order. The first is the merged topic's number.
        counts: (documents, words).
        old_shares: The documents' proportions under `old`, (documents, old topics).

    Returns:
        `merged` with other word weights.
    """
    phi, weights = old.word_probabilities[:, topics], merged.word_weights
    responsibilities = phi * old.prior[topics] / (old.word_probabilities @ old.prior)[:, None]
    for _ in range(_EQUALIZING_STEPS):
        expected_weights = weights @ phi
        weights = weights * np.exp(responsibilities @ np.log(expected_weights.min() / expected_weights))
    design = np.column_stack([old_shares[:, topics], np.ones(len(old_shares))])
    for _ in range(_REGRESSION_STEPS):
        shares = infer_for_counts(resized, merged._replace(word_weights=weights), counts)[:, topics[0]]
        log_slopes = np.log(np.linalg.lstsq(design, shares)[0][:-1].clip(0.5, 2))
        weights = weights * np.exp(responsibilities @ (_STEP_SIZE * (log_slopes.mean() - log_slopes)), dtype=np.float32)
    return merged._replace(word_weights=weights)


def _extend_mixture(mixture: Mixture, new_word_rates: np.ndarray, num_new_topics: int) -> Mixture:
    """Add words that are equally probable in every topic, and topics that are still inactive."""
    phi, padding = mixture.word_probabilities, (0, num_new_topics)
    phi = np.vstack([phi * (1 - new_word_rates.sum()), np.tile(new_word_rates[:, None], phi.shape[1])])
    return mixture._replace(
        word_probabilities=np.column_stack([phi, *[phi @ mixture.prior] * num_new_topics]).astype(np.float32),
        prior=np.pad(mixture.prior, padding),
        word_weights=np.pad(mixture.word_weights, (0, len(new_word_rates))),
        length_correction=np.pad(mixture.length_correction, padding),
    )


def update_mixture(
    resized: FittedModel, mixture: Mixture, counts: csr_array, old_documents: float, old_tokens: np.ndarray
) -> tuple[Mixture, np.ndarray]:
    """Continue EM on new documents, with the expected counts of the earlier documents held fixed.

    Args:
        resized: A model with the updated vocabulary and number of topics. Only its sizes and settings are read.
        mixture: The read-out before the update.
        counts: The new documents, (documents, words), none of them empty.
        old_documents: The number of earlier documents.
        old_tokens: Their number of tokens in each earlier topic, (earlier topics,).

    Returns:
        The read-out, and the proportions of the new documents that it was fitted to, (documents, topics).
    """
    (num_words, num_topics), total_topics = mixture.word_probabilities.shape, resized.settings.num_topics
    padding = ((0, counts.shape[1] - num_words), (0, total_topics - num_topics))
    estimator = WordEstimator(counts, total_topics, np.pad(mixture.word_probabilities * old_tokens, padding))
    # The weights' discount for covariates carries over, as their ratio to the weights without one.
    discounts = mixture.word_weights / compute_word_weights(mixture.word_probabilities, mixture.prior, np.ones(1))
    topical_fractions = np.sqrt(np.pad(discounts / discounts.max(), padding[0], "median")).astype(np.float32)
    new_word_rates = (counts.sum(axis=0)[num_words:] + 0.5) / (old_tokens.sum() + counts.sum() + counts.shape[1])
    mixture = _extend_mixture(mixture, new_word_rates, total_topics - num_topics)
    old_mass = old_documents * mixture.prior
    # Further rounds have no keywords in their objective, and would move keyword topics off their concepts.
    for round_index in range(1 + (total_topics > num_topics) if resized.settings.keywords else _ROUNDS):
        proportions = infer_for_counts(resized, mixture, counts)
        if not round_index and total_topics > num_topics:
            existing = proportions[:, :num_topics], mixture.word_probabilities[:, :num_topics]
            memberships = find_new_topics(counts, *existing, total_topics - num_topics, resized.settings.seed)
            proportions *= 1 - memberships.sum(axis=1, keepdims=True)
            proportions[:, num_topics:] = memberships + 1e-6
        phi = estimator.update(mixture.word_probabilities, proportions, _STEPS_PER_ROUND)
        mass = old_mass + proportions.sum(axis=0, dtype=float)
        prior = (mass / mass.sum()).astype(np.float32)
        word_weights = compute_word_weights(phi, prior, topical_fractions)
        mixture = mixture._replace(word_probabilities=phi, prior=prior, word_weights=word_weights)
    return mixture, proportions
