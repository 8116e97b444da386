"""Tests of word rates, against a dense computation and against simulated null distributions."""

import numpy as np
import pytest
from scipy import sparse, stats

from scholar_jax.analysis.effects.word_rates import WordCounts, WordRateTest


def compare_group(counts, lengths, is_in_group, clusters=None):
    rates = counts.sum(axis=0, keepdims=True) / lengths.sum()
    test = WordRateTest(WordCounts(sparse.csr_array(counts.astype(float)), lengths[:, None]), rates, clusters)
    return test.compare_group(np.flatnonzero(is_in_group), 0.95)


def test_word_rate_test_equals_t_test_for_equal_clusters():
    rng, clusters = np.random.default_rng(0), np.arange(400) // 20
    counts = rng.poisson(500 * rng.gamma(8, 1 / 8, (20, 30))[clusters])
    totals = counts.reshape(20, 20, 30).sum(axis=1)
    actual = compare_group(counts, np.full(400, 1e5), clusters < 10, clusters)
    np.testing.assert_allclose(actual["p_value"], stats.ttest_ind(totals[:10], totals[10:]).pvalue, rtol=1e-3)
    np.testing.assert_allclose(actual["log_ratio"], np.log(totals[:10].sum(0) / totals[10:].sum(0)), rtol=1e-3)
    np.testing.assert_allclose(actual["df"], 18)


@pytest.mark.parametrize(("group_fraction", "num_clusters"), [(0.5, 600), (0.05, 600), (0.2, 100), (0.4, 10)])
def test_null_p_values_are_calibrated_for_sparse_overdispersed_counts(group_fraction, num_clusters):
    rng, num_words = np.random.default_rng(0), 4000
    clusters = np.r_[np.arange(num_clusters), rng.integers(0, num_clusters, 600 - num_clusters)]
    lengths = rng.lognormal(4, 0.7, 600)
    intensity = rng.gamma(1, 1, (num_clusters, num_words))[clusters] * np.geomspace(4e-4, 1e-2, num_words)
    counts = rng.poisson(lengths[:, None] * intensity)
    p_values = compare_group(
        counts[:, counts.any(axis=0)], lengths, clusters < group_fraction * num_clusters, clusters
    )["p_value"]
    assert np.mean(p_values < 0.05) < 0.06 and np.sum(p_values < 0.001) <= 8 and p_values.min() > 1e-5


def test_intervals_cover_a_true_ratio():
    rng, is_in_group = np.random.default_rng(0), np.arange(600) < 200
    lengths = rng.lognormal(4, 0.7, 600)
    counts = rng.poisson((lengths * np.where(is_in_group, 0.01, 0.005))[:, None] * rng.gamma(1, 1, (600, 1000)))
    actual = compare_group(counts, lengths, is_in_group)
    assert 0.93 < np.mean((actual["ci_low"] < np.log(2)) & (np.log(2) < actual["ci_high"])) < 0.99
    assert np.mean(actual["ci_low"] > 0) > 0.9
