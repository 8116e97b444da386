"""The identity of a `train` run, and its comparison with a new command."""

import dataclasses
import hashlib
import os
from pathlib import Path

from scholar_jax.config.embeddings import is_array_file
from scholar_jax.config.identity import (
    DIGEST_PREFIX,
    FILE_SETTINGS,
    Identity,
    describe_settings,
    get_recorded_values,
    list_differences,
)
from scholar_jax.config.recorded import get_inherited_values, list_explicit_settings
from scholar_jax.config.settings import Settings
from scholar_jax.config.tables import parse_assignments
from scholar_jax.io.formats import CORPUS_FORMAT, compute_file_digest
from scholar_jax.io.input_files import list_files

INPUT_FILES = "the input files"


def list_input_sources(settings: Settings, data: str, test_data: str | None) -> dict[str, str]:
    """Return the path or glob of each input by role: `data`, `test_data` and the files that `settings` name."""
    sources = {"data": data, "test_data": test_data}
    for name in (*FILE_SETTINGS, *["document_embeddings"] * is_array_file(settings.document_embeddings)):
        if isinstance(value := getattr(settings, name), tuple):
            sources |= {f"{name}={column}": path for column, path in parse_assignments(value, name, "file").items()}
        else:
            sources[name] = value
    return {role: source for role, source in sources.items() if source}


def _list_identifying_files(source: str) -> tuple[Path | None, list[Path]]:
    """List the files of `source`. For a prepared corpus of version 2 or later, list only its checksum manifest."""
    root, paths = list_files(source)
    if root and root / CORPUS_FORMAT.manifest_name in paths:
        with CORPUS_FORMAT.open_manifest(root) as manifest:
            if manifest["format_version"] > 1:
                return root, [root / CORPUS_FORMAT.manifest_name]
    return root, paths


def compute_input_digest(sources: dict[str, str]) -> str:
    """Digest the whole content of `sources`, and each file's path within a directory, which gives its id and label."""
    digest = hashlib.sha256()
    for role, source in sorted(sources.items()):
        root, paths = _list_identifying_files(source)
        for path in paths:
            name = path.relative_to(root).as_posix() if root else ""
            digest.update(os.fsencode(f"{role}\0{name}\0{compute_file_digest(path)}\0"))
    return DIGEST_PREFIX + digest.hexdigest()


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """A run, as the manifest of its output directory holds it.

    Attributes:
        requested: The settings as the command gave them, and the digest of the input files.
        resolved: The same with the recipe's values, once the model is trained.
        explicit_settings: The release-dependent settings that the command gave.
    """

    requested: Identity
    resolved: Identity
    explicit_settings: list[str]

    @classmethod
    def from_settings(cls, settings: Settings, input_digest: str) -> "RunRecord":
        """Return the record of a new run of `settings` on the files with `input_digest`."""
        identity = describe_settings(settings) | {INPUT_FILES: input_digest}
        return cls(identity, identity, list_explicit_settings(settings))

    def with_resolved_settings(self, settings: Settings) -> "RunRecord":
        """Return a copy whose `resolved` identity has the values of the resolved `settings`."""
        return dataclasses.replace(self, resolved=self.resolved | describe_settings(settings))

    def inherit_settings(self, settings: Settings) -> Settings:
        """Return `settings` with this run's values for those that both leave unset."""
        values = get_inherited_values(settings, get_recorded_values(self.resolved), self.explicit_settings)
        return dataclasses.replace(settings, **values)

    def list_changes(self, settings: Settings, input_digest: str) -> list[str]:
        """Return the names of the `settings` that differ from this run's, and `INPUT_FILES` if `input_digest` does.

        Device settings are ignored.
        """
        identity = self.from_settings(self.inherit_settings(settings), input_digest).requested
        from_resolved = list_differences(self.resolved, identity)
        return [name for name in list_differences(self.requested, identity) if name in from_resolved]
