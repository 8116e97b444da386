"""The arrays of the built-in parts and of the read-out that have an entry for each word."""

from collections.abc import Callable
from typing import Any

import jax

from scholar_jax.config.model import WEIGHT_MATRICES
from scholar_jax.model.network import Model

# By the last two keys of an array's path, so the optimiser's copies of the parameters match too.
_WORD_AXES = {
    ("encoder", "word_embeddings"): 0,
    ("normal_prior", "word_embeddings"): 0,
    ("decoder", "background"): 0,
    ("word_probabilities",): 0,
    ("word_weights",): 0,
    ("keyword_prior", "indicators"): 1,
    ("keyword_prior", "targets"): 1,
} | {("decoder", name): 1 for name in WEIGHT_MATRICES}


def resize_vocabulary(model: Model, num_words: int) -> Model:
    """Return `model` with `num_words` columns."""
    return model.clone(sizes=model.sizes._replace(words=num_words))


def map_word_axes(function: Callable[[str, Any, int], Any], tree: Any) -> Any:
    """Return `tree` with `function(name, array, axis)` in place of each array that has an axis of words."""

    def map_leaf(path: tuple, leaf: Any) -> Any:
        keys: Any = tuple(getattr(entry, "key", getattr(entry, "name", None)) for entry in path[-2:])
        return function(keys[-1], leaf, _WORD_AXES[keys]) if keys in _WORD_AXES else leaf

    return jax.tree.map_with_path(map_leaf, tree)
