"""The result of a search: each fit's measures, the stability of its topics, and a recommended number of topics."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from scholar_jax.analysis.topic_metrics import match_topics
from scholar_jax.config.search import SearchOptions

MATCHED_WORDS = 15
_MIN_RECURRING_OVERLAP = 0.5  # the overlap from which a matched topic counts as the same one


class Trial(NamedTuple):
    """The measures of one fit and of its active topics."""

    seed: int
    measures: dict[str, float]
    words: np.ndarray  # (topics, MATCHED_WORDS) word indices, best first
    shares: np.ndarray
    npmi: np.ndarray  # of each topic, on the held-out documents
    coverage: np.ndarray


class Recommendation(NamedTuple):
    num_topics: int
    reason: str


def _compute_overlaps(trials: Sequence[Trial]) -> list[np.ndarray]:
    """Return, for each trial, the overlap of each topic's words with its match's: (other trials, topics)."""
    return [
        np.nan_to_num([match_topics(trial.words, other.words)[1] for other in trials if other is not trial])
        for trial in trials
    ]


def recommend_num_topics(table: pd.DataFrame, options: SearchOptions) -> Recommendation:
    """Return the smallest size in `table` that meets the thresholds of `options` and is within their tolerance."""
    eligible = table[(table.stability >= options.min_stability) & (table.diversity >= options.min_diversity)]
    eligible = eligible[eligible.lowest_coverage >= options.min_coverage * eligible.coverage]
    thresholds = (
        f"a stability of {options.min_stability:g}, a diversity of {options.min_diversity:g} and, in every topic, "
        f"{options.min_coverage:g} of the median coverage"
    )
    if eligible.empty:
        reason = f"No size reaches {thresholds}; this one is the most stable. Try fewer topics or more documents."
        return Recommendation(int(table.num_topics[table.stability.idxmax()]), reason)
    within_tolerance = eligible[
        eligible.completion_perplexity <= eligible.completion_perplexity.min() * (1 + options.tolerance)
    ]
    best = int(within_tolerance.num_topics.min())
    reason = (
        f"Of the sizes that reach {thresholds}, it is the smallest within {100 * options.tolerance:g}% of their best "
    )
    reason += "completion perplexity."
    if len(table) == 1:
        reason = f"It is the only size tried, and it reaches {thresholds}."
    elif (num_active := table.active_topics[within_tolerance.num_topics.idxmin()]) < best:
        reason += f" The corpus supports about {num_active:.0f} of its topics."
    elif best == table.num_topics.max():
        reason += " It is also the largest tried, so try larger ones."
    elif best == table.num_topics.min() and best > 2:
        reason += " It is also the smallest tried, so try smaller ones."
    return Recommendation(best, reason)


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """The result of a search."""

    trials: Mapping[int, Sequence[Trial]]  # by number of topics, ascending
    vocabulary: Sequence[str]
    options: SearchOptions
    training_documents: int
    held_out_documents: int

    @cached_property
    def _overlaps(self) -> dict[int, list[np.ndarray]]:
        return {size: _compute_overlaps(trials) for size, trials in self.trials.items()}

    @cached_property
    def fits(self) -> pd.DataFrame:
        """A row for each size and seed. `reliable_topics` counts those that recur under every other seed."""
        return pd.DataFrame(
            {"num_topics": size, "seed": trial.seed, **trial.measures}
            | {"stability": overlap.mean(), "reliable_topics": (overlap >= _MIN_RECURRING_OVERLAP).all(axis=0).sum()}
            for size, trials in self.trials.items()
            for trial, overlap in zip(trials, self._overlaps[size], strict=True)
        )

    @cached_property
    def _means(self) -> pd.DataFrame:
        return self.fits.drop(columns="seed").groupby("num_topics", as_index=False).mean()

    @cached_property
    def recommendation(self) -> Recommendation:
        """The recommended number of topics, and the reason."""
        return recommend_num_topics(self._means, self.options)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each size, with the means over its seeds."""
        return self._means.assign(recommended=self._means.num_topics == self.recommendation.num_topics)

    def _build_topic_table(self, size: int) -> pd.DataFrame:
        typical = int(np.argmax([overlap.mean() for overlap in self._overlaps[size]]))
        trial, overlap = self.trials[size][typical], self._overlaps[size][typical]
        return pd.DataFrame(
            {
                "num_topics": size,
                "seed": trial.seed,
                "topic": np.arange(len(trial.words)),
                "share": trial.shares,
                "npmi": trial.npmi,
                "coverage": trial.coverage,
                "stability": overlap.mean(axis=0),
                "recurrence": (overlap >= _MIN_RECURRING_OVERLAP).mean(axis=0),
                "words": [" ".join(self.vocabulary[word] for word in words) for words in trial.words],
            }
        )

    @property
    def topics(self) -> pd.DataFrame:
        """The topics of each size's most typical fit. `recurrence` is the fraction of other seeds that have one."""
        return pd.concat(map(self._build_topic_table, self.trials), ignore_index=True)
