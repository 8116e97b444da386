"""The log-probability of a document's words."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from scholar_jax.model.batch import Batch
from scholar_jax.model.decoder import LinearLogits, Logits, to_dense_logits
from scholar_jax.model.sparse_ops import BatchCounts, cast_to_varying, drop_transpose, is_on_cpu

_CACHED_VALUES, _ACCELERATOR_VALUES, _TILE_MULTIPLE = 2**19, 2**26, 128  # of η in a tile; of its words


def _get_divisors(tokens: Array) -> Array:
    return jnp.where(tokens > 0, tokens, 1)


def _compute_mean_logits(sums: Array, bias: Array, tokens: Array) -> Array:
    """Return `sums` per token. A row with no words has η = `bias`, so it gets the largest, which keeps exp finite."""
    return jnp.where(tokens > 0, sums / _get_divisors(tokens), jax.lax.stop_gradient(bias).max())


def _exponentiate(logits: LinearLogits, counts: BatchCounts, tokens: Array) -> Array:
    """Return exp(η), scaled so that each row sums to its document's perplexity.

    Subtracting the mean η of the document's own words saves a pass for the maximum: the sum can neither vanish
    nor overflow unless the model has already diverged. The bias stays out of the matrix product, whose inputs an
    accelerator rounds.
    """
    dense = to_dense_logits(logits)
    return jnp.exp(dense - _compute_mean_logits(counts.compute_row_products(dense), logits.bias, tokens)[:, None])


def _compute_linear_log_likelihood(logits: LinearLogits, counts: BatchCounts, tokens: Array) -> Array:
    return -tokens * jnp.log(_exponentiate(logits, counts, tokens).sum(axis=1))


def _run_forward_pass(logits: LinearLogits, counts: BatchCounts, tokens: Array) -> tuple[Array, tuple]:
    exponentials = _exponentiate(logits, counts, tokens)
    total = exponentials.sum(axis=1)
    # The gradient in η is x − N softmax(η). Its factor −N / total is applied to the small side of each product.
    residual = counts.add_to(exponentials, -total / _get_divisors(tokens))
    return -tokens * jnp.log(total), (logits, counts, tokens, residual, -tokens / total)


def _run_backward_pass(saved: tuple, cotangent: Array) -> tuple[LinearLogits, BatchCounts, Array]:
    logits, counts, tokens, residual, factor = saved
    scale = (cotangent * factor)[:, None]
    # The CPU's kernel is up to twice as fast with the few features as rows. The barrier keeps XLA from undoing that.
    by_feature = jax.lax.optimization_barrier(logits.weights @ residual.T)
    by_weight = jnp.concatenate([scale * logits.features, scale], axis=1).T @ residual
    # These two are compiled only if they are used.
    by_count, by_length = jax.vjp(partial(_compute_linear_log_likelihood, logits), counts, tokens)[1](cotangent)
    return LinearLogits(scale * by_feature.T, by_weight[:-1], by_weight[-1]), by_count, by_length


_linear_log_likelihood_with_vjp = jax.custom_vjp(_compute_linear_log_likelihood)
_linear_log_likelihood_with_vjp.defvjp(_run_forward_pass, _run_backward_pass)


def compute_word_log_likelihood(logits: Logits, batch: Batch, *, reverse_mode_only: bool = False) -> Array:
    """Compute Σ_j log softmax(η)[w_j] = x·η − N logsumexp(η).

    Args:
        logits: η, (documents, words), or its factors.
        batch: The counts x and the lengths N.
        reverse_mode_only: Whether to use a faster gradient that `jax.jvp` cannot take.

    Returns:
        The log-likelihood of each document, (documents,).
    """
    if not isinstance(logits, LinearLogits):
        return batch.counts.compute_row_products(jax.nn.log_softmax(logits))
    features = logits.features * (batch.tokens[:, None] > 0)
    logits = LinearLogits(features, *(cast_to_varying(array, features) for array in logits[1:]))
    function = _linear_log_likelihood_with_vjp if reverse_mode_only else _compute_linear_log_likelihood
    return function(logits, batch.counts, batch.tokens)


def compute_sample_log_likelihoods(logits: LinearLogits, batch: Batch) -> Array:
    """Compute `compute_word_log_likelihood` for several samples, in tiles of words that stay in the cache.

    Args:
        logits: The factors of η, with `features` of shape (samples, documents, features).
        batch: The counts and the lengths.

    Returns:
        (samples, documents).
    """
    features = logits.features * (batch.tokens[:, None] > 0)
    sums = drop_transpose(batch.counts) @ jnp.concatenate([logits.weights, logits.bias[None]]).T
    mean_logits = _compute_mean_logits((features * sums[:, :-1]).sum(axis=-1) + sums[:, -1], logits.bias, batch.tokens)

    num_words, rows, offsets = len(logits.bias), features.reshape(mean_logits.size, -1), mean_logits.reshape(-1, 1)
    max_values = _CACHED_VALUES if is_on_cpu() else _ACCELERATOR_VALUES
    width = min(max(max_values // len(rows) // _TILE_MULTIPLE, 1) * _TILE_MULTIPLE, num_words)
    padding, num_tiles = (0, -num_words % width), -(-num_words // width)
    weights = jnp.pad(logits.weights, ((0, 0), padding)).reshape(-1, num_tiles, width).swapaxes(0, 1)
    bias = jnp.pad(logits.bias, padding, constant_values=-1e30).reshape(num_tiles, width)

    def add_tile(total: Array, tile: tuple[Array, Array]) -> tuple[Array, None]:
        return total + jnp.exp(to_dense_logits(LinearLogits(rows, *tile)) - offsets).sum(axis=1), None

    perplexities = jax.lax.scan(add_tile, jnp.zeros_like(offsets[:, 0]), (weights, bias))[0]
    return -batch.tokens * jnp.log(perplexities.reshape(mean_logits.shape))
