"""Adam at high momentum, on all parameters or on the encoder's alone."""

from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import optax
from jax.tree_util import DictKey

from scholar_jax.config.model import WEIGHT_MATRICES, TrainingSettings

_STEPS_PER_WARMUP_STEP = 20


class StageSchedule(NamedTuple):
    """What distinguishes the optimisers of a fit's stages. The values may be traced."""

    decay_steps: Any  # unused without `Adam.has_decay`
    is_encoder_only: Any


class Adam(NamedTuple):
    """The static settings of the built-in optimiser. It updates each weight independently, so padding is harmless."""

    learning_rate: float
    deviation_rate: float
    momentum: float
    has_decay: bool

    def build(self, decay_steps: Any) -> optax.GradientTransformation:
        """Return the optimiser, with a linear warm-up and a cosine decay over `decay_steps` if `has_decay`."""

        def get_learning_rate(step: Any) -> jax.Array:  # optax's schedules refuse a traced length
            warmup_steps = decay_steps // _STEPS_PER_WARMUP_STEP
            progress = jnp.minimum((step - warmup_steps) / (decay_steps - warmup_steps), 1)
            warmup = step / jnp.maximum(warmup_steps, 1)
            return self.learning_rate * jnp.where(step < warmup_steps, warmup, (1 + jnp.cos(jnp.pi * progress)) / 2)

        return optax.chain(
            optax.adam(get_learning_rate if self.has_decay else self.learning_rate, b1=self.momentum),
            optax.masked(optax.scale(self.deviation_rate), _mask_deviations),
        )

    def build_for_schedule(self, schedule: StageSchedule) -> optax.GradientTransformation:
        """Return the optimiser of any stage. Unlike that of `restrict_to_encoder`, its state covers all parameters."""
        adam = self.build(schedule.decay_steps)

        def update(gradient: Any, state: optax.OptState, params: Any = None) -> tuple[Any, optax.OptState]:
            updates: Any
            updates, state = adam.update(gradient, state, params)
            frozen = jax.tree.map(lambda leaf: jnp.where(schedule.is_encoder_only, 0, leaf), updates)
            return frozen | {name: x for name, x in updates.items() if name == "encoder"}, state

        return optax.GradientTransformation(adam.init, update)  # type: ignore[arg-type]


_descriptions = WeakKeyDictionary[Any, tuple[Adam, StageSchedule]]()


def describe_optimizer(optimizer: optax.GradientTransformation) -> tuple[Adam, StageSchedule] | None:
    """Return the arguments from which `optimizer` was made, or None if it is not the built-in one."""
    # Unlike `get`, `in` accepts a callable that cannot be weakly referenced.
    return _descriptions[optimizer.update] if optimizer.update in _descriptions else None  # noqa: SIM401


def _mask_deviations(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[0].key == "decoder" and path[1].key in WEIGHT_MATRICES, params)


@lru_cache(maxsize=32)  # the same object again, so that a second fit reuses the compiled step
def _build_adam(adam: Adam, decay_steps: int) -> optax.GradientTransformation:
    optimizer = adam.build(decay_steps)
    _descriptions[optimizer.update] = adam, StageSchedule(decay_steps, False)
    return optimizer


def make_adam(settings: TrainingSettings, total_steps: int) -> optax.GradientTransformation:
    """Return the optimiser that `settings` describe, with a schedule over `total_steps`."""
    decay_steps = total_steps if settings.learning_rate_decay else 0
    adam = Adam(settings.learning_rate, settings.deviation_rate, settings.momentum, bool(decay_steps))
    return _build_adam(adam, decay_steps)


@lru_cache(maxsize=32)
def restrict_to_encoder(optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """Return `optimizer` with every parameter outside the encoder frozen."""
    transforms = {"train": optimizer, "freeze": optax.set_to_zero()}
    restricted = optax.partition(
        transforms, lambda params: {x: "train" if x == "encoder" else "freeze" for x in params}
    )
    if description := describe_optimizer(optimizer):
        _descriptions[restricted.update] = description[0], description[1]._replace(is_encoder_only=True)
    return restricted


def convert_adam_state(state: optax.OptState, template: optax.OptState) -> optax.OptState:
    """Return `template` with the leaves that `state` has too. Either may be the state of `restrict_to_encoder`."""

    def get_relative_path(path: tuple) -> tuple:
        return path[path.index(DictKey("train")) + 2 :] if DictKey("train") in path[:2] else path

    leaves = {get_relative_path(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}
    return jax.tree.map_with_path(lambda path, leaf: leaves.get(get_relative_path(path), leaf), template)
