"""Stopping and resuming within one process."""

import dataclasses
import resource
import shutil
import signal
from contextlib import contextmanager

import numpy as np
import optax
import pytest

from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import Interrupted, ScholarError, ScholarWarning
from scholar_jax.model import Parts
from scholar_jax.workflows.fitting import fit_model
from tests.training import case
from tests.training.case import make_signal_callback

EPOCHS = 20  # four runs of 50 steps


def interrupt(directory, on_progress=None, **changes):
    with pytest.raises(Interrupted, match="The same command resumes") as caught:
        case.run_fit(
            on_progress=on_progress or make_signal_callback(signal.SIGTERM),
            epochs=EPOCHS,
            checkpoint_dir=directory,
            **changes,
        )
    return caught.value


def resume(directory, at, **changes):
    """Resume from `directory`, and return the fitted model and the reported steps."""
    steps = []
    with pytest.warns(ScholarWarning, match=f"Resuming from .* at step {at}"):
        result = case.run_fit(
            on_progress=lambda x: steps.append(x.step), epochs=EPOCHS, checkpoint_dir=directory, **changes
        )
    return result.fitted, steps


def read_directory_contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def halfway(tmp_path_factory):
    interrupt(directory := tmp_path_factory.mktemp("halfway"))
    return directory


@pytest.fixture
def saved(halfway, tmp_path):
    """A checkpoint at step 100 of 200, which has moved since it was written."""
    return shutil.copytree(halfway, tmp_path / "checkpoints")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_signal_saves_and_same_call_resumes_bit_identically(number, tmp_path):
    handler = signal.getsignal(number)
    assert interrupt(tmp_path, make_signal_callback(number)).signal == number
    assert signal.getsignal(number) is handler
    fitted, steps = resume(tmp_path, 100)
    assert steps == [150, 200]
    case.assert_identical(fitted, case.fit_reference(epochs=EPOCHS))


def test_second_ctrl_c_exits_without_saving(tmp_path):
    with pytest.raises(KeyboardInterrupt) as caught:
        case.run_fit(
            on_progress=make_signal_callback(signal.SIGINT, signal.SIGINT), epochs=EPOCHS, checkpoint_dir=tmp_path
        )
    assert caught.type is KeyboardInterrupt
    assert not read_directory_contents(tmp_path)


def test_fit_resumes_from_last_timed_checkpoint_after_crash(tmp_path):
    def raise_memory_error(progress):
        if progress.step == 150:
            raise MemoryError

    with pytest.raises(MemoryError):
        case.run_fit(on_progress=raise_memory_error, epochs=EPOCHS, checkpoint_dir=tmp_path, checkpoint_seconds=0)
    (tmp_path / "latest" / "scholar_checkpoint_3.orbax-checkpoint-tmp").mkdir()  # left by a SIGKILL during a save
    case.assert_identical(resume(tmp_path, 100)[0], case.fit_reference(epochs=EPOCHS))
    assert [path.name for path in (tmp_path / "latest").iterdir()] == ["scholar_checkpoint_3"]


def test_short_fit_writes_no_checkpoint(tmp_path):
    case.run_fit(checkpoint_dir=tmp_path / "checkpoints")
    assert not list(tmp_path.iterdir())


def test_finished_fit_is_not_retrained(saved):
    resume(saved, 100)
    fitted, steps = resume(saved, 200)
    assert not steps
    case.assert_identical(fitted, case.fit_reference(epochs=EPOCHS))


def test_later_stage_resumes_without_repeating_first_stage(tmp_path):
    stages = {"blind_shares": True, "epochs": 48}  # 480 steps, then 120 for the encoder alone
    with pytest.raises(Interrupted):
        case.run_fit(
            on_progress=make_signal_callback(signal.SIGTERM, stage="shares"), checkpoint_dir=tmp_path, **stages
        )
    seen = []
    with pytest.warns(ScholarWarning, match="at step 100 of shares"):
        result = case.run_fit(on_progress=lambda x: seen.append((x.stage, x.step)), checkpoint_dir=tmp_path, **stages)
    assert seen == [("shares", 120)]
    case.assert_identical(result.fitted, case.fit_reference(**stages))


def test_checkpoint_from_four_devices_resumes_on_one(tmp_path):
    interrupt(tmp_path, num_devices=4)
    fitted, steps = resume(tmp_path, 100, num_devices=1)
    assert steps == [150, 200]
    assert case.compute_distance(fitted, case.fit_reference(epochs=EPOCHS)) < 1e-4


def make_other_corpus(**columns):
    return build_corpus(case.FRAME.assign(**columns), case.make_settings())[0]


def add_one_token():
    """The documents keep their word indices, so only the counts differ."""
    first, *rest = case.FRAME.text
    return make_other_corpus(text=[f"{first} {first.split()[0]}", *rest])


@pytest.mark.parametrize(
    ("corpus", "changes", "options", "named"),
    [
        (case.get_corpus, {"seed": 3}, {}, "seed is 0 there and 3 here"),
        (case.get_corpus, {"epochs": 21}, {}, "epochs is 20 there and 21 here"),
        (add_one_token, {}, {}, "the documents differ"),
        (lambda: make_other_corpus(theme=np.roll(case.FRAME.theme, 1)), {}, {}, "the values of 'theme' differ"),
        (case.get_corpus, {}, {"optimizer": optax.sgd(0.1)}, "the custom optimizer differ"),
        (case.get_corpus, {}, {"parts": Parts(loss_terms=(lambda *_: 0.0,))}, "the custom loss_terms differ"),
        (case.get_corpus, {}, {"extras": {"age": np.ones(case.DOCUMENTS)}}, "the extra input 'age' differ"),
    ],
)
def test_resume_rejects_other_run_and_reports_difference(saved, corpus, changes, options, named):
    before, settings = read_directory_contents(saved), case.make_settings(epochs=EPOCHS, checkpoint_dir=saved)
    with pytest.raises(ScholarError, match=f"is from another run: [^;]*{named}\\. To start afresh"):
        fit_model(corpus(), dataclasses.replace(settings, **changes), **options)
    assert read_directory_contents(saved) == before


def test_stochastic_optimizer_resumes_only_with_same_learning_rate(tmp_path):
    def run(optimizer, directory=None, **options):
        return fit_model(
            case.get_corpus(),
            case.make_settings(epochs=EPOCHS, checkpoint_dir=directory),
            optimizer=optimizer,
            **options,
        )

    noisy = optax.noisy_sgd(1e-3, key=0)
    with pytest.raises(Interrupted):
        run(noisy, tmp_path, on_progress=make_signal_callback(signal.SIGTERM))
    with pytest.raises(ScholarError, match="the custom optimizer differ"):
        run(optax.noisy_sgd(2e-3, key=0), tmp_path)
    with pytest.warns(ScholarWarning, match="at step 100"):
        case.assert_identical(run(noisy, tmp_path).fitted, run(noisy).fitted)


@pytest.mark.parametrize("damage", ["cut the manifest", "cut the arrays", "change a bit"])
def test_resume_rejects_corrupt_checkpoint(saved, damage):
    largest = max((path for path in saved.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    path = next(saved.rglob("checkpoint.json")) if damage == "cut the manifest" else largest
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data if damage == "change a bit" else data[: len(data) // 2])
    with pytest.raises(ScholarError, match=r"cut short or damaged .* delete that directory"):
        case.run_fit(epochs=EPOCHS, checkpoint_dir=saved)


@contextmanager
def limit_file_size(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [100, 10_000])  # too small for the manifest; for the arrays
def test_failed_write_preserves_last_checkpoint(saved, size):
    before = read_directory_contents(saved)
    with pytest.raises(ScholarError, match=r"Could not write a checkpoint .*File too large"), limit_file_size(size):
        resume(saved, 100, checkpoint_seconds=0)
    # tensorstore's other writes can outlast the one that failed, so their temporary files may stay until the next save.
    assert {path: x for path, x in read_directory_contents(saved).items() if "-tmp" not in str(path)} == before
    case.assert_identical(resume(saved, 100)[0], case.fit_reference(epochs=EPOCHS))
    assert not list(saved.rglob("*-tmp*"))
