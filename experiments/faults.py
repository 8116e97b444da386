"""What `train` does when it is killed, when it loses a host, and when its disk fills. Linux only.

    python experiments/faults.py {kills,hosts,disk,overwrite}

`disk` mounts a tmpfs, so it needs root. Every line says whether the rerun's model equals the uninterrupted one's,
or, for `overwrite`, which model loads.
"""

import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from processes import TIMEOUT_SECONDS, TRAIN, Process, start_hosts

from scholar_jax.cli import cache
from scholar_jax.cli.main import run
from scholar_jax.data.datasets import dataset_paths
from scholar_jax.inference.serialization import load_model

NUM_FAULTS, HOST_TIMEOUT = 20, 10


def make_train_flags(output: Path) -> list[str]:
    """Return flags for two stages, of 600 and 150 steps, with a checkpoint every 50 steps."""
    job = "--data=passages.parquet --covariates=party --num_topics=5 --vocab_size=300 --checkpoint_seconds=0 --noreport"
    return [*job.split(), f"--output_dir={output}"]


def read_model(output: Path) -> tuple[dict, list]:
    with np.load(output / "model" / "arrays.npz") as arrays:
        history = json.loads((output / "model" / "model.json").read_text())["history"]
        return {name: array.tobytes() for name, array in arrays.items()}, history


def read_saved_step(output: Path) -> int:
    with suppress(FileNotFoundError):
        manifests = output.glob("checkpoints/latest/*[0-9]/manifest/checkpoint.json")
        stages = (json.loads(path.read_text())["stages"] for path in manifests)
        return max((sum(stage["step"] for stage in x.values()) for x in stages), default=0)
    return 0


def is_saving(output: Path) -> bool:
    return any(output.glob("checkpoints/latest/*-tmp*"))


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def _train_quietly(output: Path, *arguments: str) -> None:
    with Path(os.devnull).open("w") as null_file:
        sys.stdout = sys.stderr = null_file
        status = run(["train", *make_train_flags(output), *arguments])
    os._exit(status)


def start_training(output: Path, *arguments: str) -> multiprocessing.process.BaseProcess:
    """Fork `train` from a process that has done the imports, so that faults occur after them."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["__main__", "scholar_jax.workflows.fitting", "scholar_jax.workflows.progress", "orbax.checkpoint"]
    )
    (process := context.Process(target=_train_quietly, args=(output, *arguments), daemon=True)).start()
    return process


def finish_training(output: Path, *arguments: str) -> float:
    """Run `train` to its end, and return its duration in seconds."""
    start_time = time.monotonic()
    (process := start_training(output, *arguments)).join(TIMEOUT_SECONDS)
    assert process.exitcode == 0
    return time.monotonic() - start_time


def inject_kills() -> bool:
    """Kill a run at random moments, every second one during a save, and then run the same command."""
    rng = random.Random(0)

    def kill_training(output: Path, during_save: bool) -> bool:
        process, step = start_training(output), rng.randrange(750)
        if during_save:
            wait_until(lambda: not process.is_alive() or (read_saved_step(output) >= step and is_saving(output)))
        process.join(rng.uniform(0, 0.02 if during_save else seconds))
        process.kill()
        process.join()
        return process.exitcode == -signal.SIGKILL

    finish_training(Path("cold"))  # fills the compilation cache
    seconds, results = finish_training(Path("reference")), []
    while len(results) < NUM_FAULTS:
        if kill_training(output := Path(tempfile.mkdtemp(dir=".")), during_save=len(results) % 2 == 1):
            description = f"checkpoint at step {read_saved_step(output)}{', during a save' * is_saving(output)}"
            finish_training(output)
            results.append(read_model(output) == read_model(Path("reference")))
            temporary_count = len([*output.rglob(".partial-*"), *output.rglob("*-tmp*")])
            print(
                f"kill {len(results)}: {description}; identical: {results[-1]}; files left over: {temporary_count}",
                flush=True,
            )
    return all(results)


def interrupt_overwrite() -> bool:
    """Kill `train --overwrite`, or make its writes fail, at random moments, half of them while it saves."""
    rng, original, replaced = random.Random(0), Path("original"), Path("replaced")
    quick = ("--epochs=10", "--covariates=", "--checkpoint_seconds=300")
    overwrite = (*quick, "--seed=1", "--overwrite")
    finish_training(original, *quick)
    assert run(["topics", f"--model_dir={original}", "--names=0=Defence"]) == 0
    seconds = finish_training(shutil.copytree(original, replaced), *overwrite)
    expected = {"old": (read_model(original), ("Defence",)), "new": (read_model(replaced), ())}

    def inject_fault(output: Path, fault: str, while_writing: bool) -> bool:
        process = start_training(shutil.copytree(original, output, dirs_exist_ok=True), *overwrite)
        if while_writing:  # the staged model appears first, and the commit starts after run.flags is staged
            pattern, delay = rng.choice([(".partial-*/model", 0.1), (".partial-*/run.flags", 0.02)])
            wait_until(lambda: not process.is_alive() or has_match(output, pattern))
        process.join(rng.uniform(0, delay if while_writing else seconds))
        if fault == "SIGKILL":
            process.kill()
        elif process.is_alive() and process.pid:
            with suppress(ProcessLookupError):
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, 0))
        process.join(TIMEOUT_SECONDS)
        return process.exitcode != 0

    def has_match(output: Path, pattern: str) -> bool:
        with suppress(FileNotFoundError):
            return any(output.glob(pattern))
        return False

    outcomes = []
    for fault in ("SIGKILL", "failed write"):
        count = 0
        while count < NUM_FAULTS:
            if inject_fault(output := Path(tempfile.mkdtemp(dir=".")), fault, while_writing=count % 2 == 1):
                names, count = load_model(output).topic_names[:1], count + 1
                outcomes.append(next((age for age, x in expected.items() if x == (read_model(output), names)), None))
                print(f"{fault} {count}: the {outcomes[-1]} model loads, with names {names}", flush=True)
    return all(outcomes)


def inject_host_failures() -> bool:
    """One run loses its second host, then its first, then has its second freeze, and then finishes."""
    output, reference = Path("out"), Path("reference")

    def make_host_commands(output: Path) -> list[list[str]]:
        return 2 * [[*TRAIN, *make_train_flags(output), f"--host_timeout={HOST_TIMEOUT}"]]

    for failed_host, signal_number in (1, signal.SIGKILL), (0, signal.SIGKILL), (1, signal.SIGSTOP):
        before = read_saved_step(output)
        with start_hosts(*make_host_commands(output)) as processes:
            wait_until(lambda before=before: read_saved_step(output) > before)
            processes[failed_host].send_signal(signal_number)
            start_time, (status, text) = time.monotonic(), processes[1 - failed_host].finish()
        error_line = next(line for line in text.splitlines() if "error:" in line or "Terminating process" in line)
        print(
            f"{signal_number.name} to host {failed_host}: status {status} "
            f"after {time.monotonic() - start_time:.0f} s: {error_line[:200]}"
        )
    for directory in output, reference:
        with start_hosts(*make_host_commands(directory)) as processes:
            assert [process.finish()[0] for process in processes] == [0, 0]
    print("identical:", identical := read_model(output) == read_model(reference))
    return identical


def inject_full_disk() -> bool:
    """The disk fills under a run that has a checkpoint, and then under one that would replace a model."""
    (disk := Path("disk")).mkdir()
    output, filler_file = disk / "out", disk / "filler"

    def fill_disk() -> None:
        with suppress(OSError), filler_file.open("ab", buffering=0) as file:
            while file.write(bytes(4096)):
                pass

    def train(*arguments: str, full_when: Callable[[], bool] | None = None) -> int:
        with Process([*TRAIN, *arguments]) as process:
            if full_when:
                wait_until(full_when)
                wait_until(lambda: fill_disk() or process.poll() is not None)  # each save frees the one before
                print(f"status {process.returncode}:", *process.read_output().splitlines()[-2:], sep="\n  ")
                filler_file.unlink()
            return process.finish()[0]

    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    try:
        assert train(*make_train_flags(Path("reference"))) == 0
        assert train(*make_train_flags(output), full_when=lambda: read_saved_step(output) > 0) == 1
        print("the checkpoint is at step", read_saved_step(output))
        assert train(*make_train_flags(output)) == 0
        print("identical:", identical := read_model(output) == read_model(Path("reference")))
        assert train(*make_train_flags(output), "--checkpoint_seconds=300", full_when=lambda: True) == 1
        print("the earlier model is whole:", is_preserved := read_model(output) == read_model(Path("reference")))
        return identical and is_preserved
    finally:
        subprocess.run(["umount", disk], check=True)


if __name__ == "__main__":
    experiment = {
        "kills": inject_kills,
        "hosts": inject_host_failures,
        "disk": inject_full_disk,
        "overwrite": interrupt_overwrite,
    }[sys.argv[1]]
    cache.enable_compilation_cache()
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        pd.read_parquet(dataset_paths("sotu")[0]).sample(1000, random_state=0).to_parquet("passages.parquet")
        sys.exit(not experiment())
