"""The model as pure functions of plain pytrees.

`variables` is Flax's dictionary of collections: "params", "batch_stats", "constants" and any that a part adds.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.decoder import LinearLogits, Logits, to_dense_logits
from scholar_jax.model.label_heads import compute_label_expectation
from scholar_jax.model.likelihood import compute_sample_log_likelihoods, compute_word_log_likelihood
from scholar_jax.model.network import Model
from scholar_jax.model.priors import Gaussian

Variables = dict[str, Any]
INFERENCE = Context()


def _apply(model: Model, variables: Variables, method: str, *args: Any) -> Any:
    return model.apply(variables, *args, method=method)


def init_variables(model: Model, key: Array, batch: Batch) -> Variables:
    """Draw the variables of `model` from `key`, for batches like `batch`. Constants, such as the background, are 0."""
    variables = dict(model.init(key, batch, Context(key)))
    # Flax's layers create float32 parameters even under jax_enable_x64.
    return jax.tree.map(
        lambda leaf: jnp.asarray(leaf, float) if jnp.result_type(leaf) == jnp.float32 else leaf, variables
    )


def encode(model: Model, variables: Variables, batch: Batch) -> Gaussian:
    """Infer the posterior over r, from the words and any metadata in the batch.

    Args:
        model: The network.
        variables: Flax's collections, such as `state.variables`.
        batch: The documents.

    Returns:
        `mean` and `log_var`, each (documents, topics). θ is the softmax of the mean.
    """
    return _apply(model, variables, "encode", batch, INFERENCE)[1]


def decode(model: Model, variables: Variables, shares: Array, batch: Batch) -> Array:
    """Compute the distribution over words, Eq. 1.

    Args:
        model: The network.
        variables: Flax's collections, such as `state.variables`.
        shares: θ, (documents, topics).
        batch: The documents, for their covariates.

    Returns:
        log p(word | θ, covariates), (documents, words).
    """
    return jax.nn.log_softmax(to_dense_logits(compute_word_logits(model, variables, shares, batch)))


def predict_labels(model: Model, variables: Variables, shares: Array, batch: Batch) -> tuple[Array, ...]:
    """Predict the labels, Eq. 9.

    Args:
        model: The network.
        variables: Flax's collections, such as `state.variables`.
        shares: θ, (documents, topics).
        batch: The documents, for their covariates.

    Returns:
        For each label, its class probabilities, (documents, classes), or its standardised mean, (documents, 1).
    """
    outputs = _apply(model, variables, "compute_label_outputs", shares, batch, INFERENCE)
    return tuple(map(compute_label_expectation, model.sizes.labels, outputs))


def word_bound(model: Model, variables: Variables, batch: Batch, noise: Array) -> Array:
    """Compute the ELBO of each document's words.

    Args:
        model: The network.
        variables: Flax's collections, such as `state.variables`.
        batch: The documents.
        noise: Standard normal draws, (samples, documents, topics).

    Returns:
        The mean over samples, (documents,).
    """
    prior, posterior = _apply(model, variables, "encode", batch, INFERENCE)

    def compute_logits(draw: Array) -> Any:
        shares = jax.nn.softmax(posterior.mean + jnp.exp(posterior.log_var / 2) * draw)
        return compute_word_logits(model, variables, shares, batch)

    if isinstance(logits := compute_logits(noise[0]), LinearLogits):  # only its features differ between the samples
        features = jax.vmap(lambda draw: compute_logits(draw).features)(noise)
        samples = compute_sample_log_likelihoods(logits._replace(features=features), batch)
    else:
        samples = jax.lax.map(lambda draw: compute_word_log_likelihood(compute_logits(draw), batch), noise)
    return samples.mean(axis=0) - prior.kl(posterior)


def compute_word_logits(model: Model, variables: Variables, shares: Array, batch: Batch) -> Logits:
    """Return η of `model` and `variables`, before the softmax, for `shares` and the covariates of `batch`."""
    return _apply(model, variables, "decode", shares, batch, INFERENCE)
