"""Tests of whether one group of documents uses each word at another rate than the remaining documents.

Tens of thousands of words are tested at once, so the p-values must hold far into the tail for sparse counts. The
cluster-robust variance alone does not: it is near 0 for a word that a small group happens to lack. Each test therefore
takes the largest of that variance, the pooled variances between clusters and between documents, and the Poisson one.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from scholar_jax.analysis.effects.regression import compute_critical_values

_EPSILON = 1e-12


class WordCounts(NamedTuple):
    """Observed counts and their expectations `exposures @ rates`, with a row for each document or cluster."""

    observed: sparse.csr_array  # (rows, words)
    exposures: np.ndarray  # (rows, components) tokens, in one topic or in each

    def take(self, rows: np.ndarray) -> "WordCounts":
        """Return the `rows`."""
        return WordCounts(self.observed[rows], self.exposures[rows])

    def sum_by_cluster(self, clusters: np.ndarray) -> "WordCounts":
        """Return a row for each cluster. `clusters`, (rows,), are indices from 0 with no gaps."""
        members = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
        return WordCounts(members @ self.observed, members @ self.exposures)


def _compute_products(left: WordCounts, right: WordCounts, rates: np.ndarray) -> np.ndarray:
    """Return the inner products over rows of (observed, expected) on each side, (2, 2, words)."""
    return np.array(
        [
            [
                left.observed.multiply(right.observed).sum(axis=0),
                (right.exposures.T @ left.observed * rates).sum(axis=0),
            ],
            [
                (left.exposures.T @ right.observed * rates).sum(axis=0),
                (left.exposures.T @ right.exposures @ rates * rates).sum(axis=0),
            ],
        ]
    )


def _sum_squares(coefficients: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Return the squared norm of a combination, (vectors, words), of vectors with these inner products."""
    return np.einsum("aw,abw,bw->w", coefficients, products, coefficients)


def _compute_cluster_corrections(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each side's variance inflation and Satterthwaite degrees of freedom from its `sizes`, (2, clusters)."""
    leverage = sizes / sizes.sum(axis=1, keepdims=True)
    squares, cubes = ((leverage**power).sum(axis=1) for power in (2, 3))
    retained = np.maximum(1 - squares, _EPSILON)
    return 1 / retained, np.maximum(retained**2 / np.maximum(squares - 2 * cubes + squares**2, _EPSILON), 1)


def _compute_wilson_interval(fraction: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Return the limits, (2, words), for a binomial `fraction`; `width` is the squared critical value per trial."""
    margin = np.sqrt(width * fraction * (1 - fraction) + width**2 / 4)
    return (fraction + width / 2 + np.array([[-1], [1]]) * margin) / (1 + width)


class WordRateTest:
    """The sums over all documents that the tests of every group share.

    Args:
        documents: A row for each document.
        rates: (components, words), such that each word's expected total equals its observed total.
        clusters: Each document's cluster, from 0 with no gaps; None if documents are independent.
    """

    def __init__(self, documents: WordCounts, rates: np.ndarray, clusters: np.ndarray | None) -> None:
        self._documents, self._rates, self._totals = documents, rates, documents.observed.sum(axis=0)
        self._clusters = np.arange(len(documents.exposures)) if clusters is None else clusters
        self._by_cluster = documents if clusters is None else documents.sum_by_cluster(clusters)
        products = _compute_products(documents, documents, rates)
        self._min_dispersion = np.maximum((products[0, 0] - 2 * products[0, 1] + products[1, 1]) / self._totals, 1)
        self._products = products if clusters is None else _compute_products(self._by_cluster, self._by_cluster, rates)

    def compare_group(self, rows: np.ndarray, confidence: float) -> dict[str, np.ndarray]:
        """Compare the documents `rows` with the others.

        Args:
            rows: The group. It and the other documents each span at least 2 clusters.
            confidence: The level of the intervals.

        Returns:
            `log_ratio`, `ci_low`, `ci_high`, `p_value` and `df`, each (words,). An interval excludes 0 exactly when
            the p-value is below 1 - `confidence`.
        """
        clusters, cluster_indices = np.unique(self._clusters[rows], return_inverse=True)
        group, totals = self._documents.take(rows).sum_by_cluster(cluster_indices), self._totals
        count = group.observed.sum(axis=0)
        null_fraction = np.clip(group.exposures.sum(axis=0) @ self._rates / totals, 1e-9, 1 - 1e-9)
        sizes = np.zeros((2, len(self._by_cluster.exposures)))
        sizes[0, clusters] = group.exposures.sum(axis=1)
        sizes[1] = self._by_cluster.exposures.sum(axis=1) - sizes[0]
        sizes = np.maximum(sizes, _EPSILON)
        inflation, side_degrees = _compute_cluster_corrections(sizes)
        side_sizes = sizes.sum(axis=1)
        weights = side_sizes[::-1] / side_sizes.sum()  # each side's part in the variance of the difference
        degrees = 1 / (weights**2 / side_degrees).sum()

        # Residuals are combinations of four vectors over clusters: (observed, expected) in the group, then in all.
        cross = _compute_products(group, self._by_cluster.take(clusters), self._rates)
        upper = np.concatenate([_compute_products(group, group, self._rates), cross], axis=1)
        products = np.concatenate([upper, np.concatenate([cross.swapaxes(0, 1), self._products], axis=1)])
        ones, group_ratio = np.ones(len(totals)), count / totals / null_fraction
        other_ratio = (1 - count / totals) / (1 - null_fraction)
        inside = np.sqrt(inflation[0]) * np.array([ones, -group_ratio, 0 * ones, 0 * ones])
        outside = np.sqrt(inflation[1]) * np.array([-ones, other_ratio, ones, -other_ratio])
        binomial_variance = null_fraction * (1 - null_fraction)
        robust = _sum_squares((1 - null_fraction) * inside - null_fraction * outside, products) / binomial_variance
        # Variation between clusters cancels to the extent that each cluster has documents on both sides.
        differences = sizes[0] / side_sizes[0] - sizes[1] / side_sizes[1]
        imbalance = (differences**2 / sizes.sum(axis=0)).sum() / (1 / side_sizes).sum()
        pooled = imbalance * _sum_squares(inside + outside, products)
        effective_count = totals / np.maximum(np.maximum(robust, pooled) / totals, self._min_dispersion)

        fraction = (count + null_fraction) / (totals + 1)  # one pseudo-token keeps every ratio finite
        statistic = (fraction - null_fraction) * np.sqrt(effective_count / binomial_variance)
        limits = _compute_wilson_interval(fraction, compute_critical_values(degrees, confidence) ** 2 / effective_count)
        estimate, low, high = special.logit(np.clip([fraction, *limits], 1e-15, 1 - 1e-15)) - special.logit(
            null_fraction
        )
        p_value = 2 * special.stdtr(degrees, -np.abs(statistic))
        return {"log_ratio": estimate, "ci_low": low, "ci_high": high, "p_value": p_value, "df": degrees * ones}
