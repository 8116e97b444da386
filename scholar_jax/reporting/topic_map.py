"""Coordinates of topics in a plane, so that those which occur together lie near each other."""

import numpy as np
from scipy.sparse import csgraph

_NUM_ITERATIONS = 100


def compute_topic_map(correlations: np.ndarray) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Return points in the unit square, and links from each topic to the two with its highest `correlations`.

    The points follow distances along those links (Kamada and Kawai's stress), which spreads them evenly. Scaling the
    correlations themselves would put most topics in the middle, since most pairs are equally unrelated.
    """
    count = len(correlations)
    if count < 3:
        return np.column_stack([(np.arange(count) + 0.5) / count, np.full(count, 0.5)]), []
    lengths = 1.2 - correlations
    np.fill_diagonal(lengths, np.inf)
    linked = np.zeros((count, count), bool)
    np.put_along_axis(linked, np.argsort(lengths, axis=1)[:, :2], True, axis=1)
    np.fill_diagonal(lengths, 0)
    linked |= csgraph.minimum_spanning_tree(lengths).toarray() > 0  # so that there is a path between any two
    linked |= linked.T
    target_distances = csgraph.shortest_path(lengths * linked)
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(centring @ target_distances**2 @ centring / -2)
    points = vectors[:, :-3:-1] * np.sqrt(np.abs(values[:-3:-1]))
    points += np.random.default_rng(0).normal(0, 0.01, points.shape)  # points that coincide would never separate
    weights = 1 / (target_distances + np.diag(np.full(count, np.inf))) ** 2
    inverse_laplacian = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True, rtol=1e-10)
    for _ in range(_NUM_ITERATIONS):  # SMACOF
        ratios = weights * target_distances / np.maximum(np.linalg.norm(points[:, None] - points, axis=2), 1e-9)
        points = inverse_laplacian @ (ratios.sum(axis=1)[:, None] * points - ratios @ points)
    spans = np.ptp(points, axis=0)
    points = 0.5 + (points - points.min(axis=0) - spans / 2) / np.maximum(spans, spans.max() / 2)
    return points, [(first, second) for first, second in np.argwhere(np.triu(linked & (correlations > 0))).tolist()]
