"""A custom training loop against `Scholar.fit`."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import scholar_jax as sj
from tests.speeches import QUICK, generate_speeches

TRAIN, NEW = generate_speeches(), generate_speeches(60, seed=1)
SETTINGS = QUICK | {"epochs": 10}


@pytest.mark.parametrize(
    ("recipe", "roles"), [("default", {"covariates": "party", "labels": "theme", "prevalence": "year"}), ("paper", {})]
)
def test_custom_loop_reproduces_fit(recipe, roles, tmp_path):
    dataset = sj.make_dataset(TRAIN, **roles)
    model = sj.make_model(dataset, recipe=recipe, seed=3, **SETTINGS)
    state, optimizer = sj.make_train_state(model, dataset, jax.random.key(3))
    train_step = jax.jit(partial(sj.step, model, optimizer))
    for batch in sj.iterate_batches(model, dataset):
        state, _ = train_step(state, batch)
    actual = sj.Scholar.from_variables(model, state.variables, dataset)
    expected = sj.Scholar(recipe=recipe, seed=3, **SETTINGS, **roles).fit(TRAIN)

    assert state.step == state.total_steps == 40
    for name in ("variables", "blind_encoder", "mixture", "summary"):
        jax.tree.map(
            partial(assert_allclose, atol=2e-3), getattr(actual.fitted_, name), getattr(expected.fitted_, name)
        )
    pd.testing.assert_frame_equal(actual.topics(), expected.topics(), atol=1e-3)
    actual.save(tmp_path)
    assert_allclose(sj.Scholar.load(tmp_path).transform(NEW), expected.transform(NEW), atol=1e-3)

    stacked = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), state.variables)
    with pytest.raises(sj.ScholarError, match=r"variables do not match model: .* is \(2, "):
        sj.Scholar.from_variables(model, stacked, dataset)
    with pytest.raises(sj.ScholarError, match="diverged"):
        sj.Scholar.from_variables(model, jax.tree.map(lambda leaf: np.nan * np.array(leaf), state.variables), dataset)


def test_batches_cover_each_count_once_in_each_epoch():
    counts = np.random.default_rng(0).poisson(2, (25, 6))
    dataset = sj.make_dataset(counts, vocabulary=list("abcdef"), extras={"row": pd.Series(range(25), range(25, 0, -1))})
    totals = np.zeros_like(counts, float)
    for batch in sj.iterate_batches(sj.make_model(dataset, num_topics=2, batch_size=7, epochs=3), dataset):
        np.add.at(totals, batch.extras["row"], batch.counts.dense())  # the indices must still be integers
    assert_allclose(totals, 3 * counts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda dataset: sj.make_model(dataset, num_topic=3), "Did you mean 'num_topics'"),
        (lambda dataset: sj.make_model(dataset, vocab_size=10), "pass it to make_dataset"),
        (lambda dataset: sj.make_model(dataset, epoch_choices=(1, 2)), "epoch_choices controls"),
        (lambda dataset: sj.iterate_batches(sj.make_model(dataset), sj.make_dataset(NEW, vocab_size=9)), "another"),
        (lambda dataset: sj.make_model(sj.make_dataset(NEW, extras={"id": np.full(60, 2**40)})), "beyond int32"),
        (lambda dataset: sj.make_model(sj.make_dataset(NEW, extras={"party": NEW.party})), "must be numeric"),
        (lambda dataset: sj.load_dataset("sotu", "test"), "no test split"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(sj.ScholarError, match=message):
        call(sj.make_dataset(NEW))


def test_every_public_name_is_importable():
    assert [getattr(sj, name).__name__ for name in sj.__all__] == sj.__all__
    assert {"text", "party", "year"} <= set(sj.load_dataset("sotu"))
