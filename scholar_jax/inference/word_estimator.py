"""EM for the topics' word distributions, with the documents' proportions held fixed."""

from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array

from scholar_jax.data.encoded_dataset import round_capacity
from scholar_jax.distributed.arrays import compile_on_accelerator
from scholar_jax.distributed.devices import CPU_OPTIONS
from scholar_jax.io.threads import count_threads, map_in_threads
from scholar_jax.model.generic import round_vocabulary_size
from scholar_jax.model.proportions import count_expected_tokens, get_word_smoothing
from scholar_jax.model.sparse_ops import VECTOR_WIDTH, Csr, SparseCounts, is_on_cpu

_MIN_PADDED_ROWS, _MIN_PADDED_CELLS = 2**11, 2**17


def _count_precisely(by_word: SparseCounts, phi: jax.Array, proportions: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return count_expected_tokens(by_word, phi, proportions)


_compiled_count = {
    on_cpu: jax.jit(_count_precisely, compiler_options=CPU_OPTIONS if on_cpu else None) for on_cpu in (False, True)
}


@compile_on_accelerator
def _normalize_columns(expected: Any, smoothing: Any) -> Any:
    smoothed = expected + smoothing
    return smoothed / smoothed.sum(axis=0, dtype=float if isinstance(smoothed, np.ndarray) else None).astype("f4")


class WordEstimator:
    """EM for φ. Shapes are rounded up, so that similar corpora compile once.

    On a CPU, each thread takes every n-th word, which balances their numbers of stored counts.

    Args:
        counts: (documents, words).
        num_topics: The number of topics.
        prior_counts: Expected counts from other documents, (words, topics).
    """

    def __init__(self, counts: csr_array, num_topics: int, prior_counts: np.ndarray | float = 0.0) -> None:
        self._on_cpu, by_word = is_on_cpu(), counts.T.tocsr()
        num_shards = count_threads() if self._on_cpu and counts.nnz > _MIN_PADDED_CELLS else 1
        shards = [by_word[index::num_shards] for index in range(num_shards)] if num_shards > 1 else [by_word]
        capacity = max(round_capacity(max(shard.nnz for shard in shards)), _MIN_PADDED_CELLS)
        self._num_rows = max(round_capacity(counts.shape[0]), _MIN_PADDED_ROWS)
        self._shard_size = -(-round_vocabulary_size(counts.shape[1]) // num_shards)

        def pad_shard(shard: csr_array) -> Any:
            arrays: list[Any] = [np.pad(array, (0, capacity - shard.nnz)) for array in (shard.data, shard.indices)]
            arrays.append(np.pad(shard.indptr, (0, self._shard_size - shard.shape[0]), "edge"))
            return SparseCounts(Csr(*arrays), None, self._num_rows)

        self._shards = jax.device_put([pad_shard(shard) for shard in shards])
        self._smoothing = np.asarray(get_word_smoothing(num_topics) + prior_counts, np.float32)

    def _count_expected_tokens(self, phi: Any, proportions: jax.Array) -> Any:
        if not self._on_cpu and len(phi) == self._shard_size:
            return _compiled_count[False](self._shards[0], phi, proportions)
        phi, expected = np.asarray(phi), np.empty(phi.shape, np.float32)

        def count_shard(index: int) -> None:
            words = phi[index :: len(self._shards)]
            padded = np.pad(words, ((0, self._shard_size - len(words)), (0, proportions.shape[1] - phi.shape[1])))
            result = _compiled_count[self._on_cpu](self._shards[index], padded, proportions)
            expected[index :: len(self._shards)] = np.asarray(result)[: len(words), : phi.shape[1]]

        list(map_in_threads(count_shard, range(len(self._shards))))
        return expected

    def compile(self, num_topics: int) -> None:
        """Compile the E-step for `num_topics`, without running it."""
        shape = partial(jax.ShapeDtypeStruct, dtype=np.float32)
        width = self._get_width(num_topics)
        arguments = self._shards[0], shape((self._shard_size, width)), shape((self._num_rows, width))
        _compiled_count[self._on_cpu].lower(*arguments).compile()

    def _get_width(self, num_topics: int) -> int:
        return num_topics + self._on_cpu * (-num_topics % VECTOR_WIDTH)

    def update(self, phi: np.ndarray, proportions: np.ndarray, num_steps: int) -> np.ndarray:
        """Return φ, (words, topics), after `num_steps` steps from `phi` under `proportions`, (documents, topics)."""
        padding = (0, self._num_rows - len(proportions)), (0, self._get_width(phi.shape[1]) - phi.shape[1])
        on_device = jax.device_put(np.pad(proportions.astype(np.float32, copy=False), padding))
        phi = phi.astype(np.float32, copy=False)
        for _ in range(num_steps):
            phi = _normalize_columns(self._count_expected_tokens(phi, on_device), self._smoothing)
        return np.asarray(phi)
