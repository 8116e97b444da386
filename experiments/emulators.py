"""Emulators of S3 and Google Cloud Storage on loopback, from the `emulators` extra, and a proxy in front of one."""

import json
import os
import selectors
import shutil
import socket
import socketserver
import subprocess
import sysconfig
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

HOST = "127.0.0.1"
_START_TIMEOUT_SECONDS = 120
_COMMANDS = {
    "s3": ("moto_server", f"--host={HOST}"),
    "gs": ("gcp-storage-emulator", "start", f"--host={HOST}", "--in-memory", "--quiet"),
}


def make_client_environment(port: int) -> dict[str, str]:
    """Return variables that send both clients to `port` on loopback, and disable every search for credentials."""
    endpoint = f"http://{HOST}:{port}"
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "false",
        "AWS_ACCESS_KEY_ID": "dummy-key-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "STORAGE_EMULATOR_HOST": endpoint,
        "FSSPEC_GCS_TOKEN": "anon",
        "NO_GCE_CHECK": "true",
        "GCSFS_NO_TELEMETRY": "1",  # its telemetry queries the metadata server even with an anonymous token
        "no_proxy": HOST,
    }


def find_emulator(scheme: str) -> str | None:
    """Return the executable that emulates `scheme`, if it is installed."""
    name = _COMMANDS[scheme][0]
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def find_free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_emulator(scheme: str) -> Iterator[int]:
    """Run the emulator of `scheme`, and yield its port."""
    port, deadline = find_free_port(), time.monotonic() + _START_TIMEOUT_SECONDS
    command = [find_emulator(scheme) or _COMMANDS[scheme][0], *_COMMANDS[scheme][1:], f"--port={port}"]
    environment = os.environ | make_client_environment(port)
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                with suppress(ConnectionError), socket.create_connection((HOST, port)):
                    break
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def create_bucket(scheme: str, port: int, name: str) -> None:
    """Create the bucket `name` in the emulator of `scheme` at `port`."""
    if scheme == "s3":
        request = urllib.request.Request(f"http://{HOST}:{port}/{name}", method="PUT")
    else:
        body, headers = json.dumps({"name": name}).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{HOST}:{port}/storage/v1/b?project=test", body, headers)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


@contextmanager
def serve_in_thread(server: socketserver.TCPServer) -> Iterator[int]:
    """Run `server`, and yield its port."""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def start_proxy(port: int, should_forward: Callable[[bytes], bool]) -> Iterator[int]:
    """Forward connections to an emulator, and yield the proxy's port.

    Args:
        port: The emulator's port.
        should_forward: Called with each block that a client sends. False drops the block and the connection.
    """

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            client = self.request
            with (
                suppress(OSError),
                socket.create_connection((HOST, port)) as server,
                selectors.DefaultSelector() as ready,
            ):
                ready.register(client, selectors.EVENT_READ, server)
                ready.register(server, selectors.EVENT_READ, client)
                while True:
                    for key, _ in ready.select():
                        block = key.fileobj.recv(1 << 16)
                        if not block or (key.fileobj is client and not should_forward(block)):
                            return
                        key.data.sendall(block)

    proxy = socketserver.ThreadingTCPServer((HOST, 0), Handler)
    proxy.daemon_threads = True
    with serve_in_thread(proxy) as proxy_port:
        yield proxy_port
