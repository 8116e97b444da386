"""Listing and opening the files of a path, a directory or a glob."""

import codecs
import glob
import importlib
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from scholar_jax.errors import ScholarError
from scholar_jax.io.files import to_local_path
from scholar_jax.io.formats import CHECKPOINT_PREFIX, find_stored_format
from scholar_jax.io.outputs import list_generated_paths

_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_COMPRESSED_SUFFIXES = {*_COMPRESSORS, ".zst", ".zip"}


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix of `path` without a compression suffix: `.csv` for `a.CSV.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED_SUFFIXES else path).suffix.lower()


def _is_data_name(name: str) -> bool:
    # Exclude hidden files, Excel's lock files, and the metadata files of macOS and Spark.
    return not name.startswith((".", "~$")) and name not in ("__MACOSX", "_SUCCESS", "_metadata", "_common_metadata")


def _exclude_generated(root: Path, files: set[Path]) -> set[Path]:
    """Return `files` without the outputs, models and prepared corpora that commands wrote below `root`."""

    @cache
    def get_excluded(directory: Path) -> set[Path] | None:
        """Return the generated paths that `directory` and its ancestors record, or None if it is one itself."""
        if directory == root or directory == directory.parent:
            return list_generated_paths(directory)
        inherited = get_excluded(directory.parent)
        is_stored = directory.name.startswith(CHECKPOINT_PREFIX) or find_stored_format(directory)
        if inherited is None or directory in inherited or is_stored:
            return None
        return inherited | list_generated_paths(directory)

    return {file for file in files if (excluded := get_excluded(file.parent)) is not None and file not in excluded}


def list_files(source: str | os.PathLike[str]) -> tuple[Path | None, list[Path]]:
    """List the input files of a source, excluding hidden files and the commands' outputs.

    Args:
        source: A file, a directory or a glob.

    Returns:
        The directory that contains them (None if `source` is a file), and the sorted files.

    Raises:
        ScholarError: No file matches.
    """
    path = to_local_path(source)
    path_type = type(path)  # a downloaded path is formatted as its address
    if path.is_file():
        return None, [path]
    if path.is_dir():
        root, matches = path, [path]
    else:
        matches = [path_type(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not matches:
            raise ScholarError(f"No file or directory matches {os.fspath(source)!r}.")
        root = next(parent for parent in path.parents if glob.escape(str(parent)) == str(parent))
    files = {match for match in matches if match.is_file() and _is_data_name(match.name)}
    for match in matches:
        for directory, subdirectories, names in os.walk(match):
            subdirectories[:] = filter(_is_data_name, subdirectories)
            files.update(path_type(directory, name) for name in names if _is_data_name(name))
    if not (files := _exclude_generated(root, files)):
        raise ScholarError(f"{source} holds no files.")
    return root, sorted(files)


def make_encoding_error(path: Path, encoding: str) -> ScholarError:
    """Return the error for a file at `path` that cannot be decoded as `encoding`."""
    return ScholarError(
        f"{path} is not {encoding} text. Give its encoding with --encoding, such as cp1252 (Windows) or utf-16."
    )


def _open_bytes(path: Path, stack: ExitStack) -> Any:
    suffix = path.suffix.lower()
    if suffix in _COMPRESSORS:
        return importlib.import_module(_COMPRESSORS[suffix]).open(path)
    if suffix == ".zst":
        import pyarrow as pa

        return pa.input_stream(path, compression="zstd")
    if suffix == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        members = [name for name in archive.namelist() if name[-1] != "/" and all(map(_is_data_name, name.split("/")))]
        if len(members) != 1:
            raise ScholarError(f"{path} holds {len(members)} files. Extract it, and pass the directory.")
        return archive.open(members[0])
    return path.open("rb")


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open the possibly compressed file `path` in `encoding`, without translating line ends.

    Decoding and I/O errors inside the block become a `ScholarError` that names the file.
    """
    import lzma

    try:
        codec = codecs.lookup(encoding).name
    except LookupError:
        raise ScholarError(f"--encoding={encoding} is not a known encoding.") from None
    try:
        with ExitStack() as stack:
            stream = io.TextIOWrapper(_open_bytes(path, stack), "utf-8-sig" if codec == "utf-8" else codec, newline="")
            yield stack.enter_context(stream)
    except UnicodeError:
        raise make_encoding_error(path, encoding) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ScholarError(f"Cannot read {path}: {error}") from None
