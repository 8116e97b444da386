"""Sources of text as one stream of batches: the text, the ids and the other columns."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError
from scholar_jax.io.names import find_column, has_column
from scholar_jax.io.tables import is_table_source, read_batches

# Each document is a string, a list of tokens or None.
Texts: TypeAlias = "list[Any] | pa.ChunkedArray"

BATCH_BYTES = 64_000_000


@dataclass(frozen=True)
class DocumentBatch:
    """Consecutive documents: their `texts`, their `ids` and their other `columns`."""

    texts: Texts
    ids: "pa.ChunkedArray | None" = None
    columns: "pa.Table | None" = None


def to_list(texts: Texts) -> list[Any]:
    """Return `texts` as a Python list."""
    return texts if isinstance(texts, list) else texts.to_pylist()


def contains_tokens(texts: Texts) -> bool:
    """Return whether `texts` holds lists of tokens and not strings."""
    if isinstance(texts, list):
        return isinstance(next((text for text in texts if text is not None), None), list)
    return pa.types.is_nested(texts.type)


def get_text_sizes(texts: Texts) -> np.ndarray:
    """Return the approximate size in bytes, at least 1, of each of `texts`: (documents,)."""
    is_tokenized = contains_tokens(texts)
    if isinstance(texts, list):
        lengths = [len(text or ()) for text in texts]
    else:
        import pyarrow.compute as pc

        # Convert through a list, since Arrow's conversion to NumPy imports pandas.
        lengths = [n or 0 for n in (pc.list_value_length if is_tokenized else pc.binary_length)(texts).to_pylist()]
    return 1 + np.array(lengths, np.int64) * (8 if is_tokenized else 1)


def format_document(document: Any) -> str:
    """Return `document` as one string, joining tokens with spaces."""
    return document if isinstance(document, str) else " ".join(filter(None, document or ()))


def find_id_column(names: list[str], settings: TableSettings) -> str | None:
    """Return the entry of `names` that matches `settings.id`; if that is unset, "id" or else None."""
    if settings.id is None and not has_column(names, "id"):
        return None
    return find_column(names, settings.id or "id")


def format_binary_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Format binary ids as strings.

    Args:
        ids: A column of any type.

    Returns:
        `ids` if it is not binary. Otherwise each value as text if it is printable ASCII, or else as 0x and hex digits.
    """
    value_type = ids.type.value_type if pa.types.is_dictionary(ids.type) else ids.type
    if value_type not in (pa.binary(), pa.large_binary(), pa.binary_view()) and not pa.types.is_fixed_size_binary(
        value_type
    ):
        return ids

    def format_id(value: bytes) -> str:
        return value.decode() if value.isascii() and value.decode().isprintable() else "0x" + value.hex()

    return pa.chunked_array([[None if x is None else format_id(x) for x in ids.to_pylist()]], pa.large_string())


def _convert_document(row: int, value: Any) -> str | list[str] | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | tuple | np.ndarray) and all(isinstance(token, str) for token in value):
        return [str(token) for token in value]
    if value is getattr(sys.modules.get("pandas"), "NA", None) or (isinstance(value, float) and np.isnan(value)):
        return None
    raise ScholarError(f"Document {row} is neither text nor a list of tokens: {value!r:.60}")


def _convert_documents(source: Any) -> list[Any]:
    if isinstance(source, pa.Array | pa.ChunkedArray):
        source = source.to_pylist()
    elif hasattr(source, "to_list"):
        source = source.to_list()
    elif isinstance(source, np.ndarray) and source.shape[1:] == (1,):
        source = source[:, 0]
    if not isinstance(source, Iterable):
        raise ScholarError(f"Documents cannot be read from a {type(source).__name__}.")
    documents = [_convert_document(row, value) for row, value in enumerate(source)]
    if len({isinstance(document, str) for document in documents if document is not None}) > 1:
        raise ScholarError("Some documents are text and others are lists of tokens. All must have the same type.")
    return documents


def _split_columns(table: pa.Table, settings: TableSettings) -> DocumentBatch:
    text_column, id_column = (
        find_column(table.column_names, settings.text),
        find_id_column(table.column_names, settings),
    )
    texts = table[text_column]
    try:
        texts = texts.cast(pa.large_list(pa.large_string()) if contains_tokens(texts) else pa.large_string())
    except pa.ArrowException:
        raise ScholarError(
            f"The column {text_column!r} holds {texts.type}, which is neither text nor tokens."
        ) from None
    other_columns = table.drop_columns(list({text_column, id_column or text_column}))
    return DocumentBatch(
        texts,
        format_binary_ids(table[id_column]) if id_column else None,
        other_columns if other_columns.num_columns else None,
    )


class DocumentReader:
    """An iterable of bounded `DocumentBatch`es that can be iterated more than once.

    Args:
        source: A path, a glob, a frame, or an iterable of strings or token lists.
        settings: The layout of a table.
    """

    def __init__(self, source: Any, settings: TableSettings) -> None:
        self._source, self._settings = source, settings
        self._in_memory_batches = None if is_table_source(source) else [DocumentBatch(_convert_documents(source))]

    def __iter__(self) -> Iterator[DocumentBatch]:
        if self._in_memory_batches is not None:
            yield from self._in_memory_batches
            return
        # Concatenate small files, so that a batch is large enough for all threads.
        tables: list[pa.Table] = []
        size = 0
        for table in read_batches(self._source, self._settings):
            if not tables:
                _split_columns(table.slice(0, 0), self._settings)  # fail early on an unknown column
            tables.append(table)
            size += table.nbytes
            if size >= BATCH_BYTES:
                yield _split_columns(pa.concat_tables(tables), self._settings)
                tables, size = [], 0
        if tables:
            yield _split_columns(pa.concat_tables(tables), self._settings)
