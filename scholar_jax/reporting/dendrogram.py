"""The layout of the dendrogram of topics, shared by the page and the figure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scholar_jax.analysis.hierarchy import compute_topic_linkage
from scholar_jax.inference.fitted import FittedModel


class Dendrogram(NamedTuple):
    """A tree whose leaf at position i is `topics[i]`."""

    topics: list[int]
    links: np.ndarray  # (merges, 4, 2): the corners of each bracket, as (distance, position)
    merges: list[tuple[list[int], list[int], float]]  # the topics on each side and their distance, in ascending order


def build_dendrogram(fitted: FittedModel, topics: Sequence[int] | None = None) -> Dendrogram:
    """Lay out the tree of the active topics of `fitted`, pruned to `topics` if those are given."""
    active_topics = np.flatnonzero(fitted.active_topics).tolist()
    leaves = [[topic] if topics is None or topic in topics else [] for topic in active_topics]
    linkage = [
        (int(first), int(second), float(distance)) for first, second, distance, _ in compute_topic_linkage(fitted)
    ]
    for first, second, _ in linkage:
        leaves.append(leaves[first] + leaves[second])
    positions = {topic: position for position, topic in enumerate(leaves[-1])}
    points, links, merges = [(0.0, float(positions.get(topic, 0))) for topic in active_topics], [], []
    for first, second, distance in linkage:
        if leaves[first] and leaves[second]:
            links.append([points[first], (distance, points[first][1]), (distance, points[second][1]), points[second]])
            merges.append((leaves[first], leaves[second], distance))
            points.append((distance, (points[first][1] + points[second][1]) / 2))
        else:
            points.append(points[first if leaves[first] else second])
    return Dendrogram(leaves[-1], np.reshape(links, (-1, 4, 2)), merges)
