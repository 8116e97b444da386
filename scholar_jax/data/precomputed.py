"""Counts from a matrix, a prepared corpus or the authors' files."""

import dataclasses
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scholar_jax.config.recorded import complete_recorded_values
from scholar_jax.config.text import TextSettings
from scholar_jax.data.counts import Counts
from scholar_jax.data.document_embeddings import DocumentEmbeddings
from scholar_jax.data.records import Records
from scholar_jax.errors import ScholarError, ScholarWarning
from scholar_jax.text.preprocessor import Preprocessor


def get_text_settings(settings: TextSettings) -> dict[str, Any]:
    """Return the text settings among `settings`, as plain JSON."""
    values = {item.name: getattr(settings, item.name) for item in dataclasses.fields(TextSettings)}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


@dataclass(frozen=True, eq=False)
class PrecomputedCounts:
    """Counts, with the optional fields of `Corpus` that their source provides."""

    counts: Counts
    vocabulary: tuple[str, ...] | None
    records: Records = field(default_factory=Records)
    preprocessor: Preprocessor | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] | None = None  # those that a prepared directory was made with
    content_tokens: np.ndarray | None = None  # as in `Corpus`
    embeddings: DocumentEmbeddings | None = None

    def __post_init__(self) -> None:
        if self.vocabulary is not None and len(self.vocabulary) != self.counts.num_words:
            raise ScholarError(
                f"The counts have {self.counts.num_words:,} columns, but the vocabulary has "
                f"{len(self.vocabulary):,} words."
            )
        if self.records.ids is not None and len(self.records.ids) != len(self.counts):
            raise ScholarError(f"There are {len(self.counts):,} documents, but {len(self.records.ids):,} ids.")

    def warn_of_ignored_settings(self, settings: TextSettings) -> None:
        """Warn of the values in `settings` that differ from those that the corpus was prepared with."""
        if self.settings is None:
            return
        defaults = get_text_settings(TextSettings())
        requested, recorded = get_text_settings(settings).items(), complete_recorded_values(self.settings)
        if ignored_names := [
            name
            for name, value in requested
            if value not in (defaults[name], recorded.get(name)) and name != "keywords"
        ]:
            message = (
                f"The corpus was prepared with another {', '.join(ignored_names)}. Prepare it again to change that."
            )
            warnings.warn(message, ScholarWarning, stacklevel=2)
