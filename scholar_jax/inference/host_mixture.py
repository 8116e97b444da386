"""The read-out in NumPy, for a job that takes less time than importing JAX."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.config.cluster import DeviceSettings
from scholar_jax.data.counts import Counts
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.model.constants import MIN_DIVISOR
from scholar_jax.model.proportions import Mixture, infer_topic_weights

ReadOut = Callable[[Mixture, Any, Any], Any]  # (mixture, counts, tokens) -> (documents, topics)
# The stored counts × topics for which NumPy takes about as long as importing JAX, and as compiling the read-out.
_IMPORT_CELLS, _COMPILATION_CELLS = 100_000_000, 20_000_000
_BLOCK_DOCUMENTS, _CHUNK_CELLS = 2048, 2**17


@dataclass(frozen=True)
class HostCounts:
    """The operations of `SparseCounts` that the read-out uses, on a SciPy matrix."""

    matrix: csr_array

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return self.matrix @ other

    def _replace_values(self, values: np.ndarray) -> "HostCounts":
        return HostCounts(csr_array((values, self.matrix.indices, self.matrix.indptr), self.matrix.shape))

    def scale_columns(self, factors: np.ndarray) -> "HostCounts":
        return self._replace_values(self.matrix.data * factors[self.matrix.indices])

    def divide_by_product(self, left: np.ndarray, right: np.ndarray) -> "HostCounts":
        rows, columns = self.matrix.tocoo(copy=False).coords
        products, size = np.empty(len(rows), left.dtype), max(_CHUNK_CELLS // left.shape[1], 1)
        for start in range(0, len(rows), size):
            chunk = slice(start, start + size)
            products[chunk] = np.vecdot(left.take(rows[chunk], axis=0), right.take(columns[chunk], axis=0))
        return self._replace_values(self.matrix.data / np.maximum(products, MIN_DIVISOR))


def is_faster_on_host(read_out: ReadOut, fitted: FittedModel, counts: Counts) -> bool:
    """Return whether `fitted` requests no device, and `read_out` of `counts` takes less time than preparing JAX."""
    max_cells = _IMPORT_CELLS
    if "jax" in sys.modules:  # proportions then stay on the device, so that they do not depend on the corpus's size
        max_cells = _COMPILATION_CELLS if read_out is infer_topic_weights else -1
    has_default_devices = fitted.settings.section(DeviceSettings) == DeviceSettings()
    return has_default_devices and len(counts.data) * fitted.settings.num_topics <= max_cells


def apply_on_host(read_out: ReadOut, mixture: Mixture, counts: Counts, rows: np.ndarray | None) -> np.ndarray:
    """Apply a function of `model.proportions` to documents. The result equals JAX's up to rounding.

    Args:
        read_out: `infer_proportions` or `infer_topic_weights`.
        mixture: The fitted read-out, as NumPy arrays.
        counts: The corpus.
        rows: The documents, or None for all.

    Returns:
        A float32 array, (documents, topics).
    """
    mixture = mixture._replace(word_probabilities=np.ascontiguousarray(mixture.word_probabilities))
    result = np.empty((len(counts if rows is None else rows), len(mixture.prior)), np.float32)
    for span, block in counts.iterate_blocks(rows, _BLOCK_DOCUMENTS):
        result[span] = read_out(mixture, HostCounts(block), block.sum(axis=1))
    return result
