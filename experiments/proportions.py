"""Whether the topics and proportions describe the documents: medians over seeds, under default settings.

python experiments/proportions.py [--seeds 0 1 2] [--dev] [--set NAME=JSON ...] [CORPUS[:TOPICS] ...]

IMDB and 20NG are measured on their test sets, unless --dev is given; other corpora on a dev split.
"""

import argparse
import dataclasses
import json
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from corpora import BENCHMARKS, LABELS, load_corpora, make_corpus_settings, make_dev_split, print_row
from scipy.sparse import csr_array
from sklearn.metrics import normalized_mutual_info_score

from scholar_jax import ScholarWarning
from scholar_jax.analysis.heldout import compute_completion_perplexity
from scholar_jax.analysis.topic_metrics import compute_diversity, compute_npmi, find_top_words
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.inference.predict import infer_topic_shares
from scholar_jax.workflows.fitting import fit_model

Transform = Callable[[csr_array], np.ndarray]
NUM_JOINED, NUM_TRIALS = 8, 500


def measure_additivity_error(transform: Transform, counts: csr_array) -> float:
    """Return the mean total variation between the shares of 8 joined documents and the weighted mean of theirs."""
    lengths = counts.sum(axis=1)
    rows = np.random.default_rng(0).choice(np.flatnonzero(lengths >= np.median(lengths)), NUM_JOINED * NUM_TRIALS)
    join = csr_array((np.ones(len(rows), np.float32), np.arange(len(rows)), np.arange(0, len(rows) + 1, NUM_JOINED)))
    expected = join @ (transform(counts[rows]) * lengths[rows, None]) / (join @ lengths[rows])[:, None]
    return float(np.abs(transform(join @ counts[rows]) - expected).sum(axis=1).mean() / 2)


def measure_minority_response(
    transform: Transform, counts: csr_array, classes: np.ndarray, owners: np.ndarray
) -> float:
    """Return the rescaled share of a class's topics in documents that draw a quarter of their tokens from that class.

    Args:
        transform: Maps counts to topic shares.
        counts: Held-out documents.
        classes: The class of each of those documents.
        owners: The class in which each topic's mass is largest.
    """
    rng, lengths = np.random.default_rng(0), counts.sum(axis=1).astype(int)
    pairs = rng.choice(np.flatnonzero(lengths >= np.median(lengths)), (2 * NUM_TRIALS, 2))
    pairs = pairs[classes[pairs[:, 0]] != classes[pairs[:, 1]]]

    def splice(pair: np.ndarray, fraction: float) -> np.ndarray:
        first, second = counts[pair].toarray().astype(int)
        length = lengths[pair].min()
        size = round(fraction * length)
        return rng.multivariate_hypergeometric(first, size) + rng.multivariate_hypergeometric(second, length - size)

    mask = owners == classes[pairs[:, :1]]
    spliced = (csr_array(np.array([splice(pair, x) for pair in pairs], np.float32)) for x in (0, 0.25, 1))
    low, middle, high = ((transform(documents) * mask).sum(axis=1).mean() for documents in spliced)
    return float((middle - low) / (high - low))


def measure_fit(name: str, train: Corpus, heldout: Corpus, **changes: Any) -> dict[str, float]:
    """Fit `train` once, and return every measure of that fit."""
    start_time = time.perf_counter()
    fitted = fit_model(train, make_corpus_settings(name, **changes)).fitted
    seconds, active = time.perf_counter() - start_time, fitted.active_topics

    def transform(counts: csr_array) -> np.ndarray:
        return infer_topic_shares(fitted, EncodedDataset(Counts.from_scipy(counts)))

    rows = np.flatnonzero(train.counts.distinct)
    shares, counts = transform(train.counts.take(rows)), heldout.counts.take(slice(None))
    top, coverage = find_top_words(fitted.summary["word_scores"][active]), fitted.summary["coverage"][active]
    theta_model = dataclasses.replace(fitted, mixture={})
    measures = {
        "seconds": seconds,
        "completion": compute_completion_perplexity(fitted, fitted.encode_corpus(heldout)),
        "Eq. 1 completion": compute_completion_perplexity(theta_model, fitted.encode_corpus(heldout)),
        "additivity error": measure_additivity_error(transform, counts),
        "lowest coverage": coverage.min(),
        "median coverage": np.median(coverage),
        "NPMI": compute_npmi(top, heldout.counts)[0].mean(),
        "diversity": compute_diversity(top),
        "unused": (np.bincount(shares.argmax(axis=1), minlength=len(active)) < 5).sum(),
        "inactive": (~active).sum(),
    }
    if name in LABELS and name != "imdb":
        classes = train.table[LABELS[name]].to_numpy(str)[rows]
        owners = pd.DataFrame(shares).groupby(classes).sum().idxmax().to_numpy(str)
        heldout_classes = heldout.table[LABELS[name]].to_numpy(str)
        measures["NMI"] = normalized_mutual_info_score(classes, shares.argmax(axis=1))
        measures["minority response"] = measure_minority_response(transform, counts, heldout_classes, owners)
    return measures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", nargs="*", default=["imdb", "20ng", "imdb:250"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--set", action="append", default=[], help="a setting to change, such as momentum=0.9")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ScholarWarning)
    for item in options.corpora:
        name, _, num_topics = item.partition(":")
        changes = {key: json.loads(value) for key, value in (x.split("=", 1) for x in options.set)}
        changes |= {"num_topics": int(num_topics)} if num_topics else {}
        split = load_corpora(name) if name in BENCHMARKS and not options.dev else make_dev_split(name)
        medians = pd.DataFrame(measure_fit(name, *split, seed=seed, **changes) for seed in options.seeds).median()
        print_row("corpus", *medians.index)
        print_row(item, *medians)


if __name__ == "__main__":
    main()
