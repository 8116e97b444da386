"""The cost of checkpoints against their default interval, for a model of IMDB's size and a large one.

python experiments/benchmark_checkpoint.py

The first write of a process imports orbax, so the worst case is a run just longer than
the interval, which includes that write and the final one.
"""

import tempfile
import time

import numpy as np
import scipy.sparse
from processes import call_in_new_process

from scholar_jax import Scholar
from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.training.checkpoints import Checkpoints

NUM_DOCUMENTS, DISTINCT_WORDS = 25_000, 90


def measure_checkpoints(num_topics: int, vocab_size: int) -> str:
    write, seconds = Checkpoints._write_stages, []

    def write_and_time(self: Checkpoints) -> None:
        start_time = time.perf_counter()
        write(self)
        seconds.append(time.perf_counter() - start_time)

    Checkpoints._write_stages = write_and_time
    counts = scipy.sparse.random_array(
        (NUM_DOCUMENTS, vocab_size), density=DISTINCT_WORDS / vocab_size, format="csr", rng=0
    ).ceil()
    with tempfile.TemporaryDirectory() as directory:
        Scholar(num_topics=num_topics, epochs=2, start="random", checkpoint_dir=directory, checkpoint_seconds=0).fit(
            counts
        )
    first, median, interval = seconds[0], np.median(seconds[1:-1]), ClusterSettings().checkpoint_seconds
    shares = f"{median / interval:.2%} | {(first + seconds[-1]) / interval:.2%}"
    return f"| {num_topics} × {vocab_size:,} | {first:.2f} | {median:.2f} | {shares} |"


if __name__ == "__main__":
    print("| topics × words | first write, s | later writes, s | share of a long run | of the worst-case run |")
    for size in (50, 5000), (200, 20_000):
        print(call_in_new_process(measure_checkpoints, *size), flush=True)  # so that each includes the import
