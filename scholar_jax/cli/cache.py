"""JAX's persistent compilation cache, which only the commands enable."""

import os
import re
from contextlib import suppress

import platformdirs

_CACHE_DIRECTORY = platformdirs.user_cache_path("scholar_jax", appauthor=False) / "compiled"


def enable_compilation_cache() -> None:
    """Enable the cache if only this user can write to it, since its entries are code. Call before importing JAX."""
    with suppress(OSError):
        _CACHE_DIRECTORY.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = _CACHE_DIRECTORY.stat()
        is_private = os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
        if is_private and os.access(_CACHE_DIRECTORY, os.W_OK):
            os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_CACHE_DIRECTORY))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def delete_corrupt_cache_entries(warning: str) -> bool:
    """Delete the cache entries that JAX's `warning` reports as unreadable. Return whether it is such a warning."""
    match = re.match(r"Error reading persistent compilation cache entry for '([\w.-]+)'", warning)
    if not match or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(_CACHE_DIRECTORY):
        return False
    for entry in _CACHE_DIRECTORY.glob(f"{match[1]}-*"):
        entry.unlink(missing_ok=True)
    return True
