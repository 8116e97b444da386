"""Model components that test_equations.py assumes or does not cover."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from scholar_jax.model import Context, Gaussian, LinearLogits, NormalPrior, encode
from scholar_jax.model.likelihood import compute_word_log_likelihood
from scholar_jax.model.priors import shift_prior
from tests.model import oracle
from tests.model.cases import WORDS, Case, jit_once

COVARIANCE = np.array([[2.0, 0.9, -0.4], [0.9, 1.0, 0.1], [-0.4, 0.1, 0.5]])
PRIOR = NormalPrior(np.array([0.3, -1.0, 0.2]), np.linalg.inv(COVARIANCE))
POSTERIOR = Gaussian(np.array([[1.0, 0.5, -0.5]]), np.log([[0.3, 1.5, 0.1]]))


def test_noise_and_dropout_have_expected_distributions_and_streams():
    @jit_once
    def draw():
        context, ones = Context(jax.random.key(0), train=True), jnp.ones((2000, 7))
        masks = [context.dropout(name, ones, 0.25) for name in "ab"]
        return context.normal("c", ones.shape), *masks, Context().dropout("a", ones, 0.25)

    noise, first, second, at_inference = jax.device_get(draw())
    assert_allclose([noise.mean(), noise.std()], [0, 1], atol=0.03)
    assert_allclose(np.unique(first), [0, 1 / 0.75])
    assert_allclose((first == 0).mean(axis=0), 0.25, atol=0.04)
    assert_allclose(np.corrcoef(np.hstack([first, second]).T), np.eye(14), atol=0.1)
    assert (at_inference == 1).all()


def test_kl_from_a_correlated_prior_matches_sampling():
    distribution = multivariate_normal(POSTERIOR.mean[0], np.exp(POSTERIOR.log_var[0]))
    draws = distribution.rvs(200_000, random_state=0)
    sampled = np.mean(distribution.logpdf(draws) - multivariate_normal(PRIOR.mean, COVARIANCE).logpdf(draws))
    assert_allclose(jit_once(NormalPrior.kl)(PRIOR, POSTERIOR), [sampled], rtol=0.01)


def test_prior_shift_updates_posterior_by_bayes_rule():
    prior, posterior = jax.device_get(jit_once(shift_prior)(PRIOR, POSTERIOR, np.array([[0.5, -0.2, 1.0]])))
    points = np.random.default_rng(0).normal(size=(20, 3))

    def compute_log_ratio(q, p):
        distribution = multivariate_normal(q.mean[0], np.exp(q.log_var[0]))
        return distribution.logpdf(points) - multivariate_normal(p.mean.ravel(), COVARIANCE).logpdf(points)

    assert_allclose(prior.mean, [[0.8, -1.2, 1.2]], rtol=1e-6)
    assert np.ptp(compute_log_ratio(posterior, prior) - compute_log_ratio(POSTERIOR, PRIOR)) < 1e-4


def test_dense_and_factored_logits_match_at_large_values():
    case, rng = Case(padding=1), np.random.default_rng(0)
    documents = case.make_documents()
    logits = LinearLogits(rng.normal(size=(10, 2)), rng.normal(size=(2, WORDS)), rng.normal(200, 1, WORDS))
    dense = logits.features @ logits.weights + logits.bias
    expected = [*(documents.counts * oracle.log_softmax(dense[:9])).sum(axis=1), 0]
    for form in (logits, dense):
        assert_allclose(jit_once(compute_word_log_likelihood)(form, case.make_batch(documents)), expected, rtol=1e-4)


def test_empty_document_posterior_equals_prior():
    case = Case({"alpha": 0.5}, prevalence=2, padding=1)
    batch = case.make_batch(case.make_documents())
    variables = case.make_variables(batch)
    mean, log_var = jax.device_get(jit_once(encode, static_argnums=0)(case.model, variables, batch))
    assert_allclose(mean[-1], batch.prevalence[-1] @ variables["params"]["prevalence"], rtol=1e-5)
    assert_allclose(np.exp(log_var[-1]), (3 - 1) / (0.5 * 3), rtol=1e-5)
