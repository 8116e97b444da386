import json
import pickle
import re
import string
import sys
import time
import unicodedata
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scholar_jax.data.corpus import Preprocessor, build_corpus, load_corpus
from scholar_jax.errors import ScholarError
from scholar_jax.text import segmentation, text_rules_v1
from scholar_jax.text.tokenizer import Tokenizer
from tests.text.text_settings import Settings, count_words

FRENCH = "Le gouvernement et les syndicats ont une réunion, mais il n’y a pas d’accord sur la réforme de l’école."
GERMAN = "Die Regierung hat sich mit den Ländern auf eine Reform geeinigt, aber sie wird nicht von allen getragen."
ENGLISH = "The minister said that they would not be able to vote on it, and she was there with all of her staff."


def build_vocabulary(texts, **options):
    return set(build_corpus(texts, Settings(**options))[0].vocabulary)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("one<br />two<BR>three</p>", "one two three"),
        ('<a href="http://x.org/?a=1" hidden>link</a><!-- note --> <style>p {color: red}</style>end', "link end"),
        ("cost < price and price > value", "cost price and price value"),
        ("if cost<price and price>value", "if cost price and price value"),
        ("caf&eacute; &amp; th&#233; rock&notes &lt;br&gt;", "café thé rock notes"),
        ("see https://example.org/a_page?q=word or www.example.org, mail ann@example.org", "see or mail"),
        ("\x1b[1;31mtaxes\x1b[0m rise", "taxes rise"),
        ("@ann likes #topics", "ann likes topics"),
        (unicodedata.normalize("NFD", "ÉCOLE naïve"), "école naïve"),
        ("Ann’s ‘quoted’ O’Brien dogs'", "ann quoted o'brien dogs"),
        ("Привет, МИР!", "привет мир"),
        ("किताबें पढ़ना।हिन्दी", "किताबें पढ़ना हिन्दी"),
        ("The U.S. won.Then u.s.a lost...badly", "the u.s won then u.s.a lost badly"),
        ("in 1999 the 3rd mp3 x", "in the mp3"),
        (
            "ﬁne ＷＩＤＥ co\u00adoperate no\u00a0break well—known Acme™ 🙂 İzmir",
            "fine wide cooperate no break well known acme izmir",
        ),
        ("lone \ud800 half", "lone half"),
        ("see pic.twitter.com/aBxQ bit.ly/kqz WWW.EXAMPLE.ORG/page (T.CO/X1) Youtu.be/x now", "see now"),
        ("on example.com, spiegel.de, bbc.co.uk or site.org:80?q=word then s3://bucket/key", "on or then"),
        ("at https://ru.wikipedia.org/wiki/Москва and www.bücher.de/größe today", "at and today"),
        (
            "Amazon.com fell.It was good.it ran setup.py and/or Node.js/React",
            "amazon fell it was good it ran setup py and or node js react",
        ),
        ("R&D, AT&amp;T's S&P 500 Q&A cats&dogs", "r&d at&t s&p q&a cats dogs"),
        ("C++ and C#. F#, C++11, g++ 1+1 tea+milk #c", "c++ and c# f# c++ g++ tea milk"),
        (".NET or ASP.NET/C# the...net", ".net or asp.net c# the net"),
        ("5G 3D 401k F-16 H-1B COVID-19 but 1990s 10am 5km 1.5g", "5g 3d 401k f16 h1b covid but"),
        ("govern-\nment eco- \r\n nomy GOVERN-\nMENT po\u00ad\nlice", "government economy government police"),
        ("anti-\nAmerican pre-\nand post-war one -\ntwo", "anti american pre and post war one two"),
        ('צה"ל אמר "שָׁלוֹם" col·lecció м’яч ինչո՞ւ за́мок', "צה״ל אמר שלום col·lecció м'яч ինչու замок"),
        (f"short {'x' * 101} {'é' * 101} {'y' * 100}", f"short {'y' * 100}"),
    ],
)
def test_tokenizer_splits_and_normalizes_words(text, words):
    assert Tokenizer(language=("english",))(text) == words.split()


@pytest.mark.parametrize(
    ("text", "language", "words"),
    [
        (ENGLISH, "english", "minister said able vote staff"),
        (FRENCH, "french", "gouvernement syndicats réunion accord réforme école"),
        (GERMAN, "german", "regierung ländern reform geeinigt getragen"),
        ("Война и мир в России, но он не был там с ней.", "russian", "война мир россии"),
        ("मैं अपने घर में किताब पढ़ता हूँ और वह भी है", "hindi", "घर किताब पढ़ता"),
        ("我们的酒店服务员很热情，房间也干净。", "chinese", "酒店 服务员 热情 房间 干净"),
        ("これは東京の経済と政策です。", "japanese", "東京 経済 政策"),
    ],
)
def test_detected_language_sets_stop_words(text, language, words):
    corpus, _ = build_corpus([text], Settings())
    assert corpus.summary["language"] == language
    assert set(corpus.vocabulary) == set(words.split())


def test_bilingual_corpus_drops_stop_words_of_both_languages():
    assert build_vocabulary([FRENCH, GERMAN]) == build_vocabulary([FRENCH]) | build_vocabulary([GERMAN])


def test_language_setting_overrides_detection():
    assert build_vocabulary(["die war the"], language="DE") == {"the"}
    assert build_vocabulary(["die war the"], language="none") == {"die", "war", "the"}
    with pytest.raises(ScholarError, match="Did you mean 'french'"):
        build_vocabulary(["mot"], language="frensh")


def test_only_unspaced_scripts_need_the_cjk_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    segmentation.load_segmenter.cache_clear()
    assert "北京" in build_vocabulary([ENGLISH + " 北京"])
    with pytest.raises(ScholarError, match=r"scholar-jax\[cjk\]"):
        build_vocabulary(["我们的酒店服务员很热情"])


def test_custom_stop_words_are_removed(tmp_path):
    file = tmp_path / "stop.txt"
    file.write_bytes("\ufeffCafé\r\n\r\n# budget\r\nMr.\r\n".encode())
    text = ["Mr. Smith is not at the café on budget day, by e-mail"]
    options = {"stop_words": ["SMITH", "e-mail"], "stop_words_file": file, "keep_words": "Not"}
    assert build_vocabulary(text, **options) == {"not", "budget", "day"}
    file.write_bytes("café".encode("cp1252"))
    with pytest.raises(ScholarError, match=r"stop\.txt is not UTF-8"):
        build_vocabulary(text, stop_words_file=file)
    with pytest.raises(ScholarError, match=r"absent\.txt cannot be read"):
        build_vocabulary(text, stop_words_file=tmp_path / "absent.txt")


def test_stemming_merges_forms():
    corpus, _ = build_corpus(["voting votes voted during taxes"], Settings(stem=True, stop_words="tax"))
    assert count_words(corpus) == [{"vote": 3}]
    with pytest.raises(ScholarError, match="no stemmer"):
        build_vocabulary(["maneno"], stem=True, language="swahili")


def test_phrases_do_not_cross_punctuation_or_stop_words():
    texts = [f"White\r\nHouse topic{row}, salt and pepper. Sugar, spice" for row in range(6)] + ["white. house white"]
    corpus, _ = build_corpus(texts, Settings(phrases=10))
    assert [word for word in corpus.vocabulary if "_" in word] == ["white_house"]
    assert count_words(corpus)[-1] == {"white": 2, "house": 1}
    assert build_vocabulary(texts, phrases=10, stop_words="white_house") == set(corpus.vocabulary) - {"white_house"}


def apply_authors_rules(text):
    text = re.sub(r"\S*@\S*", " ", text.lower()).replace(".", "")
    text = re.sub(f"[{re.escape(string.punctuation.replace(chr(39), ''))}]", " ", text).replace("'", "")
    stopped = {word.replace("'", "") for word in text_rules_v1.get_snowball_stop_words()}
    return Counter(word for word in text.split() if re.fullmatch("[a-z]{3,}", word) and word not in stopped)


FRAGMENTS = [
    *"abZé.'’@<>&-_ \n\u00a0\u0301\0",
    "the",
    "Word",
    "don't",
    "<br />",
    "l'eau",
    "U.S.",
    "7",
    "北",
    "&amp;",
    "C++",
    ".net",
    "5G",
    "bit.ly/x",
    ". ",
]
TEXTS = st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join), max_size=6)


@settings(deadline=None, max_examples=60)
@given(TEXTS)
def test_paper_tokenizer_matches_authors_rules(texts):
    texts = [*texts, "We'll e-mail a@b.org the U.S.A. film<br />, it WILL do"]
    assert count_words(build_corpus(texts, Settings(tokenizer="paper"))[0]) == list(map(apply_authors_rules, texts))


@settings(deadline=None, max_examples=60)
@given(TEXTS, st.sampled_from([{}, {"tokenizer": "paper"}, {"stem": True}, {"phrases": 3}]))
def test_saved_preprocessor_counts_single_document_as_in_bulk(texts, options):
    texts = [*texts, "white house. " * 5]
    corpus, _ = build_corpus(texts, Settings(language="en", **options))
    loaded = Preprocessor.from_json(json.loads(json.dumps(corpus.preprocessor.to_json())))
    single_corpora = [load_corpus([text], loaded, Settings()) for text in texts]
    assert [count_words(one)[0] for one in single_corpora] == count_words(corpus)
    assert sum(one.summary["tokens_seen"] for one in single_corpora) == corpus.summary["tokens_seen"]
    assert pickle.loads(pickle.dumps(loaded)) == corpus.preprocessor


@pytest.mark.parametrize(
    "unit",
    [
        "<script>",
        "<!--",
        "<a b=",
        "a.",
        "a@",
        "&a",
        "<a ",
        "a'",
        "a.bc",
        "ab.cd ",
        "a+",
        "www.",
        "-\n",
        "a://",
        "\u0301\u0316" * 2,
    ],
)
def test_unclosed_markup_takes_linear_time(unit):
    start = time.process_time()
    Tokenizer()(unit * 20_000)
    assert time.process_time() - start < 1
