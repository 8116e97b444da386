import json
import time
import warnings
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

from scholar_jax.data.corpus import Preprocessor, build_corpus, load_corpus
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io import documents
from scholar_jax.text import languages
from scholar_jax.text.normalization import normalize_text
from scholar_jax.text.stop_words import get_stop_words
from scholar_jax.text.vectorizer import WordCounter
from scholar_jax.text.vocabulary import learn_tokenizer
from tests.text.text_settings import Settings, count_words

FIXTURES = Path(__file__).parent / "fixtures" / "text"
VERSION_1_COUNTS = json.loads((FIXTURES / "version_1_counts.json").read_text(encoding="utf-8"))
ENGLISH = "The man said that the war was over, and that nobody would die in the cities."
GERMAN = "Man sagt, dass die Regierung mit den Ländern nicht einig war, aber sie hat eine Lösung."


def count_documents(source, **options):
    return build_corpus(source, Settings(**options))[0]


def reload_preprocessor(corpus):
    return Preprocessor.from_json(json.loads(json.dumps(corpus.preprocessor.to_json())))


@pytest.mark.parametrize(
    ("name", "language", "present", "absent"),
    [
        ("links", "english", "harbour", "pic twitter com bit ly www example org page"),
        ("symbols", "english", "r&d c++ c# 5g government", "govern ment"),
        ("mixed_languages", "english, german", "war man weizen", "the und nicht die"),
        ("turkish", "turkish", "ışık kadın sınav", "işık işik kadin sinav nasil için"),
        ("arabic", "arabic", "المدرسة الولد", "المدرســـة الوَلَدُ المَدْرَسَةِ إلى إِلَى في"),
        ("greek", "greek", "οικονομία κυβέρνηση", "οικονομια κυβερνηση είναι ότι και"),
        ("thai", "thai", "ตำรวจ สำรวจ", "และ"),
        ("korean", "korean", "정부 학교 정책", "정부는 정부가 정부의 는 있다"),
        ("malay", "malay", "kerajaan menteri ekonomi kesihatan pendidikan", "dan yang untuk"),
    ],
)
def test_vocabulary_matches_language_fixture(name, language, present, absent):
    corpus = count_documents(FIXTURES / f"{name}.csv")
    assert set(present.split()) <= set(corpus.vocabulary)
    assert set(absent.split()).isdisjoint(corpus.vocabulary)
    assert corpus.summary["language"] == language
    assert reload_preprocessor(corpus) == corpus.preprocessor
    assert count_words(load_corpus(FIXTURES / f"{name}.csv", reload_preprocessor(corpus), Settings())) == count_words(
        corpus
    )


@pytest.mark.parametrize("file_name", VERSION_1_COUNTS)
def test_version_1_rules_reproduce_the_released_counts(file_name):
    corpus = count_documents(FIXTURES / file_name, tokenizer_version=1)
    saved = corpus.preprocessor.to_json()
    assert set(saved) == {"tokenizer", "language", "stop_words", "stem", "phrases", "vocabulary"}
    for counted in (corpus, load_corpus(FIXTURES / file_name, Preprocessor.from_json(saved), Settings())):
        assert sum(map(Counter, count_words(counted)), Counter()) == VERSION_1_COUNTS[file_name]


def test_rules_of_a_later_release_are_rejected():
    with pytest.raises(ScholarError, match="tokenizer_version is 3"):
        Preprocessor.from_json(count_documents([ENGLISH]).preprocessor.to_json() | {"tokenizer_version": 3})


@pytest.mark.parametrize("options", [{}, {"language": ["de", "en"]}, {"phrases": 5}, {"stem": True}])
def test_stop_words_are_removed_per_document_language(options):
    texts = [ENGLISH, GERMAN, None, ENGLISH]
    corpus = count_documents(texts, **options)
    monolingual_options = options | {"language": ()}
    english, german = (count_words(count_documents([text], **monolingual_options))[0] for text in (ENGLISH, GERMAN))
    assert {"man", "war", "die"} <= english.keys()
    assert count_words(corpus) == [english, german, {}, english]
    assert count_words(load_corpus([GERMAN, ENGLISH], reload_preprocessor(corpus), Settings())) == [german, english]
    counter = WordCounter(corpus.preprocessor.tokenizer)
    list(counter.count(texts))
    assert counter.get_content_token_counts().tolist() == [sum(bag.values()) for bag in count_words(corpus)]


def test_bilingual_document_drops_stop_words_of_both_languages():
    corpus = count_documents([ENGLISH, GERMAN, f"{ENGLISH * 3} {GERMAN * 3}"])
    assert {"the", "that", "dass", "nicht"}.isdisjoint(corpus.vocabulary)


def test_minority_language_in_last_batch_is_detected():
    batches = [
        documents.DocumentBatch(pa.chunked_array([[text] * count])) for text, count in ((ENGLISH, 3000), (GERMAN, 60))
    ]
    assert learn_tokenizer(batches, Settings()).language == ("english", "german")


def test_short_english_texts_are_detected_as_english():
    titles = ["Magento admin grid filter", "Man dies in war", "Drupal node alter", "Oracle data pump", "El Nino alert"]
    assert count_documents([*titles, ENGLISH]).summary["language"] == "english"


def test_icelandic_is_not_detected_as_norwegian():
    corpus = count_documents(["Ríkisstjórnin sagði að hún væri ekki með frumvarp um skatta og það er til umræðu."])
    assert corpus.summary["language"] == "icelandic"
    assert {"að", "ekki", "það"}.isdisjoint(corpus.vocabulary)


def test_language_without_stop_list_is_reported(tmp_path):
    texts = ["Mae'r llywodraeth wedi dweud y bydd yr ysgolion yn cael mwy o arian ar gyfer y flwyddyn nesaf."] * 3
    with pytest.warns(ScholarWarning, match="no stop list for Welsh"):
        assert count_documents(texts).summary["language"] == "welsh"
    (tmp_path / "stop.txt").write_text("yn")
    with warnings.catch_warnings(action="error"):
        assert "yn" not in count_documents(texts, stop_words_file=tmp_path / "stop.txt").vocabulary


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("el", "οικονομία ΟΙΚΟΝΟΜΙΑ ΕΙΝΑΙ", "οικονομία"),
        ("ar", "أمريكا امريكا أَمْرِيكَا الى", "أمريكا"),
        ("fa", "کتاب كتاب كِتاب", "کتاب"),
        ("de", "Straße STRASSE", "straße"),
        ("de", "Lehrerinnen Lehrer*innen Lehrer:innen", "lehrerinnen"),
        ("fr", "état l'Etat", "état"),
        ("ru", "учёный ученый учё́ный", "учёный"),
        ("ro", "ştiinţă știință", "știință"),
        ("hi", "ज़मीन जमीन", "ज़मीन"),
        ("vi", "hòa hoà hòa", "hòa"),
        ("tr", "İZMİR izmir İzmir'de", "izmir"),
    ],
)
def test_spellings_of_a_word_are_merged(language, text, expected):
    corpus = count_documents(text.split(), language=language)
    assert corpus.vocabulary == (expected,)
    assert count_words(load_corpus(text.split(), reload_preprocessor(corpus), Settings())) == count_words(corpus)


def test_given_vocabulary_sets_spelling_and_retains_stop_words():
    corpus, _ = build_corpus(["ΟΙΚΟΝΟΜΙΑ και ότι"], Settings(), vocabulary=["οικονομία", "και"])
    assert count_words(corpus) == [{"οικονομία": 1, "και": 1}]
    assert corpus.preprocessor.tokenizer("ΟΙΚΟΝΟΜΙΑ και ότι") == ["οικονομία", "και"]


@pytest.mark.parametrize(
    ("text", "word"),
    [("ลูกดื่มน้ำ", "น้ำ"), ("ປະເທດລາວມີລັດຖະບານ", "ປະເທດ"), ("我们的酒店服务员", "酒店"), ("AI는 경제를", "ai")],
)
def test_segmentation_does_not_depend_on_a_stop_list(text, word):
    assert word in count_documents([text], language="none").vocabulary


@pytest.mark.parametrize(
    ("language", "content_words", "function_words"),
    [
        ("fr", "état pouvoir droit travail valeur", "les des qui est"),
        ("de", "macht recht zeit jahr mann", "der und nicht wird"),
        ("es", "estado estados poder trabajo país", "los que del para"),
        ("it", "stato governo lavoro ministro paese", "della che per sono"),
        ("pt", "estado poder trabalho povo sistema", "que para não uma"),
        ("ru", "война человек жизнь россия работа", "что это как или"),
        ("id", "masalah kasus hari waktu ibu", "yang dan dengan untuk"),
        ("pl", "rok praca państwo czas", "się nie jest oraz"),
        ("ar", "رئيس عام دولار قوة يوم", "في من على التي"),
        ("fa", "دولت کار مردم سال", "از به که را"),
        ("hi", "घर वर्ग सरकार", "का है मैं किया हुआ"),
        ("ur", "حکومت کام دن", "کے میں سے نے"),
        ("zh", "政府 经济 国家 工作 问题", "我 这个 我们 但是 因为"),
        ("el", "αλήθεια κυβέρνηση αριστερά", "είναι ότι όμως ΕΠΕΙΔΗ"),
        ("fi", "vuosi asia hallitus uusi", "ja että mutta ovat"),
        ("cs", "zprávy strana článek moc", "který jsou nebo protože"),
        ("bg", "живот екип година глас", "като това които защото"),
        ("sr", "влада држава vlada", "који није али koji"),
        ("vi", "nước nhà dân việc", "của và là những"),
    ],
)
def test_stop_lists_contain_only_function_words(language, content_words, function_words):
    corpus = count_documents([f"{content_words} {function_words}"], language=language)
    assert set(corpus.vocabulary) == set(content_words.split())


def test_corrections_are_normalized_and_consistent():
    labels = languages.read_word_lists("stop_word_labels.toml")
    for language in labels["function_words"].keys() | labels["content_words"].keys():
        added, removed = (set(labels[kind].get(language, "").split()) for kind in ("function_words", "content_words"))
        assert added <= get_stop_words(language)
        assert {normalize_text(word, language) for word in added | removed} == added | removed


def test_every_language_has_a_stop_list():
    assert [name for name in languages.CODES if len(get_stop_words(name)) < 20] == []


@pytest.mark.parametrize(
    ("unit", "options"), [("a", {}), ("é", {}), ("a.", {}), ("a", {"tokenizer": "paper"}), ("a", {"phrases": 1})]
)
def test_oversized_token_is_rejected(unit, options):
    start = time.process_time()
    with pytest.raises(ScholarError, match="the limit is 1,000,000"):
        count_documents([ENGLISH, unit * 2_000_000], **options)
    assert time.process_time() - start < 5


def test_oversized_token_in_token_list_is_rejected():
    with pytest.raises(ScholarError, match="token of 2,000,000 characters"):
        count_documents([["word", "a" * 2_000_000]])
