"""Finding and removing passages that recur across many documents, such as headers, footers and captions.

Each rule selects spans of words. A span is boilerplate if many documents of a sample have it. A short span must also
keep to its position, which tells a footer from a frequent name such as "the Department of Homeland Security".
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from scholar_jax.io.documents import Texts, contains_tokens, get_text_sizes, to_list
from scholar_jax.io.threads import map_in_threads
from scholar_jax.text.sampling import DocumentSampler, split_texts
from scholar_jax.text.shingles import NUMBER_HASH, HashSet, WordSequence

_SAMPLE_SIZE = 2000  # documents
MIN_DOCUMENTS, MIN_DOCUMENT_SHARE = 10, 0.005  # of the sample's distinct documents
MAX_LISTED_PASSAGES = 100
_MAX_LISTED_LENGTH = 500  # in characters
_PART_BYTES = 1_000_000  # of text that is searched at once
_MAX_TRACKED_PASSAGES = 20_000
_SAMPLED_END_LENGTH = 4000  # characters from each end of a long document
_MAX_MARGIN_WORDS, _MAX_MARGIN_SHARE = 80, 0.25  # at each end of a document
_MIN_SPECIFICITY = 0.2  # the occurrences of a short span, as a share of those of its rarest word
_MIN_MEAN_LINE_BYTES = 25  # a document with shorter lines is a list, whose lines are its content
_MIN_LONG_DOCUMENT_BYTES = 200  # in a shorter document, such as a headline, every word is near an end
_MIN_UNIQUE_BYTES, _MIN_UNIQUE_SHARE = 20, 0.1  # a document with less text of its own is a near copy


def _has_capital(text: str) -> bool:
    return not text.islower()  # also true for a script without case


def _has_inner_capital(text: str) -> bool:
    return _has_capital(text[1:])


def _is_label(text: str) -> bool:
    return _has_inner_capital(text) and text[-1] not in '.,;!?"”'


def _has_uppercase_words(text: str) -> bool:
    return sum(len(word) > 3 and word.isalpha() and word.isupper() for word in text.split()) >= 2


@dataclass(frozen=True)
class _Rule:
    """A kind of span. Saved models depend on the spans that `position`, `length` and `multiline_only` select.

    Attributes:
        position: Where the spans are. A margin is either end of a document, and `line` is a whole line.
        length: The number of words; 0 for a whole line.
        text_test: A further test of the text, for a span so short that it could be a name or an opening phrase.
        min_position_share: The share of a span's occurrences that must be in `position`.
        multiline_only: Whether documents of one line are skipped.
    """

    position: Literal["anywhere", "margin", "line_start", "line_end", "line"]
    length: int = 0
    text_test: Callable[[str], bool] | None = None
    min_position_share: float = 0.9
    multiline_only: bool = False

    @property
    def name(self) -> str:
        """The name that is saved with each hash."""
        return f"{self.position}_{self.length}"


_RULES = (
    _Rule("anywhere", 12),
    _Rule("anywhere", 6, _has_uppercase_words),
    _Rule("margin", 6),
    _Rule("margin", 3, _has_inner_capital),
    _Rule("line_start", 5, _has_capital, multiline_only=True),
    _Rule("line_start", 4, _has_capital, multiline_only=True),
    _Rule("line_start", 2, _is_label),
    _Rule("line_end", 2, _is_label, min_position_share=0.5),  # prose seldom ends a line without punctuation
    _Rule("line", multiline_only=True),
)
RULE_NAMES = frozenset(rule.name for rule in _RULES)

BoilerplateHashes = frozenset[tuple[str, int]]  # pairs of a rule's name and a span's hash


class _Spans(NamedTuple):
    """Ranges of word indices, and their hashes."""

    starts: np.ndarray
    stops: np.ndarray
    hashes: np.ndarray

    def select(self, indices: np.ndarray) -> "_Spans":
        """Return the spans at `indices`, which may be a mask."""
        return _Spans(*(values[indices] for values in self))


def _expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of the integer ranges with these `starts` and `lengths`."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def _list_margin_starts(words: WordSequence, length: int) -> np.ndarray:
    """Return the first index of each span of `length` words that starts or ends in a margin of its document."""
    starts, num_words = words.document_starts[:-1], np.diff(words.document_starts)
    num_spans = np.maximum(num_words - length + 1, 0)
    num_leading = np.minimum(np.minimum(_MAX_MARGIN_SHARE * num_words, _MAX_MARGIN_WORDS).astype(int), num_spans)
    num_trailing = np.minimum(num_leading, num_spans - num_leading)
    return np.append(
        _expand_ranges(starts, num_leading), _expand_ranges(starts + num_spans - num_trailing, num_trailing)
    )


def _list_spans(words: WordSequence, rule: _Rule) -> _Spans:
    """Return the spans that `rule` selects. Those of the position `anywhere` may cross documents."""
    if rule.position == "anywhere":
        hashes = words.hash_shingles(rule.length)
        return _Spans(np.arange(len(hashes)), np.arange(rule.length, len(hashes) + rule.length), hashes)
    if rule.position == "margin":
        starts = _list_margin_starts(words, rule.length)
        return _Spans(starts, starts + rule.length, words.hash_spans(starts, starts + rule.length))
    starts, stops = words.line_starts[:-1], words.line_starts[1:]
    num_lines = np.diff(np.searchsorted(words.line_starts, words.document_starts))
    is_prose = (num_lines > rule.multiline_only) & (np.diff(words.document_offsets) >= _MIN_MEAN_LINE_BYTES * num_lines)
    is_selected = np.repeat(is_prose, num_lines) & (stops - starts >= rule.length)
    starts, stops = starts[is_selected], stops[is_selected]
    if rule.position == "line_start":
        stops = starts + rule.length
    elif rule.position == "line_end":
        starts = stops - rule.length
    return _Spans(starts, stops, words.hash_spans(starts, stops))


def _match_spans(words: WordSequence, spans: _Spans, hashes: HashSet) -> _Spans:
    """Return the `spans` that have one of `hashes` and lie within a document."""
    spans = spans.select(hashes.find_members(spans.hashes))
    return spans.select(spans.stops <= words.document_starts[words.get_rows(spans.starts) + 1])


def _merge_spans(words: WordSequence, matches: Iterable[_Spans]) -> _Spans:
    """Return the passages: the unions of overlapping `matches`, in order."""
    starts, stops, _ = (np.sort(np.concatenate(arrays)) for arrays in zip(*matches, strict=True))
    is_first = np.append(True, starts[1:] >= stops[:-1])[: len(starts)]
    starts, stops = starts[is_first], stops[np.roll(is_first, -1)]
    return _Spans(starts, stops, words.hash_spans(starts, stops))


def _sum_by_document(words: WordSequence, passages: _Spans, values: np.ndarray) -> np.ndarray:
    return np.bincount(words.get_rows(passages.starts), values, len(words.document_starts) - 1)


def _count_documents(words: WordSequence, spans: _Spans) -> tuple[_Spans, np.ndarray]:
    """Return one of `spans` for each hash, and the number of documents that have that hash."""
    _, first_indices, codes = np.unique(spans.hashes, return_index=True, return_inverse=True)
    num_rows = len(words.document_starts)
    pairs = np.sort(codes * num_rows + words.get_rows(spans.starts))
    return spans.select(first_indices), np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // num_rows)


def _count_occurrences(hashes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the number of times that each of `queries` is in `hashes`."""
    members = np.sort(hashes[HashSet(queries).find_members(hashes)])
    return np.searchsorted(members, queries, side="right") - np.searchsorted(members, queries)


def _find_frequent_spans(words: WordSequence, rule: _Rule, min_count: int) -> _Spans:
    """Return the spans of `rule` whose hash occurs at least `min_count` times."""
    spans = _list_spans(words, rule)
    ordered = np.sort(spans.hashes)
    later = ordered[min_count - 1 :]
    return _match_spans(words, spans, HashSet(later[later == ordered[: len(later)]]))


def _is_boilerplate(words: WordSequence, rule: _Rule, examples: _Spans, spans: _Spans) -> np.ndarray:
    """Return whether each of `examples` passes the tests of `rule`. `spans` are their occurrences in its position."""
    lengths, num_in_position = examples.stops - examples.starts, _count_occurrences(spans.hashes, examples.hashes)
    word_hashes, is_accepted = words.hashes[_expand_ranges(examples.starts, lengths)], np.ones(len(lengths), bool)
    if rule.length:  # a bag of words written out as text repeats each word, and a table is all numbers
        ordered = np.sort(word_hashes.reshape(-1, rule.length))
        num_repeats = np.count_nonzero((np.diff(ordered) == 0) & (ordered[:, 1:] != NUMBER_HASH), axis=1)
        num_numbers = np.count_nonzero(ordered == NUMBER_HASH, axis=1)
        is_accepted &= (num_repeats <= rule.length // 4) & (num_numbers <= rule.length - 2)
    if rule.text_test:
        is_accepted &= [rule.text_test(words.get_text(*span)) for span in zip(*examples[:2], strict=True)]
    if rule.position == "anywhere" or not is_accepted.any():
        return is_accepted
    rarest_counts = np.minimum.reduceat(_count_occurrences(words.hashes, word_hashes), np.cumsum(lengths) - lengths)
    is_accepted &= num_in_position >= _MIN_SPECIFICITY * rarest_counts
    if rule.length:
        num_anywhere = _count_occurrences(words.hash_shingles(rule.length), examples.hashes)
        is_accepted &= num_in_position >= rule.min_position_share * num_anywhere
    return is_accepted


def _shorten_document(document: Any) -> Any:
    """Return the two ends of a long text, and any other `document` unchanged."""
    if not isinstance(document, str) or len(document) <= 2 * _SAMPLED_END_LENGTH:
        return document
    return f"{document[:_SAMPLED_END_LENGTH]} {document[-_SAMPLED_END_LENGTH:]}"


def make_boilerplate_sampler() -> DocumentSampler:
    """Return a sampler of the documents for `learn_boilerplate`."""
    return DocumentSampler(_SAMPLE_SIZE, _shorten_document)


def learn_boilerplate(sample: list[Any]) -> BoilerplateHashes:
    """Find the boilerplate of a corpus.

    Args:
        sample: Documents of the corpus. Copies and near copies are no evidence of boilerplate; token lists have none.

    Returns:
        The hashes for `BoilerplateRemover`. They do not contain the text.
    """
    documents = [] if contains_tokens(sample) else list(dict.fromkeys(sample))
    if len(documents) < MIN_DOCUMENTS:
        return frozenset()
    words, min_count = WordSequence(documents), max(MIN_DOCUMENTS, round(MIN_DOCUMENT_SHARE * len(documents)))
    frequent = {rule: _find_frequent_spans(words, rule, min_count) for rule in _RULES}
    # Frequent short spans are ordinary language, unless they are all that a short document has.
    passages = _merge_spans(words, (spans for rule, spans in frequent.items() if not rule.text_test))
    sizes = np.diff(words.document_offsets)
    unique_sizes = sizes - _sum_by_document(
        words, passages, words.stops[passages.stops - 1] - words.starts[passages.starts]
    )
    is_original = unique_sizes >= np.maximum(_MIN_UNIQUE_BYTES, _MIN_UNIQUE_SHARE * sizes)
    boilerplate: set[tuple[str, int]] = set()
    for rule, spans in frequent.items():
        is_evidence = is_original & (sizes >= _MIN_LONG_DOCUMENT_BYTES * bool(rule.text_test))
        examples, num_documents = _count_documents(words, spans.select(is_evidence[words.get_rows(spans.starts)]))
        examples = examples.select(num_documents >= min_count)
        if len(examples.hashes):
            hashes = examples.hashes[_is_boilerplate(words, rule, examples, spans)]
            boilerplate.update((rule.name, value) for value in hashes.tolist())
    return frozenset(boilerplate)


@lru_cache(maxsize=4)
def _compile_rules(boilerplate: BoilerplateHashes) -> dict[_Rule, HashSet]:
    hashes = {rule: [value for name, value in boilerplate if name == rule.name] for rule in _RULES}
    return {rule: HashSet(np.array(values, np.uint64)) for rule, values in hashes.items() if values}


class BoilerplateRemover:
    """Removes the passages that match the hashes `boilerplate`, and counts the documents that had each passage."""

    def __init__(self, boilerplate: BoilerplateHashes) -> None:
        self._hashes_by_rule = _compile_rules(boilerplate)
        self._document_counts: Counter[int] = Counter()  # by the hash of a passage
        self._passage_texts: dict[int, str] = {}

    def remove_passages(self, texts: Texts) -> Texts:
        """Return the documents `texts` without boilerplate. One that has nothing else is a copy, and stays whole."""
        if not self._hashes_by_rule or contains_tokens(texts):
            return texts
        parts = split_texts(texts, get_text_sizes(texts), _PART_BYTES)
        matches = map_in_threads(self._find_passages, list(parts))
        return [text for match in matches for text in self._remove_from_part(*match)]

    def _find_passages(self, part: Texts) -> tuple[list[str | None], WordSequence, _Spans]:
        words = WordSequence(texts := list(to_list(part)))
        passages = _merge_spans(
            words,
            (_match_spans(words, _list_spans(words, rule), hashes) for rule, hashes in self._hashes_by_rule.items()),
        )
        num_matched = _sum_by_document(words, passages, passages.stops - passages.starts)
        has_other_words = num_matched < np.diff(words.document_starts)
        return texts, words, passages.select(has_other_words[words.get_rows(passages.starts)])

    def _remove_from_part(self, results: list[str | None], words: WordSequence, passages: _Spans) -> list[str | None]:
        self._record_passages(words, passages)
        rows, first_indices = np.unique(words.get_rows(passages.starts), return_index=True)
        starts, stops = words.starts[passages.starts].tolist(), words.stops[passages.stops - 1].tolist()
        offsets = words.document_offsets.tolist()
        for row, (first, last) in zip(rows.tolist(), pairwise([*first_indices.tolist(), len(starts)]), strict=True):
            gaps = zip([offsets[row], *stops[first:last]], [*starts[first:last], offsets[row + 1] - 1], strict=True)
            # The semicolon keeps the neighbours of a passage from forming a phrase.
            results[row] = b";".join([words.buffer[start:stop] for start, stop in gaps]).decode()
        return results

    def _record_passages(self, words: WordSequence, passages: _Spans) -> None:
        examples, num_documents = _count_documents(words, passages)
        for start, stop, key, count in zip(*(array.tolist() for array in (*examples, num_documents)), strict=True):
            self._document_counts[key] += count
            if key not in self._passage_texts:
                text = " ".join(words.get_text(start, stop).split())
                self._passage_texts[key] = text if len(text) <= _MAX_LISTED_LENGTH else text[:_MAX_LISTED_LENGTH] + "…"
        if len(self._document_counts) > _MAX_TRACKED_PASSAGES:
            self._document_counts = Counter(dict(self._document_counts.most_common(_MAX_TRACKED_PASSAGES // 2)))
            self._passage_texts = {key: self._passage_texts[key] for key in self._document_counts}

    def list_passages(self) -> list[dict[str, Any]]:
        """Return the `text` and the number of `documents` of the passages removed most often so far."""
        ranked = sorted((-count, self._passage_texts[key]) for key, count in self._document_counts.items())
        return [{"text": text, "documents": -count} for count, text in ranked[:MAX_LISTED_PASSAGES]]
