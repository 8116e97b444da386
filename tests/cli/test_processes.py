"""The commands, run as subprocesses."""

import os
import re
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scholar_jax.cli.main import COMMANDS
from scholar_jax.inference.serialization import load_model, save_model
from tests.cli.commands import read_shares

SCRIPT = Path(sysconfig.get_path("scripts"), "scholar-jax")
TRAINING_LIBRARIES = ("jax", "flax", "optax", "orbax", "sklearn", "torch")


def run_process(*command, **environment):
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute()), "XLA_FLAGS": ""} | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def list_imported_modules(result):
    return set(re.findall(r"^import time:.*\| +(\w+)$", result.stderr, re.MULTILINE))


def test_demo_preset_runs_from_any_directory():
    result = run_process(sys.executable, "-m", "scholar_jax.train", "--flagfile=sotu.flags")
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr.lower()
    assert re.search(r"step \d+/\d+, loss \d", result.stderr)
    assert len(read_shares(Path("runs/sotu"))) == 3726
    topics = [set(words.split()) for words in pd.read_csv("runs/sotu/topics.csv").words]
    assert any({"health", "care"} <= words for words in topics)
    assert any({"energy", "oil"} <= words for words in topics)


def test_infer_with_streamed_feed_matches_training_shares(trained):
    result = run_process(
        SCRIPT, "infer", trained.model, f"--data={trained.data}", "--output_dir=out", "--feed=streamed"
    )
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(read_shares(Path("out")), read_shares(trained.out), atol=1e-5)


@pytest.fixture(scope="module")
def unlabelled_model(trained, tmp_path_factory):
    """The model of `trained` without its labels, whose prediction needs JAX."""
    fitted, directory = load_model(trained.out), tmp_path_factory.mktemp("unlabelled") / "model"
    save_model(replace(fitted, metadata=replace(fitted.metadata, labels=())), directory)
    return f"--model_dir={directory}"


def test_topics_imports_no_library_that_it_does_not_need(unlabelled_model):
    result = run_process(SCRIPT, "topics", unlabelled_model, "--ranking=frex", PYTHONPROFILEIMPORTTIME="1")
    assert result.returncode == 0 and "words" in result.stdout
    assert list_imported_modules(result) & {"pandas", "matplotlib", "joblib", *TRAINING_LIBRARIES} == {"pandas"}


def test_small_infer_matches_training_shares_without_importing_jax(trained, unlabelled_model):
    flags = unlabelled_model, f"--data={trained.data}", "--output_dir=out"
    result = run_process(SCRIPT, "infer", *flags, PYTHONPROFILEIMPORTTIME="1")
    assert list_imported_modules(result) & {"pandas", *TRAINING_LIBRARIES} == {"pandas"}
    np.testing.assert_allclose(read_shares(Path("out")), read_shares(trained.out), atol=1e-5)


def test_small_report_does_not_import_jax(trained, unlabelled_model):
    flags = unlabelled_model, f"--data={trained.data}", "--output_dir=out", "--figure_formats="
    result = run_process(SCRIPT, "report", *flags, PYTHONPROFILEIMPORTTIME="1")
    assert result.returncode == 0 and Path("out/tables/wording_tests.csv").exists()
    assert list_imported_modules(result) & {"pandas", "matplotlib", *TRAINING_LIBRARIES} == {"pandas"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_imports_no_numerical_library(command):
    result = run_process(sys.executable, "-m", f"scholar_jax.{command}", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert result.returncode == 0 and result.stdout.startswith(f"usage: scholar-jax {command}")
    assert list_imported_modules(result) & {"absl", "jax", "pandas", "numpy", "pyarrow", "matplotlib"} == {"absl"}


def test_unknown_column_is_rejected_before_importing_jax_and_pandas():
    result = run_process(SCRIPT, "train", "--flagfile=sotu.flags", "--labels=presdent", PYTHONPROFILEIMPORTTIME="1")
    assert result.returncode == 1
    assert "Did you mean 'president'?" in result.stderr and "Traceback" not in result.stderr
    assert list_imported_modules(result) & {"absl", "jax", "pandas"} == {"absl"}
