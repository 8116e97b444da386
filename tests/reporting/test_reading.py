"""Rankings, documents, correlations, names and wording, against their definitions and a planted corpus."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.linear_model import LinearRegression

from scholar_jax import Scholar, ScholarError
from scholar_jax.analysis import examples
from scholar_jax.analysis.embeddings import project_embeddings
from scholar_jax.cli.main import run
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from tests.reporting.planted import LEFT, PARTY, RIGHT, THEMES, find_theme_topic


def test_rankings_match_definitions(model):
    deviations, share = model.components_.astype(float), model.topics()["share"].to_numpy()
    p = special.softmax(deviations + model.background_, axis=1)
    frequent, exclusive = (np.array([stats.ecdf(row).cdf.evaluate(row) for row in x]) for x in (p, p / p.sum(axis=0)))
    scores = {"deviation": deviations, "negative": -deviations, "probability": p, "lift": p / (share @ p)}
    for ranking, expected in (scores | {"frex": stats.hmean([frequent, exclusive])}).items():
        for row, words in zip(expected, model.topics(8, ranking)["words"], strict=True):
            shown = row[[model.vocabulary_.index(word) for word in words.split()]]
            np.testing.assert_allclose(shown, np.sort(row)[:-9:-1], rtol=1e-5, err_msg=ranking)


def test_representative_documents_have_large_shares_without_duplicates(model, frame):
    shares, actual = model.transform(frame), model.representative_documents(frame, 4)
    np.testing.assert_allclose(actual["share"], shares[actual["row"], actual["topic"]], rtol=1e-5)
    assert (shares[actual["row"]].argmax(axis=1) == actual["topic"]).all()
    assert (actual["share"] > np.quantile(shares, 0.8, axis=0)[actual["topic"]]).all()
    assert actual[["id", "text"]].to_numpy().tolist() == frame.loc[actual["row"], ["id", "text"]].to_numpy().tolist()
    doubled = model.representative_documents(frame["text"].tolist() * 2, 4)
    assert doubled["text"].tolist() == model.representative_documents(frame["text"].tolist(), 4)["text"].tolist()


def test_representative_documents_skip_short_texts_near_copies_and_repeated_authors():
    counts = np.kron(np.eye(8), np.ones(30))  # 30 distinct words for each document
    counts[0, 2:] = 0  # too short to judge
    counts[2] = counts[1] * (np.arange(240) != 30)  # a near copy
    metadata = pd.DataFrame({"author": list("aaaaabcd")})
    corpus = build_corpus(counts, Settings(), metadata=metadata)[0]
    blocks = [(np.arange(8), np.linspace(0.99, 0.7, 8)[:, None])]
    assert examples.find_representative_documents(corpus, blocks, 3)["row"].tolist() == [1, 3, 5]


def test_correlations_match_pearson_at_any_block_size(model, frame):
    expected = np.corrcoef(model.transform(frame.drop(index=1)).T)
    np.testing.assert_allclose(model.topic_correlations(frame), expected, atol=1e-6)
    corpus = model.fitted_.read(frame)
    blocks = list(examples.iterate_share_blocks(model.fitted_, corpus, size=50))
    np.testing.assert_allclose(examples.compute_topic_correlations(blocks), expected, atol=1e-6)
    assert examples.find_representative_documents(corpus, blocks)["id"].equals(
        model.representative_documents(frame)["id"]
    )


def test_constant_topic_has_zero_correlation():
    shares = np.array([[0.1, 0.2, 0.7], [0.1, 0.5, 0.4], [0.1, 0.3, 0.6]])
    actual = examples.compute_topic_correlations([(np.arange(3), shares)])
    np.testing.assert_allclose(actual, [[1, 0, 0], [0, 1, -1], [0, -1, 1]])


def test_wording_recovers_planted_words_overall_and_per_topic(model):
    overall = model.covariate_words(n=2).set_index("level")["words"].str.split().map(set)
    assert overall.to_dict() == {LEFT: {"equality", "commune"}, RIGHT: {"liberty", "ranch"}}
    within = model.topic_wording(PARTY, n=2).set_index(["topic", "level"])["words"].str.split()
    assert "ranch" in within[find_theme_topic(model, "farm"), RIGHT]
    assert within[find_theme_topic(model, "navy"), RIGHT][0] == "liberty"


def test_wording_ratios_match_decoder_equation(model, frame):
    decoder, right = model.fitted_.variables["params"]["decoder"], (frame[PARTY].drop(index=1) == RIGHT).mean()
    centred = np.array([0, 1]) - [1 - right, right]
    base = model.background_ + model.components_[0]
    shift = centred @ decoder["covariates"] + centred @ decoder["interactions"].reshape(3, 2, -1)[0]
    row = model.topic_wording().query("topic == 0 and level == @RIGHT").iloc[0]
    ratios = pd.Series(special.softmax(base + shift) / special.softmax(base), model.vocabulary_)
    np.testing.assert_allclose(np.array(row["ratios"].split(), float), ratios[row["words"].split()], rtol=6e-3)


def test_embedding_extremes_list_words_of_their_years(labelled):
    points, ends = project_embeddings(labelled.fitted_, "year", 1)
    line = LinearRegression().fit(points, points.index)  # time may run in any direction of the plane
    assert line.score(points, points.index) > 0.8
    trend = line.coef_ * points.std().to_numpy()
    axis = np.abs(trend).argmax()
    assert ends[2 * axis : 2 * axis + 2][:: int(np.sign(trend[axis]))] == [["pager"], ["modem"]]


def test_names_are_merged_removed_and_saved(model, tmp_path):
    model.name_topics({0: " Farms\n", 2: "银行"}).name_topics({1: "Navy"}).name_topics({0: ""}).save(tmp_path / "m")
    assert Scholar.load(tmp_path / "m").topics()["name"].tolist() == ["", "Navy", "银行"]
    assert "name" not in model.name_topics([""] * 3).topics()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.topics(ranking="best"), "one of default, probability"),
        (lambda model: model.topics(0), "at least 1"),
        (lambda model: model.name_topics({3: "x"}), "no topic 3"),
        (lambda model: model.name_topics(["a", "b"]), "each of the 3 topics"),
        (lambda model: model.covariate_words("year"), "no covariate 'year'"),
        (lambda model: model.representative_documents(["zzz"]), "No document has a word"),
    ],
)
def test_reading_methods_reject_invalid_arguments(model, call, message):
    with pytest.raises(ScholarError, match=message):
        call(model)


def test_topics_command_prints_rankings_wording_and_documents(model, trained, frame, data_file, capsys):
    flags = f"--model_dir={trained}", "--ranking=lift", "--num_words=4", f"--wording={PARTY}", f"--data={data_file}"
    assert run(["topics", *flags]) == 0
    topics, overall, within, documents = capsys.readouterr().out.split("\n\n")
    assert all(words in topics for words in model.topics(4, "lift")["words"])
    assert "liberty" in overall and len(within.splitlines()) == 1 + 3 * 2
    shown = [line.split()[1] for line in documents.splitlines()[1:]]
    assert shown == model.representative_documents(frame)["id"].tolist()


def test_names_persist_through_a_repeat_of_the_run_but_not_another_run(trained, train_flags, tmp_path):
    directory = shutil.copytree(trained, tmp_path / "out")
    assert run(["topics", f"--model_dir={directory}", "--names=1=Navy"]) == 0
    assert run([*train_flags, f"--output_dir={directory}", "--noreport"]) == 0
    assert pd.read_csv(directory / "topics.csv")["name"][1] == "Navy" and not (directory / "report.html").exists()
    assert run([*train_flags, f"--output_dir={directory}", "--noreport", "--seed=1", "--overwrite"]) == 0
    assert "name" not in Scholar.load(directory).topics()


def test_topics_command_saves_names_only_on_success(model, trained, tmp_path, capsys):
    directory = shutil.copytree(trained, tmp_path / "out")
    pd.read_csv(directory / "topics.csv").assign(Name=THEMES).to_excel(tmp_path / "names.xlsx", index=False)
    (tmp_path / "twice.csv").write_text("topic,name\n0,a\n0,b\n")
    command = ["topics", f"--model_dir={directory}"]
    assert run([*command, f"--names_file={tmp_path / 'names.xlsx'}", '--names="1=War, peace"']) == 0
    invalid_flags = {
        "--names=0=x,7=y": "no topic 7",
        "--names=0=War, peace": "number=name",
        f"--names_file={tmp_path / 'twice.csv'}": "once",
        f"--names_file={directory / 'topics.csv'}": "no column 'name'",
    }
    for flag, message in invalid_flags.items():
        assert run([*command, flag]) == 1
        assert message in capsys.readouterr().err
    saved = Scholar.load(directory)
    assert saved.topics()["name"].tolist() == ["farm", "War, peace", "bank"]
    np.testing.assert_array_equal(saved.components_, model.components_)
