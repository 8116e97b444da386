"""Reading, checking and storing the user's own vectors."""

import numpy as np
import pandas as pd
import pytest

from scholar_jax.config.settings import Settings
from scholar_jax.data import corpus_store, prepared
from scholar_jax.data.corpus import build_corpus
from scholar_jax.data.prepared import prepare_corpus
from scholar_jax.errors import ScholarError

TEXTS = ["wheat barley", "doctor nurse", "army navy", "wheat army", "nurse navy"]
VECTORS = np.random.default_rng(0).standard_normal((5, 3)).astype(np.float32)
FRAME = pd.DataFrame({"text": TEXTS, "vector": list(VECTORS), "year": range(5)})


def replace_row(row, value):
    rows = VECTORS.tolist()
    rows[row] = value
    return rows


@pytest.mark.parametrize(
    "vectors", [VECTORS, VECTORS.tolist(), list(VECTORS), pd.DataFrame(VECTORS), pd.Series(list(VECTORS))]
)
def test_arrays_lists_and_frames_give_equal_vectors(vectors):
    corpus, _ = build_corpus(TEXTS, Settings(), document_embeddings=vectors)
    np.testing.assert_array_equal(corpus.embeddings.vectors, VECTORS)
    np.testing.assert_array_equal(corpus.take([3, 1]).take([1]).embeddings.vectors, VECTORS[[1]])


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_column_is_read_and_removed_from_metadata(suffix, tmp_path):
    path = tmp_path / f"documents.{suffix}"
    {
        "parquet": lambda: FRAME.to_parquet(path),
        "csv": lambda: FRAME.to_csv(path, index=False),
        "jsonl": lambda: FRAME.to_json(path, orient="records", lines=True),
    }[suffix]()
    settings = Settings(document_embeddings="vector")
    for corpus in build_corpus(path, settings)[0], prepare_corpus(path, settings, tmp_path / "corpus"):
        np.testing.assert_allclose(corpus.embeddings.vectors, VECTORS, atol=1e-6)
        assert list(corpus.table) == ["year"]


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (VECTORS[:4], "4 rows, but there are 5 documents: row 4 has no vector"),
        (np.vstack([VECTORS, VECTORS]), "row 5 has no document"),
        (replace_row(2, [1, 2]), "Row 2 of document_embeddings has 2 values, but row 0 has 3"),
        (np.array(replace_row(3, [1, np.nan, 2])), "Row 3 of document_embeddings has the value nan at index 1"),
        (replace_row(4, [1, 2, -np.inf]), "Row 4 of document_embeddings has the value -inf at index 2"),
        (replace_row(1, None), "Row 1 of document_embeddings must be a list of numbers"),
        (replace_row(1, "[0.1, ..., 0.3]"), "Row 1 of document_embeddings must be a list of numbers"),
        (["0,1 0,2"] * 5, "Row 0 of document_embeddings must be a list of numbers"),
        (VECTORS[:, 0], r"shape \(5,\)"),
        ("absent.npy", "absent.npy, which does not exist"),
        ("absent", "absent"),
    ],
)
def test_invalid_vectors_are_refused_with_their_row(vectors, message):
    with pytest.raises(ScholarError, match=message):
        build_corpus(TEXTS, Settings(), document_embeddings=vectors)


def test_file_of_pickled_objects_is_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}] * 5))
    with pytest.raises(ScholarError, match=r"not a \.npy file of numbers"):
        build_corpus(TEXTS, Settings(document_embeddings=tmp_path / "objects.npy"))


def test_prepare_reports_row_numbers_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(prepared, "BLOCK_DOCUMENTS", 2)
    frame = FRAME.assign(vector=[*VECTORS[:4], VECTORS[4, :2]])
    with pytest.raises(ScholarError, match=r"Row 4 .* has 2 values"):
        prepare_corpus(frame, Settings(document_embeddings="vector"), tmp_path / "corpus")


@pytest.mark.parametrize("eager_bytes", [0, 10**6])
def test_prepared_vectors_are_mapped_and_verified(eager_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_store, "EAGER_CHECK_BYTES", eager_bytes)
    monkeypatch.setattr(prepared, "BLOCK_DOCUMENTS", 2)
    np.save(tmp_path / "vectors.npy", VECTORS.astype(float))
    prepare_corpus(TEXTS, Settings(document_embeddings=tmp_path / "vectors.npy"), tmp_path / "corpus")
    vectors = build_corpus(tmp_path / "corpus", Settings())[0].embeddings.vectors
    assert isinstance(vectors, np.memmap)
    np.testing.assert_array_equal(vectors, VECTORS)
    assert build_corpus(tmp_path / "corpus", Settings(sentence_encoder="none"))[0].embeddings is None
    del vectors
    (tmp_path / "corpus" / "embeddings.bin").write_bytes(VECTORS[::-1].tobytes())
    with pytest.raises(ScholarError, match=r"embeddings\.bin does not match its checksum"):
        _ = build_corpus(tmp_path / "corpus", Settings())[0].embeddings.vectors


def test_test_data_needs_vectors_too():
    with pytest.raises(ScholarError, match="test_data needs embeddings too"):
        build_corpus(TEXTS, Settings(), test_source=TEXTS, document_embeddings=VECTORS)
    _, test = build_corpus(FRAME, Settings(document_embeddings="vector"), test_source=FRAME[2:])
    np.testing.assert_array_equal(test.embeddings.vectors, VECTORS[2:])
