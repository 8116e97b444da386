"""Detecting a process that was forked after JAX had started, in which any computation deadlocks."""

import os

from jax._src.xla_bridge import backends_are_initialized  # JAX has no public equivalent

from scholar_jax.errors import ScholarError

_backend_pid: int | None = None  # the process that has the threads of JAX's backends, as of the last fork


def _record_backend_pid() -> None:
    global _backend_pid
    if _backend_pid is None and backends_are_initialized():
        _backend_pid = os.getpid()


if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(before=_record_backend_pid)


def check_not_forked() -> None:
    """Raise `ScholarError` if this process inherited JAX's backends through `fork`, which does not copy threads."""
    if _backend_pid not in (None, os.getpid()):
        raise ScholarError(
            f"This process was forked after JAX had started in process {_backend_pid}, so JAX would deadlock in it. "
            'Use the `spawn` start method: multiprocessing.get_context("spawn").Pool().'
        )
