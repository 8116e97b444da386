"""Run a function of a batch over any number of documents, compiling it once."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import jax
import numpy as np

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.data.encoded_dataset import PADDING, EncodedDataset
from scholar_jax.data.loader import densify_batch, is_dense
from scholar_jax.distributed.devices import Devices, choose_inference_devices
from scholar_jax.io.threads import map_in_threads
from scholar_jax.metadata.encoder import EncodedMetadata
from scholar_jax.model import Batch, Model
from scholar_jax.model.generic import generalize_model

BatchFunction = Callable[..., Any]  # (model, variables, batch, *args) -> arrays with documents first
_COUNTS_PER_DOCUMENT = 128
_SMALL_BATCH, LARGE_BATCH = (2**24, 256), (2**28, 4096)  # documents × words, and documents
_MAX_DENSE_WORDS = 16_384  # on a GPU


@lru_cache(maxsize=64)
def _compile_function(
    function: BatchFunction, model: Model, devices: Devices, dense: bool, has_word_classes: bool
) -> Callable[..., Any]:
    def apply_precisely(shared: tuple, batch: Batch) -> Any:
        with jax.default_matmul_precision("highest"):  # accelerators round more coarsely by default
            return function(model, shared[0], densify_batch(batch, has_word_classes) if dense else batch, *shared[1:])

    return devices.compile_map(apply_precisely)


def _iterate_row_batches(inputs: EncodedDataset, rows: np.ndarray, size: int, capacity: int) -> Iterator[np.ndarray]:
    """Yield as many of `rows` at a time as fit `size` documents and `capacity` stored counts."""
    ends, start = np.concatenate([[0], np.cumsum(inputs.counts.distinct[rows])]), 0
    while True:
        stop = min(start + size, int(np.searchsorted(ends, ends[start] + capacity, "right")) - 1)
        yield rows[start:stop]
        if (start := stop) == len(rows):
            return


def _make_empty_document(inputs: EncodedDataset) -> EncodedDataset:
    counts = replace(inputs.counts, indptr=np.zeros(2, np.int64))
    metadata = None if inputs.metadata is None else EncodedMetadata(inputs.metadata.encoder, 1)
    extras = inputs.extras and {
        name: np.zeros((1, *values.shape[1:]), values.dtype) for name, values in inputs.extras.items()
    }
    return EncodedDataset(counts, metadata, extras, inputs.metadata_roles)


def _drop_padding(array: np.ndarray, is_document: np.ndarray) -> np.ndarray:
    return array[: is_document.sum()] if is_document.ndim == 1 else array[is_document]  # a view if possible


def map_documents(
    function: BatchFunction,
    model: Model,
    variables: Any,
    inputs: EncodedDataset,
    rows: np.ndarray | None,
    *args: Any,
    cluster: ClusterSettings | None = None,
    generic: bool = False,
) -> Any:
    """Apply a function to documents in batches. Devices take whole batches in turn.

    Args:
        function: `(model, variables, batch, *args)` to arrays with documents first.
        model: The network.
        variables: The pytree that `function` takes.
        inputs: The corpus.
        rows: The documents, or None for all.
        *args: Further arguments of `function`.
        cluster: The devices to use.
        generic: Whether similar models may share the compiled function, by `generalize_model`. Neither `args` nor the
            function's results may then have an axis of words.

    Returns:
        The function's arrays for `rows`, in order.
    """
    rows, cluster = np.arange(len(inputs.counts)) if rows is None else rows, cluster or ClusterSettings()
    if not len(inputs.counts):  # the one batch is all padding, which repeats a document's metadata
        inputs = _make_empty_document(inputs)
    devices = choose_inference_devices(cluster, len(rows), model.sizes.words)
    generalized = generalize_model(model, enabled=generic)
    model, variables = generalized.model, generalized.pad(variables)
    if isinstance(variables, dict):
        variables = variables | generalized.collections
    is_large = not devices.on_cpu and len(rows) >= LARGE_BATCH[1]
    max_cells, max_documents = LARGE_BATCH if is_large else _SMALL_BATCH
    size = int(np.clip(max_cells // model.sizes.words, 8, max_documents))
    capacity = max(size * _COUNTS_PER_DOCUMENT, model.sizes.words, inputs.counts.num_words)  # any one document fits
    prefers_sparse = devices.members[0].platform == "gpu" and model.sizes.words > _MAX_DENSE_WORDS
    compiled = _compile_function(
        function, model, devices, is_dense(cluster, devices) and not prefers_sparse, inputs.word_columns is not None
    )
    shared = (variables, *args) if len(rows) <= size and not devices.shape else devices.replicate((variables, *args))

    def iterate_groups() -> Iterator[np.ndarray]:
        batches = _iterate_row_batches(inputs, rows, size, capacity)
        while group := list(islice(batches, len(devices.members))):
            padded = np.full((len(devices.members), size), PADDING)
            for device_rows, batch_rows in zip(padded, group, strict=False):
                device_rows[: len(batch_rows)] = batch_rows
            yield padded.reshape(*devices.shape, size)

    def apply_to_group(padded: np.ndarray) -> Any:
        result = compiled(shared, inputs.pack(padded, capacity, num_columns=model.sizes.words))
        return jax.tree.map(lambda array: _drop_padding(np.asarray(array), padded != PADDING), result)

    # The first group compiles, and is the only one of a small job. XLA's sparse loops use one core, so others overlap.
    groups = iterate_groups()
    first, structure = jax.tree.flatten(apply_to_group(next(groups)))
    dtypes = (np.float32 if x.dtype == np.float64 else x.dtype for x in first)  # even under jax_enable_x64
    outputs = [np.empty((len(rows), *x.shape[1:]), dtype) for x, dtype in zip(first, dtypes, strict=True)]
    num_done = 0
    for arrays in chain([first], map(jax.tree.leaves, map_in_threads(apply_to_group, groups))):
        for output, array in zip(outputs, arrays, strict=True):
            output[num_done : num_done + len(array)] = array
        num_done += len(arrays[0])
    return jax.tree.unflatten(structure, outputs)
