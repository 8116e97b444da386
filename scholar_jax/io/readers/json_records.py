"""JSON Lines, which is streamed, and other JSON, which is parsed whole. Nested fields get dotted names."""

from __future__ import annotations

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any

from scholar_jax.errors import ScholarError
from scholar_jax.io.input_files import make_encoding_error, open_text
from scholar_jax.io.readers import limits
from scholar_jax.io.readers.base import Reader, group_into_batches
from scholar_jax.io.readers.json_shapes import Record, extract_records, find_wrapped_records

if TYPE_CHECKING:
    import pyarrow as pa

HEAD_RECORDS = 1000  # the number of records that are searched for column names
MAX_DEPTH = 50
MAX_NESTED_FIELDS = 1000  # an object with more is a mapping, such as word counts, and stays one column
_DECODER = json.JSONDecoder(strict=False)
_WHITESPACE = re.compile(r"\s*")
FieldPath = tuple[str, ...]


def _flatten(value: Record, prefix: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    if len(prefix) >= MAX_DEPTH:
        raise RecursionError
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _flatten(item, (*prefix, key))
        else:
            yield (*prefix, key), item


def _check_array_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        if not (level := [item for array in level if list in map(type, array) for item in array if type(item) is list]):
            return
    raise RecursionError


def _sample_fields(records: Iterable[tuple[Record, int]]) -> dict[FieldPath, list[Any]]:
    """Return, for each field that becomes a column, one value of each type that it has."""
    samples: dict[str, dict[FieldPath, dict[Any, Any]]] = defaultdict(lambda: defaultdict(dict))
    mappings = set()
    for record, _ in records:
        for key, value in record.items():
            fields = samples[key]
            if type(value) is str or key in mappings:
                fields[()][str] = ""
                continue
            for path, item in _flatten(value, ()) if type(value) is dict else [((), value)]:
                fields[path][_get_type_key(item)] = item
            if len(fields) > MAX_NESTED_FIELDS:
                mappings.add(key)
                fields.clear()
                fields[()][str] = ""
    columns = {(key, *path): list(x.values()) for key, fields in samples.items() for path, x in fields.items()}
    parents = {path[:length] for path in columns for length in range(1, len(path))}
    return {path: values for path, values in columns.items() if path not in parents or values != [None]}


def _get_type_key(value: Any) -> Any:
    """Return a key that is equal for values with the same Arrow type."""
    if type(value) is list:
        item_types = frozenset(map(type, value))
        if item_types <= {str, dict}:
            return item_types
        _check_array_depth(value)
        return frozenset(map(_get_type_key, value))
    if type(value) is int:
        return int if abs(value) < 2**63 else str
    return type(value) if value == value else type(None)  # NaN is a missing value


def _get_column(records: list[Record], path: FieldPath) -> list[Any]:
    values = [record.get(path[0]) for record in records]
    for key in path[1:]:
        values = [value.get(key) if type(value) is dict else None for value in values]
    return values


def _name_fields(paths: Iterable[FieldPath]) -> dict[str, FieldPath]:
    names: dict[str, FieldPath] = {}
    for path in paths:
        name = ".".join(path)
        while name in names:  # both {"a.b": 1} and {"a": {"b": 1}} occur
            name += ".1"
        names[name] = path
    return names


class JsonReader(Reader):
    """An object on each line, or one JSON value in a shape that `extract_records` accepts."""

    @contextmanager
    def _limit_depth(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise ScholarError(f"{self.path} is nested deeper than the limit of {MAX_DEPTH} levels.") from None

    def _make_syntax_error(self, error: ValueError, text: str, line_number: int) -> ScholarError:
        if "\0" in text:
            return make_encoding_error(self.path, self.settings.encoding)
        line_number += text.rstrip().count("\n", 0, getattr(error, "pos", 0))
        return ScholarError(f"Line {line_number} of {self.path} is not valid JSON: {getattr(error, 'msg', error)}.")

    def _read_text(self, stream: IO[str]) -> str:
        """Read to the end, but stop at a string that is longer than the limit."""
        chunks, string_length = [], 0
        while chunk := stream.read(limits.CHUNK_LENGTH):
            chunks.append(chunk)
            string_length = string_length + len(chunk) if chunk.count('"') == chunk.count('\\"') else 0
            if string_length > limits.MAX_CELL_LENGTH:
                raise limits.make_length_error(f"A value in {self.path}")
        return "".join(chunks)

    def _is_json_lines(self) -> bool:
        """Return whether the first line is a whole object, and another line follows."""
        with open_text(self.path, self.settings.encoding) as stream:
            lines = (line for line in iter(lambda: stream.readline(limits.MAX_CELL_LENGTH), "") if not line.isspace())
            first_line = next(lines, "").strip()
            is_object = first_line.startswith("{") and first_line.endswith("}")
            return is_object and len(first_line) < limits.MAX_CELL_LENGTH and next(lines, None) is not None

    @cached_property
    def _loaded_records(self) -> list[tuple[Record, int]] | None:
        """All records with their sizes; None for JSON Lines."""
        if self._is_json_lines():
            return None
        with open_text(self.path, self.settings.encoding) as stream:
            text = self._read_text(stream)
        values, offset = [], 0
        while (offset := _WHITESPACE.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
            try:
                value, offset = _DECODER.raw_decode(text, offset)
            except ValueError as error:
                raise self._make_syntax_error(error, text, 1) from None
            values.append(value)
        if len(values) == 1:
            records = extract_records(values[0], self.path, self.settings)
        else:  # indented objects one after another, as jq writes them, or an array on each line
            records = [record for value in values for record in (value if isinstance(value, list) else [value])]
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise self._make_record_error(f"Record {number}")
        return [(record, len(text) // len(records) + 100 * len(record)) for record in records]

    def _make_record_error(self, location: str) -> ScholarError:
        return ScholarError(f'{location} of {self.path} is not an object such as {{"text": "..."}}.')

    def _read_records(self) -> Iterator[tuple[Record, int]]:
        if self._loaded_records is not None:
            yield from self._loaded_records
            return
        is_paged = False  # each line is a page of an API's results, with the documents under "data"
        with open_text(self.path, self.settings.encoding) as stream:
            lines = ((n, line) for n, line in enumerate(limits.read_lines(stream, self.path), 1) if not line.isspace())
            for index, (line_number, line) in enumerate(lines):
                try:
                    record = _DECODER.decode(line)
                except ValueError as error:
                    raise self._make_syntax_error(error, line, line_number) from None
                if type(record) is not dict:
                    raise self._make_record_error(f"Line {line_number}")
                if index == 0:
                    is_paged = "data" in find_wrapped_records(record, self.settings.text)
                if not is_paged:
                    yield record, len(line) + 100 * len(record)
                    continue
                page = find_wrapped_records(record, self.settings.text).get("data", [])
                yield from ((item, len(line) // len(page) + 100 * len(item)) for item in page if type(item) is dict)

    def _sample_columns(self, max_records: int | None) -> dict[FieldPath, list[Any]]:
        with self._limit_depth():
            samples = _sample_fields(itertools.islice(self._read_records(), max_records))
        if not samples:
            raise ScholarError(f"{self.path} is empty.")
        return samples

    @cached_property
    def _samples(self) -> dict[FieldPath, list[Any]]:
        """Computed in a separate pass, since any line may add a field or a type."""
        return self._sample_columns(None)

    def read_names(self) -> list[str]:
        return list(_name_fields(self._sample_columns(HEAD_RECORDS)))

    def read_schema(self) -> pa.Schema:
        import pyarrow as pa

        from scholar_jax.io.cells import find_common_type, get_cell_type

        paths = _name_fields(self._samples)
        return pa.schema(
            {name: find_common_type(map(get_cell_type, self._samples[path])) for name, path in paths.items()}
        )

    def read_batches(self) -> Iterator[pa.Table]:
        import pyarrow as pa

        from scholar_jax.io.cells import to_array

        schema = self.read_schema()
        for records in group_into_batches(self._read_records()):
            fields = zip(self._samples, schema.types, strict=True)
            with self._limit_depth():
                columns = [to_array(_get_column(records, path), data_type) for path, data_type in fields]
            yield pa.table(columns, schema=schema)
