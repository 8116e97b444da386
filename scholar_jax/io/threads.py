"""Work that releases the interpreter's lock, shared among the CPU's cores."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_MAX_THREADS = 8


def count_cores() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def count_threads() -> int:
    """Return the number of threads of `map_in_threads`."""
    return min(count_cores(), _MAX_THREADS)


def map_in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Yield `function` of each of `items` in order. Unlike `Executor.map`, it reads few items ahead."""
    if isinstance(items, Sized) and len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(num_threads := count_threads()) as pool:
        pending = deque[Future]()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * num_threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
