"""A factored normaliser for large vocabularies: in training, the rare words of each class share their weights.

The columns of the smaller model that results are a shortlist of frequent words, and then a class for each topic.
The collection `WORD_CLASSES` of its variables holds each word's column, so checkpoints and other hosts get it too.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.config.settings import ResolvedSettings
from scholar_jax.model import Model, Parts, Variables

WORD_CLASSES = "word_classes"
_MIN_REDUCTION = 1.5  # of the number of columns


def choose_shortlist_size(model: Model, settings: ResolvedSettings) -> int:
    """Return the number of words that keep their own weights when `model` is trained under `settings`, or 0 for all."""
    builtin = Parts(prior=model.parts.prior, label_head=model.parts.label_head)
    is_supported = (
        model.parts == builtin
        and (settings.networks, settings.start) == ("residual", "spectral")
        and settings.num_topics > 1
        and settings.background
        and not (settings.sparsity or settings.anneal_fraction or model.sizes.pretrained)
    )
    is_large = model.sizes.words >= _MIN_REDUCTION * (settings.shortlist_size + settings.num_topics)
    return settings.shortlist_size if is_supported and is_large else 0


def get_word_columns(variables: Variables) -> Any:
    """Return the column of each word in `variables`, (words,), or None if every word has its own."""
    return variables.get(WORD_CLASSES, {}).get("columns")


def select_shortlist(background: np.ndarray, size: int, keyword_indicators: np.ndarray | None) -> np.ndarray:
    """Return the sorted indices of `size` words: those of `keyword_indicators`, then the highest in `background`."""
    priority = background if keyword_indicators is None else np.where(keyword_indicators.any(axis=0), 1, background)
    return np.sort(np.argsort(-priority, kind="stable")[:size])


def assign_word_columns(shortlist: np.ndarray, word_classes: np.ndarray) -> np.ndarray:
    """Return each word's column: its index in `shortlist`, or else that of its entry in `word_classes`, (words,)."""
    columns = (len(shortlist) + word_classes).astype(np.int32)
    columns[shortlist] = np.arange(len(shortlist))
    return columns


def merge_columns(counts: csr_array, columns: np.ndarray, num_columns: int) -> csr_array:
    """Return `counts` over `num_columns` `columns`. The words of one class stay separate entries of their column."""
    return csr_array((counts.data, columns[counts.indices], counts.indptr), (counts.shape[0], num_columns))
