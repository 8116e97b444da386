"""Building a corpus of counts from any source of documents."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from scholar_jax.config.embeddings import NO_ENCODER, get_requested_encoder, is_array_file
from scholar_jax.data.authors import read_authors_split
from scholar_jax.data.copies import find_copy_groups
from scholar_jax.data.corpus_store import INDPTR, read_corpus
from scholar_jax.data.counts import Counts
from scholar_jax.data.document_embeddings import DocumentEmbeddings, check_row_count, embed_on_demand, read_vectors
from scholar_jax.data.matrices import convert_matrix, is_matrix, map_columns, move_columns, stack_blocks
from scholar_jax.data.precomputed import PrecomputedCounts
from scholar_jax.data.records import Records
from scholar_jax.errors import ScholarError
from scholar_jax.io.documents import DocumentBatch, DocumentReader, Texts, format_document
from scholar_jax.io.files import restore_directory, to_local_path
from scholar_jax.io.formats import CORPUS_FORMAT
from scholar_jax.io.names import find_column, has_column
from scholar_jax.text.preprocessor import Preprocessor
from scholar_jax.text.sentence_encoder import SentenceEncoder, resolve_encoder
from scholar_jax.text.vectorizer import WordCounter
from scholar_jax.text.vocabulary import (
    DocumentFrequencyCounter,
    learn_tokenizer,
    make_tokenizer_for_vocabulary,
    read_vocabulary,
)

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Corpus", "Preprocessor", "build_corpus", "load_corpus"]
_RECOUNT_DOCUMENTS = 8192  # the number of texts in memory at once


@dataclass(frozen=True, eq=False)
class Corpus:
    """Counts with one row for every input row, in input order, and the records of those rows.

    Attributes:
        counts: The matrix, (documents, words).
        preprocessor: The rules and the vocabulary that gave `counts`.
        records: The ids, other columns and raw texts.
    """

    counts: Counts
    preprocessor: Preprocessor
    records: Records = field(default_factory=Records)
    notes: dict[str, Any] = field(default_factory=dict)  # the entries of `summary` that the counts do not determine
    content_tokens: np.ndarray | None = None  # each document's tokens that are not stop words, counted or not
    embeddings: DocumentEmbeddings | None = None

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """The word of each column."""
        return self.preprocessor.vocabulary

    @cached_property
    def ids(self) -> pa.Array:
        """The ids as they are in the source, or else the row numbers."""
        return pa.array(np.arange(len(self))) if self.records.ids is None else self.records.ids

    @cached_property
    def table(self) -> "pd.DataFrame":
        """The columns other than the text and the id, untyped."""
        import pandas as pd

        return self.records.columns() if self.records.columns else pd.DataFrame(index=pd.RangeIndex(len(self)))

    @cached_property
    def oov_rates(self) -> np.ndarray:
        """The fraction of each document's tokens, stop words aside, that the vocabulary lacks; NaN if unknown."""
        if self.content_tokens is None:
            return np.full(len(self), np.nan, np.float32)
        num_unknown = np.maximum(self.content_tokens - self.counts.tokens, 0)
        return (num_unknown / np.where(self.content_tokens > 0, self.content_tokens, 1)).astype(np.float32)

    @property
    def nonempty_rows(self) -> np.ndarray:
        """The rows of the documents that have at least one word of the vocabulary."""
        return self.counts.nonempty_rows

    @cached_property
    def scored_rows(self) -> np.ndarray:
        """The rows of the documents that have a word of the vocabulary, or else an embedding."""
        if self.embeddings is None:
            return self.nonempty_rows
        return np.flatnonzero((self.counts.distinct > 0) | self.embeddings.vectors.any(axis=1))

    @cached_property
    def copy_groups(self) -> np.ndarray:
        """A group number for each row, shared by exact and near copies. It is the first row of the group."""
        return find_copy_groups(self.counts)

    @cached_property
    def duplicate_of(self) -> np.ndarray:
        """The row of each document's first copy or near copy; -1 if no earlier row is one."""
        return np.where(self.copy_groups == np.arange(len(self)), -1, self.copy_groups)

    def take(self, rows: np.ndarray) -> "Corpus":
        """Return the documents at `rows`, with their ids. Columns and texts are read on demand."""
        rows, read_texts = np.asarray(rows, np.int64), self.records.texts
        records = Records(
            self.ids.take(rows),
            lambda: self.table.iloc[rows].reset_index(drop=True),
            None if read_texts is None else lambda indices: read_texts(rows[list(indices)].tolist()),
        )
        content_tokens = None if self.content_tokens is None else self.content_tokens[rows]
        counts, embeddings = Counts.from_scipy(self.counts.take(rows)), self.embeddings and self.embeddings.take(rows)
        return Corpus(counts, self.preprocessor, records, {}, content_tokens, embeddings)

    def read_texts(self, rows: Any) -> list[str] | None:
        """Return the raw text at `rows`, empty where it is missing; None if the source had only counts."""
        if self.records.texts is None:
            return None
        return [format_document(text) for text in self.records.texts([range(len(self))[row] for row in rows])]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What preprocessing kept and dropped, as plain JSON. `boilerplate` quotes the documents."""
        num_tokens = round(float(self.counts.data.sum(dtype=np.float64)))
        return {
            "tokenizer": self.preprocessor.tokenizer.kind,
            "language": ", ".join(self.preprocessor.tokenizer.language) or "none",
            "documents": len(self),
            "empty_documents": len(self) - len(self.nonempty_rows),
            "copies": int(np.sum(self.duplicate_of >= 0)),
            "boilerplate": [],
            "vocabulary_size": len(self.vocabulary),
            "tokens_seen": num_tokens,
            "tokens_kept": num_tokens,
            "dropped": {"stop_words": [], "too_common": [], "too_rare": []},
        } | self.notes


def read_counts(source: Any, settings: Any, vocabulary: Any = None) -> PrecomputedCounts | None:
    """Return the counts in `source`, or None if it is text. `settings` and `vocabulary` are as in `build_corpus`."""
    if isinstance(source, Corpus):
        fields = source.counts, source.vocabulary, source.records, source.preprocessor, source.notes
        return PrecomputedCounts(*fields, content_tokens=source.content_tokens, embeddings=source.embeddings)
    if is_matrix(source):
        return PrecomputedCounts(convert_matrix(source), None if vocabulary is None else read_vocabulary(vocabulary))
    if not isinstance(source, str | os.PathLike):
        return None
    path = to_local_path(source)
    with suppress(OSError):  # an invalid path, which the table reader reports
        restore_directory(path)
        if (path / CORPUS_FORMAT.manifest_name).exists() or (path / INDPTR).exists():
            return read_corpus(path)
        split = path / "train.npz" if path.is_dir() else path
        if split.suffix == ".npz" and split.exists():
            return read_authors_split(split, settings)
    return None


def _add_metadata(corpus: Corpus, metadata: Any, settings: Any) -> Corpus:
    return replace(corpus, records=corpus.records.with_metadata(metadata, len(corpus), settings))


def _count_batches(batches: list[DocumentBatch], preprocessor: Preprocessor) -> Corpus:
    return _count_texts((batch.texts for batch in batches), preprocessor, Records.from_batches(batches))


def _count_texts(batches: Iterable[Texts], preprocessor: Preprocessor, records: Records) -> Corpus:
    counter = WordCounter(preprocessor.tokenizer, preprocessor.columns)
    counts = stack_blocks([block for texts in batches for block in counter.count(texts)], len(preprocessor.vocabulary))
    return Corpus(counts, preprocessor, records, counter.get_notes(), counter.get_content_token_counts())


def _learn_and_count(splits: list[list[DocumentBatch]], settings: Any) -> list[Corpus]:
    """Return a corpus for each of `splits`, over their joint vocabulary. Each text is counted once."""
    records = [Records.from_batches(batches) for batches in splits]
    if not any(len(batch.texts) for batch in splits[0]):
        raise ScholarError("There are no documents.")
    frequency_counter = DocumentFrequencyCounter(learn_tokenizer(splits[0], settings))
    blocks, token_offsets = [], [0]
    for batches in splits:
        blocks.append([block for batch in batches for block in frequency_counter.add(batch)])
        token_offsets.append(frequency_counter.counter.tokens_seen)
    preprocessor, dropped = frequency_counter.choose(settings)
    new_columns, vocab_size = (
        map_columns(frequency_counter.counter.columns, preprocessor.columns),
        len(preprocessor.vocabulary),
    )
    boundaries = np.cumsum([sum(len(batch.texts) for batch in batches) for batches in splits])
    content_tokens = np.split(frequency_counter.counter.get_content_token_counts(), boundaries)
    return [
        Corpus(
            stack_blocks([move_columns(block, new_columns, vocab_size) for block in blocks[split]], vocab_size),
            preprocessor,
            records[split],
            frequency_counter.counter.get_notes()
            | {"tokens_seen": token_offsets[split + 1] - token_offsets[split], "dropped": dropped},
            content_tokens[split],
        )
        for split in range(len(splits))
    ]


def _needs_recount(stored: PrecomputedCounts, preprocessor: Preprocessor) -> bool:
    """Return whether `stored` has text, and its counts follow other rules or lack words of `preprocessor`."""
    if stored.preprocessor is None or stored.records.texts is None:
        return False
    has_same_rules = replace(stored.preprocessor, vocabulary=preprocessor.vocabulary) == preprocessor
    return not (has_same_rules and preprocessor.columns.keys() <= stored.preprocessor.columns.keys())


def _recount_texts(stored: PrecomputedCounts, preprocessor: Preprocessor) -> Corpus:
    """Count the stored text again, a bounded number of documents at a time."""
    assert stored.records.texts is not None
    rows = range(len(stored.counts))
    texts = (stored.records.texts(rows[start : start + _RECOUNT_DOCUMENTS]) for start in rows[::_RECOUNT_DOCUMENTS])
    return _count_texts(texts, preprocessor, stored.records)


def _match_counts(stored: PrecomputedCounts, preprocessor: Preprocessor) -> Corpus:
    """Return counts over the preprocessor's vocabulary: counted again if need be, or else matched by spelling."""
    if _needs_recount(stored, preprocessor):
        return _recount_texts(stored, preprocessor)
    counts, vocab_size = stored.counts, len(preprocessor.vocabulary)
    if stored.vocabulary is None and counts.num_words != vocab_size:
        raise ScholarError(
            f"The counts have {counts.num_words:,} columns, but the model has {vocab_size:,} words. "
            "Give their `vocabulary` to match them by spelling."
        )
    if stored.vocabulary is None or stored.vocabulary == preprocessor.vocabulary:
        return Corpus(counts, preprocessor, stored.records, stored.notes, stored.content_tokens)
    new_columns = map_columns(stored.vocabulary, preprocessor.columns)
    if not np.any(new_columns >= 0):
        raise ScholarError("The vocabulary of these counts has no word in common with the model's.")
    notes = {"tokens_seen": round(float(counts.data.sum(dtype=np.float64)))} | stored.notes
    moved = stack_blocks(
        [move_columns(block, new_columns, vocab_size) for _, block in counts.iterate_blocks()], vocab_size
    )
    content_tokens = counts.tokens if stored.content_tokens is None else stored.content_tokens
    return Corpus(moved, preprocessor, stored.records, notes, content_tokens)


def _match_vocabulary(stored: PrecomputedCounts, preprocessor: Preprocessor) -> Corpus:
    return replace(_match_counts(stored, preprocessor), embeddings=stored.embeddings)


def attach_embeddings(
    corpus: Corpus,
    source: Any,
    encoder: SentenceEncoder | None,
    *,
    is_column_optional: bool = False,
    verbose: bool | None = True,
) -> Corpus:
    """Return a corpus with the first of these embeddings: the user's, the stored ones of the encoder, or new ones.

    Args:
        corpus: The documents.
        source: The user's vectors, as for `read_vectors`; the name of their column, which is removed; or None.
        encoder: The model that the vectors must come from. The user's own vectors are assumed to.
        is_column_optional: Whether `corpus` may lack the column that `source` names.
        verbose: Whether to show the progress of encoding; None shows it in a terminal or a notebook.
    """
    stored, records = corpus.embeddings, corpus.records
    if isinstance(source, str) and not is_array_file(source):
        if (is_column_optional or stored) and not has_column(corpus.table.columns, source):
            source = None
        else:
            column = find_column(corpus.table.columns, source)
            source, table = corpus.table[column].tolist(), corpus.table.drop(columns=column)
            records = replace(records, columns=lambda: table)
    if source is not None:
        check_row_count(len(vectors := read_vectors(source)), len(corpus))
        return replace(corpus, records=records, embeddings=DocumentEmbeddings.from_array(vectors, encoder))
    if encoder is None:
        return corpus
    if stored and (stored.encoder is None or stored.encoder.revision == encoder.revision):
        return replace(corpus, embeddings=replace(stored, encoder=encoder))
    if records.texts is None and len(corpus):
        return replace(corpus, embeddings=None)
    return replace(corpus, embeddings=embed_on_demand(encoder, records.texts or list, len(corpus), verbose))


def _embed_splits(
    train: Corpus, test: Corpus | None, settings: Any, document_embeddings: Any, verbose: bool | None
) -> tuple[Corpus, Corpus | None]:
    """Give both corpora the embeddings that `settings` and `document_embeddings` request, or neither any."""
    requested = get_requested_encoder(settings)
    source = settings.document_embeddings if document_embeddings is None else document_embeddings
    encoder = train.embeddings.encoder if train.embeddings else None
    if requested == NO_ENCODER:
        train, encoder = replace(train, embeddings=None), None
    elif requested and encoder and encoder.is_named_by(requested):
        encoder = replace(encoder, may_download=True)
    elif requested or source is not None:
        encoder = resolve_encoder(requested) if requested else None
    train = attach_embeddings(train, source, encoder, verbose=verbose)
    if encoder and not train.embeddings:
        raise ScholarError("sentence_encoder needs text, but these documents are counts. Give document_embeddings.")
    if test is None or not train.embeddings:
        return train, None if test is None else replace(test, embeddings=None)
    column = source if isinstance(source, str) and not is_array_file(source) else None
    if not (test := attach_embeddings(test, column, encoder, is_column_optional=True, verbose=verbose)).embeddings:
        raise ScholarError(
            "test_data needs embeddings too. Give document_embeddings as a column of both tables, name the "
            "sentence_encoder, or store the test documents with their vectors by `scholar-jax prepare`."
        )
    return train, test


def build_corpus(
    source: Any,
    settings: Any,
    *,
    test_source: Any = None,
    vocabulary: Any = None,
    metadata: Any = None,
    document_embeddings: Any = None,
    verbose: bool | None = True,
) -> tuple[Corpus, Corpus | None]:
    """Learn a vocabulary, and count the training and the test documents over it.

    Args:
        source: Texts, token lists, a frame, a path, a matrix or a `Corpus`. Counts keep their own vocabulary.
        settings: Both a `TableSettings` and a `TextSettings`, and optionally an `EncoderSettings`.
        test_source: Further documents, of any of those kinds.
        vocabulary: The word of each column of a matrix, or the words to count in text.
        metadata: A frame with a row for each document of `source`.
        document_embeddings: A vector for each document of `source`, in place of `settings.document_embeddings`.
        verbose: Whether to show the progress of encoding; None shows it in a terminal or a notebook.

    Returns:
        The training corpus, and the test corpus if there is a `test_source`.
    """
    test = None
    if stored := read_counts(source, settings, vocabulary):
        stored.warn_of_ignored_settings(settings)
        words = stored.vocabulary or tuple(map(str, range(stored.counts.num_words)))
        train = _match_vocabulary(
            stored, stored.preprocessor or Preprocessor(words, make_tokenizer_for_vocabulary(words, settings))
        )
    elif vocabulary is not None:
        words, batches = read_vocabulary(vocabulary), list(DocumentReader(source, settings))
        train = _count_batches(batches, Preprocessor(words, make_tokenizer_for_vocabulary(words, settings, batches)))
    elif settings.tokenizer == "paper" and test_source is not None and not read_counts(test_source, settings):
        train, test = _learn_and_count(
            [list(DocumentReader(split, settings)) for split in (source, test_source)], settings
        )
    else:
        (train,) = _learn_and_count([list(DocumentReader(source, settings))], settings)
    if test is None and test_source is not None:
        test = load_corpus(test_source, train.preprocessor, settings, vocabulary=vocabulary)
    return _embed_splits(_add_metadata(train, metadata, settings), test, settings, document_embeddings, verbose)


def load_corpus(
    source: Any, preprocessor: Preprocessor, settings: Any, *, vocabulary: Any = None, metadata: Any = None
) -> Corpus:
    """Count documents over a known vocabulary.

    Args:
        source: As in `build_corpus`.
        preprocessor: The rules and the vocabulary with which to count.
        settings: The `TableSettings` of `source`.
        vocabulary: The word of each column of a matrix, if they differ from those of `preprocessor`.
        metadata: A frame with a row for each document.

    Returns:
        A corpus with the columns of `preprocessor`.
    """
    stored = read_counts(source, settings, vocabulary)
    corpus = (
        _match_vocabulary(stored, preprocessor)
        if stored
        else _count_batches(list(DocumentReader(source, settings)), preprocessor)
    )
    return _add_metadata(corpus, metadata, settings)
