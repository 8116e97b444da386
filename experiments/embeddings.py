"""The tables of docs/embeddings.md.

    python experiments/embeddings.py quality heldout languages coin time --peer_python=peers/bin/python

It needs the `embeddings` extra. --peer_python is an interpreter with bertopic, fastopic and
contextualized-topic-models. Vectors and the peers' results are cached in --cache_dir; without --peer_python, only
cached results are reported. On one core, encoding takes 20 minutes, the peers 30, `time` 12, and each other table 2 or
less. Choose settings with `quality --split=dev`, which takes the next documents of each corpus.
"""

import argparse
import os
import subprocess
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from corpora import print_row
from embedding_peers import get_result_path, select_top_words
from scipy.stats import ttest_ind
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as compute_nmi

from scholar_jax import Scholar
from scholar_jax.analysis.topic_metrics import compute_coverage, compute_npmi
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import Corpus, build_corpus
from scholar_jax.data.datasets import get_data_directory
from scholar_jax.errors import ScholarWarning
from scholar_jax.text.sentence_encoder import normalize_vectors, resolve_encoder

ENGLISH, MULTILINGUAL = "all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"
# The file, its class column, the number of documents and the encoder.
SAMPLES = {
    "stackoverflow": ("stackoverflow", "label", 6000, ENGLISH),
    "agnews": ("agnews", "label", 6000, ENGLISH),
    "20ng": ("20ng/train", "group", 2000, ENGLISH),
    "english": ("agnews", "label", 2000, MULTILINGUAL),
    "german": ("gnad_german", "label", 437, MULTILINGUAL),
}
SEEDS, PEERS, SPLITS = (0, 1, 2), ("bertopic", "fastopic", "ctm"), ("report", "dev")
PEER_SCRIPT = Path(__file__).with_name("embedding_peers.py")


@cache
def load_sample(name: str, cache_dir: Path, split: str = "report") -> tuple[pd.DataFrame, np.ndarray]:
    """Return the `text` and `label` of the sample `name`, and its vectors."""
    file, label, size, encoder = SAMPLES[name]
    frame = pd.read_parquet(get_data_directory() / f"{file}.parquet")
    rows = np.random.default_rng(0).permutation(len(frame))[SPLITS.index(split) * size :][:size]
    frame = frame.iloc[rows].reset_index(drop=True)
    if not (path := cache_dir / f"{name}-{split}-{encoder}.npy").exists():
        np.save(path, resolve_encoder(encoder).encode(list(frame.text)))
    return pd.DataFrame({"text": frame.text, "label": frame[label]}), np.load(path)


def write_task(name: str, cache_dir: Path, split: str = "report") -> tuple[Path, Corpus, np.ndarray, np.ndarray]:
    """Write the counts and vectors of the documents that have words. Return the file, them, and their classes."""
    frame, vectors = load_sample(name, cache_dir, split)
    corpus = build_corpus(list(frame.text), Settings())[0]
    rows, path = corpus.nonempty_rows, cache_dir / f"{name}-{split}.npz"
    counts = corpus.counts.take(rows)
    arrays = {key: getattr(counts, key) for key in ("data", "indices", "indptr", "shape")}
    np.savez(path, **arrays, vectors=vectors[rows], num_topics=frame.label.nunique())
    return path, corpus.take(rows), vectors[rows], frame.label.to_numpy()[rows]


def measure_topics(shares: np.ndarray, top: np.ndarray, corpus: Corpus, labels: np.ndarray) -> list[float]:
    coverage = compute_coverage(top, shares, corpus.counts, np.arange(len(corpus)))
    return [compute_nmi(labels, shares.argmax(axis=1)), compute_npmi(top, corpus.counts)[0].mean(), np.median(coverage)]


def iterate_peer_results(task_path: Path, seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, the shares and the top words of each peer's variant that has a cached result."""
    for path in filter(Path.exists, (get_result_path(task_path, peer, seed) for peer in PEERS)):
        with np.load(path) as arrays:
            for system in dict.fromkeys(key.partition("/")[0] for key in arrays):
                yield system, arrays[f"{system}/0"], arrays[f"{system}/1"]


def compare_quality(options: argparse.Namespace) -> None:
    print_row("corpus", "system", "seeds", "NMI", "NPMI", "median coverage")
    for name in options.corpora:
        path, corpus, vectors, labels = write_task(name, options.cache_dir, options.split)
        num_topics, results = len(set(labels)), defaultdict(list)
        for peer in PEERS if options.peer_python else ():
            subprocess.run([options.peer_python, PEER_SCRIPT, peer, ",".join(map(str, SEEDS)), path], check=True)
        for seed in SEEDS:
            for system, embeddings in (("scholar-jax, embeddings", vectors), ("scholar-jax, counts", None)):
                model = Scholar(num_topics=num_topics, seed=seed)
                shares = model.fit_transform(corpus, document_embeddings=embeddings)
                active = model.fitted_.active_topics
                top = select_top_words(model.fitted_.summary["word_scores"][active])
                results[system].append(measure_topics(shares[:, active], top, corpus, labels))
            clusters = KMeans(num_topics, n_init=10, random_state=seed).fit_predict(vectors)
            results["k-means"].append([compute_nmi(labels, clusters), np.nan, np.nan])
            for system, shares, top in iterate_peer_results(path, seed):
                results[system].append(measure_topics(shares, top, corpus, labels))
        for system, rows in results.items():
            print_row(name, system, len(rows), *(f"{x:.4f}" for x in np.median(rows, axis=0)))


def compare_new_documents(options: argparse.Namespace) -> None:
    """Measure the fits of `compare_quality` on the dev sample. A t-test compares each topic's share in the two."""
    print_row("corpus", "system", "NMI", "NPMI", "median coverage", "largest share: training", "new", "p < 0.05")
    for name in options.corpora:
        (path, corpus, vectors, labels), results = write_task(name, options.cache_dir), defaultdict(list)
        frame, new_vectors = load_sample(name, options.cache_dir, "dev")
        for seed in SEEDS:
            model = Scholar(num_topics=len(set(labels)), seed=seed)
            training = model.fit_transform(corpus, document_embeddings=vectors)
            new = model.fitted_.read(list(frame.text), document_embeddings=new_vectors)
            new, new_labels = new.take(new.nonempty_rows), frame.label.to_numpy()[new.nonempty_rows]
            shares, top = model.transform(new), select_top_words(model.fitted_.summary["word_scores"])
            largest = [x.max(axis=1).mean() for x in (training, shares)]
            false_positives = np.mean(ttest_ind(training, shares, equal_var=False).pvalue < 0.05)
            results["scholar-jax"].append([*measure_topics(shares, top, new, new_labels), *largest, false_positives])
            for system, _, top in iterate_peer_results(path, seed):
                results[system].append([np.nan, compute_npmi(top, new.counts)[0].mean()])
        for system, rows in results.items():
            print_row(name, system, *map(float, np.median(rows, axis=0)))


def compare_languages(options: argparse.Namespace) -> None:
    (english, english_vectors), (german, german_vectors) = (
        load_sample(name, options.cache_dir) for name in ("english", "german")
    )
    centroids = pd.DataFrame(english_vectors).groupby(english.label).mean()
    nearest = centroids.index[(german_vectors @ normalize_vectors(centroids.to_numpy()).T).argmax(axis=1)]
    both, results = pd.concat([english, german]), defaultdict(list)
    is_german, vectors = np.arange(len(both)) >= len(english), np.vstack([english_vectors, german_vectors])
    results["German accuracy, nearest English class centroid"].append(np.mean(nearest == german.label))
    for seed in SEEDS:
        model = Scholar(num_topics=4, seed=seed)
        topics = model.fit_transform(english.text, document_embeddings=english_vectors).argmax(axis=1)
        classes = pd.crosstab(topics, english.label).idxmax(axis=1)
        predicted = classes[model.transform(german.text, document_embeddings=german_vectors).argmax(axis=1)]
        results["German accuracy, trained on English"].append(np.mean(predicted.to_numpy() == german.label))
        clusterings = {
            "scholar-jax": model.fit_transform(both.text, document_embeddings=vectors).argmax(axis=1),
            "k-means": KMeans(4, n_init=10, random_state=seed).fit_predict(vectors),
        }
        for system, topics in clusterings.items():
            results[f"both languages, {system}: NMI with the class"].append(compute_nmi(both.label, topics))
            results[f"both languages, {system}: NMI with the language"].append(compute_nmi(is_german, topics))
    for name, values in results.items():
        print_row(name, float(np.median(values)))
    print(model.topics(7).filter(like="words_").to_string())


def measure_false_positives(options: argparse.Namespace) -> None:
    """The proportions do not depend on the network, so one epoch gives those of a full fit."""
    frame, vectors = load_sample("stackoverflow", options.cache_dir)
    corpus = build_corpus(list(frame.text[:2000]), Settings(), document_embeddings=vectors[:2000])[0]
    print_row("role of the coin", "tests", "fraction at p < 0.05")
    for role in ("prevalence", "covariates", "labels"):
        p_values = []
        for seed in range(options.num_coins):
            coins = pd.DataFrame({"coin": np.random.default_rng([seed, len(role)]).choice(["heads", "tails"], 2000)})
            model = Scholar(num_topics=20, seed=seed, epochs=1, **{role: "coin"}).fit(corpus, metadata=coins)
            table = model.effects(corpus, "coin", metadata=coins)
            p_values += list(table.p_value[table.term != "Intercept"])
        print_row(role, len(p_values), float(np.mean(np.array(p_values) < 0.05)))


def time_fit(python: str, system: str, path: Path) -> list[float]:
    """Return the wall and CPU seconds of a fit to the task at `path`, in a new process with no compilation cache."""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    command = [python, PEER_SCRIPT, system, "time", path]
    output = subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout
    return [float(x) for x in output.split()[-2:]]


def compare_times(options: argparse.Namespace) -> None:
    """The systems run in turn, three times. FASTopic takes minutes, so it runs once."""
    print_row("corpus", "system", "median wall seconds", "median CPU seconds", "wall seconds")
    systems = [*["scholar", "bertopic"] * 3, "fastopic"] if options.peer_python else ["scholar"] * 3
    for name in options.corpora:
        path, results = write_task(name, options.cache_dir)[0], defaultdict(list)
        for system in systems:
            python = sys.executable if system == "scholar" else options.peer_python
            results[system].append(time_fit(python, system, path))
        for system, rows in results.items():
            print_row(name, system, *np.median(rows, axis=0).round(1), np.round(rows, 1)[:, 0])


TABLES = {
    "quality": compare_quality,
    "heldout": compare_new_documents,
    "languages": compare_languages,
    "coin": measure_false_positives,
    "time": compare_times,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--corpora", nargs="+", default=["stackoverflow", "agnews", "20ng"], choices=SAMPLES)
    parser.add_argument("--split", default="report", choices=SPLITS)
    parser.add_argument("--num_coins", type=int, default=15)
    parser.add_argument("--peer_python")
    parser.add_argument("--cache_dir", type=Path, default=Path("runs/embeddings"))
    arguments = parser.parse_args()
    arguments.cache_dir.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ScholarWarning)
    for table_name in arguments.tables:
        TABLES[table_name](arguments)
