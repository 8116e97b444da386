"""The device count and the feed affect results only through rounding error."""

import dataclasses
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.counts import Counts
from scholar_jax.data.encoded_dataset import PADDING, EncodedDataset
from scholar_jax.data.loader import DataLoader
from scholar_jax.data.sampler import BatchSampler
from scholar_jax.distributed import devices as parallel
from scholar_jax.distributed.devices import Devices, choose_training_devices
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.inference.predict import infer_topic_shares, predict_label_expectations
from scholar_jax.model import Parts, Terms
from scholar_jax.workflows.fitting import fit_model
from tests.training import case


@pytest.mark.parametrize(("recipe", "devices"), [("paper", 2), ("paper", 3), ("paper", 4), ("default", 3)])
def test_multi_device_fit_matches_single_device_after_50_steps(recipe, devices):
    result = case.run_fit(recipe, num_devices=devices)
    assert (result.num_devices, result.fitted.history[-1]["step"]) == (devices, 50)
    assert case.compute_distance(result.fitted, case.fit_reference(recipe)) < 1e-4
    actual, expected = result.fitted.history[-1], case.fit_reference(recipe).history[-1]
    for term in Terms._fields:
        assert actual[term] == pytest.approx(expected[term], rel=1e-4)


@pytest.mark.parametrize(("feed", "devices"), [("streamed", 1), ("resident", 3)])
def test_accelerator_feeds_match_sparse_feed(feed, devices):
    fitted = case.run_fit(feed=feed, num_devices=devices).fitted
    assert case.compute_distance(fitted, case.fit_reference()) < 1e-4
    assert_allclose(fitted.summary["share"], case.fit_reference().summary["share"], rtol=1e-4)


@pytest.mark.parametrize("devices", [1, 3])
def test_level_indices_train_like_indicators(devices, monkeypatch):
    state = np.random.default_rng(0).choice([f"state {x}" for x in range(30)] + [None], case.DOCUMENTS)
    settings = case.make_settings("default", covariates=("party", "state"), interactions=True, blind_shares=False)
    corpus, packed, pack = build_corpus(case.FRAME.assign(state=state), settings)[0], [], DataLoader.pack
    monkeypatch.setattr(DataLoader, "pack", lambda *arguments: packed.append(pack(*arguments)) or packed[-1])
    with pytest.warns(ScholarWarning, match="'state' is missing"):
        by_level = fit_model(corpus, dataclasses.replace(settings, num_devices=devices)).fitted
        assert packed[-1].levels is not None
        plain = fit_model(corpus, dataclasses.replace(settings, feed="streamed")).fitted
        assert packed[-1].levels is None
    assert case.compute_distance(by_level, plain) < 1e-3


def test_fit_is_determined_by_seed():
    case.assert_identical(case.run_fit().fitted, case.fit_reference())
    assert case.compute_distance(case.run_fit(seed=1).fitted, case.fit_reference()) > 0.1


@pytest.mark.parametrize("changes", [{"num_devices": 3}, {"num_devices": 3, "feed": "resident"}])
def test_multi_device_inference_preserves_document_order(changes):
    one = case.fit_reference()
    several = dataclasses.replace(one, settings=dataclasses.replace(one.settings, **changes))
    inputs = one.encode_corpus(case.get_corpus(), "covariates", "prevalence")
    rows = np.random.default_rng(0).permutation(case.DOCUMENTS)  # four batches, so the last round has idle devices
    assert_allclose(infer_topic_shares(several, inputs, rows), infer_topic_shares(one, inputs)[rows], atol=1e-5)
    assert_allclose(
        predict_label_expectations(several, inputs, rows)[0],
        predict_label_expectations(one, inputs)[0][rows],
        atol=1e-5,
    )


@pytest.mark.parametrize("devices", [1, 2])
def test_step_compiles_once_across_runs_and_fits(devices, caplog):
    settings = case.make_settings(epochs=12, num_devices=devices, labels=(), covariates=(), interactions=False)
    parts, steps = Parts(loss_terms=(lambda *_: 0.0,)), []  # a new function, which no other test has compiled
    jax.config.update("jax_log_compiles", True)  # not the context manager, which a compiling thread would miss
    try:
        for _ in range(2):
            fit_model(
                case.get_corpus(), settings, parts=parts, on_progress=lambda progress: steps.append(progress.step)
            )
    finally:
        jax.config.update("jax_log_compiles", False)
    assert steps == 2 * [50, 100, 120]
    # pmap renames the function, so it is identified by an argument: 50 steps' offsets of the 100 words.
    assert sum(line.startswith("Compiling") and "50,101]" in line for line in caplog.messages) == 1


def test_fit_stops_immediately_on_divergence():
    steps = []
    with pytest.raises(ScholarError, match="stopped being finite by step 50"):
        case.run_fit(on_progress=steps.append, epochs=100, learning_rate=1e6)
    assert not steps


def test_fit_rejects_too_many_devices():
    with pytest.raises(ScholarError, match="num_devices is 5, but JAX sees only 4"):
        case.run_fit(num_devices=5)


def make_mock_accelerators(count, memory=2**30, per_host=8):
    """Mock devices, for platform-dependent choices."""
    return [
        SimpleNamespace(platform="gpu", process_index=x // per_host, memory_stats=lambda: {"bytes_limit": memory})
        for x in range(count)
    ]


@pytest.mark.parametrize(
    ("batch", "words", "expected"), [(200, 5000, 1), (2048, 5000, 4), (2048, 500, 1), (10**5, 5000, 8)]
)
def test_device_count_follows_batch_size(batch, words, expected, monkeypatch):
    for name in ("devices", "local_devices"):
        monkeypatch.setattr(parallel.jax, name, lambda: make_mock_accelerators(8))
    assert len(choose_training_devices(ClusterSettings(), batch, words).members) == expected


def test_corpus_is_device_resident_only_if_it_fits():
    inputs, sampler = EncodedDataset(case.get_corpus().counts), BatchSampler(np.arange(case.DOCUMENTS), 101, 1, 0)
    choices = [jax.devices()[:1], make_mock_accelerators(1), make_mock_accelerators(1, memory=2**20)]
    kinds = [DataLoader(inputs, sampler, Devices(tuple(members)), ClusterSettings()).kind for members in choices]
    assert kinds == ["sparse", "resident", "streamed"]


def test_each_host_reads_only_its_shard(monkeypatch):
    devices, sampler = (
        Devices(tuple(make_mock_accelerators(4, per_host=2))),
        BatchSampler(np.arange(case.DOCUMENTS), 101, 1, 0),
    )
    take, read = Counts.take, [[], []]
    monkeypatch.setattr(Counts, "take", lambda self, rows: read[host].extend(rows) or take(self, rows))
    for host in (0, 1):
        monkeypatch.setattr(parallel.jax, "process_index", lambda host=host: host)
        DataLoader(EncodedDataset(case.get_corpus().counts), sampler, devices, ClusterSettings(multi_host=True)).pack(
            sampler.get_epoch_rows(0), 10
        )
    assert sorted(read[0] + read[1]) == list(range(case.DOCUMENTS))
    assert len(read[0]) == 2 * 26 * 10


@pytest.mark.parametrize(("documents", "batch", "length", "start"), [(23, 5, 7, 0), (23, 5, 3, 6), (8, 100, 50, 1)])
def test_sampler_covers_each_epoch_once_from_any_start(documents, batch, length, start):
    sampler = BatchSampler(np.arange(documents) * 2, batch, 4, 0)
    steps = np.concatenate(list(sampler.iterate_runs(1)))
    assert_array_equal(np.concatenate(list(sampler.iterate_runs(length, start))), steps[start:])
    for epoch in steps.reshape(4, -1):
        assert_array_equal(np.sort(epoch[epoch != PADDING]), sampler.rows)


def test_loader_supports_offsets_beyond_int32(tmp_path):
    """The same documents at the end of two sparse 8 GB files give the same model."""
    small, gap = case.get_corpus().counts, 2**31 - 1000

    def map_at_offset(name):
        values = getattr(small, name)
        mapped = np.memmap(tmp_path / name, values.dtype, "w+", shape=gap + len(values))
        mapped[gap:] = values
        return mapped

    far = Counts(small.indptr + gap, map_at_offset("indices"), map_at_offset("data"), small.num_words)
    assert far.indptr[0] < 2**31 < far.indptr[100]
    result = fit_model(dataclasses.replace(case.get_corpus(), counts=far), case.make_settings())
    case.assert_identical(result.fitted, case.fit_reference())
    whole = scipy.sparse.csr_array((small.data, small.indices, small.indptr))
    assert_array_equal(far.tokens, whole.sum(axis=1))
    with pytest.raises(ScholarError, match="cannot be resident"):
        fit_model(dataclasses.replace(case.get_corpus(), counts=far), case.make_settings(feed="resident"))
