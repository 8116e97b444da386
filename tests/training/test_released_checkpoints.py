"""Checkpoints that a release wrote. The fixtures are never regenerated."""

import dataclasses
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from scholar_jax import Scholar
from scholar_jax.config import recipes
from scholar_jax.config.recorded import complete_recorded_values
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import ScholarWarning
from scholar_jax.workflows.fitting import plan_fit

VERSION_1 = Path(__file__).parent / "fixtures" / "checkpoints_v1"


@pytest.mark.parametrize(("recipe", "stage"), [("default", "shares"), ("paper", "training")])
def test_version_1_resume_matches_uninterrupted_fit(recipe, stage, tmp_path, monkeypatch):
    monkeypatch.setitem(recipes.PAPER, "momentum", 0.5)  # a later release may change a recipe
    expected = json.loads((VERSION_1 / "expected.json").read_text())[recipe]
    model = Scholar(**expected["settings"], checkpoint_dir=shutil.copytree(VERSION_1 / recipe, tmp_path / recipe))
    with pytest.warns(ScholarWarning, match=f"at step 100 of {stage}"):
        fitted = model.fit(VERSION_1 / "documents.csv").fitted_
    assert_allclose([run["words"] + run["kl"] for run in fitted.history], expected["losses"], rtol=1e-3)
    assert_allclose(fitted.topic_deviations, expected["topics"], atol=1e-3)
    assert not (tmp_path / recipe / "latest" / "checkpoint.json").exists()
    with pytest.warns(ScholarWarning, match="Resuming"):  # from the checkpoint that the resumed run wrote
        assert model.fit(VERSION_1 / "documents.csv").fitted_.history == fitted.history


def test_version_1_resume_preserves_dev_split():
    frame = pd.read_csv(VERSION_1 / "documents.csv")
    settings = Settings(**complete_recorded_values({"dev_fraction": 0.25, "recipe": "paper"}))
    corpus, _ = build_corpus(pd.concat([frame[["text"]]] * 2), settings)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(corpus.counts.distinct))
    assert set(plan_fit(corpus, settings).dev_rows) == set(rows[: math.ceil(len(rows) / 4)])
    grouped = plan_fit(corpus, dataclasses.replace(settings, group_copies=True)).dev_rows
    assert set(np.bincount(grouped % len(frame))) == {0, 2}
