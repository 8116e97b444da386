"""A trained model, with the preprocessing and encodings that new documents need.

JAX is imported on first use, so that a command which only reads the stored arrays starts quickly.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from scholar_jax.config.embeddings import is_array_file
from scholar_jax.config.model import ModelSettings
from scholar_jax.config.settings import ResolvedSettings
from scholar_jax.config.tables import TableSettings
from scholar_jax.data.corpus import Corpus, Preprocessor, attach_embeddings, load_corpus
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_prior import VECTORS, EmbeddingPrior, make_embedding_extras
from scholar_jax.io.names import find_column
from scholar_jax.metadata.encoder import MetadataEncoder
from scholar_jax.model.proportions import Mixture
from scholar_jax.text.sentence_encoder import SentenceEncoder

if TYPE_CHECKING:
    from scholar_jax.model import Model, Parts, Variables


def build_model(settings: ResolvedSettings, words: int, metadata: MetadataEncoder, parts: Parts) -> Model:
    """Return the network that `settings` and `parts` describe, for `words` words and the columns of `metadata`."""
    from scholar_jax.model import Label, Model, Sizes

    labels = tuple(Label(label.kind, label.width) for label in metadata.labels)
    sizes = Sizes(words, metadata.num_covariates, metadata.num_prevalence, labels, bool(settings.word_vectors))
    return Model(settings.section(ModelSettings), sizes, parts)


def list_custom_parts(parts: Parts | None) -> list[str]:
    """Return the names of those of `parts` that inference needs from the user. Loss terms act only in training."""
    if parts is None:
        return []
    defaults = type(parts)._field_defaults
    return [name for name in parts._fields if name != "loss_terms" and getattr(parts, name) != defaults[name]]


def _put_on_device(arrays: Any) -> Any:
    import jax

    return jax.device_put(arrays)


@dataclasses.dataclass(frozen=True, eq=False)
class FittedModel:
    """`variables` are those of Eq. 8. `blind_encoder`, if there is one, replaces their encoder to read topic shares."""

    settings: ResolvedSettings
    preprocessor: Preprocessor
    metadata: MetadataEncoder
    variables: Variables
    blind_encoder: Variables = dataclasses.field(default_factory=dict)
    custom_parts: Parts | None = None  # None stands for the built-in parts
    summary: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # of each topic in the training corpus
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # the loss after each run of steps
    topic_names: tuple[str, ...] = ()
    mixture: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # the fields of a `Mixture`, if fitted
    edits: tuple[dict[str, Any], ...] = ()  # JSON records of edits and updates, each with a `description` sentence
    unset_settings: tuple[str, ...] | None = None  # those that the recipe filled in; None if that was not recorded
    embedding_arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # of an `EmbeddingPrior`, if any

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in dataclasses.fields(self))  # no caches

    @property
    def vocabulary(self) -> tuple[str, ...]:
        return self.preprocessor.vocabulary

    @property
    def parts(self) -> Parts:
        """`custom_parts`, or else the built-in parts."""
        from scholar_jax.model import Parts

        return self.custom_parts or Parts()

    @cached_property
    def model(self) -> Model:
        from scholar_jax.inference.embedding_network import add_embedding_parts

        prior = self.embedding_prior
        parts = add_embedding_parts(self.parts, prior.num_features) if prior else self.parts
        return build_model(self.settings, len(self.vocabulary), self.metadata, parts)

    @cached_property
    def embedding_prior(self) -> EmbeddingPrior | None:
        """The centroids of a model that was trained with document embeddings."""
        return EmbeddingPrior(**self.embedding_arrays) if self.embedding_arrays else None

    @property
    def sentence_encoder(self) -> SentenceEncoder | None:
        """The model that embeds new text, if the training vectors came from a known one."""
        stored = self.embedding_arrays and self.settings.sentence_encoder
        return SentenceEncoder.from_stored(stored) if stored else None

    @cached_property
    def on_device(self) -> Variables:
        """The variables, transferred once."""
        return _put_on_device(self.variables)

    @cached_property
    def blind_on_device(self) -> Variables:
        """The variables on the device, with the blind encoder if there is one."""
        blind = _put_on_device(self.blind_encoder)
        return {name: collection | blind.get(name, {}) for name, collection in self.on_device.items()}

    @cached_property
    def mixture_on_device(self) -> Mixture:
        """The read-out, padded with inactive topics to a width that the CPU's sparse kernel takes without a copy."""
        from scholar_jax.model.sparse_ops import VECTOR_WIDTH

        padding = (0, -self.settings.num_topics % VECTOR_WIDTH)
        mixture = Mixture(**self.mixture)
        padded = mixture._replace(
            word_probabilities=np.pad(mixture.word_probabilities, ((0, 0), padding)),
            prior=np.pad(mixture.prior, padding),
            length_correction=np.pad(mixture.length_correction, padding),
        )
        return _put_on_device(padded)

    @property
    def outputs_proportions(self) -> bool:
        """Whether the topic shares are token proportions rather than θ."""
        return self.settings.doc_topic_output == "proportions" and bool(self.mixture)

    @cached_property
    def trained_topics(self) -> np.ndarray:
        """A mask of the topics that the start did not prune, (topics,)."""
        mask = self.variables.get("constants", {}).get("topic_mask")
        return mask["inactive"] == 0 if mask else np.ones(self.settings.num_topics, bool)

    @cached_property
    def active_topics(self) -> np.ndarray:
        """A mask of the topics that hold a share, (topics,)."""
        return self.mixture["prior"] > 0 if self.outputs_proportions else self.trained_topics

    @cached_property
    def topic_word_distribution(self) -> np.ndarray:
        """φ, (topics, words): the read-out's, or else softmax(d + B)."""
        if self.mixture:
            return self.mixture["word_probabilities"].T
        return softmax(self.topic_deviations + self.background, axis=1)

    @cached_property
    def layout(self) -> TableSettings:
        """The default layout of new files: the training file's column names and types, but not its format."""
        inherited = (
            "text",
            "id",
            "column_types",
            "label_separator",
            "date_order",
            "earliest_year",
            "mask_placeholders",
        )
        values = {name: getattr(self.settings, name) for name in inherited}
        column = None if is_array_file(self.settings.document_embeddings) else self.settings.document_embeddings
        return TableSettings(**values, document_embeddings=column)

    def read(
        self,
        source: Any,
        layout: TableSettings | None = None,
        *,
        document_embeddings: Any = None,
        verbose: bool | None = True,
        **options: Any,
    ) -> Corpus:
        """Count documents over the vocabulary, and give them the embeddings that the model takes, if it takes any.

        Args:
            source: As for `load_corpus`.
            layout: How to read `source`; by default as in training.
            document_embeddings: A vector for each document, in place of `layout.document_embeddings`.
            verbose: Whether to show the progress of encoding; None shows it in a terminal or a notebook.
            **options: `vocabulary` and `metadata`, as for `load_corpus`.
        """
        layout = layout or self.layout
        vectors = layout.document_embeddings if document_embeddings is None else document_embeddings
        if vectors is not None and not self.embedding_arrays:
            raise ScholarError("This model was trained without embeddings, so it cannot use document_embeddings.")
        corpus = load_corpus(source, self.preprocessor, layout, **options)
        if not self.embedding_arrays:
            return dataclasses.replace(corpus, embeddings=None) if corpus.embeddings else corpus
        is_inherited = document_embeddings is None and vectors == self.layout.document_embeddings
        return attach_embeddings(
            corpus, vectors, self.sentence_encoder, is_column_optional=is_inherited, verbose=verbose
        )

    def add_embedding_extras(self, corpus: Corpus, extras: Mapping[str, np.ndarray] | None) -> dict[str, np.ndarray]:
        """Return `extras` with those that carry the embeddings of `corpus`, which must have the trained width."""
        added = make_embedding_extras(corpus, float(self.summary.get("oov_rate", [0])[0]))
        if self.embedding_arrays and len(corpus):
            width, expected = added[VECTORS].shape[1], len(self.embedding_arrays["center"])
            if width != expected:
                raise ScholarError(
                    f"Row 0 of the document embeddings has {width:,} values, but the model was trained on vectors of "
                    f"{expected:,}. Use the encoder that made those."
                )
        return {**(extras or {}), **added}

    def encode_corpus(
        self,
        corpus: Corpus,
        *metadata_roles: str,
        layout: TableSettings | None = None,
        extras: Mapping[str, np.ndarray] | None = None,
    ) -> EncodedDataset:
        """Encode a corpus for this model.

        Args:
            corpus: Counts over the model's vocabulary.
            *metadata_roles: The metadata to encode, of "covariates", "prevalence" and "labels".
            layout: How the metadata is written; by default as in training.
            extras: Arrays with a row for each document, for custom parts.

        Returns:
            The dataset.
        """
        metadata_roles = tuple(part for part in metadata_roles if getattr(self.metadata, part))
        encoded = (
            self.metadata.encode(corpus.table, layout or self.layout, parts=metadata_roles) if metadata_roles else None
        )
        if self.embedding_arrays:
            extras = self.add_embedding_extras(corpus, extras)
        return EncodedDataset(corpus.counts, encoded, extras, metadata_roles)

    def compute_logits(self, shares: np.ndarray, covariates: np.ndarray | None = None) -> np.ndarray:
        """Return η, (n, words), for `shares`, (n, topics), and encoded `covariates`, by default the average."""
        from scholar_jax.inference.batch_functions import compute_share_logits

        return np.asarray(compute_share_logits(self.model, self.on_device, shares.astype(np.float32), covariates))

    @cached_property
    def background(self) -> np.ndarray:
        """d, (words,)."""
        decoder = self.variables.get("constants", {}).get("decoder", {})
        return decoder.get("background", np.zeros(len(self.vocabulary), np.float32))

    @cached_property
    def topic_deviations(self) -> np.ndarray:
        """B, (topics, words). For a custom decoder, the η of a document of one topic, less the background."""
        if "decoder" not in list_custom_parts(self.custom_parts) and self.settings.num_topics:
            return self.variables["params"]["decoder"]["topics"]
        return self.compute_logits(np.eye(self.settings.num_topics)) - self.background

    def predict_labels_by_topic(self) -> dict[str, np.ndarray]:
        """Figure 2: for each label, its class probabilities (or its mean) in a document of one topic."""
        from scholar_jax.inference.batch_functions import predict_share_labels

        outputs = predict_share_labels(self.model, self.on_device, np.eye(self.settings.num_topics, dtype=np.float32))
        return {
            label.name: label.decode(np.asarray(output))[:, None] if label.kind == "real" else np.asarray(output)
            for label, output in zip(self.metadata.labels, outputs, strict=True)
        }

    def embeddings(self, name: str) -> np.ndarray:
        """Return the learned embedding of each level of the covariate (§4.3) or label (W_y) called `name`."""
        params = self.variables["params"]
        embeddings = {
            label.name: params["encoder"][f"label_embedding_{index}"]
            for index, label in enumerate(self.metadata.labels)
            if f"label_embedding_{index}" in params.get("encoder", {})
        }
        for covariate in self.metadata.covariates if "covariate_embedding" in params else ():
            levels = covariate.get_level_vectors() if covariate.levels else np.ones((1, 1))
            embeddings[covariate.name] = levels @ params["covariate_embedding"][covariate.columns]
        if not embeddings:
            raise ScholarError("This model learned no embedding: set covariate_embedding_dim or label_embedding_dim.")
        return embeddings[find_column(list(embeddings), name, "embedded column")]
