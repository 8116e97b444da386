"""The fitted models that these tests share."""

import dataclasses
import warnings

import jax
import numpy as np
import pytest

from scholar_jax import Scholar, ScholarWarning
from scholar_jax.cli.main import run
from tests.reporting.planted import PARTY, make_documents, make_policy_documents


@pytest.fixture(scope="session")
def frame():
    return make_documents()


@pytest.fixture(scope="session")
def data_file(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "speeches.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def train_flags(data_file):
    settings = "--num_topics=3", "--epochs=80", "--batch_size=90", f"--covariates={PARTY}", "--interactions"
    return ["train", f"--data={data_file}", "--stop_words=modem,pager", *settings]


@pytest.fixture(scope="session")
def trained(train_flags, tmp_path_factory):
    """The output directory of a `train` run."""
    directory = tmp_path_factory.mktemp("run") / "out"
    assert run([*train_flags, f"--output_dir={directory}"]) == 0
    return directory


@pytest.fixture
def model(trained):
    return Scholar.load(trained)


@pytest.fixture(scope="session")
def labelled_frame(frame):
    rng, farming = np.random.default_rng(1), frame["text"].str.count("farm")
    return frame.assign(
        rural=np.where(farming > farming.median(), "yes", "no"),
        acres=farming + rng.normal(size=len(frame)),
        region=rng.choice(["north", "south", "$east$"], len(frame)),
        tags=rng.choice(["a|b", "b", "a|c"], len(frame)),
    )


@pytest.fixture(scope="session")
def labelled(labelled_frame):
    """A label of each kind, and an embedding of the years."""
    years = {"covariates": "year", "column_types": {"year": "category"}, "covariate_embedding_dim": 2}
    model = Scholar(num_topics=3, epochs=80, batch_size=90, labels=["rural", "acres", "region", "tags"], **years)
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):  # of the empty document
        return model.fit(labelled_frame)


@pytest.fixture(scope="session")
def policy_frame():
    return make_policy_documents()


@pytest.fixture(scope="session")
def policy_directory(policy_frame, tmp_path_factory):
    """A saved model with stems and a phrase. Its topic 2 of 7 is inactive, so indices differ from topic numbers."""
    model = Scholar(num_topics=7, epochs=40, batch_size=90, stem=True, phrases=1, language="english")
    with pytest.warns(ScholarWarning, match="6 of num_topics=7"):
        fitted = model.fit(policy_frame).fitted_
    order = np.insert(np.flatnonzero(fitted.active_topics), 2, fitted.active_topics.argmin())

    def permute_topics(array):
        return array[np.ix_(*(order if size == 7 else range(size) for size in array.shape))] if array.ndim else array

    arrays = {name: getattr(fitted, name) for name in ("variables", "blind_encoder", "summary", "mixture")}
    model.fitted_ = dataclasses.replace(fitted, **jax.tree.map(lambda x: permute_topics(np.asarray(x)), arrays))
    directory = tmp_path_factory.mktemp("policy")
    model.save(directory / "model")
    policy_frame.to_csv(directory / "releases.csv", index=False)
    return directory


@pytest.fixture
def policy_model(policy_directory):
    return Scholar.load(policy_directory / "model")


@pytest.fixture(autouse=True)
def single_cpu(monkeypatch):
    """`report` then starts no worker processes for its figures, each of which would import matplotlib again."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
