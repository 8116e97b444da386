"""The speed of `transform` on IMDB beside tomotopy's `infer`, and the commands' latency on invalid input.

    python experiments/benchmark_inference.py [--documents 25000] [--sweeps 200]

Both models have 50 topics and the same 5,000 words, and use every core.
tomotopy's time excludes building its documents.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import scipy.sparse
from corpora import BENCHMARKS, print_row
from peers import to_token_lists, train_tomotopy

from scholar_jax import Scholar
from scholar_jax.data.datasets import dataset_paths


def time_call(job: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    job()
    return time.perf_counter() - start_time


def time_tomotopy_inference(
    train: scipy.sparse.csr_array, test: scipy.sparse.csr_array, num_topics: int, sweeps: int
) -> float:
    model, _ = train_tomotopy(train, num_topics, sweeps)
    documents = [model.make_doc(tokens) for tokens in to_token_lists(test) if tokens]
    return time_call(lambda: model.infer(documents))


def print_transform_timings(num_documents: int, sweeps: int) -> None:
    train, test = (pd.read_parquet(path).sample(num_documents, random_state=0) for path in dataset_paths("imdb"))
    with tempfile.TemporaryDirectory() as directory:
        Scholar(**BENCHMARKS["imdb"], verbose=False).fit(train).save(directory)
        model = Scholar.load(directory)
    train_counts, counts = (model.fitted_.read(frame).counts.take(slice(None)) for frame in (train, test))
    model.transform("a first document, which compiles")

    compilations: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration, **_: compilations.append(event) if "backend_compile" in event else None
    )
    latencies = [time_call(partial(model.transform, [text])) for text in test.text[:1000]]
    for size in (2, 17, 300):
        model.transform(test.text[:size])
    counts_seconds = np.median([time_call(lambda: model.transform(counts)) for _ in range(7)])
    text_seconds = np.median([time_call(lambda: model.transform(test.text)) for _ in range(3)])
    tomotopy_seconds = time_tomotopy_inference(train_counts, counts, model.num_topics, sweeps)
    print_row("`transform` on counts", f"{num_documents / counts_seconds:,.0f} documents a second")
    print_row(
        "tomotopy's `infer`",
        f"{num_documents / tomotopy_seconds:,.0f} documents a second; "
        f"ours is {tomotopy_seconds / counts_seconds:.0f}× faster",
    )
    print_row("`transform` on raw text", f"{num_documents / text_seconds:,.0f} documents a second")
    print_row(
        "one raw document",
        "median {:.2f} ms, 99th percentile {:.2f} ms".format(*1e3 * np.percentile(latencies, [50, 99])),
    )
    print_row("compilations after the first call", len(compilations))


def print_startup_timings() -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "a.csv").write_text("text,party\nsome words,left\n")
        for name, expected, *flags in (
            ("`--help`", "usage", "--help"),
            ("a mistyped flag", "num_topics", "--num_topic=5"),
            ("a mistyped column, CSV", "Did you mean", "--data=a.csv", "--labels=prty"),
            ("a mistyped column, Parquet", "Did you mean", "--dataset=sotu", "--labels=prty"),
            ("a mistyped column in a formula", "Did you mean", "--dataset=sotu", "--prevalence=bs(yaer, df=5)"),
        ):
            command = [sys.executable, "-m", "scholar_jax.train", *flags]
            run = partial(subprocess.run, command, cwd=directory, capture_output=True, text=True)
            assert expected in (result := run()).stdout + result.stderr
            print_row(name, f"{np.median([time_call(run) for _ in range(5)]):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=25_000, help="to train on, and to transform")
    parser.add_argument("--sweeps", type=int, default=200, help="of tomotopy's training")
    options = parser.parse_args()
    print("| job | result |\n|---|---|")
    print_transform_timings(options.documents, options.sweeps)
    print_startup_timings()


if __name__ == "__main__":
    main()
