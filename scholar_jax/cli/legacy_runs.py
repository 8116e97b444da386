"""Identifying a run from a version 1 run.flags, whose header holds digests of its settings and data."""

import dataclasses
import hashlib
import re
from pathlib import Path

from scholar_jax.cli.flags import Flags, Sections, format_flag_file, make_paths_absolute
from scholar_jax.config.cluster import ClusterSettings
from scholar_jax.config.recorded import get_inherited_values
from scholar_jax.config.settings import Settings
from scholar_jax.io.input_files import list_files
from scholar_jax.io.legacy_outputs import VERSION_1_HEADER
from scholar_jax.workflows.run_record import RunRecord

_HASHED_BYTES = 1 << 26
_DEFAULT_NUM_TOPICS = 20
_SOURCE_ORDER = ("data", "test_data", "stop_words_file", "word_vectors", "covariate_vectors")


def _compute_run_digest(settings: Settings, names: list[str], sources: dict[str, str]) -> str:
    """Digest the settings in `names`, and the size and first 64 MB of each input file, as version 1 did."""
    files_digest = hashlib.sha256()
    ordered = [source for role in _SOURCE_ORDER for key, source in sources.items() if key.partition("=")[0] == role]
    for path in (path for source in ordered for path in list_files(source)[1]):
        with path.open("rb") as file:
            files_digest.update(b"%d " % (size := path.stat().st_size) + file.read(min(size, _HASHED_BYTES)))
    values = make_paths_absolute(vars(settings) | vars(ClusterSettings()))
    if values["num_topics"] is None:
        values["num_topics"] = _DEFAULT_NUM_TOPICS
    text = format_flag_file({name: values[name] for name in names if name in values})
    return hashlib.sha256((files_digest.hexdigest() + text).encode()).hexdigest()[:16]


def read_legacy_run(
    path: Path, sections: Sections, settings: Settings, sources: dict[str, str], input_digest: str
) -> RunRecord | None:
    """Build the record of a version 1 run, for comparison with a command.

    Args:
        path: The run.flags.
        sections: The sections of `train`'s flags.
        settings: The command's settings.
        sources: The command's inputs, from `list_input_sources`.
        input_digest: Their digest. The record gets it only if the header shows that the command repeats the run.

    Returns:
        The record, or None if `path` is not a version 1 run.flags.
    """
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    if not (header := VERSION_1_HEADER.fullmatch(text.partition("\n")[0])):
        return None
    recorded = Flags.parse(sections, [f"--flagfile={path}"]).get(Settings)
    flag_names = re.findall(r"^(?:# )?--(\w+)", text, re.MULTILINE)
    names = [name if name in vars(settings) else name.removeprefix("no") for name in flag_names]
    if _compute_run_digest(settings, names, sources) not in header["digests"].split():
        return dataclasses.replace(RunRecord.from_settings(recorded, ""), explicit_settings=[])
    newer_values = {name: value for name, value in vars(recorded).items() if name not in names}
    inherited = get_inherited_values(settings, vars(recorded))
    record = RunRecord.from_settings(dataclasses.replace(settings, **newer_values), input_digest)
    record = dataclasses.replace(record, explicit_settings=[x for x in record.explicit_settings if x in names])
    return record.with_resolved_settings(dataclasses.replace(settings, **inherited | newer_values))
