"""The addresses on which hosts listen.

Debian resolves a machine's own name to 127.0.1.1, so a server that binds to that name is unreachable from other hosts.
"""

import ipaddress
import socket
from contextlib import suppress
from typing import Any

from scholar_jax.errors import ScholarError

_EXCHANGE_TIMEOUT_MS = 300_000


def _resolve_host(host: str) -> list[str]:
    try:
        return [str(entry[4][0]) for entry in socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)]
    except (OSError, UnicodeError) as error:
        raise ScholarError(f"Cannot resolve the host name {host!r}: {error}.") from None


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def choose_bind_address(coordinator: str) -> str:
    """Return the address:port on which the primary host listens for hosts that connect to `coordinator`."""
    host, _, port = coordinator.rpartition(":")
    with suppress(ValueError):
        ipaddress.ip_address(host.strip("[]"))
        return coordinator
    is_own_name = host.lower() != "localhost" and any(map(_is_loopback, _resolve_host(host)))
    return f"[::]:{port}" if is_own_name else coordinator


def _find_local_address(destination: str) -> str:
    """Return the address of the interface that leads to `destination`. Connecting a UDP socket sends nothing."""
    with socket.socket(socket.AF_INET6 if ":" in destination else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((destination, 1))
        return probe.getsockname()[0]


def configure_cpu_collectives(client: Any, coordinator: str, host_id: int, num_hosts: int) -> None:
    """Make Gloo, which binds to this machine's name, listen on a reachable address. Call it on every host.

    Args:
        client: JAX's connected coordination client. No backend may have started.
        coordinator: The primary host's address:port.
        host_id: This host's index.
        num_hosts: The number of hosts.
    """
    import jax
    from jax._src import xla_bridge  # JAX has no option for Gloo's address
    from jax._src.lib import _jax

    client.key_value_set(f"scholar_jax/coordinator/{host_id}", _resolve_host(coordinator.rpartition(":")[0])[0])
    with suppress(ScholarError):
        if not any(map(_is_loopback, _resolve_host(socket.gethostname()))):
            return
    # The primary host learns its own address from the others. If all have a loopback address, they share a machine.
    keys = (f"scholar_jax/coordinator/{index}" for index in range(num_hosts))
    addresses = (client.blocking_key_value_get(key, _EXCHANGE_TIMEOUT_MS) for key in keys)
    primary_address = next((address for address in addresses if not _is_loopback(address)), None)
    if primary_address and jax.config.jax_cpu_collectives_implementation == "gloo":  # type: ignore[attr-defined]
        collectives = _jax.make_gloo_tcp_collectives(client, hostname=_find_local_address(primary_address))
        xla_bridge.register_backend_factory("cpu", lambda: xla_bridge.make_cpu_client(collectives), fail_quietly=False)
