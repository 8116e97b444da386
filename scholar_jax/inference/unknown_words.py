"""How much of a corpus a model's vocabulary lacks, compared with the training documents."""

import warnings

import numpy as np

from scholar_jax.data.corpus import Corpus
from scholar_jax.errors import ScholarWarning
from scholar_jax.inference.fitted import FittedModel

_TRAINING_QUANTILE = 0.99
_MAX_UNUSUAL_FRACTION = 0.03  # of the documents: three times what the quantile leaves in training
_MAX_MEAN_EXCESS = 0.25


def summarize_oov_rates(corpus: Corpus, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the mean and a high quantile of `oov_rate` over the training documents `rows`, if the rates are known."""
    if corpus.content_tokens is None:
        return {}
    rates = corpus.oov_rates[rows]
    return {"oov_rate": np.array([rates.mean(), np.quantile(rates, _TRAINING_QUANTILE)])}


def warn_about_unknown_words(fitted: FittedModel, corpus: Corpus) -> None:
    """Warn if the `oov_rate` of `corpus` is far above that of the training documents."""
    if corpus.content_tokens is None or "oov_rate" not in fitted.summary or not corpus.content_tokens.any():
        return
    (training_mean, training_quantile), rates = fitted.summary["oov_rate"], corpus.oov_rates[corpus.content_tokens > 0]
    threshold = max(training_quantile, (1 + training_mean) / 2)
    if (rates > threshold).mean() > _MAX_UNUSUAL_FRACTION or rates.mean() > training_mean + _MAX_MEAN_EXCESS:
        message = (
            f"The vocabulary lacks {rates.mean():.0%} of the average document's tokens (oov_rate), against "
            f"{training_mean:.0%} in training, and over {threshold:.0%} in {(rates > threshold).sum():,} of "
            f"{len(corpus):,} documents. "
        )
        if fitted.embedding_arrays:
            message += "Their shares rest on their embeddings; check that the encoder covers their language."
        else:
            message += "Their shares rest on few words; check their language and subject."
        warnings.warn(message, ScholarWarning, stacklevel=3)
