"""How covariates change the choice of words: overall, and within each topic (the paper's Table 3).

Shares sum to 1, so a covariate's weights and the mean of its interactions can trade against each other. Only their
sum is reported: the decoder's distribution for a level, against that for the average document. These lists describe
the model and are not tested; `analysis.effects.wording` tests differences on documents.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from scholar_jax.analysis.topic_words import check_count, find_top_visible_words
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.names import find_column
from scholar_jax.metadata.encoder import CovariateEncoding

_LEVEL_BLOCK_SIZE = 64


def choose_covariates(fitted: FittedModel, name: str | None) -> list[CovariateEncoding]:
    """Return the covariate of `fitted` called `name`, or all of them if `name` is None."""
    covariates = {covariate.name: covariate for covariate in fitted.metadata.covariates}
    if not covariates:
        raise ScholarError("This model has no covariates.")
    return list(covariates.values()) if name is None else [covariates[find_column(covariates, name, "covariate")]]


def _encode_levels(
    fitted: FittedModel, covariate: CovariateEncoding, max_levels: int | None
) -> tuple[list[str], np.ndarray]:
    """Return the names and encodings of the most frequent levels, or of a number's mean ± 1 standard deviation."""
    if covariate.levels:
        indices = np.sort(np.argsort(-np.array(covariate.frequencies), kind="stable")[:max_levels])
        names, block = [str(covariate.levels[level]) for level in indices], covariate.get_level_vectors()[indices]
    else:
        low, high = (f"{covariate.mean + side * covariate.scale:.4g}" for side in (-1, 1))
        names, block = [f"low ({low})", f"high ({high})"], np.array([[-1], [1]])
    values = np.zeros((len(names), fitted.metadata.num_covariates), np.float32)
    values[:, covariate.columns] = block
    return names, values


def _compute_log_probabilities(fitted: FittedModel, shares: np.ndarray, values: np.ndarray) -> np.ndarray:
    return log_softmax(fitted.compute_logits(shares, np.broadcast_to(values, (len(shares), values.shape[-1]))), axis=1)


def _rank_favored_words(
    fitted: FittedModel, group: np.ndarray, average: np.ndarray, n: int
) -> Iterator[dict[str, list]]:
    """Yield, for each row of the log probabilities `group`, the `n` words most clearly above `average`."""
    # The log ratio over its sampling error, which scales as 1/√p. The ratio alone would select rare words.
    scores = (group - average) * np.exp(np.logaddexp(-group, -average) / -2)
    for row, top_words in enumerate(find_top_visible_words(fitted, scores, n)):
        top_words = top_words[scores[row, top_words] > 0]
        ratios = np.exp((group[row, top_words] - average[row, top_words]).astype(float))
        yield {"words": [fitted.vocabulary[word] for word in top_words], "ratios": ratios.tolist()}


def find_favored_words(fitted: FittedModel, values: np.ndarray, n: int) -> Iterator[dict[str, list]]:
    """Yield, for each row of encoded covariates in `values`, the `n` `words` that it favors and their `ratios`."""
    for start in range(0, len(values), _LEVEL_BLOCK_SIZE):
        block = values[start : start + _LEVEL_BLOCK_SIZE]
        shares = np.tile(fitted.summary["share"], (len(block), 1))
        group, average = (_compute_log_probabilities(fitted, shares, x) for x in (block, 0 * block))
        yield from _rank_favored_words(fitted, group, average, n)


def build_covariate_words(
    fitted: FittedModel, covariate: str | None = None, n: int = 10, *, most_levels: int | None = None
) -> pd.DataFrame:
    """Return `n` favored words for each of the `most_levels` most frequent levels of `covariate`, or of all."""
    check_count(n)
    rows = []
    for encoding in choose_covariates(fitted, covariate):
        names, values = _encode_levels(fitted, encoding, most_levels)
        for level, word_list in zip(names, find_favored_words(fitted, values, n), strict=True):
            rows.append({"covariate": encoding.name, "level": level, **word_list})
    return pd.DataFrame(rows)


def build_topic_wording(
    fitted: FittedModel, covariate: str | None = None, n: int = 10, *, most_levels: int | None = None
) -> pd.DataFrame:
    """Return `build_covariate_words` of `covariate`, `n` and `most_levels` within each active topic."""
    check_count(n)
    if not fitted.settings.num_topics:
        raise ScholarError("This model has no topics.")
    rows, topics = [], np.flatnonzero(fitted.active_topics).tolist()
    one_hot_shares = np.eye(fitted.settings.num_topics)[topics]
    for encoding in choose_covariates(fitted, covariate):
        names, values = _encode_levels(fitted, encoding, most_levels)
        average = _compute_log_probabilities(fitted, one_hot_shares, 0 * values[0])
        for level, value in zip(names, values, strict=True):
            favored = _rank_favored_words(fitted, _compute_log_probabilities(fitted, one_hot_shares, value), average, n)
            for topic, word_list in zip(topics, favored, strict=True):
                rows.append({"topic": topic, "covariate": encoding.name, "level": level, **word_list})
    return pd.DataFrame(rows).sort_values("topic", kind="stable", ignore_index=True)


def format_word_lists(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its `words` and `ratios` as space-separated strings, as in topics.csv."""
    ratios = [" ".join(f"{ratio:.3g}" for ratio in row) for row in table["ratios"]]
    return table.assign(words=table["words"].map(" ".join), ratios=ratios)
