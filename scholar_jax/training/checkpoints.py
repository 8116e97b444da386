"""The state of a fit on disk, saved by elapsed time and on a signal, so that the same command resumes."""

import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.config.identity import Identity, get_recorded_values
from scholar_jax.distributed.multihost import broadcast_from_primary_host, is_primary_host
from scholar_jax.errors import Interrupted, ScholarError, ScholarWarning
from scholar_jax.training.checkpoint_store import CheckpointStore
from scholar_jax.training.fingerprint import compute_checksum, format_differences


def read_recorded_settings(checkpoint_dir: str | Path | None) -> tuple[dict[str, Any], list[str]] | None:
    """Read the settings of a checkpoint without reading its arrays.

    Args:
        checkpoint_dir: The directory that training saves to, if any.

    Returns:
        The resolved settings and the names of those that the user had set, or None if there is no checkpoint.
    """
    if not checkpoint_dir:
        return None
    with CheckpointStore(checkpoint_dir).open_manifest() as manifest:
        if manifest is None:
            return None
        return get_recorded_values(manifest["fingerprint"]), list(manifest.get("explicit_settings", ()))


class Checkpoints:
    """The stages of one fit. With no `checkpoint_dir` it keeps nothing and, on one host, leaves signals alone.

    A finished stage is held as its variables, and the one under way as its whole `TrainState`.
    """

    def __init__(
        self,
        cluster: ClusterSettings,
        fingerprint: Callable[..., Identity] = dict,
        explicit_settings: Sequence[str] = (),
    ) -> None:
        self._explicit_settings = list(explicit_settings)
        self._cluster, self._fingerprint = cluster, fingerprint
        self._store = (
            CheckpointStore(cluster.checkpoint_dir) if cluster.checkpoint_dir and is_primary_host(cluster) else None
        )
        # Computed before any tracing, which may change the globals that a custom part reads.
        self._identity = fingerprint() if self._store else {}
        self._saved_at, self._unsaved, self._deferring = time.monotonic(), False, False
        self.signal = 0  # one that has arrived and waits for the end of a run of steps
        self._stages: dict[str, dict[str, Any]] = broadcast_from_primary_host(cluster, self._read_stages)
        self._on_disk = bool(self._stages)

    @property
    def should_save(self) -> bool:
        """Whether `checkpoint_seconds` have passed since the last save."""
        return bool(self._store) and time.monotonic() - self._saved_at >= self._cluster.checkpoint_seconds

    def get_step(self, stage: str) -> int:
        """Return the number of steps of `stage` that are done."""
        return self._stages[stage]["step"] if stage in self._stages else 0

    def restore_stage(self, stage: str, shapes: Any) -> tuple[Any, list[dict[str, Any]]]:
        """Return the recorded arrays of `stage` as a tree like `shapes`, and its history."""
        recorded, (leaves, structure) = self._stages[stage], jax.tree.flatten(shapes)
        arrays = [recorded["arrays"].get(str(index), np.zeros(0)) for index in range(len(leaves))]
        if [array.size for array in arrays] != [leaf.size for leaf in leaves]:
            raise self._make_mismatch_error("holds arrays of other shapes than this model and optimiser have")
        arrays = [np.asarray(x, leaf.dtype).reshape(leaf.shape) for x, leaf in zip(arrays, leaves, strict=True)]
        return jax.tree.unflatten(structure, arrays), recorded["history"]

    def record_stage(self, stage: str, step: int, tree: Any, history: list[dict[str, Any]], *, finished: bool) -> None:
        """Record `tree` as the state of `stage` at `step`, and save it unless it ends a stage of a short fit."""
        if not self._store:
            return
        arrays = {str(i): leaf for i, leaf in enumerate(jax.tree.leaves(tree)) if leaf.size}  # orbax refuses the empty
        self._stages[stage], self._unsaved = {"step": step, "history": list(history), "arrays": arrays}, True
        if not finished or self._on_disk or self.should_save:
            self._write_stages()

    @contextmanager
    def catch_signals(self) -> Iterator[None]:
        """Turn SIGTERM and Ctrl-C into `Interrupted`, and save before it leaves this block."""
        numbers = [signal.SIGTERM, signal.SIGINT]
        in_main_thread = threading.current_thread() is threading.main_thread()
        if not (in_main_thread and (self._store or self._cluster.multi_host)):
            numbers = []
        previous = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield
        except Interrupted as interruption:
            self._deferring = True
            if self._unsaved:
                self._write_stages()
            if self._on_disk and self._store:
                message = f"Interrupted. The same command resumes from the checkpoint in {self._store.directory}."
                interruption.args = (message,)
            raise
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Only note a signal, in `self.signal`, while there is a state to be fetched first."""
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        if self.signal:
            raise Interrupted(self.signal)

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._deferring and self.signal == number == signal.SIGINT:  # a second Ctrl-C
            raise KeyboardInterrupt
        self.signal = number
        if not self._deferring:
            raise Interrupted(number)

    def _make_mismatch_error(self, problem: str) -> ScholarError:
        return ScholarError(
            f"The checkpoint in {self._cluster.checkpoint_dir} {problem}. "
            "To start afresh, delete that directory or choose another."
        )

    def _read_stages(self) -> dict[str, dict[str, Any]]:
        if self._store is None:
            return {}
        with self._store.open_manifest() as manifest:
            if manifest is None:
                return {}
            current = self._fingerprint(version=1) if manifest["format_version"] == 1 else self._identity
            if changed := format_differences(manifest["fingerprint"], current, "there"):
                raise self._make_mismatch_error(f"is from another run: {changed}")
            arrays = self._store.restore_arrays()
            if compute_checksum(jax.tree.leaves(arrays)) != manifest["checksum"]:  # orbax does not verify values
                raise ValueError("its arrays do not match their checksum")
            stages = {name: x | {"arrays": arrays[str(i)]} for i, (name, x) in enumerate(manifest["stages"].items())}
            self._explicit_settings = list(manifest.get("explicit_settings", ()))  # inherited values are not explicit
        name, last = list(stages.items())[-1]
        message = f"Resuming from {self._store.directory}, at step {last['step']:,} of {name}."
        warnings.warn(message, ScholarWarning, stacklevel=2)
        return stages

    def _write_stages(self) -> None:
        assert self._store is not None
        arrays = {str(index): stage["arrays"] for index, stage in enumerate(self._stages.values())}
        content = {
            "fingerprint": self._identity,
            "explicit_settings": self._explicit_settings,
            "stages": {name: {"step": x["step"], "history": x["history"]} for name, x in self._stages.items()},
            "checksum": compute_checksum(jax.tree.leaves(arrays)),
        }
        self._store.save_checkpoint(content, arrays)
        self._saved_at, self._unsaved, self._on_disk = time.monotonic(), False, True
