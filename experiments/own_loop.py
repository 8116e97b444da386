"""A custom training loop against `Scholar.fit`: NPMI, completion perplexity, and CPU time for each step.

python experiments/own_loop.py [DATASET] [NUM_SEEDS]

The loop's key differs from the seed of `fit`, since with the same one the two agree up to rounding.
"""

import sys
import time
from functools import partial

import jax
import numpy as np
import pandas as pd
from corpora import make_dev_split

import scholar_jax as sj
from scholar_jax.analysis.heldout import compute_completion_perplexity
from scholar_jax.config.settings import Settings
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.workflows.fitting import fit_model

name, num_seeds = sys.argv[1] if sys.argv[1:] else "sotu", int(sys.argv[2]) if sys.argv[2:] else 3
train, dev = make_dev_split(name)
Timings = list[tuple[int, float]]  # steps done, and the process's CPU seconds


def run_fit(settings: dict) -> tuple[FittedModel, Timings]:
    timings: Timings = []
    result = fit_model(train, Settings(**settings), on_progress=lambda x: timings.append((x.step, time.process_time())))
    return result.fitted, timings[:-1]  # progress is reported one run of steps late, except at the end


def run_custom_loop(settings: dict) -> tuple[FittedModel, Timings]:
    dataset, timings = sj.make_dataset(train), []
    model = sj.make_model(dataset, **settings)
    state, optimizer = sj.make_train_state(model, dataset, jax.random.key(100 + settings["seed"]))
    train_step = jax.jit(partial(sj.step, model, optimizer))
    for index, batch in enumerate(sj.iterate_batches(model, dataset)):
        state, _ = train_step(state, batch)
        if index % 50 == 0:
            timings.append((int(state.step), time.process_time()))
    return sj.Scholar.from_variables(model, state.variables, dataset).fitted_, timings


rows = []
for recipe, changes in {"default": {}, "paper": {"epochs": 20}}.items():
    for seed in range(num_seeds):
        for run in (run_fit, run_custom_loop):
            fitted, timings = run({"recipe": recipe, "num_topics": 20, "seed": seed} | changes)
            steps, seconds = np.diff(timings, axis=0).T
            rows.append(
                {
                    "recipe": recipe,
                    "loop": run.__name__.removeprefix("run_"),
                    "npmi": fitted.summary["npmi"][fitted.active_topics].mean(),
                    "completion": compute_completion_perplexity(fitted, fitted.encode_corpus(dev)),
                    "step_ms": 1000 * np.median(seconds / steps),
                }
            )
            print(rows[-1], flush=True)
print(pd.DataFrame(rows).groupby(["recipe", "loop"]).agg(["mean", "std"]).round(4).to_string())
