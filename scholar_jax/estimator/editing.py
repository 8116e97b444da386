"""`Scholar`'s methods that change a fitted model's topics, or compare them with another model's."""

import os
from collections.abc import Callable, Iterable
from typing import Any, Self, Unpack

import pandas as pd

from scholar_jax.analysis.alignment import build_alignment_table
from scholar_jax.config.editing import UpdateOptions
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus
from scholar_jax.errors import ScholarError
from scholar_jax.estimator.base import Extras, FittedAccess, InputKeywords, SourceKeywords
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.new_words import read_with_new_words
from scholar_jax.inference.predict import OBSERVED
from scholar_jax.inference.reading import adapt_layout, add_columns, read_documents, to_source
from scholar_jax.inference.serialization import load_model
from scholar_jax.metadata.targets import make_label_columns
from scholar_jax.workflows import editing, updating

Topics = Iterable[int | str]


class EditingMethods(FittedAccess):
    """Merging, splitting, dropping, updating and aligning topics."""

    def _apply_edit(
        self, edit: Callable[..., FittedModel], X: Any, *arguments: Any, **options: Unpack[InputKeywords]
    ) -> Self:
        inputs = self._encode_documents(X, *OBSERVED, **options)
        with self._display_progress() as on_progress:
            self.fitted_ = edit(self._fitted, inputs, *arguments, on_progress=on_progress)
        return self

    def merge_topics(self, X: Any, topics: Topics, **options: Unpack[InputKeywords]) -> Self:
        """Merge topics in place, into the one with the lowest number. `topic_mapping_` then has the new numbers.

        Args:
            X: The training documents.
            topics: The numbers or names of at least 2 topics.
            **options: `vocabulary`, `metadata`, `document_embeddings` and `extras`, as for `transform`.

        Returns:
            This estimator. Its other topics keep their names, words and order.
        """
        return self._apply_edit(editing.merge_topics, X, topics, **options)

    def split_topic(self, X: Any, topic: int | str, num_parts: int = 2, **options: Unpack[InputKeywords]) -> Self:
        """Split `topic` in place into `num_parts`. The largest part keeps its number, and the others are appended.

        `X`, `options` and the result are as for `merge_topics`.
        """
        return self._apply_edit(editing.split_topic, X, topic, num_parts, **options)

    def drop_topics(self, X: Any, topics: Topics | int | str, **options: Unpack[InputKeywords]) -> Self:
        """Remove `topics` in place. `X`, `options` and the result are as for `merge_topics`."""
        return self._apply_edit(editing.drop_topics, X, topics, **options)

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        num_new_topics: int = 0,
        max_new_words: int | None = None,
        extras: Extras = None,
        **options: Unpack[SourceKeywords],
    ) -> Self:
        """Update the model in place with new documents. An estimator that is not fitted yet is fitted to them.

        Args:
            X: The new documents only.
            y: Their labels, as for `fit`.
            num_new_topics: The number of topics to append.
            max_new_words: The most words to add to the vocabulary; by default `vocab_size`.
            extras: Arrays for custom parts.
            **options: `vocabulary`, `metadata` and `document_embeddings`, as for `transform`.

        Returns:
            This estimator. Its topics keep their numbers and names, and `topic_movement_` says how far they moved.
        """
        limits = UpdateOptions(num_new_topics=num_new_topics, max_new_words=max_new_words)
        if isinstance(y, int):
            raise ScholarError(f"y takes labels. To add topics, write num_new_topics={y}.")
        if "fitted_" not in vars(self):
            if num_new_topics:
                raise ScholarError("num_new_topics needs a fitted model. Set num_topics for the first fit.")
            return self.fit(X, y, extras=extras, **options)  # type: ignore[attr-defined]
        fitted, source = self._fitted, to_source(X)
        layout = adapt_layout(source, fitted.layout)
        corpus = read_with_new_words(fitted, source, layout, limits.max_new_words, verbose=self.verbose, **options)
        if y is not None:
            if not fitted.metadata.labels:
                raise ScholarError("This model has no labels, so y must be None.")
            corpus = add_columns(corpus, make_label_columns(y, [label.name for label in fitted.metadata.labels]))
        with self._display_progress() as on_progress:
            self.fitted_ = updating.update_model(
                fitted, corpus, limits.num_new_topics, layout=layout, extras=extras, on_progress=on_progress
            )
        return self

    def align_topics(
        self, other: "FittedAccess | str | os.PathLike", X: Any = None, **options: Unpack[SourceKeywords]
    ) -> pd.DataFrame:
        """Pair this model's active topics one to one with another model's.

        Args:
            other: A fitted `Scholar`, or the directory of a saved model. Its vocabulary and size may differ.
            X: Documents over which to correlate the topics' shares. Without them, topics are compared by their words.
            **options: `vocabulary`, `metadata` and `document_embeddings`, as for `transform`.

        Returns:
            `topic`, `other_topic` and `similarity`, with names and top words. An unpaired topic has missing values.
        """
        if not isinstance(other, FittedAccess | str | os.PathLike):
            raise ScholarError(
                f"other must be a Scholar or the directory of a saved model, not {type(other).__name__}."
            )
        first, second = self._fitted, other._fitted if isinstance(other, FittedAccess) else load_model(other)
        if X is None:
            return build_alignment_table(first, second)

        def read_for_model(model: FittedModel) -> tuple[Corpus, TableSettings]:
            is_for_other = not model.embedding_arrays and bool(first.embedding_arrays or second.embedding_arrays)
            selected = {k: x for k, x in options.items() if not (is_for_other and k == "document_embeddings")}
            return read_documents(model, X, verbose=self.verbose, **selected), model.layout

        return build_alignment_table(first, second, read_for_model)

    @property
    def edits_(self) -> list[str]:
        """A sentence for each edit and update of the model, oldest first."""
        return [edit["description"] for edit in self._fitted.edits]

    @property
    def topic_mapping_(self) -> pd.DataFrame:
        """`old_topic` and `new_topic` for the latest edit or update; `new_topic` is missing for a dropped topic."""
        return editing.build_mapping_table(self._get_edited_model())

    @property
    def topic_movement_(self) -> pd.DataFrame:
        """How far the latest `partial_fit` moved each topic: `distance`, `top_word_overlap` and the shares."""
        return updating.build_movement_table(self._get_edited_model("update"))

    def _get_edited_model(self, operation: str | None = None) -> FittedModel:
        edits = self._fitted.edits
        if not edits or operation not in (None, edits[-1]["operation"]):
            raise AttributeError(f"This attribute is set by {'partial_fit' if operation else 'an edit or update'}.")
        return self._fitted
