"""Rebuild the paper's tables with --recipe=paper.

Usage: python experiments/paper_tables.py {1,2,4} [ROW ...]
Table 1 is IMDB, 4 is 20 Newsgroups, and 2 is accuracy on both.
"""

import sys

import numpy as np
import pandas as pd
from corpora import LABELS, OTHERS, load_corpora, make_corpus_settings, print_row
from peers import fit_tomotopy_lda

from scholar_jax.analysis.heldout import evaluate_model
from scholar_jax.analysis.topic_metrics import compute_diversity, compute_npmi, compute_sparsity, find_top_words
from scholar_jax.data.corpus import load_corpus
from scholar_jax.data.datasets import get_data_directory
from scholar_jax.workflows.fitting import fit_model

VARIANTS = {
    "scholar": {},
    "no-background": {"background": False},
    "word-vectors": {"word_vectors": get_data_directory() / "vectors_300d.txt.gz"},
    "sparsity": {"sparsity": 1.0},
}
EPOCH_CHOICES = {
    "imdb:labels": (25, 50),
    "imdb:covariates": (10, 25, 50),
    "20ng:labels": (200, 400),
    "20ng:covariates": (25, 50, 100),
}


def print_unsupervised_table(name: str, rows: list[str]) -> None:
    train, test = load_corpora(name)
    # News articles and speeches substitute for Gigaword.
    files = [get_data_directory() / OTHERS[source][0] for source in ("immigration", "senate", "sotu")]
    texts = pd.concat(pd.read_parquet(path, columns=["text"]) for path in files)
    external = load_corpus(texts, train.preprocessor, make_corpus_settings(name)).counts

    def measure_coherence(scores: np.ndarray) -> tuple[float, ...]:
        top = find_top_words(scores)
        return *(float(compute_npmi(top, counts)[0].mean()) for counts in (test.counts, external)), compute_diversity(
            top
        )

    print_row("model", "perplexity", "completion", "NPMI", "external NPMI", "diversity", "sparsity")
    for row in rows or [*VARIANTS, "lda"]:
        if row == "lda":
            lda = fit_tomotopy_lda(train.counts.take(slice(None)), make_corpus_settings(name).num_topics)
            print_row(
                row,
                "",
                lda.compute_best_completion(test.counts.take(slice(None)))[0],
                *measure_coherence(lda.topics),
                0,
            )
            continue
        fitted = fit_model(train, make_corpus_settings(name, recipe="paper", **VARIANTS[row])).fitted
        measures, deviations = evaluate_model(fitted, fitted.encode_corpus(test)), fitted.topic_deviations
        print_row(
            row,
            measures["perplexity"],
            measures["completion_perplexity"],
            *measure_coherence(deviations),
            compute_sparsity(deviations),
        )


def score_logistic_regression(name: str) -> float:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, ShuffleSplit

    train, test = ((c.counts.take(slice(None)), c.table[LABELS[name]].to_numpy(str)) for c in load_corpora(name))
    dev_split = ShuffleSplit(1, test_size=0.2, random_state=0)
    search = GridSearchCV(LogisticRegression(max_iter=500), {"C": [0.01, 0.03, 0.1, 0.3, 1]}, cv=dev_split)
    return search.fit(*train).score(*test)


def print_accuracy_table(rows: list[str]) -> None:
    print_row("corpus", "model", "accuracy", "epochs", "dev accuracy by epochs")
    for row in rows or [*EPOCH_CHOICES, *(f"{name}:regression" for name in LABELS)]:
        name, role = row.split(":")
        if role == "regression":
            print_row(name, "logistic regression", score_logistic_regression(name), "", "")
            continue
        train, test = load_corpora(name)
        changes = {role: LABELS[name], "epoch_choices": EPOCH_CHOICES[row], "blind_shares": False}
        fitted, _, dev, _ = fit_model(train, make_corpus_settings(name, recipe="paper", num_topics=50, **changes))
        scores = ", ".join(f"{epochs}: {score:.3f}" for epochs, score in dev["score_by_epochs"].items())
        print_row(
            name, role, evaluate_model(fitted, fitted.encode_corpus(test, role))["accuracy"], dev["epochs"], scores
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["2"]:
        print_accuracy_table(sys.argv[2:])
    elif sys.argv[1:2] in (["1"], ["4"]):
        print_unsupervised_table("imdb" if sys.argv[1] == "1" else "20ng", sys.argv[2:])
    else:
        sys.exit(__doc__)
