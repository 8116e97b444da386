"""Soft spherical k-means on documents' embeddings and tf-idf vectors together.

A document's similarity to a centroid is computed without the document itself. Otherwise its rare words would hold it
in the cluster where it started.
"""

import dataclasses
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array
from scipy.special import softmax

from scholar_jax.text.sentence_encoder import normalize_vectors

_WORD_WEIGHT = 0.8  # of the standardised similarity of the words, against 1 for that of the embeddings
_SHARPNESS = 5.0  # multiplies standardised scores before the softmax
_NUM_STARTS, _NUM_MOVES, _LLOYD_STEPS = 8, 4, 10
_TRIAL_ROUNDS = 5
_MAX_TRIAL_CELLS = 4_000_000  # documents × topics × starts
_MIN_START_DIMENSIONS = 16
_SEED_ANCHOR = 0.2  # the fraction of a concept's centroid that its seed documents give
_EPSILON = 1e-9


class Concepts(NamedTuple):
    """What holds the first clusters on given subjects."""

    seeds: np.ndarray  # (documents, concepts) weights, with a positive sum in each column
    max_sizes: np.ndarray  # (concepts,) the largest fraction of the documents that each may take from free clusters


class Clustering(NamedTuple):
    """The result of some rounds."""

    memberships: np.ndarray  # (documents, clusters)
    sums: list[np.ndarray]  # of the embeddings, (width, clusters), and of tf-idf, (words, clusters)
    scales: np.ndarray  # (2,) the factors on the two cosines
    offsets: np.ndarray  # (clusters,)
    fit: np.ndarray  # (2,) the mean of each cosine between a document and its own clusters


def _compute_spread(scores: np.ndarray) -> float:
    """Return the standard deviation of `scores` between the clusters of one document."""
    return float(np.sqrt(scores.var(axis=1).mean())) + 1e-6


def _compute_weight(cosines: np.ndarray, memberships: np.ndarray) -> float:
    """Return the inverse of the spread of `cosines` that `memberships` leave unexplained, so that noise counts less."""
    means = memberships.T @ cosines / (memberships.sum(axis=0)[:, None] + _EPSILON)
    total, within = max(_compute_spread(cosines), 1e-3), _compute_spread(cosines - memberships @ means)
    return 1 / max(within, 0.1 * total)


def find_principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` leading right singular vectors of `vectors`, (documents, width), as columns."""
    width = vectors.shape[1]
    axes = eigh((vectors.T @ vectors).astype(float), subset_by_index=(max(width - count, 0), width - 1))[1][:, ::-1]
    return (axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])).astype(np.float32)


def _run_kmeans(points: np.ndarray, fixed: np.ndarray, num_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return one-hot memberships of the unit vectors `points`. Greedy k-means++ adds to the centres `fixed`."""
    centers = list(fixed)
    distances = 1 - (points @ fixed.T).max(axis=1, initial=-1)
    while len(centers) < num_clusters:
        weights = np.maximum(distances, _EPSILON).astype(float)
        candidates = points[rng.choice(len(points), 8, p=weights / weights.sum())]
        remaining = np.minimum(1 - candidates @ points.T, distances)
        best = remaining.sum(axis=1).argmin()
        centers.append(candidates[best])
        distances = remaining[best]
    matrix, identity = np.array(centers), np.eye(num_clusters, dtype=np.float32)
    for _ in range(_LLOYD_STEPS):
        memberships = identity[(points @ matrix.T).argmax(axis=1)]
        matrix[len(fixed) :] = normalize_vectors(memberships[:, len(fixed) :].T @ points)
    return memberships


@dataclasses.dataclass(frozen=True, eq=False)
class JointSpace:
    """Documents to cluster.

    Attributes:
        vectors: Their centred and whitened embeddings, (documents, width).
        tfidf: Their tf-idf vectors, (documents, words).
        design: Columns that no cluster may copy, (documents, columns). They are regressed out with the mean.
        tfidf_center: The origin of tf-idf, (words,), if both spaces keep a given origin and `design` is unused.
    """

    vectors: np.ndarray
    tfidf: csr_array
    design: np.ndarray | None = None
    tfidf_center: np.ndarray | None = None

    @cached_property
    def _basis(self) -> np.ndarray:
        """A matrix Q such that Q Qᵀ is the hat matrix of the mean and of a ridge regression on `design`."""
        columns = [np.full((len(self.vectors), 1), len(self.vectors) ** -0.5)]
        if self.design is not None:
            centered = self.design - self.design.mean(axis=0, dtype=float)
            values, axes = np.linalg.eigh(centered.T @ centered)
            columns.append(centered @ (axes / np.sqrt(np.abs(values) + 1)))
        return np.hstack(columns, dtype=np.float32)

    def _residualize(self, columns: np.ndarray) -> np.ndarray:
        return columns if self.tfidf_center is not None else columns - self._basis @ (self._basis.T @ columns)

    @cached_property
    def _squared_norms(self) -> list[np.ndarray]:
        return [(self.vectors**2).sum(axis=1)[:, None], self.tfidf.power(2).sum(axis=1)[:, None]]

    def compute_sums(self, memberships: np.ndarray) -> list[np.ndarray]:
        """Return the sums of both kinds of centred vector under `memberships`, (documents, clusters)."""
        weights = self._residualize(memberships)
        shift = 0 if self.tfidf_center is None else np.outer(self.tfidf_center, weights.sum(axis=0))
        return [self.vectors.T @ weights, self.tfidf.T @ weights - shift]

    def _compute_cosines(self, sums: list[np.ndarray], memberships: np.ndarray) -> list[np.ndarray]:
        products = [self.vectors @ sums[0], self.tfidf @ sums[1]]
        if self.tfidf_center is not None:
            products[1] -= self.tfidf_center @ sums[1]
        cosines, weights = [], self._residualize(memberships)
        for product, total, squared_norms in zip(
            map(self._residualize, products), sums, self._squared_norms, strict=True
        ):
            own = weights * squared_norms
            remaining = (total**2).sum(axis=0) - weights * (2 * product - own)
            cosines.append((product - own) / np.sqrt(np.maximum(remaining, 0.25)))
        return cosines

    def refine(
        self,
        memberships: np.ndarray,
        num_rounds: int,
        concepts: Concepts | None = None,
        earlier: Clustering | None = None,
    ) -> Clustering:
        """Alternate between centroids and memberships.

        Args:
            memberships: The start, (documents, clusters).
            num_rounds: The number of rounds.
            concepts: The subjects of the first clusters.
            earlier: The sums of other documents, which are added, and the scales and offsets, which are kept.
        """
        num_clusters = memberships.shape[1]
        for _ in range(num_rounds):
            weights = memberships.astype(np.float32)
            if concepts is not None:
                seeds, assigned = concepts.seeds, weights[:, : len(concepts.max_sizes)]
                assigned += _SEED_ANCHOR * (seeds * (assigned.sum(axis=0) + 1) / seeds.sum(axis=0) - assigned)
            sums = self.compute_sums(weights)
            if earlier is not None:
                sums = [new + old for new, old in zip(sums, earlier.sums, strict=True)]
            cosines = self._compute_cosines(sums, weights)
            if earlier is None:
                scales = np.array([1, _WORD_WEIGHT]) * [_compute_weight(x, memberships) for x in cosines]
                scales /= max(_compute_spread(scales[0] * cosines[0] + scales[1] * cosines[1]), 1)
                scales, offsets = scales.astype(np.float32), np.zeros(num_clusters, np.float32)
            else:
                scales, offsets = earlier.scales, earlier.offsets
            scores = scales[0] * cosines[0] + scales[1] * cosines[1]
            if concepts is not None and (num_concepts := len(concepts.max_sizes)) < num_clusters:
                margins = scores[:, :num_concepts] - scores[:, num_concepts:].max(axis=1, keepdims=True)
                margins[scores[:, :num_concepts] < scores[:, :num_concepts].max(axis=1, keepdims=True)] = -1
                thresholds = [np.quantile(x, 1 - size) for x, size in zip(margins.T, concepts.max_sizes, strict=True)]
                offsets[:num_concepts] = -np.maximum(thresholds, 0)
            memberships = softmax(_SHARPNESS * (scores + offsets), axis=1)
        fit = np.array([(memberships * x).sum(axis=1).mean() for x in cosines])
        return Clustering(memberships, sums, scales, offsets, fit)

    def refine_best(self, starts: Iterable[np.ndarray], **options: Any) -> Clustering:
        """Return the best result of `refine` with `options`, from any of the memberships `starts`."""
        trials = (self.refine(start, _TRIAL_ROUNDS, **options) for start in starts)
        first = next(trials)
        best = max(chain([first], trials), key=lambda trial: trial.fit @ first.scales)
        return self.refine(best.memberships, _TRIAL_ROUNDS, **options)

    def cluster(
        self, num_clusters: int, seed: int, concepts: Concepts | None = None, unwhitened: np.ndarray | None = None
    ) -> Clustering:
        """Find clusters from several starts, each by k-means on leading components.

        Args:
            num_clusters: The number of clusters.
            seed: The seed of the starts.
            concepts: The subjects of the first clusters.
            unwhitened: Vectors for the starts, in place of `vectors`.
        """
        residuals, rng = (
            self._residualize(self.vectors if unwhitened is None else unwhitened),
            np.random.default_rng(seed),
        )
        points = normalize_vectors(residuals @ find_principal_axes(residuals, max(num_clusters, _MIN_START_DIMENSIONS)))
        fixed = points[:0] if concepts is None else normalize_vectors(concepts.seeds.T @ points)
        num_starts = int(np.clip(_MAX_TRIAL_CELLS // (len(points) * num_clusters), 1, _NUM_STARTS))
        num_starts = 1 if len(fixed) == num_clusters else num_starts
        starts = (_run_kmeans(points, fixed, num_clusters, rng) for _ in range(num_starts))
        best = self.refine_best(starts, concepts=concepts)
        num_free, num_failures = num_clusters - len(fixed), 0
        for _ in range(_NUM_MOVES if num_free > 2 else 0):
            start = self._move_cluster(best, points, len(fixed), num_failures, rng)
            trial = self.refine(start, _TRIAL_ROUNDS, concepts)
            if (trial.fit - best.fit) @ best.scales > 0:
                best, num_failures = trial, 0
            else:
                num_failures += 1
        return self.refine(best.memberships, _TRIAL_ROUNDS, concepts)

    def _move_cluster(
        self, clustering: Clustering, points: np.ndarray, num_fixed: int, attempt: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return memberships in which a cluster that adds little is removed, and a broad one is split in its place.

        Refinement cannot separate two subjects that share a cluster while a third subject has two.

        Args:
            clustering: The current clusters.
            points: The documents' leading components, as unit vectors.
            num_fixed: The number of leading clusters that must stay.
            attempt: The number of moves that failed on `clustering`, so that this one takes other clusters.
            rng: Draws the starts of the splits.
        """
        log_memberships = np.log(clustering.memberships + 1e-30)
        labels, num_clusters = log_memberships.argmax(axis=1), log_memberships.shape[1]
        margins = np.diff(np.partition(log_memberships, -2, axis=1)[:, -2:], axis=1)[:, 0]
        losses, gains, halves = np.bincount(labels, margins, num_clusters), np.zeros(num_clusters), labels < 0
        for cluster in range(num_fixed, num_clusters):
            if len(rows := np.flatnonzero(labels == cluster)) > 1:
                parts = _run_kmeans(points[rows], points[:0], 2, rng)
                sums, halves[rows] = parts.T @ points[rows], parts[:, 1] > 0
                gains[cluster] = np.linalg.norm(sums, axis=1).sum() - np.linalg.norm(sums.sum(axis=0))
        split = num_fixed + np.argsort(-gains[num_fixed:])[attempt // 2 % (num_clusters - num_fixed)]
        removed = [x for x in num_fixed + np.argsort(losses[num_fixed:]) if x != split][attempt % 2]
        log_memberships[:, removed] = -np.inf
        new_labels = np.where((labels == split) & halves, removed, log_memberships.argmax(axis=1))
        return np.eye(num_clusters, dtype=np.float32)[new_labels]
