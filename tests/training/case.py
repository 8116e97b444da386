"""One small job with every kind of metadata, which the tests of devices, hosts and checkpoints share."""

import signal
from functools import cache

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from scholar_jax.cli.flags import format_flag_line
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.workflows.fitting import fit_model
from tests.model import planted

# An epoch is ten steps, of 101 documents or 100: two, three and four devices all need padding.
DOCUMENTS = 1005
_COMMON = {"num_topics": 4, "batch_size": 101, "epochs": 5, "labels": "theme", "language": "none", "max_doc_share": 1}
_OPTIONS = {
    "default": {},
    "paper": {"covariates": "party", "interactions": True, "prevalence": "score", "sparsity": 0.1}
    | {"embedding_dim": 16, "blind_shares": False},
}


def _make_frame():
    words = np.array([f"word{first}{second}" for first in "abcdefghij" for second in "abcdefghij"])
    texts = [" ".join(words.repeat(counts)) for counts in planted.TRAIN.counts[:DOCUMENTS]]
    return planted.TRAIN.table[:DOCUMENTS].drop(columns="tags").assign(text=texts)


FRAME = _make_frame()


def make_settings(recipe="paper", **changes):
    return Settings(recipe=recipe, **_COMMON | _OPTIONS[recipe] | changes)


def make_flags(directory, recipe="paper", **changes):
    """Return the `train` flags for this job, with its data and output in `directory`."""
    if not (data := directory / "documents.parquet").exists():
        FRAME.to_parquet(data)
    values = {"data": str(data), "output_dir": str(directory / "out"), "recipe": recipe} | _COMMON | _OPTIONS[recipe]
    return [format_flag_line(name, value) for name, value in (values | {"report": False} | changes).items()]


@cache
def get_corpus():
    return build_corpus(FRAME, make_settings())[0]


def run_fit(recipe="paper", on_progress=lambda progress: None, **changes):
    return fit_model(get_corpus(), make_settings(recipe, **changes), on_progress=on_progress)


@cache
def fit_reference(recipe="paper", **changes):
    """Return the cached, uninterrupted fit on one device."""
    return run_fit(recipe, **changes).fitted


def make_signal_callback(*numbers, step=50, stage="training"):
    """Return a progress callback that sends signals to this process."""

    def on_progress(progress):
        for number in numbers if (progress.stage, progress.step) == (stage, step) else ():
            signal.raise_signal(number)

    return on_progress


def compute_distance(model, other):
    """Return the largest relative difference between corresponding arrays of `model` and `other`."""
    actual, expected = flatten_dict(model.variables), flatten_dict(other.variables)
    assert actual.keys() == expected.keys()
    for arrays in (
        actual,
        expected,
    ):  # the sparsity prior stores 1 / B², which magnifies the rounding of the smallest weights
        arrays |= {key: 1 / array for key, array in arrays.items() if key[0] == "e_step"}
    return max(np.linalg.norm(actual[key] - expected[key]) / (np.linalg.norm(expected[key]) or 1) for key in actual)


def assert_identical(model, other):
    for name in ("variables", "blind_encoder", "summary"):
        jax.tree.map(np.testing.assert_array_equal, getattr(model, name), getattr(other, name))
    assert model.history == other.history
