"""Which documents each training step sees."""

import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from scholar_jax.model.constants import PADDING


@dataclasses.dataclass(frozen=True, eq=False)
class BatchSampler:
    """The rows of every step, as a function of the seed alone, so that a run can resume anywhere."""

    rows: np.ndarray
    batch_size: int
    epochs: int
    seed: int

    @cached_property
    def steps_per_epoch(self) -> int:
        return min(math.ceil(len(self.rows) / self.batch_size), max(len(self.rows) // 2, 1))

    @property
    def width(self) -> int:
        """The number of documents in the largest batch."""
        return math.ceil(len(self.rows) / self.steps_per_epoch)

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def get_epoch_rows(self, epoch: int) -> np.ndarray:
        """Return the rows of `epoch`, (steps, documents). Batch sizes differ by at most 1, which suits a batchnorm."""
        shuffled = np.random.default_rng([self.seed, epoch]).permutation(self.rows)
        padded = np.pad(shuffled, (0, -len(shuffled) % self.steps_per_epoch), constant_values=PADDING)
        return padded.reshape(-1, self.steps_per_epoch).T

    def iterate_runs(self, length: int, start: int = 0) -> Iterator[np.ndarray]:
        """Yield the rows of the steps from `start` on, `length` steps at a time."""
        first_epoch, num_skipped = divmod(start, self.steps_per_epoch)
        pending = self.get_epoch_rows(first_epoch)[num_skipped:]
        for epoch in range(first_epoch + 1, self.epochs + 1):
            while len(pending) >= length:
                yield pending[:length]
                pending = pending[length:]
            if epoch < self.epochs:
                pending = np.concatenate([pending, self.get_epoch_rows(epoch)])
        if len(pending) and start < self.total_steps:
            yield pending
