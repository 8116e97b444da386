"""A program that handles a failure keeps its own exit status and exit handlers, and no host hangs."""

from experiments.emulators import find_free_port
from experiments.processes import Process
from tests.distributed.host import HANDLED_STATUS


def run_two_hosts(*failing_ids):
    command = ("-m", "tests.distributed.host", f"127.0.0.1:{find_free_port()}")
    with Process([*command, "0", *failing_ids]) as first, Process([*command, "1", *failing_ids]) as second:
        return zip(first.finish(), second.finish(), strict=True)


def test_failure_handled_on_every_host_exits_normally(monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    statuses, outputs = run_two_hosts("0", "1")
    assert statuses == (HANDLED_STATUS, HANDLED_STATUS), outputs
    assert all("The exit handler ran." in output for output in outputs)


def test_failure_handled_on_one_host_releases_the_other(monkeypatch, request):
    monkeypatch.chdir(request.config.rootpath)
    statuses, outputs = run_two_hosts("1")
    assert statuses == (1, HANDLED_STATUS), outputs
    assert "Lost contact with another host" in outputs[0] and "The exit handler ran." in outputs[1]
