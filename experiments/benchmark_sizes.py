"""Large vocabularies, large corpora and repeated fits, beside another checkout of the project.

    python experiments/benchmark_sizes.py --release=DIRECTORY [JOB ...]

DIRECTORY holds the other `scholar_jax` package, as from `git archive`. Each job runs in a new process with no
compilation cache, for the two checkouts in turn, and uses only the public interface.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from generated import generate_counts, make_vocabulary

NUM_HELDOUT = 2000
JOBS = {  # corpus, words, topics
    "imdb": ("imdb", 40_000, 100),
    "generated": ("generated", 20_000, 100),
    "perplexity": ("imdb", 50_000, 50),
    "refits": ("sotu", 0, 10),
}


def load_documents(corpus: str, num_words: int, num_topics: int) -> tuple[Any, Any, Any]:
    """Return the training documents, the held-out ones and the vocabulary."""
    import pandas as pd

    from scholar_jax.config.settings import Settings
    from scholar_jax.data.corpus import build_corpus
    from scholar_jax.data.datasets import dataset_paths

    if corpus == "generated":
        train, heldout = (generate_counts(n, num_words, num_topics, seed=n) for n in (200_000, NUM_HELDOUT))
        return train, heldout, make_vocabulary(num_words)
    frame = pd.concat([pd.read_parquet(path) for path in dataset_paths(corpus) if path], ignore_index=True)
    if corpus == "sotu":
        return list(frame.text.sample(940, random_state=1)), None, None
    counted = build_corpus(frame, Settings(tokenizer="paper", vocab_size=num_words))[0]
    counts, is_heldout = counted.counts.take(slice(None)), np.arange(len(frame)) % (len(frame) // NUM_HELDOUT) == 0
    return counts[~is_heldout], counts[is_heldout], list(counted.vocabulary)


def compute_completion(model: Any, heldout: Any) -> float:
    """Return the perplexity of a random half of the tokens of `heldout`, given the other half."""
    seen = heldout.copy()
    seen.data = np.random.default_rng(0).binomial(heldout.data.astype(int), 0.5).astype(np.float32)
    unseen = (heldout - seen).tocoo()
    seen.eliminate_zeros()
    probabilities = np.asarray(model.word_probabilities(seen))[unseen.coords].astype(float)
    return float(np.exp(-unseen.data @ np.log(probabilities) / unseen.data.sum()))


def run_job(job: str, train: Any, heldout: Any, vocabulary: Any) -> dict[str, float]:
    from scholar_jax import Scholar

    def time_call(function: Any, *arguments: Any, **keywords: Any) -> float:
        start_time = time.perf_counter()
        function(*arguments, **keywords)
        return time.perf_counter() - start_time

    model = Scholar(num_topics=JOBS[job][2])
    if job == "refits":
        parts = train[:300], train[300:610], train[610:]
        return {f"fit of {len(part)} documents, s": time_call(model.fit, part) for part in parts}
    if job == "perplexity":
        model.set_params(epochs=1).fit(train[:4000], vocabulary=vocabulary)
        return {f"perplexity of {NUM_HELDOUT:,} documents, s": time_call(model.perplexity, heldout)}
    seconds = time_call(model.fit, train, vocabulary=vocabulary)
    return {"first fit, s": seconds, "completion": compute_completion(model, heldout)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--release", help="without it, only this checkout runs")
    parser.add_argument("--worker_input", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker_input:
        print(json.dumps(run_job(options.jobs[0], *pickle.loads(options.worker_input.read_bytes()))))
        return
    from corpora import print_row

    checkouts = [*filter(None, [options.release]), str(Path(__file__).parents[1])]
    print_row("job", "measure", "release", "this checkout", "ratio")
    for job in options.jobs:
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "input")).write_bytes(pickle.dumps(load_documents(*JOBS[job])))
            command = [sys.executable, "-W", "ignore", __file__, job, f"--worker_input={path}"]
            environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
            results = [
                json.loads(subprocess.check_output(command, env=environment | {"PYTHONPATH": checkout}))
                for checkout in checkouts
            ]
        for name, value in results[-1].items():
            print_row(job, name, results[0][name], value, f"{results[0][name] / value:.2f}")


if __name__ == "__main__":
    main()
