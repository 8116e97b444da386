"""Effects of fitted models: the shares that are regressed, in Python and through the command."""

import dataclasses
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from scholar_jax import Scholar
from scholar_jax.analysis import membership
from scholar_jax.cli.main import run
from scholar_jax.data.counts import Counts
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.reporting.robustness_figure import draw_robustness_figure
from scholar_jax.workflows.effects import needs_refit

pytestmark = pytest.mark.filterwarnings("ignore::scholar_jax.analysis.effects.clusters.ClusterChoiceWarning")
WORDS = np.array([f"{theme}{a}{b}" for theme in ("farm", "navy", "bank") for a in "abcdefghij" for b in "klmnopqrstuv"])


def make_documents(seed, size=300):
    """Return documents of three themes. The treatment raises the farm theme, and `coin` has no effect."""
    rng = np.random.default_rng(seed)
    treated = np.arange(size) % 2
    mixes = np.repeat([rng.dirichlet([0.3 + 0.5 * x, 0.3, 0.3]) for x in treated], len(WORDS) // 3, axis=1)
    texts = [" ".join(rng.choice(WORDS, 30, p=mix / mix.sum())) for mix in mixes]
    columns = {
        "treated": treated,
        "coin": rng.choice(["heads", "=tails"], size),
        "year": rng.integers(1990, 2020, size),
    }
    return pd.DataFrame({"text": texts, "speaker": np.arange(size) % 20, **columns})


def compute_max_t_statistic(shares, coin):
    return np.abs(stats.ttest_ind(shares[coin == "heads"], shares[coin != "heads"]).statistic).max()


def find_farm_topic(model):
    return model.components_[:, np.char.startswith(model.vocabulary_, "farm")].mean(axis=1).argmax()


@pytest.fixture(scope="module")
def frame():
    return make_documents(0)


@pytest.fixture(scope="module")
def model(frame):
    return Scholar(num_topics=3, covariates="coin", prevalence="treated + coin", epochs=60).fit(frame)


@pytest.fixture(scope="module")
def labelled(frame):
    return Scholar(num_topics=3, labels="coin", label_weight=100, epochs=150, doc_topic_output="theta").fit(frame)


def test_effects_regress_the_output_of_transform(model, frame):
    shares, table = model.transform(frame), model.effects(frame, "treated", cluster="speaker")
    np.testing.assert_array_equal(shares, model.transform(frame.text))
    assert compute_max_t_statistic(shares, frame.coin) < 3.5
    actual = table[table.term == "treated"].set_index("topic")
    differences = shares[frame.treated == 1].mean(axis=0) - shares[frame.treated == 0].mean(axis=0)
    np.testing.assert_allclose(actual.estimate, differences, atol=1e-6)
    assert (actual.ci_low > 0).tolist() == [topic == find_farm_topic(model) for topic in range(3)]
    assert (actual.clusters == 20).all()


def test_shorter_documents_are_less_reliable(model, frame):
    short = frame.assign(text=frame.text.str.split().str[:3].str.join(" "))
    assert (model.regression(short).reliability + 0.05 < model.regression(frame).reliability).all()


def test_empty_documents_are_left_out(model, frame):
    padded = pd.concat([frame[:9].assign(text=""), frame])
    with pytest.warns(ScholarWarning, match="9 of 309 documents have no word"):
        pd.testing.assert_frame_equal(model.effects(padded), model.effects(frame, "treated + coin"), rtol=1e-4)
    with pytest.raises(ScholarError, match="No document has a word"):
        model.effects(padded[:9])


def test_refit_removes_a_memorized_label_and_keeps_a_real_effect(labelled, frame, tmp_path):
    labelled.save(tmp_path)
    assert compute_max_t_statistic(labelled.transform(frame), frame.coin) > 6
    with pytest.warns(ScholarWarning, match="refitted without labels"):
        table = Scholar.load(tmp_path).effects(frame[::-1], "coin + treated")
    assert table[table.term == "coin[T.heads]"].p_value.min() > 0.001
    assert table[table.term == "treated"].ci_low.gt(0).tolist() == [x == find_farm_topic(labelled) for x in range(3)]


@pytest.mark.filterwarnings("ignore:.*refitted without labels")
def test_refit_keeps_topic_order_on_partly_new_documents(labelled, frame):
    mixed = pd.concat([frame[:60], make_documents(1, 240)])
    refitted, written = labelled.regression(mixed, "coin").shares, labelled.transform(mixed)
    assert not np.allclose(refitted, written, atol=0.01)
    assert np.corrcoef(refitted.T, written.T)[:3, 3:].argmax(axis=1).tolist() == [0, 1, 2]


def test_edited_training_documents_need_a_refit(labelled, frame):
    def needs_refit_for(fitted, texts):
        return needs_refit(fitted, fitted.read(list(texts)), np.arange(len(texts)))

    fitted, words, unseen = labelled.fitted_, frame.text.str.split(), make_documents(1).text
    assert needs_refit_for(fitted, frame.text + " " + WORDS[0])
    assert needs_refit_for(fitted, words.str[:20].str.join(" "))
    assert not needs_refit_for(fitted, unseen)
    version_1 = dataclasses.replace(fitted, summary=fitted.summary | {"documents": np.arange(300, dtype=np.uint64)})
    assert needs_refit_for(version_1, unseen)


def test_held_out_documents_need_no_refit(labelled, frame):
    new = make_documents(1)
    with warnings.catch_warnings(action="error", category=ScholarWarning):
        np.testing.assert_allclose(labelled.regression(new, "coin").shares, labelled.transform(new))
        np.testing.assert_allclose(labelled.regression(frame, "coin", refit=False).shares, labelled.transform(frame))
    with pytest.raises(ScholarError, match="Give a formula"):
        labelled.effects(new)


def test_bounded_sketch_estimates_the_seen_fraction(monkeypatch):
    from scipy import sparse

    monkeypatch.setattr(membership, "_MAX_HASHES", 500)
    counts = Counts.from_scipy(sparse.csr_array(np.random.default_rng(0).poisson(0.05, (4000, 600))))
    sketch = membership.sketch_documents(counts, np.arange(2000))
    seen = [
        membership.compute_seen_fraction(sketch, counts, np.arange(start, start + 2000)) for start in (0, 1000, 2000)
    ]
    assert sketch.shape[1] == 500 and seen == [1, pytest.approx(0.5, abs=0.08), pytest.approx(0, abs=0.005)]


@pytest.fixture
def run_effects(model, frame, tmp_path):
    model.save(tmp_path / "model")
    frame.to_csv(tmp_path / "data.csv", index=False)
    paths = [f"--model_dir={tmp_path}/model", f"--data={tmp_path}/data.csv", f"--output_dir={tmp_path}/out"]
    return lambda *flags: run(["effects", *paths, *flags])


def test_command_tables_match_library(run_effects, model, frame, tmp_path, capsys):
    formula, out = "treated + coin * bs(year, df=4)", tmp_path / "out"
    tables = ["--contrasts=coin,year", "--curves=year", "--by=coin", "--permute=treated", "--permutations=19"]
    assert run_effects(f"--formula={formula}", "--cluster=speaker", "--confidence=0.9", *tables) == 0
    header, *lines = capsys.readouterr().out.splitlines()
    assert "effect_size" in header and len(lines) == 6 and all("] - " in line for line in lines)
    regression = model.regression(frame, formula, "speaker")
    np.testing.assert_allclose(pd.read_csv(out / "effects.csv").ci_low, regression.table(0.9).ci_low)
    curves, contrasts = pd.read_csv(out / "curves.csv"), pd.read_csv(out / "contrasts.csv")
    np.testing.assert_allclose(curves.ci_low, regression.curve("year", by="coin", confidence=0.9).ci_low)
    assert contrasts.column.tolist() == ["coin"] * 3 + ["year"] * 3
    assert set(curves.group) == {"heads", "'=tails"} and contrasts.reference[0] == "'=tails"
    assert pd.read_csv(out / "permutations.csv").p_value[find_farm_topic(model)] == 0.05

    assert run_effects("--topic_groups=land and sea=0+1,rest=2") == 0
    expected = model.effects(frame, topic_groups={"land and sea": [0, 1], "rest": [2]})
    pd.testing.assert_frame_equal(pd.read_csv(out / "effects.csv").drop(columns="title"), expected)
    assert sorted(path.name for path in out.iterdir()) == ["effects.csv", "effects.flags", "scholar_outputs.json"]


def test_robustness_reports_each_effect_in_matched_topics(run_effects, model, frame, tmp_path, capsys):
    assert (
        run_effects("--formula=treated", "--contrasts=treated", "--robustness", "--num_topics=2,3", "--num_seeds=1")
        == 0
    )
    output = capsys.readouterr()
    assert "clustered on 'speaker'" in output.err and "same_conclusion" in output.out
    table = pd.read_csv(tmp_path / "out/robustness.csv")
    original, same_size, smaller = (
        table[table.is_original],
        *(table.query(f"~is_original & num_topics == {x}") for x in (3, 2)),
    )
    np.testing.assert_allclose(original.effect_size, pd.read_csv(tmp_path / "out/contrasts.csv").effect_size)
    np.testing.assert_allclose(same_size.effect_size, original.effect_size, atol=0.1)
    assert (same_size.correlation > 0.95).all() and same_size.same_conclusion.all()
    assert (same_size.estimate.to_numpy() != original.estimate.to_numpy()).all()
    unmatched = smaller[smaller.matched_topic.isna()]
    assert len(unmatched) == 1 and unmatched.estimate.isna().all() and not unmatched.same_conclusion.any()

    actual = model.check_effect_robustness(frame, "treated", num_topics=3, num_seeds=1)
    np.testing.assert_allclose(actual.estimate[~actual.is_original], same_size.estimate, atol=1e-6)
    (axes,) = draw_robustness_figure(table).axes
    drawn = np.concatenate([line.get_xdata() for line in axes.lines[1:]])
    np.testing.assert_array_equal(np.sort(drawn), np.sort(table.effect_size))
    assert (tmp_path / "out/robustness.pdf").exists()


def test_duplicate_documents_do_not_increase_significance(model, frame):
    with pytest.warns(ScholarWarning, match="1,200 of 1,500 documents are copies"):
        repeated = model.regression(pd.concat([frame] * 5), "coin")
    assert repeated.cluster == "duplicate_of"
    np.testing.assert_allclose(repeated.table().std_error, model.effects(frame, "coin").std_error, rtol=1e-4)


def test_wording_finds_a_replaced_word_but_no_difference_in_prevalence(model, frame):
    word, synonym = WORDS[:2]
    texts = frame.text + [
        f" {x} {x}" * ("farm" in text[:4])
        for text, x in zip(frame.text, np.where(frame.coin == "heads", word, synonym), strict=True)
    ]
    table = model.compare_wording(frame.assign(text=texts), "coin")
    significant = table.query("p_adjusted < 0.05 & log_ratio > 0").fillna({"topic": -1})
    expected = {
        (topic, *pair) for topic in (-1, find_farm_topic(model)) for pair in ((word, "heads"), (synonym, "=tails"))
    }
    actual = set(zip(significant.topic, significant.word, significant.level, strict=True))
    assert expected <= actual and len(actual - expected) <= 2  # the false discovery rate is 5%, not 0
    row = table[table.topic.isna() & (table.word == word) & (table.level == "heads")].iloc[0]
    assert row.num_documents == (texts.str.contains(word) & (frame.coin == "heads")).sum()
    assert ((table.ci_low > 0) | (table.ci_high < 0)).equals(table.p_value < 0.05)
    assert table.p_adjusted.between(table.p_value, 1).all() and (table.p_value < 0.05).sum() > 2 * len(actual)
    assert model.compare_wording(frame, "treated", "none").p_adjusted.min() > 0.05


def test_wording_accepts_numbers_and_rejects_untestable_levels(model, labelled, frame):
    median = frame.year.quantile(0.5, interpolation="lower")
    table = labelled.compare_wording(frame, "year", refit=False)  # attributed by θ
    assert set(table.level) == {f"low (to {median})", f"high (over {median})"} and table.p_adjusted.min() > 0.05
    assert model.compare_wording(frame, "treated").cluster.unique().tolist() == ["speaker"]
    with pytest.raises(ScholarError, match="one cluster of 'treated'"):
        model.compare_wording(frame, "treated", "treated")
    with pytest.raises(ScholarError, match="at least 2 values of 'coin'"):
        model.compare_wording(frame.assign(coin="heads"), "coin")


def test_topics_command_shows_untested_wording_only_on_request(model, frame, tmp_path, capsys):
    model.save(tmp_path / "model")
    frame.to_csv(tmp_path / "data.csv", index=False)

    def run_topics(*flags):
        assert run(["topics", f"--model_dir={tmp_path}/model", "--wording=coin", *flags]) == 0
        return capsys.readouterr()

    assert "heads" in run_topics("--wording_format=untested").out
    output = run_topics()
    assert "heads" not in output.out and "Give --data" in output.err
    (tmp_path / "run.flags").write_text(f"--data={tmp_path}/data.csv\n")
    output = run_topics()
    assert "heads" not in output.out and "No word differs significantly" in output.err
    frame.assign(text=frame.text + np.where(frame.coin == "heads", f" {WORDS[0]}", "")).to_csv(tmp_path / "data.csv")
    assert any("heads" in line and line.endswith(WORDS[0]) for line in run_topics().out.splitlines())
    assert "log_ratio" in run_topics("--wording_format=statistics").out


def test_command_warns_of_few_clusters(run_effects, capsys):
    assert run_effects("--formula=year", "--cluster=speaker") == 0
    assert "The evidence is only" not in capsys.readouterr().err
    assert run_effects("--formula=year", "--cluster=treated") == 0
    assert "The evidence is only 2 clusters of 'treated'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--formula=yaer"], "Did you mean 'year'"),
        (["--formula=treated", "--cluster=treated"], "one cluster of 'treated'"),
        (["--curves=year"], "no formula column 'year'"),
        (["--num_seeds=2"], "needs --robustness"),
        (["--robustness", "--topic_groups=a=0+1"], "cannot be combined"),
        (["--by=coin"], "by needs curves"),
        (["--topic_groups=a=0+3"], "no topic 3"),
        (["--topic_groups=a=0,1"], "takes name=0+4+7"),
    ],
)
def test_command_rejects_invalid_flags_and_writes_nothing(run_effects, flags, message, tmp_path, capsys):
    assert run_effects(*flags) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()
