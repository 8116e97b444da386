"""Reading and encoding new documents, which may lack columns that the training documents had."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset, check_extras
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.io.files import is_bucket_url
from scholar_jax.io.input_files import list_files
from scholar_jax.io.names import has_column, normalize_name
from scholar_jax.io.tables import is_table_source, read_column_names

_DATA_FILE_ENDING = re.compile(
    r"(\.(csv|tsv|tab|txt|jsonl?|jsonlist|ndjson|parquet|pq|xls[xm]?|npz|dta|sav|rds|zip|gz)(\.\w{2,3})?|[/\\]\*+)\Z",
    re.IGNORECASE,
)
_WEB_LINK = re.compile(r"https?://")


def _resembles_path(text: str) -> bool:
    """Return whether `text`, which names no file, is more likely a mistyped path than a document."""
    has_spaces = " " in text
    if not text.isprintable() or (has_spaces and _WEB_LINK.search(text)):
        return False
    if _DATA_FILE_ENDING.search(text) or is_bucket_url(text):
        return True
    if _WEB_LINK.match(text) or not re.search(r"[/\\]", text):
        return False
    parent = Path(text).expanduser().parent
    return not has_spaces or text.endswith(("/", "\\")) or (parent != parent.parent and parent.is_dir())


def to_source(documents: Any) -> Any:
    """Interpret a bare string as a path or as one document.

    Args:
        documents: Any source of documents.

    Returns:
        A string as it is if it is a path, or else in a list. Any other source as it is.

    Raises:
        ScholarError: The string resembles a path, but no file matches it.
    """
    if not isinstance(documents, str):
        return documents
    is_path = False
    with suppress(OSError, ValueError, RuntimeError):  # not a possible path
        if documents.strip("./~ ") and Path(documents).expanduser().exists():
            return documents
        is_path = bool(documents.strip("./~ ")) and _resembles_path(documents)
    if not is_path:
        return [documents]
    try:
        list_files(documents)
    except ScholarError as error:
        raise ScholarError(f"{error} If it is a document and not a path, pass it in a list.") from None
    return documents


def add_columns(corpus: Corpus, columns: pd.DataFrame) -> Corpus:
    """Return `corpus` with `columns` added, replacing any existing columns of the same names."""
    if len(columns) != len(corpus):
        raise ScholarError(f"There are {len(corpus):,} documents, but {len(columns):,} labels.")
    replaced_names = [name for name in corpus.table if normalize_name(name) in map(normalize_name, columns)]
    table = pd.concat([corpus.table.drop(columns=replaced_names), columns], axis=1)
    return dataclasses.replace(corpus, records=dataclasses.replace(corpus.records, columns=lambda: table))


def adapt_layout(source: Any, layout: TableSettings, fixed: Collection[str] = ()) -> TableSettings:
    """Replace text and id column names that a source lacks with the defaults.

    Args:
        source: The documents.
        layout: The table settings, usually those of the training data.
        fixed: The settings, of "text" and "id", that the user gave and that must not change.

    Returns:
        The table settings to read `source` with.
    """

    def has_source_column(layout: TableSettings, name: str) -> bool:
        with suppress(ScholarError):  # raised again when the source is read
            return is_table_source(source) and has_column(read_column_names(source, layout), name)
        return False

    if layout.text != "text" and "text" not in fixed and not has_source_column(layout, layout.text):
        default_layout = dataclasses.replace(layout, text="text")
        layout = default_layout if has_source_column(default_layout, "text") else layout
    if layout.id and "id" not in fixed and not has_source_column(layout, layout.id):
        layout = dataclasses.replace(layout, id=None)
    return layout


def read_documents(fitted: FittedModel, documents: Any, **options: Any) -> Corpus:
    """Count documents over a model's vocabulary.

    Args:
        fitted: The model.
        documents: Any source that `to_source` accepts.
        **options: `vocabulary`, `metadata`, `document_embeddings` and `verbose`, as for `FittedModel.read`.

    Returns:
        The corpus.
    """
    source = to_source(documents)
    return fitted.read(source, adapt_layout(source, fitted.layout), **options)


def encode_documents(
    fitted: FittedModel,
    corpus: Corpus,
    *roles: str,
    layout: TableSettings | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
) -> EncodedDataset:
    """Encode a corpus like `fitted.encode_corpus`, treating absent columns as missing values with a warning.

    Args:
        fitted: The model.
        corpus: The documents.
        *roles: The metadata to encode: any of "covariates", "prevalence" and "labels".
        layout: How numbers and dates are written in the corpus's columns.
        extras: Arrays for custom model parts, each with one row per document.

    Returns:
        The encoded documents.
    """
    required_columns = [use["column"] for use in fitted.metadata.describe() if use["role"] != "label"] if roles else []
    if missing_columns := [name for name in required_columns if not has_column(corpus.table.columns, name)]:
        corpus = add_columns(corpus, pd.DataFrame({name: [None] * len(corpus) for name in missing_columns}))
    return fitted.encode_corpus(corpus, *roles, layout=layout, extras=check_extras(extras, len(corpus)))
