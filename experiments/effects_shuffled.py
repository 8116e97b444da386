"""False positives on real text: a random coin is given to the model, and then its effect is estimated.

Usage: python experiments/effects_shuffled.py [--replicates=40] [--first_seed=0] [--cases ...]
Every replicate draws new State of the Union passages and a new coin, and fits the model again.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse
from corpora import print_row
from scipy import stats

from scholar_jax import Scholar, ScholarWarning
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.datasets import dataset_paths

NUM_DOCUMENTS, VOCAB_SIZE, NUM_TOPICS = 1500, 1000, 10
CASES = {  # the coin's role in the model; the column of clusters that share a coin; their number
    "prevalence": ("prevalence", None, NUM_DOCUMENTS),
    "covariates": ("covariates", None, NUM_DOCUMENTS),
    "labels": ("labels", None, NUM_DOCUMENTS),
    "10-presidents": ("prevalence", "president", 10),
    "80-addresses": ("prevalence", "address", 80),
    "80-addresses-unseen": (None, "address", 80),  # the same coins, not in the model
}


@cache
def load_passages() -> tuple[scipy.sparse.csr_array, pd.DataFrame]:
    corpus = build_corpus(dataset_paths("sotu")[0], Settings(vocab_size=VOCAB_SIZE))[0]
    rows = np.flatnonzero(corpus.counts.distinct)
    table = corpus.table.assign(address=[name[:-4] for name in corpus.ids.to_pylist()])
    return corpus.counts.take(rows), table.iloc[rows].reset_index(drop=True)


def draw_sample(cluster: str | None, num_clusters: int, seed: int) -> tuple[scipy.sparse.csr_array, pd.DataFrame]:
    """Return passages of randomly chosen clusters, half of which have heads."""
    (counts, table), rng = load_passages(), np.random.default_rng([seed, num_clusters])
    units = table[cluster] if cluster else table.index.to_series()
    sampled_clusters = rng.choice(units.unique(), num_clusters, replace=False)
    rows = np.sort(rng.choice(np.flatnonzero(units.isin(sampled_clusters)), NUM_DOCUMENTS, replace=False))
    return counts[rows], table.assign(coin=np.where(units.isin(sampled_clusters[::2]), "heads", "tails")).iloc[rows]


def run_replicate(case: str, seed: int) -> np.ndarray:
    """Return p-values, (2, active topics): from `effects`, and from a plain t-test on `transform`."""
    role, cluster, num_clusters = CASES[case]
    counts, table = draw_sample(cluster, num_clusters, seed)
    model = Scholar(num_topics=NUM_TOPICS, seed=seed, verbose=False, **({role: "coin"} if role else {}))
    shares, heads = model.fit_transform(counts, metadata=table), (table.coin == "heads").to_numpy()
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):  # that a model with labels is refitted
        effects = model.effects(counts, "coin", cluster, metadata=table).query("term != 'Intercept'")
    shares = shares[:, effects.topic]
    return np.stack([effects.p_value, stats.ttest_ind(shares[heads], shares[~heads]).pvalue])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=40)
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    options = parser.parse_args()
    print_row("case", "tests", "effects: p < 0.05", "plain t-test: p < 0.05")
    for case in options.cases:
        p_values = np.hstack([run_replicate(case, options.first_seed + number) for number in range(options.replicates)])
        print_row(case, np.isfinite(p_values[0]).sum(), *(f"{rate:.1%}" for rate in (p_values < 0.05).mean(axis=1)))


if __name__ == "__main__":
    main()
