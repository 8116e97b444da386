"""Whether the names of one model's topics apply to another's."""

import numpy as np

from scholar_jax.inference.fitted import FittedModel

_MAX_RELATIVE_DISTANCE = 0.1  # other devices change a fit by rounding only; another seed changes a topic by about 1


def have_same_topics(first: FittedModel, second: FittedModel) -> bool:
    """Return whether `first` and `second` have the same vocabulary, and the same topics in the same order."""
    if first.vocabulary != second.vocabulary or first.topic_deviations.shape != second.topic_deviations.shape:
        return False
    distances = np.linalg.norm(first.topic_deviations - second.topic_deviations, axis=1)
    is_same = distances <= _MAX_RELATIVE_DISTANCE * np.linalg.norm(first.topic_deviations, axis=1)
    return bool(np.all(is_same | ~(first.active_topics | second.active_topics)))
