"""Fitting the read-out of token proportions to a trained model's θ."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array, vstack

from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.data.thinning import thin_counts
from scholar_jax.distributed.arrays import compile_on_accelerator, has_accelerator
from scholar_jax.inference.apply import LARGE_BATCH
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_theta, infer_token_proportions
from scholar_jax.inference.word_estimator import WordEstimator
from scholar_jax.model import Variables
from scholar_jax.model.proportions import Mixture, get_noise_scale
from scholar_jax.training.initializers import sample_rows
from scholar_jax.training.keyword_start import assign_concepts, get_free_share
from scholar_jax.training.word_classes import WORD_CLASSES

_MIN_SAMPLE_CELLS, _MAX_SAMPLE_CELLS = 5_000_000, 20_000_000
_THETA_EXPONENT = 2  # Eq. 1 multiplies topics, so its θ is flatter than the proportions of a mixture
_ROUNDS, _STEPS_PER_ROUND = 3, 2
_CALIBRATION_DOCUMENTS, _CALIBRATION_STEPS, _CALIBRATION_PARTS = 2000, 2, 5
_CALIBRATION_SENSITIVITY = 0.5  # about the change of a log proportion per unit of log weight
_MIN_DOMINATED_DOCUMENTS = 5


def _compute_topical_fractions(
    fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    """Return the fraction of the variance of each word's η that is due to topics rather than covariates, (words,)."""
    sample = np.random.default_rng(0).permutation(len(rows))[:256]
    covariates = inputs.select_metadata("covariates").pack_metadata(rows[sample]).get("covariates")
    if covariates is None:
        return np.ones(len(fitted.vocabulary), np.float32)
    by_topic = fitted.compute_logits(theta[sample], 0 * covariates).var(axis=0) + 1e-9
    by_covariate = fitted.compute_logits(np.tile(theta.mean(axis=0), (len(sample), 1)), covariates).var(axis=0)
    return by_topic / (by_topic + by_covariate)


@compile_on_accelerator
def _compute_information(phi: Any, prior: Any) -> tuple[Any, Any]:
    frequencies = phi @ prior
    lift = phi / frequencies[:, None]
    return (lift * phi.__array_namespace__().log(lift)) @ prior, frequencies


def compute_word_weights(phi: np.ndarray, prior: np.ndarray, topical_fractions: np.ndarray) -> np.ndarray:
    """Return KL(p(topic | word) ‖ `prior`) under `phi`, times `topical_fractions` squared: (words,)."""
    information, frequencies = map(np.asarray, _compute_information(phi, prior))
    weights = np.maximum(information * topical_fractions**2, 1e-6)
    return weights / (weights @ frequencies)


def _combine_with_keywords(theta: np.ndarray, counts: csr_array, indicators: np.ndarray) -> np.ndarray:
    """Return θ times each document's assignment to the concepts whose keywords `indicators`, (topics, words), marks."""
    is_concept, factors = indicators.any(axis=1), np.empty_like(theta)
    factors[:, is_concept] = concepts = assign_concepts(counts, indicators[is_concept], len(indicators))
    free = theta[:, ~is_concept]
    factors[:, ~is_concept] = get_free_share(concepts) * free / (free.sum(axis=1, keepdims=True) + 1e-30)
    return theta * factors


def find_dominant_topics(proportions: np.ndarray, num_active: int) -> np.ndarray:
    """Return a mask of the topics that are the largest of `proportions` in enough documents for `num_active` topics."""
    dominated = np.bincount(proportions.argmax(axis=1), minlength=proportions.shape[1])
    return dominated >= min(_MIN_DOMINATED_DOCUMENTS, math.ceil(len(proportions) / num_active / 10))


def _find_used_topics(proportions: np.ndarray) -> np.ndarray:
    """Return a mask that is False for each small topic that is the largest in almost no document."""
    shares = proportions.mean(axis=0)
    num_active = int(np.count_nonzero(shares))
    used = find_dominant_topics(proportions, num_active) | (shares >= 0.5 / num_active)
    used[np.argsort(-shares)[:2]] = True
    return used & (shares > 0)


def infer_for_counts(fitted: FittedModel, mixture: Mixture, counts: csr_array) -> np.ndarray:
    """Return the proportions of `counts` under `mixture`, which must have the topics and words of `fitted`."""
    fitted = dataclasses.replace(fitted, mixture=mixture._asdict())
    return infer_token_proportions(fitted, EncodedDataset(Counts.from_scipy(counts)))


def calibrate_length(fitted: FittedModel, mixture: Mixture, counts: csr_array) -> Mixture:
    """Return `mixture` with a `length_correction` such that thinning `counts` leaves the mean proportions unchanged.

    Without it, sampling noise moves mass from broad topics of `fitted` to narrow ones, and length appears as an effect.
    """
    rng, lengths = np.random.default_rng(fitted.settings.seed), counts.sum(axis=1)
    long_rows = np.flatnonzero(lengths >= np.median(lengths))
    whole = counts[np.resize(rng.permutation(long_rows), _CALIBRATION_DOCUMENTS)]
    # Disjoint parts, unlike independent samples, have sampling errors that cancel in their mean.
    parts, remainder = [], whole
    for num_remaining in range(_CALIBRATION_PARTS, 0, -1):
        parts.append(thin_counts(remainder, 1 / num_remaining, rng))
        remainder = remainder - parts[-1]
    thinned = vstack(parts, format="csr")
    rows = np.flatnonzero(np.diff(thinned.indptr))
    thinned, sources = thinned[rows], rows % _CALIBRATION_DOCUMENTS
    noise_gap = np.mean(get_noise_scale(thinned.sum(axis=1)) - get_noise_scale(whole.sum(axis=1))[sources])
    for _ in range(_CALIBRATION_STEPS if noise_gap > 1e-3 else 0):
        expected = infer_for_counts(fitted, mixture, whole)[sources].mean(axis=0) + 1e-9
        actual = infer_for_counts(fitted, mixture, thinned).mean(axis=0) + 1e-9
        change = np.clip(np.log(expected / actual) / _CALIBRATION_SENSITIVITY / noise_gap, -2, 2)
        mixture = mixture._replace(length_correction=(mixture.length_correction + change).astype(np.float32))
    return mixture


def compute_shrinkage_length(counts: csr_array) -> float:
    """Return `Mixture.shrinkage_length` for the training documents `counts`."""
    return min(4, np.median(counts.sum(axis=1)) / 4)


def _make_uniform_mixture(fitted: FittedModel, counts: csr_array) -> Mixture:
    num_topics, num_words = fitted.settings.num_topics, len(fitted.vocabulary)
    return Mixture(
        np.full((num_words, num_topics), 1 / num_words, np.float32),
        np.full(num_topics, 1 / num_topics, np.float32),
        np.ones(num_words, np.float32),
        np.zeros(num_topics, np.float32),
        np.float32(compute_shrinkage_length(counts)),
    )


def compile_readout(skeleton: FittedModel, shapes: Variables, inputs: EncodedDataset, rows: np.ndarray) -> None:
    """Compile what `fit_mixture` will infer for `rows` of `inputs`, while variables of `shapes` are still training."""
    rows = rows[: LARGE_BATCH[1] if has_accelerator() else 2]
    counts = inputs.counts.take(rows)
    infer_for_counts(skeleton, _make_uniform_mixture(skeleton, counts), counts)
    if WORD_CLASSES not in shapes:  # else the trained model has other shapes
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        infer_theta(dataclasses.replace(skeleton, variables=zeros, blind_encoder={}), inputs, rows)


def fit_mixture(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> Mixture:
    """Fit each topic's word distribution by EM, first under the model's θ and then under the read-out's proportions.

    Args:
        fitted: A trained model with at least 1 topic.
        inputs: The corpus.
        rows: The training documents, none of them empty. A sample of bounded size is read.

    Returns:
        The read-out, as NumPy arrays.
    """
    num_topics, num_words = fitted.settings.num_topics, len(fitted.vocabulary)
    max_cells = int(np.clip(2 * num_topics * num_words, _MIN_SAMPLE_CELLS, _MAX_SAMPLE_CELLS))
    rows = sample_rows(inputs.counts, rows, max_cells, num_topics / 16, fitted.settings.seed)
    counts = inputs.counts.take(rows)
    estimator, mixture = WordEstimator(counts, num_topics), _make_uniform_mixture(fitted, counts)
    phi = mixture.word_probabilities
    with ThreadPoolExecutor(1) as pool:  # XLA compiles outside the interpreter's lock
        pool.submit(estimator.compile, num_topics)
        theta = infer_theta(fitted, inputs, rows)
    topical_fractions = _compute_topical_fractions(fitted, inputs, rows, theta)
    proportions, num_rounds = theta**_THETA_EXPONENT, _ROUNDS
    if keyword_prior := fitted.variables.get("constants", {}).get("keyword_prior"):
        # Further rounds have no keywords in their objective, and move topics off their concepts.
        proportions, num_rounds = _combine_with_keywords(theta, counts, keyword_prior["indicators"]), 1
    for round_index in range(num_rounds):
        if round_index:
            proportions = infer_for_counts(fitted, mixture, counts)
        if round_index == num_rounds - 1 and fitted.settings.prune_topics:
            proportions = proportions * _find_used_topics(proportions)
        proportions /= proportions.sum(axis=1, keepdims=True)
        phi = estimator.update(phi, proportions, _STEPS_PER_ROUND)
        prior = proportions.mean(axis=0, dtype=float).astype(np.float32)
        word_weights = compute_word_weights(phi, prior, topical_fractions)
        mixture = mixture._replace(word_probabilities=phi, prior=prior, word_weights=word_weights)
    return calibrate_length(fitted, mixture, counts)
