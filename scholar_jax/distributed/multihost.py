"""Several hosts: connecting them, and broadcasting results from the primary one."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src.distributed import global_state  # JAX has no public access to its coordination client

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.distributed.addresses import choose_bind_address, configure_cpu_collectives
from scholar_jax.distributed.forking import check_not_forked
from scholar_jax.distributed.shutdown import clear_failure, record_failure
from scholar_jax.errors import ScholarError

_SHUTDOWN_TIMEOUT_SECONDS = 7 * 24 * 3600  # seconds; a lost host is noticed by its heartbeat long before
Result = TypeVar("Result")


def is_primary_host(cluster: ClusterSettings) -> bool:
    """Return whether this process writes the outputs of `cluster`."""
    return not cluster.multi_host or jax.process_index() == 0


def broadcast_from_primary_host(cluster: ClusterSettings, function: Callable[[], Result]) -> Result:
    """Call `function` on the primary host of `cluster` alone, and give every host its result or its ScholarError.

    The result is made of dicts with text keys, lists, plain values and NumPy arrays.
    """
    if not cluster.multi_host:
        return function()
    from flax.serialization import msgpack_restore, msgpack_serialize
    from jax.experimental.multihost_utils import broadcast_one_to_all

    try:
        packed = msgpack_serialize({"result": function()}) if is_primary_host(cluster) else b""
    except ScholarError as error:
        packed = msgpack_serialize({"error": str(error)})
    size = int.from_bytes(broadcast_one_to_all(np.frombuffer(len(packed).to_bytes(8), np.uint8)).astype(np.uint8))
    chunks = np.frombuffer(packed.ljust(4 * 2 ** math.ceil(math.log2(size / 4)), b"\0"), np.uint32)  # few shapes
    message = msgpack_restore(broadcast_one_to_all(chunks).tobytes()[:size])
    if "error" in message:
        raise ScholarError(message["error"])
    return message["result"]


def _connect_hosts(cluster: ClusterSettings) -> None:
    options: dict[str, Any] = {}
    if cluster.coordinator:
        if not re.fullmatch(r".+:\d+", cluster.coordinator):
            raise ScholarError(f"coordinator must be address:port, not {cluster.coordinator!r}.")
        if cluster.num_hosts is None or cluster.host_id is None or cluster.host_id >= cluster.num_hosts:
            raise ScholarError("coordinator needs num_hosts, and a host_id from 0 to one less than that.")
        # Without these two, JAX probes for a cluster and listens on every interface.
        bind = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS")
        if not bind:  # the other hosts do not listen, and may start before the name resolves
            bind = choose_bind_address(cluster.coordinator) if cluster.host_id == 0 else cluster.coordinator
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": bind}
    jax.config.update("jax_enable_preemption_service", False)  # it would replace our SIGTERM handler
    try:
        jax.distributed.initialize(
            cluster.coordinator,
            cluster.num_hosts,
            cluster.host_id,
            heartbeat_timeout_seconds=cluster.host_timeout,
            shutdown_timeout_seconds=_SHUTDOWN_TIMEOUT_SECONDS,
            **options,
        )
    except (ValueError, RuntimeError) as error:
        advice = "" if cluster.coordinator else " Off SLURM, Open MPI and Cloud TPU, set coordinator."
        raise ScholarError(f"Could not join the other hosts: {error}{advice}") from None
    if cluster.coordinator:
        configure_cpu_collectives(
            global_state.client, cluster.coordinator, global_state.process_id, global_state.num_processes
        )
    # The first collective has a short timeout, so run it while the hosts are synchronised.
    broadcast_from_primary_host(cluster, lambda: None)


@contextmanager
def initialize_distributed(cluster: ClusterSettings) -> Iterator[None]:
    """Connect the hosts if `cluster.multi_host` is set. A failure in this block cannot make the exit hang."""
    check_not_forked()
    if not cluster.multi_host:
        if cluster.coordinator or cluster.num_hosts or cluster.host_id is not None:
            raise ScholarError("coordinator, num_hosts and host_id need multi_host.")
        yield
        return
    try:
        if not jax.distributed.is_initialized():
            _connect_hosts(cluster)
        yield
    except BaseException as error:
        is_host_lost = not isinstance(error, ScholarError) and bool(re.search(r"Gloo|NCCL|UNAVAILABLE", str(error)))
        if jax.distributed.is_initialized() and not getattr(error, "on_every_host", False):
            record_failure(is_host_lost=is_host_lost)
        if is_host_lost:
            message = f"Lost contact with another host. Run the same command again to resume. ({str(error)[:200]})"
            raise ScholarError(message) from None
        raise
    clear_failure()
