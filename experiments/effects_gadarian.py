"""Gadarian and Albertson's survey experiment: the effect of being asked to worry about immigration.

Usage: python experiments/effects_gadarian.py [SEED ...]
The answers are stemmed, as in the stm package's example. Models have 3 topics, or the default number.
"""

import itertools
import sys

import numpy as np
import pandas as pd
from corpora import OTHERS, load_corpora, make_corpus_settings, print_row
from stm_peer import estimate_stm_effects

from scholar_jax.analysis.topic_words import list_top_words
from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.datasets import get_data_directory
from scholar_jax.workflows.effects import estimate_effects
from scholar_jax.workflows.fitting import fit_model


def print_effects(model: str, seed: int, words: list[list[str]], table: pd.DataFrame) -> None:
    for topic in np.argsort(-table.estimate.to_numpy()):
        row = table.iloc[topic]
        interval = f"{row.estimate:+.2f} ({row.ci_low:+.2f} to {row.ci_high:+.2f})"
        p_values = (f"{row.get(name, np.nan):.1g}" for name in ("p_value", "p_adjusted"))
        print_row(model, seed, " ".join(words[row.get("topic", topic)]), interval, f"{row.effect_size:+.2f}", *p_values)


def main(seeds: list[int]) -> None:
    corpus = build_corpus(get_data_directory() / OTHERS["gadarian"][0], make_corpus_settings("gadarian", stem=True))[0]
    print_row("model", "seed", "words", "estimate", "effect size", "p", "adjusted p")
    unstemmed = load_corpora("gadarian")[0]
    cases = {"3 topics": (corpus, 3), "default topics": (corpus, None), "all defaults": (unstemmed, None)}
    for seed, (name, (documents, num_topics)) in itertools.product(seeds, cases.items()):
        fitted = fit_model(documents, make_corpus_settings("gadarian", num_topics=num_topics, seed=seed)).fitted
        table = estimate_effects(fitted, documents, "treatment").table().query("term != 'Intercept'")
        print_effects(name, seed, list_top_words(fitted, 8), table)
    rows = np.flatnonzero(corpus.counts.distinct)
    model, _, table = estimate_stm_effects(
        corpus.counts.take(rows), corpus.table.treatment.to_numpy(float)[rows], 3, seeds[0]
    )
    top_words = np.argsort(-np.asarray(model.topic_word))[:, :8]
    print_effects(
        "stm", seeds[0], [[corpus.vocabulary[int(model.vocabulary[x])] for x in row] for row in top_words], table
    )


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0])
