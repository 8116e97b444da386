"""Extending a fitted metadata encoder with the levels of new documents."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd

from scholar_jax.config.tables import TableSettings
from scholar_jax.io.names import MISSING_WORDS, has_column
from scholar_jax.io.values import to_python_value
from scholar_jax.metadata.columns import check_levels, convert_column, find_level_indices, sort_levels
from scholar_jax.metadata.encoder import MetadataEncoder, PrevalenceEncoding
from scholar_jax.metadata.encodings import Encoding


def _find_new_levels(table: pd.DataFrame, name: str, kind: str, levels: Sequence[Any], layout: TableSettings) -> list:
    if not (levels and has_column(table.columns, name)):
        return []
    column = convert_column(table, name, layout, kind).dropna()
    values = (column.explode().dropna() if kind == "multilabel" else column).unique().tolist()
    values = [to_python_value(value) for value in values if str(value).lower() not in MISSING_WORDS]
    unseen = [value for value, index in zip(values, find_level_indices(values, levels), strict=True) if index < 0]
    if unseen and isinstance(levels[0], int) and all(str(value).lstrip("-").isdecimal() for value in unseen):
        unseen = [int(value) for value in unseen]
    check_levels(name, len(levels) + len(unseen), 2 * len(levels) + len(table))
    return sort_levels(unseen)


def _extend_encoding(encoding: Encoding, table: pd.DataFrame, layout: TableSettings, *, keep_sorted: bool) -> Any:
    """A new level has the frequency 0, so that earlier documents are encoded as before."""
    if getattr(encoding, "vectors", ()):  # a level without a vector cannot be encoded
        return encoding
    old_levels = list(encoding.levels)
    levels = old_levels + _find_new_levels(table, encoding.name, encoding.type, old_levels, layout)
    if keep_sorted and old_levels == sort_levels(old_levels):  # scikit-learn's scorers assume sorted classes
        levels = sort_levels(levels)
    frequencies = dict(zip(old_levels, encoding.frequencies, strict=True))
    return dataclasses.replace(
        encoding, levels=tuple(levels), frequencies=tuple(frequencies.get(x, 0.0) for x in levels)
    )


def _extend_prevalence(encoding: PrevalenceEncoding, table: pd.DataFrame, layout: TableSettings) -> PrevalenceEncoding:
    old = formula = encoding.formula
    if not all(has_column(table.columns, name) for name in old.columns):
        return encoding
    for name, kind in old.types.items():
        formula = formula.add_levels(
            name, _find_new_levels(table, name, kind, old.get_levels(name), layout), table, layout
        )
    old_terms, terms = ([term for term in x.terms if term != "Intercept"] for x in (old, formula))
    moments = dict(zip(old_terms, zip(encoding.means, encoding.scales, strict=True), strict=True))
    means, scales = map(list, zip(*(moments.get(term, (0.0, 1.0)) for term in terms), strict=True))
    return dataclasses.replace(encoding, formula=formula, means=means, scales=scales)


def add_new_levels(encoder: MetadataEncoder, table: pd.DataFrame, layout: TableSettings) -> MetadataEncoder:
    """Return `encoder` with the unseen classes and levels of `table`, whose cells are written as `layout` says."""
    layout = dataclasses.replace(layout, label_separator=layout.label_separator or encoder.label_separator)
    covariates, start = [], 0
    for covariate in encoder.covariates:
        covariates.append(
            dataclasses.replace(_extend_encoding(covariate, table, layout, keep_sorted=False), start=start)
        )
        start += covariates[-1].width
    return dataclasses.replace(
        encoder,
        labels=tuple(_extend_encoding(label, table, layout, keep_sorted=True) for label in encoder.labels),
        covariates=tuple(covariates),
        prevalence=encoder.prevalence and _extend_prevalence(encoder.prevalence, table, layout),
    )
