"""Samples and slices of a stream of documents."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from scholar_jax.io.documents import Texts, to_list


def split_texts(texts: Texts, text_sizes: np.ndarray, part_size: int) -> list[Texts]:
    """Return consecutive slices of `texts` whose `text_sizes` sum to about `part_size`."""
    boundaries = [0, *(np.flatnonzero(np.diff(np.cumsum(text_sizes) // part_size)) + 1), len(texts)]
    return [texts[start:stop] for start, stop in pairwise(boundaries)]


class DocumentSampler:
    """A uniform sample of the non-empty documents of a stream, which does not depend on the batch boundaries.

    Args:
        size: The number of documents to sample.
        transform: Applied to each document as it enters the sample.
    """

    def __init__(self, size: int, transform: Callable[[Any], Any] = lambda document: document) -> None:
        self._size, self._transform = size, transform
        self._generator = np.random.default_rng(0)
        self._documents: dict[float, Any] = {}  # those with the lowest random keys

    def add_texts(self, texts: Texts, text_sizes: np.ndarray) -> None:
        """Offer the next documents `texts`, whose `get_text_sizes` are `text_sizes`, to the sample."""
        rows = np.flatnonzero(text_sizes > 1)
        keys = self._generator.random(len(rows))
        threshold = np.sort([*self._documents, *np.sort(keys)[: self._size]])[: self._size].max(initial=0)
        self._documents = {key: document for key, document in self._documents.items() if key <= threshold}
        for key, row in zip(keys[keys <= threshold].tolist(), rows[keys <= threshold].tolist(), strict=True):
            self._documents[key] = self._transform(to_list(texts[row : row + 1])[0])

    def get_documents(self) -> list[Any]:
        """Return the sampled documents in input order."""
        return list(self._documents.values())
