import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scholar_jax.text.tokenizer import Tokenizer
from scholar_jax.text.vectorizer import WordCounter


@pytest.mark.parametrize("columns", [None, {"cat": 0}])
@pytest.mark.parametrize("copy_count", [1, 2000])  # below and above the threshold of the bulk path
@pytest.mark.parametrize(
    "documents",
    [["The cat, the dog's dog.", None, "the 1999", "yak"], [["the", "cat", "dog", "dog"], None, ["the"], ["yak"]]],
)
def test_content_token_counts_exclude_stop_words_and_include_unknown_words(columns, copy_count, documents):
    counter = WordCounter(Tokenizer(stop_words=frozenset({"the"})), columns)
    for _ in range(2):
        list(counter.count(documents * copy_count))
    assert counter.get_content_token_counts().tolist() == [3, 0, 0, 1] * copy_count * 2


STOP_WORDS = frozenset({"the", "she's"})
TOKENIZERS = [
    Tokenizer(language=("english",), stop_words=STOP_WORDS),
    Tokenizer(language=("english",), stop_words=STOP_WORDS, stem=True),
    Tokenizer(language=("french",), spellings=frozenset({"école"})),
    Tokenizer(language=("turkish",), stem=True),
    Tokenizer(language=("greek",), stop_words=STOP_WORDS),
    Tokenizer(language=("english",), stop_words=STOP_WORDS, version=1),
    Tokenizer("paper", ("english",), STOP_WORDS),
]
FRAGMENTS = [*"..''`&+#sal5é", "..", "the", "she", "net", "asp", "cats", "ecole", "dell", "x" * 99, "\u200d"]


@settings(deadline=None, max_examples=100)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join), max_size=30))
@example(["u.s.a.", "a.b", "'a.b.cd", "ab.c.d", "ab.c", "a..b", "a.bc", "it", "a", "leri", "ları"])
@example(["asp.net", "the.net", ".net", "..net", "'cats'", "cats...the.", "she's", "dell'ecole", "x" * 100, "x" * 101])
def test_bulk_terms_equal_the_terms_of_each_chunk(words):
    for tokenizer in TOKENIZERS:
        chunks = [chunk + " " for chunk in tokenizer.clean(" ".join(words)).decode().split(" ")]
        terms_by_chunk = [[] for _ in chunks]
        for index, term in zip(*tokenizer.extract_terms_in_bulk(pa.array(chunks)), strict=True):
            terms_by_chunk[index].append(term)
        assert terms_by_chunk == [list(filter(None, tokenizer.extract_chunk_terms(chunk))) for chunk in chunks]
