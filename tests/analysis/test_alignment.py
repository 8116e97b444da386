"""Matching topics between models."""

import numpy as np

from scholar_jax.analysis.alignment import match_topics_by_documents


def test_matching_by_documents_skips_inactive_topics_and_allows_unequal_sizes():
    rng = np.random.default_rng(0)
    first = rng.dirichlet(np.ones(4), 200) * [1, 0, 1, 1]
    second = np.column_stack([first[:, 3] + 0.05 * rng.random(200), np.zeros(200), first[:, 0]])
    matches, correlations = match_topics_by_documents(first, second)
    assert matches.tolist() == [2, -1, -1, 0]
    np.testing.assert_allclose(correlations, [1, np.nan, np.nan, np.corrcoef(first[:, 3], second[:, 0])[0, 1]])
    assert match_topics_by_documents(second, first)[0].tolist() == [3, -1, 0]
