"""Regression of many outcomes on one design, with errors that allow for unequal variances and for clusters."""

import numpy as np
from scipy import linalg, sparse, special

from scholar_jax.errors import ScholarError

_FULL_LEVERAGE = 1 - 1e-9
_MAX_EXACT_FRACTION = 0.05  # of a contrast's weight in directions that a single cluster fits exactly


class Sandwich:
    """CR2 variances and Satterthwaite degrees of freedom (Bell and McCaffrey 2002). Without clusters, HC2.

    With the design X = QR, everything is in the basis of Q: a contrast c of the coefficients is the direction R⁻ᵀc,
    and `directions` are (terms, contrasts). `clusters` numbers the rows' clusters from 0, with no gaps.
    """

    def __init__(self, design: np.ndarray, clusters: np.ndarray | None = None) -> None:
        self.basis, triangle = linalg.qr(design, mode="economic", check_finite=False)
        self.to_basis = linalg.solve_triangular(triangle, np.eye(len(triangle)))  # X @ to_basis = Q
        self.clusters = clusters
        # `adjusted` is (I − H_gg)^(−1/2) Q_g. Along `_exact`, one cluster is fitted exactly and leaves no residual.
        if clusters is None:
            self._leverage = np.einsum("ij,ij->i", self.basis, self.basis)
            self._adjusted = self.basis * _compute_inflation(self._leverage)[:, None]
            self._exact = self.basis[self._leverage > _FULL_LEVERAGE]
            return
        self._members = sparse.csr_array((np.ones(len(design)), (clusters, np.arange(len(design)))))
        self._adjusted, sizes, exact = np.empty(design.shape), np.diff(self._members.indptr), []
        for size in np.unique(sizes):
            rows = self._members.indices[self._members.indptr[:-1][sizes == size, None] + np.arange(size)]
            left, singular, right = np.linalg.svd(self.basis[rows], full_matrices=False)
            self._adjusted[rows] = (left * (singular * _compute_inflation(singular**2))[:, None]) @ right
            exact.append(right[singular**2 > _FULL_LEVERAGE])
        self._exact = np.concatenate(exact)

    def _sum_by_cluster(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return each cluster's weighted sum of the rows of `values`."""
        members = self._members
        return sparse.csr_array((weights[members.indices], members.indices, members.indptr), members.shape) @ values

    def compute_variances(self, directions: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return the variances, (contrasts, outcomes), along `directions` from `residuals`, (rows, outcomes)."""
        if self.clusters is None:
            return ((self._adjusted @ directions) ** 2).T @ residuals**2
        return np.stack(
            [((self._sum_by_cluster(e, self._adjusted) @ directions) ** 2).sum(axis=0) for e in residuals.T], axis=1
        )

    def compute_degrees_of_freedom(self, directions: np.ndarray) -> np.ndarray:
        """Return tr(P)² / ‖P‖² for each of `directions`, where P is the covariance of the clusters' variance terms.

        The result is NaN for a contrast that depends on a single cluster.
        """
        weights, degrees = directions.T @ self._adjusted.T, np.full(directions.shape[1], np.nan)
        for index in np.flatnonzero(~self._depends_on_one_cluster(directions)):
            squares = weights[index] ** 2
            if self.clusters is None:
                # A one-pass bound on ‖P‖²: exact for a comparison of groups, and otherwise conservative.
                diagonal = squares * (1 - self._leverage)
                degrees[index] = diagonal.sum() ** 2 / (diagonal @ squares)
            else:
                totals, fitted = self._members @ squares, self._sum_by_cluster(weights[index], self.basis)
                projected = np.einsum("ij,ij->i", fitted, fitted)
                gram = fitted.T @ fitted if len(fitted) > fitted.shape[1] else fitted @ fitted.T
                degrees[index] = (totals - projected).sum() ** 2 / (totals @ (totals - 2 * projected) + (gram**2).sum())
        return np.maximum(degrees, 1)

    def _depends_on_one_cluster(self, directions: np.ndarray) -> np.ndarray:
        is_untestable = np.count_nonzero(directions, axis=0) == 0
        if len(self._exact):
            weights, exact = self.basis @ directions, self.basis @ (self._exact.T @ (self._exact @ directions))
            for power in (1, 2):  # a weight counts in full if a cluster's rows move together, squared if they do not
                exact_weight, total_weight = ((np.abs(values) ** power).sum(axis=0) for values in (exact, weights))
                is_untestable |= exact_weight > _MAX_EXACT_FRACTION * total_weight
        return is_untestable


def _compute_inflation(leverage: np.ndarray) -> np.ndarray:
    return np.where(leverage > _FULL_LEVERAGE, 0, 1 / np.sqrt(1 - np.minimum(leverage, _FULL_LEVERAGE)))


def fit_fractional_logit(design: np.ndarray, sizes: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit E[share] = expit(`design` @ b) to cells with `sizes` and `means`. Return b and the inverse Hessian."""
    start = special.logit(np.clip((means + np.average(means, weights=sizes)) / 2, 1e-6, 1 - 1e-6))
    coefficients = np.linalg.solve((design.T * sizes) @ design, design.T @ (sizes * start))
    for _ in range(100):
        fitted = special.expit(design @ coefficients)
        hessian = (design.T * (sizes * np.maximum(fitted * (1 - fitted), 1e-9))) @ design
        step = np.linalg.solve(hessian, design.T @ (sizes * (means - fitted)))
        if (largest := np.abs(design @ step).max()) < 1e-6:
            break
        coefficients += step * min(1, 2 / largest)  # Newton's method overshoots from a share near 0
    return coefficients + step * (largest < 1e-6), np.linalg.inv(hessian)


def compute_critical_values(degrees: np.ndarray, confidence: float) -> np.ndarray:
    """Return the half-width, in standard errors, of a t interval with `degrees` of freedom at level `confidence`."""
    if not 0 < confidence < 1:
        raise ScholarError(f"confidence must lie between 0 and 1, not {confidence}.")
    return special.stdtrit(degrees, (1 + confidence) / 2)


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini and Hochberg's adjustment of `p_values` along the last axis. NaN entries are ignored."""
    order = np.argsort(p_values, axis=-1)
    num_tests = np.isfinite(p_values).sum(axis=-1, keepdims=True)
    scaled = np.take_along_axis(p_values, order, -1) * num_tests / np.arange(1, p_values.shape[-1] + 1)
    return np.take_along_axis(np.fmin.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1], np.argsort(order), -1)
