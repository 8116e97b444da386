"""Initial values of the model's variables: random initializers, and the encoder's part of the spectral start."""

from typing import Any

import flax.linen as nn
import numpy as np
from scipy.sparse import csr_array

fan_in_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")  # PyTorch's, as the authors used
unit_variance_uniform = nn.initializers.variance_scaling(1, "fan_in", "uniform")


def set_variable(variables: dict[str, Any], part: str, name: str, value: np.ndarray, *, required: bool = True) -> None:
    """Set a parameter or a constant in place, keeping its dtype.

    Args:
        variables: Flax's collections, as mutable dictionaries.
        part: The part that holds the variable, such as "decoder".
        name: The variable's name in that part.
        value: The new value.
        required: Whether the variable must exist with the shape of `value`. A custom part need not define it.

    Raises:
        KeyError: The variable is `required`, and is absent or has another shape.
    """
    scopes = [collection.get(part, {}) for collection in variables.values()]
    scopes = [scope for scope in scopes if getattr(scope.get(name), "shape", None) == value.shape]
    if required and not scopes:
        raise KeyError(f"The model has no variable {part}/{name} of shape {value.shape}.")
    for scope in scopes:
        scope[name] = np.asarray(value, scope[name].dtype)


def initialize_residual_encoder(
    variables: dict[str, Any], counts: csr_array, deviations: np.ndarray, *, pretrained: bool
) -> None:
    """Set the residual encoder's weights so that μ measures how much of each topic's words a document has.

    Args:
        variables: Flax's collections, changed in place. Any other encoder is left unchanged.
        counts: A sample of the corpus, (documents, words).
        deviations: The initial topics, (topics, words).
        pretrained: Whether the word embeddings come from a file, and so must be kept.
    """
    encoder = variables["params"].get("encoder", {}) | variables.get("constants", {}).get("encoder", {})
    if not {"word_embeddings", "typical_log_length"} <= encoder.keys():
        return
    log_counts = csr_array((np.log1p(counts.data), counts.indices, counts.indptr), counts.shape)  # sums no duplicates
    lengths = np.maximum(log_counts.sum(axis=1), 0.5)
    set_variable(variables, "encoder", "typical_log_length", np.log(lengths).mean())
    log_counts.data /= np.repeat(np.sqrt(lengths), np.diff(log_counts.indptr))
    embeddings, num_topics = np.array(encoder["word_embeddings"]), len(deviations)
    projections = (deviations - deviations.mean(axis=0)).T
    projections -= np.average(projections, axis=0, weights=log_counts.sum(axis=0))
    means = log_counts @ projections
    scale = means.std() or 1.0
    if pretrained or embeddings.shape[1] < num_topics:
        features = (log_counts @ embeddings).astype(float)
        gram = features.T @ features
        readout = np.linalg.solve(gram + 1e-3 * gram.diagonal().mean() * np.eye(len(gram)), features.T @ means / scale)
    else:
        embeddings[:, :num_topics], readout = projections / scale, np.eye(num_topics)
        set_variable(variables, "encoder", "word_embeddings", embeddings)
    if "linear" in encoder:
        linear = np.zeros_like(encoder["linear"])
        linear[: len(readout), :num_topics] = readout
        set_variable(variables, "encoder", "linear", linear)
