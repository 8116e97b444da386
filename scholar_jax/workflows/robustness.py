"""Whether effects hold in models with other numbers of topics and other seeds."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scholar_jax.analysis.alignment import match_topics_by_documents
from scholar_jax.analysis.effects.estimates import Effects
from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.config.effects import RobustnessOptions
from scholar_jax.config.settings import Settings
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.errors import ScholarWarning
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.training.loop import Progress
from scholar_jax.workflows.effects import prepare_shares
from scholar_jax.workflows.fitting import fit_model

_SAMPLE_FRACTION = 0.8  # each seed trains on its own sample, since the seed alone hardly changes a spectral start
_MAX_TRAINING_DOCUMENTS = 100_000
_STATISTICS = (
    *("estimate", "ci_low", "ci_high", "p_value", "p_adjusted"),
    *("effect_size", "effect_size_low", "effect_size_high"),
)


def _make_refit_settings(fitted: FittedModel, layout: TableSettings, corpus_size: int, num_documents: int) -> Settings:
    """Return the model's settings for as many steps on `num_documents`, without labels and prevalence."""
    settings = fitted.settings
    epochs = math.ceil(settings.epochs * fitted.summary.get("num_documents", corpus_size) / num_documents)
    changes: dict[str, Any] = {"labels": (), "label_embedding_dim": 0, "prevalence": None, "blind_shares": True}
    changes |= {"epochs": epochs, "epoch_choices": (), "dev_fraction": 0.0}
    if settings.networks == "residual" and settings.embedding_dim == settings.num_topics:
        changes["embedding_dim"] = None  # the recipe sets it to the new number of topics
    return Settings(**vars(settings) | vars(layout) | vars(ClusterSettings()) | changes)


def _tabulate_terms(effects: Effects, contrasts: Sequence[str], confidence: float) -> pd.DataFrame:
    """Return the contrasts of the columns `contrasts`, or else every coefficient but the intercept."""
    tables = [effects.contrasts(name, confidence=confidence) for name in contrasts] or [effects.table(confidence)]
    return pd.concat(table.loc[table["term"] != "Intercept", ["topic", "term", *_STATISTICS]] for table in tables)


def _get_conclusions(table: pd.DataFrame, confidence: float) -> pd.Series:
    """Return the sign of each significant estimate, 0 for the other tests, and NaN where there is no test."""
    return (np.sign(table["estimate"]) * (table["p_adjusted"] < 1 - confidence)).where(table["p_adjusted"].notna())


def check_effect_robustness(
    fitted: FittedModel,
    corpus: Corpus,
    effects: Effects,
    options: RobustnessOptions,
    *,
    contrasts: Sequence[str] = (),
    confidence: float = 0.95,
    layout: TableSettings | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> pd.DataFrame:
    """Estimate effects again in new models, whose topics are matched to the model's by their documents.

    Args:
        fitted: The model, whose settings the new models take.
        corpus: The documents.
        effects: The model's regression on `corpus`. Its formula, documents and clusters are reused.
        options: The numbers of topics and of seeds.
        contrasts: Columns whose contrasts are checked in place of the coefficients.
        confidence: The level of the intervals and tests.
        layout: How to read the columns; by default as in training.
        extras: Arrays with a row for each document, for custom parts.
        on_progress: Receives the progress of each fit.

    Returns:
        For each `topic` and `term`, a row for the model (`is_original`) and for each `num_topics` and `seed`. It has
        the `matched_topic`, the `correlation` of the two topics' shares, the estimate with its tests, and
        `same_conclusion`: whether both are significant with the same sign, or neither is. A topic that has no match
        has no estimate.
    """
    layout, rows, topics = layout or fitted.layout, corpus.nonempty_rows, fitted.settings.num_topics
    num_documents = min(math.ceil(_SAMPLE_FRACTION * len(rows)), _MAX_TRAINING_DOCUMENTS)
    base = _make_refit_settings(fitted, layout, len(rows), num_documents)
    sizes = options.num_topics or (max(round(topics * 2 / 3), 2), topics, round(topics * 3 / 2))
    seeds = range(fitted.settings.seed + 1, fitted.settings.seed + 1 + options.num_seeds)
    fits = list(itertools.product(sorted(set(sizes)), seeds))
    original = _tabulate_terms(effects, contrasts, confidence).reset_index(drop=True)
    tables = [
        original.assign(num_topics=topics, seed=fitted.settings.seed, matched_topic=original["topic"], correlation=1.0)
    ]
    for index, (num_topics, seed) in enumerate(fits, 1):

        def report_progress(progress: Progress, index: int = index) -> None:
            on_progress(progress._replace(stage=f"refit {index} of {len(fits)}, {progress.stage}"))

        training_rows = np.sort(np.random.default_rng(seed).choice(rows, num_documents, replace=False))
        with warnings.catch_warnings(action="ignore", category=ScholarWarning):  # those of the model, repeated
            refitted = fit_model(
                corpus.take(training_rows),
                dataclasses.replace(base, num_topics=num_topics, seed=seed),
                parts=fitted.parts,
                extras={name: np.asarray(values)[training_rows] for name, values in (extras or {}).items()} or None,
                on_progress=report_progress,
            ).fitted
            sample = prepare_shares(refitted, corpus, refit=False, layout=layout, extras=extras)
            shares, active = sample.shares[effects.rows].astype(float), np.flatnonzero(sample.active_topics)
            changes: dict[str, Any] = {
                "shares": shares[:, active],
                "topics": active.tolist(),
                "draws": None,
                "halves": None,
            }
            terms = _tabulate_terms(
                dataclasses.replace(effects, **changes | sample.reliability_data), contrasts, confidence
            )
        matched_topics, correlations = match_topics_by_documents(effects.shares, shares)
        matches = pd.DataFrame({"topic": effects.topics, "matched_topic": matched_topics, "correlation": correlations})
        table = original[["topic", "term"]].merge(matches, how="left")
        table = table.merge(terms.rename(columns={"topic": "matched_topic"}), how="left", on=["matched_topic", "term"])
        tables.append(table.assign(num_topics=num_topics, seed=seed))
    expected = _get_conclusions(original, confidence)
    result = pd.concat(
        table.assign(is_original=index == 0, same_conclusion=_get_conclusions(table, confidence) == expected)
        for index, table in enumerate(tables)
    ).sort_index(kind="stable", ignore_index=True)
    result["matched_topic"] = result["matched_topic"].astype("Int64").mask(result["matched_topic"] < 0)
    keys = ["topic", "term", "is_original", "num_topics", "seed", "matched_topic", "correlation"]
    return result[[*keys, *_STATISTICS, "same_conclusion"]]
