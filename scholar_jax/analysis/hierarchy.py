"""Hierarchical clustering of a model's topics, which suggests merges."""

import numpy as np

from scholar_jax.inference.fitted import FittedModel


def compute_word_profiles(fitted: FittedModel) -> np.ndarray:
    """Return √φ less the square root of the corpus's word distribution, for the model `fitted`: (topics, words).

    The square root equalizes the sampling variance of common and rare words. Centering removes what all topics share.
    """
    phi, shares = fitted.topic_word_distribution.astype(float), fitted.summary["share"]
    return np.sqrt(phi) - np.sqrt(shares @ phi / shares.sum())


def compute_topic_linkage(fitted: FittedModel) -> np.ndarray:
    """Cluster the active topics by average linkage, with 1 less the cosine of their word profiles as the distance.

    Args:
        fitted: The model.

    Returns:
        A SciPy linkage matrix, (active topics - 1, 4), whose leaf i is `np.flatnonzero(fitted.active_topics)[i]`.
        It has no rows if fewer than 2 topics are active.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    if fitted.active_topics.sum() < 2:
        return np.zeros((0, 4))
    distances = pdist(compute_word_profiles(fitted)[fitted.active_topics], "cosine")
    return linkage(np.nan_to_num(distances).clip(0), "average", optimal_ordering=True)
