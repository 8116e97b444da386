"""Sentence embeddings of texts, from a sentence-transformers model. PyTorch is imported only when one is loaded."""

import hashlib
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from scholar_jax.errors import ScholarError
from scholar_jax.io.formats import compute_file_digest

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_COMMIT_HASH = re.compile(r"[0-9a-f]{40}")
_DIGEST_PREFIX = "sha256:"
_DEFAULT_OWNER = "sentence-transformers/"
_BATCH_TOKENS = 2048  # on a CPU; larger batches leave the cache
_ACCELERATOR_BATCH_FACTOR = 16
_SPLIT_MARGIN = 4  # tokens; a piece can have more of them alone than it had within its document
_DEFAULT_WINDOW = 512


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors`, (rows, width), as float32 rows of length 1. A row of zeros stays so."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-30))


def _compute_directory_digest(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*")):
        relative = path.relative_to(directory)
        if path.is_file() and path.suffix != ".md" and not any(part.startswith(".") for part in relative.parts):
            digest.update(os.fsencode(f"{relative.as_posix()}\0{compute_file_digest(path)}\0"))
    return _DIGEST_PREFIX + digest.hexdigest()


def _check_installed() -> None:
    if find_spec("sentence_transformers") is None:
        raise ScholarError(
            "sentence_encoder needs sentence-transformers: pip install 'scholar-jax[embeddings]'. "
            "Vectors of your own need no extra: pass them as document_embeddings."
        )


def _make_load_error(name: str, error: Exception) -> ScholarError:
    reason = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else str(error)
    return ScholarError(
        f"Cannot load sentence_encoder={name!r}: {(reason.strip() or type(error).__name__).splitlines()[0]}"
    )


@lru_cache(maxsize=2)
def _load_model(name: str, revision: str, may_download: bool) -> Any:
    is_directory = revision.startswith(_DIGEST_PREFIX)
    if is_directory and not Path(name).is_dir():
        raise ScholarError(f"There is no directory {name}. Give the encoder's new location as sentence_encoder.")
    if is_directory and _compute_directory_digest(Path(name)) != revision:
        raise ScholarError(f"The files of sentence_encoder={name!r} have changed: their digest is not {revision}.")
    if not is_directory and Path(name).exists():  # the library would read it in place of the recorded revision
        raise ScholarError(f"The local path {name} hides the Hugging Face model of that name. Rename it.")
    _check_installed()
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    had_progress_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return SentenceTransformer(
            name,
            revision=None if is_directory else revision,
            local_files_only=is_directory or not may_download,
            trust_remote_code=False,
        )
    except Exception as error:  # the hub's client, transformers and PyTorch raise many types
        if may_download or is_directory:
            raise _make_load_error(name, error) from None
        raise ScholarError(
            f"The stored sentence_encoder={name!r} is not in the Hugging Face cache. To download it, name it: "
            f"--sentence_encoder={name}, or Scholar.load(..., sentence_encoder={name!r})."
        ) from None
    finally:
        if had_progress_bars:
            logging.enable_progress_bar()


def _split_text(text: str, offsets: Sequence[tuple[int, int]], window: int) -> list[tuple[str, int]]:
    """Cut `text` into equal pieces of at most `window` tokens, each with its number of tokens.

    `offsets` has each token's span of characters. A cut moves back to the start of a word if one is near.
    """
    pieces, start = [], 0
    while (remaining := len(offsets) - start) > window:
        stop = start + math.ceil(remaining / math.ceil(remaining / (window - _SPLIT_MARGIN)))
        candidates = range(stop, max(stop - 16, start), -1)
        stop = next((x for x in candidates if text[offsets[x - 1][1] : offsets[x][0] + 1][:1].isspace()), stop)
        pieces.append((text[offsets[start][0] : offsets[stop][0]].strip(), stop - start))
        start = stop
    return [*pieces, (text[offsets[start][0] :].strip() if start else text, remaining)] if remaining else pieces


def _split_texts(model: Any, texts: list[str]) -> list[list[tuple[str, int]]]:
    """Return the pieces of each of `texts` that fit the window of `model`, each with its number of tokens."""
    tokenizer = model.tokenizer
    if not getattr(tokenizer, "is_fast", False):
        if not math.isinf(model.max_seq_length or math.inf):
            raise ScholarError("sentence_encoder needs a model with a fast tokenizer (tokenizer.json).")
        return [[(text, len(text.split()))] if text.strip() else [] for text in texts]  # static vectors have no window
    prompt = model.prompts.get(model.default_prompt_name) or ""
    window = min(model.max_seq_length or _DEFAULT_WINDOW, 2**16) - len(tokenizer(prompt)["input_ids"])
    encoded = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, truncation=False, verbose=False)
    return [_split_text(*pair, window) for pair in zip(texts, encoded["offset_mapping"], strict=True)]


@dataclass(frozen=True)
class SentenceEncoder:
    """One version of a sentence-transformers model. Constructing it reads and downloads nothing.

    Attributes:
        name: The model's name on Hugging Face, or the absolute path of its directory.
        revision: The commit hash on Hugging Face, or "sha256:" and the digest of the directory's files.
        may_download: Whether the model may be downloaded if it is not in the cache.
    """

    name: str
    revision: str
    may_download: bool = field(default=True, compare=False)

    @classmethod
    def from_stored(cls, stored: str) -> "SentenceEncoder":
        """Parse `str(encoder)` from a stored file, which can cause a download only from the library's own account."""
        name, _, revision = stored.rpartition("@")
        is_directory = revision.startswith(_DIGEST_PREFIX) and not name.startswith(("//", "\\\\"))  # no network share
        if not (is_directory or (_HUB_NAME.fullmatch(name) and _COMMIT_HASH.fullmatch(revision))):
            raise ScholarError(
                f"The stored sentence_encoder={stored!r} is neither a Hugging Face name with a commit hash nor a local "
                "directory with a digest."
            )
        return cls(name, revision, may_download=name.startswith(_DEFAULT_OWNER))

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"

    def is_named_by(self, requested: str) -> bool:
        """Return whether `requested`, as for `resolve_encoder`, is this version or this Hugging Face model's name."""
        is_directory = self.revision.startswith(_DIGEST_PREFIX)
        names = [str(self), *[self.name] * (not is_directory)]
        return requested in names or _DEFAULT_OWNER + requested in names

    def load(self) -> Any:
        """Return the `SentenceTransformer`. The latest ones stay in memory."""
        return _load_model(self.name, self.revision, self.may_download)

    def encode(self, texts: Sequence[str], on_progress: Callable[[float], None] = lambda count: None) -> np.ndarray:
        """Embed texts in batches of similar length.

        A text that exceeds the model's window is cut into pieces, whose vectors are averaged by their lengths.

        Args:
            texts: The documents.
            on_progress: Called after each batch with the number of documents that its tokens amount to.

        Returns:
            Vectors of length 1, (documents, width). A text with no token gets zeros.
        """
        model = self.load()
        indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        split = _split_texts(model, list(indices)) if indices else []
        pieces = [(length, index, piece) for index, parts in enumerate(split) for piece, length in parts]
        pieces.sort(key=lambda piece: -piece[0])
        totals = np.zeros((len(indices), model.get_embedding_dimension()), np.float32)
        batch_tokens = _BATCH_TOKENS * (1 if model.device.type == "cpu" else _ACCELERATOR_BATCH_FACTOR)
        start, num_tokens = 0, sum(piece[0] for piece in pieces)
        while start < len(pieces):
            stop = start + max(batch_tokens // (pieces[start][0] + 2), 1)
            lengths, rows, batch = zip(*pieces[start:stop], strict=True)
            vectors = model.encode(list(batch), batch_size=len(batch), show_progress_bar=False)
            np.add.at(totals, list(rows), normalize_vectors(vectors) * np.array(lengths, np.float32)[:, None])
            on_progress(len(texts) * sum(lengths) / num_tokens)
            start = stop
        return normalize_vectors(totals)[[indices[text] for text in texts]]


def _find_commit_hash(name: str, revision: str | None) -> str:
    """Return the commit of the branch or tag `revision` of the model `name`: without a network, the cached one."""
    _check_installed()
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        try:
            return Path(hf_hub_download(name, "modules.json", revision=revision)).parent.name
        except EntryNotFoundError:  # a plain transformers model
            return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except Exception as error:
        raise _make_load_error(name, error) from None


def resolve_encoder(requested: str) -> SentenceEncoder:
    """Pin a model to one version.

    Args:
        requested: A directory, or a name on Hugging Face, where the default owner is `sentence-transformers`. A name
            may end with "@" and a branch, tag or commit hash, and a directory with "@" and its digest.

    Returns:
        The encoder.
    """
    if (path := Path(requested).expanduser()).is_dir():
        return SentenceEncoder(str(path.resolve()), _compute_directory_digest(path))
    name, revision = requested.rsplit("@", 1) if "@" in requested else (requested, "")
    if revision.startswith(_DIGEST_PREFIX):
        return SentenceEncoder(str(Path(name).expanduser().resolve()), revision)
    if not _HUB_NAME.fullmatch(name):
        raise ScholarError(f"sentence_encoder={requested!r} is neither a directory nor a name on Hugging Face.")
    name = name if "/" in name else _DEFAULT_OWNER + name
    is_pinned = _COMMIT_HASH.fullmatch(revision)
    return SentenceEncoder(name, revision if is_pinned else _find_commit_hash(name, revision or None))
