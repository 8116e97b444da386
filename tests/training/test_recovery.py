"""Training recovers planted parameters, is deterministic, and updates only trainable variables."""

from collections import deque

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment

from scholar_jax.config.settings import Settings
from scholar_jax.errors import ScholarWarning
from scholar_jax.inference import predict
from scholar_jax.model import Parts
from scholar_jax.workflows.fitting import fit_model
from tests.model import planted
from tests.model.planted import TEST, TOPICS, VOCABULARY

RECIPES = ["default", "paper"]


def compute_correlations(first, second):
    return np.corrcoef(first, second)[: len(first), len(first) :]


def match_topic_order(model):
    """Return the index of the fitted topic that matches each planted topic."""
    return linear_sum_assignment(compute_correlations(planted.DEVIATIONS, model.topic_deviations), maximize=True)[1]


def find_largest(values, n):
    return set(np.argsort(-values)[:n].tolist())


@pytest.mark.parametrize("recipe", RECIPES)
def test_topics_and_shares_are_recovered(recipe):
    model = planted.fit_recipe(recipe)
    order = match_topic_order(model)
    for truth, estimated in zip(planted.DEVIATIONS, model.topic_deviations[order], strict=True):
        assert find_largest(estimated, 10) <= find_largest(truth, 15) | set(
            range(70, 80)
        )  # with its interactions' words
        assert len(find_largest(estimated, 20) & find_largest(truth, 15)) >= 14
    shares = predict.infer_topic_shares(model, planted.encode_held_out(model))[:, order]
    assert compute_correlations(TEST.shares.T, shares.T).diagonal().min() > 0.85


@pytest.mark.parametrize("recipe", RECIPES)
def test_deviations_and_interactions_are_recovered(recipe):
    # Shares sum to 1, so only the sum of the two is identified: how the parties differ within each topic.
    model = planted.fit_recipe(recipe)
    pure = np.eye(TOPICS)[match_topic_order(model)]
    left, right = (
        model.compute_logits(pure, np.tile(c, (TOPICS, 1))) for c in model.metadata.covariates[0].get_level_vectors()
    )
    difference = left - right
    in_every_topic = np.median(difference, axis=0)
    assert find_largest(in_every_topic, 5) == set(range(60, 65))
    assert find_largest(-in_every_topic, 5) == set(range(65, 70))
    assert in_every_topic[60:65].mean() - in_every_topic[65:70].mean() == pytest.approx(3, abs=0.75)
    assert find_largest(difference[0] - difference[1:].mean(axis=0), 5) == set(range(70, 75))
    assert find_largest(difference[[0, 2, 3]].mean(axis=0) - difference[1], 5) == set(range(75, 80))


# The other tests share one small shape, so that few of them compile anything.
SMALL = planted.draw_sample(61, seed=3)
VECTORS = np.random.default_rng(0).normal(0, 0.1, (len(VOCABULARY), 8)).astype(np.float32)
TRACES = deque()  # a list would count as a changed global of the part, which compiles the step again


def count_traces(part, forward, batch, context):
    if context.train:
        TRACES.append(batch.labels is not None)
    return 0.0


def fit_small_model(sample=SMALL, **options):
    settings = Settings(recipe="paper", num_topics=TOPICS, batch_size=16, **{"epochs": 30} | options)
    return fit_model(sample.to_corpus(), settings, parts=Parts(loss_terms=(count_traces,)))


def are_identical(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def write_vectors(path, words):
    path.write_text("".join(f"{VOCABULARY[i]} {' '.join(map(str, VECTORS[i]))}\n" for i in reversed(range(words))))
    return str(path)


@pytest.fixture(scope="module")
def supervised(tmp_path_factory):
    """Options with labels and trainable word vectors, their fit, and how often it traced the step."""
    vectors = write_vectors(tmp_path_factory.mktemp("vectors") / "vectors.txt", len(VOCABULARY))
    options, before = {"labels": "theme", "word_vectors": vectors, "train_word_vectors": True}, len(TRACES)
    return options, fit_small_model(**options).fitted, len(TRACES) - before


def test_step_compiles_once(supervised):
    # 61 documents in batches of 16, for 120 steps: the batches are unequal, and so are the runs of steps.
    options, _, traces = supervised
    before = len(TRACES)
    fit_small_model(**options)
    assert (traces, len(TRACES) - before) == (1, 0)


def test_fit_is_determined_by_seed(supervised):
    options, model, _ = supervised
    assert are_identical(fit_small_model(**options).fitted.variables, model.variables)
    assert not np.allclose(
        fit_small_model(**options, seed=1).fitted.topic_deviations, model.topic_deviations, atol=0.01
    )


def test_trainable_word_vectors_are_initialized_from_file_and_updated(supervised):
    trained = supervised[1].variables["params"]["encoder"]["word_embeddings"]
    assert np.abs(trained - VECTORS).mean() > 0.005
    assert np.corrcoef(trained.ravel(), VECTORS.ravel())[0, 1] > 0.5


def test_retraining_updates_only_encoder_without_labels(supervised):
    options, model, _ = supervised
    before = len(TRACES)
    retrained = fit_small_model(**options, retrain_encoder=True).fitted.variables
    changed = [
        name for name, old in model.variables["params"].items() if not are_identical(old, retrained["params"][name])
    ]
    assert changed == ["encoder"]
    assert are_identical(retrained["constants"], model.variables["constants"])
    assert list(TRACES)[before:] == [False]


@pytest.fixture(scope="module")
def epoch_selection(tmp_path_factory):
    """A fit with fixed vectors for most words, and a choice of epochs whose best is neither first nor last."""
    vectors = write_vectors(tmp_path_factory.mktemp("vectors") / "vectors.txt", 80)
    options = {"word_vectors": vectors, "learning_rate": 0.02}
    with pytest.warns(ScholarWarning, match="lacks 20 of 100 words"):
        choice = fit_small_model(planted.draw_sample(80, seed=3), epoch_choices=(1, 60, 2), **options)
        direct = fit_small_model(planted.draw_sample(80, seed=3), epochs=60, **options)
    return choice, direct.fitted


def test_selected_epoch_count_is_refitted_on_all_documents(epoch_selection):
    choice, direct = epoch_selection
    scores = choice.dev["score_by_epochs"]
    assert scores["60"] == -choice.dev["perplexity"] > max(scores["1"], scores["2"])
    assert (choice.dev["documents"], choice.dev["epochs"], choice.fitted.settings.epochs) == (16, 60, 60)
    assert are_identical(choice.fitted.variables, direct.variables)


def test_fixed_word_vectors_are_unchanged_and_missing_vectors_are_centered(epoch_selection):
    variables = epoch_selection[1].variables
    fixed = variables["constants"]["encoder"]["word_embeddings"]
    assert "word_embeddings" not in variables["params"]["encoder"]
    assert_array_equal(fixed[:80], VECTORS[:80])
    assert_allclose([fixed[80:].mean(), fixed[80:].std()], [0, 0.1], atol=0.025)


def test_background_equals_log_add_one_frequencies(supervised):
    totals = SMALL.counts.sum(axis=0) + 1
    assert_allclose(supervised[1].background, np.log(totals / totals.sum()), rtol=1e-6)
