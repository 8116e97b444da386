"""What every part of the model is given: a batch of documents, and the context of the call."""

import math
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array, lax
from jax.typing import ArrayLike

from scholar_jax.model.levels import Levels
from scholar_jax.model.sparse_ops import BatchCounts

_KEY_IMPLEMENTATION = "threefry2x32"


def make_key(seed: ArrayLike) -> Array:
    """Return the Threefry key of `seed`, whatever JAX's default generator is."""
    return jax.random.key(seed, impl=_KEY_IMPLEMENTATION)


def get_key_data(key: Array) -> Array:
    """Return Threefry key data, (2,), for `key`. A key of another generator, such as `rbg`, seeds a Threefry key."""
    data = jax.random.key_data(key)
    return data if data.shape == (2,) else jax.random.bits(key, (2,), jnp.uint32)


def offset_key(key_data: Array, offset: ArrayLike) -> Array:
    """Return the Threefry key at `offset` from `key_data`.

    Distinct Threefry keys give independent streams, and `fold_in` takes 0.3 s to compile.
    """
    shifted = jnp.asarray(key_data).at[0].add(jnp.asarray(offset, jnp.uint32))
    return jax.random.wrap_key_data(shifted, impl=_KEY_IMPLEMENTATION)


class Batch(NamedTuple):
    """A batch of documents, along the first axis. Metadata is centred, so None and 0 both mean the average document.

    Attributes:
        counts: The word counts, sparse or dense.
        tokens: The row sums of the counts, (documents,).
        weight: 0 for a row that only pads the batch, else 1, (documents,).
        covariates: (documents, covariates).
        prevalence: (documents, terms).
        labels: For each label, (documents, classes), with a row of NaN where it is missing.
        extras: Arrays for custom parts, by name.
        levels: The indices of one categorical covariate, which speed up the built-in decoder.
    """

    counts: BatchCounts
    tokens: Array
    weight: Array
    covariates: Array | None = None
    prevalence: Array | None = None
    labels: tuple[Array, ...] | None = None
    extras: Mapping[str, Array] | None = None
    levels: Levels | None = None


@struct.dataclass
class Context:
    """The step of training, its noise, and sums over the whole batch, whatever the number of devices.

    `Context()` is for inference: no dropout, stored batchnorm statistics, annealing finished.

    Attributes:
        key: The source of this step's noise.
        step: The number of steps taken so far.
        total_steps: The number of steps in training.
        steps_per_epoch: The number of steps in an epoch.
        num_documents: The number of training documents.
        train: Whether dropout and batch statistics apply.
        axis_name: The axis of `jax.pmap` or `jax.shard_map` over which the batch is sharded.
        reverse_mode_only: Whether to use faster gradients that `jax.jvp` cannot take, as `step` does.
    """

    key: Array | None = None
    step: ArrayLike = 0
    total_steps: ArrayLike = 1
    steps_per_epoch: ArrayLike = 1
    num_documents: ArrayLike = 1
    train: bool = struct.field(pytree_node=False, default=False)
    axis_name: str | None = struct.field(pytree_node=False, default=None)
    reverse_mode_only: bool = struct.field(pytree_node=False, default=False)

    @property
    def progress(self) -> Array:
        """The fraction of training that is done."""
        return jnp.asarray(self.step) / self.total_steps

    def sum(self, local: Array) -> Array:
        """Return the sum of `local` over devices."""
        return lax.psum(local, self.axis_name) if self.axis_name else local

    def mean(self, values: Array, weight: Array) -> Array:
        """Return the whole batch's mean of `values`, (documents, features), weighted by `weight`, (documents,)."""
        return self.sum(jnp.matmul(weight, values, precision="highest")) / self.sum(weight.sum())

    def normal(self, name: str, shape: tuple[int, ...]) -> Array:
        """Draw standard normal noise of `shape`, with documents first, from the stream called `name`."""
        return self._select_local_rows(jax.random.normal(self._get_stream_key(name), self._get_global_shape(shape)))

    def dropout(self, name: str, values: Array, rate: float) -> Array:
        """Apply inverted dropout to `values` from the stream `name`. `rate` is rounded to 256ths."""
        threshold = round(256 * rate)
        if not self.train or threshold == 0:
            return values
        rows, width = len(values), math.prod(values.shape[1:])
        random_words = self._select_local_rows(
            jax.random.bits(self._get_stream_key(name), self._get_global_shape((rows, -(-width // 4))), jnp.uint32)
        )
        draws = lax.bitcast_convert_type(random_words, jnp.uint8).reshape(rows, -1)[:, :width].reshape(values.shape)
        return jnp.where(draws >= threshold, values * (256 / (256 - threshold)), 0)

    def get_flax_rngs(self) -> dict[str, Array]:
        """Return the key of Flax's "dropout" stream, which differs between devices, if this context has a key."""
        if self.key is None:
            return {}
        device_index = lax.axis_index(self.axis_name) if self.axis_name else 0
        return {"dropout": offset_key(get_key_data(self._get_stream_key("flax dropout")), device_index << 20)}

    def _get_stream_key(self, name: str) -> Array:
        if self.key is None:
            raise ValueError("Drawing noise needs a Context with a key.")
        return offset_key(get_key_data(self.key), zlib.crc32(name.encode()))

    # Every device draws the whole batch's noise and keeps its rows, so the device count does not change it.
    def _get_global_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0] * (lax.axis_size(self.axis_name) if self.axis_name else 1), *shape[1:])

    def _select_local_rows(self, noise: Array) -> Array:
        if not self.axis_name:
            return noise
        return noise.reshape(lax.axis_size(self.axis_name), -1, *noise.shape[1:])[lax.axis_index(self.axis_name)]
