"""The generative network, Eq. 1."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.layers import BATCHNORM_EPSILON
from scholar_jax.model.part import Part


class LinearLogits(NamedTuple):
    """η = features @ weights + bias, left unmultiplied so that the likelihood can use the counts' sparsity."""

    features: Array  # (documents, features)
    weights: Array  # (features, words)
    bias: Array  # (words,)


Logits = LinearLogits | Array


def to_dense_logits(logits: Logits) -> Array:
    """Return `logits` as a (documents, words) array."""
    return logits.features @ logits.weights + logits.bias if isinstance(logits, LinearLogits) else logits


@jax.custom_jvp
def _compute_quadratic_forms(symmetric: Array, columns: Array) -> Array:
    return (columns * (symmetric @ columns)).sum(axis=0)


@_compute_quadratic_forms.defjvp
def _compute_quadratic_forms_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """Symmetry saves one of the derivative's two large products."""
    symmetric, columns = primals
    product = symmetric @ columns
    return (columns * product).sum(axis=0), (columns * (tangents[0] @ columns) + 2 * product * tangents[1]).sum(axis=0)


def _anneal_batchnorm(
    part: Part, mean: Array, variance: Array, shift: Array, bias: Array, context: Context
) -> tuple[Array, Array]:
    """Mix η with its batch-normalised copy (supplement C): the factor on η less its bias, and the new bias."""
    fraction = jnp.clip(1 - context.progress / part.settings.anneal_fraction, 0, 1)
    scale = lax.rsqrt(variance + BATCHNORM_EPSILON)
    return 1 - fraction + fraction * scale, (1 - fraction) * bias + fraction * (shift - mean * scale)


def _compute_linear_moments(features: Array, weights: Array, batch: Batch, context: Context) -> tuple[Array, Array]:
    """Return the batch's mean and variance of each column of `features @ weights`."""
    mean = context.mean(features, batch.weight)
    centred = features - mean
    if 2 * features.shape[1] >= len(features):
        return mean @ weights, context.mean((centred @ weights) ** 2, batch.weight)
    covariance = context.sum((centred.T * batch.weight) @ centred) / context.sum(batch.weight.sum())
    return mean @ weights, jnp.maximum(_compute_quadratic_forms(covariance, weights), 0)


def additive_decoder(part: Part, shares: Array, batch: Batch, context: Context) -> Logits:
    """Compute η = d + θᵀB + cᵀB_cov + (θ ⊗ c)ᵀB_int.

    Args:
        part: The module that holds the variables.
        shares: θ, (documents, topics).
        batch: The documents.
        context: The step and its noise.

    Returns:
        η, as `LinearLogits`, or as a (documents, words) array if the batch has `levels`.
    """
    settings, words, covariates, levels = part.settings, part.sizes.words, batch.covariates, batch.levels
    topics, bias = settings.num_topics, part.constant("background", (words,))
    terms, by_level = [(shares[:, :0], jnp.zeros((0, words)))], jnp.zeros(())

    def make_deviations(name: str, rows: int) -> Array:
        return part.param(name, nn.initializers.xavier_uniform(), (rows, words))

    def drop_level_columns(array: Array, axis: int) -> Array:
        return array if levels is None else jnp.concatenate(jnp.split(array, levels.span, axis)[::2], axis)

    if topics:
        terms.append((shares, make_deviations("topics", topics)))
    if covariates is not None and settings.covariate_deviations:
        weights = make_deviations("covariates", covariates.shape[1])
        terms.append((drop_level_columns(covariates, 1), drop_level_columns(weights, 0)))
        by_level += 0 if levels is None else levels.multiply(weights)
    if covariates is not None and settings.interactions:
        weights = make_deviations("interactions", topics * covariates.shape[1]).reshape(topics, -1, words)
        crossed = shares[:, :, None] * drop_level_columns(covariates, 1)[:, None, :]
        terms.append((crossed.reshape(len(shares), -1), drop_level_columns(weights, 1).reshape(-1, words)))
        by_level += 0 if levels is None else levels.compute_interactions(shares, weights)
    features, weights = jnp.concatenate([x for x, _ in terms], axis=1), jnp.concatenate([x for _, x in terms])

    shift: Any = part.param("batchnorm_shift", nn.initializers.zeros, (words,)) if settings.anneal_fraction else None
    annealing = settings.anneal_fraction and context.train
    if levels is None:
        if annealing:  # η is linear, so the batchnorm folds into the weights
            factor, bias = _anneal_batchnorm(
                part, *_compute_linear_moments(features, weights, batch, context), shift, bias, context
            )
            weights *= factor
        return LinearLogits(features, weights, bias)
    logits = features @ weights + by_level
    if annealing:
        mean = context.mean(logits, batch.weight)
        factor, bias = _anneal_batchnorm(
            part, mean, context.mean((logits - mean) ** 2, batch.weight), shift, bias, context
        )
        logits *= factor
    return logits + bias
