"""The compiled run of many steps of one stage of training."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.data.loader import DataLoader, neutralize_metadata, unpack_batch
from scholar_jax.data.sampler import BatchSampler
from scholar_jax.distributed.devices import Devices
from scholar_jax.model import Model, Terms, Variables
from scholar_jax.model.batch import make_key
from scholar_jax.model.generic import generalize_model
from scholar_jax.model.word_axes import resize_vocabulary
from scholar_jax.training.optimizer import Adam, convert_adam_state, describe_optimizer
from scholar_jax.training.step import TrainState, init, step
from scholar_jax.training.word_classes import WORD_CLASSES

# Bounds on a run: its steps; its documents × weights on one device, about a second's work; its packed batches.
_CPU_LIMITS, _ACCELERATOR_LIMITS, _MAX_RUN_BYTES = (50, 3e10), (250, 1e12), 2**26
_UPDATE_COST = 100  # the optimiser's work on a weight, in documents
_MAX_SHARED_SECONDS = 5  # of a stage; in a longer one, the frozen weights' gradients cost more than compiling


class Stage(NamedTuple):
    """One stage of training."""

    name: str
    model: Model
    optimizer: optax.GradientTransformation
    inputs: EncodedDataset
    sampler: BatchSampler
    main: "Stage | None" = None  # an earlier stage with more metadata and epochs, whose program this one may reuse


def _is_key(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _convert_keys_to_data(tree: Any) -> Any:
    """Replace the random keys in `tree`, which some optimisers hold, by integers that checkpoints can store."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)


def _run_steps(
    model: Model,
    optimizer: optax.GradientTransformation | Adam,
    axis_name: str | None,
    state: TrainState,
    shared: tuple,
    sharded: tuple,
) -> tuple[TrainState, tuple[Array, Array]]:
    """Take the first `count` steps of `batches`. Returns their mean terms, and any signal that a host received.

    The count is traced, so a short last run compiles nothing; nor does the first, which sets up the optimiser.
    """
    (count, seed, corpus, collections, schedule), (batches, signal) = shared, sharded
    if isinstance(optimizer, Adam):
        optimizer = optimizer.build_for_schedule(schedule)
    initial = jax.random.key_data(make_key(seed)), optimizer.init(state.params)
    restored = jax.tree.map(
        lambda like, leaf: jax.random.wrap_key_data(leaf, impl=jax.random.key_impl(like)) if _is_key(like) else leaf,
        initial,
        (state.key, state.optimizer_state),
    )
    key, optimizer_state = lax.cond(state.step == 0, lambda: initial, lambda: restored)

    def take_step(index: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        batch = unpack_batch(jax.tree.map(lambda array: array[index], batches), corpus, WORD_CLASSES in carry[0].state)
        state, terms = step(model, optimizer, carry[0], batch, axis_name)
        return state, carry[1] + jnp.stack(terms) / count

    state = state._replace(key=key, optimizer_state=optimizer_state, state=state.state | collections)
    state, terms = lax.fori_loop(0, count, take_step, (state, jnp.zeros(len(Terms._fields))))
    state = state._replace(state={name: x for name, x in state.state.items() if name not in collections})
    if axis_name:
        # It must depend on the loop: XLA's CPU runtime could else start it early, and Gloo mix it with a step's sums.
        signal = lax.pmax(jnp.where(state.step >= 0, signal, 0), axis_name)
    return _convert_keys_to_data(state), (terms, signal)


@lru_cache(maxsize=32)
def _compile_steps(model: Model, optimizer: optax.GradientTransformation | Adam, devices: Devices) -> Callable:
    def run_steps(*arguments: Any) -> Any:  # the name that JAX's logs and profiles show
        return _run_steps(model, optimizer, *arguments)

    return devices.compile_update(run_steps)


def _make_zero_state(shapes: Variables, optimizer: optax.GradientTransformation, sampler: BatchSampler) -> TrainState:
    """Return a state of zeros at step 0, without compiling anything."""
    counts = {
        "num_documents": len(sampler.rows),
        "steps_per_epoch": sampler.steps_per_epoch,
        "total_steps": sampler.total_steps,
    }
    state = jax.eval_shape(
        lambda variables: _convert_keys_to_data(init(variables, optimizer, jax.random.key(0), **counts)), shapes
    )
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state)
    return state._replace(**{name: np.asarray(count, np.int32) for name, count in counts.items()})


class Runner:
    """The compiled run of one stage, with its data loader.

    A short stage reuses the program of `stage.main`: withheld metadata is then present but neutral, and the optimiser
    has moments for the frozen weights too. `to_device` and `to_stored` convert the state, so checkpoints do not differ.

    Args:
        stage: The model, the optimiser, the corpus and the sampler.
        shapes: The shapes of the variables.
        devices: The devices that share each step.
        cluster: The settings of the feed.
    """

    def __init__(self, stage: Stage, shapes: Variables, devices: Devices, cluster: ClusterSettings) -> None:
        self.devices, self.seed, self.metadata_roles = devices, stage.sampler.seed, stage.inputs.metadata_roles
        self.zero_state = _make_zero_state(shapes, stage.optimizer, stage.sampler)
        self.empty_rows = np.zeros((0, stage.sampler.width), int)
        model, description = stage.model, describe_optimizer(stage.optimizer)
        if WORD_CLASSES in shapes:
            model = resize_vocabulary(model, shapes["constants"]["decoder"]["background"].size)
        self.generic = generalize_model(model, enabled=bool(description) and WORD_CLASSES not in shapes)
        # Estimated, not timed: every host and every resumed run must split the steps at the same indices.
        max_steps, work_per_second = _CPU_LIMITS if devices.on_cpu else _ACCELERATOR_LIMITS
        weights = sum(leaf.size for leaf in jax.tree.leaves(self.generic.pad(self.zero_state.variables)))

        def estimate_step_seconds(width: int) -> float:
            documents = model.settings.num_samples * width / len(devices.members)
            return weights * (documents + _UPDATE_COST) / work_per_second

        source = stage  # the stage whose program runs
        is_short = stage.sampler.total_steps * estimate_step_seconds(stage.sampler.width) <= _MAX_SHARED_SECONDS
        if stage.main and self.generic.collections and is_short and stage.main.model == stage.model:
            source = stage.main
        self.loader = DataLoader(source.inputs, source.sampler, devices, cluster, self.generic.model)
        if source is not stage and self.loader.levels:  # a level's index cannot be made neutral
            source, self.loader = stage, DataLoader(stage.inputs, stage.sampler, devices, cluster, self.generic.model)
        if self.generic.collections and not devices.shape:
            self.loader.round_shapes()
        optimizer: Any = stage.optimizer
        self.schedule, self.full_optimizer_state = None, None
        if description and self.generic.collections and (source is not stage or not description[1].is_encoder_only):
            optimizer, self.schedule = description[0], jax.tree.map(np.int32, description[1])
        if source is not stage:
            self.full_optimizer_state = _make_zero_state(shapes, source.optimizer, source.sampler).optimizer_state
        self.run = _compile_steps(self.generic.model, optimizer, devices)
        step_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(self.loader.pack(self.empty_rows, 1)))
        bounds = max_steps, 1 / estimate_step_seconds(self.loader.width), _MAX_RUN_BYTES / step_bytes
        self.length = max(1, int(min(bounds)))

    def to_device(self, state: TrainState) -> TrainState:
        """Return `state`, which has the form of `zero_state`, as the program takes it."""
        if self.full_optimizer_state:
            state = state._replace(optimizer_state=convert_adam_state(state.optimizer_state, self.full_optimizer_state))
        return self.devices.replicate(self.generic.pad(state))

    def to_stored(self, state: TrainState) -> TrainState:
        """Undo `to_device` on a copy of `state` on the host."""
        if self.full_optimizer_state:
            restricted = convert_adam_state(state.optimizer_state, self.zero_state.optimizer_state)
            state = state._replace(optimizer_state=restricted)
        return self.generic.trim(state)

    def __call__(self, state: TrainState, rows: np.ndarray, signal: int = 0) -> tuple[TrainState, tuple[Array, Array]]:
        shared = np.int32(len(rows)), np.uint32(self.seed), self.loader.corpus, self.generic.collections, self.schedule
        batches = neutralize_metadata(self.loader.pack(rows, self.length), self.metadata_roles)
        return self.run(state, shared, (batches, np.full(self.devices.shape, signal, np.int32)))

    def compile(self) -> None:
        """Take a run of no steps."""
        self(self.to_device(self.zero_state), self.empty_rows)
