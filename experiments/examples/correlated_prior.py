"""A prior that learns the correlations between topics (the paper's footnote 6).

JAX_NUM_CPU_DEVICES=4 python experiments/examples/correlated_prior.py DOCUMENTS TOPICS CHECKPOINT_DIR
"""

import sys

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from scholar_jax import Scholar
from scholar_jax.model import Batch, Context, NormalPrior, Part, Parts


def compute_precision(factor: jnp.ndarray) -> jnp.ndarray:
    """Positive definite for any square array, and the identity at 0."""
    lower = jnp.tril(factor, -1) + jnp.diag(jnp.exp(jnp.diag(factor)))
    return lower @ lower.T


def correlated_prior(part: Part, batch: Batch, context: Context) -> NormalPrior:
    size, zeros = part.settings.num_topics, nn.initializers.zeros
    return NormalPrior(part.param("mean", zeros, (size,)), compute_precision(part.param("factor", zeros, (size, size))))


documents, topics, checkpoint_dir = sys.argv[1], int(sys.argv[2]), sys.argv[3]
cluster = {"num_devices": 4, "checkpoint_dir": checkpoint_dir, "checkpoint_seconds": 0}
model = Scholar(num_topics=topics, parts=Parts(prior=correlated_prior), **cluster).fit(documents)

# The softmax ignores a shift of all topics at once, so only the centred covariance is identified.
centring = np.eye(topics) - 1 / topics
covariance = (
    centring @ np.linalg.inv(compute_precision(model.fitted_.variables["params"]["prior"]["factor"])) @ centring
)
correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
others = correlation - 2 * np.eye(topics)
print(model.topics(5)[["topic", "words"]].assign(closest=others.argmax(axis=1), correlation=others.max(axis=1)))
