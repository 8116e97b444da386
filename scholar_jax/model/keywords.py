"""The loss term that keeps each keyword topic on its concept."""

import jax
import jax.numpy as jnp
from jax import Array

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.part import Part
from scholar_jax.model.penalties import Forward


def compute_keyword_penalty(part: Part, forward: Forward, batch: Batch, context: Context) -> Array:
    """Return the cross-entropy under θ of the topics of each document's keywords, plus a prior on their deviations.

    The constant `indicators`, (topics, words), divides each keyword among its topics. The normal prior holds the
    deviations of the keyword topics near the constant `targets`, (topics, words), which the start sets. Its precision
    is the corpus's number of tokens per weight, which is about what the data give. `part`, `forward`, `batch` and
    `context` are the arguments of any loss term.
    """
    shape = (part.settings.num_topics, part.sizes.words)
    indicators, targets = part.constant("indicators", shape), part.constant("targets", shape)
    hits = batch.counts.map(jnp.log1p) @ indicators.T
    penalty = -(hits * jax.nn.log_softmax(forward.posterior.mean)).sum(axis=1)
    deviations = forward.params.get("decoder", {}).get("topics")
    if deviations is not None and deviations.shape == shape:
        distance = (indicators.any(axis=1) @ (deviations - targets) ** 2).sum()
        penalty += batch.tokens * distance / (2 * len(deviations) * part.get_traced_value("num_words"))
    return part.settings.keyword_weight * penalty
