"""Coverage, bias and power on corpora with known effects, beside topica's STM. Every replicate is a new corpus and fit.

Usage: python experiments/effects_generated.py [--replicates=40] [--first_seed=0] [--spread=1.5] [--tools ...]
"""

import argparse
import itertools
import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from corpora import print_row
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from stm_peer import estimate_stm_effects

from scholar_jax import Scholar, ScholarWarning

DOCUMENTS, WORDS = 1000, 500
# Treatment moves the latent vector by so many standard deviations. By symmetry, the middle topic has no effect.
SHIFT = np.array([0.4, 0.2, 0, -0.2, -0.4])
TOPICS = len(SHIFT)
GENERATORS, LENGTHS = ("Eq. 1", "mixture"), (200, 40)


class Sample(NamedTuple):
    counts: scipy.sparse.csr_array
    table: pd.DataFrame
    shares: np.ndarray


def draw_shares(treated: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    return softmax(spread * (rng.normal(size=(len(treated), TOPICS)) + np.outer(treated - 0.5, SHIFT)), axis=1)


@cache
def compute_true_effects(spread: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the population's difference in mean shares, raw and in standard deviations of the shares."""
    control, treated = (draw_shares(np.full(10**6, x), spread, np.random.default_rng(0)) for x in (0, 1))
    difference = np.where(SHIFT, (treated - control).mean(axis=0), 0)
    return difference, difference / np.concatenate([control, treated]).std(axis=0)


def generate_corpus(generator: str, length: int, spread: float, seed: int) -> Sample:
    """Generate a corpus with a Zipf background, and topics that each raise a random tenth of the words."""
    rng = np.random.default_rng([seed, GENERATORS.index(generator), length])
    treated = rng.permutation(DOCUMENTS) % 2
    shares, background = draw_shares(treated, spread, rng), -np.log(np.arange(WORDS) + 20)
    deviations = (rng.random((TOPICS, WORDS)) < 0.1) * rng.uniform(2, 5, (TOPICS, WORDS))
    if generator == "Eq. 1":
        probabilities = softmax(background + shares @ deviations, axis=1)
    else:
        probabilities = shares @ softmax(background + deviations, axis=1)
    counts = rng.multinomial(rng.poisson(length, DOCUMENTS), probabilities)
    return Sample(scipy.sparse.csr_array(counts), pd.DataFrame({"treated": treated}), shares)


def estimate_scholar_effects(sample: Sample, seed: int, role: str) -> tuple[np.ndarray, pd.DataFrame]:
    model = Scholar(num_topics=TOPICS, seed=seed, verbose=False, **{role: "treated"})
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):  # that a model with labels is refitted
        table = model.fit(sample.counts, metadata=sample.table).effects(sample.counts, "treated", metadata=sample.table)
    return model.transform(sample.counts), table[table.term == "treated"]


def run_replicate(tool: str, generator: str, length: int, spread: float, seed: int) -> pd.DataFrame:
    """Return the estimated effects in the order of the true topics, matched by the correlations of shares."""
    sample = generate_corpus(generator, length, spread, seed)
    if tool == "stm":
        _, shares, table = estimate_stm_effects(sample.counts, sample.table.treated.to_numpy(), TOPICS, seed)
    else:
        shares, table = estimate_scholar_effects(sample, seed, tool)
    matches = linear_sum_assignment(np.corrcoef(sample.shares.T, shares.T)[:TOPICS, TOPICS:], maximize=True)[1]
    difference, size = compute_true_effects(spread)
    return table.iloc[matches].assign(true_estimate=difference, true_effect_size=size)


def score_estimates(results: pd.DataFrame) -> dict[str, str]:
    """Bias is the slope of the estimates on the truth, less 1."""
    real, detected = results.true_estimate != 0, results.p_value < 0.05
    right = np.sign(results.estimate) == np.sign(results.true_estimate)
    scores = {
        "power": f"{(detected & right)[real].mean():.0%}",
        "wrong sign": f"{(detected & ~right)[real].sum()} of {detected[real].sum()}",
        "false findings": f"{detected[~real].sum()} of {(~real).sum()}",
    }
    for name, ends in (("effect_size", ("effect_size_low", "effect_size_high")), ("estimate", ("ci_low", "ci_high"))):
        truth = results[f"true_{name}"]
        scores[f"{name}: coverage"] = f"{truth.between(results[ends[0]], results[ends[1]]).mean():.1%}"
        scores[f"{name}: bias"] = f"{(results[name] * truth).sum() / (truth**2).sum() - 1:+.0%}"
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=40)
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--spread", type=float, default=1.5, help="the standard deviation of the latent vector")
    parser.add_argument("--generators", nargs="+", default=GENERATORS, choices=GENERATORS)
    parser.add_argument("--lengths", nargs="+", type=int, default=LENGTHS)
    tools = ("prevalence", "stm", "covariates", "labels")
    parser.add_argument("--tools", nargs="+", default=tools[:2], choices=tools, help="stm, or the treatment's role")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.replicates)
    for row, (generator, length, tool) in enumerate(
        itertools.product(options.generators, options.lengths, options.tools)
    ):
        results = [run_replicate(tool, generator, length, options.spread, seed) for seed in seeds]
        scores = score_estimates(pd.concat(results, ignore_index=True))
        if not row:
            print_row("corpus", "words", "model", *scores)
        print_row(generator, length, tool, *scores.values())


if __name__ == "__main__":
    main()
