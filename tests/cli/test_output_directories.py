"""What a command may replace or delete in its output directory."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scholar_jax import Scholar
from scholar_jax.cli import runs
from scholar_jax.config import recipes
from scholar_jax.config.fields import get_version_1_values
from scholar_jax.config.identity import describe_settings, list_differences
from scholar_jax.config.settings import Settings
from scholar_jax.io import outputs
from scholar_jax.io.input_files import list_files
from scholar_jax.workflows import fitting
from scholar_jax.workflows.run_record import compute_input_digest
from tests.cli.commands import read_directory_contents, run_command, run_expecting_error, run_successfully
from tests.speeches import generate_speeches

RUN_V1 = Path(__file__).parent / "fixtures" / "run_v1"
DOCUMENTS = Path(__file__).parents[1] / "training" / "fixtures" / "checkpoints_v1" / "documents.csv"
TRAIN = (
    "train",
    f"--data={DOCUMENTS}",
    "--num_topics=3",
    "--epochs=20",
    "--noreport",
    "--table_format=csv",
    "--output_dir=out",
)
EFFECTS = ("effects", f"--data={DOCUMENTS}", "--model_dir=out", "--formula=party", "--output_dir=out")
OVERWRITE = (*TRAIN, "--seed=1", "--overwrite")
OUT = Path("out")


@pytest.fixture(scope="module")
def named_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("named_run")
    run_successfully(*TRAIN, f"--output_dir={directory}")
    run_successfully("topics", f"--model_dir={directory}", "--names=0=Farming")
    run_successfully(*EFFECTS, f"--model_dir={directory}", f"--output_dir={directory}")
    return directory


@pytest.fixture
def run(named_run, empty_working_directory):
    """`out` contains a model with a named topic, and its effects."""
    return read_directory_contents(shutil.copytree(named_run, OUT))


@pytest.fixture
def legacy_run(empty_working_directory):
    """A training output directory in format version 1."""
    return read_directory_contents(shutil.copytree(RUN_V1, OUT))


def get_seed_and_names(directory=OUT):
    model = Scholar.load(directory)
    return model.seed, model.fitted_.topic_names[:1]


def test_effects_replaces_only_its_outputs_in_training_directory(run):
    (OUT / "curves.csv").write_text("mine")
    run_successfully(*EFFECTS, "--contrasts=party")
    run_successfully(*EFFECTS)
    assert not (OUT / "contrasts.csv").exists()
    assert "curves.csv" in run_expecting_error(*EFFECTS, "--formula=year", "--curves=year")
    assert (OUT / "curves.csv").read_text() == "mine"


def test_effects_keeps_modified_table_that_it_no_longer_writes(run):
    run_successfully(*EFFECTS, "--contrasts=party")
    (OUT / "contrasts.csv").write_text("annotated")
    assert "Left contrasts.csv" in run_successfully(*EFFECTS).err
    assert (OUT / "contrasts.csv").read_text() == "annotated"


def test_repeated_train_keeps_names_and_effects(run):
    run_successfully(*TRAIN)
    assert get_seed_and_names() == (0, ("Farming",))
    assert read_directory_contents(OUT).keys() == run.keys()


def test_modified_table_requires_overwrite_and_is_backed_up(run):
    pd.read_csv(OUT / "topics.csv").assign(name="mine").to_csv(OUT / "topics.csv", index=False)
    before = read_directory_contents(OUT)
    assert "topics.csv with changes" in run_expecting_error(*TRAIN)
    assert read_directory_contents(OUT) == before
    assert "backup-1" in run_successfully(*TRAIN, "--overwrite").err
    assert read_directory_contents(OUT / "backup-1") == {Path("topics.csv"): before[Path("topics.csv")]}


def test_overwrite_removes_outputs_of_replaced_model(run):
    run_successfully("report", "--model_dir=out", f"--data={DOCUMENTS}", "--figure_formats=", "--output_dir=out")
    run_successfully(*OVERWRITE)
    expected = {
        "model",
        "run.flags",
        "topics.csv",
        "doc_topics.csv",
        "metrics.json",
        "scholar_outputs.json",
        "backup-1",
    }
    assert {path.name for path in OUT.iterdir()} == expected
    assert get_seed_and_names() == (1, ())
    assert get_seed_and_names(OUT / "backup-1") == (0, ("Farming",))


@pytest.mark.parametrize("byte_limit", [100, 5000])
def test_failed_write_during_overwrite_changes_nothing(run, byte_limit):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_limit, limits[1]))
    try:
        message = run_expecting_error(*OVERWRITE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in message
    assert read_directory_contents(OUT) == run


@pytest.mark.parametrize("can_exchange", [True, False])
def test_kill_during_overwrite_leaves_complete_model(run, monkeypatch, can_exchange):
    """A copy of the directory before each rename and deletion is what a SIGKILL at that moment would leave."""
    snapshots = {}

    def add_snapshot(function):
        def call_after_snapshot(*args, **kwargs):
            state = frozenset(item for item in read_directory_contents(OUT).items() if ".partial-" not in str(item[0]))
            if state not in snapshots:
                snapshots[state] = shutil.copytree(OUT, f"snapshot-{len(snapshots)}")
            return function(*args, **kwargs)

        return call_after_snapshot

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "fsync"):
            patch.setattr(os, name, add_snapshot(getattr(os, name)))
        if not can_exchange:
            patch.setattr("scholar_jax.io.files._exchange_paths", lambda *_: False)
        run_successfully(*OVERWRITE)
    assert len(snapshots) > 10
    for snapshot in map(Path, snapshots.values()):
        assert (identity := get_seed_and_names(snapshot)) in [(0, ("Farming",)), (1, ())]
        for name in map(Path, ("topics.csv", "effects.csv")):
            assert not (snapshot / name).exists() or ((snapshot / name).read_bytes() == run[name]) == (identity[0] == 0)
    for snapshot in list(snapshots.values())[1::4]:
        run_successfully(*OVERWRITE, f"--output_dir={snapshot}")
        assert get_seed_and_names(snapshot) == (1, ())
        assert not Path(snapshot, "effects.csv").exists()


def test_interrupted_overwrite_keeps_model_and_resumes(run, monkeypatch):
    command, fit = (*OVERWRITE, "--epochs=150"), fitting.fit_model
    with monkeypatch.context() as patch:
        interrupt = {"on_progress": lambda _: signal.raise_signal(signal.SIGTERM)}
        patch.setattr(fitting, "fit_model", lambda *args, **kwargs: fit(*args, **kwargs | interrupt))
        assert run_command(*command).status == 143
    assert read_directory_contents(OUT).items() > run.items()
    assert "Resuming" in run_successfully(*command).err
    assert get_seed_and_names() == (1, ())
    assert [path.name for path in (OUT / "checkpoints").iterdir()] == ["latest"]


def test_model_is_saved_when_table_writing_fails(monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("scholar_jax.cli.commands.train.write_table", fail)
    assert "No space" in run_expecting_error(*TRAIN)
    assert get_seed_and_names() == (0, ())


def test_concurrent_run_is_not_replaced(monkeypatch):
    commit = runs.RunDirectory.commit

    def commit_after_other_run(*args, **kwargs):
        monkeypatch.setattr(runs.RunDirectory, "commit", commit)
        run_successfully(*TRAIN, "--seed=1")
        commit(*args, **kwargs)

    monkeypatch.setattr(runs.RunDirectory, "commit", commit_after_other_run)
    assert "Another run took" in run_expecting_error(*TRAIN)
    assert get_seed_and_names() == (1, ())


def test_manifest_cannot_name_file_outside_directory(run):
    Path("thesis.tex").write_text("mine")
    files = {"../thesis.tex": [outputs.compute_file_digest(Path("thesis.tex"))]}
    manifest = {"format_version": 1, "commands": {"effects": {"files": files}}}
    (OUT / "scholar_outputs.json").write_text(json.dumps(manifest))
    assert "not a path inside the directory" in run_expecting_error(*EFFECTS)


def write_labelled_files(directory):
    for row in generate_speeches(30).itertuples():
        (directory / row.party).mkdir(parents=True, exist_ok=True)
        (directory / row.party / f"{row.id}.txt").write_text(row.text)


def test_outputs_inside_data_directory_are_not_documents():
    write_labelled_files(Path("docs"))
    expected = list_files("docs")
    shutil.copytree(RUN_V1, "docs/legacy")
    run_successfully("prepare", "--data=docs", "--output_dir=docs/corpus")
    for _ in range(2):
        run_successfully(*TRAIN, "--data=docs", "--output_dir=docs/out")
    assert list_files("docs") == list_files("docs/**") == expected


def test_moving_file_between_label_directories_changes_input_digest():
    write_labelled_files(Path("docs"))
    before = compute_input_digest({"data": "docs"})
    assert compute_input_digest({"data": shutil.copytree("docs", "moved")}) == before
    last = max(Path("docs/left").iterdir())
    last.rename("docs/right/0.txt")  # the files keep their order
    assert compute_input_digest({"data": "docs"}) != before


def test_edit_beyond_64_mb_changes_input_digest():
    digests = set()
    for ending in (b"a", b"b"):
        with Path("large.csv").open("wb") as file:
            file.seek(65 << 20)
            file.write(ending)
        digests.add(compute_input_digest({"data": "large.csv"}))
    assert len(digests) == 2


def test_setting_added_in_later_release_preserves_run_identity():
    recorded = describe_settings(Settings())
    del recorded["sparsity"]
    assert list_differences(recorded, describe_settings(Settings(num_devices=2))) == []
    assert list_differences(recorded, describe_settings(Settings(sparsity=1))) == ["sparsity"]


@pytest.mark.parametrize("fixture", ["run", "legacy_run"])
def test_repeated_run_keeps_recorded_settings_after_recipe_changes(fixture, request, monkeypatch):
    request.getfixturevalue(fixture)
    expected = Scholar.load(OUT).fitted_.settings
    monkeypatch.setattr(fitting, "apply_recipe", lambda settings, *_: recipes.apply_recipe(settings, 10**6, 1e9))
    for flags in (TRAIN, ("train", "--flagfile=out/run.flags", *TRAIN[1:]), TRAIN):
        run_successfully(*flags)
        assert Scholar.load(OUT).fitted_.settings == expected
        assert get_seed_and_names() == (0, ("Farming",))


@pytest.mark.parametrize("fixture", ["run", "legacy_run"])
def test_changed_or_omitted_flag_changes_run_identity(fixture, request):
    before = request.getfixturevalue(fixture) or read_directory_contents(OUT)
    assert "--seed=1" in run_expecting_error(*TRAIN, "--seed=1")
    assert "other settings" in run_expecting_error(*(flag for flag in TRAIN if flag != "--epochs=20"))
    assert read_directory_contents(OUT) == before


def test_version_1_run_flags_replay_under_version_1_values():
    run_successfully("train", f"--flagfile={RUN_V1 / 'run.flags'}", f"--data={DOCUMENTS}", "--output_dir=out")
    replayed, expected = Scholar.load(OUT), Scholar.load(RUN_V1)
    assert replayed.fitted_.settings == expected.fitted_.settings
    assert vars(replayed.fitted_.settings).items() >= get_version_1_values(Settings).items()
    np.testing.assert_allclose(replayed.components_, expected.components_, atol=1e-3)


def test_legacy_directory_loses_no_file(legacy_run):
    (OUT / "topics.csv").write_text("annotated")
    (OUT / "contrasts.csv").write_text("mine")
    run_successfully(*EFFECTS, "--formula=year")
    run_successfully(*TRAIN)
    run_successfully(*OVERWRITE)
    assert (OUT / "contrasts.csv").read_text() == "mine"
    assert {b"annotated", legacy_run[Path("effects.csv")]} <= set(read_directory_contents(OUT).values())
    assert not (OUT / "effects.csv").exists()


def test_backup_from_killed_version_1_run_loads_and_is_preserved():
    before = read_directory_contents(shutil.copytree(RUN_V1, OUT / ".overwritten"))
    assert get_seed_and_names() == (0, ("Farming",))
    assert ".overwritten holds results" in run_successfully(*OVERWRITE).err
    assert read_directory_contents(OUT / ".overwritten") == before


@pytest.mark.parametrize("min_doc_count", [1, 2])
def test_noexcerpts_omits_words_of_single_document(min_doc_count):
    frame = pd.read_csv(DOCUMENTS)
    frame.loc[0, "text"] += " zbigniew"
    frame.to_csv("letters.csv", index=False)
    run_successfully(*TRAIN, "--data=letters.csv", f"--min_doc_count={min_doc_count}", "--report", "--noexcerpts")
    pages = [(OUT / "report.html").read_text(encoding="utf-8")]
    run_successfully(
        "report", "--model_dir=out", "--data=letters.csv", "--noexcerpts", "--figure_formats=", "--output_dir=report"
    )
    pages.append(Path("report/report.html").read_text(encoding="utf-8"))
    for page in pages:
        index = json.loads(page.partition('id="data">')[2].partition("</script>")[0])["search"]["words"]
        assert "zbigniew" not in (page if min_doc_count > 1 else [entry[0] for entry in index])
