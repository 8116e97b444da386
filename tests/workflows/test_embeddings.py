"""Models with document embeddings, on short texts whose words alone say little about their theme."""

import copy
import dataclasses
import json
import pickle
import signal

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.metrics import normalized_mutual_info_score

import scholar_jax as sj
from experiments.processes import TRAIN, start_hosts
from scholar_jax import Scholar
from scholar_jax.analysis.heldout import compute_completion_perplexity
from scholar_jax.analysis.language_words import list_words_by_language
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import Interrupted, ScholarError, ScholarWarning
from scholar_jax.inference.embedding_clusters import JointSpace
from scholar_jax.inference.predict import infer_topic_shares
from scholar_jax.inference.serialization import save_model
from scholar_jax.workflows.fitting import fit_model, fit_readout_and_summary, plan_fit
from tests.cli.commands import read_shares, run_expecting_error, run_successfully
from tests.speeches import THEMES, compute_purity
from tests.training.case import assert_identical, make_signal_callback

SETTINGS = {"num_topics": 3, "epochs": 40, "batch_size": 60, "labels": "theme", "document_embeddings": "vector"}
FILLERS = ["monday", "report", "people", "question", "number", "minute", "letter", "office"]
SUBJECTS = THEMES | {"music": ["violin", "piano", "guitar", "melody", "chorus", "concert", "opera", "rhythm"]}
CENTERS = dict(zip(SUBJECTS, np.linalg.qr(np.random.default_rng(0).standard_normal((24, 4)))[0].T, strict=True))


def generate_answers(count=240, seed=0, themes=tuple(THEMES)):
    """Generate answers of 4 words, of which half have no word of their theme."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(themes, count)
    texts = [
        " ".join([*rng.choice(FILLERS, 2, replace=False), *rng.choice(words, 2, replace=False)])
        for words in (SUBJECTS[theme] if row % 2 else ["paper", "table", "window"] for row, theme in enumerate(labels))
    ]
    vectors = np.array([CENTERS[theme] for theme in labels]) + 0.15 * rng.standard_normal((count, 24)) + 1
    return pd.DataFrame({"text": texts, "theme": labels, "vector": list(vectors.astype(np.float32))})


def get_theme_topics(model, frame):
    return pd.Series(model.transform(frame).argmax(axis=1)).groupby(frame.theme.to_numpy()).agg(lambda x: x.mode()[0])


def fit_readout(source, **settings):
    """Return the model without its network, which the proportions do not depend on, and the proportions."""
    settings = Settings(document_embeddings="vector", **settings)
    plan = plan_fit(build_corpus(source, settings)[0], settings)
    topics = np.zeros((settings.num_topics, len(plan.skeleton.vocabulary)), np.float32)
    skeleton = copy.copy(plan.skeleton)
    skeleton.variables["params"] = {"decoder": {"topics": topics}}
    fitted = fit_readout_and_summary(skeleton, plan.inputs, plan.training_rows)
    return fitted, infer_topic_shares(fitted, plan.inputs)


@pytest.fixture(scope="module")
def answers():
    return generate_answers()


@pytest.fixture(scope="module")
def model(answers):
    return Scholar(**SETTINGS).fit(answers)


def test_new_documents_are_scored_by_vectors_and_topics_are_own_words(model):
    new = generate_answers(90, seed=1)
    shares = model.transform(new)
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    assert compute_purity(shares, new.theme) > 0.97  # the words alone allow about 0.67
    assert np.mean(model.infer_theta(new).argmax(axis=1) == shares.argmax(axis=1)) > 0.97
    assert model.score(new) > 0.97
    for theme, topic in get_theme_topics(model, new).items():
        assert set(model.topics(10).words[topic].split()) <= set(THEMES[theme])  # fillers would cover more documents
    np.testing.assert_array_equal(model.transform(new.text, document_embeddings=np.stack(new.vector)), shares)
    np.testing.assert_allclose(model.transform(new[7:8]), shares[7:8], atol=1e-5)


def test_documents_without_known_words_are_scored_from_their_vectors(model, answers):
    foreign, topics = generate_answers(90, seed=2), get_theme_topics(model, answers)
    foreign["text"] = ["unbekannt " * 60 + "wheat" * (row % 2) for row in range(90)]  # a false friend in every other
    with pytest.warns(ScholarWarning, match="rest on their embeddings"):
        shares = model.transform(foreign)
    assert np.mean(shares.argmax(axis=1) == topics[foreign.theme]) > 0.97
    assert np.mean(model.predict(foreign) == foreign.theme) > 0.97
    assert (model.effects(foreign, "theme", "none")["documents"] == 90).all()
    empty = model.transform([""], document_embeddings=np.zeros((1, 24)))
    np.testing.assert_allclose(empty[0], model.fitted_.mixture["prior"], rtol=1e-5)


@pytest.mark.parametrize(
    "method",
    ["transform", "infer_theta", "predict", "perplexity", "attribute_tokens", "partial_fit", "topic_correlations"],
)
def test_methods_refuse_documents_without_vectors(model, answers, method):
    with pytest.raises(ScholarError, match="needs a vector for each document"):
        getattr(model, method)(answers.drop(columns="vector"))


def test_other_widths_and_misplaced_arrays_are_refused(model, answers):
    with pytest.raises(ScholarError, match=r"has 5 values, but the model was trained on vectors of 24"):
        model.transform(answers.text, document_embeddings=np.ones((240, 5)))
    with pytest.raises(ScholarError, match=r"fit\(X, document_embeddings=vectors\)"):
        Scholar(document_embeddings=np.ones((240, 5))).fit(answers)
    with pytest.raises(ScholarError, match="same embedding"):
        Scholar().fit(answers.text, document_embeddings=np.ones((240, 5)))
    with pytest.raises(ScholarError, match="needs a sentence_encoder"):
        Scholar(**SETTINGS, keywords={"war": "Soldiers fight, and navies sail."}).fit(answers)


def test_attributed_tokens_sum_to_proportions(model, answers):
    table = model.attribute_tokens(answers, min_count=0)
    totals = table.pivot_table("expected_count", "row", "topic", "sum").to_numpy()
    np.testing.assert_allclose(totals / 4, model.transform(answers), atol=1e-5)


def test_completion_perplexity_does_not_see_vectors(model, answers):
    fitted, rows = model.fitted_, np.arange(200, 20, -3)
    shuffled = answers.assign(vector=list(answers.vector[::-1]))
    first, second = (fitted.encode_corpus(fitted.read(frame)) for frame in (answers, shuffled))
    subset = fitted.encode_corpus(fitted.read(answers.iloc[rows]))
    expected = compute_completion_perplexity(fitted, subset)
    assert compute_completion_perplexity(fitted, first, rows) == pytest.approx(expected, rel=1e-5)
    assert compute_completion_perplexity(fitted, second, rows) == pytest.approx(expected, rel=1e-5)


def test_proportions_ignore_labels_and_prevalence(model, answers):
    coin = np.random.default_rng(0).integers(2, size=len(answers))
    _, shares = fit_readout(answers.assign(coin=coin), num_topics=3, prevalence="coin")
    np.testing.assert_allclose(model.transform(answers), shares, atol=1e-6)


def test_saved_pickled_and_cloned_models_agree(model, answers, tmp_path):
    model.save(tmp_path / "model")
    manifest = json.loads((tmp_path / "model" / "model.json").read_text())
    (tmp_path / "model" / "model.json").write_text(json.dumps(manifest | {"topic_names": ["a", "b", "c"]}))
    for other in Scholar.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), clone(model).fit(answers):
        np.testing.assert_array_equal(other.transform(answers), model.transform(answers))
        np.testing.assert_array_equal(other.predict_proba(answers), model.predict_proba(answers))


def test_model_saved_without_a_blend_keeps_its_softer_shares(model, answers, tmp_path):
    arrays, fitted = model.fitted_.embedding_arrays, model.fitted_
    without = {name: array for name, array in arrays.items() if name != "blend"}
    save_model(dataclasses.replace(fitted, embedding_arrays=without), tmp_path / "model")
    explicit = dataclasses.replace(fitted, embedding_arrays=arrays | {"blend": np.float32([1.4, 0.4, 1, 25])})
    shares = Scholar.load(tmp_path / "model").transform(answers)
    np.testing.assert_array_equal(shares, infer_topic_shares(explicit, fitted.encode_corpus(fitted.read(answers))))
    assert shares.max(axis=1).mean() < model.transform(answers).max(axis=1).mean() - 0.05


def test_features_computed_for_each_batch_train_the_same_network(model, answers, monkeypatch):
    monkeypatch.setattr("scholar_jax.inference.embedding_prior._MAX_CACHED_CELLS", 0)
    np.testing.assert_allclose(Scholar(**SETTINGS).fit(answers).components_, model.components_, atol=0.02)


def test_two_devices_train_the_same_network(model, answers):
    other = Scholar(**SETTINGS, num_devices=2).fit(answers)
    np.testing.assert_allclose(other.components_, model.components_, atol=0.02)


def test_two_hosts_train_the_same_model(model, answers, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    answers.to_parquet(tmp_path / "answers.parquet")
    values = SETTINGS | {"data": tmp_path / "answers.parquet", "output_dir": tmp_path / "out", "report": False}
    command = [*TRAIN, *(f"--{name}={value}" for name, value in values.items())]
    with start_hosts(command, command) as processes:
        results = [process.finish() for process in processes]
    assert [status for status, _ in results] == [0, 0], results
    loaded = Scholar.load(tmp_path / "out")
    np.testing.assert_allclose(loaded.transform(answers), model.transform(answers), atol=1e-5)
    np.testing.assert_allclose(loaded.infer_theta(answers), model.infer_theta(answers), atol=2e-3)


def test_later_stage_resumes_to_the_same_model(answers, tmp_path):
    settings = Settings(**SETTINGS | {"epochs": 120, "covariates": "group"})  # 480 steps, then 120 of the encoder
    corpus = build_corpus(answers.assign(group=np.resize(["a", "b"], len(answers))), settings)[0]
    resumable, steps = dataclasses.replace(settings, checkpoint_dir=str(tmp_path)), []
    with pytest.raises(Interrupted):
        fit_model(corpus, resumable, on_progress=make_signal_callback(signal.SIGTERM, stage="shares"))
    with pytest.warns(ScholarWarning, match="at step 100 of shares"):
        resumed = fit_model(corpus, resumable, on_progress=lambda progress: steps.append(progress.step))
    assert steps == [120]
    assert_identical(resumed.fitted, fit_model(corpus, settings).fitted)


def test_own_training_loop_gets_the_features_and_the_readout(model, answers):
    dataset = sj.make_dataset(answers, **SETTINGS)
    network = sj.make_model(dataset)
    batch = next(sj.iterate_batches(network, dataset))
    assert batch.extras["embedding_features"].shape[-1] == 3 + 1 + 24 + 1
    estimator = Scholar.from_variables(network, jax.device_get(model.fitted_.variables), dataset)
    np.testing.assert_array_equal(estimator.transform(answers), model.transform(answers))


def test_merge_and_split_are_inverse(model, answers):
    before, edited = model.transform(answers), copy.copy(model)
    merged = edited.merge_topics(answers, [0, 2]).transform(answers)
    assert np.abs(merged[:, 0] - before[:, [0, 2]].sum(axis=1)).mean() < 0.02
    split = edited.split_topic(answers, 0).transform(answers)
    assert compute_purity(split, answers.theme) > 0.97
    assert np.mean(edited.infer_theta(answers).argmax(axis=1) == split.argmax(axis=1)) > 0.97


def test_update_finds_a_new_subject_and_keeps_the_others(model, answers):
    new, updated = generate_answers(120, seed=3, themes=("music", "war")), copy.copy(model)
    updated.partial_fit(new, num_new_topics=1)
    assert get_theme_topics(updated, pd.concat([answers, new])).to_dict() == get_theme_topics(
        model, answers
    ).to_dict() | {"music": 3}
    assert compute_purity(updated.transform(new), new.theme) > 0.95
    assert set(updated.topics(8).words[3].split()) == set(SUBJECTS["music"])
    assert updated.score(answers) > 0.9


def test_keywords_choose_the_order_of_topics(answers):
    keywords = {"war": THEMES["war"][:3], "farming": THEMES["farming"][:3], "absent": "zebra"}
    with pytest.warns(ScholarWarning, match="zebra"):
        fitted, shares = fit_readout(answers, num_topics=4, keywords=keywords)
    assert fitted.active_topics.tolist() == [True, True, False, True]
    assert np.mean(shares.argmax(axis=1) == answers.theme.map({"war": 0, "farming": 1, "health": 3})) > 0.9


def test_topics_follow_subjects_and_have_words_in_each_language():
    frame = generate_answers(300)
    is_german = np.arange(300) % 3 == 0
    german = {"farming": "Weizen und Ernte", "health": "Arzt und Klinik", "war": "Soldaten und Waffen"}
    english = {"farming": "wheat and harvest", "health": "doctor and clinic", "war": "soldiers and weapons"}
    frame["text"] = [
        f"Wir haben nicht über {german[theme]} gesprochen" if flag else f"We have not spoken about {english[theme]}"
        for theme, flag in zip(frame.theme, is_german, strict=True)
    ]
    frame["vector"] = list(np.stack(frame.vector) + 2 * np.outer(is_german, CENTERS["music"]))
    fitted, shares = fit_readout(frame, num_topics=3, language=("english", "german"), remove_boilerplate=False)
    assert compute_purity(shares, frame.theme) > 0.97
    assert normalized_mutual_info_score(is_german, shares.argmax(axis=1)) < 0.02
    topic, words = shares[frame.theme == "health"].mean(axis=0).argmax(), list_words_by_language(fitted, 2)
    assert (set(words["english"][topic]), set(words["german"][topic])) == ({"doctor", "clinic"}, {"arzt", "klinik"})


def test_similarities_leave_each_document_out():
    rng = np.random.default_rng(0)
    vectors, tfidf, memberships = rng.standard_normal((12, 5)), rng.random((12, 7)), rng.dirichlet(np.ones(3), 12)
    space = JointSpace(vectors, csr_array(tfidf), tfidf_center=np.zeros(7))
    result = space.refine(memberships, 1)
    scores = np.zeros((12, 3))
    for scale, points in zip(result.scales, (vectors, tfidf), strict=True):
        for row in range(12):
            centroids = np.delete(memberships, row, axis=0).T @ np.delete(points, row, axis=0)
            scores[row] += scale * centroids @ points[row] / np.linalg.norm(centroids, axis=1)
    expected = np.exp(5 * scores)
    np.testing.assert_allclose(result.memberships, expected / expected.sum(axis=1, keepdims=True), atol=1e-4)


def test_commands_use_prepared_vectors_and_files(model, answers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers.drop(columns="vector").to_csv("answers.csv", index=False)
    np.save("vectors.npy", np.stack(answers.vector))
    run_successfully("prepare", "--data=answers.csv", "--document_embeddings=vectors.npy", "--output_dir=corpus")
    flags = [f"--{name}={value}" for name, value in SETTINGS.items() if name != "document_embeddings"]
    run_successfully("train", "--data=corpus", *flags, "--noreport", "--output_dir=out")
    np.testing.assert_allclose(read_shares(tmp_path / "out"), model.transform(answers), atol=1e-6)
    infer = ("infer", "--model_dir=out", "--data=answers.csv", "--output_dir=scored")
    assert "needs a vector for each document" in run_expecting_error(*infer)
    run_successfully(*infer, "--document_embeddings=vectors.npy")
    np.testing.assert_allclose(read_shares(tmp_path / "scored"), read_shares(tmp_path / "out"), atol=1e-6)


def test_report_alignment_and_intrusion_tasks_use_the_embedded_proportions(model, answers, tmp_path):
    model.report(answers, tmp_path / "report.html")
    assert "theme" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (model.align_topics(model).similarity > 0.99).all()
    assert set(model.make_intrusion_tasks(answers).key.topic.dropna()) == {0, 1, 2}
