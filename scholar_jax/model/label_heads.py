"""The label network f_y, and the likelihood of each kind of label."""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from scholar_jax.model.batch import Batch, Context
from scholar_jax.model.encoder import get_covariates
from scholar_jax.model.initializers import fan_in_uniform
from scholar_jax.model.part import Label, Part


def mlp_label_head(part: Part, shares: Array, label: Label, batch: Batch, context: Context) -> Array:
    """Apply a linear layer, a softplus and a linear layer to θ and the covariates (supplement E).

    Args:
        part: The module that holds the variables.
        shares: θ, (documents, topics).
        label: The label's kind and width.
        batch: The documents.
        context: The step and its noise.

    Returns:
        Logits or a standardised mean, (documents, label.width).
    """
    inputs = jnp.concatenate([shares, get_covariates(part, batch)], axis=1)
    hidden = nn.softplus(nn.Dense(max(part.settings.num_topics, 8), kernel_init=fan_in_uniform, name="hidden")(inputs))
    return nn.Dense(label.width, kernel_init=fan_in_uniform, name="output")(hidden)


def log_linear_label_head(part: Part, shares: Array, label: Label, batch: Batch, context: Context) -> Array:
    """Apply a linear layer to the covariates and the smoothed log θ, in which small shares carry evidence too.

    Args:
        part: The module that holds the variables.
        shares: θ, (documents, topics).
        label: The label's kind and width.
        batch: The documents.
        context: The step and its noise.

    Returns:
        Logits or a standardised mean, (documents, label.width).
    """
    inputs = [jnp.log((shares * shares.shape[1] + 0.1) / 1.1), get_covariates(part, batch)]
    return nn.Dense(label.width, kernel_init=nn.initializers.zeros, name="output")(jnp.concatenate(inputs, axis=1))


def apply_configured_label_head(part: Part, shares: Array, label: Label, batch: Batch, context: Context) -> Array:
    """Apply the head that `part.settings.networks` names. The arguments are those of `mlp_label_head`."""
    head = mlp_label_head if part.settings.networks == "paper" else log_linear_label_head
    return head(part, shares, label, batch, context)


def compute_label_log_likelihood(label: Label, outputs: Array, targets: Array) -> Array:
    """Return log p(`targets` | `outputs`), (documents,), or 0 where `label` is missing. A real label has variance 1."""
    is_known, targets = ~jnp.isnan(targets[:, 0]), jnp.nan_to_num(targets)
    if label.kind == "categorical":
        losses = optax.softmax_cross_entropy(outputs, targets)
    elif label.kind == "multilabel":
        losses = optax.sigmoid_binary_cross_entropy(outputs, targets).sum(axis=1)
    else:
        losses = optax.l2_loss(outputs, targets).sum(axis=1)
    return jnp.where(is_known, -losses, 0)


def compute_label_expectation(label: Label, outputs: Array) -> Array:
    """Return each class's probability, or the mean of a real `label`, from the head's `outputs`."""
    if label.kind == "real":
        return outputs
    return nn.softmax(outputs) if label.kind == "categorical" else nn.sigmoid(outputs)
