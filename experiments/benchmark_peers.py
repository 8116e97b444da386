"""The default recipe beside tomotopy and topica: quality against time.

    python experiments/benchmark_peers.py [--corpora imdb 20ng poliblog]

Every tool starts from counts and may use every core. Ours is a first fit in a new process, with compilation.
LDA's words are given the best of several rankings, ours among them, and its shares the best of several
inference methods, both chosen on the test set.
"""

import argparse
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from corpora import BENCHMARKS, load_corpora, make_corpus_settings, print_row
from peers import Mixture, fit_tomotopy_lda, fit_warp_lda, to_token_lists
from processes import call_in_new_process

from scholar_jax.analysis.heldout import compute_completion_perplexity
from scholar_jax.analysis.summary import compute_coverage_scores, compute_support_scores
from scholar_jax.analysis.topic_metrics import compute_diversity, compute_npmi, find_top_words
from scholar_jax.workflows.fitting import fit_model


class Row(NamedTuple):
    corpus: str
    tool: str
    setting: str
    seconds: float
    completion: float = np.nan
    npmi: float = np.nan
    diversity: float = np.nan


def measure_coherence(name: str, scores: np.ndarray) -> tuple[float, float]:
    return float(
        compute_npmi(top := find_top_words(scores), load_corpora(name)[1].counts)[0].mean()
    ), compute_diversity(top)


def measure_scholar(name: str, **changes: str) -> Row:
    (train, test), began = load_corpora(name), time.perf_counter()
    fitted = fit_model(train, make_corpus_settings(name, **changes)).fitted
    row = Row(name, "scholar_jax", "default", time.perf_counter() - began)
    if test is None:
        return row
    return Row(
        *row[:4],
        compute_completion_perplexity(fitted, fitted.encode_corpus(test)),
        *measure_coherence(name, fitted.summary["word_scores"]),
    )


def measure_lda(name: str, tool: str, setting: str, lda: Mixture) -> Row:
    train, test = (corpus.counts for corpus in load_corpora(name))
    rankings = {f"relevance {x}": lda.compute_relevance(train.take(slice(None)), x) for x in (1, 0.8, 0.6, 0.4, 0.2, 0)}
    rankings["support"] = compute_support_scores(np.log(lda.topics), lda.shares, train, np.flatnonzero(train.distinct))
    rankings["coverage"] = compute_coverage_scores(lda.topics, lda.shares, train, np.flatnonzero(train.distinct))
    scores_by_ranking = {ranking: measure_coherence(name, scores) for ranking, scores in rankings.items()}
    best, (completion, inference) = (
        max(scores_by_ranking, key=scores_by_ranking.__getitem__),
        lda.compute_best_completion(test.take(slice(None))),
    )
    return Row(name, tool, f"{setting}; by {best}; {inference}", lda.seconds, completion, *scores_by_ranking[best])


def iterate_benchmark_rows(name: str) -> Iterator[Row]:
    counts, topics = load_corpora(name)[0].counts.take(slice(None)), BENCHMARKS[name]["num_topics"]
    yield call_in_new_process(measure_scholar, name)
    yield measure_lda(name, "tomotopy", "1000 sweeps", fit_tomotopy_lda(counts, topics, 1000))
    yield measure_lda(name, "topica's warp LDA", "400 sweeps", fit_warp_lda(counts, topics, 400))


def time_stm() -> float:
    import topica

    corpus = load_corpora("poliblog")[0]
    documents, design = to_token_lists(corpus.counts.take(slice(None))), pd.factorize(corpus.table.rating)[0][:, None]
    began = time.perf_counter()
    topica.STM(20, seed=0).fit(documents, design.astype(float), prevalence_names=["rating"], progress=False)
    return time.perf_counter() - began


def iterate_poliblog_rows() -> Iterator[Row]:
    rounds = [
        (call_in_new_process(measure_scholar, "poliblog", prevalence="rating").seconds, call_in_new_process(time_stm))
        for _ in "abc"
    ]
    for tool, seconds in zip(("scholar_jax", "topica.STM"), np.median(rounds, axis=0), strict=True):
        yield Row("poliblog", tool, "20 topics, one prevalence covariate; median of 3", seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpora", nargs="+", default=[*BENCHMARKS, "poliblog"], choices=[*BENCHMARKS, "poliblog"])
    options = parser.parse_args()
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    print_row(*Row._fields)
    for name in options.corpora:
        for row in iterate_benchmark_rows(name) if name in BENCHMARKS else iterate_poliblog_rows():
            print_row(*("" if pd.isna(cell) else cell for cell in row))
