import json
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer

from scholar_jax.config.text import MAX_VOCABULARY
from scholar_jax.data.corpus import build_corpus, load_corpus
from scholar_jax.errors import ScholarError
from scholar_jax.io import documents
from scholar_jax.text import vectorizer
from tests.text.text_settings import Settings, count_words

TEXTS = ["Cats chase the dogs, cats!", None, "", "the of", "Dogs bark"]
EXPECTED_COUNTS = [{"cats": 2, "chase": 1, "dogs": 1}, {}, {}, {}, {"dogs": 1, "bark": 1}]
MATRIX, WORDS = np.array([[2, 0, 1, 0], [0, 0, 0, 0], [0, 3, 1, 0]]), ["the", "dogs", "cats", "unused"]


def make_corpus(source, vocabulary=None, metadata=None, **options):
    return build_corpus(source, Settings(**options), vocabulary=vocabulary, metadata=metadata)[0]


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        iter,
        pa.array,
        pl.Series,
        lambda texts: np.array(texts, object),
        lambda texts: pd.Series(texts, index=[9, 8, 7, 6, 5]),
        lambda texts: pd.Series(texts, dtype="string"),
        lambda texts: [np.nan if text is None else text for text in texts],
        lambda texts: pd.DataFrame({"Text": texts}),
        lambda texts: pd.DataFrame({"text": pd.Categorical(texts)}),
        lambda texts: pl.DataFrame({"text": texts}),
    ],
)
def test_corpus_preserves_row_order(wrap):
    corpus = make_corpus(wrap(TEXTS))
    assert count_words(corpus) == EXPECTED_COUNTS
    assert corpus.ids.to_pylist() == [0, 1, 2, 3, 4]
    assert corpus.table.shape == (5, 0)
    assert corpus.read_texts(np.array([4, 1])) == ["Dogs bark", ""]


def test_counts_match_scikit_learn_across_chunks_and_batches(monkeypatch, tmp_path):
    monkeypatch.setattr(vectorizer, "PIECE_BYTES", 500)
    monkeypatch.setattr(vectorizer, "MAX_PIECES", 3)
    monkeypatch.setattr(vectorizer, "MIN_BULK_BYTES", 0)
    monkeypatch.setattr(documents, "BATCH_BYTES", 1)
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}," for n in rng.zipf(1.3, rng.integers(40))) for _ in range(300)] + ["w1 " * 9000]
    for part, rows in enumerate([slice(150), slice(150, None)]):
        pd.DataFrame({"text": texts[rows], "part": part}).to_parquet(tmp_path / f"{part}.parquet")
    oracle = CountVectorizer(min_df=3, max_df=0.6)
    expected = oracle.fit_transform(texts).toarray()
    corpus = make_corpus(tmp_path, min_doc_count=3, max_doc_share=0.6)
    assert corpus.vocabulary == tuple(oracle.get_feature_names_out())
    assert corpus.table["part"].tolist() == [0] * 150 + [1] * 151
    assert corpus.read_texts([200]) == [texts[200]]
    for counts in (corpus.counts, load_corpus(texts, corpus.preprocessor, Settings()).counts):
        assert counts.take(slice(None)).has_canonical_format
        assert (counts.indptr.dtype, counts.indices.dtype, counts.data.dtype) == (np.int64, np.int32, np.float32)
        np.testing.assert_array_equal(counts.take(slice(None)).toarray(), expected)


def test_summary_lists_dropped_words():
    texts = ["the menu apple apple", "the menu apple pear", "the menu pear of plum", None]
    assert json.loads(json.dumps(make_corpus(texts, vocab_size=1, max_doc_share=0.9).summary)) == {
        "tokenizer": "unicode",
        "language": "english",
        "documents": 4,
        "empty_documents": 2,
        "copies": 0,
        "boilerplate": [],
        "vocabulary_size": 1,
        "tokens_seen": 13,
        "tokens_kept": 3,
        "dropped": {"stop_words": ["the", "of"], "too_common": ["menu"], "too_rare": ["pear", "plum"]},
    }


def test_default_limits_drop_common_and_rare_words_but_not_a_small_shared_vocabulary():
    texts = [f"menu pair{row // 2} once{row}" for row in range(200)]
    assert set(make_corpus(texts).vocabulary) == {f"pair{n}" for n in range(100)}
    assert make_corpus(["red green blue"] * 200).vocabulary == ("blue", "green", "red")


@pytest.mark.parametrize(("tokenizer", "words"), [("paper", ("cats", "fish")), ("unicode", ("cats",))])
def test_only_paper_tokenizer_learns_words_from_test_set(tokenizer, words):
    train, test = build_corpus(["cats"], Settings(tokenizer=tokenizer), test_source=["fish cats", None])
    assert train.vocabulary == test.vocabulary == words
    assert count_words(test) == [dict.fromkeys(words, 1), {}]
    assert (train.summary["tokens_seen"], test.summary["tokens_seen"]) == (1, 2)


@pytest.mark.parametrize("wrap", [list, lambda tokens: pd.DataFrame({"text": tokens})])
def test_token_lists_are_not_normalized(wrap):
    tokens = [["The", "New York", "the", "the", "1"], None, [], ["x"]]
    corpus = make_corpus(wrap(tokens))
    assert count_words(corpus) == [Counter(row) for row in tokens]
    assert count_words(load_corpus(wrap(tokens), corpus.preprocessor, Settings())) == count_words(corpus)
    assert corpus.read_texts([0]) == ["The New York the the 1"]


def test_ids_are_preserved_and_must_be_unique(tmp_path):
    file = tmp_path / "notes.csv"
    file.write_text("ID,text,country\n007,cats,NA\n7,dogs,FR\n")
    corpus = make_corpus(file)
    assert corpus.ids.to_pylist() == ["007", "7"]
    assert corpus.table.to_dict("list") == {"country": ["NA", "FR"]}
    with pytest.raises(ScholarError, match="'b' is on 2 rows"):
        make_corpus(pd.DataFrame({"key": ["a", "b", "b"], "text": "cats"}), id="key")
    with pytest.raises(ScholarError, match="Did you mean 'text'"):
        make_corpus(file, text="txet")


def test_metadata_joins_by_position_and_must_have_equal_length():
    corpus = make_corpus(MATRIX, metadata=pd.DataFrame({"id": ["a", "b", "c"], "year": [1, 2, 3]}, index=[5, 3, 1]))
    assert corpus.ids.to_pylist() == ["a", "b", "c"]
    assert corpus.table.to_dict() == {"year": {0: 1, 1: 2, 2: 3}}
    both = make_corpus(pd.DataFrame({"text": ["cats"], "year": [1]}), metadata=pl.DataFrame({"label": ["x"]}))
    assert both.table.to_dict("list") == {"year": [1], "label": ["x"]}
    with pytest.raises(ScholarError, match=r"5 documents.* 2 rows"):
        make_corpus(TEXTS, metadata=pd.DataFrame({"year": [1, 2]}))


@pytest.mark.parametrize("wrap", [np.array, np.ndarray.tolist, scipy.sparse.csc_matrix, scipy.sparse.coo_array])
def test_matrix_input_preserves_columns_and_order(wrap):
    corpus = make_corpus(wrap(MATRIX), WORDS, vocab_size=1)
    assert corpus.vocabulary == tuple(WORDS)
    np.testing.assert_array_equal(corpus.counts.take(slice(None)).toarray(), MATRIX)
    assert corpus.read_texts([0]) is None
    assert count_words(load_corpus(["The cats"], corpus.preprocessor, Settings())) == [{"the": 1, "cats": 1}]
    assert make_corpus(wrap(MATRIX)).vocabulary == ("0", "1", "2", "3")


def test_input_matrix_is_shared_but_not_modified():
    canonical = scipy.sparse.csr_array(MATRIX.astype(np.float32))
    counts = make_corpus(canonical).counts
    assert np.shares_memory(counts.data, canonical.data) and np.shares_memory(counts.indices, canonical.indices)
    noncanonical = scipy.sparse.csr_array((np.float32([1, 0, 2, 3]), [2, 1, 0, 2], [0, 4]), shape=(1, 3))
    counts = make_corpus(noncanonical).counts
    assert (counts.indices.tolist(), counts.data.tolist()) == ([0, 2], [2, 4])
    assert (noncanonical.indices.tolist(), noncanonical.data.tolist()) == ([2, 1, 0, 2], [1, 0, 2, 3])


def test_other_vocabularies_are_matched_by_spelling():
    preprocessor = make_corpus(TEXTS).preprocessor
    expected = [{"cats": 1}, {}, {"dogs": 3, "cats": 1}]
    by_column = {word: WORDS.index(word) for word in sorted(WORDS)}
    assert count_words(load_corpus(MATRIX, preprocessor, Settings(), vocabulary=by_column)) == expected
    assert count_words(load_corpus(make_corpus(MATRIX, WORDS), preprocessor, Settings())) == expected
    with pytest.raises(ScholarError, match=r"3 columns.* 4 words"):
        load_corpus(MATRIX[:, :3], preprocessor, Settings())
    with pytest.raises(ScholarError, match="no word in common"):
        load_corpus(make_corpus(MATRIX), preprocessor, Settings())


@pytest.mark.parametrize(
    ("source", "vocabulary", "message"),
    [
        (np.array([[1, 0], [0, -2]]), None, "row 1 holds -2"),
        (np.array([[np.nan, 1]]), None, "row 0 holds nan"),
        (np.array([1, 2]), None, "documents by words"),
        (MATRIX, ["a", "b"], "4 columns.* 2 words"),
        (MATRIX, ["a", "b", "c", "b"], "'b' more than once"),
        (scipy.sparse.coo_array((1, MAX_VOCABULARY + 1)), None, "limit is 1,000,000"),
        ([], None, "no documents"),
        ([None, "12"], None, "no words"),
        (["the of"], None, "nothing but stop words"),
        (["cats", 3], None, "Document 1"),
        (["cats", ["dogs"]], None, "the same type"),
        (None, None, "NoneType"),
    ],
)
def test_build_corpus_rejects_invalid_source(source, vocabulary, message):
    with pytest.raises(ScholarError, match=message):
        make_corpus(source, vocabulary)


@pytest.fixture
def authors_directory(tmp_path):
    matrix = scipy.sparse.coo_array(MATRIX)
    np.savez(tmp_path / "train.npz", row=matrix.row, col=matrix.col, data=matrix.data, shape=matrix.shape)
    scipy.sparse.save_npz(tmp_path / "test.npz", scipy.sparse.csr_matrix(MATRIX[2:]))
    (tmp_path / "train.vocab.json").write_text(json.dumps(WORDS))
    (tmp_path / "train.ids.json").write_text('["007", "b", "c"]')
    (tmp_path / "train.party.csv").write_text(",left,NA\nc,0,1\n007,1,0\n")
    (tmp_path / "train.year.csv").write_text(",0\nb,2\nc,3\n007,1\n")
    (tmp_path / "train.tags.csv").write_text(",x,y\nb,1,1\nc,0,0\n007,NA,NA\n")
    return tmp_path


def test_authors_directory_joins_by_id(authors_directory):
    train, test = build_corpus(authors_directory, Settings(), test_source=authors_directory / "test.npz")
    assert count_words(train) == [{"the": 2, "cats": 1}, {}, {"dogs": 3, "cats": 1}]
    assert count_words(test) == count_words(train)[2:]
    assert train.ids.to_pylist() == ["007", "b", "c"]
    assert train.table.fillna("?").to_dict("list") == {
        "party": ["left", "?", "NA"],
        "tags": ["?", ["x", "y"], []],
        "year": ["1", "2", "3"],
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train.npz", "PK", "truncated"),
        ("train.ids.json", '["007", "b"]', "3 documents, but 2 ids"),
        ("train.vocab.json", '["a"', r"train\.vocab\.json cannot be read"),
        ("train.year.csv", ",0\nb,1\nb,2\n", "'b' is in"),
        ("train.year.csv", ",0\nz,1\n", "none of the documents' ids"),
    ],
)
def test_invalid_authors_directory_is_rejected(authors_directory, name, content, message):
    (authors_directory / name).write_text(content)
    with pytest.raises(ScholarError, match=message):
        make_corpus(authors_directory)


@pytest.mark.parametrize("content", [",0,1\n2,0,1\n0,1,0\n1,0,1\n", "id;0;1;\r\n2;0;1;\r\n0;1;0;\r\n1;0;1;\r\n"])
def test_authors_ids_default_to_row_numbers(authors_directory, content):
    (authors_directory / "test.group.csv").write_text(content)
    scipy.sparse.save_npz(authors_directory / "test.npz", scipy.sparse.csr_array(MATRIX))
    assert make_corpus(authors_directory / "test.npz").table.to_dict("list") == {"group": ["0", "1", "1"]}
