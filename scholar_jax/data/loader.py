"""How counts reach the model. The CPU multiplies them as they are; an accelerator makes each batch dense."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.data.encoded_dataset import PADDING, EncodedDataset, round_capacity
from scholar_jax.data.sampler import BatchSampler
from scholar_jax.distributed.devices import Devices
from scholar_jax.errors import ScholarError
from scholar_jax.model import Batch, DenseCounts, Model, Parts, SparseCounts
from scholar_jax.model.levels import Levels
from scholar_jax.model.sparse_ops import Csr

_MIN_CATEGORY_ROWS = 100  # of the decoder's weights for one category
_STEPS_PER_PACK = 16
_MAX_ROUNDED_STEPS, _MAX_ROUNDED_CELLS, _CELL_MARGIN = 20, 2**15, 1.2
ResidentCorpus = tuple[Array, Array]  # every count, and its word


@struct.dataclass
class BatchOffsets:
    """The offsets of a batch's documents in a corpus that is on the device."""

    starts: Any  # NumPy arrays on the host, JAX's on the device
    indptr: Any
    capacity: int = struct.field(pytree_node=False)
    num_words: int = struct.field(pytree_node=False)

    def gather(self, corpus: ResidentCorpus) -> SparseCounts:
        """Return the batch's counts from `corpus`."""
        slots = jnp.arange(self.capacity)
        shift = jnp.repeat(self.starts - self.indptr[:-1], jnp.diff(self.indptr), total_repeat_length=self.capacity)
        indices = jnp.where(slots < self.indptr[-1], slots + shift, len(corpus[0]))
        data, indices = (array.at[indices].get(mode="fill", fill_value=0) for array in corpus)
        return SparseCounts(Csr(data, indices, self.indptr), None, self.num_words)


def is_dense(cluster: ClusterSettings, devices: Devices) -> bool:
    """Return whether batches are made dense under `cluster.feed` on `devices`."""
    return not devices.on_cpu if cluster.feed == "auto" else cluster.feed != "sparse"


def densify_batch(batch: Any, has_word_classes: bool = False) -> Batch:
    """Return `batch` with dense counts. With `has_word_classes`, several stored counts may share a column."""
    return batch._replace(counts=DenseCounts(batch.counts.dense(), batch.counts if has_word_classes else None))


def unpack_batch(batch: Any, corpus: ResidentCorpus | None, has_word_classes: bool = False) -> Batch:
    """Convert one `batch` of `DataLoader.pack`, from `corpus` if that is resident. `has_word_classes` is as above."""
    if corpus is not None:
        batch = batch._replace(counts=batch.counts.gather(corpus))
    return densify_batch(batch, has_word_classes) if batch.counts.by_word is None else batch


def neutralize_metadata(batch: Batch, visible_roles: tuple[str, ...]) -> Batch:
    """Return `batch` with values in place of the metadata outside `visible_roles` that the model treats as withheld."""
    neutral_values = {"covariates": 0.0, "prevalence": 0.0, "labels": np.nan}
    fields = {
        role: jax.tree.map(partial(np.full_like, fill_value=value), getattr(batch, role))
        for role, value in neutral_values.items()
        if role not in visible_roles
    }
    return batch._replace(**fields)


def _choose_feed(cluster: ClusterSettings, devices: Devices, num_stored: int) -> str:
    addressable = num_stored < 2**31  # devices index with 32 bits
    if cluster.feed == "resident" and not addressable:
        raise ScholarError(f"A corpus of {num_stored:,} stored counts cannot be resident. Set feed to streamed.")
    if cluster.feed != "auto":
        return cluster.feed
    if not is_dense(cluster, devices):
        return "sparse"
    fits = addressable and 8 * num_stored <= devices.memory / 4
    return "resident" if fits and not cluster.multi_host else "streamed"  # a host reads only its share


def _index_widest_category(
    model: Model, inputs: EncodedDataset, sampler: BatchSampler, devices: Devices
) -> Levels | None:
    """Return each document's level of the covariate with the most levels, if indexing is faster than a product."""
    settings, metadata = model.settings, inputs.metadata
    has_builtin_decoder = model.parts.decoder is Parts().decoder and not settings.covariate_embedding_dim
    if not (has_builtin_decoder and metadata and metadata.covariates and "covariates" in inputs.metadata_roles):
        return None
    categories = [x for x in metadata.encoder.covariates if x.kind == "categorical" and not x.vectors]
    widest = max(categories, key=lambda x: x.width, default=None)
    rows_per_level = settings.covariate_deviations + settings.interactions * settings.num_topics
    if widest is None or widest.width * rows_per_level < _MIN_CATEGORY_ROWS:
        return None
    level = np.append(metadata.covariates[widest.name].values, -1) % (widest.width + 1)  # the last is for PADDING
    capacity = 1
    for epoch in range(sampler.epochs if settings.interactions else 0):
        batches = level[devices.shard_rows(sampler.get_epoch_rows(epoch))]
        for batch in batches.reshape(-1, batches.shape[-1]):
            capacity = max(capacity, int(np.bincount(batch, minlength=1)[: widest.width].max()))
    if capacity > sampler.width / len(devices.members) / 4:  # every level's product would be nearly a whole batch's
        return None
    return Levels(level.astype(np.int32), widest.frequencies, widest.start, capacity)


class DataLoader:
    """Packs this host's shard of the steps of `sampler`, from `inputs`, for `devices` and `cluster.feed`."""

    def __init__(
        self,
        inputs: EncodedDataset,
        sampler: BatchSampler,
        devices: Devices,
        cluster: ClusterSettings,
        model: Model | None = None,
    ) -> None:
        self.inputs, self.sampler, self.devices, counts = inputs, sampler, devices, inputs.counts
        self.kind = _choose_feed(cluster, devices, len(counts.data))
        self.num_columns = model.sizes.words if model else counts.num_words
        self.corpus = devices.replicate((counts.data, counts.indices)) if self.kind == "resident" else None
        max_cells = (
            inputs.count_cells(devices.shard_rows(sampler.get_epoch_rows(epoch))).max()
            for epoch in range(sampler.epochs)
        )
        self.width, self.capacity = sampler.width, round_capacity(max(max_cells))
        self.levels = (
            _index_widest_category(model, inputs, sampler, devices) if model and self.kind == "sparse" else None
        )

    def round_shapes(self) -> None:
        """Pad the batches of a small corpus, so that their shape rarely depends on the number of documents."""
        if self.sampler.steps_per_epoch <= _MAX_ROUNDED_STEPS and self.capacity <= _MAX_ROUNDED_CELLS:
            self.width = max(min(self.sampler.batch_size, 2 ** math.ceil(math.log2(self.width))), self.width)
            expected_cells = _CELL_MARGIN * self.width * self.inputs.counts.distinct[self.sampler.rows].mean()
            self.capacity = 2 ** math.ceil(math.log2(max(expected_cells, self.capacity)))

    def set_word_columns(self, columns: np.ndarray) -> None:
        """Count each word in its entry of `columns`, (words,), from now on."""
        self.inputs = replace(self.inputs, word_columns=columns)
        if self.corpus is not None:
            self.corpus = self.corpus[0], jax.jit(jnp.take)(columns, self.corpus[1])

    def pack(self, rows: np.ndarray, length: int) -> Batch:
        """Pack `rows`, (steps, documents), padded to `length` steps."""
        padding = (0, length - len(rows)), (0, self.width - rows.shape[1])
        rows = self.devices.get_local_rows(np.pad(rows, padding, constant_values=PADDING))
        if self.kind != "resident":
            levels = self.levels and replace(self.levels, level=self.levels.level[rows])
            batch = self.inputs.pack(
                rows, self.capacity, transposed=self.kind == "sparse", num_columns=self.num_columns
            )
            return batch._replace(levels=levels)
        counts, is_document = self.inputs.counts, rows != PADDING
        indptr = np.insert(np.cumsum(counts.distinct[rows] * is_document, axis=-1), 0, 0, axis=-1)
        starts, indptr = counts.indptr[rows].astype(np.int32), indptr.astype(np.int32)
        indices: Any = BatchOffsets(starts, indptr, self.capacity, self.num_columns)
        return Batch(indices, (counts.tokens[rows] * is_document).astype(np.float32), **self.inputs.pack_metadata(rows))

    def iterate_batches(self) -> Iterator[Batch]:
        """Yield each step's batch as the model takes it, with a leading axis of devices if there are several."""
        unpack = jax.jit(jax.vmap(unpack_batch, (0, None)) if self.devices.shape else unpack_batch)
        device_axes = (slice(None),) * len(self.devices.shape)
        for rows in self.sampler.iterate_runs(_STEPS_PER_PACK):
            leaves, structure = jax.tree.flatten(self.pack(rows, len(rows)))
            for index in range(len(rows)):
                batch = jax.tree.unflatten(structure, [leaf[*device_axes, index] for leaf in leaves])
                yield batch if self.kind == "sparse" else unpack(batch, self.corpus)
