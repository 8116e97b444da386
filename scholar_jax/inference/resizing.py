"""Mapping a model's arrays to other topics, words, levels and embedding sizes."""

import dataclasses
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from scipy import sparse

from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.inference.embedding_prior import add_network_features
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.metadata.encodings import Encoding
from scholar_jax.model import Variables
from scholar_jax.training.initializers import get_variable_shapes

# The axes of the built-in arrays, by path below the collection. The first match applies, and "" is an unnamed axis.
_AXES = {
    "*/word_embeddings": ("words", ""),
    "decoder/background": ("words",),
    "decoder/batchnorm_shift": ("words",),
    "*/topics": ("topics", "words"),
    "*/covariates": ("covariate_features", "words"),
    "*/interactions": ("interactions", "words"),
    "keyword_prior/*": ("topics", "words"),
    "covariate_embedding": ("covariates", ""),
    "prevalence": ("prevalence", "topics"),
    "prior/shift": ("topics",),
    "prior/log_factor": ("topics",),
    "topic_mask/inactive": ("topics",),
    "encoder/length_exponents": ("",),
    "encoder/embedding_kernel": ("", "topics"),
    "encoder/linear": ("encoder_inputs", "moments"),
    "encoder/hidden_0/kernel": ("encoder_inputs", ""),
    "encoder/moments/kernel": ("last_hidden", "moments"),
    "encoder/moments/bias": ("moments",),
    "encoder/batchnorm*": ("normalized",),
}


class AxisMaps(NamedTuple):
    """Sparse (new size, old size) matrices. An empty row is a new entry."""

    topics: sparse.csr_array
    words: sparse.csr_array
    covariates: sparse.csr_array
    prevalence: sparse.csr_array
    labels: tuple[sparse.csr_array, ...]


def _match_names(new: list, old: list) -> sparse.csr_array:
    indices = {name: index for index, name in enumerate(old)}
    rows = [row for row, name in enumerate(new) if name in indices]
    columns = np.array([indices[new[row]] for row in rows], int)
    return sparse.csr_array((np.ones(len(rows)), (np.array(rows, int), columns)), (len(new), len(old)))


def _match_levels(new: Encoding, old: Encoding) -> sparse.csr_array:
    if new.width == old.width:
        return sparse.eye_array(new.width, format="csr")
    return _match_names(list(new.levels), list(old.levels))


def _join(*blocks: sparse.csr_array) -> sparse.csr_array:
    return sparse.block_diag([sparse.csr_array((0, 0)), *blocks], format="csr")


def build_axis_maps(old: FittedModel, new: FittedModel, topic_map: np.ndarray | None = None) -> AxisMaps:
    """Match the words and levels of two models by name.

    Args:
        old: The source model.
        new: The destination, whose vocabulary starts with that of `old`. Its arrays are not read.
        topic_map: (new topics, old topics) weights. By default, topics keep their numbers.

    Returns:
        The map of each axis.
    """
    topics = np.eye(new.settings.num_topics, old.settings.num_topics) if topic_map is None else topic_map
    return AxisMaps(
        sparse.csr_array(topics),
        sparse.eye_array(len(new.vocabulary), len(old.vocabulary), format="csr"),
        _join(*map(_match_levels, new.metadata.covariates, old.metadata.covariates)),
        _match_names(new.metadata.prevalence_names, old.metadata.prevalence_names),
        tuple(map(_match_levels, new.metadata.labels, old.metadata.labels)),
    )


def _build_composite_maps(old: FittedModel, new: FittedModel, maps: AxisMaps) -> dict[str, sparse.csr_array]:
    """Return the map of every named axis, including those that concatenate or cross others."""
    settings, is_residual = new.settings, new.settings.networks != "paper"
    covariates = maps.covariates
    if settings.covariate_embedding_dim:
        covariates = sparse.eye_array(settings.covariate_embedding_dim)
    labels = maps.labels if settings.encode_labels else ()
    if settings.label_embedding_dim:
        labels = (sparse.eye_array(settings.label_embedding_dim),) * len(labels)
    embedding = sparse.eye_array(settings.embedding_dim, old.settings.embedding_dim)
    moments = _join(maps.topics, maps.topics)
    named = {
        "topics": maps.topics,
        "words": maps.words,
        "covariates": maps.covariates,
        "prevalence": maps.prevalence,
        "covariate_features": covariates,
        "interactions": sparse.kron(maps.topics, covariates, format="csr"),
        "moments": moments,
        "normalized": maps.topics if is_residual else moments,
        "encoder_inputs": _join(embedding, *[sparse.eye_array(1)] * is_residual, covariates, *labels),
        "head_inputs": _join(maps.topics, covariates),
    }
    if not settings.hidden_layers:
        named["last_hidden"] = named["encoder_inputs"]
    return named | {f"label_{index}": label for index, label in enumerate(maps.labels)}


def _list_axis_names(new: FittedModel) -> dict[str, tuple[str, ...]]:
    names, has_hidden_layer = dict(_AXES), new.settings.networks == "paper"
    for index in range(len(new.metadata.labels)):
        head, label = f"label_heads_{index}", f"label_{index}"
        names[f"encoder/label_embedding_{index}"] = (label, "")
        names[f"{head}/hidden/kernel"], names[f"{head}/hidden/bias"] = ("head_inputs", ""), ("",)
        names[f"{head}/output/kernel"] = ("" if has_hidden_layer else "head_inputs", label)
        names[f"{head}/output/bias"] = (label,)
    return names


def map_axis(array: np.ndarray, axis_map: sparse.csr_array, axis: int) -> np.ndarray:
    """Return `array` multiplied by `axis_map`, (new size, old size), along `axis`, as float32."""
    moved = np.moveaxis(array, axis, 0)
    mapped = axis_map.astype(np.float32) @ moved.reshape(len(moved), -1)
    return np.ascontiguousarray(np.moveaxis(mapped.reshape(-1, *moved.shape[1:]), 0, axis), np.float32)


def _resize_array(
    array: np.ndarray, shape: tuple[int, ...], axis_names: tuple[str, ...] | None, maps: Mapping[str, sparse.csr_array]
) -> np.ndarray:
    """Map each axis by its name or, for a custom part's array, by its sizes. Any other axis is padded or truncated."""
    for axis, sizes in enumerate(zip(shape, array.shape, strict=True)):
        if axis_names is not None and len(axis_names) == len(shape):
            candidates = [axis_names[axis]]
        else:
            candidates = ["topics", "words", "moments", "covariate_features"] * (sizes[0] != sizes[1])
        matching = [maps[name] for name in candidates if name in maps and maps[name].shape == sizes]
        if matching or sizes[0] != sizes[1]:
            array = map_axis(array, matching[0] if matching else sparse.eye_array(*sizes, format="csr"), axis)
    return np.array(array)


def resize_variables(
    variables: Variables, shapes: Variables, old: FittedModel, new: FittedModel, maps: AxisMaps
) -> Variables:
    """Map arrays from one model's sizes to another's. New entries are 0, or 1 if they are variances or precisions.

    Args:
        variables: Some or all of the arrays of `old`.
        shapes: The shapes of all the arrays of `new`.
        old: The source model.
        new: The destination. Its arrays are not read.
        maps: From `build_axis_maps`.

    Returns:
        New arrays with the structure of `variables`.
    """
    named_maps, patterns, flat_shapes = (
        _build_composite_maps(old, new, maps),
        _list_axis_names(new),
        flatten_dict(shapes),
    )
    resized = {}
    for key, array in flatten_dict(variables).items():
        if key not in flat_shapes:  # it belongs to a loss term that a loaded model does not have
            continue
        names = next((axes for pattern, axes in patterns.items() if fnmatchcase("/".join(key[1:]), pattern)), None)
        resized[key] = _resize_array(array, flat_shapes[key].shape, names, named_maps)
        if key[0] == "e_step" or (key[0], key[-1]) == ("batch_stats", "var"):
            resized[key] += _resize_array(np.ones_like(array), flat_shapes[key].shape, names, named_maps) == 0
    return unflatten_dict(resized)


def resize_model(old: FittedModel, new: FittedModel, maps: AxisMaps, inputs: EncodedDataset) -> FittedModel:
    """Return `new` with the network of `old`, mapped by `maps`. `inputs` holds at least 1 document for `new`."""
    shapes = get_variable_shapes(new.model, add_network_features(new.embedding_prior, inputs))
    variables, blind_encoder = (resize_variables(x, shapes, old, new, maps) for x in (old.variables, old.blind_encoder))
    return dataclasses.replace(new, variables=variables, blind_encoder=blind_encoder)


def change_topics(fitted: FittedModel, topic_map: np.ndarray) -> FittedModel:
    """Return `fitted` with settings for other topics, and its arrays unchanged.

    Args:
        fitted: The model.
        topic_map: (new topics, old topics). A row sums to 1, or to 0 for a topic without a source.

    Returns:
        The destination for `resize_model`. Learned word embeddings gain a dimension for each added topic.
    """
    settings, (num_topics, num_old_topics) = fitted.settings, topic_map.shape
    alpha, embedding_dim = settings.alpha, settings.embedding_dim
    if len(alpha) > 1:
        alpha = tuple(np.where(topic_map.any(axis=1), topic_map @ alpha, np.mean(alpha)).tolist())
    if not settings.word_vectors:
        embedding_dim += max(num_topics - num_old_topics, 0)
    settings = dataclasses.replace(settings, num_topics=num_topics, alpha=alpha, embedding_dim=embedding_dim)
    return dataclasses.replace(fitted, settings=settings)
