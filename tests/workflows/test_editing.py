"""Merging, splitting, dropping, updating and aligning topics, on speeches with planted themes."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scholar_jax import Scholar, ScholarError
from scholar_jax.analysis.hierarchy import compute_topic_linkage
from scholar_jax.inference.serialization import load_model
from scholar_jax.inference.validation import check_consistency
from scholar_jax.workflows import retraining, updating
from tests.cli.commands import run_command
from tests.speeches import QUICK, THEMES, generate_speeches

FIXTURES = Path(__file__).parents[1] / "inference" / "fixtures"
SPACE_WORDS = ["rocket", "orbit", "comet", "lunar", "galaxy", "launch", "probe", "planet", "nebula", "capsule"]
FRAME = generate_speeches()


def correlate_columns(first, second):
    return np.array([np.corrcoef(x, y)[0, 1] for x, y in zip(first.T, second.T, strict=True)])


def name_by_theme(model):
    means = pd.DataFrame(model.transform(FRAME)).groupby(FRAME.theme).mean()
    model.name_topics(means.idxmax().tolist())
    return model


def make_new_speeches():
    """Return speeches in which a new theme and a new party replace one of each."""
    frame = generate_speeches(120, seed=1).replace({"theme": {"war": "space"}, "party": {"left": "green"}})
    replacements = dict(zip(THEMES["war"], SPACE_WORDS, strict=True)) | {"comrades": "forests", "union": "rivers"}
    return frame.assign(text=[" ".join(replacements.get(x, x) for x in text.split()) for text in frame.text])


@pytest.fixture(scope="module")
def original():
    return name_by_theme(Scholar(**QUICK).fit(FRAME))


@pytest.fixture(scope="module")
def merged(original):
    return copy.copy(original).merge_topics(FRAME, [2, 0])


def test_merged_topic_equals_sum_of_inputs(original, merged, tmp_path):
    for method in (Scholar.transform, Scholar.infer_theta):
        before = method(original, FRAME)
        expected = np.column_stack([before[:, 0] + before[:, 2], before[:, 1]])
        assert np.abs(method(merged, FRAME) - expected).mean() < 0.05
    old, new = original.topics(), merged.topics()
    assert new.name.tolist() == [f"{old.name[0]} + {old.name[2]}", old.name[1]] and new.words[1] == old.words[1]
    np.testing.assert_array_equal(merged.components_[1], original.components_[1])
    np.testing.assert_array_equal(merged.topic_word_distribution_[1], original.topic_word_distribution_[1])
    assert merged.topic_mapping_.to_numpy().tolist() == [[0, 0], [1, 1], [2, 0]]
    merged.save(tmp_path / "model")
    loaded = Scholar.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(FRAME), merged.transform(FRAME))
    assert loaded.edits_ == [f"Topics 0 ({old.name[0]}) and 2 ({old.name[2]}) were merged into topic 0."]
    assert original.edits_ == [] and not hasattr(original, "topic_mapping_") and not hasattr(merged, "topic_movement_")


def test_split_recovers_merged_themes(original, merged):
    model = copy.copy(merged).split_topic(FRAME, merged.topics().name[0])
    alignment = model.align_topics(original, FRAME)
    assert alignment.other_topic[1] == 1 and (alignment.similarity > 0.95).all()
    assert model.align_topics(original).other_topic.tolist() == alignment.other_topic.tolist()
    assert (correlate_columns(model.infer_theta(FRAME), model.transform(FRAME)) > 0.9).all()
    assert model.topic_mapping_.to_numpy().tolist() == [[0, 0], [0, 2], [1, 1]] and len(model.edits_) == 2
    assert model.topics().name[2] == f"{merged.topics().name[0]} (2)"


def test_alignment_lists_unpaired_topics(original, merged):
    table = merged.align_topics(original)
    assert table.topic.tolist() == [0, 1, pd.NA] and sorted(table.other_topic) == [0, 1, 2]
    assert table.similarity.isna().tolist() == table.words.isna().tolist() == [False, False, True]


def test_linkage_joins_most_similar_topics_first(original):
    fitted = copy.deepcopy(original.fitted_)
    phi = fitted.mixture["word_probabilities"]
    phi[:, 2] = 0.8 * phi[:, 0] + 0.2 * phi[:, 2]
    assert sorted(compute_topic_linkage(fitted)[0, :2]) == [0, 2]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("merge_topics", [[1, 1]], "at least 2 different topics"),
        ("merge_topics", [[0, 3]], "no topic 3"),
        ("merge_topics", [["war", "peace"]], "no topic 'peace'"),
        ("drop_topics", [[0, 1, 2]], "no active topic"),
        ("drop_topics", [[]], "at least 1 topic"),
        ("drop_topics", [[True, False, False]], "numbers or names"),
        ("split_topic", [0, 1], "num_parts must be"),
        ("split_topic", [0, 200], "needs at least 400"),
        ("partial_fit", [2], "num_new_topics=2"),
        ("partial_fit", [FRAME.theme], "no labels"),
    ],
)
def test_rejected_edit_leaves_model_unchanged(original, method, arguments, message):
    fitted = original.fitted_
    with pytest.raises(ScholarError, match=message):
        getattr(original, method)(FRAME, *arguments)
    assert original.fitted_ is fitted


def test_update_adds_words_and_topic_and_preserves_other_topics(original):
    new = make_new_speeches()
    model = copy.copy(original).partial_fit(new, num_new_topics=1)
    assert model.vocabulary_ == original.vocabulary_ + sorted([*SPACE_WORDS, "forests", "rivers"])
    assert model.topics().name.tolist() == [*original.topics().name, ""]
    assert set(model.topics().words[3].split()) == set(SPACE_WORDS)
    for method in (Scholar.transform, Scholar.infer_theta):
        assert (correlate_columns(method(original, FRAME), method(model, FRAME)[:, :3]) > 0.95).all()
        assert ((method(model, new).argmax(axis=1) == 3) == (new.theme == "space")).all()
    movement = model.topic_movement_.set_index(model.topics().name)
    assert movement.is_new.tolist() == [False, False, False, True] and movement.share.sum() == pytest.approx(1)
    assert movement.distance["war"] < 0.03 < movement.distance["health"] < 0.3
    assert model.align_topics(original).other_topic.tolist() == [0, 1, 2, pd.NA]
    assert model.edits_ == ["The model was updated with 120 further documents, which added 12 words and 1 topic."]


def test_update_with_capped_samples_preserves_topics(original, monkeypatch):
    sizes, sample_documents = [], updating.sample_replay_documents

    def record_size(fitted, lengths, rng):
        sizes.append(len(lengths))
        return sample_documents(fitted, lengths, rng)

    monkeypatch.setattr(updating, "sample_replay_documents", record_size)
    monkeypatch.setattr(updating, "_SUFFICIENT_REPLAY_DOCUMENTS", 300)
    monkeypatch.setattr(retraining, "_MAX_SAMPLE_CELLS", 700)
    new = make_new_speeches()
    model = copy.copy(original).partial_fit(new, num_new_topics=1)
    assert sizes == [300]
    inputs = model.fitted_.encode_corpus(model.fitted_.read(new))
    assert len(retraining.sample_documents(model.fitted_, inputs, np.arange(len(new))).counts) < len(new)
    assert model.fitted_.summary["num_documents"] == len(FRAME) + len(new)
    for method in (Scholar.transform, Scholar.infer_theta):
        assert (correlate_columns(method(original, FRAME), method(model, FRAME)[:, :3]) > 0.9).all()
        assert ((method(model, new).argmax(axis=1) == 3) == (new.theme == "space")).mean() > 0.95


def test_update_adds_levels_to_version_1_model():
    model, new = Scholar.load(FIXTURES / "model_v1_paper"), make_new_speeches()
    shares, predictions = model.transform(FRAME), model.predict(FRAME)
    model.partial_fit(new, num_new_topics=1)
    check_consistency(model.fitted_)
    assert model.classes_.tolist() == ["farming", "health", "space", "war"]
    assert "party=green" in model.fitted_.metadata.covariate_names
    assert "party[T.green]" in model.fitted_.metadata.prevalence_names
    assert (correlate_columns(shares, model.transform(FRAME)[:, :3]) > 0.9).all()
    assert (model.predict(FRAME) == predictions).mean() > 0.95 and (model.predict(new) == new.theme).mean() > 0.95


def test_edit_command_requires_overwrite_for_version_1_model(tmp_path):
    directory = shutil.copytree(FIXTURES / "model_v1_default", tmp_path / "run")
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    flags = (f"--model_dir={directory}", f"--data={tmp_path}/data.csv", f"--output_dir={directory}")
    for arguments, message in [
        (("edit", "--drop=1"), "--overwrite"),
        (("update",), "--overwrite"),
        (("edit", "--drop=1", "--merge=0,2"), "exactly one"),
        (("edit", "--drop=1", "--overwrite", f"--output_dir={directory}/model"), "is a saved model"),
    ]:
        status, _, error = run_command(arguments[0], *flags, *arguments[1:])
        assert status == 1 and message in error
    before = Scholar.load(directory)
    status, output, error = run_command("edit", *flags, "--drop=1", "--overwrite")
    assert status == 0 and "dropped" in output, error
    model, shares = Scholar.load(directory), before.transform(FRAME)[:, [0, 2]]
    check_consistency(model.fitted_)
    assert model.topics().words.tolist() == before.topics().words[[0, 2]].tolist()
    written = pd.read_csv(directory / "doc_topics.csv")[["topic_0", "topic_1"]].to_numpy()
    assert (correlate_columns(written, shares / shares.sum(axis=1, keepdims=True)) > 0.95).all()
    assert pd.read_csv(directory / "topic_mapping.csv").new_topic.fillna(-1).tolist() == [0, -1, 1]
    assert load_model(directory / "backup-1").settings.num_topics == 3
    assert json.loads((directory / "model" / "model.json").read_text())["edits"][0]["topics"] == [1]
    status, _, error = run_command("align", flags[0], f"--other_model_dir={directory}/backup-1", flags[2])
    assert status == 0 and pd.read_csv(directory / "alignment.csv").other_topic.tolist() == [0, 2, 1], error
