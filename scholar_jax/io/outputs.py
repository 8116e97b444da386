"""The policy for output directories: a command deletes only files that it wrote and that have not changed since.

A manifest records the digest of each file that a command wrote. Any other file with the name of an output makes the
command stop before it starts. If it is replaced nonetheless, it moves to a backup directory.
"""

import dataclasses
import itertools
import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.files import (
    copy_directory,
    create_temporary_directory,
    find_current_directory,
    has_content,
    is_in_bucket,
    map_paths,
    path_exists,
    remove_directory,
    replace_path,
    restore_directory,
    to_path,
)
from scholar_jax.io.formats import (
    OUTPUTS_FORMAT,
    compute_file_digest,
    find_stored_format,
)
from scholar_jax.io.legacy_outputs import list_legacy_outputs

CHECKPOINTS = "checkpoints"
_BACKUP_PREFIX = "backup-"
_WRITE_TEST = ".scholar_write_test"


@dataclasses.dataclass
class OutputRecord:
    """What one command wrote to a directory.

    Attributes:
        files: The digests that each relative path may have. There are two while it is being replaced, and none if a
            version 1 command wrote it.
        uses_local_model: Whether the files describe the model in the same directory.
        run: For `train`, the identity of the run. Empty while one run replaces another, and None for version 1.
    """

    files: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    uses_local_model: bool = False
    run: dict[str, Any] | None = None


def read_output_records(directory: Path) -> dict[str, OutputRecord]:
    """Return the record of each command that has written to `directory`."""
    records = {}
    if (directory / OUTPUTS_FORMAT.manifest_name).exists():
        with OUTPUTS_FORMAT.open_manifest(directory) as manifest:
            records = {command: OutputRecord(**record) for command, record in manifest["commands"].items()}
            for name in (name for record in records.values() for name in record.files):
                if Path(name).anchor or ".." in Path(name).parts or not Path(name).parts:
                    raise ValueError(f"{name!r} is not a path inside the directory")
    recorded_names = {name for record in records.values() for name in record.files}
    legacy_outputs = list_legacy_outputs(directory)
    for command, names in legacy_outputs.items():
        uses_local_model = command not in ("train", "search") and "train" in legacy_outputs
        files: dict[str, list[str]] = {name: [] for name in names if name not in recorded_names}
        records.setdefault(command, OutputRecord(files, uses_local_model))
    return records


def list_generated_paths(directory: Path) -> set[Path]:
    """Return the files and subdirectories of `directory` that commands wrote, which are never input documents."""
    records = read_output_records(directory)
    names = [name for record in records.values() for name in record.files] + [CHECKPOINTS] * ("train" in records)
    backups = directory.glob(f"{_BACKUP_PREFIX}[0-9]*") if records else ()
    return {directory / OUTPUTS_FORMAT.manifest_name, *backups, *(directory / name for name in names)}


def _compute_digest(path: Path) -> str:
    """Digest a file, or the data of a stored model, whose manifest changes when topics are named."""
    if path.is_file():
        return compute_file_digest(path)
    if (stored_format := find_stored_format(path)) is None:
        return "not an output"
    ignored_names = (stored_format.manifest_name, ".DS_Store")
    entries = sorted(x for x in find_current_directory(path).iterdir() if x.name not in ignored_names)
    return " ".join(map(_compute_digest, entries))


def _list_outputs(directory: Path) -> Iterator[Path]:
    """Yield the files below `directory`. A stored model is one output, since it is replaced as a whole."""
    for path in sorted(directory.iterdir()):
        if path.is_dir() and not find_stored_format(path):
            yield from _list_outputs(path)
        else:
            yield path


def _remove_output(path: Path, *, is_replaced: bool) -> None:
    if not path.is_dir():
        path.unlink()
    elif not is_replaced:
        remove_directory(path)


def _check_writable(directory: Path) -> None:
    ancestor = directory
    if not is_in_bucket(directory):
        ancestor = next(x for x in (directory.absolute(), *directory.absolute().parents) if x.exists())
    if ancestor.exists() and not ancestor.is_dir():
        raise ScholarError(f"{ancestor} is a file. --output_dir takes a directory.")
    if is_in_bucket(directory):  # permissions can only be tested by a request
        (directory / _WRITE_TEST).write_bytes(b"test")
        (directory / _WRITE_TEST).unlink()
    elif not os.access(ancestor, os.W_OK | os.X_OK):
        raise ScholarError(f"There is no permission to write in {ancestor}. Choose another --output_dir.")


def format_names(names: Collection[str]) -> str:
    """Return the first three of `names`, for a message."""
    return ", ".join(itertools.islice(names, 3)) + ", ..." * (len(names) > 3)


class OutputDirectory:
    """The outputs of one command in one directory.

    Args:
        path: The directory, local or in a bucket, which need not exist.
        command: The name of the command.
        overwrite: Whether the command may replace files other than its unchanged outputs.
        uses_local_model: Whether the outputs describe the model in `path`, and are removed when it is replaced.

    Raises:
        ScholarError: `path` cannot be written to.
    """

    def __init__(
        self, path: str | os.PathLike, command: str, *, overwrite: bool = False, uses_local_model: bool = False
    ) -> None:
        self.path, self.command, self.overwrite = to_path(path), command, overwrite
        self._uses_local_model = uses_local_model
        _check_writable(self.path)

    def read_record(self) -> OutputRecord | None:
        """Return the record of this command's earlier outputs, if there are any."""
        return read_output_records(self.path).get(self.command)

    def list_existing(self, names: Iterable[str]) -> list[str]:
        """Return the entries of `names` that exist in the directory. Empty subdirectories are ignored."""
        paths = {name: self.path / name for name in names}
        return list(itertools.compress(paths, map_paths(has_content, paths.values())))

    def _compute_digests(self, names: Collection[str]) -> dict[str, str]:
        return dict(zip(names, map_paths(_compute_digest, (self.path / name for name in names)), strict=True))

    def list_conflicts(self, names: Iterable[str]) -> list[str]:
        """Return the entries of `names` that exist, but that this command did not write or that have changed."""
        files = (self.read_record() or OutputRecord()).files
        existing = self.list_existing(names)
        digests = self._compute_digests([name for name in existing if files.get(name)])
        return [name for name in existing if name not in files or (files[name] and digests[name] not in files[name])]

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise `ScholarError` if writing `names` needs `overwrite` and it is not set."""
        if self.overwrite or not (conflicts := self.list_conflicts(names)):
            return
        files = (self.read_record() or OutputRecord()).files
        if unrecorded_names := [name for name in conflicts if name not in files]:
            raise self.make_overwrite_error(unrecorded_names, f"from something other than `{self.command}`")
        raise self.make_overwrite_error(conflicts, f"with changes made after `{self.command}` ran")

    def make_overwrite_error(self, names: Collection[str], origin: str) -> ScholarError:
        """Return the error that refuses to replace `names`. `origin` completes "already holds a.csv ..."."""
        return ScholarError(
            f"{self.path} already holds {format_names(names)} {origin}. "
            "Choose another --output_dir, or add --overwrite."
        )

    @contextmanager
    def open_staging_directory(self) -> Iterator[Path]:
        """Yield an empty directory to write outputs to. Whatever `commit` has not moved is deleted afterwards."""
        with create_temporary_directory(self.path) as staging_directory:
            yield staging_directory

    def commit(
        self,
        staging_directory: Path,
        *,
        run: dict[str, Any] | None = None,
        replaces_run: bool = False,
        replaces_model: bool = False,
        preserved_names: Collection[str] = (),
    ) -> None:
        """Make the staged files this command's outputs, and remove its earlier ones.

        Every step is atomic: a rename, an upload or a deletion. Earlier outputs are removed first, except for a model,
        which is swapped. An interruption therefore leaves one complete model, and no table of another model.

        Args:
            staging_directory: The directory from `open_staging_directory`.
            run: The identity of the `train` run that the files belong to.
            replaces_run: Whether the earlier outputs belong to another run.
            replaces_model: Whether to also remove the outputs that other commands derived from the earlier model.
            preserved_names: Earlier outputs to move to the backup directory even if they are unchanged.
        """
        paths = _list_outputs(staging_directory)
        staged = {path.relative_to(staging_directory).as_posix(): _compute_digest(path) for path in paths}
        for name in staged:
            restore_directory(self.path / name)
        records = read_output_records(self.path)
        command_record = records.setdefault(self.command, OutputRecord())
        obsolete = [
            x for x, record in records.items() if x == self.command or (replaces_model and record.uses_local_model)
        ]
        names = self.list_existing({*staged, *(name for command in obsolete for name in records[command].files)})
        digests = self._compute_digests(sorted(names))
        removed, backed_up, modified = [], [], []
        for name, digest in digests.items():
            owners = {command: record.files[name] for command, record in records.items() if name in record.files}
            writers = [command for command, recorded_digests in owners.items() if digest in recorded_digests]
            is_disposable = digest == staged.get(name) or self.command in writers or (self.overwrite and writers)
            if is_disposable and name not in preserved_names:
                removed.append(name)
            elif name in staged or writers or not all(owners.values()):
                backed_up.append(name)
            else:
                modified.append(name)

        # Until the last rename, either version of a file is this command's, and neither run owns the directory.
        for name, digest in staged.items():
            if command_record.files.get(name) != [] or name not in digests:
                command_record.files[name] = [*command_record.files.get(name, ()), digest]
        command_record.run = {} if replaces_run else run
        self._write_records(records)
        self._back_up_files(backed_up)
        sources = {self.path / name: staging_directory / name for name in staged}
        map_paths(lambda path: _remove_output(path, is_replaced=path in sources), (self.path / x for x in removed))
        model_paths = [path for path, source in sources.items() if source.is_dir()]
        for destinations in (model_paths, [path for path in sources if path not in model_paths]):
            map_paths(lambda path: replace_path(sources[path], path), destinations)
        records = {command: record for command, record in records.items() if command not in obsolete}
        for record in records.values():
            record.files = {name: value for name, value in record.files.items() if name not in staged}
        files = {name: [digest] for name, digest in staged.items()}
        self._write_records(records | {self.command: OutputRecord(files, self._uses_local_model, run)})
        for parent in {(self.path / name).parent for name in digests} - {self.path}:
            with suppress(OSError):  # not empty
                parent.rmdir()
        if modified:
            message = f"Left {format_names(modified)} in {self.path}: modified by hand, and not part of these results."
            warnings.warn(message, ScholarWarning, stacklevel=2)

    def _write_records(self, records: dict[str, OutputRecord]) -> None:
        commands = {command: vars(record) for command, record in records.items() if record.files}
        if commands:
            OUTPUTS_FORMAT.write_manifest(self.path, {"commands": commands})
        else:
            (self.path / OUTPUTS_FORMAT.manifest_name).unlink(missing_ok=True)

    def _back_up_files(self, names: Collection[str]) -> None:
        if not names:
            return
        candidates = (self.path / f"{_BACKUP_PREFIX}{number}" for number in itertools.count(1))
        backup_directory = next(path for path in candidates if not path_exists(path))
        # Copies come first, since they can fail on a full disk. A model stays in place until it is exchanged.
        for name in sorted(names, key=lambda name: not (self.path / name).is_dir()):
            source, destination = self.path / name, backup_directory / name
            destination.parent.mkdir(parents=True, exist_ok=True)
            if find_stored_format(source):
                copy_directory(source, destination)
            elif is_in_bucket(source):
                replace_path(source, destination)
            else:
                source.rename(destination)
        message = f"Moved the earlier {format_names(names)} to {backup_directory}."
        warnings.warn(message, ScholarWarning, stacklevel=3)
