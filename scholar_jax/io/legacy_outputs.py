"""The outputs of format version 1, whose directories have a flag file for each command and no manifest."""

import re
from contextlib import suppress
from pathlib import Path

from scholar_jax.io.files import map_paths

_FIGURES = ("topics", "training", "labels-*", "effects-*", "curves-*", "covariate-*", "wording-*", "embedding-*")
_TABLES = ("words", "documents", "correlations", "covariate_words", "topic_wording", "contrasts", "curves")
_DOC_TOPICS = ("doc_topics.csv", "doc_topics.parquet")
_PATTERNS = {
    "train": (
        *("model", "topics.csv", "metrics.json", "report.html", "embeddings.csv"),
        *(f"{split}{name}" for split in ("", "test_") for name in _DOC_TOPICS),
    ),
    "infer": _DOC_TOPICS,
    "evaluate": ("metrics.json",),
    "effects": ("effects.csv",),
    "report": (
        "report.html",
        *(f"tables/{name}.csv" for name in _TABLES),
        *(f"figures/{name}.{suffix}" for name in _FIGURES for suffix in ("pdf", "svg", "png")),
    ),
    "search": ("search.csv", "fits.csv", "topic_stability.csv", "recommended.flags", "search.p[dn][fg]", "search.svg"),
}
_OPTIONAL_OUTPUTS = {"effects": {"contrasts": "contrasts.csv", "curves": "curves.csv", "permute": "permutations.csv"}}
# The first line of a flag file. That of `train` ends in digests of the run.
VERSION_1_HEADER = re.compile(r"# scholar-jax (?P<command>\w+)(?P<digests>(?: [0-9a-f]{16})*)")


def get_flag_file_name(command: str) -> str:
    """Return the name of the file in which `command` records its flags."""
    return "run.flags" if command == "train" else f"{command}.flags"


def _read_flag_file(path: Path) -> str:
    with suppress(OSError, UnicodeError):
        return path.read_text(encoding="utf-8")
    return ""


def list_legacy_outputs(directory: Path) -> dict[str, list[str]]:
    """List the files that version 1 commands wrote, as far as their flag files tell.

    Args:
        directory: Any directory.

    Returns:
        For each command with a version 1 flag file there, the relative paths of its existing outputs.
    """
    outputs = {}
    texts = map_paths(_read_flag_file, (directory / get_flag_file_name(command) for command in _PATTERNS))
    for (command, patterns), text in zip(_PATTERNS.items(), texts, strict=True):
        if VERSION_1_HEADER.fullmatch(text.partition("\n")[0]):
            optional = _OPTIONAL_OUTPUTS.get(command, {}).items()
            requested = [name for flag, name in optional if re.search(f"^--{flag}=.", text, re.MULTILINE)]
            names = (get_flag_file_name(command), *patterns, *requested)
            outputs[command] = [x.relative_to(directory).as_posix() for name in names for x in directory.glob(name)]
    return outputs
