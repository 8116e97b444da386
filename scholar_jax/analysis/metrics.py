"""The contents of metrics.json."""

from typing import Any

from scholar_jax.analysis import heldout
from scholar_jax.analysis.topic_metrics import compute_diversity, compute_npmi, compute_sparsity, find_top_words
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel


def compute_model_metrics(
    fitted: FittedModel, test: EncodedDataset | None = None, reference: Counts | None = None
) -> dict[str, Any]:
    """Compute the metrics of a model. Topic metrics cover the active topics only.

    Args:
        fitted: The model.
        test: Held-out documents, for the `test` entry.
        reference: The counts of another corpus, for `external_npmi`.

    Returns:
        The metrics by name.
    """
    metrics: dict[str, Any] = {"test": heldout.evaluate_model(fitted, test)} if test else {}
    if not fitted.settings.num_topics:
        return metrics
    top_words = find_top_words(fitted.summary["word_scores"][fitted.active_topics])
    metrics["active_topics"] = len(top_words)
    metrics["train"] = {"npmi": float(fitted.summary["npmi"][fitted.active_topics].mean())}
    metrics |= {"diversity": compute_diversity(top_words), "sparsity": compute_sparsity(fitted.topic_deviations)}
    if reference is not None:
        if not reference.distinct.any():
            raise ScholarError("No document of the reference corpus has a word of the model's vocabulary.")
        metrics["external_npmi"] = float(compute_npmi(top_words, reference)[0].mean())
    return metrics
