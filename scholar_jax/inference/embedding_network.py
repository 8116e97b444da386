"""The parts that give the network a document's embedding: an input of the encoder, and a term of the loss."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from scholar_jax.inference.embedding_prior import FEATURES
from scholar_jax.model import Batch, Context, Forward, Gaussian, Part, Parts
from scholar_jax.model.part import make_part

_WORD_DROPOUT = 0.25  # the fraction of training documents that are encoded without the encoder of their words
_WORD_WEIGHT, _PRIOR_WEIGHT = 0.5, 0.75
_ANCHOR_WEIGHT, _ANCHOR_TOKENS = 0.2, 10


class _EmbeddingEncoder(NamedTuple):
    """Adds the log prior and a linear map of the embedding to the mean that `encoder` infers from the words."""

    encoder: Callable[[Part, Batch, Context], Gaussian]
    num_features: int

    def __call__(self, part: Part, batch: Batch, context: Context) -> Gaussian:
        num_topics = part.settings.num_topics
        posterior = make_part(self.encoder, part.settings, part.sizes).function(part, batch, context)
        kernel = part.param("embedding_kernel", nn.initializers.zeros, (self.num_features, num_topics))
        if batch.extras is None:  # only the shapes of the variables are needed
            return posterior
        log_prior, reliance, projected = jnp.split(batch.extras[FEATURES], [num_topics, num_topics + 1], axis=1)
        reliance *= context.dropout("words", jnp.ones_like(reliance), _WORD_DROPOUT) > 0
        mean = _WORD_WEIGHT * reliance * posterior.mean + _PRIOR_WEIGHT * log_prior + projected @ kernel
        return posterior._replace(mean=mean)


def _compute_anchor_loss(part: Part, forward: Forward, batch: Batch, context: Context) -> Array:
    """Return KL(prior ‖ θ), which keeps each topic of the network on the documents of its centroid."""
    if batch.extras is None:
        return jnp.zeros(())
    log_prior = jax.nn.log_softmax(batch.extras[FEATURES][:, : part.settings.num_topics])
    divergence = (jnp.exp(log_prior) * (log_prior - jax.nn.log_softmax(forward.posterior.mean))).sum(axis=1)
    return _ANCHOR_WEIGHT * (batch.tokens + _ANCHOR_TOKENS) * divergence


def add_embedding_parts(parts: Parts, num_features: int) -> Parts:
    """Return `parts` for a model with `num_features` inputs from each embedding."""
    return parts._replace(
        encoder=_EmbeddingEncoder(parts.encoder, num_features),  # type: ignore[arg-type]  # mypy ignores its __call__
        loss_terms=(*parts.loss_terms, _compute_anchor_loss),
    )


def remove_embedding_parts(parts: Parts) -> Parts:
    """Undo `add_embedding_parts`, if `parts` is its result."""
    encoder: object = parts.encoder
    if not isinstance(encoder, _EmbeddingEncoder):
        return parts
    return parts._replace(encoder=encoder.encoder, loss_terms=parts.loss_terms[:-1])


def mark_embedded_documents(batch: Batch) -> Batch:
    """Return `batch` with a length above 0 for each document with an embedding, so that it does not get the prior."""
    if not batch.extras or FEATURES not in batch.extras:
        return batch
    return batch._replace(tokens=batch.tokens + batch.extras[FEATURES][:, -1])
