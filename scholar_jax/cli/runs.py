"""The output directory of `train`: its run identity, its checkpoint directory and the replacement of results."""

import dataclasses
import hashlib
import json
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scholar_jax.cli.custom_code import compute_custom_code_digest
from scholar_jax.cli.directories import generate_default_paths, write_flag_file
from scholar_jax.cli.flags import Flags, Sections, format_flag_line, make_paths_absolute
from scholar_jax.cli.legacy_runs import read_legacy_run
from scholar_jax.cli.sources import get_data_name, get_data_paths
from scholar_jax.config.commands import OutputOptions
from scholar_jax.config.identity import describe_settings, list_differences
from scholar_jax.config.settings import Settings
from scholar_jax.errors import ScholarError, ScholarWarning, StorageError
from scholar_jax.io.files import (
    has_content,
    remove_created_directories,
    remove_directory,
    replace_path,
    restore_directory,
    to_path,
)
from scholar_jax.io.formats import LATEST_CHECKPOINT, MODEL_FORMAT, OUTPUTS_FORMAT, VERSION_1_OVERWRITTEN
from scholar_jax.io.legacy_outputs import get_flag_file_name
from scholar_jax.io.outputs import CHECKPOINTS, OutputDirectory, read_output_records
from scholar_jax.workflows.run_record import INPUT_FILES, RunRecord, compute_input_digest, list_input_sources

MODEL, RUN_FLAGS = "model", get_flag_file_name("train")
_PENDING_PREFIX = "overwrite-"  # of the checkpoints of a run that has not yet replaced another


class RunDirectory:
    """The output directory of one `train` command. The constructor checks it, and changes nothing in it.

    Two commands are the same run if they fit the same settings to the same files, on whatever devices.

    Args:
        flags: The command's flags.
        sections: The sections that declare them.
        output_names: The files and directories that the command may write.

    Attributes:
        path: --output_dir; or else the directory of this run's earlier attempt under runs/, or a new one.
        settings: The command's settings, with the unset ones as an earlier attempt recorded them.
        is_repeated: Whether the directory holds an earlier attempt of this run.
        checkpoint_dir: Where this run saves checkpoints.

    Raises:
        ScholarError: The directory holds another run or other files, and --overwrite is not given.
    """

    def __init__(self, flags: Flags, sections: Sections, output_names: Collection[str]) -> None:
        self._flags, self._sections, self._requested = flags, sections, flags.get(Settings)
        self._sources = list_input_sources(self._requested, *get_data_paths(flags))
        self._file_digest, options = compute_input_digest(self._sources), flags.get(OutputOptions)
        self._input_digest = self._file_digest + compute_custom_code_digest(flags)
        defaults = (x for x in generate_default_paths(get_data_name(flags)) if not x.exists() or self._find_attempt(x))
        self._outputs = OutputDirectory(options.output_dir or next(defaults), "train", overwrite=options.overwrite)
        self.path = self._outputs.path
        restore_directory(self.path / MODEL)
        attempt = self._find_attempt(self.path)
        self.is_repeated = attempt is not None
        self._record = attempt or RunRecord.from_settings(self._requested, self._input_digest)
        self.settings = attempt.inherit_settings(self._requested) if attempt else self._requested
        self._replaces_results = self._check_replaceable(output_names)
        self._initial_run = self._read_recorded_run()
        self.checkpoint_dir = self._choose_checkpoint_dir()

    def _read_run(self, path: Path) -> RunRecord | None:
        if (record := read_output_records(path).get("train")) is None:
            return None
        if record.run is None:
            return read_legacy_run(path / RUN_FLAGS, self._sections, self._requested, self._sources, self._input_digest)
        try:
            return RunRecord(**record.run) if record.run else None
        except TypeError as error:
            raise OUTPUTS_FORMAT.make_damage_error(path, error) from None

    def _find_attempt(self, path: Path) -> RunRecord | None:
        run = self._read_run(path)
        return run if run and not run.list_changes(self._requested, self._input_digest) else None

    def _read_recorded_run(self) -> dict | None:
        record = self._outputs.read_record()
        return record.run if record else None

    def _describe_changes(self) -> str:
        if (run := self._read_run(self.path)) is None:
            return "it was interrupted while it replaced another"
        changes, values = run.list_changes(self._requested, self._input_digest), vars(self._requested)
        if names := [name for name in changes if name != INPUT_FILES]:
            lines = [format_flag_line(name, values[name]) for name in names if values.get(name) is not None]
            return f"it did not have {' '.join(lines[:6])}" if lines else f"it also had --{names[0]}"
        if run.requested.get(INPUT_FILES, "").startswith(self._file_digest):
            return "--parts or --optimizer differs"
        return "the input files differ" + ", or it had a further flag" * (self._read_recorded_run() is None)

    def _check_replaceable(self, output_names: Collection[str]) -> bool:
        """Raise `ScholarError` if files would be lost. Return whether the directory holds another run's results."""
        outputs, record = self._outputs, self._outputs.read_record()
        names = [] if self.is_repeated else [*(record.files if record else ()), *output_names, CHECKPOINTS]
        results = outputs.list_existing(name for name in dict.fromkeys(names) if name != RUN_FLAGS)
        if record and results and not outputs.overwrite:
            origin = f"from a run with other settings or data ({self._describe_changes()})"
            raise outputs.make_overwrite_error(results, origin)
        outputs.check_replaceable([*output_names, RUN_FLAGS])
        MODEL_FORMAT.check_replaceable(self.path / MODEL)
        checkpoints = self.path / CHECKPOINTS
        is_foreign = not record and CHECKPOINTS in results
        if is_foreign and (
            checkpoints.is_file() or {*checkpoints.iterdir()} - {*checkpoints.glob(f"{_PENDING_PREFIX}*")}
        ):
            raise ScholarError(f"{checkpoints} is not from `train`. Choose another --output_dir.")
        return bool(results)

    def _choose_checkpoint_dir(self) -> Path:
        """Return a checkpoint directory that is separate from that of any run still to be replaced."""
        default, requested_dir = self.path / CHECKPOINTS, self._requested.checkpoint_dir
        if requested_dir and to_path(requested_dir).resolve() != default.resolve():
            return to_path(requested_dir)
        identity = describe_settings(self._requested)
        # Only values that differ from the defaults count, so that a new setting does not change the name.
        changed = {name: identity.get(name) for name in list_differences(describe_settings(Settings()), identity)}
        digest = hashlib.sha256(json.dumps([changed, self._input_digest], sort_keys=True).encode()).hexdigest()
        pending = default / f"{_PENDING_PREFIX}{digest[:16]}"
        return pending if self._replaces_results or pending.exists() else default

    def _write_run_flags(self, directory: Path, settings: Settings) -> None:
        """Write every setting. With the recipe's values filled in, the file names the same run as the command does."""
        flags = self._flags
        values = {name: value for section in self._sections for name, value in vars(flags.get(section)).items()}
        values |= vars(settings) | {"output_dir": str(self.path), "checkpoint_dir": self._requested.checkpoint_dir}
        if not values["test_data"] and "test_data" in flags.given:
            values["test_data"] = ""  # disables the data set's default test split
        write_flag_file(directory, "train", make_paths_absolute(values))

    @contextmanager
    def claim(self) -> Iterator[Path]:
        """Record a new run in a directory without results, and yield a staging directory for `commit`.

        If the block fails before there is a checkpoint or a model, the record is removed again.
        """
        is_new = not (self.is_repeated or self._replaces_results)
        with remove_created_directories(self.path), self._outputs.open_staging_directory() as staging_directory:
            try:
                if is_new:
                    self._write_run_flags(staging_directory, self.settings)
                    self._outputs.commit(staging_directory, run=vars(self._record))
                    self._initial_run = self._read_recorded_run()
                yield staging_directory
            except BaseException as error:
                if is_new and not isinstance(error, StorageError):  # further requests would only fail after retries
                    self._remove_record_without_results()
                raise

    def _remove_record_without_results(self) -> None:
        with suppress(OSError, StorageError):
            has_results = self._outputs.list_existing([MODEL, CHECKPOINTS])
            if not has_results and self._read_recorded_run() == self._initial_run:
                with self._outputs.open_staging_directory() as empty_directory:
                    self._outputs.commit(empty_directory)

    def commit(
        self, staging_directory: Path, settings: Settings, *, has_same_topics: bool, preserve_model: bool
    ) -> None:
        """Replace the directory's results with the staged ones.

        Args:
            staging_directory: The directory from `claim`, which holds the model.
            settings: The settings of the trained model.
            has_same_topics: Whether the earlier model had the same topics, so that other commands' outputs still apply.
            preserve_model: Whether to move the earlier model to a backup directory.
        """
        if self._read_recorded_run() != self._initial_run and not self._find_attempt(self.path):
            raise ScholarError(f"Another run took {self.path} during training. Give each run its own --output_dir.")
        self._write_run_flags(staging_directory, settings)
        record = dataclasses.asdict(self._record.with_resolved_settings(settings))
        checkpoints = self.path / CHECKPOINTS
        if self._replaces_results:
            self._remove_other_checkpoints()
        preserved_names = [MODEL] * preserve_model
        self._outputs.commit(
            staging_directory,
            run=record,
            replaces_run=self._replaces_results,
            replaces_model=not has_same_topics,
            preserved_names=preserved_names,
        )
        if self.checkpoint_dir.parent == checkpoints and self.checkpoint_dir.name.startswith(_PENDING_PREFIX):
            if has_content(latest := self.checkpoint_dir / LATEST_CHECKPOINT):
                replace_path(latest, checkpoints / LATEST_CHECKPOINT)
            remove_directory(self.checkpoint_dir, ignore_errors=True)
        with suppress(OSError):  # not empty
            checkpoints.rmdir()
        if (abandoned := self.path / VERSION_1_OVERWRITTEN).exists():
            message = f"{abandoned} holds results that an interrupted --overwrite of an earlier release set aside."
            warnings.warn(message, ScholarWarning, stacklevel=2)

    def _remove_other_checkpoints(self) -> None:
        checkpoints = self.path / CHECKPOINTS
        restore_directory(checkpoints / LATEST_CHECKPOINT)
        remove_directory(checkpoints / LATEST_CHECKPOINT, ignore_errors=True)
        for path in set(checkpoints.glob(f"{_PENDING_PREFIX}*")) - {self.checkpoint_dir}:
            remove_directory(path / LATEST_CHECKPOINT, ignore_errors=True)  # in a bucket, atomic for its readers
            remove_directory(path, ignore_errors=True)
