"""What can be checked of the accelerators' code paths without an accelerator."""

import re
from functools import partial

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import scholar_jax as sj
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.data.loader import densify_batch
from scholar_jax.distributed import arrays
from scholar_jax.model import DenseCounts, LinearLogits, sparse_ops
from scholar_jax.model.likelihood import compute_sample_log_likelihoods, compute_word_log_likelihood
from scholar_jax.model.proportions import count_expected_tokens, infer_proportions
from scholar_jax.training import runner
from scholar_jax.training.word_classes import WORD_CLASSES
from tests.training import case
from tests.training.test_word_classes import fit_reference, run_fit


@pytest.fixture
def accelerator(monkeypatch):
    """Make the start, the rare words and the summary compile for the default device, as on an accelerator."""
    monkeypatch.setattr(arrays, "has_accelerator", lambda: True)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_step_and_inference_lower_for_cuda_and_tpu(recipe, monkeypatch):
    fitted = case.fit_reference(recipe)
    monkeypatch.setattr(sparse_ops, "is_on_cpu", lambda: False)
    inputs = fitted.encode_corpus(case.get_corpus(), "covariates", "prevalence", "labels")
    sparse, optimizer = inputs.pack(np.arange(16), 2048), optax.adam(0.01)
    state = sj.init(fitted.variables, optimizer, jax.random.key(0), num_documents=9, steps_per_epoch=1, total_steps=9)

    @jax.jit
    def run(state, sparse):
        dense, noise = densify_batch(sparse), np.zeros((2, 16, 4), np.float32)
        outputs = [sj.step(fitted.model, optimizer, state, dense)]
        for batch in (dense, sparse):
            outputs += [sj.word_bound(fitted.model, state.variables, batch, noise)]
            if fitted.mixture:
                outputs += [infer_proportions(fitted.mixture_on_device, batch.counts, batch.tokens)]
        return outputs

    exported = jax.export.export(run, platforms=("cuda", "tpu"))(state, sparse)
    assert exported.platforms == ("cuda", "tpu")
    assert not re.findall(r"custom_call @(\w*(?:cpu|callback)\w*)", exported.mlir_module())


def test_compiled_start_and_summary_match_numpy(request):
    expected = fit_reference()
    request.getfixturevalue("accelerator")
    actual = run_fit()
    assert WORD_CLASSES not in actual.variables
    assert case.compute_distance(actual, expected) < 1e-3
    for name in ("share", "word_scores", "coverage", "npmi"):
        assert_allclose(actual.summary[name], expected.summary[name], atol=1e-3)


def test_chunked_sparse_products_match_dense_products(monkeypatch):
    monkeypatch.setattr(sparse_ops, "is_on_cpu", lambda: False)
    monkeypatch.setattr(sparse_ops, "_MAX_GATHERED_VALUES", 3 * 37)
    counts, rng = case.get_corpus().counts, np.random.default_rng(0)
    packed, dense = EncodedDataset(counts).pack(np.arange(9), 700).counts, counts.take(np.arange(9)).toarray()
    left, right = rng.random((9, 3), np.float32), rng.random((counts.num_words, 3), np.float32)
    actual = jax.jit(count_expected_tokens)(packed, left, right)
    assert_allclose(actual, left * (dense / (left @ right.T) @ right), rtol=1e-5)


def count_transfers(monkeypatch, epochs):
    """Return the sizes of the arrays that a fit copies to the device, and of those that it copies back.

    JAX's transfer guard sees neither the arguments of a compiled call nor reads of a CPU's buffers.
    """
    uploads, downloads, compile_steps = [], [], runner._compile_steps

    def record_sizes(sizes, kind, function):
        def run(*arguments, **keywords):
            leaves = jax.tree.leaves(arguments)
            sizes.extend(x.size for x in leaves if isinstance(x, kind) and not isinstance(x, jax.core.Tracer))
            return function(*arguments, **keywords)

        return run

    with monkeypatch.context() as patch:
        record_uploads = partial(record_sizes, uploads, np.ndarray | np.generic)
        patch.setattr(runner, "_compile_steps", lambda *arguments: record_uploads(compile_steps(*arguments)))
        patch.setattr(jax, "device_put", record_uploads(jax.device_put))
        for name in ("asarray", "array"):
            patch.setattr(np, name, record_sizes(downloads, jax.Array, getattr(np, name)))
        run_fit(feed="resident", epochs=epochs, learning_rate_decay=False, covariates=())
    return uploads, downloads


def test_training_transfers_once_per_run_of_steps(accelerator, monkeypatch):
    (uploads, downloads), (more_uploads, more_downloads) = (count_transfers(monkeypatch, x) for x in (40, 80))
    extra_steps, extra_runs, batch_size = 200, 4, 180
    assert len(more_downloads) - len(downloads) == 2 * extra_runs  # the loss terms and the signal
    assert sum(more_downloads) - sum(downloads) == 5 * extra_runs
    assert 0 < len(more_uploads) - len(uploads) <= 8 * extra_runs
    # A step uploads four numbers for each document, and none of its counts.
    assert sum(more_uploads) - sum(uploads) < 4.1 * batch_size * extra_steps
    assert len(downloads) < 250  # over all phases


def test_background_and_normaliser_keep_float32_when_products_round_to_bfloat16(monkeypatch):
    def multiply_in_bfloat16(left, right):
        return jax.numpy.matmul(*(jax.lax.reduce_precision(jax.numpy.asarray(x), 8, 7) for x in (left, right)))

    rng = np.random.default_rng(0)
    background, counts = np.log(rng.dirichlet(np.ones(500))), rng.poisson(0.2, (4, 500)).astype(np.float32)
    batch = sj.Batch(DenseCounts(jax.numpy.asarray(counts)), counts.sum(axis=1), np.ones(4))
    logits = LinearLogits(jax.numpy.full((4, 2), 0.5), jax.numpy.zeros((2, 500)), jax.numpy.asarray(background))
    monkeypatch.setattr(type(logits.bias), "__matmul__", multiply_in_bfloat16)
    for reverse_mode_only in (False, True):
        actual = compute_word_log_likelihood(logits, batch, reverse_mode_only=reverse_mode_only)
        assert_allclose(actual, counts @ background, rtol=2e-6)
    monkeypatch.undo()
    samples = compute_sample_log_likelihoods(logits._replace(features=logits.features[None]), batch)
    assert_allclose(samples[0], counts @ background, rtol=2e-6)
