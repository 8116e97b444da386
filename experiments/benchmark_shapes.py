"""A first fit of models and corpora of various shapes, each in a new process with no cache.

    python experiments/benchmark_shapes.py [--recipe=paper --epochs=4] [SHAPE ...]

All are made from IMDB's training reviews. The covariates are the film's number modulo 20 or 350.
"""

import argparse
import os
import resource
from typing import Any

import numpy as np
import pandas as pd
from benchmark_step import time_fit
from corpora import make_corpus_settings, print_row
from processes import call_in_new_process

from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.datasets import dataset_paths, get_data_directory

SHAPES: dict[str, dict[str, Any]] = {
    "plain": {},
    "labels": {"labels": "sentiment"},
    "20 levels with interactions": {"covariates": "film_20", "interactions": True},
    "350 levels": {"covariates": "film_350"},
    "sparsity": {"sparsity": 1},
    "fixed word vectors": {"word_vectors": get_data_directory() / "vectors_300d.txt.gz"},
    "250 topics": {"num_topics": 250},
    "50,000 words": {"vocab_size": 50_000},
    "25,000 documents of 20 words": {"text": "opening"},
    "1,000 documents of 6,000 words": {},
}


def measure_shape(shape: str, changes: dict[str, Any]) -> tuple[float, float, float]:
    frame = pd.read_parquet(dataset_paths("imdb")[0])
    films = pd.factorize(frame.movie_id)[0]
    frame = frame.assign(**{f"film_{levels}": np.char.add("f", (films % levels).astype(str)) for levels in (20, 350)})
    frame["opening"] = frame.text.str.slice(0, 110)
    if shape.startswith("1,000"):
        frame = frame.groupby(frame.index // 25).agg({"text": " ".join})
    settings = make_corpus_settings("imdb", **SHAPES[shape] | changes)
    seconds, step = time_fit(build_corpus(frame, settings)[0], settings)
    return seconds, 1e3 * step, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--epochs", type=int)
    options = vars(parser.parse_args())
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    print_row("shape", "first fit, s", "step, ms", "peak GB")
    for shape in options.pop("shapes"):
        print_row(shape, *(f"{figure:.1f}" for figure in call_in_new_process(measure_shape, shape, options)))
