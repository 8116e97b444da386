"""Scores of intrusion tasks: precision, a test against chance, and agreement between raters."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from scholar_jax.analysis.validation.tasks import NUM_OPTIONS, SHARE_COLUMNS

_MIN_SHARE = 1e-6  # keeps the topic log odds finite


class IntrusionScores(NamedTuple):
    """The scores of a set of answers.

    Attributes:
        summary: A row for each `kind` of task.
        tasks: A row for each task that has an answer; for word intrusion, that is a row for each topic.
        raters: A row for each rater and `kind`.
    """

    summary: pd.DataFrame
    tasks: pd.DataFrame
    raters: pd.DataFrame


def compute_chance_p_value(votes: np.ndarray, num_correct: int) -> float:
    """Return the probability of `num_correct` or more correct answers if `votes`, (tasks, options), ignore intruders.

    The intruder's index was drawn uniformly, so the test is exact however the raters' answers depend on each other.
    """
    distribution = np.ones(1)
    for task_votes in votes:
        distribution = np.convolve(distribution, np.bincount(task_votes) / len(task_votes))
    return min(float(distribution[num_correct:].sum()), 1.0)


def compute_agreement(votes: np.ndarray) -> tuple[float, float]:
    """Return the observed agreement and Krippendorff's nominal alpha of `votes`, (tasks, options); NaN if undefined."""
    votes = votes[votes.sum(axis=1) > 1]
    if not len(votes):
        return np.nan, np.nan
    option_totals, total = votes.sum(axis=0), votes.sum()
    observed = ((votes * (votes - 1)).sum(axis=1) / (votes.sum(axis=1) - 1)).sum() / total
    expected = (option_totals * (option_totals - 1)).sum() / (total * (total - 1))
    return observed, (observed - expected) / (1 - expected) if expected < 1 else np.nan


def _summarize_answers(kind: str, answers: pd.DataFrame) -> dict[str, object]:
    options = range(1, NUM_OPTIONS[kind] + 1)
    votes = pd.crosstab(answers["task"], answers["answer"]).reindex(columns=options, fill_value=0).to_numpy()
    task_means = answers.groupby("task")[["is_correct", "topic_log_odds"]].mean()
    successes, num_tasks = task_means["is_correct"].sum(), len(votes)
    failures, (agreement, alpha) = num_tasks - successes, compute_agreement(votes)
    return {
        "kind": kind,
        "num_tasks": num_tasks,
        "num_raters": answers["rater"].nunique(),
        "num_answers": len(answers),
        "precision": successes / num_tasks,
        # Clopper-Pearson with one trial per task: conservative, since a task's raters are not independent.
        "ci_low": special.betaincinv(successes, failures + 1, 0.025) if successes > 0 else 0.0,
        "ci_high": special.betaincinv(successes + 1, failures, 0.975) if failures > 0 else 1.0,
        "chance": 1 / len(options),
        "p_value": compute_chance_p_value(votes, int(answers["is_correct"].sum())),
        "agreement": agreement,
        "krippendorff_alpha": alpha,
        "topic_log_odds": task_means["topic_log_odds"].mean(),
    }


def score_answers(key: pd.DataFrame, answers: pd.DataFrame) -> IntrusionScores:
    """Score `answers` (the columns `rater`, `task` and `answer`, an option's number) against `key`."""
    answers = answers.merge(key, on="task")
    answers["is_correct"] = (answers["answer"] == answers["intruder"]).astype(float)
    log_shares = np.log(answers[SHARE_COLUMNS].to_numpy(float).clip(_MIN_SHARE))  # NaN in a word task
    indices = answers[["intruder", "answer"]].to_numpy(int).clip(max=len(SHARE_COLUMNS)) - 1
    answers["topic_log_odds"] = np.take_along_axis(log_shares, indices, axis=1) @ [1, -1]
    measures = {"num_answers": ("answer", "size"), "precision": ("is_correct", "mean")}
    by_task = answers.groupby("task").agg(**measures, topic_log_odds=("topic_log_odds", "mean")).reset_index()
    return IntrusionScores(
        pd.DataFrame([_summarize_answers(kind, rows) for kind, rows in answers.groupby("kind")][::-1]),
        key[["task", "kind", "topic"]].merge(by_task, on="task"),
        answers.groupby(["rater", "kind"]).agg(**measures).reset_index(),
    )
