"""Checking that the parts of a loaded model agree with each other."""

import dataclasses
import warnings
from contextlib import suppress

import numpy as np
from flax.traverse_util import flatten_dict

from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.metadata.encoder import EncodedMetadata
from scholar_jax.model import Parts
from scholar_jax.training.initializers import get_variable_shapes


def _check_weights(fitted: FittedModel) -> None:
    """Compare the stored weights with those of the network that the settings, vocabulary and metadata describe."""
    counts = Counts(np.arange(2), np.zeros(1, np.int32), np.ones(1, np.float32), len(fitted.vocabulary))
    inputs = EncodedDataset(counts, EncodedMetadata(fitted.metadata, 1))
    expected = flatten_dict(get_variable_shapes(fitted.model, inputs)["params"], sep="/")
    stored = flatten_dict(fitted.variables["params"], sep="/")
    for name in sorted(expected | stored):
        shapes = [arrays[name].shape if name in arrays else "absent" for arrays in (stored, expected)]
        if shapes[0] != shapes[1] and not name.startswith("loss_terms"):
            raise ValueError(f"{name} is {shapes[0]} in arrays.npz, but {shapes[1]} according to model.json")


def check_consistency(fitted: FittedModel) -> None:
    """Raise `ValueError`, or the error that using `fitted` would raise, if its manifest and arrays disagree."""
    num_topics, vocabulary, names = fitted.settings.num_topics, fitted.vocabulary, fitted.topic_names
    if not all(isinstance(word, str) for word in vocabulary) or len(set(vocabulary)) != len(vocabulary):
        raise ValueError("the vocabulary must be distinct strings")
    if not all(isinstance(name, str) for name in names) or len(names) not in (0, num_topics):
        raise ValueError(f"topic_names must be empty or {num_topics} strings")
    if not isinstance(fitted.history, list) or not all({"stage", "step"} <= entry.keys() for entry in fitted.history):
        raise ValueError("history must be a list of training records")
    if (shape := fitted.summary["word_scores"].shape) != (num_topics, len(vocabulary)):
        raise ValueError(f"arrays.npz has {shape} topics and words, but model.json has {(num_topics, len(vocabulary))}")
    if unset := [
        name for name in ("alpha", "epochs", "batch_size", "ranking") if getattr(fitted.settings, name) is None
    ]:
        raise ValueError(f"the setting {unset[0]} has no value")
    with warnings.catch_warnings(action="ignore"):
        fitted.metadata.describe()
        with suppress(ScholarError):  # a tokeniser's optional dependency is needed only to read text
            fitted.read(["sample text"])
    if fitted.parts._replace(loss_terms=()) == Parts():  # custom parts may need extras
        _check_weights(dataclasses.replace(fitted, custom_parts=None))
