"""Changing the centroids of a model with embeddings: merging, dropping, splitting, and adding new documents."""

import dataclasses

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_clusters import Clustering, JointSpace
from scholar_jax.inference.embedding_fit import MEMBERSHIP_SHARPNESS, compute_idf
from scholar_jax.inference.embedding_prior import DocumentBlock, EmbeddingPrior, compute_tfidf

_MIN_DOCUMENTS_PER_PART = 2
_OUTLIER_FRACTIONS = (0.5, 0.15)  # of the new documents, from which further topics start


def _make_space(prior: EmbeddingPrior, block: DocumentBlock, rows: np.ndarray | slice = slice(None)) -> JointSpace:
    """Return `rows` of `block` in the coordinates of `prior`, with its origin."""
    vectors, tfidf = prior.transform_vectors(block.vectors[rows]), compute_tfidf(block.counts[rows], prior.idf)
    return JointSpace(vectors, tfidf, tfidf_center=prior.tfidf_center)


def _cluster_subset(space: JointSpace, num_clusters: int, seed: int) -> np.ndarray:
    """Return the memberships of the documents of `space` around their own mean, with the largest cluster first."""
    memberships = dataclasses.replace(space, tfidf_center=None).cluster(num_clusters, seed).memberships
    return memberships[:, np.argsort(-memberships.sum(axis=0), kind="stable")]


def map_topics(prior: EmbeddingPrior, indicators: np.ndarray) -> EmbeddingPrior:
    """Return `prior` with the topics of `indicators`, (new topics, old topics). A merged topic keeps every centroid."""
    membership = prior.membership @ indicators.T
    is_kept = membership.any(axis=1)
    return dataclasses.replace(
        prior,
        vector_sums=prior.vector_sums[:, is_kept],
        tfidf_sums=prior.tfidf_sums[:, is_kept],
        offsets=prior.offsets[is_kept],
        membership=membership[is_kept],
    )


def _append_components(
    prior: EmbeddingPrior, sums: list[np.ndarray], topics: list[int], offset: float = 0.0
) -> EmbeddingPrior:
    """Return `prior` with a component from `sums` and `offset` for each of `topics`, which may be new numbers."""
    num_topics = max(prior.membership.shape[1], max(topics) + 1)
    membership = np.pad(prior.membership, ((0, 0), (0, num_topics - prior.membership.shape[1])))
    return dataclasses.replace(
        prior,
        vector_sums=np.hstack([prior.vector_sums, sums[0]]),
        tfidf_sums=np.hstack([prior.tfidf_sums, sums[1]]),
        offsets=np.append(prior.offsets, [offset] * len(topics)),
        membership=np.vstack([membership, np.eye(num_topics)[topics]]),
    )


def split_centroid(
    prior: EmbeddingPrior, block: DocumentBlock, parts: list[int], seed: int
) -> tuple[EmbeddingPrior, np.ndarray]:
    """Cluster the documents of one topic.

    Args:
        prior: The centroids.
        block: The documents.
        parts: The topic's number, followed by the new numbers of its other parts.
        seed: The seed of the starts.

    Returns:
        The new prior, under which the parts are together the nearest to as many documents as the topic was; and the
        fraction of the topic in each part, (documents, parts). The largest part comes first.
    """
    rows = np.flatnonzero(prior.membership[prior.compute_scores(block).argmax(axis=1), parts[0]])
    if len(rows) < (required := _MIN_DOCUMENTS_PER_PART * len(parts)):
        raise ScholarError(
            f"Topic {parts[0]} is the nearest to {len(rows):,} of these documents, but num_parts={len(parts)} needs at "
            f"least {required:,}."
        )
    space = _make_space(prior, block, rows)
    sums = space.compute_sums(_cluster_subset(space, len(parts), seed))
    sums = [x * prior.num_documents / len(block.vectors) for x in sums]
    others = map_topics(prior, np.diag(np.arange(prior.membership.shape[1]) != parts[0]))
    scores, other_scores = np.split(_append_components(others, sums, parts).compute_scores(block), [-len(parts)], 1)[
        ::-1
    ]
    offset = 0.0
    if other_scores.shape[1]:
        offset = -np.quantile(scores.max(axis=1) - other_scores.max(axis=1), 1 - len(rows) / len(scores))
    return _append_components(others, sums, parts, offset), softmax(MEMBERSHIP_SHARPNESS * scores, axis=1)


def add_words(prior: EmbeddingPrior, counts: csr_array, num_documents: float) -> EmbeddingPrior:
    """Return `prior` with the further words of `counts`, taken as all their uses in `num_documents`, at weight 0."""
    padding = (0, counts.shape[1] - len(prior.idf))
    return dataclasses.replace(
        prior,
        idf=np.append(prior.idf, compute_idf(counts, num_documents)[len(prior.idf) :]),
        tfidf_center=np.pad(prior.tfidf_center, padding),
        tfidf_sums=np.pad(prior.tfidf_sums, (padding, (0, 0))),
    )


def update_centroids(
    prior: EmbeddingPrior, block: DocumentBlock, old_documents: float, num_new_topics: int, seed: int
) -> EmbeddingPrior:
    """Continue the clustering on new documents, with the sums of the earlier ones held fixed.

    Args:
        prior: The centroids, over the words of `block`.
        block: The new documents.
        old_documents: The weight of the earlier documents, as their number.
        num_new_topics: The number of topics to append. They start from the documents that fit the others worst.
        seed: The seed of the starts.
    """
    scores, num_topics = prior.compute_scores(block), prior.membership.shape[1]
    memberships = np.pad(softmax(MEMBERSHIP_SHARPNESS * scores, axis=1), ((0, 0), (0, num_new_topics)))
    starts = []
    for fraction in _OUTLIER_FRACTIONS if num_new_topics else ():
        count = max(round(fraction * len(scores)), _MIN_DOCUMENTS_PER_PART * num_new_topics)
        rows, start = np.argsort(scores.max(axis=1))[:count], memberships.copy()
        clusters = _cluster_subset(_make_space(prior, block, rows), num_new_topics, seed)
        start[rows] = np.pad(clusters, ((0, 0), (scores.shape[1], 0)))
        starts.append(start)
    if num_new_topics:
        empty = [np.zeros((len(x), num_new_topics), np.float32) for x in (prior.vector_sums, prior.tfidf_sums)]
        prior = _append_components(prior, empty, list(range(num_topics, num_topics + num_new_topics)))
    sums = [x * old_documents / prior.num_documents for x in (prior.vector_sums, prior.tfidf_sums)]
    earlier = Clustering(memberships[:0], sums, prior.scales, prior.offsets, np.zeros(2))
    vector_sums, tfidf_sums = _make_space(prior, block).refine_best(starts or [memberships], earlier=earlier).sums
    num_documents = np.array(old_documents + len(scores))
    return dataclasses.replace(prior, vector_sums=vector_sums, tfidf_sums=tfidf_sums, num_documents=num_documents)
