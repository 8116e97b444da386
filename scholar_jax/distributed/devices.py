"""Which devices to use, and how a batch is sharded among them."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.distributed.forking import check_not_forked
from scholar_jax.errors import ScholarError
from scholar_jax.io.threads import count_cores
from scholar_jax.model.constants import PADDING

AXIS = "devices"
# A step's arithmetic grows with its documents and the exchange of gradients does not, so a device needs this many
# documents, and this many documents × words, to outweigh the exchange.
_MIN_DOCUMENTS, _MIN_CELLS = 512, 2**21
# LLVM's first level compiles a tenth sooner, and the step is as fast. The width applies where a CPU has AVX-512.
CPU_OPTIONS = {"xla_backend_optimization_level": 1, "xla_cpu_prefer_vector_width": 512}


class Devices(NamedTuple):
    """The devices of a computation, over all hosts. One device takes plain `jit` and arrays with no device axis."""

    members: tuple[Any, ...]

    @property
    def local_indices(self) -> list[int]:
        """The indices in `members` of this host's devices."""
        return [index for index, device in enumerate(self.members) if device.process_index == jax.process_index()]

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of an array that is sharded among this host's devices."""
        return (len(self.local_indices),) if len(self.members) > 1 else ()

    @property
    def on_cpu(self) -> bool:
        return self.members[0].platform == "cpu"

    @property
    def memory(self) -> int:
        """The memory of one device in bytes, or 0 if it is unknown."""
        return (self.members[self.local_indices[0]].memory_stats() or {}).get("bytes_limit", 0)

    @property
    def _compiler_options(self) -> dict[str, Any] | None:
        return CPU_OPTIONS if self.on_cpu else None

    def shard_rows(self, rows: np.ndarray) -> np.ndarray:
        """Reshape `rows`, (steps, documents), to (devices, steps, documents). Padding goes last, to keep the noise."""
        padded = np.pad(rows, ((0, 0), (0, -rows.shape[1] % len(self.members))), constant_values=PADDING)
        return padded.reshape(len(rows), len(self.members), -1).swapaxes(0, 1)

    def get_local_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return this host's part of `shard_rows(rows)`."""
        return self.shard_rows(rows)[self.local_indices].reshape(*self.shape, len(rows), -1)

    def replicate(self, tree: Any) -> Any:
        """Copy `tree` to each of this host's devices."""
        if not self.shape:
            return jax.device_put(tree)
        mesh = Mesh([self.members[index] for index in self.local_indices], (AXIS,))
        return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))

    def compile_update(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile `function(axis_name, state, shared, sharded)`, whose results are the same on every device."""
        bound = update_wrapper(partial(function, AXIS if self.shape else None), function)
        if not self.shape:
            return jax.jit(bound, donate_argnums=0, compiler_options=self._compiler_options)
        axes: dict[str, Any] = {"in_axes": (None, None, 0), "out_axes": None}
        return jax.pmap(bound, AXIS, devices=self.members, donate_argnums=0, **axes)

    def compile_map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compile `function(shared, sharded)`, whose results are sharded too."""
        if not self.shape:
            return jax.jit(function, compiler_options=self._compiler_options)
        return jax.pmap(function, AXIS, in_axes=(None, 0), devices=self.members)


def _choose_device_count(num_documents: int, vocab_size: int) -> int:
    """Return the number of local devices that a batch of `num_documents` × `vocab_size` can saturate."""
    devices = jax.local_devices()
    max_devices = len(devices)
    if devices[0].platform == "cpu":  # its devices share the cores, and one alone uses several
        max_devices = min(max_devices, count_cores() // 4)
    return max(1, min(max_devices, num_documents // _MIN_DOCUMENTS, num_documents * vocab_size // _MIN_CELLS))


def choose_training_devices(cluster: ClusterSettings, batch_size: int, vocab_size: int) -> Devices:
    """Return the devices of `cluster` for steps of `batch_size` × `vocab_size`. Each host gives an equal number."""
    processes = range(jax.process_count()) if cluster.multi_host else [jax.process_index()]
    by_host = [[device for device in jax.devices() if device.process_index == process] for process in processes]
    visible = len(by_host) * min(map(len, by_host))
    count = cluster.num_devices or (visible if len(by_host) > 1 else _choose_device_count(batch_size, vocab_size))
    if count > visible:
        raise ScholarError(f"num_devices is {count}, but JAX sees only {visible} ({jax.default_backend()}).")
    if count % len(by_host):
        raise ScholarError(f"num_devices is {count}, which {len(by_host)} hosts cannot share equally.")
    return Devices(tuple(device for devices in by_host for device in devices[: count // len(by_host)]))


def choose_inference_devices(cluster: ClusterSettings, num_documents: int, vocab_size: int) -> Devices:
    """Return local devices of `cluster` for `num_documents` × `vocab_size`. Each costs a copy of the model."""
    check_not_forked()
    return Devices(
        tuple(jax.local_devices()[: cluster.num_devices or _choose_device_count(num_documents // 8, vocab_size)])
    )
