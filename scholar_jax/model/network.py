"""The parts put together as one Flax module."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from scholar_jax.config.model import ModelSettings
from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.decoder import Logits, additive_decoder
from scholar_jax.model.encoder import apply_configured_encoder
from scholar_jax.model.keywords import compute_keyword_penalty
from scholar_jax.model.label_heads import apply_configured_label_head, compute_label_log_likelihood
from scholar_jax.model.likelihood import compute_word_log_likelihood
from scholar_jax.model.part import Label, Part, Sizes, make_part
from scholar_jax.model.penalties import Forward, compute_normal_penalty, compute_sparsity_penalty
from scholar_jax.model.priors import Gaussian, NormalPrior, logistic_normal_prior, mask_inactive_topics, shift_prior
from scholar_jax.model.sparse_ops import drop_transpose


class Parts(NamedTuple):
    """The replaceable parts of the model, each a function or a Flax module.

    Attributes:
        encoder: `(part, batch, context)` to a `Gaussian`.
        decoder: `(part, shares, batch, context)` to logits, (documents, words), or `LinearLogits`.
        prior: `(part, batch, context)` to a `NormalPrior`.
        label_head: `(part, shares, label, batch, context)` to outputs, (documents, label.width).
        loss_terms: Each `(part, forward, batch, context)` to one value, or one for each document.
    """

    encoder: Callable[[Part, Batch, Context], Gaussian] = apply_configured_encoder
    decoder: Callable[[Part, Array, Batch, Context], Logits] = additive_decoder
    prior: Callable[[Part, Batch, Context], NormalPrior] = logistic_normal_prior
    label_head: Callable[[Part, Array, Label, Batch, Context], Array] = apply_configured_label_head
    loss_terms: tuple[Callable[[Part, Forward, Batch, Context], Array], ...] = ()


class Terms(NamedTuple):
    """The terms of the loss, each (documents,) and to be minimised. The negative ELBO of the words is words + kl."""

    words: Array
    kl: Array
    labels: Array
    penalties: Array


class Model(nn.Module):
    """The network. It holds no arrays and is hashable, so it can be a static argument of `jax.jit`.

    Attributes:
        settings: The resolved settings.
        sizes: The numbers of words, covariates, prevalence terms and classes.
        parts: The functions that make up the network.
    """

    settings: ModelSettings
    sizes: Sizes
    parts: Parts = Parts()

    def setup(self) -> None:
        settings, sizes, parts = self.settings, self.sizes, self.parts
        self.encoder = make_part(parts.encoder, settings, sizes)
        self.decoder = make_part(parts.decoder, settings, sizes)
        self.prior = make_part(parts.prior, settings, sizes)
        self.topic_mask = make_part(mask_inactive_topics, settings, sizes)
        self.label_heads = [make_part(parts.label_head, settings, sizes) for _ in sizes.labels]
        self.normal_prior = make_part(compute_normal_penalty, settings, sizes)
        self.sparsity_prior = make_part(compute_sparsity_penalty, settings, sizes)
        self.keyword_prior = make_part(compute_keyword_penalty, settings, sizes)
        self.loss_terms = [make_part(term, settings, sizes) for term in parts.loss_terms]
        if sizes.covariates and settings.covariate_embedding_dim:
            shape = (sizes.covariates, settings.covariate_embedding_dim)
            self.covariate_embedding = self.param("covariate_embedding", nn.initializers.xavier_uniform(), shape)
        if sizes.prevalence:
            self.prevalence = self.param("prevalence", nn.initializers.zeros, (sizes.prevalence, settings.num_topics))

    def _prepare_batch(self, batch: Batch, context: Context) -> Batch:
        """Return `batch` as every part takes it, with one embedding of the covariates."""
        if not context.reverse_mode_only:
            batch = batch._replace(counts=drop_transpose(batch.counts))
        if batch.covariates is None or not self.settings.covariate_embedding_dim:
            return batch
        return batch._replace(covariates=batch.covariates @ self.covariate_embedding)

    def encode(self, batch: Batch, context: Context) -> tuple[NormalPrior, Gaussian]:
        """Return the prior and the posterior of `batch` in `context`."""
        if not self.settings.num_topics:
            empty = jnp.zeros((len(batch.tokens), 0))
            return NormalPrior(empty[0], empty[0]), Gaussian(empty, empty)
        batch = self._prepare_batch(batch, context)
        prior, posterior = self.prior(batch, context), self.encoder(batch, context)
        # A row with no words gets the prior. The batchnorm can put a padding row so far out that its exp overflows.
        has_words = batch.tokens[:, None] > 0
        posterior = posterior._replace(log_var=jnp.where(has_words, posterior.log_var, -jnp.log(prior.diagonal)))
        if batch.prevalence is not None:
            prior, posterior = shift_prior(prior, posterior, batch.prevalence @ self.prevalence)
        posterior = posterior._replace(mean=jnp.where(has_words, posterior.mean, prior.mean))
        return self.topic_mask(prior, posterior) if self.settings.prune_topics else (prior, posterior)

    def decode(self, shares: Array, batch: Batch, context: Context) -> Logits:
        """Return η for `shares` and the covariates of `batch`, in `context`."""
        return self.decoder(shares, self._prepare_batch(batch, context), context)

    def compute_label_outputs(self, shares: Array, batch: Batch, context: Context) -> tuple[Array, ...]:
        """Return each label head's outputs for `shares` and `batch`, in `context`."""
        heads = zip(self.label_heads, self.sizes.labels, strict=True)
        return tuple(head(shares, label, self._prepare_batch(batch, context), context) for head, label in heads)

    def __call__(self, batch: Batch, context: Context) -> Terms:
        """Return the terms of Eq. 8 for each document of `batch`, in `context`."""
        prior, posterior = self.encode(batch, context)
        num_documents, num_topics = posterior.mean.shape
        noise = context.normal("posterior", (num_documents, self.settings.num_samples, num_topics))
        latent = posterior.mean[:, None] + jnp.exp(posterior.log_var / 2)[:, None] * noise
        samples = jnp.unstack(nn.softmax(context.dropout("latent", latent, self.settings.topic_dropout)), axis=1)
        words = labels = penalties = jnp.zeros(num_documents)
        for shares in samples:
            logits = self.decode(shares, batch, context)
            log_likelihood = compute_word_log_likelihood(logits, batch, reverse_mode_only=context.reverse_mode_only)
            words -= log_likelihood / len(samples)
            if batch.labels:
                outputs = self.compute_label_outputs(shares, batch, context)
                log_likelihoods = map(compute_label_log_likelihood, self.sizes.labels, outputs, batch.labels)
                labels -= sum(log_likelihoods) / len(samples)
        forward = Forward(posterior, samples[0], self.variables["params"])
        optional = (self.sparsity_prior, self.settings.sparsity), (self.keyword_prior, self.settings.keyword_weight)
        for term in (self.normal_prior, *(term for term, weight in optional if weight), *self.loss_terms):
            penalties += term(forward, batch, context)
        return Terms(words, prior.kl(posterior), self.settings.label_weight * labels, penalties)
