"""Keyword topics beside topica's KeyATM and SeededLDA, with two free topics and no labels.

    python experiments/keywords.py [--corpora 20ng agnews] [--tools ours KeyATM SeededLDA] [--lengths 3 1]

Accuracy is the fraction of training documents whose largest keyword topic is their class. `--lengths` gives how many
of each list's keywords are used. Every tool gets the same counts and every core; the peers have their defaults,
except for 500 sweeps on 20NG.
"""

import argparse
import json
import os
import time
import warnings

import numpy as np
from corpora import BENCHMARKS, LABELS, OTHERS, make_corpus_settings, print_row
from peers import to_token_lists

from scholar_jax import ScholarWarning
from scholar_jax.data.corpus import Corpus, build_corpus
from scholar_jax.data.datasets import dataset_paths, get_data_directory
from scholar_jax.inference.predict import infer_topic_shares
from scholar_jax.workflows.fitting import fit_model

NUM_FREE_TOPICS = 2
SWEEPS = {"20ng": 500}


def fit_peer(tool: str, corpus: Corpus, codebook: dict[str, list[str]], sweeps: int | None) -> np.ndarray:
    """Return the peer's shares of the non-empty documents of `corpus`."""
    import topica

    columns, options = corpus.preprocessor.columns, {"seed": 0, "num_threads": os.cpu_count()}
    keywords = {name: [str(columns[word]) for word in words if word in columns] for name, words in codebook.items()}
    if tool == "KeyATM":
        model = topica.KeyATM(keywords, num_topics=len(keywords) + NUM_FREE_TOPICS, **options)
    else:
        model = topica.SeededLDA(keywords, residual=NUM_FREE_TOPICS, **options)
    documents = to_token_lists(corpus.counts.take(corpus.nonempty_rows))
    model.fit(documents, progress=False, keep_theta_draws=False, **({"iters": sweeps} if sweeps else {}))
    return np.asarray(model.doc_topic)


def measure_tools(name: str, codebook: dict[str, list[str]], tools: list[str]) -> None:
    """Print a row for each of `tools` on the corpus `name`."""
    settings = make_corpus_settings(name, keywords=codebook, num_topics=len(codebook) + NUM_FREE_TOPICS)
    path = dataset_paths(name)[0] if name in BENCHMARKS else get_data_directory() / OTHERS[name][0]
    corpus = build_corpus(path, settings)[0]
    classes = corpus.table[LABELS[name]].to_numpy(str)[corpus.nonempty_rows]
    for tool in tools:
        start_time = time.perf_counter()
        if tool == "ours":
            result = fit_model(corpus, settings)
            shares = infer_topic_shares(result.fitted, result.inputs, corpus.nonempty_rows)
        else:
            shares = fit_peer(tool, corpus, codebook, SWEEPS.get(name))
        predicted = np.array(list(codebook))[shares[:, : len(codebook)].argmax(axis=1)]
        length = max(map(len, codebook.values()))
        print_row(name, length, tool, float(np.mean(predicted == classes)), time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpora", nargs="+", default=["20ng", "agnews"])
    parser.add_argument("--tools", nargs="+", default=["ours", "KeyATM", "SeededLDA"])
    parser.add_argument("--lengths", nargs="+", type=int, default=[3, 1])
    options = parser.parse_args()
    warnings.simplefilter("ignore", ScholarWarning)
    codebooks = json.loads((get_data_directory() / "keywords.json").read_text(encoding="utf-8"))
    print_row("corpus", "keywords a topic", "tool", "accuracy", "seconds")
    for name in options.corpora:
        for length in options.lengths:
            measure_tools(name, {key: words[:length] for key, words in codebooks[name].items()}, options.tools)


if __name__ == "__main__":
    main()
