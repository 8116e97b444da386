"""The training loss, Eq. 8, as a pure function."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.functions import Variables
from scholar_jax.model.network import Model, Terms


def loss(
    model: Model, params: Variables, state: Variables, batch: Batch, context: Context
) -> tuple[Array, tuple[Terms, Variables]]:
    """Compute the mean loss of a batch.

    With `context.axis_name`, the values are this device's part: their sums over devices are those of the whole batch.

    Args:
        model: The network.
        params: The trained variables.
        state: Every other collection, such as `TrainState.state`.
        batch: The documents.
        context: The step and its noise.

    Returns:
        `(loss, (terms, new_state))`, as `jax.grad(loss, 1, has_aux=True)` expects.
    """
    applied: Any = model.apply(
        {"params": params, **state}, batch, context, mutable=list(state), rngs=context.get_flax_rngs()
    )
    terms, state = applied
    weight = batch.weight / context.sum(batch.weight.sum())
    means = Terms(*(jnp.dot(weight, term, precision="highest") for term in terms))
    return sum(means[1:], means[0]), (means, state)
