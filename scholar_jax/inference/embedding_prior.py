"""Each document's prior over topics, from its embedding and its tf-idf vector, and the proportions that follow.

Everything here runs in NumPy: it is a few products with narrow matrices, which take less time than compiling them.
"""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import softmax

from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.text.sentence_encoder import normalize_vectors

# Entries of `extras`: two of a corpus, and the one that replaces them in a batch.
VECTORS, WORD_RELIANCE, FEATURES = "document_embeddings", "word_reliance", "embedding_features"
_MISSING_EMBEDDINGS = (
    "This model was trained with embeddings, so it needs a vector for each document: give document_embeddings, or "
    "give text and the sentence_encoder that made the vectors."
)
_BLOCK_DOCUMENTS, _MAX_CACHED_CELLS = 2048, 5_000_000
_TYPICAL_TOKENS = 3  # added to each document, so that the known fraction of a short one is not extreme
_MAX_FEATURES, _FEATURE_SCALE = 64, 4.0
_MIN_LOG_RATIO = -10.0  # of a topic's prior to the largest, as an input of the network


class DocumentBlock(NamedTuple):
    """Some documents of a model with embeddings."""

    counts: csr_array  # (documents, words)
    vectors: np.ndarray  # (documents, width), as they were given
    reliance: np.ndarray  # (documents,) the weight of the words: 0 without any, and 1 unless most are unknown


class Blend(NamedTuple):
    """How the read-out combines a document's similarities to the centroids with the estimate from its words."""

    max_sharpness: float  # the factor on the similarities of a document without words
    min_sharpness: float  # and on those of a very long one
    word_exponent: float  # on the estimate from the words of a very long document
    half_weight_tokens: float  # the length at which both are halfway to their values for a very long document


def make_embedding_extras(corpus: Corpus, training_oov_rate: float) -> dict[str, np.ndarray]:
    """Return the vectors of `corpus`, and the reliance on each document's words.

    A text in another language has a few words that the vocabulary spells alike, and they must not decide its topics.
    So the reliance falls once a document's known fraction of tokens is under half of 1 - `training_oov_rate`.
    """
    if corpus.embeddings is None:
        raise ScholarError(_MISSING_EMBEDDINGS)
    reliance = (corpus.counts.distinct > 0).astype(np.float32)
    if corpus.content_tokens is not None:
        typical = 1 - training_oov_rate
        known = (corpus.counts.tokens + _TYPICAL_TOKENS * typical) / (corpus.content_tokens + _TYPICAL_TOKENS)
        reliance *= np.minimum(2 * known / typical, 1) ** 2
    return {VECTORS: corpus.embeddings.vectors, WORD_RELIANCE: reliance}


def withhold_vectors(counts: csr_array, width: int) -> dict[str, np.ndarray]:
    """Return the extras of documents that have `counts` but no text, for vectors of `width`."""
    vectors = np.broadcast_to(np.float32(0), (counts.shape[0], width))
    return {VECTORS: vectors, WORD_RELIANCE: np.sign(np.diff(counts.indptr)).astype(np.float32)}


def read_block(inputs: EncodedDataset, rows: np.ndarray) -> DocumentBlock:
    """Return the documents at `rows` of `inputs`.

    A vector describes the whole text. If `inputs` has only a part of each document's tokens, as in document completion,
    the vector would reveal the other part, so it is withheld.
    """
    if not inputs.extras or VECTORS not in inputs.extras:
        raise ScholarError(_MISSING_EMBEDDINGS)
    counts, extras = inputs.counts.take(rows), inputs.extras
    if inputs.metadata_rows is not None:
        extras, rows = withhold_vectors(counts, extras[VECTORS].shape[1]), np.arange(len(rows))
    return DocumentBlock(counts, extras[VECTORS][rows], extras[WORD_RELIANCE][rows])


def iterate_blocks(inputs: EncodedDataset, rows: np.ndarray) -> Iterator[tuple[slice, DocumentBlock]]:
    """Yield the documents at `rows` of `inputs` in blocks of bounded size, each after its slice of `rows`."""
    for start in range(0, len(rows), _BLOCK_DOCUMENTS):
        span = slice(start, start + _BLOCK_DOCUMENTS)
        yield span, read_block(inputs, rows[span])


def center_vectors(vectors: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Return the directions of `vectors`, (documents, width), from `center` on the unit sphere. Zeros stay zeros."""
    vectors = normalize_vectors(vectors)
    return normalize_vectors(vectors - center * vectors.any(axis=1, keepdims=True))


def whiten_vectors(centered: np.ndarray, axes: np.ndarray, axis_scales: np.ndarray) -> np.ndarray:
    """Return the directions of `centered`, (documents, width), scaled by `axis_scales` along `axes`, (width, axes)."""
    return normalize_vectors(centered - (centered @ axes * (1 - axis_scales)) @ axes.T)


def compute_tfidf(counts: csr_array, idf: np.ndarray) -> csr_array:
    """Return the log of `counts`, (documents, words), times `idf`, (words,), in rows of length 1."""
    weighted = counts.log1p() @ diags_array(idf)
    return csr_array(diags_array((weighted.power(2).sum(axis=1) + 1e-30) ** -0.5) @ weighted, dtype=np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class EmbeddingPrior:
    """Centroids of documents. A topic has one component, or several after a merge, or none if it is inactive.

    Attributes:
        center: The mean of the training documents' unit vectors, (width,).
        axes: The leading principal axes of the centred vectors, (width, axes).
        axis_scales: The factors that whiten a centred vector in part, (axes,).
        idf: (words,).
        tfidf_center: The mean tf-idf vector, (words,).
        vector_sums: The sum of each component's whitened vectors, (width, components).
        tfidf_sums: The sum of its centred tf-idf vectors, (words, components).
        scales: The factors on the two cosines, which give the scores a standard deviation of about 1.
        offsets: Added to the scores, (components,).
        membership: 1 where a component belongs to a topic, (components, topics).
        num_documents: The number of documents in the sums.
        blend: The values of a `Blend`. The default is that of a saved model without this array.
    """

    center: np.ndarray
    axes: np.ndarray
    axis_scales: np.ndarray
    idf: np.ndarray
    tfidf_center: np.ndarray
    vector_sums: np.ndarray
    tfidf_sums: np.ndarray
    scales: np.ndarray
    offsets: np.ndarray
    membership: np.ndarray
    num_documents: np.ndarray
    blend: np.ndarray = dataclasses.field(default_factory=lambda: np.array(Blend(1.4, 0.4, 1, 25), np.float32))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fields by name, for `FittedModel.embedding_arrays`."""
        return {field.name: np.asarray(getattr(self, field.name), np.float32) for field in dataclasses.fields(self)}

    @property
    def num_features(self) -> int:
        """The number of the network's inputs that come from the vector alone."""
        return min(len(self.axis_scales), _MAX_FEATURES) + 1

    def transform_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Return `vectors`, (documents, width), centred and whitened as in training."""
        return whiten_vectors(center_vectors(vectors, self.center), self.axes, self.axis_scales)

    @cached_property
    def _weights(self) -> list[np.ndarray]:
        pairs = zip(self.scales, (self.vector_sums, self.tfidf_sums), strict=True)
        return [np.ascontiguousarray(scale * normalize_vectors(sums.T).T) for scale, sums in pairs]

    def compute_scores(self, block: DocumentBlock, transformed: np.ndarray | None = None) -> np.ndarray:
        """Return the similarities of `block`, (documents, components). `transformed` saves `transform_vectors`."""
        vector_weights, word_weights = self._weights
        by_words = compute_tfidf(block.counts, self.idf) @ word_weights - self.tfidf_center @ word_weights
        by_vector = (self.transform_vectors(block.vectors) if transformed is None else transformed) @ vector_weights
        return (by_vector + block.reliance[:, None] * by_words + self.offsets).astype(np.float32)

    def compute_probabilities(self, block: DocumentBlock, sharpness: float | np.ndarray) -> np.ndarray:
        """Return the prior of `block`, (documents, topics), from its scores times `sharpness`, which broadcasts."""
        return softmax(sharpness * self.compute_scores(block), axis=1) @ self.membership

    def compute_features(self, block: DocumentBlock) -> np.ndarray:
        """Return the network's input for `block`: the centred log prior, the reliance, and `num_features` more.

        The last feature is 1 if the document has a vector.
        """
        transformed = self.transform_vectors(block.vectors)
        probabilities = softmax(self.compute_scores(block, transformed), axis=1) @ self.membership
        logits = np.log(np.maximum(probabilities / probabilities.max(axis=1, keepdims=True), np.exp(_MIN_LOG_RATIO)))
        logits -= logits[:, self.membership.any(axis=0)].mean(axis=1, keepdims=True)
        projected = transformed @ (_FEATURE_SCALE * self.axes[:, :_MAX_FEATURES])
        return np.column_stack([logits, block.reliance, projected, block.vectors.any(axis=1)]).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class _FeatureView:
    """`compute_features` as an array whose rows are computed when a batch reads them."""

    prior: EmbeddingPrior
    inputs: EncodedDataset
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.inputs.counts), self.prior.membership.shape[1] + 1 + self.prior.num_features

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(rows, return_inverse=True)
        if (metadata_rows := self.inputs.metadata_rows) is not None:  # a batch reads extras at these rows
            order = np.argsort(metadata_rows)
            distinct = order[np.searchsorted(metadata_rows, distinct, sorter=order)]
        features = np.empty((len(distinct), self.shape[1]), np.float32)
        for span, block in iterate_blocks(self.inputs, distinct):
            features[span] = self.prior.compute_features(block)
        return features[inverse]


def add_network_features(
    prior: EmbeddingPrior | None, inputs: EncodedDataset, *, cache: bool = False
) -> EncodedDataset:
    """Return `inputs` with the features under `prior` in place of the vectors; without a prior, unchanged.

    With `cache`, the features of a small corpus are computed now, since training reads each of them many times.
    """
    if prior is None:
        return inputs
    extras: dict = {name: x for name, x in (inputs.extras or {}).items() if name not in (VECTORS, WORD_RELIANCE)}
    view = _FeatureView(prior, inputs)
    extras[FEATURES] = view[np.arange(view.shape[0])] if cache and np.prod(view.shape) <= _MAX_CACHED_CELLS else view
    return dataclasses.replace(inputs, extras=extras)
