"""Encoding one label or covariate column as numbers, and decoding a label's predictions."""

import dataclasses
import re
import warnings
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from scholar_jax.config.tables import TableSettings
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.names import MISSING_WORDS, format_list, get_declared_type, normalize_name
from scholar_jax.io.tables import read_batches
from scholar_jax.io.values import to_python_value
from scholar_jax.metadata.columns import (
    check_levels,
    convert_column,
    detect_placeholders,
    find_level_indices,
    get_column_type,
    mask_placeholders,
    sort_levels,
    to_numbers,
)

MAX_DEVIATIONS = 10.0  # inputs are clipped to this many standard deviations, so that no outlier dominates a gradient
Rows = np.ndarray | slice


class EncodedColumn(NamedTuple):
    """A column in compact form: each row's level (-1 if none), standardised number (NaN if none) or set of labels."""

    values: np.ndarray
    sets: Any = None  # sparse (distinct sets, levels), for a multi-label column

    def find_missing_rows(self, rows: Rows = slice(None)) -> np.ndarray:
        """Return a Boolean mask of the `rows` that have no value."""
        return np.isnan(self.values[rows]) if self.values.dtype.kind == "f" else self.values[rows] < 0


def _are_classes(numbers: np.ndarray) -> bool:
    """Return whether `numbers` are class codes: a few recurring integers, or a run of integers from 0 or 1."""
    distinct = np.unique(numbers)
    if (distinct != np.round(distinct)).any():
        return False
    count, span = len(distinct), distinct[-1] - distinct[0] + 1
    if count <= 2 or (count <= 10 and 2 * count <= len(numbers)):
        return True
    return distinct[0] in (0, 1) and (count == span or (count <= 50 and count >= 0.75 * span))


def _refuse_numeric_id(name: str, numbers: np.ndarray, settings: TableSettings) -> None:
    if len(numbers) < 10 or (numbers != np.round(numbers)).any():
        return
    has_id_name = normalize_name(name) == normalize_name(settings.id) or re.search(
        r"(^|[\W_])(?i:id)$|[a-z]I[dD]$", name
    )
    if has_id_name or (numbers.min() in (0, 1) and numbers.max() - numbers.min() + 1 == len(numbers)):
        distinct = len(np.unique(numbers))
        if distinct == len(numbers):
            check_levels(name, distinct, len(numbers))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoding:
    """The type, levels and statistics of one column in the training data."""

    name: str
    type: str  # as shown to the user: category, boolean, number, date or multilabel
    missing: int  # training rows without a value
    levels: tuple[Any, ...] = ()
    frequencies: tuple[float, ...] = ()  # of the levels, among training rows with a value
    mean: float = 0.0
    scale: float = 1.0
    placeholders: tuple[float, ...] = ()  # codes for a missing value; dates as decimal years

    @property
    def kind(self) -> str:
        """`categorical`, `real` or `multilabel`."""
        return {"number": "real", "date": "real", "multilabel": "multilabel"}.get(self.type, "categorical")

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    @staticmethod
    def _is_category(numbers: np.ndarray) -> bool:
        raise NotImplementedError

    @classmethod
    def fit(cls, table: pd.DataFrame, name: str, settings: TableSettings, rows: Rows) -> Self:
        """Learn the encoding of one column.

        Args:
            table: The columns as they were read. The type is inferred from all rows.
            name: The column.
            settings: The declared column types, and how cells are written.
            rows: The training rows, which give the levels and statistics.

        Returns:
            The encoding.
        """
        full_column = convert_column(table, name, settings)
        name, kind, placeholders = str(full_column.name), get_column_type(full_column), []
        if kind == "number" and full_column.count() and not get_declared_type(name, settings):
            _refuse_numeric_id(name, full_column.dropna().to_numpy(), settings)
            kind = "category" if cls._is_category(full_column.dropna().to_numpy()) else kind
        if kind in ("number", "date"):
            placeholders = detect_placeholders(full_column, settings)
        column = mask_placeholders(full_column, placeholders).iloc[rows]
        is_present = column.notna().to_numpy()
        if not is_present.any():
            raise ScholarError(f"The column {name!r} has no values in the training rows.")
        shared_fields: dict[str, Any] = {
            "name": name,
            "missing": int((~is_present).sum()),
            "placeholders": tuple(placeholders),
        }
        if kind in ("number", "date"):
            numbers = to_numbers(column[is_present])
            max_magnitude = np.abs(numbers).max() or 1.0  # squares of extreme values would overflow
            mean, scale = (
                (numbers / max_magnitude).mean() * max_magnitude,
                (numbers / max_magnitude).std() * max_magnitude,
            )
            return cls(**shared_fields, type=kind, mean=float(mean), scale=float(scale) or 1.0)
        if kind == "multilabel":
            counts = column[is_present].explode().value_counts()
            counts = counts.loc[sort_levels(counts.index.tolist())] if len(counts) else counts
        else:
            counts = column.value_counts(sort=False)
            counts = counts[counts > 0].sort_index()
        check_levels(name, len(counts), max(int(is_present.sum()), int(counts.sum())))
        if counts.empty:
            raise ScholarError(f"The column {name!r} has only empty lists in the training rows.")
        levels = counts.index.tolist()
        spellings = Counter(map(normalize_name, levels))
        if case_variants := [level for level in levels if spellings[normalize_name(level)] > 1]:
            message = (
                f"The column {name!r} has levels that differ only by case, "
                f"and stay distinct: {format_list(case_variants)}."
            )
            warnings.warn(message, ScholarWarning, stacklevel=3)
        if get_column_type(full_column) in ("number", "boolean") and not get_declared_type(name, settings):
            # Preserve the original spelling, so that a prediction compares equal to it.
            is_first = ~column.duplicated().to_numpy() & is_present
            spelling = dict(zip(column[is_first], table[full_column.name].iloc[rows][is_first], strict=True))
            levels = [spelling[level] for level in levels]
        frequencies = tuple((counts / is_present.sum()).tolist())
        return cls(**shared_fields, type=kind, levels=tuple(map(to_python_value, levels)), frequencies=frequencies)

    def encode(self, table: pd.DataFrame, settings: TableSettings) -> EncodedColumn:
        """Encode this column of `table`, written as `settings` specify. Unseen levels are missing, with a warning."""
        column = mask_placeholders(convert_column(table, self.name, settings, self.type), self.placeholders)
        if self.kind == "real":
            with np.errstate(over="ignore"):
                standardized = to_numbers(column) / self.scale - self.mean / self.scale
            return EncodedColumn(standardized.clip(-1e15, 1e15).astype(np.float32))  # its square still fits float32
        codes, distinct = pd.factorize(column)
        cells = distinct.tolist()
        values = [item for cell in cells for item in cell] if self.kind == "multilabel" else cells
        level_indices = find_level_indices(values, self.levels)
        unseen = [
            x for x, i in zip(values, level_indices, strict=True) if i < 0 and str(x).lower() not in MISSING_WORDS
        ]
        if unseen:
            names = format_list(list(dict.fromkeys(unseen)))
            message = f"The column {self.name!r} has values not seen in training, taken as missing: {names}."
            warnings.warn(message, ScholarWarning, stacklevel=3)
        if self.kind == "categorical":
            return EncodedColumn(np.append(level_indices, np.int32(-1)).astype(np.int16)[codes])
        from scipy import sparse

        sizes = np.array([len(cell) for cell in cells], int)
        set_indices, known_indices = (
            np.repeat(np.arange(len(cells)), sizes)[level_indices >= 0],
            level_indices[level_indices >= 0],
        )
        sets = sparse.csr_array(
            (np.ones(len(known_indices), bool), (set_indices, known_indices)), shape=(len(cells) + 1, len(self.levels))
        )
        # An empty list means that no label applies; a list of only unseen labels is a missing value.
        is_usable = np.append((sizes == 0) | (np.diff(sets.indptr)[:-1] > 0), False)
        return EncodedColumn(np.where(is_usable[codes], codes, -1).astype(np.int32), sets)

    def _write_values(self, encoded: EncodedColumn, rows: Rows, out: np.ndarray, offset: np.ndarray | float) -> None:
        """Fill `out` with the number or the indicators, minus `offset`. The caller overwrites missing rows."""
        values = encoded.values[rows]
        if self.kind == "categorical":
            out[:] = 0 - offset
            out[np.arange(len(values)), values] += 1
        else:
            out[:] = (values[:, None] if self.kind == "real" else encoded.sets[values].toarray()) - offset

    def to_json(self) -> dict[str, Any]:
        """Return the encoding as JSON-compatible values."""
        saved = {field.name: _convert_sequences(getattr(self, field.name), list) for field in dataclasses.fields(self)}
        return {key: value for key, value in saved.items() if value or key != "placeholders"}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Restore an encoding from `saved`, a result of `to_json`."""
        return cls(**{key: _convert_sequences(value, tuple) for key, value in saved.items()})


def _convert_sequences(value: Any, container: type) -> Any:
    return (
        container(_convert_sequences(item, container) for item in value) if isinstance(value, list | tuple) else value
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelEncoding(Encoding):
    """The encoding of a label column."""

    _is_category = staticmethod(_are_classes)

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.levels

    def take(self, encoded: EncodedColumn | None, rows: Rows, row_count: int) -> np.ndarray:
        """Expand label values to a dense array.

        Args:
            encoded: The column from `encode`, or None if the table lacks it.
            rows: The rows to select.
            row_count: The number of selected rows.

        Returns:
            One-hot, multi-hot or standardised values, (row_count, width). An unlabelled row is NaN.
        """
        out = np.full((row_count, self.width), np.nan, np.float32)
        if encoded is not None:
            self._write_values(encoded, rows, out, 0.0)
            out[encoded.find_missing_rows(rows)] = np.nan
        return out

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Convert the model's predictions to label values.

        Args:
            outputs: Probabilities or standardised means, (rows, width).

        Returns:
            For each row, the most probable class, the number in its original units (years for a date), or the list of
            labels with probability at least 0.5.
        """
        outputs = np.asarray(outputs)
        if self.kind == "real":
            return outputs[:, 0].astype(float) * self.scale + self.mean
        has_uniform_type = len(set(map(type, self.classes))) == 1 and not isinstance(self.classes[0], str)
        classes = np.array(self.classes, dtype=None if has_uniform_type else object)
        if self.kind == "categorical":
            return classes[outputs.argmax(axis=1)]
        return np.fromiter((classes[row].tolist() for row in outputs >= 0.5), object, len(outputs))


@dataclasses.dataclass(frozen=True, kw_only=True)
class CovariateEncoding(Encoding):
    """The encoding of a covariate column, which is one block of the covariate vector."""

    start: int = 0  # the offset of its block in the covariate vector
    vectors: tuple[tuple[float, ...], ...] = ()  # a fixed embedding for each level, as supplied

    @staticmethod
    def _is_category(numbers: np.ndarray) -> bool:
        return bool(np.isin(numbers, (0, 1)).all())

    @property
    def width(self) -> int:
        return len(self.vectors[0]) if self.vectors else super().width

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def names(self) -> list[str]:
        """A name for each entry of its block."""
        if self.vectors:
            return [f"{self.name}[{index}]" for index in range(self.width)]
        return [f"{self.name}={level}" for level in self.levels] or [self.name]

    @cached_property
    def _centred_vectors(self) -> np.ndarray:
        vectors = np.array(self.vectors)
        return (vectors - np.array(self.frequencies) @ vectors).astype(np.float32)

    def get_level_vectors(self) -> np.ndarray:
        """Return the encoded block of each level: (levels, width)."""
        if self.vectors:
            return self._centred_vectors.copy()
        return np.eye(len(self.levels), self.width, dtype=np.float32) - np.array(self.frequencies or 0, np.float32)

    def write(self, encoded: EncodedColumn, rows: Rows, out: np.ndarray) -> None:
        """Fill `out`, (rows, width), with `rows` of `encoded`. The training mean and missing values are 0."""
        if self.vectors:
            out[:] = self._centred_vectors[encoded.values[rows]]
        else:
            self._write_values(encoded, rows, out, np.array(self.frequencies or 0, np.float32))
        if self.kind == "real":
            out.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=out)
        out[encoded.find_missing_rows(rows)] = 0

    def with_vectors(self, path: str, settings: TableSettings) -> Self:
        """Return the encoding with fixed embeddings in place of indicators.

        Args:
            path: A table with one row per level: the level and its numbers. It may add levels that training lacks.
            settings: Gives the file's `encoding` and `decimal`.

        Returns:
            The new encoding.
        """
        import pyarrow as pa

        if self.kind != "categorical":
            raise ScholarError(f"covariate_vectors needs a category, but {self.name!r} is a {self.type}.")
        layout = TableSettings(text=self.name, encoding=settings.encoding)
        table = pa.concat_tables(read_batches(path, layout)).to_pandas().dropna(axis=1, how="all")
        keys = [name for name in table if normalize_name(name) == normalize_name(self.name)] or list(table)
        file_levels = [to_python_value(level) for level in table.pop(keys[0])] if keys else []
        # These files are machine-written, so the point is the decimal mark unless a cell has a comma.
        has_commas = any(table[name].astype("str").str.contains(",").any() for name in table)
        layout = TableSettings(decimal=settings.decimal or (None if has_commas else "point"))
        vectors = np.array([convert_column(table, name, layout, "number") for name in table]).T
        if (
            not vectors.size
            or np.isnan(vectors).any()
            or None in file_levels
            or len(set(file_levels)) < len(file_levels)
        ):
            raise ScholarError(f"{path} must have a header, then one row for each level: the level and its numbers.")
        check_levels(self.name, len(file_levels), 2 * len(file_levels))
        level_indices = find_level_indices(self.levels, file_levels)
        if missing_levels := [
            level for level, level_index in zip(self.levels, level_indices, strict=True) if level_index < 0
        ]:
            raise ScholarError(
                f"{path} has no vector for {format_list(missing_levels)} of {self.name!r}. Does it have a header?"
            )
        extra_indices = np.setdiff1d(np.arange(len(file_levels)), level_indices)
        return dataclasses.replace(
            self,
            levels=(*self.levels, *(file_levels[index] for index in extra_indices)),
            frequencies=self.frequencies + (0.0,) * len(extra_indices),
            vectors=_convert_sequences(vectors[np.append(level_indices, extra_indices)].tolist(), tuple),
        )
