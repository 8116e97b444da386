"""Named lists of keywords: reading them, and matching them to a tokeniser's words."""

import json
import re
from collections.abc import Iterable, Sequence
from fnmatch import filter as filter_names
from pathlib import Path
from typing import Any, NamedTuple

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.io.files import to_local_path
from scholar_jax.io.input_files import open_text
from scholar_jax.io.names import normalize_name
from scholar_jax.io.tables import read_batches, read_column_names
from scholar_jax.text.normalization import fold_case
from scholar_jax.text.tokenizer import Tokenizer

Codebook = dict[str, list[str]]  # each concept's name and keywords, in the order of the topics
_SEPARATORS = re.compile(r"[,;|\n、，；]")
_ITEM_SEPARATORS = re.compile(r"[|\n]")
# At least 4 words with a final mark, where the last word is no abbreviation such as "Jr." or "U.S."; or a CJK sentence.
_SENTENCE = re.compile(r"(\S+\s+){3,}(?![A-Z]\w{0,3}\.\Z)[^\s.]+[.!?।؟]|.{4,}[。！？]", re.DOTALL)
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|xlsx|json|ya?ml)$", re.IGNORECASE)
_KEYWORD_COLUMN = re.compile(r"(key|seed)?[ _-]?(word|term|pattern)s?")


class KeywordMatch(NamedTuple):
    """One keyword as the user wrote it, and the vocabulary's words that it stands for."""

    topic: int
    keyword: str
    words: list[str]


def is_sentence(keyword: str) -> bool:
    """Return whether the entry `keyword` describes its concept by a sentence, which only an encoder can read."""
    is_list = keyword[-1:].isascii() and all(len(part.split()) < 3 for part in _SEPARATORS.split(keyword))
    return not is_list and bool(_SENTENCE.fullmatch(keyword))


def _split_entries(text: str) -> list[str]:
    """Split `text` at every separator, except at the commas and semicolons of a sentence."""
    lines = [line.strip() for line in _ITEM_SEPARATORS.split(text)]
    return [x.strip() for line in lines for x in ([line] if is_sentence(line) else _SEPARATORS.split(line))]


def _make_codebook(pairs: Iterable[tuple[Any, Any]], source: str) -> Codebook:
    codebook: Codebook = {}
    for name, value in pairs:
        items = [value] if isinstance(value, str) else value
        if not isinstance(items, list):
            raise ScholarError(f"{source}: {name!r} must have a list of keywords, not {value!r}.")
        keywords = codebook.setdefault(" ".join(str(name).split()), [])
        for item in items:
            if not isinstance(item, str | int):
                raise ScholarError(f"{source}: the keywords of {name!r} must be text, not {item!r}.")
            keywords += filter(None, _split_entries(str(item)))
    if not codebook or "" in codebook:
        raise ScholarError(f"{source} must give each list of keywords a name, and have at least one list.")
    if empty := [name for name, keywords in codebook.items() if not keywords]:
        raise ScholarError(f"{source}: {empty[0]!r} has no keywords.")
    return {name: list(dict.fromkeys(keywords)) for name, keywords in codebook.items()}


def _read_mapping_pairs(path: Path, encoding: str) -> list[tuple[Any, Any]]:
    import yaml

    with open_text(path, encoding) as file:
        text = file.read()
    try:
        # BaseLoader makes every scalar a string, so that the keyword `no` does not become False.
        content = json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, yaml.BaseLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        reason = " ".join(str(error).split())
        raise ScholarError(f"Cannot parse {path}: {reason}. In YAML, quote a keyword that starts with *.") from None
    if not isinstance(content, dict):
        raise ScholarError(f"{path} must map each topic's name to a list of keywords.")
    return list(content.items())


def _read_table_pairs(path: Path, encoding: str) -> list[tuple[Any, Any]]:
    """Read a table with a column of names and a column of keywords, or else with a column for each topic."""
    import pyarrow as pa

    layout = TableSettings(encoding=encoding)
    names = read_column_names(path, layout)
    columns = pa.concat_tables(read_batches(path, TableSettings(text=names[0], encoding=encoding))).to_pydict()
    keyword_columns = [name for name in columns if _KEYWORD_COLUMN.fullmatch(normalize_name(name))]
    if not keyword_columns or len(columns) < 2:
        return [(name, [cell for cell in cells if cell]) for name, cells in columns.items()]
    keywords = columns.pop(keyword_columns[0])
    pairs, topic = [], ""
    for name, cell in zip(next(iter(columns.values())), keywords, strict=True):
        topic = name or topic  # a blank cell continues the name above it
        pairs += [(topic, [cell] if isinstance(cell, str | int) else cell)] if cell else []
    return pairs


def read_keywords(items: Sequence[str], encoding: str = "utf-8") -> Codebook:
    """Return the codebook that the setting `keywords` describes.

    Args:
        items: The path of a JSON or YAML file or of a table, or else items of the form `name=keyword|keyword`.
        encoding: The encoding of a text file.
    """
    if len(items) == 1 and ("=" not in items[0] or _FILE_SUFFIX.search(items[0])):
        if not (path := to_local_path(items[0])).is_file():
            raise ScholarError(f"keywords names the file {path}, which does not exist.")
        is_mapping = path.suffix.lower() in (".json", ".yaml", ".yml")
        return _make_codebook((_read_mapping_pairs if is_mapping else _read_table_pairs)(path, encoding), f"{path}")
    if not all("=" in item for item in items):
        raise ScholarError("keywords must be a file, or map each topic's name to a list of keywords.")
    return _make_codebook((item.rpartition("=")[::2] for item in items), "keywords") if items else {}


def inline_keywords(items: Sequence[str], encoding: str = "utf-8") -> tuple[str, ...]:
    """Return `read_keywords(items, encoding)` as a setting's items, so that a run records keywords and not a path."""
    return tuple(f"{name}={'|'.join(keywords)}" for name, keywords in read_keywords(items, encoding).items())


def _split_keyword(keyword: str, tokenizer: Tokenizer) -> list[str]:
    """Return the terms of `keyword`. A term with `*` is a pattern, which is neither stemmed nor segmented."""
    if is_sentence(keyword):
        return []
    if "*" not in keyword:
        return tokenizer(keyword.replace("_", " "))
    parts = keyword.replace("_", " ").split()
    return [term for part in parts for term in ([fold_case(part)] if "*" in part else tokenizer(part))]


def list_keyword_phrases(codebook: Codebook, tokenizer: Tokenizer) -> set[tuple[str, str]]:
    """Return the pairs of terms that `tokenizer` must join so that each keyword of several words is one word."""
    pairs = set()
    for keyword in (keyword for keywords in codebook.values() for keyword in keywords if "*" not in keyword):
        terms = _split_keyword(keyword, tokenizer)
        pairs |= {("_".join(terms[:index]), terms[index]) for index in range(1, len(terms))}
    return pairs


def match_keywords(codebook: Codebook, tokenizer: Tokenizer, words: Sequence[str]) -> list[KeywordMatch]:
    """Find the entries of `words` that each keyword of `codebook` stands for under the rules of `tokenizer`."""
    known, phrases, matches = set(words), [word for word in words if "_" in word], []
    for topic, keywords in enumerate(codebook.values()):
        for keyword in keywords:
            term = "_".join(_split_keyword(keyword, tokenizer))
            if "*" in term:
                matched = filter_names(words, re.sub(r"[?\[]", r"[\g<0>]", term))
                # A stem can be shorter than the pattern: `immigra*` must match `immigr`.
                if tokenizer.stem:
                    prefix = term.rstrip("*")
                    stems = ["_".join(tokenizer(prefix)), *[prefix[:-1]] * (len(prefix) > 6)]
                    matched += filter(known.__contains__, stems)
            else:
                matched = [spelling for spelling in (term, keyword) if spelling in known][:1]
                if tokenizer.phrases and term:  # joining a phrase takes tokens away from its words
                    matched += [word for word in phrases if f"_{term}_" in f"_{word}_"]
            matches.append(KeywordMatch(topic, keyword, list(dict.fromkeys(matched))))
    return matches
