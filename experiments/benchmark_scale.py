"""Time and memory of `prepare`, one epoch of `train`, and `infer`, as the corpus grows. Linux only.

    python experiments/benchmark_scale.py [--sizes 50000 500000 5000000] [--work_dir /big/disk]

One shard of 50,000 documents of IMDB's length is generated and hard-linked, so the text costs no time or space.
Five million documents need about 12 GB for the prepared corpus and the tables, which are deleted afterwards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

SHARD_DOCUMENTS, VOCAB_SIZE, NUM_TOPICS, MEAN_LENGTH = 50_000, 60_000, 50, 234
STOP_WORDS = ["the", "and", "a", "of", "to", "is", "in", "it", "this", "that", "was", "as", "for", "with", "but", "on"]


def generate_shard(path: Path) -> None:
    """Generate text: half stop words, the rest Zipfian, a third of those from the document's topic."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (VOCAB_SIZE, 9), np.uint8)
    lexicon = [
        row[:size].tobytes().decode() for row, size in zip(letters, rng.integers(4, 10, VOCAB_SIZE), strict=True)
    ]
    lengths = np.ceil(rng.lognormal(np.log(MEAN_LENGTH) - 0.18, 0.6, SHARD_DOCUMENTS)).astype(int)
    zipf = 1 / (np.arange(VOCAB_SIZE) + 10) ** 1.15
    words, kind = rng.choice(VOCAB_SIZE, lengths.sum(), p=zipf / zipf.sum()), rng.random(lengths.sum())
    topical = (words + 100 * np.repeat(rng.integers(NUM_TOPICS, size=SHARD_DOCUMENTS), lengths)) % VOCAB_SIZE
    words = np.select([kind < 1 / 2, kind < 2 / 3], [VOCAB_SIZE + words % len(STOP_WORDS), topical], words)
    tokens = pa.ListArray.from_arrays(np.insert(lengths.cumsum(), 0, 0), pa.array(lexicon + STOP_WORDS).take(words))
    pq.write_table(pa.table({"text": pc.binary_join(tokens, " ")}), path, row_group_size=5000)


def measure_command(command: str, *flags: str) -> tuple[float, float, float]:
    """Return wall seconds, CPU seconds, and peak anonymous memory in GB (no mapped files), sampled at 50 Hz."""
    start_time, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, "-m", f"scholar_jax.{command}", *flags], stdout=log, stderr=log)
        while not (wait_result := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(IndexError):  # it has just ended
                peak = max(peak, int(Path(f"/proc/{process.pid}/status").read_text().split("RssAnon:")[1].split()[0]))
            time.sleep(0.02)
        process.returncode = os.waitstatus_to_exitcode(wait_result[1])
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - start_time, wait_result[2].ru_utime + wait_result[2].ru_stime, peak * 1024 / 1e9


def measure_corpus_size(size: int, shard: Path) -> None:
    with tempfile.TemporaryDirectory(dir=shard.parent) as directory:
        text, corpus, model, scored = (Path(directory, name) for name in ("text", "corpus", "model", "scored"))
        text.mkdir()
        for number in range(size // SHARD_DOCUMENTS):
            (text / f"{number:05}.parquet").hardlink_to(shard)
        prepared = (f"--data={corpus}", "--table_format=parquet")
        for command, *flags in (
            ("prepare", f"--data={text}", f"--output_dir={corpus}", "--vocab_size=5000"),
            ("train", *prepared, f"--output_dir={model}", "--num_topics=50", "--epochs=1"),
            ("infer", *prepared, f"--model_dir={model}", f"--output_dir={scored}"),
        ):
            wall, cpu, memory = measure_command(command, *flags)
            print(
                f"| {size:,} | {command} | {wall:.0f} | {cpu:.1f} | {1e6 * cpu / size:.1f} | {memory:.2f} |", flush=True
            )
        assert pq.read_metadata(scored / "doc_topics.parquet").num_rows == size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[50_000, 500_000, 5_000_000], help="multiples of 50,000"
    )
    parser.add_argument("--work_dir", help="the parent of the temporary files; default: the system's")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.work_dir) as directory:
        generate_shard(shard := Path(directory, "shard.parquet"))
        print("| documents | command | wall s | CPU s | CPU µs a document | peak GB |\n|--:|---|--:|--:|--:|--:|")
        for size in options.sizes:
            measure_corpus_size(size, shard)


if __name__ == "__main__":
    main()
