"""From a model trained on word classes to one in which every word has its own deviations."""

import dataclasses
from typing import Any

import numpy as np
from jax import Array, nn

from scholar_jax.config.model import WEIGHT_MATRICES
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.distributed.arrays import SparseMatrix, compile_on_accelerator, move_to_accelerator
from scholar_jax.inference.apply import map_documents
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.model import Batch, Model, Variables, encode
from scholar_jax.model.functions import compute_word_logits
from scholar_jax.model.word_axes import map_word_axes, resize_vocabulary
from scholar_jax.training.initializers import sample_rows
from scholar_jax.training.word_classes import WORD_CLASSES, get_word_columns

_MAX_SAMPLE_CELLS = 10_000_000
_NUM_STEPS, _DOCUMENTS_PER_STEP, _WORDS_PER_BLOCK = 3, 512, 4096
_MIN_PRECISION = 0.5


def _compute_features(model: Model, variables: Variables, batch: Batch) -> Array:
    logits: Any = compute_word_logits(model, variables, nn.softmax(encode(model, variables, batch).mean), batch)
    return logits.features


@compile_on_accelerator
def _compute_rate_scales(features: Any, tokens: Any, weights: Any, background: Any) -> Any:
    """Return `tokens` over each document's normaliser under the classes' `weights` and `background`."""
    xp = features.__array_namespace__()
    return tokens / xp.exp(features @ weights + background).sum(axis=1)


@compile_on_accelerator
def _take_scaling_step(
    weights: Any, prior_means: Any, observed: Any, frequencies: Any, features: Any, scales: Any, precisions: Any
) -> Any:
    """Return `weights`, (words, features), with each word's expected sum of `features` closer to the `observed`.

    This is iterative scaling for a Poisson regression of each word's counts, with a normal prior.
    """
    xp = weights.__array_namespace__()
    rates = xp.exp(weights @ features.T)
    bounds = xp.abs(features) * xp.abs(features).sum(axis=1, keepdims=True)  # on each row of the Hessian
    moments = frequencies * (rates @ (xp.concatenate([features, bounds], axis=1) * scales[:, None]))
    expected, curvature = xp.split(moments, 2, axis=1)
    step = (observed - expected - precisions * (weights - prior_means)) / (curvature + precisions)
    return weights + xp.sign(step) * xp.log1p(xp.abs(step))


def untie_words(fitted: FittedModel, inputs: EncodedDataset, rows: np.ndarray) -> dict[str, Any]:
    """Give each word the weights of its column, and then fit the rare words' deviations with θ held fixed.

    Args:
        fitted: A model whose variables have word classes.
        inputs: The corpus.
        rows: The training documents, none of them empty. A sample of bounded size is read.

    Returns:
        The `variables` and the `blind_encoder` over the whole vocabulary.
    """
    settings, tied, columns = fitted.settings, fitted.variables, get_word_columns(fitted.variables)
    matrices = {name: x for name in WEIGHT_MATRICES if (x := tied["params"]["decoder"].get(name)) is not None}
    class_weights, class_background = (
        np.concatenate(list(matrices.values())),
        tied["constants"]["decoder"]["background"],
    )
    background = tied[WORD_CLASSES]["background"]
    rows = sample_rows(inputs.counts, rows, _MAX_SAMPLE_CELLS, len(class_weights) / 8, settings.seed)
    features = map_documents(
        _compute_features,
        resize_vocabulary(fitted.model, len(class_background)),
        move_to_accelerator(tied),
        dataclasses.replace(inputs.select_metadata("covariates", "prevalence"), word_columns=columns),
        rows,
        cluster=settings.cluster,
    )
    counts, rare_words = inputs.counts.take(rows), np.flatnonzero(columns >= settings.shortlist_size)
    tokens, rng = counts.sum(axis=1, dtype=float), np.random.default_rng(settings.seed)
    samples = features[rng.choice(len(rows), (_NUM_STEPS, _DOCUMENTS_PER_STEP), p=tokens / tokens.sum())]
    tokens_per_sample = np.float32(tokens.sum() / _DOCUMENTS_PER_STEP)
    scales = [_compute_rate_scales(x, tokens_per_sample, class_weights, class_background) for x in samples]
    precisions = np.full(len(class_weights), settings.covariate_precision, np.float32)
    precisions[: settings.num_topics] = settings.topic_precision
    precisions = np.maximum(precisions, _MIN_PRECISION)

    weights = class_weights.T[columns]
    by_word = counts[:, rare_words].T.tocsr()
    observed = np.asarray(SparseMatrix(by_word) @ features)
    for start in range(0, len(rare_words), _WORDS_PER_BLOCK):
        span = slice(start, start + _WORDS_PER_BLOCK)
        words = rare_words[span]
        constants = move_to_accelerator((weights[words], observed[span], np.exp(background[words, None])))
        block = constants[0]
        for sample, scale in zip(samples, scales, strict=True):
            block = _take_scaling_step(block, *constants, sample, scale, precisions)
        weights[words] = block

    def expand(tree: Variables) -> Variables:
        return map_word_axes(lambda _, array, axis: array.take(columns, axis), tree)

    variables = expand({name: x for name, x in tied.items() if name != WORD_CLASSES})
    variables["constants"]["decoder"]["background"] = background
    offsets = np.cumsum([len(matrix) for matrix in matrices.values()])[:-1]
    variables["params"]["decoder"] |= zip(matrices, np.split(np.ascontiguousarray(weights.T), offsets), strict=True)
    return {"variables": variables, "blind_encoder": expand(fitted.blind_encoder)}
