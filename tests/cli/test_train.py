import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scholar_jax import Scholar
from tests.cli.commands import SETTINGS, read_directory_contents, read_shares, run_expecting_error, run_successfully
from tests.speeches import THEMES, compute_purity


def test_train_recovers_and_prints_planted_topics(trained):
    topics = pd.read_csv(trained.out / "topics.csv")
    assert {"topic", "share", "words", "npmi"} <= set(topics)
    assert topics.topic.tolist() == [0, 1, 2]
    assert topics.share.sum() == pytest.approx(1, abs=1e-4)
    recovered_themes = [
        name
        for words in topics.words
        for name, theme_words in THEMES.items()
        if set(words.split()[:5]) <= set(theme_words)
    ]
    assert sorted(recovered_themes) == sorted(THEMES)
    assert all(words in trained.result.out for words in topics.words)


def test_train_preserves_row_order_and_ids(trained):
    table = pd.read_parquet(trained.out / "doc_topics.parquet")
    assert list(table)[:6] == ["row", "id", "tokens", "topic_0", "topic_1", "topic_2"]
    assert table.row.tolist() == list(range(240))
    assert table.id.tolist() == trained.frame.id.tolist()
    assert table.tokens.tolist() == [0, 0, 0, *(len(text.split()) for text in trained.frame.speech[3:])]
    np.testing.assert_allclose(read_shares(trained.out).sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(
        read_shares(trained.out).mean(axis=0), pd.read_csv(trained.out / "topics.csv").share, atol=0.01
    )
    assert compute_purity(read_shares(trained.out)[5:], trained.frame.theme[5:]) > 0.95
    written = pd.read_csv(trained.out / "doc_topics.csv")
    pd.testing.assert_frame_equal(written.select_dtypes("number"), table.select_dtypes("number"), check_dtype=False)


def test_train_counts_empty_documents_and_assigns_prior_shares(trained):
    prior = Scholar.load(trained.out).fitted_.mixture["prior"]
    np.testing.assert_allclose(read_shares(trained.out)[:3], np.tile(prior, (3, 1)), atol=1e-6)
    assert "3 of 240 documents have no word" in trained.result.err
    assert "nan" not in Scholar.load(trained.out).vocabulary_


def test_train_uses_rows_with_missing_metadata_and_prints_types(trained):
    predicted = pd.read_parquet(trained.out / "doc_topics.parquet").predicted_theme
    for row in range(3, 8):
        assert trained.frame.speech[row].split()[0] in THEMES[predicted[row].lstrip("=")]
    for line in (
        "label theme: category, 3 levels, 2 missing",
        "covariate party: category, 2 levels, 3 missing",
        "prevalence day: date",
        "prevalence elected: boolean",
        "'party' is missing in 3 of 240 rows",
    ):
        assert line in trained.result.err


def test_train_escapes_formulas_in_csv_cells(trained):
    for path in trained.out.glob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@", "+"))], path
    written = pd.read_csv(trained.out / "doc_topics.csv", dtype=str)
    assert written.id[7:13].tolist() == ["007", "008", "'=SUM(A1)", "<script>", "-12", "'@home"]
    assert "'=war" in set(written.predicted_theme)


def test_train_writes_metrics(trained):
    metrics = json.loads((trained.out / "metrics.json").read_text())
    predicted = pd.read_parquet(trained.out / "test_doc_topics.parquet").predicted_theme
    assert metrics["test"]["accuracy"] == pytest.approx((predicted == trained.test.theme).mean())
    # A document uses 13 of the 36 words.
    assert 10 < metrics["test"]["completion_perplexity"] < 25
    assert 10 < metrics["test"]["perplexity"] < 36
    assert 0 < metrics["test"]["npmi"] <= 1
    assert 0 < metrics["diversity"] <= 1 and 0 <= metrics["sparsity"] < 1
    assert metrics["num_devices"] == 1
    assert 0 < metrics["seconds"]["prepare"] + metrics["seconds"]["fit"] <= metrics["seconds"]["total"]


def test_train_writes_report(trained):
    page = (trained.out / "report.html").read_text(encoding="utf-8")
    assert "could not be written" not in trained.result.err
    assert all(word in page for word in pd.read_csv(trained.out / "topics.csv").words[0].split()[:5])


def test_run_flags_replay_from_another_directory(trained):
    run_successfully("train", f"--flagfile={trained.out / 'run.flags'}", "--output_dir=again", "--noreport")
    for name in ("topics.csv", "doc_topics.csv", "test_doc_topics.csv"):
        assert Path("again", name).read_bytes() == (trained.out / name).read_bytes()


def test_train_requires_overwrite_to_replace_other_run(trained, run_copy, tmp_path):
    before, into = read_directory_contents(run_copy), f"--output_dir={run_copy}"
    assert "--seed=1" in run_expecting_error(*trained.flags, "--seed=1", into)
    assert "doc_topics.csv" in run_expecting_error("infer", trained.model, f"--data={trained.test_data}", into)
    assert "metrics.json" in run_expecting_error("evaluate", trained.model, f"--data={trained.test_data}", into)
    assert str(run_copy) in run_expecting_error("prepare", f"--data={trained.data}", "--text=speech", into)
    assert read_directory_contents(run_copy) == before


def test_train_allows_repeat_until_input_changes(trained):
    shutil.copy(trained.data, "own.csv")
    command, run_directory = ("train", "--data=own.csv", *SETTINGS, "--table_format=csv"), Path("runs/own")
    run_successfully(*command)
    (run_directory / "topics.csv").unlink()
    run_successfully(*command)
    assert [path.name for path in run_directory.parent.iterdir()] == ["own"]
    assert (run_directory / "topics.csv").exists() and not (run_directory / "doc_topics.parquet").exists()
    Path("own.csv").write_text(trained.data.read_text().replace("wheat", "maize"))
    assert "input files differ" in run_expecting_error(*command, f"--output_dir={run_directory}")


def test_overwrite_replaces_only_outputs(trained, run_copy):
    (run_copy / "notes.txt").write_text("mine")
    run_successfully(*trained.flags, "--seed=1", "--test_data=", "--overwrite", f"--output_dir={run_copy}")
    assert (run_copy / "notes.txt").read_text() == "mine"
    assert not (run_copy / "test_doc_topics.csv").exists()
    assert Scholar.load(run_copy).seed == 1
    assert not list(run_copy.glob(".*"))


def test_overwrite_with_invalid_flag_preserves_outputs(trained, run_copy):
    before = read_directory_contents(run_copy)
    run_expecting_error(*trained.flags, "--num_topics=100", "--overwrite", f"--output_dir={run_copy}")
    assert read_directory_contents(run_copy) == before


def test_train_preserves_user_files(trained):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/thesis.tex").write_text("mine")
    assert "already holds model" in run_expecting_error(*trained.flags, "--output_dir=mine")
    assert "other than a saved model (thesis.tex)" in run_expecting_error(
        *trained.flags, "--output_dir=mine", "--overwrite"
    )
    assert read_directory_contents(Path("mine")) == {Path("model/thesis.tex"): b"mine"}


def test_train_on_prepared_corpus_matches_raw_input(trained):
    run_successfully("prepare", f"--data={trained.data}", "--text=speech", "--output_dir=corpus")
    run_successfully("train", "--data=corpus", *SETTINGS, "--output_dir=out")
    assert Path("out/doc_topics.csv").read_bytes() == (trained.out / "doc_topics.csv").read_bytes()


def test_train_stops_on_non_finite_loss_and_writes_nothing(trained):
    assert "Lower learning_rate" in run_expecting_error(*trained.flags, "--learning_rate=1e30", "--output_dir=out")
    assert not Path("out").exists()
