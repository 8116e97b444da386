"""The prior over the latent vector r, and the posterior's distance from it."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.part import Part

_INACTIVE_MEAN = -40.0


class Gaussian(NamedTuple):
    """A posterior with diagonal covariance. Both fields are (documents, topics)."""

    mean: Array
    log_var: Array


class NormalPrior(NamedTuple):
    """A normal prior. `precision` is the inverse covariance: (topics,) if diagonal, else (topics, topics)."""

    mean: Array  # (topics,) or (documents, topics)
    precision: Array

    @property
    def diagonal(self) -> Array:
        """The diagonal of the precision, (topics,)."""
        return self.precision if self.precision.ndim == 1 else jnp.diag(self.precision)

    def multiply_by_precision(self, vectors: Array) -> Array:
        """Return `vectors`, (documents, topics), times the precision."""
        return vectors * self.precision if self.precision.ndim == 1 else vectors @ self.precision

    def kl(self, posterior: Gaussian) -> Array:
        """Return KL(`posterior` ‖ prior) for each document, Eq. 17."""
        log_det = jnp.log(self.precision).sum() if self.precision.ndim == 1 else jnp.linalg.slogdet(self.precision)[1]
        difference = posterior.mean - self.mean
        terms = (
            self.diagonal * jnp.exp(posterior.log_var)
            + difference * self.multiply_by_precision(difference)
            - 1
            - posterior.log_var
        )
        return (terms.sum(axis=1) - log_det) / 2


def logistic_normal_prior(part: Part, batch: Batch, context: Context) -> NormalPrior:
    """Compute the Laplace approximation to Dirichlet(α) of Hennig et al. (2012), or a normal learned from it.

    Args:
        part: The module that holds the variables.
        batch: The documents.
        context: The step and its noise.

    Returns:
        A prior with a diagonal precision.
    """
    topics = part.settings.num_topics
    alpha = part.get_traced_value("alpha") * np.ones(topics)
    log_alpha = alpha.__array_namespace__().log(alpha)
    variance = (1 - 2 / topics) / alpha + (1 / alpha).sum() / topics**2 if topics > 1 else np.ones(1)
    prior = NormalPrior(jnp.asarray(log_alpha - log_alpha.mean()), jnp.asarray(1 / variance))
    if not part.settings.learn_prior:
        return prior
    shift, log_factor = (part.param(name, nn.initializers.zeros, (topics,)) for name in ("shift", "log_factor"))
    return NormalPrior(prior.mean + shift, prior.precision * jnp.exp(-log_factor))


def mask_inactive_topics(part: Part, prior: NormalPrior, posterior: Gaussian) -> tuple[NormalPrior, Gaussian]:
    """Return `prior` and `posterior` equal, and with a negligible θ, on the topics that `part` marks inactive."""
    inactive = part.constant("inactive", (part.settings.num_topics,)) > 0
    mean = jnp.where(inactive, _INACTIVE_MEAN, posterior.mean)
    log_var = jnp.where(inactive, -jnp.log(prior.diagonal), posterior.log_var)
    return prior._replace(mean=jnp.where(inactive, _INACTIVE_MEAN, prior.mean)), Gaussian(mean, log_var)


def shift_prior(prior: NormalPrior, posterior: Gaussian, shift: Array) -> tuple[NormalPrior, Gaussian]:
    """Add `shift` to the mean of `prior`, and update `posterior` by Bayes' rule: q(r | x) ∝ q(r) p(r | x) / p(r).

    The encoder then has no need to see or to guess the metadata behind the shift, and its output stays free of it.
    """
    shifted_mean = posterior.mean + jnp.exp(posterior.log_var) * prior.multiply_by_precision(shift)
    return prior._replace(mean=prior.mean + shift), posterior._replace(mean=shifted_mean)
