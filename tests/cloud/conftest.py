"""Fixtures for buckets in emulators on loopback."""

import importlib.util
import os
import secrets
from contextlib import ExitStack
from typing import NamedTuple

import fsspec.config
import pytest

from experiments import emulators
from scholar_jax.io import buckets, downloads

_CLIENTS = {"s3": "s3fs", "gs": "gcsfs"}


@pytest.fixture(autouse=True)
def connect_clients(monkeypatch, tmp_path):
    """Return a function that sends the requests of this process and its children to a port on loopback.

    It starts afresh, as on a new machine. Until it is called, requests go to a closed port.
    """

    def connect(port):
        for name, value in emulators.make_client_environment(port).items():
            monkeypatch.setenv(name, value)
        buckets._create_client.cache_clear()
        buckets._checked_buckets.clear()
        downloads._copies.clear()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(buckets, "_MAX_CONCURRENT_REQUESTS", 2)  # the GCS emulator's backlog is 5 connections
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setattr(fsspec.config, "conf", {"gcs": {"token": "anon"}})  # fsspec reads its variables on import
    connect(emulators.find_free_port())
    return connect


class Bucket(NamedTuple):
    """A new bucket, and the fsspec client with which tests read and write it directly."""

    url: str
    port: int
    client: fsspec.AbstractFileSystem

    def write(self, objects):
        for name, content in objects.items():
            self.client.pipe_file(f"{self.url}/{name}", content.encode() if isinstance(content, str) else content)

    def read(self, directory=""):
        root = f"{self.url.partition('://')[2]}/{directory}".rstrip("/")
        return {key.removeprefix(f"{root}/"): self.client.cat_file(key) for key in self.client.find(root)}


@pytest.fixture(params=_CLIENTS)
def scheme(request):
    if not importlib.util.find_spec(_CLIENTS[request.param]):
        pytest.skip(f"{_CLIENTS[request.param]} is not installed")
    return request.param


@pytest.fixture(scope="session")
def get_emulator_port():
    with ExitStack() as stack:
        ports = {}

        def get_port(scheme):
            if not emulators.find_emulator(scheme):
                pytest.skip(f"there is no emulator of {scheme}://; install the `emulators` extra")
            if scheme not in ports:
                ports[scheme] = stack.enter_context(emulators.start_emulator(scheme))
            return ports[scheme]

        yield get_port


@pytest.fixture
def bucket(scheme, get_emulator_port, connect_clients):
    port, name = get_emulator_port(scheme), f"test-{secrets.token_hex(4)}"
    connect_clients(port)
    emulators.create_bucket(scheme, port, name)
    return Bucket(f"{scheme}://{name}", port, buckets._create_client(scheme, os.getpid()))
