"""Local copies of inputs in buckets. Readers pass over a file several times, and a prepared corpus is memory-mapped.

A copy is reused until the listing of its objects changes, and is deleted when the process exits.
"""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fsspec.utils import glob_translate

from scholar_jax.errors import StorageError
from scholar_jax.io.bucket_directories import list_committed_objects
from scholar_jax.io.buckets import BucketPath, StoredObject, map_concurrently
from scholar_jax.io.temporary import get_scratch_directory

_MAX_ATTEMPTS = 5
_WILDCARD = re.compile(r"[*?\[]")
# The files by which `list_files` recognizes outputs among the matches of a glob.
_OUTPUT_MARKER = re.compile(r"(.*/)?(scholar_\w+\.json|model\.json|arrays\.npz|\w+\.flags)")
_COPY_ROOT = re.compile(r".*?[/\\]download-\w+[/\\](gs|s3)[/\\]")


class DownloadedPath(type(Path())):  # type: ignore[misc]
    """A path in a local copy. `str` and `os.fspath` give the local path, and an f-string the address, for messages."""

    def __format__(self, format_spec: str) -> str:
        return format(_COPY_ROOT.sub(r"\1://", self.as_posix(), count=1), format_spec)


class _Copy(NamedTuple):
    root: Path
    objects: Mapping[str, StoredObject] | None  # None until the copy is complete


_copies: dict[tuple[int, BucketPath], _Copy] = {}  # by process id and address
_lock = threading.Lock()


def _list_glob_matches(path: BucketPath) -> tuple[BucketPath, dict[str, StoredObject]]:
    literal_key = _WILDCARD.split(path.key)[0]
    root_key, _, prefix = literal_key.rpartition("/")
    root = BucketPath.from_url(path.scheme, root_key)
    parts = (part if part == "**" else re.sub(r"\*+", "*", part) for part in path.relative_to(root).parts)
    pattern = "/".join(parts)
    matcher = re.compile(f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}")
    objects = root.list_objects(prefix) | (root.list_objects("scholar_") if prefix else {})
    return root, {name: x for name, x in objects.items() if matcher.match(name) or _OUTPUT_MARKER.fullmatch(name)}


def _list_inputs(path: BucketPath) -> tuple[BucketPath, dict[str, StoredObject]]:
    """Return a directory, and the objects below it that a reader of the file, directory or glob `path` needs."""
    if stored := path.find_object():
        objects = {path.name: stored}
        if path.suffix == ".npz":  # a split in the authors' format has its vocabulary, ids and metadata beside it
            objects = path.parent.list_objects(f"{path.stem}.") | path.parent.list_objects("train.vocab.") | objects
        return path.parent, objects
    root, objects = path, list_committed_objects(path)
    if not objects and _WILDCARD.search(path.key):
        root, objects = _list_glob_matches(path)
    # Some tools mark a directory with an empty object. No reader opens hidden files, which include names with "..".
    directories = {str(parent) for name in objects for parent in PurePosixPath(name).parents}
    return root, {
        name: x for name, x in objects.items() if name not in directories and not re.search(r"(^|[/\\])\.", name)
    }


def _get_local_path(root: Path, path: BucketPath) -> DownloadedPath:
    return DownloadedPath(root, path.scheme, path.key)


def _create_root() -> Path:
    return Path(tempfile.mkdtemp(prefix="download-", dir=get_scratch_directory()))


def _register_copy(path: BucketPath, copy: _Copy) -> None:
    if earlier := _copies.get((os.getpid(), path)):
        shutil.rmtree(earlier.root, ignore_errors=True)
    _copies[os.getpid(), path] = copy


def _try_download(path: BucketPath) -> _Copy | None:
    """Return a current copy of `path`, or None if one of its objects changed during the download."""
    directory, objects = _list_inputs(path)
    if (copy := _copies.get((os.getpid(), path))) and copy.objects == objects:
        return copy
    _register_copy(path, copy := _Copy(_create_root(), None))  # the next attempt deletes an incomplete copy
    local_directory = _get_local_path(copy.root, directory)
    with suppress(FileNotFoundError):
        map_concurrently(lambda name: path.download_object(objects[name], Path(f"{local_directory!s}/{name}")), objects)
        if not objects or objects.items() <= _list_inputs(path)[1].items():
            _copies[os.getpid(), path] = copy._replace(objects=objects)
            return copy
    return None


def download_path(path: BucketPath) -> Path:
    """Return the local path that corresponds to the file, directory or glob `path`, after downloading its objects.

    If nothing is at `path`, the result does not exist.
    """
    with _lock:
        for _ in range(_MAX_ATTEMPTS):
            if copy := _try_download(path):
                return _get_local_path(copy.root, path)
    raise StorageError(f"{path} changed during each of {_MAX_ATTEMPTS} downloads. Wait until its writer has finished.")


def keep_as_download(directory: Path, path: BucketPath) -> None:
    """Move the local `directory`, which has just been uploaded to `path`, to where `download_path` reuses it."""
    with _lock:
        copy = _Copy(_create_root(), _list_inputs(path)[1])
        (local_path := _get_local_path(copy.root, path)).parent.mkdir(parents=True)
        directory.rename(local_path)
        _register_copy(path, copy)
