"""Similar corpora share their compiled programs."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest

from scholar_jax import Scholar
from scholar_jax.data.datasets import dataset_paths
from scholar_jax.model import generic
from scholar_jax.training import runner
from tests.training import case


def test_fits_of_300_310_and_330_documents_compile_once(caplog):
    frame, compilation_counts, models = pd.read_parquet(dataset_paths("sotu")[0]).sample(940, random_state=0), [], []
    jax.config.update("jax_log_compiles", True)  # not the context manager, which a compiling thread would miss
    try:
        for documents in np.split(frame.text.to_numpy(), [300, 610]):
            caplog.clear()
            models.append(Scholar(num_topics=7, epochs=10).fit(list(documents)))
            models[-1].transform(list(documents))
            models[-1].perplexity(list(documents))
            compilation_counts.append(sum(line.startswith("Compiling") for line in caplog.messages))
    finally:
        jax.config.update("jax_log_compiles", False)
    assert len({len(model.vocabulary_) for model in models}) > 1
    assert compilation_counts[0] > 0
    assert compilation_counts[1:] == [0, 0]


@pytest.mark.filterwarnings("ignore::scholar_jax.errors.ScholarWarning")
def test_padding_does_not_change_a_fit(monkeypatch):
    padded = case.fit_reference("default")
    assert generic.generalize_model(padded.model).model.sizes.words > len(padded.vocabulary)
    monkeypatch.setattr("scholar_jax.training.runner.describe_optimizer", lambda optimizer: None)
    assert case.compute_distance(case.run_fit("default").fitted, padded) < 1e-4


@pytest.mark.filterwarnings("ignore::scholar_jax.errors.ScholarWarning")
def test_later_stages_reuse_the_main_program_with_the_same_result(monkeypatch):
    settings = {"covariates": "party", "prevalence": "score", "encode_labels": True, "retrain_encoder": True}
    programs, compile_steps = set(), runner._compile_steps
    monkeypatch.setattr(runner, "_compile_steps", lambda *key: programs.add(key) or compile_steps(*key))
    shared = case.run_fit("default", **settings).fitted
    assert {row["stage"] for row in shared.history} == {"training", "encoder", "shares"}
    assert len(programs) == 1
    assert compile_steps(*programs.pop())._cache_size() == 1
    monkeypatch.setattr(runner, "_MAX_SHARED_SECONDS", 0)
    separate = case.run_fit("default", **settings).fitted
    assert len(programs) == 2
    assert case.compute_distance(shared, separate) < 1e-4
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-4), shared.blind_encoder, separate.blind_encoder)
