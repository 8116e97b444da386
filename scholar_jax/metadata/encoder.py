"""Encoding labels, covariates and prevalence terms as model inputs, with the statistics of the training data."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scholar_jax.config.tables import MetadataSettings, TableSettings, parse_assignments
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.io.names import find_column, format_list, has_column, normalize_name
from scholar_jax.metadata.columns import convert_column, mask_placeholders
from scholar_jax.metadata.encodings import MAX_DEVIATIONS, CovariateEncoding, EncodedColumn, LabelEncoding, Rows
from scholar_jax.metadata.formulas import Formula

__all__ = ["CovariateEncoding", "EncodedMetadata", "LabelEncoding", "MetadataEncoder", "MetadataRows"]

MAX_COVARIATES = 10_000
PARTS = ("covariates", "prevalence", "labels")


class MetadataRows(NamedTuple):
    """The dense float32 metadata of some rows. Missing covariates and prevalence are 0; missing labels are NaN."""

    covariates: np.ndarray  # (rows, num_covariates)
    prevalence: np.ndarray  # (rows, num_prevalence)
    labels: tuple[np.ndarray, ...]  # each (rows, width)


@dataclasses.dataclass(frozen=True)
class PrevalenceEncoding:
    """A formula's terms without the intercept, centred and scaled."""

    formula: Formula
    means: list[float]
    scales: list[float]
    missing: dict[str, int]  # training rows without a value, for each column

    @classmethod
    def fit(
        cls, text: str, table: pd.DataFrame, settings: TableSettings, rows: Rows, center: bool
    ) -> PrevalenceEncoding:
        """Learn the formula `text` and the scale of its terms from `rows`. The arguments are those of `Formula.fit`."""
        formula = Formula.fit(text, table, settings, np.arange(len(table))[rows], center=center)
        typed_columns = pd.DataFrame({name: convert_column(table, name, settings) for name in formula.columns}).iloc[
            rows
        ]
        design, complete = formula.build_sparse_design(typed_columns)
        design = design[complete][:, [term != "Intercept" for term in formula.terms]]
        if not design.shape[1]:
            raise ScholarError(f"The prevalence formula {text!r} uses no column.")
        means = design.mean(axis=0)
        deviations = np.sqrt(np.maximum(design.power(2).mean(axis=0) - means**2, 0))
        # A rare level has a small standard deviation, so the scale is bounded below to limit its inputs.
        max_distances = np.maximum(design.max(axis=0).toarray() - means, means - design.min(axis=0).toarray())
        scales = np.maximum(deviations, max_distances / MAX_DEVIATIONS)
        missing = {
            name: int(mask_placeholders(column, formula.placeholders.get(name, ())).isna().sum())
            for name, column in typed_columns.items()
        }
        return cls(formula, means.tolist(), np.where(scales > 0, scales, 1).tolist(), missing)

    def encode(self, table: pd.DataFrame, settings: TableSettings) -> tuple[Any, np.ndarray]:
        """Encode `table`, whose cells are written as `settings` specify.

        Returns:
            The scaled, uncentred sparse design, (rows, terms), and a mask of the complete rows, (rows,).
        """
        design, complete = self.formula.build_sparse_design(table, settings)
        design = design[:, [term != "Intercept" for term in self.formula.terms]]
        design.data /= np.array(self.scales)[design.indices]
        return design, complete

    def take(self, design: Any, complete: np.ndarray, rows: Rows) -> np.ndarray:
        """Return `rows` of the `design` from `encode`, dense and centred: (rows, terms). Rows not `complete` are 0."""
        block, centre = design[rows], np.divide(self.means, self.scales)
        out = np.empty(block.shape, np.float32)
        out[:] = -centre
        row_indices = np.repeat(np.arange(len(out)), np.diff(block.indptr))
        out[row_indices, block.indices] = (block.data - centre[block.indices]).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        out[~complete[rows]] = 0
        return out


@dataclasses.dataclass(frozen=True)
class MetadataEncoder:
    """The fitted encodings of all metadata columns. With no arguments, it encodes nothing."""

    labels: tuple[LabelEncoding, ...] = ()
    covariates: tuple[CovariateEncoding, ...] = ()
    prevalence: PrevalenceEncoding | None = None
    label_separator: str | None = None

    @classmethod
    def fit(
        cls,
        table: pd.DataFrame,
        settings: MetadataSettings,
        rows: np.ndarray | None = None,
        table_settings: TableSettings | None = None,
    ) -> MetadataEncoder:
        """Learn the types, levels and statistics of the metadata columns.

        Args:
            table: The columns as they were read.
            settings: The columns in each role.
            rows: The indices of the training rows. Default: all.
            table_settings: The declared column types, and how cells are written.

        Returns:
            The encoder.
        """
        layout, training_rows = table_settings or TableSettings(), slice(None) if rows is None else rows
        for name in (*settings.labels, *settings.covariates):
            reserved_role = {normalize_name(layout.text): "text", normalize_name(layout.id or "id"): "ids"}.get(
                normalize_name(name)
            )
            if reserved_role and not has_column(table.columns, name):
                raise ScholarError(
                    f"The column {name!r} holds the {reserved_role}, so it cannot be a label or a covariate."
                )
        label_names = [find_column(table.columns, name) for name in settings.labels]
        covariate_names = [find_column(table.columns, name) for name in settings.covariates]
        column_names = label_names + covariate_names
        if duplicates := [name for name in column_names if column_names.count(name) > 1]:
            raise ScholarError(f"The column {duplicates[0]!r} is given twice among the labels and covariates.")
        for name in parse_assignments(layout.column_types, "column_types", "type"):
            find_column([*dict.fromkeys([*table.columns, layout.text])], name)
        vector_paths = parse_assignments(settings.covariate_vectors, "covariate_vectors", "file")
        vector_paths = {find_column(covariate_names, name, "covariate"): path for name, path in vector_paths.items()}

        labels = tuple(LabelEncoding.fit(table, name, layout, training_rows) for name in label_names)
        for label in labels:
            if label.kind == "categorical" and len(label.classes) < 2:
                raise ScholarError(f"The label {label.name!r} has only one class, {format_list(label.classes)}.")
        covariates, width = [], 0
        for name in covariate_names:
            covariate = CovariateEncoding.fit(table, name, layout, training_rows)
            covariate = covariate.with_vectors(vector_paths[name], layout) if name in vector_paths else covariate
            covariates.append(dataclasses.replace(covariate, start=width))
            width += covariate.width
        if width > MAX_COVARIATES:
            raise ScholarError(f"The covariates have {width:,} levels in all; the limit is {MAX_COVARIATES:,}.")
        prevalence = None
        if settings.prevalence:
            prevalence = PrevalenceEncoding.fit(
                settings.prevalence, table, layout, training_rows, settings.center_prevalence
            )
        return cls(labels, tuple(covariates), prevalence, layout.label_separator)

    @property
    def covariate_names(self) -> list[str]:
        return [name for covariate in self.covariates for name in covariate.names]

    @property
    def num_covariates(self) -> int:
        return sum(covariate.width for covariate in self.covariates)

    @property
    def prevalence_names(self) -> list[str]:
        return [term for term in self.prevalence.formula.terms if term != "Intercept"] if self.prevalence else []

    @property
    def num_prevalence(self) -> int:
        return len(self.prevalence_names)

    def describe(self) -> list[dict[str, Any]]:
        """Return `column`, `role`, `type`, and the counts `levels` and `missing`, for each role of each column."""
        encodings = [("label", x) for x in self.labels] + [("covariate", x) for x in self.covariates]
        descriptions = [(x.name, role, x.type, len(x.levels), x.missing) for role, x in encodings]
        if self.prevalence:
            formula = self.prevalence.formula
            for name, kind in formula.types.items():
                descriptions.append(
                    (name, "prevalence", kind, len(formula.get_levels(name)), self.prevalence.missing[name])
                )
        return [
            dict(zip(("column", "role", "type", "levels", "missing"), description, strict=True))
            for description in descriptions
        ]

    def encode(
        self, table: pd.DataFrame, settings: TableSettings | None = None, *, parts: Collection[str] = PARTS
    ) -> EncodedMetadata:
        """Encode a table with the training statistics.

        Args:
            table: The columns as they were read. An absent label column is treated as missing values.
            settings: How cells are written.
            parts: The roles to encode. The others are treated as missing values.

        Returns:
            The metadata in compact form.
        """
        if not (self.labels or self.covariates or self.prevalence):
            return EncodedMetadata(self, len(table))
        settings = settings or TableSettings()
        if self.label_separator and not settings.label_separator:
            settings = dataclasses.replace(settings, label_separator=self.label_separator)
        available_labels = [x for x in self.labels if "labels" in parts and has_column(table.columns, x.name)]
        labels = {x.name: x.encode(table, settings) for x in available_labels}
        covariates = {x.name: x.encode(table, settings) for x in self.covariates if "covariates" in parts}
        prevalence = self.prevalence.encode(table, settings) if self.prevalence and "prevalence" in parts else None
        missing_counts = {
            f"The covariate {name!r}": encoded_column.find_missing_rows().sum()
            for name, encoded_column in covariates.items()
        }
        if self.prevalence and prevalence:
            missing_counts[f"A prevalence column ({format_list(self.prevalence.formula.columns)})"] = (
                ~prevalence[1]
            ).sum()
        for subject, count in missing_counts.items():
            if count:
                message = f"{subject} is missing in {count:,} of {len(table):,} rows, which are taken as average in it."
                warnings.warn(message, ScholarWarning, stacklevel=2)
        return EncodedMetadata(self, len(table), labels, covariates, prevalence)

    def to_json(self) -> dict[str, Any]:
        """Return the encoder as JSON-compatible values."""
        prevalence = self.prevalence and vars(self.prevalence) | {"formula": self.prevalence.formula.to_json()}
        return {
            "labels": [label.to_json() for label in self.labels],
            "covariates": [covariate.to_json() for covariate in self.covariates],
            "prevalence": prevalence,
            "label_separator": self.label_separator,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> MetadataEncoder:
        """Restore an encoder from `saved`, a result of `to_json`."""
        try:
            prevalence = saved["prevalence"]
            return cls(
                tuple(map(LabelEncoding.from_json, saved["labels"])),
                tuple(map(CovariateEncoding.from_json, saved["covariates"])),
                prevalence and PrevalenceEncoding(**prevalence | {"formula": Formula.from_json(prevalence["formula"])}),
                saved["label_separator"],
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise ScholarError(f"The saved encoding of the metadata is damaged: {error!r}.") from None


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedMetadata:
    """A table's metadata in a few bytes per row. `take` expands selected rows to dense arrays."""

    encoder: MetadataEncoder
    num_rows: int
    labels: dict[str, EncodedColumn] = dataclasses.field(default_factory=dict)
    covariates: dict[str, EncodedColumn] = dataclasses.field(default_factory=dict)
    prevalence: tuple[Any, np.ndarray] | None = None

    def __len__(self) -> int:
        return self.num_rows

    def take(self, rows: Rows) -> MetadataRows:
        """Return the dense metadata of `rows`: a slice, an array of indices or a Boolean mask."""
        if not isinstance(rows, slice):
            rows = np.asarray(rows)
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        encoder, count = self.encoder, len(range(self.num_rows)[rows] if isinstance(rows, slice) else rows)
        covariates = np.zeros((count, encoder.num_covariates), np.float32)
        for covariate in encoder.covariates if self.covariates else ():
            covariate.write(self.covariates[covariate.name], rows, covariates[:, covariate.columns])
        if encoder.prevalence and self.prevalence:
            prevalence = encoder.prevalence.take(*self.prevalence, rows)
        else:
            prevalence = np.zeros((count, encoder.num_prevalence), np.float32)
        labels = tuple(label.take(self.labels.get(label.name), rows, count) for label in encoder.labels)
        return MetadataRows(covariates, prevalence, labels)
