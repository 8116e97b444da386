"""Layers that several parts use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.part import Part

BATCHNORM_EPSILON = 1e-3


@jax.custom_jvp
def softplus(values: Array) -> Array:
    """Return the softplus of `values`, within 1e-7. Flax's exact one calls log1p, which costs a twentieth of a step."""
    return nn.relu(values) + jnp.log(1 + jnp.exp(-jnp.abs(values)))


softplus.defjvps(lambda tangent, _, values: tangent * nn.sigmoid(values))


def batchnorm(part: Part, name: str, values: Array, batch: Batch, context: Context) -> Array:
    """Standardise values, then add a learned shift.

    Flax's layer averages the devices' means, which is wrong when padding leaves them unequal numbers of documents.

    Args:
        part: The module that holds the variables.
        name: The name of this layer's variables.
        values: (documents, features).
        batch: The documents, for their weights.
        context: The step and its noise.

    Returns:
        An array like `values`.
    """
    shape = values.shape[1:]
    stored = part.variable("batch_stats", name, lambda: {"mean": jnp.zeros(shape), "var": jnp.ones(shape)})
    stats = stored.value
    if context.train:
        mean = context.mean(values, batch.weight)
        stats = {"mean": mean, "var": context.mean((values - mean) ** 2, batch.weight)}
        # The average covers about the last tenth of the steps so far, so no trace of its initial value stays.
        rate = jnp.maximum(10 / (context.step + 10), 1e-3)
        stored.value = {key: old + rate * (stats[key] - old) for key, old in stored.value.items()}
    shift = part.param(f"{name}_shift", nn.initializers.zeros, shape)
    return (values - stats["mean"]) * lax.rsqrt(stats["var"] + BATCHNORM_EPSILON) + shift


class ZeroInitializedDense(nn.Module):
    """A dense layer that starts at 0.

    Attributes:
        features: The number of outputs.
        num_frozen_biases: How many of the first biases get no gradient. A batchnorm cancels the bias before it, and
            Adam would amplify the rounding error that is left as its gradient.
    """

    features: int
    num_frozen_biases: int = 0

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.zeros, (inputs.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return inputs @ kernel + jnp.where(
            jnp.arange(self.features) < self.num_frozen_biases, lax.stop_gradient(bias), bias
        )
