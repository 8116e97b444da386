"""The scripts of experiments/examples, on documents whose topics come in correlated pairs."""

import runpy
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import scholar_jax as sj
from scholar_jax import Scholar, ScholarWarning
from tests.cli.commands import run_successfully

TOPICS = 6
COVARIANCE = 2 * np.kron(np.eye(3), [[1, 0.7], [0.7, 1]])
WORDS = np.array([f"word{topic}{word}" for topic in "abcdef" for word in "abcdefghijklmno"])


@pytest.fixture
def example(tmp_path, monkeypatch, request):
    """Run a script, and return its global variables."""
    rng = np.random.default_rng(0)
    shares = softmax(rng.multivariate_normal(np.zeros(TOPICS), COVARIANCE, 1500), axis=1)
    counts = rng.multinomial(100, softmax(5 * shares.repeat(15, axis=1), axis=1))
    pd.DataFrame({"text": [" ".join(WORDS.repeat(row)) for row in counts]}).to_parquet(data := tmp_path / "a.parquet")
    monkeypatch.setattr(sys, "argv", ["", str(data), str(TOPICS), str(tmp_path / "checkpoints")])
    return lambda name: runpy.run_path(str(request.config.rootpath / "experiments" / "examples" / f"{name}.py"))


def test_correlated_prior_recovers_correlations_and_resumes(example):
    script = example("correlated_prior")
    model = script["model"]
    planted = ["abcdef".index(model.vocabulary_[word][4]) for word in model.components_.argmax(axis=1)]
    assert sorted(planted) == list(range(TOPICS))
    # Centred, independent topics would all correlate by −0.2, and the planted ones by 0.58 or −0.40.
    paired = COVARIANCE[np.ix_(planted, planted)] > 0
    assert script["correlation"][paired].min() > 0.2
    assert script["correlation"][~paired].max() < -0.2
    with pytest.warns(ScholarWarning, match="Resuming"):
        assert_array_equal(example("correlated_prior")["correlation"], script["correlation"])


def test_custom_encoder_uses_embedding_and_reloads(example, tmp_path):
    script = example("document_embedding")
    model, texts = script["model"], script["texts"]
    matching_extras, reversed_extras = {"embedding": script["embedding"]}, {"embedding": script["embedding"][::-1]}
    shares = model.transform(texts, extras=matching_extras)
    assert np.abs(shares - model.transform(texts, extras=reversed_extras)).mean() > 0.01
    assert model.perplexity(texts, extras=matching_extras) < 0.99 * model.perplexity(texts, extras=reversed_extras)
    assert (tmp_path / "checkpoints" / "latest").exists()
    model.save(tmp_path / "model")
    assert_allclose(
        Scholar.load(tmp_path / "model", model.parts).transform(texts, extras=matching_extras), shares, atol=1e-6
    )


def test_eight_seeds_differ_and_best_recovers_topics(example, monkeypatch):
    monkeypatch.setattr(sj, "make_model", partial(sj.make_model, epochs=3))
    script = example("eight_seeds")
    estimator = script["estimator"]
    assert len(set(script["losses"].tolist())) == 8
    assert sorted(estimator.vocabulary_[word][4] for word in estimator.components_.argmax(axis=1)) == list("abcdef")


def test_launcher_trains_its_decoder_from_the_flagfile(example, tmp_path, monkeypatch, request):
    directory = request.config.rootpath / "experiments" / "examples"
    monkeypatch.syspath_prepend(directory)
    flags = f"--flagfile={directory / 'launcher.flags'}", f"--data={sys.argv[1]}", "--epochs=2", "--noreport"
    run_successfully("train", *flags, f"--output_dir={tmp_path / 'out'}")
    model = Scholar.load(tmp_path / "out", example("launcher")["PARTS"])
    expected = softmax(model.background_ + model.fitted_.variables["params"]["decoder"]["topics"], axis=1)
    assert_allclose(np.exp(model.background_ + model.components_), expected, rtol=1e-4)
