"""Fitting the centroids and the read-out of a model with embeddings. Neither sees a label or a prevalence term."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.inference.embedding_clusters import Concepts, JointSpace, find_principal_axes
from scholar_jax.inference.embedding_prior import (
    Blend,
    DocumentBlock,
    EmbeddingPrior,
    center_vectors,
    compute_tfidf,
    iterate_blocks,
    whiten_vectors,
)
from scholar_jax.inference.embedding_readout import estimate_word_probabilities
from scholar_jax.inference.mixture import compute_shrinkage_length, compute_word_weights, find_dominant_topics
from scholar_jax.model.proportions import Mixture
from scholar_jax.text.sentence_encoder import normalize_vectors
from scholar_jax.training.initializers import sample_rows
from scholar_jax.training.keyword_start import assign_concepts

_MAX_AXES, _WHITENING_EXPONENT = 128, 0.35  # 0.5 would whiten fully
MEMBERSHIP_SHARPNESS = 3.0
_BLEND = Blend(max_sharpness=4, min_sharpness=0, word_exponent=1.5, half_weight_tokens=10)
_MAX_SAMPLE_CELLS = 20_000_000
_KEYWORD_EXPANSION = 3.0  # limits a concept's documents to this multiple of those that words alone give it
_SEEDS_PER_TOPIC, _MIN_SEEDS, _MAX_SEEDS = 0.25, 3, 200  # a sentence's nearest documents, per average topic's
# A sentence is absent if its nearest documents are below both this cosine and this fraction of a document's own.
_MIN_SIMILARITY, _MIN_RELATIVE_SIMILARITY = 0.3, 0.65
_REFERENCE_DOCUMENTS = 200


class Codebook(NamedTuple):
    """The concepts of `keywords`."""

    indicators: np.ndarray  # (concepts, words), nonzero at each concept's keywords
    sentences: list[np.ndarray]  # the embeddings of each concept's sentences, (sentences, width)


def compute_idf(counts: csr_array, num_documents: float) -> np.ndarray:
    """Return the inverse document frequency of each word of `counts` in a corpus of `num_documents`."""
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.log((num_documents + 1) / (frequencies + 0.5)).astype(np.float32)


def _compute_axis_scales(centered: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return factors that shrink the directions of most variance, which otherwise decide the clusters alone."""
    variances = ((centered @ axes) ** 2).mean(axis=0) + 1 / centered.shape[1]
    return (variances / variances.min()) ** -_WHITENING_EXPONENT


def _find_sentence_seeds(vectors: np.ndarray, sentences: np.ndarray, num_topics: int) -> np.ndarray:
    """Return a mask of the nearest of `vectors` to each of `sentences`, unless even they are unrelated to it."""
    count = min(int(np.clip(_SEEDS_PER_TOPIC * len(vectors) / num_topics, _MIN_SEEDS, _MAX_SEEDS)), len(vectors) - 1)
    reference = vectors[:: math.ceil(len(vectors) / _REFERENCE_DOCUMENTS)] @ vectors.T
    typical = np.median(np.sort(reference, axis=1)[:, -count - 1 : -1].mean(axis=1))  # without the document itself
    is_seed = np.zeros(len(vectors), bool)
    for similarities in sentences @ vectors.T:
        nearest = np.argsort(similarities)[-count:]
        is_seed[nearest] |= similarities[nearest].mean() >= min(_MIN_SIMILARITY, _MIN_RELATIVE_SIMILARITY * typical)
    return is_seed


def _find_concepts(
    counts: csr_array, centered: np.ndarray, center: np.ndarray, codebook: Codebook, num_topics: int
) -> Concepts:
    """Return the seeds of every concept of `codebook`. Those of an absent concept are 0."""
    indicators = codebook.indicators
    seeds, max_sizes = np.zeros((len(centered), len(indicators)), np.float32), np.ones(len(indicators))
    if indicators.any():
        sizes = assign_concepts(counts, indicators, num_topics).mean(axis=0)
        hits = counts.log1p() @ indicators.T * (sizes > 0)
        seeds += hits / np.maximum(hits.sum(axis=1, keepdims=True), 1e-9)
        max_sizes = np.minimum(_KEYWORD_EXPANSION * sizes, 1)
    for concept, sentences in enumerate(codebook.sentences):
        if (
            len(sentences)
            and (mask := _find_sentence_seeds(centered, center_vectors(sentences, center), num_topics)).any()
        ):
            seeds[:, concept] += mask
            max_sizes[concept] = 1
    return Concepts(seeds, max_sizes)


def fit_embedding_prior(
    block: DocumentBlock,
    num_topics: int,
    seed: int,
    *,
    design: np.ndarray | None = None,
    codebook: Codebook | None = None,
    prune: bool = True,
) -> EmbeddingPrior | None:
    """Cluster documents by their embeddings and their words.

    Args:
        block: The training documents, none of them without words.
        num_topics: The number of concepts and free topics.
        seed: The seed of the starts.
        design: Covariates and languages, which no topic may copy: (documents, columns).
        codebook: The concepts of the first topics.
        prune: Whether a free topic with almost no document is inactive. An absent concept always is.

    Returns:
        The prior, or None if there is no free topic and every concept is absent.
    """
    center = normalize_vectors(block.vectors).mean(axis=0)
    centered, idf = center_vectors(block.vectors, center), compute_idf(block.counts, len(block.vectors))
    axes = find_principal_axes(centered, _MAX_AXES)
    axis_scales, tfidf = _compute_axis_scales(centered, axes), compute_tfidf(block.counts, idf)
    topics, concepts, num_concepts = np.arange(num_topics), None, 0
    if codebook is not None:
        seeds, max_sizes = _find_concepts(block.counts, centered, center, codebook, num_topics)
        is_present = seeds.any(axis=0)
        topics, num_concepts = np.delete(topics, np.flatnonzero(~is_present)), int(is_present.sum())
        concepts = Concepts(seeds[:, is_present], max_sizes[is_present]) if num_concepts else None
    if not len(topics):
        return None
    space = JointSpace(whiten_vectors(centered, axes, axis_scales), tfidf, design)
    clustering = space.cluster(len(topics), seed, concepts, centered)
    is_kept = find_dominant_topics(clustering.memberships, len(topics)) | (not prune)
    by_size = num_concepts + np.argsort(-clustering.memberships.sum(axis=0)[num_concepts:], kind="stable")
    clusters = np.concatenate([np.arange(num_concepts), by_size])
    clusters, topics = clusters[is_kept[clusters]], topics[is_kept[clusters]]
    return EmbeddingPrior(
        center=center,
        axes=axes,
        axis_scales=axis_scales,
        idf=idf,
        tfidf_center=tfidf.mean(axis=0),
        vector_sums=clustering.sums[0][:, clusters],
        tfidf_sums=clustering.sums[1][:, clusters],
        scales=clustering.scales,
        offsets=clustering.offsets[clusters],
        membership=np.eye(num_topics, dtype=np.float32)[topics],
        num_documents=np.array(len(centered)),
        blend=np.array(_BLEND, np.float32),
    )


def infer_memberships(prior: EmbeddingPrior, inputs: EncodedDataset, rows: np.ndarray) -> np.ndarray:
    """Return the nearly exclusive membership under `prior` of `rows` of `inputs`, (documents, topics)."""
    memberships = np.empty((len(rows), prior.membership.shape[1]), np.float32)
    for span, block in iterate_blocks(inputs, rows):
        memberships[span] = prior.compute_probabilities(block, MEMBERSHIP_SHARPNESS)
    return memberships


def make_mixture(phi: np.ndarray, masses: np.ndarray, shrinkage_length: float) -> Mixture:
    """Return the read-out with `phi`, (words, topics), the topics' `masses` and `shrinkage_length`."""
    shares = (masses / masses.sum()).astype(np.float32)
    word_weights = compute_word_weights(phi, shares, np.ones(len(phi), np.float32))
    return Mixture(phi, shares, np.asarray(word_weights), np.zeros_like(shares), np.float32(shrinkage_length))


def fit_embedded_mixture(prior: EmbeddingPrior, inputs: EncodedDataset, rows: np.ndarray, seed: int) -> Mixture:
    """Fit each topic's word distribution under `prior`, on a sample of `rows` of `inputs` that `seed` draws."""
    rows = sample_rows(inputs.counts, rows, _MAX_SAMPLE_CELLS, prior.membership.shape[1] / 4 + 64, seed)
    counts, memberships = inputs.counts.take(rows), infer_memberships(prior, inputs, rows)
    phi = estimate_word_probabilities(counts, memberships)
    return make_mixture(phi, memberships.sum(axis=0, dtype=float), compute_shrinkage_length(counts))
