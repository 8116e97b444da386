"""Fit several numbers of topics and seeds to one corpus, and measure them all on the same held-out documents."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import optax

from scholar_jax.analysis import heldout
from scholar_jax.analysis.comparison import MATCHED_WORDS, Comparison, Trial
from scholar_jax.analysis.topic_metrics import compute_diversity, compute_npmi, find_top_words
from scholar_jax.config.search import SearchOptions, SearchSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.splits import split_rows
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.metadata.encoder import PARTS
from scholar_jax.model import Parts
from scholar_jax.training.loop import Progress
from scholar_jax.workflows.fitting import InactiveTopicsWarning, fit_model


class _Documents(NamedTuple):
    corpus: Corpus
    extras: Mapping[str, np.ndarray]

    def take(self, rows: np.ndarray) -> "_Documents":
        rows = np.sort(rows)
        return _Documents(
            self.corpus.take(rows), {name: np.asarray(values)[rows] for name, values in self.extras.items()}
        )


def _find_nonempty_rows(corpus: Corpus) -> np.ndarray:
    rows = corpus.nonempty_rows
    if num_empty := len(corpus) - len(rows):
        message = f"{num_empty:,} of {len(corpus):,} documents have no word of the vocabulary and are left out."
        warnings.warn(message, ScholarWarning, stacklevel=4)
    return rows


def _split_documents(
    documents: _Documents, test: Corpus | None, settings: SearchSettings
) -> tuple[np.ndarray, _Documents]:
    """Return the rows that training samples are drawn from, and the held-out documents."""
    training_rows = _find_nonempty_rows(documents.corpus)
    if test is None:
        fraction = min(settings.dev_fraction, settings.max_documents / max(len(training_rows), 1))
        training_rows, heldout_rows = split_rows(
            documents.corpus, training_rows, fraction, settings.seed, group_copies=settings.group_copies
        )
    else:
        documents, heldout_rows = _Documents(test, {}), _find_nonempty_rows(test)
    if not len(heldout_rows):
        raise ScholarError("No document with words is held out. Give test_data, or a dev_fraction above 0.")
    heldout_rows = np.random.default_rng(settings.seed).permutation(heldout_rows)[: settings.max_documents]
    return training_rows, documents.take(heldout_rows)


def _measure_fit(fitted: FittedModel, heldout_documents: _Documents) -> Trial:
    inputs = fitted.encode_corpus(
        heldout_documents.corpus, *PARTS, layout=fitted.settings.table, extras=heldout_documents.extras or None
    )
    active = fitted.active_topics
    scores, shares, coverage = (fitted.summary[name][active] for name in ("word_scores", "share", "coverage"))
    coherence = compute_npmi(find_top_words(scores), inputs.counts)[0]
    measures = {
        "completion_perplexity": heldout.compute_completion_perplexity(fitted, inputs),
        "npmi": float(coherence.mean()),
        "diversity": compute_diversity(find_top_words(scores)),
        "coverage": float(np.median(coverage)),
        "lowest_coverage": float(coverage.min()),
        "active_topics": int(active.sum()),
    }
    if math.isnan(measures["completion_perplexity"]):
        raise ScholarError("The held-out documents have too few words to be measured. Raise dev_fraction.")
    for label, label_scores in heldout.compute_label_scores(
        fitted, inputs, np.arange(len(heldout_documents.corpus))
    ).items():
        measures |= {f"{name}({label})": label_scores[name] for name in ("accuracy", "r2") if name in label_scores}
    return Trial(fitted.settings.seed, measures, find_top_words(scores, MATCHED_WORDS), shares, coherence, coverage)


def search_num_topics(
    corpus: Corpus,
    settings: SearchSettings,
    *,
    test: Corpus | None = None,
    parts: Parts | None = None,
    optimizer: optax.GradientTransformation | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Comparison:
    """Compare sizes and seeds. Each seed draws its own sample, since a spectral start barely depends on it.

    Samples have equal sizes, so that seeds share a compiled step. A seed's sample is the same for every `num_topics`.

    Args:
        corpus: The documents.
        settings: The sizes and seeds, and the settings of every fit.
        test: The documents to measure on; by default `dev_fraction` of `corpus`, with copies kept together.
        parts: Custom parts of the model.
        optimizer: A custom optimiser.
        extras: Arrays with a row for each document of `corpus`, for custom parts.
        on_progress: Called after each run of steps.

    Returns:
        The measures of every fit.
    """
    if extras and (test is not None or any(len(values) != len(corpus) for values in extras.values())):
        raise ScholarError("In a search, extras need a row for each document, and there can be no test data.")
    documents = _Documents(corpus, extras or {})
    training_rows, heldout_documents = _split_documents(documents, test, settings)
    sample_size = min(round(settings.sample_fraction * len(training_rows)), settings.max_documents)
    if sample_size < 2:
        raise ScholarError(f"A training sample needs at least 2 documents with words, but it would have {sample_size}.")

    def report_progress(num_topics: int, num_finished: int, progress: Progress) -> None:
        step, total = num_finished * progress.total_steps + progress.step, settings.num_seeds * progress.total_steps
        on_progress(progress._replace(stage=f"{num_topics} topics, {progress.stage}", step=step, total_steps=total))

    def run_trial(num_topics: int, seed: int) -> Trial:
        sample = documents.take(np.random.default_rng([seed, 1]).choice(training_rows, sample_size, replace=False))
        result = fit_model(
            sample.corpus,
            settings.make_fit_settings(num_topics, seed),
            parts=parts,
            optimizer=optimizer,
            extras=sample.extras or None,
            on_progress=partial(report_progress, num_topics, seed - settings.seed),
        )
        return _measure_fit(result.fitted, heldout_documents)

    # The largest goes first, so that a size that cannot be fitted is refused before any work is done.
    sizes = sorted(set(settings.num_topics), reverse=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=InactiveTopicsWarning)  # the table has their number
        trials = {size: [run_trial(size, seed) for seed in settings.seeds] for size in sizes}
    options = settings.section(SearchOptions)
    return Comparison(
        dict(reversed(trials.items())), corpus.vocabulary, options, sample_size, len(heldout_documents.corpus)
    )
