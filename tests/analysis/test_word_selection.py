"""Choosing the top words as a set."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from scholar_jax.analysis.topic_metrics import compute_coverage, compute_npmi, find_top_words
from scholar_jax.analysis.word_selection import reorder_top_words
from scholar_jax.data.counts import Counts


def test_words_that_occur_together_replace_isolated_ones():
    is_present = np.zeros((200, 25), np.float32)
    is_present[:60, [0, 1, 2, *range(13, 20)]] = np.random.default_rng(0).random((60, 10)) < 0.3
    is_present[np.arange(60, 100), 3 + np.arange(40) % 10] = 1
    is_present[100:, 20:] = 1
    counts, rows = Counts.from_scipy(csr_array(is_present)), np.arange(200)
    scores, shares = np.arange(20, -5, -1.0)[None], (rows < 100)[:, None].astype(np.float32)
    reordered = reorder_top_words(scores, shares, counts, rows)
    before, after = find_top_words(scores), find_top_words(reordered)
    assert after.tolist() == [[0, 1, 2, *range(13, 20)]]
    np.testing.assert_array_equal(np.sort(reordered), np.sort(scores))
    assert compute_npmi(after, counts)[0] > compute_npmi(before, counts)[0]
    assert compute_coverage(after, shares, counts, rows) > compute_coverage(before, shares, counts, rows)


def test_frequent_word_enters_only_if_it_is_distinctive():
    rng, rows = np.random.default_rng(0), np.arange(2000)
    rates = np.zeros((2, 72))
    rates[0, :70], rates[:, 70], rates[:, 71] = 0.03, (0.5, 0.2), (0.9, 0.8)
    counts = Counts.from_scipy(csr_array((rng.random((2000, 72)) < rates[rows % 2]).astype(np.float32)))
    scores, shares = np.arange(72.0, 0, -1)[None], (rows % 2 == 0)[:, None].astype(np.float32)
    order = np.argsort(-reorder_top_words(scores, shares, counts, rows)[0])
    assert 70 in order[:10]
    assert order[-1] == 71
    assert (np.diff(order[:10]) > 0).all()
    assert (np.diff(order[10:]) > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_no_single_exchange_improves_the_reported_measures(seed):
    rng, rows = np.random.default_rng(seed), np.arange(600)
    shares = np.where(rows % 2, 0, rng.uniform(0.5, 1, 600))[:, None].astype(np.float32)
    rates = rng.uniform(0.05, 0.2, (4, 16))[rng.integers(4, size=600)] * shares
    counts = Counts.from_scipy(csr_array((rng.random((600, 16)) < rates).astype(np.float32)))
    selected = find_top_words(reorder_top_words(np.arange(16.0, 0, -1)[None], shares, counts, rows))[0]
    others = np.setdiff1d(np.arange(16), selected)
    lists = np.array([selected, *(np.where(selected == old, new, selected) for old in selected[3:] for new in others)])
    coverage = compute_coverage(lists[:, None], shares, counts, rows)[:, 0]
    values = compute_npmi(lists, counts)[0] + 0.65 * np.log(coverage + 0.01)
    assert selected.tolist() != list(range(10))
    assert values[0] > values[1:].max() - 1e-4
