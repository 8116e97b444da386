"""The manifest, version and damage checks of every stored format."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scholar_jax.errors import ScholarError
from scholar_jax.io.files import find_current_directory, write_file_atomically

LATEST_CHECKPOINT = "latest"  # the subdirectory of a checkpoint_dir
CHECKPOINT_PREFIX = "scholar_checkpoint"  # of the numbered directories in it
VERSION_1_OVERWRITTEN = ".overwritten"  # where a killed `train --overwrite` of version 1 left the earlier results
_CHECKSUM_KEY = "manifest_sha256"


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _compute_manifest_digest(manifest: Mapping[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != _CHECKSUM_KEY}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def matches_checksum(manifest: Mapping[str, Any]) -> bool:
    """Return whether `manifest` is exactly as it was written. False for version 1, which has no checksum."""
    return manifest.get(_CHECKSUM_KEY) == _compute_manifest_digest(manifest)


@dataclasses.dataclass(frozen=True)
class StorageFormat:
    """A kind of directory that a versioned JSON manifest describes.

    Attributes:
        name: What error messages call the directory's contents.
        manifest_name: The file name of the manifest.
        version: The version that this release writes. It reads that one and all earlier ones.
        recovery_advice: The sentence that ends an error about damage.
        data_names: The other entries that the directory may hold.
        is_editable: Whether a manifest that does not match its checksum is read.
    """

    name: str
    manifest_name: str
    version: int
    recovery_advice: str
    data_names: tuple[str, ...] = ()
    is_editable: bool = False

    def check_replaceable(self, directory: Path) -> None:
        """Raise `ScholarError` unless `directory` is missing, empty, or holds this format's files and no others."""
        current = find_current_directory(directory)
        names = {path.name for path in current.iterdir()} - {".DS_Store"} if current.is_dir() else set()
        foreign = names - {self.manifest_name, *self.data_names} if find_stored_format(directory) is self else names
        if foreign or directory.is_file():
            raise ScholarError(
                f"{directory} holds something other than a saved {self.name} ({min(foreign, default='it is a file')}). "
                "Choose a new or empty directory."
            )

    def make_manifest(self, content: Mapping[str, Any]) -> dict[str, Any]:
        """Return `content` with the format version and a checksum."""
        manifest = {"format_version": self.version, **content}
        return manifest | {_CHECKSUM_KEY: _compute_manifest_digest(manifest)}

    def write_manifest(self, directory: Path, content: Mapping[str, Any]) -> None:
        """Atomically write `content` as the manifest of `directory`."""
        with write_file_atomically(directory / self.manifest_name) as temporary_path:
            temporary_path.write_text(json.dumps(self.make_manifest(content)), encoding="utf-8")

    def read_manifest(self, directory: Path) -> dict[str, Any]:
        """Read the manifest of `directory`, and check its version and its checksum. Call it within `report_damage`.

        Raises:
            ScholarError: The format version is newer than `version`.
        """
        manifest = json.loads((directory / self.manifest_name).read_text(encoding="utf-8"))
        if manifest["format_version"] > self.version:
            raise ScholarError(
                f"The {self.name} in {directory} has format version {manifest['format_version']}, but this "
                f"release reads up to {self.version}. Upgrade scholar-jax."
            )
        has_checksum = manifest["format_version"] > 1 or _CHECKSUM_KEY in manifest
        if has_checksum and not (self.is_editable or matches_checksum(manifest)):
            raise ValueError(f"{self.manifest_name} does not match its checksum")
        return manifest

    @contextmanager
    def open_manifest(self, directory: Path) -> Iterator[dict[str, Any]]:
        """Yield the manifest of `directory`, and report any failure to interpret it in the block as damage."""
        with self.report_damage(directory):
            yield self.read_manifest(directory)

    @contextmanager
    def report_damage(self, directory: Path) -> Iterator[None]:
        """Raise any failure to read `directory` in the `with` block as a `ScholarError` about damage."""
        try:
            yield
        except (ScholarError, PermissionError, MemoryError, Warning):
            raise
        except Exception as error:  # NumPy, Arrow and orbax raise many types, including Exception itself
            raise self.make_damage_error(directory, error) from None

    def make_damage_error(self, directory: Path, cause: Exception | str) -> ScholarError:
        """Return the error that reports `directory` as damaged, with the first line of `cause`."""
        detail = f"{cause} is missing" if isinstance(cause, KeyError) else str(cause) or type(cause).__name__
        return ScholarError(
            f"The {self.name} in {directory} is cut short or damaged ({detail.splitlines()[0][:200]}). "
            f"{self.recovery_advice}"
        )


MODEL_FORMAT = StorageFormat(
    "model", "model.json", 2, "Copy it again, or train it again.", ("arrays.npz",), is_editable=True
)
CORPUS_FORMAT = StorageFormat(
    "corpus",
    "scholar_corpus.json",
    2,
    "Copy it again, or prepare it again.",
    (
        *("indptr.bin", "indices.bin", "data.bin", "content_tokens.bin"),
        *("ids.parquet", "columns.parquet", "texts.parquet", "embeddings.bin"),
    ),
)
CHECKPOINT_FORMAT = StorageFormat(
    "checkpoint", "checkpoint.json", 2, "To start afresh, delete that directory.", ("arrays",)
)
OUTPUTS_FORMAT = StorageFormat(
    "list of outputs", "scholar_outputs.json", 1, "Delete scholar_outputs.json; no output is lost by that."
)


def find_stored_format(directory: Path) -> StorageFormat | None:
    """Return the format of the model, corpus or checkpoint that `directory` holds, if it holds one."""
    directory = find_current_directory(directory)
    for stored_format in (MODEL_FORMAT, CORPUS_FORMAT, CHECKPOINT_FORMAT):
        has_manifest = (directory / stored_format.manifest_name).is_file()
        if has_manifest and any((directory / name).exists() for name in stored_format.data_names):
            return stored_format
    return None
