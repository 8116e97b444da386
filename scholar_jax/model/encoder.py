"""The inference network, Eqs. 5–7."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.initializers import fan_in_uniform, unit_variance_uniform
from scholar_jax.model.layers import ZeroInitializedDense, batchnorm, softplus
from scholar_jax.model.part import Part
from scholar_jax.model.priors import Gaussian


def get_word_embeddings(part: Part) -> Array:
    """Return W_x of `part`, (words, embedding_dim)."""
    shape = (part.sizes.words, part.settings.embedding_dim)
    if part.sizes.pretrained and not part.settings.train_word_vectors:
        return part.constant("word_embeddings", shape)
    return part.param("word_embeddings", nn.initializers.xavier_uniform(), shape)


def embed_labels(part: Part, batch: Batch) -> list[Array]:
    """Return W_y y of `part` for each label of `batch`, which is 0 where the label is missing or withheld."""
    embedded = []
    for index, label in enumerate(part.sizes.labels if part.settings.encode_labels else ()):
        labels = jnp.nan_to_num(batch.labels[index]) if batch.labels else jnp.zeros((len(batch.tokens), label.width))
        if size := part.settings.label_embedding_dim:
            labels @= part.param(f"label_embedding_{index}", nn.initializers.xavier_uniform(), (label.width, size))
        embedded.append(labels)
    return embedded


def get_covariates(part: Part, batch: Batch) -> Array:
    """Return the covariates of `batch`, or zeros of the width that `part` expects if they are withheld."""
    if batch.covariates is not None:
        return batch.covariates
    width = part.sizes.covariates and (part.settings.covariate_embedding_dim or part.sizes.covariates)
    return jnp.zeros((len(batch.tokens), width))


def mlp_encoder(part: Part, batch: Batch, context: Context) -> Gaussian:
    """Compute π = f_e([W_x x; W_c c; W_y y]), then μ and log σ², each linear in π and batch-normalised.

    Args:
        part: The module that holds the variables.
        batch: The documents.
        context: The step and its noise.

    Returns:
        The posterior over r.
    """
    inputs = [batch.counts @ get_word_embeddings(part), get_covariates(part, batch), *embed_labels(part, batch)]
    hidden = softplus(jnp.concatenate(inputs, axis=1))
    for index, width in enumerate(part.settings.hidden_layers):
        hidden = softplus(nn.Dense(width, kernel_init=fan_in_uniform, name=f"hidden_{index}")(hidden))
    hidden = context.dropout("encoder", hidden, part.settings.dropout)
    # No bias: the batchnorm would cancel it, and Adam would amplify the rounding error in its gradient.
    linear = nn.Dense(2 * part.settings.num_topics, use_bias=False, kernel_init=fan_in_uniform, name="moments")
    return Gaussian(*jnp.split(batchnorm(part, "batchnorm", linear(hidden), batch, context), 2, axis=1))


def compute_word_features(part: Part, batch: Batch) -> Array:
    """Return the embedded log counts of `batch`, scaled by a power of length that `part` learns, and the log length."""
    log_counts = batch.counts.map(jnp.log1p)
    length = jnp.maximum(log_counts @ jnp.ones((part.sizes.words, 1)), 0.5)
    relative_log_length = jnp.log(length) - part.constant("typical_log_length", ())
    exponents = part.param("length_exponents", nn.initializers.zeros, (part.settings.embedding_dim,))
    embedded = (log_counts @ get_word_embeddings(part)) * lax.rsqrt(length) * jnp.exp(exponents * relative_log_length)
    return jnp.concatenate([embedded, relative_log_length], axis=1)


def residual_encoder(part: Part, batch: Batch, context: Context) -> Gaussian:
    """Compute μ and log σ² as a linear map, which the spectral start sets, plus an MLP that starts at 0.

    Args:
        part: The module that holds the variables.
        batch: The documents.
        context: The step and its noise.

    Returns:
        The posterior over r.
    """
    topics, zeros = part.settings.num_topics, nn.initializers.zeros
    inputs = [compute_word_features(part, batch), get_covariates(part, batch), *embed_labels(part, batch)]
    hidden = features = jnp.concatenate(inputs, axis=1)
    for index, width in enumerate(part.settings.hidden_layers):
        hidden = nn.silu(nn.Dense(width, kernel_init=unit_variance_uniform, name=f"hidden_{index}")(hidden))
    hidden = context.dropout("encoder", hidden, part.settings.dropout)
    linear = features @ part.param("linear", zeros, (features.shape[1], 2 * topics))
    scale = part.settings.encoder_batchnorm_scale
    residual = ZeroInitializedDense(2 * topics, topics if scale else 0, name="moments")(hidden)
    mean, log_var = jnp.split(linear + residual, 2, axis=1)
    if scale:  # a fixed spread keeps each topic from collapsing to the prior
        mean = part.get_traced_value("encoder_batchnorm_scale") * batchnorm(part, "batchnorm", mean, batch, context)
    return Gaussian(mean, log_var - 1)


def apply_configured_encoder(part: Part, batch: Batch, context: Context) -> Gaussian:
    """Apply the encoder that `part.settings.networks` names to `batch` in `context`."""
    return (mlp_encoder if part.settings.networks == "paper" else residual_encoder)(part, batch, context)
