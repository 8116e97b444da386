"""Whether edits and updates keep topics as they were, on 20 Newsgroups with the paper's tokeniser.

python experiments/editing.py [--dev] [--models DIRECTORY] [--set NAME=JSON ...] [merge] [drop] [split] [update]

Correlations are over held-out documents: the test set, or with --dev a quarter of the training set.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from corpora import load_corpora, make_corpus_settings, make_dev_split, print_row
from sklearn.metrics import roc_auc_score

from scholar_jax import ScholarWarning
from scholar_jax.analysis.alignment import compute_column_correlations
from scholar_jax.analysis.heldout import compute_completion_perplexity
from scholar_jax.analysis.hierarchy import compute_topic_linkage
from scholar_jax.data.corpus import Corpus
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_theta, infer_topic_shares
from scholar_jax.inference.serialization import load_model, save_model
from scholar_jax.workflows import editing
from scholar_jax.workflows.fitting import fit_model
from scholar_jax.workflows.updating import update_model

NEW_GROUPS = (
    ("sci.space", "rec.sport.hockey"),
    ("sci.med", "talk.politics.mideast"),
    ("sci.crypt", "rec.motorcycles"),
)


def get_groups(corpus: Corpus) -> np.ndarray:
    return corpus.table["group"].to_numpy(str)


def transform(fitted: FittedModel, corpus: Corpus) -> np.ndarray:
    return infer_topic_shares(fitted, fitted.encode_corpus(corpus))


def measure_completion(fitted: FittedModel, corpus: Corpus) -> float:
    return compute_completion_perplexity(fitted, fitted.encode_corpus(corpus))


def correlate_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.diag(compute_column_correlations(first, second))


def measure_cpu_time(function: Callable[[], FittedModel]) -> tuple[FittedModel, float]:
    """Return the result of `function` and its CPU seconds, including compilation."""
    jax.clear_caches()
    start_time = time.process_time()
    return function(), time.process_time() - start_time


def measure_merges(fitted: FittedModel, train: Corpus, heldout: Corpus, num_trials: int) -> None:
    """Merge the closest pair of topics, and then random pairs."""
    active, before = np.flatnonzero(fitted.active_topics), transform(fitted, heldout)
    rng = np.random.default_rng(0)
    pairs = [active[compute_topic_linkage(fitted)[0, :2].astype(int)]]
    pairs += [rng.choice(active, 2, replace=False) for _ in range(num_trials - 1)]
    print_row("merged topics", "merged against sum", "lowest of the others", "lowest θ", "completion ratio")
    for first, second in map(sorted, pairs):
        edited = editing.merge_topics(fitted, fitted.encode_corpus(train), [first, second])
        summation = np.delete(np.eye(before.shape[1]), second, axis=1)
        summation[second, first] = 1
        correlations = correlate_columns(before @ summation, transform(edited, heldout))
        old_theta, new_theta = (infer_theta(x, x.encode_corpus(heldout)) for x in (fitted, edited))
        print_row(
            f"{first}, {second}",
            correlations[first],
            np.delete(correlations, first).min(),
            correlate_columns(old_theta @ summation, new_theta).min(),
            measure_completion(edited, heldout) / measure_completion(fitted, heldout),
        )


def measure_drops(fitted: FittedModel, train: Corpus, heldout: Corpus, num_trials: int) -> None:
    """Drop random topics, and compare the others with their earlier shares, as they were and renormalized."""
    before = transform(fitted, heldout)
    print_row("dropped topic", "lowest of the others", "median", "lowest against renormalized")
    for topic in np.random.default_rng(0).choice(np.flatnonzero(fitted.active_topics), num_trials, replace=False):
        after = transform(editing.drop_topics(fitted, fitted.encode_corpus(train), [topic]), heldout)
        remaining = np.delete(before, topic, axis=1)
        correlations = correlate_columns(remaining, after)
        renormalized = correlate_columns(remaining / remaining.sum(axis=1, keepdims=True), after)
        print_row(topic, correlations.min(), np.median(correlations), renormalized.min())


def measure_splits(fitted: FittedModel, train: Corpus, heldout: Corpus, num_trials: int) -> None:
    """Split the topics in which a second newsgroup has the most mass. The AUC of chance is 0.5."""
    masses = pd.DataFrame(transform(fitted, train)).groupby(get_groups(train)).sum()
    before, groups = transform(fitted, heldout), get_groups(heldout)
    print_row("split topic", "newsgroups", "AUC", "parts against whole", "lowest of the others", "completion ratio")
    for topic in masses.apply(lambda column: column.nlargest(2).iloc[1]).nlargest(num_trials).index:
        edited, pair = editing.split_topic(fitted, fitted.encode_corpus(train), topic), masses[topic].nlargest(2).index
        after, rows = transform(edited, heldout), np.isin(groups, pair)
        auc = roc_auc_score(groups[rows] == pair[0], after[rows, topic] / (after[rows, topic] + after[rows, -1]))
        after[:, topic] += after[:, -1]
        correlations = correlate_columns(before, after[:, :-1])
        print_row(
            topic,
            ", ".join(pair),
            max(auc, 1 - auc),
            correlations[topic],
            np.delete(correlations, topic).min(),
            measure_completion(edited, heldout) / measure_completion(fitted, heldout),
        )


def measure_updates(
    fit: Callable[..., FittedModel], refit: Callable[[], FittedModel], train: Corpus, heldout: Corpus, num_trials: int
) -> None:
    """Fit without two newsgroups and a fifth of the other documents, and then update with those."""
    groups, (full, full_seconds) = get_groups(train), refit()
    print_row("new groups", "lowest old topic", "leading groups", "completion", "refit", "CPU seconds", "refit")
    for new_groups in NEW_GROUPS[:num_trials]:
        is_new = np.isin(groups, new_groups) | (np.arange(len(groups)) % 5 == 0)
        old, new = train.take(np.flatnonzero(~is_new)), train.take(np.flatnonzero(is_new))
        fitted = fit("without " + " ".join(new_groups), old, num_topics=18)
        updated, seconds = measure_cpu_time(lambda: update_model(fitted, new, num_new_topics=2))  # noqa: B023
        correlations = correlate_columns(transform(fitted, old), transform(updated, old)[:, :18])
        leaders = pd.DataFrame(transform(updated, heldout)[:, 18:]).groupby(get_groups(heldout)).mean().idxmax()
        completions = (measure_completion(model, heldout) for model in (updated, full))
        print_row(", ".join(new_groups), correlations.min(), ", ".join(leaders), *completions, seconds, full_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="*", default=["merge", "drop", "split", "update"])
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--models", type=Path, help="a directory in which to cache the models that are edited")
    parser.add_argument("--set", action="append", default=[], help='a setting to change, such as recipe="paper"')
    options = parser.parse_args()
    warnings.simplefilter("ignore", ScholarWarning)
    train, heldout = make_dev_split("20ng") if options.dev else load_corpora("20ng")
    changes = {key: json.loads(value) for key, value in (x.split("=", 1) for x in options.set)}

    def fit(name: str | None, corpus: Corpus, **sizes: Any) -> FittedModel:
        directory = name and options.models and options.models / name
        if directory and directory.exists():
            return load_model(directory)
        fitted = fit_model(corpus, make_corpus_settings("20ng", **changes | sizes)).fitted
        if directory:
            save_model(fitted, directory)
        return fitted

    edits = {"merge": measure_merges, "drop": measure_drops, "split": measure_splits}
    if names := [name for name in options.experiments if name in edits]:
        fitted = fit("all groups", train)
        for name in names:
            edits[name](fitted, train, heldout, options.trials)
    if "update" in options.experiments:
        measure_updates(fit, lambda: measure_cpu_time(lambda: fit(None, train)), train, heldout, options.trials)


if __name__ == "__main__":
    main()
