"""Temporary paths. Their names hold the process id, so that a later process deletes those of a killed one."""

import atexit
import os
import platform
import secrets
import shutil
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path


def _remove_abandoned_writes(directory: Path, prefix: str) -> None:
    """Delete the temporary paths in `directory` with `prefix` whose process no longer exists."""
    for temporary_path in directory.glob(f"{prefix}-*") if os.name == "posix" else ():  # on Windows, signal 0 is Ctrl-C
        with suppress(OSError, ValueError):
            try:
                os.kill(int(temporary_path.name.split("-")[2]), 0)  # tests whether the process exists
            except ProcessLookupError:
                shutil.rmtree(temporary_path) if temporary_path.is_dir() else temporary_path.unlink()


def make_temporary_path(path: Path) -> Path:
    """Return a hidden, unused name beside `path`. It keeps the suffix, from which writers choose a format."""
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".partial-{zlib.crc32(platform.node().encode()):08x}"
    _remove_abandoned_writes(path.parent, prefix)
    return path.with_name(f"{prefix}-{os.getpid()}-{secrets.token_hex(2)}-{path.name}")


def _remove_scratch_directory(directory: Path, pid: int) -> None:
    if os.getpid() == pid:  # a forked child inherits exit handlers
        shutil.rmtree(directory, ignore_errors=True)


@cache
def _create_scratch_directory(pid: int) -> Path:
    (directory := make_temporary_path(Path(tempfile.gettempdir()).resolve() / "scholar_jax")).mkdir(mode=0o700)
    atexit.register(_remove_scratch_directory, directory, pid)
    return directory


def get_scratch_directory() -> Path:
    """Return this process's private directory under `$TMPDIR`, which is deleted at exit."""
    return _create_scratch_directory(os.getpid())
