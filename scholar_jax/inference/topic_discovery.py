"""Finding the documents of further topics: the parts of one topic, or subjects that a model lacks."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax

from scholar_jax.errors import ScholarError
from scholar_jax.training.spectral import init_doc_topics

_BLOCK_CELLS = 2**22
_RANDOM_STARTS, _EM_STEPS = 4, 30
_MAX_EFFECTIVE_TOKENS = 15  # a document's tokens are correlated, so it counts as at most this many
_MIN_DOCUMENTS_PER_PART = 2
_EXISTING_LOG_ODDS = 2  # the prior log odds that the existing topics account for a document


def _get_cell_rows(counts: csr_array) -> np.ndarray:
    return np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))


def _replace_values(counts: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values.astype(np.float32), counts.indices, counts.indptr), counts.shape)


def _compute_cell_probabilities(counts: csr_array, shares: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Return `shares @ phi.T` at the stored entries of `counts`, for `phi` of shape (words, topics)."""
    rows, size = _get_cell_rows(counts), max(_BLOCK_CELLS // phi.shape[1], 1)
    blocks = (slice(start, start + size) for start in range(0, counts.nnz, size))
    return np.concatenate([np.einsum("ck,ck->c", shares[rows[x]], phi[counts.indices[x]]) for x in blocks]) + 1e-30


def _estimate_distributions(counts: csr_array, memberships: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return the word distribution of each column of `memberships`, smoothed towards `base`: (words, columns)."""
    expected = counts.T @ memberships + (0.1 * len(base) * base)[:, None]
    return expected / expected.sum(axis=0)


def _cluster_documents(counts: csr_array, num_parts: int, seed: int) -> np.ndarray:
    """Fit a mixture of multinomials from several starts, and return the best one's log φ, (words, parts)."""
    lengths, base = counts.sum(axis=1), counts.sum(axis=0) + 1e-3
    tempered = _replace_values(
        counts, counts.data * np.minimum(_MAX_EFFECTIVE_TOKENS / lengths, 1)[_get_cell_rows(counts)]
    )
    rng, base = np.random.default_rng(seed), base / base.sum()
    starts = [init_doc_topics(counts, None, num_parts, seed)]
    starts += [rng.dirichlet(np.ones(num_parts), len(lengths)) for _ in range(_RANDOM_STARTS)]

    def run_em(memberships: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(_EM_STEPS):
            log_phi = np.log(_estimate_distributions(tempered, memberships, base))
            scores = tempered @ log_phi
            memberships = softmax(scores, axis=1)
        return logsumexp(scores, axis=1).sum(), log_phi

    return max(map(run_em, starts), key=lambda result: result[0])[1]


def _attribute_to_topic(counts: csr_array, shares: np.ndarray, phi: np.ndarray, topic: int) -> csr_array:
    in_topic = shares[_get_cell_rows(counts), topic] * phi[counts.indices, topic]
    return _replace_values(counts, counts.data * in_topic / _compute_cell_probabilities(counts, shares, phi))


def divide_words(
    counts: csr_array, shares: np.ndarray, phi: np.ndarray, topic: int, by_document: np.ndarray
) -> np.ndarray:
    """Return each word's fraction in each part, (words, parts), given `by_document`, (documents, parts).

    `counts`, `shares`, `phi` and `topic` are as for `divide_topic`.
    """
    expected = _attribute_to_topic(counts, shares, phi, topic).T @ by_document
    expected += expected.sum(axis=0) / expected.sum() + 1e-6
    return expected / expected.sum(axis=1, keepdims=True)


def divide_topic(
    counts: csr_array, shares: np.ndarray, phi: np.ndarray, topic: int, num_parts: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster documents by their tokens in one topic.

    Args:
        counts: (documents, words), with no empty document.
        shares: (documents, topics).
        phi: The topics' word distributions, (words, topics).
        topic: The topic to divide.
        num_parts: The number of parts.
        seed: The seed of the starts.

    Returns:
        The fraction of the topic in each part, for each document, (documents, parts), and for each word,
        (words, parts). The largest part comes first.
    """
    attributed = _attribute_to_topic(counts, shares, phi, topic)
    rows = np.flatnonzero((shares[:, topic] >= shares[:, topic].mean()) & (attributed.sum(axis=1) > 1e-3))
    if len(rows) < _MIN_DOCUMENTS_PER_PART * num_parts:
        raise ScholarError(
            f"Topic {topic} has an above-average share in {len(rows):,} of these documents, but num_parts={num_parts} "
            f"needs at least {_MIN_DOCUMENTS_PER_PART * num_parts:,}."
        )
    damped = attributed.log1p()
    scores = damped @ _cluster_documents(damped[rows], num_parts, seed)
    by_document = softmax(scores * np.minimum(_MAX_EFFECTIVE_TOKENS / (damped.sum(axis=1) + 1e-9), 1)[:, None], axis=1)
    by_document = by_document[:, np.argsort(-attributed.sum(axis=1) @ by_document, kind="stable")]
    return by_document, divide_words(counts, shares, phi, topic, by_document)


def find_new_topics(counts: csr_array, shares: np.ndarray, phi: np.ndarray, num_new: int, seed: int) -> np.ndarray:
    """Choose greedily, among coarse and fine spectral topics of `counts`, those that add most to the likelihood.

    Args:
        counts: (documents, words), with no empty document.
        shares: The documents' proportions under the existing topics, (documents, topics).
        phi: The existing topics' word distributions, (words, topics).
        num_new: The number of topics to find.
        seed: The seed of the decomposition.

    Returns:
        Each document's membership of each new topic, (documents, new topics). A row sums to at most 1.
    """
    damped, existing = counts.log1p(), _compute_cell_probabilities(counts, shares, phi)
    lengths, base = damped.sum(axis=1), phi @ shares.mean(axis=0)

    def compute_gains(memberships: np.ndarray) -> np.ndarray:
        """Return each document's log-likelihood gain from giving half of its tokens to each candidate."""
        candidates = _estimate_distributions(damped, memberships, base).T
        cell_gains = (damped.data * np.log((1 + x[counts.indices] / existing) / 2) for x in candidates)
        return np.column_stack([np.add.reduceat(x, counts.indptr[:-1]) for x in cell_gains])

    ranks = {num_new, max(min(phi.shape[1] + num_new, counts.shape[0] // 10), num_new)}
    candidates = np.hstack([init_doc_topics(counts, None, rank, seed) for rank in sorted(ranks)])
    gains, best, selected_indices = compute_gains(candidates), np.zeros(len(lengths)), list[int]()
    for _ in range(num_new):
        totals = np.maximum(gains, best[:, None]).sum(axis=0)
        totals[selected_indices] = -np.inf
        selected_indices.append(int(totals.argmax()))
        best = np.maximum(best, gains[:, selected_indices[-1]])
    scores = gains[:, selected_indices] * np.minimum(_MAX_EFFECTIVE_TOKENS / lengths, 1)[:, None]
    return softmax(np.column_stack([scores, np.full(len(scores), _EXISTING_LOG_ODDS)]), axis=1)[:, :-1]
