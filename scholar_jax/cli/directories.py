"""A command's output directory, and the flag file that records the command in it."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scholar_jax.cli.flags import Flags, format_flag_file
from scholar_jax.cli.outputs import write_text
from scholar_jax.cli.sources import get_data_name
from scholar_jax.config.commands import OutputOptions
from scholar_jax.io.files import to_path
from scholar_jax.io.legacy_outputs import get_flag_file_name
from scholar_jax.io.outputs import OutputDirectory


def generate_default_paths(name: str) -> Iterator[Path]:
    """Yield the candidate output directories for `name`: runs/name, runs/name-2, and so on."""
    return (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))


def open_output_directory(flags: Flags, command: str, names: Iterable[str] = ()) -> OutputDirectory:
    """Choose the output directory and check it. Nothing in it is changed.

    Args:
        flags: The command's flags. Without --output_dir, the directory is a new one under runs/.
        command: The command's name.
        names: The files that the command is certain to write.

    Returns:
        The directory.
    """
    options, model_dir = flags.get(OutputOptions), flags.given.get("model_dir")
    defaults = generate_default_paths(f"{get_data_name(flags)}-{command}")
    path = to_path(options.output_dir or next(path for path in defaults if not path.exists()))
    uses_local_model = bool(model_dir) and to_path(str(model_dir)).resolve() in (
        path.resolve(),
        (path / "model").resolve(),
    )
    outputs = OutputDirectory(path, command, overwrite=options.overwrite, uses_local_model=uses_local_model)
    outputs.check_replaceable(names)
    return outputs


def write_flag_file(directory: Path, command: str, values: Mapping[str, Any]) -> None:
    """Write the flag file of `command` to `directory`, with all `values` but `overwrite`."""
    text = format_flag_file({name: value for name, value in values.items() if name != "overwrite"})
    write_text(directory / get_flag_file_name(command), f"# scholar-jax {command}, format version 2\n{text}")


@contextmanager
def stage_outputs(outputs: OutputDirectory, flags: Flags, **commit_options: Any) -> Iterator[Path]:
    """Yield a staging directory. If the block succeeds, commit it to `outputs` with a flag file of `flags`.

    `commit_options` are passed to `OutputDirectory.commit`.
    """
    with outputs.open_staging_directory() as staging_directory:
        yield staging_directory
        paths = (path for path in staging_directory.rglob("*") if path.is_file())
        outputs.check_replaceable(path.relative_to(staging_directory).as_posix() for path in paths)
        if not outputs.list_conflicts([get_flag_file_name(outputs.command)]):  # a conflict is a user's file
            write_flag_file(staging_directory, outputs.command, flags.given)
        outputs.commit(staging_directory, **commit_options)
