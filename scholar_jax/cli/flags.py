"""absl flags made from sections of settings, and the flag files that hold them."""

import csv
import dataclasses
import io
import json
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from absl import flags as absl

from scholar_jax.config.custom_code import CustomCodeOptions
from scholar_jax.config.embeddings import is_array_file
from scholar_jax.config.fields import Section, get_field_type, get_version_1_values, list_sections
from scholar_jax.config.identity import FILE_SETTINGS
from scholar_jax.config.tables import parse_assignments
from scholar_jax.errors import ScholarError
from scholar_jax.io.files import to_path
from scholar_jax.io.legacy_outputs import VERSION_1_HEADER

PRESETS = Path(__file__).parent.parent / "presets"
SectionType = TypeVar("SectionType", bound=Section)
Sections = Sequence[type[Section]]
_DATA_PATHS = ("data", "test_data", "reference_data", "output_dir")
_EXCLUSIVE_FLAGS = {"data": "dataset", "dataset": "data"}  # the later of the two cancels the earlier


def _collect_fields(sections: Sections) -> dict[str, dataclasses.Field]:
    return {field.name: field for section in sections for field in dataclasses.fields(section)}


class _Flag(absl.Flag):
    """Records its value in `given`, replacing any earlier one."""

    def __init__(self, field: dataclasses.Field, given: dict[str, Any]) -> None:
        self._given, (kind, self._is_tuple) = given, get_field_type(field)
        parsers = {bool: absl.BooleanParser, int: absl.IntegerParser, float: absl.FloatParser, str: absl.ArgumentParser}
        boolean = kind is bool and not self._is_tuple
        super().__init__(parsers[kind](), None, field.name, None, field.metadata["help"], boolean=boolean)

    def parse(self, argument: Any) -> None:
        if self._is_tuple:
            try:
                items = next(csv.reader([argument], skipinitialspace=True), [])
            except csv.Error:
                raise ScholarError(f"--{self.name} takes values between commas, not {argument!r}.") from None
            self._given[self.name] = tuple(self._parse(item) for item in items if item)
        elif argument == "":
            self._given[self.name] = None
        else:
            self._given[self.name] = self._parse(argument)
            self._given.pop(_EXCLUSIVE_FLAGS.get(self.name, ""), None)


def _read_flag_file(name: str, parents: tuple[Path, ...], headers: list[str]) -> Iterator[str]:
    """absl's own reader knows no presets, uses the locale's encoding, and keeps quotes as part of a value."""
    candidates = [to_path(name), *(parent.parent / name for parent in parents[-1:]), PRESETS / name]
    path = next(
        (
            candidate
            for candidate in [*candidates, PRESETS / f"{name}.flags"]
            if candidate.exists() and not candidate.is_dir()
        ),
        None,
    )
    if path is None:
        presets = ", ".join(sorted(preset.name for preset in PRESETS.glob("*.flags")))
        raise ScholarError(f"There is no flag file {name!r}. The presets are {presets}.")
    if path.resolve() in parents:
        raise ScholarError(f"The flag file {name} includes itself.")
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n")]
    except UnicodeError:
        raise ScholarError(f"The flag file {name} is not UTF-8 text.") from None
    headers.append(lines[0])
    arguments = []
    for line in lines:
        if match := re.fullmatch(r"""(--?\w+=)("(.*)"|'(.*)')""", line):
            line = match[1] + match[2][1:-1]
            with suppress(ValueError):
                line = match[1] + json.loads(match[2])
        if line and not line.startswith(("#", "//")):
            arguments.append(line)
    return _expand_flag_files(arguments, headers, (*parents, path.resolve()))


def _expand_flag_files(arguments: Sequence[str], headers: list[str], parents: tuple[Path, ...] = ()) -> Iterator[str]:
    """Replace each --flagfile by its flags, and append the first line of each file to `headers`."""
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, name = argument.partition("=")
        if flag in ("--flagfile", "-flagfile"):
            yield from _read_flag_file(name if equals else next(remaining, ""), parents, headers)
        else:
            yield argument


@dataclasses.dataclass(frozen=True)
class Flags:
    """The values that a command line gave."""

    given: dict[str, Any]

    @classmethod
    def parse(cls, sections: Sections, arguments: Sequence[str]) -> Self:
        """Parse `arguments` as the flags of `sections`. None is defined globally, so two commands cannot clash."""
        sections = (*sections, CustomCodeOptions)
        given: dict[str, Any] = {}
        defined, headers = absl.FlagValues(), list[str]()
        for name, field in _collect_fields(sections).items():
            defined[name] = _Flag(field, given)
        try:
            _, *positional = defined(["scholar-jax", *_expand_flag_files(arguments, headers)])
        except absl.Error as error:
            raise ScholarError(str(error)) from None
        if positional:
            raise ScholarError(
                f"{positional[0]!r} is not a flag. Write --name=value, with quotes around a value that has spaces, "
                "commas between several values, and --name or --noname for a switch."
            )
        for section in sections if any(map(VERSION_1_HEADER.fullmatch, headers)) else ():
            given = get_version_1_values(section) | given
        if given.get("keywords"):  # a run's identity and its run.flags hold the keywords, not their file
            from scholar_jax.text.keywords import inline_keywords

            given["keywords"] = inline_keywords(given["keywords"], given.get("encoding") or "utf-8")
        flags = cls(given)
        for section in sections:
            flags.get(section)
        return flags

    def get(self, section: type[SectionType], base: SectionType | None = None) -> SectionType:
        """Return the settings of `section`: the given ones, and the others as in `base` or by default."""
        given = {name: value for name, value in self.given.items() if name in _collect_fields([section])}
        return section(**given) if base is None else dataclasses.replace(base, **given)

    def require(self, name: str) -> Any:
        """Return the value of the flag `name`, or raise `ScholarError` if it is not given."""
        if not self.given.get(name):
            raise ScholarError(f"--{name} is needed. See --help.")
        return self.given[name]


def format_flag_line(name: str, value: Any) -> str:
    """Return the line of a flag file that sets `name` to exactly `value`."""
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no{name}"
    text = "" if value is None else str(value)
    if isinstance(value, tuple):
        padded = any(str(item) != str(item).strip() for item in value)
        csv.writer(row := io.StringIO(), quoting=csv.QUOTE_ALL if padded else csv.QUOTE_MINIMAL).writerow(value)
        text = row.getvalue().removesuffix("\r\n")
    is_plain = text.isprintable() and text == text.strip() and not text.startswith(('"', "'"))
    return f"--{name}={text if is_plain else json.dumps(text)}"


def format_flag_file(values: Mapping[str, Any]) -> str:
    """Return the text of a flag file with `values`. A value of None is written as a comment."""
    return "".join(f"{'# ' * (value is None)}{format_flag_line(name, value)}\n" for name, value in values.items())


def make_paths_absolute(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flag `values` with paths that hold in any working directory."""
    absolute = dict(values)
    vector_files = ["document_embeddings"] * is_array_file(values.get("document_embeddings"))
    for name in (*_DATA_PATHS, *FILE_SETTINGS, *vector_files):
        if isinstance(value := values.get(name), tuple):
            paths = parse_assignments(value, name, "file").items()
            absolute[name] = tuple(f"{column}={to_path(path).resolve()}" for column, path in paths)
        elif value:
            absolute[name] = str(to_path(value).resolve())
    return absolute


def format_help(sections: Sections) -> str:
    """Return the help of every flag of `sections`, under the description of its section."""
    lines = []
    for section, fields in list_sections((*sections, CustomCodeOptions)):
        lines += ["", str(section.__doc__).splitlines()[0]]
        for field in fields:
            (kind, is_tuple), text = get_field_type(field), field.metadata["help"]
            values = "|".join(field.metadata["choices"] or [{int: "N", float: "X"}.get(kind, "TEXT")])
            if field.default not in (None, ()):
                text += f" Default: {format_flag_line(field.name, field.default).split('=')[-1]}."
            lines.append(f"  --[no]{field.name}" if kind is bool else f"  --{field.name}={values}{',...' * is_tuple}")
            lines += textwrap.wrap(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join([*lines, "", "--flagfile=FILE reads flags from a file or a preset, one a line. Later flags win."])
