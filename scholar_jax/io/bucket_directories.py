"""Atomic replacement of a directory in a bucket, which has no rename.

1. The new files are uploaded to `.pending/files/` in the directory.
2. `.pending/manifest.json` is written. This is the commit: while it exists, readers use `.pending/files/`.
3. The service copies the files to their final names, the other earlier files are deleted, and then the manifest.

A writer first completes or discards what a killed one left. Once it has finished, the layout is the local one.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from scholar_jax.errors import StorageError
from scholar_jax.io.buckets import PENDING, BucketPath, StoredObject, map_concurrently

_MANIFEST, _FILES = f"{PENDING}/manifest.json", f"{PENDING}/files"


def _select_pending(directory: BucketPath, objects: Mapping[str, StoredObject]) -> dict[str, StoredObject] | None:
    """Return the files of a committed replacement by final name, or None if the listing `objects` has no whole one."""
    if _MANIFEST in objects:
        with suppress(FileNotFoundError, KeyError):
            names = json.loads((directory / _MANIFEST).read_bytes())["files"]
            return {name: objects[f"{_FILES}/{name}"] for name in names}
    return None


def list_committed_objects(directory: BucketPath) -> dict[str, StoredObject]:
    """Return the current files of `directory` by relative name, even during its replacement."""
    objects = directory.list_objects()
    if (pending := _select_pending(directory, objects)) is not None:
        return pending
    return {name: stored for name, stored in objects.items() if not name.startswith(f"{PENDING}/")}


def find_committed_files(directory: BucketPath) -> BucketPath:
    """Return the directory that holds the current files of `directory`."""
    return directory / _FILES if (directory / _MANIFEST).exists() else directory


def _finish_replacement(directory: BucketPath) -> bool:
    """Complete a committed replacement of `directory` and return True, or discard an uncommitted one."""
    objects = directory.list_objects()
    pending_names = {name for name in objects if name.startswith(f"{PENDING}/")}
    if (pending := _select_pending(directory, objects)) is not None:
        map_concurrently(lambda name: (directory / name).copy_from(directory / _FILES / name), pending)
        map_concurrently(lambda name: (directory / name).unlink(), objects.keys() - pending_names - pending.keys())
    for names in (pending_names & {_MANIFEST}, pending_names - {_MANIFEST}):
        map_concurrently(lambda name: (directory / name).unlink(), names)
    return pending is not None


def replace_files(directory: BucketPath, sources: Mapping[str, Path | BucketPath]) -> None:
    """Atomically replace all the files of a directory.

    Args:
        directory: The directory, which need not exist.
        sources: A local file or an object for each relative name. If empty, the directory is deleted.

    Raises:
        StorageError: A request failed. The directory holds either all the earlier files or all the new ones.
    """
    _finish_replacement(directory)
    map_concurrently(lambda name: (directory / _FILES / name).copy_from(sources[name]), sources)
    # In a thread, so that a signal cannot leave the request running while the caller starts another replacement.
    map_concurrently((directory / _MANIFEST).write_bytes, [json.dumps({"files": sorted(sources)}).encode()])
    if not _finish_replacement(directory):
        raise StorageError(f"Another process wrote to {directory} at the same time. Give each its own directory.")


def copy_path(source: Path | BucketPath, destination: BucketPath) -> None:
    """Atomically replace `destination` with a copy of `source`: a file or directory, local or in the same service."""
    if not source.is_dir():
        destination.copy_from(source)
    elif isinstance(source, BucketPath):
        root = find_committed_files(source)
        replace_files(destination, {name: root / name for name in list_committed_objects(source)})
    else:
        files = (path for path in source.rglob("*") if path.is_file())
        replace_files(destination, {path.relative_to(source).as_posix(): path for path in files})
