"""The quality of the default recipe. `proportions.py` has the measures of the topics and their proportions.

python experiments/quality.py test [CORPUS ...]       IMDB and 20NG: medians of three seeds on the test set
python experiments/quality.py corpora [CORPUS ...]    beside the recipe of version 0.1, on each corpus's dev split
python experiments/quality.py ablation [CORPUS ...]   with one setting changed, on dev splits
"""

import itertools
import sys
import warnings
from typing import Any

import numpy as np
from corpora import BENCHMARKS, LABELS, OTHERS, load_corpora, make_corpus_settings, make_dev_split, print_row

from scholar_jax import ScholarWarning
from scholar_jax.analysis.heldout import compute_completion_perplexity, compute_label_scores, compute_perplexities
from scholar_jax.analysis.topic_metrics import compute_npmi, compute_stability, find_top_words
from scholar_jax.data.corpus import Corpus
from scholar_jax.workflows.fitting import fit_model

SEEDS = (0, 1, 2)
MEASURES = ("completion", "NPMI", "coverage")
EARLIER_RECIPE = {
    "encoder_batchnorm_scale": 0,
    "momentum": 0.9,
    "doc_topic_output": "theta",
    "prune_topics": False,
    "ranking": "support",
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "random start": {"start": "random"},
    "the paper's networks": {"networks": "paper", "embedding_dim": 300, "hidden_layers": ()},
    "no batchnorm": {"encoder_batchnorm_scale": 0},
    "θ in place of proportions": {"doc_topic_output": "theta"},
    "fixed prior": {"learn_prior": False},
    "no prior on B": {"topic_precision": 0},
    "no prior on embeddings": {"embedding_precision": 0},
    "one learning rate": {"deviation_rate": 1},
    "constant learning rate": {"learning_rate_decay": False},
    "momentum 0.9": {"momentum": 0.9},
}


def measure_on_dev_split(name: str, seed: int = 0, **changes: Any) -> list[float]:
    """Return the `MEASURES` of one fit to the corpus `name`, with the settings `changes`."""
    train, heldout = make_dev_split(name, seed)
    fitted = fit_model(train, make_corpus_settings(name, seed=seed, **changes)).fitted
    top = find_top_words(fitted.summary["word_scores"][fitted.active_topics])
    return [
        compute_completion_perplexity(fitted, fitted.encode_corpus(heldout)),
        float(compute_npmi(top, heldout.counts)[0].mean()),
        float(np.median(fitted.summary["coverage"][fitted.active_topics])),
    ]


def measure_accuracy(name: str, train: Corpus, test: Corpus, seed: int) -> float:
    """Return the accuracy on `test` of a fit to `train` with 50 topics and the label of the corpus `name`."""
    fitted = fit_model(train, make_corpus_settings(name, seed=seed, labels=LABELS[name], num_topics=50)).fitted
    scores = compute_label_scores(fitted, fitted.encode_corpus(test, "labels"), np.arange(len(test)))
    return scores[LABELS[name]]["accuracy"]


def print_test_table(names: list[str]) -> None:
    """Print the paper's perplexity, the stability over seeds and the accuracy, for each of the benchmarks `names`."""
    print_row("corpus", "perplexity", "stability", "accuracy")
    for name in names or BENCHMARKS:
        train, test = load_corpora(name)
        fits = [fit_model(train, make_corpus_settings(name, seed=seed)).fitted for seed in SEEDS]
        perplexities = [compute_perplexities(fitted, fitted.encode_corpus(test))["perplexity"] for fitted in fits]
        pairs = itertools.combinations((fitted.summary["word_scores"] for fitted in fits), 2)
        stabilities = list(itertools.starmap(compute_stability, pairs))
        accuracies = [measure_accuracy(name, train, test, seed) for seed in SEEDS]
        print_row(name, *(float(np.median(values)) for values in (perplexities, stabilities, accuracies)))


def print_corpora_table(names: list[str]) -> None:
    """Print the `MEASURES` of the default recipe and of `EARLIER_RECIPE`, for each of the corpora `names`."""
    print_row("corpus", "splits", *MEASURES, *(f"{measure}, version 0.1" for measure in MEASURES))
    for name in names or OTHERS:
        seeds = range(max(1, 2000 // len(load_corpora(name)[0])))  # one split of a small corpus is noisy
        runs = [measure_on_dev_split(name, seed) + measure_on_dev_split(name, seed, **EARLIER_RECIPE) for seed in seeds]
        print_row(name, len(seeds), *np.mean(runs, axis=0))


def print_ablation_table(names: list[str]) -> None:
    """Print the `MEASURES` under each of `ABLATIONS`, for each of the corpora `names`."""
    names = names or [*BENCHMARKS, "sotu", "hindi"]
    print_row(" / ".join(MEASURES), *names)
    for row, changes in ABLATIONS.items():
        print_row(row, *("{:.0f} / {:.3f} / {:.2f}".format(*measure_on_dev_split(name, **changes)) for name in names))


if __name__ == "__main__":
    warnings.simplefilter("ignore", ScholarWarning)
    tables = {"test": print_test_table, "corpora": print_corpora_table, "ablation": print_ablation_table}
    print_table = tables.get("".join(sys.argv[1:2]))
    print_table(sys.argv[2:]) if print_table else sys.exit(__doc__)
