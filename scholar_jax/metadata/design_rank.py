"""Checking that the terms of a formula can be estimated."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scholar_jax.errors import ScholarError
from scholar_jax.io.names import format_list

if TYPE_CHECKING:
    from scipy import sparse


class DesignError(ScholarError):
    """The terms of a formula cannot be estimated at the precision of float64."""


def check_rank(design: sparse.csr_array, terms: tuple[str, ...]) -> None:
    """Refuse a design whose terms are constant, collinear or too large.

    Args:
        design: The (rows, terms) matrix.
        terms: The name of each term, for the error message.
    """
    from scipy.linalg import lapack, solve

    gram = (design.T @ design).toarray()
    if not (np.abs(gram) < 1e150).all():
        raise DesignError("The formula's values are too large. Rescale them, for instance with log().")
    if "Intercept" in terms:
        # Centre first: a year and its square are nearly parallel to the intercept, without being collinear.
        other_indices = [index for index, term in enumerate(terms) if term != "Intercept"]
        means = gram[terms.index("Intercept")] / design.shape[0]
        centred = gram - design.shape[0] * np.outer(means, means)
        constant_terms = [
            terms[index] for index in other_indices if centred[index, index] <= 1e-12 * gram[index, index]
        ]
        gram, terms = centred[np.ix_(other_indices, other_indices)], tuple(terms[index] for index in other_indices)
    else:
        constant_terms = [term for term, square in zip(terms, gram.diagonal(), strict=True) if square == 0]
    if constant_terms:
        raise DesignError(
            f"These formula terms never vary, so they are collinear with the intercept: {format_list(constant_terms)}. "
            "Remove them, or merge levels that never occur together."
        )
    norms = np.sqrt(gram.diagonal())
    gram = gram / np.outer(norms, norms)
    factor, failed_minor = lapack.dpotrf(gram) if terms else (gram, 0)
    # A squared pivot is the fraction of a term's variance that the earlier terms do not explain.
    dependent_indices = np.flatnonzero(factor.diagonal()[: failed_minor - 1 if failed_minor else None] ** 2 < 1e-10)
    if dependent_indices.size or failed_minor:
        term_index = dependent_indices[0] if dependent_indices.size else failed_minor - 1
        weights = solve(gram[:term_index, :term_index], gram[:term_index, term_index], assume_a="pos")
        collinear_terms = [terms[index] for index in np.flatnonzero(np.abs(weights) > 1e-5)]
        raise DesignError(
            f"The formula's terms are collinear: {terms[term_index]!r} "
            f"follows from {format_list(collinear_terms)}. Remove one."
        )
