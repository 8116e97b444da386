"""False findings from document length: a coin decides only whether a document keeps a random fifth of its tokens.

Usage: python experiments/effects_length.py [--replicates=20] [--first_seed=0] [CORPUS ...]
Every replicate flips new coins and fits the model again.
"""

import argparse
import warnings

import numpy as np
from corpora import load_corpora, make_corpus_settings, print_row
from scipy import sparse, stats

from scholar_jax import Scholar, ScholarWarning
from scholar_jax.data.thinning import thin_counts


def compute_p_values(name: str, seed: int) -> np.ndarray:
    """Return the p-values of a t-test of cut against whole documents: (2, topics), for the proportions and for θ."""
    counts, rng = load_corpora(name)[0].counts.take(slice(None)), np.random.default_rng(seed)
    is_cut = rng.random(counts.shape[0]) < 0.5
    counts = sparse.vstack([thin_counts(counts[is_cut], 0.2, rng), counts[~is_cut]], format="csr")
    model = Scholar(num_topics=make_corpus_settings(name).num_topics, seed=seed, verbose=False).fit(counts)
    outputs = (x[:, model.topics().active] for x in (model.transform(counts), model.infer_theta(counts)))
    return np.stack([stats.ttest_ind(*np.split(shares, [is_cut.sum()])).pvalue for shares in outputs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=["poliblog"])
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--first_seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ScholarWarning)
    print_row("corpus", "tests", "proportions: p < 0.05", "θ: p < 0.05")
    for name in options.corpora:
        p_values = np.hstack([compute_p_values(name, options.first_seed + x) for x in range(options.replicates)])
        print_row(name, p_values.shape[1], *(f"{rate:.1%}" for rate in (p_values < 0.05).mean(axis=1)))


if __name__ == "__main__":
    main()
