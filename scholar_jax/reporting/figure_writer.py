"""Saving figures in worker processes, since matplotlib holds the GIL and takes most of the time of a report."""

import gc
import importlib
import signal
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor  # unlike Python's, it does not import `__main__` again

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_WORKERS = 3
_MAX_PENDING_FIGURES = 12  # bounds the memory
_IDLE_TIMEOUT_SECONDS = 20  # ends the workers of a killed command; one that timed out is started again on demand


def _initialize_worker(formats: Sequence[str], gc_threshold: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    gc.set_threshold(gc_threshold)
    importlib.import_module("scholar_jax.reporting.canvas")
    for suffix in formats:
        importlib.import_module("matplotlib.backend_bases").get_registered_canvas_class(suffix)
    importlib.import_module("scholar_jax.reporting.fonts").build_compact_font()


def _save_figure(figure: "Figure", stem: Path, formats: Sequence[str]) -> None:
    from scholar_jax.reporting.canvas import save_figure

    save_figure(figure, stem, formats)


class FigureWriter:
    """Saves figures in a worker for each further CPU, and in this process while it waits. Call `close` in the end.

    The workers start at once, so that they import matplotlib while the caller computes what to draw.

    Args:
        formats: The file suffixes of each figure.
    """

    def __init__(self, formats: Sequence[str]) -> None:
        self._formats, self._pending, self._pool = formats, deque[tuple[Future, "Figure", Path]](), None
        if not formats or (worker_count := min(cpu_count() - 1, _MAX_WORKERS)) < 1:
            return
        with suppress(OSError, NotImplementedError):  # some containers have no semaphores
            pool = ProcessPoolExecutor(
                worker_count,
                timeout=_IDLE_TIMEOUT_SECONDS,
                initializer=_initialize_worker,
                initargs=(formats, gc.get_threshold()[0]),
                env={"OPENBLAS_NUM_THREADS": "1"},  # its idle threads spin
            )
            pool.submit(int)  # the first task starts the workers
            # The pool prefetches tasks. Behind these threads, a task can be cancelled until a worker is free.
            self._pool, self._dispatcher = pool, ThreadPoolExecutor(worker_count)

    def save_figure(self, figure: "Figure", stem: Path) -> None:
        """Start to write `figure` to `stem` with each suffix. The files are complete after `wait_for_figures`."""
        if (pool := self._pool) is None:
            _save_figure(figure, stem, self._formats)
            return
        self.wait_for_figures(_MAX_PENDING_FIGURES)
        future = self._dispatcher.submit(lambda: pool.submit(_save_figure, figure, stem, self._formats).result())
        self._pending.append((future, figure, stem))

    def wait_for_figures(self, max_pending: int = 0) -> None:
        """Save or wait for figures until at most `max_pending` are unfinished. A worker's exception is raised here."""
        while len(self._pending) > max_pending:
            if not self._pending[0][0].done() and self._pending[-1][0].cancel():
                _save_figure(*self._pending.pop()[1:], self._formats)
            else:
                self._pending.popleft()[0].result()

    def close(self) -> None:
        """End the workers, without waiting for unfinished figures."""
        if self._pool is not None:
            self._dispatcher.shutdown(wait=False, cancel_futures=True)
            self._pool.shutdown(kill_workers=True)
