import dataclasses
import pickle
import tracemalloc

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from rich.console import Console
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, check_cv
from sklearn.pipeline import make_pipeline

from experiments.estimator_checks import run_checks
from scholar_jax import Scholar, ScholarError, ScholarWarning
from scholar_jax.config.settings import Settings
from scholar_jax.workflows import progress
from tests.speeches import PARTIES, QUICK, THEMES, compute_purity, generate_speeches

TRAIN, NEW = generate_speeches(), generate_speeches(60, seed=1)


@pytest.fixture(scope="module")
def model():
    return Scholar(**QUICK, labels="theme", covariates=["party"]).fit(TRAIN)


@pytest.fixture(scope="module")
def plain():
    return Scholar(**QUICK).fit(TRAIN.text.tolist())


def test_parameters_match_flags_and_are_cloned(model):
    flags = {field.name for field in dataclasses.fields(Settings)}
    assert model.get_params().keys() == flags | {"parts", "optimizer", "verbose"}
    copy = clone(model)
    assert copy.get_params() == model.get_params()
    assert (copy.labels, copy.covariates) == ("theme", ["party"])
    with pytest.raises(NotFittedError):
        copy.transform(NEW)
    with pytest.raises(ScholarError, match="num_topics must be a whole number"):
        copy.set_params(num_topics="3").fit(TRAIN)


def test_estimator_returns_shares_predictions_and_probabilities(model):
    shares, probabilities = model.transform(NEW), model.predict_proba(NEW)
    np.testing.assert_allclose([shares.sum(axis=1), probabilities.sum(axis=1)], 1, atol=1e-5)
    assert compute_purity(shares, NEW.theme) > 0.95
    assert model.classes_.tolist() == sorted(THEMES)
    assert model.predict(NEW).tolist() == model.classes_[probabilities.argmax(axis=1)].tolist()
    assert model.score(NEW) == (model.predict(NEW) == NEW.theme).mean() > 0.95
    assert model.score(NEW, ["war"] * 60) == pytest.approx((model.predict(NEW) == "war").mean())
    assert (model.predict_covariate(NEW.drop(columns="party"), "party") == NEW.party).mean() > 0.95


def test_word_probabilities_depend_on_covariate(model):
    left, right = (model.word_probabilities(NEW.assign(party=party)) for party in PARTIES)
    np.testing.assert_allclose(left.sum(axis=1), 1, atol=1e-5)
    word = model.vocabulary_.index("comrades")
    assert (left[:, word] > 3 * right[:, word]).all()
    assert model.perplexity(NEW) < model.perplexity(NEW.assign(party=NEW.party.map({"left": "right", "right": "left"})))


def test_attributes_match_equation_1(plain):
    model = Scholar(**QUICK, doc_topic_output="theta").fit(TRAIN.text.tolist())
    np.testing.assert_array_equal(model.transform(NEW), plain.infer_theta(NEW))
    odds = np.exp(plain.background_ + plain.infer_theta(NEW) @ plain.components_)
    np.testing.assert_allclose(model.word_probabilities(NEW), odds / odds.sum(axis=1, keepdims=True), rtol=1e-4)
    assert [len(words.split()) for words in plain.topics(n=4).words] == [4, 4, 4]


def test_transform_is_independent_of_call_batch_and_label(model):
    shares = model.transform(NEW)
    np.testing.assert_array_equal(model.transform(NEW), shares)
    np.testing.assert_array_equal(model.transform(NEW.assign(theme="war")), shares)
    np.testing.assert_allclose(model.transform(NEW.text[7]), shares[7:8], atol=1e-6)
    np.testing.assert_allclose(model.transform(NEW.text.tolist() * 9), np.tile(shares, (9, 1)), atol=1e-6)
    np.testing.assert_allclose(model.infer_theta(["", None, "unheard"]), 1 / 3, atol=1e-6)
    np.testing.assert_allclose(model.transform(["", None]), [model.fitted_.mixture["prior"]] * 2, atol=1e-6)
    assert model.transform([]).shape == model.predict_proba(NEW[:0]).shape == (0, 3)


def test_transform_does_not_recompile_for_new_length_or_batch_size(model, caplog):
    model.transform("wheat")
    with jax.log_compiles():
        for documents in (["army " * 50_000], NEW.text[:3], NEW.text.tolist() * 20):
            model.transform(documents)
        assert not caplog.records
        jax.jit(lambda x: x + 1)(0)
        assert caplog.records


def test_transform_is_equal_for_all_input_types(plain, tmp_path):
    NEW.to_csv(tmp_path / "new.csv")
    counts = CountVectorizer(vocabulary=plain.vocabulary_).transform(NEW.text)
    sources = NEW.text, NEW.text.to_numpy(), iter(NEW.text), NEW.text.str.split(), pl.from_pandas(NEW)
    for source in (*sources, tmp_path / "new.csv", str(tmp_path / "new.csv"), counts, counts.toarray()):
        np.testing.assert_allclose(plain.transform(source), plain.transform(NEW), atol=1e-6)
    backwards = plain.transform(counts[:, ::-1], vocabulary=plain.vocabulary_[::-1])
    np.testing.assert_allclose(backwards, plain.transform(NEW), atol=1e-6)


def test_count_input_preserves_columns_and_order(plain):
    counts = CountVectorizer(vocabulary=plain.vocabulary_).transform(TRAIN.text)
    model = Scholar(**QUICK)
    np.testing.assert_array_equal(model.fit_transform(counts, vocabulary=plain.vocabulary_), plain.transform(TRAIN))
    assert model.vocabulary_ == plain.vocabulary_


def test_estimator_round_trips_through_pickle(model):
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(NEW), model.predict_proba(NEW))
    pd.testing.assert_frame_equal(copy.topics(), model.topics())


def test_pipeline_supports_pandas_output():
    pipeline = make_pipeline(Scholar(**QUICK), LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(TRAIN.text, TRAIN.theme).score(NEW.text, NEW.theme) > 0.95
    shares = pipeline[0].transform(NEW[10:12])
    assert (list(shares), list(shares.index)) == (["topic_0", "topic_1", "topic_2"], [10, 11])


def test_grid_search_selects_trained_model():
    search = GridSearchCV(Scholar(**QUICK), {"learning_rate": [1e-9, 0.02]}, cv=KFold(2), scoring="neg_log_loss")
    search.set_params(error_score="raise", refit=False).fit(generate_speeches(480).text, generate_speeches(480).theme)
    assert search.best_params_ == {"learning_rate": 0.02}


@pytest.mark.parametrize(
    "convert",
    [lambda y: pd.Series(pd.Categorical(np.where(y, "a", "b"), ["b", "a"])), lambda y: np.where(y, "2", "10")],
)
def test_scorers_do_not_invert_unsorted_classes(convert):
    model, y = Scholar(**QUICK).fit(TRAIN.text, convert(TRAIN.theme == "war")), convert(NEW.theme == "war")
    assert model.classes_.tolist() == sorted(set(y))
    assert [get_scorer(name)(model, NEW.text, y) for name in ("accuracy", "roc_auc")] == [1, 1]


def test_cross_validation_stratifies_only_classes(plain):
    assert isinstance(check_cv(3, TRAIN.theme, classifier=is_classifier(Scholar())), StratifiedKFold)
    assert not is_classifier(Scholar(column_types={"y": "number"}))
    assert not is_classifier(plain)


def test_load_restores_the_requested_parameters(tmp_path):
    model = Scholar(**QUICK | {"embedding_dim": 16, "momentum": 0.99}).fit(TRAIN.text.tolist())
    model.save(tmp_path)
    loaded = Scholar.load(tmp_path)
    assert loaded.get_params() == model.get_params()
    assert (loaded.momentum, loaded.alpha) == (0.99, None)  # both equal the recipe's, but only one was requested
    assert loaded.fitted_.settings == model.fitted_.settings
    np.testing.assert_array_equal(loaded.transform(NEW), model.transform(NEW))


def test_parameter_validation_distinguishes_booleans_from_numbers():
    assert Settings(stem=np.True_, num_topics=np.int64(3)) == Settings(stem=True, num_topics=3)
    for name, value in {"num_topics": True, "learning_rate": np.True_, "hidden_layers": [True]}.items():
        with pytest.raises(ScholarError, match=f"{name} must be a"):
            Settings(**{name: value})


def test_estimator_passes_scikit_learn_api_checks():
    assert [x["check_name"] for x in run_checks(api_only=True) if x["status"] == "failed"] == []


def test_fit_supports_multiple_labels_of_each_type():
    def labels(frame):
        tags = [[theme, party] for theme, party in zip(frame.theme, frame.party, strict=True)]
        return pd.DataFrame({"cost": frame.theme.map({"war": 90.5, "health": 50.5, "farming": 10.5}), "tags": tags})

    model = Scholar(**QUICK).fit(TRAIN.text, labels(TRAIN).assign(war=TRAIN.theme == "war"))
    predicted = model.predict(NEW.text)
    assert np.abs(predicted.cost - labels(NEW).cost).mean() < 10
    assert np.mean([theme in tags for theme, tags in zip(NEW.theme, predicted.tags, strict=True)]) > 0.9
    assert (model.predict(NEW.text, "war") == (NEW.theme == "war")).mean() > 0.95
    assert [array.shape for array in model.predict_proba(NEW.text)] == [(60, 5), (60, 2)]


def test_progress_is_displayed_in_notebook_but_not_script(monkeypatch, capsys):
    Scholar(**QUICK).fit(TRAIN)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "Console", lambda **options: Console(force_jupyter=True, **options))
    Scholar(**QUICK).fit(TRAIN)
    assert "\rtraining: step 400/400, loss " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: Scholar().fit(TRAIN.text, TRAIN.theme[:100]), "240 documents, but 100 labels"),
        (lambda model: Scholar().fit(TRAIN.text, metadata=NEW), "240 documents, but the metadata has 60"),
        (lambda model: Scholar().fit(TRAIN, "theme"), "`labels`"),
        (lambda model: Scholar(labels="them").fit(TRAIN), "Did you mean 'theme'?"),
        (lambda model: model.transform("missing.csv"), "No file"),
        (lambda model: model.transform(np.ones((2, 5))), "5 columns, but the model has 36"),
        (lambda model: model.predict(NEW), "no labels"),
        (lambda model: model.predict_covariate(NEW, "party"), "no covariates"),
    ],
)
def test_invalid_input_raises_scholar_error(plain, call, message):
    with pytest.raises(ScholarError, match=message):
        call(plain)


def test_unseen_category_warns_and_encodes_as_average(model):
    with pytest.warns(ScholarWarning) as warned:
        unseen = model.word_probabilities(NEW.assign(party="green"))
    assert "'green'" in str(warned[0].message)
    with pytest.warns(ScholarWarning, match="missing in 60"):
        np.testing.assert_array_equal(unseen, model.word_probabilities(NEW.text))
    np.testing.assert_array_equal(model.predict_proba(NEW.assign(party=NEW.party + " ")), model.predict_proba(NEW))


@pytest.mark.parametrize(
    ("words", "levels", "options", "message"),
    [
        (1_000_001, 2, {}, "1,000,000"),
        (100, 5001, {}, "the limit is 5,000"),
        (20_000, 1000, {"interactions": True, "num_topics": 100}, "the limit is 250,000,000"),
    ],
)
def test_limits_are_checked_before_allocation(words, levels, options, message):
    counts = scipy.sparse.eye_array(3 * levels, words, format="csr") + scipy.sparse.csr_array(
        (np.ones(3 * levels), np.zeros(3 * levels, int), np.arange(3 * levels + 1)), (3 * levels, words)
    )
    metadata = pd.DataFrame({"speaker": [f"s{row % levels}" for row in range(3 * levels)]})
    on_device = sum(array.nbytes for array in jax.live_arrays())
    tracemalloc.start()
    with pytest.raises(ScholarError, match=message):
        Scholar(covariates="speaker", **options).fit(counts, metadata=metadata)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + sum(array.nbytes for array in jax.live_arrays()) - on_device < 50e6
