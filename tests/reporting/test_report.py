"""The report's contents, and the commands that write it."""

import dataclasses
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform

from scholar_jax import ScholarError
from scholar_jax.cli.main import run
from scholar_jax.config.report import ReportOptions
from scholar_jax.reporting import page
from scholar_jax.reporting.excerpts import compile_highlight_pattern, extract_excerpt
from scholar_jax.reporting.figures import Figures
from scholar_jax.reporting.page_data import build_page_data
from scholar_jax.reporting.tables import iterate_report_tables
from scholar_jax.reporting.topic_map import compute_topic_map
from scholar_jax.workflows import report_data
from scholar_jax.workflows.report_data import build_report_data
from tests.reporting.planted import PARTY, RIGHT, find_theme_topic

pytestmark = pytest.mark.filterwarnings("ignore:1 of 360 documents")


def parse_page_data(text):
    return json.loads(re.search(r'id="data">(.*?)</script>', text, re.DOTALL)[1])


def render_report(model, frame, **options):
    return page.render_page(
        report_data.build_report_data(model.fitted_, model.fitted_.read(frame), ReportOptions(**options))
    )


def test_train_report_contrasts_match_written_shares(trained, model, frame):
    text = (trained / "report.html").read_text(encoding="utf-8")
    data, shares = parse_page_data(text), pd.read_csv(trained / "doc_topics.csv").filter(like="topic_").drop(index=1)
    right = frame[PARTY].drop(index=1) == RIGHT
    expected = shares[right].mean() - shares[~right].mean()
    np.testing.assert_allclose(np.array(data["contrasts"][0]["values"])[:, 0, 0], expected, atol=2e-5)
    (trend,), navy = data["curves"], find_theme_topic(model, "navy")
    means = shares.groupby(frame["year"]).mean().iloc[:, navy]
    np.testing.assert_allclose(trend["observed"]["values"][navy], means, atol=1e-4)
    assert trend["x"] == list(range(2000, 2012)) and stats.pearsonr(trend["values"][navy][0][0], means)[0] > 0.8
    assert "with 3 topics to 359 documents" in text and "Neural Models for Documents with Metadata" in text
    assert not re.search("<(img|u|b>left|i>\\$)", text) and text.count("</script>") == 2


def test_report_failure_preserves_other_outputs(train_flags, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(page, "_TEMPLATES", tmp_path / "missing")
    assert run([*train_flags, f"--output_dir={tmp_path}"]) == 0
    assert "report.html could not be written" in capsys.readouterr().err
    assert {"model", "metrics.json", "doc_topics.csv"} <= (names := {path.name for path in tmp_path.iterdir()})
    assert "report.html" not in names


def test_page_does_not_import_matplotlib():
    code = "import sys, scholar_jax.reporting.page, scholar_jax.reporting.tables; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_report_command_writes_page_tables_and_figures(trained, model, frame, data_file, tmp_path, capsys):
    command = ["report", f"--model_dir={trained}", f"--data={data_file}", f"--output_dir={tmp_path}"]
    assert run([*command, "--cluster=speaker", f"--formula=`{PARTY}` + year", "--noexcerpts"]) == 0
    stems = "topics", "effects-party-i-x-2-right-frac-vs-b-left", "curves-year", "covariate-party-i-x-2"
    stems += "wording-party-i-x-2", "training", "dendrogram", "effect-sizes-party-i-x-2-right-frac-vs-b-left"
    starts = {"pdf": b"%PDF", "svg": b"<?xm", "png": b"\x89PNG"}
    written = {path.name: path.read_bytes()[:4] for path in (tmp_path / "figures").iterdir()}
    assert written == {f"{stem}.{suffix}": start for stem in stems for suffix, start in starts.items()}
    contrasts = pd.read_csv(tmp_path / "tables" / "contrasts.csv")
    expected = model.regression(frame, f"`{PARTY}` + year", "speaker").contrasts(PARTY)
    np.testing.assert_allclose(contrasts[["estimate", "ci_low", "df"]], expected[["estimate", "ci_low", "df"]])
    assert contrasts["value"][0] == f"'{RIGHT}"
    for path in (tmp_path / "report.html", *(tmp_path / "tables").iterdir()):
        assert "window.ran" not in path.read_text(encoding="utf-8")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (
        "quotes no document" in text and "clustered by speaker (12 clusters)" in text and "<span>modem</span>" in text
    )

    for flag, message in {"--cluster=author": "no column", "--formula=age": "no column", "--time=id": "no col"}.items():
        assert run([*command, flag]) == 1
        assert message in capsys.readouterr().err
    assert run([*command[:-1], f"--output_dir={trained}"]) == 1
    assert "already holds report.html" in capsys.readouterr().err


def test_report_draws_single_topic(trained, data_file, tmp_path, capsys):
    command = ["report", f"--model_dir={trained}", f"--data={data_file}", f"--output_dir={tmp_path}"]
    assert run([*command, "--figure_topics=3"]) == 1 and "no topic 3" in capsys.readouterr().err
    assert run([*command, "--figure_topics=2", "--figure_formats=svg"]) == 0
    assert re.findall(r"<!-- (\d): ", (tmp_path / "figures" / "curves-year.svg").read_text()) == ["2"]


def test_report_warns_of_few_clusters_and_lists_testable_terms_first(model, frame):
    speakers = frame["speaker"] % 6
    grouped = frame.assign(speaker=speakers, side=np.array([*"DDIRRR"])[speakers])
    text = render_report(model, grouped, formula="side", cluster="speaker")
    (actual,) = parse_page_data(text)["contrasts"]
    assert [x["term"] for x in actual["terms"]] == ["R vs D", "I vs D", "R vs I"] and "only 6 clusters" in text
    assert all([row[1] is None for row in rows] == [False, True, True] for rows in actual["values"])


def test_report_does_not_regress_supervised_shares(labelled, labelled_frame):
    text = render_report(labelled, labelled_frame, refit=False)
    assert (
        not (parse_page_data(text)["contrasts"] or parse_page_data(text)["curves"])
        and "No effects or trends are shown" in text
    )
    text = render_report(labelled, labelled_frame, formula="rural")
    with pytest.warns(UserWarning, match="refitted"):
        expected = labelled.regression(labelled_frame, "rural").contrasts("rural")["estimate"]
    np.testing.assert_allclose(np.array(parse_page_data(text)["contrasts"][0]["values"])[:, 0, 0], expected, atol=2e-5)
    assert "by a refit of the topics without labels" in text


def test_report_samples_large_corpus_and_bounds_page_size(model, frame):
    large = pd.concat([frame.drop(columns="id")] * 10, ignore_index=True)
    actual = report_data.build_report_data(model.fitted_, model.fitted_.read(large), ReportOptions(max_documents=300))
    np.testing.assert_allclose(
        model.transform(large.iloc[actual.documents["row"]])[np.arange(15), actual.documents["topic"]],
        actual.documents["share"],
        rtol=1e-5,
    )
    assert actual.contrasts[0].table.set_index("topic").loc[find_theme_topic(model, "farm"), "ci_low"] > 0
    text = page.render_page(actual)
    assert "random sample of 300 documents" in text and len(text) < 1.05 * len(render_report(model, frame))


def test_automatic_regression_failure_becomes_note(model, frame):
    one_party = frame[frame[PARTY] == RIGHT]
    text = render_report(model, one_party)
    assert "only one level" in text and parse_page_data(text)["curves"]
    with pytest.raises(ScholarError, match="only one level"):
        render_report(model, one_party, formula=f"`{PARTY}`")
    with pytest.raises(ScholarError, match="dates or numbers"):
        render_report(model, frame, time=PARTY)


def test_report_supports_bare_counts_and_grouped_formula(model, frame, tmp_path):
    model.report(sparse.csr_array(model.fitted_.read(frame).counts.take(slice(None))), tmp_path / "page.html")
    data = parse_page_data(text := (tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "quotes no document" in text and not data["contrasts"] and len(data["topics"][0]["documents"]) == 5
    (curves,) = parse_page_data(render_report(model, frame, formula=f"year * `{PARTY}`"))["curves"]
    expected = (
        model.regression(frame, f"year * `{PARTY}`").curve("year", by=PARTY).query("topic == 1 and group == @RIGHT")
    )
    np.testing.assert_allclose(curves["values"][1][curves["groups"].index(RIGHT)][2], expected["ci_high"], atol=1e-4)


def test_page_contains_no_directory_paths(model, frame):
    settings = dataclasses.replace(model.fitted_.settings, stop_words_file="/home/someone/stops.txt")
    model.fitted_ = dataclasses.replace(model.fitted_, settings=settings)
    assert "stops.txt" in (text := render_report(model, frame)) and "someone" not in text


@pytest.mark.parametrize(
    ("text", "words", "stemmed", "marked"),
    [
        ("War, warm and postwar wars", ["war"], False, ["War"]),
        ("Taxes and a syntax", ["tax"], True, ["Taxes"]),
        ("the White House, white", ["white_house"], False, ["White House"]),
        ("这家酒店的房间用xp系统", ["酒店", "xp"], False, ["酒店", "xp"]),
        ("किताबें और किताब", ["किताब"], False, ["किताब"]),
        ("İSTANBUL’s policy", ["istanbul", "polici", "absent"], True, ["İSTANBUL", "policy"]),
        ("no match", ["absent"], True, []),
        ("c++ or cc", ["c++", "c."], False, ["c++"]),
    ],
)
@pytest.mark.parametrize("is_specialized", [False, True])
def test_excerpts_mark_whole_words(text, words, stemmed, marked, is_specialized):
    pieces = extract_excerpt(text, compile_highlight_pattern(words, stemmed, text if is_specialized else None))
    assert "".join(pieces) == text and pieces[1::2] == marked


def test_excerpt_maximizes_distinct_matching_words():
    pieces = extract_excerpt(
        "oil " * 50 + "menu " * 300 + "gas and coal " + "footer " * 300,
        compile_highlight_pattern(["oil", "gas", "coal"], False),
    )
    assert pieces[1::2] == ["gas", "coal"] and len("".join(pieces)) < 430
    assert pieces[0].startswith("… menu ") and pieces[-1].endswith(" footer …")


@pytest.mark.parametrize("groups", [2, 6])
def test_topic_map_positions_correlated_topics_nearby(groups):
    rng, group = np.random.default_rng(0), np.arange(5 * groups) % groups
    points, links = compute_topic_map(
        np.corrcoef(rng.normal(size=(groups, 400))[group] + rng.normal(size=(5 * groups, 400)))
    )
    nearest = (squareform(pdist(points)) + 9 * np.eye(len(group))).argmin(axis=1)
    assert (group[nearest] == group).mean() >= 0.9 and pdist(points).min() > 0.01
    assert points.min() >= -1e-9 and points.max() <= 1 + 1e-9
    assert sum(group[one] != group[other] for one, other in links) < groups


def test_report_without_excerpts_shows_no_word_of_a_single_document(model, frame):
    fitted, word = model.fitted_, model.topics()["words"][0].split()[0]
    texts = frame["text"].str.replace(rf"(?i)\b{word}\b", "", regex=True)
    corpus = fitted.read(frame.assign(text=texts.mask(frame.index == 5, f"{texts[5]} {word}")))

    def render_report(min_document_frequency, excerpts):
        summary = fitted.summary | {"min_document_frequency": np.array(min_document_frequency)}
        data = build_report_data(dataclasses.replace(fitted, summary=summary), corpus, ReportOptions(excerpts=excerpts))
        assert len(data.topics["words"][0].split()) == 10
        texts = [json.dumps(build_page_data(data)), *(table.to_csv() for _, table in iterate_report_tables(data))]
        return " ".join([*texts, *(text.get_text() for text in Figures(data.fitted).topics().findobj(Text))])

    assert not re.search(rf"\b{word}\b", render_report(1, excerpts=False))
    assert word in render_report(2, excerpts=False)  # the training corpus has it in several documents
