"""Corpora whose size or order has broken other topic models."""

import numpy as np
import pytest

from scholar_jax import Scholar
from tests.speeches import QUICK, THEMES, compute_purity, generate_speeches

NEW = generate_speeches(60, seed=1)


@pytest.mark.parametrize("documents", [61, 40], ids=["one more than a batch", "fewer than a batch"])
def test_fit_handles_batch_remainders_with_batchnorm(documents):
    model = Scholar(**QUICK | {"epochs": 300, "momentum": 0.9}, recipe="paper").fit(generate_speeches(documents))
    assert compute_purity(model.transform(NEW), NEW.theme) > 0.9


def test_fit_quality_is_equal_for_sorted_and_shuffled_rows():
    shuffled, ordered = (
        Scholar(**QUICK).fit(frame) for frame in (generate_speeches(), generate_speeches().sort_values("theme"))
    )
    assert ordered.perplexity(NEW) == pytest.approx(shuffled.perplexity(NEW), rel=0.03)
    assert compute_purity(ordered.transform(NEW), NEW.theme) > 0.95


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_fit_handles_very_short_and_very_long_documents(recipe):
    texts = generate_speeches().text.tolist()
    texts[:3] = (" ".join(words[:9] * 20_000) for words in THEMES.values())
    model = Scholar(**QUICK, recipe=recipe)
    shares = model.fit_transform(texts)
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-5)
    assert np.isfinite(model.components_).all() and np.isfinite(model.perplexity(texts))


def test_fit_recovers_words_of_350_covariate_levels():
    frame = generate_speeches(1400)
    frame["speaker"] = frame.party + (frame.index % 175).astype(str)
    model = Scholar(**QUICK | {"epochs": 15}, covariates="speaker").fit(frame)
    assert frame.speaker.nunique() > 340
    word, left = model.vocabulary_.index("comrades"), frame.party == "left"
    as_others = model.word_probabilities(frame.assign(text=NEW.text[0]))[:, word]
    assert as_others[left].mean() > 2 * as_others[~left].mean()
