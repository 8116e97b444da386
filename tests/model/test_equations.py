"""The loss, its gradients and the inference functions against a reference implementation of the paper."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from scholar_jax.model import Context, decode, encode, loss, predict_labels, word_bound
from tests.model import oracle
from tests.model.cases import Case, jit_once

ALL_LABELS = ("categorical", "real", "multilabel")
# The decoder's batchnorm goes through the features' covariance if there are over twice as many rows as features.
CASES = {
    "topics alone": Case(),
    "no background, no batchnorm, fixed vectors": Case(
        {"background": False, "anneal_fraction": 0, "word_vectors": "file", "dropout": 0, "topic_dropout": 0},
        counts="untransposed",
        padding=1,
    ),
    "no topics": Case({"num_topics": 0, "sparsity": 1}, covariates=2, labels=("real",), padding=2),
    "interactions, prevalence, sparsity": Case(
        {"interactions": True, "sparsity": 0.7, "alpha": (0.2, 1, 3), "word_vectors": "file", "train_word_vectors": 1},
        covariates=2,
        labels=("categorical",),
        prevalence=2,
        padding=2,
    ),
    "labels withheld from the encoder, interactions alone": Case(
        {"encode_labels": False, "interactions": True, "covariate_deviations": False, "alpha": 0.3},
        covariates=1,
        labels=("categorical",),
        rows=14,
        counts="dense",
    ),
    "everything": Case(
        {
            "interactions": True,
            "covariate_embedding_dim": 2,
            "label_embedding_dim": 2,
            "label_weight": 3,
            "hidden_layers": (5, 3),
            "num_samples": 2,
            "sparsity": 1,
            "sparse_weights": ("topics", "interactions"),
        },
        covariates=3,
        prevalence=1,
        labels=ALL_LABELS,
        padding=1,
        counts="dense",
    ),
    "a category by its levels": Case({"interactions": True}, covariates=5, category=True, padding=2),
    "the default recipe": Case(
        {"recipe": "default", "hidden_layers": (5,), "learn_prior": True, "interactions": True, "dropout": 0.1},
        covariates=2,
        prevalence=1,
        labels=ALL_LABELS,
        padding=1,
    ),
}
TOTAL_STEPS, STEPS_PER_EPOCH, NUM_DOCUMENTS = 40, 10, 90


@cache
def make_training_step(name):
    """Build a function from the step index to the package's gradient, loss terms, state and random draws."""
    case = CASES[name]
    settings, batch = case.settings, case.make_batch(case.make_documents())
    variables, rows = case.make_variables(batch), len(batch.tokens)
    width = len(variables["params"]["encoder"]["moments"]["kernel"]) if settings.num_topics else 0
    latent = (rows, settings.num_samples, settings.num_topics)

    @jit_once
    def run(variables, batch, step):
        context = Context(
            jax.random.key(5), step, TOTAL_STEPS, STEPS_PER_EPOCH, NUM_DOCUMENTS, train=True, reverse_mode_only=True
        )
        state = dict(variables)
        (total, (terms, state)), gradient = jax.value_and_grad(loss, 1, has_aux=True)(
            case.model, state.pop("params"), state, batch, context
        )
        draws = (
            context.normal("posterior", latent),
            context.dropout("encoder", jnp.ones((rows, width)), settings.dropout),
            context.dropout("latent", jnp.ones(latent), settings.topic_dropout),
        )
        return total, terms, gradient, state, [draw[: case.rows] for draw in draws]

    return variables, lambda step: jax.device_get(run(variables, batch, step))


def get_sparsity_variances(settings, variables, step):
    """τ: B² as each later epoch begins, and otherwise what was stored."""
    decoder = variables["params"]["decoder"]
    names = [name for name in settings.sparse_weights if name in decoder and settings.sparsity]
    if step in (10, 20, 30):
        return {name: np.maximum(decoder[name] ** 2, 1e-7) for name in names}
    return {name: 1 / variables["e_step"]["sparsity_prior"][name] for name in names}


@pytest.mark.parametrize("step", [0, 10, 35], ids=["all batchnorm", "annealing and an E-step", "annealed"])
@pytest.mark.parametrize("name", CASES)
def test_loss_gradients_and_state_match_oracle(name, step):
    settings, documents = CASES[name].settings, CASES[name].make_documents()
    variables, run = make_training_step(name)
    total, terms, gradient, state, draws = run(step)
    variances = get_sparsity_variances(settings, variables, step)
    moment = oracle.Moment(*(x.astype(float) for x in draws), step / TOTAL_STEPS, NUM_DOCUMENTS, variances)

    def compute_expected_terms():
        return oracle.compute_loss_terms(settings, variables, documents, moment)

    assert_allclose(terms, compute_expected_terms(), rtol=2e-5, atol=1e-6)
    assert_allclose(total, compute_expected_terms().sum(), rtol=2e-5)
    for (path, array), actual in zip(
        jax.tree.leaves_with_path(variables["params"]), jax.tree.leaves(gradient), strict=True
    ):
        slope = oracle.compute_finite_differences(lambda: compute_expected_terms().sum(), array)
        assert_allclose(actual, slope, rtol=1e-3, atol=1e-4 * max(np.abs(slope).max(), 1), err_msg=str(path))
    for matrix, tau in variances.items():
        assert_allclose(state["e_step"]["sparsity_prior"][matrix], 1 / tau, rtol=1e-5)
    if (
        settings.num_topics and settings.networks == "paper" and step == 0
    ):  # the first batch overwrites the initial statistics
        moments = oracle.compute_raw_moments(settings, variables, documents, moment.encoder_mask)
        stored = state["batch_stats"]["encoder"]["batchnorm"]
        assert_allclose([stored["mean"], stored["var"]], [moments.mean(axis=0), moments.var(axis=0)], 1e-4, 1e-5)


@pytest.mark.parametrize(
    "name", ["no topics", "interactions, prevalence, sparsity", "everything", "the default recipe"]
)
def test_inference_uses_stored_statistics_and_no_dropout(name):
    case = CASES[name]
    settings, model, documents = case.settings, case.model, case.make_documents()
    variables, batch = make_training_step(name)[0], case.make_batch(documents)
    noise = np.random.default_rng(2).normal(size=(4, len(batch.tokens), settings.num_topics))

    @jit_once
    def run(variables, batch):
        posterior = encode(model, variables, batch)
        shares = jax.nn.softmax(posterior.mean)
        words, labels = decode(model, variables, shares, batch), predict_labels(model, variables, shares, batch)
        return posterior.mean, jnp.exp(posterior.log_var), word_bound(model, variables, batch, noise), words, *labels

    mean, variance, _ = oracle.compute_posterior(settings, variables, documents)
    theta = oracle.softmax(mean)
    expected = (
        mean,
        variance,
        oracle.word_bound(settings, variables, documents, noise[:, : case.rows]),
        oracle.log_softmax(oracle.compute_eta(settings, variables, theta, documents)),
        *oracle.compute_label_expectations(variables, theta, documents),
    )
    for actual, reference in zip(jax.device_get(run(variables, batch)), expected, strict=True):
        assert_allclose(actual[: case.rows], reference, rtol=1e-4, atol=1e-5)


def test_loss_is_finite_with_padding_among_long_similar_documents():
    """The batchnorm maps the padding row to extreme values, and a weight of 0 times infinity is NaN."""
    case = Case({"dropout": 0}, prevalence=1, padding=1)
    documents = case.make_documents()
    batch = case.make_batch(documents._replace(counts=documents.counts + 2000))
    variables = case.make_variables(batch)

    @jit_once
    def run(variables, batch):
        state, context = dict(variables), Context(jax.random.key(0), train=True)
        return jax.value_and_grad(loss, 1, has_aux=True)(case.model, state.pop("params"), state, batch, context)

    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(run(variables, batch)))
