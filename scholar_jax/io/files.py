"""Paths, and atomic writes of files and directories, on a local disk or in a bucket.

A path in a bucket is a `BucketPath`, annotated as `Path`. Its modules are imported only for such a path.
"""

import ctypes
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard, TypeVar, cast

from scholar_jax.errors import ScholarError
from scholar_jax.io.temporary import get_scratch_directory, make_temporary_path

if TYPE_CHECKING:
    from scholar_jax.io.buckets import BucketPath

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+):/(/?)")  # pathlib reduces the two slashes to one
_BUCKET_SCHEMES = ("gs", "s3")
Result = TypeVar("Result")


def is_bucket_url(text: str) -> bool:
    """Return whether `text` starts with `gs://` or `s3://`."""
    return text.startswith(tuple(f"{scheme}://" for scheme in _BUCKET_SCHEMES))


def is_in_bucket(path: Path) -> "TypeGuard[BucketPath]":
    """Return whether `path`, which is from `to_path`, is in a bucket."""
    return not isinstance(path, Path)


def to_path(path: str | os.PathLike) -> Path:
    """Return a local `path` with `~` expanded, or the `BucketPath` of a `gs://` or `s3://` address. Nothing is read.

    Raises:
        ScholarError: `path` is another URL. The message omits it, since it may contain credentials.
    """
    text = os.fspath(path)
    if (match := _URL.match(text)) and (match[2] or not Path(f"{match[1]}:").is_dir()):
        if match[1] not in _BUCKET_SCHEMES:
            raise ScholarError(
                f"{match[1]}://... is a URL, but only local paths, gs:// and s3:// are supported. "
                "Mount or copy it, and give its path."
            )
        from scholar_jax.io.buckets import BucketPath

        return cast(Path, BucketPath.from_url(match[1], text[match.end() :]))
    if isinstance(path, Path) and not text.startswith("~"):
        return path  # a downloaded path keeps its class
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises on an unknown user)


def to_local_path(path: str | os.PathLike) -> Path:
    """Return a local path from which to read the file, directory or glob `path`. To write, use `to_path`.

    What is in a bucket is downloaded, once for as long as it does not change.
    """
    if is_in_bucket(parsed := to_path(path)):
        from scholar_jax.io.downloads import download_path

        return download_path(parsed)
    return parsed


def map_paths(function: Callable[[Path], Result], paths: Iterable[Path]) -> list[Result]:
    """Apply `function` to `paths`, concurrently if they are in a bucket."""
    if any(map(is_in_bucket, paths := list(paths))):
        from scholar_jax.io.buckets import map_concurrently

        return map_concurrently(function, paths)
    return list(map(function, paths))


def path_exists(path: Path) -> bool:
    """Return whether anything is at `path`, including a broken symbolic link."""
    return path.exists() if is_in_bucket(path) else os.path.lexists(path)


def has_content(path: Path) -> bool:
    """Return whether `path` exists and is not an empty directory."""
    if is_in_bucket(path):
        from scholar_jax.io.bucket_directories import list_committed_objects

        return path.exists() and (path.is_file() or bool(list_committed_objects(path)))
    return any(path.iterdir()) if path.is_dir() else path_exists(path)


def find_current_directory(directory: Path) -> Path:
    """Return where the files of `directory` are. That is elsewhere only while it is being replaced in a bucket."""
    if is_in_bucket(directory):
        from scholar_jax.io.bucket_directories import find_committed_files

        return cast(Path, find_committed_files(directory))
    return directory


def copy_directory(source: Path, destination: Path) -> None:
    """Copy the directory `source` to the new path `destination`."""
    if is_in_bucket(destination):
        from scholar_jax.io.bucket_directories import copy_path

        copy_path(source, destination)
    else:
        shutil.copytree(source, destination)


def remove_directory(directory: Path, *, ignore_errors: bool = False) -> None:
    """Delete `directory` and its contents. `ignore_errors` applies to a local one, as in `shutil.rmtree`."""
    if not is_in_bucket(directory):
        shutil.rmtree(directory, ignore_errors=ignore_errors)
    elif directory.exists():
        from scholar_jax.io.bucket_directories import replace_files

        replace_files(directory, {})


def _flush_to_disk(path: Path) -> None:
    if path.is_dir() and os.name == "nt":  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _exchange_paths(first: Path, second: Path) -> bool:
    """Atomically swap `first` and `second`. Return False where that is unsupported (Windows, NFS).

    `os.replace` cannot replace a non-empty directory, and between two renames a concurrent reader finds none.
    """
    if os.name != "posix":
        return False
    libc, at_fdcwd, exchange_flag = (
        ctypes.CDLL(None),
        -100,
        2,
    )  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(libc, "renameat2"):
        return libc.renameat2(at_fdcwd, bytes(first), at_fdcwd, bytes(second), exchange_flag) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(bytes(first), bytes(second), exchange_flag) == 0


def _get_previous_path(path: Path) -> Path:
    return path.with_name(f".previous-{path.name}")


def restore_directory(path: str | os.PathLike) -> None:
    """Restore the directory `path` if its replacement was killed between two renames. Call it before reading."""
    path = to_path(path).resolve()
    if not is_in_bucket(path) and not path.exists():
        with suppress(OSError):
            _get_previous_path(path).rename(path)


def replace_path(source: Path, destination: Path) -> None:
    """Durably rename the file or directory `source` to `destination`, atomically replacing any existing one."""
    if is_in_bucket(destination):
        from scholar_jax.io.bucket_directories import copy_path

        copy_path(source, destination)
        remove_directory(source) if source.is_dir() else source.unlink()
        return
    for path in [*source.rglob("*"), source]:
        _flush_to_disk(path)
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and destination.is_dir():
        destination = destination.resolve()
        previous = _get_previous_path(destination)
        shutil.rmtree(previous, ignore_errors=True)
        if _exchange_paths(source, destination):
            previous = source
        else:
            try:
                destination.rename(previous)
                source.rename(destination)
            finally:
                restore_directory(destination)
        _flush_to_disk(destination.parent)
        shutil.rmtree(previous, ignore_errors=True)
    else:
        source.replace(destination)
        _flush_to_disk(destination.parent)


@contextmanager
def remove_created_directories(path: Path) -> Iterator[None]:
    """If the block fails, remove `path` and its ancestors where the block created them and they are empty."""
    missing = [directory for directory in (path, *path.parents) if not (is_in_bucket(path) or directory.exists())]
    try:
        yield
    except BaseException:
        for directory in missing:
            with suppress(OSError):
                directory.rmdir()
        raise


@contextmanager
def create_temporary_directory(parent: Path, name: str = "outputs") -> Iterator[Path]:
    """Yield a new hidden directory in `parent`, with the suffix `name`. For a bucket, it is under `$TMPDIR`.

    It is deleted after the block, or by a later write if the process is killed.
    """
    parent = get_scratch_directory() if is_in_bucket(parent) else parent
    with remove_created_directories(parent):
        (path := make_temporary_path(parent / name)).mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def write_file_atomically(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to. The file replaces `path` if the block succeeds."""
    path = to_path(path).resolve()
    temporary_path = make_temporary_path(get_scratch_directory() / path.name if is_in_bucket(path) else path)
    try:
        yield temporary_path
        replace_path(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomically(path: str | os.PathLike) -> Iterator[Path]:
    """Yield an empty temporary directory. It replaces `path` if the block succeeds.

    An existing directory is deleted with all its contents, so the caller must check that it is replaceable.
    """
    path = to_path(path).resolve()
    restore_directory(path)
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{path} is a file, not a directory.")
    with create_temporary_directory(path.parent, path.name) as temporary_path:
        yield temporary_path
        if is_in_bucket(path):
            from scholar_jax.io.downloads import keep_as_download

            copy_directory(temporary_path, path)
            keep_as_download(temporary_path, path)
        else:
            replace_path(temporary_path, path)
