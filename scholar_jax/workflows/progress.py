"""The progress of training: a bar in a terminal, one line that changes in a notebook, plain lines anywhere else."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console

if TYPE_CHECKING:
    from scholar_jax.training.loop import Progress

_LINES_PER_STAGE = 10


def _make_line_printer(console: Console) -> Callable[[Progress], None]:
    first_seen: dict[str, tuple[float, int]] = {}
    printed = set()

    def show_progress(progress: Progress) -> None:
        start_time, first_step = first_seen.setdefault(progress.stage, (time.monotonic(), progress.step))
        if (line := (progress.stage, _LINES_PER_STAGE * progress.step // progress.total_steps)) in printed:
            return
        printed.add(line)
        text = f"{progress.stage}: step {progress.step}/{progress.total_steps}, loss {progress.loss:.2f}"
        if progress.step > first_step:
            seconds_per_step = (time.monotonic() - start_time) / (progress.step - first_step)
            text += f", {seconds_per_step * (progress.total_steps - progress.step):.0f} s left"
        if console.is_jupyter:  # rich's bar would need ipywidgets there
            print(f"\r{text:70}", end="\n" * (progress.step == progress.total_steps), flush=True)
        else:
            console.out(text, highlight=False)

    return show_progress


@contextmanager
def display_progress(*, plain_lines: bool = True) -> Iterator[Callable[[Progress], None]]:
    """Yield the function to call with each `Progress`. Outside a terminal or a notebook it prints if `plain_lines`."""
    console = Console(stderr=True)
    if console.is_jupyter or not console.is_terminal:
        yield _make_line_printer(console) if plain_lines or console.is_jupyter else lambda progress: None
        return
    columns = "{task.description}", bars.BarColumn(), "loss {task.fields[loss]:.2f}", bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=console, auto_refresh=False) as display:
        tasks: dict[str, bars.TaskID] = {}

        def show_progress(progress: Progress) -> None:
            if progress.stage not in tasks:
                tasks[progress.stage] = display.add_task(progress.stage, total=progress.total_steps, loss=progress.loss)
            display.update(tasks[progress.stage], completed=progress.step, loss=progress.loss, refresh=True)

        yield show_progress
