"""The stage of a fit that comes first if the corpus has embeddings: clustering its documents."""

import dataclasses

import numpy as np

from scholar_jax.analysis.language_words import count_words_by_language, identify_languages
from scholar_jax.config.settings import Settings
from scholar_jax.data.corpus import Corpus
from scholar_jax.data.encoded_dataset import EncodedDataset
from scholar_jax.distributed.multihost import broadcast_from_primary_host, initialize_distributed
from scholar_jax.errors import ScholarError
from scholar_jax.inference.embedding_fit import Codebook, fit_embedding_prior
from scholar_jax.inference.embedding_prior import VECTORS, read_block
from scholar_jax.inference.fitted import FittedModel
from scholar_jax.text.keywords import is_sentence, read_keywords
from scholar_jax.training.initializers import sample_rows

_SAMPLE_CELLS, _CELLS_PER_TOPIC = 10_000_000, 50_000  # stored counts and values of vectors


def record_encoder(corpus: Corpus, settings: Settings) -> Settings:
    """Return `settings` with the name and revision of the encoder of `corpus`, after checking that they suit it."""
    if corpus.embeddings is None:
        return settings
    if settings.num_topics in (0, 1):
        raise ScholarError(
            f"Embeddings need at least 2 topics, but num_topics={settings.num_topics}. "
            "To ignore those of a prepared corpus, set sentence_encoder to none."
        )
    encoder = corpus.embeddings.encoder
    return dataclasses.replace(settings, sentence_encoder=str(encoder) if encoder else None)


def _embed_codebook(corpus: Corpus, settings: Settings, indicators: np.ndarray) -> Codebook:
    assert corpus.embeddings is not None
    encoder, width = corpus.embeddings.encoder, corpus.embeddings.vectors.shape[1]
    by_concept = [list(filter(is_sentence, items)) for items in read_keywords(settings.keywords).values()]
    sentences = [encoder.encode(x) if encoder and x else np.zeros((0, width)) for x in by_concept]
    if widths := {x.shape[1] for x in sentences} - {width}:
        raise ScholarError(f"sentence_encoder gives {widths.pop():,} values, but document_embeddings has {width:,}.")
    return Codebook(indicators, sentences)


def add_embedding_prior(
    skeleton: FittedModel, corpus: Corpus, inputs: EncodedDataset, rows: np.ndarray, indicators: np.ndarray | None
) -> FittedModel:
    """Fit the centroids of a model to a sample of bounded size.

    Args:
        skeleton: The model, which is not trained yet.
        corpus: The documents.
        inputs: The same with their covariates and embeddings.
        rows: The training documents, none of them without words.
        indicators: Nonzero at each concept's keywords, (concepts, words), if there are keywords.

    Returns:
        The model with its `embedding_arrays`; for several languages, also with `language_counts` in its summary.
    """
    settings = skeleton.settings
    assert inputs.extras is not None
    cells_per_row = inputs.extras[VECTORS].shape[1] + skeleton.metadata.num_covariates

    def fit_prior() -> dict[str, dict[str, np.ndarray]]:
        max_cells = max(_SAMPLE_CELLS, _CELLS_PER_TOPIC * settings.num_topics)
        sample = sample_rows(inputs.counts, rows, max_cells, cells_per_row, settings.seed)
        block, languages = read_block(inputs, sample), identify_languages(corpus, sample)
        if (block.vectors == block.vectors[0]).all():
            raise ScholarError("Every document has the same embedding, so embeddings cannot distinguish topics.")
        covariates = dataclasses.replace(inputs, extras=None).select_metadata("covariates").pack_metadata(sample)
        columns = [x for x in (covariates.get("covariates"), languages) if x is not None]
        prior = fit_embedding_prior(
            block,
            settings.num_topics,
            settings.seed,
            design=np.hstack(columns) if columns else None,
            codebook=None if indicators is None else _embed_codebook(corpus, settings, indicators),
            prune=settings.prune_topics,
        )
        if prior is None:
            raise ScholarError("The documents support none of the keyword topics. Add keywords, or raise num_topics.")
        return {"arrays": prior.to_arrays(), "summary": count_words_by_language(block.counts, languages)}

    with initialize_distributed(settings.cluster):
        result = broadcast_from_primary_host(settings.cluster, fit_prior)
    return dataclasses.replace(
        skeleton, embedding_arrays=result["arrays"], summary=skeleton.summary | result.get("summary", {})
    )
