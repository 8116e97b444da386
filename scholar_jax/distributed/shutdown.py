"""Exiting after a failure on some of the hosts.

JAX's exit handler waits for every host, and the others may be waiting for this one's gradients. In that case this
process exits as usual but leaves the cluster without that handshake, so the others report it as lost.
"""

import atexit
import ctypes
from contextlib import suppress

import jax
from jax._src.distributed import global_state  # JAX has no public way to skip its shutdown

_FAILURE_TIMEOUT_MS = 5000  # how long an exiting host waits for another to report a failure too
_has_failed = False


def _get_failure_key(host_id: int) -> str:
    return f"scholar_jax/failed/{host_id}"


def _skip_shutdown() -> None:
    for name in ("client", "service"):  # the destructors also wait, so the objects must never be freed
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(getattr(global_state, name)))
        setattr(global_state, name, None)


def _skip_shutdown_unless_all_failed() -> None:
    if global_state.client is None:
        return
    try:
        for host_id in range(global_state.num_processes):
            global_state.client.blocking_key_value_get(_get_failure_key(host_id), _FAILURE_TIMEOUT_MS)
    except jax.errors.JaxRuntimeError:
        _skip_shutdown()


def record_failure(*, is_host_lost: bool) -> None:
    """Record that this host abandoned a computation of all hosts. `is_host_lost` tells that another one is gone."""
    global _has_failed
    has_recorded, _has_failed = _has_failed, True
    if is_host_lost:
        atexit.register(_skip_shutdown)
    elif not has_recorded and global_state.client:
        atexit.register(_skip_shutdown_unless_all_failed)
        with suppress(jax.errors.JaxRuntimeError):
            global_state.client.key_value_set(_get_failure_key(global_state.process_id), "1")


def clear_failure() -> None:
    """Forget a recorded failure, since the hosts have completed a later computation together."""
    global _has_failed
    if _has_failed and global_state.client:
        _has_failed = False
        atexit.unregister(_skip_shutdown_unless_all_failed)
        global_state.client.key_value_delete(_get_failure_key(global_state.process_id))
