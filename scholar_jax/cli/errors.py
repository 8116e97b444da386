"""Printing errors and warnings to stderr, one line each."""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from scholar_jax.cli import cache
from scholar_jax.errors import Interrupted, ScholarError, ScholarWarning
from scholar_jax.io.names import escape_control_characters


def print_status(message: str) -> None:
    """Print `message` to stderr, with control characters escaped."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


def run_with_error_reporting(job: Callable[[], None]) -> int:
    """Call `job` and return its exit status. Expected errors print one line; only bugs print a traceback."""
    printed_warnings = set()
    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # it logs a traceback for each error that it raises

    def show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        if str(message) not in printed_warnings and not cache.delete_corrupt_cache_entries(str(message)):
            printed_warnings.add(str(message))
            print_status(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", ScholarWarning)
        warnings.showwarning = show_warning
        try:
            job()
            sys.stdout.flush()
        except ScholarError as error:
            print_status(f"error: {error}")
        except BrokenPipeError:  # as under `| head`; the flush at exit would raise again
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            print_status(f"error: {error.strerror}: {error.filename}" if error.filename else f"error: {error}")
        except MemoryError:
            print_status(
                "error: Out of memory. Lower --vocab_size or --batch_size, or run `prepare` on the documents first."
            )
        except Interrupted as interruption:
            print_status(str(interruption))
            return 128 + interruption.signal
        except KeyboardInterrupt:
            print_status("Interrupted.")
            return 130
        else:
            return 0
    return 1
