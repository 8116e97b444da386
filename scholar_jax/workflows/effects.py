"""Effects for a model and a corpus: which documents are used, and which topic shares are safe to regress."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from scholar_jax.analysis.alignment import match_topics_by_documents
from scholar_jax.analysis.effects.estimates import Effects, fit_effects
from scholar_jax.analysis.membership import compute_seen_fraction
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.data.thinning import split_tokens
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import infer_posteriors, infer_topic_shares
from scholar_jax.inference.reading import encode_documents

if TYPE_CHECKING:
    from scholar_jax.training.loop import Progress

_MAX_SEEN_FRACTION = 0.01  # held-out documents repeat about this fraction of the training documents
_NUM_DRAWS = 16  # for each document
_MAX_RELIABILITY_CELLS, _MIN_RELIABILITY_DOCUMENTS = 100_000, 500  # cells are documents × topics


@dataclasses.dataclass(frozen=True, eq=False)
class ShareSample:
    """Topic shares that are safe to regress. Make one with `prepare_shares`; any number of regressions can share it."""

    corpus: Corpus
    layout: TableSettings
    rows: np.ndarray  # the documents that have a word of the vocabulary or an embedding
    shares: np.ndarray  # (corpus rows, topics), numbered as in the model; 0 for a topic that is not active
    active_topics: np.ndarray  # (topics,) a mask of the topics to test
    is_refitted: bool  # whether `source` is a refit without labels, so that `shares` are not those of `transform`
    source: FittedModel  # the model that gave `shares`
    source_topics: np.ndarray  # (topics,) the number of each topic in `source`
    inputs: EncodedDataset  # the corpus, encoded for `source`

    @cached_property
    def reliability_data(self) -> dict[str, Any]:
        """`Effects.halves` or `Effects.draws` for a bounded sample of the documents. They enter no regression."""
        if self.source.embedding_prior and self.source.outputs_proportions:
            return {}  # a vector cannot be split in halves, so the shares are taken as exact
        rng, topics = np.random.default_rng(0), self.source_topics[self.active_topics]
        sample_size = max(_MAX_RELIABILITY_CELLS // len(self.active_topics), _MIN_RELIABILITY_DOCUMENTS)
        rows = rng.permutation(self.rows)[:sample_size]
        if self.source.outputs_proportions:
            halves = split_tokens(self.corpus.counts.take(rows), rng)
            shares = [infer_topic_shares(self.source, EncodedDataset(Counts.from_scipy(half))) for half in halves]
            return {"halves": np.stack(shares)[..., topics]}
        posterior = infer_posteriors(self.source, self.inputs, rows)
        noise = rng.standard_normal((_NUM_DRAWS, *posterior.mean.shape))
        return {"draws": softmax(posterior.mean + np.exp(posterior.log_var / 2) * noise, axis=-1)[..., topics]}


def needs_refit(fitted: FittedModel, corpus: Corpus, rows: np.ndarray) -> bool:
    """Return whether `fitted` may have learned the labels of `rows` of `corpus`, or needs their covariates."""
    if fitted.embedding_prior and fitted.outputs_proportions:  # this read-out was fitted without the labels
        return False
    if fitted.metadata.covariates and not (fitted.blind_encoder or fitted.outputs_proportions):
        return True
    return (
        bool(fitted.metadata.labels)
        and compute_seen_fraction(fitted.summary.get("documents"), corpus.counts, rows) > _MAX_SEEN_FRACTION
    )


def _refit_shares(sample: ShareSample, inputs: EncodedDataset, on_progress: Callable[[Progress], None]) -> ShareSample:
    """Return `sample` with the shares of a refit without labels, whose topics may come in another order."""
    from scholar_jax.workflows.fitting import refit_without_labels

    refitted = refit_without_labels(sample.source, inputs, sample.corpus.nonempty_rows, on_progress)
    shares = infer_topic_shares(refitted, inputs)
    matched_topics, correlations = match_topics_by_documents(sample.shares[sample.rows], shares[sample.rows])
    message = (
        "The model's shares of these documents depend on their metadata, so the results are those of its topics "
        f"refitted without labels. The two sets of shares correlate by {np.nanmedian(correlations):.2f} for the median "
        f"topic, and by {np.nanmin(correlations):.2f} for topic {np.nanargmin(correlations)}, which changed most."
    )
    if unmatched := np.flatnonzero(sample.active_topics & (matched_topics < 0)).tolist():
        message += f" Topics {unmatched} are inactive in the refit and are not tested."
    warnings.warn(message, ScholarWarning, stacklevel=3)
    return dataclasses.replace(
        sample,
        shares=shares[:, matched_topics] * (matched_topics >= 0),
        active_topics=matched_topics >= 0,
        is_refitted=True,
        source=refitted,
        source_topics=matched_topics,
        inputs=inputs,
    )


def prepare_shares(
    fitted: FittedModel,
    corpus: Corpus,
    *,
    refit: bool = True,
    layout: TableSettings | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> ShareSample:
    """Infer the topic shares that tests of metadata use.

    Args:
        fitted: The model.
        corpus: The documents, counted over its vocabulary.
        refit: Whether to refit the topics without labels if the model's shares depend on the documents' metadata.
        layout: How to read the columns; by default as in training.
        extras: Arrays with a row for each document, for custom parts.
        on_progress: Receives the progress of a refit.

    Returns:
        The shares and the documents that have them.
    """
    layout, rows = layout or fitted.layout, corpus.scored_rows
    if not len(rows):
        raise ScholarError("No document has a word of the model's vocabulary.")
    if num_empty := len(corpus) - len(rows):
        message = f"{num_empty:,} of {len(corpus):,} documents have no word of the vocabulary and are left out."
        warnings.warn(message, ScholarWarning, stacklevel=2)
    inputs, topics = encode_documents(fitted, corpus, extras=extras), np.arange(fitted.settings.num_topics)
    shares = infer_topic_shares(fitted, inputs)
    sample = ShareSample(corpus, layout, rows, shares, fitted.active_topics, False, fitted, topics, inputs)
    if not (refit and len(topics) > 1 and needs_refit(fitted, corpus, rows)):
        return sample
    inputs = encode_documents(fitted, corpus, "covariates", layout=layout, extras=extras)
    return _refit_shares(sample, inputs, on_progress)


def resolve_formula(fitted: FittedModel, formula: str | None) -> str:
    """Return `formula`, or else the `prevalence` of `fitted`, after checking that the model can have effects."""
    if fitted.settings.num_topics < 2:
        raise ScholarError("Effects need a model with at least 2 topics.")
    if not (formula := formula or fitted.settings.prevalence):
        raise ScholarError('Give a formula, such as "party + bs(year, df=5)".')
    return formula


def regress_shares(
    sample: ShareSample, formula: str, cluster: str | None = None, *, layout: TableSettings | None = None
) -> Effects:
    """Regress topic shares on a formula.

    Args:
        sample: The shares.
        formula: The terms, over the columns of the corpus.
        cluster: The column whose groups are independent, "none" for independent documents, or None to choose.
        layout: How to read the columns, if not as `sample.layout` says.

    Returns:
        The regression of each active topic. Its `cluster` names what was clustered on.
    """
    effects = fit_effects(
        sample.shares,
        sample.corpus.table,
        formula,
        cluster=cluster,
        settings=layout or sample.layout,
        rows=sample.rows,
        active_topics=sample.active_topics,
        copy_groups=sample.corpus.copy_groups,
    )
    return dataclasses.replace(effects, **sample.reliability_data)


def estimate_effects(
    fitted: FittedModel,
    corpus: Corpus,
    formula: str | None = None,
    *,
    cluster: str | None = None,
    refit: bool = True,
    layout: TableSettings | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Effects:
    """Call `prepare_shares` and `regress_shares` with these arguments. `formula` defaults to the `prevalence`."""
    formula, rows = resolve_formula(fitted, formula), corpus.scored_rows
    if refit and fitted.metadata.labels and len(rows):  # report an invalid formula or cluster before a long refit
        with warnings.catch_warnings(action="ignore", category=ScholarWarning):
            no_shares, settings = np.zeros((len(corpus), 0)), layout or fitted.layout
            fit_effects(no_shares, corpus.table, formula, cluster=cluster or "none", settings=settings, rows=rows)
    sample = prepare_shares(fitted, corpus, refit=refit, layout=layout, extras=extras, on_progress=on_progress)
    return regress_shares(sample, formula, cluster)
