"""The training loop: runs of many steps in one compiled call, packed while the previous run computes."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from threadpoolctl import threadpool_limits

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.distributed.devices import Devices, choose_training_devices
from scholar_jax.distributed.multihost import broadcast_from_primary_host
from scholar_jax.errors import Interrupted, ScholarError
from scholar_jax.model import Variables
from scholar_jax.training.checkpoints import Checkpoints
from scholar_jax.training.runner import Runner, Stage
from scholar_jax.training.word_classes import get_word_columns

_MAX_SERIAL_TOPICS = 128


class Progress(NamedTuple):
    """The step that training has reached, with the mean of each loss term over the latest run of steps."""

    stage: str
    step: int
    total_steps: int
    epoch: float
    words: float
    kl: float
    labels: float
    penalties: float

    @property
    def loss(self) -> float:
        return self.words + self.kl + self.labels + self.penalties


class Start(NamedTuple):
    """Variables yet to be computed. The step compiles concurrently, and a run that resumes never computes them."""

    shapes: Variables  # as from `jax.eval_shape`
    compute: Callable[[], Variables]


@contextmanager
def _run_in_background(function: Callable[[], None]) -> Iterator[None]:
    """Call the function in another thread. XLA compiles outside the interpreter's lock."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(function)
        yield
        future.result()


def _make_divergence_error(num_steps_done: int) -> ScholarError:
    return ScholarError(
        f"The loss stopped being finite by step {num_steps_done}. Lower learning_rate, or look for extreme metadata."
    )


def _copy_to_host(tree: Any, num_steps_done: int) -> Any:
    """Copy `tree` to the host. A step's loss precedes its update, so a finite loss does not imply finite weights."""
    tree = jax.tree.map(np.array, tree)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(getattr(tree, "variables", tree))):
        raise _make_divergence_error(num_steps_done)
    return tree


def train_stage(
    stage: Stage,
    variables: Variables | Start,
    cluster: ClusterSettings,
    checkpoints: Checkpoints,
    on_progress: Callable[[Progress], None],
    compile_later_programs: Callable[[Devices], None] = lambda devices: None,
) -> tuple[Variables, list[dict[str, Any]]]:
    """Train one stage, or the rest of it.

    Args:
        stage: The model, the optimiser, the corpus and the sampler.
        variables: The initial variables, unless `checkpoints` holds a later state of this stage.
        cluster: The devices and hosts.
        checkpoints: Where the state is saved and restored.
        on_progress: Called after each run of steps.
        compile_later_programs: Called concurrently with the steps, unless several devices share them: two programs'
            collectives could then wait for each other.

    Returns:
        The trained variables, and every `Progress` of the stage, including those before a resumption.
    """
    sampler, shapes = stage.sampler, variables.shapes if isinstance(variables, Start) else variables
    name = f"{stage.name} ({sampler.total_steps:,} steps)"
    log, num_steps_done = list[dict[str, Any]](), checkpoints.get_step(name)
    if num_steps_done == sampler.total_steps:
        return checkpoints.restore_stage(name, shapes)

    devices = choose_training_devices(cluster, sampler.width, stage.model.sizes.words)
    run = Runner(stage, shapes, devices, cluster)
    if num_steps_done:
        state, log = checkpoints.restore_stage(name, run.zero_state)
    else:
        if isinstance(variables, Start):
            # On small products, BLAS's idle threads spin on the core that the compiler needs.
            blas_threads = 1 if stage.model.settings.num_topics <= _MAX_SERIAL_TOPICS else None
            with (
                nullcontext() if cluster.multi_host else _run_in_background(run.compile),
                threadpool_limits(blas_threads, "blas"),
            ):
                variables = broadcast_from_primary_host(cluster, variables.compute)
        collections = jax.tree.map(np.array, dict(variables))  # a copy, since the run donates its state
        state = run.zero_state._replace(params=collections.pop("params"), state=collections)
    if (word_columns := get_word_columns(state.state)) is not None:
        run.loader.set_word_columns(word_columns)
    state, pending = run.to_device(state), list[tuple[int, tuple[Array, Array]]]()

    def report_progress(num_pending: int) -> Iterator[int]:
        """Wait for all but the latest runs, and yield the signal that each has seen on any host."""
        while len(pending) > num_pending:
            step_count, (terms, signal) = pending.pop(0)
            progress = Progress(
                stage.name,
                step_count,
                sampler.total_steps,
                step_count / sampler.steps_per_epoch,
                *np.asarray(terms).tolist(),
            )
            if not np.isfinite(progress.loss):
                raise _make_divergence_error(step_count)
            log.append(progress._asdict())
            on_progress(progress)
            yield int(np.asarray(signal))

    compilation = nullcontext() if devices.shape else _run_in_background(partial(compile_later_programs, devices))
    with compilation, checkpoints.defer_signals():
        stop_signal = 0
        for rows in sampler.iterate_runs(run.length, num_steps_done):
            state, result = run(state, rows, checkpoints.signal)
            num_steps_done += len(rows)
            pending.append((num_steps_done, result))
            # Hosts stop together, so each uses the signal of the previous run, even if it has a later one.
            stop_signal = (
                stop_signal or max(report_progress(1), default=0) or (0 if cluster.multi_host else checkpoints.signal)
            )
            if num_steps_done == sampler.total_steps:
                break
            if stop_signal or checkpoints.should_save:
                received_signal = max(report_progress(0))
                checkpoints.record_stage(
                    name, num_steps_done, run.to_stored(_copy_to_host(state, num_steps_done)), log, finished=False
                )
                if stop_signal:
                    break
                stop_signal = received_signal
        stop_signal = max([stop_signal, *report_progress(0)])
        if num_steps_done == sampler.total_steps:
            trained = run.generic.trim(_copy_to_host(state.variables, num_steps_done))
            checkpoints.record_stage(name, num_steps_done, trained, log, finished=True)
        if stop_signal:
            raise Interrupted(stop_signal, on_every_host=True)
    return trained, log
