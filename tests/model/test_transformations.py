"""JAX's transformations of the functional core, each against finite differences or the untransformed function."""

import dataclasses
from functools import cache, partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import scholar_jax as sj
from scholar_jax.model import DenseCounts, additive_decoder
from scholar_jax.model.decoder import to_dense_logits
from scholar_jax.model.likelihood import compute_word_log_likelihood
from tests.model import oracle
from tests.model.cases import WORDS, Case, jit_once

COUNTS = np.random.default_rng(0).poisson(1.5, (15, WORDS))
DATASET = sj.make_dataset(COUNTS)
SIZES = {"num_topics": 3, "embedding_dim": 4, "hidden_layers": (), "epochs": 3, "prune_topics": False}
SGD = optax.sgd(1.0)  # so that an update is the gradient, at its own scale


def assert_trees_close(actual, expected, tolerance=1e-4):
    jax.tree.map(partial(assert_allclose, rtol=tolerance, atol=tolerance), actual, expected)


def decode_densely(*args):
    return to_dense_logits(additive_decoder(*args))


def replace_counts(batch, values):
    if isinstance(batch.counts, DenseCounts):
        counts = DenseCounts(values)
    else:
        counts = dataclasses.replace(batch.counts, by_document=batch.counts.by_document._replace(data=values))
    return batch._replace(counts=counts, tokens=counts.dense().sum(axis=1))


@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_word_bound_derivatives_in_the_counts_match_finite_differences(layout):
    case = Case(counts=layout)
    documents = case.make_documents()
    batch, noise = case.make_batch(documents), np.random.default_rng(2).normal(size=(1, case.rows, 3))
    variables = case.make_variables(batch)
    expected = oracle.compute_finite_differences(
        lambda: oracle.word_bound(case.settings, variables, documents, noise).sum(), documents.counts
    )
    if layout == "sparse":
        values, expected = batch.counts.by_document.data, expected[documents.counts > 0]
    else:
        values = batch.counts.array

    def compute_bound(values):
        return sj.word_bound(case.model, variables, replace_counts(batch, values), noise).sum()

    reverse, forward = jit_once(lambda x: (jax.grad(compute_bound)(x), jax.jacfwd(compute_bound)(x)))(values)
    assert_trees_close((reverse[: len(expected)], forward[: len(expected)]), (expected, expected), 1e-3)


def test_custom_gradients_in_the_counts_match_dense_autodiff():
    case, rng = Case(), np.random.default_rng(0)
    batch = case.make_batch(case.make_documents())
    embeddings, weights = (rng.normal(0, 0.3, shape).astype(np.float32) for shape in ((WORDS, 2), (2, WORDS)))

    def compute_sparse(values):
        changed = replace_counts(batch, values)
        logits = sj.model.LinearLogits(changed.counts @ embeddings, weights, np.zeros(WORDS, np.float32))
        return compute_word_log_likelihood(logits, changed, reverse_mode_only=True).sum()

    def compute_dense(values):
        counts = replace_counts(batch, values).counts.dense()
        return (counts * jax.nn.log_softmax(counts @ embeddings @ weights)).sum()

    values = batch.counts.by_document.data
    assert_trees_close(*jit_once(lambda x: (jax.grad(compute_sparse)(x), jax.grad(compute_dense)(x)))(values))


@cache
def take_reference_step(recipe):
    """Return a model, its first state, and the result of one step on one device."""
    model = sj.make_model(DATASET, recipe=recipe, sparsity=0.1, **SIZES)
    state, _ = sj.make_train_state(model, DATASET, jax.random.key(0), optimizer=SGD)
    state = jax.device_get(state)
    result = jit_once(partial(sj.step, model, SGD))(state, next(sj.iterate_batches(model, DATASET)))
    return model, state, jax.device_get(result)


@pytest.mark.parametrize(
    ("transformation", "recipe", "decoder"),
    [
        ("pmap", "default", additive_decoder),
        ("shard_map", "default", additive_decoder),
        ("shard_map", "paper", additive_decoder),
        ("shard_map", "paper", decode_densely),
    ],
)
def test_sharded_step_matches_one_device(transformation, recipe, decoder):
    model, state, expected = take_reference_step(recipe)
    batch = next(sj.iterate_batches(model, DATASET, num_devices=2))
    step = partial(sj.step, model.clone(parts=sj.Parts(decoder=decoder)), SGD, axis_name="data")
    if transformation == "pmap":
        sharded = jax.pmap(step, "data", in_axes=(None, 0), out_axes=None)
    else:
        sharded = jax.shard_map(
            lambda state, batch: step(state, jax.tree.map(lambda leaf: leaf[0], batch)),
            mesh=Mesh(jax.devices()[:2], ("data",)),
            in_specs=(PartitionSpec(), PartitionSpec("data")),
            out_specs=PartitionSpec(),
        )
        sharded = jit_once(sharded)
    assert_trees_close(sharded(state, batch), expected)


def test_jvp_of_the_loss_matches_the_gradient_of_a_step():
    model, state, (stepped, _) = take_reference_step("paper")
    rng, batch = np.random.default_rng(0), next(sj.iterate_batches(model, DATASET))
    direction = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), state.params)
    context = sj.Context(jax.random.key(0), 0, state.total_steps, 1, len(COUNTS), train=True)
    compute_loss = lambda params: sj.loss(model, params, state.state, batch, context)[0]  # noqa: E731
    actual = jit_once(lambda params: jax.jvp(compute_loss, (params,), (direction,))[1])(state.params)
    products = jax.tree.map(lambda old, new, x: np.sum((old - new) * x), state.params, stepped.params, direction)
    assert_allclose(actual, sum(jax.tree.leaves(products)), rtol=1e-3)


def test_vmap_over_seeds_matches_separate_runs():
    model, _, expected = take_reference_step("default")
    batch = next(sj.iterate_batches(model, DATASET))

    def train(key):
        return sj.step(model, SGD, sj.make_train_state(model, DATASET, key, optimizer=SGD)[0], batch)

    results = jax.device_get(jit_once(jax.vmap(train))(jax.vmap(jax.random.key)(np.array([5, 0]))))
    assert_trees_close(jax.tree.map(lambda leaf: leaf[1], results), expected)
    assert abs(np.diff(results[1].words).item()) > 1e-3


def test_vmap_over_sparse_batches_matches_dense_products():
    batch = next(sj.iterate_batches(take_reference_step("default")[0], DATASET, num_devices=2))
    matrix = np.random.default_rng(0).normal(size=(WORDS, 3)).astype(np.float32)
    assert_trees_close(*jit_once(jax.vmap(lambda counts: (counts @ matrix, counts.dense() @ matrix)))(batch.counts))


def test_rbg_keys_give_distinct_standard_normal_streams():
    @jit_once
    def draw(seed):
        key = jax.random.key(seed, impl="rbg")
        state = sj.init({"params": {}}, SGD, key, num_documents=1, steps_per_epoch=1, total_steps=1)
        return state.key, jnp.stack([sj.Context(key).normal(name, (4000,)) for name in "ab"])

    (key_data, first), (_, second) = draw(0), draw(1)
    assert_allclose(np.cov(np.vstack([first, second])), np.eye(4), atol=0.08)
    _, state, _ = take_reference_step("paper")
    assert (key_data.shape, key_data.dtype) == (state.key.shape, state.key.dtype)


def test_fit_in_float64_matches_float32(tmp_path):
    options = SIZES | {"start": "spectral", "embedding_dim": 3}
    expected = sj.Scholar(**options).fit(COUNTS)
    jax.config.update("jax_enable_x64", True)  # the context manager would not reach the threads that compile
    try:
        actual = sj.Scholar(**options).fit(COUNTS)
        assert {leaf.dtype for leaf in jax.tree.leaves(actual.fitted_.variables)} == {np.dtype(float)}
        proportions, perplexity = actual.transform(COUNTS), actual.perplexity(COUNTS)
    finally:
        jax.config.update("jax_enable_x64", False)
    assert_allclose(proportions, expected.transform(COUNTS), atol=0.05)  # the two draw different noise
    assert_allclose(perplexity, expected.perplexity(COUNTS), rtol=0.05)


def test_optimizer_receives_the_loss():
    model, state, (expected, terms) = take_reference_step("paper")
    optimizer = optax.chain(SGD, optax.contrib.reduce_on_plateau())
    state = state._replace(optimizer_state=optimizer.init(state.params))
    actual, _ = jit_once(partial(sj.step, model, optimizer))(state, next(sj.iterate_batches(model, DATASET)))
    assert_allclose(actual.optimizer_state[1].best_value, sum(terms), rtol=1e-5)
    assert_trees_close(actual.params, expected.params)


class DropoutTerm(nn.Module):
    """The fraction of 2,000 ones that dropout keeps."""

    @nn.compact
    def __call__(self, forward, batch, context):
        return (nn.Dropout(0.3, deterministic=not context.train)(jnp.ones(2000)) > 0).mean()


class MixtureDecoder(nn.Module):
    projection: nn.Module

    @nn.compact
    def __call__(self, part, shares, batch, context):
        topics = self.param("topics", nn.initializers.zeros, (shares.shape[1], part.sizes.words))
        return jnp.log(shares @ nn.softmax(topics)) + self.projection(shares)


def test_flax_modules_and_dropout_work_as_parts():
    parts = sj.Parts(decoder=MixtureDecoder(nn.Dense(WORDS)), loss_terms=(DropoutTerm(),))
    model = sj.make_model(DATASET, parts=parts, topic_precision=0, embedding_precision=0, num_samples=2, **SIZES)
    state, _ = sj.make_train_state(model, DATASET, jax.random.key(0), optimizer=SGD)
    batch, decoder = next(sj.iterate_batches(model, DATASET)), jax.device_get(state.params["decoder"])
    assert_array_equal(decoder["topics"], take_reference_step("default")[1].params["decoder"]["topics"])

    shares = np.random.default_rng(0).dirichlet(np.ones(3), len(COUNTS))
    logits = np.log(shares @ oracle.softmax(decoder["topics"])) + shares @ decoder["projection"]["kernel"]
    actual = jit_once(sj.decode, static_argnums=0)(model, state.variables, shares, batch)
    assert_allclose(actual, oracle.log_softmax(logits), atol=1e-5)

    step = jit_once(partial(sj.step, model, SGD))
    keep_rates = [float(step(state._replace(step=np.int32(index)), batch)[1].penalties) for index in range(3)]
    assert_allclose(keep_rates, 0.7, atol=0.04)
    assert len(set(keep_rates)) == 3
