"""Check a GPU's results against the CPU's, then time each phase of a fit beside dense PyTorch on the same card.

    python experiments/benchmark_accelerator.py [--shapes check imdb large]

The corpora are generated, so nothing is downloaded. It needs the `cuda` extra and a CUDA build of PyTorch. Each
measurement runs in a new process with no compilation cache. The exit status is 1 if a check fails.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import scipy.sparse
from benchmark_step import time_dense_step
from corpora import print_row
from generated import generate_counts, make_vocabulary
from processes import call_in_new_process

SHAPES = {"imdb": (25_000, 5000, 50), "large": (1_000_000, 100_000, 500)}  # documents, words, topics
CHECK_SHAPE = (20_000, 20_000, 20)
PHASES = {
    "initialize_variables": "start",
    "train_stage": "start and training",
    "untie_words": "rare words",
    "fit_mixture": "read-out",
    "summarize_topics": "summary",
}


def score_on_platform(platform: str, directory: Path) -> dict[str, Any]:
    """Fit on `platform`, and score documents with that model and with the CPU's, which is saved in `directory`."""
    import jax

    from scholar_jax import Scholar

    jax.config.update("jax_platforms", platform)
    assert (jax.default_backend() == "cpu") == (platform == "cpu")
    counts, test = generate_counts(*CHECK_SHAPE), generate_counts(1000, *CHECK_SHAPE[1:], seed=1)
    own = Scholar(num_topics=CHECK_SHAPE[2]).fit(counts, vocabulary=make_vocabulary(CHECK_SHAPE[1]))
    if platform == "cpu":
        own.save(directory / "model")
    saved = Scholar.load(directory / "model")
    return {
        "the same model: proportions": saved.transform(test),
        "the same model: θ": saved.infer_theta(test),
        "the same model: log word probabilities": np.log(saved.word_probabilities(test[:50])),
        "the same model: log perplexity": np.log(saved.perplexity(test[:200])),
        "separate fits: log perplexity": np.log(own.perplexity(test[:200])),
        "separate fits: sorted topic shares": np.sort(np.asarray(own.transform(test)).mean(axis=0)),
    }


def check_against_cpu(platform: str, directory: Path) -> bool:
    expected, actual = (call_in_new_process(score_on_platform, name, directory) for name in ("cpu", platform))
    print_row("result", "largest difference from the CPU", "tolerance")
    passed = True
    for name in expected:
        difference = float(np.abs(np.asarray(actual[name]) - np.asarray(expected[name])).max())
        tolerance = 1e-4 if name.startswith("the same") else 5e-3
        print_row(name, f"{difference:.1e}", f"{tolerance:.0e}")
        passed &= difference <= tolerance
    return passed


def time_phases(path: Path, num_topics: int) -> dict[str, float]:
    """Return the seconds of each phase of a first fit on the counts in `path`, of a second fit, and of `transform`."""
    import jax

    from scholar_jax import Scholar
    from scholar_jax.workflows import fitting

    counts, seconds = scipy.sparse.load_npz(path), defaultdict[str, float](float)
    vocabulary, _ = make_vocabulary(counts.shape[1]), jax.devices()

    def measure(name: str, function: Any) -> Any:
        def run(*arguments: Any, **keywords: Any) -> Any:
            start_time = time.perf_counter()
            result = function(*arguments, **keywords)
            seconds[name] += time.perf_counter() - start_time
            return result

        return run

    with ExitStack() as stack:
        for function_name, phase in PHASES.items():
            stack.enter_context(
                mock.patch.object(fitting, function_name, measure(phase, getattr(fitting, function_name)))
            )
        model = measure("first fit", Scholar(num_topics=num_topics).fit)(counts, vocabulary=vocabulary)
    measure("second fit", Scholar(num_topics=num_topics, seed=1).fit)(counts, vocabulary=vocabulary)
    measure("transform", model.transform)(counts)
    return dict(seconds)


def time_step(path: Path, num_topics: int, recipe: str) -> float:
    """Return the seconds per step under `recipe`, with the baseline's batch size."""
    from benchmark_step import BATCH_SIZE, time_fit

    from scholar_jax.config.settings import Settings
    from scholar_jax.data.corpus import build_corpus

    counts = scipy.sparse.load_npz(path)[:25_000]
    epochs = 8 if counts.shape[1] > 10_000 else 40
    settings = Settings(
        num_topics=num_topics,
        recipe=recipe,
        batch_size=BATCH_SIZE,
        epochs=epochs,
        doc_topic_output="theta",
        ranking="deviation",
    )
    return time_fit(build_corpus(counts, settings, vocabulary=make_vocabulary(counts.shape[1]))[0], settings)[1]


def time_baseline_step(path: Path, num_topics: int, platform: str) -> float:
    return time_dense_step(scipy.sparse.load_npz(path), num_topics, platform)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", default=["check", *SHAPES], choices=["check", *SHAPES])
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()
    os.environ |= {"JAX_PLATFORMS": options.device, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    with tempfile.TemporaryDirectory() as directory:
        passed = "check" not in options.shapes or check_against_cpu(options.device, Path(directory))
        for name in (name for name in options.shapes if name in SHAPES):
            path, num_topics = Path(directory, "counts.npz"), SHAPES[name][2]
            scipy.sparse.save_npz(path, generate_counts(*SHAPES[name]), compressed=False)
            print_row("{:,} documents, {:,} words, {:,} topics".format(*SHAPES[name]), "seconds")
            for phase, seconds in call_in_new_process(time_phases, path, num_topics).items():
                print_row(phase, f"{seconds:.2f}")
            dense = call_in_new_process(time_baseline_step, path, num_topics, options.device)
            print_row("dense PyTorch step", f"{1e3 * dense:.2f} ms")
            for recipe in ("paper", "default"):
                step = call_in_new_process(time_step, path, num_topics, recipe)
                print_row(f"our step, {recipe} recipe", f"{1e3 * step:.3f} ms, {dense / step:.1f}× as fast")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
