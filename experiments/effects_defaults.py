"""False and true findings under default settings, with a column that is not in the model.

Usage: python experiments/effects_defaults.py [--replicates=40] [--first_seed=0] [--checks ...]
Each corpus is fitted once, except in the check "new". Every replicate draws a new coin or permutation.
"""

import argparse
import dataclasses
import re
import warnings
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd
from corpora import OTHERS, load_corpora, make_corpus_settings, print_row

from scholar_jax import Scholar, ScholarWarning
from scholar_jax.data.corpus import Corpus, build_corpus
from scholar_jax.data.datasets import get_data_directory
from scholar_jax.data.records import Records
from scholar_jax.workflows.effects import ShareSample, prepare_shares, regress_shares
from scholar_jax.workflows.fitting import fit_model
from scholar_jax.workflows.wording import list_supported_wording

# The corpus, the column that is permuted, and the column whose groups exchange their values.
PERMUTATIONS = (
    ("immigration", "bias", None),
    ("senate", "party", None),
    ("sotu", "party", None),
    ("immigration", "bias", "source"),
    ("sotu", "party", "president"),
)
# The corpus, the word, its replacement, and the column and level in which it is replaced.
SYNONYMS = (
    ("sotu", "nation", "homeland", "coin", "heads"),
    ("sotu", "tax", "levy", "coin", "heads"),
    ("immigration", "border", "frontier", "coin", "heads"),
    ("sotu", "nation", "homeland", "party", "Republican"),
)


def fit_sample(name: str, corpus: Corpus) -> ShareSample:
    return prepare_shares(fit_model(corpus, make_corpus_settings(name)).fitted, corpus)


@cache
def get_sample(name: str) -> ShareSample:
    return fit_sample(name, load_corpora(name)[0])


def read_frame(name: str) -> pd.DataFrame:
    return pd.read_parquet(get_data_directory() / OTHERS[name][0])


def assign_columns(sample: ShareSample, **columns: np.ndarray) -> ShareSample:
    """Return `sample` with `columns` added to its metadata."""
    table = sample.corpus.table.assign(**columns)
    corpus = dataclasses.replace(sample.corpus, records=Records(columns=lambda: table))
    return dataclasses.replace(sample, corpus=corpus)


def flip_coins(units: pd.Series | np.ndarray, seed: int) -> np.ndarray:
    """Return heads for the rows of a random half of the `units`, and tails for the others."""
    indices, values = pd.factorize(units)
    return np.where(np.random.default_rng(seed).permutation(len(values))[indices] % 2, "heads", "tails")


def check_coins(seeds: range) -> None:
    originals = read_frame("sotu").sample(300, random_state=0)[["text"]]
    repeated = build_corpus(pd.concat([originals] * 5, ignore_index=True), make_corpus_settings("sotu"))[0]
    cases = {
        "by president": (get_sample("sotu"), get_sample("sotu").corpus.table["president"]),
        "by passage, each repeated five times": (fit_sample("sotu", repeated), np.arange(1500) % 300),
    }
    print_row("coin", "tests", "p < 0.05", 'with cluster="none"')
    for name, (sample, units) in cases.items():
        samples = [assign_columns(sample, coin=flip_coins(units, seed)) for seed in seeds]
        p_values = [
            np.concatenate([regress_shares(x, "coin", cluster).contrasts("coin").p_value for x in samples])
            for cluster in (None, "none")
        ]
        print_row(name, np.isfinite(p_values[0]).sum(), *(f"{np.mean(values < 0.05):.1%}" for values in p_values))


def check_independent_respondents(seeds: range) -> None:
    sample = get_sample("gadarian")
    print_row("gadarian formula", "cluster", 'same table as cluster="none"')
    for formula in ("treatment", "treatment * pid_rep"):
        automatic, independent = (regress_shares(sample, formula, cluster) for cluster in (None, "none"))
        print_row(formula, automatic.cluster, automatic.table().equals(independent.table()))


def permute_column(table: pd.DataFrame, column: str, unit: str | None, seeds: range) -> Iterator[np.ndarray]:
    indices = pd.factorize(table[unit], use_na_sentinel=False)[0] if unit else np.arange(len(table))
    values = table[column].to_numpy()[np.unique(indices, return_index=True)[1]]
    return (np.random.default_rng(seed).permutation(values)[indices] for seed in seeds)


def check_permuted_wording(seeds: range) -> None:
    print_row("corpus", "column", "permuted by", "replicates with a discovery", "words found for the real column")
    for name, column, unit in PERMUTATIONS:
        sample = get_sample(name)
        num_discoveries = [
            len(list_supported_wording(assign_columns(sample, permuted=values), "permuted").tests)
            for values in permute_column(sample.corpus.table, column, unit, seeds)
        ]
        num_real = list_supported_wording(sample, column).tests["word"].nunique()
        print_row(name, column, unit or "document", f"{np.count_nonzero(num_discoveries)} of {len(seeds)}", num_real)


def check_synonyms(seeds: range) -> None:
    print_row("corpus", "replacement", "group", "both found", "other words found")
    for seed, (name, word, synonym, column, level) in enumerate(SYNONYMS, seeds[0]):
        frame = read_frame(name)
        frame["coin"] = flip_coins(frame.index, seed)
        replaced = frame["text"].str.replace(re.compile(rf"\b{word}\b", re.IGNORECASE), synonym, regex=True)
        frame["text"] = replaced.where(frame[column] == level, frame["text"])
        sample = fit_sample(name, build_corpus(frame, make_corpus_settings(name))[0])
        words = set(list_supported_wording(sample, column).tests["word"])
        print_row(
            name, f"{word} → {synonym}", f"{column}={level}", {word, synonym} <= words, sorted(words - {word, synonym})
        )


def check_new_documents(seeds: range) -> None:
    """Test a random half of a corpus against the other, after a fit to that half or to both."""
    print_row("corpus", "documents", "p < 0.05, fitted to one half", "to both")
    for name, size in (("sotu", 2000), ("agnews", 1600), ("agnews", 7600)):
        p_values: list[list[float]] = [[], []]
        for seed in seeds:
            frame = read_frame(name).sample(size, random_state=seed)[["text"]].assign(is_new=np.arange(size) % 2 > 0)
            for values, training in zip(p_values, (frame[~frame.is_new], frame), strict=True):
                table = Scholar(num_topics=20, seed=seed).fit(training).effects(frame, "is_new")
                values += list(table.p_value[table.term != "Intercept"])
        print_row(name, size, *(f"{np.mean(np.array(values) < 0.05):.1%}" for values in p_values))


CHECKS: dict[str, Callable[[range], None]] = {
    "coins": check_coins,
    "respondents": check_independent_respondents,
    "synonyms": check_synonyms,
    "wording": check_permuted_wording,
    "new": check_new_documents,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=40)
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--checks", nargs="+", default=list(CHECKS), choices=CHECKS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ScholarWarning)  # the choice of clusters, in every replicate
    for name in options.checks:
        CHECKS[name](range(options.first_seed, options.first_seed + options.replicates))


if __name__ == "__main__":
    main()
