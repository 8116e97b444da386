"""Settings for sentence embeddings."""

from dataclasses import dataclass

from scholar_jax.config.fields import Section, declare_setting

NO_ENCODER = "none"


def get_requested_encoder(settings: object) -> str | None:
    """Return `sentence_encoder` of `settings`, or None if `settings` only describes tables and text."""
    return getattr(settings, "sentence_encoder", None)


def is_array_file(document_embeddings: str | None) -> bool:
    """Return whether the setting `document_embeddings` names a file rather than a column."""
    return (document_embeddings or "").lower().endswith(".npy")


@dataclass(frozen=True, kw_only=True)
class EncoderSettings(Section):
    """Sentence embeddings, which guide the topics and their proportions."""

    sentence_encoder: str | None = declare_setting(
        None,
        "A sentence-transformers model: its directory, or its name on Hugging Face with an optional @revision. "
        "Default: that of the prepared corpus or the saved model, if any; `none` trains without embeddings.",
    )
