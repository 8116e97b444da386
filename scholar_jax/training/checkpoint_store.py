"""Checkpoints on disk, through orbax, which is imported only once there is a checkpoint to read or write."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jax
from etils import epath

from scholar_jax.errors import ScholarError, StorageError
from scholar_jax.io.files import (
    is_in_bucket,
    remove_created_directories,
    restore_directory,
    to_local_path,
    to_path,
    write_directory_atomically,
)
from scholar_jax.io.formats import CHECKPOINT_FORMAT, CHECKPOINT_PREFIX, LATEST_CHECKPOINT

(_ARRAYS,), _MANIFEST = CHECKPOINT_FORMAT.data_names, "manifest"  # the two items of a checkpoint
_RECOVERY_ADVICE = "Any earlier checkpoint is intact, and the same command resumes from it."


@contextmanager
def _import_orbax() -> Iterator[tuple[Any, Any]]:
    """Yield orbax and its options for this process alone: every host has the whole state, so one can write it."""
    import orbax.checkpoint as ocp

    process, logger = jax.process_index(), logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True  # its threads log a traceback for each error that it raises
    try:
        yield ocp, ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    finally:
        logger.disabled = was_disabled


def _describe_error(error: Exception) -> str:
    """Return the cause of `error`, without the details that orbax's storage layer appends."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    code = re.search(r"os_error_code='(\d+)'", text)
    return os.strerror(int(code[1])) if code else text.partition("\n")[0][:200]


class CheckpointStore:
    """The latest checkpoint in a directory: a JSON manifest and a tree of arrays.

    The manager's numbered directories are in `latest/`. Format version 1 has its manifest and arrays directly there.
    For a bucket, orbax works on a local copy of `latest/`, which is replaced as a whole.

    Args:
        checkpoint_dir: A directory, local or in a bucket, which need not exist.
    """

    def __init__(self, checkpoint_dir: str | os.PathLike) -> None:
        self.directory = to_path(checkpoint_dir).resolve()
        if self.directory.is_file():
            raise ScholarError(f"checkpoint_dir must be a directory, but {self.directory} is a file.")
        self._latest = self.directory / LATEST_CHECKPOINT

    def _find_items(self) -> tuple[epath.Path, epath.Path] | None:
        """Return the directories of the latest whole checkpoint's manifest and arrays, if there is one."""
        restore_directory(self._latest)
        if not (root := epath.Path(to_local_path(self._latest))).exists():
            return None
        with _import_orbax() as (ocp, _):
            name_format = ocp.step.standard_name_format(step_prefix=CHECKPOINT_PREFIX)
            latest = ocp.step.latest_step_metadata(root, name_format)
        if latest:
            return latest.path / _MANIFEST, latest.path / _ARRAYS
        has_other_files = any(not path.name.startswith(CHECKPOINT_PREFIX) for path in root.iterdir())
        return (root, root / _ARRAYS) if has_other_files else None

    @contextmanager
    def open_manifest(self) -> Iterator[dict[str, Any] | None]:
        """Yield the latest manifest, or None if there is none. A failure in the block is reported as damage."""
        with CHECKPOINT_FORMAT.report_damage(self.directory):
            items = self._find_items()
            yield CHECKPOINT_FORMAT.read_manifest(Path(items[0])) if items else None

    def restore_arrays(self) -> Any:
        """Return the arrays of the latest checkpoint, which must exist."""
        items = self._find_items()
        assert items is not None
        with _import_orbax() as (ocp, options):
            handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options)
            try:
                return handler.restore(items[1])
            finally:
                handler.close()

    def save_checkpoint(self, content: Mapping[str, Any], arrays: Any) -> None:
        """Save a checkpoint, and then delete the earlier one.

        Args:
            content: The manifest's content, as plain JSON.
            arrays: A tree of NumPy arrays, none of them empty.

        Raises:
            ScholarError: The write failed. The earlier checkpoint is intact.
        """
        try:
            with self._open_for_writing() as root, _import_orbax() as (ocp, options):
                try:
                    self._save_with_manager(ocp, options, root, CHECKPOINT_FORMAT.make_manifest(content), arrays)
                finally:  # what this or a killed save left incomplete
                    for path in root.glob(f"{CHECKPOINT_PREFIX}*{ocp.step.TMP_DIR_SUFFIX}*"):
                        with suppress(OSError):
                            path.rmtree()
        except StorageError as error:
            raise StorageError(f"{error} {_RECOVERY_ADVICE}") from None
        except (OSError, ValueError) as error:  # the second is how orbax reports a full disk
            raise ScholarError(
                f"Could not write a checkpoint to {self.directory}: {_describe_error(error)}. {_RECOVERY_ADVICE}"
            ) from None
        if (version_1_manifest := root / CHECKPOINT_FORMAT.manifest_name).exists():
            with suppress(OSError):
                (root / _ARRAYS).rmtree()
            version_1_manifest.unlink()

    @contextmanager
    def _open_for_writing(self) -> Iterator[epath.Path]:
        """Yield the local directory for the manager. For a bucket, it is uploaded if the block succeeds."""
        if is_in_bucket(self._latest):
            with write_directory_atomically(self._latest) as directory:
                yield epath.Path(directory)
        else:
            with remove_created_directories(self._latest):
                self._latest.mkdir(parents=True, exist_ok=True)
                yield epath.Path(self._latest)

    def _save_with_manager(
        self, ocp: Any, multiprocessing: Any, root: epath.Path, manifest: dict[str, Any], arrays: Any
    ) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            step_prefix=CHECKPOINT_PREFIX,
            create=False,
            enable_async_checkpointing=False,
            multiprocessing_options=multiprocessing,
        )
        handlers = {
            _MANIFEST: ocp.JsonCheckpointHandler(
                CHECKPOINT_FORMAT.manifest_name, multiprocessing_options=multiprocessing
            ),
            _ARRAYS: ocp.PyTreeCheckpointHandler(multiprocessing_options=multiprocessing),
        }
        items = ocp.args.Composite(**{_MANIFEST: ocp.args.JsonSave(manifest), _ARRAYS: ocp.args.PyTreeSave(arrays)})
        with ocp.CheckpointManager(root, options=options, item_handlers=handlers) as manager:
            manager.save((manager.latest_step() or 0) + 1, args=items, force=True)
