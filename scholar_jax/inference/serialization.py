"""The saved model: a directory of JSON and plain arrays. Loading it runs no code."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scholar_jax.config.recorded import complete_recorded_values, get_portable_values
from scholar_jax.config.settings import ResolvedSettings, Settings
from scholar_jax.data.corpus import Preprocessor
from scholar_jax.errors import ScholarError
from scholar_jax.inference.fitted import FittedModel, list_custom_parts
from scholar_jax.io.files import restore_directory, to_local_path, to_path, write_directory_atomically
from scholar_jax.io.formats import MODEL_FORMAT, VERSION_1_OVERWRITTEN, compute_file_digest, matches_checksum
from scholar_jax.metadata.encoder import MetadataEncoder
from scholar_jax.text.sentence_encoder import resolve_encoder

if TYPE_CHECKING:
    from scholar_jax.model import Parts

(ARRAYS,) = MODEL_FORMAT.data_names
_ARRAY_FIELDS = ("variables", "blind_encoder", "summary", "mixture", "embedding_arrays")


def _nest_arrays(stored: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Invert `flatten_dict(..., sep="/")`, without the import of Flax and JAX."""
    tree: dict[str, Any] = {}
    for path, array in stored.items():
        *parents, name = path.split("/")
        reduce(lambda node, key: node.setdefault(key, {}), parents, tree)[name] = array
    return tree


def save_model(fitted: FittedModel, directory: str | os.PathLike) -> None:
    """Write a model atomically.

    Args:
        fitted: The model.
        directory: A directory that is new, empty or holds only an earlier saved model.
    """
    from flax.traverse_util import flatten_dict

    MODEL_FORMAT.check_replaceable(directory := to_path(directory))
    manifest: dict[str, Any] = {
        "settings": get_portable_values(vars(fitted.settings)),
        "custom_parts": list_custom_parts(fitted.custom_parts),
        "topic_names": fitted.topic_names,
        "metadata": fitted.metadata.to_json(),
        "preprocessor": fitted.preprocessor.to_json(),
        "history": fitted.history,
        "unset_settings": fitted.unset_settings,
        "edits": fitted.edits,
    }
    with write_directory_atomically(directory) as partial:
        arrays = flatten_dict({name: getattr(fitted, name) for name in _ARRAY_FIELDS}, sep="/")
        np.savez(partial / ARRAYS, allow_pickle=False, **arrays)
        manifest["arrays_sha256"] = compute_file_digest(partial / ARRAYS)
        MODEL_FORMAT.write_manifest(partial, manifest)


def find_model_directory(path: str | os.PathLike) -> Path:
    """Return the directory of the saved model that `path` is, or that the `train` run in `path` wrote."""
    directory = to_path(path)
    for candidate in (directory, directory / "model", directory / VERSION_1_OVERWRITTEN / "model"):
        restore_directory(candidate)
        if (candidate / MODEL_FORMAT.manifest_name).exists():
            return candidate
    raise ScholarError(f"{directory} holds no saved model: there is no model.json in it or in its model directory.")


def replace_sentence_encoder(fitted: FittedModel, requested: str | None) -> FittedModel:
    """Return `fitted` with the encoder that the user names as `requested`, which is loaded. None changes nothing.

    This permits the download of the stored encoder, follows a directory that has moved, or names the encoder of the
    user's own training vectors. Any other encoder is refused, since its vectors would mean something else.
    """
    if requested is None:
        return fitted
    if not fitted.embedding_arrays:
        raise ScholarError("This model was trained without embeddings, so it cannot use a sentence_encoder.")
    stored = fitted.sentence_encoder
    encoder = resolve_encoder(str(stored) if stored and stored.is_named_by(requested) else requested)
    if stored and stored.revision != encoder.revision:
        raise ScholarError(f"This model was trained with sentence_encoder={str(stored)!r}, not {str(encoder)!r}.")
    encoder.load()
    return dataclasses.replace(fitted, settings=dataclasses.replace(fitted.settings, sentence_encoder=str(encoder)))


def load_model(directory: str | os.PathLike, parts: Parts | None = None, *, check_parts: bool = True) -> FittedModel:
    """Read a saved model of any format version up to this release's.

    Args:
        directory: The saved model, or the output directory of `train`.
        parts: The custom parts that it was trained with. They are code, which a saved model does not hold.
        check_parts: False reads the model whatever its parts were, for a caller that will not apply it.

    Returns:
        The model, with the `version_1` value of each setting that it does not record.
    """
    directory = to_local_path(find_model_directory(directory))
    with MODEL_FORMAT.open_manifest(directory) as manifest:
        has_same_parts = manifest["custom_parts"] == list_custom_parts(parts)
        if check_parts and not has_same_parts:
            needed = ", ".join(manifest["custom_parts"]) or "none"
            raise ScholarError(
                f"{directory} needs the custom parts that it was trained with ({needed}), as `parts` "
                "or, in a command, as --parts=package.module:attribute."
            )
        settings = complete_recorded_values(get_portable_values(manifest["settings"]))
        if unknown := sorted(settings.keys() - {field.name for field in dataclasses.fields(Settings)}):
            raise ScholarError(
                f"{directory} has a setting that this release lacks, {unknown[0]!r}. Upgrade scholar-jax."
            )
        if settings.get("learn_prior") is None:  # models of format version 1 that predate this setting
            settings["learn_prior"] = False
        if compute_file_digest(directory / ARRAYS) != manifest["arrays_sha256"]:
            raise ValueError(f"{ARRAYS} does not match its checksum")
        with (directory / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as stored:
            arrays = _nest_arrays(stored)
        fitted = FittedModel(
            ResolvedSettings(**settings),
            Preprocessor.from_json(manifest["preprocessor"]),
            MetadataEncoder.from_json(manifest["metadata"]),
            arrays["variables"],
            arrays.get("blind_encoder", {}),
            parts,
            arrays["summary"],
            manifest["history"],
            tuple(manifest["topic_names"]),
            arrays.get("mixture", {}),
            tuple(manifest.get("edits", ())),
            unset_settings=tuple(manifest["unset_settings"]) if manifest.get("unset_settings") is not None else None,
            embedding_arrays=arrays.get("embedding_arrays", {}),
        )
        if has_same_parts and not matches_checksum(manifest):  # edited by hand, or of version 1
            from scholar_jax.inference.validation import check_consistency

            check_consistency(fitted)
        return fitted
