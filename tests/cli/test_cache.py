"""The commands' compilation cache."""

import os
import subprocess
import sys

SCRIPT = """
import pathlib
from scholar_jax.cli import cache, errors

cache._CACHE_DIRECTORY = pathlib.Path("cache").absolute()
cache.enable_compilation_cache()
import jax

def compile_function():
    jax.clear_caches()
    jax.jit(lambda x: x + 1)(1.0)

compile_function()
(entry,) = cache._CACHE_DIRECTORY.glob("*-cache")
entry.write_bytes(b"truncated")
assert errors.run_with_error_reporting(compile_function) == 0
assert not entry.exists() or entry.read_bytes() != b"truncated"
"""


def test_corrupt_cache_entry_is_deleted_without_warning():
    """JAX reports a corrupt entry only in the text of a warning, so this fails if that text changes."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment["JAX_PLATFORMS"] = "cpu"
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr
