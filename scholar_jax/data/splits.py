"""Splitting documents between training and evaluation."""

import numpy as np

from scholar_jax.data.corpus import Corpus


def split_rows(
    corpus: Corpus, rows: np.ndarray, dev_fraction: float, seed: int, *, group_copies: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Split documents at random, keeping copies of a document on the same side.

    Args:
        corpus: The documents.
        rows: The rows of `corpus` to split.
        dev_fraction: The fraction of `rows` to hold out, rounded up. Whole groups of copies can make it smaller, or
            larger if every group exceeds it. A single group is never held out.
        seed: The seed of the permutation.
        group_copies: The setting of that name. False splits rows independently, as format version 1 did.

    Returns:
        The training rows and the dev rows, both sorted.
    """
    rows, dev_size = np.asarray(rows), int(np.ceil(dev_fraction * len(rows)))
    if not dev_size:
        return np.sort(rows), rows[:0]
    groups = corpus.copy_groups[rows] if group_copies else np.arange(len(rows))
    _, first_indices, inverse, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    # A group takes the rank of its first row, so its size does not change its chance of being held out.
    ranks = np.argsort(np.random.default_rng(seed).permutation(len(rows)))
    order = np.argsort(ranks[first_indices])
    limit = max(dev_size, sizes.min()) if len(sizes) > 1 else 0
    order = order[sizes[order] <= limit]
    is_dev = np.isin(inverse, order[np.cumsum(sizes[order]) <= limit])
    return np.sort(rows[~is_dev]), np.sort(rows[is_dev])
