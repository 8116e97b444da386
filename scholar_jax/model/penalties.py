"""Priors on the weights, written as loss terms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from scholar_jax.config.model import WEIGHT_MATRICES
from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.part import Part
from scholar_jax.model.priors import Gaussian

_SMALLEST_VARIANCE = 1e-7


class Forward(NamedTuple):
    """The values of a forward pass that a loss term can use."""

    posterior: Gaussian
    shares: Array  # (documents, topics), the first sample of θ
    params: Mapping[str, Any]  # of the encoder, the decoder, the prior and the label heads


def compute_sparsity_penalty(part: Part, forward: Forward, batch: Batch, context: Context) -> Array:
    """Return Σ B² / (2 D τ) of Eqs. 2–3 over `forward.params`. The E-step after each epoch sets τ of `part` to B²."""
    e_step = jnp.greater(context.step, 0) & (jnp.mod(context.step, context.steps_per_epoch) == 0)
    total = jnp.zeros(())
    for name, weights in forward.params["decoder"].items():
        if name in part.settings.sparse_weights:
            stored = part.variable("e_step", name, jnp.ones, weights.shape)
            precision = jnp.where(
                e_step, 1 / jnp.maximum(lax.stop_gradient(weights) ** 2, _SMALLEST_VARIANCE), stored.value
            )
            if context.train:
                stored.value = precision
            total += (precision * weights**2).sum()
    return part.settings.sparsity * total / (2 * context.num_documents)


def compute_normal_penalty(part: Part, forward: Forward, batch: Batch, context: Context) -> Array:
    """Return the normal priors on `forward.params`: deviations around 0, and word embeddings around their start."""
    settings, total = part.settings, jnp.zeros(())
    for name, weights in forward.params.get("decoder", {}).items():
        setting = "topic_precision" if name == "topics" else "covariate_precision"
        if getattr(settings, setting) and name in WEIGHT_MATRICES:
            total += part.get_traced_value(setting) * (weights**2).sum()
    embeddings = forward.params.get("encoder", {}).get("word_embeddings")
    if settings.embedding_precision and embeddings is not None:
        start = part.constant("word_embeddings", embeddings.shape)
        total += part.get_traced_value("embedding_precision") * ((embeddings - start) ** 2).sum()
    return total / (2 * context.num_documents)
