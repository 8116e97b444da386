"""Reading codebooks, and matching their keywords to the tokeniser's words."""

import pytest

from scholar_jax import ScholarError
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import build_corpus
from scholar_jax.text.keywords import inline_keywords, match_keywords, read_keywords

EXPECTED = {"Health care": ["medicare", "hospital*"], "vote": ["no", "ballot"]}
FILES = {
    "long.csv": "topic,keyword\nHealth care,medicare\nHealth care,hospital*\nvote,no\nvote,ballot\n",
    "continued.csv": "\ufeffConcept;Keywords\r\nHealth care;medicare\r\n;hospital*\r\nvote;no, ballot\r\n",
    "wide.csv": "Health care,vote\nmedicare,no\nhospital*,ballot\n",
    "lists.yaml": "Health care: [medicare, hospital*]\nvote:\n  - no\n  - ballot\n",
    "lists.json": '{"Health care": ["medicare", "hospital*"], "vote": "no, ballot"}',
}


@pytest.mark.parametrize("name", FILES)
def test_codebook_is_equal_for_all_file_layouts(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8", newline="")
    assert read_keywords([str(tmp_path / name)]) == EXPECTED
    assert inline_keywords([str(tmp_path / name)]) == Settings(keywords=EXPECTED).keywords


@pytest.mark.parametrize(
    ("text", "message"),
    [("- a\n- b\n", "must map"), ("a: []\n", "'a' has no keywords"), ("a: {b: c}\n", "list"), ("a: [*x]\n", "quote")],
)
def test_malformed_codebook_is_rejected_with_its_cause(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ScholarError, match=message):
        read_keywords([str(tmp_path / "bad.yaml")])


def match_in_corpus(texts, keywords, **settings):
    corpus = build_corpus(texts, Settings(keywords={"topic": keywords}, **settings))[0]
    return [
        match.words for match in match_keywords({"topic": keywords}, corpus.preprocessor.tokenizer, corpus.vocabulary)
    ]


def test_keywords_follow_case_stems_phrases_and_wildcards():
    texts = ["The White House met immigrants about the hospitals and their taxes.", "A hospital is white."]
    keywords = ["TAXES", "white house", "immigra*", "hosp*", "zebra"]
    assert match_in_corpus(texts, keywords, stem=True) == [["tax"], ["white_hous"], ["immigr"], ["hospit"], []]


def test_chinese_keyword_of_two_words_is_joined():
    assert match_in_corpus(["酒店房间很干净", "这家酒店的服务很好"], ["酒店房间"]) == [["酒店_房间"]]


def test_rare_keyword_displaces_a_word_within_vocab_size():
    texts = ["apple pear plum", "apple pear plum", "apple pear", "quince"]
    corpus = build_corpus(texts, Settings(keywords={"rare": ["quince"]}, vocab_size=3, min_doc_count=2))[0]
    assert corpus.vocabulary == ("apple", "pear", "quince")
