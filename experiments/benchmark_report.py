"""The time and size of report.html, with 50 topics, as the corpus grows.

    python experiments/benchmark_report.py

The documents are IMDB's, repeated, with a random group and date so that the page has effects and trends.
"""

import argparse
import dataclasses
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from corpora import load_corpora, make_corpus_settings, print_row

from scholar_jax.config.report import ReportOptions
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.counts import Counts
from scholar_jax.data.records import Records
from scholar_jax.reporting.page import write_page
from scholar_jax.workflows.fitting import fit_model
from scholar_jax.workflows.report_data import build_report_data


def repeat_corpus(corpus: Corpus, size: int) -> Corpus:
    rows, rng = np.arange(size) % len(corpus), np.random.default_rng(0)
    dates = pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(0, 7300, size), "D")
    table = pd.DataFrame({"group": rng.choice(list("abc"), size), "date": dates})
    records = Records(None, lambda: table, lambda indices: corpus.read_texts(rows[list(indices)]))
    return dataclasses.replace(corpus, counts=Counts.from_scipy(corpus.counts.take(rows)), records=records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, nargs="+", default=[25_000, 100_000, 500_000])
    sizes, imdb = parser.parse_args().documents, load_corpora("imdb")[0]
    fitted, options = (
        fit_model(imdb, make_corpus_settings("imdb", epochs=2)).fitted,
        ReportOptions(formula="group + bs(date, df=5)"),
    )
    print_row("documents", "seconds", "page, MB", "peak of NumPy and Python allocations, MB")
    with tempfile.TemporaryDirectory() as directory:
        for size in sizes:
            corpus, path, start_time = repeat_corpus(imdb, size), Path(directory, "report.html"), time.perf_counter()
            write_page(build_report_data(fitted, corpus, options, is_training_page=True), path)
            seconds = time.perf_counter() - start_time
            tracemalloc.start()  # in a second pass, since it slows Python down
            write_page(build_report_data(fitted, corpus, options, is_training_page=True), path)
            print_row(size, seconds, path.stat().st_size / 1e6, tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()


if __name__ == "__main__":
    main()
