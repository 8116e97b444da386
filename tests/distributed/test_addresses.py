"""The coordinator and Gloo are reachable although a machine's own name resolves to a loopback address."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from experiments.processes import TIMEOUT_SECONDS
from scholar_jax.distributed.addresses import choose_bind_address
from scholar_jax.errors import ScholarError

# Two network namespaces joined by a veth pair, each with its own host name and Debian's /etc/hosts.
_TWO_MACHINES = r"""
set -e
mount -t tmpfs tmpfs /run && ip netns add node0 && ip netns add node1
ip link add eth0 netns node0 type veth peer name eth0 netns node1
for id in 0 1; do
    printf "127.0.0.1 localhost\n127.0.1.1 node$id\n192.0.2.$((2 - id)) node$((1 - id))\n" > "$2/hosts$id"
    nsenter --net=/run/netns/node$id sh -ec \
        "ip addr add 192.0.2.$((1 + id))/24 dev eth0; ip link set eth0 up; ip link set lo up"
done
for id in 0 1; do
    nsenter --net=/run/netns/node$id unshare --uts --mount sh -ec \
        'hostname node$0; mount --bind "$2/hosts$0" /etc/hosts
        exec timeout $3 "$1" -m tests.distributed.host node0:8476 $0' \
        $id "$@" &
done
wait
"""


@pytest.mark.parametrize(
    ("coordinator", "resolved", "expected"),
    [
        ("node0:8476", "127.0.1.1", "[::]:8476"),
        ("node0:8476", "192.0.2.1", "node0:8476"),
        ("localhost:8476", "127.0.0.1", "localhost:8476"),
        ("127.0.0.1:8476", "127.0.0.1", "127.0.0.1:8476"),
        ("[::1]:8476", "::1", "[::1]:8476"),
    ],
)
def test_only_a_name_with_a_loopback_address_binds_every_interface(monkeypatch, coordinator, resolved, expected):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (resolved, 0))])
    assert choose_bind_address(coordinator) == expected


def test_unknown_coordinator_name_is_rejected(monkeypatch):
    def fail(*arguments, **options):
        raise socket.gaierror("unknown")

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    with pytest.raises(ScholarError, match="Cannot resolve the host name 'node0'"):
        choose_bind_address("node0:8476")


def test_two_machines_connect_by_host_name(tmp_path, request):
    isolate = ["unshare", "--net", "--mount"]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))) or subprocess.run([*isolate, "true"]).returncode:
        pytest.skip("needs iproute2 and the permission to create network namespaces")
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [*isolate, "sh", "-c", _TWO_MACHINES, "sh", sys.executable, tmp_path, str(TIMEOUT_SECONDS)]
    result = subprocess.run(command, env=environment, cwd=request.config.rootpath, capture_output=True, text=True)
    assert result.stdout.count("Connected.") == 2, result.stderr
