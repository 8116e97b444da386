"""The spectral start: initial topics from the varimax-rotated singular vectors of tf-idf."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from scholar_jax.distributed.arrays import SparseMatrix, compile_on_accelerator, move_to_accelerator, multiply_matrices

# The bounds of a fast start.
_MAX_OVERSAMPLING, _MAX_WORDS = 64, 8192
_VARIMAX_WORK = 5e10  # words × topics² × iterations
_MAX_CONVERGED_RANK = 64  # up to it, two more iterations cost little, and make topics depend less on the seed
_EPSILON = 1e-9
_MIN_SUPPORTED_TOPICS = 3
_SCREENING_RANK = 5
_NOISE_MARGIN = 0.5  # times 1 / √documents: about the relative sampling error of a singular value
Regression = tuple[Any, Any] | None  # centred covariates, and the inverse of their regularised Gram matrix


def _compute_tfidf(counts: csr_array) -> csr_array:
    """Return tf-idf with each row divided by the root of its norm, so that weight grows sublinearly with length."""
    document_frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    # The median keeps the rarest words from counting for much more than the usual ones.
    median_frequency = np.median(document_frequencies[document_frequencies > 0])
    idf = np.log((1 + counts.shape[0] + median_frequency) / (document_frequencies + median_frequency)).astype(
        np.float32
    )
    values = np.log1p(counts.data) * (idf**2)[counts.indices]
    squared_norms = csr_array((values**2, counts.indices, counts.indptr), counts.shape).sum(axis=1)
    values /= np.repeat(squared_norms**0.25 + _EPSILON, np.diff(counts.indptr))
    return csr_array((values, counts.indices, counts.indptr), counts.shape)


def _prepare_regression(covariates: np.ndarray | None) -> Regression:
    if covariates is None:
        return None
    centred = covariates - covariates.mean(axis=0)
    return move_to_accelerator((centred, np.linalg.inv(centred.T @ centred + np.eye(centred.shape[1], dtype="f4"))))


@compile_on_accelerator
def _subtract_regression(scores: Any, centred: Any, inverse: Any) -> Any:
    """Subtract from each column of `scores` its regression on the covariates.

    The mean stays: centred, K topics span only K − 1 directions, and one would start as noise.
    """
    return scores - centred @ (inverse @ (centred.T @ scores))


@compile_on_accelerator
def _compute_gram_matrix(columns: Any) -> Any:
    return columns.T @ columns


@compile_on_accelerator
def _subtract_multiple(columns: Any, factor: Any, other: Any) -> Any:
    return columns - factor * other


def _compute_right_singular_vectors(columns: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values of the tall matrix `columns`, largest first, and their vectors. QR is slower."""
    values, vectors = np.linalg.eigh(np.asarray(_compute_gram_matrix(columns), float))
    return np.sqrt(np.abs(values[::-1]), dtype=np.float32), vectors[:, ::-1].astype(np.float32)


@compile_on_accelerator
def _take_varimax_step(loadings: Any, rotation: Any) -> tuple[Any, Any]:
    rotated = loadings @ rotation
    squares = rotated**2
    left, values, right = loadings.__array_namespace__().linalg.svd(
        loadings.T @ (rotated * (squares - squares.mean(axis=0)))
    )
    return left @ right, values.sum()


def compute_varimax_rotation(loadings: np.ndarray, *, fast: bool = True) -> np.ndarray:
    """Return the rotation that concentrates each column of `loadings` on few rows. `fast` stops it sooner."""
    rotation, previous = np.eye(loadings.shape[1], dtype=loadings.dtype), 0.0
    max_iterations = int(np.clip(_VARIMAX_WORK / (loadings.size * loadings.shape[1]), 8, 100)) if fast else 100
    loadings = move_to_accelerator(loadings)
    for _ in range(max_iterations):
        rotation, objective = _take_varimax_step(loadings, rotation)
        if float(objective) <= previous * (1 + (1e-4 if fast else 1e-5)):
            break
        previous = float(objective)
    return np.asarray(rotation)


def _decompose(
    counts: csr_array, regression: Regression, rank: int, seed: int, fast: bool
) -> tuple[Any, Any, np.ndarray]:
    """Return the scores, loadings and singular values of the weighted counts, largest first, for over `rank` vectors.

    This is subspace iteration, since the libraries' randomised SVDs cannot project covariates out of a sparse matrix.
    A `fast` one shifts the eigenvalues by half the smallest in the subspace, which doubles the rate of convergence.
    """
    matrix, shift = SparseMatrix(_compute_tfidf(counts)), np.float32(0)

    def compute_scores(basis: Any) -> Any:
        return _subtract_regression(matrix @ basis, *regression) if regression else matrix @ basis

    width = rank + min(rank // 2, _MAX_OVERSAMPLING if fast else rank) + 8
    basis = np.random.default_rng(seed).standard_normal((counts.shape[1], width), np.float32)
    num_fast_iterations = 7 if rank <= _MAX_CONVERGED_RANK else 5
    for iteration in range(num_fast_iterations if fast else 8):
        product = _subtract_multiple(matrix.T @ compute_scores(basis), shift, basis)
        values, vectors = _compute_right_singular_vectors(product)
        basis = multiply_matrices(product, vectors / np.hypot(values, 1e-6 * values[0] + _EPSILON))
        if fast and iteration:  # the first basis is not orthonormal, so its values bound nothing
            shift = max(shift, (shift + values[-1]) / 2)
    scores = compute_scores(basis)
    values, vectors = _compute_right_singular_vectors(scores)
    return multiply_matrices(scores, vectors), multiply_matrices(basis, vectors), values


def _count_supported_topics(
    counts: csr_array, regression: Regression, singular_values: np.ndarray, topics: int, seed: int, fast: bool
) -> int:
    """Return how many of `topics` singular values exceed those of shuffled counts (Horn's parallel analysis)."""
    order = np.random.default_rng(seed).permutation(counts.nnz)
    shuffled = csr_array((counts.data[order], counts.indices[order], counts.indptr.copy()), counts.shape)
    shuffled.sum_duplicates()
    margin = 1 + _NOISE_MARGIN / np.sqrt(counts.shape[0])
    if topics > _SCREENING_RANK:  # the null's later values are smaller still, so a few of them usually decide
        screened = _decompose(shuffled, regression, 1, seed, fast)[2][_SCREENING_RANK - 1]
        if singular_values[topics - 1] > margin * screened:
            return topics
    # One rare word can lead either matrix, so the last value above the null decides, not the first below it.
    exceeds = (singular_values > margin * _decompose(shuffled, regression, topics, seed, fast)[2])[: topics + 2]
    exceeds &= singular_values[: topics + 2] > 1e-2 * singular_values[0]
    return min(max(np.flatnonzero(exceeds).max(initial=0) + 1, _MIN_SUPPORTED_TOPICS), topics)


def init_doc_topics(
    counts: csr_array, covariates: np.ndarray | None, topics: int, seed: int, *, prune: bool = False, fast: bool = True
) -> np.ndarray:
    """Return a first θ, in which no topic is a copy of a covariate.

    Args:
        counts: (documents, words), with no empty document.
        covariates: (documents, covariates), or None.
        topics: The number of topics.
        seed: The seed of the random projections.
        prune: Whether to return fewer topics if `counts` does not support them all.
        fast: Whether to use only the frequent words, and fewer iterations.

    Returns:
        (documents, supported topics), with rows that sum to 1.
    """
    regression = _prepare_regression(covariates)
    if fast and counts.shape[1] > (max_words := max(_MAX_WORDS, 8 * topics)):
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        counts = counts[:, np.sort(np.argsort(-frequencies, kind="stable")[:max_words])]
    scores, loadings, singular_values = _decompose(counts, regression, topics, seed, fast)
    if prune and topics > _MIN_SUPPORTED_TOPICS:
        topics = _count_supported_topics(counts, regression, singular_values, topics, seed, fast)
    loadings = np.asarray(loadings)[:, :topics]
    # Half of Kaiser's normalisation, so that the commonest words do not decide the rotation alone.
    rotation = compute_varimax_rotation(
        loadings / np.sqrt(np.linalg.norm(loadings, axis=1, keepdims=True) + _EPSILON), fast=fast
    )
    return np.array(_convert_to_shares(scores, rotation))


@compile_on_accelerator
def _convert_to_shares(scores: Any, rotation: Any) -> Any:
    scores = scores[:, : len(rotation)] @ rotation
    squares = scores**2
    shares = squares * (scores * (squares * scores).sum(axis=0) > 0) + _EPSILON  # a topic is a component's longer tail
    return shares / shares.sum(axis=1, keepdims=True)


@compile_on_accelerator
def _compute_log_lift(by_word: Any) -> Any:
    overall = by_word.sum(axis=1, keepdims=True) + 1
    lift = by_word * (overall.sum() / overall) + len(overall)
    return by_word.__array_namespace__().log(lift / (by_word.sum(axis=0) + len(overall)))


def init_deviations(counts: csr_array, shares: np.ndarray) -> np.ndarray:
    """Return the log of each word's smoothed frequency under `shares` over that in `counts`, (topics, words)."""
    return np.array(_compute_log_lift(SparseMatrix(counts).T @ shares.astype(np.float32))).T
