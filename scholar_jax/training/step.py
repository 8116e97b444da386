"""`init` and `step`: pure, for any optax optimiser. The caller jits them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from scholar_jax.model import Batch, Context, Model, Terms, Variables, loss
from scholar_jax.model.batch import get_key_data, offset_key
from scholar_jax.model.sparse_ops import get_varying_axes


class TrainState(NamedTuple):
    """The pytree that one step passes to the next. `variables` joins `params` and `state`.

    Attributes:
        params: The trained variables.
        state: The other collections: batch statistics, constants and the sparsity prior's E-step.
        optimizer_state: The optimiser's state.
        key: The data of a Threefry key, to which each step adds its number.
        step: The number of steps taken.
        total_steps: The number of steps in training.
        steps_per_epoch: The number of steps in an epoch.
        num_documents: The number of training documents.
    """

    params: Variables
    state: Variables
    optimizer_state: optax.OptState
    key: Array
    step: Array
    total_steps: Array
    steps_per_epoch: Array
    num_documents: Array

    @property
    def variables(self) -> Variables:
        return {"params": self.params, **self.state}


def init(
    variables: Variables,
    optimizer: optax.GradientTransformation,
    key: Array,
    *,
    num_documents: int,
    steps_per_epoch: int,
    total_steps: int,
) -> TrainState:
    """Make the state before the first step.

    Args:
        variables: Flax's collections, as from `init_variables`.
        optimizer: Any optax optimiser.
        key: The source of all noise in training, from any of JAX's generators.
        num_documents: The number of training documents, by which the priors on weights are divided.
        steps_per_epoch: The number of steps between two E-steps of the sparsity prior.
        total_steps: The number of steps in training, which sets the pace of annealing.

    Returns:
        The state at step 0.
    """
    state = dict(variables)
    params = state.pop("params")
    counts = (jnp.asarray(count, jnp.int32) for count in (0, total_steps, steps_per_epoch, num_documents))
    return TrainState(params, state, optimizer.init(params), get_key_data(key), *counts)


def _sum_gradient_over_devices(gradient: Variables, axis_name: str | None) -> Variables:
    """Sum over devices, except where `jax.shard_map` already has, as it does for a replicated parameter."""
    if axis_name is None:
        return gradient
    is_tracked = axis_name in get_varying_axes(lax.axis_index(axis_name))
    return jax.tree.map(
        lambda leaf: leaf if is_tracked and axis_name not in get_varying_axes(leaf) else lax.psum(leaf, axis_name),
        gradient,
    )


def step(
    model: Model, optimizer: optax.GradientTransformation, state: TrainState, batch: Batch, axis_name: str | None = None
) -> tuple[TrainState, Terms]:
    """Take one step of training.

    Args:
        model: The network.
        optimizer: Any optax optimiser. One that takes extra arguments gets the batch's loss as `value`.
        state: The state before the step.
        batch: The documents, or this device's shard of them.
        axis_name: The axis of `jax.pmap` or `jax.shard_map` over which the batch is sharded.

    Returns:
        The state after the step, and the whole batch's mean of each loss term.
    """
    counts = state.step, state.total_steps, state.steps_per_epoch, state.num_documents
    context = Context(
        offset_key(state.key, state.step), *counts, train=True, axis_name=axis_name, reverse_mode_only=True
    )
    gradient, (terms, collections) = jax.grad(loss, 1, has_aux=True)(model, state.params, state.state, batch, context)
    gradient, terms = _sum_gradient_over_devices(gradient, axis_name), jax.tree.map(context.sum, terms)
    update = optax.with_extra_args_support(optimizer).update
    updates, optimizer_state = update(gradient, state.optimizer_state, state.params, value=sum(terms))
    params = optax.apply_updates(state.params, updates)
    return state._replace(params=params, state=collections, optimizer_state=optimizer_state, step=state.step + 1), terms
