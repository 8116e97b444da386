import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scholar_jax.data import corpus_store, integrity
from scholar_jax.data.corpus import build_corpus, load_corpus
from scholar_jax.data.prepared import prepare_corpus
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io import documents
from scholar_jax.text import vocabulary
from tests.text.text_settings import Settings, count_words

VERSION_1 = Path(__file__).parent / "fixtures" / "corpus_v1"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "BATCH_BYTES", 1)
    directory = tmp_path / "files"
    directory.mkdir()
    for part in range(3):
        rows = range(10 * part, 10 * part + 10)
        texts = [None if row == 12 else f"the cats group{row % 3} group{row % 3} once{row}" for row in rows]
        frame = pd.DataFrame({"id": [f"{row:03}" for row in rows], "text": texts, "part": part})
        frame.to_csv(directory / f"{part}.csv", index=False)
    return directory


@pytest.mark.parametrize("options", [{}, {"tokenizer": "paper"}, {"phrases": 2, "vocab_size": 6}])
def test_prepared_corpus_equals_in_memory_corpus(files, tmp_path, options):
    in_memory, _ = build_corpus(files, Settings(**options))
    prepared = prepare_corpus(files, Settings(**options), tmp_path / "corpus")
    assert isinstance(prepared.counts.data, np.memmap) and prepared.counts.indptr.dtype == np.int64
    assert (count_words(prepared), prepared.summary) == (count_words(in_memory), in_memory.summary)
    assert prepared.preprocessor == in_memory.preprocessor
    assert prepared.ids.to_pylist() == [f"{row:03}" for row in range(30)]
    assert prepared.table.equals(in_memory.table)
    assert prepared.read_texts([29, 12, 0]) == ["the cats group2 group2 once29", "", "the cats group0 group0 once0"]


def test_counts_stay_exact_when_rare_words_are_evicted(files, tmp_path, monkeypatch):
    in_memory, _ = build_corpus(files, Settings(vocab_size=4))
    monkeypatch.setattr(vocabulary, "MAX_TRACKED_WORDS", 10)
    assert count_words(prepare_corpus(files, Settings(vocab_size=4), tmp_path / "corpus")) == count_words(in_memory)


def test_prepare_applies_given_preprocessor(tmp_path):
    preprocessor = build_corpus(["cats dogs"], Settings())[0].preprocessor
    assert count_words(prepare_corpus(["dogs fish", None], Settings(), tmp_path / "a", preprocessor)) == [
        {"dogs": 1},
        {},
    ]
    assert count_words(prepare_corpus(["fish"], Settings(), tmp_path / "b", preprocessor)) == [{}]
    assert count_words(load_corpus(VERSION_1, preprocessor, Settings())) == [{"cats": 2, "dogs": 1}, {}, {"dogs": 1}]


def test_prepare_atomically_replaces_only_corpus(files, tmp_path):
    directory = tmp_path / "corpus"
    prepare_corpus(["cats"], Settings(), directory)
    assert prepare_corpus(["dogs"], Settings(), directory).vocabulary == ("dogs",)
    shutil.copy(files / "0.csv", files / "3.csv")
    with pytest.raises(ScholarError, match="'000' is on 2 rows"):
        prepare_corpus(files, Settings(), directory)
    assert build_corpus(directory, Settings())[0].vocabulary == ("dogs",)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "files"]
    (directory / "notes.txt").write_text("mine")
    for occupied_path in (directory, files, directory / "notes.txt"):
        with pytest.raises(ScholarError, match="Choose a new or empty directory"):
            prepare_corpus(["fish"], Settings(), occupied_path)
    assert (directory / "notes.txt").read_text() == "mine"


def test_version_1_corpus_loads():
    corpus, _ = build_corpus(VERSION_1, Settings())
    assert count_words(corpus) == [{"cats": 2, "chase": 1, "dogs": 1}, {}, {"dogs": 1, "bark": 1}]
    assert corpus.ids.to_pylist() == ["007", "b", "c"]
    assert corpus.table.to_dict("list") == {"year": [2001, 2002, 2003]}
    assert corpus.read_texts([2]) == ["Dogs bark"]
    with pytest.warns(ScholarWarning, match="another vocab_size"):
        build_corpus(VERSION_1, Settings(vocab_size=2))


@pytest.mark.parametrize("name", sorted(path.name for path in VERSION_1.iterdir()))
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-4])])
def test_incomplete_directory_is_rejected(tmp_path, name, damage):
    damage(shutil.copytree(VERSION_1, tmp_path / "corpus") / name)
    with pytest.raises(ScholarError, match="cut short or damaged"):
        build_corpus(tmp_path / "corpus", Settings())


@pytest.mark.parametrize(
    ("model_options", "corpus_options"),
    [
        ({"stem": True}, {}),
        ({}, {"stem": True}),
        ({"phrases": 2}, {}),
        ({}, {"vocab_size": 2}),
        ({}, {"stop_words": "cats"}),
    ],
)
def test_corpus_prepared_under_other_rules_is_counted_again(files, tmp_path, model_options, corpus_options):
    expected, _ = build_corpus(files, Settings(**model_options))
    prepare_corpus(files, Settings(**corpus_options), tmp_path / "corpus")
    corpus = load_corpus(tmp_path / "corpus", expected.preprocessor, Settings())
    assert count_words(corpus) == count_words(expected)
    assert corpus.ids.equals(expected.ids)


def flip_bit(content, position):
    return content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :]


def zero_second_half(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


@pytest.mark.parametrize("name", sorted(path.name for path in VERSION_1.iterdir()))
@pytest.mark.parametrize("corrupt", [lambda content: flip_bit(content, len(content) // 8 * 4), zero_second_half])
def test_size_preserving_corruption_is_detected(files, tmp_path, name, corrupt):
    prepare_corpus(files, Settings(), tmp_path / "corpus")
    (path := tmp_path / "corpus" / name).write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ScholarError, match="cut short or damaged"):
        build_corpus(tmp_path / "corpus", Settings())


def test_large_corpus_is_verified_as_it_is_read(files, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_store, "EAGER_CHECK_BYTES", 0)
    monkeypatch.setattr(integrity, "BLOCK_DOCUMENTS", 10)
    prepare_corpus(files, Settings(), directory := tmp_path / "corpus")
    (path := directory / "data.bin").write_bytes(flip_bit(path.read_bytes(), path.stat().st_size - 2))
    (path := directory / "texts.parquet").write_bytes(flip_bit(path.read_bytes(), path.read_bytes().index(b"cats")))
    corpus, _ = build_corpus(directory, Settings())
    assert corpus.counts.take(np.array([19, 0])).sum() == 8
    for rows in (np.array([0, 29]), slice(15, 25)):
        with pytest.raises(ScholarError, match="from document 20 on"):
            corpus.counts.take(rows)
    with pytest.raises(ScholarError, match="damaged"):
        corpus.read_texts([0])


@pytest.mark.parametrize("name", ["indptr.bin", "indices.bin", "data.bin"])
@pytest.mark.parametrize("corrupt", [lambda content: flip_bit(content, 11), zero_second_half])
def test_version_1_counts_are_bounds_checked(tmp_path, name, corrupt):
    path = shutil.copytree(VERSION_1, tmp_path / "corpus") / name
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ScholarError, match=f"damaged .*{name}"):
        build_corpus(tmp_path / "corpus", Settings())


def test_newer_format_version_is_rejected(tmp_path):
    (tmp_path / "scholar_corpus.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(ScholarError, match=r"format version 3.*Upgrade"):
        build_corpus(tmp_path, Settings())
