import json
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest

from scholar_jax.data.corpus import Preprocessor, build_corpus, load_corpus
from scholar_jax.data.prepared import prepare_corpus
from scholar_jax.text import boilerplate
from scholar_jax.text.shingles import WordSequence
from tests.text.text_settings import Settings, count_words

LEXICON = ["".join(letters) + "x" for letters in product("bcdfgklm", "aeiou", "nprstvz")]
FOOTER = "Copyright 2019 The Daily Planet, LLC. Click here for reprint permission."
DISCLAIMER = "this message is confidential and intended only for the named recipient so please delete it otherwise"


def make_bodies(count=60, length=50):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(LEXICON, length)) for _ in range(count)]


def count_documents(texts, **options):
    return build_corpus(texts, Settings(**{"language": "en", "min_doc_count": 1, "max_doc_share": 1} | options))[0]


def insert_in_middle(body, passage):
    words = body.split()
    return " ".join([*words[:25], passage, *words[25:]])


@pytest.mark.parametrize(
    "add_passage",
    [
        lambda body, row: f"{body} {FOOTER}",
        lambda body, row: f"{body} {FOOTER.lower()}",
        lambda body, row: f"<p>{body}</p><p class='footer'>{FOOTER}</p>",
        lambda body, row: f"Press Room {body}",
        lambda body, row: f"{('Monday', 'Friday')[row % 4 // 2]}, June {row}, 2007 Contact Lois Lane {body}",
        lambda body, row: insert_in_middle(body, DISCLAIMER),
        lambda body, row: insert_in_middle(body, "\nStory continued below\n"),
        lambda body, row: insert_in_middle(body, "Replay more videos MUST WATCH today"),
    ],
)
def test_counts_equal_those_without_the_recurring_passage(add_passage):
    bodies = make_bodies()
    texts = [body if row % 2 else add_passage(body, row) for row, body in enumerate(bodies)]
    corpus = count_documents([*texts, None, ""])
    assert count_words(corpus) == [*(Counter(body.split()) for body in bodies), {}, {}]
    assert [passage["documents"] for passage in corpus.summary["boilerplate"]] == [30]


def test_chinese_footer_is_removed():
    rng = np.random.default_rng(0)
    words = ["酒店", "房间", "服务", "早餐", "交通", "价格", "环境", "位置", "设施", "前台", "机场", "电脑"]
    bodies = ["，".join("".join(rng.choice(words, 4)) for _ in range(20)) + "。" for _ in range(30)]
    corpus = count_documents([f"{body}版权所有，禁止转载，欢迎订阅。" for body in bodies], language="zh")
    assert count_words(corpus) == count_words(count_documents(bodies, language="zh"))


@pytest.fixture(scope="module")
def texts():
    return [*(f"{body} {FOOTER}" for body in make_bodies()), "A reprint of the planet map needs no permission."]


@pytest.mark.parametrize("options", [{}, {"phrases": 5}, {"language": ["en", "de"]}])
def test_passage_words_are_counted_outside_passage(texts, options):
    corpus = count_documents(texts, **options)
    assert corpus.summary["boilerplate"] == [{"text": FOOTER, "documents": 60}]
    assert [row for row, counts in enumerate(count_words(corpus)) if "reprint" in counts] == [60]
    assert corpus.preprocessor.tokenizer.phrases == frozenset()


def test_saved_rules_contain_no_text_and_apply_to_new_documents(texts):
    saved = json.dumps(count_documents(texts).preprocessor.to_json())
    assert "llc" not in saved.lower()
    new_texts = [f"{make_bodies()[3]} reprint {FOOTER.replace('2019', '2024')}", FOOTER]
    new = load_corpus(new_texts, Preprocessor.from_json(json.loads(saved)), Settings())
    assert count_words(new) == [
        Counter([*make_bodies()[3].split(), "reprint"]),
        {"planet": 1, "reprint": 1, "permission": 1},  # it has no other text, so nothing is removed
    ]


def test_hashes_match_those_in_saved_models():
    words = WordSequence(["Click here for the 2019 reprint permission, 版权。 May"])
    assert words.hash_spans(np.array([0]), np.array([len(words)])).tolist() == [0x45DA4F690AEC3236]


@pytest.mark.parametrize("entry", ["margin_6:12", "unknown:" + "0" * 16, "margin_6:-" + "1" * 15])
def test_invalid_saved_hash_is_rejected(texts, entry):
    with pytest.raises(ValueError, match="boilerplate has the invalid entry"):
        Preprocessor.from_json(count_documents(texts).preprocessor.to_json() | {"boilerplate": [entry]})


def test_given_vocabulary_does_not_disable_removal(texts):
    corpus, _ = build_corpus(texts, Settings(), vocabulary=["reprint"])
    assert corpus.counts.tokens.tolist() == [0] * 60 + [1]


def test_prepared_corpus_matches_memory_at_any_part_size(texts, tmp_path, monkeypatch):
    expected = build_corpus(texts, Settings())[0]
    monkeypatch.setattr(boilerplate, "_PART_BYTES", 1000)
    prepared = prepare_corpus(pd.DataFrame({"text": texts}), Settings(), tmp_path / "corpus")
    assert count_words(prepared) == count_words(expected)
    assert prepared.summary == expected.summary
    assert prepared.read_texts([0]) == texts[:1]


@pytest.mark.parametrize("options", [{"remove_boilerplate": False}, {"tokenizer": "paper"}, {"tokenizer_version": 1}])
def test_passages_are_counted_when_disabled_or_under_version_1_rules(texts, options):
    assert all("reprint" in counts for counts in count_words(count_documents(texts, **options)))


def test_repeated_documents_are_copies_not_boilerplate():
    letter = "Please protect the wetlands, because migrating birds and local fishing families depend on clean water."
    signed = [f"{letter} {letter.upper()} {name}" for name in LEXICON[:20]]
    corpus = count_documents([*make_bodies(), *[letter] * 30, *signed])
    assert corpus.summary["boilerplate"] == []
    assert corpus.duplicate_of[60:90].tolist() == [-1] + [60] * 29


def test_frequent_names_and_openings_are_not_boilerplate():
    name = "the Deferred Action for Childhood Arrivals program"
    articles = [insert_in_middle(body, name) for body in make_bodies()]
    headlines = [f"North Korea says {body}" for body in make_bodies(length=5)]
    answers = [f"Illegal immigrants are taking {body}" for body in make_bodies(length=40)]
    word_lists = [body.replace(" ", "\n") for body in make_bodies(200)]
    rng = np.random.default_rng(0)
    bags_of_words = [" ".join(np.repeat(LEXICON[:12], rng.poisson(3, 12))) for _ in range(500)]
    for documents in (articles, headlines, answers, word_lists, bags_of_words):
        assert count_documents(documents).summary["boilerplate"] == []
