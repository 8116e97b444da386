"""The time to reach warp LDA's best completion on IMDB.

    python experiments/benchmark_warp.py [--topics 50 250 1000] [--sweeps 100 400]

Warp LDA runs on every core for each number of sweeps, and is scored with the best of several inference methods. Its
time is that of its best run. Ours is a first fit in a new process: with the fewest epochs that reach that completion,
and with the default. Both are scored on every eighth test review.
"""

import argparse
import os
import time

from corpora import load_corpora, make_corpus_settings, print_row
from peers import fit_warp_lda
from processes import call_in_new_process

from scholar_jax.analysis.heldout import compute_completion_perplexity
from scholar_jax.workflows.fitting import fit_model


def measure_warp(num_topics: int, sweeps: int) -> tuple[float, float]:
    train, test = load_corpora("imdb")
    lda = fit_warp_lda(train.counts.take(slice(None)), num_topics, sweeps)
    return lda.compute_best_completion(test.counts.take(test.nonempty_rows[::8]))[0], lda.seconds


def measure_scholar(num_topics: int, epochs: int | None) -> tuple[float, float]:
    (train, test), start_time = load_corpora("imdb"), time.perf_counter()
    fitted = fit_model(train, make_corpus_settings("imdb", num_topics=num_topics, epochs=epochs)).fitted
    seconds = time.perf_counter() - start_time
    return compute_completion_perplexity(fitted, fitted.encode_corpus(test), test.nonempty_rows[::8]), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--topics", type=int, nargs="+", default=[50, 250, 1000])
    parser.add_argument("--sweeps", type=int, nargs="+", default=[100, 400])
    options = parser.parse_args()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    print_row("topics", "fit", "completion", "seconds", "warp's best run over this")
    for num_topics in options.topics:
        runs = {sweeps: call_in_new_process(measure_warp, num_topics, sweeps) for sweeps in options.sweeps}
        target, warp_seconds = min(runs.values())
        for sweeps, run in runs.items():
            print_row(num_topics, f"warp, {sweeps} sweeps", *run, "")
        for epochs in (1, 2, 3):
            completion, seconds = call_in_new_process(measure_scholar, num_topics, epochs)
            print_row(num_topics, f"ours, epochs={epochs}", completion, seconds, warp_seconds / seconds)
            if completion <= target:
                break
        completion, seconds = call_in_new_process(measure_scholar, num_topics, None)
        print_row(num_topics, "ours, default", completion, seconds, warp_seconds / seconds)


if __name__ == "__main__":
    main()
