"""The sentence encoder. Tests of the real model need the `embeddings` extra, and a network or a cached copy."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from scholar_jax import Scholar
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.prepared import prepare_corpus
from scholar_jax.errors import ScholarError
from scholar_jax.text import sentence_encoder
from scholar_jax.text.keywords import is_sentence, read_keywords
from scholar_jax.text.sentence_encoder import SentenceEncoder, resolve_encoder
from tests.speeches import generate_speeches

NAME, COMMIT = "sentence-transformers/all-MiniLM-L6-v2", "0123456789" * 4


@pytest.fixture(scope="module")
def encoder():
    try:
        encoder = resolve_encoder(NAME)
        encoder.load()
    except ScholarError as error:
        if os.environ.get("SCHOLAR_JAX_REQUIRE_ENCODER"):
            raise
        pytest.skip(f"{NAME} is not available: {error}")
    return encoder


@pytest.fixture
def encoded_texts(encoder, monkeypatch):
    """The batches that reach the real model."""
    model, batches = encoder.load(), []
    encode = type(model).encode

    def record_batch(self, texts, **options):
        batches.append(texts)
        return encode(self, texts, **options)

    monkeypatch.setattr(type(model), "encode", record_batch)
    return batches


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(sentence_encoder, "find_spec", lambda name: None)
    with pytest.raises(ScholarError, match=r"pip install 'scholar-jax\[embeddings\]'"):
        Scholar(sentence_encoder=NAME).fit(["wheat barley", "doctor nurse"])


def test_reading_documents_imports_no_torch():
    program = (
        "import sys, scholar_jax.inference.serialization, scholar_jax.data.prepared; assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize(
    "stored", [NAME, f"{NAME}@main", f"https://example.invalid/a@{COMMIT}", f"../a@{COMMIT}", "//host/share@sha256:0"]
)
def test_stored_encoder_must_be_pinned_name_or_local_directory(stored):
    with pytest.raises(ScholarError, match="is neither"):
        SentenceEncoder.from_stored(stored)


def test_stored_encoder_downloads_only_from_the_library_account():
    assert SentenceEncoder.from_stored(f"{NAME}@{COMMIT}").may_download
    assert not SentenceEncoder.from_stored(f"sentence-transformers-x/model@{COMMIT}").may_download


def test_sentences_keep_their_commas_and_lists_are_split():
    sentence = "Farmers grow wheat, barley and oats."
    assert read_keywords([f"farm={sentence}|plough, dairy"]) == {"farm": [sentence, "plough", "dairy"]}
    assert is_sentence(sentence) and is_sentence("这是关于酒店的评论。")
    assert not any(map(is_sentence, ["Martin Luther King Jr.", "tax, budget, deficit, debt.", "war on the poor"]))


def test_short_texts_match_the_library_and_are_batched_by_length(encoder, encoded_texts, monkeypatch):
    monkeypatch.setattr(sentence_encoder, "_BATCH_TOKENS", 16)
    texts, progress = ["cats", "", "the dog barks at night", "a cat", "cats", "the market fell"], []
    vectors = encoder.encode(texts, progress.append)
    assert encoded_texts == [["the dog barks at night", "the market fell"], ["a cat", "cats"]]
    assert sum(progress) == pytest.approx(len(texts))
    expected = encoder.load().encode(texts, normalize_embeddings=True)
    expected[1] = 0
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


def test_long_text_is_embedded_whole_in_pieces(encoder, encoded_texts):
    first, second = "The goalkeeper saved a penalty in the final. " * 30, "Antibiotics cure bacterial infections. " * 60
    vector = encoder.encode([first + second])[0]
    pieces, model = [piece for batch in encoded_texts for piece in batch], encoder.load()
    assert sorted(" ".join(pieces).split()) == sorted((first + second).split())
    assert max(map(len, model.tokenizer(pieces)["input_ids"])) <= model.max_seq_length
    medicine, truncated = model.encode([second, first + second], normalize_embeddings=True)
    assert vector @ medicine > truncated @ medicine + 0.2


def test_directory_is_pinned_by_digest_and_its_code_never_runs(encoder, tmp_path):
    encoder.load().save(str(directory := tmp_path / "encoder"), create_model_card=False)
    local = resolve_encoder(str(directory))
    np.testing.assert_allclose(local.encode(["a cat"]), encoder.encode(["a cat"]), atol=1e-6)
    moved = shutil.move(directory, tmp_path / "moved")
    assert resolve_encoder(str(moved)).revision == local.revision
    (moved / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Module: ...")
    (moved / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]))
    with pytest.raises(ScholarError, match="have changed"):
        SentenceEncoder(str(moved), local.revision).load()
    with pytest.raises(ScholarError, match="code of its own, which is never run"):
        resolve_encoder(str(moved)).load()
    assert not (tmp_path / "ran").exists()


def test_prepared_corpus_is_encoded_once_and_sentences_guide_topics(encoder, encoded_texts, tmp_path):
    frame = generate_speeches(60)
    frame["text"] = [" ".join(list(dict.fromkeys(text.split()))[:4]) for text in frame.text]
    prepare_corpus(frame, Settings(sentence_encoder=NAME), tmp_path / "corpus")
    encoded_texts.clear()
    keywords = {
        "war": "Armed forces fight each other.",
        "health": "Medical staff treat ill people.",
        "absent": "How do I compile a Haskell program?",
    }
    with pytest.warns(match="'absent'"):
        model = Scholar(num_topics=4, epochs=5, keywords=keywords).fit(tmp_path / "corpus")
    shares = model.transform(tmp_path / "corpus")
    assert encoded_texts == [[sentence] for sentence in keywords.values()]
    assert np.mean(shares.argmax(axis=1) == frame.theme.map({"war": 0, "health": 1, "farming": 3})) > 0.95

    model.save(tmp_path / "model")
    loaded = Scholar.load(tmp_path / "model")
    assert loaded.sentence_encoder == f"{NAME}@{encoder.revision}" and len(encoder.revision) == 40
    np.testing.assert_allclose(loaded.transform(frame), shares, atol=1e-3)
    with pytest.warns(match="rest on their embeddings"):
        assert loaded.transform(["An ambulance took her to the physician."]).argmax() == 1
    with pytest.raises(ScholarError, match="was trained with sentence_encoder"):
        Scholar.load(tmp_path / "model", sentence_encoder=f"{NAME}@{COMMIT}")


def test_only_documents_that_are_read_are_encoded(encoder, encoded_texts):
    corpus, _ = build_corpus(["wheat barley", "doctor nurse", "army navy"], Settings(sentence_encoder=str(encoder)))
    assert not encoded_texts
    np.testing.assert_array_equal(corpus.take([2]).embeddings.vectors, corpus.embeddings.vectors[[2]])
    assert encoded_texts == [["army navy"], ["wheat barley", "doctor nurse"]]
