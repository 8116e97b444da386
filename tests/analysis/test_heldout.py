"""Held-out metrics and predictions, against the paper's equations applied to the fitted variables."""

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from scholar_jax.analysis import heldout
from scholar_jax.errors import ScholarError
from scholar_jax.inference import predict
from tests.model import oracle, planted
from tests.model.planted import PARTIES, TEST, TOPICS, TRAIN


@pytest.fixture(scope="module")
def model():
    return planted.fit_recipe("paper")


@pytest.fixture(scope="module")
def oracle_model(model):
    """Return the settings and the variables in the oracle's format."""
    return model.settings, jax.tree.map(lambda array: np.asarray(array, float), model.variables)


@pytest.fixture(scope="module")
def metrics(model):
    return heldout.evaluate_model(model, planted.encode_held_out(model))


def make_unlabelled_documents(counts=TEST.counts, party=TEST.table.party):
    """Return documents in the oracle's format, with their labels masked."""
    centred = np.equal.outer(np.array(party), PARTIES) - [np.mean(TRAIN.table.party == name) for name in PARTIES]
    widths = {"categorical": 4, "real": 1, "multilabel": 2}
    labels = {kind: np.full((len(counts), width), np.nan) for kind, width in widths.items()}
    return oracle.Documents(counts.astype(float), centred, np.zeros((len(counts), 0)), labels)


def compute_mean_theta(oracle_model, documents):
    return oracle.softmax(oracle.compute_posterior(*oracle_model, documents)[0])


def test_perplexities_match_sampled_bound(oracle_model, metrics):
    noise = np.random.default_rng(7).normal(size=(200, len(TEST.counts), TOPICS))
    bounds, lengths = oracle.word_bound(*oracle_model, make_unlabelled_documents(), noise), TEST.counts.sum(axis=1)
    assert metrics["perplexity"] == pytest.approx(np.exp(-np.mean(bounds / lengths)), rel=2e-3)
    assert metrics["token_perplexity"] == pytest.approx(np.exp(-bounds.sum() / lengths.sum()), rel=2e-3)


def test_perplexities_weight_by_document_and_by_token(model):
    inputs = planted.encode_held_out(
        model, TEST._replace(counts=TEST.counts * np.resize([0, 1, 20], len(TEST.counts))[:, None])
    )
    rows = np.flatnonzero(inputs.counts.tokens)
    per_token = -predict.compute_word_bounds(model, inputs, rows) / inputs.counts.tokens[rows]
    actual = heldout.compute_perplexities(model, inputs)
    assert actual["perplexity"] == pytest.approx(np.exp(per_token.mean()))
    assert actual["token_perplexity"] == pytest.approx(
        np.exp(np.average(per_token, weights=inputs.counts.tokens[rows]))
    )
    with pytest.raises(ScholarError, match="No document"):
        heldout.compute_perplexities(model, inputs, np.array([0, 3]))


def test_completion_scores_second_half_given_first(model, oracle_model):
    rows = np.arange(len(TEST.counts))[::-3]  # checks that covariates follow the row order
    inputs = planted.encode_held_out(model)
    observed, held_out = (
        half.toarray() for half in heldout.split_tokens(inputs.counts.take(rows), np.random.default_rng(0))
    )
    documents = make_unlabelled_documents(observed, TEST.table.party.iloc[rows])
    log_p = oracle.log_softmax(
        oracle.compute_eta(*oracle_model, compute_mean_theta(oracle_model, documents), documents)
    )
    expected = np.exp(-(held_out * log_p).sum() / held_out.sum())
    assert heldout.compute_completion_perplexity(model, inputs, rows) == pytest.approx(expected, rel=1e-4)


def test_completion_is_within_5_percent_of_true_model():
    model = planted.fit_recipe("default")
    true_perplexity = np.exp(-(TEST.counts * np.log(TEST.probabilities)).sum() / TEST.counts.sum())
    assert (
        true_perplexity
        < heldout.compute_completion_perplexity(model, planted.encode_held_out(model))
        < 1.05 * true_perplexity
    )


def test_split_tokens_assigns_tokens_independently():
    counts = scipy.sparse.csr_array(np.tile(np.float32([2, 0, 0.5]), (4000, 1)))
    first, second = (half.toarray() for half in heldout.split_tokens(counts, np.random.default_rng(0)))
    assert_array_equal(first + second, counts.toarray())
    assert second.min() == 0
    assert_allclose(np.bincount(first[:, 0].astype(int)) / 4000, [0.25, 0.5, 0.25], atol=0.03)


def test_labels_are_predicted_by_eq_9_and_scored(model, oracle_model, metrics):
    expected = oracle.compute_label_expectations(
        oracle_model[1], compute_mean_theta(oracle_model, make_unlabelled_documents()), make_unlabelled_documents()
    )
    for actual, expected_output in zip(
        predict.predict_label_expectations(model, planted.encode_held_out(model)), expected, strict=True
    ):
        assert_allclose(actual, expected_output, atol=1e-4)
    training_scores, truth = TRAIN.table.score[TRAIN.table.index % 5 > 0], TEST.table
    error = np.mean((expected[1][:, 0] * training_scores.std(ddof=0) + training_scores.mean() - truth.score) ** 2)
    tags = [[tag in row for tag in "xy"] for row in truth.tags]
    scores = metrics["labels"]
    assert scores["theme"] == {"accuracy": np.mean(np.array(list("abcd"))[expected[0].argmax(axis=1)] == truth.theme)}
    assert scores["score"] == pytest.approx({"rmse": error**0.5, "r2": 1 - error / truth.score.var(ddof=0)}, rel=1e-3)
    assert scores["tags"] == {"accuracy": np.mean((expected[2] >= 0.5) == tags)}
    assert metrics["accuracy"] == scores["theme"]["accuracy"] > 0.7
    assert scores["score"]["r2"] > 0.6


def test_unlabelled_documents_are_not_scored(model):
    table = TEST.table.drop(columns="tags")
    table.loc[50:, ["theme", "score"]] = None
    partial_scores = heldout.compute_label_scores(
        model, planted.encode_held_out(model, TEST._replace(table=table)), np.arange(len(table))
    )
    first = heldout.compute_label_scores(model, planted.encode_held_out(model), np.arange(50))
    assert partial_scores == {name: pytest.approx(first[name]) for name in ("theme", "score")}


def test_held_out_labels_do_not_affect_inference(model, oracle_model, metrics):
    table = TEST.table.copy()
    table[["theme", "score", "tags"]] = table[["theme", "score", "tags"]].iloc[::-1].reset_index(drop=True)
    true_inputs, permuted_inputs = (
        planted.encode_held_out(model),
        planted.encode_held_out(model, TEST._replace(table=table)),
    )
    for read in (
        predict.infer_topic_shares,
        predict.predict_label_expectations,
        predict.predict_word_probabilities,
        predict.compute_word_bounds,
    ):
        jax.tree.map(assert_array_equal, read(model, true_inputs), read(model, permuted_inputs))
    permuted_metrics = heldout.evaluate_model(model, permuted_inputs)
    for name in ("perplexity", "completion_perplexity", "covariate_accuracy"):
        assert permuted_metrics[name] == metrics[name]
    # This encoder does respond to labels, so the checks above would detect a leak.
    labelled_documents = make_unlabelled_documents()._replace(
        labels=dict(zip(make_unlabelled_documents().labels, true_inputs.metadata.take(slice(None)).labels, strict=True))
    )
    assert (
        np.abs(
            compute_mean_theta(oracle_model, labelled_documents)
            - compute_mean_theta(oracle_model, make_unlabelled_documents())
        ).max()
        > 0.01
    )


def test_covariates_are_predicted_by_eq_10(model, oracle_model, metrics):
    # Short documents, so that many predictions are near ties. The first has no words.
    rng = np.random.default_rng(0)
    counts = rng.multinomial(np.minimum(np.arange(len(TEST.counts)), 4), TEST.probabilities)
    no_noise = np.zeros((1, 1, TOPICS))
    bounds = np.array(
        [
            oracle.word_bound(*oracle_model, make_unlabelled_documents(counts, [x] * len(counts)), no_noise)
            for x in PARTIES
        ]
    )
    predictions = predict.predict_covariate(
        model, planted.encode_held_out(model, TEST._replace(counts=counts)), "party"
    )
    assert_array_equal(predictions[1:], bounds.argmax(axis=0)[1:])
    assert PARTIES[predictions[0]] == TRAIN.table.party.mode()[0]
    assert metrics["covariate_accuracy"]["party"] > 0.9


def test_predict_labels_by_topic_recovers_planted_labels(model):
    by_topic = model.predict_labels_by_topic()
    planted_topic = model.topic_deviations[:, :60].reshape(TOPICS, TOPICS, 15).sum(axis=2).argmax(axis=1)
    assert_array_equal(by_topic["theme"].argmax(axis=1), planted_topic)
    assert_allclose(by_topic["score"][:, 0], np.where(planted_topic == 2, 70, 50), atol=6)
