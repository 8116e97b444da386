"""--parts and --optimizer."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from scholar_jax import Scholar
from tests.cli.commands import read_shares, run_expecting_error, run_successfully
from tests.speeches import generate_speeches

MODULE = """
import optax
from scholar_jax.model import Parts, additive_decoder

def decode(*args):
    return additive_decoder(*args)

PARTS = Parts(decoder=decode)

def make_optimizer():
    return optax.set_to_zero()
"""
TRAIN = (
    "train",
    "--data=speeches.csv",
    "--num_topics=3",
    "--epochs=2",
    "--recipe=paper",
    "--embedding_dim=4",
    "--noreport",
)


@pytest.fixture(autouse=True)
def write_inputs(empty_working_directory, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    generate_speeches(60).to_csv("speeches.csv", index=False)
    Path("my_code.py").write_text(MODULE)
    yield
    sys.modules.pop("my_code", None)


def test_custom_code_runs_from_a_flagfile_and_is_never_imported_by_the_model():
    Path("code.flags").write_text("--parts=my_code:PARTS\n--optimizer=my_code:make_optimizer\n")
    run_successfully(*TRAIN, "--flagfile=code.flags", "--output_dir=out")
    model = Scholar.load("out", sys.modules["my_code"].PARTS)
    assert not model.fitted_.variables["params"]["decoder"]["batchnorm_shift"].any()  # Adam would have updated it
    assert "--parts=my_code:PARTS\n--optimizer=my_code:make_optimizer\n" in Path("out/run.flags").read_text()

    assert "--parts or --optimizer differs" in run_expecting_error(*TRAIN, "--parts=my_code:PARTS", "--output_dir=out")

    del sys.modules["my_code"]
    apply = ("--model_dir=out", "--data=speeches.csv")
    assert "--parts=" in run_expecting_error("infer", *apply)
    assert "my_code" not in sys.modules

    run_successfully("infer", *apply, "--flagfile=code.flags", "--output_dir=scored")
    assert_allclose(read_shares(Path("scored")), read_shares(Path("out")), atol=1e-6)
    measures = json.loads(run_successfully("evaluate", *apply, "--flagfile=code.flags").out)
    assert np.isclose(measures["test"]["perplexity"], model.perplexity("speeches.csv"))


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--parts=my_code.PARTS", "must have the form package.module:attribute"),
        ("--parts=no_such_module:PARTS", "No module named 'no_such_module'"),
        ("--parts=my_code:PART", "has no attribute 'PART'"),
        ("--optimizer=my_code:PARTS", "must be a GradientTransformation, but its type is Parts"),
    ],
)
def test_invalid_reference_is_rejected(flag, message):
    assert message in run_expecting_error(*TRAIN, flag, "--output_dir=out")
    assert not Path("out").exists()
