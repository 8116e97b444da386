"""The JAX functions of a batch that a fitted model runs. They are apart, so that loading a model needs no JAX."""

import jax
import jax.numpy as jnp
from jax import Array

from scholar_jax.inference.embedding_network import mark_embedded_documents
from scholar_jax.model import Batch, DenseCounts, Gaussian, Model, Variables, decode, encode, predict_labels
from scholar_jax.model.decoder import to_dense_logits
from scholar_jax.model.functions import compute_word_logits, word_bound
from scholar_jax.model.proportions import Mixture, predict_mixture_words

_BLEND_TOKENS = 25


def infer_posterior(model: Model, variables: Variables, batch: Batch) -> Gaussian:
    """Return the posterior over r of `batch` under `model` and `variables`. An embedding serves without words too."""
    return encode(model, variables, mark_embedded_documents(batch))


def infer_theta(model: Model, variables: Variables, batch: Batch) -> Array:
    """Return θ of `batch` under `model` and `variables`, (documents, topics)."""
    return jax.nn.softmax(infer_posterior(model, variables, batch).mean)


def predict_batch_labels(model: Model, variables: Variables, batch: Batch) -> tuple[Array, ...]:
    """Return Eq. 9 for each label of `batch` under `model` and `variables`."""
    return predict_labels(model, variables, infer_theta(model, variables, batch), batch)


def predict_words(model: Model, variables: Variables, batch: Batch) -> Array:
    """Return Eq. 1 for `batch` under `model` and `variables`, (documents, words)."""
    return jnp.exp(decode(model, variables, infer_theta(model, variables, batch), batch))


def predict_blended_words(model: Model, variables: Variables, batch: Batch, mixture: Mixture) -> Array:
    """Average Eq. 1 with the mixture, which needs more tokens and so counts for less in a short document."""
    theta = infer_theta(model, variables, batch)
    log_probabilities = decode(model, variables, theta, batch)
    mixed = predict_mixture_words(mixture, batch.counts, batch.tokens)
    if batch.covariates is not None:
        average = decode(model, variables, theta, batch._replace(covariates=0 * batch.covariates))
        mixed *= jnp.exp(log_probabilities - average)
        mixed /= mixed.sum(axis=1, keepdims=True)
    weight = (batch.tokens / (batch.tokens + _BLEND_TOKENS) / 2)[:, None]
    return (1 - weight) * jnp.exp(log_probabilities) + weight * mixed


def compute_bound(model: Model, variables: Variables, batch: Batch, noise: Array) -> Array:
    """Return the ELBO of the words of `batch` under `model` and `variables`, with the posterior samples `noise`."""
    return word_bound(model, variables, batch, noise[:, jnp.arange(len(batch.tokens)) % noise.shape[1]])


def compute_bound_by_level(model: Model, variables: Variables, batch: Batch, levels: Array, replaced: Array) -> Array:
    """Return the bound of `batch`, (documents, levels), with each of `levels` in the covariate columns `replaced`."""

    def compute_level_bound(level: Array) -> Array:
        candidate = batch._replace(covariates=jnp.where(replaced, level, batch.covariates))  # type: ignore[arg-type]
        return word_bound(model, variables, candidate, jnp.zeros((1, 1, model.settings.num_topics)))

    return jax.lax.map(compute_level_bound, levels).T


def _make_empty_batch(model: Model, shares: Array, covariates: Array | None) -> Batch:
    zeros = jnp.zeros(len(shares))
    return Batch(DenseCounts(jnp.zeros((len(shares), model.sizes.words))), zeros, zeros + 1, covariates)


@jax.jit(static_argnums=0)
def compute_share_logits(model: Model, variables: Variables, shares: Array, covariates: Array | None) -> Array:
    """Return η for `shares` and `covariates` under `model` and `variables`, (documents, words)."""
    return to_dense_logits(compute_word_logits(model, variables, shares, _make_empty_batch(model, shares, covariates)))


@jax.jit(static_argnums=0)
def predict_share_labels(model: Model, variables: Variables, shares: Array) -> tuple[Array, ...]:
    """Return Eq. 9 for `shares` under `model` and `variables`."""
    return predict_labels(model, variables, shares, _make_empty_batch(model, shares, None))
