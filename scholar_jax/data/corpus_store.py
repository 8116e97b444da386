"""The directory that `prepare` writes: its format, its writer and its reader."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from scholar_jax.data.counts import Counts
from scholar_jax.data.document_embeddings import DocumentEmbeddings
from scholar_jax.data.integrity import BlockVerifier, compute_block_checksums
from scholar_jax.data.matrices import stack_blocks
from scholar_jax.data.precomputed import PrecomputedCounts
from scholar_jax.data.records import Records, check_unique_ids, to_frame
from scholar_jax.io.documents import DocumentBatch
from scholar_jax.io.formats import CORPUS_FORMAT, compute_file_digest
from scholar_jax.text.preprocessor import Preprocessor
from scholar_jax.text.sentence_encoder import SentenceEncoder
from scholar_jax.text.vectorizer import WordCounter

INDPTR, INDICES, DATA, CONTENT_TOKENS, IDS, COLUMNS, TEXTS, EMBEDDINGS = CORPUS_FORMAT.data_names
ARRAYS = {INDPTR: "<i8", INDICES: "<i4", DATA: "<f4"}
# Counts, columns or texts up to this size are verified on opening, and larger ones as they are read.
EAGER_CHECK_BYTES = 64_000_000


def _map_counts(directory: Path, vocab_size: int) -> Counts:
    indptr, indices, data = (
        np.memmap(directory / name, dtype, "r") if (directory / name).stat().st_size else np.zeros(0, dtype)
        for name, dtype in ARRAYS.items()
    )
    return Counts(indptr, indices, data, vocab_size)


def write_corpus(
    directory: Path,
    batches: Iterable[tuple[DocumentBatch, np.ndarray | None]],
    preprocessor: Preprocessor,
    dropped: dict,
    settings: dict,
    encoder: SentenceEncoder | None = None,
) -> None:
    """Count documents, one batch at a time, and write a prepared corpus.

    Args:
        directory: An empty directory.
        batches: The documents, each batch with its embeddings, (documents, width), or with None.
        preprocessor: The rules and the vocabulary with which to count.
        dropped: The examples of dropped words for the summary.
        settings: The text settings to record.
        encoder: The model that the embeddings come from, if it is known.
    """
    import pyarrow.parquet as pq

    counter, offset = WordCounter(preprocessor.tokenizer, preprocessor.columns), 0
    with ExitStack() as files:
        arrays = {name: files.enter_context((directory / name).open("wb")) for name in ARRAYS}
        arrays[INDPTR].write(bytes(8))
        writers: dict[str, pq.ParquetWriter] = {}
        for batch, vectors in batches:
            if vectors is not None:
                with (directory / EMBEDDINGS).open("ab") as file:
                    file.write(np.ascontiguousarray(vectors, "<f4").data)
            counts = stack_blocks(list(counter.count(batch.texts)), len(preprocessor.vocabulary))
            for name, values in zip(ARRAYS, (counts.indptr[1:] + offset, counts.indices, counts.data), strict=True):
                arrays[name].write(values.astype(ARRAYS[name], copy=False).data)
            offset += len(counts.data)
            ids = None if batch.ids is None else pa.table({"id": batch.ids})
            for name, table in {IDS: ids, COLUMNS: batch.columns, TEXTS: pa.table({"text": batch.texts})}.items():
                if table is None:
                    continue
                if name not in writers:
                    writer_options = {"use_dictionary": False, "write_statistics": False} if name != COLUMNS else {}
                    writers[name] = files.enter_context(
                        pq.ParquetWriter(directory / name, table.schema, write_page_checksum=True, **writer_options)
                    )
                # Small row groups, since reading one document's text reads its whole row group.
                rows = max(1, len(table) * 2_000_000 // max(table.nbytes, 1)) if name == TEXTS else None
                writers[name].write_table(table, row_group_size=rows)
    counter.get_content_token_counts().astype("<i4").tofile(directory / CONTENT_TOKENS)
    if IDS in writers:
        check_unique_ids(pq.read_table(directory / IDS)["id"])
    manifest: dict[str, Any] = {
        "bytes": {path.name: path.stat().st_size for path in sorted(directory.iterdir())},
        "sha256": {
            path.name: compute_file_digest(path)
            for path in sorted(directory.iterdir())
            if path.name not in (INDICES, DATA)
        },
        "block_checksums": compute_block_checksums(_map_counts(directory, len(preprocessor.vocabulary))),
        "settings": settings,
        "notes": counter.get_notes() | ({"dropped": dropped} if dropped else {}),
        "preprocessor": preprocessor.to_json(),
    }
    if encoder:
        manifest["sentence_encoder"] = str(encoder)
    CORPUS_FORMAT.write_manifest(directory, manifest)


def _read_rows(file: Any, rows: Sequence[int]) -> list[Any]:
    starts = np.cumsum([0, *(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))])
    groups = np.searchsorted(starts, rows, side="right") - 1
    texts: dict[int, Any] = {}
    for group in np.unique(groups).tolist():
        column = file.read_row_group(group)["text"]
        selected = np.asarray(rows)[groups == group]
        texts.update(zip(selected.tolist(), column.take(selected - starts[group]).to_pylist(), strict=True))
    return [texts[row] for row in rows]


def _check_files(directory: Path, manifest: dict[str, Any]) -> None:
    sizes, digests = manifest["bytes"], manifest.get("sha256", {})
    for name in filter(sizes.__contains__, CORPUS_FORMAT.data_names):
        if not (directory / name).is_file() or (directory / name).stat().st_size != sizes[name]:
            raise ValueError(f"{name} is missing or has another size")
        is_eager = name in (INDPTR, IDS) or sizes[name] <= EAGER_CHECK_BYTES  # those two are read whole anyway
        if is_eager and name in digests and compute_file_digest(directory / name) != digests[name]:
            raise ValueError(f"{name} does not match its checksum")


def _open_records(directory: Path, names: Iterable[str]) -> Records:
    import pyarrow.parquet as pq

    # Opened now, so that the files match these counts even if the corpus is prepared again.
    files = {
        name: pq.ParquetFile(directory / name, page_checksum_verification=True)
        for name in (IDS, COLUMNS, TEXTS)
        if name in names
    }

    def read_columns() -> Any:
        with CORPUS_FORMAT.report_damage(directory):
            return to_frame(files[COLUMNS].read())

    def read_texts(rows: Sequence[int]) -> list[Any]:
        with CORPUS_FORMAT.report_damage(directory):
            return _read_rows(files[TEXTS], rows)

    ids = files[IDS].read()["id"].combine_chunks() if IDS in files else None
    return Records(ids, read_columns if COLUMNS in files else None, read_texts)


def _map_embeddings(directory: Path, manifest: dict[str, Any], num_documents: int) -> DocumentEmbeddings | None:
    if not manifest["bytes"].get(EMBEDDINGS):
        return None
    vectors = np.memmap(directory / EMBEDDINGS, "<f4", "r").reshape(num_documents, -1)

    @cache
    def verify_large_file() -> None:
        if (
            vectors.nbytes > EAGER_CHECK_BYTES
            and hashlib.sha256(vectors.data).hexdigest() != manifest["sha256"][EMBEDDINGS]
        ):
            raise CORPUS_FORMAT.make_damage_error(directory, f"{EMBEDDINGS} does not match its checksum")

    def read_vectors(rows: np.ndarray | None) -> np.ndarray:
        verify_large_file()
        return vectors if rows is None else vectors[rows]

    encoder = manifest.get("sentence_encoder")
    return DocumentEmbeddings(read_vectors, SentenceEncoder.from_stored(encoder) if encoder else None)


def read_corpus(directory: Path) -> PrecomputedCounts:
    """Map a prepared corpus into memory.

    Args:
        directory: The output of `prepare`.

    Returns:
        Its counts and records. Reading a damaged part of a large corpus raises `ScholarError` then.

    Raises:
        ScholarError: The corpus is damaged, or from a newer release.
    """
    with CORPUS_FORMAT.open_manifest(directory) as manifest:
        _check_files(directory, manifest)
        preprocessor = Preprocessor.from_json(manifest["preprocessor"])
        counts = _map_counts(directory, len(preprocessor.vocabulary))
        make_error = partial(CORPUS_FORMAT.make_damage_error, directory)
        verify_rows = BlockVerifier(counts, manifest.get("block_checksums"), make_error)
        if counts.indices.nbytes <= EAGER_CHECK_BYTES:
            verify_rows(slice(None))
        counts, records = replace(counts, verify_rows=verify_rows), _open_records(directory, manifest["bytes"])
        has_content_tokens = CONTENT_TOKENS in manifest["bytes"]  # version 1 has none
        content_tokens = np.fromfile(directory / CONTENT_TOKENS, "<i4") if has_content_tokens else None
        return PrecomputedCounts(
            counts,
            preprocessor.vocabulary,
            records,
            preprocessor,
            manifest["notes"],
            manifest["settings"],
            content_tokens,
            _map_embeddings(directory, manifest, len(counts)),
        )
