import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scholar_jax import Scholar, ScholarError
from scholar_jax.inference import serialization as storage
from scholar_jax.inference.reading import to_source
from tests.speeches import generate_speeches

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(FIXTURES / "model_v1_default" / "model", tmp_path / "model")


def edit_manifest(directory, change):
    manifest = json.loads((directory / "model.json").read_text())
    change(manifest)
    (directory / "model.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_version_1_model_reproduces_stored_outputs(recipe):
    """Never regenerate these fixtures: they represent models that users have saved."""
    directory = FIXTURES / f"model_v1_{recipe}"
    model, expected = Scholar.load(directory), json.loads((directory / "expected.json").read_text())
    documents = pd.DataFrame(expected["documents"])
    for method in ("transform", "predict_proba", "word_probabilities"):
        np.testing.assert_allclose(getattr(model, method)(documents), expected[method], rtol=1e-3, atol=1e-6)
    assert model.topics().words.tolist() == expected["words"]
    assert model.recipe == recipe


def test_label_embeddings_are_read_out_by_class():
    model = Scholar.load(FIXTURES / "model_v1_paper")
    table = model.embeddings("theme")
    assert table.index.tolist() == model.classes_.tolist()
    np.testing.assert_array_equal(table, model.fitted_.variables["params"]["encoder"]["label_embedding_0"])


def test_save_round_trips_using_only_json_and_arrays(saved, tmp_path):
    model = Scholar.load(saved).name_topics({1: "Café"})
    model.save(tmp_path / "copy")
    model.save(tmp_path / "copy")
    assert sorted(path.name for path in (tmp_path / "copy").iterdir()) == ["arrays.npz", "model.json"]
    copy = Scholar.load(tmp_path / "copy")
    assert copy.get_params() == model.get_params()
    pd.testing.assert_frame_equal(copy.topics(), model.topics())
    np.testing.assert_array_equal(
        copy.word_probabilities(generate_speeches(9)), model.word_probabilities(generate_speeches(9))
    )


def test_save_replaces_only_model_directory(saved):
    model = Scholar.load(saved)
    (saved / "notes.txt").write_text("mine")
    for destination in (saved, saved / "notes.txt", saved.parent):
        with pytest.raises(ScholarError, match="something other than a saved model"):
            model.save(destination)
    assert (saved / "notes.txt").read_text() == "mine"


def test_failed_save_preserves_previous_model(saved, monkeypatch):
    model, before = Scholar.load(saved).name_topics({0: "new"}), (saved / "model.json").read_bytes()

    def raise_disk_full(path):
        raise OSError("No space left on device")

    monkeypatch.setattr(storage, "compute_file_digest", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(saved)
    assert (saved / "model.json").read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize("name", ["model.json", "arrays.npz"])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
def test_load_reports_truncated_file(saved, name, fraction):
    content = (saved / name).read_bytes()
    (saved / name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(ScholarError, match="cut short or damaged"):
        Scholar.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=3), "format version 3.*Upgrade"),
        (lambda manifest: manifest["settings"].update(novelty=1), "'novelty'. Upgrade"),
        (lambda manifest: manifest.update(custom_parts=["prior"]), r"custom parts .*\(prior\)"),
        (lambda manifest: manifest.pop("preprocessor"), "damaged"),
    ],
)
def test_load_rejects_unsupported_model(saved, change, message):
    edit_manifest(saved, change)
    with pytest.raises(ScholarError, match=message):
        Scholar.load(saved)


@pytest.mark.parametrize("is_version_1", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest["settings"].update(num_topics=7),
        lambda manifest: manifest["settings"].update(hidden_layers=[]),
        lambda manifest: manifest["settings"].update(networks="paper"),
        lambda manifest: manifest["settings"].update(alpha=None),
        lambda manifest: manifest["preprocessor"]["vocabulary"].pop(),
        lambda manifest: manifest["metadata"].update(covariates=[]),
        lambda manifest: manifest["metadata"].update(labels=[]),
        lambda manifest: manifest.update(topic_names=["only one"]),
        lambda manifest: manifest.update(metadata=[]),
        lambda manifest: manifest.update(history=[1]),
    ],
)
def test_load_rejects_inconsistent_manifest(saved, change, is_version_1):
    if not is_version_1:
        Scholar.load(saved).save(saved)
    edit_manifest(saved, change)
    with pytest.raises(ScholarError, match="damaged"):
        Scholar.load(saved)


def test_load_accepts_consistent_edit(saved):
    Scholar.load(saved).save(saved)
    edit_manifest(saved, lambda manifest: manifest.update(topic_names=["a", "b", "c"]))
    assert Scholar.load(saved).topics()["name"].tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "path",
    ["data/my speeches.csv", "my speeches.xlsx", "data/speeches", "my data/*.txt", "my data/", "az://bucket/corpus"],
)
def test_transform_rejects_missing_path(saved, path):
    with pytest.raises(ScholarError, match="pass it in a list"):
        Scholar.load(saved).transform(path)


@pytest.mark.parametrize("text", ["wheat and/or barley", "wheat https://example.org/a.csv", "/r/farming likes wheat"])
def test_string_with_slash_is_one_document(text):
    assert to_source(text) == [text]


def test_url_is_not_used_as_local_path(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = Scholar.load(saved)
    for action in (model.save, Scholar.load, lambda url: Scholar(checkpoint_dir=url).fit(generate_speeches(9))):
        for url in ("az://bucket/run", Path("az://bucket/run")):
            with pytest.raises(ScholarError, match="is a URL"):
                action(url)
    assert list(tmp_path.iterdir()) == [saved]


class Touch:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_load_does_not_unpickle_arrays(saved):
    pickle.loads(pickle.dumps(Touch(saved / "control")))
    np.savez(saved / "arrays.npz", variables=np.array([Touch(saved / "ran")]))
    edit_manifest(
        saved, lambda manifest: manifest.update(arrays_sha256=storage.compute_file_digest(saved / "arrays.npz"))
    )
    with pytest.raises(ScholarError, match="damaged"):
        Scholar.load(saved)
    assert (saved / "control").exists() and not (saved / "ran").exists()


def test_load_does_not_execute_formula(saved, monkeypatch):
    monkeypatch.chdir(saved)
    text = (saved / "model.json").read_text()
    assert "bs(year, df=4)" in text
    (saved / "model.json").write_text(text.replace("bs(year, df=4)", "I(open('ran', 'w'))"))
    with pytest.raises(ScholarError, match="open"):
        Scholar.load(saved).perplexity(generate_speeches(9))
    assert not (saved / "ran").exists()


def test_loaded_model_does_not_set_output_paths_of_new_fit(saved):
    edit_manifest(saved, lambda manifest: manifest["settings"].update(checkpoint_dir="elsewhere", multi_host=True))
    model = Scholar.load(saved)
    assert (model.checkpoint_dir, model.multi_host) == (None, False)
