"""Array code that is written once, and runs in NumPy on a CPU and compiled on an accelerator.

On a CPU, compiling a computation that runs a few times costs more than it saves.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, wraps
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array

from scholar_jax.io.threads import count_threads, map_in_threads
from scholar_jax.model.sparse_ops import Csr, SparseCounts

_MIN_THREAD_WORK = 2**24  # multiplications
_host_only = ContextVar("host_only", default=False)


def has_accelerator() -> bool:
    """Return whether the functions of this module run on an accelerator."""
    return jax.default_backend() != "cpu" and not _host_only.get()


@contextmanager
def restrict_to_host() -> Iterator[None]:
    """Run this module's functions in NumPy, as a callback must: it could deadlock if it used the device."""
    token = _host_only.set(True)
    try:
        yield
    finally:
        _host_only.reset(token)


def move_to_accelerator(tree: Any) -> Any:
    """Return `tree` on the accelerator if there is one, so that several calls share one transfer."""
    return jax.device_put(tree) if has_accelerator() else tree


def compile_on_accelerator(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a `function` of arrays, which takes its namespace from an argument's `__array_namespace__()`.

    On an accelerator it is compiled with float32 products, and its results stay on the device.
    """
    compiled = jax.jit(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        if not has_accelerator():
            return function(*arguments)
        with jax.default_matmul_precision("highest"):
            return compiled(*arguments)

    return run


multiply_matrices = compile_on_accelerator(operator.matmul)


class SparseMatrix:
    """A float32 `matrix` whose products with dense arrays use the accelerator, or else every core."""

    def __init__(self, matrix: csr_array) -> None:
        self._matrix = matrix

    @cached_property
    def T(self) -> "SparseMatrix":
        """The transpose."""
        return SparseMatrix(self._matrix.T.tocsr())

    @cached_property
    def _on_device(self) -> SparseCounts:
        csr: Any = self._matrix
        return jax.device_put(SparseCounts(Csr(csr.data, csr.indices, csr.indptr), None, csr.shape[1]))

    @cached_property
    def _row_blocks(self) -> list[csr_array]:
        """Consecutive rows with about equal numbers of stored values, one block for each thread."""
        matrix = self._matrix
        bounds = np.searchsorted(matrix.indptr, np.linspace(0, matrix.nnz, count_threads() + 1)[:-1])
        return [matrix[start:stop] for start, stop in pairwise([*bounds, matrix.shape[0]])]

    def __matmul__(self, dense: Any) -> Any:
        if has_accelerator():
            return multiply_matrices(self._on_device, dense)
        dense = np.ascontiguousarray(dense)
        if self._matrix.nnz * dense.shape[1] < _MIN_THREAD_WORK:
            return self._matrix @ dense
        return np.concatenate(list(map_in_threads(lambda block: block @ dense, self._row_blocks)))
