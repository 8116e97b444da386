"""Training a large vocabulary's rare words in classes."""

import dataclasses
import signal
from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from scholar_jax.config.recipes import apply_recipe
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import Interrupted, ScholarWarning
from scholar_jax.inference.fitted import build_model
from scholar_jax.inference.predict import compute_word_bounds, infer_theta
from scholar_jax.metadata.encoder import MetadataEncoder
from scholar_jax.model import Parts
from scholar_jax.training.word_classes import choose_shortlist_size, select_shortlist
from scholar_jax.workflows.fitting import fit_model
from tests.training import case

NUM_DOCUMENTS, NUM_TOPICS, NUM_FREQUENT, NUM_WORDS = 900, 3, 30, 330
THEME, PARTY = np.arange(NUM_DOCUMENTS) % NUM_TOPICS, np.arange(NUM_DOCUMENTS) // NUM_TOPICS % 2
WORD_THEME = np.arange(NUM_WORDS) % NUM_TOPICS
PARTISAN_WORDS = np.arange(300, 330)  # rare, of no theme, and used only by party 1
SETTINGS = Settings(num_topics=NUM_TOPICS, covariates=("party",), shortlist_size=NUM_FREQUENT, epochs=30)


def generate_corpus(seed):
    rates = np.where(THEME[:, None] == WORD_THEME, 1, 0.05) * np.where(np.arange(NUM_WORDS) < NUM_FREQUENT, 2, 0.2)
    rates[:, PARTISAN_WORDS] = 0.15 * PARTY[:, None]
    counts = scipy.sparse.csr_array(np.random.default_rng(seed).poisson(rates))
    metadata, vocabulary = pd.DataFrame({"party": np.array(["a", "b"])[PARTY]}), [f"w{x}" for x in range(NUM_WORDS)]
    return build_corpus(counts, SETTINGS, vocabulary=vocabulary, metadata=metadata)[0]


def run_fit(on_progress=lambda progress: None, **changes):
    return fit_model(generate_corpus(0), dataclasses.replace(SETTINGS, **changes), on_progress=on_progress).fitted


fit_reference = cache(run_fit)


def test_rare_words_get_their_own_topic_and_covariate_deviations():
    fitted = fit_reference()
    topic_of_theme = fitted.topic_deviations[:, :NUM_TOPICS].argmax(axis=0)
    assert sorted(topic_of_theme) == [0, 1, 2]
    assert (fitted.topic_deviations.argmax(axis=0) == topic_of_theme[WORD_THEME])[:300].mean() > 0.99
    by_party = fitted.variables["params"]["decoder"]["covariates"]
    assert set(np.argsort(by_party[0] - by_party[-1])[:30]) == set(PARTISAN_WORDS)


def test_word_classes_fit_heldout_documents_as_well_as_exact_training():
    tied, exact = fit_reference(), run_fit(shortlist_size=0)
    assert jax.tree.map(np.shape, tied.variables) == jax.tree.map(np.shape, exact.variables)
    assert not np.allclose(tied.topic_deviations, exact.topic_deviations, atol=0.01)
    assert_allclose(tied.background, exact.background)
    inputs = exact.encode_corpus(generate_corpus(1), "covariates")
    assert compute_word_bounds(tied, inputs).sum() == pytest.approx(compute_word_bounds(exact, inputs).sum(), rel=0.01)
    assert np.corrcoef(infer_theta(tied, inputs).ravel(), infer_theta(exact, inputs).ravel())[0, 1] > 0.98


def test_resident_dense_feed_on_two_devices_matches_sparse_feed():
    assert case.compute_distance(run_fit(feed="resident", num_devices=2), fit_reference()) < 1e-3


def test_interrupted_fit_resumes_with_the_same_classes(tmp_path):
    with pytest.raises(Interrupted):
        run_fit(lambda progress: progress.step == 50 and signal.raise_signal(signal.SIGTERM), checkpoint_dir=tmp_path)
    with pytest.warns(ScholarWarning, match="Resuming"):
        case.assert_identical(run_fit(checkpoint_dir=tmp_path), fit_reference())


def test_shortlist_holds_keywords_before_frequent_words():
    background, indicators = np.log([0.4, 0.1, 0.3, 0.05, 0.15]), np.array([[0, 0, 0, 1, 0]])
    assert select_shortlist(background, 3, None).tolist() == [0, 2, 4]
    assert select_shortlist(background, 3, indicators).tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("num_words", "changes", "parts", "expected"),
    [
        (5000, {}, Parts(), 0),
        (40_000, {}, Parts(), 4096),
        (5000, {"num_topics": 250}, Parts(), 2048),
        (40_000, {"recipe": "paper"}, Parts(), 0),
        (40_000, {"sparsity": 1}, Parts(), 0),
        (40_000, {}, Parts(decoder=print), 0),
    ],
)
def test_word_classes_apply_only_to_large_builtin_models(num_words, changes, parts, expected):
    settings = apply_recipe(Settings(**{"num_topics": 50} | changes), 50_000, 5e6)
    assert choose_shortlist_size(build_model(settings, num_words, MetadataEncoder(), parts), settings) == expected
