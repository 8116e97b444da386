"""Token proportions and inactive topics, on mixtures whose proportions are known."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import softmax

from scholar_jax import Scholar, ScholarError, ScholarWarning
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.data.thinning import thin_counts
from scholar_jax.inference.predict import infer_topic_shares
from scholar_jax.model import DenseCounts
from scholar_jax.model.proportions import Mixture, count_expected_tokens, infer_proportions

NUM_DOCUMENTS, VOCAB_SIZE, NUM_TOPICS, NUM_REQUESTED = 800, 200, 4, 7
RNG = np.random.default_rng(0)
PROPORTIONS = softmax(1.5 * RNG.normal(size=(NUM_DOCUMENTS, NUM_TOPICS)), axis=1)
PHI = softmax(-np.log(np.arange(VOCAB_SIZE) + 20) + 3.5 * (RNG.random((NUM_TOPICS, VOCAB_SIZE)) < 0.12), axis=1)
COUNTS = csr_array(RNG.multinomial(RNG.poisson(100, NUM_DOCUMENTS), PROPORTIONS @ PHI).astype(np.float32))
METADATA = pd.DataFrame({"group": np.where(PROPORTIONS[:, 0] + RNG.normal(0, 0.3, NUM_DOCUMENTS) > 0.25, "a", "b")})


@pytest.fixture(scope="module")
def model():
    with pytest.warns(ScholarWarning, match="supports 4 of num_topics=7"):
        return Scholar(num_topics=NUM_REQUESTED).fit(COUNTS)


def match_true_topics(model):
    return np.argmax(PHI @ np.log(model.topic_word_distribution_).T, axis=1)


def test_e_step_equals_the_explicit_sum_for_sparse_and_dense_counts():
    counts, weights, phi = COUNTS[:50], PROPORTIONS[:50].astype(np.float32), PHI.T.astype(np.float32)
    joint = weights[:, None, :] * phi[None]
    expected = (counts.toarray()[..., None] * joint / joint.sum(axis=2, keepdims=True)).sum(axis=1)
    sparse = EncodedDataset(Counts.from_scipy(counts)).pack(np.arange(50), counts.nnz + 7).counts
    assert counts.nnz > 2048  # several chunks, the last of them partial
    for batch_counts in (sparse, DenseCounts(counts.toarray())):
        assert_allclose(jax.jit(count_expected_tokens)(batch_counts, weights, phi), expected, rtol=1e-4)


def test_proportions_and_word_distributions_recover_the_generating_values(model):
    order = match_true_topics(model)
    proportions = model.transform(COUNTS)[:, order]
    assert np.abs(proportions - PROPORTIONS).mean() < 0.05
    assert np.polyfit(PROPORTIONS.ravel(), proportions.ravel(), 1)[0] == pytest.approx(1, abs=0.1)
    assert np.abs(model.topic_word_distribution_[order] - PHI).sum(axis=1).max() / 2 < 0.15
    assert_allclose(model.topic_word_distribution_.sum(axis=1), 1, rtol=1e-4)


def test_joined_documents_get_the_weighted_mean_of_their_proportions(model):
    parts, lengths = COUNTS[:400], COUNTS[:400].sum(axis=1).reshape(50, 8, 1)
    expected = (model.transform(parts).reshape(50, 8, -1) * lengths).sum(axis=1) / lengths.sum(axis=1)
    whole = csr_array(parts.toarray().reshape(50, 8, -1).sum(axis=1))
    assert np.abs(model.transform(whole) - expected).sum(axis=1).mean() / 2 < 0.05


def test_mean_proportions_do_not_depend_on_document_length(model):
    thinned = thin_counts(COUNTS[np.tile(np.arange(NUM_DOCUMENTS), 5)], 0.2, np.random.default_rng(1))
    assert_allclose(model.transform(thinned).mean(axis=0), model.transform(COUNTS).mean(axis=0), atol=0.005)


def test_two_word_document_shrinks_to_corpus_proportions(model):
    topic, documents = match_true_topics(model)[0], np.zeros((3, VOCAB_SIZE))
    documents[:, np.argsort(PHI[0] / PHI.sum(axis=0))[-2:]] = [[0], [1], [20]]
    empty, short, long = model.transform(documents)
    assert_allclose(empty, model.topics().share, atol=0.02)
    assert empty[topic] < short[topic] < empty[topic] + 0.2 < 0.9 < long[topic]


def test_attributed_tokens_sum_to_the_counts_and_to_the_proportions(model):
    counts = thin_counts(COUNTS[:30], 0.05, np.random.default_rng(2))
    table = model.attribute_tokens(counts, min_count=0)
    by_word, by_topic = np.zeros(counts.shape), np.zeros((30, NUM_REQUESTED))
    np.add.at(by_word, (table.row, table.word.astype(int)), table.expected_count)
    np.add.at(by_topic, (table.row, table.topic), table.expected_count)
    assert_allclose(by_word, counts.toarray(), atol=1e-4)
    assert_allclose(by_topic, model.transform(counts) * counts.sum(axis=1)[:, None], atol=1e-4)


def test_topic_table_reports_coverage_and_both_means(model):
    table, proportions = model.topics().query("active"), model.transform(COUNTS)
    for row in table.itertuples():
        is_covered = (COUNTS.toarray()[:, list(map(int, row.words.split()))] > 0).sum(axis=1) >= 2
        column = proportions[:, row.topic]
        assert row.coverage == pytest.approx(column[is_covered].sum() / column.sum(), abs=1e-4)
        assert row.share == pytest.approx(column.mean(), abs=1e-5)
        assert row.token_share == pytest.approx(np.average(column, weights=COUNTS.sum(axis=1)), abs=1e-5)


def test_inactive_topics_have_zero_share_and_appear_in_no_result(model):
    table = model.topics()
    active = table.topic[table.active].tolist()
    assert sorted(match_true_topics(model)) == active
    assert (table[~table.active].words == "").all() and (table[~table.active].share == 0).all()
    assert not model.transform(COUNTS)[:, ~table.active].any() and not model.infer_theta(COUNTS)[:, ~table.active].any()
    assert model.effects(COUNTS, "group", metadata=METADATA).topic.unique().tolist() == active
    assert model.representative_documents(COUNTS).topic.unique().tolist() == active
    assert len(model.plot.topics().axes[0].patches) == NUM_TOPICS
    with pytest.raises(ScholarError, match="Topic 6 is inactive"):
        model.plot.topics([6])


def test_reliability_matches_the_squared_correlation_with_the_true_proportions(model):
    counts = thin_counts(COUNTS, 0.25, np.random.default_rng(3))
    order = np.argsort(match_true_topics(model))
    proportions = model.transform(counts)[:, :NUM_TOPICS]
    expected = np.corrcoef(proportions.T, PROPORTIONS[:, order].T).diagonal(NUM_TOPICS) ** 2
    assert_allclose(model.regression(counts, "group", metadata=METADATA).reliability, expected, atol=0.06)


@pytest.mark.parametrize("changes", [{"num_devices": 4}, {"feed": "streamed"}])
def test_proportions_do_not_depend_on_the_devices_or_the_feed(model, changes):
    fitted = dataclasses.replace(model.fitted_, settings=dataclasses.replace(model.fitted_.settings, **changes))
    assert_allclose(
        infer_topic_shares(fitted, EncodedDataset(Counts.from_scipy(COUNTS))), model.transform(COUNTS), atol=1e-5
    )


def test_save_preserves_read_out(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = Scholar.load(tmp_path / "model")
    assert_allclose(loaded.transform(COUNTS), model.transform(COUNTS))
    batch_counts, mixture = DenseCounts(COUNTS.toarray()), Mixture(**loaded.fitted_.mixture)
    assert_allclose(infer_proportions(mixture, batch_counts, COUNTS.sum(axis=1)), model.transform(COUNTS), atol=1e-5)


def test_theta_output_equals_infer_theta_and_refuses_attribution(model):
    with pytest.warns(ScholarWarning, match="inactive"):
        theta_model = Scholar(num_topics=NUM_REQUESTED, doc_topic_output="theta").fit(COUNTS)
    assert_allclose(theta_model.transform(COUNTS), model.infer_theta(COUNTS), atol=1e-6)
    with pytest.raises(ScholarError, match="doc_topic_output"):
        theta_model.attribute_tokens(COUNTS)
