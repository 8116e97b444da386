"""How a model used its keywords, and which further words would serve."""

import numpy as np
import pandas as pd

from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.text.keywords import match_keywords, read_keywords


def build_keyword_table(fitted: FittedModel, num_suggestions: int = 5) -> pd.DataFrame:
    """List each keyword with its count and rank, and suggest further keywords.

    Args:
        fitted: A model that was trained with `keywords`.
        num_suggestions: The most suggestions for each active keyword topic: its best words that are no keyword.

    Returns:
        The columns `topic`, `name`, `keyword`, `suggested`, `words` (the vocabulary's words that the keyword matches),
        `count` (its tokens in training) and `rank` (that of its best word in the topic's default ranking, from 1).
    """
    if not fitted.settings.keywords:
        raise ScholarError("This model was trained without keywords.")
    codebook, columns = read_keywords(fitted.settings.keywords), fitted.preprocessor.columns
    matches = match_keywords(codebook, fitted.preprocessor.tokenizer, fitted.vocabulary)
    keyword_words, rows = {word for match in matches for word in match.words}, []
    for concept, name in enumerate(codebook):
        entries = [
            pair for pair in zip(matches, fitted.summary["keyword_counts"], strict=True) if pair[0].topic == concept
        ]
        topic = _find_topic(fitted, concept, [columns[word] for match, _ in entries for word in match.words])
        is_active = topic is not None and fitted.active_topics[topic]
        order = np.argsort(-fitted.summary["word_scores"][topic], kind="stable").tolist() if is_active else []
        ranks = {fitted.vocabulary[column]: rank for rank, column in enumerate(order, 1)}
        for match, count in entries:
            rank = min((ranks[word] for word in match.words if word in ranks), default=None)
            rows.append((topic, name, match.keyword, False, " ".join(match.words), round(count), rank))
        suggestions = [word for word in ranks if word not in keyword_words][:num_suggestions]
        rows += [(topic, name, word, True, word, None, ranks[word]) for word in suggestions]
    table = pd.DataFrame(rows, columns=["topic", "name", "keyword", "suggested", "words", "count", "rank"])
    return table.astype(dict.fromkeys(("topic", "count", "rank"), "Int64"))


def _find_topic(fitted: FittedModel, concept: int, columns: list[int]) -> int | None:
    """Return the topic that holds the keywords `columns` of `concept`. Edits can move it, or drop it."""
    if not fitted.edits:
        return concept
    if not columns:  # a sentence; the first part of a split topic keeps the concept
        topics = [concept]
        for edit in fitted.edits:
            topics = [new for old in topics[:1] for new in edit["mapping"][old]]
        return topics[0] if topics else None
    weights = (
        fitted.variables["constants"].get("keyword_prior", {}).get("indicators", np.zeros((1, len(fitted.vocabulary))))
    )
    totals = weights[:, columns].sum(axis=1)
    return int(totals.argmax()) if totals.any() else None
