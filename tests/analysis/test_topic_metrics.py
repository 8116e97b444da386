"""Topic metrics against loop implementations of their definitions."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from scholar_jax.analysis.topic_metrics import (
    compute_diversity,
    compute_npmi,
    compute_sparsity,
    compute_stability,
    find_top_words,
    match_topics,
)
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus, load_corpus
from scholar_jax.data.counts import Counts


def make_counts(rows):
    return Counts.from_scipy(scipy.sparse.csr_array(np.array(rows, np.float32)))


def compute_reference_npmi(words, documents, never):
    scores = []
    for a, b in itertools.combinations(words, 2):
        p_a, p_b, p_both = (np.mean([pair <= document for document in documents]) for pair in ({a}, {b}, {a, b}))
        scores.append(math.log(p_both / (p_a * p_b)) / -math.log(p_both) if p_both else never)
    return np.mean(scores)


@pytest.mark.parametrize("rows", [None, np.arange(39, 0, -2)])
def test_npmi_matches_its_definition(rows):
    rng = np.random.default_rng(0)
    matrix, top = rng.poisson(0.3, (40, 30)), np.array([rng.permutation(30)[:10] for _ in range(5)])
    documents = [set(np.flatnonzero(row)) for row in (matrix if rows is None else matrix[rows])]
    lenient, strict = compute_npmi(top, make_counts(matrix), rows)
    assert_allclose(lenient, [compute_reference_npmi(words, documents, 0) for words in top])
    assert_allclose(strict, [compute_reference_npmi(words, documents, -1) for words in top])
    assert (strict < lenient).any()


def test_npmi_accumulates_document_blocks():
    rng = np.random.default_rng(0)
    matrix, top = rng.poisson(0.5, (500, 10)), np.arange(10)[None]
    many_topics = compute_npmi(top.repeat(1000, axis=0), make_counts(matrix))[0]  # too many for one block
    assert_allclose(many_topics, compute_reference_npmi(top[0], [set(np.flatnonzero(row)) for row in matrix], 0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("documents", "expected"),
    [
        pytest.param([[1, 2], [3, 1], [0, 0]], (1, 1), id="always together"),
        pytest.param([[1, 2], [3, 1]], (1, 1), id="both in every document"),
        pytest.param([[1, 1], [1, 0], [0, 1], [0, 0]], (0, 0), id="independent"),
        pytest.param([[1, 1], [1, 0]], (0, 0), id="one in every document"),
        pytest.param([[1, 0], [0, 1]], (0, -1), id="never together"),
        pytest.param([[1, 0], [1, 0]], (0, -1), id="one in no document"),
        pytest.param([[1], [0]], (0, 0), id="a single word"),
    ],
)
def test_npmi_is_defined_in_edge_cases(documents, expected):
    top = np.arange(len(documents[0]))[None]
    assert_allclose(np.ravel(compute_npmi(top, make_counts(documents))), expected, atol=1e-12)


def test_npmi_matches_another_vocabulary_by_spelling():
    settings, ours, theirs = Settings(), ["tax", "war", "farm", "moon"], ["sea", "farm", "tax", "war"]
    corpus, _ = build_corpus(scipy.sparse.csr_array(np.ones((2, 4))), settings, vocabulary=ours)
    matrix = np.random.default_rng(0).poisson(0.6, (30, 4))
    reference = load_corpus(scipy.sparse.csr_array(matrix), corpus.preprocessor, settings, vocabulary=theirs)
    documents = [{theirs[column] for column in np.flatnonzero(row)} for row in matrix]
    top = np.array([[0, 1], [2, 0], [1, 3]])
    expected = [compute_reference_npmi([ours[column] for column in pair], documents, -1) for pair in top]
    assert_allclose(compute_npmi(top, reference.counts)[1], expected)


@pytest.mark.parametrize("n", [1, 10, 25])
def test_find_top_words_sorts_and_limits_to_vocabulary_size(n):
    scores = np.random.default_rng(0).normal(size=(3, 20))
    assert find_top_words(scores, n).tolist() == [sorted(range(20), key=lambda word: -row[word])[:n] for row in scores]


def test_diversity_and_sparsity_match_definitions():
    assert compute_diversity(np.array([[0, 1, 2], [2, 1, 5]])) == 4 / 6
    assert compute_sparsity(np.array([[0, 9e-6, -9e-6, 2e-5], [-2e-5, -1, 1, 3]])) == 3 / 8


def test_stability_is_maximum_over_pairings():
    first, second = np.random.default_rng(0).normal(size=(2, 5, 40))
    ours, theirs = ([set(np.argsort(row)[-15:]) for row in scores] for scores in (first, second))
    best = max(sum(len(a & b) for a, b in zip(ours, x, strict=True)) for x in itertools.permutations(theirs))
    assert compute_stability(first, second) == pytest.approx(best / (5 * 15))


def test_topics_are_matched_one_to_one():
    # Both topics overlap most with the second fit's topic 0, but it is the only match for topic 1.
    matches, overlap = match_topics(
        np.array([[0, 1, 2, 3, 4], [0, 1, 5, 6, 7]]), np.array([[0, 1, 2, 8, 9], [3, 4, 10, 11, 12]])
    )
    assert_array_equal(matches, [1, 0])
    assert_allclose(overlap, [0.4, 0.4])
