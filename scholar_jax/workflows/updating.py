"""Updating a fitted model with new documents, without its training corpus."""

import dataclasses
import numbers
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack
from scipy.special import logsumexp

from scholar_jax.analysis.language_words import count_words_by_language, identify_languages
from scholar_jax.analysis.summary import summarize_topics
from scholar_jax.analysis.topic_metrics import compute_coverage, compute_npmi, find_top_words
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_edits import add_words, update_centroids
from scholar_jax.inference.embedding_fit import infer_memberships, make_mixture
from scholar_jax.inference.embedding_prior import VECTORS, WORD_RELIANCE, read_block
from scholar_jax.inference.embedding_readout import estimate_word_probabilities
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.mixture import fit_mixture
from scholar_jax.inference.mixture_update import update_mixture
from scholar_jax.inference.new_words import estimate_training_size
from scholar_jax.inference.predict import infer_topic_shares
from scholar_jax.inference.reading import encode_documents
from scholar_jax.inference.resizing import AxisMaps, build_axis_maps, change_topics, map_axis, resize_model
from scholar_jax.metadata.encoder import PARTS, MetadataRows
from scholar_jax.metadata.new_levels import add_new_levels
from scholar_jax.model.proportions import Mixture
from scholar_jax.text.keywords import match_keywords, read_keywords
from scholar_jax.workflows import retraining
from scholar_jax.workflows.replay import sample_replay_documents

_MIN_REPLAY_DOCUMENTS, _MAX_REPLAY_RATIO = 2000, 2
_SUFFICIENT_REPLAY_DOCUMENTS = 20_000  # sampling costs documents × words, so further rows repeat these
_MIN_DOCUMENTS_PER_NEW_TOPIC = 2
_MAX_LANGUAGE_DOCUMENTS = 25_000
_NEW_FRACTION_RANGE = (0.05, 0.5)
_MIN_THETA = 0.1  # of a new topic, as a fraction of an equal share


@dataclasses.dataclass(frozen=True, eq=False)
class _Update:
    """What the steps of one update share.

    Attributes:
        fitted: The model before the update.
        extended: The same with the new words and levels, but with its arrays not yet resized.
        sample: A sample of the new documents, encoded for `extended`.
        old_documents: The number of training documents, scaled by the fraction of the new ones that `sample` holds.
        old_tokens: Their number of tokens, scaled likewise.
    """

    fitted: FittedModel
    extended: FittedModel
    sample: EncodedDataset
    old_documents: float
    old_tokens: float

    @cached_property
    def counts(self) -> csr_array:
        return self.sample.counts.take(slice(None))

    @cached_property
    def maps(self) -> AxisMaps:
        return build_axis_maps(self.fitted, self.extended)

    @cached_property
    def teacher(self) -> FittedModel:
        """The model before the update, which accepts the new words and levels and gives them no weight."""
        if self.extended.model == self.fitted.model:
            return self.fitted
        return resize_model(self.fitted, self.extended, self.maps, self.sample)

    @property
    def _num_replay_rows(self) -> int:
        """The number of rows of an epoch that stand for the old documents."""
        return int(max(min(self.old_documents, _MAX_REPLAY_RATIO * len(self.sample.counts)), _MIN_REPLAY_DOCUMENTS))

    @cached_property
    def replay(self) -> EncodedDataset | None:
        """Documents sampled from `fitted`; None if custom parts need extras, which cannot be sampled."""
        if (self.sample.extras or {}).keys() - ({VECTORS, WORD_RELIANCE} if self.fitted.embedding_prior else set()):
            return None
        lengths = self.sample.counts.tokens
        rng = np.random.default_rng([self.fitted.settings.seed, len(self.fitted.edits)])
        count = min(self._num_replay_rows, max(_SUFFICIENT_REPLAY_DOCUMENTS, len(lengths) // 3))
        lengths = rng.choice(lengths / lengths.mean(), count) * self.old_tokens / self.old_documents
        return sample_replay_documents(self.fitted, np.ceil(lengths).astype(int), rng)

    @cached_property
    def documents(self) -> EncodedDataset:
        """`sample` followed by `replay`, encoded for `extended`."""
        if self.replay is None:
            return self.sample
        new, old = (retraining.get_metadata_arrays(x) for x in (self.sample, self.replay))

        def join(new: np.ndarray, old: np.ndarray, axis_map: csr_array) -> np.ndarray:
            return np.concatenate([new, old @ axis_map.T], dtype=np.float32)

        metadata = MetadataRows(
            join(new.covariates, old.covariates, self.maps.covariates),
            join(new.prevalence, old.prevalence, self.maps.prevalence),
            tuple(map(join, new.labels, old.labels, self.maps.labels)),
        )
        widened = dataclasses.replace(self.replay.counts, num_words=self.counts.shape[1]).take(slice(None))
        extras = self.sample.extras and {
            name: np.concatenate([values, (self.replay.extras or {})[name]])
            for name, values in self.sample.extras.items()
        }
        counts = vstack([self.counts, widened], format="csr")
        return retraining.make_dense_dataset(self.extended, counts, metadata, extras)

    def get_epoch_rows(self, new_fraction: float) -> np.ndarray:
        """Return rows of `documents` in which `sample` is repeated to make up at least about `new_fraction`."""
        num_new, num_old = len(self.sample.counts), 0 if self.replay is None else self._num_replay_rows
        new_fraction = float(np.clip(new_fraction, *_NEW_FRACTION_RANGE))
        num_rows = max(round(num_old * new_fraction / (1 - new_fraction)), num_new)
        old_rows = np.resize(np.arange(num_new, len(self.documents.counts)), num_old)
        return np.concatenate([np.resize(np.arange(num_new), num_rows), old_rows])

    def resize_network(self, num_new_topics: int) -> FittedModel:
        """Return the model at its new sizes, with each new word at its overall rate in an average document."""
        old, num_topics, num_words = self.fitted, self.fitted.settings.num_topics, len(self.fitted.vocabulary)
        resized = change_topics(self.extended, np.eye(num_topics + num_new_topics, num_topics))
        resized = dataclasses.replace(resized, topic_names=old.topic_names and old.topic_names + ("",) * num_new_topics)
        if prior := self.extended.embedding_prior:
            block = read_block(self.sample, np.arange(self.counts.shape[0]))
            prior = update_centroids(prior, block, self.old_documents, num_new_topics, old.settings.seed)
            resized = dataclasses.replace(resized, embedding_arrays=prior.to_arrays())
        resized = resize_model(old, resized, build_axis_maps(old, resized), self.sample)
        rates = (self.counts.sum(axis=0)[num_words:] + 0.5) / (self.old_tokens + self.counts.sum())
        collection, name = ("constants", "background") if old.settings.background else ("params", "topics")
        array = resized.variables.get(collection, {}).get("decoder", {}).get(name)
        if len(rates) and array is not None and array.shape[-1] == len(resized.vocabulary):
            log_normalizer = logsumexp(old.summary["share"] @ old.topic_deviations + old.background)
            array[..., num_words:] = np.log(rates) + log_normalizer
        return resized

    def fit_readout(self, resized: FittedModel) -> tuple[Mixture, np.ndarray]:
        """Return the result of `update_mixture`. A model without a read-out gets one, only to find new topics with."""
        old = self.fitted
        topic_tokens = self.old_tokens * old.summary.get("token_share", old.summary["share"])
        if resized.embedding_prior:
            memberships = infer_memberships(resized.embedding_prior, self.sample, np.arange(self.counts.shape[0]))
            expected = old.topic_word_distribution.T * topic_tokens
            padding = (0, self.counts.shape[1] - len(expected)), (0, memberships.shape[1] - len(topic_tokens))
            phi = estimate_word_probabilities(self.counts, memberships, np.pad(expected, padding))
            masses = np.pad(self.old_documents * old.summary["share"], padding[1]) + memberships.sum(axis=0)
            return make_mixture(phi, masses, float(old.mixture.get("shrinkage_length", 1))), memberships
        if old.mixture:
            mixture = Mixture(**old.mixture)
        else:
            model, documents = (old, self.replay) if self.replay else (self.teacher, self.sample)
            model = dataclasses.replace(model, settings=dataclasses.replace(model.settings, prune_topics=False))
            mixture = fit_mixture(model, documents, np.arange(len(documents.counts)))
        return update_mixture(resized, mixture, self.counts, self.old_documents, topic_tokens)

    def start_new_topics(
        self, resized: FittedModel, proportions: np.ndarray, targets: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Initialize the new topics of `resized` from the `proportions` of `sample`, and append them to `targets`."""
        num_topics, padding = self.fitted.settings.num_topics, ((0, len(targets[0]) - len(proportions)), (0, 0))
        memberships = np.pad(proportions[:, num_topics:], padding)
        memberships = np.column_stack([memberships, (1 - memberships.sum(axis=1)).clip(0)])
        new_topics = list(range(num_topics, resized.settings.num_topics))
        counts = self.documents.counts.take(slice(None))
        retraining.initialize_topics(resized, counts, memberships, new_topics, center=False)
        flattened = np.sqrt(proportions)  # θ is flatter than the proportions of a mixture
        theta = np.pad(flattened[:, num_topics:] / flattened.sum(axis=1, keepdims=True), padding)
        theta = np.maximum(theta, _MIN_THETA / resized.settings.num_topics)
        return [np.column_stack([target * (1 - theta.sum(axis=1, keepdims=True)).clip(0), theta]) for target in targets]


def _normalize_scores(scores: np.ndarray) -> np.ndarray:
    """Put each row on one scale, since the scale of word scores depends on the documents that gave them."""
    top_scores = np.take_along_axis(scores, find_top_words(scores), axis=1)
    return scores / np.maximum(top_scores.mean(axis=1), 0.01 * np.abs(scores).max(axis=1) + 1e-30)[:, None]


def _merge_summaries(update: _Update, updated: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> dict:
    """Average the earlier summary with that of the new documents `rows`, by each topic's mass in either."""
    old, maps = update.fitted.summary, build_axis_maps(update.fitted, updated)
    new, scale = summarize_topics(updated, inputs, rows), len(rows) / len(update.sample.counts)
    old_documents, old_tokens = scale * update.old_documents, scale * update.old_tokens
    old_mass, new_mass = old_documents * (maps.topics @ old["share"]), len(rows) * new["share"]
    token_mass = old_tokens * (maps.topics @ old.get("token_share", old["share"]))
    token_mass += new["num_tokens"] * new["token_share"]
    weight, scores = new_mass / np.maximum(old_mass + new_mass, 1e-30), new["word_scores"]
    if updated.settings.ranking != "deviation":
        # The replayed documents give the contrast that is missing if the new ones have few subjects.
        scores = summarize_topics(updated, update.documents, np.arange(len(update.documents.counts)))["word_scores"]
        old_scores = _normalize_scores(map_axis(map_axis(old["word_scores"], maps.topics, 0), maps.words, 1))
        scores = (old_scores + weight[:, None] * (_normalize_scores(scores) - old_scores)).astype(np.float32)
    top, sample = find_top_words(scores), update.sample
    measures = {
        "npmi": compute_npmi(top, inputs.counts, rows)[0],
        "coverage": compute_coverage(
            top, infer_topic_shares(updated, sample), sample.counts, np.arange(len(sample.counts))
        ),
    }
    for name in measures.keys() & old.keys():
        measures[name] = (1 - weight) * (maps.topics @ old[name]) + weight * measures[name]
    totals = {
        "num_documents": np.array(round(old_documents + len(rows))),
        "num_tokens": np.array(old_tokens + new["num_tokens"]),
        "share": (old_mass + new_mass) / (old_documents + len(rows)),
        "token_share": token_mass / (old_tokens + new["num_tokens"]),
    }
    return old | measures | totals | {"word_scores": scores}


def _count_keywords(fitted: FittedModel, corpus: Corpus) -> np.ndarray:
    totals, columns = sum(block.sum(axis=0) for _, block in corpus.counts.iterate_blocks()), fitted.preprocessor.columns
    matches = match_keywords(read_keywords(fitted.settings.keywords), fitted.preprocessor.tokenizer, fitted.vocabulary)
    return np.array([np.take(totals, np.array([columns[word] for word in x.words], int)).sum() for x in matches])


def _count_languages(corpus: Corpus, rows: np.ndarray, summary: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the words' counts by language in `summary`, plus those in a sample of `rows` of `corpus`."""
    rows = rows[:: 1 + len(rows) // _MAX_LANGUAGE_DOCUMENTS]
    return count_words_by_language(corpus.counts.take(rows), identify_languages(corpus, rows), summary)


def _record_update(old: FittedModel, updated: FittedModel, num_documents: int) -> dict[str, Any]:
    num_topics, num_words = old.settings.num_topics, len(old.vocabulary)
    old_phi = np.pad(old.topic_word_distribution, ((0, 0), (0, len(updated.vocabulary) - num_words)))
    distances = np.abs(updated.topic_word_distribution[:num_topics] - old_phi).sum(axis=1) / 2
    old_words, new_words = (find_top_words(model.summary["word_scores"]) for model in (old, updated))
    old_levels, new_levels = (sum(use["levels"] for use in model.metadata.describe()) for model in (old, updated))
    added = {
        "word": len(updated.vocabulary) - num_words,
        "level": new_levels - old_levels,
        "topic": updated.settings.num_topics - num_topics,
    }
    additions = [f"{count:,} {name}{'s' * (count != 1)}" for name, count in added.items() if count]
    additions[-2:] = [" and ".join(additions[-2:])] if additions else []
    description = f"The model was updated with {num_documents:,} further document{'s' * (num_documents != 1)}"
    return {
        "operation": "update",
        "description": description + (f", which added {', '.join(additions)}." if additions else "."),
        "mapping": [[topic] for topic in range(num_topics)],
        "distance": distances.tolist(),
        "top_word_overlap": [float(np.isin(*pair).mean()) for pair in zip(old_words, new_words, strict=False)],
        "previous_share": old.summary["share"].tolist(),
        "share": updated.summary["share"].tolist(),
    }


def build_movement_table(fitted: FittedModel) -> pd.DataFrame:
    """Return how far each topic moved in the update that is the latest edit of `fitted`.

    `distance` is the total variation between the topic's word distributions before and after, and `top_word_overlap`
    is the fraction of its top 10 words that remain. Both are NaN for a new topic.
    """
    record = fitted.edits[-1]
    names = ("distance", "top_word_overlap", "previous_share", "share")
    table = pd.DataFrame({name: pd.Series(record[name]) for name in names})
    table.insert(0, "is_new", table["distance"].isna())
    return table.rename_axis("topic").reset_index()


def _check_arguments(fitted: FittedModel, num_documents: int, num_new_topics: Any) -> None:
    if not fitted.settings.num_topics:
        raise ScholarError("A model with num_topics=0 cannot be updated. Fit it again on all the documents.")
    if not isinstance(num_new_topics, numbers.Integral) or num_new_topics < 0:
        raise ScholarError(f"num_new_topics must be an integer of at least 0, not {num_new_topics!r}.")
    if num_documents < (required := max(_MIN_DOCUMENTS_PER_NEW_TOPIC * int(num_new_topics), 2)):
        raise ScholarError(
            f"An update with num_new_topics={num_new_topics} needs at least {required:,} documents with words of the "
            f"vocabulary, but got {num_documents:,}."
        )


def update_model(
    fitted: FittedModel,
    corpus: Corpus,
    num_new_topics: int = 0,
    *,
    layout: TableSettings | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    on_progress: retraining.ProgressCallback = lambda progress: None,
) -> FittedModel:
    """Update a model with new documents. Its topics keep their numbers and names.

    The read-out takes the model's expected counts as a prior. The network trains on the new documents and on documents
    sampled from the model, distilled from its earlier θ of both.

    Args:
        fitted: The model.
        corpus: The new documents, over a vocabulary that starts with the model's, as from `read_with_new_words`.
        num_new_topics: The number of topics to append.
        layout: How the metadata is written; by default as in training.
        extras: Arrays with a row for each document, for custom parts.
        on_progress: Called during the retraining.

    Returns:
        A new model, for which `build_movement_table` reports the change.
    """
    rows, layout = corpus.nonempty_rows, layout or fitted.layout
    _check_arguments(fitted, len(rows), num_new_topics)
    metadata = add_new_levels(fitted.metadata, corpus.table, layout)
    extended = dataclasses.replace(fitted, preprocessor=corpus.preprocessor, metadata=metadata)
    inputs = encode_documents(extended, corpus, *PARTS, layout=layout, extras=extras)
    sample, old_size = retraining.sample_documents(extended, inputs, rows), estimate_training_size(fitted, corpus)
    sample_fraction = len(sample.counts) / len(rows)
    if fitted.embedding_prior:
        num_documents = sample_fraction * (old_size[0] + len(rows))
        prior = add_words(fitted.embedding_prior, sample.counts.take(slice(None)), num_documents)
        extended = dataclasses.replace(extended, embedding_arrays=prior.to_arrays())
    update = _Update(fitted, extended, sample, *(sample_fraction * size for size in old_size))

    resized = update.resize_network(num_new_topics)
    targets = retraining.infer_encoder_outputs(update.teacher, update.documents)
    if fitted.mixture or num_new_topics:
        mixture, proportions = update.fit_readout(resized)
        resized = dataclasses.replace(resized, mixture=mixture._asdict() if fitted.mixture else {})
    if num_new_topics:
        targets = update.start_new_topics(resized, proportions, targets)
    rate = len(rows) / (len(rows) + old_size[0])
    update_scales = retraining.compute_update_scales(fitted, resized, build_axis_maps(fitted, resized), rate)
    updated = retraining.retrain_network(
        resized, update.documents, targets, update_scales, on_progress, update.get_epoch_rows(rate)
    )

    summary = _merge_summaries(update, updated, inputs, rows)
    if "keyword_counts" in summary:
        summary["keyword_counts"] = summary["keyword_counts"] + _count_keywords(updated, corpus)
    if fitted.embedding_prior:
        summary |= _count_languages(corpus, rows, summary)
    summary.pop("documents", None)  # new words change the hashes, so effects must assume that every label was seen
    updated = dataclasses.replace(updated, summary=summary)
    return dataclasses.replace(updated, edits=(*fitted.edits, _record_update(fitted, updated, len(rows))))
