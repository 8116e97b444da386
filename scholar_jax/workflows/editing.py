"""Merging, splitting and dropping the topics of a fitted model."""

import dataclasses
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scholar_jax.analysis.summary import summarize_topics
from scholar_jax.analysis.topic_words import check_active_topics, check_topics, list_topic_titles, name_topics
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_edits import map_topics, split_centroid
from scholar_jax.inference.embedding_prior import EmbeddingPrior, read_block
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.mixture import calibrate_length
from scholar_jax.inference.mixture_update import balance_merged_topic
from scholar_jax.inference.predict import infer_topic_shares
from scholar_jax.inference.resizing import build_axis_maps, change_topics, resize_model
from scholar_jax.inference.topic_discovery import divide_topic, divide_words
from scholar_jax.model.proportions import Mixture
from scholar_jax.workflows import retraining
from scholar_jax.workflows.retraining import ProgressCallback

_WORD_SUMMARIES = ("word_scores", "npmi", "coverage")
_THETA_FLOOR = 0.1  # the fraction of a split topic's θ that its parts share equally, since θ has no zeros


def _sample_documents(fitted: FittedModel, inputs: EncodedDataset) -> EncodedDataset:
    """Return documents to retrain on. Their labels are the model's predictions, so an edit learns no true label."""
    rows = inputs.counts.nonempty_rows
    if len(rows) < 2:
        raise ScholarError(f"An edit needs at least 2 documents with words of the vocabulary, but got {len(rows)}.")
    return retraining.replace_labels_with_predictions(fitted, retraining.sample_documents(fitted, inputs, rows))


def _remove_unused_keyword_prior(fitted: FittedModel) -> FittedModel:
    """Return `fitted` without the keywords' loss term if every keyword topic has been dropped."""
    constants = dict(fitted.variables.get("constants", {}))
    if "keyword_prior" not in constants or constants.pop("keyword_prior")["indicators"].any():
        return fitted
    settings = dataclasses.replace(fitted.settings, keyword_weight=0.0)
    return dataclasses.replace(fitted, settings=settings, variables=fitted.variables | {"constants": constants})


@dataclasses.dataclass(frozen=True, eq=False)
class _Edit:
    """A change of topics.

    Attributes:
        fitted: The model before the edit.
        sources: The old topics of each new topic.
        split_prior: The centroids after a split, in a model with embeddings.
    """

    fitted: FittedModel
    sources: list[list[int]]
    split_prior: EmbeddingPrior | None = None

    @property
    def indicators(self) -> np.ndarray:
        """1 where a new topic comes from an old one, (new topics, old topics)."""
        return np.array([np.bincount(x, minlength=self.fitted.settings.num_topics) for x in self.sources], np.float32)

    @property
    def weights(self) -> np.ndarray:
        """`indicators`, weighted by the old topics' shares so that each row sums to 1."""
        shares = self.fitted.mixture["prior"] if self.fitted.mixture else self.fitted.summary["share"]
        weights = self.indicators * (shares + 1e-12)
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    @property
    def is_untouched(self) -> np.ndarray:
        """A mask of the new topics that equal one old topic."""
        return self.indicators @ self.indicators.sum(axis=0) == 1

    def map_mixture(self) -> Mixture:
        """Return the read-out with merged topics pooled, dropped topics removed and split topics copied."""
        mixture, weights = Mixture(**self.fitted.mixture), self.weights
        prior = self.indicators @ mixture.prior
        return mixture._replace(
            word_probabilities=mixture.word_probabilities @ weights.T,
            prior=prior / np.dot(self.indicators.any(axis=0), mixture.prior),
            length_correction=weights @ mixture.length_correction,
        )

    def resize_network(self, sample: EncodedDataset) -> FittedModel:
        """Return the model with the new topics' sizes and names, before retraining. `sample` gives input shapes."""
        old, resized = self.fitted, change_topics(self.fitted, self.weights)
        if old.embedding_prior:
            prior = self.split_prior or map_topics(old.embedding_prior, self.indicators)
            resized = dataclasses.replace(resized, embedding_arrays=prior.to_arrays())
        old_names = old.topic_names or ("",) * old.settings.num_topics
        names = [" + ".join(filter(None, (old_names[topic] for topic in topics))) for topics in self.sources]
        resized = name_topics(dataclasses.replace(resized, topic_names=()), names)
        return resize_model(old, resized, build_axis_maps(old, resized, self.weights), sample)

    def map_theta(self, sample: EncodedDataset) -> list[np.ndarray]:
        """Return each encoder's θ of `sample`, summed over each new topic's sources and not yet normalized."""
        return [(x + 1e-20) @ self.indicators.T for x in retraining.infer_encoder_outputs(self.fitted, sample)]

    def finish(
        self,
        resized: FittedModel,
        inputs: EncodedDataset,
        sample: EncodedDataset,
        targets: list[np.ndarray],
        mixture: Mixture | None,
        record: dict[str, Any],
        on_progress: ProgressCallback,
    ) -> FittedModel:
        """Retrain `resized` towards `targets`, attach `mixture`, summarize `inputs`, and append `record`."""
        old, is_untouched = self.fitted, self.is_untouched
        unchanged = build_axis_maps(old, resized, self.indicators * is_untouched[:, None])
        update_scales = retraining.compute_update_scales(old, resized, unchanged, rate=0.0)
        edited = retraining.retrain_network(resized, sample, targets, update_scales, on_progress)
        if mixture is not None:
            if not (is_untouched.all() or old.embedding_prior):
                calibrated = calibrate_length(edited, mixture, sample.counts.take(slice(None)))
                mixture = mixture._replace(length_correction=calibrated.length_correction)
            edited = dataclasses.replace(edited, mixture=mixture._asdict())
        edited = _remove_unused_keyword_prior(edited)
        summary = summarize_topics(edited, inputs, inputs.counts.nonempty_rows)
        old_topics = self.indicators.argmax(axis=1)[is_untouched]
        for name in old.summary.keys() & _WORD_SUMMARIES:
            summary[name] = np.array(summary[name])
            summary[name][is_untouched] = old.summary[name][old_topics]
        # The model still rests on its training corpus, whichever documents the edit was given.
        summary = old.summary | {name: value for name, value in summary.items() if np.ndim(value)}
        record = record | {"mapping": [np.flatnonzero(column).tolist() for column in self.indicators.T]}
        return dataclasses.replace(edited, summary=summary, edits=(*old.edits, record))


def _parse_topics(fitted: FittedModel, topics: Any) -> list[int]:
    """Return the distinct numbers of one topic or several, each given by number or by name, in ascending order."""
    topics = list(topics) if isinstance(topics, Iterable) and not isinstance(topics, str) else [topics]
    for index, topic in enumerate(topics):
        if isinstance(topic, bool | np.bool_):
            raise ScholarError(f"Topics are numbers or names, not {topic!r}.")
        if isinstance(topic, str) and topic and (count := fitted.topic_names.count(topic)):
            if count > 1:
                raise ScholarError(f"{count} topics have the name {topic!r}. Give the topic's number.")
            topics[index] = fitted.topic_names.index(topic)
    check_topics(fitted, topics)
    return sorted(set(map(int, topics)))


def _describe_topics(fitted: FittedModel, topics: Sequence[int]) -> str:
    titles = list_topic_titles(fitted)
    *others, last = [f"{topic} ({titles[topic]})" for topic in topics]
    return f"Topics {', '.join(others)} and {last} were" if others else f"Topic {last} was"


def merge_topics(
    fitted: FittedModel, inputs: EncodedDataset, topics: Any, on_progress: ProgressCallback = lambda progress: None
) -> FittedModel:
    """Merge topics into the one with the lowest number.

    Args:
        fitted: The model.
        inputs: Its training documents, with their covariates and prevalence terms.
        topics: The numbers or names of at least 2 active topics.
        on_progress: Called during the retraining.

    Returns:
        A new model, whose last entry of `edits` maps the old topic numbers to the new ones.
    """
    topics = _parse_topics(fitted, topics)
    check_active_topics(fitted, topics)
    if len(topics) < 2:
        raise ScholarError(f"A merge needs at least 2 different topics, but got {topics}.")
    remaining = [topic for topic in range(fitted.settings.num_topics) if topic not in topics[1:]]
    edit = _Edit(fitted, [topics if topic == topics[0] else [topic] for topic in remaining])
    sample = _sample_documents(fitted, inputs)
    resized, mixture = edit.resize_network(sample), None
    if fitted.mixture and fitted.embedding_prior:
        mixture = edit.map_mixture()
    elif fitted.mixture:
        counts, shares = sample.counts.take(slice(None)), infer_topic_shares(fitted, sample)
        mixture = balance_merged_topic(resized, edit.map_mixture(), Mixture(**fitted.mixture), topics, counts, shares)
    description = f"{_describe_topics(fitted, topics)} merged into topic {topics[0]}."
    record = {"operation": "merge", "topics": topics, "description": description}
    return edit.finish(resized, inputs, sample, edit.map_theta(sample), mixture, record, on_progress)


def drop_topics(
    fitted: FittedModel, inputs: EncodedDataset, topics: Any, on_progress: ProgressCallback = lambda progress: None
) -> FittedModel:
    """Remove `topics` from `fitted`. `inputs`, `on_progress` and the result are as for `merge_topics`."""
    if not (topics := _parse_topics(fitted, topics)):
        raise ScholarError("Give at least 1 topic to drop.")
    if not np.delete(fitted.active_topics, topics).any():
        raise ScholarError(f"Dropping the topics {topics} would leave no active topic.")
    edit = _Edit(fitted, [[topic] for topic in range(fitted.settings.num_topics) if topic not in topics])
    sample, mixture = _sample_documents(fitted, inputs), None
    if fitted.mixture:
        # The words of a dropped topic say little about the others, and must not raise the one that is closest.
        old, mixture = Mixture(**fitted.mixture), edit.map_mixture()
        remaining = old.word_probabilities @ (old.prior * edit.indicators.any(axis=0))
        word_weights = old.word_weights * (remaining / (old.word_probabilities @ old.prior)) ** 2
        mixture = mixture._replace(word_weights=word_weights)
    record = {"operation": "drop", "topics": topics, "description": f"{_describe_topics(fitted, topics)} dropped."}
    return edit.finish(
        edit.resize_network(sample), inputs, sample, edit.map_theta(sample), mixture, record, on_progress
    )


def split_topic(
    fitted: FittedModel,
    inputs: EncodedDataset,
    topic: int | str,
    num_parts: int = 2,
    on_progress: ProgressCallback = lambda progress: None,
) -> FittedModel:
    """Split `topic` of `fitted` into `num_parts`: the largest part keeps its number, and the others are appended.

    `inputs`, `on_progress` and the result are as for `merge_topics`.
    """
    (topic,), num_topics = _parse_topics(fitted, [topic]), fitted.settings.num_topics
    check_active_topics(fitted, [topic])
    if not isinstance(num_parts, numbers.Integral) or num_parts < 2:
        raise ScholarError(f"num_parts must be an integer of at least 2, not {num_parts!r}.")
    sample = _sample_documents(fitted, inputs)
    counts, shares = sample.counts.take(slice(None)), infer_topic_shares(fitted, sample)
    phi = np.ascontiguousarray(fitted.topic_word_distribution.T)
    parts, prior = [topic, *range(num_topics, num_topics + num_parts - 1)], fitted.embedding_prior
    if prior:
        block = read_block(sample, np.arange(len(shares)))
        prior, by_document = split_centroid(prior, block, parts, fitted.settings.seed)
        by_word = divide_words(counts, shares, phi, topic, by_document)
    else:
        by_document, by_word = divide_topic(counts, shares, phi, topic, num_parts, fitted.settings.seed)
    edit = _Edit(fitted, [[index] for index in range(num_topics)] + [[topic]] * (num_parts - 1), prior)
    resized, targets, mixture = edit.resize_network(sample), edit.map_theta(sample), None
    retraining.initialize_topics(resized, counts, shares[:, [topic]] * by_document, parts, center=True)
    if name := fitted.topic_names and fitted.topic_names[topic]:
        resized = name_topics(resized, {part: f"{name} ({index})" for index, part in enumerate(parts, 1)})
    for target in targets:
        target[:, parts] *= (1 - _THETA_FLOOR) * by_document + _THETA_FLOOR / num_parts
    if fitted.mixture:
        mixture, joint = edit.map_mixture(), phi[:, [topic]] * by_word
        mixture.prior[parts] *= joint.sum(axis=0)
        mixture.word_probabilities[:, parts] = joint / joint.sum(axis=0)
    description = f"{_describe_topics(fitted, [topic])} split into topics {', '.join(map(str, parts[:-1]))} and "
    record = {"operation": "split", "topics": [topic], "description": f"{description}{parts[-1]}."}
    return edit.finish(resized, inputs, sample, targets, mixture, record, on_progress)


def build_mapping_table(fitted: FittedModel) -> pd.DataFrame:
    """Return `old_topic` and `new_topic` for the latest edit of `fitted`; a dropped topic has no `new_topic`."""
    pairs = [(old, new) for old, topics in enumerate(fitted.edits[-1]["mapping"]) for new in topics or [None]]
    return pd.DataFrame(pairs, columns=["old_topic", "new_topic"], dtype="Int64")
