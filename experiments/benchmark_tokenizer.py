"""Time IMDB's 50,000 reviews from text to counts, beside scikit-learn's CountVectorizer or another version.

    SCHOLAR_JAX_DATA=/path/to/data python experiments/benchmark_tokenizer.py [--repeats=3] [--release=DIRECTORY]

With --release, a checkout of another version, its default tokeniser runs in turn with this one's. That takes a minute.
"""

import argparse
import resource
import sys
import time
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
from processes import call_in_new_process

from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus, load_corpus
from scholar_jax.data.datasets import dataset_paths


def measure_tokenizer(method: str, repeats: int) -> tuple[float, float, float, float]:
    """Return the minimum wall and CPU seconds, the milliseconds for one more document, and the peak memory in MB."""
    texts = [text for path in dataset_paths("imdb") for text in pq.read_table(path)["text"].to_pylist()]
    if method == "CountVectorizer":
        from sklearn.feature_extraction.text import CountVectorizer

        vectorizer = CountVectorizer(stop_words="english", max_features=5000)
        fit = vectorizer.fit_transform
    else:
        settings = Settings(tokenizer=method)
        fit = partial(build_corpus, settings=settings)
    seconds, cpu_seconds = [], []
    for _ in range(repeats):
        start, cpu_start = time.perf_counter(), time.process_time()
        fitted = fit(texts)
        seconds.append(time.perf_counter() - start)
        cpu_seconds.append(time.process_time() - cpu_start)
    if method == "CountVectorizer":
        transform = vectorizer.transform
    else:
        transform = partial(load_corpus, preprocessor=fitted[0].preprocessor, settings=settings)
    start = time.perf_counter()
    for text in texts[::100]:
        transform([text])
    latency_ms = (time.perf_counter() - start) / len(texts[::100]) * 1000
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return min(seconds), min(cpu_seconds), latency_ms, peak


def compare_with_release(release: Path, repeats: int) -> None:
    runs = {"release": [], "current": []}
    for _ in range(repeats):
        sys.path.insert(0, str(release.resolve()))  # a new process starts with this one's path
        runs["release"].append(call_in_new_process(measure_tokenizer, "unicode", 2)[:2])
        del sys.path[0]
        runs["current"].append(call_in_new_process(measure_tokenizer, "unicode", 2)[:2])
    print("| clock | release s | current s | current / release |\n|---|--:|--:|--:|")
    for index, clock in enumerate(("wall", "CPU")):
        before, after = (min(run[index] for run in results) for results in runs.values())
        print(f"| {clock} | {before:.2f} | {after:.2f} | {after / before:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--release", type=Path, help="the checkout to compare with")
    options = parser.parse_args()
    if options.release:
        compare_with_release(options.release, options.repeats)
        return
    print("| method | seconds | speed-up | one document, ms | peak MB |\n|---|---|---|---|---|")
    results = {}
    for method in ("CountVectorizer", "unicode", "paper"):
        # One process per method, so that peak memory is measured separately.
        seconds, _, latency_ms, peak = results[method] = call_in_new_process(measure_tokenizer, method, options.repeats)
        speedup = results["CountVectorizer"][0] / seconds
        print(f"| {method} | {seconds:.2f} | {speedup:.1f} | {latency_ms:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
