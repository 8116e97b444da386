"""Tokenising once, in bounded memory, into a directory that is memory-mapped from then on."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scholar_jax.config.embeddings import NO_ENCODER, get_requested_encoder, is_array_file
from scholar_jax.data.corpus import Corpus, load_corpus, read_counts
from scholar_jax.data.corpus_store import write_corpus
from scholar_jax.data.document_embeddings import BLOCK_DOCUMENTS, check_row_count, read_vectors, show_encoding_progress
from scholar_jax.data.precomputed import get_text_settings
from scholar_jax.errors import ScholarError
from scholar_jax.io.documents import DocumentBatch, DocumentReader, format_document, to_list
from scholar_jax.io.files import to_path, write_directory_atomically
from scholar_jax.io.formats import CORPUS_FORMAT
from scholar_jax.io.names import find_column
from scholar_jax.text.preprocessor import Preprocessor
from scholar_jax.text.sentence_encoder import SentenceEncoder, resolve_encoder
from scholar_jax.text.vocabulary import DocumentFrequencyCounter, learn_tokenizer


def _learn_preprocessor(documents: DocumentReader, settings: Any) -> tuple[Preprocessor, dict[str, list[str]]]:
    frequency_counter = DocumentFrequencyCounter(learn_tokenizer(documents, settings))
    for batch in documents:
        frequency_counter.add(batch)
        frequency_counter.forget_rare_words()
    return frequency_counter.choose(settings)


def _iterate_small_batches(documents: DocumentReader) -> Iterator[DocumentBatch]:
    """Yield batches of few enough documents that their vectors take little memory."""
    for batch in documents:
        for start in range(0, len(batch.texts), BLOCK_DOCUMENTS):
            span = slice(start, start + BLOCK_DOCUMENTS)
            yield DocumentBatch(
                batch.texts[span], *(None if x is None else x[span] for x in (batch.ids, batch.columns))
            )


def _split_off_column(documents: DocumentReader, name: str) -> Iterator[tuple[DocumentBatch, np.ndarray]]:
    """Yield each batch without the column `name`, and that column's vectors."""
    first_row, width = 0, None
    for batch in _iterate_small_batches(documents):
        column = find_column([] if batch.columns is None else batch.columns.column_names, name)
        assert batch.columns is not None
        vectors = read_vectors(batch.columns[column].to_pylist(), first_row=first_row, width=width)
        first_row, width, others = first_row + len(vectors), vectors.shape[1], batch.columns.drop_columns(column)
        yield replace(batch, columns=others if others.num_columns else None), vectors


def _attach_vectors(
    documents: DocumentReader, source: str | None, encoder: SentenceEncoder | None
) -> Iterator[tuple[DocumentBatch, np.ndarray | None]]:
    """Yield each batch with its vectors from the file or column `source`, or else from `encoder`, or else None."""
    if source and not is_array_file(source):
        yield from _split_off_column(documents, source)
    elif source:
        vectors, stop = read_vectors(source), 0
        check_row_count(len(vectors), sum(len(batch.texts) for batch in documents))
        for batch in _iterate_small_batches(documents):
            yield batch, vectors[stop : (stop := stop + len(batch.texts))]
    elif encoder:
        encoder.load()
        with show_encoding_progress(sum(len(batch.texts) for batch in documents), True) as on_progress:
            for batch in _iterate_small_batches(documents):
                yield batch, encoder.encode(list(map(format_document, to_list(batch.texts))), on_progress)
    else:
        yield from ((batch, None) for batch in documents)


def prepare_corpus(
    source: Any,
    settings: Any,
    directory: str | os.PathLike,
    preprocessor: Preprocessor | None = None,
    encoder: SentenceEncoder | None = None,
) -> Corpus:
    """Count documents into a directory, a batch at a time.

    Args:
        source: Texts, token lists, a frame or a path.
        settings: Both a `TableSettings` and a `TextSettings`, and optionally an `EncoderSettings`.
        directory: A new or empty directory, or an earlier prepared corpus.
        preprocessor: A model's or another corpus's rules and vocabulary. Without it, they are learned from `source`.
        encoder: That model's sentence encoder, in place of `settings.sentence_encoder`.

    Returns:
        The memory-mapped corpus.
    """
    directory = to_path(directory)
    CORPUS_FORMAT.check_replaceable(directory)
    if read_counts(source, settings):
        raise ScholarError("These documents are already counts. Pass them to `train` directly.")
    documents = DocumentReader(source, settings)
    if encoder is None and (requested := get_requested_encoder(settings)) and requested != NO_ENCODER:
        encoder = resolve_encoder(requested)
    dropped: dict[str, list[str]] = {}
    if preprocessor is None:
        preprocessor, dropped = _learn_preprocessor(documents, settings)
    with write_directory_atomically(directory) as temporary_directory:
        batches = _attach_vectors(documents, settings.document_embeddings, encoder)
        write_corpus(temporary_directory, batches, preprocessor, dropped, get_text_settings(settings), encoder)
        CORPUS_FORMAT.check_replaceable(directory)  # it may have changed during the write
    return load_corpus(directory, preprocessor, settings)
