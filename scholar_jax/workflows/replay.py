"""Documents sampled from a model, which stand in for its training corpus during an update (generative replay)."""

import numpy as np
from scipy.sparse import csr_array, vstack
from scipy.special import softmax

from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.inference.embedding_prior import withhold_vectors
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_posteriors
from scholar_jax.io.threads import map_in_threads
from scholar_jax.metadata.encoder import CovariateEncoding, MetadataRows
from scholar_jax.workflows.retraining import make_dense_dataset, replace_labels_with_predictions

_BLOCK_CELLS = 2**22


def _sample_covariate(covariate: CovariateEncoding, num_documents: int, rng: np.random.Generator) -> np.ndarray:
    if covariate.kind == "real":
        return rng.standard_normal((num_documents, 1))
    frequencies = np.array(covariate.frequencies)
    if covariate.kind == "multilabel":
        return (rng.random((num_documents, covariate.width)) < frequencies) - frequencies
    weights = np.maximum(frequencies, 0.1 / len(frequencies))  # a level from an earlier update has the frequency 0
    return covariate.get_level_vectors()[rng.choice(len(weights), num_documents, p=weights / weights.sum())]


def _sample_counts(logits: np.ndarray, lengths: np.ndarray, rng: np.random.Generator) -> csr_array:
    """Draw `lengths` tokens from the softmax of each row of `logits`, by inverting one cumulative distribution."""
    rows, num_words = np.repeat(np.arange(len(lengths)), lengths), logits.shape[1]
    cumulative = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(dtype=float)
    bounds = np.append(0, cumulative[num_words - 1 :: num_words])
    words = np.searchsorted(cumulative, bounds[rows] + rng.random(len(rows)) * np.diff(bounds)[rows]) - rows * num_words
    return csr_array((np.ones(len(rows), np.float32), (rows, words.clip(0, num_words - 1))), logits.shape)


def _make_dataset(fitted: FittedModel, counts: csr_array, covariates: np.ndarray) -> EncodedDataset:
    prevalence = np.zeros((len(covariates), fitted.metadata.num_prevalence), np.float32)
    extras = withhold_vectors(counts, len(fitted.embedding_prior.center)) if fitted.embedding_prior else None
    return make_dense_dataset(fitted, counts, MetadataRows(covariates, prevalence, ()), extras)


def sample_replay_documents(fitted: FittedModel, lengths: np.ndarray, rng: np.random.Generator) -> EncodedDataset:
    """Sample θ from the prior, covariates from their training distribution, and then words from Eq. 1.

    Args:
        fitted: The model.
        lengths: The number of tokens of each document, (documents,).
        rng: The source of randomness.

    Returns:
        The documents, with average prevalence terms, and with the model's predictions as their labels.
    """
    columns = [_sample_covariate(covariate, len(lengths), rng) for covariate in fitted.metadata.covariates]
    covariates = np.hstack([np.zeros((len(lengths), 0)), *columns], dtype=np.float32)
    empty_document = csr_array((1, len(fitted.vocabulary)), dtype=np.float32)
    prior = infer_posteriors(fitted, _make_dataset(fitted, empty_document, 0 * covariates[:1]))
    noise = rng.standard_normal((len(lengths), fitted.settings.num_topics))
    theta = softmax(prior.mean + np.exp(prior.log_var / 2) * noise, axis=1)
    size = int(np.clip(_BLOCK_CELLS // len(fitted.vocabulary), 8, 256))
    generators = rng.spawn(-(-len(lengths) // size))

    def sample_block(index: int) -> csr_array:
        rows = np.arange(index * size, (index + 1) * size) % len(lengths)  # one compiled shape
        logits = fitted.compute_logits(theta[rows], covariates[rows] if columns else None)
        return _sample_counts(logits, lengths[rows], generators[index])

    blocks = [sample_block(0), *map_in_threads(sample_block, range(1, len(generators)))]  # the first one compiles
    return replace_labels_with_predictions(
        fitted, _make_dataset(fitted, vstack(blocks, format="csr")[: len(lengths)], covariates)
    )
