"""Writing to buckets: atomic replacement, the policy on outputs, and the commands."""

import itertools
import json
import signal
from pathlib import Path

import numpy as np
import pytest

from experiments import emulators
from experiments.processes import TRAIN, Process
from scholar_jax import Scholar
from scholar_jax.errors import ScholarError, ScholarWarning, StorageError
from scholar_jax.inference.serialization import load_model
from scholar_jax.io.buckets import BucketPath
from scholar_jax.io.files import to_local_path, write_directory_atomically
from scholar_jax.io.outputs import OutputDirectory
from tests.cli.commands import read_directory_contents, run_expecting_error, run_successfully
from tests.speeches import QUICK, generate_speeches
from tests.training import case

SETTINGS = (*(f"--{name}={value}" for name, value in QUICK.items()), "--noreport")


def make_outputs(version):
    return {"model/model.json": version, "model/arrays.npz": version, "topics.csv": version, f"{version}.csv": version}


def commit_outputs(url, files, *, overwrite=False):
    outputs = OutputDirectory(url, "train", overwrite=overwrite)
    outputs.check_replaceable({name.partition("/")[0] for name in files})
    with outputs.open_staging_directory() as directory:
        for name, text in files.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text(text)
        outputs.commit(directory)


def read_outputs(bucket, directory=""):
    return {name: data.decode() for name, data in bucket.read(directory).items() if name != "scholar_outputs.json"}


def fail_writes_after(monkeypatch, request_count):
    """Let `request_count` requests that modify a bucket succeed, and fail all later ones."""
    counter = itertools.count()

    def wrap(method):
        def call(*arguments):
            if next(counter) >= request_count:
                raise StorageError("injected")
            return method(*arguments)

        return call

    for name in ("copy_from", "write_bytes", "unlink"):
        monkeypatch.setattr(BucketPath, name, wrap(getattr(BucketPath, name)))


@pytest.mark.parametrize("scheme", ["gs"], indirect=True)  # the faster emulator
def test_one_whole_model_remains_after_any_request(bucket, monkeypatch):
    commit_outputs(f"{bucket.url}/original", make_outputs("old"))
    original, versions = bucket.read("original"), []
    for request_count in itertools.count(2):  # the first two test the permissions
        url = f"{bucket.url}/{request_count}"
        bucket.write({f"{request_count}/{name}": content for name, content in original.items()})
        with monkeypatch.context() as patch:
            fail_writes_after(patch, request_count)
            try:
                commit_outputs(url, make_outputs("new"))
                break
            except StorageError:
                pass
        model = read_directory_contents(to_local_path(f"{url}/model"))
        (version,) = {content.decode() for content in model.values()}
        assert len(model) == 2
        assert {text for name, text in read_outputs(bucket, request_count).items() if ".csv" in name} <= {version}
        versions.append(version)
        commit_outputs(url, make_outputs("new"))  # without `overwrite`: every file is still the command's
        assert read_outputs(bucket, request_count) == make_outputs("new")
    assert [version for version, _ in itertools.groupby(versions)] == ["old", "new"]


def test_only_unchanged_outputs_are_replaced(bucket):
    bucket.write({"notes.txt": "mine", "topics.csv": "mine"})
    with pytest.raises(ScholarError, match=f"{bucket.url} already holds topics.csv from something other than"):
        commit_outputs(bucket.url, make_outputs("old"))
    with pytest.warns(ScholarWarning, match=f"Moved the earlier topics.csv to {bucket.url}/backup-1"):
        commit_outputs(bucket.url, make_outputs("old"), overwrite=True)
    bucket.write({"model/arrays.npz": "edited", "old.csv": "edited"})
    with pytest.raises(ScholarError, match="model with changes made after `train` ran"):
        commit_outputs(bucket.url, make_outputs("new"))
    with pytest.warns(ScholarWarning, match="Moved the earlier model|Left old.csv"):
        commit_outputs(bucket.url, make_outputs("new"), overwrite=True)
    assert read_outputs(bucket) == make_outputs("new") | {
        "notes.txt": "mine",
        "old.csv": "edited",
        "backup-1/topics.csv": "mine",
        "backup-2/model/model.json": "old",
        "backup-2/model/arrays.npz": "edited",
    }


def test_concurrent_writer_cannot_delete_the_model(bucket, monkeypatch):
    bucket.write({"model/a": "old"})
    write_bytes = BucketPath.write_bytes

    def discard_upload_then_commit(path, data):
        bucket.client.rm_file(f"{bucket.url}/model/.pending/files/a")
        return write_bytes(path, data)

    monkeypatch.setattr(BucketPath, "write_bytes", discard_upload_then_commit)
    with (
        pytest.raises(StorageError, match="Another process"),
        write_directory_atomically(f"{bucket.url}/model") as path,
    ):
        (path / "a").write_text("new")
    assert bucket.read() == {"model/a": b"old"}


def test_estimator_fits_saves_and_loads(bucket, connect_clients):
    frame = generate_speeches()
    bucket.write({"my speeches/a.parquet": frame.to_parquet(), "stop.txt": "wheat\n"})
    model = Scholar(**QUICK, stop_words_file=f"{bucket.url}/stop.txt").fit(f"{bucket.url}/my speeches")
    assert "barley" in model.vocabulary_ and "wheat" not in model.vocabulary_
    model.save(f"{bucket.url}/model")
    model.save("model")
    assert bucket.read("model") == {str(name): data for name, data in read_directory_contents(Path("model")).items()}
    with pytest.raises(ScholarError, match=f"{bucket.url} holds something other than a saved model"):
        model.save(bucket.url)
    connect_clients(bucket.port)
    loaded = Scholar.load(f"{bucket.url}/model")
    np.testing.assert_array_equal(loaded.transform(f"{bucket.url}/my speeches"), model.transform(frame))


@pytest.mark.parametrize("scheme", ["gs"], indirect=True)
def test_commands_read_and_write_buckets(bucket, connect_clients):
    bucket.write({"speeches.csv": generate_speeches().to_csv(index=False)})
    data, output = f"--data={bucket.url}/corpus", f"{bucket.url}/out"
    run_successfully("prepare", f"--data={bucket.url}/*.csv", f"--output_dir={bucket.url}/corpus")
    connect_clients(bucket.port)
    run_successfully("train", data, *SETTINGS, "--epochs=5", "--checkpoint_seconds=0", f"--output_dir={output}")
    run_successfully("topics", f"--model_dir={output}", "--names=0=Defence")
    run_successfully("infer", f"--model_dir={output}", data, f"--output_dir={bucket.url}/scored")
    assert bucket.read("scored")["doc_topics.csv"].count(b"\n") == 241
    assert f"{data}\n--" in bucket.read("out")["run.flags"].decode().replace("# ", "")

    other_run = ("train", f"--flagfile={output}/run.flags", "--seed=1")
    assert "it did not have --seed=1" in run_expecting_error(*other_run)
    run_successfully(*other_run, "--overwrite")
    connect_clients(bucket.port)
    assert load_model(output).settings.seed == 1
    assert load_model(f"{output}/backup-1").topic_names[0] == "Defence"
    objects = bucket.read()
    (checkpoint,) = (name for name in objects if name.endswith("checkpoint.json"))
    assert checkpoint.startswith("out/checkpoints/latest/")
    assert json.loads(objects[checkpoint])["fingerprint"]["seed"] == "1"
    assert not [name for name, content in objects.items() if "/." in name or b"dummy-" in content]
    assert not list(Path().iterdir())


@pytest.mark.parametrize("scheme", ["s3"], indirect=True)
def test_run_killed_during_an_upload_resumes_on_another_machine(bucket, connect_clients, tmp_path, monkeypatch):
    bucket.write({"documents.parquet": case.FRAME.to_parquet()})
    paths = {"data": f"{bucket.url}/documents.parquet", "output_dir": f"{bucket.url}/out"}
    flags, upload_counter = case.make_flags(tmp_path, epochs=15, checkpoint_seconds=0, **paths), itertools.count(1)

    def kill_in_second_checkpoint(block):
        if b'"fingerprint"' in block and next(upload_counter) == 2:  # the body of checkpoint.json
            process.kill()
            return False
        return True

    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with emulators.start_proxy(bucket.port, kill_in_second_checkpoint) as port:
        connect_clients(port)
        with Process([*TRAIN, *flags]) as process:
            status, output = process.finish()
    assert status == -signal.SIGKILL, output
    connect_clients(bucket.port)
    result = run_successfully("train", *flags, "--checkpoint_seconds=300")
    assert f"Resuming from {bucket.url}/out/checkpoints, at step 50 " in result.err
    # The subprocess compiles with other options than the tests do, which changes the rounding.
    assert case.compute_distance(load_model(paths["output_dir"]), case.fit_reference(epochs=15)) < 2e-3
    assert not [name for name in bucket.read() if ".pending" in name]
