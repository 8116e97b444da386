"""What a fit depends on, in a form that can be saved and compared."""

import json
import types
import zlib
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from scholar_jax.config.identity import DIGEST_PREFIX, Identity, describe_settings, list_differences
from scholar_jax.config.settings import Settings
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.model import Parts
from scholar_jax.training.custom_code import compute_code_digest, get_custom_code

# The key of a custom part's digest, by the format version of the checkpoint.
_CODE_KEYS = {1: "the contents of the custom ", 2: "the code or values of the custom "}


def compute_checksum(items: Iterable[Any]) -> str:
    """Return the CRC-32 of `items`, which are arrays and plain values, in order."""
    total = 0
    for item in items:
        is_array = isinstance(item, np.ndarray)
        total = zlib.crc32(np.ascontiguousarray(item).data if is_array else repr(item).encode(), total)
    return f"{DIGEST_PREFIX}{total:08x}"


def _list_version_1_contents(value: Any, depth: int = 12) -> Iterable[Any]:
    """Yield what a version 1 checkpoint recorded of a function: its code, and some of the values in its closure."""
    inner: Iterable[Any] = ()
    if isinstance(value, types.FunctionType):
        inner = value.__code__, value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())
    elif isinstance(value, types.CodeType):
        inner = value.co_code, value.co_names, value.co_consts
    elif isinstance(value, partial):
        inner = value.func, value.args, *value.keywords.items()
    elif isinstance(value, tuple):
        inner = value
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value
    else:
        yield value if isinstance(value, int | float | str | bytes) else type(value).__name__
    for item in inner if depth else ():
        yield from _list_version_1_contents(item, depth - 1)


def compute_shallow_fingerprint(settings: Settings, inputs: EncodedDataset) -> Identity:
    """Return the part of the identity that needs no pass over the corpus: `settings` and the size of `inputs`."""
    sizes = {"documents": len(inputs.counts), "words": inputs.counts.num_words}
    lengths = {"the documents": compute_checksum([inputs.counts.indptr])}
    return (
        describe_settings(settings) | {f"the number of {name}": f"{size:,}" for name, size in sizes.items()} | lengths
    )


def compute_fingerprint(
    settings: Settings,
    inputs: EncodedDataset,
    word_embeddings: np.ndarray | None,
    parts: Parts,
    optimizer: Any,
    version: int = 2,
) -> Identity:
    """Return the shallow fingerprint and checksums of the data and of custom code, in format `version`."""
    counts, metadata = inputs.counts, inputs.metadata
    contents: dict[str, Iterable[Any]] = {"the documents": (counts.indptr, counts.indices, counts.data)}
    if metadata is not None:
        contents["the levels or scales of the metadata"] = (json.dumps(metadata.encoder.to_json()),)
        columns = metadata.labels | metadata.covariates
        for name, (values, sets) in columns.items():
            contents[f"the values of {name!r}"] = (values,) if sets is None else (values, *sets.nonzero())
        if metadata.prevalence:
            design, complete = metadata.prevalence
            contents["the prevalence columns"] = (design.data.astype(np.float32), design.indices, complete)
    for name, values in (inputs.extras or {}).items():
        contents[f"the values of the extra input {name!r}"] = (np.asarray(values, np.float32),)
    if word_embeddings is not None:
        contents["the word vectors"] = (word_embeddings,)
    for name, code in get_custom_code(parts, optimizer).items():
        contents[_CODE_KEYS[version] + name] = (
            _list_version_1_contents(code) if version == 1 else [compute_code_digest(code)]
        )
    return compute_shallow_fingerprint(settings, inputs) | {
        name: compute_checksum(items) for name, items in contents.items()
    }


def format_differences(recorded: Identity, current: Identity, location: str) -> str:
    """Describe the first six differences, or return "" if there is none. `location` says where `recorded` is from."""
    descriptions = []
    for name in list_differences(recorded, current):
        recorded_value, value = recorded.get(name, "unset"), current.get(name, "unset")
        is_digest = recorded_value.startswith(DIGEST_PREFIX) or value.startswith(DIGEST_PREFIX)
        descriptions.append(
            f"{name} differ" if is_digest else f"{name} is {recorded_value} {location} and {value} here"
        )
    return "; ".join(descriptions[:6]) + (f"; and {len(descriptions) - 6} more" if len(descriptions) > 6 else "")
