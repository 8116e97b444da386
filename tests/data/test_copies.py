import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from scholar_jax.data import copies
from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.splits import split_rows
from tests.text.text_settings import Settings


def make_corpus(source):
    return build_corpus(source, Settings())[0]


def sample_counts(num_documents=200, length=80, vocab_size=1000):
    probabilities = 1 / np.arange(1, vocab_size + 1)
    return np.random.default_rng(0).multinomial(length, probabilities / probabilities.sum(), num_documents)


@pytest.mark.parametrize("block_entries", [1000, 1_000_000])
def test_exact_and_near_copies_point_to_the_first_row(monkeypatch, block_entries):
    monkeypatch.setattr(copies, "_BLOCK_ENTRIES", block_entries)
    originals = sample_counts()
    edited = originals[:50] + np.random.default_rng(1).multinomial(5, np.full(1000, 0.001), 50)
    corpus = make_corpus(np.vstack([originals, edited, originals[40:60], np.zeros((3, 1000))]))
    assert corpus.duplicate_of.tolist() == [-1] * 200 + [*range(50), *range(40, 60)] + [-1] * 3
    assert corpus.summary["copies"] == 70
    assert len(set(corpus.copy_groups)) == 203


@pytest.mark.parametrize(("length", "vocab_size"), [(30, 40), (300, 30), (50_000, 500)])
@pytest.mark.parametrize("is_normalized", [False, True])
def test_independent_samples_of_one_distribution_are_not_copies(length, vocab_size, is_normalized):
    counts = sample_counts(300, length, vocab_size)
    assert make_corpus(csr_array(counts / length if is_normalized else counts)).summary["copies"] == 0


def test_equal_short_answers_are_copies_only_if_all_rows_recur():
    answers = ["jobs"] * 6 + ["illegal immigration"] * 5 + [f"answer{row} wages" for row in range(20)]
    assert make_corpus(answers).summary["copies"] == 0
    groups = make_corpus(answers * 5).copy_groups
    assert groups.tolist() == [answers.index(answer) for answer in answers] * 5


def test_short_document_repeated_five_times_is_a_copy():
    texts = [f"answer{row} wages" for row in range(20)] + ["stop the harbour bridge toll"] * 5
    assert make_corpus(texts).duplicate_of.tolist() == [-1] * 21 + [20] * 4


@pytest.mark.parametrize(("repeats", "group_copies"), [(1, True), (2, False)])
def test_split_without_groups_is_the_version_1_split(repeats, group_copies):
    corpus, rows = make_corpus(np.tile(sample_counts(), (repeats, 1))), np.arange(3, 200 * repeats)
    expected = np.sort(np.random.default_rng(7).permutation(rows)[: int(np.ceil(0.2 * len(rows)))])
    training, dev = split_rows(corpus, rows, 0.2, 7, group_copies=group_copies)
    assert (dev.tolist(), training.tolist()) == (expected.tolist(), np.setdiff1d(rows, expected).tolist())


@pytest.mark.parametrize("seed", range(3))
def test_split_keeps_copies_together(seed):
    sources = np.array([*range(100)] * 5 + [0] * 300)
    training, dev = split_rows(make_corpus(sample_counts()[sources]), np.arange(800), 0.2, seed)
    assert set(sources[training]).isdisjoint(sources[dev])
    assert (len(training), len(dev)) == (640, 160)


def test_split_of_one_group_leaves_it_in_training():
    training, dev = split_rows(make_corpus(sample_counts()[[0] * 10]), np.arange(10), 0.2, 0)
    assert (len(training), len(dev)) == (10, 0)


def test_subset_keeps_ids_columns_and_texts():
    frame = pd.DataFrame({"id": list("abc"), "text": ["wheat", "", "barley harvest"], "year": [1, 2, 3]})
    corpus = make_corpus(frame)
    subset = corpus.take(corpus.nonempty_rows[::-1])
    assert subset.ids.to_pylist() == ["c", "a"]
    assert subset.table["year"].tolist() == [3, 1]
    assert subset.read_texts([1, 0]) == ["wheat", "barley harvest"]
    assert subset.counts.tokens.tolist() == [2, 1]
