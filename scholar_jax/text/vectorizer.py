"""Documents to sparse counts, in bulk.

Arrow finds the distinct chunks of the text, the tokeniser's rules run on those alone, and a sparse product
(documents by chunks, times chunks by words) gives the counts.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from scholar_jax.io.documents import Texts, contains_tokens, get_text_sizes, to_list
from scholar_jax.io.threads import map_in_threads
from scholar_jax.text.boilerplate import BoilerplateRemover
from scholar_jax.text.sampling import split_texts
from scholar_jax.text.tokenizer import STOPPED, Tokenizer
from scholar_jax.text.words import check_token_length

PIECE_BYTES = 4_000_000  # the size of one thread's task
MAX_PIECES = 20  # counted together; this bounds the table of distinct chunks
MIN_BULK_BYTES = 20_000  # below this, plain Python is faster than setting up the bulk path

_Block: TypeAlias = tuple[csr_array, np.ndarray]  # counts, and the number of content tokens of each document
_TermExtractor: TypeAlias = Callable[[pa.Array], tuple[np.ndarray, list[str]]]  # as `extract_terms_in_bulk`


def _compute_offsets(lengths: Iterable[int]) -> np.ndarray:
    return np.cumsum(np.fromiter(chain([0], lengths), np.int32), dtype=np.int32)


class _Piece(NamedTuple):
    """Documents as a CSR pattern over their own distinct chunks."""

    starts: np.ndarray
    codes: np.ndarray
    chunks: pa.Array
    frequencies: np.ndarray

    @classmethod
    def encode(cls, starts: np.ndarray, chunks: pa.Array) -> "_Piece":
        encoded = chunks.dictionary_encode()
        codes = np.from_dlpack(encoded.indices)
        return cls(starts.astype(np.int32), codes, encoded.dictionary, np.bincount(codes))


def _list_given_terms(terms: pa.Array) -> tuple[np.ndarray, list[str]]:
    """Return the indices and the values of the Arrow strings `terms`, without `PUNCTUATION`."""
    values = terms.to_pylist()
    for term in values:
        check_token_length(term)
    return np.flatnonzero(list(map(bool, values))), list(filter(None, values))


def _split_chunks(tokenizer: Tokenizer, texts: Texts) -> _Piece:
    documents = [tokenizer.clean(text or "") for text in to_list(texts)]
    text = np.frombuffer(bytearray(b" ").join([b"", *documents, b""]), np.uint8)
    # A chunk has the same words without its last full stop, and then there are fewer distinct ones.
    full_stops = np.flatnonzero(text == ord("."))
    text[full_stops[text[full_stops + 1] == ord(" ")]] = ord(" ")
    # Leaving a space at the end of each chunk lets Arrow read them in place.
    offsets = np.add(np.flatnonzero(text == ord(" ")), 1, dtype=np.int32, casting="unsafe")
    starts = np.searchsorted(offsets, _compute_offsets(len(document) + 1 for document in documents), side="right")
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return _Piece.encode(starts, pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers))


class WordCounter:
    """Counts the words of documents.

    Args:
        tokenizer: The rules with which to count.
        columns: The column index of each word to count. Without it, each new word gets the next index.
    """

    def __init__(self, tokenizer: Tokenizer, columns: dict[str, int] | None = None) -> None:
        self.tokenizer = tokenizer
        self._adds_columns = columns is None
        self.columns = {} if columns is None else columns
        self.tokens_seen = 0
        self.stopped: Counter[str] = Counter()
        self._stop_words = {"": -1}  # -1 is a word without a column, and lower indices are stop words
        self._boilerplate_remover = BoilerplateRemover(tokenizer.boilerplate)
        self._content_token_counts = [np.zeros(0, np.int64)]

    def count(self, texts: Texts) -> Iterator[csr_array]:
        """Count documents.

        Args:
            texts: Strings or token lists.

        Yields:
            Blocks of consecutive documents. Each is as wide as `columns` was when it was counted.
        """
        text_sizes, texts = get_text_sizes(texts), self._boilerplate_remover.remove_passages(texts)
        results: Iterable[_Block]
        if len(texts) == 0 or (text_sizes.sum() < MIN_BULK_BYTES and not self._adds_columns):
            results = [self._count_directly(to_list(texts))]
        elif contains_tokens(texts) or self.tokenizer.phrases:  # a phrase spans chunks
            results = self._count_bulk(texts, text_sizes, self._split_terms, _list_given_terms)
        elif self.tokenizer.language_stop_words:
            results = [self._count_by_language(to_list(texts), text_sizes)]
        else:
            results = self._count_bulk(
                texts, text_sizes, partial(_split_chunks, self.tokenizer), self.tokenizer.extract_terms_in_bulk
            )
        for counts, content_token_counts in results:
            self._content_token_counts.append(content_token_counts)
            yield counts

    def get_content_token_counts(self) -> np.ndarray:
        """Return the number of tokens that are not stop words in each document counted so far.

        Returns:
            An int64 array in document order. Tokens that have no column are included.
        """
        return np.concatenate(self._content_token_counts)

    def get_notes(self) -> dict[str, Any]:
        """Return the entries of `Corpus.summary` that describe the text counted so far."""
        return {"tokens_seen": self.tokens_seen, "boilerplate": self._boilerplate_remover.list_passages()}

    def keep_columns(self, columns: np.ndarray) -> None:
        """Remove all words but those at the indices `columns`, and renumber these from 0."""
        words = list(self.columns)
        self.columns = {words[old]: new for new, old in enumerate(columns.tolist())}

    def _get_terms(self, document: str | Sequence[str] | None) -> list[str]:
        if isinstance(document, str):
            return self.tokenizer.extract_term_sequence(document)
        stop_words, columns = self.tokenizer.stop_words, self.columns
        return [
            STOPPED + token if token in stop_words and token not in columns else token
            for token in document or ()
            if token
        ]

    def _count_directly(self, documents: list) -> _Block:
        rows, content_counts = [], []
        for document in documents:
            terms = list(filter(None, self._get_terms(document)))  # all but punctuation
            self.tokens_seen += len(terms)
            content_counts.append(sum(term[0] != STOPPED for term in terms))
            rows.append(Counter(map(self.columns.get, terms)))
            del rows[-1][None]
        indices = np.fromiter(chain.from_iterable(rows), np.int32)
        data = np.fromiter(chain.from_iterable(row.values() for row in rows), np.float32)
        counts = csr_array((data, indices, _compute_offsets(map(len, rows))), shape=(len(rows), len(self.columns)))
        return counts, np.array(content_counts, np.int64)

    def _split_terms(self, texts: Texts) -> _Piece:
        documents = [self._get_terms(document) for document in to_list(texts)]
        return _Piece.encode(_compute_offsets(map(len, documents)), pa.array(list(chain(*documents)), pa.string()))

    def _count_bulk(
        self,
        texts: Texts,
        text_sizes: np.ndarray,
        split: Callable[[Texts], _Piece],
        extract_terms: _TermExtractor,
    ) -> Iterator[_Block]:
        parts = split_texts(texts, text_sizes, PIECE_BYTES)
        for first in range(0, len(parts), MAX_PIECES):
            yield from self._count_pieces(list(map_in_threads(split, parts[first : first + MAX_PIECES])), extract_terms)

    def _count_by_language(self, documents: list[str | None], text_sizes: np.ndarray) -> _Block:
        """Count the documents of each language in bulk, and restore their order."""
        rows_by_tokenizer = defaultdict(list)
        for row, document in enumerate(documents):
            rows_by_tokenizer[self.tokenizer.specialize(document or "")].append(row)
        blocks: list[_Block] = []
        for tokenizer, rows in rows_by_tokenizer.items():
            texts = [documents[row] for row in rows]
            blocks += self._count_bulk(
                texts, text_sizes[rows], partial(_split_chunks, tokenizer), tokenizer.extract_terms_in_bulk
            )
        for counts, _ in blocks:
            counts.resize(counts.shape[0], len(self.columns))
        order = np.argsort(list(chain(*rows_by_tokenizer.values())))
        matrices, content_token_counts = zip(*blocks, strict=True)
        return vstack(matrices, format="csr")[order], np.concatenate(content_token_counts)[order]

    def _assign_columns(self, chunks: pa.Array, extract_terms: _TermExtractor) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset of each chunk's words, and their column indices."""
        (indices, terms), columns, stop_words = extract_terms(chunks), self.columns, self._stop_words
        words = [
            stop_words.setdefault(term[1:], ~len(stop_words))
            if term[0] == STOPPED
            else (columns.setdefault(term, len(columns)) if self._adds_columns else columns.get(term, -1))
            for term in terms
        ]
        offsets = np.append(0, np.bincount(indices, minlength=len(chunks))).cumsum(dtype=np.int32)
        return offsets, np.array(words, np.int32)[np.argsort(indices, kind="stable")]

    def _count_pieces(self, pieces: list[_Piece], extract_terms: _TermExtractor) -> list[_Block]:
        merged = pa.concat_arrays([piece.chunks for piece in pieces]).dictionary_encode()
        codes = np.from_dlpack(merged.indices)
        offsets, words = self._assign_columns(merged.dictionary, extract_terms)
        has_column = words >= 0

        frequencies = np.repeat(
            np.bincount(codes, np.concatenate([piece.frequencies for piece in pieces])), np.diff(offsets)
        )
        self.tokens_seen += int(frequencies.sum())
        stopped = np.bincount(~words[~has_column], frequencies[~has_column]).astype(np.int64).tolist()
        self.stopped.update({word: n for word, n in zip(self._stop_words, stopped, strict=False) if word and n})

        content_counts = np.diff(np.concatenate([[0], np.cumsum(words >= -1)])[offsets])  # of each chunk
        offsets = np.concatenate([[0], np.cumsum(has_column)], dtype=np.int32)[offsets]
        shape = (len(offsets) - 1, len(self.columns))
        by_word = csr_array((np.ones(offsets[-1], np.float32), words[has_column], offsets), shape=shape)

        def multiply_piece(piece: _Piece, rows: np.ndarray) -> _Block:
            # Half of all chunks are stop words or empty, and the product is faster without them.
            positions = np.flatnonzero((content_counts[rows] > 0).take(piece.codes))
            starts = np.searchsorted(positions, piece.starts).astype(np.int32)
            pattern = np.ones(len(positions), np.float32), piece.codes.take(positions), starts
            by_chunk = csr_array(pattern, shape=(len(starts) - 1, len(rows)))
            return by_chunk @ by_word[rows], (by_chunk @ content_counts[rows].astype(np.float32)).astype(np.int64)

        piece_codes = np.split(codes, _compute_offsets(len(piece.chunks) for piece in pieces)[1:-1])
        return list(map_in_threads(lambda pair: multiply_piece(*pair), list(zip(pieces, piece_codes, strict=True))))
