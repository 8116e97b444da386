"""Subprocesses: a function in a new interpreter, or `train` on several CPU devices or on hosts on loopback."""

import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

TRAIN = ("-m", "scholar_jax.train")
TIMEOUT_SECONDS = 240  # only a hang takes this long


def call_in_new_process(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Call `function` in a new process, with no modules imported, no compiled programs and no GPU memory in use."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **keywords).result()


class Process(subprocess.Popen):
    """A Python subprocess that captures its output and is killed at the end of its `with` block."""

    def __init__(self, arguments: Sequence[str], devices: int = 1) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed on exit)
        super().__init__([sys.executable, *arguments], env=environment, stdout=self.log, stderr=self.log)

    def read_output(self) -> str:
        return os.pread(self.log.fileno(), 2**24, 0).decode(errors="replace")

    def finish(self) -> tuple[int, str]:
        """Wait for the process, and return its exit status and output."""
        return self.wait(TIMEOUT_SECONDS), self.read_output()

    def __exit__(self, *error: object) -> None:
        self.kill()
        self.wait()
        self.log.close()


@contextmanager
def start_hosts(*commands: Sequence[str], devices: int = 2) -> Iterator[list[Process]]:
    """Start each `train` command as one host of a cluster."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        cluster = "--multi_host", f"--coordinator=127.0.0.1:{server.getsockname()[1]}", f"--num_hosts={len(commands)}"
    with ExitStack() as stack:
        yield [
            stack.enter_context(Process([*command, *cluster, f"--host_id={host_id}"], devices))
            for host_id, command in enumerate(commands)
        ]
