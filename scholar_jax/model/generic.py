"""One compiled program for similar models, such as those of cross-validation.

The default recipe derives several numbers from the corpus, and the size of the vocabulary varies too. A generic model
takes those numbers as arrays, and pads its vocabulary with words of probability 0.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from scholar_jax.model.network import Model, Parts
from scholar_jax.model.part import TRACED_VALUES
from scholar_jax.model.word_axes import map_word_axes, resize_vocabulary

_TRACED_SETTINGS = ("topic_precision", "embedding_precision", "encoder_batchnorm_scale")
_VOCABULARY_SIZES = (512, 1024, 2048, 3072, 4096, 5000)
_PADDING_LOG_FREQUENCY = -1e4


class GenericModel(NamedTuple):
    """A `model` that computes what the original does when it is given `collections` and padded variables."""

    model: Model
    collections: dict[str, Any]  # to add to the variables
    num_words: int  # of the original

    def pad(self, tree: Any) -> Any:
        """Return `tree`, which may hold variables, an optimiser's state or a read-out, with the padding words."""

        def pad_array(name: str, array: Any, axis: int) -> Any:
            widths = [(0, (self.model.sizes.words - self.num_words) * (index == axis)) for index in range(array.ndim)]
            return np.pad(array, widths, constant_values=_PADDING_LOG_FREQUENCY if name == "background" else 0)

        return tree if self.model.sizes.words == self.num_words else map_word_axes(pad_array, tree)

    def trim(self, tree: Any) -> Any:
        """Undo `pad` on `tree`."""
        if self.model.sizes.words == self.num_words:
            return tree
        return map_word_axes(lambda _, array, axis: array[(slice(None),) * axis + (slice(self.num_words),)], tree)


def round_vocabulary_size(num_words: int) -> int:
    """Return the size to which a generic model pads a vocabulary of `num_words`."""
    return next((size for size in _VOCABULARY_SIZES if size >= num_words), num_words)


def generalize_model(model: Model, *, enabled: bool = True) -> GenericModel:
    """Return the generic form of `model`. It is `model` itself if not `enabled`, or if padding could change results."""
    settings, num_words = model.settings, model.sizes.words
    is_builtin = model.parts == Parts() and settings.networks == "residual"
    if not (enabled and is_builtin) or settings.anneal_fraction or settings.sparsity:
        return GenericModel(model, {}, num_words)
    values = {name: np.asarray(getattr(settings, name), float) for name in (*_TRACED_SETTINGS, "alpha")}
    # The parts still branch on whether a setting is 0.
    placeholders: dict[str, Any] = {name: float(bool(values[name])) for name in _TRACED_SETTINGS} | {"alpha": (1.0,)}
    generic = resize_vocabulary(model, round_vocabulary_size(num_words))
    generic = generic.clone(settings=dataclasses.replace(settings, **placeholders))
    return GenericModel(generic, {TRACED_VALUES: values | {"num_words": np.asarray(num_words, float)}}, num_words)
