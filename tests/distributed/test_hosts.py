"""Two real processes of two devices each, on loopback."""

import json
import signal

import pytest

from experiments.processes import TRAIN, start_hosts
from scholar_jax.errors import ScholarError
from scholar_jax.inference.serialization import load_model
from tests.training import case


@pytest.fixture(autouse=True)
def isolate_compilation_cache(tmp_path_factory, monkeypatch, request):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "hosts_cache"))
    monkeypatch.chdir(request.config.rootpath)


def run_two_hosts(first, second):
    """Run two hosts, and return each one's exit status and output."""
    with start_hosts(first, second) as processes:
        return zip(*(process.finish() for process in processes), strict=True)


def make_signal_command(name, step):
    return "-m", "tests.training.signalled", name, str(step)


def test_two_hosts_match_one_device_and_primary_host_writes(tmp_path):
    command = [*TRAIN, *case.make_flags(tmp_path, "default")]
    statuses, outputs = run_two_hosts(command, [*command, f"--output_dir={tmp_path / 'second'}"])
    assert statuses == (0, 0), outputs
    assert case.compute_distance(load_model(tmp_path / "out"), case.fit_reference("default")) < 1e-4
    assert json.loads((tmp_path / "out" / "metrics.json").read_text())["num_devices"] == 4
    assert not (tmp_path / "second").exists()


def test_two_hosts_resume_after_signal_and_host_failure(tmp_path):
    flags = case.make_flags(tmp_path, epochs=35, host_timeout=10)

    statuses, outputs = run_two_hosts([*TRAIN, *flags], [*make_signal_command("SIGTERM", 50), *flags])
    assert statuses == (143, 143), outputs
    assert "The same command resumes" in outputs[0]

    statuses, outputs = run_two_hosts([*TRAIN, *flags], [*make_signal_command("SIGKILL", 250), *flags])
    # The other host detects the failure from a failed collective, or from JAX's heartbeat, which aborts the process.
    message = {1: "error: Lost contact with another host", -signal.SIGABRT: "another task died"}
    assert statuses in [(status, -signal.SIGKILL) for status in message], outputs
    assert "at step 200" in outputs[0]
    assert message[statuses[0]] in outputs[0]
    assert "Traceback" not in outputs[0]

    statuses, outputs = run_two_hosts([*TRAIN, *flags], [*TRAIN, *flags])
    assert statuses == (0, 0), outputs
    assert "at step 200" in outputs[0]
    # The tolerance covers rounding error over 350 steps.
    assert case.compute_distance(load_model(tmp_path / "out"), case.fit_reference(epochs=35)) < 2e-3


def test_hosts_with_different_settings_stop(tmp_path):
    command = [*TRAIN, *case.make_flags(tmp_path)]
    statuses, outputs = run_two_hosts(command, [*command, "--seed=7"])
    assert statuses == (1, 1), outputs
    assert "seed is 0 on the first host and 7 here" in outputs[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"host_id": 0}, "need multi_host"),
        ({"multi_host": True, "coordinator": "127.0.0.1"}, "must be address:port"),
        ({"multi_host": True, "coordinator": "127.0.0.1:1", "num_hosts": 2, "host_id": 2}, "host_id from 0"),
    ],
)
def test_incomplete_cluster_settings_are_rejected(changes, message):
    with pytest.raises(ScholarError, match=message):
        case.run_fit(**changes)
