"""Metrics of a fitted model on held-out documents."""

import dataclasses
from typing import Any

import numpy as np

from scholar_jax.analysis.topic_metrics import compute_npmi, find_top_words
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.data.thinning import split_tokens
from scholar_jax.errors import ScholarError
from scholar_jax.inference import predict
from scholar_jax.inference.fitted import FittedModel


def _select_nonempty_rows(inputs: EncodedDataset, rows: np.ndarray | None) -> np.ndarray:
    rows = np.arange(len(inputs.counts)) if rows is None else rows
    rows = rows[inputs.counts.distinct[rows] > 0]
    if not len(rows):
        raise ScholarError("No document to be measured has a word of the model's vocabulary.")
    return rows


def compute_perplexities(
    fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray | None = None
) -> dict[str, float]:
    """Compute upper bounds on perplexity from the ELBO.

    Args:
        fitted: The model.
        inputs: The encoded documents.
        rows: The indices of the documents to use. Default: all. Empty documents are skipped.

    Returns:
        `perplexity`, which weights documents equally as the paper does, and `token_perplexity`, which weights tokens
        equally.
    """
    rows = _select_nonempty_rows(inputs, rows)
    bounds, token_counts = predict.compute_word_bounds(fitted, inputs, rows).astype(float), inputs.counts.tokens[rows]
    return {
        "perplexity": float(np.exp(-np.mean(bounds / token_counts))),
        "token_perplexity": float(np.exp(-bounds.sum() / token_counts.sum())),
    }


def compute_completion_perplexity(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray | None = None) -> float:
    """Compute the perplexity of a random half of each document's tokens, given the other half.

    Args:
        fitted: The model.
        inputs: The encoded documents.
        rows: The indices of the documents to use. Default: all. Empty documents are skipped.

    Returns:
        The per-token perplexity, or NaN if no token is held out.
    """
    rows, rng = _select_nonempty_rows(inputs, rows), np.random.default_rng(0)
    log_probability = token_count = 0.0
    for block_slice, block in inputs.counts.iterate_blocks(rows, size=max(2**23 // inputs.counts.num_words, 1)):
        observed, held_out = split_tokens(block, rng)
        observed_inputs = dataclasses.replace(
            inputs, counts=Counts.from_scipy(observed), metadata_rows=rows[block_slice]
        )
        held_out = held_out.tocoo()
        probabilities = predict.predict_word_probabilities(fitted, observed_inputs)[held_out.coords].astype(float)
        log_probability += held_out.data @ np.log(np.maximum(probabilities, np.finfo(np.float32).tiny))
        token_count += held_out.data.sum(dtype=float)
    return float(np.exp(-log_probability / token_count)) if token_count else float("nan")


def compute_label_scores(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> dict[str, dict[str, float]]:
    """Score the predictions of each label on the documents that have a value for it.

    Args:
        fitted: The model.
        inputs: The encoded documents.
        rows: The indices of the documents to use.

    Returns:
        By label name, `accuracy` (per binary decision, if multi-label), or `r2` and `rmse` for a real-valued label.
    """
    scores: dict[str, dict[str, float]] = {}
    if not fitted.metadata.labels or inputs.metadata is None:
        return scores
    outputs = predict.predict_label_expectations(fitted, inputs, rows)
    for label, output, targets in zip(fitted.metadata.labels, outputs, inputs.metadata.take(rows).labels, strict=True):
        is_labelled = ~np.isnan(targets[:, 0])
        output, targets = output[is_labelled], targets[is_labelled]
        if not is_labelled.any():
            continue
        if label.kind == "real":
            mean_squared_error = float(np.mean((output - targets) ** 2))
            scores[label.name] = {
                "rmse": mean_squared_error**0.5 * label.scale,
                "r2": 1 - mean_squared_error / max(float(targets.var()), 1e-12),
            }
        elif label.kind == "multilabel":
            scores[label.name] = {"accuracy": float(np.mean((output >= 0.5) == (targets > 0)))}
        else:
            class_indices = inputs.metadata.labels[label.name].values[rows][is_labelled]
            scores[label.name] = {"accuracy": float(np.mean(output.argmax(axis=1) == class_indices))}
    return scores


def get_primary_scores(scores: dict[str, dict[str, float]]) -> list[float]:
    """Return each label's accuracy, or else its R², from the `scores` of `compute_label_scores`."""
    return [score["accuracy" if "accuracy" in score else "r2"] for score in scores.values()]


def compute_covariate_accuracy(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> dict[str, float]:
    """Compute the accuracy of Eq. 10 for each categorical covariate with at most 25 levels.

    Args:
        fitted: The model.
        inputs: The encoded documents.
        rows: The indices of the documents to use. Those with a missing value are skipped.

    Returns:
        The accuracy, by covariate name.
    """
    scores = {}
    for covariate in fitted.metadata.covariates:
        if inputs.metadata and covariate.kind == "categorical" and len(covariate.levels) <= 25:
            targets = inputs.metadata.covariates[covariate.name].values
            if len(observed_rows := rows[targets[rows] >= 0]):
                predictions = predict.predict_covariate(fitted, inputs, covariate.name, observed_rows)
                scores[covariate.name] = float(np.mean(predictions == targets[observed_rows]))
    return scores


def evaluate_model(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray | None = None) -> dict[str, Any]:
    """Compute every held-out metric that applies to a model.

    Args:
        fitted: The model.
        inputs: The encoded documents.
        rows: The indices of the documents to use. Default: all.

    Returns:
        The metrics by name. `accuracy` is that of the first label that has one, or else of the first covariate.
    """
    rows = np.arange(len(inputs.counts)) if rows is None else rows
    metrics: dict[str, Any] = {"documents": len(rows), **compute_perplexities(fitted, inputs, rows)}
    metrics["completion_perplexity"] = compute_completion_perplexity(fitted, inputs, rows)
    if fitted.settings.num_topics:
        coherence = compute_npmi(
            find_top_words(fitted.summary["word_scores"][fitted.active_topics]), inputs.counts, rows
        )
        metrics |= {"npmi": float(coherence[0].mean()), "npmi_strict": float(coherence[1].mean())}
        by_deviation = find_top_words(fitted.topic_deviations[fitted.active_topics])
        metrics["npmi_by_deviation"] = float(compute_npmi(by_deviation, inputs.counts, rows)[0].mean())
    labels, covariates = compute_label_scores(fitted, inputs, rows), compute_covariate_accuracy(fitted, inputs, rows)
    accuracies = [score["accuracy"] for score in labels.values() if "accuracy" in score] + list(covariates.values())
    primary_accuracy = {"accuracy": accuracies[0]} if accuracies else {}
    return (
        metrics
        | primary_accuracy
        | {name: x for name, x in (("labels", labels), ("covariate_accuracy", covariates)) if x}
    )
