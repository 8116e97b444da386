"""The corpora that the experiments share. $SCHOLAR_JAX_DATA names the directory that holds them."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import Corpus, build_corpus
from scholar_jax.data.datasets import dataset_paths, get_data_directory

BENCHMARKS: dict[str, dict[str, Any]] = {
    "imdb": {"tokenizer": "paper", "vocab_size": 5000, "num_topics": 50},
    "20ng": {"tokenizer": "paper", "vocab_size": 2000, "num_topics": 20},
}
LABELS = {"imdb": "sentiment", "20ng": "group", "agnews": "label", "stackoverflow": "label"}
OTHERS: dict[str, tuple[str, dict[str, Any]]] = {
    "sotu": ("sotu_passages_1946.parquet", {"num_topics": 20}),
    "poliblog": ("poliblog.parquet", {"num_topics": 20}),
    "immigration": ("allsides_immigration.parquet", {"num_topics": 10}),
    "senate": ("senate_press.parquet", {"num_topics": 20}),
    "gadarian": ("gadarian.csv", {"num_topics": 3, "text": "open.ended.response"}),
    "german": ("gnad_german.parquet", {"num_topics": 10}),
    "chinese": ("zh_shopping.parquet", {"num_topics": 10}),
    "hindi": ("hi_discourse.parquet", {"num_topics": 10}),
    "agnews": ("agnews.parquet", {"num_topics": 20}),
    "stackoverflow": ("stackoverflow.parquet", {"num_topics": 20}),
}


def make_corpus_settings(name: str, **changes: Any) -> Settings:
    return Settings(**(BENCHMARKS.get(name) or OTHERS[name][1]) | changes)


@cache
def load_corpora(name: str) -> tuple[Corpus, Any]:
    """Return the training corpus `name`, and its test corpus if it is a benchmark."""
    train, test = dataset_paths(name) if name in BENCHMARKS else (get_data_directory() / OTHERS[name][0], None)
    return build_corpus(train, make_corpus_settings(name), test_source=test)


@cache
def make_dev_split(name: str, seed: int = 0) -> tuple[Corpus, Corpus]:
    """Return a 75/25 split of the training corpus. IMDB is split by film, as its test set is."""
    corpus = load_corpora(name)[0]
    units = pd.factorize(corpus.table["movie_id"])[0] if name == "imdb" else np.arange(len(corpus))
    is_dev = (np.random.default_rng(seed).permutation(units.max() + 1) % 4 == 0)[units]
    with_words = corpus.counts.distinct > 0
    return corpus.take(np.flatnonzero(with_words & ~is_dev)), corpus.take(np.flatnonzero(with_words & is_dev))


def print_row(*cells: Any) -> None:
    """Print a row of a Markdown table."""
    texts = [f"{cell:.0f}" if isinstance(cell, float) and cell >= 100 else cell for cell in cells]
    print("|", " | ".join(f"{x:.3f}" if isinstance(x, float) else str(x) for x in texts), "|", flush=True)
