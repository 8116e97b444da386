"""Word intrusion and topic intrusion tasks (Chang, Boyd-Graber, Gerrish, Wang and Blei, 2009)."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scholar_jax.analysis.examples import find_nonempty_rows
from scholar_jax.analysis.topic_metrics import find_top_words
from scholar_jax.analysis.topic_words import compute_word_scores, list_top_words
from scholar_jax.config.validation import TaskOptions
from scholar_jax.data.corpus import Corpus
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.predict import get_share_metadata, infer_topic_shares
from scholar_jax.inference.reading import encode_documents

NUM_OPTIONS = {"word": 6, "topic": 4}
OPTION_COLUMNS = [f"option_{number}" for number in range(1, NUM_OPTIONS["word"] + 1)]
SHARE_COLUMNS = [f"share_{number}" for number in range(1, NUM_OPTIONS["topic"] + 1)]
_QUESTIONS = {
    "word": "Which word does not belong with the others? Enter its number as the answer.",
    "topic": "Which list of words fits the text least? Enter its number as the answer.",
}
_NUM_CANDIDATE_WORDS = 15  # top words of each topic that may intrude in another
_NUM_OPTION_WORDS = 8  # that stand for a topic


class IntrusionTasks(NamedTuple):
    """Tasks for raters, and their solutions.

    Attributes:
        sheet: What raters see: `task`, `question`, `text`, `option_1` to `option_6`, and an empty `answer`.
        key: For each `task`, its `kind`, the number of the option that is the `intruder`, the options, and its source.
    """

    sheet: pd.DataFrame
    key: pd.DataFrame


def _shuffle_options(kind: str, options: list[str], rng: np.random.Generator) -> tuple[dict[str, Any], np.ndarray]:
    """Return a task of `kind` whose intruder is the last of `options`, and the permutation applied to them."""
    order = rng.permutation(len(options))
    task = {"kind": kind, "intruder": int(order.argmax()) + 1}
    return task | dict(zip(OPTION_COLUMNS, (options[index] for index in order), strict=False)), order


def _generate_word_tasks(fitted: FittedModel, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    topics = np.flatnonzero(fitted.active_topics)
    phi = fitted.topic_word_distribution[topics]
    top_words = find_top_words(compute_word_scores(fitted)[topics], _NUM_CANDIDATE_WORDS)
    shown_words = top_words[:, : NUM_OPTIONS["word"] - 1]
    used_words = shown_words.ravel()
    for index in rng.permutation(len(topics)):
        candidates = np.setdiff1d(top_words, top_words[index])
        candidates = candidates[phi[index, candidates] < phi[:, candidates].mean(axis=0)]
        if not len(candidates):
            message = f"Topic {topics[index]} has no word intrusion task: no top word of another topic is rare in it."
            warnings.warn(message, ScholarWarning, stacklevel=2)
            continue
        candidates = candidates[phi[index, candidates] <= np.median(phi[index, candidates])]
        # A word that appears in another task could be identified by comparing the two.
        unused = np.setdiff1d(candidates, used_words)
        used_words = np.append(used_words, intruder := rng.choice(unused if len(unused) else candidates))
        options = [fitted.vocabulary[word] for word in (*shown_words[index], intruder)]
        yield _shuffle_options("word", options, rng)[0] | {"topic": topics[index]}


def _generate_topic_tasks(
    fitted: FittedModel,
    corpus: Corpus,
    options: TaskOptions,
    extras: Mapping[str, np.ndarray] | None,
    rng: np.random.Generator,
) -> Iterator[dict[str, Any]]:
    topics, num_true = np.flatnonzero(fitted.active_topics), NUM_OPTIONS["topic"] - 1
    rows = rng.permutation(find_nonempty_rows(corpus))[: options.num_topic_tasks]
    texts = corpus.read_texts(rows.tolist())
    if texts is None or len(topics) <= num_true:
        reason = "the documents have no text" if texts is None else f"they need {num_true + 1} active topics"
        warnings.warn(f"There are no topic intrusion tasks: {reason}.", ScholarWarning, stacklevel=2)
        return
    dataset = encode_documents(fitted, corpus, *get_share_metadata(fitted), extras=extras)
    word_lists = [", ".join(words) for words in list_top_words(fitted, _NUM_OPTION_WORDS)]
    for row, text, shares in zip(rows, texts, infer_topic_shares(fitted, dataset, rows), strict=True):
        ranked = topics[np.argsort(-shares[topics], kind="stable")]
        option_topics = np.append(ranked[:num_true], rng.choice(ranked[max(num_true, len(ranked) // 2) :]))
        task, order = _shuffle_options("topic", [word_lists[topic] for topic in option_topics], rng)
        text = " ".join(text.split())
        task["text"] = text[: options.max_characters] + " …" * (len(text) > options.max_characters)
        task |= {
            "topic": option_topics[0],
            "intruder_topic": option_topics[-1],
            "row": row,
            "id": str(corpus.ids[row].as_py()),
        }
        yield task | dict(zip(SHARE_COLUMNS, shares[option_topics[order]].astype(float), strict=True))


def make_intrusion_tasks(
    fitted: FittedModel, corpus: Corpus, options: TaskOptions, extras: Mapping[str, np.ndarray] | None = None
) -> IntrusionTasks:
    """Make a word intrusion task for each active topic, and topic intrusion tasks for random documents.

    Args:
        fitted: A model with at least 2 active topics.
        corpus: The documents of the topic intrusion tasks.
        options: The number of tasks, the length of their texts and the seed.
        extras: Further arrays that custom parts of the model read.

    Returns:
        The sheet and its key.
    """
    if (num_active := int(fitted.active_topics.sum())) < 2:
        raise ScholarError(f"Intrusion tasks need at least 2 active topics; the model has {num_active}.")
    rng = np.random.default_rng(options.seed)
    tasks = list(_generate_word_tasks(fitted, rng))
    if options.num_topic_tasks:
        tasks += _generate_topic_tasks(fitted, corpus, options, extras, rng)
    if not tasks:
        raise ScholarError("No intrusion task can be made: the topics have the same top words.")
    integer_columns = ["intruder", "topic", "intruder_topic", "row"]
    key = pd.DataFrame(tasks, columns=["kind", *integer_columns, "id", *OPTION_COLUMNS, *SHARE_COLUMNS, "text"])
    key = key.astype(dict.fromkeys(integer_columns, "Int64") | {"id": "str"})
    visible = key[["text", *OPTION_COLUMNS]].astype("str").fillna("")
    # Task ids include a digest of what raters see, so that a sheet cannot be scored with another sheet's key.
    digest = hashlib.sha256(visible.to_csv(lineterminator="\n").encode(errors="replace")).hexdigest()[:6]
    key.insert(0, "task", [f"{kind}-{digest}-{number}" for number, kind in enumerate(key["kind"], 1)])
    sheet = pd.DataFrame({"task": key["task"], "question": key["kind"].map(_QUESTIONS), **visible, "answer": ""})
    return IntrusionTasks(sheet, key.drop(columns="text"))
