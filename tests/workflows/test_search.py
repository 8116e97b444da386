"""The search over sizes and seeds, on a corpus of four planted themes."""

import numpy as np
import pandas as pd
import pytest

from scholar_jax import Scholar
from scholar_jax.analysis.comparison import Comparison, Trial, recommend_num_topics
from scholar_jax.cli.commands import train
from scholar_jax.cli.flags import Flags
from scholar_jax.cli.main import run
from scholar_jax.config.search import SearchOptions, SearchSettings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.reporting.search_figure import search_figure
from scholar_jax.workflows import searching

THEMES = ("farm", "navy", "bank", "mine")
WORDS = np.array([[f"{theme}{letter}" for letter in "abcdefghijklmno"] for theme in THEMES])
EPOCHS = 150


@pytest.fixture(scope="module")
def frame():
    """Every document has 12 different words, 11 of them of its theme, so all batches are equally full."""
    rng = np.random.default_rng(0)
    themes = rng.integers(0, 4, 250)
    texts = [
        " ".join([*rng.choice(WORDS[x], 11, replace=False), rng.choice(np.delete(WORDS, x, 0).ravel())]) for x in themes
    ]
    return pd.DataFrame({"text": texts, "theme": np.array(THEMES)[themes], "number": np.arange(250)})


@pytest.fixture(scope="module")
def recorded_search(frame):
    """A search, with the documents that each fit trained on and those that it was measured on."""
    trained, measured, fit, measure = [], [], searching.fit_model, searching._measure_fit
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(searching, "fit_model", lambda x, *a, **k: trained.append(set(x.table.number)) or fit(x, *a, **k))
        patch.setattr(
            searching, "_measure_fit", lambda m, x: measured.append(set(x.corpus.table.number)) or measure(m, x)
        )
        return Scholar(epochs=EPOCHS).search(frame, [4, 2, 4]), trained, measured


def test_search_recommends_planted_size_with_stable_topics(recorded_search):
    result = recorded_search[0]
    assert result.table[["num_topics", "recommended"]].to_numpy().tolist() == [[2, False], [4, True]]
    assert "try larger" in result.recommendation.reason
    topics = result.topics.query("num_topics == 4")
    assert sorted(sorted(words.split()) for words in topics.words) == sorted(WORDS.tolist())
    assert (topics.recurrence == 1).all() and (result.fits.query("num_topics == 4").reliable_topics == 4).all()
    assert 15 < result.table.completion_perplexity[1] < result.table.completion_perplexity[0] < 60


def test_seeds_draw_distinct_samples_without_held_out_documents(recorded_search):
    result, trained, measured = recorded_search
    assert (result.training_documents, result.held_out_documents) == (160, 50)
    assert trained[:3] == trained[3:] and len(set(map(frozenset, trained))) == 3
    assert all(len(x) == 160 and not x & measured[0] for x in trained) and measured == [measured[0]] * 6


def test_additional_seeds_do_not_recompile(recorded_search, frame, caplog):
    import jax

    with jax.log_compiles():
        more = Scholar(epochs=EPOCHS, seed=7).search(frame, 4, num_seeds=2)
        jax.jit(lambda x: x + 1)(0)  # shows that compilation would be seen
    assert more.fits.seed.tolist() == [7, 8]
    assert sum(record.getMessage().startswith("Compiling") for record in caplog.records) == 1


def test_labels_are_scored_on_test_data(frame):
    padded = pd.concat([frame[:200], frame[:3].assign(text="")])
    with pytest.warns(ScholarWarning, match="3 of 203 documents have no word"):
        result = Scholar(labels="theme", epochs=EPOCHS).search(padded, 4, test_data=frame[200:], num_seeds=2)
    assert (result.training_documents, result.held_out_documents) == (160, 50)
    assert result.table["accuracy(theme)"][0] > 0.9


def test_split_holds_out_copies_of_held_out_documents(frame):
    corpus, _ = build_corpus(pd.concat([frame] * 3, ignore_index=True), settings := SearchSettings())
    rows, heldout = searching._split_documents(searching._Documents(corpus, {}), None, settings)
    assert len(heldout.corpus) > 100 and not set(corpus.table.number[rows]) & set(heldout.corpus.table.number)


def test_search_does_not_recommend_size_with_low_coverage_topic():
    table = pd.DataFrame({"num_topics": [5, 10], "completion_perplexity": [900, 800], "lowest_coverage": [0.2, 0.1]})
    table = table.assign(stability=1, diversity=1, coverage=0.5, active_topics=table.num_topics)
    assert recommend_num_topics(table, SearchOptions()).num_topics == 5


def test_reliability_is_invariant_to_topic_order():
    def make_trial(seed, *topics):
        return Trial(seed, {}, np.array(topics), np.full(2, 0.5), np.zeros(2), np.ones(2))

    stable, unstable = [0, 1, 2, 3], ([4, 5, 6, 7], [4, 5, 8, 9], [8, 10, 11, 12])
    trials = [
        make_trial(0, stable, unstable[0]),
        make_trial(1, unstable[1], stable),
        make_trial(2, stable, unstable[2]),
    ]
    result = Comparison({2: trials}, "abcdefghijklm", SearchOptions(), 0, 0)
    assert result.fits.stability.tolist() == [2.5 / 4, 2.75 / 4, 2.25 / 4]
    assert result.topics[["seed", "stability", "recurrence", "words"]].to_numpy().tolist() == [
        [1, 0.375, 0.5, "e f i j"],
        [1, 1, 1, "a b c d"],
    ]


@pytest.mark.parametrize(
    ("perplexity", "stability", "diversity", "expected", "reason"),
    [
        ([900, 805, 800], [0.9, 0.8, 0.7], [1, 1, 1], 10, "within 1%"),
        ([900, 810, 800], [0.9, 0.8, 0.7], [1, 1, 1], 20, "try larger"),
        ([900, 810, 700], [0.9, 0.8, 0.4], [1, 1, 1], 10, "within 1%"),
        ([900, 810, 700], [0.9, 0.8, 0.7], [1, 0.6, 0.5], 5, "try smaller"),
        ([900, 810, 700], [0.3, 0.4, 0.2], [1, 1, 1], 10, "No size reaches"),
    ],
)
def test_recommendation_applies_thresholds(perplexity, stability, diversity, expected, reason):
    measures = {"completion_perplexity": perplexity, "stability": stability, "diversity": diversity}
    measures |= {"coverage": 0.5, "lowest_coverage": 0.2, "active_topics": [5, 10, 20]}
    recommendation = recommend_num_topics(pd.DataFrame({"num_topics": [5, 10, 20]} | measures), SearchOptions())
    assert recommendation.num_topics == expected and reason in recommendation.reason


def test_search_figure_matches_table(recorded_search):
    result = recorded_search[0]
    names = ("completion_perplexity", "npmi", "diversity", "stability", "coverage", "lowest_coverage")
    for axes, name in zip(search_figure(result).axes, names, strict=True):
        np.testing.assert_allclose(axes.lines[1].get_xydata(), result.table[["num_topics", name]])
        np.testing.assert_allclose(axes.lines[2].get_xydata(), result.fits[["num_topics", name]])


@pytest.fixture
def command(frame, tmp_path):
    frame.to_csv(tmp_path / "data.csv", index=False)
    return lambda *flags: run(["search", f"--data={tmp_path}/data.csv", f"--output_dir={tmp_path}/out", *flags])


def test_search_command_writes_tables_figure_and_train_flags(command, recorded_search, tmp_path, capsys):
    result, out = recorded_search[0], tmp_path / "out"
    assert command("--num_topics=2,4", "--num_seeds=3", f"--epochs={EPOCHS}") == 0
    assert "Recommended: 4 topics" in capsys.readouterr().out
    for name, table in (("search", result.table), ("fits", result.fits), ("topic_stability", result.topics)):
        pd.testing.assert_frame_equal(pd.read_csv(out / f"{name}.csv"), table, check_dtype=False)
    assert (out / "search.pdf").read_bytes().startswith(b"%PDF")
    given = Flags.parse(train.SECTIONS, [f"--flagfile={out}/recommended.flags"]).given
    assert given == {"data": f"{tmp_path}/data.csv", "epochs": EPOCHS, "num_topics": 4}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--num_topics="], "Give num_topics"),
        (["--num_topics=1,4"], "num_topics must be at least 2"),
        (["--num_topics=4,61"], "60 words in the vocabulary"),
        (["--num_seeds=1"], "num_seeds must be at least 2"),
        (["--dev_fraction=0"], "No document with words is held out"),
        (["--sample_fraction=0.001"], "at least 2 documents"),
        (["--multi_host"], "cannot use multi_host"),
        (["--labels=them"], "Did you mean 'theme'"),
    ],
)
def test_search_command_rejects_invalid_flag_and_writes_nothing(command, flags, message, tmp_path, capsys):
    assert command(*flags) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_extras_must_match_the_documents(frame):
    with pytest.raises(ScholarError, match="extras need a row for each document"):
        Scholar().search(frame, extras={"weights": np.ones(3)})
