"""Random subsets of documents' tokens."""

import numpy as np
from scipy.sparse import csr_array


def thin_counts(counts: csr_array, rate: float, rng: np.random.Generator) -> csr_array:
    """Return a copy of `counts` in which `rng` keeps each token with probability `rate`."""
    thinned = counts.copy()
    thinned.data = np.minimum(rng.binomial(np.ceil(counts.data).astype(int), rate), counts.data).astype(np.float32)
    thinned.eliminate_zeros()
    return thinned


def split_tokens(counts: csr_array, rng: np.random.Generator) -> tuple[csr_array, csr_array]:
    """Return two halves of `counts`, to one of which `rng` assigns each token."""
    first = thin_counts(counts, 0.5, rng)
    return first, counts - first
