import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scholar_jax import Scholar
from tests.cli.commands import read_shares, run_expecting_error, run_successfully


def test_infer_output_matches_train_output(trained):
    result = run_successfully("infer", trained.model, f"--data={trained.data}", "--output_dir=out")
    assert Path("out/doc_topics.csv").read_bytes() == (trained.out / "doc_topics.csv").read_bytes()
    assert "3 of 240 documents have no known word" in result.err


def test_infer_accepts_other_format_without_metadata(trained):
    Path("new.txt").write_text("\n".join(trained.test.speech))
    result = run_successfully("infer", trained.model, "--data=new.txt")
    np.testing.assert_allclose(
        read_shares(Path("runs/new-infer")), read_shares(trained.out, "test_doc_topics"), atol=1e-6
    )
    assert "'party' is missing in 60 of 60 rows" in result.err


def test_infer_reports_unseen_category_and_applies_no_deviation(trained):
    trained.test.assign(party="green").to_parquet("green.parquet")
    trained.test.assign(party=None).to_excel("none.xlsx", index=False)
    assert "'green'" in run_successfully("infer", trained.model, "--data=green.parquet", "--output_dir=green").err
    run_successfully("infer", trained.model, "--data=none.xlsx", "--output_dir=none")
    assert Path("green/doc_topics.csv").read_bytes() == Path("none/doc_topics.csv").read_bytes()


def test_infer_requires_flag_for_ambiguous_date_order(trained):
    trained.test[:1].assign(day="01/02/2001").to_csv("typed.csv", index=False)
    trained.test[:1].assign(day="2001-02-01").to_csv("iso.csv", index=False)
    assert "--date_order" in run_expecting_error("evaluate", trained.model, "--data=typed.csv")
    outputs = [
        run_successfully("evaluate", trained.model, f"--data={name}.csv", "--date_order=dmy").out
        for name in ("typed", "iso")
    ]
    assert outputs[0] == outputs[1]


def test_infer_replaces_previous_outputs_and_removes_stale_tables(trained):
    run_successfully("infer", trained.model, f"--data={trained.data}", "--output_dir=out")
    run_successfully(
        "infer", trained.model, f"--data={trained.test_data}", "--output_dir=out", "--table_format=parquet"
    )
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "doc_topics.parquet",
        "infer.flags",
        "scholar_outputs.json",
    ]
    assert len(read_shares(Path("out"))) == 60


def test_infer_writes_empty_table_for_header_only_input(trained):
    Path("none.csv").write_text("id,speech\n")
    run_successfully("infer", trained.model, "--data=none.csv", "--output_dir=out")
    table = pd.read_csv("out/doc_topics.csv")
    assert table.empty and list(table) == list(pd.read_csv(trained.out / "doc_topics.csv"))


def test_infer_accepts_saved_model_and_prepared_corpus(trained):
    Scholar.load(trained.out).save("saved")
    run_successfully("prepare", "--model_dir=saved", f"--data={trained.test_data}", "--output_dir=corpus")
    run_successfully("infer", "--model_dir=saved", "--data=corpus", "--output_dir=out")
    assert Path("out/doc_topics.csv").read_bytes() == (trained.out / "test_doc_topics.csv").read_bytes()


def test_evaluate_matches_train_and_accepts_reference_corpus(trained):
    trained.test[["speech"]].rename(columns={"speech": "text"}).to_json("other.jsonl", orient="records", lines=True)
    data = f"--data={trained.test_data}", "--reference_data=other.jsonl"
    measures = json.loads(run_successfully("evaluate", trained.model, *data, "--output_dir=out").out)
    assert measures["test"] == json.loads((trained.out / "metrics.json").read_text())["test"]
    assert measures["external_npmi"] == pytest.approx(measures["test"]["npmi"])
    assert json.loads(Path("out/metrics.json").read_text()) == measures


def test_effects_drops_and_reports_empty_or_incomplete_rows(trained):
    flags = f"--data={trained.data}", "--formula=party + day + elected", "--curves=day", "--norefit"
    assert "from 234 documents" in run_successfully("effects", trained.model, *flags, "--output_dir=out").err
    assert {"day", "party[T.right]"} < set(pd.read_csv("out/effects.csv").term)
    assert pd.to_datetime(pd.read_csv("out/curves.csv").value).dt.year.between(1990, 2019).all()


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        ("infer", "id,body\n1,wheat\n", "no column 'speech'"),
        ("infer", "id,speech\n7,wheat\n7,army\n", "The id '7' is on 2 rows"),
        ("infer", "speech,day\nwheat,yesterday\n", "'yesterday'"),
        ("evaluate", "speech\nunheard\n", "has a word of the model's vocabulary"),
    ],
)
def test_invalid_documents_are_reported_and_nothing_is_written(trained, command, content, message):
    Path("new.csv").write_text(content)
    assert message in run_expecting_error(command, trained.model, "--data=new.csv", "--output_dir=out")
    assert not Path("out").exists()
