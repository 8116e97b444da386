"""The limit on the size of a cell, enforced while reading so that an oversized one is never held in memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from scholar_jax.errors import ScholarError

MAX_CELL_LENGTH = 64_000_000  # characters; also the limit for a line of a text file
CHUNK_LENGTH = 1 << 22


def make_length_error(subject: str) -> ScholarError:
    """Make the error for input above `MAX_CELL_LENGTH`.

    Args:
        subject: What is too long, such as "Line 3 of a.csv".

    Returns:
        The error to raise.
    """
    return ScholarError(
        f"{subject} is longer than the limit of {MAX_CELL_LENGTH:,} characters. Split it into several documents."
    )


def read_lines(stream: IO[str], path: Path, first_line_number: int = 1) -> Iterator[str]:
    """Yield lines, and refuse one that is longer than `MAX_CELL_LENGTH`.

    Args:
        stream: The open file.
        path: Its path, for the error message.
        first_line_number: The number of the next line of `stream`.

    Returns:
        The lines, with their line ends.
    """
    limit = MAX_CELL_LENGTH
    for line_number, line in enumerate(iter(partial(stream.readline, limit + 1), ""), first_line_number):
        if len(line) > limit:
            raise make_length_error(f"Line {line_number} of {path}")
        yield line
