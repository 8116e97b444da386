"""Settings for turning text into counts."""

from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting

MAX_VOCABULARY = 1_000_000
TOKENIZER_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class TextSettings(Section):
    """The tokeniser and the vocabulary. A saved model keeps them."""

    tokenizer: str = declare_setting(
        "unicode", "`unicode` for any script; `paper` for the authors' rules.", choices=("unicode", "paper")
    )
    tokenizer_version: int = declare_setting(
        TOKENIZER_VERSION,
        "The version of the `unicode` tokeniser's rules. A stored run records its own, so that its counts repeat.",
        minimum=1,
        maximum=TOKENIZER_VERSION,
        version_1=1,
    )
    language: tuple[str, ...] = declare_setting(
        (), "The corpus's languages, by name or ISO code, or `none` to drop no stop words. Default: detected."
    )
    stop_words: tuple[str, ...] = declare_setting((), "Further words to drop.")
    stop_words_file: str | None = declare_setting(None, "A UTF-8 file of further words to drop, one on each line.")
    keep_words: tuple[str, ...] = declare_setting((), "Words to remove from the language's stop list.")
    remove_boilerplate: bool = declare_setting(
        True, "Leave passages that recur across many documents, such as footers, out of the counts.", version_1=False
    )
    keywords: tuple[str, ...] = declare_setting(
        (),
        "Named lists of keywords, one for each of the first topics: a CSV, YAML or JSON file, or a dict in Python.",
    )
    stem: bool = declare_setting(False, "Reduce words to their Snowball stems.")
    phrases: int = declare_setting(
        0, "The maximum number of two-word phrases to find and count as one word (`white_house`).", minimum=0
    )
    vocab_size: int = declare_setting(
        5000, "The maximum number of words, ranked by document frequency.", minimum=1, maximum=MAX_VOCABULARY
    )
    min_doc_count: int | None = declare_setting(
        None, "Drop words found in fewer documents. Default: 1, 2 from 100 documents on, 5 from 2,000 on.", minimum=1
    )
    max_doc_share: float | None = declare_setting(
        None, "Drop words found in a larger share of documents. Default: 0.9 if few words are.", above=0, maximum=1
    )
