"""Stata, SPSS, SAS and R data files, with their value labels. They need the `stats` extra."""

from __future__ import annotations

import importlib
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from scholar_jax.errors import ScholarError
from scholar_jax.io.input_files import get_format_suffix
from scholar_jax.io.names import format_list, get_declared_type
from scholar_jax.io.readers.base import InMemoryReader
from scholar_jax.io.readers.frames import FrameReader
from scholar_jax.io.readers.headers import make_column_names

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

READSTAT_FUNCTIONS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".sas7bdat": "read_sas7bdat"}


class _LabelledReader(InMemoryReader):
    @contextmanager
    def _import_library(self, name: str) -> Iterator[Any]:
        """Yield the library, and convert its exceptions to an error that names the file."""
        try:
            library = importlib.import_module(name)
        except ImportError:
            raise ScholarError(f"Reading {self.path} needs {name}: pip install 'scholar-jax[stats]'.") from None
        try:
            with warnings.catch_warnings(action="ignore"):  # about R classes that need no conversion
                yield library
        except (ScholarError, MemoryError):
            raise
        except Exception as error:  # a damaged file raises many types
            raise ScholarError(f"Cannot read {self.path} as a {get_format_suffix(self.path)} file: {error}") from None

    def _apply_labels(self, name: str, column: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
        """Return categories in code order, or `column` itself if at most half of its codes have labels."""
        import pandas as pd

        from scholar_jax.io.values import to_python_value

        if column.dtype.kind == "O":  # these formats store a missing string as ""
            column = column.mask(column.isin([""]))
        if not labels or get_declared_type(name, self.settings) == "number":
            return column
        codes = sorted(column.dropna().unique())
        if 2 * sum(code in labels for code in codes) <= len(codes):
            return column
        levels = [labels.get(code, "").strip() or str(to_python_value(code)) for code in codes]
        counts = Counter(levels)
        levels = [
            x if counts[x] == 1 else f"{x} ({to_python_value(code)})" for x, code in zip(levels, codes, strict=True)
        ]
        return pd.Series(pd.Categorical.from_codes(pd.Index(codes).get_indexer(column), levels))


class ReadStatReader(_LabelledReader):
    """A Stata, SPSS or SAS file. Its declared missing values are missing."""

    def _read_file(self, **options: Any) -> tuple[pd.DataFrame, Any]:
        encoding = None if self.settings.encoding == "utf-8" else self.settings.encoding  # None: as the file declares
        with self._import_library("pyreadstat") as pyreadstat:
            read_file = getattr(pyreadstat, READSTAT_FUNCTIONS[get_format_suffix(self.path)])
            return read_file(self.path, encoding=encoding, dates_as_pandas_datetime=True, **options)

    def read_names(self) -> list[str]:
        return self._read_file(metadataonly=True)[1].column_names

    def read_table(self) -> pa.Table:
        frame, metadata = self._read_file()
        for name in frame:
            frame[name] = self._apply_labels(name, frame[name], metadata.variable_value_labels.get(name, {}))
        return FrameReader(frame).read_table()


class RDataReader(_LabelledReader):
    """A data frame saved by `saveRDS`, or the only one saved by `save`."""

    def read_table(self) -> pa.Table:
        import pandas as pd

        from scholar_jax.io.readers.r_objects import RDecoder

        with self._import_library("rdata") as rdata:
            parsed = rdata.parser.parse_data(self.path.read_bytes(), extension=self.path.suffix.lower())
            decoder = RDecoder(rdata, parsed.extra.encoding or self.settings.encoding)
            frames = decoder.find_frames(parsed.object)
            if len(frames) != 1:
                names = f": {format_list(list(frames))}" if frames else ""
                raise ScholarError(f"{self.path} has {len(frames)} data frames{names}. Save one with saveRDS().")
            (frame,) = frames.values()
            columns = zip(make_column_names(decoder.get_attributes(frame)["names"]), frame.value, strict=True)
            table = {name: self._apply_labels(name, *decoder.convert_column(vector)) for name, vector in columns}
        return FrameReader(pd.DataFrame(table)).read_table()
