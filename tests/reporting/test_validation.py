"""Intrusion tasks, their scores and random samples, against planted themes and independent oracles."""

import itertools

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.inter_rater import fleiss_kappa

from scholar_jax import Scholar, ScholarError, ScholarWarning
from scholar_jax.analysis.validation.samples import sample_documents
from scholar_jax.analysis.validation.scores import compute_agreement, compute_chance_p_value
from scholar_jax.analysis.validation.tasks import OPTION_COLUMNS
from scholar_jax.cli.main import run
from scholar_jax.workflows.intrusion_sheets import write_task_workbook
from tests.reporting.planted import POLICY_THEMES


@pytest.fixture
def tasks(policy_model, policy_frame):
    return policy_model.make_intrusion_tasks(policy_frame, num_topic_tasks=30)


def get_theme(word):
    return next(theme for theme, term in POLICY_THEMES.items() if word.startswith((theme, term[:3])))


def test_word_intruder_is_the_only_word_of_another_theme(tasks, policy_model):
    key = tasks.key.query("kind == 'word'")
    assert sorted(key["topic"]) == np.flatnonzero(policy_model.fitted_.active_topics).tolist()
    for options, intruder in zip(key[OPTION_COLUMNS].to_numpy(), key["intruder"], strict=True):
        themes = list(map(get_theme, options))
        assert [themes.count(theme) for theme in themes] == [1 if x == intruder else 5 for x in range(1, 7)]
    assert key[OPTION_COLUMNS].stack().is_unique
    assert list(tasks.sheet) == ["task", "question", "text", *OPTION_COLUMNS, "answer"]


def test_topic_intruder_has_a_smaller_share_than_the_top_three(tasks, policy_model, policy_frame):
    shares, words = policy_model.transform(policy_frame), policy_model.topics(8)["words"].str.replace(" ", ", ")
    key = tasks.key.query("kind == 'topic'")
    assert key["row"].nunique() == 30 and set(key["intruder"]) == {1, 2, 3, 4}
    for index, task in key.iterrows():
        options = task[OPTION_COLUMNS[:4]].tolist()
        assert options.pop(task["intruder"] - 1) == words[task["intruder_topic"]] != ""
        assert set(options) == set(words[np.argsort(-shares[task["row"]])[:3]]) - {words[task["intruder_topic"]]}
        assert tasks.sheet["text"][index] == policy_frame["text"][task["row"]]


def test_three_topics_give_word_tasks_only(model, frame):
    with pytest.warns(ScholarWarning, match="4 active topics"):
        assert set(model.make_intrusion_tasks(frame).key["kind"]) == {"word"}


def test_score_matches_perfect_and_partial_raters(tasks):
    intruders, is_word = tasks.key["intruder"], tasks.key["kind"] == "word"
    by_text = [tasks.sheet[f"option_{number}"][index].upper() for index, number in intruders.items()]
    wrong = (intruders % 4 + 1).mask(is_word)  # skips the word tasks
    answers = {"ana": tasks.sheet.assign(answer=by_text), "ben": tasks.sheet.assign(answer=wrong.astype(float))}
    scores = Scholar.score_intrusion_tasks(tasks, answers)
    word, topic = (row for _, row in scores.summary.iterrows())
    assert (word["precision"], word["num_raters"], topic["precision"], topic["agreement"]) == (1, 1, 0.5, 0)
    assert word["p_value"] == pytest.approx(6.0**-6) and np.isnan(word["krippendorff_alpha"])
    np.testing.assert_allclose(topic[["ci_low", "ci_high"]].tolist(), stats.binomtest(15, 30).proportion_ci())
    assert scores.raters["precision"].tolist() == [1, 1, 0]
    rows = tasks.key[~is_word].to_dict("records")
    odds = [np.log(row[f"share_{row['intruder']}"] / row[f"share_{row['intruder'] % 4 + 1}"]) for row in rows]
    assert topic["topic_log_odds"] == pytest.approx(np.mean(odds) / 2)


def test_p_value_equals_enumeration_of_intruder_positions():
    votes = np.random.default_rng(0).multinomial([3, 3, 1, 2, 5], [0.6, 0.2, 0.1, 0.1])
    totals = np.array(list(map(sum, itertools.product(*votes))))
    for num_correct in range(totals.max() + 1):
        assert compute_chance_p_value(votes, num_correct) == pytest.approx((totals >= num_correct).mean())


def test_alpha_is_fleiss_kappa_with_the_small_sample_correction():
    votes = np.random.default_rng(0).multinomial(4, np.random.default_rng(1).dirichlet([0.5] * 6, 20))
    expected = 1 - (1 - fleiss_kappa(votes)) * 79 / 80
    assert compute_agreement(np.vstack([votes, np.eye(6, dtype=int)]))[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"answer": 5}, "rater 1: The answer '5' to topic-.* from 1 to 4"),
        ({"answer": "2 or 3"}, "'2 or 3'"),
        ({"answer": 1, "task": "word-000000-1"}, "no task 'word-000000-1'"),
        ({}, "nothing to score"),
    ],
)
def test_score_rejects_invalid_sheet(tasks, columns, message):
    with pytest.raises(ScholarError, match=message):
        Scholar.score_intrusion_tasks(tasks, tasks.sheet.assign(**columns))


def test_score_rejects_repeated_answers_and_a_sheet_as_key(tasks):
    sheet = tasks.sheet.assign(answer=1)
    with pytest.raises(ScholarError, match="more than one answer"):
        Scholar.score_intrusion_tasks(tasks, pd.concat([sheet, sheet]))
    with pytest.raises(ScholarError, match="must be the key"):
        Scholar.score_intrusion_tasks(sheet, sheet)


def test_documents_are_drawn_in_proportion_to_shares(policy_model, policy_frame):
    corpus, weights = policy_model.fitted_.read(policy_frame[:4]), np.array([0.5, 0, 0.1, 0.4])
    shares = np.tile(weights[:, None], 3000)  # each topic is an independent replicate
    table = sample_documents(corpus, [(np.arange(2), shares[:2]), (np.arange(2, 4), shares[2:])], n=2)
    first_rows = table.groupby("topic")["row"].first()
    np.testing.assert_allclose(np.bincount(first_rows) / 3000, weights, atol=0.025)
    assert len(table.drop_duplicates(["topic", "row"])) == 6000 and 1 not in set(table["row"])


def test_workbook_stores_formulas_and_control_characters_as_text(tasks, tmp_path):
    write_task_workbook(tasks.sheet.assign(text="=1+1\x00"), tmp_path / "tasks.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "tasks.xlsx").active["C2"]
    assert (cell.value, cell.data_type) == (r"=1+1\x00", "s")


def test_command_scores_completed_sheets_and_protects_the_key(policy_directory, tmp_path, capsys):
    output = f"--output_dir={tmp_path}"
    command = ["validate", f"--model_dir={policy_directory}", f"--data={policy_directory / 'releases.csv'}", output]
    assert run(command) == 0 and run(command) == 0
    assert run([*command, "--seed=1"]) == 1 and "other tasks" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "samples.csv")["topic"].value_counts().tolist() == [10] * 6
    key, workbook = pd.read_csv(tmp_path / "key.csv"), openpyxl.load_workbook(tmp_path / "for_raters" / "tasks.xlsx")
    for cell, intruder in zip(workbook.active["J"][1:], key["intruder"], strict=True):
        cell.value = intruder
    (sheets := tmp_path / "answers").mkdir()
    workbook.save(sheets / "ana.xlsx")
    pd.read_csv(tmp_path / "for_raters" / "tasks.csv").assign(answer=key["intruder"]).to_csv(
        sheets / "ben.csv", sep=";"
    )
    assert run(["validate", f"--key={tmp_path / 'key.csv'}", f"--answers={sheets}", output]) == 0
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores[["num_raters", "precision", "krippendorff_alpha"]].to_numpy().tolist() == [[2, 1, 1]] * 2
    assert (tmp_path / "key.csv").exists()
