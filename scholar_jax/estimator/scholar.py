"""`Scholar`: the model as a scikit-learn estimator. It only delegates."""

import dataclasses
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import ClassifierTags, Tags, TransformerTags

from scholar_jax.analysis import heldout
from scholar_jax.analysis.attribution import MIN_EXPECTED_COUNT, attribute_tokens
from scholar_jax.analysis.comparison import Comparison
from scholar_jax.analysis.embeddings import get_column_embeddings
from scholar_jax.config.recorded import get_requested_values, list_unset_settings
from scholar_jax.config.search import SearchSettings
from scholar_jax.config.settings import Settings
from scholar_jax.config.tables import parse_assignments
from scholar_jax.data.corpus import build_corpus
from scholar_jax.errors import ScholarError
from scholar_jax.estimator.base import Extras, InputKeywords, SourceKeywords
from scholar_jax.estimator.editing import EditingMethods
from scholar_jax.estimator.findings import FindingsMethods
from scholar_jax.estimator.parameters import ScholarParameters, SearchKeywords
from scholar_jax.estimator.reading import ReadingMethods
from scholar_jax.inference import predict
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.inference.reading import add_columns, encode_documents, to_source
from scholar_jax.inference.serialization import load_model, replace_sentence_encoder, save_model
from scholar_jax.inference.unknown_words import warn_about_unknown_words
from scholar_jax.io.names import find_column
from scholar_jax.metadata import targets
from scholar_jax.metadata.encodings import LabelEncoding
from scholar_jax.model import Model, Parts, Variables
from scholar_jax.workflows import fitting, functional, searching
from scholar_jax.workflows.resume import inherit_checkpoint_settings


class Scholar(ScholarParameters, EditingMethods, FindingsMethods, ReadingMethods, TransformerMixin, BaseEstimator):
    """A SCHOLAR topic model.

    The parameters are the flags of `scholar-jax train --help`, and three more: `parts` replaces parts of the model,
    `optimizer` is any optax optimiser, and `verbose` shows progress (by default, in a terminal or a notebook only).

    `X` is a frame, a path, strings, lists of tokens or a matrix of counts. With it, every method takes `vocabulary`,
    the words of a matrix's columns; `metadata`, a frame of further columns; `document_embeddings`, a vector for each
    document; and `extras`, arrays for custom parts.
    """

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        vocabulary: Any = None,
        metadata: Any = None,
        document_embeddings: Any = None,
        extras: Extras = None,
    ) -> Self:
        """Fit the model.

        Args:
            X: Strings, lists of tokens, a frame, a path, or a matrix of counts, (documents, words).
            y: Labels: a list, a Series, an indicator matrix, or a frame with one label in each column.
            vocabulary: The words of a matrix's columns, or the words to count in text.
            metadata: A frame of further columns, with a row for each document.
            document_embeddings: A vector for each document: an array, a .npy file, or the name of a column.
            extras: Arrays with a row for each document, for custom parts.

        Returns:
            This estimator.
        """
        self._fit(
            X, y, vocabulary=vocabulary, metadata=metadata, document_embeddings=document_embeddings, extras=extras
        )
        return self

    def fit_transform(self, X: Any, y: Any = None, **options: Unpack[InputKeywords]) -> np.ndarray:
        """Call `fit(X, y, **options)`, and return `transform` of the same documents, which are read once."""
        result = self._fit(X, y, **options)
        return predict.infer_topic_shares(result.fitted, result.inputs)

    def _fit(self, X: Any, y: Any, *, extras: Extras = None, **options: Any) -> fitting.FitResult:
        requested = Settings(**self._get_setting_values())
        dataset = functional.build_dataset(
            X, y, inherit_checkpoint_settings(requested), extras=extras, verbose=self.verbose, **options
        )
        with self._display_progress() as on_progress:
            result = fitting.fit_model(
                dataset.corpus,
                dataset.settings,
                parts=self.parts,
                optimizer=self.optimizer,
                extras=dataset.extras,
                on_progress=on_progress,
            )
        self.fitted_ = dataclasses.replace(result.fitted, unset_settings=list_unset_settings(requested))
        self.dev_measures_ = result.dev
        return result._replace(fitted=self.fitted_)

    def _get_setting_values(self) -> dict[str, Any]:
        if not isinstance(self.document_embeddings, str | os.PathLike | None):
            raise ScholarError(
                "The parameter document_embeddings takes a column's name or a .npy file. "
                "Pass an array with the documents: fit(X, document_embeddings=vectors)."
            )
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Settings)}

    def search(
        self,
        X: Any,
        num_topics: Sequence[int] | None = None,
        *,
        test_data: Any = None,
        vocabulary: Any = None,
        metadata: Any = None,
        document_embeddings: Any = None,
        extras: Extras = None,
        **options: Unpack[SearchKeywords],
    ) -> Comparison:
        """Compare numbers of topics and seeds, with the other parameters of this estimator, which is not changed.

        Args:
            X: The documents.
            num_topics: The numbers of topics to compare.
            test_data: The held-out documents. By default a part of `X` is held out.
            vocabulary: As in `fit`.
            metadata: As in `fit`.
            document_embeddings: As in `fit`.
            extras: As in `fit`.
            **options: The options of the `search` command, such as `num_seeds`.

        Returns:
            The measures of each fit, and a recommendation.
        """
        values: dict[str, Any] = self._get_setting_values() | {
            "dev_fraction": self.dev_fraction or None,
            "num_topics": num_topics,
        }
        values.update(options)
        settings = SearchSettings(**values)
        corpus, test = build_corpus(
            to_source(X),
            settings,
            test_source=to_source(test_data),
            vocabulary=vocabulary,
            metadata=metadata,
            document_embeddings=document_embeddings,
            verbose=self.verbose,
        )
        with self._display_progress() as on_progress:
            return searching.search_num_topics(
                corpus,
                settings,
                test=test,
                parts=self.parts,
                optimizer=self.optimizer,
                extras=extras,
                on_progress=on_progress,
            )

    def transform(self, X: Any, *, extras: Extras = None, **options: Unpack[SourceKeywords]) -> np.ndarray:
        """Infer the topic shares of documents.

        Args:
            X: The documents. A string that does not look like a path is one document.
            extras: Arrays with a row for each document, for custom parts.
            **options: `vocabulary`, `metadata` and `document_embeddings`.

        Returns:
            Token proportions, or θ if `doc_topic_output` is "theta": (documents, topics), with rows that sum to 1.
        """
        fitted, corpus = self._fitted, self._read_documents(X, **options)
        warn_about_unknown_words(fitted, corpus)
        inputs = encode_documents(fitted, corpus, *predict.get_share_metadata(fitted), extras=extras)
        return predict.infer_topic_shares(fitted, inputs)

    def infer_theta(self, X: Any, **options: Unpack[InputKeywords]) -> np.ndarray:
        """Return θ of Eq. 1 for `X`, (documents, topics): weights on the topics' deviations, not token fractions."""
        return predict.infer_theta(
            self._fitted, self._encode_documents(X, *predict.get_theta_metadata(self._fitted), **options)
        )

    def attribute_tokens(
        self, X: Any, min_count: float = MIN_EXPECTED_COUNT, **options: Unpack[InputKeywords]
    ) -> pd.DataFrame:
        """Divide each word of each document among the topics.

        Args:
            X: The documents.
            min_count: Rows with an expected count at or below this are omitted.
            **options: `vocabulary`, `metadata`, `document_embeddings` and `extras`.

        Returns:
            A frame of `row`, `word`, `topic` and `expected_count`.
        """
        return attribute_tokens(self._fitted, self._encode_documents(X, **options), min_count)

    def _predict_label_outputs(
        self, X: Any, name: str | None, options: InputKeywords
    ) -> list[tuple[LabelEncoding, np.ndarray]]:
        labels = self._fitted.metadata.labels
        if not labels:
            raise ScholarError("This model has no labels to predict. Fit it with `labels` or `y`.")
        column = name and find_column([label.name for label in labels], name, "label")
        outputs = predict.predict_label_expectations(
            self._fitted, self._encode_documents(X, *predict.OBSERVED, **options)
        )
        return [pair for pair in zip(labels, outputs, strict=True) if column in (None, pair[0].name)]

    def predict(self, X: Any, label: str | None = None, **options: Unpack[InputKeywords]) -> Any:
        """Predict the labels, Eq. 9.

        Args:
            X: The documents.
            label: The one label to predict. By default, all of them.
            **options: `vocabulary`, `metadata`, `document_embeddings` and `extras`.

        Returns:
            An array for one label, or a frame with a column for each of several.
        """
        results = {
            x.name: targets.decode_predictions(x, outputs)
            for x, outputs in self._predict_label_outputs(X, label, options)
        }
        return (
            pd.DataFrame({name: list(x) for name, x in results.items()}) if len(results) > 1 else results.popitem()[1]
        )

    def predict_proba(self, X: Any, label: str | None = None, **options: Unpack[InputKeywords]) -> Any:
        """Predict the probability of each class.

        Args:
            X: The documents.
            label: The one label to predict. By default, all that have classes.
            **options: `vocabulary`, `metadata`, `document_embeddings` and `extras`.

        Returns:
            (documents, classes), in the order of `classes_`; or a list of such arrays for several labels.
        """
        labels = self._predict_label_outputs(X, label, options)
        results = [targets.get_probabilities(*pair) for pair in [x for x in labels if x[0].kind != "real"] or labels]
        return results if len(results) > 1 else results[0]

    def predict_covariate(
        self, X: Any, name: str, *, extras: Extras = None, **options: Unpack[SourceKeywords]
    ) -> np.ndarray:
        """Return the level of the categorical covariate `name` that best explains each document of `X`, Eq. 10."""
        covariate, corpus = predict.find_covariate(self._fitted, name), self._read_documents(X, **options)
        # Every level is tried in turn, so whichever is written here has no effect.
        corpus = add_columns(corpus, pd.DataFrame({covariate.name: [covariate.levels[0]] * len(corpus)}))
        inputs = encode_documents(self._fitted, corpus, *predict.OBSERVED, extras=extras)
        return targets.get_levels(covariate)[predict.predict_covariate(self._fitted, inputs, name)]

    def word_probabilities(self, X: Any, **options: Unpack[InputKeywords]) -> np.ndarray:
        """Return the probability of each word as a further token of each document of `X`, (documents, words)."""
        return predict.predict_word_probabilities(self._fitted, self._encode_documents(X, *predict.OBSERVED, **options))

    def perplexity(self, X: Any, **options: Unpack[InputKeywords]) -> float:
        """Return the paper's upper bound on the perplexity of `X`, from the ELBO."""
        inputs = self._encode_documents(X, *predict.OBSERVED, **options)
        return heldout.compute_perplexities(self._fitted, inputs)["perplexity"]

    def score(self, X: Any, y: Any = None, *, extras: Extras = None, **options: Unpack[SourceKeywords]) -> float:
        """Score the model on documents. Higher is better.

        Args:
            X: The documents.
            y: Their labels, unless `X` has them as columns.
            extras: Arrays with a row for each document, for custom parts.
            **options: `vocabulary`, `metadata` and `document_embeddings`.

        Returns:
            The mean accuracy or R² of the labels; for a model without labels, -log(completion perplexity).
        """
        fitted, corpus = self._fitted, self._read_documents(X, **options)
        if y is not None and fitted.metadata.labels:
            corpus = add_columns(corpus, targets.make_label_columns(y, [x.name for x in fitted.metadata.labels]))
        inputs = encode_documents(fitted, corpus, *predict.OBSERVED, "labels", extras=extras)
        if scores := heldout.compute_label_scores(fitted, inputs, np.arange(len(corpus))):
            return float(np.mean(heldout.get_primary_scores(scores)))
        if fitted.metadata.labels:
            raise ScholarError("A model with labels is scored on them, but these documents have none that it knows.")
        return -float(np.log(heldout.compute_completion_perplexity(fitted, inputs)))

    def embeddings(self, name: str) -> pd.DataFrame:
        """Return the learned embedding of each level of the covariate (§4.3) or label `name`."""
        return get_column_embeddings(self._fitted, name)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of `transform`'s columns, as in doc_topics.csv. `input_features` is ignored."""
        return np.array([f"topic_{topic}" for topic in range(self._fitted.settings.num_topics)], object)

    @property
    def classes_(self) -> Any:
        """The sorted classes of the label; a list of such arrays if several labels have classes."""
        results = [targets.get_classes(label) for label in self._fitted.metadata.labels if label.kind != "real"]
        if not results:
            raise AttributeError("This model has no label with classes.")
        return results if len(results) > 1 else results[0]

    @property
    def vocabulary_(self) -> list[str]:
        """The word of each column."""
        return list(self._fitted.vocabulary)

    @property
    def components_(self) -> np.ndarray:
        """B, each topic's deviations from the background: (topics, words)."""
        return self._fitted.topic_deviations

    @property
    def topic_word_distribution_(self) -> np.ndarray:
        """The word distributions that the token proportions refer to: (topics, words), with rows that sum to 1."""
        return self._fitted.topic_word_distribution

    @property
    def background_(self) -> np.ndarray:
        """d, the background log frequencies: (words,)."""
        return self._fitted.background

    def save(self, folder: str | os.PathLike) -> None:
        """Write the model to `folder`: a directory that is new, is empty or holds an earlier saved model."""
        save_model(self._fitted, folder)

    @classmethod
    def load(
        cls, folder: str | os.PathLike, parts: Parts | None = None, *, sentence_encoder: str | None = None
    ) -> Self:
        """Read a saved model.

        Args:
            folder: A directory that `save` wrote, or the output directory of `train`.
            parts: The custom parts that the model was trained with. A saved model holds no code.
            sentence_encoder: The model's encoder: to allow its download, to give its directory's new location, or to
                name the source of the `document_embeddings` that the model was trained on.

        Returns:
            A fitted estimator with the parameters that were requested. `fitted_.settings` has the resolved values.
        """
        return cls._from_fitted(replace_sentence_encoder(load_model(folder, parts), sentence_encoder))

    @classmethod
    def _from_fitted(cls, fitted: FittedModel) -> Self:
        parts = None if fitted.parts == Parts() else fitted.parts
        estimator = cls(**get_requested_values(fitted.settings, fitted.unset_settings), parts=parts)
        estimator.fitted_ = fitted
        return estimator

    @classmethod
    def from_variables(cls, model: Model, variables: Variables, dataset: functional.Dataset) -> Self:
        """Make a fitted estimator from the result of your own training loop.

        As `fit` does after its main stage, it trains the encoder that reads θ without covariates, if the model needs
        one, fits the read-out of token proportions, and summarises the topics.

        Args:
            model: The result of `make_model`.
            variables: The trained variables, such as `state.variables`.
            dataset: The documents that they were trained on.

        Returns:
            An estimator with every method of a fitted one.
        """
        result = functional.finish_fit(model, variables, dataset)
        estimator = cls._from_fitted(result.fitted)
        estimator.dev_measures_ = result.dev
        return estimator

    def _is_classifier(self) -> bool:
        """Cross-validation asks before the fit, and stratifies its folds only if `y` then has classes too."""
        if hasattr(self, "fitted_"):
            return any(label.kind != "real" for label in self.fitted_.metadata.labels)
        with suppress(ScholarError, TypeError):  # `fit` reports an invalid setting
            settings = Settings(labels=self.labels, column_types=self.column_types)
            types = parse_assignments(settings.column_types, "column_types", "type")
            return any(types.get(name) not in ("number", "date") for name in settings.labels or ["y"])
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        if self._is_classifier():
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_label=True)
        return tags
