"""The time of `effects` on IMDB's 25,000 training reviews with 50 topics, on an idle machine.

Usage: python experiments/benchmark_effects.py [DOCUMENTS]
The first call compiles the encoder's pass over the documents. The command's time also includes its imports and
reading and tokenising the file.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import pandas as pd
from corpora import make_corpus_settings, print_row

from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.datasets import dataset_paths
from scholar_jax.inference.serialization import save_model
from scholar_jax.workflows.effects import estimate_effects
from scholar_jax.workflows.fitting import fit_model

FORMULA, CLUSTER = "sentiment + bs(rating, df=4)", "movie_id"


def print_duration(name: str, job: Callable[[], object]) -> None:
    start_time = time.perf_counter()
    job()
    print_row(name, time.perf_counter() - start_time)


def main(num_documents: int) -> None:
    frame = pd.read_parquet(dataset_paths("imdb")[0]).sample(num_documents, random_state=0)
    settings = make_corpus_settings("imdb", epochs=1)  # the time of a regression does not depend on the topics' quality
    corpus = build_corpus(frame, settings)[0]
    fitted = fit_model(corpus, settings).fitted
    jax.clear_caches()
    print_row(f"{len(corpus):,} documents, {settings.num_topics} topics", "seconds")
    print_duration("first call", lambda: estimate_effects(fitted, corpus, FORMULA).table())
    print_duration("later call", lambda: estimate_effects(fitted, corpus, FORMULA).table())
    print_duration("later call, clustered", lambda: estimate_effects(fitted, corpus, FORMULA, cluster=CLUSTER).table())
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        save_model(fitted, directory / "model")
        frame.to_parquet(directory / "data.parquet")
        command = [sys.executable, "-m", "scholar_jax.effects", f"--formula={FORMULA}", f"--cluster={CLUSTER}"]
        command += ["--model_dir=model", "--data=data.parquet", "--output_dir=out"]
        print_duration("the command", lambda: subprocess.run(command, cwd=directory, check=True, capture_output=True))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 25_000)
